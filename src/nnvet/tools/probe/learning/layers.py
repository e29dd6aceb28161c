"""Variants of the activations and of the loss."""

import ast
import math
from collections.abc import Iterator

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.shapes.places import built_at, is_users_op, place_of
from nnvet.analysis.training.comparisons import MOVING
from nnvet.model.changes import EditSource
from nnvet.model.graph import Op, Role
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.bindings import argument_for
from nnvet.source.names import full_name, written_as
from nnvet.source.text import node_at, span_of
from nnvet.tools.probe.learning.skill import Task
from nnvet.tools.probe.learning.training import Training
from nnvet.tools.probe.learning.variant import Variant

LAYERS = (Kind.LINEAR, Kind.CONV, Kind.MATMUL, Kind.EINSUM)
_RANGES = {
    **dict.fromkeys(("sigmoid", "hard_sigmoid", "softmax"), (0.0, 1.0)),
    **dict.fromkeys(("relu", "leaky_relu", "softplus", "gelu", "silu"), (0.0, math.inf)),
    **dict.fromkeys(("tanh", "softsign"), (-1.0, 1.0)),
    **dict.fromkeys(("elu", "selu"), (-1.0, math.inf)),
    "log_softmax": (-math.inf, 0.0),
}
_AFFINE = (*MOVING, *LAYERS, Kind.DROPOUT, Kind.NORM, Kind.IMPORT, Kind.CREATE)
_OUT_OF_REACH = 0.2  # of the targets; fewer may be outliers
_DEEP = 3  # sigmoids in a row; each lets through a quarter of the gradient at most
_TORCH_LAYERS = {"linear": "Identity()", "sigmoid": "Sigmoid()", "tanh": "Tanh()"}
_TORCH_LAYERS |= {"softmax": "Softmax(-1)", "relu": "ReLU()"}
# Where each library keeps its activation functions.
_FUNCTIONS = {"torch": "torch", "keras": "keras.ops", "tensorflow": "tensorflow.nn"}
_FUNCTIONS |= dict.fromkeys(("jax", "flax", "equinox"), "jax.nn")
# For each task: the last activation, and the loss in Keras and as PyTorch's layer and function.
_USUAL = {
    Task.VALUES: ("linear", "mean_squared_error", "MSELoss", "mse_loss"),
    Task.TAGS: (
        *("sigmoid", "binary_crossentropy"),
        *("BCEWithLogitsLoss", "binary_cross_entropy_with_logits"),
    ),
    Task.CLASSES: ("softmax", "categorical_crossentropy", "CrossEntropyLoss", "cross_entropy"),
}
_WORDS = {Task.VALUES: "real numbers", Task.TAGS: "a yes or no each", Task.CLASSES: "classes"}


def _last_op(training: Training) -> Op | None:
    """The op that set the range of the outputs, before any logarithm that the loss takes."""
    value = training.prediction
    while value and (op := value.op) and op.inputs:
        is_guard = op.name in ("log", "clamp") or (op.name == "add" and len(op.inputs) == 1)
        is_of_loss = op.name == "log_softmax" and training.loss.expects == "log-probabilities"
        if not (op.kind in (*MOVING, Kind.DROPOUT) or is_guard or is_of_loss):
            return op
        value = op.inputs[0]
    return None


def last_activation(training: Training) -> Iterator[Variant]:
    last, targets, loss = _last_op(training), training.targets, training.loss
    if last is None or last.name not in _RANGES or not training.fits_targets:
        return
    is_squashed = loss.expects != "logits" and loss.kind != "nll"
    wanted = _USUAL[targets.task][0] if is_squashed else "linear"
    (low, high), rows = _RANGES[last.name], targets.rows
    fault, is_abnormal = f"the model ends in {last.name}", True
    if not is_squashed:
        fault += ", but the loss takes scores of any size"
    elif last.name == "softmax" and targets.task is not Task.CLASSES:
        fault += ", whose outputs add up to 1, and the targets do not"
    elif targets.task is Task.VALUES and ((rows < low) | (rows > high)).mean() > _OUT_OF_REACH:
        fault += f", but the targets run from {rows.min():.3g} to {rows.max():.3g}"
    else:
        is_abnormal = False
    if wanted != last.name:
        change = "no activation there" if wanted == "linear" else f"{wanted} in its place"
        edit, fix = _activated(last, wanted), f"end the model with {change}"
        place, signs = _place(last), (is_abnormal, is_abnormal and is_squashed)
        yield Variant("last-activation", fault, change, fix, place, (edit,), *signs)


