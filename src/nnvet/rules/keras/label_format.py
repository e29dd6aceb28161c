"""A Keras cross-entropy was given labels in the form that its sibling takes."""

from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.source import edits


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    op = crash.op
    if op is None or not op.args.get("function", "").endswith("crossentropy"):
        return None
    function, scores, labels = op.args["function"], op.args["prediction"], op.args["target"]
    if len(scores.shape) < 2 or scores.shape[-1] == 1:
        return None
    are_one_hot = labels.shape[1:] == scores.shape[1:]
    are_numbers = labels.shape[1:] in (scores.shape[1:-1], (*scores.shape[1:-1], 1))
    if function.startswith("sparse") and are_one_hot:
        takes, has, fix = "class numbers", "one-hot", "use categorical_crossentropy"
        spellings = [("[Ss]parse_?(?=[Cc]ategorical)", "")]
    elif function.startswith("categorical") and are_numbers:
        takes, has, fix = "one-hot labels", "class numbers", "use sparse_categorical_crossentropy"
        spellings = [(r"\b(?=categorical_)", "sparse_"), (r"\b(?=Categorical)", "Sparse")]
    else:
        return None
    cause = op.args["built"].span or op.site.span
    siblings = (edits.reworded(cause, *spelling) for spelling in spellings)
    return ShapeCrash(crash, record).finding(
        "label-format",
        f"{function} takes {takes}, but the labels are {has}: {shape_text(labels.shape)} "
        f"against predictions of {shape_text(scores.shape)}",
        cause,
        f"{fix}, or turn the labels into {takes}",
        [(cause, f"takes {takes}")],
        lineages=(),
        proposals=edits.propose(f"the labels are {has}", next(filter(None, siblings), None)),
    )
