"""The changed copy that `x.at[i].set(y)` or `apply_updates` returns is thrown away."""

import ast
import dis
from collections.abc import Iterator, Sequence

from nnvet.analysis.training.stages import SETTLING_STEPS, has_sequel, may_branch
from nnvet.analysis.wording import listed
from nnvet.model.findings import Finding, Proposal, Severity, labelled
from nnvet.model.jax_events import Copied, Restarted
from nnvet.model.location import Frame, Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.bindings import Function
from nnvet.source.frames import cell_name
from nnvet.source.text import nodes_around, span_of, text_of, tree_of
from nnvet.source.timing import is_only_timed


@on(Restarted)
def check_step(event: Restarted, record: Record) -> Finding | None:
    stack = event.site.spans
    # A step that is being timed has a sequel, and one that accumulates keeps its result by turns.
    may_change = event.calls < SETTLING_STEPS or has_sequel(stack, ()) or may_branch(stack)
    if may_change and not event.is_final:
        return None
    part = "weights" if event.are_weights else "optimizer state"
    effect = "nothing is learned" if event.are_weights else "every step is taken as the first"
    named = f" as {listed(event.names)}" if event.names else ""
    cause = event.site.span
    return Finding(
        "dropped-update",
        Severity.ERROR if event.are_weights else Severity.WARNING,
        f"{event.function} updates the {part}, but all {event.calls} calls were given the same "
        f"arrays{named}, so {effect}",
        cause,
        cause,
        f"assign the {part} that it returns to the variable that the next call is given",
        evidence={"calls": event.calls},
        labels=labelled((cause, f"starts from the first {part} every time")),
        proposals=tuple(_fed_back(cause)) if cause else (),
    )


def _fed_back(span: Span) -> Iterator[Proposal]:
    """Each result that no call is given, into each argument that no result renews."""
    match nodes_around(span):
        case [ast.Call() as call, ast.Assign([targets]), *_]:
            given = {one.id for one in call.args if isinstance(one, ast.Name)}
            for target in ast.walk(targets):
                if isinstance(target, ast.Name) and target.id not in given:
                    for name in sorted(given - _names(targets, ast.Store)):
                        edit = edits.replace(span_of(target, span), name)
                        yield from edits.propose(f"the result is the next {name}", edit)


@on(Copied)
def check(event: Copied, record: Record) -> Finding | None:
    finding = _dropped(event)
    if finding and finding.cause:
        spans = event.site.spans
        if is_only_timed(spans[spans.index(finding.cause) :]):
            finding.severity = Severity.NOTE  # a benchmark has no use for the result
    return finding


def _dropped(event: Copied) -> Finding | None:
    update = event.site.span
    if update is None or not event.site.direct:
        return None
    for depth, (frame, span) in enumerate(zip(event.site.frames, event.site.spans, strict=True)):
        nodes = nodes_around(span)
        if _is_discarded(frame, nodes):
            if depth >= event.plain_frames and _may_be_a_trial(update, span, nodes[0]):
                return None
            finding = _finding(event, span, "is thrown away", _keeping(update, span, nodes))
            finding.proposals = _kept(span, nodes)
            return finding
        name, scope = _assigned(nodes), _scope(span, nodes, depth == len(event.site.frames) - 1)
        readers = _readers(name, scope, nodes[1]) if name and scope else None
        if name and span == update and _is_loop_item(name, nodes):
            fix = "collect the changed copies in a new list"
            return _finding(event, span, f"goes into the loop's variable {name}", fix)
        if readers == [] and span == update:
            fix = f"use {name} from here on, or store it where the array came from"
            return _finding(event, span, f"goes into {name}, which is never read", fix)
        if name and span == update and (later := _overwriting(name, nodes)):
            fix = f"make the update on line {later.lineno} start from {name}"
            return _finding(event, span, f"goes into {name}, which is overwritten unread", fix)
        if name and span == update and _starts_afresh(name, nodes):
            fix = f"start each turn from {name}, so that the updates add up"
            return _finding(event, span, f"goes into {name}, which the next turn overwrites", fix)
        if not _is_handed_back(nodes, scope, readers):
            return None
    return None


