"""A model lacks a symmetry that its own layers were made for."""

from collections.abc import Iterator

from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import named_leaves
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Report, Severity
from nnvet.model.graph import Op
from nnvet.tools.equivariance.choice import Models
from nnvet.tools.equivariance.reading.model import Model
from nnvet.tools.equivariance.survey import survey
from nnvet.tools.probe.base import Probe, Result, Watched

_NO_SIGN = "no layer shows that a symmetry is meant"
# These are of the test's own making: a script need not differentiate by its inputs.
_OF_THE_TEST = ("non-finite-gradient", "gradient-symmetry", "vacuous-test")
_LEAST_SIDE = 8  # of a picture whose three colours come last


class Symmetries(Probe):
    name = "symmetries"
    rank = 1

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._models = watched.listener(Models)

    def conclude(self) -> Iterator[Result]:
        """A model is run only if its arguments or the ops on record give a reason to."""
        record = self.watched.record
        has_hint = any(map(_is_hint, (*record.lasting_ops, *record.recent_ops)))
        if not (has_hint or any(map(_takes_geometry, self._models.latest))):
            raise NothingToTestError(_NO_SIGN)

        def surveyed(model: Model) -> Report:
            uses = model.uses
            if has_hint or uses.graphs.count > 1 or any(uses.xyz_reach(p, 3) for p in uses.used):
                return survey(model)
            raise NothingToTestError(_NO_SIGN)

        report = self._models.examined(surveyed)
        if not any(row["meant"] for row in report.extras["symmetries"].values()):
            raise NothingToTestError(_NO_SIGN)
        serious = (one for one in report.findings if one.severity is not Severity.NOTE)
        yield from (one for one in serious if one.code not in _OF_THE_TEST)
        yield from report.figures[:2]  # the model, and the table
        yield self.passed(report.verdict)


def _is_hint(op: Op) -> bool:
    """Only within a layer: a loader turns images too."""
    is_periodic = op.name == "pad" and op.args.get("mode") in ("circular", "wrap")
    layer = op.call and op.call.component
    return bool(layer and (is_periodic or op.name == "rot90" or "irreps_out" in layer.settings))


def _takes_geometry(call: ModelCall) -> bool:
    """Rows of xyz, or a list of edges beside an array of nodes."""
    given = {"args": call.args, "kwargs": call.kwargs}
    arrays = named_leaves(given, lambda one: one if call.framework.is_array(one) else None).values()
    has_nodes = any(tuple(one.shape[:1]) > (2,) for one in arrays)
    for shape, dtype in ((one.shape, str(one.dtype)) for one in arrays if len(one.shape) > 1):
        is_picture = len(shape) > 3 and min(shape[-3:-1]) >= _LEAST_SIDE
        if (shape[0] == 2 and has_nodes) if "int" in dtype else (shape[-1] == 3 and not is_picture):
            return True
    return False
