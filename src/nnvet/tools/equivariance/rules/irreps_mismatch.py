"""A layer that declares irreps is given, or is asked for, other ones."""

from nnvet.analysis.irreps import written_at
from nnvet.analysis.lineage import ancestors
from nnvet.model.findings import Label
from nnvet.model.graph import Call, Component
from nnvet.tools.equivariance.rules._diagnosis import Diagnosis
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import library_calls

CODE = "irreps-mismatch"
_FIX = "give both sides one Irreps object: the same multiplicities, degrees, parities and order"


def match(breach: Breach) -> Diagnosis | None:
    natures = [breach.nature(value) for value in breach.moving]
    calls = [call for call in library_calls(breach.op) if "irreps_out" in call.component.settings]
    if not calls or breach.family is Family.TRANSLATION or Nature.POINT in natures:
        return None
    layer = calls[-1].component
    if breach.blame.mistyped:
        message = f"{layer.type} gives {layer.settings['irreps_out']}, unlike the output's word"
        return Diagnosis(CODE, message, _FIX, in_settings=True)
    wanted = [
        str(irreps) for name, irreps in layer.settings.items() if name.startswith("irreps_in")
    ]
    message = f"{layer.type} reads its input as {' and '.join(wanted) or 'scalars'}"
    for source in _sources(calls[-1], breach):
        given, built = source.settings["irreps_out"], source.built.span
        if given not in wanted:
            labels = (Label(built, f"gives {given}"),) if built else ()
            message += f", but {source.type} gives it {given}"
            return Diagnosis(
                CODE,
                message,
                _FIX,
                in_settings=True,
                labels=labels,
                cause=written_at(layer.built, wanted),
            )
    message += ", but that is not how the input transforms"
    return Diagnosis(CODE, message, _FIX, in_settings=True)


def _sources(call: Call, breach: Breach) -> list[Component]:
    """The layers with irreps that made the inputs of `call`."""
    makers = {
        value: other.component
        for other in breach.comparison.trace.calls
        if "irreps_out" in other.component.settings
        for value in other.outputs.values()
    }
    behind = ancestors(*call.inputs.values(), through=lambda value: value not in makers)
    widths = {value.shape[-1:] for value in call.inputs.values()}
    return [makers[value] for value in behind if value in makers and value.shape[-1:] in widths]
