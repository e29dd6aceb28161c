"""Ranks that PyTorch's launcher starts give one report between them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.launch import fresh

pytestmark = pytest.mark.slow

JOB = """
import os, signal, sys, torch
import torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(12):
    x = torch.rand(4, 3)
    if (rank, step) == (1, 7) and "nan" in sys.argv:
        x[0] = 0
    if (rank, step) == (1, 9) and "die" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
    loss = model(x).square().sqrt().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
del model  # gloo can deadlock if a DDP model outlives its group
dist.destroy_process_group()
"""


def launch(folder, *arguments):
    (folder / "train.py").write_text(JOB)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    launcher += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = ["-m", "nnvet", "run", "--json", "report.json", "train.py", *arguments]
    result = fresh("python", *launcher, *command, folder=folder)
    return result, json.loads((folder / "report.json").read_text())


def test_healthy_job_is_quiet(tmp_path):
    result, report = launch(tmp_path)

    assert (result.status, report["findings"]) == (0, []), result.stderr
    assert not [check for check in report["checks"] if check["status"] != "passed"]
    assert report["outcome"] == "completed"


def test_rank_that_went_wrong_first_is_named_once(tmp_path):
    result, report = launch(tmp_path, "nan")

    [finding] = report["findings"]
    assert finding["message"].startswith("rank 1: ")
    assert (finding["cause"]["line"], finding["evidence"]["spread_to"]) == (15, [0])
    assert result.stderr.count("error[non-finite-gradient]") == 1
    assert result.status != 0


def test_dead_rank_leaves_what_it_had_found(tmp_path):
    _, report = launch(tmp_path, "nan", "die")

    assert report["findings"][0]["message"].startswith("rank 1: ")
    gaps = [check["name"] for check in report["checks"] if check["status"] == "not checked"]
    assert "rank 1" in gaps
    assert report["outcome"] != "completed"


def test_rank_replaces_an_older_report_at_once_and_the_last_one_out_completes_it(tmp_path):
    (tmp_path / "train.py").write_text("import json; print(json.load(open('r.json'))['outcome'])")
    (tmp_path / "r.json").write_text(
        '{"schema": 1, "findings": [], "checks": [], "outcome": "completed"}'
    )
    job = {"WORLD_SIZE": "2", "TMPDIR": str(tmp_path)}
    outcomes = []

    for rank in "01":
        words = ["run", "--json", "r.json", "train.py"]
        result = fresh("nnvet", *words, folder=tmp_path, env={**job, "RANK": rank})
        outcomes += [
            result.stdout.strip(),
            json.loads((tmp_path / "r.json").read_text())["outcome"],
        ]

    assert outcomes == ["running", "running", "running", "completed"]


def test_tasks_of_srun_that_join_each_other_give_one_report(tmp_path):
    start = """dist.init_process_group(
        "gloo", f"file://{__file__}.store", rank=int(os.environ["SLURM_PROCID"]), world_size=2)"""
    source = JOB.replace('dist.init_process_group("gloo")', start.replace("\n", ""))
    (tmp_path / "train.py").write_text(source)
    step = {"SLURM_NTASKS": "2", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "TMPDIR": str(tmp_path)}

    def task(rank):
        words = ["run", "--json", "report.json", "train.py", "nan"]
        return fresh("nnvet", *words, folder=tmp_path, env={**step, "SLURM_PROCID": rank})

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(task, "01"))

    report = json.loads((tmp_path / "report.json").read_text())
    [finding] = report["findings"]
    assert (finding["cause"]["line"], finding["evidence"]["ranks"]) == (15, [1])
    assert report["outcome"] == "completed"
    assert "".join(result.stderr for result in results).count("error[non-finite-gradient]") == 1
