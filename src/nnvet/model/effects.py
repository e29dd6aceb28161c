"""What a script tried to do beyond its sandbox."""

from dataclasses import dataclass
from enum import StrEnum


class Effect(StrEnum):
    COMMAND = "command"  # not run, and the script was told that it succeeded
    REQUEST = "request"  # over HTTP: not sent, and the script was told that it succeeded
    CONNECTION = "connection"  # refused
    CHANGE = "change"  # to a file that could not be redirected: refused
    SIGNAL = "signal"  # to a process outside: refused


@dataclass(frozen=True)
class Held:
    """`target` is a program, a host or a path, and never an argument or a URL: those hold keys."""

    effect: Effect
    target: str
    place: str = ""  # the script's line, where that is known
