"""Windows, index dates, age, death and cover."""

from collections import Counter
from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geras
from geras.records.windows import last_day

from helpers import column, error_of, scores, statuses, table

HEART_FAILURE = table("""
    person_id | date       | system  | code
    ill       | 2020-06-01 | icd10cm | I50.9
""")


def test_a_window_includes_its_last_day_and_holds_a_whole_number_of_days():
    moments = ["2020-01-01", "2020-01-02", "2020-06-29 23:59", "2020-06-30"]
    events = pd.DataFrame({"person_id": moments, "date": moments, "code": "I50.9"})
    # The 180 days before an index date of 30 June.
    assert list(scores(events, as_of="2020-06-29", window=180).values()) == [None, 1, 1, None]
    assert statuses(events, as_of="2020-06-29", window=180)["2020-01-02"] == "adapted: window of 180 days, not 365"


def test_events_after_the_index_date_change_nothing():
    later = pd.concat([HEART_FAILURE, HEART_FAILURE.assign(date="2020-06-02", code="C78.7")])
    pd.testing.assert_frame_equal(
        geras.score(later, as_of="2020-06-01"), geras.score(HEART_FAILURE, as_of="2020-06-01")
    )


def test_cover_separates_a_true_zero_from_no_score():
    coverage = table("""
        person_id | start      | end
        healthy   | 2015-01-01 | 2020-12-31
        joined    | 2020-03-01 |
        ill       | 2010-01-01 | 2012-12-31
    """)
    people = table("person_id | sex\nnever | F")
    result = geras.score({"events": HEART_FAILURE, "coverage": coverage, "people": people}, "charlson,kim")
    assert column(result, "charlson") == {"healthy": 0, "ill": None, "joined": None, "never": None}
    assert column(result, "kim")["healthy"] == 0.10288
    assert set(result.charlson_status) == {"published", "missing: not covered for the window"}
    assert result.kim_band.count() == 1


def test_without_cover_no_diagnosis_means_no_score():
    people = table("person_id | sex\nquiet | M")
    assert statuses({"events": HEART_FAILURE, "people": people}) == {
        "ill": "published",
        "quiet": "missing: no diagnosis in the window",
    }


spans = st.lists(st.tuples(st.integers(-420, 20), st.integers(0, 380)), min_size=1, max_size=4)
near_the_limit = st.builds(
    lambda edge, gap: [(-400, 400 - edge - gap - 1), (-edge, edge + 5)],
    st.integers(-3, 360),
    st.integers(29, 34),
)


@given(st.lists(spans | near_the_limit, min_size=1, max_size=25))
def test_cover_against_counting_the_days(people):
    day = date(2020, 6, 1)
    rows = [
        (str(p), day + timedelta(start), day + timedelta(start + length))
        for p, own in enumerate(people)
        for start, length in own
    ]
    coverage = pd.DataFrame([*rows, ("ill", day, day)], columns=["person_id", "start", "end"])
    found = scores({"events": HEART_FAILURE, "coverage": coverage})
    for person, own in enumerate(people):
        days = "".join(
            "x" if any(start <= d <= start + length for start, length in own) else "." for d in range(-364, 1)
        )
        assert (found[str(person)] == 0) == ("." * 32 not in days)


def test_the_dead_have_no_score_except_at_their_last_diagnosis():
    events = pd.concat(
        HEART_FAILURE.assign(person_id=person) for person in ("before", "that day", "after", "placeholder")
    )
    people = pd.DataFrame(
        {
            "person_id": events.person_id,
            "death_date": ["2020-05-31", "2020-06-01", "2020-06-02", "1900-01-01"],
        }
    )
    data = {"events": events, "people": people}
    assert scores(data) == {"before": None, "that day": None, "after": 1, "placeholder": 1}
    assert statuses(data)["before"] == "missing: died by the index date"
    assert set(scores(data, as_of="last-diagnosis").values()) == {1}


