"""Splits one call of a training `tf.function`, by the times that TensorFlow's profiler gives."""

import importlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tensorflow as tf

from nnvet.model.profile import Part

_FORMAT = "tensorflow.tsl.profiler.protobuf.xplane_pb2"
_OP = re.compile(r"[^\s:]+:\w+")  # its name and its type
_BACKWARD_SCOPE = "gradient_tape/"
# These hold other ops, whose time would count twice.
_HOLDERS = ("PartitionedCall", "While", "If", "XlaRun")

Event = tuple[int, int, str]  # start and length in picoseconds, and name


@contextmanager
def op_times(seconds: dict[Part, float]) -> Iterator[None]:
    """Adds nothing if the ops cannot be told apart, as when XLA has fused them."""
    with tempfile.TemporaryDirectory() as folder:
        options = tf.profiler.experimental.ProfilerOptions(python_tracer_level=0)
        with suppress(tf.errors.OpError):  # the script may run the profiler itself
            tf.profiler.experimental.start(folder, options)
        try:
            yield
        finally:
            with suppress(Exception):
                tf.profiler.experimental.stop()
                for part, length in _parts(sorted(_ops(Path(folder)))):
                    seconds[part] += length * 1e-12


def _ops(folder: Path) -> Iterator[Event]:
    space = importlib.import_module(_FORMAT).XSpace()
    space.ParseFromString(next(folder.rglob("*.xplane.pb")).read_bytes())
    for plane in space.planes:
        for line in plane.lines:
            for event in line.events:
                name = plane.event_metadata[event.metadata_id].name
                if _OP.fullmatch(name) and not name.endswith(_HOLDERS):
                    yield line.timestamp_ns * 1000 + event.offset_ps, event.duration_ps, name


def _parts(ops: list[Event]) -> Iterator[tuple[Part, int]]:
    """What starts after the backward pass does, and is no part of it, is the update."""
    turn = next((start for start, _, name in ops if _BACKWARD_SCOPE in name), None)
    for start, length, name in ops if turn is not None else ():
        other = Part.FORWARD if start < (turn or 0) else Part.OPTIMIZER
        if ":IteratorGetNext" in name:
            other = Part.DATA
        yield Part.BACKWARD if _BACKWARD_SCOPE in name else other, length
