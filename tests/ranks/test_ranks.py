"""Sharded models, and ranks that stop agreeing. Each cause is marked with its case's name."""

from pathlib import Path

import pytest
from harness.cases import internal_failures, plain, watched

pytestmark = pytest.mark.slow

SHARDED, PARTING = (Path(__file__).with_name(f"{n}.py").read_text() for n in ("sharded", "parting"))


def marked(source, name):
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"# {name}")]


def first_finding(source, name, folder, env, *flags):
    result, report = watched(source, folder, *flags, env=env)

    assert not internal_failures(report)
    assert report["findings"], result.stderr
    assert (report["findings"][0]["cause"] or {}).get("line") in marked(source, name), result.stderr
    return result, report["findings"][0]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        *[(kind, fault) for kind in ("fsdp", "tensor") for fault in ("value", "gradient")],
        ("fsdp half checkpoint", "gradient"),
        ("fsdp wide", "value"),
    ],
)
def test_nan_has_its_rank_step_and_line_and_no_collective_is_added(kind, fault, tmp_path):
    env = {"KIND": kind, "FAULT": fault}
    result, finding = first_finding(SHARDED, fault, tmp_path, env)

    assert (finding["evidence"]["ranks"], finding["evidence"]["step"]) == ([1], 5)
    assert finding["evidence"].get("stood_in", False) is ("wide" in kind)
    assert result.stdout == plain(SHARDED, tmp_path, env).stdout


@pytest.mark.parametrize("kind", ["fsdp", "tensor"])
@pytest.mark.parametrize("fault", ["crash", "update"])
def test_other_faults_of_a_sharded_model_are_located(kind, fault, tmp_path):
    _, finding = first_finding(SHARDED, fault, tmp_path, {"KIND": kind, "FAULT": fault})

    assert 1 in finding["evidence"]["ranks"]


@pytest.mark.parametrize("kind", ["fsdp checkpoint", "tensor"])
def test_job_that_skips_a_bad_step_is_quiet_and_unchanged(kind, tmp_path):
    env = {"KIND": kind, "FAULT": "skipped"}
    result, report = watched(SHARDED, tmp_path, env=env)

    assert (result.status, report["findings"], internal_failures(report)) == (0, [], [])
    assert result.stdout == plain(SHARDED, tmp_path, env).stdout != ""


@pytest.mark.parametrize(
    "case",
    [
        "logs_alone",
        "same_size",
        "evaluates",
        "skips",
        "uneven",
        "stops_early",
        "other_size",
        "other_group",
    ],
)
def test_line_at_which_the_ranks_part_is_told_at_once(case, tmp_path):
    """Most of these would hang for half an hour, if nnvet were not asked to stop them."""
    result, finding = first_finding(PARTING, case, tmp_path, {"CASE": case}, "--stop-on", "error")

    assert finding["code"] == "collective-mismatch"
    assert "cannot explain" not in result.stderr
    assert "the ranks have parted" in result.stderr.splitlines()[0]


def test_ranks_that_are_slow_or_join_are_left_in_peace(tmp_path):
    result, report = watched(PARTING, tmp_path, env={"CASE": "healthy", "TMPDIR": str(tmp_path)})

    assert (result.status, result.stderr, report["findings"]) == (0, "", [])
    assert not list(tmp_path.glob("nnvet-*"))
