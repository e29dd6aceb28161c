# copy: torch_geometric.nn.conv.gatv2_conv
# copy: torch_geometric.nn.conv.nn_conv
# copy: torch_geometric.nn.aggr.set2set
import torch
from torch_geometric.nn.aggr.set2set import Set2Set
from torch_geometric.nn.conv.gatv2_conv import GATv2Conv
from torch_geometric.nn.conv.nn_conv import NNConv

torch.manual_seed(0)
model = torch.nn.ModuleList(
    [
        GATv2Conv(10, 6, heads=3, edge_dim=4),
        NNConv(18, 7, torch.nn.Linear(4, 18 * 7)),
        Set2Set(7, 2),
        torch.nn.Linear(14, 2),
    ]
)
nodes, edges, bonds = torch.randn(45, 10), torch.randint(45, (2, 61)), torch.randn(61, 4)
graphs = torch.arange(45) // 9
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = (
        (
            model[3](model[2](model[1](model[0](nodes, edges, bonds), edges, bonds), graphs))
            - torch.ones(5, 2)
        )
        .square()
        .mean()
    )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
