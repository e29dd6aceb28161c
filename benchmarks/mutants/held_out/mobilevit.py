# copy: transformers.models.mobilevit.modeling_mobilevit
import torch
from transformers import MobileViTConfig
from transformers.models.mobilevit.modeling_mobilevit import MobileViTForImageClassification

torch.manual_seed(0)
config = MobileViTConfig(
    image_size=64,
    hidden_sizes=[12, 20, 28],
    neck_hidden_sizes=[8, 16, 24, 32, 40, 48, 56],
    num_attention_heads=2,
    expand_ratio=1.0,
    num_labels=7,
    initializer_range=0.2,
)
model = MobileViTForImageClassification(config).train()
images, labels = torch.randn(5, 3, 64, 128), torch.randint(7, (5,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(images, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
