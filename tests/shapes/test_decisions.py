"""A plain value is followed from a call back to the constant, config line or flag behind it."""

import linecache
import runpy
import sys

import pytest

from nnvet.analysis.decisions import decision_of
from nnvet.source.frames import site_of

MARK = "# here"
PROJECTS = {
    "a constant under another name": {"main.py": "a = 7  # here\nb = a\na = 9\nuse(size=b)"},
    "not the other arm": {
        "main.py": "n = 7  # here\nif not n:\n    n = 3\nelse:\n    use(size=n)",
    },
    "arithmetic": {"main.py": "a, b = 14, 2\nc = a // b  # here\nuse(size=c)"},
    "through a decorator": {
        "main.py": """\
def logged(f):
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs)
    return wrapper
@logged
def make(other, n=3):
    use(size=n)
make(1, 7)  # here
""",
    },
    "a keyword that partial gave": {
        "main.py": """\
import functools
def make(other, n=3):
    use(size=n)
dense = functools.partial(make, n=7)  # here
dense(1)
""",
    },
    "a default": {"main.py": "def make(n=7):  # here\n    use(size=n)\nmake()"},
    "an attribute that the constructor was given": {
        "data.py": """\
class Data:
    def __init__(self, rows, length):
        self.length = length
    def get(self, use):
        use(size=self.length)
""",
        "sizes.py": "LENGTH = 7  # here",
        "main.py": "import sizes\nfrom data import Data\nData(3, sizes.LENGTH).get(use)",
    },
    "a dataclass": {
        "main.py": """\
from dataclasses import dataclass
@dataclass
class Config:
    depth: int = 2
    size: int = 7  # here
use(size=Config(depth=3).size)
""",
    },
    "spread keywords": {"main.py": "given = {\n    'size': 7,  # here\n}\nuse(**given)"},
    "YAML": {
        "run.yaml": "data:\n  size: 3\nmodel:\n  # size: 5\n  size: 7  # here\n",
        "main.py": """\
import pathlib, yaml
def load():
    return yaml.safe_load(pathlib.Path("run.yaml").read_text())
part = load()["model"]
use(size=int(part.get("size")))
""",
    },
    "the default of a flag": {
        "main.py": """\
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--max-len", type=int, default=7)  # here
use(size=parser.parse_args().max_len)
""",
    },
}


@pytest.fixture
def decide(tmp_path, monkeypatch):
    def run(files, *words):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
            # pytest has imported the tests' own folders, such as `data`, under their names.
            monkeypatch.delitem(sys.modules, name.removesuffix(".py"), raising=False)
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "argv", ["main.py", *words])
        found = []

        def use(size):
            assert size == 7
            stack = [s for s in site_of(sys._getframe(1)).spans if str(tmp_path) in s.file]
            found.append(decision_of(stack, "size"))

        runpy.run_path(str(tmp_path / "main.py"), {"use": use})
        for name in files.keys() - {"main.py"}:
            sys.modules.pop(name.removesuffix(".py"), None)
        return found[0]

    return run


@pytest.mark.parametrize("name", PROJECTS)
def test_the_deciding_line_is_found(decide, name):
    span = decide(PROJECTS[name]).span
    assert MARK in linecache.getline(span.file, span.line)


def test_a_flag_is_quoted(decide):
    source = PROJECTS["the default of a flag"]["main.py"].replace("default=7", "default=2")
    assert str(decide({"main.py": source}, "--max-len=7")) == "--max-len 7 on the command line"


def test_a_json_file_from_the_command_line(decide):
    files = {
        "a.json": '{"data": {"size": 3},\n "model": {"name": "x", "size": 7}}',
        "main.py": """\
import json, pathlib, sys
use(size=json.loads(pathlib.Path(sys.argv[1]).read_text())["model"]["size"])
""",
    }
    assert str(decide(files, "a.json")).startswith("model.size: 7 at ")


def test_two_lines_that_may_have_run_give_no_answer(decide):
    assert decide({"main.py": "n = 3\nif n:\n    n = 7\nuse(size=n)"}) is None
