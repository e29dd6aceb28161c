"""Fits the weights of analysis/slices/clues.py again, and prints them beside the present ones.

It takes the slices of planted mistakes, and of the test programs whose cause must be named. Each
subject is also scored with weights that were fitted without it, which is how new code will fare.
"""

import argparse
import json
import re
from functools import partial
from pathlib import Path

import numpy as np
from mistakes import Row
from planting import HERE, planted, scratch_project, warmed, within
from projects import forked, nnvet, write
from scipy.optimize import minimize

from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.lines import Slice
from nnvet.rules.crashes import SURE

PROGRAMS = HERE.parents[1] / "tests" / "programs" / "shapes"
BY_JUDGEMENT = (Clue.DIFFERS, Clue.CHANGED)
PROGRAM_COUNTS_AS = 4  # mistakes: there are fewer of them, and each must pass
SHRINKAGE = 0.35
FOLDS = 6
PRESENT = np.array([clue.weight for clue in Clue])


def slice_in(project: Path, answer: Row, subject: str) -> list[Row]:
    """The clues of each line, and whether it is the answer. Nothing if the answer is not there."""
    ranked = Slice.ranked

    def keep(found: Slice) -> object:
        lines = found.lines.values()
        clues = [[float(line.clues.get(clue, 0)) for clue in Clue] for line in lines]
        hits = [within(answer, Path(line.span.file).name, line.span.line) for line in lines]
        Path("slice.json").write_text(json.dumps({"clues": clues, "hits": hits}))
        return ranked(found)

    def run() -> None:
        Slice.ranked = keep
        nnvet(["run", "script.py"], cold=False)

    forked(run, project)
    row = json.loads(file.read_text()) if (file := project / "slice.json").exists() else {}
    return [row | {"subject": subject}] if any(row.get("hits", ())) else []


def of_subject(subject: Path, folder: Path, count: int, seed: int) -> list[Row]:
    mistakes = planted(*warmed(subject, folder), folder, count, f"{seed} {subject.stem}")
    return [row for one in mistakes for row in slice_in(folder, one, subject.stem)]


def of_programs(folder: Path) -> list[Row]:
    import torch._dynamo  # noqa: F401 (once for all forks)

    rows = []
    for source in (path.read_text(encoding="utf-8") for path in sorted(PROGRAMS.glob("*.py"))):
        if mark := re.search(r"# cause\b", source):
            line = source.count("\n", 0, mark.start()) + 1
            answer = {"file": "script.py", "first": line, "last": line}
            rows += slice_in(write({"script.py": source}, folder), answer, "")
    return rows


def shares(row: Row, weights: np.ndarray) -> np.ndarray:
    odds = np.exp(row["clues"] @ weights)
    return odds / odds.sum()


def fitted(rows: list[Row]) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope = SHRINKAGE * weights @ weights, 2 * SHRINKAGE * weights
        for row in rows:
            share, times = shares(row, weights), 1 if row["subject"] else PROGRAM_COUNTS_AS
            right = share * row["hits"]
            total -= times * np.log(right.sum())
            slope += times * (share - right / right.sum()) @ row["clues"]
        return total, slope

    bounds = [(clue.weight,) * 2 if clue in BY_JUDGEMENT else (-6, 6) for clue in Clue]
    return minimize(loss, PRESENT, jac=True, bounds=bounds).x.round(1)


def summary(scored: list[tuple[Row, np.ndarray]]) -> str:
    counts = np.zeros(3)
    for row, weights in scored:
        share = shares(row, weights)
        hits, is_stated = row["hits"][np.argsort(-share)], share.max() > SURE
        counts += is_stated and hits[0], is_stated and not hits[0], hits[:5].any()
    return "of {}: named {:.0f}, wrong {:.0f}, among five {:.0f}".format(len(scored), *counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=30, help="mistakes for each subject")
    parser.add_argument("subjects", nargs="*", type=Path, help="all but the held-out, by default")
    args = parser.parse_args()
    subjects = args.subjects or sorted([*HERE.glob("subjects/*.py"), *HERE.glob("fitted/*.py")])
    with scratch_project() as folder:
        jobs = [
            partial(of_subject, one.resolve(), folder, args.count, args.seed) for one in subjects
        ]
        rows = [row for job in (*jobs, partial(of_programs, folder)) for row in forked(job) or ()]
    rows = [row | {key: np.array(row[key]) for key in ("clues", "hits")} for row in rows]
    weights, names, unseen = fitted(rows), [one.stem for one in subjects], []
    for fold in filter(None, (names[first::FOLDS] for first in range(FOLDS))):
        others = fitted([row for row in rows if row["subject"] not in fold])
        unseen += [(row, others) for row in rows if row["subject"] in fold]
    for clue, weight in zip(Clue, weights, strict=True):
        print(f"{clue.name:18}{clue.weight:5} ->{weight:5}")
    print("present weights", summary([(row, PRESENT) for row in rows if row["subject"]]))
    print("new weights", summary([(row, weights) for row in rows if row["subject"]]))
    print("new weights, each subject left out", summary(unseen))
    print("new weights, test programs", summary([(r, weights) for r in rows if not r["subject"]]))


if __name__ == "__main__":
    main()
