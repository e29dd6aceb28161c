"""The model is cast after it was wrapped, so the wrapper no longer hears of its gradients.

expect: replica-drift
mentions: is cast or moved after
"""

import os

import torch
import torch.distributed as dist
from torch import nn


def work(rank):
    store = f"file://{__file__}.{os.getppid()}"  # an earlier run may have left its file behind
    dist.init_process_group("gloo", store, rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = nn.Linear(3, 1)
    # added: model.double()
    model = nn.parallel.DistributedDataParallel(model)
    model.double()  # cause
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        loss = (model(torch.randn(8, 3).double()) - 2).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    del model  # gloo can deadlock if a DDP model outlives its group
    dist.destroy_process_group()


torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
