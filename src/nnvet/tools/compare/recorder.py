"""Makes the recording of a run, in the script's own process."""

import ast
import builtins
import linecache
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from threading import get_ident
from types import CodeType
from typing import Any

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.adapters.taps import CHECK, Magnitudes, Tap
from nnvet.engine.isolation import Isolation
from nnvet.hooks.around import Hooks, Proceed
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches, Setting
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import current_site, is_users, site_of
from nnvet.source.text import node_at
from nnvet.tools.compare import listings
from nnvet.tools.compare.graph import MOST_NODES, Graph, settings_of
from nnvet.tools.compare.recording import Digest, Line, Recording, Role
from nnvet.tools.compare.statements import Statements
from nnvet.tools.compare.syntax import clocks_in, fixed_words

# The set-up and three steps: a momentum first acts in the second update, and shows in the third.
FIRST_STRETCHES = frozenset(range(4))
_MOST_DIGESTS = 1 << 14  # beyond that, every other one goes
_MOST_LINES = 2_000  # that are kept from the start of the output, and from its end
_LONGEST_LINE = 2_000
_MOVES = {
    *(Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.REPEAT, Kind.CONCAT, Kind.STACK, Kind.SPLIT),
    *(Kind.INDEX, Kind.GATHER, Kind.ASSIGN, Kind.COPY, Kind.CAST, Kind.IMPORT, Kind.EXPORT),
    *(Kind.EMBEDDING, Kind.PAD),
}


@dataclass(frozen=True)
class Plan:
    traced: frozenset[int] = FIRST_STRETCHES
    is_seeded: bool = False  # whether generators that the script leaves unseeded start alike
    is_reversed: bool = False  # whether folders list their files in the opposite order
    may_interfere: bool = True


