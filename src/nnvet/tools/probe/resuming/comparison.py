"""What a resumed run lacks of the run that it was saved from."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose

from nnvet.model.location import Span
from nnvet.source.bindings import Function, bindings_in, definition_of
from nnvet.source.text import span_of, tree_of
from nnvet.tools.probe.resuming.history import Save, Start, Story
from nnvet.tools.probe.resuming.state import Piece

COMPARED_STEPS = 30  # after the load: enough for a warm-up or a shuffle to show


@dataclass
class Resumption:
    """`earlier` and `later` are one story if the script both stops and resumes."""

    earlier: Story
    first: Start
    save: Save
    later: Story
    start: Start  # after the load

    @cached_property
    def restored(self) -> list[Piece]:
        """What has trained, and is as it was saved. Variables left from before do not move."""
        trained = {piece.digest for piece in self._changed()}
        pieces = (one for key, one in self.start.state.items() if self._moves(key))
        return [one for one in pieces if one.shapes and one.digest in trained]

    def _changed(self) -> Iterator[Piece]:
        fresh = {piece.digest for piece in self.first.state.values()}
        return (piece for piece in self.save.state.values() if piece.digest not in fresh)

    def _moves(self, key: tuple[str, str]) -> bool:
        later = self.start.next_state.get(key)
        return later is not None and later.digest != self.start.state[key].digest

    @property
    def is_meant(self) -> bool:
        """Loading the weights alone may begin a second stage, such as fine-tuning."""
        for key, saved in self.save.state.items():
            states = (self.first.state, self.start.state, self.start.next_state)
            first, now, then = (state[key].count if key in state else None for state in states)
            if first is not None and saved.count is not None and first <= saved.count:
                goes_on = now == saved.count > first and (then or 0) > saved.count
                if goes_on or now == saved.count + 1:
                    return bool(self.restored)
        return len({piece.digest for piece in self.restored}) > 1 and self._has_moments()

    def _has_moments(self) -> bool:
        """Two models have other shapes. An optimizer's state has those of its weights."""
        pairs = ((a, b) for a in self.restored for b in self.restored if a.digest != b.digest)
        return any(a.shapes <= b.shapes for a, b in pairs)

    def lost(self) -> list[Piece]:
        """What training had changed by the save, and the load did not bring back."""
        sequel = self.save.sequel.state if self.save.sequel else {}
        kept = {piece.digest for piece in (*self.save.state.values(), *sequel.values())}
        weights = [piece.shapes for piece in self.restored if len(piece.shapes) > 1]
        moved = {
            (piece.type, piece.digest)
            for key, piece in self.first.state.items()
            if key in self.save.state and self.save.state[key].digest != piece.digest
        }
        # Keras builds an optimizer in its first step, unless it was loaded.
        unbuilt = (self.start.next_state.keys() & self.save.state.keys()) - self.start.state.keys()
        found = [one for key in unbuilt if (one := self.start.next_state[key]).is_optimizer]
        for key, piece in self.start.state.items():
            is_fresh = (piece.type, piece.digest) in moved
            after = self.start.next_state.get(key, piece)
            if piece.count is not None or (piece.digest in kept and not self._is_copy(key)):
                continue
            if piece.is_generator:
                is_lost = is_fresh and (self._moves(key) or self.repeats_data)
            elif after.shapes:
                is_state = piece.is_object or any(shapes <= piece.shapes for shapes in weights)
                is_lost = is_state and self._moves(key) and (is_fresh or key in self.save.state)
            else:  # of an optimizer with no arrays, only the rate counts
                is_lost = is_fresh and piece.is_object and not piece.is_optimizer
            found += [piece] * is_lost
        return sorted(found, key=lambda piece: (piece.is_generator, not built_at(piece)))

    def _is_copy(self, key: tuple[str, str]) -> bool:
        """An average that starts again from the loaded weights."""
        piece, saved = self.start.state[key], self.save.state.get(key)
        return bool(piece.scope.file and piece.shapes and saved and saved.digest != piece.digest)

    @cached_property
    def repeats_data(self) -> bool:
        """Whether it gets the first batches again, where the run would have gone on to others."""
        before, after = (
            self.earlier.batches[: self.save.step],
            self.later.batches[self.start.step :],
        )
        for key in after[0] if len(before) > 1 and len(after) > 1 else ():
            seen, now = [one.get(key) for one in before], [one.get(key) for one in after]
            if seen[0] == seen[1] or now[:2] != seen[:2]:
                continue
            if self.save.sequel:
                return self.earlier.batches[self.save.sequel.step].get(key) != now[0]
            for sequence in (seen, now):  # in a fixed order, an epoch shows what comes next
                if seen[-1] in sequence[:-1] and now[0] in sequence[1:]:
                    return sequence[sequence.index(seen[-1]) + 1] != now[0]
            return now[0] not in (*seen[1:], *now[1:]) and len(set(now)) > len(set(seen) & set(now))
        return False

    @cached_property
    def rates(self) -> tuple[list[float], list[float]]:
        """Of the run that never stopped, as far as they are known, and of the resumed one."""
        sequel = self.save.sequel
        known = self.earlier.rates[sequel.step :] if sequel else []
        both = known[:COMPARED_STEPS], self.later.rates[self.start.step :][:COMPARED_STEPS]
        unbroken, resumed = ([rate for rate in rates if rate is not None] for rates in both)
        return unbroken, resumed

    @property
    def other_rate(self) -> str:
        unbroken, resumed = self.rates
        for step, (right, wrong) in enumerate(zip(unbroken, resumed, strict=False), 1):
            if not isclose(right, wrong, rel_tol=1e-4):  # a rate may have been through float32
                return f"its rate at step {step} is {wrong:.3g}, and {right:.3g} without the stop"
        before = self.earlier.rates[: self.save.step]
        shared = min(len(before), len(resumed))
        is_again = shared > 1 and before[:shared] == resumed[:shared] and resumed[0] != before[-1]
        # A cyclic schedule comes back to its first rate by itself.
        left = next((n for n, rate in enumerate(before) if rate != before[0]), 0)
        if is_again and not unbroken and before[0] not in before[left:]:
            return f"its rate starts again at {resumed[0]:.3g}, after {before[-1]:.3g} at the save"
        return ""


def built_at(piece: Piece) -> Span | None:
    """The line that first gives it a value, unless that only unpacks what a helper has built."""
    scope = piece.scope
    tree = tree_of(scope.file)
    functions = [node for node in ast.walk(tree) if isinstance(node, Function)] if tree else []
    if "." not in piece.name:
        functions = [one for one in functions if one.name == scope.function.rpartition(".")[2]]
    for holder in [tree] if tree and scope.function == "<module>" else functions:
        for binding in bindings_in(holder).get(piece.name, [])[:1]:
            called = binding.value.func if isinstance(binding.value, ast.Call) else None
            helper = isinstance(called, ast.Name) and definition_of(called.id, scope.file)
            if not (binding.path or (helper and isinstance(helper[0], Function))):
                return replace(span_of(binding.statement, scope), function="")
    return None
