"""The latest things that ran, with their arrays, so that one that went wrong can be run again."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import jax
from jax.extend import source_info_util
from jax.extend.core import Primitive

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.effects import is_pure
from nnvet.adapters.jax.trace.programs import Program, size_of
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.engine.capture import UnfaithfulError
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import current_site

MOST_RUNS = 4000  # about one step of eager ops
MOST_BYTES = 32 << 20  # the tape keeps arrays alive, and must stay small beside a process
# A bad gradient shows in the next call's loss, which is read during the call after that.
LAST_CALLS = 3
MOST_PROGRAMS = 6
LARGEST_CALL = 256 << 20  # bytes of inputs; to hold more could push a device out of memory
# Donated inputs are copied once in so many calls. Those in between can be computed again.
CALLS_PER_COPY = 32
_LOOPS = ("scan", "while")


@dataclass(eq=False, slots=True)
class Run:
    primitive: Primitive
    params: dict[str, Any]
    inputs: Sequence[Any] | None  # None if they were too large to hold
    source: source_info_util.SourceInfo
    step: int
    number: int
    program: Program | None = None
    site: Site = NOWHERE  # of a program's call, or of a loop
    outputs: Sequence[Any] = ()
    size: int = 0
    copies: dict[int, Any] = field(default_factory=dict)  # of donated inputs, by their `id`
    earlier: "Run | None" = None  # the call that made the donated inputs that have no copy


class Tape:
    def __init__(self, recorder: Recorder) -> None:
        self.is_running = False  # whether the running code is inside something that is taped
        self.after_loop: list[Callable[[Run], None]] = []
        self.interrupted: Run | None = None  # the latest that `jax_debug_nans` did not let end
        self._recorder = recorder
        self._numbers = count()
        self._runs: deque[Run] = deque()
        self._size = 0
        self._calls: dict[Program, deque[Run]] = {}  # kept whatever else has run since

    def watch(self, patches: Patches) -> None:
        make = self._recorder.hook(self._run, lambda: not self.is_running and self._recorder.is_on)
        _compat.hook(patches, "run primitive", make)

    def _run(
        self, proceed: Proceed, trace: Any, primitive: Primitive, args: Any, params: dict[str, Any]
    ) -> None:
        try:
            results = self.unseen(proceed, trace, primitive, args, params)
        except FloatingPointError:
            self.interrupted = self.begin(primitive, params, args)
            raise
        taped = self.begin(primitive, params, args)
        self.end(taped, results if primitive.multiple_results else [results])
        for listener in self.after_loop if primitive.name in _LOOPS else ():
            listener(taped)

    def unseen(self, function: Function, /, *args: Any) -> Any:
        self.is_running = True
        try:
            return function(*args)
        finally:
            self.is_running = False

    def begin(
        self,
        primitive: Primitive,
        params: dict[str, Any],
        inputs: Sequence[Any],
        program: Program | None = None,
    ) -> Run:
        site = current_site() if program or primitive.name in _LOOPS else NOWHERE
        latest = self.latest(program) if program else None
        source = latest.source if latest and latest.site is site else source_info_util.current()
        step, number = self._recorder.step, next(self._numbers)
        run = Run(primitive, params, inputs, source, step, number, program, site)
        if program and program.size > LARGEST_CALL and not self._recorder.is_armed:
            run.inputs = None
        elif program and program.donated:
            self._save_donated(run, program, inputs, latest)
        return run

    def _save_donated(
        self, run: Run, program: Program, inputs: Sequence[Any], latest: Run | None
    ) -> None:
        # A function that prints must not be run a second time.
        is_due = is_copy_due(program) or run.params["jaxpr"].effects
        run.earlier = None if is_due or latest is None or latest.inputs is None else latest
        made = set(map(id, run.earlier.outputs)) if run.earlier else set()
        fresh = [
            array
            for position in program.donated
            if id(array := inputs[position]) not in made and isinstance(array, jax.Array)
        ]
        if run.earlier:
            program.donates_data = bool(fresh)
        if fresh := fresh and [array for array in fresh if not array.is_deleted()]:
            with self._recorder.pause():
                run.copies = dict(zip(map(id, fresh), _compat.copied(fresh), strict=True))

    def end(self, run: Run, outputs: Sequence[Any]) -> None:
        program = run.program
        run.outputs, run.size = outputs, program.size if program else size_of(outputs)
        if run.inputs is None:
            run.outputs, run.size = [None if one.ndim else one for one in outputs], 0
        if program:
            calls = self._calls.pop(program, None) or deque()
            calls.append(run)
            if len(calls) > LAST_CALLS and len(calls) >= LAST_CALLS + program.lag:
                calls.popleft()
            self._calls[program] = calls
            if len(self._calls) > MOST_PROGRAMS:
                del self._calls[next(iter(self._calls))]
            if program.trains and program.weights and not self._recorder.is_armed:
                return  # a whole step, which no replay needs more of than the last few
        self._runs.append(run)
        self._size += run.size
        if self._recorder.is_armed:
            return
        while self._size > MOST_BYTES or len(self._runs) > MOST_RUNS:
            self._size -= self._runs.popleft().size

    def complete(self) -> Sequence[Any]:
        """The outputs of the interrupted run. Call this with JAX's own checks switched off."""
        run, self.interrupted = self.interrupted, None
        if run is None or run.inputs is None or jax.process_count() > 1:  # it may have collectives
            return ()
        with self._recorder.pause():
            results = run.primitive.bind(*run.inputs, **run.params)
        self.end(run, results if run.primitive.multiple_results else [results])
        return run.outputs

    def forget_before(self, run: Run, program: Program) -> None:
        """`run` gave a finite loss, which clears the calls that made its weights."""
        calls = self._calls.get(program)
        while calls and calls[0].number < run.number:
            calls.popleft()

    def latest(self, program: Program) -> Run | None:
        return self._calls[program][-1] if program in self._calls else None

    def last_calls(self) -> Iterator[Run]:
        return (calls[-1] for calls in reversed(self._calls.values()))

    def calls(self) -> Iterator[Run]:
        """The last few calls of each of the last few programs."""
        return (run for calls in self._calls.values() for run in calls)

    def runs(self) -> list[Run]:
        """All that is held, oldest first."""
        found: dict[int, Run] = {}
        for start in (*self._runs, *self.calls()):
            run: Run | None = start
            while run and run.number not in found:
                found[run.number], run = run, run.earlier
        return [found[number] for number in sorted(found)]

    def clear(self) -> None:
        self._runs.clear()
        self._calls.clear()
        self._size, self.interrupted = 0, None


