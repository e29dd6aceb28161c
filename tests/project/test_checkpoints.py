"""What is saved comes back, and the last whole checkpoint is never lost."""

import errno
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from argparse import Namespace
from collections import Counter, defaultdict, deque, namedtuple
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import Enum
from pathlib import Path

import numpy as np
import pytest
from harness.launch import ENV
from safetensors import safe_open

import nnvet
from nnvet.project import checkpoint_file

pytestmark = pytest.mark.usefixtures("project")
Moments = namedtuple("Moments", ["mean", "variance"])
STORED_VERSION_1 = Path(__file__).with_name("version-1.safetensors")
EVERY_KIND = {
    "arrays": [
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.array([True, False]),
        np.array([1 + 2j]),
        np.array([1, 2], ">i4"),
        np.array(["a", "bc"]),
        np.array(["2024-01-02"], "datetime64[D]"),
        np.empty((0, 3)),
        np.array(2.5),
    ],
    "scalars": [np.float32(0.1), np.int8(-3), np.bool_(True)],
    "plain": [None, True, 2**70, 0.1, -0.0, float("nan"), float("-inf"), 1j, "Ünï\0", b"\xff"],
    "others": [Path("a/b"), datetime(2024, 1, 2, tzinfo=UTC), {1}, frozenset([2]), ()],
    "containers": [Counter({3: 1}), deque([1], 5), Moments(1, 2), {"kind": "array"}],
    "keys": {1: np.ones(1), "1": np.zeros(1), (2, 3): "pair", None: {}},
}


def spelt(thing):
    """Tells apart what `==` does not, such as types and dtypes, and equates NaNs."""
    return repr(thing)


def stages(folder):
    return sorted(nnvet.load_checkpoint(file).stage for file in Path(folder).iterdir())


def test_every_kind_of_value_comes_back_as_it_was():
    before = datetime.now(UTC)
    metrics = {"loss": np.float32(0.25), "history": [np.array(1), float("inf")]}

    file = nnvet.save_checkpoint(EVERY_KIND, date(2024, 1, 2), metrics, "not/made/yet")
    checkpoint = nnvet.load_checkpoint("not/made/yet")

    assert spelt(checkpoint.state) == spelt(EVERY_KIND)
    assert (checkpoint.stage, checkpoint.path) == (date(2024, 1, 2), file)
    assert json.dumps(checkpoint.metrics) == '{"loss": 0.25, "history": [1, Infinity]}'
    assert before <= checkpoint.time <= datetime.now(UTC)


def test_a_file_of_version_1_still_loads():
    """It was saved after `np.random.seed(7)`. Never write it again: users have such files."""
    checkpoint = nnvet.load_checkpoint(STORED_VERSION_1)
    checkpoint.restore()

    assert spelt(checkpoint.state) == spelt(EVERY_KIND)
    assert (checkpoint.stage, checkpoint.metrics) == ("epoch 3", {"loss": 0.25})
    assert np.random.random() == np.random.RandomState(7).random()


def test_a_later_format_is_refused_rather_than_skipped(monkeypatch):
    nnvet.save_checkpoint({}, 1, folder="saved")
    with monkeypatch.context() as later:
        later.setattr(checkpoint_file, "VERSION", 2)
        nnvet.save_checkpoint({}, 2, folder="saved")

    with pytest.raises(nnvet.InputError, match="has format 2; this nnvet reads 1"):
        nnvet.load_checkpoint("saved")


def test_any_safetensors_reader_finds_the_arrays_by_their_path():
    file = nnvet.save_checkpoint({"model": {"weight": np.eye(2)}}, 0, folder="saved")

    with safe_open(file, "numpy") as opened:
        assert opened.get_tensor("state/model/weight").tolist() == [[1, 0], [0, 1]]


class Mode(Enum):
    FAST = "fast"
    EXACT = "exact"


@dataclass(frozen=True)
class Plan:
    mode: Mode
    options: Namespace


