"""Secrets stay out of every report, and ordinary words stay in."""

import shlex
import sys

import pytest
from harness.launch import forked

from nnvet.model.figures import Table
from nnvet.model.findings import Check, Finding, Label, Report, Severity, Status
from nnvet.model.location import Span
from nnvet.report import html, json_format, sarif, terminal
from nnvet.report.alerts import alert
from nnvet.report.masking import masked

SECRET = "made4up9a1c77e2"
LETTERS = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7"


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        ("--hf-token {}", "plainword"),
        ("--token={}", "plainword"),
        ("--password '{}'", "two words"),
        ("--wandb_key {}", "plainword"),
        ("--service-key {}", SECRET),
        ("+logger.apiKey={}", "plainword"),
        ("db.password={}", "my_secret"),
        ("--set auth.token={}", "plainword"),
        ("--db postgres://me:{}@host/db", "p@ss:word"),
        ("--data 'https://host/a.csv?sv=1&sig={}'", SECRET),
        ("""--config '{{"api_key": "{}"}}'""", "plainword"),
        ("--header 'Authorization: Bearer {}'", "plainword"),
        ("-k {}", LETTERS),
        ("--who {}", f"hf_{LETTERS}"),
    ],
)
def test_a_secret_argument_is_masked_wherever_it_turns_up(monkeypatch, words, secret):
    monkeypatch.setattr(sys, "argv", ["train.py", *shlex.split(words.format(secret))])

    assert masked(" ".join(sys.argv)) == " ".join(["train.py", *shlex.split(words.format("***"))])
    assert masked(f"KeyError: {secret!r} was refused") == "KeyError: '***' was refused"


@pytest.mark.parametrize(
    "words",
    [
        "--lr 3e-4 --max-tokens 512 --tokenizer gpt2 --keys a,b --monkey capuchin",
        "--eos-token '</s>' --pad_token '[PAD]' --stop-token newline --pad-token-id 50256",
        "--metric-key val_acc_top1 --sort-key length --key 42 model.key_dim=64 --token 50256",
        "--model-key resnet50v2 --key efficientnetb0 --first-pass=true",
        "--use-auth-token --resume --token-file secrets/hub.txt use_auth_token=true",
        "--revision 0f3c1a9b7d5e2f4a6c8b0d1e3f5a7c9b2d4e6f80 resnet50_imagenet1k_v2_run3",
        "--data https://host:8080/a@b git@host:me/repo --model sk-learn-baseline-for-tables",
    ],
)
def test_ordinary_arguments_stay(monkeypatch, words):
    monkeypatch.setattr(sys, "argv", ["train.py", *shlex.split(words)])

    assert masked(" ".join(sys.argv)) == " ".join(sys.argv)


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("WANDB_API_KEY", "plainword", "***"),
        ("PGPASSWORD", "plainword", "***"),
        ("GITHUB_TOKEN", "plainword", "***"),
        ("KAGGLE_KEY", "longerplainword", "***"),
        ("API_KEY_2", SECRET, "***"),
        ("AWS_SECRET_ACCESS_KEY", f"/a/{LETTERS}+x", "***"),
        ("DATABASE_URL", "mysql://me:plainword@host", "mysql://me:***@host"),
        ("METRIC_KEY", "accuracy", "accuracy"),
        ("TOKENIZERS_PARALLELISM", "disabled", "disabled"),
        ("HF_TOKEN_PATH", "/home/me/token", "/home/me/token"),
        ("PWD", "/experiment2024a", "/experiment2024a"),
        ("SSH_AUTH_SOCK", "/run/user/1000/agent", "/run/user/1000/agent"),
    ],
)
def test_a_variable_is_masked_if_it_is_secret(monkeypatch, name, value, shown):
    monkeypatch.setenv(name, value)

    assert masked(f"got {value} here") == f"got {shown} here"


def test_a_secret_that_is_cut_short_or_escaped_is_masked(monkeypatch):
    monkeypatch.setenv("MY_SECRET", f"{SECRET}/\\end")

    assert masked(f"{SECRET}... {SECRET}%2F%5Cend {SECRET}/\\\\end") == "***... *** ***"


@pytest.mark.parametrize(
    "text",
    [
        'wandb.login(key="{}")',
        'login("{}")',
        'os.environ["HF_TOKEN"] = "{}"',
        'api_key: str = "{}"',
        'os.getenv("API_KEY", "{}")',
        'parser.add_argument("--api-key", default="{}")',
        "Command '['hf', '--token', '{}']' returned 1",
        "not run: `wandb login {}` at train.py:3",
        "`PGPASSWORD={} psql`",
        "`curl -u me:{} host`",
        "invalid token: {}",
    ],
)
def test_a_secret_is_known_by_the_name_beside_it(text):
    assert masked(text.format(SECRET)) == text.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "key, subkey = jax.random.split(key)",
        "model(token=embedding, key=key1, api_key=api_key, password=args.password)",
        'login(token=os.environ["HF_TOKEN"])',
        'Tokenizer(eos_token="endoftext", key="layer1.0.conv1")',
        'url = f"https://{user}:{password}@host"',
        "Missing key block1conv2.weight; the key resnet50 was used twice",
        'columns = ["password", "username"]',
        "class TokenHead(GenericForTokenClassification):",
        "the backward pass: float32x4",
    ],
)
def test_code_and_prose_about_keys_stay(text):
    assert masked(text) == text


def test_no_reporter_shows_a_secret(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    line = f'y = fetch("{SECRET}") + bias'
    (tmp_path / "train.py").write_text(f'password = "hunter2"\n{line}\n')
    span = Span(str(tmp_path / "train.py"), 2, 2, line.index("bias"), len(line))
    said = {"fix": SECRET, "evidence": {SECRET: [SECRET]}, "notes": (SECRET,)}
    finding = Finding("a", Severity.ERROR, SECRET, span, labels=(Label(span, SECRET),), **said)
    parts = [Check("b", Status.FAILED, SECRET)], [Table(SECRET, ["c"], [[SECRET]])], {"d": SECRET}
    report = Report([finding], *parts, title=SECRET, verdict=SECRET)

    alert(SECRET)
    texts = [one.render(report) for one in (terminal, html, json_format, sarif)]

    for text in (*texts, html.fragment(report), capsys.readouterr().err):
        assert "***" in text
        assert SECRET not in text
        assert "hunter2" not in text
    source, marks = (row for row in texts[0].splitlines() if " | " in row)
    assert marks.index("^") == source.index("bias")
    assert finding.message == SECRET


def test_a_crash_is_reported_without_the_secrets_that_it_names(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, sys, torch\n"
        "torch.nn.Linear(2, 2).load_state_dict({sys.argv.pop(): 1, os.environ['MY_TOKEN']: 2})\n"
    )
    files = ("--html", "r.html", "--json", "r.json", "--sarif", "r.sarif")
    words = ("train.py", "--lr", "3e-4", "--hf-token", SECRET)

    forked("nnvet", "run", *files, *words, folder=tmp_path, env={"MY_TOKEN": LETTERS})

    written = "".join((tmp_path / name).read_text() for name in files[1::2])
    assert "train.py --lr 3e-4 --hf-token ***" in written
    assert SECRET not in written
    assert LETTERS not in written
