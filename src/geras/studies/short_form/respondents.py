"""Who answered: their points and bands, and who was left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import GerasError, counted, did_you_mean
from geras.instruments.answers import OUTSIDE, Answers
from geras.instruments.questionnaire import Questionnaire
from geras.models.items.patterns import Points, Whole
from geras.records.sql import quoted, select_list
from geras.report.findings import Section, Table, in_a_list
from geras.sources import keyed, spellings
from geras.sources.files.file import column_key
from geras.sources.values import read_identifier
from geras.studies.shared.cohort_section import MIN_IN_A_CLASS, characteristics
from geras.studies.short_form.settings import ShortForm
from geras.studies.study import TableRun

_DESCRIPTIONS = ("age", "sex", "race", "site")
_MOST_LEVELS = 12
_INCOMPLETE, _UNLABELLED = "incomplete answers", "no label"


@dataclass(frozen=True)
class Respondents:
    """`everyone` has a `reason` for each row left out, and `points` is not a number where there was no answer."""

    questionnaire: Questionnaire
    table_name: str
    everyone: pd.DataFrame
    points: pd.DataFrame
    band_names: list[str]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.everyone[self.everyone.reason.isna()]

    @cached_property
    def x(self) -> Points:
        least = [item.least for item in self.questionnaire.items]
        return np.ascontiguousarray(self.points.loc[self.rows.index].to_numpy() - least, np.uint8)

    @property
    def bands(self) -> Whole:
        return np.asarray(self.rows.band, np.int64)

    @property
    def levels(self) -> int:
        return max(item.most - item.least for item in self.questionnaire.items) + 1

    @property
    def excluded(self) -> pd.DataFrame:
        return self.everyone.loc[self.everyone.reason.notna(), ["person_id", "reason"]]

    def error(self, problem: str) -> GerasError:
        left_out = "".join(f" Left out for {why}: {n:,}." for why, n in self.excluded.reason.value_counts().items())
        return GerasError(f"{problem}\n{self.table_name} has {counted(len(self.everyone), 'row')}.{left_out}")

    def traits_and_bands(self) -> tuple[pd.DataFrame, dict[str, "pd.Series[bool]"]]:
        everyone = self.everyone
        described = pd.DataFrame({"age": everyone.age.fillna(np.nan), "age group": everyone.age_group})
        described = described.join(everyone[["sex", "race", "site"]]).dropna(axis=1, how="all")
        described = described[[c for c in described if c == "age" or described[c].nunique() <= _MOST_LEVELS]]
        described["points for each item answered"] = self.points.mean(axis=1)
        studied = everyone.reason.isna()
        by_band = {name: studied & (everyone.band == n) for n, name in reversed(list(enumerate(self.band_names)))}
        return described, by_band

    def section(self) -> Section:
        everyone, reasons, studied = self.everyone, self.excluded.reason.value_counts(), self.everyone.reason.isna()
        described, by_band = self.traits_and_bands()
        left_out = in_a_list([f"{n:,} for {why}" for why, n in reasons.items()]) or "no one"
        parts: list[str | Table] = [
            f"Of {counted(len(everyone), 'row')}, {len(self.rows):,} were studied. Left out: {left_out}.",
            characteristics("characteristics", "Characteristics", described, by_band),
        ]
        if len(reasons):
            sides = {"Studied": studied, "Left out": ~studied}
            described["items unanswered"] = self.points.isna().sum(axis=1)
            items = pd.DataFrame({"item": self.points.columns, "unanswered": self.points.isna().sum().to_numpy()})
            shown = {"Item": "item", "Unanswered": "unanswered:count"}
            parts += [
                characteristics("left_out", "Those studied, and those left out", described, sides),
                Table("unanswered", "How often each item went unanswered", items, shown, folded=True),
            ]
        return Section("People", parts)

    def cautions(self) -> list[str]:
        incomplete = self.everyone.reason.isin([_INCOMPLETE])
        if not incomplete.any():
            return []
        theirs, ours = (self.points[rows].mean(axis=1).mean() for rows in (incomplete, self.everyone.reason.isna()))
        differ = f" They scored {theirs:.2f} for each item that they answered, and those studied {ours:.2f}."
        return [
            f"Left out for incomplete answers: {incomplete.sum():,} of {len(incomplete):,} ({incomplete.mean():.1%})."
            + differ * pd.notna(theirs)
        ]


def read_respondents(study: ShortForm, questionnaire: Questionnaire, run: TableRun) -> Respondents:
    answers, label = Answers([questionnaire], study.answers, None), column_key(study.label or "")
    taken = {item.column for item in questionnaire.items}
    more: dict[str, keyed.Column] = {name: keyed.text for name in _DESCRIPTIONS if name not in taken}
    more |= {"date": keyed.day} if study.validate_from else {}
    more |= {label: keyed.yes_or_no} if label else {}
    try:
        table = answers.read(study.data, run.engine, more, study.date_format)
    except GerasError as error:
        if study.columns and not study.scale and OUTSIDE in str(error):
            raise GerasError(
                f'{error}\nThe scale was taken from the usual answers. If it is wider, set "scale".'
            ) from None
        raise
    run.paths.extend(table.paths)
    needed = {"label": label, "labels": "person_id", "validate_from": "date", "validate_by_site": "site"}
    for key, column in needed.items():
        if getattr(study, key) is not None and getattr(study, key) is not False and column not in table.columns:
            raise GerasError(
                f'{table.name} has no column "{column}", which "{key}" needs.{did_you_mean(column, table.columns)}'
            )

    def frame(columns: dict[str, str]) -> pd.DataFrame:
        return run.engine.pandas(f"SELECT {select_list(columns)} FROM {table.relation}")

    points = frame({item.name: column for item, column in answers.points_of(questionnaire).items()}).astype(float)
    wanted = {name: name for name in (*_DESCRIPTIONS, "person_id")} | {"index_date": "date", "band": label}
    given = {"person_id", *more}.intersection(table.columns)
    everyone = frame({ours: quoted(c) if c in given else "CAST(NULL AS VARCHAR)" for ours, c in wanted.items()})
    if "person_id" not in given:
        everyone["person_id"] = np.arange(1, len(everyone) + 1)
    if study.labels is not None:
        everyone["band"] = _joined_labels(study, everyone.person_id, run)
    elif not label:
        begins = [total for _, total in questionnaire.bands[1:]]
        everyone["band"] = np.searchsorted(begins, points.sum(axis=1), side="right")
    everyone = _described(everyone.astype({"band": float}))
    everyone["reason"] = pd.Series(_UNLABELLED, everyone.index).where(everyone.band.isna())
    everyone.loc[points.isna().any(axis=1), "reason"] = _INCOMPLETE
    names = ["label no", "label yes"] if study.has_label else list(questionnaire.band_names)
    people = Respondents(questionnaire, table.name, everyone, points, names)
    sizes = {name: people.rows.person_id[people.bands == n].nunique() for n, name in enumerate(names)}
    if min(sizes.values()) < MIN_IN_A_CLASS:
        found = "; ".join(f"{name}: {size:,}" for name, size in sizes.items())
        remedy = "" if study.has_label else ' Check which way the items score, or give "columns" with other "cutoffs".'
        raise people.error(
            f"A band is too small to cross-validate ({found}). Each needs {MIN_IN_A_CLASS} people.{remedy}"
        )
    return people


def _described(rows: pd.DataFrame) -> pd.DataFrame:
    """Ages that are not years, and codes for sex and race, are kept as groups."""
    rows = rows.astype(dict.fromkeys(_DESCRIPTIONS, "string"))
    years = pd.to_numeric(rows.age.str.rstrip("+").str.replace(",", "."), errors="coerce").astype(float)
    years = years.where(years.between(0, 125))
    in_years = years.count() > 0.9 * rows.age.count() and years.median() >= 18
    for field in ("sex", "race"):
        meant = {word: spellings.meaning(field, word, {}) for word in rows[field].dropna().unique()}
        names = {word: f"coded {word.lower()}" if known is None else known or None for word, known in meant.items()}
        rows[field] = rows[field].map(names).astype("string")
    return rows.assign(age=years if in_years else np.nan, age_group=None if in_years else rows.age)


def _joined_labels(study: ShortForm, people: "pd.Series[Any]", run: TableRun) -> "pd.Series[Any]":
    columns: dict[str, keyed.Column] = {"person_id": read_identifier, "label": keyed.yes_or_no}
    table = keyed.read_table(study.labels, "labels", run.engine, columns, list(columns))
    run.paths.extend(table.paths)
    known = f"{table.relation} WHERE label IS NOT NULL"
    labels = dict(rows := run.engine.rows(f"SELECT DISTINCT CAST(person_id AS VARCHAR), label FROM {known}"))
    if len(labels) < len(rows):
        both = counted(len(rows) - len(labels), "person", "people")
        raise GerasError(f"{table.name} labels {both} both yes and no. Keep the label nearest to their answers.")
    if strangers := labels.keys() - set(people.astype(str)):
        raise GerasError(
            f"{table.name} names {counted(len(strangers), 'person', 'people')} not in the table of answers.\n"
            "Write the identifiers in the same way in both, and leave out anyone who was not asked."
        )
    return people.astype(str).map(labels)
