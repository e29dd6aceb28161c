"""`nnvet equivariance` in a process of its own: exit statuses, --against and --repro."""

import json

import pytest
from harness.launch import forked

MODEL = """\
import torch
from torch import nn
from layers import Activation

def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv1d(4, 4, 1, bias=False), Activation()), (torch.randn(5, 4, 3),)

def raising():
    raise ValueError("no checkpoint")

def model_only():
    return nn.Identity()

def wrong_size():
    return nn.Linear(2, 2), (torch.randn(5, 3),)

NEGATION = (lambda v: -v, lambda v: -v)
"""
LAYERS = """\
import torch

class Activation(torch.nn.Module):
    def forward(self, v):
        return {}
"""
VECTORS = "--group O3 --input vector --output vector"


@pytest.fixture
def nnvet(tmp_path):
    for version, body in (("old", "v.relu()"), ("new", "v * v.norm(dim=-1, keepdim=True)")):
        (tmp_path / version).mkdir()
        (tmp_path / version / "model.py").write_text(MODEL)
        (tmp_path / version / "layers.py").write_text(LAYERS.format(body))
    return lambda words: forked("nnvet", "equivariance", *words.split(), folder=tmp_path)


def test_report_goes_to_standard_output_and_sets_the_status(nnvet):
    broken, mended = (nnvet(f"{version}/model.py:build {VECTORS}") for version in ("old", "new"))

    assert (broken.status, mended.status) == (1, 0)
    assert "--> old/layers.py:5" in broken.stdout
    assert mended.stdout.rstrip().endswith("\nequivariant under O3")


def test_group_can_be_a_pair_of_functions_in_a_file(nnvet):
    result = nnvet("old/model.py:build --group old/model.py:NEGATION")

    assert result.status == 1 and "--> old/layers.py:5" in result.stdout


def test_old_and_new_each_use_their_own_helper_modules(nnvet, tmp_path):
    result = nnvet(f"new/model.py:build {VECTORS} --against old/model.py:build --json out.json")

    figures = json.loads((tmp_path / "out.json").read_text())["against"]
    assert result.status == 0, result.stderr
    assert figures["transforms"] == 100
    assert figures["new"] < 1e-12 < 0.1 < figures["old"]
    assert figures["improvement"] == pytest.approx(figures["old"] / figures["new"])


def test_repro_fails_on_the_smallest_layer_until_that_is_fixed(nnvet, tmp_path):
    nnvet(f"old/model.py:build {VECTORS} --repro bug")
    failing = forked("python", "bug/repro.py", folder=tmp_path)
    (tmp_path / "old/layers.py").write_text(LAYERS.format("v * v.norm()"))
    passing = forked("python", "bug/repro.py", folder=tmp_path)

    assert "get_submodule('1')" in (tmp_path / "bug/repro.py").read_text()
    assert "the inner products changed" in failing.stderr
    assert passing.status == 0, passing.stderr
    text = (tmp_path / "bug/report.txt").read_text()
    assert "torch 2." in text and "whole-range-of-transforms" in text


def test_repro_of_a_fault_in_no_single_layer_runs_the_whole_model(nnvet, tmp_path):
    nnvet("new/model.py:build --group E3 --input point --output vector --repro bug")

    assert "absolute-position" in forked("python", "bug/repro.py", folder=tmp_path).stderr


def test_repro_overwrites_nothing(nnvet, tmp_path):
    (tmp_path / "repro.py").write_text("mine")

    result = nnvet(f"old/model.py:build {VECTORS} --repro .")

    assert result.status == 2 and "already holds repro.py" in result.stderr
    assert (tmp_path / "repro.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (":build --group SU2 --input vector --output vector", "unknown group 'SU2'"),
        (":build --group O3 --input arrow --output vector", "unknown word 'arrow'"),
        (":build --group O3 --input vector vector", "1 input(s), but 2 input word(s)"),
        (":build --group O3 --input vector --output vector vector", "but 2 output word(s)"),
        (":build --group O3 --input 2x1o --output vector", "must have the size 6"),
        (":build --group O3 --input image --output vector", "O3 acts only on"),
        (":build --group permutation --input set:3 --output set:0", "too few axes"),
        (":build --group permutation --input set:0 --output set:1", "a set of 4, but no input"),
        (":build --group O3 --input invariant --output vector", "nothing to act on"),
        (":build --group O3 --input pos=point --output vector", "input 1.pos is not an array"),
        (f":raising {VECTORS}", "ValueError at new/model.py:10: no checkpoint"),
        (f":model_only {VECTORS}", "must return (model, args)"),
        (f":wrong_size {VECTORS}", "the model raised RuntimeError"),
        (f":absent {VECTORS}", "defines no absent"),
        (f":build-it {VECTORS}", "expected FILE.py:NAME"),
        (":build --group O3 --input any", "only an output may have it"),
        (f":build {VECTORS} --against gone.py:build", "there is no file gone.py"),
    ],
)
def test_wrong_description_is_refused_with_its_cause(nnvet, words, message):
    result = nnvet(f"new/model.py{words}")

    assert result.status == 2
    assert message in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr
