"""Cheap tests, at every call, for a loss, a weight or a result that is not finite.

Only what does harm is reported: a loss, an updated weight, and a NaN that the script reads out or
ends with. A gradient that the script mends or skips stays quiet. The device is never left idle:
a call's results are read once they are ready, or when the same function has been called again.
"""

import ast
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, wraps
from itertools import chain, filterfalse
from typing import Any

import jax
import numpy as np
from jax.errors import JaxRuntimeError
from jax.extend.source_info_util import user_context

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.gradients import Gradients
from nnvet.adapters.jax.hooks.jits import Jits
from nnvet.adapters.jax.hooks.optimizers import Optimizers
from nnvet.adapters.jax.replay.diagnosis import Diagnosis, Incident, site_of_run
from nnvet.adapters.jax.trace.arrays import (
    has_nan,
    is_finite,
    is_inexact,
    is_readable,
    own_part,
    to_numpy,
)
from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Run, Tape
from nnvet.adapters.jax.trace.values import Pass
from nnvet.adapters.jax.trace.vocabulary import of_function
from nnvet.adapters.snapshots import save_snapshot
from nnvet.analysis.non_finite import is_accident
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.events import Step
from nnvet.model.graph import Value
from nnvet.model.location import Site, Span
from nnvet.source.frames import current_site, is_users
from nnvet.source.text import statement_at

CHECK = "jax-non-finite"
FIRST_CALLS = 3  # have every output tested; later calls, the loss and one more in turn
CALLS_PER_OUTPUT = 8  # beside a loss, which a bad weight would soon show in
MOST_ELEMENTS = 1 << 16  # that are tested of an output, after the first calls
MOST_UNREPORTED_REPLAYS = 4  # a script that means its NaNs must not pay for a replay of each
TEST_OPS = 4  # that a check such as `not isnan(x).any()` takes
_TESTS = ("isnan", "isfinite")
_MENDS = ("where", "nan", "gather")
_EXPORTS = "__float__ __array__ item"
_DISPLAYS = "__format__ __str__ __repr__ tolist"


