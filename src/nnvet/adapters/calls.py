"""Tells a tool of the live script's model calls, each of which it can make a capture of."""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from inspect import isfunction
from threading import get_ident
from typing import Any, Literal, cast

from nnvet.adapters.threads import NOTHING, Seat, Threads
from nnvet.engine.capture import UnavailableError, run
from nnvet.engine.isolation import Isolation
from nnvet.engine.subject import Start, Subject, generators
from nnvet.hooks.around import Hooks, Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches, Setting
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import current_site
from nnvet.source.standins import call_from

CHECK = "model-calls"

Sort = Literal["model", "compiled", "differentiated", "function"]
# Given the arguments of a hooked function, before it runs: its call, if that is one to tell of.
Describe = Callable[..., "ModelCall | None"]
Listen = Callable[["Calls", Patches], None]


class _Enough(BaseException):
    """No `Exception`, so that it passes the hooks and the script's own handlers."""


@dataclass(eq=False)
class ModelCall:
    """One call that the script has made. The arrays are copies, from before it ran."""

    sort: Sort
    function: Function  # without its compilation; the model itself, if it is an object
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    site: Site
    training: bool  # a model's mode if it has one, or else whether gradients are taken
    weights: Sequence[Any]  # the trainable ones that a model holds; a function has none
    _subject: type[Subject] = field(repr=False)
    _start: Start = field(repr=False)
    _calls: "Calls" = field(repr=False)
    result: Any = None
    batched: "ModelCall | None" = None  # under `vmap`, the call for all examples, not the first
    is_verbatim: bool = True  # if not, `result` is that of other arguments, and gives only a form
    originals: Any = None  # the script's own arguments, which it may have written to; while told

    @property
    def framework(self) -> type[Subject]:
        return self._subject

    @property
    def optimizer(self) -> Any:
        """The one that holds its weights by now, if any. JAX's state is in a step's arguments."""
        holders = filter(None, map(self._calls.optimizers.get, self.weights))
        return next((holder() for holder in holders), None)

    def with_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "ModelCall":
        return replace(self, args=args, kwargs=kwargs, is_verbatim=False)

    def capture(self, function: Function | None = None) -> Subject:
        """Of this call, or of a tool's own `function` of the same arguments, which may train.

        Made while the tool is being told of the call, it is checked against the script's result.
        Made later, it has the weights of that time.
        """
        start = replace(self._start, protected=(self.function, self.optimizer))
        if function is None:
            start = replace(start, result=self.result)
        subject = self._subject(function or self.function, self.args, self.kwargs, start)
        subject.is_comparable &= function is None and self.is_verbatim
        return subject

    def inside(
        self, *more: Listen, until: Callable[[list["ModelCall"]], bool] = lambda found: False
    ) -> list["ModelCall"]:
        """The calls within a function, found by running it again without its compilation.

        `more` listen to that run too. It ends once the calls so far are enough for `until`.
        """
        if self.sort == "model":
            return []
        found: list[ModelCall] = []

        def tell(call: ModelCall) -> None:
            found.append(call)
            if until(found):
                raise _Enough

        def opened(*args: Any, **kwargs: Any) -> None:
            listening = self._calls.within(tell, *more)
            with listening, self._subject.uncompiled(), suppress(_Enough):
                call_from(self.site, self.function, *args, **kwargs)

        run(self.capture(opened))
        for call in (*found, *(one.batched for one in found if one.batched)):
            call._calls = self._calls
            call._start = replace(call._start, unwatched=self._start.unwatched, is_current=True)
        return found


class _Unwatched(Seat):
    """A thread that never does enough to be given the watch."""

    rank = property(lambda self: NOTHING, lambda self, rank: None)


