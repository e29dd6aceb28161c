"""Any figure can be drawn, and a folded flow keeps every op."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from nnvet.analysis import flow as flows
from nnvet.model.figures import Bars, Curve, Flow, FlowCall, FlowNode, Heatmap, Histogram, Table
from nnvet.model.findings import Report
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE
from nnvet.model.record import Record
from nnvet.report import html
from nnvet.report.html.folding import folded
from nnvet.report.html.scales import Scale

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
numbers = st.lists(st.floats(), max_size=8)
finite = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def figures(draw):
    ys, log = draw(numbers), draw(st.booleans())
    edges = sorted(draw(st.lists(finite, max_size=6)))
    counts = [draw(st.integers(0, 10**12)) for _ in edges[1:]]
    return [
        Curve("curve", "step", range(len(ys)), {"y": ys}, log, draw(st.none() | st.integers(0, 9))),
        Table("table", ["y"], [[str(y)] for y in ys], ys, log),
        Bars("bars", {str(position): y for position, y in enumerate(ys)}),
        Histogram("histogram", edges, counts),
        Heatmap("heatmap", [ys] * len(ys)),
    ]


@st.composite
def random_flows(draw):
    rng, count = draw(st.randoms(use_true_random=True)), draw(st.integers(1, 200))
    nodes, stack, calls = [], [], 0
    for position in range(count):
        if rng.random() < 0.3:
            del stack[rng.randint(0, len(stack)) :]
        while rng.random() < 0.3:
            stack, calls = [*stack, calls], calls + 1
        parents = sorted(rng.sample(range(position), min(position, 2)))
        nodes.append(FlowNode("add", "(2,)", tuple(stack), None, tuple(parents), False))
    return Flow("flow", nodes, [FlowCall("Block", "", None)] * calls, rng.randrange(count))


@quick
@given(figures())
def test_no_number_breaks_a_picture(figures):
    page = html.render(Report(figures=figures))

    geometry = re.findall(r' (?:d|x|y|width|height|style|fill-opacity)="([^"]*)"', page)
    assert not re.search("nan|inf", " ".join(geometry))


@quick
@given(st.lists(finite, min_size=1, max_size=5), st.booleans())
def test_a_scale_keeps_order_and_labels_its_ticks_apart(values, log):
    scale = Scale.around(values, log).grounded().rounded()

    shares = [scale.share(value) for value in sorted(values)]
    labels = [label for _, label in scale.ticks()]
    assert shares == sorted(shares)
    assert 2 <= len(set(labels)) == len(labels) <= 8


@settings(quick, max_examples=25)
@given(random_flows())
def test_folding_keeps_every_op_once_and_in_order(flow):
    def ops_in(part):
        return [op for inner in part.parts for op in ops_in(inner)] if part.parts else [*part.ops]

    assert ops_in(folded(flow)) == list(range(len(flow.nodes)))
    page = html.render(Report(figures=[flow]))
    assert page.count("<b>add</b>") == len(flow.nodes)
    assert page.count("badge cause") == page.count("badge symptom") == 1


def test_of_too_many_ops_the_cause_and_the_symptom_are_kept():
    record, ops = Record(), []
    for position in range(flows.MOST_NODES + 700):
        op = record.add(Op(str(position), Kind.OTHER, ops[-1].outputs if ops else (), NOWHERE))
        op.outputs = (Value((2,), "float32", op=op),)
        ops.append(op)

    for cause in (0, 2000, len(ops) - 2):
        flow = flows.flow_between(ops[cause], ops[-1], "flow")

        assert (len(flow.nodes), flow.left_out) == (flows.MOST_NODES, 700)
        assert flow.nodes[flow.cause].name == str(cause)
        assert flow.nodes[-1].name == ops[-1].name
        assert all(node.on_path == (int(node.name) >= cause) for node in flow.nodes)
