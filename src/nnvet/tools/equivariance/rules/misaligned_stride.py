"""Subsampling keeps pixels that the transform does not map to one another."""

from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op
    if "image" not in breach.group.words or not _is_strided(op):
        return None
    sizes = f"{op.inputs[0].shape} to {breach.value.shape}"
    if breach.family is Family.SHIFT:
        if is_enlarging(op):
            return None
        message = f"{breach.name} resamples {sizes}, so shifts between its steps change the result"
        fix = "use stride 1, with dilation in the later layers to widen their view"
    elif op.kind is Kind.CONV and _is_centred(op):
        return None
    else:
        message = f"{breach.name} resamples {sizes} on a grid that is off centre"
        fix = (
            "make size + 2 * padding - kernel a multiple of the stride: with stride 2, "
            "an even kernel on an even size, or an odd kernel on an odd size"
        )
    return Diagnosis("misaligned-stride", message, fix, in_settings=True)


def is_enlarging(op: Op) -> bool:
    sizes = zip(op.inputs[0].shape, op.outputs[0].shape, strict=False)
    return op.kind is not Kind.PAD and sum(new >= 2 * old for old, new in sizes) > 1


def _is_strided(op: Op) -> bool:
    if op.kind is Kind.INDEX:
        steps = (part.step for part in op.args.get("index", ()) if isinstance(part, slice))
        return any(step not in (None, 1) for step in steps)
    if op.kind not in (Kind.CONV, Kind.POOL, Kind.RESIZE):
        return False
    if "stride" in op.args:
        return any(stride > 1 for stride in op.args["stride"])
    sizes = zip(op.inputs[0].shape, op.outputs[0].shape, strict=False)
    return op.kind is Kind.RESIZE or sum(1 < new <= (old + 1) // 2 for old, new in sizes) > 1


def _is_centred(op: Op) -> bool:
    settings = [op.args.get(key) for key in ("kernel", "stride", "padding", "dilation")]
    if op.name != "conv" or not all(isinstance(setting, tuple) for setting in settings):
        return False
    sizes = (
        op.inputs[0].shape[-2:] if op.args.get("channel_axis") in (0, 1) else op.inputs[0].shape[1:]
    )
    axes = zip(sizes, *filter(None, settings), strict=False)
    return not any((size + 2 * pad - gap * (k - 1) - 1) % step for size, k, step, pad, gap in axes)
