"""A GAN in Lightning: two optimizers, and losses that are not meant to fall."""

import lightning
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce


class Gan(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.make = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
        self.judge = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(), nn.Linear(16, 1))

    def training_step(self, real):
        of_maker, of_judge = self.optimizers()
        fake, ones = self.make(torch.randn(len(real), 4)), torch.ones(len(real), 1)
        of_judge.zero_grad()
        for points, truth in ((real, ones), (fake.detach(), 0 * ones)):
            self.manual_backward(bce(self.judge(points), truth))
        of_judge.step()
        of_maker.zero_grad()
        self.manual_backward(bce(self.judge(fake), ones))
        of_maker.step()

    def configure_optimizers(self):
        return [torch.optim.Adam(one.parameters(), 2e-3) for one in (self.make, self.judge)]


torch.manual_seed(0)
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
loader = torch.utils.data.DataLoader(torch.randn(512, 2) * 0.3 + 1, 32, shuffle=True)
lightning.Trainer(max_epochs=8, accelerator="cpu", **quiet).fit(Gan(), loader)
