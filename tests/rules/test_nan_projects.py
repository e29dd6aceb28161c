"""In a project of several files, a NaN is followed back to the line that decided it."""

import json
from pathlib import Path

import pytest
from harness.cases import Case, internal_failures
from harness.launch import forked


def is_heavy(project):
    return any("transformers" in file.read_text() for file in project.glob("*.py"))


PROJECTS = [
    pytest.param(folder, id=folder.name, marks=[pytest.mark.slow] * is_heavy(folder))
    for folder in sorted(Path(__file__).with_name("nan_projects").iterdir())
]


def files_of(project):
    return [Case(file) for file in project.iterdir() if file.is_file()]


def report_on(project, version, folder):
    sources = {case.file.name: getattr(case, version) for case in files_of(project)}
    for name, source in sources.items():
        (folder / name).write_text(source)
    words = ["run", "--json", "report.json", "train.py"]
    result = forked("nnvet", *words, folder=folder, source="\n".join(sources.values()))
    report = json.loads((folder / "report.json").read_text())
    assert not internal_failures(report)
    return result, report


@pytest.mark.parametrize("project", PROJECTS)
def test_fault_is_followed_to_its_line(project, tmp_path):
    result, report = report_on(project, "faulty", tmp_path)

    script, first = Case(project / "train.py"), report["findings"][0]
    marked = [(case.file.name, line) for case in files_of(project) for line in case.cause_lines]
    assert first["code"] == script.field("expect"), result.stderr
    assert script.field("mentions") in first["message"], result.stderr
    assert first["cause"], result.stderr
    assert (first["cause"]["file"], first["cause"]["line"]) in marked, result.stderr


@pytest.mark.parametrize("project", PROJECTS)
def test_twin_is_quiet(project, tmp_path):
    result, report = report_on(project, "healthy", tmp_path)

    assert (result.status, report["findings"]) == (0, []), result.stderr
