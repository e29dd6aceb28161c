"""After a crash in Linen's `init`, tries whether the example only lacked its batch axis."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax.hooks.layers import CHECK
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.values import is_array
from nnvet.engine.capture import UnfaithfulError, run
from nnvet.engine.isolation import Isolation
from nnvet.engine.rerun import Rerun
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Value
from nnvet.model.jax_events import Unbatched
from nnvet.model.kinds import Kind
from nnvet.source.frames import current_site, error_chain


class Examples:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # The `id` of the error, what it would mean, and the trial that tells.
        self._failed: tuple[int, Unbatched, Callable[[], object]] | None = None

    def watch(self, patches: Patches) -> None:
        make = self._recorder.hook(self._init, check=CHECK)
        patches.wrap(sys.modules["flax.linen"].Module, "init_with_output", make)

    def _init(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            proceed(model, *args, **kwargs)
        except Exception as error:
            if args and self._recorder.is_listening:
                self._note(error, partial(proceed.original, model), model, args, kwargs)
            raise

    def _note(self, error: Exception, init: Function, model: Any, args: Any, kwargs: Any) -> None:
        rngs, (leaves, tree) = args[0], jax.tree.flatten((args[1:], kwargs))
        first = next(filter(is_array, leaves), None)
        if first is None or not _is_one_example(first, example := self._recorder.values.of(first)):
            return

        def trial() -> object:
            batched = [
                jax.numpy.zeros((1, *one.shape), one.dtype) if is_array(one) else one
                for one in leaves
            ]
            args, kwargs = jax.tree.unflatten(tree, batched)
            return init(jax.tree.map(lambda _: jax.random.key(0), rngs), *args, **kwargs)[1]

        self._failed = id(error), Unbatched(type(model).__name__, example, current_site()), trial

    def explain(self, error: BaseException) -> Unbatched | None:
        """Traces the model once more, on shapes alone."""
        if self._failed is None or self._failed[0] not in map(id, error_chain(error)):
            return None
        _, event, trial = self._failed
        try:
            with self._recorder.pause():
                run(Rerun(partial(jax.eval_shape, trial), Isolation))
        except UnfaithfulError:
            return None
        return event


def _is_one_example(array: Any, value: Value) -> bool:
    """A dummy, or a row of the data. A whole batch that is an axis short has another fault."""
    if value.op is None:
        whole = getattr(array, "base", None)  # of a NumPy view
        return whole is not None and whole.shape[1:] == array.shape
    if value.op.kind is Kind.CREATE:
        return value.shape[:1] != (1,)
    return value.op.kind is Kind.INDEX and value.op.inputs[0].shape[1:] == value.shape
