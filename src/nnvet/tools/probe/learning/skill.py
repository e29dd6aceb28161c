"""How much better than a constant guess a model's outputs are, whatever its loss."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from nnvet.analysis.trees import Array

# The kinds of loss, and the ops with which each is written by hand.
SQUARED, ABSOLUTE, PICKS = ("mse", "sub"), ("l1", "huber", "smooth_l1"), ("mul", "gather", "index")
LOGARITHMIC = ("cross_entropy", "nll", "binary_cross_entropy", *PICKS)


class Task(StrEnum):
    CLASSES = auto()  # one of several
    TAGS = auto()  # each column is a yes or a no
    VALUES = auto()


@dataclass(frozen=True)
class Targets:
    """A row for each sample, or for each position of each sample."""

    task: Task
    rows: Array  # a vector of labels for classes; else a column for each output

    @classmethod
    def of(cls, targets: Array, output_size: int) -> "Targets | None":
        """`output_size` counts the elements that were held against these."""
        if not targets.size or not targets.ndim or output_size % targets.size:
            return None
        if output_size > targets.size:
            is_whole = bool((targets == targets.round()).all())
            return cls(Task.CLASSES, targets.reshape(-1).astype(int)) if is_whole else None
        rows = targets.reshape(len(targets), -1).astype(float)
        if targets.ndim > 1 and targets.shape[-1] > 1:
            shares = targets.reshape(-1, targets.shape[-1])
            if shares.min() >= 0 and np.allclose(shares.sum(1), 1):
                return cls(Task.CLASSES, shares.argmax(1))
        return cls(Task.TAGS if np.isin(rows, (0, 1)).all() else Task.VALUES, rows)

    def skill(self, outputs: Array, are_scores: bool) -> float:
        """The share of a constant guess's error that is gone: 1 at best, 0 for such a guess.

        The error is the squared one or, if that is fairer, the count of wrong answers. Classes
        lie on the last axis of `outputs`. `are_scores` if the loss makes probabilities of them.
        """
        if not np.isfinite(outputs).all():
            return -math.inf
        outputs = outputs.reshape(len(self.rows), -1).astype(float)
        if self.task is Task.CLASSES:
            return self._on_classes(outputs, are_scores)
        rows = self.rows
        if self.task is Task.VALUES:
            return _share_gone(((outputs - rows) ** 2).mean(), rows.var(0).mean())
        outputs = (1 + np.tanh(outputs / 2)) / 2 if are_scores else outputs
        rarer = np.minimum(rows.mean(0), 1 - rows.mean(0)).mean()
        return _fairer(
            _share_gone(((outputs - rows) ** 2).mean(), rows.var(0).mean()),
            _share_gone(((outputs > 0.5) != rows).mean(), rarer),
        )

    def _on_classes(self, outputs: Array, are_scores: bool) -> float:
        counts = (self.rows >= 0) & (self.rows < outputs.shape[1])  # the rest are to be ignored
        outputs, labels = outputs[counts], self.rows[counts]
        if not len(labels):
            return 0
        if are_scores:
            outputs = np.exp(outputs - outputs.max(1, keepdims=True))
            outputs /= outputs.sum(1, keepdims=True)
        shares, right = np.bincount(labels) / len(labels), outputs[np.arange(len(labels)), labels]
        return _fairer(
            _share_gone(((outputs**2).sum(1) - 2 * right + 1).mean(), 1 - float(shares @ shares)),
            _share_gone((outputs.argmax(1) != labels).mean(), 1 - shares.max()),
        )


def _fairer(squared: float, wrong: float) -> float:
    """Answers count if nearly all are right, or if the outputs are too bold to be probabilities."""
    return max(squared, wrong) if wrong > 0.8 or squared < -0.1 else squared


def _share_gone(error: float, guess: float) -> float:
    return float(1 - error / guess) if guess > 0 else 0.0


def mean_loss(kind: str, rows: Array, outputs: Array | None, expects: str) -> float | None:
    """The mean loss of `outputs`, or of the best constant guess. None for an unknown loss."""
    if outputs is not None:
        outputs = outputs.reshape(len(rows), -1).astype(float)
    if rows.ndim == 1 and kind in LOGARITHMIC:
        labels = rows[rows >= 0]
        if outputs is None:
            return float(-np.log(np.bincount(labels)[labels] / len(labels)).mean())
        scores = np.log(outputs[rows >= 0]) if expects == "probabilities" else outputs[rows >= 0]
        return float((np.logaddexp.reduce(scores, 1) - scores[range(len(labels)), labels]).mean())
    if rows.ndim == 1 or (outputs is not None and outputs.shape != rows.shape):
        return None
    if kind in SQUARED:
        return float(((rows - (rows.mean(0) if outputs is None else outputs)) ** 2).mean())
    if kind in ABSOLUTE:
        gaps = abs(rows - (np.median(rows, 0) if outputs is None else outputs))
        return float((gaps if kind == "l1" else np.where(gaps < 1, gaps**2 / 2, gaps - 0.5)).mean())
    if kind not in ("binary_cross_entropy", "mul") or rows.min() < 0 or rows.max() > 1:
        return None
    if outputs is not None and expects != "probabilities":
        outputs = np.exp(outputs - np.logaddexp(0, outputs) * (expects == "logits"))
    chance = np.clip(rows.mean(0) if outputs is None else outputs, 1e-15, 1 - 1e-15)
    return float(-(rows * np.log(chance) + (1 - rows) * np.log1p(-chance)).mean())


def is_constant(outputs: Array) -> bool:
    """Whether all samples get the same output, to a thousandth of its size."""
    return bool(outputs.std(0).max() <= 1e-3 * abs(outputs).max())


def skill_text(skill: float) -> str:
    if not math.isfinite(skill):
        return "its outputs are not finite"
    if skill < -1:
        return f"its error is {1 - skill:.3g} times that of a constant guess"
    return f"its error is {1 - skill:.0%} of that of a constant guess"
