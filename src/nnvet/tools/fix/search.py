"""Tries edits against a crash, likeliest first, inside one trial."""

import ast
import heapq
import math
import re
import shutil
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.runner.run import Ending
from nnvet.runner.script import Target
from nnvet.runner.trials.trial import Observer, Trial
from nnvet.source.frames import site_of_error
from nnvet.tools.fix.behaviour import Course, differing_lines, examine
from nnvet.tools.fix.evidence import Evidence, Phrases
from nnvet.tools.fix.live import Ended, LiveScript, attempt, counting, eagerly, limit_memory
from nnvet.tools.fix.recording import Call, Calls, Recording, tracing
from nnvet.tools.fix.results import Results
from nnvet.tools.fix.slips import Rewrite, rewrites_of
from nnvet.tools.fix.statements import RAISES, Statement, file_named, parts_of
from nnvet.tools.fix.verdict import MOST_TRIED, Candidate, Survivor, Tally

# What each kind of evidence is worth, in the costs of `slips`.
_AGREEMENT, _WASTE, _NAMESAKE, _DISCARD = 2.5, 2.0, 1.5, 0.3
_UNSUSPECTED = 0.5  # a line that ran, but that the conflicting values did not come through
_GUESSES = 10  # such a line counts as ranked this many times as far down as the last suspect
_FAINTEST = 0.002  # longer odds against a line than these are not borne out
_CHEAPEST = 0.5  # next to no edit of a line costs less, so the line can wait until then
_QUICK_S = 0.25  # a run this short is not worth cutting shorter
_PATIENCE_S = 5.0  # beyond the time to the crash: a compilation, and a few steps more
_OVERTIME = 0.8  # of the limit; the trial itself is stopped at twice the limit
_MOST_WAITING = 200  # as many trials of their own as fit in the usual time limit


@dataclass
class Leads:
    """What the watched run knew."""

    suspects: Sequence[Span] = ()  # best first
    candidates: Sequence[Candidate] = ()  # from rules, and from the last commit
    shares: Mapping[Span, float] = field(default_factory=dict)  # of the evidence, if it was weighed
    symptom: Span | None = None


@dataclass
class Progress(Tally):
    course: Course = field(default_factory=lambda: Course(_PATIENCE_S))


@dataclass(order=True)
class _Entry:
    cost: float
    number: int
    act: Callable[[], None] = field(compare=False)


