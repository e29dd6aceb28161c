"""`assert_sound_data` fails on each fault of the data, and passes its twin."""

import numpy as np
import pytest

import nnvet

rng = np.random.default_rng(0)
X = rng.normal(2, 3, size=(400, 8))
Y = (X[:, 0] + rng.normal(size=400) > 2).astype(int)
NOISE = rng.normal(size=X.shape)
SERIES = np.sin(np.arange(415) / 7) + 0.1 * rng.normal(size=415)
WINDOWS = np.lib.stride_tricks.sliding_window_view(SERIES, 16)
IS_REAL = np.arange(10) < rng.integers(3, 11, size=(64, 1))
TOKENS = rng.integers(1, 30, size=(64, 10)) * IS_REAL


def scaled(rows, like):
    return (rows - like.mean(0)) / like.std(0)


def splits(trained, tested):
    return {"inputs": trained, "evaluation": tested}


def pairs(inputs, targets):
    return {"inputs": inputs, "targets": targets}


TRAINED = scaled(X[:300], X[:300])
SOUND = splits(TRAINED, scaled(X[300:], X[:300]))
CASES = [
    ("shared-rows.*50 of 150", splits(X[:300], X[250:]), SOUND),
    ("shared-rows.*noise", splits(X, X[:99] + 0.02 * NOISE[:99]), SOUND),
    (
        "shared-rows.*half",
        splits(WINDOWS[::2], WINDOWS[1::2]),
        splits(WINDOWS[:300], WINDOWS[300:]),
    ),
    ("target-in-input.*column 8", pairs(np.c_[X, 3 * Y - 1], Y), pairs(X, Y)),
    ("target-in-input.*last step", pairs(WINDOWS, WINDOWS[:, -1]), pairs(WINDOWS, WINDOWS)),
    ("padding-in-labels", pairs(TOKENS, TOKENS), pairs(TOKENS, np.where(IS_REAL, TOKENS, -100))),
    ("split-scaling.*their own", splits(TRAINED, scaled(X[300:], X[300:])), SOUND),
    ("split-scaling.*another scale", splits(TRAINED, X[300:]), SOUND),
    ("noise-drawn-twice", pairs(X + NOISE[::-1], NOISE), pairs(X + NOISE, NOISE)),
]


@pytest.mark.parametrize(("words", "faulty", "healthy"), CASES, ids=[case[0] for case in CASES])
def test_fault_and_twin(words, faulty, healthy):
    with pytest.raises(AssertionError, match=f"(?s){words}"):
        nnvet.assert_sound_data(**faulty)
    nnvet.assert_sound_data(**healthy)


def test_few_possible_rows_may_repeat():
    bits = rng.integers(2, size=(400, 5))
    nnvet.assert_sound_data(bits[:300].tolist(), evaluation=bits[300:])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"inputs": X}, "nothing to check"),
        (pairs(X, Y[1:]), "400 rows of inputs, but 399"),
        (pairs([[1, 2], [3]], [0, 1]), "`inputs` has to be rows of numbers"),
        (splits(X, X[:, 1:]), r"shape \(8,\), others \(7,\)"),
    ],
)
def test_bad_input_is_refused(given, words):
    with pytest.raises(nnvet.InputError, match=words):
        nnvet.assert_sound_data(**given)
