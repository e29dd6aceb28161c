"""The stored form of a recording: JSON, with a version and a checksum.

It holds statistics and not arrays, and the script's source with its secrets masked.
"""

import json
import linecache
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from nnvet.model.errors import InputError
from nnvet.model.events import End
from nnvet.model.location import Span
from nnvet.report.masking import masked, masked_line
from nnvet.report.outputs import Outputs
from nnvet.runner.script import Target
from nnvet.runner.session import Session
from nnvet.tools.compare.recorder import Plan, Recorder
from nnvet.tools.compare.recording import (
    Call,
    Digest,
    Line,
    Node,
    Numbers,
    Recording,
    Role,
    Stack,
    Statistics,
)

VERSION = 1
_KEY = "nnvet-recording"
_LARGEST = 64 << 20  # bytes; the limits below keep a file to about a tenth of that
_MOST_NODES, _MOST_DIGESTS, _MOST_LINES, _LONGEST_SOURCE = 20_000, 2_048, 200, 20_000
_MOST_ELEMENTS = 32


def recording_into(file: Path, target: Target, outputs: Outputs) -> Callable[[Session], None]:
    """For `nnvet run`. Refuses a file that cannot be written now, before any long work."""
    if file in outputs.files.values():
        raise InputError(f"{file} is named for both a report and the recording")
    if file.exists() and (not file.is_file() or (file.stat().st_size and not is_recording(file))):
        raise InputError(f"{file} holds something other than a recording; name another file")
    if not os.access(file.parent, os.W_OK):
        raise InputError(f"cannot write the recording to {file}: its folder is missing or closed")

    def prepare(session: Session) -> None:
        recorder, process = Recorder(Plan(may_interfere=False), session.record), os.getpid()

        def end(event: End) -> None:
            if os.getpid() == process and not session.record.rank:
                with session.record.shield("recording"):
                    recording = recorder.finish()
                    recording.title = " ".join(target.words)
                    recording.failure = "" if event.completed else "it did not run to its end"
                    write(recording, file)

        session.after_start.append(recorder.start)
        session.record.listen(End, end)

    return prepare


def start_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(100)


def is_recording(file: Path) -> bool:
    with suppress(OSError):  # a pipe can be read only once
        return file.is_file() and _KEY.encode() in start_of(file).replace(b"\0", b"")
    return False


def write(recording: Recording, file: Path) -> None:
    run = _to_dict(recording)
    text = json.dumps(
        {_KEY: VERSION, "checksum": _checksum(run), "run": run}, separators=(",", ":")
    )
    draft = file.with_name(f".nnvet-{os.urandom(8).hex()}.tmp")
    try:
        draft.write_text(text + "\n")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def read(file: Path) -> Recording:
    try:
        if file.stat().st_size > _LARGEST:
            raise InputError(f"{file} is no recording: it is larger than {_LARGEST >> 20} MB")
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the recording {file}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"the recording {file} is damaged: {error}") from error
    if not isinstance(document, dict) or _KEY not in document:
        raise InputError(f"{file} is no recording: make one with `nnvet run --record`")
    if document[_KEY] != VERSION:
        raise InputError(f"{file} has version {document[_KEY]!r}; this nnvet reads {VERSION}")
    try:
        if document["checksum"] != _checksum(document["run"]):
            raise ValueError("it does not match its checksum")
        return _from_dict(document["run"], file)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the recording {file} is damaged: {error}") from error


def _checksum(run: object) -> int:
    return zlib.crc32(json.dumps(run, sort_keys=True).encode())


