"""The records as they stood on a day, and whether their last months look complete."""

from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pandas as pd

from geras.cohorts.cohort import shown_span, with_reach
from geras.errors import GerasError
from geras.records.sql import days_from, first_that_holds, is_in, literal
from geras.records.systems import CARE_CODES, DRUGS
from geras.records.tables import Records
from geras.records.windows import ALLOWED_GAP_DAYS, gaps_in_words, last_day
from geras.report.findings import Table, capital

_PERIOD, _LATEST, _EARLIER = 30, 3, 12
COMPARED_DAYS = _PERIOD * (_LATEST + _EARLIER)
_THIN_BELOW = 0.75


def screening_day(records: Records, given: date | None) -> date:
    if records.dates_shifted and not given:
        raise GerasError("These dates are shifted for each person, so no one day suits all. Give --as-of.")
    return given or last_day(with_reach(records, None, None).days)


def until(records: Records, day: date) -> Records:
    """Without any record, death or cover that is dated later, and without what those told of the data as a whole."""
    engine, last = records.engine, literal(day)
    kept = {
        "events": f"SELECT * FROM {{}} WHERE date <= {last}",
        "notes": f"SELECT * FROM {{}} WHERE date <= {last} OR date IS NULL",
        "coverage": f'SELECT * REPLACE (least("end", {last}) AS "end") FROM {{}} WHERE start <= {last}',
        "people": f"SELECT * REPLACE (CASE WHEN death_date <= {last} THEN death_date END AS death_date) FROM {{}}",
    }
    relations = {name: engine.view(kept[name].format(relation)) for name, relation in records.relations.items()}
    aside = records.set_aside and engine.view(kept["notes"].format(records.set_aside))
    if not (days := Counter({earlier: rows for earlier, rows in records.days.items() if earlier <= day})):
        raise GerasError(f"The events begin after {day}. Give a later --as-of.")
    codes, settings = dict[str, set[str]](), set[str | None]()
    with engine.step("Setting aside what is dated later"):
        for system, code, setting in engine.rows(f"SELECT DISTINCT system, code, setting FROM {relations['events']}"):
            codes.setdefault(system, set()).add(code)
            settings.update([setting] * (system in CARE_CODES))
    then = replace(records, relations=relations, set_aside=aside, days=days, codes=codes, settings=settings)
    return with_reach(then, None, None if shown_span(then) else day)


def require_window(records: Records, day: date, days: int, is_whole: bool) -> None:
    assert records.reach
    first, last = records.reach
    if (day - last).days > ALLOWED_GAP_DAYS:
        raise GerasError(f"The events end on {last}, long before {day}. Give newer data, or an earlier --as-of.")
    if (first - day).days + days - 1 > ALLOWED_GAP_DAYS:
        problem = (
            f"The model looks back {days:,} days, to {day - timedelta(days - 1)}, and the events begin on {first}."
        )
        if is_whole:
            raise GerasError(f"{problem}\nGive data that reach back so far.")
        records.remarks.append(problem)
    records.remarks += gaps_in_words(records, since=day - timedelta(days))


def completeness(records: Records, day: date) -> tuple[Table | None, list[str]]:
    """Claims and notes arrive late. This counts the people with each kind of record in each of the last 30 days."""
    assert records.reach
    kinds = [(is_in("system", DRUGS), "'drugs'"), (is_in("system", ["loinc", "lab"]), "'test results'")]
    kind = first_that_holds(kinds, "coalesce(setting || ' ', '') || 'diagnoses and procedures'")
    dated = [f"SELECT person_id, date, {kind} AS kind FROM {records.relations['events']}"]
    dated += [
        f"SELECT person_id, date, 'notes' FROM {notes}" for notes in filter(None, [records.relations.get("notes")])
    ]
    periods = min(_LATEST + _EARLIER, (day - max(records.reach[0], min(records.days))).days // _PERIOD)
    if periods < 2 * _LATEST:
        return None, []
    counts = records.engine.pandas(
        f"SELECT kind, {days_from('date', literal(day))} // {_PERIOD} AS period, count(DISTINCT person_id) AS "
        "people FROM "
        f"({' UNION ALL '.join(dated)}) WHERE date > {literal(day - timedelta(periods * _PERIOD))} GROUP BY 1, 2"
    )
    people = counts.pivot(index="kind", columns="period", values="people").reindex(columns=range(periods)).fillna(0)
    usual, latest = people.iloc[:, _LATEST:].median(axis=1).astype(float), people.iloc[:, :_LATEST].astype(float)
    is_thin = latest.lt(pd.concat([_THIN_BELOW * usual, usual - 4 * usual**0.5], axis=1).min(axis=1), axis=0)
    cautions = [
        f"{capital(kind)} look incomplete since {day - timedelta((since + 1) * _PERIOD - 1)}: in those days "
        f"{latest.loc[kind, :since].mean() / usual[kind]:.0%} of the usual number of people have any. Scores may be "
        "too low, and a new diagnosis may be missing."
        for kind, thin in is_thin.iterrows()
        for since in thin.index[thin][-1:]
    ]
    frame = latest.set_axis([f"period_{n}" for n in latest], axis=1).assign(usual=usual).reset_index()
    shown = {"": "kind", "Usually": "usual:count"}
    shown |= {f"To {day - timedelta(n * _PERIOD)}": f"period_{n}:count" for n in reversed(range(_LATEST))}
    title, note = f"People with each kind of record in {_PERIOD} days", "Usually is the median of the year before."
    return Table("completeness", title, frame.assign(kind=frame.kind.map(capital)), shown, note), cautions