class Calls:
    """Hears the thread that made it. `tell` runs as each call returns, and is not watched."""

    def __init__(self, record: Record, tell: Callable[[ModelCall], None]) -> None:
        self.hooks = Hooks(record)
        self.optimizers: IdentityMap[Any, weakref.ref[Any]] = IdentityMap()  # by weight
        self.pauses: list[Callable[[], AbstractContextManager[object]]] = []  # for `unwatched`
        self.before: list[Callable[[ModelCall], None]] = []  # told of a call that has yet to run
        self._record, self._tell = record, tell
        self._place = os.getpid(), get_ident(), Isolation.depth
        self._attached: list[Listen] = []
        self._classes: IdentityMap[type, None] = IdentityMap()
        self._innermost = self  # see `within`; a stored `model.apply` has only this one's hook
        self._is_busy = False  # inside a model, or with nnvet's own work

    def attach(self, listen: Listen, patches: Patches) -> None:
        self._attached.append(listen)
        listen(self, patches)

    @contextmanager
    def within(self, tell: Callable[[ModelCall], None], *more: Listen) -> Iterator[None]:
        """Listen inside a run of a capture, where these hooks hear nothing."""
        inner, patches = Calls(Record(), tell), Patches()
        try:
            for listen in (*self._attached, *more):
                listen(inner, patches)
            with Setting(self, "_innermost", inner):
                yield
        finally:
            patches.undo()
        for check in inner._record.checks.values():
            raise UnavailableError(check.detail)

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """What runs within is no part of the script, and must not give it findings."""
        threads = Threads.of(self._record)
        with ExitStack() as stack:
            for pause in () if isinstance(threads.local.seat, _Unwatched) else self.pauses:
                stack.enter_context(pause())
            stack.enter_context(self.in_model())
            stack.enter_context(Setting(threads.local, "seat", _Unwatched(get_ident(), bool, 0)))
            stack.enter_context(Setting(threads, "record", Record()))  # for its notes of gaps
            yield

    def is_heard(self) -> bool:
        return not self._is_busy and self.is_here()

    def is_here(self) -> bool:
        """A loader's worker, and a replay, run the script's code too."""
        return self._place == (os.getpid(), get_ident(), Isolation.depth)

    def hook(
        self, describe: Describe, when: Callable[[], object] = lambda: True
    ) -> Callable[[Function], Function]:
        """For `Patches.wrap`, on the function that calls a model."""

        def around(proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
            calls = self._innermost
            call = calls.described(describe, *args, **kwargs)
            with calls.in_model():
                result = proceed(*args, **kwargs)
            calls.returned(call, result)

        return self.hooks.around(CHECK, around, lambda: when() and self._innermost.is_heard())

    def in_model(self) -> Setting:
        """No call within a model's is told of."""
        return Setting(self, "_is_busy", True)

    def hook_models(
        self, kind: type, make: Callable[[Function], Function], patches: Patches
    ) -> None:
        """For a library whose models share no `__call__`: hook that of `kind`, once."""
        for owner in kind.__mro__:
            if owner not in self._classes and isfunction(vars(owner).get("__call__")):
                self._classes[owner] = None
                patches.wrap(owner, "__call__", make)

    def described(self, describe: Describe, /, *args: Any, **kwargs: Any) -> ModelCall | None:
        with self.unwatched(), suppress(UnavailableError):
            call = describe(*args, **kwargs)
            for listener in self.before if call else ():
                listener(cast(ModelCall, call))
            return call
        return None

    def new(
        self,
        sort: Sort,
        subject: type[Subject],
        function: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        training: bool = False,
        weights: Sequence[Any] = (),
    ) -> ModelCall:
        originals = tuple(args), dict(kwargs)
        mapped = subject.batched(function, *originals)
        args, kwargs = subject.kept(originals)
        start = Start(generators(), subject.state_of(function), self.unwatched)
        given = (tuple(args), dict(kwargs), current_site())
        call = ModelCall(sort, function, *given, training, weights, subject, start, self)
        if mapped:
            call.batched = replace(call.with_arguments(*mapped[1:]), function=mapped[0])
        call.originals = originals
        return call

    def returned(self, call: ModelCall | None, result: Any) -> None:
        if call is None:
            return
        with self.unwatched():
            try:
                call.result = call._subject.kept(result)
            except UnavailableError:
                return
            if call.batched:
                call.batched.result = call.result
            with Setting(call, "_start", replace(call._start, is_current=True)):
                self._tell(call)
            call.originals = None

    def note_optimizer(self, optimizer: Any, weights: Sequence[Any]) -> None:
        self.optimizers.update((weight, weakref.ref(optimizer)) for weight in weights)


def subclasses_of(base: type) -> Iterator[type]:
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from subclasses_of(kind)
