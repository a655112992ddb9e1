"""What is present in each person's window: codes, drugs, note types, topics, findings and words.

A name is its kind, a colon and a space, and the thing itself. The condition's own codes and drugs are never among them.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.features import evidence
from geras.features.classes import category_of
from geras.features.matrix import Features
from geras.features.notes import NoteReader, WindowNotes
from geras.features.people import age_and_sex
from geras.features.topics import TOPIC, PresentOnce
from geras.instruments.patterns import CodeIndex, CodeLists
from geras.instruments.signals import join_codes
from geras.records.systems import ANY_DIAGNOSES, DIAGNOSES, DRUGS, PROCEDURES, SYSTEMS, TITLES, dotted
from geras.text.lexicon import built_in, scales
from geras.text.reader import AFFIRMED, Reader
from geras.topics.model import TopicModel
from geras.topics.tokens import word_counts

DIAGNOSIS, PROCEDURE, DRUG, NOTE_TYPE, FINDING, WORD = "diagnosis", "procedure", "drug", "note type", "finding", "word"
_COMMONEST_WORDS = 20_000


@dataclass(frozen=True)
class Predictors:
    """The paper has whole codes, and neither age, sex, findings nor words."""

    own_codes: CodeLists
    topics: TopicModel | None
    published: bool
    remembers: bool = True  # Each text's topics, for the windows that overlap.

    def of_records(self, cohort: Cohort, days: int, notes: WindowNotes | None) -> Features:
        """All that needs no reading of text, for the days before each index date, with age and sex first."""
        rows = cohort.frame()
        found = self._of_events(cohort, rows.index, days)
        if not self.published:
            found = Features.of(age_and_sex(rows)).beside(found)
        if not notes:
            return found
        types = _note_types(cohort, notes)
        column, names = pd.factorize(types.name, sort=True)
        return found.beside(Features.present(rows.index, list(names), types.row.to_numpy(int), column))

    def latest_records(self, cohort: Cohort, days: int, notes: WindowNotes | None) -> pd.DataFrame:
        coded = evidence.grouped(
            cohort, days, SYSTEMS, lambda system, code, _: [*filter(None, [self._name(system, code)])]
        )
        return pd.concat([coded, _note_types(cohort, notes).assign(evidence="")]) if notes else coded

    def reader(self, wanted: Sequence[str] | None = None) -> NoteReader:
        """Of topics, findings, and last the words: all of them, or those `wanted`."""
        assert self.topics
        words = self._words if wanted is None else _named(wanted, WORD)
        names = [f"{TOPIC}: {number}" for number in range(len(self.topics.sizes))]
        names += [f"{FINDING}: {concept}" for concept in self._findings] + [f"{WORD}: {word}" for word in words]
        key = (self.topics.identity, self.topics.options.present_from, self._reader.lexicon.identity)
        return NoteReader(names, partial(self._read, vocabulary=pa.array(words, pa.large_string())), key)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(built_in())

    @property
    def _words(self) -> list[str]:
        return [] if self.published or not self.topics else self.topics.vocabulary[:_COMMONEST_WORDS]

    @cached_property
    def _findings(self) -> list[str]:
        return [] if self.published else [concept for concept in built_in().concepts if concept not in scales()]

    @cached_property
    def _present(self) -> Callable[[pa.Array], Any]:
        assert self.topics
        return PresentOnce(self.topics) if self.remembers else self.topics.present

    def _read(self, texts: pa.Array, vocabulary: pa.Array) -> Any:
        if self.published:
            return self._present(texts)
        found, affirmed = self._reader.mentions_and_affirmed_text(texts)
        found = found.filter(AFFIRMED)
        column = pc.index_in(found["concept"], pa.array(self._findings, found["concept"].type)).fill_null(-1).to_numpy()
        places = (found["note"].to_numpy()[column >= 0], column[column >= 0])
        findings = sparse.csr_array((np.ones(len(places[0])), places), (len(texts), len(self._findings)))
        return sparse.hstack([self._present(texts), findings, word_counts(affirmed, vocabulary)])

    def _of_events(self, cohort: Cohort, rows: pd.Index, days: int) -> Features:
        records, index = cohort.records, CodeIndex(cohort.records.codes)
        own = index.matching(self.own_codes)
        named = {
            p: name
            for p, code in enumerate(index.codes)
            if p not in own and (name := self._name(index.systems[p], code))
        }
        if not named:
            return Features.present(rows, [], *np.zeros((2, 0), int))
        numbers, names = pd.factorize(pd.Series(named), sort=True)
        events = cohort.before_index(records.relations["events"], days)
        pairs = records.engine.arrow(
            f'SELECT DISTINCT c."row", m.number FROM {events} '
            f"{join_codes(records.engine, index, named, {'number': numbers.tolist()})}"
        )
        return Features.present(rows, list(names), *(column.to_numpy() for column in pairs.columns))

    def _name(self, system: str, code: str) -> str | None:
        if system in DIAGNOSES and not self.published:
            # ICD-10's categories serve on both sides of the change from ICD-9.
            return f"{DIAGNOSIS}: {category}" if (category := category_of(system, code)) else None
        if system in DRUGS:
            return f"{DRUG}: " + (re.split(r"[\s,(]", code)[0] if system == "drug" else f"{TITLES[system]} {code[:9]}")
        kind = DIAGNOSIS if system in ANY_DIAGNOSES else PROCEDURE if system in PROCEDURES else None
        return kind and f"{kind}: {TITLES[system]} {dotted(system, code)}"


def _note_types(cohort: Cohort, notes: WindowNotes) -> pd.DataFrame:
    return cohort.records.engine.pandas(
        f"""SELECT "row", '{NOTE_TYPE}: ' || lower(type) AS name, max(date) AS date FROM {notes.listed}
        WHERE type IS NOT NULL AND {cohort.is_ours} GROUP BY 1, 2"""
    )


def _named(names: Collection[str], kind: str) -> list[str]:
    return [name.removeprefix(f"{kind}: ") for name in names if name.startswith(f"{kind}: ")]
