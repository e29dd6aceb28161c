"""Finds weights that get gradients but are in no optimizer.

That is also how a backbone is frozen, so such weights are told of only where there is a reason to
think that they were meant to be trained.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.torch.hooks.loop import Loop, parameters_of
from nnvet.adapters.torch.sensors.census import Census
from nnvet.adapters.torch.trace.contents import Fingerprint
from nnvet.adapters.torch.trace.gradients import leaves_of, norms_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Reason, Untrained
from nnvet.source.frames import current_site

CONFIRMATIONS = 3  # updates that must leave the weights as they are
BURST = 8  # passes that are audited after a weight or an optimizer is made
MOST_BURST_PASSES = 200  # a script that keeps building optimizers must still settle
EVERY = 32  # steps between other audits, at the least
MOST_REMEMBERED = 20_000  # more weights than a model has; it only bounds memory


@dataclass
class _Origin:
    """The state of things when an optimizer was built."""

    births: int
    frozen: set[Value]
    step: int
    updates: int = 0
    first_update: int | None = None  # as a count of births


@dataclass
class _Case:
    event: Untrained
    weights: list[tuple[weakref.ref[Tensor], Fingerprint]] = field(default_factory=list)
    confirmations: int = 0


class Ownership(Sensor):
    name = "optimizer-coverage"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._modules: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
        self._origins: IdentityMap[Optimizer, _Origin] = IdentityMap()
        self._births = 0
        self._born: dict[Value, int] = {}  # since the first optimizer was built
        self._born_in_forward: set[Value] = set()
        self._rebuilt: dict[Site, dict[Value, int]] = {}  # by place of birth: the step of each
        self._audited = self._due = self._burst_passes = 0
        self._reached: list[weakref.ref[Tensor]] = []  # by the audited passes of this step
        self._judged: set[Value] = set()
        self._cases: dict[object, _Case] = {}
        self._gradients_assigned = False
        tracer.hook(Optimizer, "__init__", self._build)

    def _build(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        try:
            proceed(*args, **kwargs)
        except ValueError as error:
            if "empty parameter list" in str(error):
                self._tracer.quietly(self._explain_empty, current_site())
            raise

    def _explain_empty(self, site: Site) -> None:
        for holder, name, weights in self._census().bare[:1]:
            values = list(map(self._tracer.values.of, weights))
            event = Untrained(values, "unregistered", site, site, is_final=True)
            event.holder, event.attribute = self._tracer.components.of(holder), name
            self._tracer.record.emit(event)

    def _census(self) -> Census:
        return Census(list(self._modules.values()), self._tracer)

    def gradient_touched(self, is_write: bool) -> None:
        self._gradients_assigned = True  # a read may be for a write in place

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        if self._tracer.detailed:  # it may be older than the watch
            self._modules[id(model)] = model

    def module_made(self, module: nn.Module) -> None:
        self._modules[id(module)] = module

    def parameter_made(self, value: Value) -> None:
        self._births += 1
        if self._origins and len(self._born) < MOST_REMEMBERED:
            self._born[value], self._due = self._births, BURST
            self._tracer.fast_path.put_off()
            data = value.op.inputs[0].op if value.op and value.op.inputs else None
            if self._tracer.depth and not value.site.direct and data and data.kind is Kind.CREATE:
                self._born_in_forward.add(value)

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None:
        frozen: set[Value] = set()
        if self._burst_passes < MOST_BURST_PASSES:
            own = (p for one in [*self._modules.values()] for p in one.parameters(recurse=False))
            frozen = {self._tracer.values.of(p) for p in own if not p.requires_grad}
        self._origins[optimizer] = _Origin(self._births, frozen, self._tracer.record.step)
        self._due = BURST

    def after_backward(self, loss: Tensor, site: Site) -> None:
        step = self._tracer.record.step
        if self._due and self._burst_passes < MOST_BURST_PASSES:
            self._due, self._burst_passes = self._due - 1, self._burst_passes + 1
            self._tracer.fast_path.put_off()
        elif step < self._audited + EVERY and not self._reached:
            return
        self._audited = step
        if self._origins and len(self._reached) < MOST_REMEMBERED:
            leaves = leaves_of(loss)
            self._reached += map(weakref.ref, leaves)
            if self._born_in_forward:
                self._note_rebuilt(leaves)

    def _note_rebuilt(self, leaves: list[Tensor]) -> None:
        """Such weights die with their graph, which may be before the update."""
        held = set(map(id, self._loop.parameters()))
        values = {self._tracer.values.of(leaf) for leaf in leaves if id(leaf) not in held}
        for value in values & self._born_in_forward:
            steps = self._rebuilt.setdefault(value.site, {})
            steps[value] = steps.get(value, self._tracer.record.step)

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        origin = self._origins[optimizer]
        origin.updates += 1
        if origin.updates == 1:
            origin.first_update = self._births
        if not self._reached:
            return
        leaves = {id(leaf): leaf for ref in self._reached if (leaf := ref()) is not None}
        self._reached = []
        held = set(map(id, self._loop.parameters()))
        self._tracer.record.passed(self.name)
        self._confirm(held)
        orphans = [leaf for key, leaf in leaves.items() if key not in held]
        if orphans:
            self._judge(orphans, leaves, held, optimizer, site)

    def _judge(
        self,
        orphans: list[Tensor],
        reached: dict[int, Tensor],
        held: set[int],
        optimizer: Optimizer,
        site: Site,
    ) -> None:
        own, value_of = parameters_of(optimizer), self._tracer.values.of
        built = self._loop.optimizers[optimizer]
        weights: list[Tensor] = [leaf for leaf in orphans if isinstance(leaf, nn.Parameter)]
        if weights and held.isdisjoint(reached) and not self._has_own_gradients(own):
            known = self._cases.get(("idle", built))
            why = known.event.reason if known else self._why_idle(own, weights[0])
            self._open(("idle", built), why, weights, optimizer, site)
            return
        fresh = [leaf for leaf in orphans if value_of(leaf) not in self._judged]
        if not fresh or len(self._judged) > MOST_REMEMBERED:
            return
        census = self._census()
        for leaf in fresh:
            value = value_of(leaf)
            self._judged.add(value)
            if place := census.hiding_place(leaf, held):
                holder = self._tracer.components.of(place[0])
                case = self._open((holder.type, place[1]), "unregistered", [leaf], optimizer, site)
                case.event.holder, case.event.attribute = holder, place[1]
            elif reason := self._reason(leaf, census, optimizer, reached, held):
                key = (reason, value.site if reason == "omitted" else built)
                self._open(key, reason, [leaf], optimizer, site)

    def _why_idle(self, own: list[Tensor], orphan: Tensor) -> Reason:
        if own and not any(weight.requires_grad for weight in own):
            return "frozen"
        return "unused" if self._census().shares_model(orphan, set(map(id, own))) else "elsewhere"

    def _reason(
        self,
        leaf: Tensor,
        census: Census,
        optimizer: Optimizer,
        reached: dict[int, Tensor],
        held: set[int],
    ) -> Reason | None:
        """Why `leaf` may have been meant for `optimizer`."""
        value, origin = self._tracer.values.of(leaf), self._origins[optimizer]
        own = {id(weight): weight for weight in parameters_of(optimizer)}
        is_newer = self._born.get(value, 0) > origin.births
        if census.shares_model(leaf, set(own)):
            if is_newer or value in origin.frozen:
                return "added" if is_newer else "unfrozen"
            return None if all(one["params"] for one in optimizer.param_groups) else "unsorted"
        if is_newer and any(census.is_abandoned(own[key]) for key in own.keys() - reached):
            return "added"
        if isinstance(leaf, nn.Parameter) and self._has_double(optimizer):
            return "doubled"
        if census.shares_model(leaf, held):
            self._judged.discard(value)  # it is for that model's own optimizer to say
            return None
        return "omitted" if census.is_left_out(leaf, set(own)) else None

    def _has_double(self, optimizer: Optimizer) -> bool:
        """Whether one that was built with it, and is in use, holds the very same weights."""
        own, step = set(map(id, parameters_of(optimizer))), self._origins[optimizer].step
        others = (
            one for one, origin in self._origins.items() if origin.step == step and origin.updates
        )
        return sum(set(map(id, parameters_of(other))) == own for other in others) > 1

    def _has_own_gradients(self, weights: list[Tensor]) -> bool:
        """Whether the script hands gradients over from a working copy."""
        return self._gradients_assigned and any(norms_of(weights))

    def _open(
        self, key: object, reason: Reason, weights: list[Tensor], optimizer: Optimizer, site: Site
    ) -> _Case:
        origin, values = self._origins[optimizer], [self._tracer.values.of(w) for w in weights]
        case = self._cases.get(key)
        if case is None:
            born = self._born.get(values[0], 0)
            event = Untrained([], reason, self._loop.optimizers[optimizer], site)
            event.are_newer = born > origin.births
            had_updated = origin.first_update is not None and origin.first_update < born
            event.came_late = had_updated or values[0] in self._born_in_forward
            case = self._cases[key] = _Case(event)
            self._due = BURST
        if reason == "added" and case.weights and not any(_alive(case)):
            # The script replaces the weight at every step, and may be updating it that way.
            case.confirmations += not self._gradients_assigned
            case.weights = [(weakref.ref(weight), Fingerprint(weight)) for weight in weights]
        elif not case.confirmations:
            for weight, value in zip(weights, values, strict=True):
                if value not in case.event.parameters:
                    case.event.parameters = [*case.event.parameters, value]
                    case.weights.append((weakref.ref(weight), Fingerprint(weight)))
        return case

    def _confirm(self, held: set[int]) -> None:
        for key, case in list(self._cases.items()):
            if _is_trained(case, held):
                del self._cases[key]
            elif any(_alive(case)):
                case.confirmations += 1

    def report(self, is_final: bool) -> None:
        held = set(map(id, self._loop.parameters()))
        if is_final:
            self._confirm(held)
        found = [
            case.event
            for case in self._cases.values()
            if case.confirmations > CONFIRMATIONS and not _is_trained(case, held)
        ]
        # Layers that were left out are gathered one by one, but one line left them all out.
        omitted = [event for event in found if event.reason == "omitted"]
        weights = [weight for event in omitted for weight in event.parameters]
        rebuilt = (steps for steps in self._rebuilt.values() if len(set(steps.values())) > 1)
        for event in (
            *(Untrained(list(steps), "rebuilt", NOWHERE, NOWHERE) for steps in rebuilt),
            *(event for event in found if event not in omitted),
            *(replace(event, parameters=weights) for event in omitted[:1]),
        ):
            event.is_final = is_final
            self._tracer.record.emit(event)


def _is_trained(case: _Case, held: set[int]) -> bool:
    return any(id(weight) in held or print_.differs(weight) for weight, print_ in _alive(case))


def _alive(case: _Case) -> Iterator[tuple[Tensor, Fingerprint]]:
    for reference, print_ in case.weights:
        if (weight := reference()) is not None:
            yield weight, print_
