"""Codes as they are written in practice."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geras
from geras.records.systems import SHAPES, dotted, normal_code

from helpers import error_of, scores, statuses, table, write


def one_each(*codes, **columns):
    return pd.DataFrame({"person_id": range(len(codes)), "code": codes, **columns})


def test_icd9_in_a_csv_keeps_its_zeros(tmp_path):
    events = write(tmp_path, "events.csv", "person_id,system,code\ndementia,icd9cm,290.10\ntb,icd9cm,016.20")
    assert scores(events) == {"dementia": 1, "tb": 0}


def test_a_zero_that_a_spreadsheet_dropped_before_the_dot_does_not_make_a_cancer():
    assert scores(one_each("16.2", "162.0", system="icd9cm")) == {0: 0, 1: 2}


def test_padding_case_and_dots_do_not_matter():
    assert set(scores(one_each("F0390  ", "f03.90", "F03.90", "F03.9†", "'F0390"), "hfrs").values()) == {2.1}


def test_a_window_across_the_change_to_icd10():
    events = table("""
        person_id | date       | system  | code
        a         | 2015-09-10 | icd9cm  | 428.0
        a         | 2015-10-05 | icd10cm | I50.9
        a         | 2015-10-05 | icd10cm | I21.9
    """)
    assert scores(events) == scores(events.drop(columns="system")) == {"a": 2}


@pytest.mark.parametrize("code", ["V434", "E8889"])
def test_a_code_of_both_versions_is_asked_about_and_never_guessed_from_other_rows(code):
    message = error_of(geras.score, one_each(*["4280"] * 300, code))
    assert f'row 301, column "code": {code} is a code in both' in message
    assert "`system` column" in message


def test_an_e_or_v_code_of_one_version_needs_no_system():
    assert scores(one_each("E119", "V4501", "V4511", "E88.89", "E888.9")) == {0: 1, 1: 0, 2: 2, 3: 0, 4: 0}


def test_codes_match_only_within_their_system():
    events = one_each("E1050", "E1051", "4280", system=["hcpcs", "icd10cm", "icd9proc"])
    events = pd.concat([events, one_each("I10", "I10", "I10", system="ICD-10-CM")])
    assert scores(events) == {0: 0, 1: 2, 2: 0}  # A wheelchair, diabetes with gangrene, and an operation.


def test_blank_codes_are_reported_and_change_nothing():
    events = pd.DataFrame({"person_id": "a", "code": ["I21.9", None, ""]})
    assert (scores(events), statuses(events.assign(date="2020-01-01"))) == ({"a": 1}, {"a": "published"})
    assert [(p.reason, p.rows) for p in geras.check(events).problems] == [("a blank code", 2)]


def test_someone_with_only_a_blank_code_keeps_a_row():
    assert scores(one_each("I21.9", None, "NA")) == {0: 1, 1: None, 2: None}


def test_wide_columns_score_as_long_ones():
    wide = pd.DataFrame({"person_id": ["a", "b", "c"]} | {f"dx{n}": None for n in range(1, 26)})
    wide["dx25"], wide["dx1"], wide["dx7"] = ["I50.9", None, None], ["I10", "I10", None], float("nan")
    assert scores(wide) == {"a": 1, "b": 0, "c": None}


def test_a_condition_counts_once():
    assert scores(pd.DataFrame({"person_id": "a", "code": ["I21.1", "I21.2"]})) == {"a": 1}
    assert scores(pd.DataFrame({"person_id": "a", "code": ["R26.81", "R26.2"]}), "hfrs") == {"a": 2.6}


def test_severe_diabetes_replaces_mild_and_the_explanation_adds_up():
    events = pd.DataFrame({"person_id": "a", "code": ["E11.9", "E11.22"]})
    assert scores(events) == {"a": 2}
    lines = geras.explain(events, "a", "charlson")
    assert lines.points.tolist() == [2, 0]
    assert lines.note.tolist() == ["", "replaced by diabetes with complications"]


@pytest.mark.parametrize(("new", "old"), [("F03.A0", "F03.90"), ("G20.A1", "G20"), ("G20.D9", "G20")])
def test_codes_newer_than_the_lists_count_as_their_older_form(new, old):
    people = pd.DataFrame({"person_id": [0, 1, 2], "birth_date": "1940-01-01", "sex": "F", "race": "White"})
    events = one_each(new, old, "Z38.00", date="2024-05-01", system="icd10cm", setting="inpatient")
    result = geras.score({"people": people, "events": events}).set_index("person_id")
    names = ["segal", "kim", "hfrs", "va_fi", "charlson" if new.startswith("F") else "elixhauser"]
    assert result.loc[0, names].tolist() == result.loc[1, names].tolist()
    assert all(result.loc[0, names] > result.loc[2, names])
    assert "a code that the authors' list lacks" in result.va_fi_status[0]
    assert "a code that the authors' list lacks" not in result.va_fi_status[1]


def test_codes_of_another_version_than_stated_stop_the_run():
    message = error_of(geras.score, one_each("I50.9", "428.0", system="icd10cm"))
    assert 'row 2, column "code": not an ICD-10-CM code' in message


def test_several_codes_in_one_cell_are_not_read_as_the_first():
    assert "one code" in error_of(geras.score, one_each("I10; I50.9", system="icd10cm"))


@pytest.mark.parametrize(
    ("system", "written", "held"),
    [
        ("hcpcs", "100", "00100"),
        ("hcpcs", "99214-25", "99214"),
        ("icd9proc", "0.66", "0066"),
        ("ndc", "0002-1200-1", "00002120001"),
        ("icd9cm", "290,10", "29010"),
        ("icd9cm", '="042"', "042"),
    ],
)
def test_normal_forms(system, written, held):
    assert normal_code(system, written) == held


@given(
    st.sampled_from(sorted(SHAPES)).flatmap(lambda s: st.tuples(st.just(s), st.from_regex(SHAPES[s], fullmatch=True)))
)
def test_a_code_survives_being_dotted_and_read_again(pair):
    system, code = pair
    assert normal_code(system, code) == normal_code(system, f" {dotted(system, code).lower()} ") == code


def test_check_lists_unknown_codes_and_names_no_one():
    found = geras.check(
        pd.DataFrame({"person_id": "SECRET-1", "system": "icd10cm", "code": ["I50.9", "I50.77", "I50.77", "I50"]})
    )
    assert found.unknown_codes == [("icd10cm", "I5077", 2)]
    assert "I5077" in str(found)
    assert "SECRET" not in str(found)