class Recorder:
    """The `Listener` of every tap. Its own work is hidden from the watch that writes `watched`."""

    def __init__(self, plan: Plan, watched: Record | None = None) -> None:
        self.may_interfere, self.is_tracing = plan.may_interfere, False
        self.on_stretch: Callable[[int], None] = lambda stretch: None
        self._plan, self._record, self._watched = plan, Record(), watched
        self._unwatched: Callable[[], AbstractContextManager[object]] = nullcontext
        self.hooks = Hooks(self._record)
        self._graph, self._patches = Graph(plan.is_seeded), Patches()
        self._statements = Statements(self._graph, self._guarded)
        self._place = os.getpid(), get_ident(), Isolation.depth
        self._recording, self._stride = Recording(), 1
        self._digest: Digest | None = None  # of the present step
        self._is_updated = False
        self._loop = Site()
        self._first_lines: list[tuple[Line, Site]] = []
        self._last_lines: deque[tuple[Line, Site]] = deque(maxlen=_MOST_LINES)

    def start(self) -> None:
        patches = self._patches
        for name, framework in FRAMEWORKS.items():
            attach = self.hooks.callback(CHECK, partial(framework.tap, self, patches))
            patches.on_undo(when_imported(name, attach))
        patches.wrap(builtins, "print", self.hook(self._print))
        patches.on_undo(when_imported("logging", self._hear_logs))
        patches.wrap(SourceFileLoader, "exec_module", self.hook(self._import))
        listings.attach(self, patches, self._plan.is_reversed)
        self._graph.meet_generators()
        self._switch(True)

    def finish(self) -> Recording:
        from nnvet.tools.compare.fingerprints import numbers_of

        if self._place[1] == get_ident():
            self._switch(False)
        self._statements.is_muted = True
        self._patches.undo()
        recording, spans = self._recording, cache(lambda site: site.spans)
        recording.nodes, recording.loop = self._graph.nodes, self._loop.spans
        for node, site in zip(recording.nodes, self._graph.sites, strict=False):
            node.stack = spans(site)
            if (numbers := node.numbers) and numbers.statistics is None:
                node.numbers = numbers_of(numbers.elements)
                node.numbers.shape = numbers.shape
        for call, site in self._statements.calls.values():
            call.stack = spans(site)
            if call.stack and isinstance(node_at(call.stack[0]), ast.Call):  # not an operator
                recording.calls.append(call)
        for line, site in (*self._first_lines, *self._last_lines):
            for words in fixed_words(line.span):
                line.text = line.text.replace(words, " ", 1)
            line.clocks = clocks_in(spans(site))
            recording.lines.append(line)
        files = [*self._statements.files, *(line.span.file for line in recording.lines)]
        recording.sources = {file: linecache.getlines(file) for file in files}
        recording.gaps = [check.detail for check in self._record.checks.values()]
        return recording

    def _switch(self, is_on: bool) -> None:
        graph = self._graph
        if is_on == self.is_tracing:
            return
        self.is_tracing = is_on
        if is_on and graph.stretch:
            graph.opened = graph.add("gap", Role.CARRIED, Site(), (), None) + 1
            graph.meet_generators()
        self._statements.switch(is_on, is_resumed=bool(graph.stretch))
        for tap in graph.taps:
            tap.switch(is_on)

    def attach(self, tap: Tap) -> None:
        self._graph.taps.append(tap)
        with self.unheard():
            from nnvet.adapters.calls import Calls

            self._graph.meet_generators()
            if self._watched:
                self._unwatched = Calls(self._watched, lambda call: None).unwatched
        if self.is_tracing:
            tap.switch(True)

    def is_heard(self) -> bool:
        is_here = self._place == (os.getpid(), get_ident(), Isolation.depth)
        return is_here and not self._statements.is_muted

    def unheard(self) -> Setting:
        return Setting(self._statements, "is_muted", True)

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self.unheard(), self._unwatched():
            yield

    def hook(self, around: Function) -> Callable[[Function], Function]:
        return self.hooks.around(CHECK, around, self.is_heard)

    def _guarded(self, function: Function) -> Function:
        def run(*args: Any) -> None:
            with self.unheard():
                function(*args)

        return self.hooks.callback(CHECK, run, self.is_heard)

    def _import(self, proceed: Proceed, loader: Any, module: Any) -> None:
        """A library's import is no part of the run, and takes twice as long if it is followed."""
        if is_users(loader.path):
            return
        with ExitStack() as stack:
            stack.callback(sys.settrace, sys.gettrace())
            sys.settrace(None)
            with self.unheard():
                if self.is_tracing:
                    self._graph.draws(current_site(), ())
                proceed(loader, module)
                self._graph.meet_generators()

    def node_of(self, thing: object) -> int | None:
        return self._statements.node_of(thing)

    def known(self, thing: object) -> int | None:
        node: int | None = self._graph.holders.get(thing)
        return node

    def bind(self, thing: object, node: int) -> None:
        if not isinstance(thing, int | str | None):  # equal ones may be one object
            self._graph.holders[thing] = node

    def add(
        self,
        name: str,
        kind: Kind,
        result: object,
        inputs: Iterable[int | None],
        settings: Mapping[str, Any] | None = None,
        site: Site | None = None,
        codes: Sequence[CodeType] = (),
    ) -> int:
        graph, frame, is_live = self._graph, sys._getframe(1), site is None
        maker = self._statements.maker_of(frame if is_live else None, codes)
        site = site if site and site.frames else site_of(frame)
        role = Role.GRADIENT if kind is Kind.GRADIENT else Role.COMPUTED
        role = Role.MOVED if kind in _MOVES else role
        plain = settings_of(settings or {})
        # A number among its arguments may have been drawn or computed in the same statement.
        has_number = (
            is_live and not maker and any(type(one) in (int, float) for one in plain.values())
        )
        given = [*inputs, *graph.draws(site, (), is_op=not has_number)]
        given += filter(graph.is_plain, self._statements.causes() if has_number else ())
        node = graph.add(name, role, site, given, result, plain, maker)
        self._statements.note([node], graph.nodes[node].inputs)
        self.is_tracing = self.is_tracing and (graph.room > 0 or self._fill_up())
        return node

    def _fill_up(self) -> bool:
        self._record.not_checked(CHECK, f"only {MOST_NODES:,} values between two steps are traced")
        return False

    def built_at(self, thing: object) -> Site | None:
        call = self._statements.built.get(thing)
        return call and next(site for one, site in self._statements.calls.values() if one is call)

    def begin_step(self, weights: Sequence[object], magnitudes: Magnitudes) -> None:
        if self._digest and self._digest[1:3] == magnitudes and not self._is_updated:
            return
        graph, recording = self._graph, self._recording
        size, squares = magnitudes if weights else (math.nan, math.nan)
        self._is_updated, self._loop = False, current_site()
        recording.steps += 1
        self._keep(Digest(math.nan, size, squares, math.nan))
        if graph.room <= 0:
            self.is_tracing = True  # as the taps still think
        if self.is_tracing:
            with self.busy():
                self._result("weights", map(self.node_of, weights))
        graph.stretch, graph.room = graph.stretch + 1, MOST_NODES
        self._statements.renew()
        self.on_stretch(graph.stretch)
        self._switch(graph.stretch in self._plan.traced)

    def _keep(self, digest: Digest) -> None:
        self._digest, step, digests = digest, self._recording.steps - 1, self._recording.digests
        if step % self._stride == 0:
            digests[step] = digest
        if len(digests) > _MOST_DIGESTS:
            self._stride *= 2
            self._recording.digests = {n: digests[n] for n in digests if n % self._stride == 0}

    def _result(self, word: str, nodes: Iterable[int | None]) -> None:
        found = [node for node in nodes if node is not None]
        self._recording.results[self._recording.steps - 1, word] = found

    def took_loss(self, loss: object, number: float) -> None:
        if self._digest is None:
            return
        number += 0 if math.isnan(self._digest.loss) else self._digest.loss
        self._keep(self._digest._replace(loss=number))
        earlier = self._recording.results.get((self._recording.steps - 1, "loss"), [])
        if self.is_tracing and self.known(loss) is not None:
            with self.busy():
                node = self.node_of(loss)
            if earlier:
                node = self._graph.add("loss", Role.MOVED, self._loop, [*earlier, node], number)
            self._result("loss", [node])

    def took_gradients(self, pairs: Iterable[tuple[object, object]], loss: object) -> None:
        graph, site, nodes = self._graph, current_site(), []
        with self.busy():
            causes = [self.known(loss), *self._statements.causes()]
            for weight, gradient in pairs:
                earlier = self.known(gradient)
                inputs = [*causes, self.known(weight), earlier]
                sums = earlier is not None and graph.nodes[earlier].name != "zero"
                settings = {"added": graph.nodes[earlier or 0].stretch < graph.stretch and sums}
                nodes.append(graph.add("backward", Role.GRADIENT, site, inputs, gradient, settings))
                self.bind(gradient, nodes[-1])
        self._result("gradients", nodes)

    def updating(self, rates: Sequence[float], scheduler: object, site: Site) -> list[int]:
        self._is_updated = True
        if self._digest and rates:
            self._keep(self._digest._replace(rate=max(rates)))
        if not self.is_tracing:
            return []
        maker = self._statements.built.get(scheduler)
        maker = maker or self._statements.maker_of(sys._getframe(1), ())
        site = site if site.frames else current_site()
        add = partial(self._graph.add, "rate", Role.RATE, site, maker=maker)
        with self.unheard():
            return [add([self.known(rate)], rate) for rate in dict.fromkeys(rates)]

    def _print(self, proceed: Proceed, /, *args: Any, **options: Any) -> None:
        site = current_site()
        if site.direct:
            texts = [str(one) for one in args]
            self._note_line(" ".join(texts), site)
            proceed(*texts, **options)

    def _hear_logs(self) -> None:
        def log(proceed: Proceed, logger: Any, record: Any) -> None:
            if is_users(record.pathname):
                self._note_line(record.getMessage(), current_site())

        self._patches.wrap(sys.modules["logging"].Logger, "handle", self.hook(log))

    def _note_line(self, text: str, site: Site) -> None:
        if not site.span:
            return
        line = Line(text[:_LONGEST_LINE], site.span, self._graph.stretch)
        if self.is_tracing:
            line.node = self._graph.add("print", Role.MOVED, site, self._statements.causes(), None)
        is_early = len(self._first_lines) < _MOST_LINES
        (self._first_lines if is_early else self._last_lines).append((line, site))
