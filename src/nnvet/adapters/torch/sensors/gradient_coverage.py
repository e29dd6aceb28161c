"""Notes which weights get a gradient, or new numbers, in passes that are not traced."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import parameters_of
from nnvet.adapters.torch.trace.contents import Fingerprint
from nnvet.adapters.torch.trace.gradients import norms_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.training_events import WeightsChanged, Written

FIRST_UPDATES = 8  # after an optimizer is built
EVERY = 13  # steps between later looks; a prime, so as not to fall in with the script's schedule


@dataclass
class _Watch:
    updates: int = 0
    due: int = 0  # the step of the next look
    has_hungry: bool = True
    fed: set[int] = field(default_factory=set)
    prints: dict[Value, Fingerprint] = field(default_factory=dict)


class Feeding(Sensor):
    name = "gradient-flow"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._watches: IdentityMap[Optimizer, _Watch] = IdentityMap()
        tracer.hook(nn.Module, "load_state_dict", self._load)

    def _load(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        proceed(module, *args, **kwargs)
        self._tracer.quietly(self._note_loaded, module)

    def _note_loaded(self, module: nn.Module) -> None:
        tracer = self._tracer
        tracer.record.emit(
            WeightsChanged([tracer.values.of(p) for p in module.parameters()], "set")
        )

    def written(self, op: Op, tensor: Tensor) -> None:
        """`weight.data.copy_(vectors)` is another way to load."""
        if op.site.direct and 0 < self._tracer.record.step <= FIRST_UPDATES:
            self._tracer.record.emit(Written(op))
        if op.kind is Kind.ASSIGN and op.site.direct:
            maker = op.inputs[0].op
            weight = maker.inputs[0] if maker and maker.name == "detach" else op.inputs[0]
            if weight.role is Role.PARAMETER:
                self._tracer.record.emit(WeightsChanged([weight], "set"))

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None:
        self._watches[optimizer] = _Watch()

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        step, watch = self._tracer.record.step, self._watches[optimizer]
        watch.updates += 1
        if watch.updates <= FIRST_UPDATES or step >= watch.due:
            watch.due = step + EVERY
            self._look(optimizer, watch)
        if watch.has_hungry:
            self._tracer.fast_path.come_back_at(watch.due)

    def report(self, is_final: bool) -> None:
        for optimizer, watch in list(self._watches.items()):
            self._look(optimizer, watch)

    def _look(self, optimizer: Optimizer, watch: _Watch) -> None:
        hungry = [p for p in parameters_of(optimizer) if id(p) not in watch.fed and p.requires_grad]
        decays = any(group.get("weight_decay") for group in optimizer.param_groups)
        trained = []
        for weight, norm in zip(hungry, norms_of(hungry), strict=True):
            value = self._tracer.values.of(weight)
            if value not in watch.prints and not norm:
                watch.prints[value] = Fingerprint(weight)
            # With a gradient of 0, weight decay would change it too.
            elif norm or (watch.prints[value].differs(weight) and (norm is None or not decays)):
                trained.append(value)
                watch.fed.add(id(weight))
        watch.has_hungry = len(trained) < len(hungry)
        if trained:
            self._tracer.record.emit(WeightsChanged(trained, "trained"))