def _is_discarded(frame: Frame, nodes: Sequence[ast.AST]) -> bool:
    """A statement's value is dropped, unless a prompt or a notebook shows it."""
    match nodes:
        case [ast.Call() as call, ast.ListComp(element), ast.Expr(), *_] if element is call:
            return True
        case [ast.Call(), ast.Expr(), *_] if isinstance(frame, tuple):
            code, offset = frame
            after = (one.opname for one in dis.get_instructions(code) if one.offset > offset)
            return next((name for name in after if name != "CALL"), "") == "POP_TOP"
    return False


def _may_be_a_trial(update: Span, span: Span, call: ast.AST) -> bool:
    """A compiled function is also called just to compile or time it, and then nothing is lost."""
    tree = tree_of(span.file)
    if not isinstance(call, ast.Call) or tree is None:
        return True
    if call in nodes_around(update) or update.function.split(".")[-1] in map(
        ast.unparse, call.args
    ):
        return False  # the helper is handed to a map or a loop
    callee = ast.unparse(call.func)
    calls = [one for one in ast.walk(tree) if isinstance(one, ast.Call)]
    statements = {one.value for one in ast.walk(tree) if isinstance(one, ast.Expr)}
    alike = [one for one in calls if ast.unparse(one.func) == callee]
    if not statements.issuperset(alike):
        return True
    inside = {node for one in alike for node in ast.walk(one)}
    later = (one for one in ast.walk(tree) if isinstance(one, ast.Name) and one not in inside)
    given = {name for one in call.args for name in _names(one, ast.Load)}
    return not any(one.id in given and one.lineno > call.lineno for one in later)


def _assigned(nodes: Sequence[ast.AST]) -> str | None:
    match nodes:
        case [ast.Call(), ast.Assign([ast.Name(name)]), *_] if not name.startswith("_"):
            return name
    return None


def _overwriting(name: str, nodes: Sequence[ast.AST]) -> ast.stmt | None:
    """The statement right after, if it starts again from the array that was not changed."""
    holder = nodes[2] if len(nodes) > 2 else None
    block = getattr(holder, "body", [])
    match nodes[0], block[block.index(nodes[1]) + 1 :] if nodes[1] in block else []:
        case [ast.Call(first), [ast.Assign([ast.Name(target)], ast.Call(second)) as later, *_]]:
            reads, array = _names(later.value, ast.Load), _updated_array(first)
            if target == name and name not in reads and array and array == _updated_array(second):
                return later
    return None


def _starts_afresh(name: str, nodes: Sequence[ast.AST]) -> bool:
    """Whether each turn of a loop updates another place, and nothing in the loop reads the copy."""
    match nodes:
        case [ast.Call() as call, _, ast.For() as loop, *_] if _updated_array(call.func):
            is_read = name in _names(loop, ast.Load)
            is_left = any(isinstance(one, ast.Break | ast.Return) for one in ast.walk(loop))
            moves_on = _names(call, ast.Load) & _names(loop.target, ast.Store)
            return bool(moves_on) and not is_read and not is_left
    return False


def _is_loop_item(name: str, nodes: Sequence[ast.AST]) -> bool:
    """Whether the copy only takes the place of the item, which the loop then replaces."""
    loop = next((node for node in nodes if isinstance(node, ast.For | Function)), None)
    if not isinstance(loop, ast.For) or name not in _names(loop.target, ast.Store):
        return False
    is_left = any(isinstance(one, ast.Break | ast.Return) for one in ast.walk(loop))
    return not is_left and _readers(name, loop, nodes[1]) == []


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    variables = (one for one in ast.walk(node) if isinstance(one, ast.Name))
    return {one.id for one in variables if isinstance(one.ctx, use)}


def _updated_array(method: ast.AST) -> str | None:
    """`x`, of `x.at[index].set` or of a chain of such updates."""
    match method:
        case ast.Attribute(ast.Subscript(ast.Attribute(array, "at"))):
            earlier = _updated_array(array.func) if isinstance(array, ast.Call) else None
            return earlier or ast.unparse(array)
    return None


def _scope(span: Span, nodes: Sequence[ast.AST], is_outermost: bool) -> ast.AST | None:
    """The code that can read a variable. Other files can read a module's, and cells a cell's."""
    holder = next((node for node in nodes if isinstance(node, Function | ast.ClassDef)), None)
    if holder is not None:
        return holder if isinstance(holder, Function) else None
    is_script = is_outermost and not cell_name(span.file) and _goes_on_with_old(span, nodes)
    is_in_loop = any(isinstance(node, ast.For) for node in nodes)
    return tree_of(span.file) if is_script or is_in_loop else None


