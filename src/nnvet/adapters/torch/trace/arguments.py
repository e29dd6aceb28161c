"""Turns the arguments of a PyTorch call into `Op.args`, as `Kind` describes them."""

from collections.abc import Callable, Mapping
from typing import Any

from nnvet.adapters.torch.trace.vocabulary import Spec
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind

Args = dict[str, Any]

_KEYWORDS = {
    "dim": "axis",
    "dims": "axis",
    "keepdim": "keepdims",
    "kernel_size": "kernel",
    "scale_factor": "scale",
    "output_size": "size",
    "attn_mask": "mask",
    "key_padding_mask": "padding_mask",
    "num_classes": "classes",
    "fill_value": "fill",
    "src": "source",
}


def read_args(
    spec: Spec, operands: tuple[Any, ...], keywords: Mapping[str, Any], inputs: tuple[Value, ...]
) -> Args:
    args = dict(spec.defaults or {})
    for position, name in enumerate(spec.parameters[: len(operands)]):
        if name.startswith("*"):
            rest = operands[position:]
            args[name[1:]] = tuple(rest[0]) if isinstance(rest[0], list | tuple) else rest
        else:
            args[name] = operands[position]
    args |= {_KEYWORDS.get(key, key): given for key, given in keywords.items()}
    if inputs and spec.kind in _REFINEMENTS:
        _REFINEMENTS[spec.kind](args, len(inputs[0].shape))
    return args


def _transpose(args: Args, rank: int) -> None:
    order = list(range(rank))
    if "dim0" in args and rank:
        first, second = args["dim0"] % rank, args["dim1"] % rank
        order[first], order[second] = order[second], order[first]
    elif "destination" in args:
        sources, places = (_per_axis(args[key], 1) for key in ("source", "destination"))
        moves = sorted((to % rank, at % rank) for at, to in zip(sources, places, strict=True))
        order = [axis for axis in order if axis not in {at for _, at in moves}]
        for place, axis in moves:
            order.insert(place, axis)
    else:
        order = args.get("permutation") or args.get("axis") or order[::-1]
    args["permutation"] = tuple(axis % max(rank, 1) for axis in order)


def _reshape(args: Args, rank: int) -> None:
    if isinstance(args.get("other"), Value):
        args["shape"] = args["other"].shape
    elif "sizes" in args and isinstance(args["axis"], int):
        shape, axis = args["input"].shape, args["axis"] % rank
        args["shape"] = (*shape[:axis], *args["sizes"], *shape[axis + 1 :])


def _index(args: Args, rank: int) -> None:
    if not isinstance(args.get("index"), tuple):
        args["index"] = (args.get("index"),)


def _conv(args: Args, rank: int) -> None:
    args["kernel"] = args["weight"].shape[2:]
    _window(args, rank, len(args["kernel"]))


def _pool(args: Args, rank: int) -> None:
    if "kernel" in args:
        args["stride"] = args.get("stride") or args["kernel"]
        args.setdefault("padding", 0)
    _window(args, rank, args.pop("spatial"))


def _window(args: Args, rank: int, spatial: int) -> None:
    args["channel_axis"] = 0 if rank == spatial + 1 else 1
    for key in ("kernel", "stride", "padding", "dilation", "size"):
        if key in args and not isinstance(args[key], str):
            args[key] = _per_axis(args[key], spatial)


def _per_axis(setting: Any, count: int) -> tuple[Any, ...]:
    given = tuple(setting) if isinstance(setting, list | tuple) else (setting,)
    return given * count if len(given) == 1 else given


def _pad(args: Args, rank: int) -> None:
    pairs = list(zip(args["pad"][::2], args["pad"][1::2], strict=False))[::-1]
    args["widths"] = ((0, 0),) * (rank - len(pairs)) + tuple(pairs)


def _dropout(args: Args, rank: int) -> None:
    args.setdefault("rate", args.get("p"))


def _attention(args: Args, rank: int) -> None:
    """A whole layer in one op: `projections` are the weights that query, key and value meet."""
    args["time_first"] = rank == 3
    apart = [args.get(f"{letter}_proj_weight") for letter in "qkv"]
    if all(apart):
        args["projections"] = tuple(apart)


def _loss(args: Args, rank: int) -> None:
    args.setdefault("prediction", args.get("input"))
    if rank == 1 and "class_axis" in args:
        args["class_axis"] = 0


_REFINEMENTS: dict[Kind, Callable[[Args, int], None]] = {
    Kind.RESHAPE: _reshape,
    Kind.TRANSPOSE: _transpose,
    Kind.INDEX: _index,
    Kind.ASSIGN: _index,
    Kind.CONV: _conv,
    Kind.POOL: _pool,
    Kind.PAD: _pad,
    Kind.DROPOUT: _dropout,
    Kind.ATTENTION: _attention,
    Kind.LOSS: _loss,
}
