"""Imports libraries once, then forks for each request: a program starts in milliseconds."""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

# Half of a short test's time. None imports a framework, or rich, which draws a random number.
OWN = ("nnvet.tools.preflight", "nnvet.tools.profile", "nnvet.engine.sandbox.supervisor")


def serve():
    """Returns only in a child, with the request that it is to carry out."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for name in (*sys.argv[1:], *OWN):
        with suppress(ImportError):  # then the program that needs it says so
            importlib.import_module(name)
    # Otherwise each child spends a second, as it exits, on collecting the libraries' objects.
    gc.freeze()
    for line in iter(sys.stdin.readline, ""):
        child = os.fork()
        if child == 0:
            replies.close()
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies, flush=True)
    os._exit(0)


def carry_out(request):
    os.chdir(request["folder"])
    sys.modules["nnvet.source.frames"]._START = Path.cwd()
    os.environ.update(request["env"])
    tempfile.tempdir = None  # a library has looked it up, before the request could set TMPDIR
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, file in ((1, request["stdout"]), (2, request["stderr"])):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    signal.alarm(request["timeout"])
    program, *arguments = request["command"]
    if program == "nnvet":
        from nnvet.cli import main

        main(arguments)
    script = Path(arguments[0]).resolve()
    sys.argv = arguments
    sys.path[0] = str(script.parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    carry_out(serve())
