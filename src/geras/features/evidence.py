"""What the records show of each row before its index date, in one long table that keeps the evidence.

Its columns are `row`, the feature's `name`, its `value`, and the `date` and words (`evidence`) of the latest record.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features.classes import DrugClasses, block_of, classes_of
from geras.parallel import in_parallel
from geras.records.sql import is_in
from geras.records.systems import DIAGNOSES, dotted
from geras.sources.notes import Notes
from geras.text.lexicon import built_in, of_terms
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


def findings(notes: Notes, threads: int) -> pd.DataFrame:
    """The latest mention of each concept of the lexicon that is present in the patient."""
    found = _mentioned(notes, [Reader(built_in())], threads, "Reading the findings in the notes")
    return found[found.affirmed]


def phrases(notes: Notes, names: Mapping[str, str], threads: int) -> pd.DataFrame:
    """The latest use of each phrase, under its name, and whether it is ever `affirmed`.

    A bare phrase may mean anything, so its sentence is evidence only if nothing there is negated or about someone else.
    """
    layers: list[tuple[set[str], dict[str, str]]] = []
    for phrase, name in sorted(
        names.items()
    ):  # A reader takes one of two that overlap, so those go to different readers.
        words = set(re.findall(r"[^\W_]+", phrase))
        if not (layer := next((layer for layer in layers if not layer[0] & words), None)):
            layers.append(layer := (set(), {}))
        layer[0].update(words)
        layer[1][phrase] = name
    found = _mentioned(notes, [Reader(of_terms(terms)) for _, terms in layers], threads, "Finding phrases in the notes")
    return found.assign(value=1.0, evidence=found.evidence.where(found.affirmed & found.plain, ""))


def _mentioned(notes: Notes, readers: Sequence[Reader], threads: int, doing: str) -> pd.DataFrame:
    def latest(batch: pa.RecordBatch) -> pd.DataFrame:
        found = pa.concat_tables(reader.mentions(batch["text"]) for reader in readers).to_pandas()
        texts, blanked = batch["text"].to_pylist(), readers[0].affirmed_text(batch["text"]).to_pylist()
        sentences = zip(found.note, map(slice, found.sentence_start, found.sentence_end), strict=True)
        found = found.rename(columns={"concept": "name"}).assign(
            affirmed=(found.status == "present") & (found.subject == "patient"),
            plain=np.array([texts[note][sentence] == blanked[note][sentence] for note, sentence in sentences], bool),
            **{name: batch[name].to_numpy(False)[found.note] for name in ("row", "date", "order")},
        )
        found = _latest(found)
        found["evidence"] = [_snippet(texts[row.note], row) for row in found.itertuples()]
        return found[[*COLUMNS, "affirmed", "plain", "order", "start"]]

    batches = notes.batches(doing, key='"row", date, hash(text) AS "order"')
    if found := [part for part in in_parallel(latest, batches, threads) if len(part)]:
        return _latest(pd.concat(found))
    return pd.DataFrame(columns=[*COLUMNS, "affirmed", "plain"]).astype({"affirmed": bool, "plain": bool})


def _latest(mentions: pd.DataFrame) -> pd.DataFrame:
    """For each row and name, the latest of the best kind: affirmed, with a value, and in a plain sentence."""
    valued = mentions.value.notna()
    ordered = mentions.assign(valued=valued, bare=mentions.plain | valued)
    ordered = ordered.sort_values(["affirmed", "valued", "bare", "date", "order", "start"])
    return ordered.drop_duplicates(["row", "name"], keep="last").drop(columns=["valued", "bare"])


def _snippet(text: str, mention: Any) -> str:
    start, end = max(mention.sentence_start, mention.start - _AROUND), min(mention.sentence_end, mention.end + _AROUND)
    words = " ".join(text[start:end].split())
    return "\u2026" * bool(start > mention.sentence_start) + words + "\u2026" * bool(end < mention.sentence_end)
