"""PyG's DimeNet, in a module that takes the whole batch and scales the positions.

Its searches for neighbours and triplets need compiled extensions, so the script has its own.

expect: broken-symmetry
flags: --group E3
reads: data.pos=point
"""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.models import dimenet


def radius_graph(pos, r, batch, max_num_neighbors):
    near = (torch.cdist(pos, pos) < r) & (batch[:, None] == batch)
    return near.fill_diagonal_(False).nonzero().T


def triplets(edges, num_nodes):
    j, i = edges
    ji, kj = ((j[:, None] == i) & (i[:, None] != j)).nonzero().T
    return i, j, i[ji], j[ji], j[kj], kj, ji


dimenet.radius_graph, dimenet.triplets = radius_graph, triplets


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = dimenet.DimeNet(8, 1, 1, 2, 2, 3, cutoff=4.0, num_output_layers=1)

    def forward(self, data):
        pos = data.pos * torch.tensor([0.5, 0.5, 0.6])  # cause
        # fixed: pos = data.pos * 0.5
        return self.net(data.z, pos, data.batch).squeeze(1)


torch.manual_seed(0)
molecules = [
    Data(z=torch.randint(1, 9, (n,)), pos=3 * torch.randn(n, 3), y=torch.randn(1))
    for n in (4, 5, 6, 5, 4, 6)
]
model = Regressor()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for batch in DataLoader(molecules, batch_size=2):
    optimizer.zero_grad()
    nn.functional.l1_loss(model(batch), batch.y).backward()
    optimizer.step()
