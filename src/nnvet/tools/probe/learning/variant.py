"""The script with one thing changed."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from nnvet.model.changes import EditSource
from nnvet.model.location import Site, Span
from nnvet.rules.numerics.blame import project_nodes
from nnvet.source.names import last_name
from nnvet.source.text import span_of
from nnvet.tools.probe.base import Reruns


@dataclass(frozen=True)
class Variant:
    """Plain data. Several of one `reason` are attempts at the same thing, the likeliest first."""

    reason: str  # for programs: `evidence.reason`
    fault: str  # "the learning rate is 1e-07"
    change: str  # "a rate of 0.01", as it follows "with"
    fix: str
    span: Span | None  # the line to edit
    edits: tuple[EditSource | None, ...]  # None for one that could not be written
    # Whether what it changes is abnormal in itself, whatever a run shows.
    is_abnormal: bool = False
    is_defect: bool = False  # whether it also limits what any amount of training can reach
    is_remedy: bool = True  # whether the edits are fit to keep
    arguments: tuple[tuple[str, str], ...] = ()  # a value on the command line, and its new one

    @property
    def written(self) -> tuple[EditSource, ...]:
        return tuple(dict.fromkeys(edit for edit in self.edits if edit))

    @property
    def can_run(self) -> bool:
        return bool(self.span and (self.arguments or self.edits) and all(self.edits))

    def located(self, reruns: Reruns) -> "Variant":
        """For one whose line takes another run of the script to find."""
        return self


def calls_in(site: Site) -> Iterator[tuple[ast.Call, str, Span]]:
    """Each call in the user's code, with the name that its library gives the function."""
    found = ((node, file) for node, file in project_nodes(site) if isinstance(node, ast.Call))
    for call, file in sorted(found, key=lambda one: (one[1].file, one[0].lineno)):
        yield call, last_name(call.func, file.file), span_of(call, file)
