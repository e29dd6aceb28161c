"""Runs `nnvet equivariance` on the scripts of other people's models, broken and mended.

MACE is left out unless `mace-torch` can be imported. Arguments pick scripts by name.
"""

import importlib.util
import json
import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness.cases import cases_in
from harness.launch import fresh


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def examined(case, source):
    """The lines of the findings, and the CPU time of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(source)
        flags, start = case.field("flags").split(), cpu_seconds()
        fresh("nnvet", "equivariance", "--json", "report.json", *flags, "train.py", folder=folder)
        findings = json.loads(Path(folder, "report.json").read_text())["findings"]
    return [one["cause"] and one["cause"]["line"] for one in findings], cpu_seconds() - start


if __name__ == "__main__":
    for case in cases_in("symmetry/scripts/libraries"):
        needs, name = case.field("needs"), case.file.stem
        if name not in (sys.argv[1:] or [name]) or (needs and not importlib.util.find_spec(needs)):
            continue
        lines, broken = examined(case, case.faulty)
        alarms, healthy = examined(case, case.healthy)
        found = "located" if lines and lines[0] in case.cause_lines else f"missed {lines}"
        print(f"{name}: {found} in {broken:.0f} s; {alarms or 'quiet'} in {healthy:.0f} s")
