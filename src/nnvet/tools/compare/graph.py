"""Builds the graph of a run's values, and knows which of the script's objects holds which."""

import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from nnvet.adapters.taps import Tap
from nnvet.hooks.identity import IdentityMap
from nnvet.model.location import Site
from nnvet.tools.compare.recording import FLOAT32, Call, Node, Numbers, Role, Settings

MOST_NODES = 40_000  # between two steps; a large transformer's step has some 10,000
_MOST_KEPT = 1 << 15  # elements of one array; the statistics of a larger one have to do
_BUDGET = 1 << 24  # elements in all, which are 64 MB
_MOST_ITEMS = 1 << 14  # of a list, since Python reads them one by one
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10}
_SEED = 20_011  # for a script that sets none; no script's own is likely to be the same

UNSEEDED = "unseeded"  # the name of a global generator's first state


class Graph:
    """It imports NumPy only once the script has, which may first set NumPy's variables."""

    def __init__(self, is_seeded: bool) -> None:
        self.nodes: list[Node] = []
        self.sites: list[Site] = []  # of each node; resolving one costs more than its op
        self.taps: list[Tap] = []
        self.stretch = 0
        self.opened = 0  # the nodes before this one are from before some untraced steps
        self.room = MOST_NODES
        self._is_seeded, self._budget = is_seeded, _BUDGET
        self.holders: IdentityMap[Any, int] = IdentityMap()
        self._globals: dict[object, tuple[Callable[[], int | None], int | None, int | None]] = {}

    def add(
        self,
        name: str,
        role: Role,
        site: Site,
        inputs: Iterable[int | None],
        thing: object,
        settings: Settings | None = None,
        maker: Call | None = None,
    ) -> int:
        given = tuple(dict.fromkeys(one for one in inputs if one is not None))
        numbers = self._numbers_of(thing)
        self.nodes.append(Node(name, role, (), self.stretch, given, numbers, settings or {}, maker))
        self.sites.append(site)
        self.room -= 1
        return len(self.nodes) - 1

    def is_plain(self, number: int | None) -> bool:
        """Whether it is one of Python's numbers, or a generator that may have given one."""
        if number is None:
            return False
        node = self.nodes[number]
        is_lone = node.role is Role.STATEMENT and node.numbers and not node.numbers.shape
        return bool(is_lone or node.role is Role.GENERATOR)

    def tap_of(self, thing: object) -> Tap | None:
        return next((tap for tap in self.taps if tap.owns(thing)), None)

    def _numbers_of(self, thing: Any) -> Numbers | None:
        if tap := self.tap_of(thing):
            array = tap.read(thing)
        elif (array := plain_numbers(thing)) is not None and isinstance(array, list):
            shape = () if isinstance(thing, int | float) else (len(array),)
            return Numbers(shape, FLOAT32 * any(type(one) is float for one in array), None, array)
        if array is None or not array.size or array.dtype.kind not in "biufc":
            return None
        from nnvet.tools.compare.fingerprints import numbers_of

        is_kept = array.size <= min(_MOST_KEPT, max(self._budget, 64))
        self._budget -= array.size * is_kept
        dtype = str(getattr(thing, "dtype", ""))
        epsilon = next((value for name, value in _EPSILONS.items() if name in dtype), None)
        return numbers_of(array, epsilon, is_kept)

    def state_of(self, thing: Any) -> int | None:
        """None unless it is a random generator."""
        module = type(thing).__module__
        if module == "random" and type(thing).__name__ == "Random":
            return hash(thing.getstate()[1])
        if module.startswith("numpy.random"):
            source = getattr(thing, "bit_generator", None) or getattr(thing, "_bit_generator", None)
            state = source and source.state["state"]
            parts = (getattr(one, "tobytes", one.__repr__)() for one in (state or {}).values())
            return state and zlib.crc32(b"".join(map(os.fsencode, parts)))
        return next(filter(None, (tap.state_of(thing) for tap in self.taps)), None)

    def meet_generators(self) -> None:
        """Takes the global generators as they are, after nnvet or an import has been at work."""
        random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random.mtrand")
        own = filter(None, (getattr(random, "_inst", None), getattr(numpy, "_rand", None)))
        sources: list[Any] = [*own, *self.taps]
        for source in sources:
            is_tap = isinstance(source, Tap)
            read = partial(source.state_of, None) if is_tap else partial(self.state_of, source)
            if source not in self._globals and self._is_seeded:
                source.seed(_SEED)
            self._globals[source] = read, read(), self._globals.get(source, (0, 0, None))[2]

    def draws(self, site: Site, causes: Iterable[int], is_op: bool = False) -> list[int]:
        """The earlier states of the global generators that have moved on since last time."""
        earlier = []
        for source, (read, before, node) in self._globals.items():
            if (is_op and not isinstance(source, Tap)) or (now := read()) == before:
                continue
            if node is None or node < self.opened:
                role = Role.CARRIED if self.opened else Role.GENERATOR
                node = self.add(UNSEEDED, role, site, [node], as_integers(before))
            moved = self.add("generator", Role.GENERATOR, site, [node, *causes], as_integers(now))
            self._globals[source] = read, now, moved
            earlier.append(node)
        return earlier


def as_integers(state: int | None) -> list[int]:
    return [(state or 0) & 0xFFFF, (state or 0) >> 16 & 0xFFFF, -1]


def plain_numbers(thing: Any) -> Any:
    """An array or a flat list for the data of Python, NumPy or pandas. Names count as numbers."""
    if type(thing) in (int, float):
        return [thing] if abs(thing) < 1 << 62 else None
    module = type(thing).__module__.partition(".")[0]
    if module == "pandas" and hasattr(thing, "to_numpy"):
        thing = (thing.select_dtypes("number") if thing.ndim == 2 else thing).to_numpy()
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(type(thing), numpy.ndarray | numpy.generic):
        return numpy.asarray(thing) if thing.dtype.kind not in "OU" else _listed(thing.flat)
    if type(thing) is dict:  # a vocabulary; the names of arrays or settings are free to change
        return _listed(thing) if type(next(iter(thing.values()), None)) is int else None
    return _listed(thing) if type(thing) in (list, tuple, set, frozenset) else None


def _listed(items: Iterable[Any]) -> list[float] | None:
    found = []
    for item in islice(_unnested(items), _MOST_ITEMS):
        if isinstance(item, str | os.PathLike):
            # A temporary folder has another name each time.
            item = zlib.crc32(os.fsencode(item).rpartition(b"/")[2]) & 0xFFFFF
        elif type(item).__module__ == "numpy" and getattr(item, "ndim", 1) == 0:
            item = item.item()
        if type(item) not in (int, float, bool) or abs(item) > 1 << 62:
            return None
        found.append(item)
    return found or None


def _unnested(items: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    for item in items:
        if depth and type(item) in (list, tuple):
            yield from _unnested(item, depth - 1)
        else:
            yield item


def settings_of(given: Mapping[str, Any]) -> Settings:
    """The arguments that are plain enough to compare and to show."""
    found = {}
    for name, thing in given.items():
        if type(thing).__module__ == "numpy" and getattr(thing, "ndim", 1) == 0:
            thing = thing.item()
        is_row = isinstance(thing, tuple) or type(thing) is list  # a wrapper may be half built
        if is_row and len(thing) <= 8 and all(map(_is_plain, thing)):
            found[name] = tuple(thing)
        elif _is_plain(thing):
            found[name] = thing
    return found


def _is_plain(thing: object) -> bool:
    return type(thing) in (int, float, bool, type(None)) or (type(thing) is str and len(thing) < 24)