class Search:
    def __init__(self, script: LiveScript, leads: Leads, tally: Progress) -> None:
        self._script, self._leads, self._tally = script, leads, tally
        self._queue: list[_Entry] = []
        self._numbers = count()
        self._seen: set[Hashable] = set()
        self._failed: set[Hashable] = set()  # effects of edits that did not end the crash
        self._replays: dict[Call | None, Ended | None] = {}
        self._compared: set[tuple[Call, type]] = set()  # errors held against a whole run
        self._counts: dict[ast.stmt, int] = {}
        self._bound = MOST_TRIED

    def run(self, seconds: float, tell: Callable[[], None] = lambda: None) -> None:
        deadline, tally = time.monotonic() + seconds, self._tally
        tally.reached, tally.is_cut_short = -math.inf, True
        if not self._record(seconds):
            tally.waiting += self._leads.candidates
            tally.reached, tally.is_cut_short = math.inf, False
            return
        limit_memory()
        for candidate in self._leads.candidates:
            self._push(candidate.cost, self._try, candidate)
        for node, cost in self._line_costs().items():
            self._push(cost + _CHEAPEST, self._expand, node, cost)
        while self._queue and self._queue[0].cost < self._bound:
            tally.reached = max(tally.reached, self._queue[0].cost)
            # An edit that has been found is worth nothing until its rivals have been tried.
            overtime = _OVERTIME * seconds * (self._bound < MOST_TRIED)
            if time.monotonic() > deadline + overtime or len(tally.waiting) >= _MOST_WAITING:
                return
            heapq.heappop(self._queue).act()
            tell()
        tally.reached, tally.is_cut_short = self._bound, False

    def _push(self, cost: float, act: Callable[..., None], *args: object) -> None:
        heapq.heappush(self._queue, _Entry(cost, next(self._numbers), lambda: act(*args)))

    def _traced(self, seconds: float) -> tuple[Ended, Recording]:
        recording = Recording()
        return attempt(tracing(recording)(self._script.run), seconds), recording

    def _record(self, seconds: float) -> bool:
        self._first, self._recording = self._traced(seconds)
        self._eager = eagerly() if self._first.error else None  # it lasts as long as it is held
        if self._eager:
            ended, recording = self._traced(self._first.seconds + _PATIENCE_S)
            # Some faults show only in a graph, and an eager run may be too slow to reach others.
            if ended.error and ended.outermost_line == self._first.outermost_line:
                self._first, self._recording, self._tally.course.is_eager = ended, recording, True
            else:
                self._eager.close()
        if (error := self._first.error) is None:
            return False
        # Without the values at the failing line few edits can be written, and a poor one might win.
        if (failing := self._leads.symptom) and failing.file.endswith(".py"):
            node = file_named(failing.file).by_line.get(failing.line)
            self._tally.is_blind = bool(node) and node not in self._recording.histories
            if self._tally.is_blind:
                return False
        now, tally = time.thread_time(), self._tally
        self._calls = {call: now - call.started_s for call in self._recording.calls_of(error)}
        self._stack = site_of_error(error).spans
        self._held = [call.function for call in self._calls]  # for `find_functions` to find
        self._script.find_functions()
        course = tally.course
        course.models = self._recording.models_of(error)
        for span in self._stack[:1]:
            file = file_named(span.file)
            node = file.by_line.get(span.line)
            if node and not isinstance(node, ast.Raise):
                counter = counting(file, node)
                course.counter = counter if self._script.can_edit(counter) else ()
        course.seconds += 3 * self._first.seconds
        calls = Calls(course.models)
        with self._script.editing(course.counter):
            whole = attempt(calls.noting(self._script.run), course.seconds)
        tally.printed, self._replays[None] = self._first.printed, None
        if whole.crash == self._first.crash:
            self._replays[None], course.count = whole, whole.count
            course.data = calls.data
            course.called = calls.names & self._recording.called_before_raising(error)
            tally.noise = differing_lines(whole.printed, self._first.printed)
        return True

    def _line_costs(self) -> dict[ast.stmt, float]:
        """The later that a line ran, the sooner it is tried among those that nothing suspects."""
        histories = self._recording.histories
        ran = sorted(histories, key=lambda node: -histories[node].last)
        self._files = {node: histories[node].file for node in ran}
        # A lone suspect is one rule's guess, and says less about the other lines than a slice.
        known = len({span.line for span in self._leads.suspects})
        unsuspected = _cost_of_rank(min(len(ran), _GUESSES * known))
        unsuspected += _UNSUSPECTED * (known > 2)
        costs = dict.fromkeys(filter(self._may_matter, ran), unsuspected)
        shares, most = self._leads.shares, max(self._leads.shares.values(), default=1)
        for rank, span in enumerate([*self._leads.suspects, *self._stack[:1]]):
            file = file_named(span.file)
            if node := file.by_line.get(span.line):
                self._files[node] = file
                cost = (
                    _cost_of_share(shares[span] / most) if span in shares else _cost_of_rank(rank)
                )
                costs[node] = min(costs.get(node, math.inf), cost)
        return {node: cost for node, cost in costs.items() if parts_of(node)}

    def _may_matter(self, node: ast.stmt) -> bool:
        """What a module runs as it is imported is costly to try, and mostly sets no size."""
        if self._script.can_edit([EditSource(self._files[node].span(node), "")]):
            return True
        constants = (one for part in parts_of(node) for one in ast.walk(part))
        is_constant = isinstance(node, ast.Assign | ast.AnnAssign)
        return is_constant and any(type(getattr(one, "value", None)) is int for one in constants)

    @cached_property
    def _phrases(self) -> Phrases:
        return Phrases(set(self._files.values()))

    @cached_property
    def _results(self) -> Mapping[ast.AST, object]:
        results = Results()
        each = ([*results.keeping(file, node)] for node, file in self._files.items())
        edits = [edit for own in each if self._script.can_edit(own) for edit in own]
        with suppress(SyntaxError):
            self._attempt(None, edits, self._tally.course.seconds)
        return results.latest

    def _expand(self, node: ast.stmt, line_cost: float) -> None:
        history = self._recording.histories.get(node)
        visits = [*history.early, *history.late] if history else []
        error = self._first.error
        file, kind = self._files[node], type(error).__name__
        statement = Statement(file, node, visits, kind, lambda: self._results)
        evidence = Evidence(statement, self._phrases)
        conflict = frozenset(
            map(int, re.findall(r"(?:(?<![\w.])|(?<=\dx))\d{1,9}(?![\d.]\d)", str(error)[:400]))
        )
        for rewrite in rewrites_of(statement, conflict):
            code = evidence.edited(rewrite.node, rewrite.text)
            if code != evidence.code:
                cost = line_cost + rewrite.cost - _NAMESAKE * evidence.namesakes(code)
                waste = evidence.waste(code)  # to cut a path out of a model weighs the most
                cost += _WASTE * waste + max(waste, 0) - _AGREEMENT * evidence.agreement(code)
                cost += _DISCARD * evidence.discard(code)
                self._push(cost, self._screen, statement, rewrite, cost, code)

    def _screen(self, statement: Statement, rewrite: Rewrite, cost: float, code: str) -> None:
        if (statement.node, code) in self._seen:
            return
        self._seen.add((statement.node, code))
        edit = EditSource(statement.file.span(rewrite.node), rewrite.text)
        candidate = Candidate((edit,), statement.file.span(statement.node), cost, rewrite.why)
        effects = list(_effects(statement, rewrite))
        if None in effects or not self._failed.isdisjoint(effects):
            self._tally.note(candidate)
        else:
            self._try(candidate, statement.node, effects)

    def _try(
        self, candidate: Candidate, node: ast.stmt | None = None, effects: Sequence[Hashable] = ()
    ) -> None:
        call = self._call_for(node) if node else None
        replay = self._replay(call)
        if replay is None or not self._script.can_edit(candidate.edits):
            self._tally.waiting.append(candidate)
            return
        counter = counting(self._files[node], node) if node in self._recording.histories else ()
        if node and counter and node not in self._counts:
            self._counts[node] = self._attempt(call, counter, self._tally.course.seconds).count
        if node and counter and not self._counts[node]:  # a cache stands in for it now
            self._tally.waiting.append(candidate)
            return
        self._tally.note(candidate)
        try:
            ended = self._attempt(call, (*counter, *candidate.edits), 3 * replay.seconds + 1)
        except SyntaxError:
            return
        if ended.error is None:
            self._examine(candidate, call)
        elif call and self._replays[None] and self._misleads(call, candidate, ended):
            self._replays[call] = None
            self._counts.clear()
            self._try(candidate, node, effects)
        elif isinstance(ended.error, NameError | AttributeError):
            pass  # what it reads may be set only later, which says nothing about its effect
        elif node and counter and ended.count <= self._counts[node]:
            # It met no values that were not looked at, so edits with its effect would fail too.
            self._failed.update(effects)

    def _misleads(self, call: Call, candidate: Candidate, ended: Ended) -> bool:
        """Past the crash, a call may meet state that its first run used up, such as a trace of JAX.

        So the first error of each type that an edit brings about is held against the whole script.
        """
        kind = type(ended.error)
        if kind is type(self._first.error) or (call, kind) in self._compared:
            return False
        self._compared.add((call, kind))
        whole = self._attempt(None, candidate.edits, self._tally.course.seconds)
        return type(whole.error) is not kind

    def _attempt(self, call: Call | None, edits: Sequence[EditSource], seconds: float) -> Ended:
        with self._script.editing(edits):
            return attempt(call or self._script.run, seconds)

    def _replay(self, call: Call | None) -> Ended | None:
        """Of the call, or else of the script, if that crashes as the first run did."""
        if call not in self._replays:
            ended = self._attempt(call, (), self._tally.course.seconds)
            self._replays[call] = ended if ended.crash == self._first.crash else None
        return self._replays[call]

    def _call_for(self, node: ast.stmt) -> Call | None:
        """What to run again for edits of `node`. The further out, the less state it finds used."""
        history, whole = self._recording.histories.get(node), self._replay(None)
        calls = [call for call in self._calls if history and call.began < history.last]
        if not (history and calls):
            return None
        if whole and whole.seconds < _QUICK_S and history.first <= calls[0].began:
            return None  # what it gave earlier may be part of the fault
        limit = max(_QUICK_S, 4 * self._calls[calls[-1]])
        return next((c for c in calls if self._calls[c] <= limit and self._replay(c)), None)

    def _still_crashes(self, call: Call | None) -> bool:
        """A run that went further may have left a compiled function, or other state, behind."""
        del self._replays[call]
        return self._replay(call) is not None

    def _examine(self, candidate: Candidate, call: Call | None) -> None:
        tally, course = self._tally, self._tally.course
        if not (self._still_crashes(call) and self._replays[None]):
            tally.waiting.append(candidate)
            return
        try:
            with self._script.editing((*course.counter, *candidate.edits)):
                began = time.monotonic()
                behaviour = examine(self._script.run, course)
                is_first = behaviour and not (behaviour.skips_code or tally.standing)
                if behaviour and is_first and time.monotonic() - began < _PATIENCE_S:
                    again = attempt(self._script.run, course.seconds)
                    tally.noise |= differing_lines(behaviour.printed, again.printed)
        except (SyntaxError, ValueError):  # the edits leave no room for the counter
            tally.waiting.append(candidate)
            return
        if behaviour:
            tally.survivors.append(Survivor(candidate, behaviour))
            self._bound = tally.bound


