"""A border that does not wrap around, or that is wider on one side."""

from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.rules.misaligned_stride import is_enlarging
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family

CODE = "border-padding"
_WITH_BORDERS = (Kind.CONV, Kind.POOL, Kind.PAD, Kind.RESIZE)


def match(breach: Breach) -> Diagnosis | None:
    op = breach.op
    has_border = op.kind in _WITH_BORDERS or op.name in ("unfold", "fold", "gradient")
    if "image" not in breach.group.words or not has_border:
        return None
    pad = op if op.kind is Kind.PAD else op.inputs[0].op
    pad = pad if pad and pad.kind is Kind.PAD else None
    if breach.family is Family.SHIFT:
        if pad and pad.args.get("mode") in ("circular", "wrap"):
            if op.args.get("padding") in ((0, 0), "valid") and op.kind is not Kind.RESIZE:
                message = f"the circular padding does not match the reach of {breach.name}"
                fix = "pad each side by dilation * (kernel - 1) / 2"
                return Diagnosis(CODE, message, fix, pad, in_settings=True)
            pad = None
        return Diagnosis(
            CODE,
            f"{breach.name} does not see the image wrap around, as a cyclic shift needs",
            "pad circularly first and crop afterwards, or enlarge by repeating pixels"
            if is_enlarging(op)
            else "pad circularly, by the kernel's whole reach; "
            "replicate and reflect break shifts too",
            pad,
            in_settings=True,
            is_extra=True,
            setting=("padding_mode", '"circular"') if op.kind is Kind.CONV else None,
        )
    if pad and _is_lopsided(pad):
        message = f"the padding {pad.args['widths'][-2:]} moves the image off centre"
        return Diagnosis(CODE, message, "pad all four sides alike", pad, in_settings=True)
    return None


def _is_lopsided(pad: Op) -> bool:
    return len({width for pair in pad.args.get("widths", ()) if any(pair) for width in pair}) > 1
