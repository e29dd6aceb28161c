"""Faults that no rule has a pattern for, each singled out by one general clue."""

import inspect

import pytest
import torch
from shapes.test_faults import report_on
from torch import nn
from torch.utils.data import DataLoader, Dataset

import nnvet
from nnvet.analysis.shapes.inference import fits, shapes_from, supposing
from nnvet.model.record import Record


def waves_joined_along_time():
    angles = torch.arange(7.0)[None, :, None] * torch.rand(5)
    table = torch.cat((angles.sin(), angles.cos()), 1)  # cause
    table = table.unsqueeze(1) * 0.5
    heads = nn.Linear(9, 40)(torch.randn(3, 7, 9)).view(3, 7, 4, 10).transpose(1, 2)
    return heads * table


def parts_that_leave_a_gap():
    x = nn.Linear(5, 16)(torch.randn(3, 7, 5))
    even = x[..., :8]
    odd = x[..., 9:]  # cause
    return x + torch.cat((odd, even), -1)


def result_overwritten_unread():
    widen, narrow = nn.Linear(6, 20), nn.Linear(20, 6)
    x = torch.randn(3, 6)
    hidden = widen(x)
    if x.ndim > 1:
        hidden = hidden.relu()
    hidden = narrow(x)  # cause
    return hidden.sum()


def setting_kept_under_another_name():
    class Block(nn.Module):
        def __init__(self, width, inner):
            super().__init__()
            self.width = inner  # cause
            self.gate = nn.Linear(self.width, inner)
            self.up = nn.Linear(self.width, inner)
            self.down = nn.Linear(inner, self.width)

        def forward(self, x):
            return self.down(self.gate(x) * self.up(x))

    x = nn.LayerNorm(6)(nn.Linear(4, 6)(torch.randn(3, 4)))
    return Block(6, 20)(x)


def frames_folded_into_the_batch():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.motion, self.still = nn.Conv3d(3, 6, 3), nn.Conv2d(6, 4, 7)

        def forward(self, clip):
            x = self.motion(clip)
            x = x.reshape(-1, 6, 7, 7)  # cause
            return self.still(x).flatten(1)

    return nn.CrossEntropyLoss()(Net()(torch.randn(5, 3, 4, 9, 9)), torch.zeros(5).long())


def gathered_along_a_missing_axis():
    table, index = torch.randn(3, 7), torch.zeros(3, 2).long()
    return table.gather(2, index)  # cause


