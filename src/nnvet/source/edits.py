"""Small edits of the user's source, which keep its formatting.

Each function takes a span, such as an op's, and gives None where the edit cannot be written there.
`propose` drops a remedy that has such a gap, so a rule need not test for it.
"""

import ast
import dataclasses
import io
import linecache
import re
import tokenize
from collections.abc import Iterable

from nnvet.model.changes import EditSource
from nnvet.model.findings import Proposal
from nnvet.model.location import Span
from nnvet.source.text import line_at, node_at, nodes_around, span_of, tree_of

# Expressions that stay whole, whatever is written around them.
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.Dict)
_HOLE = "__nnvet_hole__"


def propose(why: str, *edits: EditSource | None) -> tuple[Proposal, ...]:
    """For `Finding.proposals`: one proposal, or none if one of its edits could not be written."""
    written = tuple(edit for edit in edits if edit)
    return (Proposal(written, why),) if edits and len(written) == len(edits) else ()


def source_of(span: Span) -> str:
    """The text at `span` as it is written, or its whole lines if it has no columns."""
    lines = linecache.getlines(span.file)[span.line - 1 : span.end_line or span.line]
    encoded = [line.encode() for line in lines]
    if encoded and span.column is not None:
        encoded[-1] = encoded[-1][: span.end_column]
        encoded[0] = encoded[0][span.column :]
    return b"".join(encoded).decode()


def replace(span: Span | None, text: str) -> EditSource | None:
    """`text` in place of the innermost expression or statement that holds `span`."""
    node = span and node_at(span)
    return EditSource(span_of(node, span), text) if span and node else None


def wrap(span: Span | None, template: str) -> EditSource | None:
    """The expression at `span`, put for each `{}` of `template`: `"{}.float()"`, `"abs({})"`."""
    node = span and node_at(span)
    if span is None or not isinstance(node, ast.expr):
        return None
    span = span_of(node, span)
    return EditSource(span, filled(template, node, source_of(span)))


def filled(template: str, node: ast.expr, text: str) -> str:
    """`template` with `text`, the source of `node`, for each `{}`, in brackets if it needs them."""
    if not isinstance(node, _ATOMS):
        marked = template.replace("{}", _HOLE)
        if _shape(marked.replace(_HOLE, text)) != _shape(marked.replace(_HOLE, f"({text})")):
            text = f"({text})"
    return template.replace("{}", text)


def _shape(code: str) -> str:
    try:
        return ast.dump(ast.parse(f"({code})"))
    except SyntaxError:
        return ""


def set_keyword(span: Span | None, name: str, text: str) -> EditSource | None:
    """Give `name=text` to the innermost call that holds `span`."""
    call = next((n for n in nodes_around(span) if isinstance(n, ast.Call)), None) if span else None
    if span is None or call is None:
        return None
    if given := next((one.value for one in call.keywords if one.arg == name), None):
        return EditSource(span_of(given, span), text)
    whole = span_of(call, span)
    head = source_of(whole)[:-1]
    # The last argument may end in a bracket, a comma or a comment, so ask the parser.
    for kept in (head.rstrip(), head):
        for joint in (" ", ", ") if call.args or call.keywords else ("",):
            written = f"{kept}{joint}{name}={text}{head[len(kept) :]})"
            if _shape(written).count("keyword(") > _shape(f"{head})").count("keyword("):
                return EditSource(whole, written)
    return None


def statement_at(span: Span | None) -> Span | None:
    """The innermost statement that holds `span`."""
    node = next((n for n in nodes_around(span) if isinstance(n, ast.stmt)), None) if span else None
    return span_of(node, span) if span and node else None


def insert_before(span: Span | None, code: str) -> EditSource | None:
    """`code` on lines of its own, above the statement at `span` and as far indented."""
    statement = _on_own_lines(span)
    if statement is None:
        return None
    start = Span(statement.file, statement.line, statement.line, 0, 0, statement.function)
    return EditSource(start, _indented(code, statement) + "\n")


def insert_after(span: Span | None, code: str) -> EditSource | None:
    """`code` on lines of its own, below the statement at `span` and as far indented."""
    statement = _on_own_lines(span)
    if statement is None:
        return None
    last = statement.end_line or statement.line
    width = len(line_at(statement.file, last).encode())
    end = Span(statement.file, last, last, width, width, statement.function)
    return EditSource(end, "\n" + _indented(code, statement))


