"""Molecules are packed into one graph, whose edges are found by distance alone.

expect: samples-mix
mentions: graphs mix
flags: --only samples-mix
"""

import torch
from torch import nn

torch.manual_seed(0)


class Energy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.radial, self.head = nn.Embedding(4, 8), nn.Linear(1, 8), nn.Linear(8, 1)

    def forward(self, kinds, places, molecule):
        near = torch.cdist(places, places) < 2
        edges = near.nonzero().T  # cause
        # fixed: edges = (near & (molecule == molecule[:, None])).nonzero().T
        lengths = (places[edges[0]] - places[edges[1]]).norm(dim=1, keepdim=True)
        x = self.embed(kinds)
        x = x.index_add(0, edges[0], 0.1 * x[edges[1]] * self.radial(lengths))
        return torch.zeros(6).index_add(0, molecule, self.head(x.tanh())[:, 0])


model = Energy()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(5):
    molecule = torch.arange(6).repeat_interleave(torch.randint(3, 7, (6,)))
    energies = model(torch.randint(4, molecule.shape), torch.randn(len(molecule), 3), molecule)
    optimizer.zero_grad()
    nn.functional.mse_loss(energies, torch.randn(6)).backward()
    optimizer.step()
