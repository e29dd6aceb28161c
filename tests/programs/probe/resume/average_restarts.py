"""A trainer's moving average is not in the checkpoint, and begins again at the loaded weights.

expect: resume
mentions: `self.average`
"""

import copy
import os

import torch
from torch import nn


class Trainer:
    def __init__(self, file):
        torch.manual_seed(0)
        self.file, self.step = file, 0
        self.net = nn.Sequential(nn.Linear(4, 8), nn.SiLU(), nn.Linear(8, 2))
        self.descent = torch.optim.SGD(self.net.parameters(), 0.05, momentum=0.9)
        saved = torch.load(file) if os.path.exists(file) else None
        if saved:
            self.net.load_state_dict(saved["net"])
            self.descent.load_state_dict(saved["descent"])
            self.step = saved["step"]
        self.average = copy.deepcopy(self.net).requires_grad_(False)  # cause
        # added: saved and self.average.load_state_dict(saved["average"])

    def train(self, until):
        while self.step < until:
            x = torch.randn(32, 4, generator=torch.Generator().manual_seed(self.step))
            loss = (self.net(x) - x[:, :2]).square().mean()
            self.descent.zero_grad()
            loss.backward()
            self.descent.step()
            with torch.no_grad():
                for slow, fast in zip(
                    self.average.parameters(), self.net.parameters(), strict=True
                ):
                    slow.lerp_(fast, 0.05)
            self.step += 1
        state = {"net": self.net.state_dict(), "descent": self.descent.state_dict()}
        # added: state["average"] = self.average.state_dict()
        torch.save({**state, "step": self.step}, self.file)


Trainer("job.pt").train(30)
Trainer("job.pt").train(60)
