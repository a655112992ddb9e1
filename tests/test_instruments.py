"""Each instrument's own rules, and the statuses that say when a score departs from them."""

from datetime import date, timedelta

import pandas as pd
import pytest

import geras

from helpers import column, error_of, scores, statuses, table, write

DAY = date(2014, 12, 31)


def data(events, **people):
    """Everyone is covered, and a white woman of 80 unless told otherwise."""
    events = table(events)
    ids = list(dict.fromkeys(events.person_id))
    facts = {"birth_date": DAY - timedelta(round(80 * 365.25)), "sex": "female", "race": "white"} | people
    return {
        "events": events.assign(**{c: v for c, v in (("system", "icd9cm"), ("date", DAY)) if c not in events}),
        "people": pd.DataFrame({"person_id": ids, **facts}),
        "coverage": pd.DataFrame({"person_id": ids, "start": date(2000, 1, 1), "end": None}),
    }


def test_segal_gives_the_worked_examples():
    both = data(
        """
        person_id | code  | setting
        woman     | V70.0 | outpatient
        man       | 428.0 | inpatient
        """,
        birth_date=[DAY - timedelta(round(age * 365.25)) for age in (75, 82)],
        sex=["F", "M"],
    )
    result = geras.score(both, "segal", as_of=DAY)
    assert column(result, "segal") == pytest.approx({"woman": 0.0607, "man": 0.1978}, abs=6e-5)
    assert set(result.segal_status) == {"published"}
    assert set(result.segal_band) == {"not_frail"}
    for person, log_odds in (("woman", -2.74), ("man", -1.40)):
        assert geras.explain(both, person, "segal").points.sum() == pytest.approx(log_odds, abs=2e-4)


def test_segals_charlson_needs_confirmation_and_leaves_out_cancer():
    records = geras.load(data("""
        person_id  | date       | code   | setting    | admitted
        once       | 2014-10-01 | 585.3  | outpatient |
        30 apart   | 2014-10-01 | 585.3  | outpatient |
        30 apart   | 2014-10-31 | 585.3  | outpatient |
        31 apart   | 2014-10-01 | 585.3  | outpatient |
        31 apart   | 2014-11-01 | 585.3  | outpatient |
        two codes  | 2014-10-01 | 585.3  | outpatient |
        two codes  | 2014-12-01 | 585.4  | outpatient |
        cancer     | 2014-10-01 | 162.9  | inpatient  | 2014-09-01
        2-day MI   | 2014-10-02 | 410.71 | inpatient  | 2014-10-01
        3-day MI   | 2014-10-03 | 410.71 | inpatient  | 2014-10-01
        undated MI | 2014-10-03 | 410.71 | inpatient  |
    """))  # fmt: skip
    result = geras.score(records, "segal", as_of=DAY)
    counted = {p for p in result.person_id if 0.31 in set(geras.explain(records, p, "segal", as_of=DAY).points)}
    assert counted == {"31 apart", "3-day MI", "undated MI"}
    assert column(result, "segal_status")["undated MI"] == "adapted: length of stay unknown"
    assert "not confirmed" in geras.explain(records, "once", "segal", as_of=DAY).note.iloc[-1]


def test_unknown_race_is_never_assumed():
    both = data("person_id | code | setting\na | 401.9 | outpatient\nb | 401.9 | inpatient", race=["Declined", None])
    assert set(statuses(both, "segal").values()) == {"missing: race unknown"}
    assert set(statuses(both, "segal_race_free").values()) == {"adapted: race left out"}


def test_hfrs_is_icd10_only_and_says_so():
    mixed = data("""
        person_id | system  | code   | setting
        new       | icd10cm | R26.81 | inpatient
        old       | icd9cm  | 781.2  | inpatient
        both      | icd9cm  | 781.2  | inpatient
        both      | icd10cm | F05    | inpatient
        clinic    | icd10cm | R26.81 | outpatient
    """)
    assert scores(mixed, "hfrs") == {"new": 2.6, "old": None, "both": 3.2, "clinic": 0}
    assert statuses(mixed, "hfrs") == {
        "new": "published",
        "old": "missing: needs ICD-10 codes, and the window holds ICD-9",
        "both": "adapted: the window holds ICD-9 codes, which do not count",
        "clinic": "adapted: no admission in the window",
    }


@pytest.mark.parametrize(
    ("instrument", "events", "status"),
    [
        (
            "hfrs",
            "system | code | setting\nicd10cm | F05 | outpatient",
            "missing: no inpatient claims in the data",
        ),
        ("hfrs", "system | code\nicd10cm | F05", "adapted: setting of care not stated"),
        ("segal", "code | setting\n401.9 | inpatient", "adapted: no outpatient claims in the data"),
        (
            "segal",
            "system | code | setting\nicd10cm | I10 | inpatient\nicd10cm | I10 | outpatient",
            "adapted: geras's ICD-10 translation",
        ),
        ("kim", "code\n401.9", "adapted: no CPT or HCPCS codes in the data"),
        ("kim", "system | code\nicd9cm | 401.9\nhcpcs | 99214", "published"),
        ("va_fi", "system | code\nicd10cm | I10\nhcpcs | 99214", "published"),
        ("charlson_deyo", "system | code\nicd10cm | I10", "adapted: Quan's ICD-10 codes in place of Deyo's"),
        (
            "charlson",
            "system | code\nsnomed | 84114007",
            "missing: needs ICD-9 or ICD-10 codes, and the data hold SNOMED",
        ),
        ("charlson", "system | code\ndrug | donepezil", "adapted: no diagnoses in the data"),
    ],
)
def test_a_departure_from_the_authors_is_named(instrument, events, status):
    header, *rows = events.splitlines()
    assert statuses(data("\n".join([f"person_id | {header}", *(f"a | {row}" for row in rows)])), instrument) == {
        "a": status
    }


