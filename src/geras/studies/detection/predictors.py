"""Every predictor of a detection study, by name. The same code serves for training, and for new people later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import Cohort
from geras.errors import counted
from geras.features import evidence
from geras.features.classes import DrugClasses
from geras.features.ngrams import Ngrams, ngrams_of
from geras.features.people import age_and_sex, amount_of_care, own_terms
from geras.models.learners import Matrix
from geras.parallel import in_parallel
from geras.sources.notes import Notes
from geras.text.lexicon import Lexicon, built_in, scales
from geras.text.reader import Reader

# A name is one of these kinds, a colon and a space, and the thing itself.
DIAGNOSIS, DRUG, LEVEL, VALUE, UNMEASURED = "diagnosis", "drug", "level", "value", "not measured"
FINDING, TERM, WORDS, PERSON = "finding", "term", "words", "person"
HELD_BY = 0.1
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

    @property
    def has_term(self) -> Any:
        return self.matrix(self.names([TERM])).any(axis=1)


def kind_of(name: str) -> str:
    return name.partition(": ")[0]


def thing_of(name: str) -> str:
    return name.partition(": ")[2]


def gathered(
    cohort: Cohort, rows: pd.DataFrame, notes: Notes | None, coding: Coding, least: int | None, threads: int
) -> Predictors:
    """An n-gram is kept if `least` rows have it, and without that none is."""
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
    ngrams = None
    if notes:
        found = evidence.findings(notes, threads)
        is_score = found.name.isin(list(scales()))
        parts[FINDING] = found[~is_score].assign(value=1.0)
        scores = found[is_score].dropna(subset="value")
        results = pd.concat([results, scores.assign(name=scores.name + " in a note", unit="")])
        if coding.terms:
            found = evidence.phrases(notes, {term: term for term in coding.terms}, threads)
            parts[TERM] = found[found.affirmed | coding.published]
        ngrams = _ngrams(notes, rows.index, coding, least, threads) if least else None

    tests = _common_tests(results, len(rows)) if coding.tests is None else coding.tests
    cohort.records.remarks += _doubts(results[results.name.isin(list(tests))], tests)
    parts |= _of_results(results[results.name.isin(list(tests))], tests, rows.index)
    of_people = pd.concat([age_and_sex(rows), amount_of_care(rows), own_terms(rows)], axis=1)
    parts[PERSON] = of_people.rename_axis("row").reset_index().melt("row", var_name="name")
    named = [
        part.assign(name=f"{kind}: " + part.name.astype(str)).reindex(columns=evidence.COLUMNS)
        for kind, part in parts.items()
        if len(part)
    ]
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
    of_labs = results[(results.name != _BMI) & ~results.name.str.endswith(" in a note")]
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


def _ngrams(notes: Notes, rows: pd.Index, coding: Coding, least: int, threads: int) -> Ngrams:
    reader = Reader(coding.sentences or built_in())

    def sentences(batch: pa.RecordBatch) -> tuple[Any, pa.Array]:
        found = reader.sentences(batch["text"], every=coding.sentences is None)
        return rows.get_indexer(batch["row"].to_numpy())[found["note"].to_numpy()], found["text"].combine_chunks()

    batches = notes.batches("Finding n-grams", key='"row"')
    return ngrams_of(in_parallel(sentences, batches, threads), len(rows), least, 1)
