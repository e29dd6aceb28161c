"""Scores nnvet on mistakes planted in libraries' model code. docs/comparison.md has the method."""

import argparse
import gc
import importlib.util
import json
import math
import os
import random
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from mistakes import Row, candidates
from projects import diagnosis, fixed, forked, project_of, python, reported, write

SUBJECTS = Path(os.environ.get("SUBJECTS", Path(__file__).with_name("subjects"))).resolve()


def alike(ours: str, theirs: str) -> bool:
    """A right repair may sum in another order, so numbers may differ by rounding."""
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-6)
    except ValueError:
        return ours == theirs


def within(row: Row, file: str, line: int) -> bool:
    return bool(file == row["file"] and row["first"] <= line <= row["last"])


def named(row: Row, finding: Row) -> Row:
    """Whether the edited statement is the cause, and whether it is that or one of five suspects."""
    places = [finding.get("cause"), *finding.get("suspects", [])[:5]]
    hits = [bool(place) and within(row, place["file"], place["line"]) for place in places]
    return {"named": hits[0], "suspected": any(hits)}


def judge_fix(row: Row, project: Path, healthy: Row, cold: bool) -> Row:
    diff = fixed(project, cold)
    line = named(row, reported(project)["finding"])
    if not diff:
        return line | {"outcome": "no edit", "said": "no edit"}
    run = forked(partial(python, healthy["cpu_s"]), project)
    ours, theirs = (run["printed"] if run and not run["error"] else []), healthy["printed"]
    same = len(ours) == len(theirs) and all(map(alike, ours, theirs))
    outcome = "repaired" if same else "wrong edit"
    return line | {"outcome": outcome, "said": outcome, "diff": diff}


def judge_run(row: Row, project: Path, healthy: Row, cold: bool) -> Row:
    answer = diagnosis(project, cold)
    answer |= named(row, answer["finding"])
    if not (finding := answer["finding"]):
        return answer | {"outcome": "no finding", "said": "no finding"}
    if not (cause := finding.get("cause")):
        return answer | {"outcome": "no line", "said": f"{finding['code']} with no line"}
    outcome = "located" if within(row, cause["file"], cause["line"]) else "wrong line"
    said = f"{finding['code']} at {cause['file']}:{cause['line']}"
    return answer | {"outcome": outcome, "said": said}


def warmed(subject: str, folder: Path) -> tuple[dict[str, str], Row]:
    """Import what the subject imports, once for all forks. Returns its files and a healthy run."""
    driver = (SUBJECTS / f"{subject}.py").read_text(encoding="utf-8")
    exec(re.split(r"(?m)^(?=\w.*seed)", driver)[0], {})  # all that comes before its seed
    files = project_of(driver)
    healthy = forked(partial(python, traced=True), write(files, folder)) or {"error": "it died"}
    if healthy["error"]:
        raise RuntimeError(f"{subject} fails with no mutation: {healthy['error']}")
    for name in healthy["modules"]:
        with suppress(Exception):
            importlib.import_module(name)
    gc.freeze()  # or each fork copies every page at its first collection
    return files, healthy


def measure(subject: str, count: int, folder: Path, args: argparse.Namespace) -> Row:
    files, healthy = warmed(subject, folder)
    alarm = fixed(folder, args.cold) if args.fix else diagnosis(folder, args.cold)["finding"]
    if alarm:
        print("FALSE ALARM", subject, alarm if args.fix else alarm["message"])
    rows, skipped = list[Row](), 0
    for row in candidates(files, healthy["scopes"], random.Random(f"{args.seed} {subject}")):
        mutant = files | {row["file"]: row.pop("code")}
        run = forked(partial(python, healthy["cpu_s"]), write(mutant, folder))
        if not run or not run["stack"]:
            continue
        near = within(row, *run["stack"][-1])
        if near and sum(other["near"] for other in rows) >= count // 4:
            skipped += 1
            continue
        row |= {"id": f"{subject}-{args.seed}-{len(rows)}", "subject": subject, "near": near}
        row |= {"error": run["error"], "stack": run["stack"], "internal": []}
        row |= (judge_fix if args.fix else judge_run)(row, folder, healthy, args.cold)
        rows.append(row := row | {"hit": row["outcome"] in ("located", "repaired")})
        words = "{id} {kind} {file}:{first} `{was}` -> `{now}`: {said}".format(**row)
        print("hit " if row["hit"] else "MISS", "near" if near else "far ", words, *row["internal"])
        if args.keep and not row["hit"]:
            kept = shutil.copytree(folder, args.keep / row["id"], dirs_exist_ok=True)
            Path(kept, row["file"]).write_text(mutant[row["file"]], encoding="utf-8")
            Path(kept, "mutant.json").write_text(json.dumps(row, indent=2), encoding="utf-8")
        if len(rows) == count:
            break
    return {"rows": rows, "skipped": skipped, "alarm": bool(alarm)}


