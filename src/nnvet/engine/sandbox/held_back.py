"""The lines on what the sandbox kept the script from doing."""

from collections.abc import Iterator, Sequence

from nnvet.analysis.wording import listed
from nnvet.model.effects import Effect, Held
from nnvet.model.findings import Check, Status
from nnvet.source.frames import display_path

_LINES = {
    "commands": ("not run", (Effect.COMMAND,)),
    "network": ("not sent", (Effect.REQUEST, Effect.CONNECTION)),
    "blocked-changes": ("refused", (Effect.CHANGE, Effect.SIGNAL)),
}
_WORDS = {
    Effect.COMMAND: "`{}`",
    Effect.REQUEST: "{}",
    Effect.CONNECTION: "a connection to {}",
    Effect.CHANGE: "a change to {}",
    Effect.SIGNAL: "a signal to {}",
}


def checks(held: Sequence[Held]) -> Iterator[Check]:
    for name, (verb, effects) in _LINES.items():
        if texts := [text(one) for one in held if one.effect in effects]:
            yield Check(name, Status.NOT_CHECKED, f"{verb}: {listed(texts, most=5)}")


def facts(held: Sequence[Held]) -> list[dict[str, str | None]]:
    return [{"effect": one.effect, "target": _target(one), "at": one.place or None} for one in held]


def text(held: Held) -> str:
    return _WORDS[held.effect].format(_target(held)) + (held.place and f" at {held.place}")


def _target(held: Held) -> str:
    return display_path(held.target) if held.effect is Effect.CHANGE else held.target
