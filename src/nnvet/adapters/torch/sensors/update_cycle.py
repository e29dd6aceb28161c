"""Keeps the books on each optimizer's gradients: made, applied, cleared.

After the first updates, one weight stands witness for all of an optimizer's, so that a step costs
a few attribute reads and no wait for the device.
"""

import math
import weakref
from dataclasses import dataclass, field

from torch import Tensor, nn
from torch.optim import Optimizer

from nnvet.adapters.torch._compat import version_of
from nnvet.adapters.torch.hooks.loop import Loop, parameters_of
from nnvet.adapters.torch.sensors.fingerprints import Fingerprint
from nnvet.adapters.torch.trace.contents import is_readable
from nnvet.adapters.torch.trace.gradients import norms_of
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Cycled, UpdateFaults
from nnvet.source.frames import current_site

FULL_UPDATES = 5  # in which every weight is looked at
MOST_READINGS = 64  # of elements, which a script that clears through `.data` makes necessary
MOST_RETIRED = 64
FIRST_IDLE_REVIEW = 128  # passes in a run without any step; again each time that they double

_Mark = tuple[int, int] | None  # a gradient's identity and version


def _mark(weight: Tensor) -> _Mark:
    gradient = weight.grad
    return None if gradient is None else (id(gradient), version_of(gradient))


@dataclass(eq=False)
class _Books:
    optimizer: weakref.ref[Optimizer]
    tally: Cycled
    witness: Tensor | None = None
    mark: _Mark = None  # of the witness, as last seen
    first_print: Fingerprint | None = None
    old: list[tuple[Tensor, _Mark]] = field(default_factory=list)  # gradients due to be cleared
    left_by: Site | None = None  # the backward pass that made them, if it served another optimizer
    is_fresh: bool = False  # a backward pass has come since the last update or clearing
    is_alone: bool = False  # and the latest reached no other optimizer
    is_wiped: bool = False
    wipe: Site = NOWHERE
    # Passes since the last update: those whose gradients are still there, and those cleared unused.
    kept: int = 0
    lost: int = 0
    is_evaluated: bool = False  # its closure has run, and the update is not over
    readings: int = 0
    sites: dict[str, Site] = field(default_factory=dict)  # the first of each kind of call
    covered_by: dict[int, bool] = field(default_factory=dict)

    @property
    def is_thinned(self) -> bool:
        """An epoch's short last group may be dropped, but is smaller than a whole one."""
        return self.lost >= max(self.kept, 1)


