"""`nnvet explain`: pages, and error texts that the real frameworks raise."""

import json
import re
from pathlib import Path

import pytest
from harness.launch import fresh

from nnvet.report.pages import pages
from nnvet.rules.errors.known_error import built_in, recognise

MISTAKES = Path(__file__).with_name("mistakes")
OWN = """
[empty-shard]
summary = "a shard has no [red]samples"
match = ["shard ... is empty (0 rows)"]
causes = ["the export ran twice"]
steps = ["run make shards"]
"""


def explain(folder, *words, stdin=""):
    return fresh("nnvet", "explain", *words, folder=folder, stdin=stdin)


def entries_for(text):
    return [finding.evidence["entry"] for finding in recognise(text, {})]


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["torch", "jax", "tensorflow"])
def test_real_errors_get_their_entry_and_no_other(framework, tmp_path):
    env = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    result = fresh("python", MISTAKES / "provoke.py", f"in_{framework}", folder=tmp_path, env=env)
    tracebacks = json.loads(result.stdout.splitlines()[-1])

    found = {name: [entries_for(text) for text in texts] for name, texts in tracebacks.items()}
    assert found == {name: [[name]] * len(texts) for name, texts in tracebacks.items()}


def test_every_entry_is_provoked():
    sources = "".join(file.read_text() for file in MISTAKES.glob("in_*.py"))
    assert set(re.findall(r'^    "([a-z-]+)": \[', sources, re.MULTILINE)) == set(built_in())


def test_pasted_traceback_gets_causes_steps_and_its_line(tmp_path):
    text = (
        'Traceback (most recent call last):\n  File "train.py", line 12, in <module>\n'
        '  File "/lib/site-packages/keras/src/optimizer.py", line 9, in apply\n'
        "\x1b[31mValueError\x1b[0m: No gradients\r\n  provided for any variable.\n"
    )
    result = explain(tmp_path, "--json", "out.json", "-", stdin=text)

    assert result.status == 0
    assert "possible cause: the forward pass or the loss ran outside" in result.stdout
    assert "fix: 1. compute the loss" in result.stdout
    [finding] = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert (finding["cause"], finding["symptom"]) == (None, {"file": "train.py", "line": 12})


def test_unknown_text_is_not_guessed_at(tmp_path):
    result = explain(tmp_path, "-", stdin="epoch 3: loss 0.2, memory 3 GB\nKeyError: 'lr'")

    assert result.status == 0
    assert result.stdout.startswith("not checked")


def test_project_adds_its_own_entries(tmp_path):
    (tmp_path / "nnvet-errors.toml").write_text(OWN)
    result = explain(tmp_path, "-", stdin="out of memory\nOSError: Shard 12 is empty (0 rows)")

    assert result.stdout.startswith("note[known-error]: a shard has no [red]samples")
    assert "1. halve the batch size" in result.stdout


@pytest.mark.parametrize(
    ("entries", "stdin", "words"),
    [
        (OWN, " \n", "standard input is empty"),
        (OWN, "x" * 2_000_001, "over 2,000,000 bytes"),
        ("[broken", "text", "cannot read the error entries"),
        (OWN.replace("causes", "cause"), "text", "[empty-shard] must have"),
        (OWN.replace('["run make shards"]', '"run"'), "text", "empty-shard.steps must be a list"),
    ],
    ids=["empty", "huge", "syntax", "key", "type"],
)
def test_bad_input_is_refused(entries, stdin, words, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.nnvet]\nerrors = "ours.toml"')
    (tmp_path / "ours.toml").write_text(entries)
    result = explain(tmp_path, "-", stdin=stdin)

    assert result.status == 2
    assert words in result.stderr


def test_code_prints_its_page(tmp_path):
    assert explain(tmp_path, "out-of-memory").stdout == pages()["out-of-memory"].read_text()


def test_index_has_a_line_for_each_page(tmp_path):
    lines = explain(tmp_path).stdout.splitlines()

    assert [line.split()[0] for line in lines] == sorted(pages())
    assert any("did not fit in the device's" in line for line in lines)


def test_unknown_code_gets_near_matches(tmp_path):
    result = explain(tmp_path, "out-of-memry")

    assert result.status == 2
    assert "near it: out-of-memory" in result.stderr
