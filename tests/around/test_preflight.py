"""`nnvet preflight` on scripts that would take hours."""

import pytest
from harness.cases import KERAS_BACKENDS, internal_failures, watched

TORCH = """\
import numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

x = torch.randn(20_001, 4)
data = TensorDataset(x, x.sum(1, keepdim=True))
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)

def step(x, y):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss.item()

"""
EPOCHS = (
    TORCH
    + """\
losses = []
for epoch in range(1_000_000):
    for batch in DataLoader(data, 32, shuffle=True):
        loss = step(*batch)
    losses.append(loss)
    print(epoch, len(batch[0]))
    if epoch % 500 == 499:
        print("validation", model(x[:10]).shape[0])
torch.save(model.state_dict(), "model.pt")
"""
)
KERAS = """\
import keras, numpy as np

x = np.random.rand(2_003, 4).astype("float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
log = keras.callbacks.CSVLogger("log.csv")
history = model.fit(x, x[:, :1], epochs=10_000, validation_split=0.1, verbose=0, callbacks=[log])
print(len(history.history["val_loss"]))
model.save_weights("model.weights.h5")
"""
TENSORFLOW = """\
import tensorflow as tf

x = tf.random.normal((20_003, 4))
weights = tf.Variable(tf.ones((4, 1)))
manager = tf.train.CheckpointManager(tf.train.Checkpoint(weights=weights), "runs", 1)
for epoch in range(10_000):
    for batch in tf.data.Dataset.from_tensor_slices(x).batch(32):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((batch @ weights) ** 2)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))
    print(epoch, len(batch))
    manager.save()
"""
JAX = """\
import equinox, jax, numpy as np

x = np.random.rand(200_003, 4).astype("float32")

@jax.jit
def step(weights, batch):
    loss, slope = jax.value_and_grad(lambda w: ((batch @ w) ** 2).mean())(weights)
    return weights - 0.01 * slope, loss

weights = np.ones(4, "float32")
for epoch in range(10_000):
    for start in range(0, len(x), 2):
        weights, loss = step(weights, x[start : start + 2])
    print(epoch, start)
np.savez("model.npz", weights=weights)
equinox.tree_serialise_leaves("model.eqx", [weights, loss])
"""
LIGHTNING = """\
import lightning

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = model
    def training_step(self, batch):
        return nn.functional.mse_loss(self.model(batch[0]), batch[1])
    def validation_step(self, batch):
        print("validation")
    def configure_optimizers(self):
        return optimizer

trainer = lightning.Trainer(max_epochs=10_000, enable_progress_bar=False, num_sanity_val_steps=0)
trainer.fit(Task(), DataLoader(data, 32), DataLoader(data, 32))
"""
TRAINER = """\
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=20, n_positions=4))
data = [{"input_ids": row, "labels": row} for row in torch.randint(20, (5_003, 4))]
options = TrainingArguments("runs", num_train_epochs=1_000, per_device_train_batch_size=50)
Trainer(model, options, train_dataset=data).train()
"""
CONTRACT = """\
[columns]
height = { unit = "m", min = 0, max = 3 }
"""


def preflight(source, folder, *flags, env=None):
    before = {path for path in folder.rglob("*") if ".git" not in path.parts}
    result, report = watched(source, folder, *flags, env=env, command="preflight")
    after = {path for path in folder.rglob("*") if ".git" not in path.parts}
    assert {path.name for path in after - before} <= {"script.py", "report.json"}
    assert not internal_failures(report)
    return result, report, {check["name"]: check["status"] for check in report["checks"]}


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def line_of(text, source):
    return next(number for number, line in enumerate(source.splitlines(), 1) if text in line)


def test_healthy_script_reaches_validation_last_batch_and_save_and_is_a_go(repository):
    repository.commit("Train", {"script.py": EPOCHS, "model.pt": "precious"})
    env = {"CUDA_VISIBLE_DEVICES": ""}
    result, report, checks = preflight(EPOCHS, repository.root, env=env)

    assert result.stdout.splitlines() == [
        "0 1",
        "499 1",
        "validation 10",
        "999999 1",
        "validation 10",
    ]
    assert checks == {
        **dict.fromkeys(["data-format", "units", "gpu-utilisation", "time-limit"], "not checked"),
        **dict.fromkeys(["short-run", "checkpoint", "no-nan-or-inf", "results-path"], "passed"),
        **dict.fromkeys(["git", "data", "leak", "samples-mix"], "passed"),
    }
    assert (result.status, codes(report), report["preflight"]["go"]) == (0, [], True)
    assert result.stderr.splitlines()[-1].startswith("go")
    assert (repository.root / "model.pt").read_text() == "precious"


