"""What `nnvet probe` adds to a run of a 4-layer GPT-2, in the time of its training steps.

The script trains for a few steps and generates. The time of a plain run, with its start-up, is
taken off. Further arguments go to `nnvet probe`.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_STEPS = 100
SCRIPT = """
import time
import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=1000, n_positions=128, n_embd=256, n_layer=4, n_head=4)
model = GPT2LMHeadModel(config).train()
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
times = []
for _ in range(12):
    start = time.process_time()
    mask = torch.arange(128) < torch.randint(64, 129, (8, 1))
    ids = (torch.randint(1, 4, (8, 128)).cumsum(1) + torch.randint(500, (8, 1))) * mask
    model(ids, attention_mask=mask.long(), labels=ids.masked_fill(~mask, -100)).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    times.append(time.process_time() - start)
model.eval().generate(ids[:2, :16], max_new_tokens=16, pad_token_id=0)
print(sorted(times)[len(times) // 2])
"""


def run(folder, *words):
    """The CPU seconds of the command and of all that it started, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *words, "train.py"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), done.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(SCRIPT)
        plain, printed = run(folder)
        options = ["--seconds", "600", "--json", "report.json", *sys.argv[1:]]
        probed, _ = run(folder, "-m", "nnvet", "probe", *options)
        checks = json.loads(Path(folder, "report.json").read_text())["checks"]
    print("passed:", ", ".join(one["name"] for one in checks if one["status"] == "passed"))
    step = float(printed.split()[-1])
    steps = (probed - plain) / step
    print(f"a step: {step:.2f} s; the script: {plain:.1f} s; probed: {probed:.1f} s")
    print(f"probing takes as long as {steps:.0f} steps, and may take {MOST_STEPS}")
    sys.exit(steps > MOST_STEPS)
