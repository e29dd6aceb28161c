"""Follows a run through its saves and loads."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import flatten
from nnvet.engine.sandbox.uses import Use
from nnvet.engine.subject import as_parts
from nnvet.model.events import Step
from nnvet.model.location import Span
from nnvet.source.frames import current_site, is_users_function
from nnvet.tools.probe.base import Listener, Watched
from nnvet.tools.probe.resuming.state import Reader, State, library_counts

# Batches and rates are kept for this many steps, which holds several epochs of a short run.
_MOST_STEPS = 5000
_MOST_SAVES = 200  # each reads all state, and a script may write a picture at every step
_BATCH_ARRAYS = 4  # an argument with more is a model's weights
_WRITES = (Use.WRITE, Use.WRITE_TREE, Use.MOVE_TO)


@dataclass
class Start:
    """Where training begins, or goes on."""

    step: int
    state: State  # before its first step
    next_state: State = field(default_factory=dict)  # two steps on


@dataclass
class Save:
    step: int
    span: Span | None
    state: State
    sequel: Start | None = None  # of the run that did not stop


@dataclass
class Load:
    save: Save | None  # None if an earlier run wrote the file
    span: Span | None
    sequel: Start | None = None


@dataclass
class Story:
    """Plain data."""

    first: Start | None = None
    save: Save | None = None  # the earliest
    loads: list[Load] = field(default_factory=list)
    batches: list[dict[object, int]] = field(default_factory=list)  # each step's, by argument
    rates: list[float | None] = field(default_factory=list)
    steps: int = 0
    optimizer: Span | None = None  # where the latest was built


class History(Listener):
    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self.story = Story()
        self.inherited: set[Path] = set()  # files that an earlier run saved
        self.is_expectant = False  # whether it looked, before training, for what it later saved
        self._saves: dict[Path, Save] = {}
        self._count = 0
        self._sought: set[str] = set()
        self._waiting: Save | Load | None = None  # for the next step
        self._latest: Start | None = None
        self._read: State | None = None
        self._counts: State = {}  # as of the latest step, since a save may come after `fit`
        self._counts_calls = False
        self._compiled: ModelCall | None = None  # the latest step, if a library compiled it
        self._process = os.getpid()
        watched.calls.before.append(self._before)
        watched.redirection.listeners.append(watched.calls.hooks.callback("resume", self._used))
        watched.record.listen(Step, self._stepped)

    def _used(self, name: str, use: Use, is_lookup: bool) -> None:
        path, step = Path(name).absolute(), self.story.steps
        if os.getpid() != self._process:
            return
        if use in _WRITES:
            if step and self.watched.calls.is_heard():
                self._saved(path, step)
        elif not self.story.first and len(self._sought) < _MOST_STEPS:
            self._sought.add(str(path))
        if not is_lookup and use in (Use.READ, Use.READ_FILE, Use.READ_TREE):
            self._loaded(path)

    def _saved(self, path: Path, step: int) -> None:
        self.is_expectant |= not self._sought.isdisjoint(map(str, self._places(path)))
        save = self._waiting
        if not (isinstance(save, Save) and save.step == step):
            self._count += 1
            if self._count > _MOST_SAVES or step >= _MOST_STEPS:
                self._saves.pop(path, None)
                return
            with self.watched.calls.unwatched():
                state = self._counts | Reader().read_stack()
                if call := self._compiled:
                    state |= Reader().read_step("given", call.args)
                    state |= Reader().read_step("returned", as_parts(call.result))
            save = self._waiting = Save(step, current_site().span, state)
        self._saves[path] = save
        self.story.save = self.story.save or save

    def _places(self, path: Path) -> list[Path]:
        """A script may look for its newest checkpoint by listing their folder."""
        return [path, *(one for one in path.parents[:2] if not Path.cwd().is_relative_to(one))]

    def _loaded(self, path: Path) -> None:
        def is_meant(saved: Path) -> bool:
            return path.is_relative_to(saved) or str(saved).startswith(str(path))

        saves = [save for saved, save in self._saves.items() if is_meant(saved)]
        is_known = saves or any(map(is_meant, self.inherited))
        if is_known and not isinstance(self._waiting, Load) and self.watched.calls.is_heard():
            save = max(saves, key=lambda one: one.step, default=None)
            self._waiting = Load(save, current_site().span)

    def _before(self, call: ModelCall) -> None:
        """Whether a compiled call trains is known only once it has run."""
        is_wanted = self._has_moved_on() or self._waiting or not self._latest
        may_train = call.training or call.sort == "compiled"
        self._read = Reader().read_stack() if is_wanted and may_train else None

    def _has_moved_on(self) -> bool:
        """Two steps, since a first call may only build."""
        latest = self._latest
        return bool(latest and not latest.next_state and self.story.steps > latest.step + 1)

    def heard(self, call: ModelCall) -> None:
        story, state, self._read = self.story, self._read, None
        step, has_moved_on = story.steps, self._has_moved_on()
        if not call.training:
            return
        # The watch hears of a compiled step only once its results are ready.
        self._counts_calls = call.sort != "model"
        story.steps += self._counts_calls
        self._counts = library_counts()
        is_librarys = call.sort == "compiled" and not is_users_function(call.function)
        self._compiled = call if is_librarys else None
        if len(story.batches) == step < _MOST_STEPS:
            reader, given = Reader(), [*enumerate(call.args), *call.kwargs.items()]
            small = [(k, v) for k, v in given if len(list(flatten(v, 64))) <= _BATCH_ARRAYS]
            story.batches.append({key: reader.digest(part) for key, part in small})
        if state is None:
            return
        state |= self._counts
        if self._compiled:
            state |= Reader().read_step("given", call.args)
        if self._latest and has_moved_on:
            self._latest.next_state = state
        if self._waiting or not self._latest:
            self._latest = Start(step, state)
            story.first = story.first or self._latest
        if self._waiting:
            self._waiting.sequel = self._latest
            if isinstance(self._waiting, Load):
                story.loads.append(self._waiting)
            self._waiting = None

    def _stepped(self, step: Step) -> None:
        story = self.story
        story.steps += not self._counts_calls
        story.optimizer = step.optimizer.span
        if len(story.rates) < _MOST_STEPS:
            story.rates.append(step.learning_rate)
            story.batches += [{}] * (min(story.steps, _MOST_STEPS) - len(story.batches))
