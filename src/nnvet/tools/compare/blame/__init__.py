"""Says why the first value that differs does so, and which line of the new script decided that.

Each question takes an `Inquiry`, and gives a `Blame` if it accounts for the difference. They are
asked from the most particular to the most general.
"""

from dataclasses import replace

from nnvet.tools.compare.blame import flow, settings, training
from nnvet.tools.compare.blame.inquiry import Blame, Inquiry, formula_of, moves_behind
from nnvet.tools.compare.matching import Side
from nnvet.tools.compare.parting import Parting

_QUESTIONS = (
    *(flow.carried, training.generator, training.rate, training.repeated_draw),
    *(training.unmoved_weight, training.lost_term, training.gradient, flow.total, flow.swap),
    *(flow.rearranged_input, settings.mode, settings.built_otherwise, settings.argument),
    *(flow.moved_input, flow.missing_op, settings.constant, flow.other_op),
)


def blame(old: Side, new: Side, parting: Parting) -> Blame:
    """If the script was only edited, a line that is as it was yields to a changed one behind it."""
    case = Inquiry(old, new, parting)
    found = next(filter(None, (question(case) for question in _QUESTIONS)))
    inputs = case.node.inputs
    near = [found.node, *(new.nodes[n] for n in formula_of(new, parting.first, parting.new))]
    near += [new.nodes[n] for one in inputs for n in reversed(moves_behind(new, one))]
    stacks = [
        *([(found.cause,)] if found.cause else []),
        *(node.stack for node in near[:2]),
        *((span,) for one in inputs for span in new.nodes[one].bound),
        *(node.maker.stack for node in near if node.maker),
        *(node.stack for node in (*near, *(new.nodes[n] for n in parting.new[:200]))),
        *(node.stack[depth:] for node in near[:2] for depth in range(1, len(node.stack))),
    ]
    stacks = list(dict.fromkeys(filter(None, stacks)))
    edits = (span for stack in stacks for span in case.origins.edited_behind(stack))
    cause = found.cause and next(edits, found.cause)
    return replace(found, cause=cause, others=tuple(stack[0] for stack in stacks))
