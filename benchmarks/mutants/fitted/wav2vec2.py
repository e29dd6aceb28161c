# copy: transformers.models.wav2vec2.modeling_wav2vec2
import torch
from transformers import Wav2Vec2Config
from transformers.models.wav2vec2.modeling_wav2vec2 import Wav2Vec2ForSequenceClassification

torch.manual_seed(0)
config = Wav2Vec2Config(
    hidden_size=24,
    num_hidden_layers=2,
    num_attention_heads=4,
    intermediate_size=40,
    conv_dim=(10, 14),
    conv_stride=(3, 2),
    conv_kernel=(4, 3),
    num_conv_pos_embeddings=8,
    num_conv_pos_embedding_groups=2,
    classifier_proj_size=18,
    num_labels=7,
    mask_time_prob=0.0,
    layerdrop=0.0,
    attn_implementation="eager",
)
model = Wav2Vec2ForSequenceClassification(config).train()
audio, labels = torch.randn(5, 72), torch.randint(7, (5,))
mask = (torch.arange(72) < torch.tensor([[72], [60], [50], [72], [66]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(audio, attention_mask=mask, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
