"""Self-distillation: the teacher is an average of the student, and centres its batch."""

import copy

import torch
from torch import nn

torch.manual_seed(0)
student = nn.Sequential(nn.Linear(6, 24), nn.BatchNorm1d(24), nn.GELU(), nn.Linear(24, 10))
teacher = copy.deepcopy(student).requires_grad_(False)
optimizer = torch.optim.AdamW(student.parameters(), 1e-3)
data = torch.randn(8, 6)[torch.randint(8, (320,))] + 0.3 * torch.randn(320, 6)
for _ in range(12):
    for x in data.split(32):
        aim = teacher(x + 0.3 * torch.randn_like(x))
        aim = ((aim - aim.mean(0)) / 0.3).softmax(1)
        loss = nn.functional.cross_entropy(student(x + 0.3 * torch.randn_like(x)), aim)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.02)