def hidden_activations(training: Training) -> Iterator[Variant]:
    last = _last_op(training)
    ops = ops_behind(*last.inputs) if last else []
    layers = [op for op in (*ops, last) if op and _is_layer(op)]
    hidden = [op for op in ops if layers and layers[0].number < op.number < layers[-1].number]
    for name, least, other in (("softmax", 1, "relu"), ("sigmoid", _DEEP, "tanh")):
        # Attention and gates use these too, but on no layer's own output.
        found = [op for op in hidden if op.name == name and _is_layer(op.inputs[0].op, True)]
        if len(found) >= least:
            yield Variant(
                "hidden-activation",
                f"{name} is used between layers, and lets little of the gradient through",
                f"{other} in its place",
                f"use {other} between the layers",
                _place(found[0]),
                tuple(_activated(op, other) for op in found),
                is_abnormal=True,
            )
    if len(layers) > 1 and all(op.kind in _AFFINE or op.name == "add" for op in hidden):
        yield Variant(
            "no-activation",
            "no activation lies between the layers, so together they are linear",
            "relu between them",
            "put an activation after each hidden layer",
            built_at(layers[0]),
            tuple(map(_with_relu, layers[:-1])),
            is_abnormal=True,
        )


def _is_layer(op: Op | None, past_bias: bool = False) -> bool:
    if op and past_bias and op.name in ("add", "clone") and op.inputs:
        return _is_layer(op.inputs[0].op, past_bias)
    return bool(op and op.kind in LAYERS and any(v.role is Role.PARAMETER for v in op.inputs))


def _place(op: Op) -> Span | None:
    """An activation that is a layer of its own may be called from several lines."""
    is_layer = op.call and op.call.component.type.lower() == op.name.replace("_", "")
    return place_of(op) if is_layer else built_at(op)


def _activated(op: Op, name: str) -> EditSource | None:
    """The activation `name`, as Keras calls it, in the place of the one that `op` applied."""
    span = _place(op)
    call = span and node_at(span)
    if span is None or not isinstance(call, ast.Call):
        return None
    named = (one for one in call.args if isinstance(one, ast.Constant) and one.value == op.name)
    if given := argument_for(call, "activation", []) or next(named, None):
        return EditSource(span_of(given, span), f'"{name}"')
    function = full_name(call.func, span.file)
    library = "keras" if "keras" in function else function.partition(".")[0]
    if function.rpartition(".")[2][:1].isupper():  # it makes a layer
        layer = f"torch.nn.{_TORCH_LAYERS[name]}"
        layer = f'keras.layers.Activation("{name}")' if library == "keras" else layer
        return edits.replace(span, written_as(layer, span.file))
    arrays = (one for one in call.args if not isinstance(one, ast.Constant | ast.UnaryOp))
    operand = next(arrays, getattr(call.func, "value", call.func))  # as in `x.softmax(-1)`
    text = edits.source_of(span_of(operand, span))
    if name == "linear":
        return edits.replace(span, f"({text})" if isinstance(operand, ast.BinOp) else text)
    function = written_as(f"{_FUNCTIONS.get(library, 'torch')}.{name}", span.file)
    return edits.replace(span, f"{function}({text}{', -1' * (name == 'softmax')})")


def _with_relu(layer: Op) -> EditSource | None:
    span = built_at(layer)
    call = span and node_at(span)
    function = full_name(call.func, span.file) if span and isinstance(call, ast.Call) else ""
    if span and function.startswith("torch.nn.") and not is_users_op(layer):
        stack, relu = (written_as(f"torch.nn.{kind}", span.file) for kind in ("Sequential", "ReLU"))
        return edits.wrap(span, f"{stack}({{}}, {relu}())")
    if "keras" in function:
        return edits.set_keyword(span, "activation", '"relu"')
    return edits.wrap(layer.site.span, "{}.clip(0)")


def losses(training: Training) -> Iterator[Variant]:
    """The usual loss for the targets, with the last activation that goes with it."""
    loss, task, last = training.loss, training.targets.task, _last_op(training)
    activation, in_keras, *in_torch = _USUAL[task]
    is_usual = "entropy" in loss.kind or loss.kind == "nll" or task is Task.VALUES
    if loss.kind == "custom" or (is_usual and training.fits_targets) or last is None:
        return
    span, found = loss.site.span, training.comparison
    call = span and node_at(span)
    if training.is_fit and span and isinstance(call, ast.Call):
        is_sparse = task is Task.CLASSES and loss.target.size == len(loss.target)
        name, given = "sparse_" * is_sparse + in_keras, argument_for(call, "loss", ["", "loss"])
        span = span_of(given, span) if given else None
        changed = [edits.replace(span, f'"{name}"')]
    elif found and found.op.kind is Kind.LOSS and span and isinstance(call, ast.Call):
        activation, name = "linear", in_torch[is_users_op(found.op)]
        if is_users_op(found.op):
            function = written_as(f"torch.nn.functional.{name}", span.file)
            changed = [edits.replace(span_of(call.func, span), function)]
        elif span := built_at(found.op):
            changed = [edits.replace(span, written_as(f"torch.nn.{name}()", span.file))]
    else:
        return
    change = f"{name} as the loss"
    if last.name in _RANGES and last.name != activation:
        changed.append(_activated(last, activation))
        change += f" and a {activation} last layer"
    elif last.name != activation != "linear":
        changed.append(edits.set_keyword(built_at(last), "activation", f'"{activation}"'))
        change += f" and a {activation} last layer"
    fault = f"the loss is {loss.kind}, and the targets are {_WORDS[task]}"
    signs = (not training.fits_targets, not training.fits_targets and task is Task.VALUES)
    yield Variant("loss", fault, change, f"train with {change}", span, (*changed,), *signs)
