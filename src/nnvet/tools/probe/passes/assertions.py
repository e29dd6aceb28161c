"""The probes of a forward pass, for Python and pytest."""

from collections.abc import Callable, Sequence
from typing import Any

from nnvet.engine.capture import UnavailableError
from nnvet.model.changes import Change, SetSetting
from nnvet.model.findings import Check, Finding, Report
from nnvet.report.terminal import render
from nnvet.source.frames import current_site
from nnvet.tools.equivariance.loading import subject_of
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.passes.forward import NO_DROPOUT, Forward
from nnvet.tools.probe.rules import cache_mismatch, padding_leak, samples_mix, sees_future

_DEPTH_OF_WEIGHTS = 3  # an argument, a layer, a name


def assert_causal(model: Callable[..., Any], args: Any) -> None:
    """Fails, with the line, if an output of `model(*args)` depends on a later position."""
    __tracebackhide__ = True
    _require(lambda: sees_future.examine(_forward(model, args), is_meant=True))


def assert_ignores_padding(model: Callable[..., Any], args: Any) -> None:
    """Fails, with the line, if a sample of the padded batch `args` gives other outputs alone."""
    __tracebackhide__ = True
    _require(lambda: padding_leak.examine(_forward(model, args), is_meant=True))


def assert_samples_apart(model: Callable[..., Any], args: Any) -> None:
    """Fails, with the line, if the outputs for a sample or a graph depend on the rest of `args`."""
    __tracebackhide__ = True
    _require(lambda: samples_mix.examine(_forward(model, args), is_meant=True))


def assert_cache_agrees(model: Callable[..., Any], args: Any, steps: Callable[..., Any]) -> None:
    """Fails, with the line, if `steps(*args)` does not give what `model(*args)` does.

    `steps` feeds the same sequence a position at a time, and joins the outputs.
    """
    __tracebackhide__ = True
    _require(lambda: cache_mismatch.compare(_forward(model, args), _forward(steps, args, model)))


def _forward(function: Callable[..., Any], args: Any, model: Any = None) -> Forward:
    subject = subject_of(function, args)
    settings: list[Change] = [NO_DROPOUT]
    if getattr(model or function, "training", False) and "keras" not in subject.packages:
        settings.append(SetSetting("other_mode", True))
    weights = {path[0] for path in subject.inputs if len(path) >= _DEPTH_OF_WEIGHTS}
    paths = [path for path in subject.inputs if path[0] not in weights]
    return Forward(subject, paths, current_site(), settings)


def _require(examine: Callable[[], Sequence[Result]]) -> None:
    __tracebackhide__ = True
    try:
        first, *figures = examine()
    except UnavailableError as error:
        raise AssertionError(f"not checked: {error}") from None
    if isinstance(first, Finding):
        shown = [one for one in figures if not isinstance(one, Finding | Check)]
        raise AssertionError(f"\n{render(Report([first], figures=shown))}")
