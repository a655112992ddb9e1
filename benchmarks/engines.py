"""DuckDB beside Spark, on the same cores and the same files. Linux or macOS, with Java and the machine idle.

python benchmarks/engines.py FOLDER [--rows 200000000]
"""

import argparse
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
from scores import generated, in_sql
from timing import GERAS, run


def with_children(command):
    """Seconds, and the most memory that a command and its Java held together."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while child.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(process.memory_info().rss for process in [child, *child.children(recursive=True)]))
        time.sleep(0.2)
    if child.returncode:
        raise SystemExit(f"Failed: {command}")
    return time.perf_counter() - started, peak / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200_000_000)
    options = parser.parse_args()
    for rows in (options.rows // 10, options.rows):
        data = generated(options.folder, rows, "by-person")
        for job, more in (("Charlson", ["--instrument", "charlson"]), ("all seven", [])):
            ours, theirs = (options.folder / f"{engine}.parquet" for engine in ("duckdb", "spark"))
            found = [
                with_children([GERAS, "score", data, "-o", out, "--engine", out.stem, *more]) for out in (ours, theirs)
            ]
            print(f"| {rows:,} | {job} | " + " | ".join(f"{s:.1f} / {mb:,.0f}" for s, mb in found) + " |", flush=True)
            differing = f"FROM '{ours}' o POSITIONAL JOIN '{theirs}' t WHERE o IS DISTINCT FROM t"
            run(in_sql(f"SELECT count(*) {differing}"))


if __name__ == "__main__":
    main()
