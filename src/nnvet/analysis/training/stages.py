"""Whether a run may still go on to another stage, in which what looks like a fault ends.

A part that is cut off or left out for a warm-up runs exactly as one that is forgotten. Only code
that has not run yet tells them apart, so this reads the source. It decides when a finding is told,
and never whether: where it sees room for a change, the finding waits for the end of the run.
"""

import ast
from collections.abc import Collection, Iterable

from nnvet.analysis.training.statements import names_read, names_written, scope_of
from nnvet.model.location import Span
from nnvet.source.names import full_name, last_name
from nnvet.source.text import node_at, nodes_around, nodes_in

# More than anyone spends on timing a step, or on one network's turn in a GAN.
SETTLING_STEPS = 100

_CHOICES = (ast.If, ast.IfExp, ast.Match)


def may_branch(spans: Iterable[Span]) -> bool:
    """Whether a condition decides if one of these lines runs, or what it is given."""
    return any(_is_conditional(span) or _is_fed_by_choice(span) for span in set(spans))


def has_sequel(stack: Iterable[Span], ran: Collection[Span]) -> bool:
    """Whether a function on this stack is also called from a line that is not among `ran`."""
    known = set(map(node_at, ran))
    for span in stack:
        if isinstance(call := node_at(span), ast.Call):
            name = last_name(call.func, span.file)
            others = (one for one in _calls_of_file(span.file) if one not in {call, *known})
            if any(last_name(one.func, span.file) == name for one in others):
                return True
    return False


def may_adopt_weights(optimizers: Collection[Span], stack: Iterable[Span]) -> bool:
    """Whether the source can give weights to an optimizer, other than where `optimizers` did."""
    known = set(map(node_at, optimizers))
    for file in {span.file for span in (*optimizers, *stack)}:
        for call in set(_calls_of_file(file)) - known:
            module, _, name = full_name(call.func, file).rpartition(".")
            if module == "torch.optim" or name == "add_param_group":
                return True
    around = (node for span in optimizers for node in nodes_around(span))
    return any(isinstance(node, ast.For | ast.While) for node in around)


def _calls_of_file(file: str) -> Iterable[ast.Call]:
    return (node for node in nodes_in(file) if isinstance(node, ast.Call))


def _is_conditional(span: Span) -> bool:
    around = nodes_around(span)
    # Without its source, nothing is known of a line.
    return not around or any(map(_is_choice, around))


def _is_choice(node: ast.AST) -> bool:
    is_entry = isinstance(node, ast.If) and "__name__" in names_read(node.test)
    return isinstance(node, _CHOICES) and not is_entry


def _is_fed_by_choice(span: Span) -> bool:
    """Whether a branch makes a variable that the line, or its function's result, comes from."""
    statements, around = list(scope_of(span)), nodes_around(span)
    own = next(node for node in around if isinstance(node, ast.stmt))
    feeding = {own, *(one for one in statements if isinstance(one, ast.Return))}
    while True:
        names = set().union(*map(names_read, feeding))
        more = {one for one in statements if names & names_written(one)} - feeding
        if not more:
            break
        feeding |= more
    branches = filter(_is_choice, statements)
    plain = (one for one in feeding if not isinstance(one, ast.For))
    return any(not feeding.isdisjoint(ast.walk(branch)) for branch in branches) or any(
        isinstance(node, ast.IfExp) for one in plain for node in ast.walk(one)
    )
