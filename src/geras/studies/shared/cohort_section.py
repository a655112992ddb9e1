"""Who was studied: the flow of the cohort, and its characteristics."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort, Stage
from geras.cohorts.tables import covariates_of
from geras.errors import counted
from geras.report import figures
from geras.report.findings import NOTHING, Figure, Row, Section, Table, capital
from geras.stats.estimates import difference_p, standardised_difference

MIN_IN_A_CLASS = 20
PEOPLE_TO_SHOW_A_WORD = 10  # A rarer word in the notes may be a patient's name.


def require_both_classes(cohort: Cohort, rows: pd.DataFrame, is_case: "pd.Series[bool]", cases: str) -> None:
    """`cases` says what they are: "frail", or "had the outcome"."""
    positive, negative = (rows.person_id[group].nunique() for group in (is_case, ~is_case))
    if min(positive, negative) < MIN_IN_A_CLASS:
        cause = "There is only one class" if not (positive and negative) else "There are too few events"
        raise cohort.error(
            f"{cause}: {counted(positive, 'person', 'people')} {cases} and {negative:,} not. "
            f"A study needs {MIN_IN_A_CLASS} of each."
        )


def size_in_words(stage: Stage) -> str:
    people = counted(stage.people, "person", "people")
    return people if stage.rows == stage.people else f"{stage.rows:,} assessments of {people}"


def flow_rows(cohort: Cohort) -> list[dict[str, Any]]:
    before = [cohort.flow[0], *cohort.flow]
    return [
        {"step": stage.words, "left_out": earlier.rows - stage.rows, "rows": stage.rows, "people": stage.people}
        for earlier, stage in zip(before, cohort.flow, strict=False)
    ]


def flow_of(cohort: Cohort, name: str, whose: str, ending: str) -> tuple[Figure, Table]:
    first, last = cohort.flow[0], cohort.flow[-1]
    reasons = [f"{capital(b.words)}: {a.rows - b.rows:,}" for a, b in pairwise(cohort.flow)]
    start, end = f"{size_in_words(first)} {first.words}", f"{size_in_words(last)} {ending}"
    draw = partial(figures.flow, start=start, reasons=reasons, end=end)
    shown = {"Step": "step", "Left out": "left_out:count", "Remaining": "rows:count"}
    note = "Each is counted under the first reason that applies, and listed in excluded.csv."
    return (
        Figure(name, f"Flow of {whose}", draw, note, figures.flow_inches(reasons)),
        Table(name, f"Counts at each exclusion from {whose}", pd.DataFrame(flow_rows(cohort)), shown, folded=True),
    )


def cohort_section(
    cohort: Cohort, rows: pd.DataFrame, groups: Mapping[str, Any], more: pd.DataFrame, tested: bool = False
) -> Section:
    """`groups` picks rows for each column of the characteristics, and `more` adds to those."""
    earliest, latest = rows.index_date.min().date(), rows.index_date.max().date()
    dates = f"Index dates run from {earliest} to {latest}." if earliest < latest else f"The index date is {latest}."
    first, (figure, counts) = cohort.flow[0], flow_of(cohort, "cohort_flow", "the cohort", "studied")
    parts: list[str | Table | Figure] = [
        f"Of {size_in_words(first)} {first.words}, {cohort.flow[-1].rows:,} could be studied. {dates}",
        figure,
        characteristics(
            "characteristics", "Characteristics", pd.concat([usual_traits(rows), more], axis=1), groups, tested=tested
        ),
        counts,
    ]
    if len(excluded := cohort.excluded()):
        everyone = pd.concat([rows[["age", "sex", "race"]], excluded[["age", "sex", "race"]]], ignore_index=True)
        studied = np.arange(len(everyone)) < len(rows)
        sides = {"Studied": studied, "Left out": ~studied}
        parts.append(
            characteristics(
                "left_out",
                "Those studied, and those left out",
                usual_traits(everyone),
                sides,
                folded=True,
                tested=tested,
            )
        )
    return Section("Cohort", parts)


def usual_traits(rows: pd.DataFrame) -> pd.DataFrame:
    described = {"age, years": rows.age, "sex": rows.sex, "race": rows.race.str.replace("_", " ")}
    if "site" in rows and rows.site.nunique() <= 12:
        described["site"] = rows.site
    described |= {f"{kind} in the window": rows[kind] for kind in ("visits", "notes") if kind in rows}
    return pd.concat([pd.DataFrame(described).dropna(axis=1, how="all"), covariates_of(rows)], axis=1)


def characteristics(
    name: str,
    title: str,
    described: pd.DataFrame,
    groups: Mapping[str, Any],
    folded: bool = False,
    tested: bool = False,
) -> Table:
    """Means of numbers, and shares of anything else. The difference is between the first two groups.

    `tested` adds the p-values that two of the papers give, which take every row for a person.
    """
    keys = {group: group.lower().replace(" ", "_") for group in groups}
    lines = []
    for heading, label, values in _measures(described):
        line: dict[str, Any] = {"characteristic": heading, "level": label}
        for group, members in groups.items():
            some = values[members].astype(float)
            spread = {"sd": some.std()} if values.dtype != bool else {"n": some.sum()}
            line |= {f"{keys[group]}_{key}": value for key, value in ({"mean": some.mean()} | spread).items()}
        if len(groups) > 1:
            sides = [values[members] for members in list(groups.values())[:2]]
            line["standardised_difference"] = standardised_difference(*sides)
            line |= {"p": difference_p(*sides)} if tested else {}
        lines.append(line)
    shown: dict[str, Any] = {"": "level"}
    shown |= {f"{group} (n = {np.sum(members):,})": partial(_summary, keys[group]) for group, members in groups.items()}
    note = "Mean (standard deviation), or number (per cent)."
    if len(groups) > 1:
        shown["Standardised difference"] = "standardised_difference:2"
        note += f" The difference is {' less '.join(list(groups)[:2]).lower()}."
        if tested:
            shown["p"] = "p:p"
            note += " p is by Mann-Whitney for a number, and chi-squared with Yates's correction for a share."
    frame = pd.DataFrame(lines).sort_values("characteristic", key=lambda headings: headings != "", kind="stable")
    return Table(name, title, frame, shown, note, group="characteristic", folded=folded)


def _measures(described: pd.DataFrame) -> Iterator[tuple[str, str, "pd.Series[Any]"]]:
    for name, values in described.items():
        if pd.api.types.is_numeric_dtype(values):
            yield "Commonest diagnoses" * (values.dtype == bool), capital(name), values
            continue
        levels = values.cat.categories if values.dtype == "category" else sorted(values.dropna().unique())
        yield from ((capital(name), level, values.isin([level])) for level in levels)
        if values.isna().any():
            yield capital(name), "unknown", values.isna()


def _summary(key: str, row: Row) -> str:
    if pd.isna(mean := row[f"{key}_mean"]):
        return NOTHING
    if pd.notna(row.get(f"{key}_n")):
        return f"{row[f'{key}_n']:,.0f} ({mean:.1%})"
    return f"{mean:.{2 if abs(mean) < 1 else 1}f} ({row[f'{key}_sd']:,.{2 if abs(mean) < 1 else 1}f})"