def _cost_of_rank(rank: int) -> float:
    """It grows slowly, since the trials know more than the ranking of suspects did."""
    return 0.4 * math.log(1 + rank)


def _cost_of_share(odds: float) -> float:
    """`odds` are against the best suspect. They count in part: the edits' costs overlap them."""
    return -0.4 * math.log(max(odds, _FAINTEST))


def _effects(statement: Statement, rewrite: Rewrite) -> Iterator[Hashable]:
    """What the edited expression gives, and then the statement. None if that cannot help."""
    outermost: ast.AST = rewrite.node
    while outermost in statement.parents:
        outermost = statement.parents[outermost]
    for node in dict.fromkeys((rewrite.node, outermost)):
        is_for_effect = node is outermost and isinstance(statement.node, ast.Expr)
        assert isinstance(node, ast.expr)
        if is_for_effect or isinstance(getattr(node, "ctx", None), ast.Store):
            return
        if statement.is_repeatable(statement.text(node)):
            before = statement.looks(statement.text(node))
            after = statement.looks(statement.rewritten(node, {rewrite.node: rewrite.text}))
            changed = (new for old, new in zip(before, after, strict=False) if old != new)
            if after and next(changed, RAISES) is RAISES:
                yield None
                return
            if after:
                yield node, after


@dataclass(frozen=True)
class _Instead(Target):
    action: Callable[[], None] = lambda: None

    def execute(self) -> None:
        self.action()