def test_restoring_gives_the_live_types_with_the_saved_values():
    def state(mode, rate, losses):
        history = defaultdict(list, losses)
        generators = np.random.default_rng(rate), np.random.RandomState(rate), random.Random(rate)
        return {"plan": Plan(mode, Namespace(rate=rate)), "history": history, "rng": generators}

    saved, live = state(Mode.EXACT, 2, {"loss": [3.0, 2.0]}), state(Mode.FAST, 1, {})
    nnvet.save_checkpoint(saved, 0, folder="saved")

    restored = nnvet.load_checkpoint("saved").restore(live)

    assert restored["plan"] == saved["plan"]
    assert spelt(restored["history"]) == spelt(saved["history"])
    assert [one.random() for one in live["rng"]] == [one.random() for one in saved["rng"]]


@pytest.mark.parametrize(
    ("live", "reason"),
    [
        ({"w": [np.ones(3)]}, "state/w/0 has shape (3,) here, but (2,) in the checkpoint"),
        ({"w": [np.ones(2)] * 2}, "state/w has 2 items here"),
        ({"v": np.ones(2)}, "the checkpoint has no state/v"),
    ],
)
def test_a_state_of_another_build_is_refused_at_its_place(live, reason):
    nnvet.save_checkpoint({"w": [np.ones(2)]}, 0, folder="saved")

    with pytest.raises(nnvet.InputError, match=re.escape(reason)):
        nnvet.load_checkpoint("saved").restore(live)


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ({"state": {"a": [len]}}, "cannot save state/a/0: .* no pickles"),
        ({"state": np.array([{}])}, "its dtype object"),
        ({"state": np.ma.masked_invalid([np.nan])}, "its mask would be lost"),
        ({"state": looped()}, "contains itself"),
        ({"metrics": {"loss": looped()}}, "contains itself"),
        ({"metrics": 0.5}, "metrics must be a dict"),
        ({"keep": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_saved_is_named_and_costs_nothing(call, reason):
    nnvet.save_checkpoint({}, "good", folder="saved")

    with pytest.raises(nnvet.InputError, match=reason):
        nnvet.save_checkpoint(**{"state": {}, "stage": "bad", "folder": "saved", **call})

    assert stages("saved") == ["good"]


def test_the_last_few_are_kept_and_other_files_are_left_alone(configure):
    for stage in range(5):
        nnvet.save_checkpoint({}, stage, folder="saved")
    assert stages("saved") == [2, 3, 4]

    configure("keep-checkpoints = 2")
    nnvet.save_checkpoint({}, 5, folder="saved")
    assert stages("saved") == [4, 5]

    mine = Path("saved/best.safetensors")
    nnvet.load_checkpoint("saved").path.rename(mine)
    last = nnvet.save_checkpoint({}, 6, folder="saved", keep=1)
    assert set(Path("saved").iterdir()) == {mine, last}


def test_the_newest_is_the_last_saved_whatever_its_stage_or_date():
    nnvet.save_checkpoint({}, "warm-up", folder="saved")
    os.utime(nnvet.save_checkpoint({}, "final", folder="saved"), (0, 0))

    assert nnvet.load_checkpoint("saved").stage == "final"
    assert nnvet.load_checkpoint("elsewhere") is None


def test_without_storage_a_local_folder_is_used_with_a_warning(project):
    with pytest.warns(UserWarning, match="no persistent storage"):
        file = nnvet.save_checkpoint({}, "local")

    assert file.parent.parent == project / "outputs/checkpoints"
    assert nnvet.load_checkpoint().stage == "local"


@pytest.mark.filterwarnings("error")
def test_mounted_storage_is_used_in_silence(tmp_path):
    (tmp_path / "mount").mkdir()

    file = nnvet.save_checkpoint({}, "lasting")

    assert file.parent.parent == tmp_path / "mount/thesis/outputs/checkpoints"
    assert nnvet.load_checkpoint().stage == "lasting"


def test_damage_anywhere_is_named_and_the_one_before_is_used():
    nnvet.save_checkpoint({"w": np.zeros(500)}, "before", folder="saved")
    file = nnvet.save_checkpoint({"w": np.ones(500)}, "last", folder="saved")
    whole = file.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    places = [0, 7, 8, whole.index(b"state/w"), *range(header, len(whole), 997)]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places]

    for damaged in (b"", whole[:5], whole[:-1], whole + b"0", bytes(len(whole)), *flipped):
        file.write_bytes(damaged)
        with pytest.warns(UserWarning, match=f"{file.name} is damaged"):
            assert nnvet.load_checkpoint("saved").stage == "before"


def test_a_folder_with_only_damage_is_an_error_not_a_fresh_start():
    nnvet.save_checkpoint({}, 0, folder="saved").write_bytes(b"rubbish")

    with pytest.raises(nnvet.InputError, match="no whole checkpoint is left"):
        nnvet.load_checkpoint("saved")


def test_a_disk_that_fills_during_the_write_loses_nothing():
    resource = pytest.importorskip("resource")
    nnvet.save_checkpoint({"w": np.ones(10)}, "fits", folder="saved", keep=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    # The kernel stops the write part-way, as it does on a full disk or at a quota.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(OSError, match="earlier ones are kept") as refusal:
            nnvet.save_checkpoint({"w": np.ones(2**20)}, "too large", folder="saved", keep=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert refusal.value.errno == errno.EFBIG
    assert stages("saved") == ["fits"]


@contextmanager
def started(source):
    command = [sys.executable, "-u", "-c", source]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **ENV}
    ) as process:
        try:
            yield process
        finally:
            process.kill()


SAVING_FOR_EVER = """
import itertools
import numpy as np
import nnvet

last = nnvet.load_checkpoint("saved")
for stage in itertools.count(last.stage + 1 if last else 0):
    nnvet.save_checkpoint({"w": np.full(200_000, stage)}, stage, folder="saved", keep=1)
    print(stage)
"""


@pytest.mark.filterwarnings("error")
def test_a_kill_at_any_moment_keeps_the_last_confirmed_one():
    for pause in np.random.default_rng(0).uniform(0, 0.03, 10):
        with started(SAVING_FOR_EVER) as job:
            confirmed = [job.stdout.readline()]
            time.sleep(pause)
            job.kill()
            confirmed += job.stdout.read().split()

        checkpoint = nnvet.load_checkpoint("saved")
        assert checkpoint.stage - int(confirmed[-1]) in (0, 1)
        assert (checkpoint.state["w"] == checkpoint.stage).all()

    last = nnvet.save_checkpoint({}, "tidy", folder="saved", keep=1)
    assert list(Path("saved").iterdir()) == [last]


def test_a_reader_beside_a_running_job_always_gets_a_whole_one(recwarn):
    with started(SAVING_FOR_EVER) as job:
        job.stdout.readline()
        seen = [nnvet.load_checkpoint("saved").stage for _ in range(50)]

    assert seen == sorted(seen)
    assert not recwarn.list


def test_the_timer_saves_only_when_it_is_due(monkeypatch):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    handler = signal.getsignal(signal.SIGTERM)

    with nnvet.autosave(60, "saved") as save:
        for now in range(0, 150, 25):
            save({}, now)
        save({}, "not due")

    assert stages("saved") == [75]
    assert signal.getsignal(signal.SIGTERM) == handler


STEPPING_FOR_EVER = """
import itertools, time
import nnvet

state = {"begun": 0, "ended": 0}
with nnvet.autosave(3600, "saved") as save:
    for step in itertools.count(1):
        state["begun"] += 1
        print(step)
        time.sleep(0.01)
        state["ended"] += 1
        save(state, step)
"""


def test_sigterm_waits_for_the_steps_end_saves_and_then_ends_the_job():
    with started(STEPPING_FOR_EVER) as job:
        job.stdout.readline()
        job.terminate()
        last = int(["1", *job.stdout.read().split()][-1])
        assert job.wait() == -signal.SIGTERM

    assert nnvet.load_checkpoint("saved").state == {"begun": last, "ended": last}
