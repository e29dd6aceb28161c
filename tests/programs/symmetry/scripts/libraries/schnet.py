"""PyG's SchNet learns energies, and forces by autograd, with a graph that the script builds.

expect: broken-symmetry
flags: --group E3
reads: pos=point
"""

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import SchNet


def neighbours(pos, batch):
    near = (torch.cdist(pos, pos) < 3.0) & (batch[:, None] == batch)
    edges = near.fill_diagonal_(False).nonzero().T
    offset = pos[edges[0]] - pos[edges[1]]
    return edges, offset[:, :2].norm(dim=-1)  # cause
    # fixed: return edges, offset.norm(dim=-1)


torch.manual_seed(0)
molecules = [
    Data(
        z=torch.randint(1, 9, (n,)),
        pos=torch.randn(n, 3),
        y=torch.randn(1),
        force=torch.randn(n, 3),
    )
    for n in (4, 5, 7, 6, 5, 4, 6, 5)
]
model = SchNet(8, 8, 2, 6, cutoff=3.0, interaction_graph=neighbours)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for batch in DataLoader(molecules, batch_size=4):
    batch.pos.requires_grad_()
    energy = model(batch.z, batch.pos, batch.batch).squeeze(1)
    forces = -torch.autograd.grad(energy.sum(), batch.pos, create_graph=True)[0]
    loss = (energy - batch.y).square().mean() + (forces - batch.force).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
