"""Sees jitted functions as they are traced and called. They stay compiled as they were.

JAX calls a jitted function from C++ once it has run it. nnvet withholds that shortcut from the
functions that it watches, and takes another one to the same executable, until a function has
been called often enough for `FastPath`.
"""

import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.fast_path import FastPath
from nnvet.adapters.jax.hooks.scopes import Scopes
from nnvet.adapters.jax.trace.programs import Program, is_users_function, size_of
from nnvet.adapters.jax.trace.recorder import CHECK, WATCHED, Recorder
from nnvet.adapters.jax.trace.tape import Run, Tape, is_copy_due
from nnvet.adapters.jax.trace.values import Scope, Traced, is_array
from nnvet.adapters.jax.trace.vocabulary import of_function
from nnvet.adapters.threads import BUILDS, COMPUTES, TRAINS
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Op, Role
from nnvet.model.kinds import Kind

# A training step is always taped. Other calls are while they cost a few percent of the time.
RESERVE_OF_CALLS = 20_000
CALLS_PER_SECOND = 300
_ARITHMETIC = (Kind.ELEMENTWISE, Kind.REDUCE, Kind.ALONG, Kind.MATMUL, Kind.EINSUM)


class Jits:
    def __init__(self, recorder: Recorder, scopes: Scopes, tape: Tape) -> None:
        self.after_trace: list[Callable[[Program, Any, Any, Any, Any], None]] = []
        self.before_call: list[Callable[[Run, Program, Sequence[Any]], None]] = []
        self.after_call: list[Callable[[Run, Program], None]] = []
        self.has_gaps = False  # whether arithmetic has run that the tape did not see
        self._recorder = recorder
        self._values = recorder.values
        self._scopes = scopes
        self._tape = tape
        self._programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()
        self._allowance = float(RESERVE_OF_CALLS)
        self._refilled = time.monotonic()
        self._shortcuts = FastPath(recorder, self._heard)
        self._values.recall = self._recall

    def watch(self, patches: Patches) -> None:
        hooks = self._recorder.hooks
        _compat.hook(patches, "trace jit", hooks.around(CHECK, self._trace))
        _compat.hook(patches, "run jit", hooks.around(CHECK, self._run))
        self._recorder.threads.after_passing.append(_compat.forget_fast_paths)
        self._shortcuts.watch(patches)
        _compat.forget_fast_paths()
        patches.on_undo(_compat.forget_fast_paths)

    def refill(self) -> None:
        now = time.monotonic()
        earned, self._refilled = (now - self._refilled) * CALLS_PER_SECOND, now
        self._allowance = min(RESERVE_OF_CALLS, self._allowance + earned)
        if self.has_gaps and (self._allowance >= RESERVE_OF_CALLS or self._recorder.is_armed):
            self.has_gaps, self._allowance = False, RESERVE_OF_CALLS
            _compat.forget_fast_paths()

    def _trace(self, proceed: Proceed, *arguments: Any, **more: Any) -> None:
        recorder, run = self._recorder, partial(proceed, *arguments, **more)
        function, info, *_, args, kwargs = arguments
        is_built_in = _compat.is_jaxs_source(info.fun_sourceinfo)
        is_built_in |= _compat.is_single_primitive(function)
        if not (recorder.threads.claims(COMPUTES if is_built_in else BUILDS) and recorder.is_on):
            return
        if recorder.busy or _compat.is_single_primitive(function):
            return
        recorder.renew()
        if is_built_in:
            recorder.observe(run, partial(self._describe, function, args, kwargs), None)
            return
        leaves = _compat.dynamic_arguments(info, args, kwargs)
        names = (
            _compat.argument_names(arguments, len(leaves)) if is_users_function(function) else ()
        )
        reply = self._values.inside(scope := Scope(leaves, names), run)
        jitted = reply if hasattr(reply, "params") else reply[0]
        program = self.program_of(jitted, scope)
        for listener in self.after_trace:
            listener(program, function, info, args, kwargs)

    def program_of(self, jitted: Any, scope: Scope) -> Program:
        return self._programs.setdefault(jitted.params["jaxpr"], _program_of(jitted, scope))

    def _run(self, proceed: Proceed, *arguments: Any) -> None:
        recorder, run = self._recorder, partial(proceed, *arguments)
        jitted, arrays, function, args, kwargs = arguments[:5]
        if _compat.is_single_primitive(function):
            return
        known = self._programs.get(jitted.params["jaxpr"])
        is_watched = recorder.threads.claims(TRAINS if known and known.trains else COMPUTES)
        if not is_watched or recorder.paused or self._tape.is_running:
            return
        program, is_untransformed = known or self._program(jitted), _compat.is_untransformed()
        if is_untransformed:
            run = partial(self._execute, proceed, arguments, program)
        if program is None:
            describe = partial(self._describe, function, args, kwargs)
            recorder.observe(run, describe, lambda reply: reply[1])
            return
        is_heard = recorder.listens()
        reply = recorder.with_busy(True, run)
        if is_heard and not is_untransformed:
            self._link(program, arrays, reply[1])

    def _program(self, jitted: Any) -> Program | None:
        """None for one of JAX's own functions, which counts as a single op."""
        code = jitted.params["jaxpr"]
        program = self._programs.get(code)
        if program is None and not _compat.is_built_in(code.jaxpr):
            program = self._programs[code] = _program_of(jitted, Scope([]))
        return program

    def _execute(self, proceed: Proceed, arguments: Sequence[Any], program: Program | None) -> Any:
        tape, (jitted, arrays, function, *_) = self._tape, arguments
        run, is_direct, is_fast = None, False, not self._shortcuts.is_taken(function)
        if self._is_taped(jitted, program):
            run, is_fast = self._begin(jitted, program, arrays), False
            if _compat.can_run_directly(jitted):
                is_fast = bool(program and self._lets_go(function, jitted, program))
                # The first call goes JAX's way, which words its refusals best.
                is_direct = not is_fast and (not program or program.calls > 0)
        if is_direct:
            proceed.original = _compat.direct_run(jitted)
        try:
            reply = tape.unseen(proceed, *arguments)
        except FloatingPointError:
            tape.interrupted = run
            raise
        results = list(reply[1])
        if not (is_fast or is_direct):
            proceed.result = _compat.jit_reply(jitted, arrays, results)
        if run:
            self._end(run, arrays, results)
        return reply

    def run_compiled(self, call: Function, jitted: Any, arguments: Sequence[Any]) -> None:
        """Make a `call` of an executable that the script holds itself."""
        run, arrays, program = None, [*jitted.consts, *arguments], self._program(jitted)
        if program and len(arrays) == len(program.given) and self._is_taped(jitted, program):
            program.is_ahead_of_time = True
            run = self._begin(jitted, program, arrays)
        output = self._tape.unseen(call)
        if run:
            self._end(run, arrays, jax.tree.leaves(output))

    def _lets_go(self, function: Any, jitted: Any, program: Program) -> bool:
        """What a step donates can be computed again, but a donated batch has to be copied first."""
        is_step = program.trains or bool(program.weights)
        is_safe = is_step and not program.donates_data and not self._recorder.is_armed
        return is_safe and self._shortcuts.grant(function, jitted, program)

    def _heard(
        self, jitted: Any, program: Program, arrays: Sequence[Any], results: Sequence[Any]
    ) -> bool:
        self._end(self._begin(jitted, program, arrays), arrays, results)
        return not program.donated or not (program.donates_data or is_copy_due(program))

    def _begin(self, jitted: Any, program: Program | None, arrays: Sequence[Any]) -> Run:
        run = self._tape.begin(_compat.jit_primitive(), jitted.params, arrays, program)
        if program:
            for prepare in self.before_call:
                prepare(run, program, arrays)
        return run

    def _is_taped(self, jitted: Any, program: Program | None) -> bool:
        if self._recorder.sees_eager or (program and (program.trains or program.weights)):
            return True
        if not program and of_function(jitted.params["name"])[1] not in _ARITHMETIC:
            return False
        self._allowance -= 1
        if self._allowance < 0:
            self.refill()
            self.has_gaps |= self._allowance < 0
        return not self.has_gaps

    def _end(self, run: Run, arrays: Sequence[Any], results: Sequence[Any]) -> None:
        self._tape.end(run, results)
        if (program := run.program) is None:
            return
        if not program.calls:
            self._recorder.record.passed(CHECK, WATCHED)
        program.calls += 1
        self._recorder.spend()
        if not program.is_linked:
            self._link(program, arrays, results)
        for listener in self.after_call:
            listener(run, program)

    def _link(self, program: Program, arrays: Sequence[Any], results: Sequence[Any]) -> None:
        """The first call gets the Values that were traced for it, and later ones copies."""
        if scopes := self._values.scopes:
            scopes[0].differentiates |= program.trains
        if not program.is_linked and program.results:
            self._scopes.link(results, program.results)
        else:
            for position, array in enumerate(results):
                if is_array(array) and not self._values.known(array):
                    self._values.assign(array, self._result(program, position, array, arrays))
        program.is_linked = True

    def _recall(self, array: Any) -> Traced | None:
        for run in self._tape.calls():
            for position, output in enumerate(run.outputs):
                if output is array and run.program:
                    return self._result(run.program, position, array, run.inputs or ())
        return None

    def _result(self, program: Program, position: int, array: Any, given: Any) -> Traced:
        first = program.results[position] if position < len(program.results) else None
        if first and first.role is Role.PARAMETER and program.weights:
            return first
        values = self._values
        look_up = values.known if _compat.is_untransformed() else values.maybe
        inputs = tuple(filter(None, map(look_up, given)))
        kind, inputs = (Kind.COPY, (first, *inputs)) if first else (Kind.OPAQUE, inputs)
        site = first.site if first else values.new(array, None).site
        op = Op(program.name, kind, inputs, site, call=self._recorder.record.call)
        value = values.new(array, self._recorder.record.add(op))
        if first:
            value.from_loss, value.from_gradient = first.from_loss, first.from_gradient
        return value

    def _describe(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Op:
        name = getattr(function, "__name__", "call")
        return self._recorder.describe(name, of_function(name), function, args, kwargs)


def _program_of(jitted: Any, scope: Scope) -> Program:
    params, code = jitted.params, jitted.params["jaxpr"]
    results = scope.results[-1] if scope.results else []
    scope.leaves = []
    return Program(
        params["name"],
        scope,
        [*[""] * len(jitted.consts), *(jitted.arg_names or ())],
        results if len(results) == len(code.out_avals) else [],
        [position for position, is_donated in enumerate(params["donated_invars"]) if is_donated],
        code.in_avals,
        code.out_avals,
        size_of(code.in_avals),
        len(jitted.consts),
    )