@pytest.mark.parametrize(
    ("old", "new", "code", "failed"),
    [
        ('"model.pt"', '"results/model.pt"', "unwritable-results", "results-path"),
        ("x[:10]).shape[0]", "x[:10]).size_of_batch", "rehearsal-failed", "short-run"),
        ("loss(model(x), y)", "loss(model(x.log()), y)", "non-finite-value", "no-nan-or-inf"),
        ("loss(model(x), y)", "loss(model(x.view(32, 4)), y)", None, "short-run"),
        (
            'torch.save(model.state_dict(), "model.pt")',
            'open("model.pt", "w").write(str(model.state_dict()))',
            "unloadable-checkpoint",
            "checkpoint",
        ),
    ],
    ids=["folder", "validation", "nan", "last batch", "checkpoint"],
)
def test_late_fault_is_a_no_go_with_its_line(old, new, code, failed, tmp_path):
    source = EPOCHS.replace(old, new)
    result, report, checks = preflight(source, tmp_path)

    [finding] = report["findings"]
    assert finding["code"] == (code or finding["code"])
    assert finding["cause"]["line"] == line_of(new, source)
    assert (result.status, checks[failed], report["preflight"]["go"]) == (1, "failed", False)
    assert result.stderr.splitlines()[-1].startswith("no-go")


def test_uncommitted_work_and_a_hosts_time_limit_are_warnings(repository):
    repository.commit("Start", {"script.py": ""})
    env = {"PAPERSPACE_NOTEBOOK_REPO_ID": "1", "NNVET_STORAGE": str(repository.root)}
    result, report, checks = preflight(EPOCHS, repository.root, env=env)

    assert codes(report) == ["uncommitted-work", "over-time-limit"]
    assert report["findings"][1]["evidence"]["limit_seconds"] == 6 * 3600
    assert (checks["git"], checks["time-limit"], result.status) == ("failed", "failed", 0)


def test_results_that_would_fill_the_disk_or_be_wiped(tmp_path):
    each_epoch = EPOCHS.replace("1_000_000", "10**15").replace("    losses.append(loss)\n", "")
    each_epoch = each_epoch.replace("print(epoch,", "torch.save(x, f'{epoch}.pt'), (")
    assert "results-too-large" in codes(preflight(each_epoch, tmp_path)[1])

    env = {"COLAB_RELEASE_TAG": "1", "NNVET_STORAGE": "/drive/project"}
    assert "no-persistent-storage" in codes(preflight(EPOCHS, tmp_path, env=env)[1])


def test_estimate_counts_the_skipped_rounds_and_a_long_run_must_save(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.nnvet]\ntime-limit-hours = 1e6")
    loop = "import time\nfor _ in range(10**6):\n    step(*data[:8]), time.sleep(0.01)\n"
    _, report, checks = preflight(TORCH + loop, tmp_path, "--samples", "20")

    assert report["preflight"]["estimated_seconds"] > 10**6 * 0.01
    assert (codes(report), checks["time-limit"]) == (["no-checkpoint"], "passed")


def test_counter_jumps_to_each_step_that_the_loop_waits_for(tmp_path):
    loop = """\
done = 0
while done < 5_000_000:
    step(*data[:8])
    done += 1
    if done % 70_000 == 0:
        print("saved at", done)
print("ended at", done)
"""
    result, _, checks = preflight(TORCH + loop, tmp_path)

    assert result.stdout.splitlines() == ["saved at 70000", "ended at 5000000"]
    assert checks["short-run"] == "passed"