class Recovery:
    """Finds the run that made an array, and the elements of one that was donated since."""

    def __init__(self, tape: Tape) -> None:
        self.runs = tape.runs()
        self._makers: dict[int, Run] = {}
        self._stand_ins: dict[int, Any] = {}
        for run in self.runs:
            given = set(map(id, run.inputs or ()))
            made = (id(one) for one in run.outputs if one is not None and id(one) not in given)
            self._makers.update(dict.fromkeys(made, run))
            self._stand_ins.update(run.copies)

    def maker_of(self, array: Any) -> Run | None:
        return self._makers.get(id(array))

    def elements(self, array: Any) -> Any:
        if not is_deleted(array):
            return array
        if id(array) not in self._stand_ins:
            run = self.maker_of(array)
            if run is None or run.program is None or run.inputs is None:
                raise UnfaithfulError("an input of the step was donated, and so is gone")
            if not is_pure(run.params["jaxpr"]):
                raise UnfaithfulError(
                    "an input of the step was donated by a function with side effects"
                )
            again = self.run_again(run, list(map(self.elements, run.inputs)))
            self._stand_ins.update(zip(map(id, run.outputs), again, strict=True))
        return self._stand_ins[id(array)]

    def run_again(self, run: Run, inputs: list[Any]) -> list[Any]:
        for position in run.program.donated if run.program else ():
            (inputs[position],) = _compat.copied([inputs[position]])
        return _compat.run_jit(run.params, inputs)


def is_copy_due(program: Program) -> bool:
    return program.calls % CALLS_PER_COPY == 0


def is_deleted(array: Any) -> bool:
    return isinstance(array, jax.Array) and bool(array.is_deleted())
