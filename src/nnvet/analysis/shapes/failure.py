"""A crash as the shape rules see it, and the finding that they make of it."""

import ast
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Any

from nnvet.analysis.axes import Axis
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.conflicts import (
    Pair,
    asked_for,
    conflict_behind_reshape,
    conflict_in,
)
from nnvet.analysis.shapes.guards import Guard, guard_of
from nnvet.analysis.shapes.history import AxisHistory, is_held
from nnvet.analysis.shapes.messages import (
    conflict_named,
    conflict_with_message,
    own_words,
    ranks_named_in,
    settings_of,
    sizes_named_in,
)
from nnvet.analysis.shapes.places import made_at
from nnvet.analysis.shapes.variables import assigned
from nnvet.analysis.wording import listed, shape_text
from nnvet.model.errors import ShapeError
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Proposal, Severity
from nnvet.model.graph import Call, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site, Span
from nnvet.model.record import Record
from nnvet.source.frames import error_chain
from nnvet.source.names import full_name
from nnvet.source.text import node_at, span_of, where

_SHAPE_WORDS = re.compile(
    r"shape|size|\bn?dim|\baxis|\baxes|\brank|broadcast|length|channel|\b\d-?d\b|too many indices"
    r"|(of|\d) elements|number of columns|values to unpack",
    re.IGNORECASE,
)
_COUNT_WORDS = re.compile(r"too many indices|more than 1 ")
_EXPECTED = re.compile(r"[Ee]xpected (\d+)\b")
# These errors quote sizes, or the names of arguments such as `dim`, and are about something else.
_OTHER_WORDS = re.compile(
    r"out of memory|allocate|invalid combination of arguments|has no attribute"
    r"|(keyword|positional) argument|argument '\w+' (\(position \d+\) )?(must be|failed to unpack)",
    re.IGNORECASE,
)


