"""Real models pass untouched, and an op that is planted in one is found."""

import random
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from harness.equivariant_models import EXAMPLES, graph_batch, schnet
from torch_geometric import nn as gnn

import nnvet
from nnvet.tools.equivariance.faults import find_faults
from nnvet.tools.equivariance.loading import subject_of
from nnvet.tools.equivariance.precision import widened
from nnvet.tools.equivariance.reading.model import Model
from nnvet.tools.equivariance.symmetry.description import group_named

pytestmark = pytest.mark.slow

AGAINST_ROTATIONS = (
    lambda x: x.relu(),
    lambda x: x + 0.2 * x.abs().max().item(),
    lambda x: F.layer_norm(x, x.shape[-1:]),
    lambda x: x * torch.linspace(0.5, 1.5, x.shape[-1]),
    lambda x: x.bfloat16().to(x.dtype),
    lambda x: x.softmax(-1),
    lambda x: x.cumsum(-1),
    lambda x: x.flip(-1),
)
AGAINST_PERMUTATIONS = (
    lambda x: x + torch.arange(x.numel()).view(x.shape).sin(),
    lambda x: x.movedim(0, -1).mul(torch.linspace(0, 2, len(x))).movedim(-1, 0),
    lambda x: x.cumsum(0),
    lambda x: x.roll(1, 0),
    lambda x: x - x[0],
    lambda x: x.movedim(0, -1).reshape(x.shape),
)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def is_broken(example):
    """Judged by PyTorch alone, so that a plant which nnvet overlooks counts as a miss."""
    with torch.no_grad():
        wanted = parts(example.move_result(example.model(*example.args)))
        got = parts(example.model(*example.moved_args))
    return any((a - b).abs().max() > 1e-4 * a.abs().max() for a, b in zip(wanted, got, strict=True))


def plant(op, layer, position):
    def hook(layer, args, result):
        changed = list(parts(result))
        at = position % len(changed)
        if torch.is_tensor(changed[at]) and changed[at].is_floating_point() and changed[at].numel():
            changed[at] = op(changed[at])
        return tuple(changed) if isinstance(result, tuple) else changed[0]

    return layer.register_forward_hook(hook)


def plants(example, chance):
    """Each op that breaks the model, for as long as it is planted after a random layer."""
    is_set = example.description["group"] == "permutation"
    layers = [
        (name, layer)
        for name, layer in example.model.named_modules()
        if name and not isinstance(layer, torch.jit.ScriptModule)
    ]
    ops = AGAINST_PERMUTATIONS if is_set else AGAINST_ROTATIONS
    places = [(op, *layer, position) for op in ops for layer in layers for position in (0, 1)]
    seen = set()
    for op, name, layer, position in chance.sample(places, len(places)):
        with plant(op, layer, position):
            if (op, name) not in seen and is_broken(example):
                seen.add((op, name))
                yield op, name


def first_finding(model, args, group, inputs, outputs):
    """The search alone: the checklist after it takes longer, and moves no line."""
    subject = subject_of(model, args)
    bench = widened(Model(subject).read(group_named(group), inputs, outputs).bench)
    return next((fault.finding for fault in find_faults(bench, bench.worst(3))), None)


@pytest.mark.parametrize("make", EXAMPLES)
def test_real_model_passes(make):
    torch.manual_seed(0)
    example = make()

    report = nnvet.check_equivariance(example.model, example.args, **example.description)

    assert not is_broken(example)
    assert [finding.code for finding in report.findings if finding.severity != "note"] == []
    assert [check.status for check in report.checks[:5]] == ["passed"] * 5


def test_schnet_passes_under_rigid_motions():
    example = schnet()

    nnvet.assert_equivariant(
        example.model,
        example.args,
        group="E3",
        inputs=["invariant", "point"],
        outputs=["invariant"],
    )


@pytest.mark.parametrize(
    ("group", "words"),
    [("permutation", "x=set:0,pos=set:0,batch=set:0,edge_index=edges"), ("E3", "pos=point")],
)
def test_graph_batch_is_described_by_its_fields(group, words):
    torch.manual_seed(0)
    conv = gnn.GCNConv(5, 4)

    def model(data):
        source, target = data.edge_index
        weights = (data.pos[source] - data.pos[target]).square().sum(-1)
        return gnn.global_add_pool(conv(data.x, data.edge_index, weights).tanh(), data.batch)

    nnvet.assert_equivariant(
        model, graph_batch(), group=group, inputs=[words], outputs=["invariant"]
    )


def test_at_least_95_of_100_planted_ops_are_located():
    chance, located, missed = random.Random(0), Counter(), []
    for make in EXAMPLES:
        torch.manual_seed(0)
        example = make()
        for _, (op, place) in zip(range(25), plants(example, chance), strict=False):
            first = first_finding(example.model, example.args, **example.description)
            cause = first and first.severity != "note" and first.cause
            if cause and (cause.file, cause.line) == (__file__, op.__code__.co_firstlineno):
                located[make.__name__] += 1
            else:
                missed.append(
                    (make.__name__, place, op.__code__.co_firstlineno, first and first.message)
                )

    print(f"located {located.total()} of 100: {dict(located)}", *missed, sep="\n")
    assert located.total() + len(missed) == 100
    assert located.total() >= 95
