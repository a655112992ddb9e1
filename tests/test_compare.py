"""`--compare`, against stand-ins for a user's macro that each make one known choice."""

import pandas as pd
import pytest

import geras

from helpers import SAMPLE, column, error_of, table

EVENTS = table("""
    person_id | date       | system  | code   | setting
    agrees    | 2020-06-01 | icd10cm | I21.9  | inpatient
    both      | 2020-06-01 | icd10cm | E11.9  | inpatient
    both      | 2020-06-01 | icd10cm | E11.22 | inpatient
    edge      | 2019-06-02 | icd10cm | C78.7  | inpatient
    edge      | 2020-06-01 | icd10cm | I21.9  | inpatient
    clinic    | 2020-05-01 | icd10cm | N18.6  | outpatient
    clinic    | 2020-05-01 | icd10cm | I21.9  | outpatient
    one       | 2020-06-01 | icd10cm | B20    | inpatient
    one       | 2020-06-01 | icd10cm | I21.9  | inpatient
    past      | 2012-06-01 | icd10cm | I21.9  | inpatient
    skipped   | 2020-06-01 | icd10cm | I10    | inpatient
""")


def test_each_difference_gets_its_cause():
    theirs = {"agrees": 1, "both": 3, "edge": 7, "clinic": 0, "one": 1, "past": 0, "stranger": 1}
    result = geras.score(
        EVENTS,
        "charlson,hfrs",
        compare=pd.DataFrame({"Person ID": theirs.keys(), "Charlson": theirs.values()}),
    )
    assert column(result, "charlson_why") == {
        "agrees": "same",
        "both": "as if yours counts both the mild and the severe form",
        "edge": "as if yours has a window of 366 days",
        "clinic": "as if yours counts inpatient claims only",
        "one": "as if yours misses AIDS or HIV",
        "past": "geras gives no score: no diagnosis in the window",
        "skipped": "no score in your file",
    }
    assert list(result)[2:7] == ["charlson", "charlson_status", "charlson_yours", "charlson_why", "hfrs"]
    assert "1 row of the scores table matched no one" in result.attrs["summary"]


@pytest.mark.parametrize("decimals", [2, 4, 9])
def test_rounding_is_no_difference(decimals):
    theirs = geras.score(SAMPLE).round({"segal": decimals, "kim": decimals, "va_fi": decimals})
    result = geras.score(SAMPLE, compare=theirs)
    assert set(result.filter(like="_why").stack()) == {"same", "no score in either"}


def test_a_macro_that_leaves_out_race_is_recognised():
    theirs = geras.score(SAMPLE, "segal_race_free").rename(columns={"segal_race_free": "score"})
    result = geras.score(SAMPLE, "segal", compare=theirs).dropna(subset="segal")
    assert set(result.segal_why) == {"as if yours is segal_race_free"}


def test_several_index_dates_are_matched_by_date():
    dates = pd.DataFrame({"person_id": "edge", "index_date": ["2019-07-01", "2020-06-01"]})
    assert geras.score(
        EVENTS, "charlson", index_dates=dates, compare=dates.assign(score=[6, 1])
    ).charlson_why.tolist() == ["same", "same"]
    assert "several rows" in error_of(
        geras.score, EVENTS, "charlson", index_dates=dates, compare=table("person_id | score\nedge | 6")
    )


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        ("person_id | cci\nedge | 1", "no column to compare"),
        ("person_id | charlson\nx | 1", "No row"),
        ("person_id | charlson\nedge | high", 'row 1, column "charlson": not a number'),
    ],
)
def test_a_faulty_file_of_scores(theirs, message):
    assert message in error_of(geras.score, EVENTS, compare=table(theirs))
