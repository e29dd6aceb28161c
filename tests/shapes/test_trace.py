import sys

import pytest
import torch
import torch.nn.functional as F
from harness.cases import plain, watched
from harness.launch import forked, fresh
from torch import nn

import nnvet

SCRIPT = """\
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), nn.Dropout(), nn.Linear(6, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(5):
    loss = model(torch.randn(8, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 2, stride=2)
        self.blocks = nn.ModuleList(nn.Conv2d(4, 4, 1) for _ in range(3))

    def forward(self, images, extras):
        maps = self.stem(images) + extras["shift"]
        for block in self.blocks:
            maps = block(maps)
        return maps


def guided(model, x, shift):
    return model(torch.cat([x, x]), {"shift": shift}).chunk(2)[0]


def sample(steps=5, shifts=1):
    model = Net()
    for _ in range(steps):
        guided(model, torch.randn(2, 3, 8, 8), torch.zeros(shifts, 1, 1, 1))


def lines_of(report):
    return report.figures[0].lines


def test_tree_names_shapes_folds_repeats_and_marks_changes():
    with nnvet.trace(name="guided") as report:
        sample()

    assert lines_of(report) == [
        "guided(x=(2, 3, 8, 8), shift=(1, 1, 1, 1)) -> (2, 4, 4, 4)  x5  [resolution 8x8 -> 4x4]",
        "  model: Net(images=(4, 3, 8, 8), extras['shift']=(1, 1, 1, 1)) -> (4, 4, 4, 4)"
        "  [batch 2 -> 4 on the way in]  [resolution 8x8 -> 4x4]",
        "    stem: Conv2d(input=(4, 3, 8, 8)) -> (4, 4, 4, 4)  [resolution 8x8 -> 4x4]",
        "    blocks.0 to 2: Conv2d(input=(4, 4, 4, 4)) -> (4, 4, 4, 4)  x3",
    ]
    assert sys.getprofile() is None


def test_tree_reaches_the_crash_and_the_finding_follows():
    with pytest.raises(RuntimeError), nnvet.trace() as report:
        sample(shifts=2)

    assert ["-> raised" in line for line in lines_of(report)] == [True, True, True, False]
    assert [finding.code for finding in report.findings] == ["partial-batch-expansion"]


@pytest.mark.parametrize(
    ("limits", "starts"),
    [
        ({"depth": 2}, ["sample(", "guided("]),
        ({"name": "blocks.*"}, ["blocks.0 to 2"]),
        ({"name": ["Net", "stem"], "depth": 1}, ["model: Net"]),
    ],
)
def test_limits(limits, starts):
    with nnvet.trace(**limits) as report:
        sample()

    lines = [line.strip() for line in lines_of(report)]
    assert len(lines) == len(starts)
    assert all(map(str.startswith, lines, starts))


def test_unknown_name_is_not_checked():
    with nnvet.trace(name="decoder") as report:
        sample(steps=1)

    assert [check.status for check in report.checks if check.name == "trace"] == ["not checked"]


def test_growing_sequence_does_not_grow_the_tree():
    def longer(tokens):
        return F.pad(tokens, (0, 1))

    with nnvet.trace() as report:
        tokens = torch.zeros(2, 1)
        for _ in range(50):
            tokens = longer(tokens)

    assert lines_of(report)[3:] == [
        "... 46 calls with other shapes",
        "longer(tokens=(2, 50)) -> (2, 51)",
    ]


def test_command_leaves_the_script_alone_and_writes_the_shapes(tmp_path):
    result, report = watched(SCRIPT, tmp_path, "--depth", "1", command="trace")

    assert (result.status, result.stdout) == (0, plain(SCRIPT, tmp_path).stdout)
    assert "model: Sequential(input=(8, 4)) -> (8, 1)  x5" in result.stderr
    assert report["shapes"] == {
        "model": [{"inputs": {"input": [8, 4]}, "outputs": {"output": [8, 1]}}]
    }


def test_command_refuses_a_depth_of_zero_before_the_script_starts(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    result = forked("nnvet", "trace", "--depth", "0", "script.py", folder=tmp_path)

    assert (result.status, result.stdout) == (2, "")
    assert "depth" in result.stderr


def test_demo_finds_its_fault_and_leaves_nothing_behind(tmp_path):
    result = fresh("nnvet", "demo", folder=tmp_path)

    assert result.status == 0, result.stdout + result.stderr
    assert "doubled for x, t and prompt, but not for frame and mask" in result.stdout
    assert list(tmp_path.iterdir()) == []


class Wrapper(nn.Module):
    """Around a library's model whose layers all differ, so that no two fold into one line."""

    def __init__(self, last_width):
        super().__init__()
        layers = [nn.Linear(width, width + 1) for width in range(2, 52)]
        self.body = nn.Sequential(nn.Sequential(*layers, nn.Linear(last_width, 3)))
        self.head = nn.Linear(3, 1)

    def forward(self, x):
        return self.head(self.body(x))


def test_long_tree_shows_the_users_components_and_folds_a_librarys():
    with nnvet.trace() as report:
        Wrapper(52)(torch.zeros(5, 2))

    assert lines_of(report)[:-1] == [
        "Wrapper(x=(5, 2)) -> (5, 1)",
        "  body: Sequential(input=(5, 2)) -> (5, 3)",
        "    0: Sequential(input=(5, 2)) -> (5, 3)  (51 calls inside)",
        "  head: Linear(input=(5, 3)) -> (5, 1)",
    ]
    assert len(report.extras["shapes"]) == 55


@pytest.mark.parametrize("limits", [{}, {"depth": 1}, {"name": "body.0.3"}])
def test_path_to_the_crash_is_always_shown(limits):
    with pytest.raises(RuntimeError), nnvet.trace(**limits) as report:
        Wrapper(7)(torch.zeros(5, 2))

    raised = [line.strip() for line in lines_of(report) if "-> raised" in line]
    assert len(lines_of(report)) < 8
    assert len(raised) == 4
    assert raised[-1] == "50: Linear(input=(5, 52)) -> raised"
