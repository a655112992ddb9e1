"""Time geras beside comorbidipy, as whole processes on the same files. Linux or macOS, with the machine idle.

    python benchmarks/scores.py FOLDER --peer-python PATH [--huge]

PATH is a Python 3.13 with comorbidipy installed. FOLDER keeps the generated data for the next run.
"""

import argparse
import statistics
import sys
from pathlib import Path

from timing import GERAS, run

HERE = Path(__file__).parent
ROWS = 20_000_000
SHAPES = ("by-person", "shuffled", "text-ids", "mixed")


def timed(commands, rounds):
    """Medians, with the commands taking turns so that a noisy spell falls on all of them."""
    results = [[run(command)[:2] for command in commands.values()] for _ in range(rounds + 1)][1:]
    for name, runs in zip(commands, zip(*results, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {seconds:.2f} | {megabytes:,.0f} |", flush=True)


def generated(folder, rows, shape):
    path = folder / f"{shape}-{rows}"
    if not path.exists():
        run([sys.executable, HERE / "claims.py", path, rows, shape])
    return path


def in_sql(statement):
    return [sys.executable, "-c", f"import duckdb; assert not any(duckdb.execute({statement!r}).fetchone())"]


def beside_the_peer(folder, shape, peer_python):
    data, ours, theirs = generated(folder, ROWS, shape), folder / "ours.csv", folder / "theirs.csv"
    events = data / "events.parquet"
    peer = [peer_python, HERE / "peer_charlson.py", events, theirs]
    mixed = ["mixed"] if shape == "mixed" else []
    commands = {
        "comorbidipy, eager": [*peer, "eager", *mixed],
        "comorbidipy, lazy": [*peer, "lazy", *mixed],
        "geras, Charlson": [GERAS, "score", events, "-o", ours, "--instrument", "charlson"],
        "geras, all seven to CSV": [GERAS, "score", data, "-o", folder / "all.csv"],
        "geras, all seven to Parquet": [GERAS, "score", data, "-o", folder / "all.parquet"],
    }
    timed({f"{shape}: {name}": command for name, command in commands.items()}, rounds=3)
    differing = f"FROM '{ours}' o FULL JOIN '{theirs}' t USING (person_id) WHERE o.charlson IS DISTINCT FROM t.charlson"
    run(in_sql(f"SELECT count(*) {differing}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--huge", action="store_true", help="also run 200 million rows")
    options = parser.parse_args()
    folder, out = options.folder, options.folder / "all.parquet"
    print("| job | seconds | peak MB |\n| --- | --: | --: |")
    for shape in SHAPES:
        beside_the_peer(folder, shape, options.peer_python)

    small, usual = generated(folder, 4000, "by-person"), generated(folder, ROWS, "by-person")
    for data in (small, usual):
        run(in_sql(f"COPY (FROM '{data}/events.parquet') TO '{data}.csv'; SELECT 0"))
    timed(
        {
            "geras --help": [GERAS, "--help"],
            "100 people from CSV, all seven": [GERAS, "score", f"{small}.csv", "-o", out],
            "100 people from Parquet, with the report": [
                GERAS,
                "score",
                small,
                "-o",
                out,
                "--report",
                folder / "r.html",
            ],
            "100 people, geras.score in Python": [sys.executable, "-c", f"import geras; geras.score({str(small)!r})"],
            "geras.score in Python": [sys.executable, "-c", f"import geras; geras.score({str(usual)!r})"],
            "Charlson from CSV": [GERAS, "score", f"{usual}.csv", "-o", out, "--instrument", "charlson"],
            "all seven at last diagnosis": [GERAS, "score", usual, "-o", out, "--as-of", "last-diagnosis"],
            "all seven with the report": [GERAS, "score", usual, "-o", out, "--report", folder / "r.html"],
            "geras check": [GERAS, "check", usual],
            "geras explain": [GERAS, "explain", usual, "12345"],
        },
        rounds=3,
    )
    for shape in ("by-person", "shuffled-text-ids") if options.huge else ():
        huge = [GERAS, "score", generated(folder, 10 * ROWS, shape), "-o", out]
        name = f"200 million rows, {shape}"
        timed({f"{name}: Charlson": [*huge, "--instrument", "charlson"], f"{name}: all seven": huge}, rounds=1)


if __name__ == "__main__":
    main()
