# copy: diffusers.models.autoencoders.autoencoder_kl
# copy: diffusers.models.autoencoders.vae
# copy: diffusers.models.upsampling
# copy: diffusers.models.downsampling
import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL

torch.manual_seed(0)
model = AutoencoderKL(
    block_out_channels=(16, 24),
    down_block_types=("DownEncoderBlock2D",) * 2,
    up_block_types=("UpDecoderBlock2D",) * 2,
    latent_channels=6,
    norm_num_groups=4,
)
images = torch.randn(5, 3, 8, 14)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = (model(images, sample_posterior=True).sample - images).square().mean() + model.encode(
        images
    ).latent_dist.kl().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
