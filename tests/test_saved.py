"""A study of simulated people that geras saved at format 1, with what it then gave. Users keep theirs for years."""

import pandas as pd
import pytest

import geras
from geras.store.reviews import Reviews

from helpers import column


def test_it_screens_with_the_same_scores(saved):
    found = geras.screen(saved / "study", saved / "data", as_of="2021-12-31", threshold=0)
    assert column(found, "score") == pytest.approx(column(pd.read_csv(saved / "scores.csv"), "score"), abs=1e-8)
    assert found.attrs["results"]["notes_read"] > 0


def test_it_exports_the_same_estimates(saved, without_figures):
    geras.export(saved / "study", saved / "export")
    then = pd.read_csv(saved / "models.csv")
    pd.testing.assert_frame_equal(pd.read_csv(saved / "export" / "tables" / "models.csv")[then.columns], then)


def test_it_gives_back_its_answers_and_charts_and_takes_more(saved):
    then = pd.read_csv(saved / "answers.csv")
    with Reviews(saved / "study") as reviews:
        assert reviews.answers("charts")[then.columns].to_numpy().tolist() == then.to_numpy().tolist()
        assert [bool(reviews.content(code)["entries"]) for code in reviews.titles("charts")] == [True] * 31
        reviews.answer("charts", then.key[0], "simulated reviewer 3", "unclear", simulated=True)
        assert len(reviews.answers("charts")) == len(then) + 1
