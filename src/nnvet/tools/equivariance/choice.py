"""Picks the model and its batch among the calls that a script makes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from itertools import islice
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from nnvet.adapters.calls import Calls, ModelCall
from nnvet.adapters.functions import Functions
from nnvet.analysis.trees import leaves
from nnvet.analysis.wording import listed
from nnvet.engine.capture import NothingToTestError, UnavailableError, UnfaithfulError
from nnvet.engine.subject import Subject
from nnvet.hooks.patches import Function, Patches
from nnvet.model.errors import InputError
from nnvet.model.figures import Text
from nnvet.model.findings import Report
from nnvet.source.frames import is_users
from nnvet.source.text import where
from nnvet.tools.equivariance.reading.model import Model
from nnvet.tools.probe.base import Listener, Watched

_MOST_KEPT = 64  # calls, each with a copy of its batch
_MOST_TRIED = 12  # of them; each is run and traced once


class Models(Listener):
    """Keeps the last call of each model from each line."""

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._calls: dict[object, ModelCall] = {}  # in the order in which they returned
        self._counts: Counter[object] = Counter()
        self._trained: set[object] = set()

    def heard(self, call: ModelCall) -> None:
        key = (_code_of(call) if call.sort != "model" else _name_of(call), call.sort, call.site)
        self._calls.pop(key, None)
        self._calls[key] = call
        self._counts[key] += 1
        if _is_trained(call):  # asked now, since the optimizer may be gone by the end
            self._trained.add(key)
        if len(self._calls) > _MOST_KEPT:
            del self._calls[min(self._calls, key=self._counts.__getitem__)]

    def hear_functions(self, calls: Calls, patches: Patches) -> None:
        """They do not start the driver's clock, since a script that loads data calls some."""
        steps: dict[ModelCall, int] = {}

        def began(call: ModelCall) -> None:
            steps[call] = self.watched.record.step

        def ended(call: ModelCall) -> None:
            arrays = leaves(call.result, call.framework.is_array).values()
            is_step = steps.pop(call) != self.watched.record.step
            if is_step or all(isinstance(one, np.ndarray) for one in arrays):
                return
            if calls is self.watched.calls:
                self.heard(call)
            else:
                calls.returned(call, call.result)

        patches.on_undo(_AnyFunctions(calls, began, ended).listen())
        patches.wrap(SourceFileLoader, "exec_module", _untraced)

    @property
    def latest(self) -> list[ModelCall]:
        return list(reversed(self._calls.values()))

    def calls(self) -> Iterator[ModelCall]:
        """Trained ones first, from the line that ran most; then the last. Outer before inner."""
        latest = self.latest
        trained = {key: one for key, one in self._calls.items() if key in self._trained}
        keys = sorted(trained, key=self._counts.__getitem__)[::-1]
        nests = (one for key in keys for one in _nest(trained[key], latest))
        for call in dict.fromkeys([*nests, *latest]):
            yield call
            if call.sort in ("compiled", "differentiated"):
                with suppress(UnavailableError, UnfaithfulError):
                    yield from reversed(call.inside())

    def examined(self, examine: Callable[[Model], Report], name: str | None = None) -> Report:
        """Of the first model that can be run again, and that gives `examine` something to test."""
        reasons: list[str] = []
        for call, model in self._models(name, reasons):
            try:
                report = examine(model)
            except NothingToTestError as error:
                reasons.append(f"{_name_of(call)}: {error}")
                continue
            except InputError as error:
                raise UnavailableError(f"{_name_of(call)}: {error}") from error
            model_line = f"{_name_of(call)}, as called at {where(call.site.span)}"
            report.figures.insert(0, Text("Model", [model_line]))
            return report
        if name and not reasons:
            names = listed(dict.fromkeys(map(_name_of, self.calls())), 20) or "none"
            raise UnavailableError(f"the script called no model named {name!r}, but {names}")
        raise UnavailableError("; ".join(dict.fromkeys(reasons)) or "the script called no model")

    def _models(self, name: str | None, reasons: list[str]) -> Iterator[tuple[ModelCall, Model]]:
        """Losses, and functions that only serve a model, are left to the last."""
        last, has_modules = [], any(call.sort == "model" for call in self.latest)
        named = (one for one in self.calls() if _name_of(one) == name or not (name or _steps(one)))
        for call in islice(named, _MOST_TRIED):
            try:
                model = Model(call.capture(), is_scripts=True)
                is_bare = has_modules and not any(op.call for op in model.uses.trace.ops.values())
                is_helper = is_bare or (self.watched.record.step and not model.uses.has_layers)
                is_minor = call.sort != "model" and (model.uses.has_target or is_helper)
            except (UnavailableError, UnfaithfulError, InputError) as error:
                reasons.append(f"{_name_of(call)}: {error}")
                continue
            if is_minor:
                last.append((call, model))
            else:
                yield call, model
        yield from sorted(last, key=lambda one: not one[1].uses.has_layers)


def _is_trained(call: ModelCall) -> bool:
    """JAX's weights are arguments, which no optimizer holds."""
    return call.optimizer is not None if call.weights else call.training and call.sort != "model"


def _nest(call: ModelCall, calls: list[ModelCall]) -> list[ModelCall]:
    """The functions around a call, which may add the forces or find the edges; then the call."""
    codes = [frame[0] for frame in reversed(call.site.frames) if isinstance(frame, tuple)]
    around = (next((c for c in calls if _code_of(c) is code), None) for code in codes)
    return [*filter(None, around), call]


def _steps(call: ModelCall) -> bool:
    """Whether it takes weights and a batch, and returns new weights."""

    def shapes(tree: object) -> Counter[object]:
        return Counter(one.shape for one in leaves(tree, call.framework.is_array).values())

    given = list(filter(None, map(shapes, call.args))) if call.sort != "model" else []
    return len(given) > 1 and given[0].total() > 1 and given[0] <= shapes(call.result)


def _code_of(call: ModelCall) -> CodeType | None:
    return getattr(call.function, "__code__", None)


def _name_of(call: ModelCall) -> str:
    model = call.function
    model = model.func if isinstance(model, partial) else model
    model = getattr(model, "__self__", model) if call.sort == "model" else model
    return str(getattr(model, "__name__", type(model).__name__))


class _AnyFunctions(Functions):
    """Hears them before any model has shown which framework's arrays count."""

    def _entered(self, frame: FrameType, place: object) -> Any:
        """A JAX script may import PyTorch for its data. Keras and TensorFlow rewrite functions."""
        modules = (one for one in frame.f_globals.values() if type(one) is ModuleType)
        imported = {module.__name__.partition(".")[0] for module in modules}
        known = {kind.packages[0]: kind for kind in Subject.__subclasses__()}
        found = known.get("jax" if "jax" in imported else "torch")
        self.framework = found if imported.isdisjoint({"keras", "tensorflow"}) else None
        return super()._entered(frame, place)


def _untraced(load: Function) -> Function:
    """Tracing would triple the time that a library takes to import."""

    def untraced(loader: SourceFileLoader, module: ModuleType) -> Any:
        tracing = sys.gettrace()
        sys.settrace(tracing if is_users(loader.path) else None)
        try:
            return load(loader, module)
        finally:
            sys.settrace(tracing)

    return untraced
