"""Whole processes, timed. Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

GERAS = Path(sys.executable).with_name("geras")


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(command):
    """A child starts with its parent's peak memory, so call this from a process that is still small."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        if status:
            raise SystemExit(f"Failed: {command}\n{output.read()}")
        return Timed(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())


def apart(function, *arguments):
    """A function of the running benchmark, called with text arguments in a process of its own."""
    script = Path(sys.argv[0]).resolve()
    call = f"import sys; sys.path.insert(0, {str(script.parent)!r}); import {script.stem}; "
    return run([sys.executable, "-c", f"{call}{script.stem}.{function.__name__}(*sys.argv[1:])", *arguments])


def show(job, timed):
    last_line = timed.output.strip().rpartition("\n")[2]
    print(f"| {job} | {timed.seconds:.1f} | {timed.megabytes:,.0f} | {last_line[:40]}", flush=True)
