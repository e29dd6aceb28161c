"""A model with its batch, and the benches that its readings give."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnvet.analysis.distance import difference
from nnvet.analysis.trees import Arrays, Path, path_text
from nnvet.analysis.wording import listed
from nnvet.engine.subject import Subject
from nnvet.engine.trace import Trace
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Check, Status
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.precision import widened
from nnvet.tools.equivariance.reading.options import Reading
from nnvet.tools.equivariance.reading.trial import Reader
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.symmetry.description import (
    Described,
    Words,
    are_named,
    by_name,
    in_order,
)
from nnvet.tools.equivariance.symmetry.groups import GROUPS, Group
from nnvet.tools.equivariance.symmetry.words import INVARIANT

# Four traces hold every tensor in float64, so a batch beyond these is cut down.
_MOST_NODES, _MOST_ELEMENTS = 64, 4096
_SAMPLES = 2  # 3 would pass for xyz


@dataclass(frozen=True)
class Read:
    bench: Bench
    table: Table | None = None  # of the words, if nnvet chose any
    has_rivals: bool = False  # see `Reader`
    gaps: tuple[Check, ...] = ()  # what the reading leaves untested


@dataclass
class Model:
    subject: Subject
    is_scripts: bool = False  # its batch may be large, and a named word corrects one array only

    def read(self, group: Group, inputs: Words = (), outputs: Words = ()) -> Read:
        subject, results = self.subject, self.subject.outputs
        sides = (
            ("input", inputs, subject.inputs, range(len(subject.args))),
            ("output", outputs, results, list(dict.fromkeys(path[0] for path in results))),
        )
        given = [
            by_name(side, words, self._names(side, arrays), arrays, group)
            if not words or (self.is_scripts and are_named(words))
            else in_order(side, words, parts, arrays, group)
            for side, words, arrays, parts in sides
        ]
        has_inputs = given[0].keys() == subject.inputs.keys()
        if has_inputs and all(word == INVARIANT for word in given[0].values()):
            raise InputError(f"every input is invariant, so {group.name} has nothing to act on")
        if has_inputs and given[1].keys() == results.keys():
            symmetry = Described(group, given[0], given[1], results).checked(subject.inputs)
            return Read(Bench.of(subject, symmetry).on(self.inputs))
        blank = Bench.of(subject, Described(group, {}, {}, results)).on(self.inputs)
        reader = Reader(widened(blank), self.uses, *given)
        symmetry = reader.read()
        table, gaps = self._table(symmetry, *given), tuple(self._gaps(symmetry, group))
        return Read(blank.under(symmetry), table, reader.has_rivals, gaps)

    def _gaps(self, symmetry: Described, group: Group) -> Iterator[Check]:
        if symmetry.group.samplers.keys() != group.samplers.keys():
            yield Check("translations", Status.NOT_CHECKED, "no input was read as a point")
        names = self._names("input", self.uses.used)
        held = [
            names[path]
            for path, array in self.uses.used.items()
            if symmetry.inputs[path] == INVARIANT and (array != array.round()).any()
        ]
        if held and "set" not in group.words:
            detail = f"{listed(held)} stayed fixed: what computed that is outside the model"
            yield Check("features-from-before-the-model", Status.NOT_CHECKED, detail)

    @cached_property
    def _plain(self) -> Bench:
        return Bench.of(self.subject, Described(GROUPS["E3"], {}, {}, {}))

    @cached_property
    def inputs(self) -> Arrays:
        """The batch, or its first samples."""
        given = self.subject.inputs
        if not self.is_scripts:
            return given
        bare = Uses(given, Trace())
        largest = max(bare.data.values(), key=np.size)
        if bare.graphs.count > _SAMPLES and len(bare.graphs.owners) > _MOST_NODES:
            cut = bare.graphs.first(_SAMPLES)
        elif largest.size > _MOST_ELEMENTS and largest.ndim > 2:
            cut = {
                p: a[:_SAMPLES] for p, a in bare.data.items() if a.shape[:1] == largest.shape[:1]
            }
        else:
            return given
        cut = {**given, **cut}
        return cut if any(self._stands_for_all(cut, other) for other in (False, True)) else given

    def _stands_for_all(self, cut: Arrays, other_mode: bool) -> bool:
        """Whether the first samples alone give the first rows; with a batch norm, in one mode."""
        bench = self._plain.having(dropout=False, other_mode=other_mode)
        with suppress(Exception):  # the model may be told the size of its batch in another way
            pairs = zip(bench.run(cut).values(), bench.outputs.values(), strict=True)
            rows = [(a, b) for a, b in pairs if a.ndim and len(b) > _SAMPLES]
            errors = [
                difference(a[:_SAMPLES], b[:_SAMPLES]) for a, b in rows if np.isfinite(a).all()
            ]
            return len(errors) == len(rows) and max(errors) < 100 * bench.rounding
        return False

    @cached_property
    def uses(self) -> Uses:
        trace = None
        self.subject.outputs  # noqa: B018 (raises if the model cannot be run again)
        with suppress(Exception):  # as where a JAX function branches on its values
            trace = self._plain.outcome(self.inputs, trace=True).trace
        return Uses(self.inputs, trace or Trace())

    def _names(self, side: str, arrays: Arrays) -> dict[Path, str]:
        """As the model's own code calls them, or else by their number."""
        model, known = self.subject.model, []
        with suppress(TypeError, ValueError):
            body = getattr(model, "call", None) or getattr(model, "forward", model)
            parameters = inspect.signature(body).parameters.values() if side == "input" else ()
            known = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        names: dict[object, str] = dict(enumerate(known))
        return {p: path_text("", (names.get(p[0], p[0]), *p[1:])).strip() for p in arrays}

    def _table(self, symmetry: Described, *given: Reading) -> Table:
        subject, rows = self.subject, []
        sides = (
            ("input", subject.inputs, symmetry.inputs, self.uses.used),
            ("output", subject.outputs, symmetry.outputs, subject.outputs),
        )
        for (side, arrays, words, shown), own in zip(sides, given, strict=True):
            for path, name in self._names(side, arrays).items():
                if path in shown or path in own:
                    word = f"{name}={words[path].text}"
                    rows.append(
                        (f"--{side}", word, str(arrays[path].shape), "given" * (path in own))
                    )
        title = f"Read under {symmetry.group.name} as follows; give a word to correct it"
        return Table(title, ("", "word", "shape", ""), rows)
