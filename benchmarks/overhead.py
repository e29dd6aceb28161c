"""What watching costs: `python benchmarks/overhead.py [WORKLOAD ...]` prints a Markdown table.

Runs taken in turns differ by 8% on a shared machine. So the plain script and its rivals run at
once, on one core where the system allows it, and their CPU times are compared.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from operator import sub, truediv
from pathlib import Path
from statistics import median

import nnvet

WORKLOADS = Path(__file__).resolve().with_name("workloads")
ROUNDS = 3  # two plain runs can differ by several percent, by where their memory happens to lie
ONE_THREAD = {"OMP_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "HF_HUB_OFFLINE": "1"}


@dataclass(frozen=True)
class Workload:
    title: str
    script: str
    arguments: tuple[str, ...] = ()
    is_torch: bool = True


ALL = {
    "gpt2": Workload("GPT-2, 4 layers", "gpt2.py"),
    "mlp": Workload("small MLP", "mlp.py"),
    "lengths": Workload("small GPT-2, a new length each step", "gpt2.py", ("lengths",)),
    "jax": Workload("jitted JAX step", "jitted.py", is_torch=False),
    **{
        f"keras-{backend}": Workload(f"Keras fit on {backend}", "fit.py", (backend,), False)
        for backend in ("jax", "tensorflow", "torch")
    },
}


def measure(workload: Workload) -> list[dict[str, float]]:
    """The figures of the plain run, the watched one and, for PyTorch, detect_anomaly's."""
    script = [str(WORKLOADS / workload.script), *workload.arguments]
    commands = [script, ["-m", "nnvet", "run", "--fail-on", "warning", *script]]
    if workload.is_torch:
        commands.append([*script, "anomaly"])
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            subprocess.Popen(
                [sys.executable, *command],
                cwd=folder,
                env=os.environ | ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            for command in commands
        ]
        for run in runs:
            run.stdout.readline()  # it has warmed up
        for run in runs:
            run.stdin.close()
        outputs = [run.stdout.read() for run in runs]
        statuses = [run.wait() for run in runs]
    if any(statuses):
        sys.exit(f"a run of {workload.title} failed")
    return [json.loads(output) for output in outputs]


def row(workload: Workload) -> str:
    rounds = [measure(workload) for _ in range(ROUNDS)]

    def versus_plain(compare: Callable[[float, float], float], key: str, run: int = 1) -> float:
        return median(compare(runs[run][key], runs[0][key]) for runs in rounds)

    cells = [
        workload.title,
        f"{median(runs[0]['step_s'] for runs in rounds) * 1000:.1f} ms",
        f"{versus_plain(truediv, 'step_s'):.2f}x",
        f"{versus_plain(truediv, 'step_s', run=2):.2f}x" if workload.is_torch else "",
        f"{versus_plain(sub, 'start_s'):+.2f} s",
        f"{versus_plain(sub, 'warm_up_s'):+.2f} s",
        f"{versus_plain(truediv, 'peak') - 1:+.1%}",
    ]
    return f"| {' | '.join(cells)} |"


def main(names: list[str]) -> None:
    if unknown := set(names) - set(ALL):
        sys.exit(f"no workload {', '.join(sorted(unknown))}; there are {', '.join(ALL)}")
    # As pip does for a release. An editable install may be compiled anew at every start.
    compileall.compile_dir(Path(nnvet.__file__).parent, quiet=1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| workload | plain step | nnvet | detect_anomaly | start-up | warm-up | peak memory |")
    print("|---" * 7 + "|")
    for name in names or ALL:
        print(row(ALL[name]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
