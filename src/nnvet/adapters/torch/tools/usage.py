"""Which of the parameters that a script makes get a gradient."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook


@contextmanager
def parameters_made() -> Iterator[tuple[list[torch.Tensor], set[int]]]:
    """The trainable parameters in order, and the places in that list of those that got one."""
    made: list[torch.Tensor] = []
    used: set[int] = set()

    def note(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        if parameter is None or torch.nn.parameter.is_lazy(parameter):
            return
        if parameter.requires_grad and parameter.is_leaf:
            place = len(made)
            parameter.register_post_accumulate_grad_hook(lambda _: used.add(place))
            made.append(parameter)

    with register_module_parameter_registration_hook(note):
        yield made, used
