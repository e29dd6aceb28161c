"""Compares a rank's collectives with those of the others on its machine, as each is issued.

Each rank keeps its latest in a file that the others map. It writes, and then reads: so of two ranks
that disagree, the later one knows before it blocks or aborts. No clock and no thread is needed.
"""

import hashlib
import json
import mmap
import os
import tempfile
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import astuple
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import psutil

from nnvet.model.events import End, Joined
from nnvet.model.location import Site
from nnvet.model.replica import END, Collective, Issued, Leaving, Parted, Progress
from nnvet.runner.session import Session

SLOTS, SLOT_BYTES = 128, 2048  # the first slot has the latest of any group
MOST_FRAMES = 8
_NAME = "nnvet-collectives"
_LAST_LOOK = 64  # for the others' files, in collectives


class Ledger:
    def __init__(self, session: Session, job: str, rank: int) -> None:
        self._session, self._rank, self._process = session, rank, os.getpid()
        self._prefix = f"{_NAME}-{hashlib.sha256(job.encode()).hexdigest()[:16]}"
        self._file = Path(tempfile.gettempdir(), f"{self._prefix}-{rank}-{self._process}")
        with open(self._file, "xb+", opener=partial(os.open, mode=0o600)) as file:
            file.write(bytes(SLOTS * SLOT_BYTES))
            file.flush()
            self._own = mmap.mmap(file.fileno(), 0)
        self._peers: dict[int, mmap.mmap] = {}
        self._counts: Counter[str] = Counter()
        self._members: dict[str, set[int]] = {}
        self._is_over = False
        session.record.listen(Collective, self._issue)
        session.record.listen(Leaving, lambda event: self._end(True))
        session.record.listen(Joined, lambda event: self._end(False))
        session.record.listen(End, lambda event: self._end(event.completed))

    def _issue(self, call: Collective) -> None:
        if self._is_over or os.getpid() != self._process:
            return
        if call.group not in self._members:
            self._members[call.group] = set(call.ranks())
        self._counts[call.group] += 1
        if (total := self._counts.total()) <= _LAST_LOOK and total.bit_count() == 1:
            self._find_peers()
        self._enter(call.name, call.group, call.waits, call.site)

    def _end(self, is_orderly: bool) -> None:
        """Of a rank that has failed, that is all there is to say."""
        if os.getpid() != self._process:
            return
        with self._session.record.shield("collectives"):
            if is_orderly and not self._is_over:
                self._find_peers()
                self._enter(END, "", True, Site())
        self._is_over = True
        with suppress(OSError):
            self._file.unlink()

    def _find_peers(self) -> None:
        for file in self._file.parent.glob(f"{_NAME}-*"):
            with suppress(OSError, ValueError):  # it is being made, or has just been removed
                rank, process = map(int, file.name.split("-")[-2:])
                if not psutil.pid_exists(process):  # of any job that was killed
                    file.unlink()
                elif file.name.startswith(self._prefix) and rank not in (self._rank, *self._peers):
                    with file.open("rb") as opened:
                        self._peers[rank] = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)

    def _enter(self, name: str, group: str, waits: bool, site: Site) -> None:
        record = self._session.record
        peers = [rank for rank in self._peers if name == END or rank in self._members[group]]
        progress = (record.state(Progress).passes, record.step)
        own = Issued(
            self._rank, name, group, waits, *progress, peers, self._counts, _stack_of(site)
        )
        text = json.dumps(own).encode()
        if len(text) > SLOT_BYTES - 10:
            return
        line = b"%08x%s\n" % (zlib.crc32(text), text)
        for start in (_place(group, own.number), 0):
            self._own[start : start + len(line)] = line
        for peer in peers:
            if theirs := self._at_odds(own, self._peers[peer]):
                self._part(own, theirs)
                return

    def _at_odds(self, own: Issued, file: mmap.mmap) -> Issued | None:
        if (theirs := _entry(file, own.group, own.number)) and own.name != END:
            return theirs if theirs.name != own.name else None
        if (latest := _read(file, 0)) is None:
            return None
        if own.name == END and _needs(latest, own):
            return _entry(file, latest.group, self._counts[latest.group] + 1) or latest
        is_stuck = latest.name == END or (own.waits and latest.waits and _needs(latest, own))
        return latest if is_stuck and _needs(own, latest) else None

    def _part(self, own: Issued, theirs: Issued) -> None:
        self._is_over, session, group = True, self._session, own.group or theirs.group
        numbers = range(1, own.number if own.group else theirs.number)[-SLOTS:]
        files = (self._own, self._peers[theirs.rank])
        pairs = ([_entry(file, group, number) for file in files] for number in numbers)
        earlier = [(one, other) for one, other in pairs if one and other]
        found = session.found
        session.record.emit(Parted([*earlier, (own, theirs)]))
        if session.found > found and not session.is_live:  # the others will never get to report
            session.tell(f"rank {self._rank} has ended, but rank {theirs.rank} waits for it")


def _needs(call: Issued, other: Issued) -> bool:
    """Whether `call` involves the other's rank, which had not come so far."""
    is_involved = call.name != END and other.rank in call.peers
    return is_involved and other.counts.get(call.group, 0) < call.number


@lru_cache(maxsize=1024)
def _stack_of(site: Site) -> list[Any]:
    return [list(astuple(span)) for span in site.spans[:MOST_FRAMES]]


def _place(group: str, number: int) -> int:
    return (1 + (zlib.crc32(group.encode()) + number) % (SLOTS - 1)) * SLOT_BYTES


def _entry(file: mmap.mmap, group: str, number: int) -> Issued | None:
    entry = _read(file, _place(group, number))
    return entry if entry and (entry.group, entry.number) == (group, number) else None


def _read(file: mmap.mmap, start: int) -> Issued | None:
    """None if the slot is empty, or is being written."""
    line = file[start : start + SLOT_BYTES].partition(b"\n")[0]
    return Issued(*json.loads(line[8:])) if line[:8] == b"%08x" % zlib.crc32(line[8:]) else None