@pytest.mark.parametrize(
    "head",
    [
        "for done, batch in enumerate(batches, 1):",
        "for done, batch in zip(range(1, 10**9), batches):",
        "for done in range(1, 10**9):\n    batch = next(batches)",
    ],
    ids=["enumerate", "zip", "next"],
)
def test_numbered_steps_over_an_endless_feed_reach_their_milestones(head, tmp_path):
    loop = f"""\
def cycle():
    while True:
        yield from DataLoader(data, 32)
batches, sizes = cycle(), set()
{head}
    step(*batch), sizes.add(len(batch[0]))
    if done % 70_000 == 0:
        print("saved at", done)
    if done == 5_000_001:
        break
print("ended at", done, sorted(sizes))
"""
    result, report, _ = preflight(TORCH + loop, tmp_path, "--samples", "20")

    assert result.stdout.splitlines() == ["saved at 70000", "ended at 5000001 [1, 32]"]
    assert report["preflight"]["cuts"][-1]["total"] == 5_000_001


def test_loader_that_is_drawn_from_does_not_run_dry_and_a_comprehension_is_cut(tmp_path):
    loop = """\
loader = DataLoader(data, 32)
batches = (batch for batch in loader)
print(len([step(*next(batches)) for _ in range(10**6)]))
"""
    result, _, checks = preflight(TORCH + loop, tmp_path, "--samples", "20")

    assert (result.stdout, checks["short-run"]) == ("21\n", "passed")


def test_endless_loop_is_bounded_and_its_end_is_not_reached(tmp_path):
    _, report, checks = preflight(TORCH + "while True:\n    step(*data[:8])\n", tmp_path)

    assert (checks["skipped-code"], checks["time-limit"]) == ("not checked", "not checked")
    assert report["preflight"]["not_reached"][0]["line"] == len(TORCH.splitlines()) + 1


@pytest.mark.parametrize(
    "ending", ["np.arange(6) + losses", "losses[5]", "assert len(losses) == 6", "assert loss < 0"]
)
def test_error_that_the_cutting_causes_is_not_blamed_on_the_script(ending, tmp_path):
    source = EPOCHS.replace("1_000_000", "6") + ending
    result, report, checks = preflight(source, tmp_path)

    assert (codes(report), checks["short-run"]) == (["rehearsal-unfinished"], "not checked")
    assert (result.status, report["preflight"]["go"]) == (0, False)


def test_more_epochs_get_past_such_an_error(tmp_path):
    source = EPOCHS.replace("1_000_000", "6") + "assert len(losses) == 6"
    assert preflight(source, tmp_path, "--epochs", "6")[1]["preflight"]["go"]


@pytest.mark.parametrize(("height", "units", "go"), [(1.8, "passed", True), (180, "failed", False)])
def test_data_that_the_script_reads_is_held_to_its_contract(height, units, go, tmp_path):
    (tmp_path / "people.csv").write_text(f"height\n{height}\n{height * 0.9}\n")
    (tmp_path / "people.contract.toml").write_text(CONTRACT)
    _, report, checks = preflight("open('people.csv').read()\n", tmp_path)

    assert (checks["data-format"], checks["units"]) == ("passed", units)
    assert report["preflight"]["go"] is go


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "backend", "printed"),
    [
        *((KERAS, backend, "2\n") for backend in KERAS_BACKENDS),
        (TENSORFLOW, None, "0 3\n9999 3\n"),
        (JAX, None, "0 200002\n9999 200002\n"),
        (TORCH + LIGHTNING, None, "validation\n"),
        (TRAINER, None, "'epoch': '2'"),
    ],
    ids=[*(f"keras-{name}" for name in KERAS_BACKENDS), "tf.data", "jax", "lightning", "trainer"],
)
def test_each_framework_is_cut_short_and_its_checkpoint_loads(source, backend, printed, tmp_path):
    env = {"KERAS_BACKEND": backend} if backend else None
    result, report, checks = preflight(source, tmp_path, "--seconds", "200", env=env)

    assert printed in result.stdout
    assert [checks[name] for name in ("short-run", "checkpoint", "no-nan-or-inf")] == ["passed"] * 3
    assert (result.status, codes(report), report["preflight"]["not_reached"]) == (0, [], [])
    assert report["held_back"] == []


@pytest.mark.slow
def test_keras_file_name_that_fails_only_after_training(tmp_path):
    source = KERAS.replace("model.weights.h5", "model.h5")
    result, report, checks = preflight(source, tmp_path, env={"KERAS_BACKEND": "jax"})

    assert "name.weights.h5" in report["findings"][0]["fix"]
    assert (result.status, checks["checkpoint"]) == (1, "failed")
