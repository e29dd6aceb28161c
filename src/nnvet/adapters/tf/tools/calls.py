"""Hears the eager calls of `tf.Module`s and of `tf.function`s."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from nnvet.adapters.calls import CHECK, Calls, ModelCall, subclasses_of
from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.tools.subject import TensorFlowSubject
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Patches


def listen(calls: Calls, patches: Patches) -> None:
    tapes: list[Any] = []  # that the script is inside
    running: list[Any] = []  # functions, which may be being traced
    trainers: IdentityMap[Any, None] = IdentityMap()

    def of_module(module: Any, /, *args: Any, **kwargs: Any) -> ModelCall | None:
        if not isinstance(module, tf.Module):
            return None
        training = bool(kwargs.get("training", tapes))
        weights = module.trainable_variables
        return calls.new("model", TensorFlowSubject, module, args, kwargs, training, weights)

    def tell(proceed: Proceed, function: Any, /, *args: Any, **kwargs: Any) -> None:
        python = _compat.python_of(function)
        call = calls.described(calls.new, "compiled", TensorFlowSubject, python, args, kwargs)
        running.append(function)
        try:
            result = proceed(function, *args, **kwargs)
        finally:
            running.pop()
        if call:
            call.training = function in trainers
        calls.returned(call, result)

    def left(tape: Any, /, *error: object) -> None:
        tapes[:] = [one for one in tapes if one is not tape]

    def differentiated(*args: Any, **kwargs: Any) -> None:
        trainers.update((function, None) for function in running)

    @contextmanager
    def untaped() -> Iterator[None]:
        """The script's tapes would keep every run alive. A run's own tape has to work."""
        with ExitStack() as stack:
            for tape in tapes.copy():
                stack.enter_context(tape.stop_recording())
            yield

    def hook(owner: Any, name: str, seen: Any) -> None:
        patches.wrap(owner, name, calls.hooks.around(CHECK, after(seen), is_scripts))

    def is_scripts() -> bool:
        return bool(tf.executing_eagerly()) and calls.is_heard()

    calls.pauses.append(untaped)
    hook(tf.GradientTape, "__enter__", tapes.append)
    hook(tf.GradientTape, "__exit__", left)
    patches.wrap(tf.GradientTape, "gradient", calls.hooks.around(CHECK, after(differentiated)))
    patches.wrap(_compat.Function, "__call__", calls.hooks.around(CHECK, tell, is_scripts))

    make = calls.hook(of_module, tf.executing_eagerly)
    for kind in subclasses_of(tf.Module):
        calls.hook_models(kind, make, patches)
    # Not every subclass calls its base's constructor, but each sets an attribute.
    made = after(lambda module, *_: calls.hook_models(type(module), make, patches))
    patches.wrap(tf.Module, "__setattr__", calls.hooks.around(CHECK, made))
