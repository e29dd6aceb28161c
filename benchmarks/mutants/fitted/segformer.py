# copy: transformers.models.segformer.modeling_segformer
import torch
from transformers import SegformerConfig
from transformers.models.segformer.modeling_segformer import SegformerForSemanticSegmentation

torch.manual_seed(0)
config = SegformerConfig(
    num_encoder_blocks=2,
    depths=[1, 1],
    sr_ratios=[2, 1],
    hidden_sizes=[10, 18],
    patch_sizes=[7, 3],
    strides=[4, 2],
    num_attention_heads=[2, 3],
    mlp_ratios=[2, 2],
    decoder_hidden_size=14,
    num_labels=11,
)
model = SegformerForSemanticSegmentation(config).train()
images, labels = torch.randn(5, 3, 32, 48), torch.randint(11, (5, 32, 48))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(images, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