def _goes_on_with_old(span: Span, nodes: Sequence[ast.AST]) -> bool:
    """Whether a later line reads the array that was not changed."""
    call, tree = next(iter(nodes), None), tree_of(span.file)
    if not isinstance(call, ast.Call) or tree is None:
        return False
    later = (one for one in tree.body if one.lineno > span.line)
    return any(_updated_array(call.func) in _names(one, ast.Load) for one in later)


def _readers(name: str, scope: ast.AST, assignment: ast.AST) -> list[ast.Name] | None:
    """Where `name` can be read after `assignment`, other than by it. None if that is not plain."""
    nodes = list(ast.walk(scope))
    shared = (node.names for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
    variables = [node for node in nodes if isinstance(node, ast.Name)]
    if any(name in names for names in shared) or any(one.id == "locals" for one in variables):
        return None
    own = set(ast.walk(assignment))
    augmented = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    return [
        one
        for one in variables
        if one.id == name and one not in own
        if isinstance(one.ctx, ast.Load) or one in augmented
        if not _is_update_of_itself(one, nodes) and not _is_before(one, assignment, nodes)
    ]


def _is_update_of_itself(variable: ast.Name, nodes: Sequence[ast.AST]) -> bool:
    for node in nodes:
        match node:
            case ast.Assign(
                [ast.Name(variable.id)],
                ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(array, "at")))),
            ) if array is variable:
                return True
    return False


def _is_before(variable: ast.Name, assignment: ast.AST, nodes: Sequence[ast.AST]) -> bool:
    """Whether `variable` is read only earlier: no loop or inner function comes back to it."""
    again = ast.For | ast.While | ast.Lambda | ast.GeneratorExp | Function
    inner = (node for node in nodes[1:] if isinstance(node, again))
    is_earlier = variable.lineno < getattr(assignment, "lineno", 0)
    return is_earlier and not any(variable in ast.walk(node) for node in inner)


def _is_handed_back(
    nodes: Sequence[ast.AST], scope: ast.AST | None, readers: list[ast.Name] | None
) -> bool:
    """Whether the function does nothing with the copy but return it."""
    holder = next((node for node in nodes[1:] if not isinstance(node, ast.Tuple)), None)
    if isinstance(holder, ast.Return | ast.Lambda):
        return True
    if not readers or not isinstance(scope, Function):
        return False
    results = [node.value for node in ast.walk(scope) if isinstance(node, ast.Return)]
    parts = [part for one in results if isinstance(one, ast.Tuple) for part in one.elts]
    given = {one.arg for one in scope.args.args}
    is_of_argument = not given.isdisjoint(_names(nodes[0], ast.Load))
    return is_of_argument and {*results, *parts}.issuperset(readers)


def _keeping(update: Span, span: Span, nodes: Sequence[ast.AST]) -> str:
    call = nodes[0]
    if span == update and isinstance(call, ast.Call) and (array := _updated_array(call.func)):
        return f"keep the copy: `{array} = {text_of(span)}`"
    return f"assign the result of `{text_of(span)}` to the variable that it is to change"


def _kept(span: Span, nodes: Sequence[ast.AST]) -> tuple[Proposal, ...]:
    """The copy takes the place of the array that was updated, or of a function's first argument."""
    match nodes:
        case [ast.Call(function, given), ast.Expr(), *_]:
            firsts = (ast.unparse(one) for one in given[:1] if isinstance(one, ast.Name))
            if array := _updated_array(function) or next(firsts, None):
                text = f"{array} = {edits.source_of(span)}"
                return edits.propose("the copy has to be kept", edits.replace(span, text))
    return ()


def _finding(event: Copied, span: Span, fate: str, fix: str) -> Finding:
    update = event.site.spans[0]
    return Finding(
        "dropped-update",
        Severity.ERROR,
        f"the result of {event.maker} {fate}, so the {event.subject} keeps its old values",
        span,
        update,
        fix,
        labels=labelled((update, "makes a changed copy"), (span, f"the copy {fate}")),
    )
