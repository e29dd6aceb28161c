"""JAX in several processes, each started by hand. Each cause is marked with its fault's name."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.cases import internal_failures
from harness.launch import fresh

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).with_name("jax_ranks.py").read_text()
WATCHED = ("nnvet", "run", "--json", "report.json")


def job(command, kind, fault, folder):
    (folder / "script.py").write_text(SOURCE)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def start(rank):
        env = {"KIND": kind, "FAULT": fault}
        return fresh(*command, "script.py", rank, port, folder=folder, env=env)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(start, (0, 1)))


def only_finding(folder):
    report = json.loads((folder / "report.json").read_text())
    assert (report["outcome"], internal_failures(report)) == ("completed", [])
    [finding] = report["findings"]
    return finding


def losses(results):
    return [result.printed for result in results]


@pytest.mark.parametrize(("kind", "fault"), [("map donated", "value"), ("pmap", "gradient")])
def test_nan_has_its_rank_step_and_line(kind, fault, tmp_path):
    """A collective of nnvet's own would hang the job or spoil its numbers."""
    results = job(WATCHED, kind, fault, tmp_path)

    finding = only_finding(tmp_path)
    assert SOURCE.splitlines()[finding["cause"]["line"] - 1].endswith(f"# {fault}")
    assert [finding["evidence"][key] for key in ("ranks", "step", "spread_to")] == [[1], 5, [0]]
    assert sorted(result.status for result in results) == [0, 1]
    if "donated" in kind:
        assert losses(results) == losses(job(["python"], kind, fault, tmp_path))


def test_line_that_only_a_stand_in_spoils_is_not_blamed(tmp_path):
    job(WATCHED, "pairs", "gradient", tmp_path)

    finding = only_finding(tmp_path)
    assert (finding["cause"], finding["evidence"]["ranks"]) == (None, [1])
