# copy: transformers.models.whisper.modeling_whisper
import torch
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperForConditionalGeneration

torch.manual_seed(0)
config = WhisperConfig(
    vocab_size=53,
    num_mel_bins=10,
    d_model=24,
    encoder_layers=1,
    decoder_layers=2,
    encoder_attention_heads=4,
    decoder_attention_heads=2,
    encoder_ffn_dim=40,
    decoder_ffn_dim=36,
    max_source_positions=9,
    max_target_positions=15,
    pad_token_id=0,
    bos_token_id=1,
    eos_token_id=2,
    decoder_start_token_id=1,
    attn_implementation="eager",
)
model = WhisperForConditionalGeneration(config).train()
audio, tokens = torch.randn(5, 10, 18), torch.randint(3, 53, (5, 7))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(audio, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
