"""How often `nnvet compare` names the edited line, in transformers' own Llama and BERT.

python benchmarks/edits.py          40 seeded edits, and eager against fused attention
python benchmarks/edits.py --cost   CPU time of a comparison, over that of the two plain runs
"""

import argparse
import ast
import importlib.util
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from nnvet.model.changes import EditSource, SetSetting
from nnvet.model.location import Span
from nnvet.runner.script import Target
from nnvet.runner.trials.capture import ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.source.text import span_of
from nnvet.tools.compare.runs import ALIKE, Recordist, recording_of
from nnvet.tools.compare.verdict import Run, compare

EDITS_EACH = 20
SCRIPT = """\
import sys
import torch
import bert, llama

torch.manual_seed(0)
name, attention = sys.argv[1:]
sizes = dict(vocab_size=40, hidden_size=32, intermediate_size=48, num_hidden_layers=2)
sizes |= dict(num_attention_heads=4, initializer_range=0.2, attn_implementation=attention)
if name == "llama":
    model = llama.LlamaForCausalLM(llama.LlamaConfig(num_key_value_heads=2, **sizes))
else:
    model = bert.BertForPreTraining(bert.BertConfig(max_position_embeddings=16, **sizes))
ids = torch.randint(1, 40, (3, 8))
given = dict(attention_mask=torch.arange(8) < torch.tensor([[8], [6], [5]]), labels=ids)
if name == "bert":
    given |= dict(token_type_ids=ids % 2, next_sentence_label=ids[:, 0] % 2)
optimizer = torch.optim.SGD(model.eval().parameters(), 0.1)
for _ in range(2):
    loss = model(ids, **given).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""
# The dearest case: the runs part near their end, so each runs twice.
ENCODER = """\
import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(55):
    optimizer.param_groups[0]["lr"] = 1e-3 if step < 50 else 1e-4
    x = torch.randn(16, 64, 128)
    loss = (model(x) - x.flip(1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
"""
SIGNS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}


def copy_model(name, folder):
    """A library's lines are never a cause, so the model becomes a file of the project's."""
    package = Path(importlib.util.find_spec("transformers").origin).parent
    source = (package / "models" / name / f"modeling_{name}.py").read_text()
    source = re.sub(r"(?m)^from \.\.\.(?=\w)", "from transformers.", source)
    source = source.replace("from ... ", "from transformers ")
    source = source.replace("from .conf", f"from transformers.models.{name}.conf")
    (folder / f"{name}.py").write_text(source)
    return folder / f"{name}.py"


def variants_of(node):
    """A constant or an axis, a sign, or a dropped term."""
    match node:
        case ast.Constant(value) if type(value) is float:
            yield repr(value * 2 or 0.1)
        case ast.Constant(value) if type(value) is int:
            yield from (str(value + 1), str(value - 1))
        case ast.UnaryOp(ast.USub(), operand):
            yield ast.unparse(operand)
        case ast.BinOp(left, operator, right) if type(operator) in SIGNS:
            yield f"({ast.unparse(ast.BinOp(left, SIGNS[type(operator)](), right))})"
            yield from (f"({ast.unparse(left)})", f"({ast.unparse(right)})")
        case ast.Call(_, [ast.Name(name)], []):
            yield name


def edits_of(file, recording):
    """In the statements that have run."""
    spans = {span for node in recording.nodes for span in node.stack if span.file == str(file)}
    lines = {line for span in spans for line in range(span.line, span.end_line + 1)}
    nodes = (one for one in ast.walk(ast.parse(file.read_text())) if isinstance(one, ast.expr))
    return [
        EditSource(span_of(node, Span(str(file), 0)), text)
        for node in nodes
        if node.lineno in lines and node.lineno == node.end_lineno
        for text in variants_of(node)
    ]


def shapes_of(recording):
    """Of each layer's result."""
    return {node.numbers.shape for node in recording.nodes if node.numbers and node.maker}


def try_model(capture, name, file):
    def run(attention, *edits):
        outcome = capture.run(SetSetting("arguments", (name, attention)), *edits)
        return recording_of(outcome, name), [float(one) for one in outcome.printed.split()[-2:]]

    old, losses = run("eager")
    print(f"{name}, eager against sdpa: {compare(Run(old), Run(run('sdpa')[0])).verdict}")
    edits, scores = edits_of(file, old), []
    random.Random(0).shuffle(edits)
    for edit in edits:
        new, others = run("eager", edit)
        if new.failure or not shapes_of(new) <= shapes_of(old):
            continue
        if not any(abs(one / other - 1) > 1e-5 for one, other in zip(others, losses, strict=True)):
            continue  # it changes nothing
        # Without the old source, nnvet cannot prefer an edited line, as after a rewrite.
        reports = [compare(Run(one), Run(new)) for one in (old, replace(old, sources={}))]
        lines = [one.findings and getattr(one.findings[0].cause, "line", None) for one in reports]
        scores.append([line == edit.span.line for line in lines])
        print(f"  line {edit.span.line} -> {edit.text[:50]}: blamed {lines}", flush=True)
        if len(scores) == EDITS_EACH:
            break
    return scores


def locate(folder):
    files = {name: copy_model(name, folder) for name in ("llama", "bert")}
    (folder / "train.py").write_text(SCRIPT)
    settings = Settings(is_watched=False, observer=Recordist(ALIKE))
    with ScriptCapture(
        Target("train.py", ("llama", "eager")), folder, settings=settings
    ) as capture:
        scores = [one for name in files for one in try_model(capture, name, files[name])]
    right, unaided = map(sum, zip(*scores, strict=True))
    print(f"{right} of {len(scores)} edits get their line; {unaided} do by data flow alone")


def cpu_seconds(*words):
    before = os.times()
    subprocess.run([sys.executable, *words], stdout=subprocess.DEVNULL, check=False)
    return sum(os.times()[2:4]) - sum(before[2:4])


def cost(folder):
    pairs = Path(__file__).parents[1] / "tests" / "compare" / "pairs"
    (folder / "encoder_old.py").write_text(ENCODER)
    (folder / "encoder.py").write_text(ENCODER.replace("step < 50", "step <= 50"))
    for new in (pairs / "optax_decay.py", folder / "encoder.py"):
        name, scripts = new.stem, (new.with_stem(f"{new.stem}_old"), new)
        plain = sum(cpu_seconds(script) for script in scripts)
        compared = cpu_seconds("-m", "nnvet", "compare", *scripts)
        print(f"{name}: {plain:.1f} s plain, {compared:.1f} s compared, {compared / plain:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cost", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        (cost if parser.parse_args().cost else locate)(Path(scratch).resolve())
