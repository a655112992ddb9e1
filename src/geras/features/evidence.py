"""What the records show of each row before its index date, in one long table that keeps the evidence.

Its columns are `row`, the feature's `name`, its `value`, and the `date` and words (`evidence`) of the latest record.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features.classes import DrugClasses, block_of, classes_of
from geras.parallel import in_parallel
from geras.records.sql import is_in
from geras.records.systems import DIAGNOSES, dotted
from geras.sources.notes import Notes
from geras.text.reader import Reader

COLUMNS = ["row", "name", "value", "date", "evidence"]
DRUGS = ("ndc", "rxnorm", "drug")
_AROUND = 110  # Characters of a sentence on each side of a mention.


def diagnosis_blocks(cohort: Cohort, days: int) -> pd.DataFrame:
    return _grouped(cohort, days, DIAGNOSES, lambda system, code, _: list(filter(None, [block_of(system, code)])))


def drug_classes(cohort: Cohort, days: int, table: DrugClasses) -> pd.DataFrame:
    unclassed: set[str] = set()

    def names(system: str, code: str, group: str | None) -> list[str]:
        found, is_classed = classes_of(system, code, group, table)
        unclassed.update(() if is_classed else found)
        return found

    found = _grouped(cohort, days, DRUGS, names)
    if unclassed:
        cohort.records.remarks.append(
            f'{counted(len(unclassed), "drug")} had no class in the column "group" or in "drug_classes", and each '
            "stands for itself."
        )
    return found


def _grouped(
    cohort: Cohort, days: int, systems: Sequence[str], names: Callable[[str, str, str | None], list[str]]
) -> pd.DataFrame:
    engine, events = cohort.records.engine, cohort.before_index(cohort.records.relations["events"], days)
    codes = engine.rows(f'SELECT DISTINCT e.system, e.code, e."group" FROM {events} WHERE {is_in("e.system", systems)}')
    pairs = [
        (system, code, group, name, dotted(system, code))
        for system, code, group in codes
        for name in names(system, code, group)
    ]
    columns = ("system", "code", "group", "name", "written")
    named = engine.put({column: ("VARCHAR", [pair[place] for pair in pairs]) for place, column in enumerate(columns)})
    return engine.pandas(f"""
        SELECT c."row", m.name, CAST(1 AS DOUBLE) AS value, max(e.date) AS date,
            max_by(m.written, (e.date, m.written)) AS evidence
        FROM {events} JOIN {named} m
            ON m.system = e.system AND m.code = e.code AND m."group" IS NOT DISTINCT FROM e."group"
        GROUP BY 1, 2""")


def latest_results(cohort: Cohort, days: int) -> pd.DataFrame:
    """The latest result of each test in each `unit`, with its `low` and `high`."""
    events = cohort.before_index(cohort.records.relations["events"], days)
    found = cohort.records.engine.pandas(f"""
        SELECT "row", name, unit, latest.* FROM (
            SELECT c."row", e.code AS name, coalesce(lower(e.unit), '') AS unit,
                max({{'date': e.date, 'value': e.value, 'low': e.low, 'high': e.high}}) AS latest
            FROM {events} WHERE e.system IN ('loinc', 'lab') AND e.value IS NOT NULL GROUP BY 1, 2, 3)
        ORDER BY latest, unit""")
    return found.assign(evidence=found.value.map("{:g}".format).astype(str) + " " + found.unit.astype(str))


def mentioned(notes: Notes, reader: Reader, threads: int, doing: str) -> pd.DataFrame:
    """Each concept's latest mention that is `affirmed` (present in the patient), and its latest that is not."""

    def latest(batch: pa.RecordBatch) -> pd.DataFrame:
        found = reader.mentions(batch["text"])
        affirmed = pc.and_(pc.equal(found["status"], "present"), pc.equal(found["subject"], "patient"))
        rows = found.append_column("affirmed", affirmed).to_pandas().rename(columns={"concept": "name"})
        rows = rows.assign(
            row=batch["row"].to_numpy()[rows.note], date=batch["date"].to_numpy(False)[rows.note], evidence=""
        )
        rows["order"] = batch["order"].to_numpy()[rows.note]
        rows, texts = _latest(rows), batch["text"].to_pylist()
        return rows.assign(evidence=[_snippet(texts[row.note], row) for row in rows.itertuples()])[
            [*COLUMNS, "affirmed", "order", "start"]
        ]

    batches = notes.batches(doing, key='"row", date, hash(text) AS "order"')
    found = [part for part in in_parallel(latest, batches, threads) if len(part)]
    return _latest(pd.concat(found)) if found else pd.DataFrame(columns=COLUMNS).assign(affirmed=np.zeros(0, bool))


def _latest(mentions: pd.DataFrame) -> pd.DataFrame:
    """One with a value comes before any without."""
    ordered = mentions.assign(valued=mentions.value.notna()).sort_values(["valued", "date", "order", "start"])
    return ordered.drop_duplicates(["row", "name", "affirmed"], keep="last").drop(columns="valued")


def _snippet(text: str, mention: Any) -> str:
    start, end = max(mention.sentence_start, mention.start - _AROUND), min(mention.sentence_end, mention.end + _AROUND)
    words = " ".join(text[start:end].split())
    return "\u2026" * bool(start > mention.sentence_start) + words + "\u2026" * bool(end < mention.sentence_end)
