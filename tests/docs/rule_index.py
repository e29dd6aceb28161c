"""Writes the tables of docs/rules.md from the rules' pages and the tests' programs: `make docs`."""

import os
import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from harness.cases import PROGRAMS, cases_in

from nnvet.report.pages import pages, summary_of

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "rules.md"
GENERATED = re.compile(r"(?<=<!-- make docs -->\n).*(?=<!-- end -->)", re.DOTALL)
FAMILIES = {
    "shapes": "Shapes",
    "numerics": "NaNs",
    "training": "Silent faults",
    "probe": "Faults with no symptom",
    "distributed": "Several processes",
    "jax": "JAX's traps",
    "keras": "Keras's and TensorFlow's traps",
    "equivariance": "Equivariance",
    "compare": "Two runs",
    "data": "Data",
    "preflight": "Preflight",
    "profile": "Profile",
    "machine": "The machine",
    "errors": "Memory, and pasted errors",
}
FRAMEWORKS = ("PyTorch", "JAX", "Keras", "TensorFlow")
_IMPORTS = {"keras": "Keras", "tensorflow": "TensorFlow", "jax": "JAX", "torch": "PyTorch"}


def framework_of(case):
    imported = set(re.findall(r"^\s*(?:import|from) (\w+)", case.source, re.MULTILINE))
    return next((name for module, name in _IMPORTS.items() if module in imported), "PyTorch")


def programs_by_code():
    files = defaultdict(lambda: defaultdict(set))
    for case in cases_in(*(area.name for area in PROGRAMS.iterdir())):
        if code := case.field("expect"):
            files[code][framework_of(case)].add(case.file)
    return files


def family_table(members, programs):
    counted = any(code in programs for code, _ in members)
    heads = ["code", "finds", *(FRAMEWORKS if counted else ())]
    rows = [heads, ["---"] * len(heads)]
    for code, file in members:
        link = f"[`{code}`]({Path(os.path.relpath(file, DOCS)).as_posix()})"
        counts = [str(len(programs[code][name]) or "-") for name in FRAMEWORKS if counted]
        rows.append([link, summary_of(file).replace("|", r"\|"), *counts])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def family_of(page):
    return page.parents[page.parent.name == "rules"].name


def renewed():
    programs, order = programs_by_code(), list(FAMILIES)
    entries = sorted(pages().items(), key=lambda entry: order.index(family_of(entry[1])))
    sections = [
        f"## {FAMILIES[family]}\n\n{family_table(list(members), programs)}\n\n"
        for family, members in groupby(entries, key=lambda entry: family_of(entry[1]))
    ]
    return GENERATED.sub(lambda _: "\n" + "".join(sections), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(renewed(), "utf-8")
