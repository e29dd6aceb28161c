"""Notes what may set a rank's weights apart from the others'. It never talks to another rank."""

import weakref
from collections.abc import Sequence
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.hooks.loop import Loop, learning_rate, parameters_of
from nnvet.adapters.torch.trace.contents import address_of, is_readable
from nnvet.adapters.torch.trace.gradients import tensor_norms
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.analysis.lineage import enclosing_calls, ops_behind
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import Op
from nnvet.model.location import NOWHERE, Site
from nnvet.model.replica import Act, Deed, Progress, Replica, Sample, Weight
from nnvet.source.frames import current_site

MOST_ACTS = 200  # each is a line of the script; it only bounds what ranks send
MOST_EXTRA_SAMPLES = 200  # each reads every weight, so an irregular job gets no more


class Replicas(Sensor):
    name = "replicas"

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._replica = Replica()
        tracer.record.emit(self._replica)
        self._wrappers: IdentityMap[DistributedDataParallel, None] = IdentityMap()
        self._wrapped_parts: IdentityMap[nn.Module, None] = IdentityMap()
        self._weights: list[weakref.ref[Tensor]] = []
        self._noted: set[tuple[Deed, Site]] = set()
        self._passes = 0
        self._extra_samples = 0
        self._cast_at: Site | None = None
        self._collectives = 0  # counted as the latest backward pass began
        self._usual_collectives = 0  # from one pass to the next
        self._unsynced: tuple[Deed, Site] | None = None
        tracer.catch_up()
        tracer.hook(DistributedDataParallel, "__init__", self._wrap)
        for owner, name, deed in (
            (DistributedDataParallel, "no_sync", Deed.NO_SYNC),
            (LRScheduler, "step", Deed.SCHEDULE),
            (ReduceLROnPlateau, "step", Deed.SCHEDULE),
            (nn.utils, "clip_grad_norm_", Deed.CLIP),
            (nn.utils, "clip_grad_value_", Deed.CLIP),
            (nn.Module, "load_state_dict", Deed.LOAD),
        ):
            tracer.hook(owner, name, partial(self._done, deed))
        for name in ("to", "type", "half", "bfloat16", "float", "double", "cpu", "cuda"):
            tracer.hook(nn.Module, name, self._cast)

    def _cast(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        if module in self._wrappers or module in self._wrapped_parts:
            before = self._tracer.quietly(_formats_of, module)
            proceed(module, *args, **kwargs)
            if self._tracer.quietly(_formats_of, module) != before:
                self._cast_at = current_site()

    def _wrap(self, proceed: Proceed, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
        self._tracer.quietly(proceed, wrapper, *args, **kwargs)
        self._wrappers[wrapper] = None
        self._wrapped_parts.update((part, None) for part in wrapper.module.modules())
        # Wrapping has just copied rank 0's weights over whatever came before.
        self._replica.acts.clear()
        self._cast_at = None

    def _done(self, deed: Deed, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        if deed is Deed.NO_SYNC:
            self._unsynced = (deed, current_site())
        else:
            self._note(deed, current_site())

    def _note(self, deed: Deed, site: Site) -> None:
        if (deed, site) not in self._noted and len(self._noted) < MOST_ACTS and site.span:
            self._noted.add((deed, site))
            self._replica.acts.append(Act(deed, site.span, self._passes))

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None:
        if isinstance(_compat.sampler_of(iterator), torch.utils.data.DistributedSampler):
            self._replica.shares_work = True

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        self._tracer.record.state(Progress).passes += torch.is_grad_enabled()
        if self._unsynced is None and torch.is_grad_enabled() and model in self._wrapped_parts:
            self._unsynced = (Deed.BYPASS, site)

    def written(self, op: Op, tensor: Tensor) -> None:
        if self._tracer.detailed and (Deed.WRITE, op.site) not in self._noted:
            weights = self._parameters()
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            if address_of(tensor) in {*map(address_of, (*weights, *gradients))} - {None}:
                self._note(Deed.WRITE, op.site)

    def before_backward(self, loss: Tensor, site: Site) -> None:
        self._tracer.fast_path.put_off()  # all ranks must count the same passes
        count = _compat.collectives_so_far()
        since, self._collectives = count - self._collectives, count
        # Training that averages its weights now and then is sampled just after it has.
        is_unusual = since > self._usual_collectives and self._extra_samples < MOST_EXTRA_SAMPLES
        self._usual_collectives = since
        self._extra_samples += is_unusual
        if is_unusual or _is_due(self._passes):
            self._sample()
        if self._unsynced is None and self._cast_at:
            self._unsynced = (Deed.CAST, self._cast_at)
        if self._unsynced is None and self._tracer.detailed:
            self._unsynced = self._direct_use(loss)
        self._passes += 1

    def _direct_use(self, loss: Tensor) -> tuple[Deed, Site] | None:
        """A call of `forward` itself, or a function of the weights, is no module call."""
        values = self._tracer.values
        wrapped = {values.of(p) for wrapper in self._wrappers for p in wrapper.parameters()}
        uses = (op for op in ops_behind(values.of(loss)) if not wrapped.isdisjoint(op.inputs))
        wrappers = set(map(self._tracer.components.of, self._wrappers))
        bare = (
            op for op in uses if not any(c.component in wrappers for c in enclosing_calls(op.call))
        )
        return next(((Deed.BYPASS, op.site) for op in bare), None)

    def after_backward(self, loss: Tensor, site: Site) -> None:
        if _compat.collectives_so_far() > self._collectives:
            self._unsynced = None

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        self._note(Deed.UPDATE, site)
        if _compat.collectives_so_far() > self._collectives:
            self._replica.shares_work = True
        if self._unsynced is not None:
            (deed, where), self._unsynced = self._unsynced, None
            self._note(deed, self._outside_model(where) if deed is Deed.BYPASS else where)

    def _outside_model(self, site: Site) -> Site:
        """The line that called into the model, not a line of one of its own methods."""
        if (Deed.BYPASS, site) in self._noted:
            return site
        methods = _methods_of(list(self._wrapped_parts))
        inside = [n for n, f in enumerate(site.frames) if isinstance(f, tuple) and f[0] in methods]
        return Site(site.frames[max(inside, default=-1) + 1 :])

    def _parameters(self) -> list[Tensor]:
        wrapped = (p for wrapper in self._wrappers for p in wrapper.parameters() if p.requires_grad)
        return list({id(p): p for p in (*wrapped, *self._loop.parameters())}.values())

    def _sample(self) -> None:
        if not self._weights:
            self._list_weights()
        alive = [weight for reference in self._weights if (weight := reference()) is not None]
        if alive and len(alive) == len(self._weights):
            rate = max(filter(None, map(learning_rate, self._loop.optimizers)), default=None)
            sample = Sample(self._passes, self._tracer.record.step, tensor_norms(alive), rate)
            self._replica.samples.append(sample)

    def _list_weights(self) -> None:
        peers = {
            id(p): torch.distributed.get_process_group_ranks(wrapper.process_group)
            for wrapper in self._wrappers
            for p in wrapper.parameters()
        }
        unshared = {id(p) for wrapper in self._wrappers for p in _compat.left_unsynced(wrapper)}
        built = {
            id(p): site
            for owner, site in self._loop.optimizers.items()
            for p in parameters_of(owner)
        }
        for p in self._parameters():
            if is_readable(p) and id(p) not in unshared:
                value = self._tracer.values.of(p)
                made = value.owner.built if value.owner else value.site
                sites = (made.span, built.get(id(p), NOWHERE).span)
                weight = Weight(value.full_name, p.numel(), *sites, peers.get(id(p), []))
                self._replica.weights.append(weight)
                self._weights.append(weakref.ref(p))


def _formats_of(module: nn.Module) -> list[tuple[torch.dtype, torch.device]]:
    return [(weight.dtype, weight.device) for weight in module.parameters()]


def _is_due(number: int) -> bool:
    """Each of the first 32 passes, then 16 for each doubling. All ranks choose the same ones."""
    return number % (1 << max(number.bit_length() - 5, 0)) == 0


def _methods_of(modules: Sequence[nn.Module]) -> set[CodeType]:
    classes = {base for module in modules for base in type(module).__mro__}
    members = (member for base in classes for member in vars(base).values())
    return {member.__code__ for member in members if hasattr(member, "__code__")}