class ShapeCrash:
    def __init__(self, crash: Crash, record: Record) -> None:
        self.crash = crash
        self.record = record
        self.op = crash.op
        self.text = own_words(str(crash.error))
        self.symptom = (crash.op and crash.op.site.span) or crash.site.span

    @cached_property
    def operands(self) -> tuple[Value, ...]:
        """What the failed op read or, if Python code raised, what that code was given."""
        if self.op:
            return self.op.inputs
        if isinstance(error := self.crash.error, ShapeError):
            return tuple(filter(None, map(self.record.value_of, error.arrays)))
        frames, call = self.crash.frames, self.crash.call
        if frames and frames[0].component.is_users:
            return (*frames[0].inputs.values(), *frames[0].outputs.values())
        given = next((frame.inputs for frame in frames if frame.inputs), {})
        return tuple(dict.fromkeys((*given.values(), *(call.inputs.values() if call else ()))))

    @cached_property
    def guard(self) -> Guard | None:
        return None if isinstance(self.crash.error, ShapeError) else guard_of(self.crash)

    def may_test(self, trait: str) -> bool:
        """False if Python code raised on a test that never read this trait of an array."""
        return self.guard is None or self.guard.reads(trait)

    @cached_property
    def about_shapes(self) -> bool:
        if not self.operands or _OTHER_WORDS.search(self.text):
            return False
        guard = self.guard
        if isinstance(self.crash.error, ShapeError) or (guard and guard.measures):
            return True
        return bool(_SHAPE_WORDS.search(self.text)) and (guard is None or guard.may_measure)

    @cached_property
    def conflict(self) -> tuple[AxisHistory, AxisHistory] | None:
        """The two axes that had to be equal."""
        pair = conflict_in(self.op) if self.op else None
        if pair and not self.about_shapes and 1 in (pair[0].size, pair[1].size):
            return None  # it would have been broadcast
        if isinstance(self.crash.error, ShapeError):
            pair = self._unmet(self.crash.error)
        elif pair is None and self.about_shapes:
            pair = conflict_behind_reshape(self.op) if self.op and self.op.inputs else None
            pair = pair or (self.guard and self.guard.conflict()) or self._named_conflict()
        return pair and _earliest(AxisHistory(pair[0]), AxisHistory(pair[1]))

    def _unmet(self, error: ShapeError) -> Pair | None:
        axes = [Axis(*pair) for pair in zip(self.operands, error.axes, strict=False)]
        if error.wanted is not None:
            axes.append(Axis(asked_for((error.wanted,), self.crash.site), 0))
        return (axes[0], axes[1]) if len(axes) == 2 else None

    def _named_conflict(self) -> Pair | None:
        if self._counts_axes:
            return None
        call, guard = self.crash.call, self.guard
        tested = guard.sizes(call.component.settings if call else {}) if guard else []
        sizes = tested if len(set(tested)) > 1 else sizes_named_in(self.text)
        pair = conflict_named(sizes, self._mentioned() or self.operands)
        if pair is None and call and not self.op:
            expected = [int(size) for size in _EXPECTED.findall(self.text)] or sizes
            known = (*call.inputs.values(), *settings_of(call.component, expected))
            pair = conflict_named(sizes, known)
        return pair or conflict_with_message(self.text, self.operands, self.crash.site)

    def _mentioned(self) -> list[Value]:
        """If no op was seen to fail, the user's variables in the expression that raised."""
        frames, span = self.crash.frames, self.crash.site.span
        if self.op or self.guard or not (frames and frames[0].component.is_users and span):
            return []
        variables, node = {**frames[0].outputs, **frames[0].inputs}, node_at(span)
        words = (ast.unparse(part) for part in ast.walk(node)) if node else ()
        return [variables[word] for word in words if word in variables]

    @property
    def is_out_of_range(self) -> bool:
        """Whether an index was, even if a library has put that in its own words."""
        words = " ".join(map(str, error_chain(self.crash.error))) if self.op else self.text
        return bool(re.search(r"out of (\w+ )?(range|bounds)", words))

    @property
    def _counts_axes(self) -> bool:
        """Whether the error's numbers count axes or samples, and so are not sizes at odds."""
        return self.is_out_of_range or bool(
            _COUNT_WORDS.search(self.text) or ranks_named_in(self.text)
        )

    @property
    def sides(self) -> list[tuple[AxisHistory, AxisHistory]]:
        """The conflict, seen from each side."""
        return [self.conflict, self.conflict[::-1]] if self.conflict else []

    def differs_by(self, first: int, second: int) -> bool:
        """Whether the conflicting sizes are to each other as `first` is to `second`."""
        return second > 0 and any(
            other.size > 0 and Fraction(one.size, other.size) == Fraction(first, second)
            for one, other in self.sides
        )

    def latest_ops(self) -> Iterator[Op]:
        """The ops that the record still holds, newest first."""
        return chain(reversed(self.record.recent_ops), reversed(self.record.lasting_ops))

    @cached_property
    def calls(self) -> list[Call]:
        """The user's functions and the components that were running, outermost first."""
        users = [frame for frame in self.crash.frames if frame.component.is_users]
        calls = [*reversed(users), *reversed(list(enclosing_calls(self.crash.call)))]
        return sorted(calls, key=lambda call: len(call.site.frames))

    @cached_property
    def names(self) -> dict[Value, str]:
        """What the innermost of the user's frames to hold each value calls it."""
        users = [frame for frame in reversed(self.crash.frames) if frame.component.is_users]
        variables = (pair for f in users for pair in (*f.outputs.items(), *f.inputs.items()))
        return {value: name for name, value in variables}

    def variables_at(self, site: Site) -> dict[str, Value]:
        """Those of the user's frame that stands at `site`, which is on the stack of the error."""
        users = [frame for frame in self.crash.frames if frame.component.is_users]
        frames = [one for one in users if len(one.site.frames) == len(site.frames) - 1][:1]
        return {name: v for f in frames for name, v in (*f.outputs.items(), *f.inputs.items())}

    def names_around(self, call: Call) -> dict[Value, str]:
        """What the user's frame that made `call` calls each value."""
        return {value: name for name, value in self.variables_at(call.site).items()}

    def name_of(self, value: Value) -> str:
        if is_held(value) and value.owner:
            return ".".join(filter(None, (value.owner.type, value.name)))
        return self.names.get(value) or value.name or shape_text(value.shape)

    def made_at(self, value: Value) -> Span | None:
        """Also for a tensor from a class such as `torch.FloatTensor`, which no hook sees."""
        frames = [frame for frame in self.crash.frames if frame.component.is_users]
        for frame, span in zip(frames, self.crash.site.spans, strict=False):
            names = (name for name, one in frame.outputs.items() if one is value and not value.op)
            for source in filter(None, (assigned(name, span) for name in names)):
                if isinstance(source, ast.Call) and _is_tensor_class(source.func, span):
                    return span_of(source, span)
        return (self.import_of(value) or NOWHERE).span or made_at(value)

    def import_of(self, value: Value) -> Site | None:
        """A loader's batch has no history. This is where its function brings such data in."""
        span, rank = value.site.span, len(value.shape)
        if value.op or value.role is not Role.BATCH or span is None:
            return None
        sites = {
            there: op.site
            for op in self.latest_ops()
            if op.kind is Kind.IMPORT and (there := op.site.span)
            if (there.file, there.function) == (span.file, span.function) != (span.file, "<module>")
            if any(0 <= rank - len(one.shape) <= 1 for one in op.outputs)
        }
        return sites.popitem()[1] if len(sites) == 1 else None

    def noun_for(self, value: Value) -> str:
        """For the subject of a sentence."""
        name = self.name_of(value)
        return f"the tensor {name}" if name == shape_text(value.shape) else name

    def noun_along(self, lineage: AxisHistory) -> str:
        """The latest of the user's variables that the size has passed through."""
        named = (axis.value for axis in lineage.axes if axis.value in self.names)
        return self.noun_for(next(named, lineage.axis.value))

    @property
    def refuser(self) -> str:
        """The layer or the op that raised."""
        call = self.crash.call
        if isinstance(self.crash.error, ShapeError):
            return "expect"
        if call and not call.component.is_users and not (self.op and self.op.site.direct):
            return call.component.type
        if self.op:
            return self.op.name
        function = self.crash.frames[0].component.type if self.crash.frames else "<module>"
        return "the script" if function == "<module>" else function.rpartition("<locals>.")[2]

    def finding(
        self,
        code: str,
        message: str,
        cause: Span | None,
        fix: str,
        labels: Iterable[tuple[Span | None, str]] = (),
        start: Op | None = None,
        lineages: Iterable[AxisHistory] | None = None,
        proposals: tuple[Proposal, ...] = (),
        **evidence: Any,
    ) -> Finding:
        """`start` is the op at the cause. `lineages` are those of the conflict by default."""
        stories: list[dict[str, Any]] = [
            {"of": self.name_of(one.axis.value), "axis": one.axis.position, "history": one.story()}
            for one in (self.conflict or () if lineages is None else lineages)
        ]
        notes = [f"axis {s['axis']} of {s['of']}: {', '.join(s['history'])}" for s in stories]
        if self.conflict and lineages is None:
            evidence["sizes"] = [lineage.size for lineage in self.conflict]
        return Finding(
            code,
            Severity.ERROR,
            message,
            cause,
            self.symptom,
            fix,
            evidence={**evidence, "lineages": stories},
            labels=tuple(Label(span, text) for span, text in dict(labels).items() if span),
            notes=(self._fails_at(), *notes),
            proposals=proposals,
            trail=(start, self.op) if start and self.op else None,
        )

    def _fails_at(self) -> str:
        function = self.symptom.function if self.symptom else ""
        within = f", in {function}" if function and not function.startswith("<") else ""
        data = [value for value in self.operands if not is_held(value)] or self.operands
        shapes = listed((shape_text(value.shape) for value in data), most=4)
        given = f": {self.refuser} of {shapes}" if data else ""
        return f"fails at {where(self.symptom)}{within}{given}"


def _is_tensor_class(callee: ast.expr, span: Span) -> bool:
    return re.fullmatch(r"torch\.(cuda\.)?\w*Tensor", full_name(callee, span.file)) is not None


def _earliest(first: AxisHistory, second: AxisHistory) -> tuple[AxisHistory, AxisHistory]:
    """Attention folds a surplus of samples into its positions, and fails only later."""
    for link in (*first.steps, *second.steps):
        if pair := conflict_behind_reshape(link.op):
            sizes = sorted((first.size, second.size)), sorted(axis.size for axis in pair)
            if sizes[0][0] * sizes[1][1] == sizes[0][1] * sizes[1][0]:
                return AxisHistory(pair[0]), AxisHistory(pair[1])
    return first, second
