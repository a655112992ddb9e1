"""Time every command and Python call on a simulated health system, at two sizes ten times apart.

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
COLUMNS = {"AdaptiveLasso": 200, "Stepwise": 200, "ElbowSelector": 2000, "ShortFormClassifier": 25}


def jobs(home, out, people):
    """Each job's name, its command if it has one, and its Python."""
    data, model, sheet, answers = (str(p) for p in (home / "data", out / "topics", out / "a.xlsx", home / "kihon.csv"))
    table, page, fried = (str(path) for path in (out / "table.csv", out / "page.html", home / "fried.csv"))
    yield "simulate", None, f"simulate_health_system({str(out / 'simulated')!r}, {people}, {SEED})"
    yield "load", None, f"load({data!r})"
    yield "check", ["check", data], f"check({data!r})"
    yield "score", ["score", data, "-o", table], f"score({data!r})"
    yield "score, with the report", ["score", data, "-o", table, "--report", page], f"score({data!r}, report={page!r})"
    for name, rows in (("kihon", answers), ("fried", fried)):
        yield f"score {name}", ["score", rows, "-o", table, "--instrument", name], f"score({rows!r}, {name!r})"
    yield "explain", ["explain", data, "P0000042"], f"explain({data!r}, 'P0000042')"
    yield "mentions", ["mentions", data, "-o", table], f"mentions({data!r})"
    options = [f"--{name}={value}" for name, value in TOPICS.items()]
    yield "topics fit", ["topics", "fit", data, "-o", model, *options], f"fit_topics({data!r}, {model!r}, **{TOPICS})"
    yield "topics apply", ["topics", "apply", model, data, "-o", table], f"apply_topics({model!r}, {data!r})"
    blank, results = str(out / "study.toml"), {study: str(out / study) for study in STUDIES}
    yield "init", ["init", "detection", "-o", blank], f"init('detection', {blank!r})"
    for study, folder in results.items():
        file = str(home / f"{study}.toml")
        yield f"run {study}", ["run", file, "-o", folder], f"run({file!r}, {folder!r})"
    for way, call in (("to", "review_to_sheet"), ("from", "review_from_sheet")):
        command = ["review", results["undiagnosed"], f"--{way}-sheet", sheet, "--reviewer", "Ann"]
        yield f"review {way} a sheet", command, f"{call}({results['undiagnosed']!r}, {sheet!r}, 'Ann')"
    for study, folder in list(results.items())[:-1]:
        listed = f"{folder}.csv"
        yield f"screen {study}", ["screen", folder, data, "-o", listed], f"screen({folder!r}, {data!r}, {listed!r})"
    for study, folder in results.items():
        export = f"{folder}-export"
        yield f"export {study}", ["export", folder, "-o", export], f"export({folder!r}, {export!r})"
    notes = f"import pandas as pd; X = pd.read_parquet({str(home / 'data' / 'notes.parquet')!r}).text[:{people}]"
    yield "StableTopics, a note a person", None, f"{notes}; StableTopics(50).fit_transform(X)"
    for estimator, columns in COLUMNS.items():
        drawn = f"import numpy as np; r = np.random.default_rng(0); X = r.random(({people}, {columns})) < 0.2"
        fit = f"{estimator}().fit(X, X[:, :8].sum(1) + r.normal(size=len(X)) > 3)"
        yield f"{estimator}, {columns:,} columns", None, f"{drawn}; {fit}"


def in_python(statements):
    """The last is a call of geras."""
    *before, call = statements.split("; ")
    return [sys.executable, "-c", "; ".join([*before, f"import geras; geras.{call}"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=1500)
    parser.add_argument("--only", default="", help="how the jobs' names begin; earlier outputs are then kept")
    options, columns = parser.parse_args(), {"command": [], "python": []}
    for people in (options.people, 10 * options.people):
        if not (home := options.folder / str(people)).exists():
            run(in_python(f"simulate_health_system({str(home)!r}, {people}, {SEED})"))
        for study, settings in STUDIES.items():
            (home / f"{study}.toml").write_text(tomli_w.dumps({"study": study, "data": "data", "folds": 4} | settings))
        for way, listed in columns.items():
            if not options.only:
                shutil.rmtree(home / way, ignore_errors=True)
            listed.append(jobs(home, home / way, people))
    for row in zip(*columns["command"], *columns["python"], strict=True):
        if (name := row[0][0]).startswith(tuple(options.only.split(","))):
            commands = [command and [GERAS, *command] for _, command, _ in row[:2]]
            commands += [in_python(call) for *_, call in row[2:]]
            cells = ("{0.seconds:.1f} / {0.megabytes:,.0f}".format(run(one)) if one else "" for one in commands)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
