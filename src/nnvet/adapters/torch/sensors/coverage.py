"""The check "torch", which passes only once ops have been seen, and names what was."""

from torch import Tensor
from torch.optim import Optimizer

from nnvet.adapters.torch.trace.recorder import TorchOp
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.analysis.wording import listed
from nnvet.model.findings import Check, Status
from nnvet.model.location import Site
from nnvet.model.record import Record


class Coverage(Sensor):
    name = "torch"
    needs_whole_steps = True

    def __init__(self, record: Record) -> None:
        self._record = record
        self._has_ops = False
        self._beside_ops: dict[str, None] = {}

    def after_backward(self, loss: Tensor, site: Site) -> None:
        self._saw("gradients")

    def derived(self, *_: object) -> None:
        self._saw("gradients")

    def after_update(self, optimizer: Optimizer, site: Site) -> None:
        self._saw("updates")

    def _saw(self, what: str) -> None:
        if what not in self._beside_ops:
            self._beside_ops[what] = None
            self.report(is_final=False)

    def report(self, is_final: bool) -> None:
        record = self._record
        self._has_ops = self._has_ops or any(isinstance(op, TorchOp) for op in record.all_ops())
        known = record.checks.get(self.name)
        if self._has_ops and (known is None or known.status is Status.PASSED):
            seen = listed(["ops", *self._beside_ops])
            record.checks[self.name] = Check(self.name, Status.PASSED, f"{seen} were watched")
