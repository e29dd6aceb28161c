"""Which checkpoints of a folder are worth keeping, and worth resuming from."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nnvet.project.checkpoint_file import Summary, summary_of

# Of names that differ only in a number, which may be "phase 2" but may also count saves.
NUMBERED_STAGES = 3
_NUMBER = r"(?:(?=[a-f]*\d)[\da-f]{6,}|\d+(?:[.,]\d+)*(?:e-?\d+)?)"
_COUNT = re.compile(
    rf"(?<![a-z])(epoch|ep|step|iteration|iter|batch|update|checkpoint|ckpt)s?[\W_]*{_NUMBER}"
)


class History:
    """The files of one folder, newest first."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.summaries: dict[Path, Summary] = {}
        self.unreadable: list[Path] = []  # at present, as on a network drive
        for file in files:
            try:
                if summary := summary_of(file):
                    self.summaries[file] = summary
            except OSError:
                self.unreadable.append(file)

    def spoilt(self, file: Path) -> dict[str, str]:
        """A place where `file` has "NaN", and one where it has "infinity", that was finite before.

        A mask that always held -inf is no fault, and nor is a NaN in a list of losses that grows.
        """
        now = self.summaries.get(file)
        if now is None or not now.non_finite:
            return {}
        older = self.files[self.files.index(file) + 1 :]
        earlier = [self.summaries[one] for one in older if one in self.summaries]
        has_weights = any(now.shapes.values())  # beside them, a scalar is a loss or a best score
        return {
            kind: place
            for place, kind in reversed(list(now.non_finite.items()))
            for then in earlier
            if (shape := now.shapes.get(place)) or not has_weights
            if then.shapes.get(place) == shape and place not in then.non_finite
        }

    def doubts(self, file: Path) -> Iterator[str]:
        """What is not finite in a checkpoint that is loaded all the same."""
        if place := self.spoilt(file).get("infinity"):
            finite = next(one for one in self.files if not self.spoilt(one))
            yield f"the checkpoint {file} has infinity in {place}; the last finite one is {finite}"
        elif summary := self.summaries.get(file):
            places = [place for place, kind in summary.non_finite.items() if kind == "NaN"]
            if places:
                yield f"the checkpoint {file} has NaN in {places[0]}"


def surplus(files: list[Path], keep: int) -> list[Path]:
    """Those of `files`, newest first, that may go."""
    history = History(files)
    summaries = history.summaries
    kept = {*files[:keep], *history.unreadable}
    for group in (list(summaries), *_stages(summaries)):
        sound = [file for file in group if not history.spoilt(file)]
        finite = [file for file in group if not summaries[file].non_finite]
        kept.update(group[:1], sound[:1], finite[:1])
    return [file for file in files if file not in kept]


def _stages(summaries: dict[Path, Summary]) -> Iterator[list[Path]]:
    """The files of each named stage. "pretraining, epoch 17" is of the stage "pretraining"."""
    families: dict[str, dict[str, list[Path]]] = defaultdict(dict)
    for file, summary in summaries.items():
        name = _COUNT.sub("", " ".join(_words_in(summary.stage)).lower())
        family = re.sub(_NUMBER, "", name)
        if any(map(str.isalpha, family)):
            families[family].setdefault(name, []).append(file)
    for names in families.values():
        yield from list(names.values())[:NUMBERED_STAGES]


def _words_in(stage: Any) -> list[str]:
    """The text in a stage such as `("pretraining", 3)` or `{"phase": "warm-up", "epoch": 3}`."""
    if isinstance(stage, dict):
        items = stage.get("items", [])
        stage = [value for _, value in items] if stage["kind"] == "dict" else items
    if isinstance(stage, list):
        return [word for part in stage for word in _words_in(part)]
    return [stage] if isinstance(stage, str) else []
