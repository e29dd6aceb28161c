"""A random key was used again, where fresh numbers were due."""

import ast
from collections.abc import Iterator

from nnvet.model.findings import Finding, Proposal, Severity, labelled
from nnvet.model.jax_events import KeyReused, KeyShared
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.names import full_name, written_as
from nnvet.source.text import nodes_around, span_of, where

CODE = "reused-key"
_ADVANCE = "`key, subkey = jax.random.split(key)`"
_LOOPS = {
    "steps": ("at every training step", f"advance the key at each step: {_ADVANCE}"),
    "turns": ("on every turn of a loop", f"advance the key on each turn: {_ADVANCE}"),
    "epochs": (
        "again after {period} training steps",
        "carry the key from one epoch to the next, or fold the epoch's number into it",
    ),
    "examples": (
        "for every example of a vmap",
        "map over jax.random.split(key, batch_size), so that each example has a key of its own",
    ),
    "compiled": (
        "on every iteration of a compiled loop",
        "split the key in the body and carry the new one, or scan over jax.random.split(key, n)",
    ),
}


@on(KeyReused)
def check_loop(event: KeyReused, record: Record) -> Finding:
    when, fix = _LOOPS[event.loop]
    draw = event.draw.site.span
    cause = event.stale.span or draw
    return Finding(
        CODE,
        Severity.WARNING,
        f"{event.draw.name} gets the same random key {when.format(period=event.period)}, "
        "so it draws the same numbers",
        cause,
        draw,
        fix,
        evidence={"sampler": event.draw.name, "loop": event.loop},
        labels=labelled((draw, "draws the same numbers"), (cause, "the key has not moved on")),
        proposals=tuple(_advanced(cause)) if cause else (),
    )


def _advanced(span: Span) -> Iterator[Proposal]:
    """Keep the half of a split that is dropped, or else fold the loop's counter into the key."""
    nodes = nodes_around(span)
    match nodes:
        case [ast.Call(function, [ast.Name(key)]), ast.Assign([ast.Tuple(halves)]), *_] if (
            full_name(function, span.file) == "jax.random.split"
        ):
            if spare := next((one for one in halves if ast.unparse(one) == "_"), None):
                yield from edits.propose(
                    "advance the key", edits.replace(span_of(spare, span), key)
                )
                return
    loop = next((one for one in nodes if isinstance(one, ast.For)), None)
    if loop and isinstance(loop.target, ast.Name) and isinstance(nodes[0], ast.Call):
        names = (one for one in ast.walk(loop) if isinstance(one, ast.Name))
        renewed = {one.id for one in names if isinstance(one.ctx, ast.Store)}
        template = f"{written_as('jax.random.fold_in', span.file)}({{}}, {loop.target.id})"
        for given in nodes[0].args:  # only a key gets through a trial
            if isinstance(given, ast.Name) and given.id not in renewed:
                edit = edits.wrap(span_of(given, span), template)
                yield from edits.propose("give each turn a key of its own", edit)


@on(KeyShared)
def check_pair(event: KeyShared, record: Record) -> Finding:
    first, second = _apart(event.first.site.spans, event.second.site.spans)
    alike = "the same" if event.are_equal else "correlated"
    return Finding(
        CODE,
        Severity.WARNING,
        f"{event.second.name} reuses the random key that {event.first.name} had at {where(first)}, "
        f"so their numbers are {alike}",
        second,
        event.meeting.span,
        "give each draw a key of its own: `first, second = jax.random.split(key)`",
        evidence={"samplers": [event.first.name, event.second.name]},
        labels=labelled(
            (event.meeting.span, "the two meet"), (first, "uses the key"), (second, "uses it again")
        ),
    )


def _apart(first: tuple[Span, ...], second: tuple[Span, ...]) -> tuple[Span | None, Span | None]:
    """The outermost frames that differ: there one key is handed to both."""
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    differing = (pair for pair in pairs if pair[0] != pair[1])
    return next(differing, pairs[-1] if pairs else (None, None))
