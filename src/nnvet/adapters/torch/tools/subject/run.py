"""One call of a model, under a function mode that converts, records and intervenes."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, handle_torch_function

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.isolation import Protection, is_lazy
from nnvet.adapters.torch.tools.subject.weights import Weights
from nnvet.adapters.torch.trace.components import Components
from nnvet.adapters.torch.trace.contents import Copier, to_numpy
from nnvet.adapters.torch.trace.nesting import decode
from nnvet.adapters.torch.trace.recorder import Recorder
from nnvet.adapters.torch.trace.values import Values, dtype_name
from nnvet.adapters.torch.trace.vocabulary import Spec, spec_of
from nnvet.analysis.trees import Path
from nnvet.engine.subject import Subject, Trial
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.contents import Contents
from nnvet.model.graph import Call
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import constructor_site, site_of

_DROPOUT_POSITIONS = {"attention": 4, "multi_head_attention": 10}
_SCRIPTED = Spec("TorchScript", Kind.OPAQUE)

births: IdentityMap[nn.Module, Site] = IdentityMap()


def note_construction(patches: Patches) -> None:
    def noting(original: Function) -> Function:
        def note(module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
            original(module, *args, **kwargs)
            births[module] = constructor_site(module)

        return note

    patches.wrap(nn.Module, "__init__", noting)
    patches.wrap(nn.Module, "__setstate__", noting)


class Run(TorchFunctionMode):
    def __init__(
        self, subject: Subject, trial: Trial, protection: Protection, weights: Weights
    ) -> None:
        self._subject, self._trial = subject, trial
        self._protection, self._weights = protection, weights
        self._trace = trace = trial.trace
        self._values = Values()
        self._recorder = trace and Recorder(trace, self._values, Components(self._values))
        self._is_whole = bool(trace and trace.keeps_numbers)
        # A run that only replaces ops has to count those of these names, and no others.
        self._edited = (
            {key.name.removesuffix("imum") for key in trace.replacements} if trace else ()
        )
        if self._recorder and self._is_whole:
            self._recorder.copier = _WholeCopier(0, math.inf, exact=True)
        self._adopted: dict[int, nn.Module] = {}
        self._busy = False  # with nnvet's own work, or inside an op
        self._floor: FrameType | None = None
        self._in_eval_mode = False  # whether the running module is
        self.intervened = False  # whether the mode changed anything

    def call(self, tensors: dict[Path, Tensor], listen: bool) -> Any:
        subject, patches = self._subject, Patches()
        args, kwargs = subject.arguments(tensors)
        self._floor = sys._getframe()
        self._protection.adopt(tensors.values())
        self._adopt(getattr(subject.model, "__self__", subject.model))
        self._protection.protect(None, subject.model, args, kwargs, *subject.protected)
        inputs = self._named(tensors)
        with ExitStack() as stack:
            stack.callback(patches.undo)
            patches.wrap(nn.Module, "__call__", self._calling_module)
            if listen or self._trace:
                # A function mode hears of neither of these.
                patches.wrap(torch, "from_numpy", partial(self._heard, None))
                for scripted in (torch.jit.ScriptFunction, torch.ScriptMethod):
                    patches.wrap(scripted, "__call__", partial(self._heard, _SCRIPTED))
                stack.enter_context(self)
            result = subject.model(*args, **kwargs)
        if self._trace:
            self._trace.inputs, self._trace.outputs = inputs, self._named(subject.results(result))
        return result

    def _named(self, tensors: dict[Path, Tensor]) -> dict[Path, Any]:
        if not self._recorder:
            return {}
        values = {path: self._values.of(tensor) for path, tensor in tensors.items()}
        self._recorder.keep_contents(list(values.values()), list(tensors.values()))
        return values

    def _adopt(self, model: object) -> None:
        """Each outermost model is met as it is called, since a function may close over it."""
        if not isinstance(model, nn.Module):
            return
        self._protection.protect(model)
        parts = dict(model.named_modules())
        if any(map(is_lazy, parts.values())):
            return
        self._adopted.update((id(part), part) for part in parts.values())
        if self._trial.other_mode:
            for part in parts.values():  # a scripted module keeps its mode out of Python's sight
                self._protection.on_exit(setattr, part, "training", part.training)
            model.train(not model.training)
            self._weights.changed.add("other_mode")
        if self._recorder:
            components = self._recorder.components
            for path, part in parts.items():
                components.built(part, births.get(part, NOWHERE)).path = path
            if self._is_whole:
                components.describe(model)

    def _quietly(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._busy = True
        try:
            return function(*args, **kwargs)
        finally:
            self._busy = False

    def _calling_module(self, original: Function) -> Function:
        def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if self._busy:
                return original(module, *args, **kwargs)
            if id(module) not in self._adopted:
                self._quietly(self._adopt, module)
            recorder, entered, result = self._recorder, None, None
            if recorder and self._is_whole:
                site = self._site(sys._getframe())
                entered = self._quietly(recorder.enter, module, args, kwargs, site)
            elif recorder:  # an op's key needs no more than the layer's path
                recorder.record.enter(entered := Call(recorder.components.of(module), NOWHERE, {}))
            outer, self._in_eval_mode = self._in_eval_mode, not module.training
            try:
                result = original(module, *args, **kwargs)
            finally:
                self._in_eval_mode = outer
                if recorder and entered:
                    self._quietly(recorder.leave, entered, result if self._is_whole else None)
            return result

        return call

    def _heard(self, spec: Spec | None, original: Function) -> Function:
        def hear(*args: Any, **kwargs: Any) -> Any:
            return self._hear(spec or _spec(original), original, args, kwargs, sys._getframe())

        return hear

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        frame: Any = sys._getframe(1)
        if frame.f_code is handle_torch_function.__code__:
            frame = frame.f_back.f_back
        spec = None if self._busy else _spec(func)
        return self._hear(spec, func, args, kwargs or {}, frame)

    def _hear(
        self, spec: Spec | None, func: Function, args: Any, kwargs: Any, frame: FrameType
    ) -> Any:
        if spec is None or self._busy:
            return func(*args, **kwargs)
        if not self._trial.dropout:
            # Dropout that the user's eval() did not switch off is theirs to hear of.
            is_stuck = self._in_eval_mode and not self._trial.other_mode
            if spec.kind is Kind.DROPOUT and not is_stuck:
                self.intervened = True
                return args[0]
            if spec.name in _DROPOUT_POSITIONS:
                self.intervened = True
                args, kwargs = _without_dropout(spec, args, kwargs)
        if self._trace and (self._is_whole or spec.name.removesuffix("imum") in self._edited):
            return self._quietly(self._record, spec, func, args, kwargs, self._site(frame))
        return self._converted(self._quietly(self._execute, spec, func, args, kwargs))

    def _site(self, frame: FrameType) -> Site:
        return site_of(frame, self._floor)

    def _record(self, spec: Spec, func: Function, args: Any, kwargs: Any, site: Site) -> Any:
        assert self._recorder and self._trace
        op, tensors = self._recorder.begin(spec, args, kwargs, site)
        edit = self._trace.replacement_for(op)
        before = [tensor.clone() for tensor in tensors] if edit else []
        made = self._execute(spec, func, args, kwargs)
        result = self._converted(made)
        if edit and isinstance(result, Tensor):
            dtype = before[0].dtype if spec.kind is Kind.CAST else result.dtype
            edited = self._subject.replaced(edit, before, result)
            result = result.copy_(edited) if result is tensors[0] else edited.to(dtype)
        if self._recorder.end(op, tensors, result) and isinstance(made, Tensor):
            op.outputs[0].dtype = dtype_name(made.dtype)  # as the model asked for it
        return result

    def _execute(self, spec: Spec, func: Function, args: Any, kwargs: Any) -> Any:
        result = func(*self._converted(args), **self._converted(kwargs))
        if "empty" in spec.name and not result.requires_grad:
            self.intervened = True
            result.zero_()
        return result

    def _converted(self, thing: Any) -> Any:
        """Reaches the tensors that a model makes in a fixed dtype, or keeps outside its modules."""
        if not (self._trial.float64 or self._trial.gpu):
            return thing
        if isinstance(thing, Tensor):
            converted = self._weights.convert(thing)
            self.intervened |= converted is not thing
            return converted
        return decode(thing, self._converted) if type(thing) in (tuple, list, dict) else thing


class _WholeCopier(Copier):
    def copy(self, tensor: Tensor) -> Contents | None:
        # A parameter is nnvet's copy already, which all the traces can share.
        kept = tensor.detach() if isinstance(tensor, nn.Parameter) else tensor.detach().clone()
        kept = _compat.untransformed(kept)  # inside vmap or grad
        is_dense = kept.layout is torch.strided and not (kept.is_meta or kept.is_nested)
        return Contents(partial(to_numpy, kept)) if is_dense else None


@cache
def _spec(function: Callable[..., Any]) -> Spec | None:
    """A branch or a backward pass also carries data out of the record's sight."""
    if getattr(function, "__name__", "") in ("__bool__", "__index__", "backward"):
        return Spec("item", Kind.EXPORT)
    return spec_of(function)


def _without_dropout(spec: Spec, args: Any, kwargs: Any) -> tuple[Any, Any]:
    position = _DROPOUT_POSITIONS[spec.name]
    if position < len(args):
        return (*args[:position], 0.0, *args[position + 1 :]), kwargs
    return args, {**kwargs, "dropout_p": 0.0}