class _Inside(Observer):
    """Takes the place of the script in a trial, and runs it as often as it likes."""

    found: object = None

    def start(self, trial: Trial) -> None:
        def forget_files() -> None:
            with trial.inside.redirection.paused():
                shutil.rmtree(trial.scratch.copy_of(Path("/")), ignore_errors=True)
                trial.scratch.move_to(trial.scratch.layout)

        script = LiveScript(trial.target.execute, forget_files)
        trial.target = _Instead(trial.target.name, action=lambda: self.work(script))

    def work(self, script: LiveScript) -> None:
        raise NotImplementedError

    def result(self, ending: Ending) -> object:
        return self.found


@dataclass
class Searching(_Inside):
    """Gives a `Progress`, and keeps the counts of edits and lines in the file `news`."""

    leads: Leads
    seconds: float
    news: Path

    def work(self, script: LiveScript) -> None:
        self.found = tally = Progress()
        told = 0.0

        def tell() -> None:
            nonlocal told
            if time.monotonic() > told + 0.5:
                told = time.monotonic()
                self.news.write_text(f"{tally.tried} {len(tally.lines)}")

        Search(script, self.leads, tally).run(self.seconds, tell)


@dataclass
class Examining(_Inside):
    """Gives the `Behaviour` of a script whose files have been edited."""

    course: Course

    def work(self, script: LiveScript) -> None:
        if self.course.is_eager:
            attempt(script.run, self.course.seconds)  # it imports the framework
        with (self.course.is_eager and eagerly()) or nullcontext():
            self.found = examine(script.run, self.course)
