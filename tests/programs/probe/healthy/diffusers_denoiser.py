"""A denoiser under Accelerate, with accumulation: its target is a draw that is in its input."""

import torch
from accelerate import Accelerator
from diffusers import DDPMScheduler, UNet2DModel

torch.manual_seed(0)
blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
sizes = {"block_out_channels": [8], "layers_per_block": 1, "norm_num_groups": 2}
model = UNet2DModel(4, 1, 1, **blocks, **sizes, add_attention=False)
noising, accelerator = DDPMScheduler(50), Accelerator(gradient_accumulation_steps=2, cpu=True)
loader = torch.utils.data.DataLoader(torch.randn(64, 1, 1, 4).sign().expand(-1, -1, 4, -1), 8)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for _ in range(5):
    for images in loader:
        with accelerator.accumulate(model):
            noise, times = torch.randn_like(images), torch.randint(50, (len(images),))
            guess = model(noising.add_noise(images, noise, times), times).sample
            accelerator.backward(torch.nn.functional.mse_loss(guess, noise))
            optimizer.step()
            optimizer.zero_grad()
