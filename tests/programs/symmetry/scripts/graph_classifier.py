"""A graph network adds a code for each node's place in the batch.

expect: position-encoding
flags: --group permutation
reads: data.x=set:0 data.edge_index=edges data.edge_attr=set:0
"""

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_undirected


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = gnn.GINEConv(nn.Linear(3, 8), edge_dim=2)
        self.norm, self.second = nn.BatchNorm1d(8), gnn.GATConv(8, 8)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(8, 2))

    def forward(self, data):
        x = self.norm(self.first(data.x, data.edge_index, data.edge_attr)).relu()
        x = x + torch.arange(len(x))[:, None].sin()  # cause
        # fixed:
        return self.head(gnn.global_mean_pool(self.second(x, data.edge_index), data.batch))


def graph(n):
    edges = to_undirected(torch.randint(n, (2, 2 * n)))
    return Data(torch.randn(n, 3), edges, torch.randn(edges.shape[1], 2), torch.randint(2, (1,)))


torch.manual_seed(0)
model = Classifier()
optimizer = torch.optim.Adam(model.parameters())
for batch in DataLoader([graph(n) for n in range(8, 24)], batch_size=8):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch), batch.y).backward()
    optimizer.step()
