"""What the Keras and TensorFlow adapters do besides naming a line."""

import json
import textwrap

import pytest
from harness.cases import KERAS_BACKENDS, PROGRAMS, Case, internal_failures, watched
from harness.launch import forked

pytestmark = pytest.mark.slow
on_each_backend = pytest.mark.parametrize("backend", KERAS_BACKENDS)

PRELUDE = """\
import keras
import numpy as np
import nnvet
from keras import layers, ops
keras.utils.set_random_seed(0)
"""
# Spelt in two parts, since the harness starts a new interpreter for a script that names it.
SET_BACKEND = 'import os; os.environ["KERAS_" "BACKEND"] = "{}"\n'


def on(backend, source, folder, command="run"):
    source = PRELUDE + textwrap.dedent(source)
    return watched(source, folder, env={"KERAS_BACKEND": backend}, command=command)


@on_each_backend
def test_back_end_set_after_the_import_is_located(backend, tmp_path):
    _, report = on(backend, SET_BACKEND.format("numpy"), tmp_path)

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == ("late-backend", 6)
    assert finding["evidence"] == {"wanted": "numpy", "used": backend}


@on_each_backend
def test_report_states_the_back_end_and_setting_it_again_is_quiet(backend, tmp_path):
    _, report = on(backend, SET_BACKEND.format(backend) + "layers.Dense(1)", tmp_path)

    details = {check["name"]: check["detail"] for check in report["checks"]}
    assert (report["findings"], details["keras-backend"]) == ([], f"Keras ran on {backend}")


@on_each_backend
def test_trace_shows_each_layer(backend, tmp_path):
    source = """
        model = keras.Sequential([layers.Flatten(), layers.Dense(2)])
        model.predict(np.ones((5, 3, 4)), verbose=0)
    """
    result, report = on(backend, source, tmp_path, command="trace")

    assert not internal_failures(report)
    assert "Flatten(inputs=(5, 3, 4)) -> (5, 12)" in result.stderr
    assert "Dense(inputs=(5, 12)) -> (5, 2)" in result.stderr


@on_each_backend
def test_expect_in_a_layer_is_traced_back_to_the_cause(backend, tmp_path):
    source = """
        class Gate(layers.Layer):
            def call(self, x, mask):
                nnvet.expect(x, "batch 3", mask, "batch 1")
                return x * mask

        x = ops.ones((4, 3))
        x = ops.concatenate([x, x])
        Gate()(x, ops.ones((4, 1)))
    """
    _, report = on(backend, source, tmp_path)

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == ("partial-batch-expansion", 13)


def test_late_nan_in_a_tf_function_has_its_step_without_a_second_trace(tmp_path):
    source = Case(PROGRAMS / "tf" / "late_log.py").faulty
    source += "print(train.experimental_get_tracing_count())\n"
    result, report = watched(source, tmp_path)

    [finding] = report["findings"]
    assert (finding["evidence"]["op"], finding["evidence"]["step"]) == ("log", 70)
    assert result.stdout.splitlines()[-1] == "1"


@pytest.mark.parametrize(
    ("module", "name", "check", "is_located"),
    [
        ("keras.src.trainers.compile_utils", "CompileLoss", "keras-losses", True),
        ("tensorflow.python.client.session", "BaseSession", "tensorflow-session", True),
        ("tensorflow.python.autograph.impl.api", "_convert_actual", "autograph", True),
        ("tensorflow.python.eager.backprop", "_gradient_function", "tensorflow-gradients", False),
    ],
)
def test_moved_private_name_costs_one_check(module, name, check, is_located, tmp_path):
    source = PRELUDE + textwrap.dedent(f"""
        import sys, tensorflow as tf
        del sys.modules["{module}"].{name}
        with nnvet.watch(json="report.json"):
            weight = tf.Variable([0.0])
            with tf.GradientTape() as tape:
                loss = tf.sqrt(weight * weight)
            weight.assign_sub(tape.gradient(loss, weight))
            print(layers.Dense(2)(np.ones((4, 3))).shape, weight.numpy())
    """)
    (tmp_path / "script.py").write_text(source)

    env = {"KERAS_BACKEND": "tensorflow"}
    result = forked("python", "script.py", folder=tmp_path, source=source, env=env)

    report = json.loads((tmp_path / "report.json").read_text())
    assert (result.status, result.stdout) == (0, "(4, 2) [nan]\n")
    assert [one["name"] for one in report["checks"] if one["status"] != "passed"] == [check]
    [finding] = report["findings"]
    assert (finding["cause"] or {}).get("line") == (12 if is_located else None)
