"""The probes of a forward pass: from Python, and on the architectures of transformers."""

import inspect
import json
from pathlib import Path

import pytest
import torch
from harness.launch import forked
from torch import nn

import nnvet

ARCHITECTURES = Path(__file__).with_name("architectures.py")
PROBES = ("sees-future", "padding-leak", "cache-mismatch", "samples-mix")


class Model(nn.Module):
    def __init__(self, fault=""):
        super().__init__()
        torch.manual_seed(0)
        self.fault = fault
        self.embed, self.drop = nn.Embedding(10, 4), nn.Dropout(0.5)
        self.gru = nn.GRU(4, 6, batch_first=True)

    def forward(self, tokens, state=None):
        x = self.drop(self.embed(tokens))
        if self.fault == "positions":
            x = x - x.mean(1, keepdim=True)  # positions
        if self.fault == "samples":
            x = x - x.mean(0)  # samples
        return self.gru(x, state)

    def steps(self, tokens):
        state, outputs = None, []
        for token in tokens.split(1, dim=1):
            output, state = self(token, state)
            if self.fault == "state":
                state = state.tanh()  # state
            outputs.append(output)
        return torch.cat(outputs, 1)


TOKENS = torch.tensor(
    [[1, 2, 3, 4, 5, 6, 7, 8], [3, 1, 4, 1, 5, 0, 0, 0], [2, 7, 1, 8, 0, 0, 0, 0]]
)
ASSERTIONS = {
    "sees-future": (nnvet.assert_causal, "positions"),
    "padding-leak": (nnvet.assert_ignores_padding, "positions"),
    "samples-mix": (nnvet.assert_samples_apart, "samples"),
    "cache-mismatch": (lambda m, args: nnvet.assert_cache_agrees(m, args, m.steps), "state"),
}


def marked(source, mark):
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"  # {mark}")]


@pytest.mark.parametrize("code", ASSERTIONS)
def test_assertion_names_the_line_and_leaves_the_model_as_it_was(code):
    require, fault = ASSERTIONS[code]
    require(Model(), TOKENS)
    model = Model(fault)
    generator = torch.get_rng_state()

    with pytest.raises(AssertionError, match=code) as failure:
        require(model, TOKENS)

    (line,) = marked(inspect.getsource(inspect.getmodule(Model)), fault)
    assert f"test_model_probes.py:{line}" in str(failure.value)
    assert "Which" in str(failure.value)  # the picture
    assert model.training and torch.equal(generator, torch.get_rng_state())


def test_assertion_fails_if_nothing_could_be_tested():
    with pytest.raises(AssertionError, match="not checked: no padded input"):
        nnvet.assert_ignores_padding(Model(), TOKENS[:, :4])


def probed(folder, *arguments):
    source = ARCHITECTURES.read_text()
    (folder / "script.py").write_text(source)
    only = [word for name in PROBES for word in ("--only", name)]
    words = ["probe", "--json", "report.json", *only, "script.py", *arguments]
    result = forked("nnvet", *words, folder=folder, source=source)
    assert (folder / "report.json").exists(), result.stderr
    return json.loads((folder / "report.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mamba", "bart"])
def test_architecture_passes_every_probe(name, tmp_path):
    report = probed(tmp_path, name)

    assert report["findings"] == []
    assert {c["status"] for c in report["checks"] if c["name"] in PROBES} == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fault", "code"),
    [
        ("llama", "cache", "cache-mismatch"),
        ("roberta", "pooling", "padding-leak"),
    ],
)
def test_broken_architecture_is_located(name, fault, code, tmp_path):
    (finding,) = probed(tmp_path, name, fault)["findings"]

    assert finding["code"] == code
    assert finding["cause"]["line"] in marked(ARCHITECTURES.read_text(), fault)
