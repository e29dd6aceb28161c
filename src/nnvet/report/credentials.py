"""Tells a secret from the many other things that this field calls a key or a token."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

Stretch = tuple[int, int]

# These three match a name as `_spaced` gives it.
_ALWAYS = re.compile(
    r"(password|passwd|passphrase|secret|\bcredentials?|\bauthorization|\bcookie|\bwebhook( url)?"
    r"|\b(db|user|admin|proxy|smtp|mysql) (pass|pwd)"
    r"|(api|access|secret|private|license|account|auth|wandb) ?key"
    r"|(api|access|auth|bearer|bot|hf|hub|refresh|session) ?token)$"
)
_PERHAPS = re.compile(
    r"password|secret|\b(token|key|apikey|auth|pass|pat|sig|signature|login|bearer|dsn)\b"
)
_OF_A_MODEL = re.compile(
    r"\b(bos|eos|eot|pad|unk|cls|sep|mask|special|start|end|stop|next|image|placeholder) token$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NO_VALUE = re.compile(r"(?i)|true|false|none|null|\*+|\$\{?\w+\}?|\$?\{.*\}|<.*>|\[.*\]")
_PATH = re.compile(r"(~|\.{0,2})/[\w.-]+/.*|[\w./-]+\.(json|txt|pem|ya?ml|toml|env|key)")
_ONE_WORD = re.compile(r"[\w+=-]{20,}")
_CODE = re.compile(r"[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)+|[\w.]+[(\[].*")

_SELF_EVIDENT = re.compile(
    r"""
    (?<![A-Za-z0-9])(
        hf_[A-Za-z0-9]{20,} | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
        | sk-(?=[\w-]*[A-Z0-9])[\w-]{20,} | [sr]k_(?:live|test)_\w{16,} | xox[a-z]-[\w-]{10,}
        | A[KS]IA[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w-]{20,} | wandb_v1_\w{20,}
        | pypi-[\w-]{40,} | dapi[0-9a-f]{32} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )
    | -----BEGIN[A-Z ]{1,20}PRIVATE\ KEY-----([^-]+)
    | ://[^\s/:@'"]*:([^\s/'"]+)@
    | ://([\w-]{20,})@
    | (?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)
    | (?i:authorization)['"]?[:=]\s*['"]?(?:Bearer|Basic|[Tt]oken)\ ([\w.~+/=-]+)
    | \s(?:-u|--user)\ [\w.@-]+:([^\s'"`/]+)(?![^\s'"`])(?<!\d:\d{4})
    """,
    re.VERBOSE,
)
# In a look-ahead, so that one pair does not hide the next, as in `--option token=abc`.
_PAIR = re.compile(
    r"""
    (?<![\w.-])(?=
        (?P<name>[\w.-]{3,80}+) ['"]?\]?
        (?P<link>(?::\ ?str)?\ ?=\ ? | :\ ? | ,\ ?(?:default=)? | \( | \ )
        (?: [bfr]?(?P<quote>['"])(?P<quoted>(?:(?!(?P=quote)).){1,4096})
          | (?P<bare>[^\s'"`,;&)]{1,4096}) )
    )
    """,
    re.VERBOSE,
)


def in_text(text: str) -> Iterator[Stretch]:
    """Those that show by their form or by a name beside them, in prose, a command or code."""
    for match in _SELF_EVIDENT.finditer(text):
        if not _NO_VALUE.fullmatch(match[match.lastindex or 0]):
            yield match.span(match.lastindex or 0)
    for match in _PAIR.finditer(text):
        part = "quoted" if match["quote"] else "bare"
        if _is_secret_pair(match["name"], match["link"], match[part], part == "quoted"):
            yield match.span(part)


def in_environment(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        is_key = _spaced(name).endswith(" key") and len(value) >= 12 and not _is_no_secret(value)
        if is_key or _is_secret(name, value):
            yield value.strip()
        yield from (value[start:end] for start, end in in_text(value))


def in_arguments(words: Sequence[str]) -> Iterator[str]:
    for before, word in pairwise(["", *words]):
        name, equals, value = word.partition("=")
        is_named = before.startswith("--") and "=" not in before
        if equals and _is_secret(name, value.strip("'\"")):
            yield value.strip("'\"")
        elif is_named:
            if not word.startswith("--") and _is_secret(before, word):
                yield word
        elif not equals and _ONE_WORD.fullmatch(word) and _is_generated(word, least=16):
            yield word
        yield from (word[start:end] for start, end in in_text(word))


def _is_secret_pair(name: str, link: str, value: str, is_quoted: bool) -> bool:
    if not is_quoted and _CODE.fullmatch(value):
        return False
    if name.startswith("--"):
        return not value.startswith("-") and link != ": " and _is_secret(name, value)
    if is_quoted and ("=" in link or ":" in link):
        return _is_secret(name, value)
    if link == "=":  # a setting such as `password=hunter2`, or a variable passed by keyword
        is_variable = value.isidentifier() and not re.search(r"\d", value)
        is_setting = _ALWAYS.search(_spaced(name)) and not _PERHAPS.search(_spaced(value))
        return bool(is_setting or not is_variable) and _is_secret(name, value)
    # A name that only stands near a value says little, so the value must look the part.
    return _is_generated(value) and _is_secret(name, value)


def _is_secret(name: str, value: str) -> bool:
    words = _spaced(name)
    if _ALWAYS.search(words):
        return not _is_no_secret(value)
    if not _PERHAPS.search(words) or _OF_A_MODEL.search(words) or _is_no_secret(value):
        return False
    if words.endswith(("token", "pass")) and len(value) >= 6 and " " not in value:
        return not value.isdecimal() or len(value) > 8
    if words.endswith("auth") and ":" in value:
        return True
    return not words.endswith(("file", "path", "dir", "name")) and _is_generated(value)


def _is_no_secret(value: str) -> bool:
    is_path = _PATH.fullmatch(value) and not re.search(r"[+=]|[a-zA-Z\d]{20}", value)
    return bool(_NO_VALUE.fullmatch(value) or is_path)


def _is_generated(value: str, least: int = 8) -> bool:
    """Whether letters and digits take turns in it more often than in a name like `resnet50v2`."""
    for run in re.findall(r"[a-zA-Z\d]+", "" if " " in value else value):
        turns = len(re.findall(r"\d+|[a-z]+|[A-Z]{2,}|[A-Z][a-z]*", run)) - 1
        is_mixed = not run.isalpha() or turns > max(len(run) / 3, 5)  # unlike CamelCase
        if is_mixed and len(run) >= least and turns >= (2 if len(run) >= 12 else 4):
            return True
    return False


def _spaced(name: str) -> str:
    """`api key`, for `--api-key`, `API_KEY` or `apiKey`."""
    return " ".join(_WORD.findall(name)).lower()
