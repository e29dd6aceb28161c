"""The measures behind the probe "does it learn", and its assertion."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import nnvet
from nnvet.tools.probe.learning.reference import reference_skill
from nnvet.tools.probe.learning.search import is_cure
from nnvet.tools.probe.learning.skill import Targets, Task, mean_loss
from nnvet.tools.probe.learning.training import Progress


@pytest.mark.parametrize(
    ("targets", "output_size", "task"),
    [
        ([0, 2, 1], 9, Task.CLASSES),
        ([[1, 0], [0, 1]], 4, Task.CLASSES),
        ([[1, 1], [0, 1]], 4, Task.TAGS),
        ([0, 1, 1], 3, Task.TAGS),
        ([0.5, -1, 2], 3, Task.VALUES),
    ],
)
def test_the_task_follows_from_the_targets(targets, output_size, task):
    assert Targets.of(np.array(targets), output_size).task is task


def test_skill_is_the_share_of_a_constant_guess_error_that_is_gone():
    values = Targets.of(np.array([1.0, 3.0]), 2)
    assert values.skill(np.array([2.0, 2.0]), False) == 0
    assert values.skill(np.array([1.5, 2.5]), False) == 0.75
    assert values.skill(np.array([np.nan, 3.0]), False) == -math.inf
    classes = Targets.of(np.array([0, 1, -100]), 6)
    assert classes.skill(np.zeros((3, 2)), True) == 0
    assert classes.skill(np.array([[1, 0], [0, 1], [5, 0]]), True) == 1


def test_losses_agree_with_pytorch():
    torch.manual_seed(0)
    scores, labels, tags = torch.randn(9, 4), torch.randint(4, (9,)), torch.rand(9, 4).round()
    losses = {
        "cross_entropy": (nn.functional.cross_entropy, labels),
        "binary_cross_entropy": (nn.functional.binary_cross_entropy_with_logits, tags),
        "huber": (nn.functional.huber_loss, tags),
    }
    for kind, (function, targets) in losses.items():
        own = mean_loss(kind, targets.numpy(), scores.numpy(), "logits")
        assert own == pytest.approx(function(scores, targets).item(), rel=1e-5)
    assert mean_loss("cross_entropy", np.arange(4), None, "") == pytest.approx(math.log(4))


def test_the_simple_learner_finds_patterns_and_none_in_noise():
    rng = np.random.default_rng(0)
    x, tokens = rng.normal(size=(300, 3)), rng.integers(0, 10, (300, 5))
    assert reference_skill(1000 + x, Targets.of(x[:, 0] * x[:, 1], 300)) > 0.5
    assert reference_skill(tokens, Targets.of(tokens[:, 2] % 3, 900)) > 0.5
    for count in (24, 50, 100, 300) * 10:
        labels = rng.integers(0, 2, count)
        twice = np.tile(x[:count], (2, 1)), Targets.of(np.tile(labels, 2), 4 * count)
        assert reference_skill(*twice) == 0


@pytest.mark.parametrize(
    ("before", "after", "reference", "samples", "epochs", "cures"),
    [
        (0.0, 0.4, 0.3, 500, 10, True),
        (0.3, 0.6, 0.6, 500, 10, False),  # only somewhat better
        (0.0, 0.9, 0.0, 64, 40, False),  # by heart
        (0.0, 0.9, 0.0, 4, 1000, True),  # XOR
    ],
)
def test_what_counts_as_a_cure(before, after, reference, samples, epochs, cures):
    runs = (
        Progress(one, 99, {}, True, False, samples, epochs, reference) for one in (before, after)
    )
    assert is_cure(*runs) == cures


def fit_one_batch(rate, *last):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1), *last)
    optimizer = torch.optim.Adam(net.parameters(), rate)

    def step(x, y):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()

    nnvet.assert_learns(net, torch.randn(8, 4), torch.randn(8, 1) - 2, step, steps=100)


def test_assert_learns():
    fit_one_batch(0.03)
    with pytest.raises(AssertionError, match="did not change its outputs"):
        fit_one_batch(0)
    with pytest.raises(AssertionError, match="every sample the same output"):
        fit_one_batch(0.03, nn.ReLU())


def test_assert_learns_names_what_is_missing():
    net, x = nn.Linear(4, 1), torch.randn(8, 4)
    with pytest.raises(nnvet.InputError, match="give `step`"):
        nnvet.assert_learns(net, x, x[:, 0])
    with pytest.raises(nnvet.InputError, match=r"outputs of shape \(8, 1\)"):
        nnvet.assert_learns(net, x, x, print)
