"""Time every command, and the Python call that mirrors it, on a simulated health system at two sizes ten times apart.

python benchmarks/commands.py FOLDER [--people 1500] [--only run,screen]
"""

import argparse
import shutil
import sys
from pathlib import Path

import tomli_w
from timing import GERAS, run

SEED = 7  # Of people on whom nothing was tuned.
TOPICS = {"topics": 50, "iterations": 100, "sample": 5000}
STUDIES = {
    "claims-frailty": {"labels": "fried.csv", "compare": []},
    "note-frailty": {"topics": TOPICS},
    "undiagnosed": {"condition": "dementia", "topics": TOPICS},
    "detection": {"labels": "sarcopenia.csv", "learners": ["logistic", "xgboost"]},
    "short-form": {"data": "kihon.csv", "instrument": "kihon", "curves_up_to": 4},
}


def jobs(home):
    data, out = home / "data", home / "out"

    def python(call, *paths):
        return [sys.executable, "-c", f"import geras, sys; geras.{call}(*sys.argv[1:])", *paths]

    yield "check", [GERAS, "check", data]
    yield "score", [GERAS, "score", data, "-o", out / "scores.csv"]
    yield "score, in Python", python("score", data)
    yield "explain", [GERAS, "explain", data, "P0000042"]
    yield "mentions", [GERAS, "mentions", data, "-o", out / "mentions.csv"]
    yield "mentions, in Python", python("mentions", data)
    yield "topics fit", [GERAS, "topics", "fit", data, "-o", out / "topics", *(f"--{k}={n}" for k, n in TOPICS.items())]
    yield "topics apply", [GERAS, "topics", "apply", out / "topics", data, "-o", out / "present.csv"]
    for study, settings in STUDIES.items():
        (file := home / f"{study}.toml").write_text(
            tomli_w.dumps({"study": study, "data": "data", "folds": 4} | settings)
        )
        yield f"run {study}", [GERAS, "run", file, "-o", out / study]
    yield "review to a sheet", [GERAS, "review", out / "undiagnosed", "--to-sheet", out / "charts.xlsx"]
    for study in list(STUDIES)[:-1]:
        yield f"screen {study}", [GERAS, "screen", out / study, data, "-o", out / f"{study}.csv"]
    yield "screen claims-frailty, in Python", python("screen", out / "claims-frailty", data)
    for study in STUDIES:
        yield f"export {study}", [GERAS, "export", out / study, "-o", out / f"export-{study}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=1500)
    parser.add_argument("--only", default="", help="how the jobs' names begin; earlier outputs are then kept")
    options = parser.parse_args()
    homes = {people: options.folder / str(people) for people in (options.people, 10 * options.people)}
    for people, home in homes.items():
        if not home.exists():
            run([sys.executable, "-c", f"import geras; geras.simulate_health_system({str(home)!r}, {people}, {SEED})"])
        if not options.only:
            shutil.rmtree(home / "out", ignore_errors=True)
    for pair in zip(*map(jobs, homes.values()), strict=True):
        if pair[0][0].startswith(tuple(options.only.split(","))):
            cells = (f"{found.seconds:.1f} / {found.megabytes:,.0f}" for found in (run(command) for _, command in pair))
            print(f"| {pair[0][0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
