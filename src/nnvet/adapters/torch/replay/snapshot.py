"""The tensors of a step that went wrong, as a snapshot."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from nnvet.adapters.snapshots import save_snapshot
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.diagnosis import Incident
from nnvet.adapters.torch.trace.contents import is_readable


def save_step(incident: Incident) -> None:
    """Keys are `batch/input_N` and `model_N/<name in its state dict>`."""
    tensors: dict[str, Tensor] = {f"batch/{name}": t for name, t in incident.batch.items()}
    for number, model in enumerate(incident.models):
        own = _compat.unwrapped(model)
        # Not `state_dict`, whose hooks may gather shards from other ranks.
        named = (*own.named_parameters(remove_duplicate=False), *own.named_buffers())
        tensors |= {f"model_{number}/{name}": tensor for name, tensor in named}
    readable = {name: tensor for name, tensor in tensors.items() if is_readable(tensor)}
    save_snapshot(incident.event, readable, _write)


def _write(tensors: Mapping[str, Tensor], file: Path, metadata: dict[str, str]) -> None:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    save_file(copies, file, metadata)
