"""Which programs each peer is meant for. nnvet runs on the same ones."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import tools
from harness.cases import Case
from tools import Tool, outcome

NON_FINITE = ("non-finite-value", "non-finite-gradient", "non-finite-update")
# nnvet's findings about a model whose outputs do follow the group, which is all that e3nn tests.
BEYOND_OUTPUTS = ("dead-tensor-product", "gradient-symmetry", "vacuous-test")


@dataclass(frozen=True)
class Contest:
    faults: str
    peer: Tool
    has_fault: Callable[[Case], bool]
    # Of the programs that have no faulty twin. None: the peer is called only after a symptom.
    has_healthy: Callable[[Case], bool] | None
    peers_lines: int  # of code that a user adds
    workload: str
    ours: Tool = tools.NNVET
    our_lines: int = 0


def area(case):
    return case.name.partition("/")[0]


def imports(case, module):
    return bool(re.search(rf"^(import|from) {module}\b", case.source, re.MULTILINE))


def is_script(case):
    return "--group" not in case.field("flags")


def in_one_process(case, framework):
    is_plain = is_script(case) and area(case) != "distributed" and not imports(case, "keras")
    return is_plain and imports(case, framework)


def differentiates(case):
    words = r"\.backward\(|autograd\.grad|Trainer\("
    return in_one_process(case, "torch") and bool(re.search(words, case.source))


def crashes(case):
    return is_script(case) and outcome(tools.PYTHON, case, True).status != 0


def goes_non_finite(case):
    return case.field("expect") in NON_FINITE and not crashes(case)


def is_silent(case):
    return is_script(case) and not crashes(case) and not goes_non_finite(case)


def in_a_model(case, symptom):
    return in_one_process(case, "torch") and symptom in outcome(tools.TORCHLENS, case, True).stdout


def e3nn_can_state(case):
    words = r"((--input|--output|invariant|point|vector|pseudovector|[\dx+eo]+) ?)+"
    return (
        imports(case, "torch")
        and bool(re.fullmatch(rf"--group (SO3|O3|SE3|E3) {words}", case.field("flags")))
        and case.field("expect") not in BEYOND_OUTPUTS
    )


CONTESTS = [
    Contest(
        "Crash inside a PyTorch model",
        tools.TORCHLENS,
        lambda case: crashes(case) and in_a_model(case, "crashed"),
        None,
        5,  # import, try, trace, except, print
        "in_torch",
    ),
    Contest("Silent fault", tools.PYTHON, is_silent, is_script, 0, "in_torch"),
    Contest(
        "NaN or inf in PyTorch training",
        tools.ANOMALY,
        lambda case: differentiates(case) and goes_non_finite(case),
        lambda case: differentiates(case) and area(case) == "numerics",
        1,
        "in_torch",
    ),
    Contest(
        "NaN or inf out of a PyTorch model",
        tools.TORCHLENS,
        lambda case: (
            case.field("expect") == "non-finite-value" and in_a_model(case, "is not finite")
        ),
        None,
        2,  # import, find_nan
        "in_torch",
    ),
    Contest(
        "NaN or inf in JAX",
        tools.DEBUG_NANS,
        lambda case: in_one_process(case, "jax") and goes_non_finite(case),
        lambda case: in_one_process(case, "jax"),
        0,
        "in_jax",
    ),
    Contest(
        "Broken 3D symmetry in PyTorch",
        tools.E3NN,
        e3nn_can_state,
        e3nn_can_state,
        2,  # import, assert_equivariant
        "in_e3nn",
        tools.NNVET_SYMMETRY,
        2,  # def build, return
    ),
]
