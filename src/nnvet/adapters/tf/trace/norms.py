"""Norms of many tensors, with one wait for the device."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from nnvet.adapters.tf import _compat


def norms_of(tensors: Sequence[Any]) -> list[float | None]:
    """None stays None."""
    present = [getattr(tensor, "values", tensor) for tensor in tensors if tensor is not None]
    with _compat.untaped():
        singles = (t if t.dtype == tf.float32 else tf.cast(abs(t), tf.float32) for t in present)
        halved_squares = [tf.raw_ops.L2Loss(t=tensor) for tensor in singles]
        found = iter(tf.raw_ops.Pack(values=halved_squares).numpy().tolist() if present else ())
    return [None if tensor is None else math.sqrt(2 * next(found)) for tensor in tensors]


def is_finite(norm: float | None) -> bool:
    return norm is None or math.isfinite(norm)
