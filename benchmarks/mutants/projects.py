"""Makes a project of a library's model code, and runs it under python or nnvet, in a fork."""

import atexit
import difflib
import importlib.util
import json
import math
import os
import pickle
import re
import resource
import runpy
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from mistakes import Row, Sorts

TIMEOUT_S = 600
T = TypeVar("T")


def project_of(driver: str) -> dict[str, str]:
    """The driver and the modules of its `# copy:` lines, importing one another as plain files."""
    local = {name: "my_" + name.split(".")[-1] for name in re.findall(r"# copy: (\S+)", driver)}

    def redirect(package: str, found: re.Match[str]) -> str:
        name = importlib.util.resolve_name(found[2], package)
        return f"{found[1]}{local.get(name, name)} import"

    pattern = re.compile(r"(?m)^( *from )([\w.]+) import")
    files = {"script.py": pattern.sub(partial(redirect, ""), re.sub(r"# copy: .*\n", "", driver))}
    for name, short in local.items():
        source = Path(importlib.import_module(name).__file__ or "").read_text(encoding="utf-8")
        files[f"{short}.py"] = pattern.sub(partial(redirect, name.rpartition(".")[0]), source)
    return files


def forked(work: Callable[[], T], project: Path | None = None) -> T | None:
    """Call `work` in a child, in `project` if one is given. None if the child dies or execs."""
    sys.stdout.flush()
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            if project:
                os.chdir(project)
                sys.path[0] = str(project)
                signal.alarm(TIMEOUT_S)
                for stream, name in enumerate(("stdout.txt", "stderr.txt"), 1):
                    os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), stream)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(work(), pipe)
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as answer:
        data = answer.read()
    os.waitpid(child, 0)
    return pickle.loads(data) if data else None


def sorts_in(frame: FrameType) -> Sorts:
    scope = dict(frame.f_locals)
    for owner in ("self", "config", "self.config"):
        parts = getattr(scope.get(owner), "__dict__", {})
        scope |= {f"{owner}.{name}": part for name, part in parts.items()}
    sorts = {name: "size" for name, x in scope.items() if type(x) is int and x > 1}
    for name, x in scope.items():
        with suppress(Exception):  # not an array, or one of unknown rank
            sorts[name] = f"{len(x.shape)} {x.dtype}"
    return sorts


def python(cpu_s: int = TIMEOUT_S, traced: bool = False) -> Row:
    """Run the script of the current folder. If `traced`, note the lines and what is in scope."""
    run: Row = {"error": "", "stack": [], "scopes": {}}
    folder = str(Path.cwd())
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))  # an edit can make a loop endless

    def note(frame: FrameType, event: str, _: object) -> Any:
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        if event == "line" and place not in run["scopes"]:
            run["scopes"][place] = sorts_in(frame)
        return note

    if traced:
        sys.settrace(lambda f, *_: note if f.f_code.co_filename.startswith(folder) else None)
    try:
        runpy.run_path(f"{folder}/script.py", run_name="__main__")
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if folder in f.filename]
        run["stack"] = [(Path(frame.filename).name, frame.lineno) for frame in frames]
        run["error"] = f"{type(error).__name__}: {error}"[:300]
    sys.stdout.flush()
    run["printed"] = Path("stdout.txt").read_text(encoding="utf-8").split()
    run["modules"] = [name for name in sys.modules if not name.startswith("my_")]
    return run | {"cpu_s": 3 + 3 * math.ceil(time.process_time())}


def nnvet(words: list[str], cold: bool) -> None:
    """Be `python -m nnvet WORDS`, exit handlers included."""
    if cold:
        os.execv(sys.executable, [sys.executable, "-m", "nnvet", *words])
    atexit._clear()  # these are the parent's
    sys.argv = ["nnvet", *words]
    try:
        with suppress(SystemExit):
            runpy.run_module("nnvet", run_name="__main__")
    finally:
        atexit._run_exitfuncs()


def diagnosis(project: Path, cold: bool) -> Row:
    forked(partial(nnvet, ["run", "--json", "report.json", "script.py"], cold), project)
    return reported(project)


def reported(project: Path) -> Row:
    try:
        report = json.loads((project / "report.json").read_bytes())
    except (OSError, ValueError):
        return {"finding": {}, "internal": ["no report"]}
    findings = [finding for finding in report["findings"] if finding["severity"] != "note"]
    details = dict.fromkeys(check["detail"] for check in report["checks"])
    internal = [detail for detail in details if "nnvet failed" in detail]
    return {"finding": findings[0] if findings else {}, "internal": internal}


def fixed(project: Path, cold: bool) -> list[str]:
    """Run `nnvet fix --apply`, and return the lines that it took out and put in."""

    def lines() -> list[str]:
        files = sorted(project.glob("*.py"))
        return [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]

    before = lines()
    forked(partial(nnvet, ["fix", "--apply", "--json", "report.json", "script.py"], cold), project)
    return list(difflib.unified_diff(before, lines(), n=0, lineterm=""))[2:]


def write(files: dict[str, str], folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, source in files.items():
        (folder / name).write_text(source, encoding="utf-8")
    return folder
