# copy: transformers.models.swin.modeling_swin
import torch
from transformers import SwinConfig
from transformers.models.swin.modeling_swin import SwinForImageClassification

torch.manual_seed(0)
config = SwinConfig(
    image_size=24,
    patch_size=2,
    embed_dim=10,
    depths=[2, 1],
    num_heads=[2, 4],
    window_size=3,
    num_labels=11,
)
model = SwinForImageClassification(config).train()
images, labels = torch.randn(7, 3, 24, 24), torch.randint(11, (7,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(images, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