def test_last_diagnosis_ignores_other_records():
    events = table("""
        person_id | date       | system  | code
        a         | 2018-01-01 | icd10cm | I50.9
        a         | 2021-01-01 | drug    | donepezil
        b         | 2021-01-01 | drug    | donepezil
    """)
    result = geras.score(events, "charlson", as_of="last-diagnosis")
    assert column(result, "index_date") == {"a": pd.Timestamp("2018-01-01"), "b": None}
    assert column(result, "charlson_status") == {"a": "published", "b": "missing: no diagnosis"}


def test_index_dates_give_a_row_each_and_no_one_vanishes():
    dates = table("""
        person_id | index_date
        ill       | 2020-05-31
        ill       | 2020-06-01
        ill       | 2020-06-01
        stranger  | 2020-06-01
    """)
    result = geras.score(HEART_FAILURE, "charlson", index_dates=dates)
    assert result.charlson_status.tolist() == [
        "missing: no diagnosis in the window",
        "published",
        "missing: not in the data",
    ]


def test_a_single_bad_index_date_is_an_error():
    dates = pd.DataFrame({"person_id": "ill", "index_date": ["2020-06-01"] * 500 + [None]})
    assert 'row 501, column "index_date": no date' in error_of(geras.score, HEART_FAILURE, index_dates=dates)


@pytest.mark.parametrize(
    ("born", "day", "is_under_65"),
    [
        ("1955-12-31", "2020-01-01", True),
        ("1955-01-01", "2020-01-01", False),
        ("1956-02-29", "2021-02-28", True),
        ("1956-02-29", "2021-03-01", False),
    ],
)
def test_age_is_in_completed_years(born, day, is_under_65):
    data = {
        "events": HEART_FAILURE.assign(date=day),
        "people": table(f"person_id | birth_date\nill | {born}"),
    }
    assert ("under 65" in statuses(data, "kim")["ill"]) == is_under_65


def daily(rows_a_day, days=700):
    return Counter({date(2020, 12, 31) - timedelta(back): rows_a_day for back in range(days)})


@pytest.mark.parametrize(
    "days",
    [
        daily(1) + Counter([date(2021, 3, 1)]),
        daily(1, 5) + Counter([date(2091, 1, 1)]),
        daily(1, 25) + Counter([date(2023, 1, 1)]),
        daily(50) + Counter([date(2021, 2, 1), date(2022, 5, 1), date(9999, 12, 31)]),
        daily(20_000) + Counter(date(2020, 12, 31) + timedelta(n) for n in range(1, 400)),
    ],
)
def test_stray_late_dates_do_not_move_the_last_day(days):
    assert last_day(days) == date(2020, 12, 31)


@pytest.mark.parametrize(
    "days",
    [
        Counter([date(2015, 1, 1), date(2015, 1, 2), date(2020, 12, 31)]),
        Counter({date(year, 12, 31): 9 for year in range(2000, 2021)}),
        daily(900, 700) - daily(880, 20),
    ],
)
def test_sparse_or_thinning_data_keep_their_last_day(days):
    assert last_day(days) == date(2020, 12, 31)


def test_a_stray_date_is_mentioned():
    events = pd.DataFrame({"person_id": 1, "code": "I10", "date": [*map(str, daily(1, 200)), "2024-01-01"]})
    summary = geras.score(events, "charlson").attrs["summary"]
    assert "as of 2020-12-31" in summary
    assert "1 record dated after 2020-12-31" in summary


@pytest.mark.parametrize("name", ["Service Date", "start_date", "admitted"])
def test_dates_under_another_name_are_not_taken_for_no_dates(name):
    assert f'"{name}"' in error_of(geras.score, HEART_FAILURE.rename(columns={"date": name}))
    assert statuses(HEART_FAILURE.drop(columns="date")) == {"ill": "adapted: no dates, so no window"}
