"""Scores nnvet on mistakes planted in libraries' model code. docs/comparison.md has the method."""

import argparse
import importlib.util
import json
import math
import os
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

from mistakes import Row
from planting import HERE, planted, scratch_project, warmed, within
from projects import diagnosis, fixed, forked, python, reported


def alike(ours: str, theirs: str) -> bool:
    """A right repair may sum in another order, so numbers may differ by rounding."""
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-6)
    except ValueError:
        return ours == theirs


def named(row: Row, finding: Row) -> Row:
    """Whether the edited statement is the cause, and whether it is that or one of five suspects."""
    places = [finding.get("cause"), *finding.get("suspects", [])[:5]]
    hits = [bool(place) and within(row, place["file"], place["line"]) for place in places]
    return {"named": hits[0], "suspected": any(hits)}


def judge_fix(row: Row, project: Path, healthy: Row, cold: bool) -> Row:
    before = sum(os.times()[2:4])
    diff = fixed(project, cold)
    line = named(row, reported(project)["finding"]) | {"cpu_s": sum(os.times()[2:4]) - before}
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


def measure(subject: str, count: int, folder: Path, args: argparse.Namespace) -> Row:
    files, healthy = warmed(args.subjects / f"{subject}.py", folder)
    alarm = fixed(folder, args.cold) if args.fix else diagnosis(folder, args.cold)["finding"]
    if alarm:
        print("FALSE ALARM", subject, alarm if args.fix else alarm["message"])
    rows = list[Row]()
    for row in planted(files, healthy, folder, count, f"{args.seed} {subject}"):
        code, near = row.pop("code"), row["near"]
        row |= {"id": f"{subject}-{args.seed}-{len(rows)}", "subject": subject, "internal": []}
        row |= (judge_fix if args.fix else judge_run)(row, folder, healthy, args.cold)
        rows.append(row := row | {"hit": row["outcome"] in ("located", "repaired")})
        words = "{id} {kind} {file}:{first} `{was}` -> `{now}`: {said}".format(**row)
        print("hit " if row["hit"] else "MISS", "near" if near else "far ", words, *row["internal"])
        if args.keep and not row["hit"]:
            kept = shutil.copytree(folder, args.keep / row["id"], dirs_exist_ok=True)
            Path(kept, row["file"]).write_text(code, encoding="utf-8")
            Path(kept, "mutant.json").write_text(json.dumps(row, indent=2), encoding="utf-8")
    return {"rows": rows, "skipped": rows[-1]["skipped"] if rows else 0, "alarm": bool(alarm)}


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
    if fix and rows:
        print(f"median {statistics.median(row['cpu_s'] for row in rows):.0f} CPU-seconds")
    print("repaired" if fix else "located", shares(rows))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=120, help="mutants, split among the subjects")
    parser.add_argument("--subject", action="append", help="may be repeated")
    parser.add_argument("--subjects", type=Path, default=HERE / "subjects", metavar="DIR")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write out the missed projects")
    parser.add_argument("--at-least", type=float, default=0, metavar="SHARE", help="else exit 1")
    parser.add_argument("--fix", action="store_true", help="score `nnvet fix --apply` instead")
    parser.add_argument("--cold", action="store_true", help="start a new Python for each nnvet")
    args = parser.parse_args()
    if args.count < 1 or not 0 <= args.at_least <= 1:
        parser.error("--count must be 1 or more, and --at-least from 0 to 1")
    args.subjects = args.subjects.resolve()
    known = sorted(path.stem for path in args.subjects.glob("*.py"))
    if not known or not set(args.subject or ()) <= set(known):
        parser.error(f"the subjects in {args.subjects} are: {', '.join(known) or 'none'}")
    if not importlib.util.find_spec("nnvet"):
        parser.error("nnvet is not installed for this Python")
    subjects, results = list(dict.fromkeys(args.subject or known)), dict[str, Row | None]()
    with scratch_project() as folder:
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
