"""Recognises the errors that a rehearsal brings on itself. The full run would not meet them."""

import ast
import operator
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from pathlib import Path

from nnvet.engine.sandbox import held_back
from nnvet.model.effects import Effect, Held
from nnvet.model.findings import Finding
from nnvet.model.location import Site
from nnvet.model.rehearsal import Cut
from nnvet.source.frames import (
    error_chain,
    frames_of_error,
    is_users,
    site_of_error,
    was_raised_on_purpose,
)
from nnvet.source.text import nodes_around

_ORDERS = ast.Lt | ast.LtE | ast.Gt | ast.GtE
_MISSING = re.compile("no such file|not found|not exist", re.IGNORECASE)
_DENIED = re.compile("permission.denied|not permitted")
_UNREACHABLE = re.compile("unreachable|held back by nnvet|(not|n.t|failed to) connect")


def of_fence(error: BaseException, held: Sequence[Held], connectors: Collection[Site]) -> str:
    """`connectors` are the places at which Python code opened a connection."""
    chain = error_chain(error)
    text = " ".join(map(str, chain)).lower()
    is_childs = any(isinstance(one, subprocess.CalledProcessError) for one in chain)
    is_denied = bool(_DENIED.search(text)) and not any(map(_is_truly_denied, chain))
    # An answer that the proxy made up fails in the call that asked, in any way at all.
    lines = {_line_of(site) for site in connectors if site.span}
    is_unsent = any(_line_of(site_of_error(one)) in lines for one in chain)
    for one in reversed(held):
        if one.effect in (Effect.REQUEST, Effect.CONNECTION):
            if is_childs or is_unsent or _UNREACHABLE.search(text):
                return f"{held_back.text(one)} was held back"
        elif one.effect is not Effect.COMMAND:
            is_named = one.effect is Effect.CHANGE and _names(text, Path(one.target))
            if is_childs or is_denied or (is_named and not _is_pythons(chain)):
                return f"{held_back.text(one)} was blocked, as it cannot be redirected"
    return ""


def of_redirection(error: BaseException, written: Collection[Path]) -> str:
    """Native code and other programs do not see the scratch folder."""
    chain = error_chain(error)
    text = " ".join(map(str, chain)).lower()
    is_childs = any(isinstance(one, subprocess.CalledProcessError) for one in chain)
    if (is_childs or _MISSING.search(text)) and not _is_pythons(chain):
        for file in written:
            if _names(text, file):
                return f"native code looked for {file.name}, which is in the scratch folder"
    return ""


def of_holding(error: BaseException, commands: Mapping[str, str]) -> str:
    """A command that was not run may have been meant to make or to remove a file."""
    words = set(re.findall(r"[\w.-]+", str(error)))
    for command, program in reversed(list(commands.items())):
        is_named = not words.isdisjoint(re.findall(r"[\w.-]{2,}", command))
        if is_named and (isinstance(error, OSError) or _MISSING.search(str(error))):
            return f"it needs what `{program}` does, which a rehearsal does not run"
    return ""


def _names(text: str, file: Path) -> bool:
    return bool(re.search(rf"\b{re.escape(file.name.lower())}\b", text))


def _line_of(site: Site) -> tuple[str, int] | None:
    return (site.span.file, site.span.line) if site.span else None


def _is_truly_denied(error: BaseException) -> bool:
    """By the file's own permissions, which the fence does not change."""
    if not (isinstance(error, OSError) and isinstance(error.filename, str | Path)):
        return False
    path = Path(error.filename)
    return not os.access(path if os.path.lexists(path) else path.parent, os.R_OK | os.W_OK)


def _is_pythons(chain: list[BaseException]) -> bool:
    """Python's own file functions are redirected, so their errors are real."""
    return any(isinstance(one, OSError) and one.filename for one in chain)


def of_cutting(error: BaseException, cuts: Collection[Cut]) -> str:
    counts = [(cut.ran, cut.total, cut.unit) for cut in cuts if cut.total]
    demand = _demand(error) if cuts else None
    counts += [(*cut.samples, "samples") for cut in cuts if cut.samples]
    numbers = {int(digits) for digits in re.findall(r"\b\d{1,18}\b", str(error))}
    numbers.update(sides := list(_counts_in(demand, error)) if demand else [])
    lengths = _indexed_lengths(error) if isinstance(error, IndexError) else ()
    for ran, total, unit in counts:
        if {ran, total} <= numbers or ran in lengths:
            return f"it counts on all {total:,} {unit}, and the rehearsal ran {ran:,}"
    if len(sides) > 1 and any(total and max(sides) % total == 0 for _, total, _ in counts):
        return f"it counts to {max(sides):,}, and the rehearsal came to {min(sides):,}"
    if demand and len(sides) < 2 and isinstance(demand.ops[0], _ORDERS):
        return "it demands a score that a few steps of training cannot give"
    return ""


def _indexed_lengths(error: BaseException) -> list[int]:
    """The length of the list that the user's own line failed to index."""
    frame, span = frames_of_error(error)[0], site_of_error(error).span
    if span is None or not is_users(frame.f_code.co_filename):
        return []
    names = {**frame.f_globals, **frame.f_locals}
    match nodes_around(span):
        case [ast.Subscript(ast.Name(name)), *_]:
            thing = names.get(name)
        case [ast.Subscript(ast.Subscript(ast.Name(name), ast.Constant(key))), *_]:
            thing = names[name].get(key) if isinstance(names.get(name), dict) else None
        case _:
            return []
    return [len(thing)] if isinstance(thing, Sized) else []


def _demand(error: BaseException) -> ast.Compare | None:
    """What the script's own `assert`, or the `if` around its `raise`, compared after training."""
    site = site_of_error(error)
    nodes = nodes_around(site.span) if site.span and site.direct else []
    if any(isinstance(node, ast.For | ast.While) for node in nodes):
        return None
    if not (was_raised_on_purpose(error) or isinstance(error, SystemExit)):
        return None
    test = next((node.test for node in nodes if isinstance(node, ast.Assert | ast.If)), None)
    return test if isinstance(test, ast.Compare) else None


def _counts_in(demand: ast.Compare, error: BaseException) -> Iterator[int]:
    """The sides that are whole numbers, and that can be evaluated without any effect."""
    frame = frames_of_error(error)[0]
    for side in (demand.left, *demand.comparators):
        called = {ast.unparse(node.func) for node in ast.walk(side) if isinstance(node, ast.Call)}
        if called <= {"len"}:
            with suppress(Exception):
                yield operator.index(eval(ast.unparse(side), frame.f_globals | frame.f_locals))


def without_crash(findings: list[Finding], error: BaseException | None) -> list[Finding]:
    """What the rules made of an excused error would be a false alarm."""
    spans = site_of_error(error).spans if error else ()
    lines = {(span.file, span.line) for span in spans}
    return [
        finding
        for finding in findings
        if not (finding.symptom and (finding.symptom.file, finding.symptom.line) in lines)
    ]
