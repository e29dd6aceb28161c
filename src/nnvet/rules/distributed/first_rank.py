"""Merges the ranks' findings, and puts first the rank that went wrong first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nnvet.analysis.wording import listed
from nnvet.model.findings import Finding, Severity
from nnvet.rules.distributed.collective_mismatch import CODE as PARTED

_PHASES = ("forward", "backward", "optimizer")


def merged_findings(by_rank: Mapping[int, Sequence[Finding]]) -> list[Finding]:
    """Each fault once, with its ranks. A NaN that spread is evidence of the first one."""
    ranked = [(rank, finding) for rank in sorted(by_rank) for finding in by_rank[rank]]
    non_finite = sorted((pair for pair in ranked if _moment(pair[1])), key=lambda p: _moment(p[1]))
    spread = [pair for pair in non_finite if _moment(pair[1]) != _moment(non_finite[0][1])]
    alike: dict[object, list[tuple[int, Finding]]] = defaultdict(list)
    for rank, finding in ranked:
        if not any(finding is later for _, later in spread):
            cause = finding.cause and (finding.cause.file, finding.cause.line)
            alike[finding.code, cause].append((rank, finding))
    findings = [_for_ranks(group[0][1], [rank for rank, _ in group]) for group in alike.values()]
    if spread:
        origin = next(filter(_moment, findings))
        reached = sorted(rank for rank, _ in spread)
        origin.evidence["spread_to"] = reached
        origin.notes += (f"it then spread to {_ranks_text(reached)}",)
    # A fault of one rank may well be what made it go its own way.
    return sorted(
        findings, key=lambda one: (list(Severity).index(one.severity), one.code == PARTED)
    )


def _moment(finding: Finding) -> tuple[int, ...]:
    """When a non-finite value arose; empty for other findings."""
    evidence = finding.evidence
    if evidence.get("phase") not in _PHASES:
        return ()
    reason, phase = evidence.get("reason"), _PHASES.index(evidence["phase"])
    return evidence["step"], reason == "other-rank", phase, reason == "untraced"


def _for_ranks(finding: Finding, ranks: list[int]) -> Finding:
    evidence = {**finding.evidence, "rank": ranks[0], "ranks": ranks}
    return replace(finding, message=f"{_ranks_text(ranks)}: {finding.message}", evidence=evidence)


def _ranks_text(ranks: list[int]) -> str:
    return listed([f"rank {rank}" for rank in ranks], most=4)
