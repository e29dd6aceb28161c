"""What watching costs, as a Markdown table.

Runs taken in turns differ by 8% on a shared machine. So the plain script and its rivals run at
once, on one core where the system allows it, and their CPU times are compared. On a GPU they take
turns, and their wall times are compared.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from operator import sub, truediv
from pathlib import Path
from statistics import median

import nnvet

WORKLOADS = Path(__file__).resolve().with_name("workloads")
ROUNDS = 3  # two plain runs can differ by several percent, by where their memory happens to lie
MOST_CORES = 4  # one for each workload; more would compete for the memory's bandwidth
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "HF_HUB_OFFLINE": "1",
    # Rivals share the card, and JAX and TensorFlow would each take most of its memory.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}


@dataclass(frozen=True)
class Workload:
    title: str
    command: str
    needs: str = "torch"
    has_anomaly_mode: bool = False

    @property
    def missing(self) -> list[str]:
        return [name for name in self.needs.split() if find_spec(name) is None]


_GPT2 = "torch transformers"
ALL = {
    "gpt2": Workload("GPT-2, 4 layers", "gpt2.py", _GPT2, True),
    "mlp": Workload("small MLP", "mlp.py", "torch", True),
    "epochs": Workload("the same, with a loader, clipping, a schedule and a metric", "epochs.py"),
    "gan": Workload("small GAN", "gan.py"),
    "lengths": Workload("small GPT-2, a new length each step", "gpt2.py lengths", _GPT2, True),
    "generate": Workload("small GPT-2, `generate`", "generate.py", _GPT2),
    "sampling": Workload("sampling from a GRU", "sampling.py"),
    "reinforce": Workload("REINFORCE", "reinforce.py"),
    "simulation": Workload("a simulation with no modules", "simulation.py"),
    "jax": Workload("jitted JAX step", "jitted.py", "jax optax"),
    **{
        f"keras-{name}": Workload(f"Keras fit on {name}", f"fit.py {name}", f"keras {name}")
        for name in ("jax", "tensorflow", "torch")
    },
}


def measure(workload: Workload, device: str, with_anomaly: bool) -> list[dict[str, float]]:
    """The figures of the plain run, the watched one and, if asked, detect_anomaly's."""
    name, *arguments = workload.command.split()
    script = [str(WORKLOADS / name), *arguments]
    commands = [script, ["-m", "nnvet", "run", "--fail-on", "warning", *script]]
    if with_anomaly:
        commands.append([*script, "anomaly"])
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            subprocess.Popen(
                [sys.executable, *command],
                cwd=folder,
                env=os.environ | ENVIRONMENT | {"DEVICE": device},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            for command in commands
        ]
        for run in runs:
            run.stdout.readline()  # it has warmed up
        for run in runs:
            run.stdin.close()
            if device != "cpu":
                run.wait()
        outputs = [run.stdout.read() for run in runs]
        statuses = [run.wait() for run in runs]
    if any(statuses):
        raise ChildProcessError
    return [json.loads(output) for output in outputs]


def row(workload: Workload, device: str, rounds: int) -> str:
    if workload.missing:
        return f"| {workload.title} | not run: needs {' and '.join(workload.missing)} |"
    # detect_anomaly costs far more than the noise, so one round tells.
    anomaly = workload.has_anomaly_mode
    try:
        figures = [measure(workload, device, anomaly and not n) for n in range(rounds)]
    except ChildProcessError:
        return f"| {workload.title} | FAILED |"

    def versus_plain(compare: Callable[[float, float], float], key: str) -> float:
        return median(compare(runs[1][key], runs[0][key]) for runs in figures)

    cells = [
        workload.title,
        f"{median(runs[0]['step_s'] for runs in figures) * 1000:.1f} ms",
        f"{versus_plain(truediv, 'step_s'):.2f}x",
        f"{figures[0][2]['step_s'] / figures[0][0]['step_s']:.2f}x" if anomaly else "",
        f"{versus_plain(sub, 'start_s'):+.2f} s",
        f"{versus_plain(sub, 'warm_up_s'):+.2f} s",
        f"{versus_plain(truediv, 'peak') - 1:+.1%}",
    ]
    return f"| {' | '.join(cells)} |"


def workers(device: str) -> ThreadPoolExecutor:
    """Each thread keeps to a core of its own, and so do the processes that it starts."""
    if device != "cpu" or not hasattr(os, "sched_setaffinity"):
        return ThreadPoolExecutor(1)
    cores = sorted(os.sched_getaffinity(0))[-MOST_CORES:]
    return ThreadPoolExecutor(len(cores), "core", lambda: os.sched_setaffinity(0, {cores.pop()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(ALL))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(ALL):
        parser.error(f"no workload {', '.join(sorted(unknown))}; there are {', '.join(ALL)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    # As pip does for a release. An editable install may be compiled anew at every start.
    compileall.compile_dir(Path(nnvet.__file__).parent, quiet=1)
    print("| workload | plain step | nnvet | detect_anomaly | start-up | warm-up | peak memory |")
    print("|---" * 7 + "|")
    chosen, has_failed = [ALL[name] for name in options.workloads or ALL], False
    with workers(options.device) as pool:
        for line in pool.map(partial(row, device=options.device, rounds=options.rounds), chosen):
            print(line, flush=True)
            has_failed |= "FAILED" in line
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
