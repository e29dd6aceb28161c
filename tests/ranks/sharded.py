"""Two ranks train one model. KIND says how it is shared, and FAULT what happens to rank 1."""

import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.checkpoint import checkpoint

KIND, FAULT = os.environ["KIND"], os.environ["FAULT"]
WIDE = 1 << 17 if "wide" in KIND else 16  # too wide for a copy of what is gathered


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.drop = nn.Linear(12, WIDE), nn.Linear(WIDE, 12), nn.Dropout(0.1)

    def forward(self, x, keep, floor):
        h = self.up(x).tanh() * keep
        h = h / h.std(1, keepdim=True)  # value
        return self.drop(x + self.down((h.square() * floor).sqrt()) / WIDE)  # gradient


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([Block(), Block()]), nn.Linear(12, 3)

    def forward(self, x, keep, floor, mask):
        x = self.blocks[0](x, 1, 1)
        if "checkpoint" in KIND:
            x = checkpoint(self.blocks[1], x, keep, floor, use_reentrant=False)
        else:
            x = self.blocks[1](x, keep, floor)
        return self.head(x * mask)  # crash


def share(model):
    mesh = init_device_mesh("cpu", (2,))
    if "tensor" in KIND:
        plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
        for block in model.blocks:
            parallelize_module(block, mesh, plan)
    else:
        policy = MixedPrecisionPolicy(torch.bfloat16 if "half" in KIND else None)
        for part in (*model.blocks, model):
            fully_shard(part, mesh=mesh, mp_policy=policy)


def train(rank, store):
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    torch.manual_seed(0)
    share(model := Net())
    rate = float("inf") if FAULT == "update" else 0.01
    optimizer = torch.optim.SGD(model.parameters(), rate, foreach=False)  # update
    for step in range(8):
        fault = FAULT if (rank, step) == (1, 5) else ""
        x, keep, floor = torch.randn(4, 12), torch.ones(4, 1), torch.ones(4, 1)
        keep[2], floor[1] = fault not in ("value", "skipped"), fault != "gradient"
        errors = model(x, keep, floor, torch.ones(4 + (fault == "crash"), 1)) - x[:, :3]  # crash
        count = torch.ones(3).sum() + rank
        dist.all_reduce(count)
        loss = errors.square().sum() / count
        is_bad = (~loss.isfinite()).float()
        dist.all_reduce(is_bad)
        if FAULT == "skipped" and is_bad:
            continue
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 1:
        issued = dist.group.WORLD._get_sequence_number_for_group()
        print(issued, loss.item(), torch.rand(1).item(), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(train, (f"{folder}/store",), 2, start_method="fork")
