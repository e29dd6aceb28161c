"""Turns a call on one example under `vmap` into a call on the whole batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp


@dataclass(eq=False)
class Mapped:
    """A container, so that the model in it is found and can be replaced."""

    function: Callable[..., Any]
    places: frozenset[int]  # among the leaves of the arguments, of those that have a batch axis

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given, structure = jax.tree.flatten((args, kwargs))

        def on_one(example: dict[int, Any]) -> Any:
            args, kwargs = jax.tree.unflatten(
                structure, [example.get(*pair) for pair in enumerate(given)]
            )
            return self.function(*args, **kwargs)

        return jax.vmap(on_one)({place: given[place] for place in self.places})


def mapped(
    function: Callable[..., Any], args: Any, kwargs: Any, kept: Callable[[Any], Any]
) -> tuple[Mapped, tuple[Any, ...], dict[str, Any]] | None:
    given, structure = jax.tree.flatten((args, kwargs))
    axes = {
        place: axis
        for place, leaf in enumerate(given)
        if isinstance(leaf, jax.core.Tracer)
        if (axis := getattr(leaf, "batch_dim", None)) is not None
    }
    if not axes:
        return None
    given = kept([leaf.val if place in axes else leaf for place, leaf in enumerate(given)])
    with jax.core.eval_context():
        for place, axis in axes.items():
            given[place] = jnp.moveaxis(given[place], axis, 0) if axis else given[place]
    args, kwargs = jax.tree.unflatten(structure, given)
    return Mapped(function, frozenset(axes)), args, kwargs
