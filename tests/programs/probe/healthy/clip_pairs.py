"""CLIP holds every text of a batch against every image, and computes its own loss."""

import torch
from transformers import CLIPConfig, CLIPModel

torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
sizes["num_attention_heads"] = 2
text = {**sizes, "vocab_size": 20, "bos_token_id": 1, "eos_token_id": 19, "pad_token_id": 0}
vision = {**sizes, "image_size": 4, "patch_size": 2}
model = CLIPModel(CLIPConfig(text_config=text, vision_config=vision, projection_dim=8))
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
looks = torch.randn(16, 3, 4, 4)
for _ in range(50):
    kinds = torch.randperm(16)[:8]
    words = torch.stack([0 * kinds + 1, kinds + 2, 0 * kinds + 19], 1)
    images = looks[kinds] + 0.2 * torch.randn(8, 3, 4, 4)
    optimizer.zero_grad()
    model(input_ids=words, pixel_values=images, return_loss=True).loss.backward()
    optimizer.step()
