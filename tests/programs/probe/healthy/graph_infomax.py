"""Deep Graph Infomax on one graph, whose nodes are meant to affect each other."""

import torch
from torch_geometric.nn import DeepGraphInfomax, GCNConv

torch.manual_seed(0)
group = torch.arange(60) % 3
x = torch.eye(3)[group].repeat(1, 3) + 0.5 * torch.randn(60, 9)
edges = ((group[:, None] == group) & (torch.rand(60, 60) < 0.2)).nonzero().T
model = DeepGraphInfomax(
    16,
    GCNConv(9, 16),
    lambda z, *_: z.mean(0).sigmoid(),
    lambda x, edges: (x[torch.randperm(len(x))], edges),
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(60):
    optimizer.zero_grad()
    model.loss(*model(x, edges)).backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    print(model(x, edges)[0].shape)