def importing(file: str, module: str) -> list[EditSource | None]:
    """The edit, if any is needed, after which the whole of `file` knows `module` by its name."""
    body = tree.body if (tree := tree_of(file)) else []
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    if f"import {module}" in map(ast.unparse, imports):
        return []
    usual = (one for one in imports if getattr(one, "module", "") != "__future__")
    first = next((span_of(one, Span(file, 0)) for one in usual), None)
    return [insert_before(first, f"import {module}")]


def reworded(span: Span | None, pattern: str, text: str) -> EditSource | None:
    """`text` for each match of `pattern` in the expression or statement at `span`."""
    edit = replace(span, "")
    new, count = re.subn(pattern, text, source_of(edit.span)) if edit else ("", 0)
    return replace(span, new) if count else None


def delete(span: Span | None) -> EditSource | None:
    """Take the statement at `span` out. `pass` stands in where Python needs a statement."""
    statement = statement_at(span)
    if statement is None:
        return None
    if _on_own_lines(statement) is None:
        return EditSource(statement, "pass")
    file, last = statement.file, statement.end_line or statement.line
    if _is_alone(statement):
        width = len(line_at(file, last).encode())
        return EditSource(dataclasses.replace(statement, end_column=width), "pass")
    if linecache.getline(file, last + 1):
        return EditSource(Span(file, statement.line, last + 1, 0, 0, statement.function), "")
    width = len(linecache.getline(file, last).encode())
    return EditSource(Span(file, statement.line, last, 0, width, statement.function), "")


def move(
    span: Span | None, *, before: Span | None = None, after: Span | None = None
) -> tuple[EditSource | None, EditSource | None]:
    """The two edits that put the statement at `span` before one statement, or after one."""
    statement = _on_own_lines(span)
    if statement is None:
        return None, None
    lines = source_of(Span(statement.file, statement.line, statement.end_line)).splitlines()
    code = "\n".join(line.removeprefix(_indentation(statement)) for line in lines)
    return delete(statement), insert_before(before, code) if before else insert_after(after, code)


def _on_own_lines(span: Span | None) -> Span | None:
    """The statement at `span`, unless it shares a line, as in `if done: break`."""
    statement = statement_at(span)
    if statement is None or _indentation(statement).strip():
        return None
    last = line_at(statement.file, statement.end_line or statement.line).encode()
    rest = last[statement.end_column :].strip()
    is_elif = source_of(statement).startswith("elif ")
    return None if is_elif or (rest and not rest.startswith(b"#")) else statement


def _is_alone(statement: Span) -> bool:
    node, *holders = (n for n in nodes_around(statement) if isinstance(n, ast.stmt))
    return any(
        getattr(holder, block, None) == [node]
        for outer in holders[:1]
        for holder in ast.walk(outer)
        for block in ("body", "orelse", "finalbody")
    )


def _indentation(statement: Span) -> str:
    return line_at(statement.file, statement.line).encode()[: statement.column].decode()


def _indented(code: str, statement: Span) -> str:
    indentation = _indentation(statement)
    return "\n".join(line and indentation + line for line in code.splitlines())


def edited(source: str, edits: Iterable[EditSource]) -> str:
    """`source` after `edits`, which must not overlap. New lines end as its first one does."""
    lines = io.StringIO(source, newline="").readlines() or [""]
    newline = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"

    def offset(line: int, column: int | None) -> int:
        head = lines[line - 1].encode()[:column].decode() if line <= len(lines) else ""
        return sum(map(len, lines[: line - 1])) + len(head)

    def bounds(edit: EditSource) -> tuple[int, int]:
        span = edit.span
        start = offset(span.line, span.column or 0)
        return start, offset(span.end_line or span.line, span.end_column)

    pieces, done = [], 0
    for edit in sorted(edits, key=bounds):
        start, end = bounds(edit)
        if start < done:
            raise ValueError("two edits overlap")
        pieces += [source[done:start], edit.text.replace("\n", newline)]
        done = end
    return "".join(pieces) + source[done:]


def edited_content(content: bytes, edits: Iterable[EditSource]) -> bytes:
    """A file's bytes after `edits`, in the encoding that it declares."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    return edited(content.decode(encoding), edits).encode(encoding)
