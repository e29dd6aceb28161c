"""A module of the user's wins over the one of that name that nnvet uses, as under python."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness.launch import forked, fresh

from nnvet.runner.shadows import LIBRARIES

NAMES = ["click", "json", "random", "config", "rich", "jinja2", "textwrap", "colorsys", "html"]
SCRIPT = f"""
import {", ".join(NAMES)}, rich.console, os, sys
def show():
    print([module.OWNER for module in ({", ".join(NAMES)}, rich.console)], hasattr(os, "OWNER"))
    print(sys.modules["json"] is json, sys.modules["rich.console"] is rich.console)
show()
__import__("atexit").register(show)
raise RuntimeError("CUDA out of memory")
"""


def write_modules(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).with_suffix(".py").write_text("OWNER = 'user'")


@pytest.mark.parametrize("target", [["train.py"], ["-m", "train"]])
@pytest.mark.parametrize("by_command", [True, False])
def test_script_gets_its_own_and_the_report_is_still_made(by_command, target, tmp_path):
    write_modules(tmp_path, [*set(NAMES) - {"rich"}, "rich/__init__", "rich/console", "os"])
    (tmp_path / "train.py").write_text(SCRIPT)
    start = [Path(sys.executable).with_name("nnvet")] if by_command else ["-m", "nnvet"]
    options = ["--json", "report.json", "--html", "report.html"]

    result = fresh("python", *start, "run", *options, *target, folder=tmp_path)

    assert result.stdout == fresh("python", *target, folder=tmp_path).stdout != ""
    assert "out-of-memory" in result.stderr
    assert "out-of-memory" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "report.json").read_text())["findings"]


def test_module_to_run_may_have_such_a_name(tmp_path):
    (tmp_path / "json").mkdir()
    (tmp_path / "json/__init__.py").touch()
    (tmp_path / "json/train.py").write_text("print('trained')")

    assert fresh("nnvet", "run", "-m", "json.train", folder=tmp_path).stdout == "trained\n"


def test_nan_is_located_beside_such_modules(tmp_path):
    write_modules(tmp_path, ["click", "rich", "safetensors", "tomllib"])
    (tmp_path / "train.py").write_text("""import click, rich, safetensors, torch
weight = torch.ones(3, requires_grad=True)
for step in range(3):
    (weight - step).sqrt().sum().backward()
print(click.OWNER, rich.OWNER, safetensors.OWNER)
""")

    result = forked("nnvet", "run", "train.py", folder=tmp_path)

    assert result.stdout == "user user user\n"
    assert "train.py:4" in result.stderr
    assert "nnvet failed" not in result.stderr


def test_every_library_that_a_report_needs_is_listed():
    code = """
import sys
before = set(sys.modules)
import nnvet.cli.run, nnvet.report.html, nnvet.report.sarif, nnvet.report.terminal
print(*{name.partition(".")[0] for name in set(sys.modules) - before if name[0] != "_"})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert loaded - sys.stdlib_module_names - LIBRARIES <= {"nnvet", "numpy"}
