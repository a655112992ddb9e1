"""What a cohort's records show in the days before the index date."""

import numpy as np
import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.features.matrix import Features
from geras.instruments.definition import Definition
from geras.records.sql import is_in, select_list
from geras.records.systems import CARE_CODES


def conditions(cohort: Cohort, definition: Definition, rows: pd.Index) -> Features:
    """A definition's conditions, found by the one scorer: an index made of them scores just as it was fitted."""
    scorer, same_row = cohort.scorer([definition])
    formula = scorer.formulas[definition.name]
    columns = {str(place): formula.counts(item) for place, item in enumerate(formula.items.values())}
    present = f"(SELECT person_id, index_date, {select_list(columns)} FROM {scorer.rows})"
    query = (
        f'SELECT c."row", o.* EXCLUDE (person_id, index_date) FROM {present} o JOIN {cohort.relation} c ON {same_row}'
    )
    pairs = []
    for batch in cohort.records.engine.stream(query, 50_000):
        row, *flags = (column.to_numpy(zero_copy_only=False) for column in batch.columns)
        column, place = np.nonzero(flags)
        pairs.append((row[place], column))
    return Features.present(rows, list(formula.items), *map(np.concatenate, zip(*pairs, strict=True)))


def with_visits(cohort: Cohort, days: int) -> Cohort:
    """With `visits`: the days on which a diagnosis or procedure was recorded."""
    events = cohort.before_index(cohort.records.relations["events"], days)
    visits = f"""(SELECT c."row", count(DISTINCT e.date) AS visits FROM {events}
        WHERE {is_in("e.system", CARE_CODES)} GROUP BY c."row")"""
    return cohort.joined(visits, {"visits": "coalesce(o.visits, 0)"})
