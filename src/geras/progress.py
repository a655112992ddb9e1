"""What geras is doing now. Work announces its steps here, and a watcher may show them."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(eq=False)
class Step:
    text: str  # May name a file, and never a person.
    share_done: Callable[[], float | None] = lambda: None


_watched: ContextVar[list[Step] | None] = ContextVar("steps", default=None)


@contextmanager
def step(text: str, share_done: Callable[[], float | None] = lambda: None) -> Iterator[Step]:
    steps = _watched.get() or []
    steps.append(current := Step(text, share_done))
    try:
        yield current
    finally:
        steps.remove(current)


def say(text: str) -> None:
    """A line that stays, if anyone is watching."""
    if _watched.get():
        print(f"\r{text:100}" if sys.stderr.isatty() else text, file=sys.stderr, flush=True)


@contextmanager
def shown(after_seconds: float = 2.0) -> Iterator[None]:
    """Write the current step to standard error, once the work has run long enough to wonder about."""
    steps = [Step("Working")]
    finished = threading.Event()
    token = _watched.set(steps)
    watcher = threading.Thread(target=_watch, args=(steps, finished, after_seconds), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        _watched.reset(token)


def _watch(steps: list[Step], finished: threading.Event, after_seconds: float) -> None:
    terminal = sys.stderr.isatty()
    started, wait, width = time.monotonic(), after_seconds, 0
    while not finished.wait(wait):
        current = steps[-1]
        share = current.share_done()
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        line = f"[{minutes}:{seconds:02}] {current.text}" + (f" {share:.0%}" if share else "")
        width = max(width, len(line))
        sys.stderr.write(f"\r{line:{width}}" if terminal else f"{line}\n")
        sys.stderr.flush()
        wait = 0.25 if terminal else 15
    if terminal and width:
        sys.stderr.write(f"\r{'':{width}}\r")