class Guard:
    def __init__(
        self,
        recorder: Recorder,
        tape: Tape,
        jits: Jits,
        gradients: Gradients,
        optimizers: Optimizers,
    ) -> None:
        self._recorder = recorder
        self._tape = tape
        self._jits = jits
        self._gradients = gradients
        self._optimizers = optimizers
        self._waiting: deque[tuple[Run, Program, int]] = deque()
        self._done = False  # all that follows the first report is its consequence
        self._replays = 0
        self._unread: Incident | None = None  # a NaN that has done no harm yet
        self._loose: dict[object, Any] = {}  # the NaN in the latest result of each program
        jits.after_call.append(self._called)
        tape.after_loop.append(self._looped)
        gradients.after_eager.append(self._differentiated)

    def watch(self, patches: Patches) -> None:
        for names, shows in ((_EXPORTS, False), (_DISPLAYS, True)):
            for name in names.split():
                make = self._recorder.hook(partial(self._export, shows), self._hears, CHECK)
                patches.wrap(_compat.array_class(), name, make)
        patches.wrap(jax.custom_vjp, "defvjp", self._recorder.hook(_define_backward, check=CHECK))

    def _called(self, run: Run, program: Program) -> None:
        self._waiting.append((run, program, program.calls))
        if program.trains:
            self._recorder.next_step()
            if self._jits.has_gaps:
                self._jits.refill()
        earlier = [n for n, one in enumerate(self._waiting) if one[1] is program][:-1]
        is_urgent = program.calls <= FIRST_CALLS or self._recorder.record.options.stop
        if earlier and (is_urgent or len(earlier) >= program.lag):
            self.settle(earlier[-1] + 1)

    def settle(self, count: float = math.inf) -> None:
        """Test the `count` oldest calls that are waiting."""
        with self._recorder.pause():
            while self._waiting and count > 0:
                count -= 1
                try:
                    self._test(*self._waiting.popleft())
                except JaxRuntimeError:
                    continue  # the call failed, as the script will hear

    def _test(self, run: Run, program: Program, call: int) -> None:
        loss, site = None if program.loss is None else run.outputs[program.loss], run.site
        number = None if loss is None else _read_mean(loss)
        if call <= FIRST_CALLS and (number is not None or program.floats):
            self._recorder.record.passed(CHECK)
        if not self._done:
            if number is not None and not math.isfinite(number):
                self._report(self._incident(loss, site, run.step))
            elif number is None or call <= FIRST_CALLS or call % CALLS_PER_OUTPUT == 0:
                self._test_outputs(run, program, site, call)
        if number is not None and program.weights and not program.donated:
            self._tape.forget_before(run, program)
        if program.trains:
            self._end_step(number, None, site)

    def _test_outputs(self, run: Run, program: Program, site: Site, call: int) -> None:
        # Where the new weights are in sight, they tell whether a bad gradient was applied.
        positions, most = program.weights or program.floats, None
        if call > FIRST_CALLS and positions and program not in self._loose:
            turn = call // (1 if program.loss is None else CALLS_PER_OUTPUT)
            positions, most = [positions[turn % len(positions)]], MOST_ELEMENTS
        latest = self._tape.latest(program)
        copies = latest.copies if latest else {}
        self._loose.pop(program, None)
        for array in (run.outputs[position] for position in positions):
            elements = own_part(copies.get(id(array), array))
            if not is_readable(elements) or not has_nan(elements, most):
                continue
            if program.weights:
                self._report(self._incident(array, site, run.step))
            else:
                self._suspect(program, array, site, run.step)
            return

    def _looped(self, run: Run) -> None:
        if not self._done and "jvp(" not in _compat.transforms_of(run.source):
            with self._recorder.pause():
                self._loose.pop(run.primitive, None)
                bad = (one for one in run.outputs if is_readable(one) and has_nan(one))
                if (array := next(bad, None)) is not None:
                    self._suspect(run.primitive, array, site_of_run(run), run.step)

    def _differentiated(
        self, loss: Any, weights: list[Any], gradients: list[Any], traced: Pass | None
    ) -> None:
        self.settle()
        self._recorder.record.passed(CHECK)
        site, step = current_site(), self._recorder.step
        with self._recorder.pause():
            number, norm = _mean(loss), _norm(gradients)
            self._loose.pop(Pass, None)
            if not self._done and not math.isfinite(number):
                self._report(self._incident(loss, site, step))
            elif not self._done and not math.isfinite(norm):
                bad = (one for one in gradients if is_readable(one) and not is_finite(one))
                if (array := next(bad, None)) is not None:
                    self._suspect(Pass, array, site, step)
            if self._unread and any(is_readable(one) and has_nan(one) for one in weights):
                self._report(self._unread)
            self._recorder.next_step()
            self._end_step(number, norm, site)
        self._jits.refill()

    def _end_step(self, loss: float | None, norm: float | None, site: Site) -> None:
        record = self._recorder.record
        rate, built = self._optimizers.describe()
        record.end_step(Step(record.step, loss, norm, rate, site, built))

    def _suspect(self, maker: object, array: Any, site: Site, step: int) -> None:
        """Explain a NaN now, while the tape holds its making, in case it does harm later."""
        self._loose[maker] = array
        if self._unread is None and self._may_replay():
            incident = self._diagnosis().explain(array, site, step)
            self._unread = incident if _is_accident(incident) else None

    def _hears(self) -> bool:
        return not (self._done or self._tape.is_running) and self._recorder.is_outside_op()

    def _export(
        self, shows: bool, proceed: Proceed, array: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        with self._recorder.pause():
            proceed(array, *args, **kwargs)
            self._exported(array, shows)

    def _exported(self, array: Any, shows: bool) -> None:
        """A whole array that goes to NumPy may be mended there; one that is shown is a result."""
        if self._jits.has_gaps:
            self._jits.refill()
        if not is_readable(array) or not is_inexact(array):
            return
        self._recorder.record.passed(CHECK)
        if is_finite(array) if array.size == 1 else not has_nan(array, MOST_ELEMENTS):
            return
        self.settle()
        if self._done or not (self._unread or self._may_replay()):
            return
        diagnosis = self._diagnosis()
        maker = diagnosis.maker_of(array)
        if maker and maker.program and maker.program.weights:
            return  # such as the norm of a gradient that was not applied
        incident = (
            diagnosis.explain(array, current_site(), self._recorder.step)
            if self._replays <= MOST_UNREPORTED_REPLAYS or not self._unread
            else None
        )
        self._replays += bool(self._unread)
        if incident and incident.event.unverified and not self._unread and maker and has_nan(array):
            detail = f"the script read out a NaN, but {incident.event.unverified}"
            self._recorder.record.not_checked(CHECK, detail)
        if (
            incident
            and _is_accident(incident)
            and (shows or array.size == 1 or incident.event.phase != "forward" or self._unread)
        ):
            self._report(_as_result(incident))
        elif self._unread and (incident is None or incident.origin is None):
            self._report(_as_result(self._unread))

    def finish(self) -> None:
        self.settle()
        with self._recorder.pause(), suppress(JaxRuntimeError):
            for run in {run.program: run for run in self._tape.calls()}.values():
                if run.program and not self._done:
                    self._test_outputs(run, run.program, site_of_run(run), 0)
            if self._unread and not (self._done or self._unread.is_tested) and self._is_left_over():
                self._report(_as_result(self._unread))

    def refused(self) -> Value | None:
        """The NaN behind the script's own failed check, if its last ops tested one."""
        self.settle()
        tested = {id(one) for run in self._tape.runs()[-TEST_OPS:] for one in run.inputs or ()}
        if (incident := self._unread) and not tested.isdisjoint(map(id, self._loose.values())):
            self._report(_as_result(incident))
            return incident.event.value
        return None

    def interrupted(self, site: Site) -> Value | None:
        """The NaN or infinity at which `jax_debug_nans` or `jax_debug_infs` ended the script."""
        with self._recorder.pause(), jax.debug_nans(False), jax.debug_infs(False):
            outputs = [one for one in self._tape.complete() if is_readable(one) and is_inexact(one)]
            bad = next(chain(filter(has_nan, outputs), filterfalse(is_finite, outputs)), None)
            if bad is None or self._done:
                return None
            incident = self._incident(bad, site, self._recorder.step)
            self._report(_as_result(incident))
        return incident.event.value

    def _is_left_over(self) -> bool:
        """Whether the script ends with a NaN that it has done nothing about."""
        runs = self._tape.runs()
        readers = (
            [run for run in runs if any(one is array for one in run.inputs or ())]
            for array in self._loose.values()
        )
        return not self._jits.has_gaps and any(map(_leave_alone, readers))

    def _may_replay(self) -> bool:
        self._replays += 1
        return self._replays <= MOST_UNREPORTED_REPLAYS

    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self._recorder, self._tape, self._gradients, self._optimizers)

    def _incident(self, array: Any, site: Site, step: int) -> Incident:
        self._done = True
        incident = self._diagnosis().explain(array, site, step)
        # A bad gradient may come back as data, from an optimizer that works in NumPy.
        came_back = self._loose and incident.origin and incident.origin.op is None
        return self._unread if (incident.origin is None or came_back) and self._unread else incident

    def _report(self, incident: Incident) -> None:
        record, event = self._recorder.record, incident.event
        self._done, self._unread = True, None
        event.learning_rate = self._optimizers.rate_at(event.step)
        if event.step > 0 and record.options.armed_step is None and incident.inputs:
            with record.shield("snapshot"):
                save_snapshot(event, {k: to_numpy(one) for k, one in incident.inputs.items()})
        record.emit(event)


