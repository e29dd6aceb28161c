"""Keeps an account of each optimizer's gradients: how they were made, applied and cleared.

It turns the facts of any framework into counts, and leaves the verdicts to the rules that read it.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record
from nnvet.model.training_events import (
    Built,
    Cleared,
    Differentiated,
    GradientsRead,
    Optimizer,
    Updated,
    WeightsChanged,
)
from nnvet.rules.registry import on

MOST_KEPT = 64  # accounts that outlive their optimizers; an inner loop may build thousands


@dataclass
class Fault:
    """One way for an update to go wrong: how often it did, and the lines of the latest time."""

    count: int = 0
    chances: int = 0  # updates since the first time, up to the latest
    first: int = 0
    backward: Site = NOWHERE
    update: Site = NOWHERE
    culprit: Site = NOWHERE


@dataclass
class _Pending:
    """The gradients that the next update will find."""

    kept: int = 0  # passes whose gradients are still there
    lost: int = 0  # passes that were cleared unused
    is_fresh: bool = False  # a pass has come since the last clearing
    is_alone: bool = False  # and it reached no other optimizer
    has_old: bool = False  # and it added to gradients that were due to be cleared
    is_wiped: bool = False
    wipe: Site = NOWHERE
    left_by: Site | None = None  # the pass that made the old ones, if it served another optimizer


@dataclass(eq=False)
class Account:
    built: Site
    holds_weights: bool
    passes: int = 0  # backward passes that reached its weights
    updates: int = 0
    zeroings: int = 0  # of all its weights
    # The latest of each.
    backward: Site = NOWHERE
    update: Site = NOWHERE
    zeroing: Site = NOWHERE
    # Updates that applied a gradient which...
    repeated: Fault = field(default_factory=Fault)  # an earlier update had applied already
    leaked: Fault = field(default_factory=Fault)  # was left by another optimizer's loss
    emptied: Fault = field(default_factory=Fault)  # had been cleared altogether
    thinned: Fault = field(default_factory=Fault)  # lacked passes that had been cleared unused
    wiped_passes: int = 0
    stray_update: Site = NOWHERE  # belongs here, but went to another optimizer for the second time
    had_gradients: bool = False  # at any of its updates
    uncovered: bool = False  # whether a module was cleared that has only some of its weights
    is_one_loop: bool = True  # whether all its updates came from one line
    moved: bool = False  # whether its weights changed, though it made no update
    read: bool = False  # whether the script looked at gradients
    own_zeroing: Site | None = None  # the first by the optimizer's own method
    first_update: Site | None = None
    pending: _Pending = field(default_factory=_Pending)

    def note(self, fault: Fault, culprit: Site) -> None:
        fault.first = fault.first or self.updates
        fault.count, fault.chances = fault.count + 1, self.updates - fault.first + 1
        fault.backward, fault.update, fault.culprit = self.backward, self.update, culprit


@dataclass
class Ledger:
    live: WeakKeyDictionary[Optimizer, Account] = field(default_factory=WeakKeyDictionary)
    first: list[Account] = field(default_factory=list)
    waiting: list[Account] = field(default_factory=list)  # reached since anything was updated
    discarded: Account | None = None  # the last that could have applied the latest pass
    was_read: bool = False  # the latest pass
    reads: bool = False  # whether it had been, the last time that a reading could be seen
    second_zeroing: Site = NOWHERE  # of one optimizer, in a loop with several

    @property
    def accounts(self) -> list[Account]:
        return list(dict.fromkeys([*self.first, *self.live.values()]))

    def of(self, optimizer: Optimizer) -> Account:
        if optimizer not in self.live:
            self.live[optimizer] = Account(optimizer.built, optimizer.holds_weights)
            self.first += [self.live[optimizer]][: MOST_KEPT - len(self.first)]
        return self.live[optimizer]


@on(Built)
def note_optimizer(event: Built, record: Record) -> None:
    record.state(Ledger).of(event.optimizer)


@on(WeightsChanged)
def note_movement(event: WeightsChanged, record: Record) -> None:
    if event.holder:
        record.state(Ledger).of(event.holder).moved = True


@on(GradientsRead)
def note_reading(event: GradientsRead, record: Record) -> None:
    ledger = record.state(Ledger)
    ledger.was_read = True
    for account in ledger.waiting:
        account.read |= event.by_script


@on(Differentiated)
def note_pass(event: Differentiated, record: Record) -> None:
    ledger = record.state(Ledger)
    # Not before now, since an input's gradient can be read after the clearing.
    if account := ledger.discarded:
        ledger.reads = ledger.was_read or (ledger.reads and not event.sees_readings)
        lost = 0 if ledger.reads else account.pending.kept
        account.pending.lost += lost
        account.wiped_passes += lost
        account.pending.kept, ledger.discarded = 0, None
    for optimizer, adds_to_old in event.reached.items():
        account = ledger.of(optimizer)
        account.passes, account.backward, pending = account.passes + 1, event.site, account.pending
        pending.kept += 1
        pending.is_fresh, pending.is_wiped, pending.has_old = True, False, adds_to_old
        pending.is_alone = len(event.reached) == 1
        if account not in ledger.waiting:
            ledger.waiting.append(account)
    ledger.was_read = not event.is_finite  # such gradients are thrown away by design


@on(Cleared)
def note_clearing(event: Cleared, record: Record) -> None:
    ledger = record.state(Ledger)
    account = ledger.of(event.optimizer)
    pending = account.pending
    if event.through == "part":
        account.uncovered = True
        return
    if event.through == "optimizer":
        pending.has_old = False
        if len(ledger.live) > 1:
            account.own_zeroing = account.own_zeroing or event.site
            if account.own_zeroing != event.site:
                ledger.second_zeroing = event.site
    if event.through != "hand":
        account.zeroings, account.zeroing = account.zeroings + 1, event.site
    if pending.is_fresh:
        pending.is_fresh, pending.is_wiped, pending.wipe = False, True, event.site
        if account in ledger.waiting:
            ledger.waiting.remove(account)
            ledger.discarded = None if ledger.waiting else account


@on(Updated)
def note_update(event: Updated, record: Record) -> None:
    ledger = record.state(Ledger)
    account = ledger.of(event.optimizer)
    pending, account.pending = account.pending, _Pending()
    account.updates, account.update = account.updates + 1, event.site
    account.had_gradients |= event.has_gradients
    account.first_update = account.first_update or event.site
    account.is_one_loop &= account.first_update == event.site
    is_emptied = pending.is_wiped and event.is_blank
    # An epoch's short last group may be dropped, but is smaller than a whole one.
    is_thinned = pending.lost >= max(pending.kept, 1) and not event.is_replaced
    if is_emptied:
        account.note(account.emptied, pending.wipe)
    elif pending.is_fresh and is_thinned:
        account.note(account.thinned, pending.wipe)
    if pending.is_fresh and pending.has_old:
        if pending.left_by is None:
            account.note(account.repeated, ledger.second_zeroing)
        elif pending.is_alone and pending.left_by != account.backward:
            account.note(account.leaked, pending.left_by)
    event.wants_next |= is_emptied or is_thinned or pending.has_old  # so as to count every one
    for other in (one for one in ledger.waiting if one is not account):
        if account.first_update != event.site:
            other.stray_update = event.site
        if not other.pending.has_old:
            other.pending.left_by = other.backward
    ledger.waiting, ledger.second_zeroing = [], NOWHERE
