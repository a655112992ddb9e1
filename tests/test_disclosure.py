"""What a reader can work out from an export. The reader here knows nothing of the ledger, and solves for the people."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

from geras.release.recipe import released
from geras.report.exportable import BASIS, HOLDERS, IS_WORD, Estimates, Exportable, Flow, Predictions, Risks, Traits
from geras.report.findings import Table

RACES = ("asian", "black", "white")
KINDS = pd.DataFrame(
    product((True, False), ("female", "male"), RACES, (True, False)), columns=["is_case", "sex", "race", "flagged"]
)
SIZES = st.lists(st.sampled_from([0, 0, 1, 2, 4, 9, 10, 11, 14, 40, 90]), min_size=len(KINDS), max_size=len(KINDS))


def tables_of(*pieces, floor=11):
    report, _ = released(Exportable("", [], {"": pieces}, []), floor)
    return {table.name: table.frame for table in report.parts(Table)}


def numbered(people):
    return people.reset_index(drop=True).rename_axis("person_id").reset_index()


def grouped(**sizes):
    return numbered(pd.DataFrame({"group": "All", "race": np.repeat(list(sizes), list(sizes.values()))}))


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ((5, 40, 55), [100, "hidden", "hidden", 55]),
        ((11, 40, 55), [106, 11, 40, 55]),
        ((3, 4, 55), [62, "hidden", "hidden", "hidden"]),
        ((7, 8, 55), [70, "hidden", "hidden", 55]),
        ((10, 10, 55), [75, "hidden", "hidden", "hidden"]),
    ],
)
def test_a_small_group_takes_another_with_it(sizes, shown):
    found = tables_of(Traits("t", "", ["All"], grouped(**dict(zip(RACES, sizes, strict=True)))))["t"]
    assert found["all"].tolist() == shown
    assert (found.all_share == "hidden").tolist() == [cell == "hidden" for cell in shown]


@pytest.mark.parametrize(
    ("left_out", "shown"), [([4], [996, 996]), ([4, 30, 2], [1000, 36, 964]), ([20, 4, 30], [1000, 20, 34, 946])]
)
def test_a_small_step_of_the_flow_is_merged(left_out, shown):
    reasons = [f"reason {n}" for n in range(len(left_out))]
    people = numbered(pd.DataFrame({"reason": [*np.repeat(reasons, left_out), *[None] * (1000 - sum(left_out))]}))
    found = tables_of(Flow("flow", "", "start", "end", reasons, people))["flow"]
    assert found.number.tolist() == shown and list(found) == ["step", "number"]
    assert all(reason in " ".join(found.step) for reason in reasons)


def test_two_tables_of_nearly_the_same_people_and_rows_that_name_few():
    people = numbered(
        pd.DataFrame({"one": np.arange(300) < 100, "other": np.arange(300) < 103, "far": np.arange(300) < 150})
    )
    rows = [{"what": name, "share": people[name].mean(), BASIS: [name]} for name in ("one", "other", "far")]
    rows += [
        {"what": "code", HOLDERS: 10},
        {"what": "name", HOLDERS: 49, IS_WORD: True},
        {"what": "common", HOLDERS: 11},
    ]
    found = tables_of(Estimates("t", "", rows, {"": "what", "%": "share:percent"}, counts=["share"], people=people))[
        "t"
    ]
    assert found.what.tolist() == ["one", "other", "far", "common"]
    assert (found.share[:2] == "hidden").sum() == 1 and found.share[2] == 0.5


def test_people_are_counted_and_not_their_assessments():
    people = grouped(asian=12, black=40, white=55)
    people.loc[:11, "person_id"] //= 2
    assert tables_of(Traits("t", "", ["All"], people))["t"]["all"].tolist() == [107, "hidden", "hidden", 55]


def test_numbers_at_risk_do_not_give_away_the_few_who_left():
    days = np.repeat([100, 200, 500, 1000, 1096], [30, 3, 25, 20, 200])
    people = numbered(pd.DataFrame({"days": days, "happened": np.isin(days, [100, 500, 1000]), "died_first": False}))
    found = tables_of(Risks("t", "", 1096, ["All"], people.assign(group="All")))["t"]
    assert found.events.tolist() == [30, 25, 20] and found.at_risk.tolist() == [278, "hidden", "hidden"]


def facts(tables):
    """Each cell as a set of kinds of people. A share is taken to give away both of its parts."""

    def kinds(level=None, **values):
        chosen = (
            pd.Series(True, KINDS.index)
            if level in (None, "Everyone", "Number", "85 or more")
            else (level == KINDS).any(axis=1)
        )
        return (chosen & (KINDS[list(values)] == pd.Series(values)).all(axis=1)).to_numpy()

    for row in tables["characteristics"].to_dict("records"):
        for name, is_case in (("cases", True), ("controls", False)):
            yield row[name], [kinds(row["level"], is_case=is_case)]
            yield row[f"{name}_share"], [kinds(row["level"], is_case=is_case), kinds(is_case=is_case)]
    for row in tables["subgroups"].to_dict("records"):
        yield from (
            (row[name], [kinds(row["level"], is_case=side)]) for name, side in (("cases", True), ("others", False))
        )
    rules = [
        *tables.get("thresholds", pd.DataFrame()).to_dict("records"),
        *tables.get("subgroup_thresholds", pd.DataFrame()).to_dict("records"),
    ]
    for row in rules:
        cases, others = (
            [kinds(row.get("level"), is_case=side, flagged=f) for f in (True, False)] for side in (True, False)
        )
        yield from ((row["sensitivity"], cases), (row["specificity"], others), (row["ppv"], cases + others))
    for row in tables["scores"].to_dict("records"):
        band = {} if row["band"] == "0 to 1" else {"flagged": not row["band"].startswith("0 to")}
        yield from ((row[name], [kinds(is_case=side, **band)]) for name, side in (("cases", True), ("others", False)))


@settings(max_examples=15)
@given(SIZES, st.sampled_from([5, 11]))
def test_no_hidden_cell_follows_from_all_the_tables_and_safe_cells_stay(sizes, floor):
    sizes = np.array(sizes) + 30 * ((KINDS.sex == "female") & (KINDS.race == "white")).to_numpy()
    people = numbered(KINDS.loc[KINDS.index.repeat(sizes)])
    traits = people[["person_id", "sex", "race"]].assign(group=np.where(people.is_case, "Cases", "Controls"))
    predicted = people.assign(weight=1.0, score=np.where(people.flagged, 0.55, 0.45), age=90)
    tables = tables_of(
        Traits("characteristics", "", ["Cases", "Controls"], traits),
        Predictions("rule", [0.5], None, predicted),
        floor=floor,
    )
    cells = [(value, sets) for value, sets in facts(tables) if pd.notna(value)]
    known = np.array([one for value, sets in cells if value != "hidden" for one in sets], float)
    assert not (((known @ sizes) > 0) & ((known @ sizes) < floor)).any()
    told = LinearConstraint(known, known @ sizes, known @ sizes)

    def reach(one):
        ends = (
            milp(sign * one, integrality=1, bounds=Bounds(0, 10**4), constraints=told).fun * sign for sign in (1, -1)
        )
        return tuple(map(round, ends))

    for key in {tuple(map(tuple, sets)) for value, sets in cells if value == "hidden"}:
        ranges = [reach(np.array(one, float)) for one in key]
        assert any(low < high for low, high in ranges)
        assert all(high >= floor for one, (_, high) in zip(key, ranges, strict=True) if 0 < np.dot(one, sizes) < floor)

    # The classes are always large, and so is every cell of the sexes where none is near to being small.
    counts = tables["characteristics"].set_index("level")
    assert counts.cases["Number"] == people.is_case.sum() and counts.controls["Number"] == (~people.is_case).sum()
    by_sex = pd.crosstab(people.sex, [people.is_case, people.flagged])
    if by_sex.shape == (2, 4) and (by_sex >= 3 * floor).all(axis=None):
        assert counts.cases["male"] == by_sex.loc["male", True].sum()


def test_nothing_is_hidden_where_nothing_is_small():
    people = numbered(KINDS.loc[KINDS.index.repeat(np.arange(len(KINDS)) + 11)])
    traits = people[["person_id", "sex", "race"]].assign(group=np.where(people.is_case, "Cases", "Controls"))
    predicted = people.assign(weight=1.0, score=np.where(people.flagged, 0.55, 0.45), age=90)
    tables = tables_of(
        Traits("characteristics", "", ["Cases", "Controls"], traits), Predictions("rule", [0.5], None, predicted)
    )
    assert len(tables) == 6 and not any((frame == "hidden").any(axis=None) for frame in tables.values())
