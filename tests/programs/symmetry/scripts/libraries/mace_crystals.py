"""MACE learns the energies, forces and stresses of small crystals, with a hook on a layer.

expect: componentwise-nonlinearity
flags: --group E3
reads: data.positions=point data.cell=vector forces=vector stress=tensor
needs: mace
"""

# isort: skip_file (MACE sets a variable that the import of e3nn needs)
import numpy as np
import torch
from e3nn import o3
from mace import data, modules, tools


def damp(layer, args, features):
    return features.tanh()  # cause
    # fixed: return features * 0.9


def crystal(random, atoms):
    cell = np.diag([3.6, 3.9, 4.2]) + random.normal(0, 0.2, (3, 3))
    targets = {
        "energy": random.normal(),
        "forces": random.normal(size=(atoms, 3)),
        "stress": random.normal(size=6),
    }
    configuration = data.Configuration(
        atomic_numbers=random.choice([1, 8], atoms),
        positions=(np.arange(atoms)[:, None] / atoms + random.normal(0, 0.1, (atoms, 3))) @ cell,
        properties=targets,
        property_weights={},
        cell=cell,
        pbc=(True, True, True),
    )
    return data.AtomicData.from_config(configuration, z_table=table, cutoff=3.0)


torch.manual_seed(0)
random, table = np.random.default_rng(0), tools.AtomicNumberTable([1, 8])
crystals = [crystal(random, atoms) for atoms in (4, 5, 4, 6)]
block = modules.interaction_classes["RealAgnosticResidualInteractionBlock"]
model = modules.ScaleShiftMACE(
    atomic_inter_scale=1.0,
    atomic_inter_shift=0.0,
    r_max=3.0,
    num_bessel=4,
    num_polynomial_cutoff=5,
    max_ell=2,
    interaction_cls=block,
    interaction_cls_first=block,
    num_interactions=2,
    num_elements=2,
    hidden_irreps=o3.Irreps("4x0e+4x1o"),
    MLP_irreps=o3.Irreps("4x0e"),
    atomic_energies=np.array([-1.0, -3.0]),
    avg_num_neighbors=8.0,
    atomic_numbers=table.zs,
    correlation=2,
    gate=torch.nn.functional.silu,
    radial_MLP=[8],
)
model.products[0].register_forward_hook(damp)
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for batch in tools.torch_geometric.dataloader.DataLoader(crystals, batch_size=2):
    out = model(batch.to_dict(), training=True, compute_stress=True)
    loss = sum((out[name] - batch[name]).square().mean() for name in ("energy", "forces", "stress"))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