def _define_backward(
    proceed: Proceed, function: Any, /, fwd: Any, bwd: Any, *args: Any, **kwargs: Any
) -> None:
    """JAX gives the ops of a backward rule the line of the forward call. Give them their own."""
    code = getattr(bwd, "__code__", None)
    if code is None or not is_users(code.co_filename):
        return

    @wraps(bwd)
    def backward(*given: Any) -> Any:
        # JAX reads the stack anew where the context has an empty one. No error gets to see that.
        context = user_context(())
        context.__enter__()
        try:
            return bwd(*given)
        finally:
            context.__exit__(None, None, None)

    proceed(function, fwd, backward, *args, **kwargs)


def _read_mean(array: Any) -> float | None:
    """None if it was donated. To ask first costs more than to read."""
    try:
        elements = np.asarray(array)
    except RuntimeError:
        if not is_readable(elements := own_part(array)):
            return None
    return _mean(elements) if elements.ndim else float(elements)


def _mean(array: Any) -> float:
    elements = to_numpy(array).real
    if not elements.ndim:
        return float(elements)
    with np.errstate(all="ignore"):
        return float(elements.mean())


def _norm(arrays: Sequence[Any]) -> float:
    elements = [to_numpy(one).ravel() for one in arrays if is_readable(one) and is_inexact(one)]
    with np.errstate(all="ignore"):
        return math.sqrt(sum(float(abs(np.vdot(one, one))) for one in elements))


def _leave_alone(readers: list[Run]) -> bool:
    """Whether nothing read a NaN, or the script tested for it only to print the answer."""
    names = [of_function(run.params.get("name", run.primitive.name))[0] for run in readers]
    tests = [run for run, name in zip(readers, names, strict=True) if name in _TESTS]
    is_shown = bool(tests) and all(_is_in_bare_call(site_of_run(run).span) for run in tests)
    return not readers or (is_shown and not any(name.startswith(_MENDS) for name in names))


def _is_in_bare_call(span: Span | None) -> bool:
    return isinstance(span and statement_at(span), ast.Expr)


def _is_accident(incident: Incident) -> bool:
    return incident.origin is not None and is_accident(incident.event.value)


def _as_result(incident: Incident) -> Incident:
    incident.event.subject = "a result"
    return incident
