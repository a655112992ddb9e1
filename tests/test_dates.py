"""Dates in every spelling. What is ambiguous is asked about."""

from datetime import date

import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geras
from geras.sources.dates import NO_ORDER, read_dates

from helpers import error_of


def events(*days):
    return pd.DataFrame({"person_id": 1, "code": "I10", "date": days})


def days_of(data, **options):
    return [str(day.date()) for day in geras.load(data, **options).to_pandas("events").date]


@pytest.mark.parametrize(
    ("number", "sas_format"),
    [(1468540800, "DATETIME20."), (1468540800 + 86_399, None), (16997, "YYMMDDN8."), (20060715, None)],
)
def test_sas_dates_and_datetimes(tmp_path, number, sas_format):
    pyreadstat.write_xport(
        events(number), tmp_path / "events.xpt", variable_format={"date": sas_format} if sas_format else None
    )
    assert days_of(tmp_path) == ["2006-07-15"]


@pytest.mark.parametrize("number", [1468540800, "1468540800", 38913, 16997.0])
def test_a_bare_number_is_never_taken_for_unix_time(number):
    assert 'row 1, column "date": a bare number' in error_of(geras.load, events(number))


@pytest.mark.parametrize(
    ("number", "unit"),
    [(1468540800, "sas"), ("16997", "sas"), ("38913.75", "excel"), (16997, "stata"), (20060715, None)],
)
def test_numbers_whose_unit_is_given(number, unit):
    assert days_of(events(number), date_format=unit) == ["2006-07-15"]


def test_an_unsettled_order_asks_for_the_format():
    unsettled = events("05/05/2020", "03/04/2020", "2020-01-31")
    message = error_of(geras.load, unsettled)
    assert 'row 2, column "date": an ambiguous date' in message
    assert "--date-format" in message
    assert days_of(unsettled, date_format="%d/%m/%Y") == ["2020-05-05", "2020-04-03", "2020-01-31"]
    assert days_of(unsettled, date_format="%m/%d/%Y %H:%M") == ["2020-05-05", "2020-03-04", "2020-01-31"]


def test_one_date_settles_the_order_and_two_orders_are_refused():
    assert days_of(events("03/04/2020", "4/13/2020 9:05 PM")) == ["2020-03-04", "2020-04-13"]
    assert "some dates have the day first" in error_of(geras.load, events("13/04/2020", "04/13/2020"))
    assert "not a date" in error_of(geras.load, events("03/04/2020", "04/13/2020"), date_format="%d/%m/%Y")


def test_a_year_of_two_digits_needs_its_format_and_will_not_do_for_a_birth():
    assert "two digits" in error_of(geras.load, events("15JUL06"))
    assert days_of(events("15JUL06"), date_format="%d%b%y") == ["2006-07-15"]
    people = pd.DataFrame({"person_id": [1], "birth_date": ["15JUL46"]})
    assert "century" in error_of(geras.load, people=people, date_format="%d%b%y")


@given(
    st.lists(st.dates(date(1900, 1, 1), date(2200, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y%m%d",
            "%Y/%m/%d",
            "%d-%b-%Y",
            "%d%b%Y",
            "%B %d, %Y",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
        ]
    ),
)
def test_a_date_is_read_rightly_or_asked_about(days, spelling):
    found = read_dates(day.strftime(spelling) for day in days)
    may_ask = spelling[:2] in ("%d", "%m") and "%b" not in spelling and all(day.day <= 12 for day in days)
    for day in days:
        assert found[day.strftime(spelling)] == (NO_ORDER if may_ask and day.day != day.month else day)
