"""A pytest plugin for `make matrix`: leaves out what cannot run on the versions at hand."""

import re
from importlib.metadata import version
from importlib.util import find_spec

import pytest

# One for each way in which nnvet leans on a framework's insides.
SHORT = re.compile(
    r"\[(numerics/(half_variance_overflows|late_update_by_hand|where_hides_log"
    r"|custom_backward_divides_by_zero)"
    r"|training/zero_grad_stops_late|shapes/too_few_classes|stacks/compiled_(nan|step_with_breaks)"
    r"|jax/(ahead_of_time|key_in_scan|late_nan_donated|linen_broadcast|pmap_diverges|round_cut"
    r"|scan_sqrt|where_eager)"
    r"|tf/late_log|keras/sqrt_gradient-\w+|torch|linen|tensorflow|keras-\w+)\]"
)
# Programs that are written for other versions than these: a library, its version, and their mark.
UNFIT = [
    ("flax", "0.10.2", "optimizer.update(model, ", "that Flax's optimizer takes no model"),
    ("jax", "0.4.35", "jax.set_mesh", "that JAX has no mesh context"),
    ("jax", "0.12.2", "import nnx", "no Flax NNX can be imported with that JAX"),
    ("torch", "2.14.1", "clamp(-1, 1).acos()", "there clamp has no slope at its bounds"),
    ("keras", "3.6.0", "MirroredStrategy", "there the step is refused in other words"),
]


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true", help="only a few programs of each framework")


def pytest_collection_modifyitems(config, items):
    if config.getoption("short"):
        items[:] = [item for item in items if SHORT.search(item.name)]
    for item in items:
        if reason := _why_not(*_program_of(item)):
            item.add_marker(pytest.mark.skip(reason))


def _program_of(item):
    """Its source, and the back end of Keras."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if "case" in given:
        return given["case"].source, given["case"].backend
    return item.module.CASES[given.get("name", "torch")][:2]


def _why_not(source, backend):
    imported = re.findall(r"^(?:import|from) (\w+)", source, re.MULTILINE)
    imported += re.findall(r"^import .*\b(jax|keras|tensorflow|torch)\b", source, re.MULTILINE)
    if missing := [name for name in [*imported, backend] if name and not find_spec(name)]:
        return f"needs {missing[0]}"
    for library, release, mark, reason in UNFIT:
        if mark in source and find_spec(library) and version(library) == release:
            return reason
    return None
