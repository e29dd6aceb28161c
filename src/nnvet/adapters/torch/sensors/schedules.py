"""Counts how often each learning-rate scheduler is stepped, and notes from where."""

from typing import Any

from torch.optim import Optimizer, lr_scheduler

from nnvet.adapters.torch.hooks.loop import Loop, learning_rate
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Scheduled
from nnvet.source.frames import constructor_site, current_site

# The other schedulers all call the first one's constructor.
_ROOTS = ("LRScheduler", "SequentialLR", "ChainedScheduler", "ReduceLROnPlateau")
SITES_NOTED = 3


class Schedules(Sensor):
    name = "learning-rate"

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._built: IdentityMap[Optimizer, Site] = IdentityMap()
        self._used: set[int] = set()  # optimizers that have made an update
        self._current: dict[int, Scheduled] = {}  # by the optimizer's id
        self._latest: dict[Site, Scheduled] = {}
        self._hooked: set[type] = set()
        self._is_inside = False
        for name in _ROOTS:
            tracer.hook(getattr(lr_scheduler, name), "__init__", self._build)

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None:
        self._count()
        self._built[optimizer] = site
        self._current.pop(id(optimizer), None)
        self._used.discard(id(optimizer))
        peak = learning_rate(optimizer) or 0.0
        self._latest[site] = Scheduled(site, NOWHERE, peak, by_hand=True, given=peak)

    def _build(self, proceed: Proceed, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        proceed(scheduler, *args, **kwargs)
        self._tracer.quietly(self._note, scheduler, constructor_site(scheduler))

    def _note(self, scheduler: Any, site: Site) -> None:
        self._count()
        optimizer = _innermost(scheduler.optimizer)
        groups = optimizer.param_groups
        peak = max(float(g.get("max_lr", g.get("initial_lr", g["lr"]))) for g in groups)
        earlier = self._current.get(id(optimizer))
        follows_metric = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        follows_metric |= earlier is not None and earlier.follows_metric
        schedule = Scheduled(self._built.get(optimizer, NOWHERE), site, peak, follows_metric)
        if built := self._latest.get(schedule.optimizer):
            schedule.given = built.given
        schedule.came_late = id(optimizer) in self._used
        if type(scheduler) is lr_scheduler.CosineAnnealingLR and earlier is None:
            schedule.length = scheduler.T_max
        self._current[id(optimizer)] = self._latest[schedule.optimizer] = schedule
        owner = next(kind for kind in type(scheduler).__mro__ if "step" in vars(kind))
        if owner not in self._hooked:
            self._hooked.add(owner)
            self._tracer.hook(owner, "step", self._step)

    def _step(self, proceed: Proceed, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        if self._is_inside:  # one scheduler steps another
            return
        schedule = self._current.get(id(_innermost(getattr(scheduler, "optimizer", None))))
        if schedule is not None:
            schedule.turns += 1
            if schedule.turns <= SITES_NOTED:
                schedule.stepped = current_site()
        self._is_inside = True
        try:
            proceed(scheduler, *args, **kwargs)
        finally:
            self._is_inside = False

    def _count(self) -> None:
        """The loop counts for it, since no sensor is told of a fast step."""
        while self._loop.uncounted:
            key, updates = self._loop.uncounted.popitem()
            self._used.add(key)
            if key in self._current:
                self._current[key].updates += updates

    def report(self, is_final: bool) -> None:
        self._count()
        for schedule in self._latest.values():
            self._tracer.record.emit(schedule)


def _innermost(optimizer: Any) -> Any:
    """Accelerate's and Lightning's wrappers pass for optimizers."""
    attributes = getattr(optimizer, "__dict__", {})
    inner = attributes.get("optimizer", attributes.get("_optimizer"))
    return _innermost(inner) if isinstance(inner, Optimizer) else optimizer
