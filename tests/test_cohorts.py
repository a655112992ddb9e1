"""Index dates, windows, admissions and follow-up, on small tables of people."""

from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geras
from geras.cohorts import episodes
from geras.cohorts.cohort import with_reach
from geras.cohorts.follow_up import FollowUp
from geras.cohorts.tables import labelled_cohort, own_cohort, with_covariates, with_own_outcomes
from geras.features import candidates
from geras.features.claims import conditions
from geras.instruments.definition import built_in, with_window
from geras.instruments.patterns import CodeIndex, split_patterns

from helpers import column, error_of, shared, table

INDEX = "2020-06-30"


def cohort_of(events, deaths=(), cover=None, end=date(2022, 12, 31)):
    """Everyone in the events, on 30 June 2020."""
    events = table(events).assign(system="icd10cm") if isinstance(events, str) else events
    people = pd.DataFrame({"person_id": events.person_id.unique(), "birth_date": "1940-07-01", "sex": "female"})
    people["death_date"] = people.person_id.map(dict(deaths))
    records = geras.load(events=events, people=people, coverage=cover and table(cover))
    return own_cohort(people.assign(index_date=INDEX), with_reach(records, date(2015, 1, 1), end), None)


def by_person(cohort, outcome, *columns):
    people = cohort.frame().person_id[outcome.index]
    return {person: tuple(row) for person, row in zip(people, outcome[list(columns)].values.tolist(), strict=True)}


def test_predictors_end_the_day_before_the_index_date():
    cohort = cohort_of("""
        person_id | date             | code
        too_early | 2020-01-01       | I50.9
        first_day | 2020-01-02       | I50.9
        eve       | 2020-06-29 23:59 | I50.9
        same_day  | 2020-06-30       | I50.9
        later     | 2020-07-01       | I50.9
    """)
    rows = cohort.frame()
    found = conditions(cohort, with_window(built_in("charlson"), 180), rows.index)
    assert set(rows.person_id[found.held() > 0]) == {"first_day", "eve"}
    assert set(rows.age) == {79}


def test_overlapping_claims_and_transfers_are_one_admission():
    cohort = cohort_of("""
        person_id  | admitted   | date       | stay_id | setting    | code
        overlap    | 2020-08-01 | 2020-08-10 |         | inpatient  | I10
        overlap    | 2020-08-05 | 2020-08-07 |         | inpatient  | I10
        overlap    | 2020-08-09 | 2020-08-12 |         | inpatient  | I10
        transfer   | 2020-08-01 | 2020-08-10 |         | inpatient  | I10
        transfer   | 2020-08-11 | 2020-08-20 |         | inpatient  | I10
        readmitted | 2020-08-01 | 2020-08-10 |         | inpatient  | I10
        readmitted | 2020-08-12 | 2020-08-20 |         | inpatient  | I50.9
        one_stay   |            | 2020-08-01 | a       | inpatient  | I10
        one_stay   |            | 2020-08-09 | a       | inpatient  | E11.9
        index_stay | 2020-06-25 | 2020-06-30 |         | inpatient  | I50.9
        index_stay | 2020-07-01 | 2020-07-09 |         | inpatient  | I50.9
        nursing    | 2020-08-01 | 2020-08-10 |         | nursing    | I10
    """)
    follow_up = FollowUp(cohort, 365)
    assert by_person(cohort, follow_up.outcome("admission", times=2), "count", "happened", "days") == {
        "overlap": (1, False, 365),
        "transfer": (1, False, 365),
        "readmitted": (2, True, 43),
        "one_stay": (1, False, 365),
        "index_stay": (0, False, 365),
        "nursing": (0, False, 365),
    }
    with_heart_failure = by_person(cohort, follow_up.outcome("admission", having=episodes.heart_failure()), "count")
    assert {person for person, (count,) in with_heart_failure.items() if count} == {"readmitted"}


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(-8, 40), st.integers(0, 6)), min_size=1, max_size=8))
def test_admissions_are_the_runs_of_days_in_hospital(stays):
    def day(number):
        return date(2020, 6, 30) + timedelta(number)

    rows = [{"admitted": day(start), "date": day(start + length)} for start, length in stays]
    cohort = cohort_of(pd.DataFrame(rows).assign(person_id="a", code="I10", system="icd10cm", setting="inpatient"))
    in_hospital = {number for start, length in stays for number in range(start, start + length + 1)}
    expected = sum(number - 1 not in in_hospital and 1 <= number <= 30 for number in in_hospital)
    assert FollowUp(cohort, 30).outcome("admission")["count"].item() == expected


