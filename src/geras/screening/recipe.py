"""From a frozen study and new data to the month's list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from scipy.special import expit

from geras.cohorts.cohort import Cohort, everyone, with_reach
from geras.cohorts.conditions import PRESETS, Condition, find_condition
from geras.cohorts.tables import labelled_cohort
from geras.errors import GerasError
from geras.features.readings import Readings
from geras.instruments.definition import find_definitions
from geras.records.sql import is_in, literal
from geras.records.tables import Records
from geras.screening import accuracy, as_of, selection
from geras.screening.accuracy import Accuracy
from geras.screening.choices import Choices
from geras.screening.drift import Drift
from geras.screening.eligibility import Eligible, among, cover_lag, eligible, with_nursing_home
from geras.screening.listing import INSTRUMENTS, Listing, carried_columns
from geras.screening.scoring import Scoring
from geras.screening.selection import BELOW, SAMPLED, SELECTED
from geras.sources import keyed
from geras.sources.keyed import Keyed
from geras.stats.prediction import log_odds
from geras.studies.frozen import PROBABILITY, Baseline, Frozen


@dataclass(frozen=True)
class Screening:
    frozen: Frozen
    baseline: Baseline
    records: Records
    choices: Choices
    readings: Readings | None
    threads: int

    def run(self) -> tuple[Listing, Eligible]:
        choices, profile = self.choices, self.frozen.profile
        day, threshold = as_of.screening_day(self.records, choices.as_of), selection.threshold_of(choices, profile)
        records, condition = as_of.until(self.records, day), self._condition()
        as_of.require_window(records, day, profile.window_days, self.frozen.WHOLE_WINDOW)
        previous, results, carried = self._previous(), self._results(), carried_columns(records, choices.carry)

        own = self._own_exclusions(results if previous else None)
        found = eligible(_on(day, records, choices.seed), self.frozen, condition, choices, own, cover_lag(records, day))
        cohort = with_nursing_home(found.cohort)
        capacity = selection.capacities(choices, records, (rows := cohort.frame()).site)
        scoring = self._scoring(found)
        scores, holders = scoring.scores(cohort)
        rows = self._with_scores(rows, scores)
        (drift := Drift(self.frozen, self.baseline, rows, holders)).refuse_unfit_data()

        rows = selection.ranked(rows, threshold, capacity, choices)
        reasons = pd.DataFrame(columns=["row", "date", "what", "evidence"])
        if len(numbers := rows.index[rows.status != BELOW]):
            chosen = records.engine.attach(pa.table({"row": numbers.to_numpy(int)}))
            listed = cohort.only(f'"row" IN (SELECT "row" FROM {chosen})')
            reasons = scoring.reasons(listed)
            rows = rows.join(listed.scored(find_definitions(INSTRUMENTS)).frame().drop(columns=rows, errors="ignore"))
        last_list = records.engine.pandas(f"SELECT * FROM {previous.relation}") if previous else None
        if last_list is not None:
            rows["new"] = ~rows.person_id.isin(last_list.person_id)

        judged = [self._by_results(results, rows, last_list)] if results else []
        judged += [self._by_labels(day, condition, rows, threshold)] if choices.labels is not None else []
        others, read = found.others(), self.readings.fresh if self.readings else None
        listing = Listing(
            profile, condition, choices, records, day, threshold, rows, reasons, others, carried, drift, judged, read
        )
        return listing, found

    def _condition(self) -> Condition:
        given, own = self.choices.condition, self.frozen.profile.condition
        if given is None:
            found = find_condition(own, None, self.records) if isinstance(own, str) else Condition(**own)
        elif isinstance(given, str) and given.lower() in PRESETS:
            found = find_condition(given.lower(), None, self.records)
        elif isinstance(given, str | Path) and not Path(given).exists():
            raise GerasError(f"--condition must be {', '.join(PRESETS)}, or a table of system and code.")
        else:
            name = Path(given).stem.replace("_", " ") if isinstance(given, str | Path) else "the condition"
            found = find_condition(Path(given) if isinstance(given, str) else given, name, self.records)
        return replace(found, assessment=self.choices.assessment or found.assessment)

    def _table(self, given: Any, role: str, columns: dict[str, keyed.Column]) -> Keyed:
        return keyed.read_keyed(given, role, self.records, columns, may_be_empty=True)

    def _previous(self) -> Keyed | None:
        """Last month's list, with `status`, `score` and `stands_for`, though a table of people alone will serve."""
        if self.choices.previous is None:
            return None
        columns = {"status": keyed.word, "score": keyed.number(), "stands_for": keyed.number(1)}
        table = self._table(self.choices.previous, "previous", columns)
        among(table, replace(self.records, remarks=[]))
        unstated = {"status": literal(SELECTED), "score": "0.0", "stands_for": "1.0"}
        filled = "".join(f", {value} AS {name}" for name, value in unstated.items() if name not in table.columns)
        was_listed = f"status <> {literal(BELOW)} AND NOT contains(status, ':') OR status IS NULL"
        status = f"CASE WHEN {is_in('status', [SAMPLED])} THEN status ELSE {literal(SELECTED)} END AS status"
        rows = f"(SELECT * REPLACE ({status}) FROM (SELECT *{filled} FROM {table.relation}) WHERE {was_listed})"
        return replace(table, relation=rows)

    def _results(self) -> Keyed | None:
        """`person_id` and `result`, for those who have one."""
        if self.choices.results is None:
            return None
        table = self._table(self.choices.results, "results", dict.fromkeys(("result", "label"), keyed.yes_or_no))
        if not (column := next((name for name in ("result", "label") if name in table.columns), None)):
            raise GerasError(f'{table.name} has no column "result", of yes or no. Leave it blank until it is known.')
        rows = f"(SELECT DISTINCT person_id, {column} AS result FROM {table.relation} WHERE {column} IS NOT NULL)"
        if self.records.engine.repeats(rows, "person_id"):
            raise GerasError(f"{table.name} gives someone both yes and no. Keep one.")
        return replace(table, relation=rows)

    def _own_exclusions(self, assessed: Keyed | None) -> dict[str, str]:
        choices, records = self.choices, self.records
        rules = {}
        if choices.only is not None:
            table = self._table(choices.only, "screen-only", {})
            rules[f"not in {table.name}"] = f"NOT {among(table, records)}"
        for table in (self._table(given, "leave-out", {}) for given in choices.leave_out):
            reason = f"listed in {table.name}"
            rules[reason] = " OR ".join(filter(None, [rules.get(reason), among(table, records)]))
        return rules | ({f"assessed, by {assessed.name}": among(assessed, records)} if assessed else {})

    def _scoring(self, found: Eligible) -> Scoring:
        return Scoring(
            self.frozen, self.readings.of(found.notes) if self.readings and found.notes else None, self.threads
        )

    def _with_scores(self, rows: pd.DataFrame, scores: "pd.Series[float]") -> pd.DataFrame:
        rows, profile = rows.assign(score=scores), self.frozen.profile
        if profile.calibration:
            intercept, slope = profile.calibration
            return rows.assign(probability=expit(intercept + slope * log_odds(rows.score.to_numpy())))
        return rows.assign(probability=rows.score) if profile.scale == PROBABILITY else rows

    def _by_results(self, results: Keyed, rows: pd.DataFrame, last_list: pd.DataFrame | None) -> Accuracy:
        found = self.records.engine.pandas(f"SELECT * FROM {results.relation}").set_index("person_id").result
        if last_list is None:
            return accuracy.of_results(rows, found, "on this list")
        return accuracy.of_results(last_list.drop_duplicates("person_id"), found, "last time")

    def _by_labels(self, day: date, condition: Condition, listed: pd.DataFrame, threshold: float | None) -> Accuracy:
        """These alone may use records after the as-of day, since each is scored on the eve of their own label."""
        choices, measured_by = self.choices, self.frozen.profile.measured_by
        records = replace(with_reach(self.records, None, None), remarks=[])
        cohort, _ = labelled_cohort(choices.labels, records, choices.date_format, *measured_by, eve=day)
        found = eligible(cohort, self.frozen, condition, choices, {}, lag=31)
        rows = self._with_scores(found.cohort.frame(), self._scoring(found).scores(found.cohort)[0])
        selected: Sequence[float] = listed.score[listed.status == SELECTED]
        cut_off = min(selected, default=listed.score.max() + 1 if threshold is None else threshold)
        return accuracy.of_labels(rows, cohort.flow[-1].rows, cut_off, len(selected) / len(listed))


def _on(day: date, records: Records, seed: int) -> Cohort:
    """Everyone, with an index date of the next day, so that their window ends with this one."""
    person = "CAST(person_id AS VARCHAR)"
    draws = f"md5({person}) AS tie, md5({literal(f'{seed} {day} ')} || {person}) AS draw"
    rows = f"SELECT person_id, {literal(day)} + 1 AS index_date, {draws} FROM ({everyone(records)})"
    return Cohort.of(records, rows, "in the data")
