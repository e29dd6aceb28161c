"""What the JAX adapter does besides naming a line, and what it leaves as it was."""

import json
import textwrap

from harness.cases import PROGRAMS, Case, internal_failures, plain, watched
from harness.launch import forked, fresh
from safetensors.numpy import load_file

# A count of 0 arrives at step 40. The step donates its weights, and reports each trace.
LATE_NAN = """
import jax
import jax.numpy as jnp

def step(w, count):
    print("traced")
    loss, slope = jax.value_and_grad(lambda w: jnp.sum(w**2 * count) / count)(w)
    return w - 0.01 * slope, loss

step = jax.jit(step, donate_argnums=0)
w = jnp.ones(3)
for number in range(50):
    w, loss = step(w, jnp.float32(number != 40))
    if number == 39:
        print(w.tolist())
print("finished")
"""


def program(name):
    return Case(PROGRAMS / "jax" / f"{name}.py")


def test_nan_in_a_scan_has_its_op_and_iteration(tmp_path):
    _, report = watched(program("scan_sqrt").faulty, tmp_path)

    evidence = report["findings"][0]["evidence"]
    assert (evidence["op"], evidence["scan_iteration"]) == ("sqrt", 4)


def test_late_nan_is_replayed_from_donated_weights_without_a_second_trace(tmp_path):
    result, report = watched(LATE_NAN, tmp_path)

    traced, weights, finished = result.stdout.splitlines()
    assert (traced, finished) == ("traced", "finished")
    [finding] = report["findings"]
    assert (finding["cause"]["line"], finding["evidence"]["step"]) == (7, 40)
    assert load_file(tmp_path / finding["evidence"]["saved"])["w"].tolist() == json.loads(weights)


def test_stop_ends_the_script_at_the_nan(tmp_path):
    result, report = watched(LATE_NAN, tmp_path, "--stop")

    assert "finished" not in result.stdout
    assert report["findings"][0]["code"] == "non-finite-value"


def test_weights_and_keys_are_the_same_to_the_bit(tmp_path):
    source = textwrap.dedent("""
        import functools

        import jax
        import jax.numpy as jnp
        import optax

        optimizer = optax.adam(optax.linear_schedule(0.1, 0.01, 12))

        def loss_of(w, key):
            noise = jax.random.normal(key, (5, 4, 3))
            cell = jax.checkpoint(lambda h, x: (jnp.tanh(h @ w + x), None))
            return jax.vmap(jnp.linalg.norm)(jax.lax.scan(cell, jnp.ones((4, 3)), noise)[0]).mean()

        @functools.partial(jax.jit, donate_argnums=(0, 1))
        def train(w, state, key):
            key, drawn = jax.random.split(key)
            updates, state = optimizer.update(jax.grad(loss_of)(w, drawn), state)
            return optax.apply_updates(w, updates), state, key

        w, key = jnp.eye(3), jax.random.PRNGKey(0)
        state = optimizer.init(w)
        for _ in range(12):
            w, state, key = train(w, state, key)
        print([one.tobytes().hex() for one in jax.tree.leaves((w, state, key))])
        print(train.lower(w, state, key).as_text(), train._cache_size())
    """)
    result, report = watched(source, tmp_path)

    assert (result.status, report["findings"], internal_failures(report)) == (0, [], [])
    assert result.stdout == plain(source, tmp_path).stdout


def test_wrapped_functions_behave_and_print_as_ever(tmp_path):
    source = textwrap.dedent("""
        import pickle

        import equinox as eqx
        import jax
        import numpy as np

        key = jax.random.key(0)
        print(jax.lax.stop_gradient({"rate": 0.5, "flag": True, "table": np.ones(2), "gap": None}))
        print(eqx.nn.Lambda(jax.nn.gelu))
        print(jax.make_jaxpr(lambda x: x + jax.random.bits(key))(1))
        for function in (jax.lax.scan, jax.nn.softmax, jax.numpy.asarray, jax.random.normal):
            assert pickle.loads(pickle.dumps(function)) is function
    """)
    result, report = watched(source, tmp_path)

    assert (result.status, report["findings"], internal_failures(report)) == (0, [], [])
    assert result.stdout == plain(source, tmp_path).stdout


def test_trace_shows_functions_and_layers_under_jit_and_vmap(tmp_path):
    source = textwrap.dedent("""
        import flax.linen as nn
        import jax
        import jax.numpy as jnp

        layer = nn.Dense(2)
        params = {"params": {"kernel": jnp.ones((3, 2)), "bias": jnp.ones(2)}}

        def doubled(row):
            return jnp.concatenate([row, row])

        @jax.jit
        def predict(x):
            return jax.vmap(doubled)(layer.apply(params, x))

        predict(jnp.ones((5, 3)))
    """)
    result, report = watched(source, tmp_path, command="trace")

    assert not internal_failures(report)
    assert "predict(x=(5, 3)) -> (5, 4)" in result.stderr
    assert "  Dense(inputs=(5, 3)) -> (5, 2)" in result.stderr
    assert "  doubled(row=(2,)) -> (4,)" in result.stderr


def test_expect_under_jit_is_traced_back_to_the_cause(tmp_path):
    source = textwrap.dedent("""
        import jax
        import jax.numpy as jnp
        import nnvet

        def network(x, mask):
            nnvet.expect(x, "batch 3", mask, "batch")
            return x * mask[:, None]

        @jax.jit
        def guided(x, mask):
            x = jnp.concatenate([x, x])
            return network(x, mask)

        guided(jnp.ones((4, 3)), jnp.ones(4))
    """)
    _, report = watched(source, tmp_path)

    [finding] = report["findings"]
    assert (finding["code"], finding["cause"]["line"]) == ("partial-batch-expansion", 12)


def test_a_library_may_be_the_one_that_imports_jax(tmp_path):
    source = "import optax\n" + program("dropped_step").faulty
    others = {"torch", "tensorflow", "keras", "flax", "equinox"}
    source += f"import sys; print(sys.modules.keys() & {others})\n"
    (tmp_path / "script.py").write_text(source)

    result = fresh("nnvet", "run", "--json", "report.json", "script.py", folder=tmp_path)

    report = json.loads((tmp_path / "report.json").read_text())
    assert [finding["code"] for finding in report["findings"]] == ["dropped-update"]
    assert {check["status"] for check in report["checks"]} == {"passed"}
    assert result.stdout.endswith("set()\n")


def test_moved_private_api_is_not_checked_and_the_script_runs_on(tmp_path):
    (tmp_path / "script.py").write_text(
        textwrap.dedent("""
            import jax
            import nnvet
            from jax._src import pjit

            name = next(filter(vars(pjit).get, ["_run_python_pjit", "_python_pjit_helper"]))
            run = getattr(pjit, name)
            setattr(pjit, name, lambda *renamed: run(*renamed))
            with nnvet.watch(json="report.json"):
                print(jax.jit(jax.grad(lambda x: x * x))(3.0))
        """)
    )

    result = forked("python", "script.py", folder=tmp_path, source="import jax")

    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    statuses = {check["name"]: check["status"] for check in checks}
    assert (result.status, result.stdout) == (0, "6.0\n")
    assert statuses["jax"] == statuses["jax-non-finite"] == "not checked"
