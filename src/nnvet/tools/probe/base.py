"""What a probe is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar, cast

from nnvet.adapters.calls import Calls, ModelCall
from nnvet.engine.sandbox.redirect import Redirection
from nnvet.hooks.patches import Patches
from nnvet.model.figures import Figure
from nnvet.model.findings import Check, Finding, Status
from nnvet.model.record import Record
from nnvet.runner.script import Target
from nnvet.runner.trials.preloading import Import

L = TypeVar("L", bound="Listener")

Result = Finding | Check | Figure


@dataclass(frozen=True)
class Reruns:
    """What a follow-up has, to run the whole script again with `ScriptCapture`."""

    target: Target
    seconds: float  # for all of its runs together
    tell: Callable[[str], None]  # a line of progress
    findings: Sequence[Finding] = ()  # of the watch
    imports: Sequence[Import] = ()  # for the capture, to spare it a run in a new Python


class FollowUp(ABC):
    """An experiment on the whole script. It is pickled, and runs once the script has ended."""

    @abstractmethod
    def run(self, reruns: Reruns) -> Iterator[Result]: ...


@dataclass
class Watched:
    """The run of the script that the probes listen to."""

    record: Record
    calls: Calls
    patches: Patches  # for a listener's own hooks
    redirection: Redirection  # of the script's files
    intents: frozenset[str] = frozenset()  # the probes that the user asserts to apply
    is_rehearsal: bool = False  # its loops are cut short, as in preflight
    resume_arguments: tuple[str, ...] = ()  # that make the script go on from its checkpoint
    is_whole: bool = False  # it has run to its end; known when the probes conclude
    listeners: dict[type, "Listener"] = field(default_factory=dict)

    def listener(self, kind: type[L]) -> L:
        """The one of its kind, which probes share. Ask for it in `__init__`."""
        if kind not in self.listeners:
            self.listeners[kind] = kind(self)
        return cast(L, self.listeners[kind])


class Listener:
    """Made before the script begins. It must change nothing, and keep a bounded amount."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched

    def heard(self, call: ModelCall) -> None:
        """As each outermost call returns; unwatched, so that it may run a capture."""


class Probe(Listener, ABC):
    name: ClassVar[str]  # of its check
    # Lower goes first, since a fault such as a leak may be why the model does not learn.
    rank: ClassVar[int] = 0

    @property
    def awaits_ending(self) -> bool:
        """Whether it lacks what may come after training, such as evaluation or generation.

        If a long run is stopped meanwhile, a new probe hears a rehearsal of the script.
        """
        return False

    @abstractmethod
    def conclude(self) -> Iterator[Result | FollowUp]:
        """Called once, unwatched and on the script's thread, perhaps in the middle of a step.

        Give findings, or else `passed`. Raise `UnavailableError` with the reason for "not checked".
        """

    def passed(self, experiment: str) -> Check:
        return Check(self.name, Status.PASSED, experiment)
