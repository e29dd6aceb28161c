# copy: transformers.models.levit.modeling_levit
import torch
from transformers import LevitConfig
from transformers.models.levit.modeling_levit import LevitForImageClassification

torch.manual_seed(0)
config = LevitConfig(
    image_size=64,
    hidden_sizes=[16, 24, 40],
    num_attention_heads=[2, 3, 4],
    depths=[1, 1, 1],
    key_dim=[4, 4, 4],
    num_labels=7,
)
model = LevitForImageClassification(config).train()
images, labels = torch.randn(5, 3, 64, 64), torch.randint(7, (5,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(images, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
