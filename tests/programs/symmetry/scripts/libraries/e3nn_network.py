"""An e3nn convolution on dicts, whose edges and their harmonics are computed before the model.

expect: componentwise-nonlinearity
flags: --group O3
reads: graph.harmonics=1x0e+1x1o+1x2e 1=1x0e+1x1o
"""

import torch
from e3nn import o3
from e3nn.nn import FullyConnectedNet, Gate
from torch import nn

HARMONICS = o3.Irreps.spherical_harmonics(2)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = Gate("4x0e", [torch.tanh], "3x0e", [torch.sigmoid], "2x1o+1x2e")
        self.product = o3.FullyConnectedTensorProduct(
            "2x0e", HARMONICS, self.gate.irreps_in, shared_weights=False
        )
        self.radial = FullyConnectedNet([1, 6, self.product.weight_numel], torch.tanh)
        self.out = o3.Linear(self.gate.irreps_out, "0e+1o")

    def forward(self, graph):
        source, target = graph["edges"]
        sent = self.product(graph["x"][source], graph["harmonics"], self.radial(graph["length"]))
        h = self.gate(sent.new_zeros(len(graph["x"]), sent.shape[1]).index_add(0, target, sent))
        h = torch.nn.functional.silu(h)  # cause
        # fixed:
        return self.out(h)


def sample(n):
    pos = torch.randn(n, 3)
    edges = (torch.cdist(pos, pos) < 2.5).fill_diagonal_(False).nonzero().T
    offset = pos[edges[0]] - pos[edges[1]]
    return {
        "pos": pos,
        "x": torch.randn(n, 2),
        "edges": edges,
        "harmonics": o3.spherical_harmonics(HARMONICS, offset, True),
        "length": offset.norm(dim=1, keepdim=True),
        "target": torch.randn(n, 4),
    }


torch.manual_seed(0)
model = Network()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for graph in map(sample, (6, 8, 7)):
    optimizer.zero_grad()
    (model(graph) - graph["target"]).square().mean().backward()
    optimizer.step()
