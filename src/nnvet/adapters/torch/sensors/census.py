"""Which live module holds which weight, in plain sight or where `parameters()` does not look."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from nnvet.adapters.torch.trace.gradients import leaves_of
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.analysis.trees import flatten
from nnvet.model.location import Site

MOST_ITEMS = 256  # more is a collection of data, and not of layers
_MODULES_OWN = frozenset(vars(nn.Module()))


class Census:
    def __init__(self, modules: list[nn.Module], tracer: Tracer) -> None:
        self._tracer = tracer
        children = {id(child) for module in modules for child in module.children()}
        roots = [module for module in modules if id(module) not in children]
        self._models = [set(map(id, root.parameters())) for root in roots]
        at_rest = (one for one in modules if not one.training)
        self._at_rest = {id(p) for one in at_rest for p in one.parameters(recurse=False)}
        self._hidden: dict[int, tuple[nn.Module, str, set[int]]] = {}
        # The hiding places in models that seem to have no weights at all.
        self.bare: list[tuple[nn.Module, str, list[Tensor]]] = []
        for root, weights in zip(roots, self._models, strict=True):
            for holder in root.modules():
                for name, found in self._plain_attributes(holder, children):
                    self._hidden.update(dict.fromkeys(map(id, found), (holder, name, weights)))
                    if found and not weights:
                        self.bare.append((holder, name, found))

    def _plain_attributes(
        self, holder: nn.Module, children: set[int]
    ) -> Iterator[tuple[str, list[Tensor]]]:
        built = self._tracer.components.of(holder).built
        for name, attribute in vars(holder).items():
            things = [] if name in _MODULES_OWN else list(_contents(attribute))
            things += (part for one in things[:MOST_ITEMS] for part in self._parts(one, built))
            layers = [
                one for one in things if isinstance(one, nn.Module) and id(one) not in children
            ]
            # A list of one is also the way to keep a teacher out of a model's weights.
            is_meant = len(layers) > 1 or any(
                _is_within(self._tracer.components.of(layer).built, built) for layer in layers
            )
            if is_meant:
                yield name, [p for layer in layers if layer.training for p in layer.parameters()]
            tensors = [one for one in things if isinstance(one, Tensor) and one.requires_grad]
            made_here = (t for t in tensors if _is_within(self._tracer.values.of(t).site, built))
            yield name, [leaf for t in made_here for leaf in ([t] if t.is_leaf else leaves_of(t))]

    def _parts(self, helper: Any, built: Site) -> list[nn.Module]:
        """The layers of a block whose class does not derive from `nn.Module`."""
        is_plain = not isinstance(helper, nn.Module | Tensor | type | ModuleType)
        found = _contents(getattr(helper, "__dict__", None)) if is_plain else ()
        layers = (one for one in found if isinstance(one, nn.Module))
        return [one for one in layers if _is_within(self._tracer.components.of(one).built, built)]

    def hiding_place(self, weight: Tensor, held: set[int]) -> tuple[nn.Module, str] | None:
        """The module and attribute that hide `weight` in a model which is being trained."""
        if id(weight) not in self._hidden:
            return None
        holder, name, registered = self._hidden[id(weight)]
        if id(weight) in registered or held.isdisjoint(registered):
            return None
        is_input = not isinstance(weight, nn.Parameter) and self._takes_derivatives()
        return None if is_input else (holder, name)

    def _takes_derivatives(self) -> bool:
        """A plain tensor may need a gradient only so that a derivative can be taken at it."""
        return any(op.name == "grad" for op in self._tracer.record.all_ops())

    def is_abandoned(self, weight: Tensor) -> bool:
        """Whether the layer that `weight` was made for is gone."""
        is_layers = not self._tracer.values.of(weight).site.direct
        return is_layers and all(id(weight) not in model for model in self._models)

    def is_left_out(self, weight: Tensor, own: set[int]) -> bool:
        """Whether it is a bare parameter, or one of a model in training, beside a model's `own`."""
        is_model = any(not own.isdisjoint(model) for model in self._models)
        return is_model and isinstance(weight, nn.Parameter) and id(weight) not in self._at_rest

    def shares_model(self, weight: Tensor, others: set[int]) -> bool:
        return any(id(weight) in model and not others.isdisjoint(model) for model in self._models)


def _contents(thing: Any) -> Iterator[Any]:
    return flatten(thing, MOST_ITEMS, most_depth=3)


def _is_within(inner: Site, outer: Site) -> bool:
    """Whether `inner` lies in the call that was made at `outer`."""
    depth = len(outer.frames)
    return 0 < depth < len(inner.frames) and Site(inner.frames[-depth:]) == outer