def shares(rows: list[Row]) -> str:
    far, near = ([row["hit"] for row in rows if row["near"] == side] for side in (False, True))
    total = sum(far + near)
    return f"{total}/{len(rows)} (far {sum(far)}/{len(far)}, near {sum(near)}/{len(near)})"


def summarise(rows: list[Row], results: list[Row], fix: bool) -> None:
    for key in ("kind", "subject"):
        print()
        for name in sorted({row[key] for row in rows}):
            print(f"{name:18}{shares([row for row in rows if row[key] == name])}")
    near, skipped = sum(row["near"] for row in rows), sum(result["skipped"] for result in results)
    misses = ("wrong edit", "no edit") if fix else ("wrong line", "no line", "no finding")
    counts = {miss: sum(row["outcome"] == miss for row in rows) for miss in misses}
    counts["line named"] = sum(row["named"] for row in rows)
    counts["named or suspected"] = sum(row["suspected"] for row in rows)
    counts["internal errors"] = sum(bool(row["internal"]) for row in rows)
    counts["false alarms"] = sum(result["alarm"] for result in results)
    print(f"\nplain traceback {near}/{len(rows)}; uncapped {near + skipped}/{len(rows) + skipped}")
    print(", ".join(f"{name} {count}" for name, count in counts.items()))
    print("repaired" if fix else "located", shares(rows))


def main() -> int:
    known = sorted(path.stem for path in SUBJECTS.glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=120, help="mutants, split among the subjects")
    parser.add_argument("--subject", action="append", choices=known, help="may be repeated")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write out the missed projects")
    parser.add_argument("--at-least", type=float, default=0, metavar="SHARE", help="else exit 1")
    parser.add_argument("--fix", action="store_true", help="score `nnvet fix --apply` instead")
    parser.add_argument("--cold", action="store_true", help="start a new Python for each nnvet")
    args = parser.parse_args()
    if args.count < 1 or not 0 <= args.at_least <= 1:
        parser.error("--count must be 1 or more, and --at-least from 0 to 1")
    if not importlib.util.find_spec("nnvet"):
        parser.error("nnvet is not installed for this Python")
    os.environ.update(OMP_NUM_THREADS="1", PYTHONDONTWRITEBYTECODE="1", NO_COLOR="1")
    sys.dont_write_bytecode = True  # a cached file could hide an edit of the same length
    subjects, results = list(dict.fromkeys(args.subject or known)), dict[str, Row | None]()
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = os.environ["TMPDIR"] = scratch  # PyG leaves a file at every run
        folder = Path(scratch, "project").resolve()
        for n, subject in enumerate(subjects[: args.count]):
            count = len(range(n, args.count, len(subjects)))
            results[subject] = forked(partial(measure, subject, count, folder, args))
    whole = [result for result in results.values() if result]
    rows = [row for result in whole for row in result["rows"]]
    summarise(rows, whole, args.fix)
    if broken := [subject for subject, result in results.items() if not result]:
        print("these subjects did not run:", *broken)
        return 2
    short = sum(row["hit"] for row in rows) / max(len(rows), 1) < args.at_least
    return int(short or any(result["alarm"] for result in whole))


if __name__ == "__main__":
    sys.exit(main())