def size_given_for_another_parameter():
    class Feed(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.up = nn.Linear(width, 4 * width)

        def forward(self, x):
            return self.up(x)

    class Block(nn.Module):
        def __init__(self, width, heads):
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.feed = Feed(heads)  # cause

        def forward(self, x):
            return self.feed(self.norm(x))

    return Block(12, 3)(nn.Linear(5, 12)(torch.randn(2, 7, 5)))


def size_returned_twice():
    class Patches(nn.Module):
        def forward(self, x):
            height, width = x.shape[2:]  # noqa: RUF059
            return x.flatten(2), height, height  # cause

    tokens, rows, columns = Patches()(torch.randn(5, 3, 4, 6))
    return tokens.reshape(5, 3, rows, columns)


def norm_without_weights_built_for_another_size():
    first = nn.Linear(5, 12)
    norm = nn.LayerNorm(9, elementwise_affine=False)  # cause
    return norm(first(torch.randn(3, 7, 5)))


def another_array_read():
    class Attend(nn.Module):
        def forward(self, x, context):
            queries = context * 0.5  # cause
            return (queries @ context.transpose(1, 2)).softmax(-1) @ context

    x, context = torch.randn(3, 7, 6), torch.randn(3, 9, 6)
    return x + Attend()(x.tanh(), context)


def view_of_a_part_across_axes():
    queries, _ = nn.Linear(5, 48)(torch.randn(3, 7, 5)).split(24, -1)
    shape = (*queries.shape[:-2], -1, 6)  # cause
    return queries.view(shape)


def one_sample_of_another_shape():
    class Pictures(Dataset):
        def __getitem__(self, index):
            pixels = torch.tensor([[[0.5] * (4 if index == 5 else 3)] * 6] * 6)  # cause
            return pixels.permute(2, 0, 1) * 2 - 1

    model = nn.Conv2d(3, 2, 3)
    for images in DataLoader(Pictures(), sampler=range(8)):
        model(images).sum().backward()


@pytest.mark.parametrize(
    "scenario",
    [
        waves_joined_along_time,
        parts_that_leave_a_gap,
        result_overwritten_unread,
        setting_kept_under_another_name,
        frames_folded_into_the_batch,
        gathered_along_a_missing_axis,
        one_sample_of_another_shape,
    ],
)
def test_the_clue_names_the_line(scenario):
    lines, start = inspect.getsourcelines(scenario)

    [finding] = report_on(scenario).findings

    assert finding.cause, [(one.span.line, one.why) for one in finding.suspects]
    assert "# cause" in lines[finding.cause.line - start]


@pytest.mark.parametrize(
    "scenario",
    [
        size_given_for_another_parameter,
        size_returned_twice,
        norm_without_weights_built_for_another_size,
        another_array_read,
        view_of_a_part_across_axes,
    ],
)
def test_the_line_is_among_the_first_suspects(scenario):
    lines, start = inspect.getsourcelines(scenario)

    [finding] = report_on(scenario).findings

    assert any("# cause" in lines[one.span.line - start] for one in finding.suspects[:3])


def test_the_lines_that_pass_a_wrong_dtype_on_are_suspects():
    def scenario():
        buckets = torch.rand(7) * 4
        buckets = buckets.clamp(max=3)
        return nn.Embedding(4, 6)(buckets)

    [finding] = report_on(scenario).findings

    first = scenario.__code__.co_firstlineno
    assert [one.span.line for one in finding.suspects] == [first + 2, first + 1]


def test_a_shape_that_python_cannot_unpack_gets_a_slice():
    def scenario():
        x = torch.randn(3, 4, 5).mean(1)
        _, _, _ = x.shape

    [finding] = report_on(scenario).findings

    first = scenario.__code__.co_firstlineno
    assert {first + 1, first + 2} <= {one.span.line for one in finding.suspects}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.ones(5),
        lambda x: x.transpose(0, -1),
        lambda x: torch.cat([x, x], 1),
        lambda x: torch.stack([x, x], -1),
        lambda x: x.sum(1, keepdim=True),
        lambda x: x.unsqueeze(-2),
        lambda x: x.reshape(-1, 10),
        lambda x: x.flatten(1),
        lambda x: x[1:, None, ..., 2],
        lambda x: x @ torch.ones(5, 2),
        lambda x: nn.functional.linear(x, torch.ones(7, 5)),
        lambda x: torch.einsum("abc,cd->dab", x, torch.ones(5, 2)),
    ],
)
@pytest.mark.parametrize("shape", [(6, 2, 5), (3, 4, 7)])
def test_a_supposed_shape_is_the_one_that_torch_gives(function, shape):
    x = torch.ones(3, 4, 5)
    with pytest.MonkeyPatch.context() as patch, nnvet.watch():
        ops, add = [], Record.add
        patch.setattr(Record, "add", lambda record, op: ops.append(op) or add(record, op))
        function(x)
    op = ops[-1]
    other = supposing(op, {op.inputs[0]: shape})
    try:
        real = tuple(function(torch.ones(shape)).shape)
    except RuntimeError:
        assert not fits(other, op)
    else:
        assert shapes_from(other, op) == [real]


def test_the_weights_that_a_step_is_given_are_not_taken_for_its_batch():
    def step(weights, x):
        return (x @ weights[0]).tanh() @ weights[1]

    def scenario():
        step([nn.Parameter(torch.ones(12, 32)), nn.Parameter(torch.ones(24, 4))], torch.ones(8, 12))

    [finding] = report_on(scenario).findings

    assert finding.suspects
    assert not any("batch" in one.why for one in finding.suspects)
