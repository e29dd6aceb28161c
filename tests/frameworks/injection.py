"""Runs a training again and again, until each function of nnvet's that it calls has failed once."""

import json
import runpy
import sys
import weakref
from pathlib import Path
from traceback import walk_stack

import nnvet
from nnvet.model.record import Record

PACKAGE = str(Path(nnvet.__file__).parent)
# The wrappers themselves, which the script calls, or which call the original.
WRAPPERS = {
    "Hooks.around.<locals>.make.<locals>.wrapper",
    "Hooks.callback.<locals>.wrapper",
    "Proceed.__call__",
    "FunctionCalls.__torch_function__",
    "FunctionCalls._bypass.<locals>.bypass",
    "FunctionCalls._shorten.<locals>.handle_torch_function",
    "Unbuilt._watch_list.<locals>.read",
    "direct_run.<locals>.direct",
    "_Loss.forward",
}


class InjectedError(Exception):
    pass


class Injector:
    def __init__(self):
        self.failed, self.recorded = {}, set()
        self.is_handling = False  # no second failure is injected into the handling of the first

    def trace(self, frame, event, arg):
        code = frame.f_code
        if self.is_handling or code in self.failed or not code.co_filename.startswith(PACKAGE):
            return
        if code.co_qualname in WRAPPERS or any(map(_is_finaliser, (frame, frame.f_back))):
            return
        # A generator is entered as it is closed, too.
        if code.co_name == "<genexpr>" or "imports.py" in code.co_filename:
            return
        if any(one.f_code.co_name in ("failed_inside", "_failed") for one, _ in walk_stack(frame)):
            return
        self.failed[code] = name = f"{Path(code.co_filename).stem}.{code.co_qualname}"
        self.is_handling = True
        raise InjectedError(name)

    def profile(self, frame, event, arg):
        """Python switches tracing off when it raises."""
        if event == "return" and frame.f_code.co_name == "wrapper":
            self.is_handling = False
            sys.settrace(self.trace)

    def run(self, function):
        self.is_handling = False
        sys.setprofile(self.profile)
        sys.settrace(self.trace)
        try:
            return function()
        finally:
            sys.setprofile(None)
            sys.settrace(None)


def _is_finaliser(frame):
    """Python itself keeps an error in a weak reference's callback from the script."""
    return frame.f_code.co_name == "<lambda>" and type(frame.f_locals.get("_")) is weakref.ref


def main(file):
    training, injector = runpy.run_path(file), Injector()
    expected, failed_inside = training["train"](), Record.failed_inside

    def noting(record, name, error):
        injector.recorded.add(str(error))
        failed_inside(record, name, error)

    Record.failed_inside = noting
    count, changed, lines = -1, 0, set()
    while count < len(injector.failed):
        count = len(injector.failed)
        with nnvet.watch() as report:
            changed += injector.run(training["train"]) != expected
            training["go_wrong"]()
        bad = (one for one in report.findings if one.code == "non-finite-value")
        lines.add(next((one.cause.line for one in bad if one.cause), None))
    unrecorded = sorted(set(injector.failed.values()) - injector.recorded)
    summary = {"failed": count, "changed": changed, "unrecorded": unrecorded, "lines": list(lines)}
    Path("summary.json").write_text(json.dumps(summary))


main(sys.argv[1])
