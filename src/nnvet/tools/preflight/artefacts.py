"""Recognises the errors that come of cutting loops short. The full run would not meet them."""

import ast
import operator
import re
from collections.abc import Collection, Iterator, Sized
from contextlib import suppress

from nnvet.model.findings import Finding
from nnvet.model.rehearsal import Cut
from nnvet.source.frames import (
    frames_of_error,
    is_users,
    site_of_error,
    was_raised_on_purpose,
)
from nnvet.source.text import nodes_around

_ORDERS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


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