class Cycle(Sensor):
    name = "training-loop"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._books: dict[int, _Books] = {}
        self._retired: list[Cycled] = []
        self._waiting: list[_Books] = []  # reached by passes since anything was last updated
        self._was_read = False  # since the latest pass
        self._reads = False  # whether it had been, the last time that a reading could be seen
        self._discarded: _Books | None = None  # the last that could have applied the latest pass
        self._second_zeroing = NOWHERE
        self._idle_passes, self._idle_review = 0, FIRST_IDLE_REVIEW
        self._set_at: Site | None = None  # where the script wrote over a gradient not yet applied

    def optimizer_built(self, optimizer: Optimizer, site: Site) -> None:
        key = id(optimizer)
        reference = weakref.ref(optimizer, lambda _: self._retire(key))
        self._books[key] = _Books(reference, Cycled(site))

    def _retire(self, key: int) -> None:
        books = self._books.pop(key, None)
        if books and len(self._retired) < MOST_RETIRED:
            self._retired.append(books.tally)

    def gradient_touched(self, is_write: bool) -> None:
        if is_write:
            if self._waiting and self._set_at is None:
                self._set_at = current_site()
            return
        self._was_read = True
        for books in self._waiting:
            books.tally.read = True

    def before_backward(self, loss: Tensor, site: Site) -> None:
        if self._set_at:
            self._note_clearing_by_hand(self._set_at)
        if self._discarded:
            self._settle_discarded(self._discarded)
        for books in list(self._books.values()):
            if books.witness is not None:
                if books.is_evaluated:  # the optimizer has used that pass, and asks for another
                    books.old, books.is_evaluated = [(books.witness, books.mark)], False
                books.mark = _mark(books.witness)
            if books.old:
                self._drop_cleared(books)

    def _note_clearing_by_hand(self, site: Site) -> None:
        self._set_at = None
        for books in list(self._waiting):
            if books.witness is not None and books.witness.grad is None:
                self._wipe(books, site)

    def _drop_cleared(self, books: _Books) -> None:
        kept = [weight for weight, mark in books.old if mark and _mark(weight) == mark]
        if kept and books.readings < MOST_READINGS:
            # A write through `.data` leaves no trace but the zeros.
            kept = [weight for weight, norm in zip(kept, norms_of(kept), strict=True) if norm]
            books.readings += not kept
        elif kept:
            kept = []
        books.old = [(weight, None) for weight in kept]

    def after_backward(self, loss: Tensor, site: Site) -> None:
        reached = [books for books in list(self._books.values()) if self._was_reached(books)]
        for books in self._books.values():
            if books.old:
                books.old = [(weight, _mark(weight)) for weight, _ in books.old]
        for books in reached:
            tally = books.tally
            tally.passes += 1
            books.kept += 1
            tally.backward = site
            books.is_fresh, books.is_wiped, books.is_alone = True, False, len(reached) == 1
            if books not in self._waiting:
                self._waiting.append(books)
            if not tally.updates and tally.passes & (tally.passes - 1) == 0:
                self._look_for_movement(books)
        # Gradients that are not finite are thrown away by design.
        self._was_read = not math.isfinite(self._loop.gradient_norm or 0.0)
        if reached and not self._tracer.record.step:
            self._count_idle_pass()

    def _count_idle_pass(self) -> None:
        """Reviews come at the ends of steps, and a loop that lacks its update ends none."""
        self._idle_passes += 1
        if self._idle_passes == self._idle_review:
            self._idle_review *= 2
            self._tracer.record.review()

    def _was_reached(self, books: _Books) -> bool:
        if books.witness is None:
            optimizer = books.optimizer()
            held = [] if optimizer is None else parameters_of(optimizer)
            weights = [p for p in held if p.grad is not None]
            norms = zip(weights[::-1], norms_of(weights[::-1]), strict=True)
            books.witness = next((weight for weight, norm in norms if norm), None)
            books.mark = None
        if books.witness is None:
            return False
        before, books.mark = books.mark, _mark(books.witness)
        return books.mark is not None and books.mark != before

    def _look_for_movement(self, books: _Books) -> None:
        if books.witness is None:
            return
        if books.first_print is None:
            books.first_print = Fingerprint(books.witness)
        else:
            books.tally.moved |= books.first_print.differs(books.witness)

    def before_zeroing(self, owner: Optimizer | nn.Module, site: Site) -> None:
        own = self._books.get(id(owner))
        if own is not None:
            own.old, own.is_evaluated = [], False
            if len(self._books) > 1 and _is_second_place(own, "zeroing", site):
                self._second_zeroing = site
        for books in [own] if own else list(self._books.values()):
            if own or _covers(owner, books):
                books.tally.zeroings += 1
                books.tally.zeroing = site
                if books.is_fresh:
                    self._wipe(books, site)

    def _wipe(self, books: _Books, site: Site) -> None:
        books.is_fresh, books.is_wiped, books.wipe = False, True, site
        if books in self._waiting:
            self._waiting.remove(books)
            self._discarded = None if self._waiting else books

    def _settle_discarded(self, books: _Books) -> None:
        """Not before the next pass, since an input's gradient can be read after the clearing."""
        if self._was_read or not self._tracer.over_budget:
            self._reads = self._was_read
        if not self._reads:
            books.lost += books.kept
            books.tally.wiped_passes += books.kept
        books.kept, self._discarded = 0, None

    def before_update(self, optimizer: Optimizer, site: Site) -> None:
        books = self._books[id(optimizer)]
        if self._set_at:
            self._note_clearing_by_hand(self._set_at)
        self._was_read = books.is_evaluated = True  # L-BFGS makes use of every pass of its closure
        if books.witness is None or not (books.is_wiped or books.is_thinned):
            return
        mark = _mark(books.witness)
        if books.is_wiped:
            books.is_wiped = _is_blank(books.witness.grad)
        elif not (mark and books.mark and mark[0] == books.mark[0]):
            books.lost = 0  # the script has put in a gradient of its own making

    def after_update(self, optimizer: Optimizer, site: Site) -> None:
        books = self._books[id(optimizer)]
        self._count(books, site)
        others = [other for other in self._waiting if other is not books]
        if len(self._books) > 1 and _is_second_place(books, "update", site):
            for other in others:
                other.tally.stray_update = site
        for other in others:
            if not other.old and other.witness is not None:
                other.old, other.left_by = [(other.witness, other.mark)], other.tally.backward
        if books.tally.updates <= FULL_UPDATES:
            weights = parameters_of(optimizer)
        else:
            weights = [weight for weight, _ in books.old[:1]] or [books.witness]  # type: ignore[list-item]
        books.old = [(p, mark) for p in weights if p is not None and (mark := _mark(p))]
        books.tally.had_gradients |= bool(books.old)
        if not books.old and not books.is_wiped:
            books.witness = None  # it has left the model, or is used only now and then
        books.is_fresh = books.is_wiped = books.is_evaluated = False
        books.kept = books.lost = 0
        books.left_by, self._waiting, self._second_zeroing = None, [], NOWHERE

    def _count(self, books: _Books, site: Site) -> None:
        tally = books.tally
        tally.updates += 1
        tally.is_one_loop &= books.sites.setdefault("update", site) == site
        if books.is_wiped:
            _note(tally.emptied, tally, site, books.wipe)
        elif books.is_fresh and books.is_thinned:
            _note(tally.thinned, tally, site, books.wipe)
        if books.is_wiped or books.is_thinned or books.old:
            self._tracer.fast_path.put_off()  # so that the counts are those of every update
        if not (books.is_fresh and books.old):
            return
        if books.left_by is None:
            _note(tally.repeated, tally, site, self._second_zeroing)
        elif books.is_alone and books.left_by != tally.backward:
            _note(tally.leaked, tally, site, books.left_by)

    def report(self, is_final: bool) -> None:
        for books in list(self._books.values()):
            if not books.tally.updates:
                self._look_for_movement(books)
        for tally in (*self._retired, *(books.tally for books in list(self._books.values()))):
            tally.is_final = is_final
            self._tracer.record.emit(tally)


def _note(slip: UpdateFaults, tally: Cycled, update: Site, culprit: Site) -> None:
    slip.first = slip.first or tally.updates
    slip.count, slip.chances = slip.count + 1, tally.updates - slip.first + 1
    slip.backward, slip.update, slip.culprit = tally.backward, update, culprit


def _is_second_place(books: _Books, call: str, site: Site) -> bool:
    return books.sites.setdefault(call, site) != site


def _covers(module: Optimizer | nn.Module, books: _Books) -> bool:
    """Clearing a part of the weights is a way to freeze that part."""
    optimizer = books.optimizer()
    if (
        optimizer is not None
        and id(module) not in books.covered_by
        and isinstance(module, nn.Module)
    ):
        own = set(map(id, module.parameters()))
        held = set(map(id, parameters_of(optimizer)))
        books.covered_by[id(module)] = own >= held
        books.tally.uncovered |= bool(own & held and held - own)
    return books.covered_by.get(id(module), False)


def _is_blank(gradient: Tensor | None) -> bool:
    return gradient is None or (is_readable(gradient) and not gradient.any())
