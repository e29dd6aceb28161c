"""An error that a launcher catches, or that ends a thread, is still the crash."""

import pytest
from harness.cases import plain, watched

WORK = """\
import logging, os, sys, threading, traceback, weakref
import torch
from torch import nn
def work(width=6):
    first = nn.Linear(4, 8)
    second = nn.Linear(width, 1)
    second(first(torch.ones(5, 4))).sum().backward()
"""
HYDRA = """
import hydra
@hydra.main(version_base=None)
def main(config):
    work(config.width)
main()
"""
LAUNCHERS = {
    "exit in the handler": "try: work()\nexcept Exception: traceback.print_exc(); sys.exit(3)",
    "exit with a message": "try: work()\nexcept Exception as error: sys.exit(f'failed: {error}')",
    "exit at once": "try: work()\nexcept Exception: os._exit(3)",
    "exit after the handler": "try: work()\nexcept Exception: traceback.print_exc()\nsys.exit(3)",
    "exit after saving": """
try: work()
except Exception: logging.exception("failed")
torch.save(nn.Linear(2, 2).state_dict(), "last.pt")
sys.exit(3)
""",
    "hydra": "sys.argv.append('+width=6')" + HYDRA,
    "hydra, first job of a sweep": "sys.argv += ['-m', '+width=6,8']" + HYDRA,
    "hydra, every job of a sweep": "sys.argv += ['-m', '+width=6,7']" + HYDRA,
    "click": """
import click
@click.command()
def main():
    try: work()
    except RuntimeError as error: raise click.ClickException(str(error))
main()
""",
    "click, by its context": """
import click
@click.command()
@click.pass_context
def main(context):
    try: work()
    except RuntimeError: context.exit(3)
main()
""",
    "only the message is printed": """
def main():
    try: work()
    except Exception as error: print(error); return 3
sys.exit(main())
""",
    "fire": "import fire; fire.Fire(work)",
    "absl": "from absl import app; app.run(lambda words: work())",
}


def torch_frames(result):
    return [line for line in result.stderr.splitlines() if "/torch/" in line]


@pytest.mark.parametrize("name", LAUNCHERS)
def test_caught_crash_is_located(name, tmp_path):
    result, report = watched(WORK + LAUNCHERS[name], tmp_path)

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == ("layer-size", 6)
    assert report["outcome"] == "failed"
    unwatched = plain(WORK + LAUNCHERS[name], tmp_path)
    assert result.status == unwatched.status != 0
    assert torch_frames(result) == torch_frames(unwatched)
    assert "/nnvet/" not in result.stderr


@pytest.mark.parametrize(
    ("launcher", "outcome"),
    [
        ("try: work()\nexcept Exception: traceback.print_exc(); sys.exit(0)", "completed"),
        ("try: work()\nexcept Exception: traceback.print_exc()\nwork(8); sys.exit(3)", "failed"),
        ("try: work()\nexcept Exception: pass\nnn.Linear(2, 2)(torch.ones(2)); exit(3)", "failed"),
        ("import argparse; argparse.ArgumentParser().parse_args(['--wrong'])", "failed"),
        ("try: raise KeyboardInterrupt\nexcept KeyboardInterrupt: sys.exit(130)", "stopped"),
        ("threading.Thread(target=sys.exit, args=[3]).start()", "completed"),
    ],
    ids=["success", "recovery", "inference goes on", "usage", "interrupt", "thread exits"],
)
def test_other_exits_have_no_crash(launcher, outcome, tmp_path):
    _, report = watched(WORK + launcher, tmp_path)

    assert (report["findings"], report["outcome"]) == ([], outcome)
    assert "crash" not in [check["name"] for check in report["checks"]]


def test_handled_error_lets_go_of_its_arrays(tmp_path):
    source = """
def fail():
    global held
    array = nn.Identity()
    held = weakref.ref(array)
    raise ValueError
work(8)
try: fail()
except ValueError: traceback.print_exc()
torch.ones(3) + 1
print(held())
"""
    result, _ = watched(WORK + source, tmp_path)

    assert result.stdout == "None\n"


@pytest.mark.parametrize("command", ["run", "trace"])
def test_error_in_a_thread_fails_the_run(command, tmp_path):
    source = WORK + "threading.Thread(target=lambda: {}['key']).start()"

    result, report = watched(source, tmp_path, command=command)

    assert (result.status, report["outcome"]) == (0, "failed")
    assert "KeyError: 'key'" in result.stderr
    assert "cannot explain this KeyError" in result.stderr


def test_crash_in_a_thread_is_located(tmp_path):
    result, report = watched(WORK + "threading.Thread(target=work).start()", tmp_path)

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == ("layer-size", 6)
    assert (result.status, report["outcome"]) == (1, "failed")
    assert "/nnvet/" not in result.stderr