def _to_dict(recording: Recording) -> dict[str, Any]:
    stacks: dict[Stack, int] = {}
    calls = {call: number for number, call in enumerate(recording.calls)}

    def place(stack: Stack) -> int:
        return stacks.setdefault(stack, len(stacks))

    def plain(settings: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in settings.items() if not isinstance(v, str) or _is_open(k, v)}

    nodes = [
        [
            *(
                one.name,
                one.role,
                place(one.stack),
                one.stretch,
                one.inputs,
                _described(one.numbers),
            ),
            *(plain(one.settings), calls.get(one.maker) if one.maker else None, place(one.bound)),
        ]
        for one in recording.nodes[:_MOST_NODES]
    ]
    lines = recording.lines
    lines = lines if len(lines) <= 2 * _MOST_LINES else lines[:_MOST_LINES] + lines[-_MOST_LINES:]
    stride = 1 << (max(0, recording.steps - 1) // _MOST_DIGESTS).bit_length()
    return {
        "title": masked(recording.title),
        "failure": recording.failure,
        "gaps": recording.gaps,
        "steps": recording.steps,
        "digests": [
            [step, *map(repr, one)] for step, one in recording.digests.items() if step % stride == 0
        ],
        "lines": [
            [masked(one.text), place((one.span,)), one.stretch, one.node, one.clocks]
            for one in (replace(o, node=None) if (o.node or 0) >= len(nodes) else o for o in lines)
        ],
        "nodes": nodes,
        "results": [
            [*key, own]
            for key, own in recording.results.items()
            if max(own, default=0) < len(nodes)
        ],
        "calls": [[one.name, place(one.stack), plain(one.settings), one.is_class] for one in calls],
        "loop": place(recording.loop),
        "stacks": [[astuple(span) for span in stack] for stack in stacks],
        "sources": [[file, _masked_source(file)] for file in recording.sources],
    }


def _is_open(name: str, text: str) -> bool:
    return masked(pair := f"{name}={text!r}") == pair


def _described(numbers: Numbers | None) -> object:
    if numbers is None:
        return None
    is_small = numbers.elements is not None and numbers.elements.size <= _MOST_ELEMENTS
    elements = numbers.elements.tolist() if is_small else None
    return [numbers.shape, numbers.epsilon, numbers.statistics, elements]


def _masked_source(file: str) -> list[str]:
    count = min(len(linecache.getlines(file)), _LONGEST_SOURCE)
    return [masked_line(file, number + 1) + "\n" for number in range(count)]


def _from_dict(run: dict[str, Any], file: Path) -> Recording:
    """A source that is not on this machine as it was is quoted under the recording's name."""
    names, sources = {}, {}
    for name, lines in run["sources"]:
        is_here = Path(name).is_file() and _masked_source(name) == lines
        names[name] = name if is_here else f"{file}:{Path(name).name}"
        while names[name] in sources:
            names[name] += "'"
        sources[names[name]] = lines = list(map(str, lines))
        linecache.cache[names[name]] = (0, None, lines, names[name])
    stacks = [
        tuple(Span(names.get(name, name), *rest) for name, *rest in one) for one in run["stacks"]
    ]
    calls = [Call(name, stacks[n], _tupled(given), flag) for name, n, given, flag in run["calls"]]
    nodes: list[Node] = []
    for name, role, stack, stretch, inputs, numbers, settings, maker, bound in run["nodes"]:
        if not all(0 <= one < len(nodes) for one in inputs):
            raise ValueError(f"value {len(nodes)} is made from a later one")
        head = (
            name,
            Role(role),
            stacks[stack],
            int(stretch),
            tuple(inputs),
            numbers and _numbers(*numbers),
        )
        nodes.append(
            Node(*head, _tupled(settings), None if maker is None else calls[maker], stacks[bound])
        )
    lines = [Line(str(text), stacks[n][0], *rest) for text, n, *rest in run["lines"]]
    results = {(int(step), word): own for step, word, own in run["results"]}
    named = (*(one.node for one in lines), *(n for own in results.values() for n in own))
    if not all(number is None or 0 <= number < len(nodes) for number in named):
        raise ValueError("it refers to a value that it does not hold")
    digests = {int(step): Digest(*map(float, rest)) for step, *rest in run["digests"]}
    facts = str(file), run["failure"], run["gaps"], int(run["steps"]), digests
    return Recording(*facts, lines, nodes, results, calls, stacks[run["loop"]], sources)


def _numbers(shape: list[int], epsilon: float, statistics: list[float], elements: Any) -> Numbers:
    import numpy as np

    kept = None if elements is None else np.array(elements, float)
    return Numbers(
        tuple(map(int, shape)), float(epsilon), Statistics(*map(float, statistics)), kept
    )


def _tupled(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(one) if isinstance(one, list) else one for name, one in settings.items()}