def test_a_row_set_aside_shows_in_the_status_of_the_scores_it_could_change():
    good = [(f"p{n}", "2020-06-01", "I10") for n in range(600)]
    bad = [
        ("p0", "soon", "I50.9"),
        ("p1", "soon", "Z00.00"),
        ("p2", "2020-05-01", "I5O9!"),
        ("p3", "2011-01-01", "I5O9!"),
        ("lost", None, "I50.9"),
    ]
    events = pd.DataFrame(good + bad, columns=["person_id", "date", "code"]).assign(system="icd10cm")
    assert {person: status for person, status in statuses(events).items() if status != "published"} == {
        "p0": "adapted: a row that could change the score was set aside",
        "p2": "adapted: a row that could change the score was set aside",
        "lost": "missing: no diagnosis in the window, but a row was set aside",
    }
    assert {p.reason: p.rows for p in geras.check(events).problems} == {
        "not a date": 2,
        "no date": 1,
        "not an ICD-10-CM code": 2,
    }
    assert "more than 1%" in error_of(geras.score, events[150:])


def test_an_unreadable_death_date_casts_doubt_on_that_person_alone():
    events = pd.DataFrame({"person_id": range(200), "date": "2020-01-01", "code": "I10"})
    people = pd.DataFrame({"person_id": range(200), "death_date": ["spring"] + [None] * 199})
    assert [p for p, status in statuses({"events": events, "people": people}).items() if status != "published"] == [0]


def test_a_column_that_the_job_does_not_use_cannot_stop_it():
    coded = data("person_id | code\na | 428.0", sex="2")
    assert scores(coded) == {"a": 1}
    assert "column \"sex\": a sex that geras does not know ('2')" in error_of(geras.score, coded, "segal")


OWN = """
    name = "falls"
    window_days = 90
    intercept = 0.5
    bands = [{ name = "low" }, { name = "high", above = 1 }]
    [conditions.fall]
    weight = 0.123456789
    icd9cm = "E880*-E888*  # Any fall."
    [conditions.hip]
    weight = -1.25
    icd9cm = ["820.8", "820.09"]
"""


def test_a_users_own_definition(tmp_path):
    records = data("person_id | code\nfell | E885.9\nboth | E880.9\nboth | 820.8\nneither | 820.9")
    result = geras.score(records, ["charlson", write(tmp_path, "own.toml", OWN)])
    assert column(result, "falls") == {"fell": 0.623456789, "both": -0.626543211, "neither": 0.5}


def test_a_variant_of_a_published_index_is_never_called_published(tmp_path):
    variant = write(tmp_path, "v.toml", 'name = "mine"\nextends = "charlson"\nconditions.heart_failure.weight = 5')
    result = geras.score(data("person_id | code\na | 428.0\na | 412"), variant)
    assert (result.mine[0], result.mine_status[0]) == (6, "adapted: a variant of charlson")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("window_days", "window_day", 'Did you mean "window_days"?'),
        ("weight = -1.25", 'weight = "two"', '[conditions.hip]: "weight" must be a number'),
        ("weight = -1.25", 'weight = 1\nsuperseded_by = "fal"', 'Did you mean "fall"?'),
        ("E880*-E888*", "E888*-E880*", '"E888*-E880*" is not a code'),
        ("above = 1", "at_most = 1", '"at_most" is not a setting'),
        ('"falls"', '"person_id"', "Two columns"),
        ('"falls"', "'a\"; DROP TABLE x'", "lower-case letters"),
        ("window_days = 90", 'extends = "own.toml"', "circle"),
        ("window_days = 90", "format = 2", "later version"),
        ("= 90", "90", "line 2"),
    ],
)
def test_a_faulty_definition_says_where(tmp_path, old, new, message):
    assert message in error_of(
        geras.score, data("person_id | code\na | 412"), write(tmp_path, "own.toml", OWN.replace(old, new))
    )


def test_the_authors_kim_tables_replace_ours(tmp_path):
    write(tmp_path, "CFI_ICD10CM_V2020.csv", "disease_number,dx,description\n13,Z3800,x\n20,I10,y\n0,E119,z")
    write(tmp_path, "pxlookup.txt", "start\tstop\tdisease_number\n# A comment, with a comma\nE0250\tE0374\t84")
    write(
        tmp_path,
        "disease_weight.txt",
        "weight\tdisease_number\n" + "\n".join(f"{n / 1000}\t{n}" for n in range(1, 94)),
    )
    records = data("""
        person_id | system  | code
        theirs    | icd10cm | Z38.00
        theirs    | icd10cm | E11.9
        theirs    | hcpcs   | E0260
        theirs    | hcpcs   | 99214
        newer     | icd10cm | F03.A0
    """)
    assert scores(records, "kim", kim_tables=tmp_path) == {"theirs": 0.19988, "newer": 0.11588}
    assert statuses(records, "kim", kim_tables=tmp_path) == {
        "theirs": "published",
        "newer": "adapted: counts a code that the authors' list lacks",
    }
    write(tmp_path, "CFI_ICD9CM_V32.csv", "disease_number,dx\n1,0010\n1,11")
    assert 'row 3, column "dx"' in error_of(geras.score, records, "kim", kim_tables=tmp_path)
