"""The words and the measures, against e3nn's own matrices and the laws of a group."""

from itertools import islice

import numpy as np
import pytest
import torch
from e3nn import o3
from hypothesis import given, settings
from hypothesis import strategies as st

from nnvet.tools.equivariance.symmetry.groups import GROUPS, Family, Scene, Transform, rotation
from nnvet.tools.equivariance.symmetry.measures import unsoundness
from nnvet.tools.equivariance.symmetry.words import Word

SCENE = Scene(1.0, (4, 4), {})
seeds = st.integers(0, 2**32)
quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def members(group, random):
    samplers = GROUPS[group].samplers.values()
    return [one for sampler in samplers for one in islice(sampler(random, SCENE), 3)]


@pytest.mark.parametrize("text", ["2x0e+1x0o", "1x1o+2x1e", "1x2e+1x3o+1x4o"])
def test_irreps_move_as_in_e3nn(text):
    random, irreps = np.random.default_rng(0), o3.Irreps(text)
    features = random.normal(size=(5, irreps.dim))

    for transform in members("O3", random):
        matrix = irreps.D_from_matrix(torch.tensor(transform.matrix)).numpy()
        moved = Word.parse(text).act(transform, features)
        assert moved == pytest.approx(features @ matrix.T, abs=1e-5)


@quick
@given(seeds, st.sampled_from(["vector", "pseudovector", "image", "1x1e"]))
def test_acting_twice_is_acting_by_the_product(seed, text):
    random, word = np.random.default_rng(seed), Word.parse(text)
    first, second = random.choice(members("D4", random), 2)
    product = Transform(Family.MIRROR, "", second.matrix @ first.matrix)
    array = random.normal(size=(4, 3))

    twice = word.act(second, word.act(first, array))

    assert twice == pytest.approx(word.act(product, array))


@quick
@given(seeds)
def test_any_orthogonal_action_is_sound_and_a_relu_after_it_is_not(seed):
    random = np.random.default_rng(seed)
    action = np.linalg.qr(random.normal(size=(12, 12))).Q
    pair = random.normal(size=(2, 12))
    runs, turn = [*pair, *(pair @ action)], rotation(np.ones(3), 40)

    assert unsoundness(runs, turn) < 1e-12
    assert unsoundness([run.clip(0) for run in runs], turn) > 1e-3
