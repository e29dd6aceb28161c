"""Where a setting stands outside the program's logic: in a config file, or as a flag."""

import ast
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from nnvet.model.location import Span
from nnvet.source.frames import is_users
from nnvet.source.text import span_of, tree_of

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_LARGEST = 1 << 20  # bytes; a larger file holds data, not settings
_KEY = re.compile(r"""["']?([\w-]+)["']?\s*[:=]\s*("[^"]*"|\[[^\]]*\]|[^,{}#\s]*)|([{}])""")


def config_line(keys: Sequence[str], sources: Sequence[str]) -> tuple[Span, str] | None:
    """The value under `keys`, and its text, in a file that the command line or `sources` name."""
    for file in _config_files(sources):
        entries = [entry for entry in _entries(file) if entry[0][-1] == keys[-1]]
        # The script may have taken a section out first, so the end of the path has to do.
        exact = [entry for entry in entries if entry[0][-len(keys) :] == tuple(keys)]
        if len(found := exact or entries) == 1:
            return found[0][1:]
    return None


def _config_files(sources: Sequence[str]) -> Iterator[str]:
    words = [(word.rpartition("=")[2], Path.cwd()) for word in reversed(sys.argv[1:])]
    for source in sources:
        texts = _file_names(tree, source) if (tree := tree_of(source)) else ()
        words += [(text, Path(source).parent) for text in texts]
    for word, folder in words:
        if word.endswith(SUFFIXES) and word.isprintable():
            paths = (Path(word).absolute(), folder / word)
            usable = (path for path in paths if path.is_file() and path.stat().st_size < _LARGEST)
            yield from filter(is_users, map(str, usable))


@lru_cache(maxsize=64)
def _file_names(tree: ast.Module, source: str) -> list[str]:
    """`tree` is there to renew the cache when the file changes."""
    texts = re.findall(r"""["']([\w./-]+)(?=["'])""", "".join(linecache.getlines(source)))
    return [text for text in texts if text.endswith(SUFFIXES)]


def _entries(file: str) -> Iterator[tuple[tuple[str, ...], Span, str]]:
    """Each value with its keys. The parsers of JSON and TOML keep no lines, so this scans."""
    section: tuple[str, ...] = ()
    above: list[tuple[tuple[int, int], str]] = []  # the keys that hold this one, with their depths
    braces = 0
    for number, line in enumerate(linecache.getlines(file), 1):
        if file.endswith(".toml") and (header := re.match(r"\[+([\w.-]+)", line)):
            section = tuple(header[1].split("."))
        for found in _KEY.finditer(re.sub(r"(^|\s)#.*", "", line)):
            if found[3]:
                braces += 1 if found[3] == "{" else -1
                continue
            depth = (braces, 0 if braces else found.start())
            above = [*(key for key in above if key[0] < depth), (depth, found[1])]
            start, end = (len(line[:offset].encode()) for offset in found.span(2))
            if found[2]:
                keys = (*section, *(key for _, key in above))
                yield keys, Span(file, number, number, start, end), found[2]


def flag(name: str, sources: Sequence[str]) -> tuple[Span, str, str | None] | None:
    """Where argparse is told of the setting, its flag, and what the command line gives for it."""
    for source in sources:
        for node in ast.walk(tree) if (tree := tree_of(source)) else ():
            match node:
                case ast.Call(ast.Attribute(_, "add_argument"), arguments, keywords):
                    flags = [str(one.value) for one in arguments if isinstance(one, ast.Constant)]
                    options = {keyword.arg: keyword.value for keyword in keywords}
                    names = [one.lstrip("-").replace("-", "_") for one in flags]
                    if flags and name in (*names, getattr(options.get("dest"), "value", None)):
                        given = _given(flags)
                        place = options.get("default", node) if given is None else node
                        return span_of(place, Span(source, 0)), max(flags, key=len), given
    return None


def _given(flags: list[str]) -> str | None:
    words = [part for word in sys.argv[1:] for part in word.split("=", word.startswith("-"))]
    values = [after for word, after in zip(words, [*words[1:], ""], strict=False) if word in flags]
    return values[-1] if values else None
