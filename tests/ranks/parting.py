"""Two ranks under DDP, of which one may go its own way. CASE says how."""

import os
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn

CASE = os.environ["CASE"]


def mean(number):
    total = torch.tensor(float(number))
    dist.all_reduce(total)
    return total / 2


def logs_alone(rank, model, step):
    for _ in range(4):
        loss = step()
        if rank == 0:
            mean(loss)  # logs_alone


def same_size(rank, model, step):
    for number in range(4):
        loss = step()
        if rank == 1 and number == 2:
            mean(number)  # same_size
        mean(loss)


def evaluates(rank, model, step):
    step()
    if rank == 0:
        with torch.no_grad():
            model(torch.randn(4, 3))  # evaluates
    dist.barrier()


def skips(rank, model, step):
    for number in range(8):
        loss = model(torch.randn(4, 3)).mean()
        if (rank, number) == (1, 4):  # skips
            continue
        loss.backward()
    dist.barrier()


def uneven(rank, model, step):
    for _ in range(2):
        for _ in range(5 - rank):  # uneven
            step()


def stops_early(rank, model, step):
    for number in range(8):
        step()
        if number > 3 + rank:  # stops_early
            break


def other_size(rank, model, step):
    step()
    own = torch.ones(2 + rank)
    dist.all_gather([torch.empty_like(own), torch.empty_like(own)], own)  # other_size


def other_group(rank, model, step):
    group = dist.new_group([0, 1])
    step()
    if rank == 0:
        dist.all_reduce(torch.ones(1), group=group)  # other_group
    dist.barrier()


def healthy(rank, model, step):
    group, alone = dist.new_group([0, 1]), dist.new_group([0])
    with model.join():
        for _ in range(3 + 2 * rank):
            with model.no_sync():
                model(torch.randn(4, 3)).mean().backward()
            step()
    if rank == 0:
        time.sleep(0.5)
        dist.send(torch.ones(1), 1)
        dist.all_reduce(torch.ones(1), group=alone)
        dist.barrier()
    else:
        dist.recv(torch.ones(1), 0)
        dist.barrier()
    groups = (None, group)[:: 1 if rank else -1]
    for work in [dist.all_reduce(torch.ones(2), group=one, async_op=True) for one in groups]:
        work.wait()
    dist.all_gather_object([None, None], "x" * 100 * rank)
    dist.monitored_barrier()
    for number in range(200):
        mean(number)
    dist.broadcast(torch.ones(1), 0)


def train(rank, store):
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    layers = [nn.Linear(3, 3), nn.BatchNorm1d(3) if CASE in ("evaluates", "healthy") else nn.Tanh()]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step():
        loss = (model(torch.randn(4, 3)) - 1).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    globals()[CASE](rank, model, step)
    model = None  # gloo can deadlock if a DDP model outlives its group
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(train, (f"{folder}/store",), 2, start_method="fork")
