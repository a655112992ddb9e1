"""A page for each person, with the waterfall of their score. Files are named by rank, never by identifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from scipy.special import logit

from geras import progress
from geras.report.pages import render_page
from geras.store.study_folder import PEOPLE

INDEX = "index.html"


@dataclass(frozen=True)
class Bar:
    label: str
    detail: str
    log_odds: float


@dataclass(frozen=True)
class Explained:
    person_id: Any
    about: str
    label: bool
    usual: float
    chance: float
    threshold: float
    model: str
    bars: Sequence[Bar]
    passages: Sequence[tuple[str, str, str]]  # A date, what was found, and the sentence.

    def waterfall(self) -> tuple[list[tuple[float, float]], dict[str, float]]:
        """Each bar's left edge and width, and the place of each mark, in per cent."""
        edges = list(accumulate((bar.log_odds for bar in self.bars), initial=float(logit(self.usual))))
        marks = {"usual": edges[0], "threshold": float(logit(self.threshold)), "score": edges[-1]}
        low, high = min(*edges, *marks.values()) - 0.05, max(*edges, *marks.values()) + 0.05
        scale = 100 / (high - low)
        spans = [(scale * (min(a, b) - low), max(0.3, scale * abs(b - a))) for a, b in pairwise(edges)]
        return spans, {name: scale * (value - low) for name, value in marks.items()}


def write_pages(title: str, people: Sequence[Explained], scored: int, folder: Path) -> None:
    if not people:
        return
    (folder := folder / PEOPLE).mkdir()
    (folder / INDEX).write_text(render_page("people.html", title=title, people=people), encoding="utf-8")
    rank = 0
    with progress.step("Writing each person's page", lambda: rank / len(people)):
        for rank, person in enumerate(people, 1):
            page = render_page("person.html", title=title, person=person, rank=rank, last=len(people), scored=scored)
            (folder / f"{rank}.html").write_text(page, encoding="utf-8")
