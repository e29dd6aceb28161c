"""Edits that mend the faults of a training loop. Each gives none where it cannot be written."""

import ast

from nnvet.analysis.training.statements import statement_at
from nnvet.model.findings import Proposal
from nnvet.model.location import Site, Span
from nnvet.source import edits
from nnvet.source.text import node_at, span_of

Proposals = tuple[Proposal, ...]


def called_on(
    owner: Site, method: str, *, before: Site | None = None, after: Site | None = None
) -> Proposals:
    """Call `method` of the object whose own method the script calls at `owner`."""
    match owner.span and owner.direct and node_at(owner.span):
        case ast.Call(ast.Attribute(receiver)):
            return _inserted(f"{ast.unparse(receiver)}.{method}()", before, after)
    return ()


def stepped(built: Site, backward: Site) -> Proposals:
    """Step the optimizer, by the name that it was given where it was built."""
    match built.span and statement_at(built.span):
        case ast.Assign([target]):
            return _inserted(f"{ast.unparse(target)}.step()", None, backward)
    return ()


def _inserted(code: str, before: Site | None, after: Site | None) -> Proposals:
    if before:
        return edits.propose(f"call {code} first", edits.insert_before(before.span, code))
    return edits.propose(
        f"call {code} next", edits.insert_after(after.span if after else None, code)
    )


def moved_after(call: Site, anchor: Site) -> Proposals:
    if not (call.direct and anchor.direct):
        return ()
    return edits.propose("do this after the update", *edits.move(call.span, after=anchor.span))


def call_made(span: Span | None) -> Proposals:
    """For a method that is named, as in `optimizer.step`, but not called."""
    match span and statement_at(span):
        case ast.Expr(ast.Attribute() as method) if span:
            return edits.propose("call it", edits.wrap(span_of(method, span), "{}()"))
    return ()


def left_out(span: Span | None, why: str) -> Proposals:
    """Put its operand in the place of `x.f()`, `f(x)` or `x.data`, whichever of them it is."""
    node = span and node_at(span)
    operands: list[ast.expr] = []
    if isinstance(node, ast.Call):
        operands = node.args[:1]
        node = node.func
    if isinstance(node, ast.Attribute) and not operands:
        operands = [node.value]
    texts = [edits.filled("{}.x", one, ast.unparse(one)).removesuffix(".x") for one in operands]
    return edits.propose(why, *(edits.replace(span, text) for text in texts))


def mode_flag(span: Span) -> ast.Constant | None:
    """The only True or False that the call at `span` is given."""
    call = node_at(span)
    given = [*call.args, *(k.value for k in call.keywords)] if isinstance(call, ast.Call) else []
    flags = [one for one in given if isinstance(one, ast.Constant) and type(one.value) is bool]
    return flags[0] if len(flags) == 1 else None


def flag_turned(span: Span | None, training: bool) -> Proposals:
    """For a model that takes its mode as an argument."""
    why = f"run the model in {'train' if training else 'eval'} mode"
    if span and (flag := mode_flag(span)):
        return edits.propose(why, edits.replace(span_of(flag, span), str(not flag.value)))
    return edits.propose(why, edits.set_keyword(span, "training", str(training)))


def switched(span: Span | None, training: bool) -> Proposals:
    """For a model that keeps its mode. After an evaluation it goes back to training."""
    call = span and node_at(span)
    if not isinstance(call, ast.Call):
        return ()
    model = ast.unparse(call.func)
    if training:
        return edits.propose("switch to train mode", edits.insert_before(span, f"{model}.train()"))
    return edits.propose(
        "switch to eval mode for this call",
        edits.insert_before(span, f"{model}.eval()"),
        edits.insert_after(span, f"{model}.train()"),
    )
