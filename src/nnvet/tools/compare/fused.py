"""The values inside a fused op, for the steps of a written-out form to be matched with.

Without them, all of a hand-written layer norm would be unmatched, and not just its wrong line.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.tools.compare.fingerprints import count_of, numbers_of
from nnvet.tools.compare.recording import Node, Numbers, Role, Settings

Parts = Iterator[Array]
_ARRAYS = set(Role) - {Role.GENERATOR}


def parts_of(node: Node, nodes: list[Node]) -> list[Numbers]:
    """Nothing, if the inputs' elements were not kept or do not fit the usual form."""
    if node.name not in _FORMS or node.numbers is None:
        return []
    given = [one for n in node.inputs if (one := nodes[n].numbers) and nodes[n].role in _ARRAYS]
    given = [one for one in given if one.shape]
    if any(one.elements is None or one.elements.size != count_of(one) for one in given):
        return []
    arrays = [one.elements.reshape(one.shape).astype(np.float64) for one in given]
    found = []
    with suppress(ValueError, IndexError, TypeError), np.errstate(all="ignore"):
        for part in _FORMS[node.name](node.settings, *arrays):
            found.append(numbers_of(part, node.numbers.epsilon))
    return found


def _normalised(x: Array, axes: tuple[int, ...], epsilon: float, scales: list[Array]) -> Parts:
    yield (mean := x.mean(axes, keepdims=True))
    yield (centred := x - mean)
    yield from _scaled(centred, axes, epsilon, scales)


def _scaled(x: Array, axes: tuple[int, ...], epsilon: float, scales: list[Array]) -> Parts:
    variance = np.square(x).mean(axes, keepdims=True)
    spread = np.sqrt(variance + epsilon)
    yield from (np.square(x), variance, variance + epsilon, spread, 1 / spread, x / spread)
    yield from (x / spread * scale for scale in scales[:1])


def _layer_norm(settings: Settings, x: Array, *weights: Array, form: Callable[..., Parts]) -> Parts:
    axes = tuple(range(-len(settings.get("shape", [0])), 0))
    return form(x, axes, settings.get("eps") or 2.0**-23, weights)


def _batch_norm(settings: Settings, x: Array, *_: Array) -> Parts:
    return _normalised(x, (0, *range(2, x.ndim)), settings.get("eps", 1e-5), [])


def _group_norm(settings: Settings, x: Array, *_: Array) -> Parts:
    return _normalised(x.reshape(len(x), settings.get("groups", 0), -1), (2,), settings["eps"], [])


def _softmax(settings: Settings, x: Array, axis: int = -1) -> Parts:
    axis = ({"dim": settings.get("axis", axis)} | settings)["dim"]
    top = x.max(axis, keepdims=True)
    total = np.exp(x - top).sum(axis, keepdims=True)
    logs = x - top - np.log(total)
    yield from (top, x - top, np.exp(x - top), total, np.exp(x), total * np.exp(top))
    yield from (np.log(total), top + np.log(total), np.exp(logs), logs)


def _cross_entropy(settings: Settings, x: Array, target: Array, *_: Array) -> Parts:
    *parts, logs = _softmax({}, x, 1)
    yield from (*parts, logs, -logs, logs.mean(1), -logs.mean(1), -logs.mean())
    if target.shape == x.shape:
        losses = -(target * logs).sum(1)
    else:
        places = np.expand_dims(target.clip(0, x.shape[1] - 1), 1).astype(int)
        losses = -np.take_along_axis(logs, places, 1).squeeze(1)
    kept = losses * (target != settings.get("ignore_index", -100) if target.ndim < x.ndim else 1)
    yield from (losses, -losses, kept, -kept, kept.sum(), -kept.sum())


def _error(settings: Settings, x: Array, target: Array) -> Parts:
    yield from (x - target, target - x, abs(x - target), np.square(x - target))


def _linear(settings: Settings, x: Array, weight: Array, bias: Array) -> Parts:
    yield x @ weight.T


def _attention(settings: Settings, query: Array, key: Array, _: Array, *masks: Array) -> Parts:
    scale = settings.get("scale") or 1 / math.sqrt(query.shape[-1])
    if key.ndim > 2:
        key = key.repeat(query.shape[-3] // key.shape[-3], -3)
    scores = query @ key.swapaxes(-1, -2)
    yield from (query * scale, key * scale, scores, scores := scores * scale)
    is_seen = np.tri(*scores.shape[-2:]) if settings.get("is_causal") else np.ones(1)
    for mask in masks[:1]:
        if mask.min() < 0 and mask.max() != 0:
            scores = scores + mask
        else:
            is_seen = mask if mask.min() >= 0 else mask == 0
    yield from (is_seen * np.ones(scores.shape[-2:]), scores := np.where(is_seen, scores, -np.inf))
    yield from _softmax({}, scores)


def _recurrent(settings: Settings, x: Array, *rest: Array) -> Parts:
    """The first layer of an LSTM or a GRU, which has one state and three gates."""
    *states, inward, onward, first_bias, second_bias = rest[: 6 if rest[1].ndim == 3 else 5]
    hidden, cell = states[0][0], states[-1][0]
    for row in x.swapaxes(0, 1) if settings.get("batch_first") else x:
        given, kept = row @ inward.T + first_bias, hidden @ onward.T + second_bias
        yield from (given, kept, given + kept)
        if len(states) == 2:
            i, f, g, o = np.split(given + kept, 4, -1)
            i, f, g, o = _sigmoid(i), _sigmoid(f), np.tanh(g), _sigmoid(o)
            yield from (i, f, g, o, i * g, f * cell, cell := f * cell + i * g, np.tanh(cell))
            yield (hidden := o * np.tanh(cell))
        else:
            r, z, _ = np.split(_sigmoid(given + kept), 3, -1)
            new = np.split(given, 3, -1)[2] + r * np.split(kept, 3, -1)[2]
            yield from (r, z, new, new := np.tanh(new), hidden := (1 - z) * new + z * hidden)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_FORMS: dict[str, Callable[..., Parts]] = {
    "layer_norm": lambda *given: _layer_norm(*given, form=_normalised),
    "rms_norm": lambda *given: _layer_norm(*given, form=_scaled),
    "batch_norm": _batch_norm,
    "group_norm": _group_norm,
    **dict.fromkeys(("softmax", "log_softmax"), _softmax),
    "cross_entropy": _cross_entropy,
    **dict.fromkeys(("mse", "l1", "huber"), _error),
    "linear": _linear,
    **dict.fromkeys(("lstm", "gru"), _recurrent),
    "attention": _attention,
}
