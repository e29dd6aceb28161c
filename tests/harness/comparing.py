"""Compares scripts as `nnvet compare` does, but forks each run, to save its imports."""

import pickle
from dataclasses import replace

from harness.launch import forked
from nnvet.runner.trials.orders import ScriptOutcome
from nnvet.tools.compare.recorder import Plan
from nnvet.tools.compare.runs import ALIKE, recording_of
from nnvet.tools.compare.verdict import Run, compare

# A script, a rewrite of it, and one that is wrong on line 4. NumPy alone starts quickly.
OLD = """\
import sys
import numpy as np
rows = np.random.default_rng(0).normal(size=(20, 4))
spread = rows.std(0)
scaled = rows / spread * float(sys.argv[1])
open("result.txt", "w").write("done")
print(f"{np.abs(scaled).mean():.6f}")
"""
SAME = OLD.replace("rows.std(0)", "np.sqrt(rows.var(axis=0))")
WRONG = OLD.replace("rows.std(0)", "rows.var(axis=0)")
DRIVER = """\
import pickle, sys
from pathlib import Path
from nnvet.runner.script import Target
from nnvet.tools.compare.recorder import Recorder

def main(script):
    recorder = Recorder(pickle.loads(Path("plan").read_bytes()))
    recorder.start()
    Target(script).execute()
    recording = recorder.finish()
    Path("recording").write_bytes(pickle.dumps(recording))

main(sys.argv[1])
"""


def cause_of(report):
    [finding] = report["findings"]
    return finding["cause"]["file"], finding["cause"]["line"]


def record(file, plan, env):
    folder, source = file.parent, file.read_text()
    (folder / "driver.py").write_text(DRIVER)
    (folder / "plan").write_bytes(pickle.dumps(plan))
    result = forked("python", "driver.py", file.name, folder=folder, source=source, env=env)
    assert result.status == 0, result.stderr
    recording = pickle.loads((folder / "recording").read_bytes())
    assert not recording.gaps, recording.gaps
    return recording


def run_of(file, source, plan, env):
    file.write_text(source)

    def traced(stretches):
        recording = record(file, replace(plan, traced=stretches), env)
        return recording_of(ScriptOutcome(observed=recording), file.name)

    return Run(traced(plan.traced), traced)


def comparer(folder, old, env=None):
    """Gives the report for a source. With no `old`, that is compared with itself."""
    before = old and run_of(folder / "old.py", old, ALIKE, env)

    def compared(new):
        if before:
            return compare(before, run_of(folder / "new.py", new, ALIKE, env))
        plans = Plan(), Plan(is_reversed=True)
        return compare(*(run_of(folder / "new.py", new, plan, env) for plan in plans), True)

    return compared
