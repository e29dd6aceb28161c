"""Suspects, proofs and edits, in each kind of report."""

import json
from dataclasses import replace

import pytest
from reports.test_sarif import place_of, result_of

from nnvet.model.changes import EditSource
from nnvet.model.findings import Finding, Patch, Report, Severity, Suspect
from nnvet.model.location import Span
from nnvet.report import html, json_format, sarif, terminal

PLAIN = Finding("axis-order", Severity.ERROR, "v has its heads and positions swapped")
SECRET = 'api_key="hunter2hunter2"'


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("".join(f"größe = x{number} < y\n" for number in range(1, 8)))
    return str(path)


def suspected(file, why="reason"):
    return replace(PLAIN, suspects=tuple(Suspect(Span(file, n), f"{why} {n}") for n in range(2, 8)))


def proved(file, text="z"):
    edit = EditSource(Span(file, 1, 1, 10, 12), text)
    patch = Patch(file, f"@@ -1 +1 @@\n-größe = x1 < y\n+größe = {text} < y\n", (edit,))
    return replace(suspected(file), cause=Span(file, 1), proof="it runs to its end", edits=(patch,))


@pytest.mark.parametrize("reporter", [terminal, html])
def test_five_suspects_are_followed_by_the_command(file, reporter):
    text = reporter.render(Report([suspected(file)], fix_command="nnvet fix train.py"))
    assert text.index("reason 2") < text.index("größe = x2") < text.index("reason 6")
    assert text.index("reason 6") < text.index("nnvet fix train.py")
    assert "reason 7" not in text
    assert ("x2 &lt; y" in text) == (reporter is html)


@pytest.mark.parametrize("reporter", [terminal, html])
def test_a_proved_edit_takes_the_place_of_the_suspects(file, reporter):
    text = reporter.render(Report([proved(file)], fix_command="nnvet fix train.py"))
    assert "+größe = z" in text
    assert "it runs to its end" in text
    assert "reason 2" not in text


def test_json_always_has_the_keys_and_is_read_back(file):
    document = json.loads(json_format.render(Report([PLAIN, proved(file)])))
    plain, full = document["findings"]
    assert (plain["suspects"], plain["proof"], plain["edits"]) == ([], None, [])
    assert full["suspects"][0] == {"file": file, "line": 2, "why": "reason 2"}
    read = json_format.from_dict(document).findings
    assert read[0] == PLAIN
    assert read[1].suspects == proved(file).suspects[:5]
    assert (read[1].proof, read[1].edits[0].diff) == (full["proof"], proved(file).edits[0].diff)


def test_sarif_puts_a_result_at_its_first_suspect(file):
    assert place_of(result_of(suspected(file)))["region"]["startLine"] == 2


def test_sarif_gives_a_proved_edit_in_characters(file):
    (fix,) = result_of(proved(file))["fixes"]
    (replacement,) = fix["artifactChanges"][0]["replacements"]
    region = replacement["deletedRegion"]
    assert (region["startColumn"], region["endColumn"]) == (9, 11)
    assert replacement["insertedContent"] == {"text": "z"}
    assert "fixes" not in result_of(proved(file, f"f({SECRET})"))


@pytest.mark.parametrize("reporter", [terminal, html, json_format, sarif])
def test_secrets_are_masked(file, reporter):
    findings = [suspected(file, SECRET), replace(proved(file, f"f({SECRET})"), proof=SECRET)]
    assert "hunter2" not in reporter.render(Report(findings, fix_command=f"nnvet fix a {SECRET}"))
