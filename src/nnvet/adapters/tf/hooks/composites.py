"""Losses that TensorFlow spells out in many ops, recorded as the one op that they mean."""

from typing import Any

import tensorflow as tf

from nnvet.adapters.tf.trace.recorder import Recorder, here
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.source.arguments import bind

_BINARY_LOSSES = ("sigmoid_cross_entropy_with_logits", "weighted_cross_entropy_with_logits")


def watch_losses(recorder: Recorder, patches: Patches) -> None:
    def summarise(given: dict[str, Any], result: Any) -> None:
        logits, labels = map(recorder.value_of, (given["logits"], given["labels"]))
        if logits and labels:
            args = {"prediction": logits, "target": labels, "expects": "logits"}
            op = Op("binary_cross_entropy", Kind.LOSS, (logits, labels), here(), args=args)
            recorder.add(op, [result])

    def loss(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        result = proceed(*args, **kwargs)
        if tf.executing_eagerly():
            with recorder.paused():
                summarise(bind(proceed.original, args, kwargs), result)

    for name in _BINARY_LOSSES:
        patches.wrap(tf.nn, name, recorder.hook(loss))
