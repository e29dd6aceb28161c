"""A whole script as a capture. Most of these need no framework, and have a library of their own."""

import os
import py_compile
import tempfile

import psutil
import pytest

from nnvet.model.changes import EditSource, SetSetting
from nnvet.model.location import Span
from nnvet.runner.script import Target
from nnvet.runner.trials import capture as capturing
from nnvet.runner.trials.capture import ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.runner.trials.server import CAN_FORK

needs_fork = pytest.mark.skipif(not CAN_FORK, reason="each trial is a new process here")

# It tells which process imported it, and what it found in the environment then.
LIBRARY = "import os\nprocess, backend = os.getpid(), os.environ.get('BACKEND')\n"
TELL = "print('warm' if library.process != os.getpid() else 'cold', file=sys.stderr)\n"
TRAIN = f"""\
import inspect, json, os, sys
os.environ["BACKEND"] = "one"
import library, model
{TELL}
assert not os.path.exists("result.txt")
open("result.txt", "w").close()
print(model.size(), json.load(open("config.json"))["rate"], library.backend, *sys.argv[1:])
pass
"""
FILES = {
    "train.py": TRAIN,
    "model.py": "def size():\n    return len('é') + 2\n",
    "rank.py": "import model, os\nprint('old', model.size(), os.path.exists('result.txt'))\n",
    "config.json": '{"rate": 0.1}',
}
TORCH = """\
import torch
from torch.utils.data import DataLoader
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Linear(5, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for batch in DataLoader(torch.randn(40, 4), 8, num_workers=0):
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    print(loss.item())
    loss.backward()
    optimizer.step()
"""
OBSERVER = """\
from nnvet.model.events import Step
from nnvet.runner.trials.trial import Observer

class Losses(Observer):
    def start(self, trial):
        self.losses = []
        trial.session.record.listen(Step, lambda step: self.losses.append(step.loss))
    def result(self, ending):
        return self.losses
"""


def capture_of(folder, files, library=LIBRARY, **options):
    libraries = folder / "site-packages"
    libraries.mkdir()
    (libraries / "library.py").write_text(library)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    path = os.pathsep.join(filter(None, (str(libraries), os.environ.get("PYTHONPATH"))))
    environment = {**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    options.setdefault("settings", Settings(is_watched=False))
    return ScriptCapture(Target("train.py"), folder, environment, **options)


def edit(capture, name, old, new):
    lines = (capture.folder / name).read_bytes().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if old.encode() in line)
    column = lines[number - 1].index(old.encode())
    return EditSource(Span(name, number, number, column, column + len(old.encode())), new)


def ending_with(capture, code):
    return edit(capture, "train.py", "pass", code)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    with capture_of(folder, FILES) as capture:
        # A cached module must not stand in for the edited one, which is as long and as old.
        py_compile.compile(str(folder / "model.py"))
        before = files_in(folder)
        yield capture
    assert files_in(folder) == before


def test_edits_reach_the_script_its_modules_and_its_config_for_one_trial(capture):
    changes = [
        edit(capture, "model.py", "2", "4"),
        edit(capture, "config.json", "0.1", "0.5"),
        ending_with(capture, "print(inspect.getsource(model.size).split()[-1])"),
    ]

    assert capture.run(*changes).printed == "5 0.5 one\n4\n"
    assert capture.run(SetSetting("arguments", ("-x",))).printed == "3 0.1 one -x\n"
    assert (capture.run().printed, capture.is_repeatable) == ("3 0.1 one\n", True)


def test_spawned_process_sees_the_edits_and_the_trials_files(capture):
    start = "__import__('subprocess').run([sys.executable, 'rank.py'], check=True)"
    changes = edit(capture, "model.py", "2", "4"), edit(capture, "rank.py", "old", "new")
    outcome = capture.run(*changes, ending_with(capture, start))

    assert (outcome.error, "new 5 True" in outcome.printed.splitlines()) == ("", True)


@needs_fork
def test_libraries_are_imported_ahead_under_the_scripts_variables(capture):
    outcome = capture.run(SetSetting("arguments", ()))

    assert (capture.run().stderr, outcome.stderr) == ("cold\n", "warm\n")
    assert outcome.printed == "3 0.1 one\n"


@pytest.mark.parametrize(
    ("old", "new", "backend"),
    [('"one"', '"two"', "two"), ('os.environ["BACKEND"] = "one"', "", "None")],
)
def test_edit_of_a_variable_reaches_the_library(capture, old, new, backend):
    assert capture.run(edit(capture, "train.py", old, new)).printed == f"3 0.1 {backend}\n"


def test_environment_can_be_set(capture):
    changes = ending_with(capture, "print(os.environ['A'])"), SetSetting("environment", {"A": "b"})

    assert capture.run(*changes).printed.endswith("b\n")


def test_error_has_its_type_words_and_frames(capture):
    outcome = capture.run(edit(capture, "model.py", "+ 2", "/ 0"))

    assert outcome.error == "ZeroDivisionError: division by zero"
    assert (outcome.error_type, outcome.status) == ("ZeroDivisionError", 1)
    assert [(span.function, span.line) for span in outcome.frames] == [("size", 2), ("<module>", 8)]


@pytest.mark.parametrize(
    ("code", "status", "error"),
    [
        ("sys.exit(0)", 0, ""),
        ("sys.exit(3)", 3, "exit status 3"),
        ("os._exit(4)", 4, "exit status 4"),
        ("(", 1, "SyntaxError"),
        pytest.param("os.kill(os.getpid(), 9)", -9, "killed", marks=needs_fork),
    ],
)
def test_each_way_to_end(capture, code, status, error):
    outcome = capture.run(ending_with(capture, code))

    assert (outcome.status, outcome.error.partition(":")[0]) == (status, error)


