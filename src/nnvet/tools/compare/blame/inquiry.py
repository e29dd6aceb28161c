"""What every question about a parting starts from."""

from dataclasses import dataclass

from nnvet.model.location import Span
from nnvet.tools.compare.blame.origins import Origins, same_statement
from nnvet.tools.compare.fingerprints import count_of
from nnvet.tools.compare.matching import Side, State
from nnvet.tools.compare.parting import Parting, shares_input, sources_of
from nnvet.tools.compare.recording import Node, Role

_FORMULA = 14  # ops from the first that differs, among which a constant of its formula may come
_PRODUCTS = {"linear", "matmul", "einsum", "dot"}


@dataclass(frozen=True)
class Blame:
    words: str
    cause: Span | None
    node: Node  # of the new run, where the difference first shows
    twin: Node | None
    others: tuple[Span, ...] = ()  # further lines that took part


class Inquiry:
    def __init__(self, old: Side, new: Side, parting: Parting) -> None:
        self.old, self.new, self.parting = old, new, parting
        self.first, self.node = parting.first, new.nodes[parting.first]
        self.twin = None if parting.twin is None else old.nodes[parting.twin]
        self.origins = Origins(old.recording, new.recording)
        self.builder = self.origins.builder_of(self.node)
        before = Origins(new.recording, old.recording)
        self.old_builder = before.builder_of(self.twin) if self.twin else None
        # The old run's sound values that go into its first op without a match.
        self.taken = set() if parting.twin is None else set(sources_of(old, parting.twin))

    def blame(self, words: str, cause: Span | None = None, node: Node | None = None) -> Blame:
        node = node or self.node
        return Blame(words, cause or next(iter(node.stack), None), node, self.twin)

    @property
    def has_counterpart(self) -> bool:
        """Whether the old run applies the same op, to at least one of the same values."""
        if not self.twin or not is_same_op(self.node, self.twin):
            return False
        return shares_input(self.new, self.old, self.first, self.parting.twin or 0)

    def in_place_of(self, op: int, value: int, user: Node | None = None) -> Span | None:
        """Where the new script would have the old run's `op`, which acts on its `value`."""
        old, new = self.old, self.new
        before = old.nodes[next((n for n in sources_of(old, op) if value in old.matches(n)), op)]
        is_fresh = any(same_statement((one,), old.nodes[op].stack) for one in before.stack)
        # The new run may since have cast or copied it, or may have picked it from a table.
        while is_fresh and new.is_moved(value) and (given := new.arrays(new.nodes[value].inputs)):
            value = given[0]
        node, users = new.nodes[value], (one for one in old.nodes[op:] if op in one.inputs)
        taker = next((one for one in users if user and is_same_op(one, user)), None)
        if user and taker and not is_fresh and same_statement(taker.stack, old.nodes[op].stack):
            return (
                user.stack[0]
                if self.origins.is_called_itself(user)
                else (user.maker or user).stack[0]
            )
        if len(node.bound) > len(before.bound) or (is_fresh and node.bound):
            return node.bound[min(len(before.bound), len(node.bound) - 1)]
        users = (one for one in self.new.nodes[value:] if value in one.inputs)
        user = node if is_fresh else user or next(users, node)
        if user.maker and not self.origins.is_called_itself(user):
            return user.maker.stack[0]
        return next(iter(user.stack), None)


def is_same_op(first: Node, second: Node) -> bool:
    counts = {count_of(one.numbers) for one in (first, second) if one.numbers}
    return len(counts) == 1 and (
        first.name == second.name or {first.name, second.name} <= _PRODUCTS
    )


def formula_of(side: Side, start: int | None, region: list[int]) -> list[int]:
    """`start`, and the first ops that follow from it."""
    found = [] if start is None else [start]
    for number in region:
        node = side.nodes[number]
        if not set(found).isdisjoint(node.inputs):
            if len(found) == _FORMULA or node.role is Role.GRADIENT:
                break
            found.append(number)
    return found


def moves_behind(side: Side, number: int) -> list[int]:
    """The ops that only moved elements on the way to this value, in order."""
    seen, waiting = set[int](), [number]
    while waiting and len(seen) < 200:
        one = waiting.pop(0)
        if one not in seen and (side.is_moved(one) or side.states[one] is State.IDLE):
            seen.add(one)
            waiting += side.nodes[one].inputs
    return side.arrays(sorted(seen))
