"""Keras's layers, operations and losses in the record's words."""

import re
from collections.abc import Callable
from typing import Any

from nnvet.model.graph import Value
from nnvet.model.kinds import Kind

Args = dict[str, Any]

_KINDS = {
    Kind.LINEAR: "Dense",
    Kind.CONV: "Conv ConvTranspose SeparableConv DepthwiseConv",
    Kind.POOL: "MaxPooling AveragePooling MaxPool AveragePool",
    Kind.RESIZE: "UpSampling Resizing Resize",
    Kind.PAD: "ZeroPadding Cropping Pad CenterCrop RandomCrop",
    Kind.REDUCE: "GlobalAveragePooling GlobalMaxPooling Sum Mean Max Min Prod Std Var Argmax "
    "Argmin Logsumexp Norm",
    Kind.RESHAPE: "Flatten Reshape Squeeze ExpandDims",
    Kind.TRANSPOSE: "Permute Transpose",
    Kind.CONCAT: "Concatenate",
    Kind.STACK: "Stack",
    Kind.SPLIT: "Split",
    Kind.INDEX: "GetItem",
    Kind.REPEAT: "Repeat Tile",
    Kind.MATMUL: "Matmul",
    Kind.EINSUM: "EinsumDense",
    Kind.EMBEDDING: "Embedding",
    Kind.RECURRENT: "LSTM GRU SimpleRNN RNN Bidirectional",
    Kind.NORM: "BatchNormalization LayerNormalization GroupNormalization Normalization",
    Kind.DROPOUT: "Dropout SpatialDropout GaussianDropout GaussianNoise AlphaDropout",
    Kind.COPY: "Identity Activation StopGradient Masking",
    Kind.CAST: "Cast",
    Kind.ALONG: "Softmax LogSoftmax",
    Kind.ELEMENTWISE: "Add Subtract Multiply Divide TrueDivide Average Maximum Minimum Power Where "
    "Square Sqrt Exp Log Abs Negative Clip Rescaling Sigmoid Tanh Relu ReLU LeakyReLU PReLU ELU",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_NAMES = {
    "Dense": "linear",
    "MaxPooling": "max_pool",
    "AveragePooling": "avg_pool",
    "GlobalAveragePooling": "mean",
    "GlobalMaxPooling": "max",
    "UpSampling": "resize",
    "ExpandDims": "unsqueeze",
    "Concatenate": "concat",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "div",
    "TrueDivide": "div",
    "Repeat": "repeat_interleave",
    "GetItem": "index",
    "Activation": "clone",
    "ReLU": "relu",
}
# For each key of `Op.args`, the attributes that may hold it.
_SETTINGS = {
    "axis": ("axis",),
    "keepdims": ("keepdims",),
    "kernel": ("kernel_size", "pool_size"),
    "stride": ("strides",),
    "padding": ("padding",),
    "dilation": ("dilation_rate",),
    "groups": ("groups",),
    "equation": ("equation",),
    "rate": ("rate",),
    "repeats": ("repeats",),
    "shape": ("newshape",),
    "permutation": ("axes",),
    "sequences": ("return_sequences",),
    "ceiling": ("max_value",),
}
_LOSSES = {
    "mean_squared_error": "mse",
    "mean_absolute_error": "l1",
    "binary_crossentropy": "binary_cross_entropy",
    "binary_focal_crossentropy": "binary_cross_entropy",
    "categorical_crossentropy": "cross_entropy",
    "categorical_focal_crossentropy": "cross_entropy",
    "sparse_categorical_crossentropy": "cross_entropy",
}


def _family(operation: Any) -> str:
    """`Conv` for `Conv2D`."""
    return re.sub(r"\dD", "", type(operation).__name__)


def meaning_of(operation: Any) -> tuple[str, Kind]:
    family = _family(operation)
    name = _NAMES.get(family) or re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", family).lower()
    return name, _KIND_OF.get(family, Kind.OTHER)


def activation_of(layer: Any) -> tuple[str, Kind] | None:
    """The activation that a layer ends with, apart from its own work."""
    function = getattr(layer, "activation", None)
    name = getattr(function, "__name__", "activation")
    if not callable(function) or name == "linear" or meaning_of(layer)[1] is Kind.RECURRENT:
        return None
    if not function.__module__.startswith(("keras.", "tensorflow.", "jax.", "torch")):
        return "activation", Kind.ELEMENTWISE
    name = name.removesuffix("_v2")
    return name, Kind.ALONG if name.endswith("softmax") else Kind.ELEMENTWISE


def weight_shape(layer: Any, kind: Kind) -> tuple[int, ...] | None:
    """The shape of the weight that ties a built layer to its sizes."""
    if kind is Kind.RECURRENT:
        units = getattr(layer, "units", None)
        return (units, units) if units else None
    weights = getattr(layer, "weights", ())
    return tuple(weights[0].shape) if weights and kind in _WEIGHTED else None


_WEIGHTED = (Kind.LINEAR, Kind.EINSUM, Kind.CONV, Kind.EMBEDDING, Kind.NORM)


def settings_of(operation: Any, inputs: tuple[Value, ...], weight: Value | None) -> Args:
    args = {
        key: getattr(operation, name)
        for key, names in _SETTINGS.items()
        for name in names
        if hasattr(operation, name)
    }
    rank = len(inputs[0].shape) if inputs else 0
    if layout := getattr(operation, "data_format", None):
        args["channel_axis"] = 1 if layout == "channels_first" else -1
    if weight:
        args["weight"] = weight
    spec: Any = getattr(operation, "input_spec", None)
    if hasattr(spec, "ndim"):
        args["ranks"] = (spec.ndim or spec.min_ndim or 0, spec.ndim or spec.max_ndim or rank + 1)
    particulars = _PARTICULARS.get(_family(operation))
    return args | particulars(operation, inputs, rank) if particulars else args


def _pooled_axes(layer: Any, inputs: tuple[Value, ...], rank: int) -> Args:
    first = 2 if layer.data_format == "channels_first" else 1
    return {"axis": tuple(range(first, first + rank - 2))}


def _recurrent(*_: Any) -> Args:
    return {"batch_first": True, "ranks": (3, 3)}


_PARTICULARS: dict[str, Callable[[Any, tuple[Value, ...], int], Args]] = {
    "Dense": lambda *_: {"in_axis": 0},
    "Conv": lambda layer, *_: {"in_axis": layer.rank},
    "ConvTranspose": lambda layer, *_: {"in_axis": layer.rank + 1},
    "UpSampling": lambda layer, *_: {"scale": layer.size},
    "Resizing": lambda layer, *_: {"size": (layer.height, layer.width)},
    "Reshape": lambda layer, inputs, _: (
        {"shape": (inputs[0].shape[0], *layer.target_shape)}
        if hasattr(layer, "target_shape")
        else {}
    ),
    "Permute": lambda layer, *_: {"permutation": (0, *layer.dims)},
    "Embedding": lambda layer, inputs, _: {"index": inputs[0]},
    "BatchNormalization": lambda layer, *_: {"channel_axis": layer.axis},
    "GlobalAveragePooling": _pooled_axes,
    "GlobalMaxPooling": _pooled_axes,
    **dict.fromkeys(_KINDS[Kind.RECURRENT].split(), _recurrent),
}


def loss_meaning(function: str, from_logits: bool, axis: int) -> tuple[str, Args]:
    name = _LOSSES.get(function, function)
    args: Args = {"function": function}
    if name.endswith("cross_entropy"):
        args["expects"] = "logits" if from_logits else "probabilities"
    if name == "cross_entropy":
        args["class_axis"] = axis
    return name, args
