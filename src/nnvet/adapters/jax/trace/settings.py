"""Reads the arguments of JAX's functions and primitives into the keys that `Kind` lists."""

from collections.abc import Callable, Mapping
from string import ascii_letters
from typing import Any

from nnvet.model.graph import Role, Value
from nnvet.model.kinds import Kind

Arguments = Mapping[str, Any]

# The record's key, and the names that JAX and Optax give the same argument.
_NAMES = {
    "axis": "axis axes dimension dimensions",
    "keepdims": "keepdims",
    "shape": "shape new_sizes",
    "fill": "fill_value",
    "permutation": "permutation",
    "repeats": "repeats reps",
    "axes": "broadcast_dimensions",
    "index": "index indices idx",
    "source": "values updates",
    "classes": "num_classes",
    "mode": "mode",
    "query": "query",
    "key": "key",
    "value": "value",
    "mask": "mask",
    "prediction": "logits predictions",
    "target": "labels targets",
}


def settings_of(
    spelling: str, kind: Kind, given: Arguments, inputs: tuple[Value, ...]
) -> Arguments:
    """`given` holds the arguments by JAX's names, with Values in place of arrays."""
    settings = {
        key: given[name] for key, names in _NAMES.items() for name in names.split() if name in given
    }
    if isinstance(settings.get("shape"), int):
        settings["shape"] = (settings["shape"],)
    if kind is Kind.LOSS:
        settings["reduction"] = "none"
        if "logits" in given:
            settings["expects"] = "logits"
        if "softmax" in spelling:
            settings["class_axis"] = settings.get("axis", -1)
    if reader := _READERS.get(spelling.strip("_")):
        settings |= reader(given, inputs)
    if kind in (Kind.INDEX, Kind.ASSIGN) and not isinstance(settings.get("index", ()), tuple):
        settings["index"] = (settings["index"],)
    return settings


def is_dense(given: Arguments, inputs: tuple[Value, ...]) -> bool:
    """Whether a `dot_general` applies a layer's matrix to the last axis of its input."""
    if len(inputs) != 2 or inputs[1].role is not Role.PARAMETER or len(inputs[1].shape) != 2:
        return False
    return bool(given["dimension_numbers"] == (((len(inputs[0].shape) - 1,), (0,)), ((), ())))


def _dot(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    if is_dense(given, inputs):
        return {"weight": inputs[1], "in_axis": 0}
    (summed, summed_right), (batch, batch_right) = given["dimension_numbers"]
    letters = iter(ascii_letters)
    left, right = ([next(letters) for _ in value.shape] for value in inputs)
    for one, other in zip((*summed, *batch), (*summed_right, *batch_right), strict=True):
        right[other] = left[one]
    own = [letter for letter in left + right if (letter in left) != (letter in right)]
    terms = left, right, [left[axis] for axis in batch] + own
    return {"equation": "{},{}->{}".format(*map("".join, terms))}


def _einsum(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    equation = given.get("subscripts")
    if not isinstance(equation, str):
        return {}
    if "->" not in equation:
        once = sorted(c for c in equation if c.isalpha() and equation.count(c) == 1)
        equation += "->" + "..." * ("..." in equation) + "".join(once)
    return {"equation": equation}


def _conv(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    of_input, of_weight, _ = given["dimension_numbers"]
    return {
        "weight": inputs[1],
        "in_axis": of_weight[1],
        "channel_axis": of_input[1],
        "kernel": tuple(inputs[1].shape[axis] for axis in of_weight[2:]),
        "stride": given["window_strides"],
        "padding": tuple(sum(pair) / 2 for pair in given["padding"]),
        "dilation": given["rhs_dilation"],
        "groups": given["feature_group_count"],
    }


def _pool(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    window = given["window_dimensions"]
    channels_last = window[-1] == 1
    inner = slice(1, -1) if channels_last else slice(2 if window[1] == 1 else 1, None)
    return {
        "kernel": window[inner],
        "stride": given["window_strides"][inner],
        "padding": tuple(sum(pair) / 2 for pair in given["padding"][inner]),
        "channel_axis": -1 if channels_last else (inner.start or 0) - 1,
    }


def _reshape(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    sizes = given.get("args")  # of the method, which takes them one by one or together
    return {"shape": sizes[0] if isinstance(sizes[0], tuple) else sizes} if sizes else {}


def _index(given: Arguments, inputs: tuple[Value, ...]) -> Arguments:
    if "idx" in given or "args" in given:
        return {"index": given["idx"] if "idx" in given else given["args"][0]}
    return {"index": (...,)}  # a slice by `lax`, which keeps every axis


_READERS: dict[str, Callable[[Arguments, tuple[Value, ...]], Arguments]] = {
    "dot_general": _dot,
    "einsum": _einsum,
    "conv_general_dilated": _conv,
    "reshape": _reshape,
    "hstack": lambda given, inputs: {"axis": min(1, len(inputs[0].shape) - 1)},
    "vstack": lambda given, inputs: {"axis": 0},
    "one_hot": lambda given, inputs: {"index": inputs[0]},
    "resize": lambda given, inputs: {"size": given["shape"]},
    **dict.fromkeys(("reduce_window_max", "reduce_window_sum"), _pool),
    **dict.fromkeys(("getitem", "slice", "dynamic_slice"), _index),
}
