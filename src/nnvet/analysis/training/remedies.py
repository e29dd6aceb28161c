"""Edits that mend the faults of a training loop. Each gives none where it cannot be written."""

import ast

from nnvet.analysis.training import cuts
from nnvet.analysis.training.statements import scope_of, stored
from nnvet.model.changes import EditSource
from nnvet.model.findings import Proposal
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.source import edits
from nnvet.source.text import arguments_at, node_at, nodes_around, span_of, statement_at

Proposals = tuple[Proposal, ...]


def cleared(update: Site, *, before: Site | None = None, after: Site | None = None) -> Proposals:
    """Call `zero_grad` of the optimizer that steps at `update`, also by way of a loss scaler."""
    match update.span and node_at(update.span):
        case ast.Call(ast.Attribute(optimizer, "step"), []) | ast.Call(
            ast.Attribute(attr="step"), [optimizer]
        ):
            return _inserted(f"{ast.unparse(optimizer)}.zero_grad()", before, after)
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
    if not (call.span and anchor.span and call.span.function == anchor.span.function):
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
    match node:
        case ast.Call(ast.Attribute(package, "Sigmoid" | "Softmax")):  # PyTorch's layers
            return edits.propose(why, edits.replace(span, f"{ast.unparse(package)}.Identity()"))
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
    given = arguments_at(span)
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


def uncut(cut: Op) -> Proposals:
    """For an op that lets no gradient through."""
    span = cuts.line_of(cut)
    if cut.name == "grad":
        return edits.propose("keep its graph", edits.set_keyword(span, "create_graph", "True"))
    if cut.name == "normal":
        return renamed(span, "sample", "rsample")
    if cuts.name_of(cut) == cuts.UNRECORDED:
        return renamed(span, "no_grad", "enable_grad")
    is_plain = cut.name == "detach" or (cut.kind is Kind.EXPORT and not cut.inputs[0].shape)
    return left_out(span, "keep it in the graph") if is_plain else ()


def renamed(span: Span | None, old: str, new: str) -> Proposals:
    match span and node_at(span):
        case ast.Call(ast.Attribute(owner, name) as method) if span and name == old:
            text = edits.filled(f"{{}}.{new}", owner, ast.unparse(owner))
            return edits.propose(f"use {new}", edits.replace(span_of(method, span), text))
    return ()


def stored_detached(span: Span | None) -> Proposals:
    statement = statement_at(span) if span else None
    if span is None or statement is None:
        return ()
    parts = (edits.wrap(span_of(part, span), "{}.detach()") for part in stored(statement))
    return edits.propose("keep it without its graph", *parts)


def registered(span: Span | None) -> Proposals:
    """Layers in a plain list or dict go into PyTorch's container, as the class spells PyTorch."""
    around = nodes_around(span) if span else []
    bases = [base for node in around if isinstance(node, ast.ClassDef) for base in node.bases]
    prefix = next((ast.unparse(b.value) for b in bases if isinstance(b, ast.Attribute)), "nn")
    match span and statement_at(span):
        case ast.Assign(value=ast.List() | ast.ListComp() as layers) if span:
            template = f"{prefix}.ModuleList({{}})"
        case ast.Assign(value=ast.Dict() | ast.DictComp() as layers) if span:
            template = f"{prefix}.ModuleDict({{}})"
        case _:
            return ()
    return edits.propose("register the layers", edits.wrap(span_of(layers, span), template))


def moved_out_of_loop(call: Site) -> Proposals:
    span = call.span if call.direct else None
    loops = (node for node in (nodes_around(span) if span else ()) if isinstance(node, ast.For))
    if span is None or (loop := next(loops, None)) is None:
        return ()
    why, line = "do this once an epoch", edits.statement_at(span)
    if line and statement_at(span) is loop.body[-1]:
        surplus = Span(line.file, line.line, line.line, loop.col_offset, line.column)
        return edits.propose(why, EditSource(surplus, ""))
    return edits.propose(why, *edits.move(span, after=span_of(loop, span)))


def stepped_each_update(built: Site) -> Proposals:
    """For a scheduler that is returned to Lightning, which steps it once an epoch unless told."""
    span, why = built.span, "have it stepped after every update"
    if span is None:
        return ()
    match statement_at(span):
        case ast.Assign([target]):
            scheduler = ast.unparse(target)
        case _:
            scheduler = ast.unparse(node_at(span) or ast.Pass())
    returns = (one for one in scope_of(span) if isinstance(one, ast.Return))
    for node in (part for one in returns for part in ast.walk(one)):
        if isinstance(node, ast.Dict):
            keys = (getattr(key, "value", None) for key in node.keys)
            settings = dict(zip(keys, node.values, strict=True))
            if "scheduler" in settings and "interval" in settings:
                return edits.propose(why, EditSource(span_of(settings["interval"], span), '"step"'))
            if given := settings.get("scheduler"):
                text = f'{edits.source_of(span_of(given, span))}, "interval": "step"'
                return edits.propose(why, EditSource(span_of(given, span), text))
        elif isinstance(node, ast.expr) and ast.unparse(node) == scheduler:
            template = '{"scheduler": {}, "interval": "step"}'
            return edits.propose(why, edits.wrap(span_of(node, span), template))
    return ()


def unshifted(span: Span | None) -> Proposals:
    """`text[:, :-1]` for `text[:, 1:]`: as long, and level with the input."""
    node = span and node_at(span)
    for part in ast.walk(node) if node else ():
        match part:
            case ast.Slice(ast.Constant(1), None, None) if span:
                return edits.propose("shift only once", EditSource(span_of(part, span), ":-1"))
    return ()
