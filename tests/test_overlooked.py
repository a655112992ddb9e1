"""Whatever geras could overlook without a sound is read, refused, or said."""

import shutil

import numpy as np
import pandas as pd
import pytest

import geras

from helpers import SAMPLE, error_of, scores, statuses, table, write


@pytest.mark.parametrize(("columns", "column"), [("principal_dx | dx1", "principal_dx"), ("dx2 | code", "dx2")])
def test_a_column_of_diagnoses_that_would_not_be_read_stops_the_run(columns, column):
    message = error_of(geras.score, table(f"person_id | {columns}\na | C78.0 | I10"))
    assert f'column "{column}": this holds diagnoses' in message


def test_a_column_that_only_sounds_like_diagnoses_is_listed_as_unread():
    events = table("person_id | code | Diagnosis\na | I50.9 | Heart failure")
    assert scores(events) == {"a": 1}
    assert geras.check(events).unread_columns == {"the table": ["Diagnosis"]}


@pytest.mark.parametrize("code", ["42.82", "43312", "E1050"])
def test_a_procedure_of_no_stated_system_is_not_taken_for_a_diagnosis(code):
    assert "of no stated system" in error_of(geras.score, pd.DataFrame({"person_id": ["a"], "code": [code]}))


def test_usual_other_names_for_columns_and_files(tmp_path):
    write(
        tmp_path, "events.csv", "person_id,date,code_type,code\na,2014-01-01,ICD9_PROC,42.82\nb,2014-01-01,ICD9,428.0"
    )
    write(tmp_path, "people.csv", "person_id,DOB,date_of_death\na,1930-01-01,\nb,1930-01-01,2013-12-01")
    write(tmp_path, "enrollment.csv", "person_id,start_date,end_date\na,2010-01-01,\nb,2010-01-01,")
    assert scores(tmp_path) == {"a": 0, "b": None}


def test_a_window_beyond_the_extract_is_no_true_zero_whatever_the_cover():
    events = pd.DataFrame({"person_id": "a", "code": "I10", "date": pd.date_range("2018-01-01", "2020-12-31")})
    data = {"events": events, "coverage": table("person_id | start | end\na | 2000-01-01 |")}
    days = ["2015-01-01", "2018-06-30", "2019-06-30", "2021-06-30", "2025-01-01"]
    result = geras.score(data, "charlson", index_dates=pd.DataFrame({"person_id": "a", "index_date": days}))
    assert result.charlson_status.tolist() == [
        "missing: the window lies outside the dates of the data",
        "adapted: the data begin inside the window",
        "published",
        "adapted: the data end inside the window",
        "missing: the window lies outside the dates of the data",
    ]
    few = data | {"events": events[:3]}
    assert statuses(few, as_of="2025-01-01") == {"a": "adapted: the window lies outside the dates of the data"}


def daily(first, last, system="icd10cm", code="I10", **others):
    return pd.DataFrame({"person_id": "a", "system": system, "code": code, "date": pd.date_range(first, last)} | others)


def on_days(events, instrument, *days):
    data = {"events": pd.concat(events), "coverage": table("person_id | start | end\na | 2000-01-01 |")}
    data["people"] = table("person_id | birth_date\na | 1930-01-01")
    dates = pd.DataFrame({"person_id": "a", "index_date": days})
    return geras.score(data, instrument, index_dates=dates)[f"{instrument}_status"].tolist()


def test_tests_that_outlast_the_diagnoses_do_not_move_the_end_of_the_data():
    events = [daily("2018-01-01", "2021-03-31"), daily("2018-01-01", "2021-12-31", "loinc", "2160-0")]
    assert str(geras.check(pd.concat(events)).last_day) == "2021-03-31"
    assert on_days(events, "charlson", "2021-12-31") == ["adapted: the data end inside the window"]
    assert str(geras.check(events[1]).last_day) == "2021-12-31"


def test_a_missing_years_file_gives_no_true_zero():
    events = [daily("2016-01-01", "2017-12-31"), daily("2019-03-01", "2020-12-31")]
    assert on_days(events, "charlson", "2018-01-31", "2018-02-01", "2019-01-31", "2020-01-27", "2020-01-28") == [
        "published",
        "adapted: the data have a gap inside the window",
        "missing: the window lies outside the dates of the data",
        "adapted: the data have a gap inside the window",
        "published",
    ]
    assert "gap from 2018-01-01 to 2019-02-28" in str(geras.check(pd.concat(events)))


def test_sparse_or_quarterly_events_have_no_gap():
    rng = np.random.default_rng(1)
    for days in (rng.integers(0, 15_000, 1200), np.repeat(np.arange(80) * 91, 20)):
        dates = pd.Timestamp("1980-01-01") + pd.to_timedelta(days, "D")
        assert "gap" not in str(geras.check(pd.DataFrame({"person_id": "a", "code": "I10", "date": dates})))


def test_a_kind_of_claim_that_stopped_before_the_window_is_as_good_as_none():
    events = [daily("2016-01-01", "2021-12-31", setting="outpatient")]
    events += [daily("2016-01-01", "2016-12-31", "icd10", "R296", setting="inpatient")]
    early, late = on_days(events, "hfrs", "2018-01-31", "2021-12-31")
    assert not early.startswith("missing")
    assert [late] == on_days(events[:1], "hfrs", "2021-12-31") == ["missing: no inpatient claims in the data"]


@pytest.mark.parametrize("day", ["1900-01-01", "9999-12-31"])
def test_a_placeholder_date_casts_doubt(day):
    events = table(f"person_id | date | code\na | 2020-01-01 | I10\na | {day} | I50.9")
    assert statuses(events) == {"a": "adapted: a row that could change the score was set aside"}


@pytest.mark.parametrize("source", [None, '[events]\nfile = "events.csv"'])
def test_the_summary_names_files_that_were_not_read(tmp_path, source):
    data = shutil.copytree(SAMPLE, tmp_path / "data")
    write(data, "events_2019.zip", "An archive.")
    if source:
        write(data, "source.toml", source)
    unread = "coverage.csv, events_2019.zip, people.csv" if source else "events_2019.zip"
    assert f"Not read: {unread}." in geras.score(data).attrs["summary"]


def test_our_own_output_is_never_taken_for_data(tmp_path):
    data = shutil.copytree(SAMPLE, tmp_path / "data")
    assert geras.score_to_file(data, data / "events_scores.csv") == geras.score(data).attrs["summary"]


def test_codes_as_papers_print_them(tmp_path):
    def definition(codes):
        return write(tmp_path, "d.toml", f'name = "x"\nwindow_days = 9\nconditions.a = {{ weight = 1, {codes} }}')

    events = table("person_id | code\na | I50.9\nb | F03.90")
    assert geras.score(events, definition('icd10cm = "I50.x F01.x-F03.x"')).x.tolist() == [1, 1]
    assert 'Write "I50*"' in error_of(geras.score, events, definition('icd10cm = "I50"'))
    assert 'Write "F01*-F03*"' in error_of(geras.score, events, definition('icd10cm = "F01-F03"'))
    assert set(geras.score(events, definition('ndc = "0002*"')).x_status) == {"missing: no NDC codes in the data"}
