"""The charts that clinicians review: drawn once in strata of score, and frozen with their chances."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geras.cohorts.conditions import Condition
from geras.records import catalogue
from geras.records.sql import literal
from geras.records.systems import TITLES, dotted
from geras.records.tables import Records
from geras.stats.chart_review import BINS, bin_of
from geras.stats.estimates import Floats
from geras.store.reviews import Entry, Item, Reviews, settled
from geras.studies.undiagnosed.settings import Undiagnosed

KIND, PILOT_EACH = "charts", 10
# The shares of people below each stratum's start, and the share of the charts that it gets.
_STRATA = {0: 0.28, 0.5: 0.2, 0.75: 0.18, 0.9: 0.17, 0.97: 0.17}
_PAPERS_SHARES = np.array([3, *[1] * 9]) / 12


@dataclass(frozen=True)
class Sample:
    """`charts` has `key`, `person`, `day`, `stratum` and `score`, or for the pilot a stratum of -1 and `is_case`."""

    starts: Sequence[float]  # The lowest score of each stratum.
    scores: Floats  # Of everyone from whom it was drawn.
    window_days: int
    charts: pd.DataFrame

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(np.searchsorted(self.starts, self.scores, "right") - 1, minlength=len(self.starts))

    @property
    def whom(self) -> str:
        days = self.charts.day[self.charts.stratum >= 0].unique()
        when = f" on {date.fromisoformat(days[0]) - timedelta(1)}" if len(days) == 1 else ""
        return f"{len(self.scores):,} people who were undiagnosed{when}"

    def answered(self, answers: pd.DataFrame) -> pd.DataFrame:
        """The charts with an `answer`. One on which reviewers still differ is unclear, and `is_open`."""
        verdicts = settled(answers)
        charts = self.charts[self.charts.key.isin(verdicts.index)]
        return charts.assign(answer=charts.key.map(verdicts).fillna("unclear"), is_open=charts.key.map(verdicts).isna())


def strata(scores: Floats, charts: int, published: bool) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
    """Where each stratum starts, each score's stratum, and each stratum's charts. Equal scores stay together."""
    if published:
        starts, places, shares = BINS[:-1], bin_of(scores), _PAPERS_SHARES
    else:
        starts, merged = np.unique(np.quantile(scores, list(_STRATA), method="higher"), return_inverse=True)
        places, shares = np.searchsorted(starts, scores, "right") - 1, np.bincount(merged, list(_STRATA.values()))
    wanted = np.diff(np.round(charts * np.append(0, np.cumsum(shares)))).astype(int)
    return starts, places, np.minimum(np.maximum(wanted, 2), np.bincount(places, minlength=len(starts)))


def frozen_sample(
    study: Undiagnosed, reviews: Reviews, condition: Condition, scored: pd.DataFrame, matched: pd.DataFrame
) -> Sample:
    """`scored` has the undiagnosed with their `score`, and `matched` the cases and controls, for the pilot."""
    name = f"round {study.review_round} of charts, {study.protocol} protocol: {condition.question}"
    kept = reviews.kept(name) or reviews.keep(name, _drawn(study, scored, matched))
    return Sample(kept["starts"], np.array(kept["scores"]), kept["window_days"], pd.DataFrame(kept["charts"]))


def _drawn(study: Undiagnosed, scored: pd.DataFrame, matched: pd.DataFrame) -> dict[str, Any]:
    random = np.random.default_rng([study.seed, study.review_round])
    starts, places, wanted = strata(scored.score.to_numpy(), study.charts, study.is_published)

    def some(rows: pd.DataFrame, count: int) -> pd.DataFrame:
        return rows.iloc[np.sort(random.permutation(len(rows))[:count])]

    charts = pd.concat(
        some(scored[places == stratum], count).assign(stratum=stratum) for stratum, count in enumerate(wanted)
    )
    # Under the published protocol the controls are the ones scored, and no chart is read twice.
    others = matched[~matched.person_id.isin(charts.person_id)]
    pilot = pd.concat(some(others[others.is_case == is_case], PILOT_EACH) for is_case in (True, False)).assign(
        stratum=-1, score=-1.0
    )
    rows = pd.concat([pilot, charts.assign(is_case=False)])
    rows = rows.assign(person=rows.person_id.astype(str), day=rows.index_date.dt.strftime("%Y-%m-%d"))
    rows = rows.assign(
        key=rows.person + " " + rows.day, title=rows.sex.str.capitalize() + ", " + rows.age.astype(int).astype(str)
    )
    return {
        "starts": starts.tolist(),
        "scores": scored.score.sort_values().tolist(),
        "window_days": study.window_days,
        "charts": rows[["key", "person", "day", "title", "stratum", "score", "is_case"]].to_dict("list"),
    }


def offer(sample: Sample, reviews: Reviews, condition: Condition, records: Records) -> pd.DataFrame:
    """Put the charts up for review. Returns the `notes` and `words` in each, by key."""
    engine, charts = records.engine, sample.charts
    listed = engine.put(
        {
            "key": ("VARCHAR", list(charts.key)),
            "person": ("VARCHAR", list(charts.person)),
            "day": ("DATE", list(charts.day)),
        }
    )
    inside = (
        f"JOIN {listed} c ON e.person_id = TRY_CAST(c.person AS {records.id_type}) AND e.date BETWEEN "
        f"c.day - {sample.window_days} AND c.day - 1"
    )
    parts = [
        "SELECT DISTINCT key, date, FALSE AS is_note, system AS kind, code AS text, value, unit FROM "
        f"{records.relations['events']} e {inside}"
    ]
    if notes := records.relations.get("notes"):
        parts.append(
            f"SELECT key, date, TRUE, coalesce(type, 'note'), coalesce(text, ''), NULL, NULL FROM {notes} e {inside}"
        )
    entries = engine.table(" UNION ALL ".join(parts))

    def items() -> Iterator[Item]:
        for chart in charts.itertuples():
            rows = engine.rows(f"SELECT * EXCLUDE (key) FROM {entries} WHERE key = {literal(chart.key)} ORDER BY ALL")
            yield Item(chart.key, chart.title, entries=[_entry(*row) for row in rows], stage=int(chart.stratum >= 0))

    with engine.step("Preparing the charts for review"):
        reviews.offer(KIND, condition.question, items(), condition.keywords)
    words = "sum(array_length(string_split(text, ' ')))"
    load = engine.pandas(f"SELECT key, count(*) AS notes, {words} AS words FROM {entries} WHERE is_note GROUP BY key")
    return load.set_index("key").astype(int).reindex(charts.key, fill_value=0)


def _entry(day: date, is_note: bool, kind: str, text: str, value: float | None, unit: str | None) -> Entry:
    if is_note:
        return Entry(day, kind, text, True)
    said = (dotted(kind, text), catalogue.title(kind, text), "" if value is None else f"{value:g}", unit)
    return Entry(day, _KINDS.get(kind, TITLES[kind]), " ".join(filter(None, said)), False)


_KINDS: Mapping[str, str] = {"drug": "drug", "lab": "test"}
