"""TensorFlow's ops in the record's words."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind

Args = dict[str, Any]


class TfOp(Op):
    """An op whose settings are translated when a rule asks."""

    __slots__ = ("attributes", "read", "settings", "taped")

    attributes: Sequence[Any]
    read: Callable[["TfOp"], Args]
    settings: list[Any]  # the inputs that are not data: axes, shapes, paddings
    taped: bool

    def _read_args(self) -> Mapping[str, Any]:
        return self.read(self) if self.operands or self.kind is Kind.CREATE else {}

    def setting(self, position: int = 0) -> Any:
        given = self.settings[position]
        is_tensor = isinstance(given, _compat.EagerTensor)
        plain = np.asarray(_compat.elements_of(given) if is_tensor else given).tolist()
        return tuple(plain) if isinstance(plain, list) else plain

    def attribute(self, name: str, default: Any = None) -> Any:
        found = dict(zip(self.attributes[::2], self.attributes[1::2], strict=True)).get(name)
        if found is None:
            return default
        return tf.compat.as_str(found) if isinstance(found, bytes) else found


@dataclass(frozen=True, slots=True)
class Meaning:
    name: str
    kind: Kind
    data: slice | tuple[int, ...]  # which inputs hold data, the main one first
    read: Callable[[TfOp], Args] = lambda op: {}


def _axis(op: TfOp) -> Args:
    return {"axis": op.setting(-1)}


def _last_axis(op: TfOp) -> Args:
    return {"axis": -1}


def _axis_attribute(op: TfOp) -> Args:
    return {"axis": op.attribute("axis", 0)}


def _shape(op: TfOp) -> Args:
    return {"shape": op.setting()}


def _reduction(op: TfOp) -> Args:
    axis = op.setting()
    everything = np.ndim(axis) and len(axis) == len(op.inputs[0].shape)
    return {"axis": None if everything else axis, "keepdims": op.attribute("keep_dims", False)}


def _index(op: TfOp) -> Args:
    def has(mask: str, position: int) -> bool:
        return bool(op.attribute(f"{mask}_mask", 0) >> position & 1)

    def part(position: int, start: int, stop: int, stride: int) -> Any:
        for mask, meaning in (("ellipsis", ...), ("new_axis", None), ("shrink_axis", start)):
            if has(mask, position):
                return meaning
        return slice(
            None if has("begin", position) else start,
            None if has("end", position) else stop,
            None if stride == 1 else stride,
        )

    bounds = zip(op.setting(0), op.setting(1), op.setting(2), strict=True)
    return {"index": tuple(part(position, *bound) for position, bound in enumerate(bounds))}


def _window(op: TfOp) -> Args:
    first = op.attribute("data_format", "N").startswith("NC")
    spatial = slice(2, None) if first else slice(1, -1)
    ones = [1] * len(op.inputs[0].shape)
    args = {
        "channel_axis": 1 if first else -1,
        "stride": tuple(op.attribute("strides")[spatial]),
        "padding": op.attribute("padding").lower(),
        "dilation": tuple(op.attribute("dilations", ones)[spatial]),
    }
    if op.kind is Kind.POOL:
        return args | {"kernel": tuple(op.attribute("ksize")[spatial])}
    weight = op.inputs[1]
    in_axis = len(weight.shape) - (2 if op.name == "conv" else 1)
    return args | {"weight": weight, "kernel": weight.shape[:-2], "in_axis": in_axis}


def _cross_entropy(op: TfOp) -> Args:
    logits, labels = op.operands
    return {"prediction": logits, "target": labels, "expects": "logits", "class_axis": -1}


def _gather(op: TfOp) -> Args:
    return {"axis": op.setting() if op.settings else 0, "index": op.operands[1]}


def _transposed_product(op: TfOp) -> Args:
    left = "ba" if op.attribute("transpose_a") or op.attribute("adj_x") else "ab"
    right = "cb" if op.attribute("transpose_b") or op.attribute("adj_y") else "bc"
    return {"equation": f"...{left},...{right}->...ac"}


_ALL, _NONE, _FIRST, _TWO = slice(None), slice(0), slice(1), slice(2)
_MATMUL = Meaning("matmul", Kind.MATMUL, _ALL)
_TRANSPOSED_MATMUL = Meaning("matmul", Kind.EINSUM, _ALL, _transposed_product)

# An entry is `OpType`, whose name is its own in snake case, or `OpType:name`.
_GROUPS: list[tuple[str, Kind, slice | tuple[int, ...], Callable[[TfOp], Args] | None]] = [
    (
        "Add AddN:add BiasAdd:add Sub Mul RealDiv:div Div DivNoNan MulNoNan FloorDiv FloorMod Pow "
        "Neg Abs Square SquaredDifference Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Xlogy Xdivy "
        "Lgamma Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Sigmoid "
        "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Maximum Minimum ClipByValue:clamp Sign "
        "Round Rint:round Floor Ceil Select:where Equal:eq NotEqual:ne Less:lt LessEqual:le "
        "Greater:gt GreaterEqual:ge LogicalAnd:and LogicalOr:or LogicalNot:not IsNan:isnan "
        "IsInf:isinf IsFinite:isfinite",
        Kind.ELEMENTWISE,
        _ALL,
        None,
    ),
    ("Identity:clone EnsureShape:clone StopGradient:detach", Kind.COPY, _FIRST, None),
    ("Cast", Kind.CAST, _FIRST, None),
    ("Fill:full", Kind.CREATE, _NONE, lambda op: _shape(op) | {"fill": op.setting(1)}),
    (
        "RandomUniform:rand RandomStandardNormal:randn TruncatedNormal:randn "
        "RandomUniformInt:randint StatelessRandomUniform:rand StatelessRandomNormal:randn "
        "StatelessTruncatedNormal:randn",
        Kind.CREATE,
        _NONE,
        _shape,
    ),
    ("Range:arange", Kind.CREATE, _NONE, None),
    ("ZerosLike", Kind.LIKE, _FIRST, lambda op: {"fill": 0}),
    ("OnesLike", Kind.LIKE, _FIRST, lambda op: {"fill": 1}),
    ("Reshape", Kind.RESHAPE, _FIRST, _shape),
    ("ExpandDims:unsqueeze", Kind.RESHAPE, _FIRST, _axis),
    ("Squeeze", Kind.RESHAPE, _ALL, lambda op: {"axis": op.attribute("squeeze_dims") or None}),
    ("Transpose", Kind.TRANSPOSE, _FIRST, lambda op: {"permutation": op.setting()}),
    ("BroadcastTo:expand", Kind.EXPAND, _FIRST, _shape),
    ("Tile", Kind.REPEAT, _FIRST, lambda op: {"repeats": op.setting()}),
    ("Concat", Kind.CONCAT, slice(-1), _axis),
    ("Pack:stack", Kind.STACK, _ALL, _axis_attribute),
    ("Unpack:unbind", Kind.SPLIT, _ALL, _axis_attribute),
    ("Split", Kind.SPLIT, (1,), _axis),
    ("SplitV:split", Kind.SPLIT, _FIRST, _axis),
    ("StridedSlice:index", Kind.INDEX, _FIRST, _index),
    ("Gather ResourceGather:gather", Kind.GATHER, _TWO, _gather),
    (
        "Sum Mean Prod Max Min All Any ArgMax:argmax ArgMin:argmin",
        Kind.REDUCE,
        _FIRST,
        _reduction,
    ),
    ("Softmax LogSoftmax TopK:topk", Kind.ALONG, _FIRST, _last_axis),
    ("Cumsum Cumprod Reverse:flip Roll", Kind.ALONG, _FIRST, _axis),
    ("Einsum", Kind.EINSUM, _ALL, lambda op: {"equation": op.attribute("equation")}),
    ("Conv2D:conv Conv3D:conv DepthwiseConv2dNative:conv", Kind.CONV, _TWO, _window),
    (
        "Conv2DBackpropInput:conv_transpose Conv3DBackpropInput:conv_transpose",
        Kind.CONV,
        (2, 1),
        _window,
    ),
    ("MaxPool AvgPool MaxPool3D:max_pool AvgPool3D:avg_pool", Kind.POOL, _FIRST, _window),
    (
        "ResizeBilinear:resize ResizeBicubic:resize ResizeNearestNeighbor:resize",
        Kind.RESIZE,
        _FIRST,
        lambda op: {"size": op.setting(), "channel_axis": -1},
    ),
    (
        "Pad MirrorPad:pad",
        Kind.PAD,
        _FIRST,
        lambda op: {"widths": op.setting(), "mode": op.attribute("mode", "constant").lower()},
    ),
    (
        "OneHot",
        Kind.EMBEDDING,
        _FIRST,
        lambda op: {"index": op.operands[0], "classes": op.setting()},
    ),
    (
        "SoftmaxCrossEntropyWithLogits:cross_entropy "
        "SparseSoftmaxCrossEntropyWithLogits:cross_entropy",
        Kind.LOSS,
        _TWO,
        _cross_entropy,
    ),
    ("AssignVariableOp:assign", Kind.EXPORT, (1,), None),
]


def _snake_case(op_type: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", op_type).lower()


_MEANINGS = {
    op_type: Meaning(name or _snake_case(op_type), kind, data, read or (lambda op: {}))
    for entries, kind, data, read in _GROUPS
    for op_type, _, name in (entry.partition(":") for entry in entries.split())
}


def meaning_of(op_type: str, attributes: Sequence[Any]) -> Meaning:
    if op_type.startswith(("MatMul", "BatchMatMul")):
        # The first two attributes that are flags say which operands are transposed.
        flags = [value for value in attributes[1::2] if isinstance(value, bool)]
        return _TRANSPOSED_MATMUL if any(flags[:2]) else _MATMUL
    if op_type.startswith("__"):
        name = re.sub(r"^__(inference|forward)_+|_\d+$", "", op_type)
        return Meaning(name, Kind.OPAQUE, _ALL)
    return _registered(op_type)


@cache
def _registered(op_type: str) -> Meaning:
    unversioned = re.sub(r"V\d$", "", op_type)
    return _MEANINGS.get(unversioned) or Meaning(_snake_case(unversioned), Kind.OTHER, _ALL)
