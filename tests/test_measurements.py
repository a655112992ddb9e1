"""The SPPB and the definitions of sarcopenia, against the reference tables, and with tests not done."""

import numpy as np
import pandas as pd
import pytest

import geras

from helpers import column, error_of, shared, table, write

COLUMNS = {
    "grip": "grip_kg",
    "five_chair_stands": "chair_stands_s",
    "asm": "asm_kg",
    "asm_per_height2": "asm_index",
    "asm_per_height2_dxa": "asm_index",
    "asm_per_height2_bia": "asm_bia_index",
    "timed_up_and_go": "timed_up_and_go_s",
    "walk_400m": "walk_400m_min",
    "balance_side_by_side": "side_by_side_s",
    "balance_semi_tandem": "semi_tandem_s",
    "balance_tandem": "tandem_s",
    "walk_4m": "walk_4m_s",
    "walk_3m": "walk_3m_s",
}


def scored(rows, instrument):
    return geras.score(pd.DataFrame(rows).assign(person_id=range(len(rows))), instrument)


@pytest.mark.parametrize(
    ("name", "theirs"), [("ewgsop2",) * 2, ("awgs2019",) * 2, ("fnih", "fnih2014"), ("sdoc", "sdoc2020")]
)
def test_every_cut_off_against_the_reference_table(name, theirs):
    rules = pd.read_csv(shared("reference/sarcopenia_cutoffs.csv"))
    rows, expected = [], []
    for rule in rules[(rules.definition == theirs) & (rules.component != "screening")].itertuples():
        criterion = (
            "slow_gait" if name in ("fnih", "sdoc") and rule.component == "performance" else f"low_{rule.component}"
        )
        for sex, bound in (("male", rule.male), ("female", rule.female)):
            for value in (bound - 0.001, bound, bound + 0.001):
                rows.append({"sex": sex, COLUMNS.get(rule.measure, rule.measure): value})
                expected.append((criterion, pd.eval(f"{value} {rule.abnormal_if} {bound}")))
    found = scored(rows, name)
    assert [(c, bool(found[f"{name}_{c}"][row])) for row, (c, _) in enumerate(expected)] == expected


def test_the_sppb_against_the_reference_table():
    best = {"side_by_side_s": 10, "semi_tandem_s": 10, "tandem_s": 10, "chair_stands_s": 9}
    rows, expected = [], []
    for step in pd.read_csv(shared("reference/sppb_scoring.csv")).itertuples():
        name = COLUMNS[step.test]
        for seconds in (
            max(step.seconds_from, 3 * ("balance" not in step.test)),
            np.nan_to_num(step.seconds_to, nan=step.seconds_from + 1),
        ):
            rows.append(best | {name: seconds})
            expected.append(("walk" if "walk" in name else name.removesuffix("_s"), step.points))
    found = scored(rows, "sppb")
    assert [(item, found[f"sppb_{item}"][row]) for row, (item, _) in enumerate(expected)] == expected


def test_a_failed_stand_ends_the_balance_test_and_unable_is_no_points():
    people = table("""
        person_id | side_by_side_s | semi_tandem_s | tandem_s | gait_speed | chair_stands_s
        fit       | 10             | 10            | 10       | 1.1        | 10
        stops     | 4              |               |          | 0.5        | Unable
        unknown   | 10             | 10            |          | 0.4        | 17
    """)
    found = geras.score(people.assign(sex="F", grip_kg=10, asm_index=4), "sppb,ewgsop2")
    assert column(found, "sppb") == {"fit": 12, "stops": 2, "unknown": None}
    assert found.chair_stands_s.tolist() == ["10", "Unable", "17"]
    assert column(found, "sppb_band") == {"fit": "not_low", "stops": "low", "unknown": "low"}
    assert column(found, "ewgsop2_band") == {"fit": "confirmed", "stops": "severe", "unknown": "severe"}


TESTED = table("""
    person_id | sex | height_cm | weight_kg | grip_kg | asm_kg | gait_speed
    well      | M   | 175       | 70        | 40      | 24     | 1.2
    slow      | M   | 175       | 70        | 40      | 24     | 0.7
    weak      | M   | 175       | 70        | 20      | 24     | 1.2
    wasted    | M   | 175       | 70        | 20      | 17     | 1.2
    all_three | M   | 175       | 70        | 20      | 17     | 0.7
    small     | F   | 150       | 45        | 15      | 14     | 1.2
    no_scan   | M   | 175       | 70        | 20      |        | 1.2
    no_grip   | M   | 175       | 70        |         | 24     | 1.2
""")


@pytest.mark.parametrize(
    ("name", "bands"),
    [
        ("ewgsop2", "none none probable confirmed severe probable probable -"),
        ("awgs2019", "none possible possible sarcopenia severe possible possible -"),
        ("fnih", "none none none sarcopenia with_slowness none - none"),
        ("sdoc", "none none none none sarcopenia none none none"),
        ("any_muscle_test", "normal abnormal abnormal abnormal abnormal abnormal abnormal -"),
    ],
)
def test_stages_and_tests_not_done(name, bands):
    assert geras.score(TESTED, name)[f"{name}_band"].fillna("-").tolist() == bands.split()


def test_a_stage_that_could_be_higher_says_so():
    statuses = column(geras.score(TESTED, "ewgsop2"), "ewgsop2_status")
    assert statuses["no_scan"] == "adapted: the stage could be higher, with low_mass unknown"
    assert statuses["no_grip"] == "missing: low_strength unknown"


def test_pounds_are_converted_if_named_and_refused_if_not():
    women = pd.DataFrame({"person_id": range(20), "sex": "F", "grip_lb": np.linspace(30, 68, 20)})
    assert geras.score(women, "ewgsop2").ewgsop2.sum() == 3
    assert geras.score(women.assign(weight_kg="not needed"), "ewgsop2").ewgsop2.sum() == 3
    assert "too high for that unit" in error_of(geras.score, women.rename(columns={"grip_lb": "grip_kg"}), "ewgsop2")
    assert "no column grip_kg" in error_of(geras.score, women.rename(columns={"grip_lb": "grip"}), "ewgsop2")
    assert "Score it apart" in error_of(geras.score, women, "ewgsop2,charlson")


def test_a_point_marks_thousands_beside_decimal_commas(tmp_path):
    text = "person_id;sex;bmi;kcal_per_week;weakness;slowness;weight_loss;exhaustion\na;M;24,5;1.432;no;no;no;no"
    assert geras.score(write(tmp_path, "a.csv", text), "fried").fried_low_activity.tolist() == [0]
    assert geras.score(write(tmp_path, "b.csv", text.replace("24,5", "24.5")), "fried").fried_low_activity.tolist() == [
        1
    ]
