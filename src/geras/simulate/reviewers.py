"""Two simulated reviewers, marked as such, who answer from the simulator's truth and sometimes err."""

import hashlib
from pathlib import Path

import pandas as pd

from geras.store.reviews import ADJUDICATED, Reviews

_WRONG, _UNCLEAR = 0.02, 0.04


def review_charts(results: Path, truth_file: Path) -> None:
    """Answer each chart of a study of undiagnosed dementia. The truth settles a disagreement."""
    onsets = pd.read_csv(truth_file, dtype=str, index_col="person_id").dementia_onset.fillna("never")
    with Reviews(results) as reviews, reviews.together():
        for key in reviews.keys("charts"):
            person, _, day = key.rpartition(" ")
            right, wrong = ("yes", "no") if onsets[person] < day else ("no", "yes")
            answers = {}
            for reviewer in ("simulated reviewer 1", "simulated reviewer 2"):
                luck = hashlib.sha256(f"{reviewer} {key}".encode()).digest()[0] / 256
                answers[reviewer] = wrong if luck < _WRONG else "unclear" if luck < _WRONG + _UNCLEAR else right
            for reviewer, answer in (
                answers | ({ADJUDICATED: right} if len(set(answers.values())) > 1 else {})
            ).items():
                reviews.answer("charts", key, reviewer, answer, simulated=True)
