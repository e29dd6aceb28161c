"""The helpers with which rules write their remedies."""

import ast
import linecache

import pytest

from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.text import span_of


@pytest.fixture
def edit(tmp_path):
    """The source after the edits that `make` writes, given a way to find code by its text."""

    def run(source, make):
        file = tmp_path / "script.py"
        file.write_bytes(source.encode())
        linecache.clearcache()

        def at(code):
            nodes = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.expr | ast.stmt))
            node = [n for n in nodes if ast.unparse(n) == code][-1]
            return span_of(node, Span(str(file), 1))

        made = make(at)
        return edits.edited(source, made if isinstance(made, tuple) else [made])

    return run


@pytest.mark.parametrize(
    ("template", "result"),
    [("{}.sqrt()", "(a + b).sqrt()"), ("abs({})", "abs(a + b)"), ("{} / 2", "(a + b) / 2")],
)
def test_an_expression_gets_brackets_only_where_it_needs_them(edit, template, result):
    changed = edit("é = a + b  # sum\n", lambda at: edits.wrap(at("a + b"), template))
    assert changed == f"é = {result}  # sum\n"


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("f()", "f(k=1)"),
        ("f((a))", "f((a), k=1)"),
        ("f(a, k=2)", "f(a, k=1)"),
        ("f(\n    a,\n)", "f(\n    a, k=1\n)"),
        ("f(a  # why\n)", "f(a  # why\n, k=1)"),
    ],
)
def test_a_keyword_is_set(edit, call, result):
    code = ast.unparse(ast.parse(call))
    assert edit(call, lambda at: edits.set_keyword(at(code), "k", "1")) == result


def test_inserted_lines_take_the_files_indentation_and_line_ends(edit):
    def around(at):
        return edits.insert_before(at("b()"), "a()"), edits.insert_after(at("b()"), "c()")

    assert edit("if x:\r\n\tb()  # b\r\n", around) == "if x:\r\n\ta()\r\n\tb()  # b\r\n\tc()\r\n"


def test_a_statement_moves_with_its_comment_and_leaves_no_empty_block(edit):
    moved = edit("if x:\n    a()  # a\nb()", lambda at: edits.move(at("a()"), after=at("b()")))
    assert moved == "if x:\n    pass\nb()\na()  # a"


def test_a_deleted_statement_takes_its_line_along(edit):
    assert edit("a()\nb()\n", lambda at: edits.delete(at("a()"))) == "b()\n"
    assert edit("a()\nb()\n", lambda at: edits.delete(at("b()"))) == "a()\n"


def test_a_remedy_that_cannot_be_written_is_not_proposed(edit):
    def make(at):
        assert not edits.propose("why", edits.insert_before(at("b()"), "a()"))
        return edits.propose("why", edits.replace(at("b()"), "c()"))[0].edits

    assert edit("if x: b()\n", make) == "if x: c()\n"
