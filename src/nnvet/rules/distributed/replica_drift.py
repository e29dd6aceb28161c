"""Copies of a model that should stay equal across ranks have grown apart."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nnvet.analysis.wording import counted, listed
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.location import Span
from nnvet.model.replica import Act, Deed, Replica, Sample
from nnvet.source import edits

TOLERANCE = 1e-5  # ranks with other thread counts may round a norm differently

_PAST_WRAPPER = r"\.module(\.forward)?\("
_UNSYNCED = {
    Deed.BYPASS: (
        "the model is called without its DistributedDataParallel wrapper, so the gradients are "
        "never averaged",
        "call the wrapper itself; move what another method of the model does into `forward`",
    ),
    Deed.CAST: (
        "the model is cast or moved after DistributedDataParallel has wrapped it, so the wrapper "
        "no longer hears of its gradients",
        "give the model its dtype and its device before wrapping it",
    ),
    Deed.NO_SYNC: (
        "the last pass before the update runs under no_sync, so the gradients are never averaged",
        "run the forward and backward pass that comes just before each update outside no_sync",
    ),
}
_DEEDS = {
    Deed.LOAD: "loads weights",
    Deed.UPDATE: "updates the weights",
    Deed.SCHEDULE: "steps the scheduler",
    Deed.CLIP: "clips the gradients",
    Deed.WRITE: "writes to a weight or a gradient",
}


@dataclass(frozen=True)
class _Drift:
    ranks: tuple[int, int]
    replicas: tuple[Replica, Replica]
    positions: list[int]  # of the weights that differ at the end
    onset: int  # the position in `samples` from which they always do
    samples: list[tuple[Sample, Sample]]


def replica_drift(replicas: Mapping[int, Replica]) -> Finding | None:
    drift = next(_drifts(replicas), None)
    if drift is None:
        return None
    mine, other = drift.ranks
    weights = [drift.replicas[0].weights[position] for position in drift.positions]
    cause, words, fix = _explain(drift)
    step = drift.samples[drift.onset][0].step
    names = [weight.name for weight in weights]
    return Finding(
        "replica-drift",
        Severity.ERROR if weights[0].peers else Severity.WARNING,
        f"the weights of rank {other} drift from those of rank {mine}: {words}",
        cause=cause,
        fix=fix,
        evidence={"ranks": [mine, other], "step": step, "parameters": names},
        labels=labelled((cause, "the replicas part here")),
        notes=(f"{counted(len(names), 'weight')} apart from step {step:,} on: {listed(names, 4)}",),
        proposals=edits.propose("call the wrapper", edits.reworded(cause, _PAST_WRAPPER, "(")),
    )


def _drifts(replicas: Mapping[int, Replica]) -> Iterator[_Drift]:
    for rank, replica in sorted(replicas.items()):
        leaders = {weight.peers[0] if weight.peers else 0 for weight in replica.weights}
        for leader in sorted(leaders & replicas.keys() - {rank}):
            if drift := _between((leader, rank), (replicas[leader], replica)):
                yield drift


def _between(ranks: tuple[int, int], pair: tuple[Replica, Replica]) -> _Drift | None:
    first, second = pair
    if [weight.size for weight in first.weights] != [weight.size for weight in second.weights]:
        return None
    theirs = {sample.number: sample for sample in second.samples}
    samples = [(one, theirs[one.number]) for one in first.samples if one.number in theirs]
    if len(samples) < 3:
        return None
    wrapped = [n for n, weight in enumerate(first.weights) if ranks[1] in weight.peers]
    for group in (wrapped, _meant_to_match(first, samples)):
        apart = [bool(_differing(group, *both)) for both in samples]
        onset = apart.index(True) if any(apart) else len(apart)
        # Weights that meet again are being averaged on purpose.
        if len(apart) - onset >= 2 and all(apart[onset:]):
            return _Drift(ranks, pair, _differing(group, *samples[-1]), onset, samples)
    return None


def _meant_to_match(replica: Replica, samples: list[tuple[Sample, Sample]]) -> list[int]:
    """Weights outside any wrapper count if all began equal: shards and ensembles do not."""
    loose = [n for n, weight in enumerate(replica.weights) if not weight.peers]
    is_data_parallel = replica.shares_work or len(loose) < len(replica.weights)
    return loose if is_data_parallel and not _differing(loose, *samples[0]) else []


def _differing(positions: list[int], one: Sample, other: Sample) -> list[int]:
    pairs = ((n, one.norms[n], other.norms[n]) for n in positions)
    finite = ((n, a, b) for n, a, b in pairs if math.isfinite(a) and math.isfinite(b))
    return [n for n, a, b in finite if not math.isclose(a, b, rel_tol=TOLERANCE)]


def _explain(drift: _Drift) -> tuple[Span | None, str, str]:
    """The line to blame, what it does, and the fix."""
    began = drift.samples[drift.onset][0].number
    mine, theirs = ([a for a in one.acts if a.first_pass <= began] for one in drift.replicas)
    weight = drift.replicas[0].weights[drift.positions[0]]
    unsynced = next((act for act in (*theirs, *mine) if act.deed in _UNSYNCED), None)
    if unsynced and weight.peers:
        return unsynced.span, *_UNSYNCED[unsynced.deed]
    for rank, own, others in ((drift.ranks[0], mine, theirs), (drift.ranks[1], theirs, mine)):
        if alone := _done_alone(own, others):
            return alone.span, f"only rank {rank} {_DEEDS[alone.deed]}", "do this on every rank"
    one, other = (sample.learning_rate for sample in drift.samples[drift.onset])
    if one is not None and other is not None and one != other:
        words = f"their learning rates differ, {other:g} against {one:g}"
        steppers = [act.span for act in mine if act.deed is Deed.SCHEDULE and act.first_pass]
        same_at_first = len({sample.learning_rate for sample in drift.samples[0]}) == 1
        cause = steppers[-1] if steppers and same_at_first else weight.optimizer
        return cause, words, "give every rank the same rate; average a metric that steers it"
    if not weight.peers:
        words = f"nothing averages the gradient of {weight.name}"
        fix = "make it a part of the model that DistributedDataParallel wraps, or all-reduce it"
        return weight.built, words, fix
    if writes := [act for act in mine if act.deed in (Deed.WRITE, Deed.LOAD)]:
        words = f"each rank {_DEEDS[writes[-1].deed]} with numbers of its own"
        return writes[-1].span, words, "use the same numbers on every rank, or broadcast after"
    fix = "look for code that changes weights or gradients in a way that depends on the rank"
    return None, "their gradients are averaged, but their weights differ", fix


def _done_alone(own: list[Act], others: list[Act]) -> Act | None:
    shared = {(act.deed, act.span) for act in others}
    return next((a for a in own if a.deed in _DEEDS and (a.deed, a.span) not in shared), None)
