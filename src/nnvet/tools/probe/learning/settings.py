"""Variants of the numbers that steer training: the rate, penalties, dropout and the like."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from nnvet.analysis.decisions import Source, decision_of
from nnvet.analysis.lineage import ops_behind
from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.model.updates import Updates
from nnvet.rules.numerics.blame import number_in
from nnvet.rules.numerics.operands import written
from nnvet.rules.numerics.remedies import set_to
from nnvet.rules.numerics.step_size import blame_for_steps
from nnvet.source import edits
from nnvet.source.names import last_name, written_as
from nnvet.source.text import node_at, span_of
from nnvet.tools.probe.learning.layers import LAYERS
from nnvet.tools.probe.learning.training import Training
from nnvet.tools.probe.learning.variant import Variant, calls_in

# The least rate that anyone means, a good one for a small model, and the most.
_ADAPTIVE, _PLAIN = (1.1e-5, 1e-2, 0.09), (6e-4, 0.1, 0.9)
_RATES = {"sgd": _PLAIN, "adagrad": (2e-3, 0.1, 2), "adadelta": (0.05, 1.0, 9)}
_FEWEST_STEPS = 60  # at a low rate; fewer are a trial run of a script that is meant for more


def rates(training: Training) -> Iterator[Variant]:
    step = training.steps[-1]
    blame = blame_for_steps(step, None, training.record)
    source, seen = blame.source, [one.learning_rate or 0 for one in training.steps]
    given = number_in(source)
    rate = max(seen) or given
    if not rate or not (place := source.span if source else blame.cause):
        return
    call = node_at(blame.cause) if blame.cause else None
    is_by_hand = not (any(seen) or isinstance(call, ast.Call))
    name = last_name(call.func, place.file) if isinstance(call, ast.Call) else ""
    name = training.record.state(Updates).optimizer or name
    least, good, most = _RATES.get(name.lower(), _PLAIN if is_by_hand else _ADAPTIVE)
    ladder = [good / 10**power for power in range(9)]
    # A long run may still be warming up, or be meant to move slowly.
    is_long_enough = training.watched.is_whole and training.record.step >= _FEWEST_STEPS
    is_low = max(given or 0, rate) < (least if is_long_enough else least / 30)
    others = ladder if is_low else [one for one in ladder if one < rate / 9 and rate > good / 10]
    changed: tuple[EditSource | None, ...]
    for other in others[:2]:
        if source and given:
            changed, arguments = _set(source, other if is_low else given * other / rate)
        else:
            changed, arguments = (_given_rate(place, name, other),), ()
        yield Variant(
            "low-rate" if is_low else "high-rate",
            f"the learning rate, {given or rate:g}, is too {'low' if is_low else 'high'}",
            f"a rate of {other:g}",
            f"{'raise' if is_low else 'lower'} the learning rate to about {other:g}",
            place,
            changed,
            is_abnormal=is_low or rate > most,
            arguments=arguments,
        )


def _given_rate(place: Span, name: str, rate: float) -> EditSource | None:
    """For an optimizer with its default rate, or with one that is computed."""
    call = node_at(place)
    if not isinstance(call, ast.Call):
        return None
    for given in (*call.args, *(keyword.value for keyword in call.keywords)):
        if isinstance(given, ast.Constant) and str(given.value).lower() == name.lower():
            kind = written_as(f"keras.optimizers.{name}", place.file)
            return EditSource(span_of(given, place), f"{kind}({rate:g})")
    is_short = any(keyword.arg == "lr" for keyword in call.keywords)
    return edits.set_keyword(place, "lr" if is_short else "learning_rate", f"{rate:g}")


def _set(
    source: Source, number: float
) -> tuple[tuple[EditSource | None, ...], tuple[tuple[str, str], ...]]:
    """The edits, and the changes to the command line, that give a setting another value."""
    number = float(f"{number:.3g}")
    if source.kind == "flag":
        return (), ((source.text, repr(number)),)
    return tuple(edit for one in set_to(source, number, "") for edit in one.edits), ()


@dataclass(frozen=True)
class _Setting:
    reason: str
    words: str
    low: float  # from here to `high`, it is abnormal
    high: float
    usual: float
    keywords: str  # of any call
    places: dict[str, tuple[str | int, ...]]  # where these functions take it


_SETTINGS = (
    _Setting(
        *("penalty", "the weight decay", 0.5, math.inf, 1e-5, "weight_decay"),
        {"add_decayed_weights": (0,)},
    ),
    _Setting(  # these add it to the gradient, where it weighs far more than in AdamW
        *("penalty", "the weight decay", 0.05, 0.49, 1e-5, ""),
        dict.fromkeys(("SGD", "Adam", "RMSprop", "Adagrad"), ("weight_decay",)),
    ),
    _Setting(
        *("penalty", "the penalty's factor", 0.01, math.inf, 1e-5, "l1 l2"),
        dict.fromkeys(("l1", "l2", "L1", "L2", "l1_l2", "L1L2"), (0, 1)),
    ),
    _Setting(
        *("dropout", "the share of units that are dropped", 0.75, 1, 0.1, "dropout"),
        {"dropout": (1, "p", "rate")}
        | dict.fromkeys(("Dropout", "Dropout1d", "Dropout2d"), (0, "p", "rate")),
    ),
    _Setting(
        *("clipping", "the limit on the gradients", 0, 0.011, 1.0),
        "clipnorm clipvalue global_clipnorm max_norm clip_value max_grad_norm gradient_clip_val",
        dict.fromkeys(("clip_grad_norm_", "clip_grad_value_"), (1,))
        | {"clip_by_global_norm": (0,)},
    ),
    _Setting("momentum", "the momentum", 0.995, math.inf, 0.9, "momentum", {}),
    _Setting("epsilon", "epsilon", 0.1, math.inf, 1e-7, "eps epsilon", {}),
    _Setting("smoothing", "the label smoothing", 0.5, 1, 0.1, "label_smoothing", {}),
    _Setting("noise", "the added noise", 1, math.inf, 0.1, "", {"GaussianNoise": (0, "stddev")}),
)


def abnormal_settings(training: Training) -> Iterator[Variant]:
    """Those of one kind are changed together, since each layer may have its own."""
    found: dict[int, dict[Source, float]] = defaultdict(dict)
    for call, name, span in calls_in(training.steps[-1].site):
        for kind, setting in enumerate(_SETTINGS):
            named = (one.arg for one in call.keywords if one.arg in setting.keywords.split())
            for key in (*filter(None, named), *setting.places.get(name, ())):
                number = number_in(source := decision_of((span,), key))
                if source and number and setting.low <= number <= setting.high:
                    found[kind][source] = number
    for kind, numbers in found.items():
        setting = _SETTINGS[kind]
        worst = max(numbers, key=lambda source: abs(math.log(numbers[source] / setting.usual)))
        changes = [_set(source, setting.usual) for source in numbers]
        yield Variant(
            setting.reason,
            f"{setting.words} is {numbers[worst]:g}",
            f"{setting.usual:g} in its place",
            f"set it to about {setting.usual:g}",
            worst.span,
            tuple(edit for changed, _ in changes for edit in changed),
            is_abnormal=True,
            arguments=tuple(pair for _, pairs in changes for pair in pairs),
        )


def loss_terms(training: Training) -> Iterator[Variant]:
    """A penalty that outweighs the loss on the targets, and a loss with the wrong sign."""
    first = training.first_pass
    if first is None or first.loss.stats is None or training.is_fit:
        return
    if min(training.curve.values(), default=0) < 0 and not training.other_terms:
        span = first.loss.site.span
        fault, turned = "the loss falls as the outputs get worse", (edits.wrap(span, "-{}"),)
        yield Variant("sign", fault, "its sign turned", "negate the loss", span, turned, True)
    for term, value in training.other_terms.items():
        # A term on the model's outputs, as a VAE has, is a trade that its author chose.
        stats = None if any(op.kind in LAYERS for op in ops_behind(value)) else value.stats
        span = written(term.join, term.position) if term.join else None
        if span and stats and (share := abs(stats.mean / (first.loss.stats.mean or 1))) > 0.5:
            node = node_at(span)
            factors = (node.left, node.right) if isinstance(node, ast.BinOp) else ()
            sources = (decision_of((span,), factor) for factor in factors)
            yield Variant(
                "penalty",
                f"a penalty on the weights makes up {share:.0%} of the first loss",
                "a thousandth of that penalty",
                "give the penalty a far smaller factor",
                next((one.span for one in sources if one and number_in(one)), span),
                (edits.wrap(span, "1e-3 * {}"),),
                is_abnormal=True,
            )