def test_follow_up_ends_at_death_the_end_of_cover_or_the_horizon():
    cover = """
        person_id  | start      | end
        stays      | 2019-01-01 |
        dies       | 2019-01-01 | 2020-09-30
        leaves     | 2019-01-01 | 2020-09-30
        short_gap  | 2019-01-01 | 2020-09-30
        short_gap  | 2020-11-01 |
        long_gap   | 2019-01-01 | 2020-09-30
        long_gap   | 2020-11-02 |
        dies_later | 2019-01-01 |
    """
    events = table(cover)[["person_id"]].assign(date="2021-01-05", code="I10", system="icd10cm", setting="inpatient")
    deaths = {"dies": "2020-10-15", "leaves": "2021-03-01", "dies_later": "2021-07-01"}
    cohort = cohort_of(events, deaths, cover)
    assert by_person(cohort, FollowUp(cohort, 365).outcome("admission"), "happened", "followed", "died", "left") == {
        "stays": (True, 365, False, False),
        "dies": (False, 107, True, False),
        "leaves": (False, 92, False, True),
        "short_gap": (True, 365, False, False),
        "long_gap": (False, 92, False, True),
        "dies_later": (True, 365, False, False),
    }


def test_the_end_of_the_data_is_not_the_absence_of_outcomes():
    cohort = cohort_of("person_id | date | code\na | 2020-01-01 | I10", end=date(2020, 12, 31))
    follow_up = FollowUp(cohort, 365)
    assert by_person(cohort, follow_up.outcome("death"), "followed", "left", "in_reach") == {"a": (184, True, False)}
    assert "too near the end of the data (2020-12-31)" in error_of(follow_up.within_reach)


def test_only_new_fractures_and_new_states_count():
    cohort = cohort_of("""
        person_id | date       | setting    | code
        healing   | 2020-06-01 | outpatient | S72.001A
        healing   | 2020-08-01 | outpatient | S72.001D
        another   | 2020-06-01 | outpatient | S72.001A
        another   | 2020-08-01 | outpatient | S52.501A
        another   | 2020-08-20 | outpatient | S52.501D
        resident  | 2020-06-01 | nursing    | I10
        resident  | 2020-07-01 | nursing    | I10
        enters    | 2020-09-01 | nursing    | I10
    """)
    own = table("person_id | date | outcome\nhealing | 2011-01-01 | Disability\nenters | 2020-07-10 | disability")
    follow_up = FollowUp(cohort, 365, with_own_outcomes(cohort.records, own, None)[1])
    assert follow_up.names() == ["fracture", "nursing_home", "disability"]
    fractures, entries, disabled = (by_person(cohort, follow_up.outcome(n), "count") for n in follow_up.names())
    assert fractures == {"healing": (0,), "another": (1,), "resident": (0,), "enters": (0,)}
    assert entries == {"healing": (0,), "another": (0,), "enters": (1,)}
    assert disabled == {"another": (0,), "resident": (0,), "enters": (1,)}


def test_each_exclusion_is_counted_once_and_named():
    cover = """
        person_id | start      | end
        kept      | 2019-01-01 |
        dead      | 2020-06-01 |
        new       | 2020-06-01 |
        no_value  | 2019-01-01 |
    """
    events = table(cover)[["person_id"]].assign(date="2020-06-05", code="I10", system="icd10cm")
    cohort = cohort_of(events, {"dead": INDEX}, cover).alive_and_seen(183, None)
    cohort = with_covariates(cohort, table("person_id | income\nkept | 3\nnew | 2"), None)
    assert [stage.rows for stage in cohort.flow] == [4, 3, 2, 1]
    assert column(cohort.excluded(), "reason") == {
        "dead": "died by the index date",
        "new": "not covered for the 183 days before the index date",
        "no_value": "no value of income",
    }


