"""Every predictor of a detection study, by name. The same code serves for training, and for new people later."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features import evidence
from geras.features.classes import DrugClasses
from geras.features.ngrams import Ngrams, ngrams_of
from geras.features.notes import NoteReader
from geras.features.passages import Cue
from geras.features.people import age_and_sex, amount_of_care, own_terms
from geras.features.readings import Said
from geras.models.learners import Matrix
from geras.parallel import in_parallel
from geras.sources.notes import Notes
from geras.text.lexicon import Lexicon, built_in, concept_in_words, scales
from geras.text.reader import AFFIRMED, PhraseReader, Reader

# A name is one of these kinds, a colon and a space, and the thing itself.
DIAGNOSIS, DRUG, LEVEL, VALUE, UNMEASURED = "diagnosis", "drug", "level", "value", "not measured"
FINDING, TERM, WORDS, PERSON = "finding", "term", "words", "person"
HELD_BY, _IN_A_NOTE = 0.1, " in a note"
_BMI, _BMI_NAMES, _BMI_NORMAL = "bmi", ("bmi", "body mass index", "bmi (kg/m2)", "39156-5"), (18.5, 25 - 1e-9)


@dataclass(frozen=True)
class Coding:
    """All that is needed to give new people the same predictors. `tests` is chosen from the first cohort."""

    window_days: int
    drug_classes: DrugClasses
    terms: Sequence[str]
    published: bool  # A term then counts whatever is said of it, and BMI is the test day's.
    sentences: Lexicon | None = None  # N-grams come from the sentences with one of its terms, or else from all.
    tests: Mapping[str, tuple[str, float]] | None = None  # Each one's usual unit and its median.


@dataclass(frozen=True)
class Predictors:
    coding: Coding
    rows: pd.Index
    found: pd.DataFrame  # As in `features.evidence`.
    usual: Mapping[str, float] = field(default_factory=dict)  # What stands in for a value not measured.
    ngrams: Ngrams | None = None

    @cached_property
    def _by_name(self) -> dict[str, tuple[Any, Any]]:
        return {
            name: (self.rows.get_indexer(some.row), some.value.to_numpy()) for name, some in self.found.groupby("name")
        }

    def names(self, kinds: Sequence[str], least: int = 1) -> list[str]:
        """Those of these kinds that this many rows have."""
        held = (name for name, (_, values) in self._by_name.items() if np.count_nonzero(values) >= least)
        return sorted(name for name in held if kind_of(name) in kinds)

    def matrix(self, names: Sequence[str]) -> Matrix:
        x = np.zeros((len(self.rows), len(names)), np.float32)
        for place, name in enumerate(names):
            x[:, place] = self.usual.get(name, 0)
            if name in self._by_name:
                x[self._by_name[name][0], place] = self._by_name[name][1]
        if self.ngrams and (words := [place for place, name in enumerate(names) if kind_of(name) == WORDS]):
            x[:, words] = self.ngrams.of([thing_of(names[place]) for place in words])
        return x

    def places_of(self, names: Sequence[str]) -> tuple[Any, Any]:
        """The `row` and the place among the names of all that the records show, a value of zero included."""
        x = self.matrix(names) != 0
        for place, name in enumerate(names):
            if kind_of(name) == VALUE:
                x[:, place] = np.isin(np.arange(len(x)), self._by_name.get(name, [[]])[0])
        row, place = x.nonzero()
        return self.rows.to_numpy()[row], place

    @property
    def has_term(self) -> Any:
        return self.matrix(self.names([TERM])).any(axis=1)


def kind_of(name: str) -> str:
    return name.partition(": ")[0]


def thing_of(name: str) -> str:
    return name.partition(": ")[2]


def gathered(
    cohort: Cohort, rows: pd.DataFrame, said: Said | None, coding: Coding, ngrams: Ngrams | None = None
) -> Predictors:
    """`said` is by `note_reader`."""
    days = coding.window_days
    parts = {
        DIAGNOSIS: evidence.diagnosis_blocks(cohort, days),
        DRUG: evidence.drug_classes(cohort, days, coding.drug_classes),
    }
    results = evidence.latest_results(cohort, days)
    results["name"] = results.name.replace(dict.fromkeys(_BMI_NAMES, _BMI))
    if coding.published and "measured_bmi" in rows:
        measured = rows.dropna(subset="measured_bmi")
        on_the_day = {"row": measured.index, "name": _BMI, "value": measured.measured_bmi, "date": measured.index_date}
        results = pd.concat([results, pd.DataFrame(on_the_day).assign(unit="kg/m2", evidence="on the day of the test")])
    in_notes = said.latest(cohort) if said else pd.DataFrame(columns=["row", "value", "name"])
    is_score = in_notes.name.str.endswith(_IN_A_NOTE) & ~in_notes.name.str.contains(": ")
    results = pd.concat([results, in_notes[is_score].assign(unit="")]) if is_score.any() else results

    tests = _common_tests(results, len(rows)) if coding.tests is None else coding.tests
    cohort.records.remarks += _doubts(results[results.name.isin(list(tests))], tests)
    parts |= _of_results(results[results.name.isin(list(tests))], tests, rows.index)
    of_people = pd.concat([age_and_sex(rows), amount_of_care(rows), own_terms(rows, coding.tests is not None)], axis=1)
    parts[PERSON] = of_people.rename_axis("row").reset_index().melt("row", var_name="name")
    named = [
        part.assign(name=f"{kind}: " + part.name.astype(str)).reindex(columns=evidence.COLUMNS)
        for kind, part in parts.items()
        if len(part)
    ]
    named += [in_notes[~is_score]] * bool(said)
    long = pd.concat(named, ignore_index=True).astype({"row": int, "value": float})
    usual = {f"{VALUE}: {name}": median for name, (_, median) in tests.items()}
    return Predictors(replace(coding, tests=tests), rows.index, long[long.row.isin(rows.index)], usual, ngrams)


def _common_tests(results: pd.DataFrame, rows: int) -> dict[str, tuple[str, float]]:
    tests = {}
    for name, some in results.groupby("name"):
        if some.row.nunique() >= HELD_BY * rows:
            unit = some.unit.mode()[0]
            tests[name] = (unit, float(some.value[some.unit == unit].median()))
    return tests


def _doubts(results: pd.DataFrame, tests: Mapping[str, tuple[str, float]]) -> list[str]:
    of_labs = results[(results.name != _BMI) & ~results.name.str.endswith(_IN_A_NOTE)]
    without_range = of_labs[["low", "high"]].isna().all(axis=1).groupby(of_labs.name).mean() > 0.5
    in_other_units = results.name[results.unit != results.name.map({name: unit for name, (unit, _) in tests.items()})]
    doubts = {
        "have no low or high for most results, which the paper's coding then takes as normal": int(without_range.sum()),
        "have results in more than one unit, and only values in the commonest were used": in_other_units.nunique(),
    }
    return [f"{count:,} of {counted(len(tests), 'test')} {words}." for words, count in doubts.items() if count]


def _of_results(
    results: pd.DataFrame, tests: Mapping[str, tuple[str, float]], rows: pd.Index
) -> dict[str, pd.DataFrame]:
    """The paper's low, normal and high are -1, 0 and 1 here. A value counts only in its test's usual unit."""
    latest = results.drop_duplicates(["row", "name"], keep="last")
    low, high = (
        latest[end].mask(latest.name == _BMI, bound) for end, bound in zip(("low", "high"), _BMI_NORMAL, strict=True)
    )
    levels = latest.assign(value=(latest.value > high).astype(float) - (latest.value < low))
    units = results.name.map({name: unit for name, (unit, _) in tests.items()})
    values = results[results.unit == units].drop_duplicates(["row", "name"], keep="last")
    lacking = pd.MultiIndex.from_product([rows, list(tests)], names=["row", "name"]).difference(
        pd.MultiIndex.from_frame(values[["row", "name"]])
    )
    return {LEVEL: levels, VALUE: values, UNMEASURED: lacking.to_frame(index=False).assign(value=1.0)}


def note_reader(coding: Coding, ngrams: Sequence[str] = ()) -> NoteReader:
    """Of the findings, the scores with their last value, the terms, and these n-grams."""
    reader, phrases, selecting = Reader(built_in()), PhraseReader(coding.terms), _selecting(coding)
    concepts, terms = pd.Index(built_in().concepts), pd.Index(coding.terms)
    is_score = concepts.isin(list(scales()))

    def read(texts: pa.Array) -> Any:
        found = reader.mentions(texts).filter(AFFIRMED).select(["note", "concept", "start", "value"]).to_pandas()
        found["column"] = concepts.get_indexer(found.concept)
        found = found.assign(value=found.value.where(is_score[found.column], 1)).dropna().sort_values("start")
        used = phrases.mentions(texts)
        used = (used if coding.published else used.filter(AFFIRMED)).select(["note", "concept"]).to_pandas()
        parts = [found, used.assign(column=len(concepts) + terms.get_indexer(used.concept), value=1.0)]
        if ngrams:
            note, column = ngrams_of([selecting(texts)], len(texts), 1, 1).of(ngrams).nonzero()
            parts.append(pd.DataFrame({"note": note, "column": len(concepts) + len(terms) + column, "value": 1.0}))
        last = pd.concat(parts).drop_duplicates(["note", "column"], keep="last")
        return sparse.csr_array((last.value, (last.note, last.column)), (len(texts), len(names)))

    names = [concept + _IN_A_NOTE if concept in scales() else f"{FINDING}: {concept}" for concept in concepts]
    names += [f"{TERM}: {term}" for term in terms] + [f"{WORDS}: {words}" for words in ngrams]
    key = (built_in().identity, (coding.sentences or built_in()).identity, coding.published)
    return NoteReader(names, read, key)


def _selecting(coding: Coding) -> Callable[[pa.Array], tuple[Any, pa.Array]]:
    """A function from texts to the sentences from which n-grams come, with the note of each."""
    reader = Reader(coding.sentences or built_in())

    def sentences(texts: pa.Array) -> tuple[Any, pa.Array]:
        found = reader.sentences(texts, every=coding.sentences is None)
        return found["note"].to_numpy(), found["text"].combine_chunks()

    return sentences


def all_ngrams(notes: Notes, rows: pd.Index, coding: Coding, least: int, threads: int) -> Ngrams:
    """Those that `least` rows have."""
    selecting = _selecting(coding)

    def sentences(batch: pa.RecordBatch) -> tuple[Any, pa.Array]:
        note, texts = selecting(batch["text"])
        return rows.get_indexer(batch["row"].to_numpy())[note], texts

    batches = notes.batches("Finding n-grams", key='"row"')
    return ngrams_of(in_parallel(sentences, batches, threads), len(rows), least, 1)


def cue_of(name: str) -> Cue | None:
    kind, thing = kind_of(name), thing_of(name)
    if kind in (VALUE, LEVEL) and thing.endswith(_IN_A_NOTE):
        return Cue(thing, concept=thing.removesuffix(_IN_A_NOTE))
    return (
        Cue(name, concept=thing) if kind == FINDING else Cue(name, phrases=(thing,)) if kind in (TERM, WORDS) else None
    )


def in_words(name: str) -> str:
    kind, thing = kind_of(name), thing_of(name)
    if kind in (TERM, WORDS):
        return f'"{thing}" in a note'
    ends = {FINDING: _IN_A_NOTE, UNMEASURED: " not measured", LEVEL: ", against its range"}
    return concept_in_words(thing) + ends.get(kind, "")
