"""Gathers findings as they come, and puts the root cause first."""

from collections.abc import Collection
from dataclasses import replace

from nnvet.analysis.flow import flow_between
from nnvet.model.figures import Flow
from nnvet.model.findings import Finding, Severity
from nnvet.source.silencing import is_silenced

MOST_PER_CODE = 5  # more are one mistake made again, and would bury the others

Identity = tuple[object, ...]


class Collector:
    def __init__(self, ignored: Collection[str]) -> None:
        self._ignored = ignored
        self._findings: dict[Identity, Finding] = {}
        self._flows: dict[Identity, Flow] = {}
        self._seen: set[Identity] = set()
        self._interim: set[Identity] = set()

    def __len__(self) -> int:
        return len(self._findings)

    def add(self, finding: Finding, fatal: bool = False, interim: bool = False) -> bool:
        """Keep `finding` unless it is a repeat or silenced, and say whether it is new.

        What ended the run goes first. An interim one gives way to a later account of its fault.
        """
        key = identity_of(finding)
        is_new = key not in self._seen
        self._seen.add(key)
        if is_new:
            alike = sum(kept.code == finding.code for kept in self._findings.values())
            if alike >= MOST_PER_CODE or is_silenced(finding, self._ignored):
                return False
        elif key not in self._interim:
            return False
        (self._interim.add if interim else self._interim.discard)(key)
        if finding.trail:
            # Drawn now, while the record still holds these ops.
            self._flows[key] = flow_between(*finding.trail, f"Data flow: {finding.code}")
            finding.trail = None
        # A new table, since another thread may be reading the old.
        first = {key: finding} if fatal else {}
        self._findings = first | self._findings | {key: finding}
        return is_new

    def findings(self) -> list[Finding]:
        """The most severe first, each with its consequences folded into its evidence."""
        roots = {key: replace(finding) for key, finding in self._findings.items()}
        for key, finding in list(roots.items()):
            others = (root for root in roots.values() if root is not finding)
            cause = next((root for root in others if finding.code in root.explains), None)
            if cause is not None:
                _fold(roots.pop(key), into=cause)
        return sorted(roots.values(), key=lambda finding: list(Severity).index(finding.severity))

    def flow_of(self, finding: Finding) -> Flow | None:
        return self._flows.get(identity_of(finding))


def identity_of(finding: Finding) -> Identity:
    place = finding.cause or next((suspect.span for suspect in finding.suspects), None)
    return (finding.code, place and place.file, place and place.line)


def _fold(consequence: Finding, into: Finding) -> None:
    """`into` is a shallow copy, so its parts are replaced and not changed."""
    entry = {"code": consequence.code, "message": consequence.message}
    earlier = into.evidence.get("consequences", [])
    into.evidence = {**into.evidence, "consequences": [*earlier, entry]}
    into.notes += (f"as a result: {consequence.message}",)
    if consequence.severity.reaches(into.severity):
        into.severity = consequence.severity
