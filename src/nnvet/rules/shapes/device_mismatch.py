"""An op was given tensors on different devices."""

from nnvet.analysis.shapes.conversions import entry_of
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import is_held
from nnvet.analysis.shapes.places import is_in_constructor, made_at
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    # A scalar on the CPU may meet any device.
    values = [value for value in failure.operands if value.shape or value.device != "cpu"]
    devices = list(dict.fromkeys(value.device for value in values))
    named = "device" in failure.text or any(d.split(":")[0] in failure.text for d in devices)
    if len(devices) < 2 or not named or not failure.may_test("device|cuda|cpu"):
        return None
    # What stays on the CPU is what was forgotten; between two accelerators, the data has to move.
    odd = min(values, key=lambda value: (value.device != "cpu", is_held(value)))
    needed = next(device for device in devices if device != odd.device)
    entry = entry_of(odd, lambda value: value.device).value
    cause = entry.site.span if is_held(entry) else made_at(entry)
    fix = f"create it on {needed}, or move it there and keep the result of .to()"
    if is_held(entry):
        fix = f"move its module to {needed}; one that is kept in a plain list does not follow .to()"
    elif is_in_constructor(entry.site):
        fix = "register it as a buffer, so that it moves with the module"
    return failure.finding(
        "device-mismatch",
        f"{failure.noun_for(odd)} is on {odd.device}, but {failure.refuser} runs on {needed}",
        cause,
        fix,
        [(cause, f"made on {odd.device}")],
        entry.op,
        lineages=(),
        device=odd.device,
        needed=needed,
    )
