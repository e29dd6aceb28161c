"""From PyTorch's functions to the record's ops: kind, name, and what the arguments are called."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nnvet.model.kinds import Kind


@dataclass(frozen=True, slots=True)
class Spec:
    name: str
    kind: Kind
    # The positional arguments, as `Op.args` names them. A `*name` takes all that are left.
    parameters: tuple[str, ...] = ()
    defaults: Mapping[str, Any] | None = None
    in_place: bool = False
    reflected: bool = False  # `2 / x` arrives as `x.__rdiv__(2)`


# Not ops, but the sensors want to know.
GRADIENT_READ, GRADIENT_SET = Spec("grad", Kind.OTHER), Spec("grad", Kind.OTHER, in_place=True)

_WINDOW = "input kernel stride padding"
_CONV = "input weight bias stride padding"
_LOSS = "prediction target"
_ROWS: list[tuple[Kind, str, str, dict[str, Any]]] = [
    # kind, functions (`theirs>ours` where the names differ), parameters, defaults
    (Kind.CREATE, "zeros ones empty rand randn", "*shape", {}),
    (Kind.CREATE, "full", "shape fill", {}),
    (Kind.CREATE, "arange linspace logspace eye randint randperm scalar_tensor", "", {}),
    (Kind.CREATE, "tril_indices triu_indices", "", {}),
    (Kind.LIKE, "zeros_like ones_like empty_like rand_like randn_like randint_like", "input", {}),
    (Kind.LIKE, "full_like", "input fill", {}),
    (Kind.LIKE, "new_zeros new_ones new_empty", "input *shape", {}),
    (Kind.LIKE, "new_full", "input shape fill", {}),
    (Kind.IMPORT, "tensor as_tensor asarray from_numpy", "source", {}),
    (Kind.IMPORT, "new_tensor>tensor", "input source", {}),
    (Kind.EXPORT, "item __float__>item __int__>item tolist numpy __array__>numpy", "input", {}),
    (Kind.EXPORT, "__format__>print __repr__>print", "input", {}),
    (Kind.COPY, "clone contiguous detach data>detach __deepcopy__>clone pin_memory", "input", {}),
    (Kind.CAST, "to>cast type>cast type_as>cast cpu>cast cuda>cast float>cast", "input", {}),
    (Kind.CAST, "double>cast half>cast bfloat16>cast long>cast int>cast short>cast", "input", {}),
    (Kind.CAST, "bool>cast byte>cast char>cast", "input", {}),
    (
        Kind.ELEMENTWISE,
        "add sub subtract>sub mul multiply>mul div divide>div true_divide>div truediv>div pow "
        "floor_divide floordiv>floor_divide remainder mod>remainder fmod neg negative>neg abs "
        "sqrt rsqrt square reciprocal exp exp2 expm1 log log2 log10 log1p logit xlogy lgamma "
        "sin cos tan asin acos atan atan2 arcsin>asin arccos>acos arctan>atan arctan2>atan2 sinh "
        "cosh tanh asinh acosh atanh arctanh>atanh arccosh>acosh erf erfinv sigmoid expit>sigmoid "
        "log_sigmoid relu relu6 leaky_relu elu selu celu gelu silu mish softplus softsign "
        "hardtanh hardswish hardsigmoid threshold clamp clip>clamp clamp_min clamp_max maximum "
        "minimum round floor ceil trunc frac sign sgn heaviside lerp addcmul addcdiv hypot "
        "logaddexp nan_to_num where masked_fill eq ne lt le gt ge isnan isinf isfinite isclose "
        "and or xor invert>not logical_and>and logical_or>or logical_xor>xor logical_not>not "
        "bitwise_and>and bitwise_or>or bitwise_xor>xor bitwise_not>not real imag angle tril triu",
        "input",
        {},
    ),
    (Kind.RESHAPE, "reshape view>reshape", "input *shape", {}),
    (Kind.RESHAPE, "view_as>reshape reshape_as>reshape", "input other", {}),
    (Kind.RESHAPE, "flatten ravel>flatten", "input start_dim end_dim", {}),
    (Kind.RESHAPE, "unflatten", "input axis sizes", {}),
    (Kind.RESHAPE, "squeeze unsqueeze", "input axis", {"axis": None}),
    (Kind.TRANSPOSE, "permute>transpose", "input *permutation", {}),
    (Kind.TRANSPOSE, "transpose swapaxes>transpose swapdims>transpose", "input dim0 dim1", {}),
    (Kind.TRANSPOSE, "mT>transpose mH>transpose", "input", {"dim0": -2, "dim1": -1}),
    (Kind.TRANSPOSE, "t>transpose T>transpose H>transpose", "input", {}),
    (Kind.TRANSPOSE, "movedim>transpose moveaxis>transpose", "input source destination", {}),
    (Kind.EXPAND, "expand broadcast_to>expand", "input *shape", {}),
    (Kind.EXPAND, "expand_as>expand", "input other", {}),
    (Kind.REPEAT, "repeat>tile tile", "input *repeats", {}),
    (Kind.REPEAT, "repeat_interleave", "input repeats axis", {"axis": None}),
    (Kind.CONCAT, "cat>concat concat concatenate>concat vstack>concat", "parts axis", {"axis": 0}),
    (Kind.STACK, "stack", "parts axis", {"axis": 0}),
    (Kind.SPLIT, "split chunk>split tensor_split>split", "input sizes axis", {"axis": 0}),
    (Kind.SPLIT, "unbind", "input axis", {"axis": 0}),
    (Kind.INDEX, "getitem>index", "input index", {}),
    (Kind.ASSIGN, "setitem>assign index_put>assign", "input index source", {}),
    (Kind.ASSIGN, "copy>assign fill>assign", "input source", {"index": (...,)}),
    (Kind.GATHER, "gather index_select", "input axis index", {}),
    (Kind.GATHER, "take_along_dim>gather", "input index axis", {}),
    (
        Kind.SCATTER,
        "scatter scatter_add scatter_reduce index_add index_copy index_reduce",
        "input axis index source",
        {},
    ),
    (
        Kind.REDUCE,
        "sum mean prod max min amax>max amin>min argmax argmin any all logsumexp median nansum "
        "nanmean count_nonzero",
        "input axis keepdims",
        {"axis": None, "keepdims": False},
    ),
    (Kind.REDUCE, "std var", "input axis unbiased keepdims", {"axis": None, "keepdims": False}),
    (Kind.REDUCE, "quantile", "input q axis keepdims", {"axis": None, "keepdims": False}),
    (Kind.REDUCE, "norm vector_norm>norm", "input p axis keepdims", {"axis": None}),
    (Kind.ALONG, "softmax log_softmax cumsum cumprod sort argsort", "input axis", {"axis": -1}),
    (Kind.ALONG, "topk", "input k axis", {"axis": -1}),
    (Kind.ALONG, "flip", "input *axis", {}),
    (Kind.ALONG, "roll", "input shifts axis", {"axis": None}),
    (Kind.ALONG, "normalize", "input p axis eps", {"axis": 1}),
    (Kind.MATMUL, "matmul mm>matmul bmm>matmul mv>matmul dot>matmul", "input other", {}),
    (Kind.MATMUL, "addmm baddbmm", "bias input other", {}),
    (Kind.EINSUM, "einsum", "equation", {}),
    (Kind.LINEAR, "linear", "input weight bias", {"in_axis": 1}),
    (
        Kind.CONV,
        "conv1d>conv conv2d>conv conv3d>conv",
        f"{_CONV} dilation groups",
        {"in_axis": 1, "stride": 1, "padding": 0, "dilation": 1, "groups": 1},
    ),
    (
        Kind.CONV,
        " ".join(f"conv_transpose{n}d>conv_transpose" for n in "123"),
        f"{_CONV} output_padding groups dilation",
        {"in_axis": 0, "stride": 1, "padding": 0, "dilation": 1, "groups": 1},
    ),
    *(
        (Kind.POOL, f"max_pool{n}d>max_pool avg_pool{n}d>avg_pool", _WINDOW, {"spatial": n})
        for n in (1, 2, 3)
    ),
    *(
        (
            Kind.POOL,
            f"adaptive_max_pool{n}d>adaptive_pool adaptive_avg_pool{n}d>adaptive_pool",
            "input size",
            {"spatial": n},
        )
        for n in (1, 2, 3)
    ),
    (Kind.RESIZE, "interpolate>resize", "input size scale", {"channel_axis": 1}),
    (Kind.PAD, "pad", "input pad mode fill", {"mode": "constant"}),
    (
        Kind.NORM,
        "batch_norm instance_norm",
        "input running_mean running_var weight bias training momentum eps",
        {"channel_axis": 1},
    ),
    (Kind.NORM, "layer_norm", "input shape weight bias eps", {"channel_axis": -1}),
    (Kind.NORM, "rms_norm", "input shape weight eps", {"channel_axis": -1}),
    (Kind.NORM, "group_norm", "input groups weight bias eps", {"channel_axis": 1}),
    (
        Kind.DROPOUT,
        "dropout dropout1d>dropout dropout2d>dropout dropout3d>dropout alpha_dropout>dropout",
        "input rate training",
        {},
    ),
    (Kind.EMBEDDING, "embedding", "index weight", {}),
    (Kind.EMBEDDING, "one_hot", "index classes", {}),
    (Kind.ATTENTION, "scaled_dot_product_attention>attention", "query key value mask", {}),
    (Kind.ATTENTION, "multi_head_attention_forward>multi_head_attention", "query key value", {}),
    (
        Kind.RECURRENT,
        "gru lstm rnn_tanh>rnn rnn_relu>rnn",
        "input state weights has_bias layers rate training bidirectional batch_first",
        {},
    ),
    (Kind.LOSS, "mse_loss>mse l1_loss>l1 smooth_l1_loss>huber huber_loss>huber", _LOSS, {}),
    (Kind.LOSS, "cross_entropy", _LOSS, {"expects": "logits", "class_axis": 1}),
    (Kind.LOSS, "nll_loss>nll", _LOSS, {"expects": "log-probabilities", "class_axis": 1}),
    (Kind.LOSS, "kl_div ctc_loss>ctc", _LOSS, {"expects": "log-probabilities"}),
    (Kind.LOSS, "binary_cross_entropy", _LOSS, {"expects": "probabilities"}),
    (
        Kind.LOSS,
        "binary_cross_entropy_with_logits>binary_cross_entropy",
        _LOSS,
        {"expects": "logits"},
    ),
    (Kind.LOSS, "poisson_nll_loss>poisson_nll gaussian_nll_loss>gaussian_nll", _LOSS, {}),
]

_SPECS = {
    word.partition(">")[0]: (word.rpartition(">")[2], kind, tuple(parameters.split()), defaults)
    for kind, words, parameters, defaults in _ROWS
    for word in words.split()
}
# Calls that make no array, or that belong to the loop and not to the data flow.
_UNRECORDED = frozenset(
    [
        "size",
        "dim",
        "ndimension",
        "numel",
        "nelement",
        "stride",
        "storage_offset",
        "element_size",
        "data_ptr",
        "get_device",
        "untyped_storage",
        "requires_grad_",
        "retain_grad",
        "register_hook",
        "backward",
        "share_memory_",
        "record_stream",
        "__len__",
        "__bool__",
        "__index__",
        "__hash__",
        "__set__",
        "__delete__",
        "__reduce_ex__",
        "__setstate__",
        "__contains__",
    ]
)
_OPERATORS = [
    "add",
    "sub",
    "mul",
    "div",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
]


def spec_of(function: Any) -> Spec | None:
    """How to record calls of `function`; None if they are not recorded."""
    name: str = getattr(function, "__name__", "")
    if name in ("__get__", "__set__") and getattr(function.__self__, "__name__", "") == "grad":
        return GRADIENT_READ if name == "__get__" else GRADIENT_SET
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "")
        return Spec(*_SPECS[name]) if name in _SPECS else None
    if name in _UNRECORDED or name.startswith(("is_", "_foreach", "_set_", "_record_", "_has_")):
        return None
    if name in _SPECS:
        return Spec(*_SPECS[name])
    is_operator = name.startswith("__")
    bare = name.removeprefix("linalg_").removeprefix("special_").strip("_")
    prefix = bare[0] if is_operator and bare[1:] in _OPERATORS and bare[0] in "ir" else ""
    bare = bare.removeprefix(prefix)
    in_place = prefix == "i" or bare == "setitem" or (name.endswith("_") and not is_operator)
    row = _SPECS.get(bare, (bare, Kind.OTHER, ("input",), {}))
    return Spec(*row, in_place=in_place, reflected=prefix == "r")
