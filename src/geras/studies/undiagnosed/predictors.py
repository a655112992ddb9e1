"""What is present in each person's window: codes, drugs, note types, topics, findings and words.

A name is its kind, a colon and a space, and the thing itself. The condition's own codes and drugs are never among them.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.features.classes import category_of
from geras.features.evidence import DRUGS
from geras.features.matrix import Features
from geras.features.notes import in_any_note, with_notes
from geras.features.people import age_and_sex
from geras.features.topics import PresentOnce
from geras.instruments.patterns import CodeIndex, CodeLists
from geras.instruments.signals import join_codes
from geras.records.systems import DIAGNOSES, PROCEDURES, TITLES, dotted
from geras.store.steps import Steps
from geras.text.lexicon import built_in, scales
from geras.text.reader import Reader
from geras.topics.model import TopicModel
from geras.topics.tokens import word_counts

DIAGNOSIS, PROCEDURE, DRUG, NOTE_TYPE, TOPIC, FINDING, WORD = (
    "diagnosis",
    "procedure",
    "drug",
    "note type",
    "topic",
    "finding",
    "word",
)
_COMMONEST_WORDS = 20_000


@dataclass(frozen=True)
class Predictors:
    """The paper has whole codes, and neither age, sex, findings nor words."""

    own_codes: CodeLists
    topics: TopicModel | None
    published: bool
    threads: int
    steps: Steps

    def of(self, cohort: Cohort, days: int, wanted: Sequence[str] | None = None) -> Features:
        """For the days before each index date: all, with age and sex first and words last; or those `wanted`."""
        rows = cohort.frame()
        found = self._of_events(cohort, rows.index, days)
        if not self.published:
            found = Features.of(age_and_sex(rows)).beside(found)
        if self.topics:
            _, notes = with_notes(cohort, days)
            types = cohort.records.engine.pandas(
                f'SELECT DISTINCT "row", lower(type) AS type FROM {notes.listed} WHERE type IS NOT NULL'
            )
            column, names = pd.factorize(types.type, sort=True)
            found = found.beside(
                Features.present(
                    rows.index, [f"{NOTE_TYPE}: {name}" for name in names], types.row.to_numpy(int), column
                )
            )
            words = self._words if wanted is None else _named(wanted, WORD)
            names = [f"{TOPIC}: {number}" for number in range(len(self.topics.sizes))]
            names += [f"{FINDING}: {concept}" for concept in self._findings] + [f"{WORD}: {word}" for word in words]
            key = (self.topics.identity, self.topics.options.present_from, self._reader.lexicon.identity)
            vocabulary = pa.array(words, pa.large_string())
            found = found.beside(
                in_any_note(
                    notes, rows.index, names, lambda texts: self._read(texts, vocabulary), key, self.threads, self.steps
                )
            )
        return found if wanted is None else found.only(wanted)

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
    def _present(self) -> PresentOnce:
        assert self.topics
        return PresentOnce(self.topics)

    def _read(self, texts: pa.Array, vocabulary: pa.Array) -> Any:
        if self.published:
            return self._present(texts)
        found, affirmed = self._reader.mentions_and_affirmed_text(texts)
        found = found.filter(pc.and_(pc.equal(found["status"], "present"), pc.equal(found["subject"], "patient")))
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
        kind = DIAGNOSIS if system in (*DIAGNOSES, "snomed") else PROCEDURE if system in PROCEDURES else None
        return kind and f"{kind}: {TITLES[system]} {dotted(system, code)}"


def _named(names: Collection[str], kind: str) -> list[str]:
    return [name.removeprefix(f"{kind}: ") for name in names if name.startswith(f"{kind}: ")]
