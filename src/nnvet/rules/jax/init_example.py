"""A Flax Linen model is applied to other shapes than it was initialised with."""

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import made_at
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Proposal, Severity, labelled
from nnvet.model.graph import Value
from nnvet.model.jax_events import InitShapeMismatch, Unbatched
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.text import arguments_at, span_of, where


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    misfit = next((trap for trap in crash.traps if isinstance(trap, InitShapeMismatch)), None)
    if misfit is None:
        return None
    init, now = misfit.init, misfit.now
    pairs = ((name, init.inputs.get(name), value) for name, value in now.inputs.items())
    differing = [(n, a, b) for n, a, b in pairs if a and _sample_differs(a, b)]
    if not differing:
        return None
    name, example, given = differing[0]
    model, old, new = now.component.type, shape_text(example.shape), shape_text(given.shape)
    proposals: tuple[Proposal, ...] = ()
    if misfit.has_fitted:
        cause = _where_shaped(given, example) or now.site.span
        words = f"{model} was initialised for {name} of {old}, but is given {new}"
        lacks_batch = given.shape == example.shape[1:]
        fix = "add a batch axis: x[None]" if lacks_batch else f"bring {name} to the shape {old}"
    elif len(example.shape) == len(given.shape) - 1 and example.shape == given.shape[1:]:
        cause = init.site.span
        words = f"{model} was initialised without a batch axis: {name} was {old}, and is now {new}"
        fix = f"initialise it with a batch of one, of shape {(1, *example.shape)}"
        proposals = _batched(cause)
    else:
        cause = init.site.span
        words = f"{model} was initialised with {name} of {old}, but the data is {new}"
        fix = f"initialise it with an example of shape {(1, *given.shape[1:])}"
    weight = misfit.weight
    return Finding(
        "init-example",
        Severity.ERROR,
        words,
        cause,
        crash.site.span,
        fix,
        evidence={"parameter": weight.full_name, "shape": weight.shape, "needed": misfit.needed},
        labels=labelled((init.site.span, f"{name} is {old}"), (now.site.span, f"{name} is {new}")),
        notes=(
            f"fails at {where(crash.site.span)}: {weight.full_name} is "
            f"{shape_text(weight.shape)}, but would have to be {shape_text(misfit.needed)}",
        ),
        proposals=proposals,
    )


@on(Crash)
def check_init(crash: Crash, record: Record) -> Finding | None:
    event = next((trap for trap in crash.traps if isinstance(trap, Unbatched)), None)
    if event is None or (cause := event.site.span) is None:
        return None
    shape, needed = shape_text(event.example.shape), (1, *event.example.shape)
    return Finding(
        "init-example",
        Severity.ERROR,
        f"{event.model} is initialised without a batch axis: its example is {shape}",
        cause,
        crash.site.span,
        f"initialise it with a batch of one, of shape {needed}",
        evidence={"shape": event.example.shape, "needed": needed},
        labels=(Label(cause, f"is given {shape}"),),
        notes=(f"fails at {where(crash.site.span)}, and runs through with {needed}",),
        proposals=_batched(cause),
    )


def _batched(init: Span | None) -> tuple[Proposal, ...]:
    """The example follows the key."""
    examples = [span_of(one, init) for one in arguments_at(init)[1:2]] if init else []
    return edits.propose("it needs a batch axis", *(edits.wrap(e, "{}[None]") for e in examples))


def _sample_differs(example: Value, given: Value) -> bool:
    return len(example.shape) != len(given.shape) or example.shape[1:] != given.shape[1:]


def _where_shaped(given: Value, example: Value) -> Span | None:
    """The line that took data which fitted the model, and gave it this shape."""
    for value in ancestors(given, through=lambda one: one.shape == given.shape):
        if value.op and any(not _sample_differs(example, one) for one in value.op.inputs):
            return made_at(value)
    return None
