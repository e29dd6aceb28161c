"""`python -m nnvet.engine.sandbox FOLDER COMMAND...`, which is how `Sandbox.run` starts."""

import os
import subprocess
import sys
from pathlib import Path

from nnvet.engine.sandbox import children, seccomp, supervisor
from nnvet.engine.sandbox.layout import Layout

if __name__ == "__main__":
    layout, command = Layout.load(Path(sys.argv[1])), sys.argv[2:]
    supervisor.confine(layout, clean_up=lambda: None)
    os.environ.update(children.environment(layout, os.environ, seccomp.is_available()))
    if seccomp.is_available():
        os.execvp(command[0], command)
    sys.exit(subprocess.call(command))  # with no supervisor, this process holds the proxy
