"""The plugin, as a project's own pytest loads it."""

from xml.etree import ElementTree

import pytest
from harness.launch import forked, fresh

MODEL = """\
from torch import nn


def build():
    return nn.Sequential(
        nn.Linear(4, 8),
        nn.Linear(6, 1),
    )


def loss_of(prediction, target):
    return ((prediction - target) ** 2).mean()
"""
WRONG_LAYER, BROADCAST = "model.py:7", "model.py:12"

SUITE = """\
import unittest

import pytest
import torch
from model import build, loss_of
from torch import nn

SHARED = build()


def train(target):
    loss_of(nn.Linear(4, 1)(torch.randn(16, 4)), target).backward()


@pytest.fixture
def crashing():
    build()(torch.randn(5, 4))


def test_silent():
    train(torch.randn(16))


def test_healthy():
    train(torch.randn(16, 1))


def test_crash():
    build()(torch.randn(5, 4))


def test_shared_model():
    SHARED(torch.randn(5, 4))


def test_fixture(crashing):
    pass


def test_expected_error():
    with pytest.raises(RuntimeError):
        SHARED(torch.randn(5, 4))


def test_assertion():
    assert torch.ones(2).sum() == 3


def test_assertion_after_a_fault():
    train(torch.randn(16))
    assert torch.ones(2).sum() == 3


def test_after_a_subtest(subtests):
    with subtests.test():
        pass
    train(torch.randn(16))


@pytest.mark.xfail(reason="known")
def test_known():
    train(torch.randn(16))


def test_skipped():
    train(torch.randn(16))
    pytest.skip("later")


@pytest.mark.nnvet_ignore("silent-broadcast")
def test_ignored():
    train(torch.randn(16))


@pytest.mark.nnvet_ignore("divergence")
def test_other_code_ignored():
    train(torch.randn(16))


@pytest.mark.nnvet_ignore
def test_unwatched():
    train(torch.randn(16))
    assert not torch.overrides.has_torch_function((torch.ones(1),))


class TestOldStyle(unittest.TestCase):
    def test_unittest_crash(self):
        build()(torch.randn(5, 4))

    def test_unittest_silent(self):
        train(torch.randn(16))
"""
FAIL_ANYWAY = {
    "test_crash",
    "test_shared_model",
    "test_fixture",
    "test_assertion",
    "test_assertion_after_a_fault",
    "test_unittest_crash",
}
SILENT = ["test_silent", "test_after_a_subtest", "test_other_code_ignored", "test_unittest_silent"]
LAUNCHER = """\
import sys

import pytest

status = pytest.main(["--junitxml=results.xml", "--strict-markers", *sys.argv[1:]])
print("loaded:", *sorted(name for name in sys.modules if name.startswith("nnvet")))
sys.exit(status)
"""


def run_suite(folder, *flags, launch=forked):
    for name, text in {"model.py": MODEL, "test_suite.py": SUITE, "launch.py": LAUNCHER}.items():
        (folder / name).write_text(text)
    return launch("python", "launch.py", *flags, folder=folder)


def failures_in(folder):
    """The text of each failure, by the name of its test."""
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {
        case.get("name"): part.text
        for case in cases
        for part in case
        if part.tag in ("failure", "error")
    }


@pytest.fixture(
    scope="module",
    params=[
        pytest.param([], id="serial"),
        pytest.param(["-n2"], id="xdist", marks=pytest.mark.slow),
    ],
)
def watched(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    result = run_suite(folder, "--nnvet", *request.param)
    return result, failures_in(folder)


def test_without_the_option_nothing_is_loaded_or_changed(tmp_path):
    result = run_suite(tmp_path, launch=fresh)  # a fork has nnvet loaded already

    assert set(failures_in(tmp_path)) == FAIL_ANYWAY
    assert result.stdout.endswith("loaded: nnvet nnvet.pytest_plugin\n")
    assert "nnvet:" not in result.stdout


def test_findings_fail_tests_and_crashes_are_diagnosed(watched):
    result, failures = watched

    assert set(failures) == FAIL_ANYWAY | set(SILENT), result.stdout
    for name in SILENT:
        assert failures[name].startswith(f"{BROADCAST}: silent-broadcast")
        assert "fix: " in failures[name]
    for name in ("test_crash", "test_shared_model", "test_fixture", "test_unittest_crash"):
        assert "RuntimeError: mat1 and mat2" in failures[name]
        assert f"--> {WRONG_LAYER}" in failures[name]
        assert "nnvet/adapters" not in failures[name]
    assert f"--> {BROADCAST}" in failures["test_assertion_after_a_fault"]
    assert "- nnvet -" not in failures["test_assertion"]
    assert f"test_silent - Failed: {BROADCAST}: silent-broadcast" in result.stdout
    assert "nnvet: watched 13 tests" in result.stdout
    assert "1 xfailed" in result.stdout
    assert result.status == 1


def test_the_projects_ignore_list_holds(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.nnvet]\nignore = ["silent-broadcast"]\n')

    assert run_suite(tmp_path, "--nnvet", "-k", "silent").status == 0


def test_a_wrong_setting_is_a_usage_error(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.nnvet]\nignore = 3\n")

    result = run_suite(tmp_path, "--nnvet")

    assert result.status == pytest.ExitCode.USAGE_ERROR
    assert "tool.nnvet.ignore must be a list of strings" in result.stderr
