"""Counts the graphs that are alive at once.

A graph's nodes are given a token, which dies with them. Only some passes are marked.
"""

import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from torch import Tensor, nn

from nnvet.adapters.torch.hooks.loop import Loop
from nnvet.adapters.torch.sensors.generators import last_line
from nnvet.adapters.torch.trace.gradients import leaves_of
from nnvet.adapters.torch.trace.nodes import has_node, node_of, nodes_behind
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.analysis.lineage import ancestors
from nnvet.hooks.around import Proceed
from nnvet.model.graph import Op, Value
from nnvet.model.location import NOWHERE, Site, Span
from nnvet.model.training_events import GraphsKept
from nnvet.source.frames import is_users

MANY = 6  # a healthy step keeps a few graphs alive, as a GAN's does
WINDOW = 24  # passes that are marked in a row
PERIOD = 1024  # steps from the start of one window to the next, at the least
MOST_NODES = 400  # the walk runs in the script's own time
MOST_OPS = 1500  # as many as the record keeps
_KEY = "nnvet"


class _Token:
    pass


@dataclass
class _Series:
    """Training passes, or calls in evaluation mode that record gradients."""

    evaluating: bool
    passes: int = 0  # in the latest window
    began: int = 0  # the step in which that window did
    tokens: weakref.WeakSet[_Token] = field(default_factory=weakref.WeakSet)
    upcoming: _Token | None = None  # the next pass's, while the window is open
    counts: list[int] = field(default_factory=list)
    found: GraphsKept | None = None


class Graphs(Sensor):
    name = "graph-lifetime"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer, loop: Loop) -> None:
        self._tracer = tracer
        self._loop = loop
        self._training, self._evaluating = _Series(False), _Series(True)
        self._step = -1
        self._called: Site | None = None
        self._hooks: dict[Span, None] = {}
        tracer.hook(nn.Module, "register_forward_hook", self._register)

    def _register(self, proceed: Proceed, module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
        hook = args[0] if args else kwargs.get("hook")
        code = getattr(getattr(hook, "func", hook), "__code__", None)
        if code is not None and is_users(code.co_filename):
            self._hooks[last_line(code)] = None

    def model_called(self, model: nn.Module, given: object, site: Site) -> None:
        self._called = None if model.training else site

    def model_returned(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        # With several optimizers, a graph may be waiting for the turn of its own.
        token = self._training.upcoming if len(self._loop.optimizers) == 1 else None
        if self._called is None and token is None:
            return
        result = next((tensor for tensor in tensors if has_node(tensor)), None)
        if result is not None and self._called is not None:
            self._count(self._evaluating, result, self._called)
        elif result is not None and token is not None:
            _mark(node_of(result), token)  # no loss need come of this call

    def before_backward(self, loss: Tensor, site: Site) -> None:
        if self._evaluating.counts and self._holds_evaluation(loss):
            old = self._evaluating  # these graphs were needed
            self._evaluating = _Series(True, old.passes, old.began)
        if self._step != self._tracer.record.step:
            self._step = self._tracer.record.step
            self._count(self._training, loss, site)

    def _holds_evaluation(self, loss: Tensor) -> bool:
        tokens = self._evaluating.tokens
        if tokens and any(node.metadata.get(_KEY) in tokens for node in nodes_behind(loss)):
            return True
        self._evaluating.counts = []
        return False

    def _count(self, series: _Series, result: Tensor, site: Site) -> None:
        step = self._tracer.record.step
        is_new = self._tracer.detailed and self._tracer.novelty.is_new((self.name, site))
        if is_new or step >= series.began + PERIOD:
            series.passes, series.began = 0, step
        token, series.upcoming = series.upcoming or _Token(), None
        # A window in which no graph stays alive can end early.
        if series.passes >= WINDOW or (series.passes > MANY and len(series.tokens) <= 1):
            return
        series.passes += 1
        self._tracer.fast_path.put_off()
        series.counts = [*series.counts[-2:], len(series.tokens)]
        series.tokens.add(token)
        series.upcoming = _Token()
        if series.passes > MANY:
            self._tracer.record.passed(self.name)
        if series.found is None and series.counts[-1] > MANY // 2:
            self._tracer.values.of(result, site)  # so that it is known, if it is what is kept
        _mark(node_of(result), token)
        alive = series.counts[-1]
        if alive < MANY or series.passes <= MANY:
            return
        if series.counts == [alive] * 3:
            series.found = None  # a window of recent passes, which does not grow
        elif series.found is None and series.counts[0] < alive:
            if series.evaluating and _awaits_derivative(result):
                series.passes = WINDOW
                return
            series.found = GraphsKept(
                alive, self._kept(), self._carriers(), list(self._hooks), site, series.evaluating
            )
        elif series.found:
            series.found.graphs = max(series.found.graphs, alive)

    def _kept(self) -> list[Value]:
        held = [value for tensor, value in self._tracer.values.live() if has_node(tensor)]
        sites = Counter(value.site for value in held)
        return list({v.site: v for v in held if sites[v.site] >= MANY - 1}.values())

    def _carriers(self) -> list[Site]:
        record = self._tracer.record
        ops = islice(reversed(record.recent_ops or record.lasting_ops), MOST_OPS)
        found = (op for op in ops if _feeds_itself(op, self._called is not None))
        # What a layer carries over is its own affair, whoever called it.
        sites = Counter(Site(op.site.frames[:1]) if op.call else op.site for op in found)
        return [site for site, count in sites.items() if count > 1 and site != NOWHERE]

    def report(self, is_final: bool) -> None:
        for series in (self._training, self._evaluating):
            # Until its window ends, the count may level off; and another loss may be yet to come.
            is_awaited = series.evaluating and len(self._loop.optimizers) > 1
            is_over = series.passes >= WINDOW or (series.evaluating and not series.counts)
            if series.found and (is_final or (is_over and not is_awaited)):
                self._tracer.record.emit(series.found)


def _awaits_derivative(result: Tensor) -> bool:
    """An input that asks for a gradient shows that the graph is wanted."""
    return any(not isinstance(leaf, nn.Parameter) for leaf in leaves_of(result))


def _mark(node: Any, token: _Token) -> None:
    """Mark one path towards the first layer: whatever is kept of the pass keeps its far end."""
    for _ in range(MOST_NODES):
        if node is None or _KEY in node.metadata:
            return
        node.metadata[_KEY] = token
        earlier = (one for one, _ in node.next_functions if one and not hasattr(one, "variable"))
        node = next(earlier, None)


def _feeds_itself(op: Op, within_step: bool) -> bool:
    if (op.call and within_step) or not any(value.tracks_gradient for value in op.outputs):
        return False
    near = ancestors(*op.inputs, through=lambda value: value.tracks_gradient)
    earlier = (value.op for value in islice(near, 8) if value.op and value.tracks_gradient)
    return any(one.site == op.site and (within_step or one.step < op.step) for one in earlier)
