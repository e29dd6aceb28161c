"""Asks the pattern rules in turn, the most specific first."""

from nnvet.tools.equivariance.rules import (
    absolute_position,
    bias_on_vectors,
    border_padding,
    broken_symmetry,
    componentwise_dropout,
    componentwise_nonlinearity,
    irreps_mismatch,
    misaligned_stride,
    norm_across_components,
    order_dependence,
    parity_mismatch,
    position_encoding,
    precision_loss,
    random_draw,
    tied_selection,
    wrong_layout,
)
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach

_PATTERNS = (
    wrong_layout.match,
    componentwise_dropout.match,
    random_draw.match,
    precision_loss.match_magnified,
    tied_selection.match,
    precision_loss.match,
    parity_mismatch.match,
    irreps_mismatch.match,
    norm_across_components.match,
    position_encoding.match,
    misaligned_stride.match,
    border_padding.match,
    bias_on_vectors.match,
    componentwise_nonlinearity.match,
    absolute_position.match,
    order_dependence.match,
)


def diagnose(breach: Breach) -> Diagnosis:
    found = filter(None, (match(breach) for match in _PATTERNS))
    return next(found, None) or broken_symmetry.describe(breach)
