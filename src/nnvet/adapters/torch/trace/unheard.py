"""Tapes, after the event, the statements that went wrong while the budget was spent.

Their ops were not heard, but the frame that ran them still has its variables. So they become one
call on the tape, as a model is, and the replay that opens it also shows whether it stands for them.
"""

import ast
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from traceback import walk_stack
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from nnvet.adapters.torch.trace.contents import is_finite, is_readable
from nnvet.adapters.torch.trace.nesting import encode, tensors_in
from nnvet.adapters.torch.trace.nodes import has_node
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.adapters.torch.trace.tracer import Failure, Tracer
from nnvet.engine.isolation import Refused
from nnvet.hooks.patches import Function
from nnvet.model.graph import Op, Role, Value
from nnvet.model.location import Site, Span
from nnvet.source.frames import Author, author_of, error_chain, site_of_error, traceback_entries
from nnvet.source.text import node_at
from nnvet.source.turns import is_in_loop, repeat, returning, statement_at, variables_of

MOST_OPS = 20_000  # a few seconds: one statement may call a whole simulation
_SOURCES = (Role.PARAMETER, Role.BUFFER, Role.BATCH)


def failures_to_try(tracer: Tracer, error: BaseException) -> Iterator[Failure]:
    """If an op that was not heard raised `error`: ways to repeat it, the most telling first.

    All of a loop's turn shows where each size came from, but may draw other random numbers.
    """
    is_known = tracer.failure and any(
        tracer.failure.identity == Failure.identity_of(one) for one in error_chain(error)
    )
    is_worth_it = isinstance(error, Exception) and not isinstance(
        error, torch.cuda.OutOfMemoryError
    )
    if is_known or not (is_worth_it and tracer.over_budget):
        return
    caller = None
    for step in traceback_entries(error.__traceback__):
        package = str(step.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if package != "torch" and author_of(step.tb_frame.f_code.co_filename) is not Author.NNVET:
            caller = step
    if caller is None:
        return
    frame, site = caller.tb_frame, site_of_error(error)
    span = Span.of_instruction(frame.f_code, caller.tb_lasti)
    name = frame.f_code.co_name
    last = statement_at(span, is_nested=name.startswith("<") and name != "<module>")
    callers = Site(site.frames[1:]) if site.span == span else site
    for wanted in (_any, _none) if is_in_loop(span) else (_none,):
        if last and (entry := _entry(tracer, frame, span, last, callers, wanted, _none)):
            yield Failure(Failure.identity_of(error), entry=entry)


def tape_loss(tracer: Tracer, loss: Tensor, site: Site, for_gradients: bool) -> None:
    """Tape the statements that made `loss`, if they were not heard. It is used at `site`."""
    value, span = tracer.values.of(loss, site), site.span
    if value.op is not None or span is None or isinstance(place := site.frames[0], Span):
        return
    frame = next((one for one, _ in walk_stack(sys._getframe()) if one.f_code is place[0]), None)
    if frame is None or not isinstance(call := node_at(span), ast.Call):
        return
    variables = variables_of(frame)
    names = (node for node in ast.walk(call) if isinstance(node, ast.Name))
    made: ast.expr | None = next((one for one in names if variables.get(one.id) is loss), None)
    if made is None and isinstance(call.func, ast.Attribute) and call.func.attr == "backward":
        made = call.func.value
    callers = Site(site.frames[1:])
    needed = has_node if for_gradients else _none
    entry = made and _entry(tracer, frame, span, returning(made), callers, _none, needed)
    if entry and value not in entry.inputs:
        tracer.tape.add(entry, [value])


def _entry(
    tracer: Tracer,
    frame: FrameType,
    span: Span,
    last: ast.stmt,
    callers: Site,
    wanted: Callable[[Tensor], bool],
    needed: Callable[[Tensor], bool],
) -> Entry | None:
    """Reaches back to the making of each tensor that is `wanted`, if it can.

    None unless it reaches that of each NaN, and of each tensor that is `needed`.
    """
    tape, values = tracer.tape, tracer.values

    def is_spoilt(tensor: Tensor) -> bool:
        is_computed = is_readable(tensor) and values.of(tensor).role not in _SOURCES
        return is_computed and tensor.is_floating_point() and not is_finite(tensor)

    def is_taped(value: Value) -> bool:
        entries = tape.needed_for([value])
        return bool(entries) and not any(map(is_spoilt, tape.starts_of(entries).values()))

    def is_unexplained(thing: Any, also: Callable[[Tensor], bool] = _none) -> bool:
        return any(
            (also(one) or needed(one) or is_spoilt(one)) and not is_taped(values.of(one))
            for one in tensors_in(thing)
        )

    again = repeat(frame, span, last, lambda thing: is_unexplained(thing, also=wanted))
    given = tuple(again.given.values())
    tensors = tensors_in(given)
    if not tensors or is_unexplained(given):
        return None
    for name, assignment in again.assigned_at.items():
        for value in map(values.of, tensors_in(again.given[name])):
            value.site = value.site if value.op else Site((assignment, *callers.frames), True)
    inputs = list(map(values.of, tensors))
    tape.hold(inputs, tensors)
    tape.kept.append(function := partial(_within_limit, tracer, again.function))
    args = tuple(encode(thing, values.of, _as_it_is) for thing in given)
    conditions = Conditions.now()
    conditions.gradients = any(value.tracks_gradient for value in inputs) or needed is has_node
    return Entry(weakref.ref(function), args, {}, inputs, callers, conditions)


def _within_limit(tracer: Tracer, function: Function, /, *args: Any) -> Any:
    ops = count(1)

    def check(op: Op) -> None:
        if next(ops) > MOST_OPS:
            raise Refused(f"its statements run more than {MOST_OPS:,} ops")

    record = tracer.recorder.record
    record.listen(Op, check)
    try:
        return function(*args)
    finally:
        record.stop_listening(Op, check)


def _any(tensor: Tensor) -> bool:
    return not isinstance(tensor, torch.nn.Parameter)


def _none(tensor: Tensor) -> bool:
    return False


def _as_it_is(thing: object) -> Callable[[], object]:
    return lambda: thing