MEASURED = table("""
    person_id | sex | height_cm | weight_kg | grip_kg | gait_speed | kcal_per_week | weight_loss_kg | exhaustion_days
    robust    | F   | 160       | 60        | 17.4    | 0.77       | 270           | 3              | 2
    all_five  | F   | 160       | 60        | 17.3    | 0.762      | 269           | 3.2            | 3
    short     | F   | 159       | 100       | 21      | 0.762      | 900           | 4.6            | 0
    man       | M   | 174       | 70        | 29      | 0          | 382           | 0              | 0
    three     | M   | 174       | 70        |         | 0.5        | 0             |                | 7
    doubtful  | M   | 174       | 70        |         | 0.5        | 0             | 0              | 0
    one_more  | M   | 174       | 70        |         | 1.2        | 999           | 0              | 0
""").assign(date=INDEX)


def test_the_fried_phenotype_at_its_cut_offs():
    found = geras.score(MEASURED, "fried")
    assert column(found, "fried") == dict.fromkeys(MEASURED.person_id) | {
        "robust": 0,
        "all_five": 5,
        "short": 2,
        "man": 3,
    }
    bands = ["robust", "frail", "prefrail", "frail", "frail", None, None]
    assert list(column(found, "fried_band").values()) == bands
    assert column(found, "fried_status")["three"] == "missing: weakness, weight_loss unknown"
    assert found.date.tolist() == MEASURED.date.tolist()


def test_a_test_not_done_is_no_label_unless_it_could_not_change_it():
    records = cohort_of(MEASURED[["person_id", "date"]].assign(code="I10", system="icd10cm")).records
    cohort, is_fried = labelled_cohort(MEASURED, records, None)
    labels = column(cohort.frame(), "label")
    assert is_fried and (labels["three"], labels["one_more"], "doubtful" in labels) == (True, False, False)


def test_the_fried_cut_offs_against_the_reference_table():
    rows, expected = [], []
    for rule in pd.read_csv(shared("reference/fried_cutoffs.csv")).query("sex != 'any'").itertuples():
        stratum = rule.stratum_up_to if pd.notna(rule.stratum_up_to) else rule.stratum_above + 0.1
        for value in (rule.value - 0.05, rule.value, rule.value + 0.05):
            rows.append({"sex": rule.sex, "bmi": 25, "height_cm": 170, str(rule.stratum): stratum, rule.measure: value})
            expected.append((rule.criterion, pd.eval(f"{value} {rule.met_if} {rule.value}")))
    found = geras.score(
        pd.DataFrame(rows).assign(person_id=range(len(rows)), weight_loss="no", exhaustion="no"), "fried"
    )
    assert [(name, bool(found[f"fried_{name}"][row])) for row, (name, _) in enumerate(expected)] == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"height_cm": "1.60"}, 'column "height_cm": not a number from 100 to 250'),
        ({"gait_speed": "76"}, "not a number from 0 to 3"),
        ({"exhaustion": "2"}, "neither yes nor no"),
        ({"grip_kg": None}, "too little to tell weakness"),
    ],
)
def test_measurements_in_another_unit_are_refused(change, message):
    assert message in error_of(geras.score, MEASURED.assign(**change).dropna(axis=1, how="all"), "fried")


@pytest.mark.parametrize(
    ("system", "file", "least"), [("icd9cm", "ccs_icd9cm.csv", 1), ("icd10cm", "ccs_icd10cm.csv.gz", 0.87)]
)
def test_ccs_categories_against_ahrq(system, file, least):
    """ICD-10 codes go by their ICD-9 equivalents, which for injuries and childbirth often lie in another category."""
    theirs = pd.read_csv(shared(f"reference/{file}"), dtype=str).set_index("code").ccs
    theirs = theirs[~theirs.index.str.match("[OPSTVWXY]") | (system == "icd9cm")]
    index, ours = CodeIndex({system: theirs.index}), {}
    for name, lists in candidates.ccs_conditions().items():
        for place in index.matching({system: split_patterns(lists.get(system, ""))}):
            assert ours.setdefault(index.codes[place], name) == name
    agreement = (pd.Series(ours).reindex(theirs.index) == "ccs_" + theirs).mean()
    assert agreement >= least
