"""What goes to a trial, and what comes back: pickles, in the folder of the trial's view."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnvet.engine.capture import Outcome
from nnvet.model.effects import Held
from nnvet.model.location import Span
from nnvet.runner.script import Target
from nnvet.runner.trials.preloading import Import

if TYPE_CHECKING:
    from nnvet.runner.trials.trial import Observer

ORDER, OUTCOME, NEEDS, STDOUT, STDERR = "order", "outcome", "needs", "stdout", "stderr"
_PLAIN: tuple[Any, ...] = (tuple, float, int, str)


@dataclass(frozen=True)
class Settings:
    """The fields are the names that `SetSetting` takes."""

    is_watched: bool = True  # without the watch there is no report, and a trial is quickest
    armed_step: int | None = None  # trace this step in full
    stop: bool = False  # end at the first non-finite value
    steps: int | None = None  # end after this many training steps, which takes the watch's hooks
    arguments: tuple[str, ...] | None = None  # in place of the target's
    # Laid over the capture's; None removes a variable. Such a trial is a fresh one.
    environment: Mapping[str, str | None] = field(default_factory=dict)
    is_fresh: bool = False  # a new Python, with its own imports, hash seed and unseeded generators
    is_shown: bool = False  # it prints to the tool's standard output as it goes, and is fresh
    is_live: bool = False  # if it is shown: so are its standard error, and findings as they come
    observer: "Observer | None" = None


@dataclass(frozen=True)
class Order:
    target: Target
    settings: Settings
    seconds: float


@dataclass
class ScriptOutcome(Outcome):
    """`printed` is standard output. `error` is also set for a failing exit, and a time-out."""

    status: int = 0  # the script's own exit status; negative for a signal
    error_type: str = ""  # empty unless the script raised
    frames: tuple[Span, ...] = ()  # the user's, where it raised or was stopped; innermost first
    is_stopped: bool = False  # by the setting `stop` or `steps`, which is no error
    stderr: str = ""
    observed: Any = None  # the observer's result
    held: list[Held] = field(default_factory=list)  # by its sandbox so far, for other trials too
    seconds: float = 0.0
    imports: Sequence[Import] = ()  # of the libraries that it had to load


class _Plain(pickle.Pickler):
    """Evidence may hold a `torch.Size`, which would make the reader import the framework."""

    def reducer_override(self, thing: Any) -> Any:
        if type(thing).__module__.partition(".")[0] not in ("builtins", "nnvet"):
            for plain in _PLAIN:
                if isinstance(thing, plain):
                    return plain, (plain(thing),)
        return NotImplemented


def store(file: Path, thing: object) -> None:
    """A trial may be killed at any moment, so the file appears whole."""
    draft = file.with_suffix(".draft")
    with draft.open("wb") as stream:
        _Plain(stream).dump(thing)
    draft.replace(file)


def load(file: Path) -> Any:
    return pickle.loads(file.read_bytes()) if file.exists() else None
