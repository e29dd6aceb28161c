"""Each rewrite in `pairs` against what it was rewritten from, with its mistake and without."""

from pathlib import Path

import pytest
from harness.cases import Case
from harness.comparing import comparer

PAIRS = [
    file
    for file in sorted(Path(__file__).with_name("pairs").glob("*.py"))
    if "_old" not in file.name
]
MESSAGES = {
    "default_decay": "`AdamW` has weight_decay=0.01 (was 0)",
    "optax_decay": "`adamw` has weight_decay=0.0001 (was 0.01)",
    "keras_epsilon": "`BatchNormalization` has epsilon=0.001 (was 1e-05)",
    "scheduler_per_batch": "the rate differs from step 6: it is 0.025, and was 0.05",
    "no_shuffle": "the batch holds other rows",
    "merged_heads": "the same elements as before, in another arrangement",
    "lost_activation": "the old run applies `relu` to this value first",
    "eval_mode": "`dropout` runs in training mode",
    "stale_gradients": "an earlier step's gradients are added",
    "python_shuffle": "a global generator that has no seed",
    "folder_order": "the order in which a folder lists its files",
}


@pytest.mark.slow
@pytest.mark.parametrize("file", PAIRS, ids=lambda file: file.stem)
def test_mistake_is_put_on_its_line_and_the_rest_of_the_rewrite_is_quiet(file, tmp_path):
    case, old = Case(file), file.with_stem(f"{file.stem}_old")
    env = {"KERAS_BACKEND": "jax"} if "keras" in case.source else None
    compared = comparer(tmp_path, old.read_text() if old.exists() else None, env)

    [finding] = compared(case.faulty).findings
    assert finding.code == ("runs-differ" if old.exists() else "unrepeatable-run")
    assert (Path(finding.cause.file).name, finding.cause.line in case.cause_lines) == (
        "new.py",
        True,
    )
    assert MESSAGES.get(file.stem, "") in finding.message

    report = compared(case.healthy)
    assert (report.findings, report.checks) == ([], [])
    assert report.verdict.startswith(("identical", "equal up to rounding"))
