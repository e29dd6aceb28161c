# copy: torch_geometric.nn.dense.dense_gat_conv
# copy: torch_geometric.nn.dense.diff_pool
# copy: torch_geometric.nn.conv.transformer_conv
import torch
from torch_geometric.nn.conv.transformer_conv import TransformerConv
from torch_geometric.nn.dense.dense_gat_conv import DenseGATConv
from torch_geometric.nn.dense.diff_pool import dense_diff_pool

torch.manual_seed(0)
model = torch.nn.ModuleList(
    [
        TransformerConv(10, 6, heads=2, edge_dim=4, beta=True),
        DenseGATConv(12, 7, heads=3),
        torch.nn.Linear(21, 8),
    ]
)
nodes, edges, bonds = torch.randn(45, 10), torch.randint(45, (2, 61)), torch.randn(61, 4)
near, mask = (torch.rand(5, 9, 9) < 0.4).float(), torch.rand(5, 9) < 0.9


def loss_of():
    hidden = model[1](model[0](nodes, edges, bonds).view(5, 9, 12), near, mask)
    pooled, _, link, entropy = dense_diff_pool(hidden, near, model[2](hidden), mask)
    return (pooled - torch.ones(5, 8, 21)).square().mean() + link + entropy


optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = loss_of()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
