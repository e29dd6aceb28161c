"""Fault programs and their healthy twins, both kept in one file under tests/programs.

    '''What is wrong, in a sentence.

    expect: silent-broadcast
    mentions: (32, 1); (32,)
    '''
    pred = model(x)  # cause
    # fixed: pred = model(x).squeeze(1)

`# cause` marks each line that counts as the root cause. In the twin, a `# fixed:` comment takes
the place of the line above it (several in a row take it together), and `# added:` comments become
code. A program with no `expect:` is healthy. `flags:` gives options for nnvet. A program that
imports Keras and names no back end runs on those in `backends:`, or on all three.
"""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.launch import forked

PROGRAMS = Path(__file__).parents[1] / "programs"
KERAS_BACKENDS = ("jax", "tensorflow", "torch")
_CAUSE = re.compile(r"\s*# cause$")
_EDIT = re.compile(r"(\s*)# (fixed|added): ?(.*)")
HEAVY = re.compile(
    r"^(import|from) (keras|tensorflow|transformers|diffusers|lightning|accelerate|torch_geometric)"
    r"|torch\.compile|torch\.distributed",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Case:
    file: Path
    backend: str | None = None

    @property
    def name(self):
        name = self.file.relative_to(PROGRAMS).with_suffix("").as_posix()
        return f"{name}-{self.backend}" if self.backend else name

    @property
    def source(self):
        return self.file.read_text()

    @property
    def env(self):
        return {"KERAS_BACKEND": self.backend} if self.backend else {}

    def field(self, key):
        docstring = ast.get_docstring(ast.parse(self.source)) or ""
        found = re.search(rf"^{key}: (.*)$", docstring, re.MULTILINE)
        return found[1] if found else ""

    @property
    def cause_lines(self):
        return [n for n, line in enumerate(self.source.splitlines(), 1) if _CAUSE.search(line)]

    @property
    def faulty(self):
        """The program without its hints, and with its line numbers kept."""
        return "\n".join("" if _EDIT.match(line) else line for line in self._lines()) + "\n"

    @property
    def healthy(self):
        lines, previous = [], None
        for line in self._lines():
            edit = _EDIT.match(line)
            if edit and edit[2] == "fixed" and previous != "fixed":
                lines.pop()
            lines.append(edit[1] + edit[3] if edit else line)
            previous = edit and edit[2]
        return "\n".join(lines) + "\n"

    def _lines(self):
        return [_CAUSE.sub("", line) for line in self.source.splitlines()]


def cases_in(*areas):
    cases = []
    for file in sorted(file for area in areas for file in (PROGRAMS / area).rglob("*.py")):
        case = Case(file)
        uses_keras = re.search(r"^(import|from) keras", case.source, re.MULTILINE)
        if uses_keras and "KERAS_BACKEND" not in case.source:
            cases += [Case(file, name) for name in case.field("backends").split() or KERAS_BACKENDS]
        else:
            cases.append(case)
    return cases


def as_parameters(cases):
    return [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] * bool(HEAVY.search(case.source)))
        for case in cases
    ]


def watched(source, folder, *flags, env=None, command="run"):
    """Run `source` under nnvet; returns the process's result and the JSON report."""
    (folder / "script.py").write_text(source)
    words = [command, "--json", "report.json", *flags, "script.py"]
    result = forked("nnvet", *words, folder=folder, source=source, env=env)
    report = folder / "report.json"
    assert report.exists(), result.stderr
    return result, json.loads(report.read_text())


def plain(source, folder, env=None):
    (folder / "script.py").write_text(source)
    return forked("python", "script.py", folder=folder, source=source, env=env)


def internal_failures(report):
    return [check for check in report["checks"] if check["detail"].startswith("nnvet failed")]


def assert_located(case, result, report):
    assert not internal_failures(report)
    assert [f["code"] for f in report["findings"]][:1] == [case.field("expect")], result.stderr
    first, *others = report["findings"]
    assert (first["cause"] or {}).get("line") in (case.cause_lines or [None]), result.stderr
    for words in filter(None, case.field("mentions").split("; ")):
        assert words in first["message"]
    assert first["fix"]
    assert not [other for other in others if other["severity"] != "note"], result.stderr
