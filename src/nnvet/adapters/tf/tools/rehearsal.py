"""Cuts tf.data short for `nnvet preflight`, and loads TensorFlow's checkpoints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Span
from nnvet.model.rehearsal import Rehearsal
from nnvet.source.frames import current_site
from nnvet.source.loops import takes_iterator


def attach(rehearsal: Rehearsal, patches: Patches) -> None:
    def iterating(original: Function) -> Function:
        def iterate(dataset: Any) -> Any:
            site, batches = current_site(), original(dataset)
            # Graphs and libraries need TensorFlow's own iterator.
            if not site.direct or not tf.executing_eagerly() or takes_iterator(site):
                return batches
            total = int(dataset.cardinality())
            return _shortened(rehearsal, batches, site.span, total if total >= 0 else None)

        return iterate

    patches.wrap(tf.data.Dataset, "__iter__", iterating)


def _shortened(
    rehearsal: Rehearsal, batches: Iterator[Any], span: Span | None, total: int | None
) -> Iterator[Any]:
    size = 0

    def latest_size() -> int:
        return size

    for batch in rehearsal.batches(batches, span, total, latest_size):
        shape = getattr(tf.nest.flatten(batch)[0], "shape", None)
        size = shape[0] if shape else 1
        yield batch


def load_back(file: Path) -> bool:
    """Whether `file` indexes a checkpoint of TensorFlow's. Raises if that does not load."""
    if file.suffix != ".index" or not any(file.parent.glob("*.data-*-of-*")):
        return False
    reader = tf.train.load_checkpoint(str(file.with_suffix("")))
    for name in reader.get_variable_to_shape_map():
        reader.get_tensor(name)
    return True