def test_time_limit_says_where_and_ends_the_trials_processes(capture):
    start = "child = __import__('subprocess').Popen(['sleep', '300']); print(child.pid)"
    outcome = capture.run(ending_with(capture, f"{start}\nchild.wait()"), seconds=1)
    child = int(outcome.printed.split()[-1])

    assert (outcome.is_timed_out, outcome.frames[0].line) == (True, 10)
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"


@needs_fork
def test_trial_that_holds_the_interpreter_is_killed(capture, monkeypatch):
    monkeypatch.setattr(capturing, "_GRACE_S", 0.2)
    stuck = ending_with(capture, "__import__('ctypes').PyDLL(None).sleep(300)")

    assert capture.run(stuck, seconds=0.3).is_timed_out
    assert capture.run(SetSetting("arguments", ())).error == ""


def test_trials_side_by_side_come_back_in_order(capture):
    trials = ([edit(capture, "model.py", "2", str(number))] for number in range(6))

    assert [int(one.printed[0]) for one in capture.run_each(trials)] == [1, 2, 3, 4, 5, 6]


def test_unknown_setting_is_refused(capture):
    with pytest.raises(ValueError, match="speed"):
        capture.run(SetSetting("speed", 11))


@needs_fork
def test_server_that_dies_is_replaced_and_nothing_is_left(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    others = psutil.Process().children(recursive=True)
    with capture_of(tmp_path, FILES) as capture:
        server = int(capture.run(ending_with(capture, "print(os.getppid())")).printed.split()[-1])
        psutil.Process(server).kill()
        outcomes = [capture.run(SetSetting("arguments", ())) for _ in range(2)]

    assert ([one.error for one in outcomes], outcomes[1].stderr) == (["", ""], "warm\n")
    assert (files_in(temporary), psutil.Process().children(recursive=True)) == ({}, others)


@needs_fork
@pytest.mark.parametrize(
    ("library", "before", "after", "start", "is_repeatable"),
    [
        ("import model", "", "print(library.model.size())", "cold", True),
        (
            "import random; random.random()",
            "random.seed(0)",
            "print(random.random())",
            "cold",
            True,
        ),
        ("", "", "print(random.random())", "warm", False),
        ("", "os.environ['PORT'] = str(os.getpid())", "", "warm", True),
    ],
    ids=["imports the user's code", "draws as it is imported", "unseeded", "variable varies"],
)
def test_server_is_warm_only_where_that_changes_nothing(
    library, before, after, start, is_repeatable, tmp_path
):
    train = f"import os, random, sys\n{before}\nimport library\n{TELL}{after}\n"
    with capture_of(tmp_path, {**FILES, "train.py": train}, LIBRARY + library) as capture:
        outcome = capture.run(SetSetting("arguments", ()))

        assert (outcome.stderr, capture.is_repeatable) == (f"{start}\n", is_repeatable)
        assert (outcome.printed == capture.run().printed) == is_repeatable


def test_without_fork_each_trial_is_a_new_process(tmp_path, monkeypatch):
    monkeypatch.setattr(capturing, "CAN_FORK", False)
    with capture_of(tmp_path, FILES) as capture:
        [outcome] = capture.run_each([[edit(capture, "model.py", "2", "4")]])

    assert (outcome.printed, outcome.stderr) == ("5 0.1 one\n", "cold\n")


def test_watched_torch_script_its_repair_and_an_observer(tmp_path, monkeypatch):
    with capture_of(tmp_path, {"train.py": TORCH}, settings=None) as capture:
        (tmp_path / "site-packages" / "observers.py").write_text(OBSERVER)
        monkeypatch.syspath_prepend(tmp_path / "site-packages")
        observer = SetSetting("observer", __import__("observers").Losses())
        repair = edit(capture, "train.py", "Linear(5", "Linear(6")

        broken, whole = capture.run(), capture.run(repair)
        plain = capture.run(repair, SetSetting("is_watched", False))
        short = capture.run(repair, SetSetting("steps", 2), observer)
        workers = capture.run(repair, edit(capture, "train.py", "workers=0", "workers=1"))
        root = edit(capture, "train.py", "square()", "sub(9).sqrt()")
        stopped = capture.run(repair, root, SetSetting("stop", True))

    finding = broken.report.findings[0]
    assert 4 in [span.line for span in (finding.cause, *(s.span for s in finding.suspects)) if span]
    assert (whole.error, whole.report.findings, whole.report.outcome) == ("", [], "completed")
    assert (plain.printed, plain.report, workers.printed) == (whole.printed, None, whole.printed)
    assert short.observed == pytest.approx([float(line) for line in whole.printed.split()[:2]])
    assert (short.is_stopped, short.error, len(short.printed.split())) == (True, "", 2)
    assert (stopped.is_stopped, stopped.report.findings[0].code) == (True, "non-finite-value")


@pytest.mark.slow
@needs_fork
def test_library_that_starts_a_back_end_is_left_to_each_trial(tmp_path):
    library = LIBRARY + "import jax\ntable = jax.numpy.ones(3)\n"
    train = f"import os, sys, jax, library\n{TELL}print(library.table.sum())\n"
    with capture_of(tmp_path, {"train.py": train}, library) as capture:
        loaded = edit(
            capture, "train.py", "import os", "print('jax' in __import__('sys').modules)\nimport os"
        )
        outcome = capture.run(loaded)

    assert (outcome.printed, outcome.stderr) == ("True\n3.0\n", "cold\n")
