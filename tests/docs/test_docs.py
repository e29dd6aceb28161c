"""The manual stays true: its examples run, its links lead somewhere, and every code has a page."""

import ast
import re
from pathlib import Path

import pytest
from harness.launch import forked

import nnvet
from docs import rule_index
from nnvet.report.pages import pages

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted(Path(nnvet.__file__).parent.rglob("*.py"))
CODE = re.compile(r"[a-z]+(-[a-z]+)*")


def examples_in(page):
    text = page.read_text("utf-8")
    blocks = re.findall(r"^( *)```python\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL)
    return "".join(re.sub(rf"(?m)^{indent}", "", block) for indent, block in blocks)


def codes_in(file):
    """What is given first to `Finding` or a maker of one, or is named CODE."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Call(func=maker) if ast.unparse(maker).lower().endswith("finding"):
                named = [keyword.value for keyword in node.keywords if keyword.arg == "code"]
                given = [*node.args[:1], *named]
            case ast.Assign(targets=[ast.Name("CODE")]):
                given = [node.value]
            case _:
                continue
        words = (word.value for word in given if isinstance(word, ast.Constant))
        yield from (word for word in words if CODE.fullmatch(str(word)))


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(examples_in, MANUAL)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    source = examples_in(page)
    (tmp_path / "example.py").write_text(source, "utf-8")

    result = forked("python", "example.py", folder=tmp_path, source=source)

    assert result.status == 0, result.stderr


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_readme_lists_every_page():
    readme, *others = MANUAL
    assert [page.name for page in others if f"docs/{page.name}" not in readme.read_text()] == []


def test_every_code_has_a_page():
    assert {code for file in SOURCES for code in codes_in(file)} - set(pages()) == set()


def test_every_page_has_a_rule_and_says_how_to_fix_it():
    source = "".join(file.read_text("utf-8") for file in SOURCES)
    for code, page in pages().items():
        text = page.read_text("utf-8")
        assert f'"{code}"' in source
        assert text.startswith(f"# {code}\n\n")
        assert "\n## Fix\n" in text, code


def test_rule_index_is_up_to_date():
    assert rule_index.PAGE.read_text("utf-8") == rule_index.renewed(), "run `make docs`"
