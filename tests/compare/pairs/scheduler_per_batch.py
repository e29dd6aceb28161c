"""The loop becomes a class, which steps the scheduler after each batch and not each epoch."""

import torch
from torch import nn
from torch.optim.lr_scheduler import StepLR


class Trainer:
    def __init__(self, model):
        self.model = model
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
        self.schedule = StepLR(self.optimizer, step_size=6, gamma=0.5)

    def epoch(self, inputs, targets):
        for start in (0, 20, 40):
            rows = slice(start, start + 20)
            loss = nn.functional.mse_loss(self.model(inputs[rows]), targets[rows])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.schedule.step()  # cause
            # fixed: start == 40 and self.schedule.step()
        return float(loss.detach())


torch.manual_seed(0)
inputs = torch.randn(60, 5)
targets = inputs.mm(torch.randn(5, 1))
trainer = Trainer(nn.Sequential(nn.Linear(5, 12), nn.SiLU(), nn.Linear(12, 1)))
losses = [trainer.epoch(inputs, targets) for _ in range(8)]
print(f"final {losses[-1]:.6f}")
