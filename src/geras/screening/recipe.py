"""From a frozen study and new data to the month's list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
from scipy.special import expit

from geras.cohorts.cohort import Cohort, everyone, with_reach
from geras.cohorts.conditions import PRESETS, Condition, find_condition
from geras.cohorts.tables import labelled_cohort
from geras.errors import GerasError
from geras.features.readings import Readings
from geras.instruments.definition import find_definitions
from geras.records.sql import among, literal
from geras.records.tables import Records
from geras.records.windows import ALLOWED_GAP_DAYS
from geras.screening import accuracy, as_of, selection
from geras.screening.accuracy import Accuracy
from geras.screening.choices import Choices
from geras.screening.drift import Drift
from geras.screening.eligibility import Eligible, cover_lag, eligible, with_nursing_home
from geras.screening.listing import INSTRUMENTS, Listing, carried_columns
from geras.screening.own_lists import OwnLists
from geras.screening.scoring import Scoring
from geras.screening.selection import BELOW, SELECTED
from geras.stats.prediction import log_odds
from geras.store.study_folder import own_scores
from geras.studies.shared.frozen import PROBABILITY, Baseline, Frozen


@dataclass(frozen=True)
class Screening:
    frozen: Frozen
    baseline: Baseline
    records: Records
    choices: Choices
    readings: Readings | None
    threads: int
    study: Path

    def run(self) -> tuple[Listing, Eligible]:
        choices, profile = self.choices, self.frozen.profile
        day, threshold = as_of.screening_day(self.records, choices.as_of), selection.threshold_of(choices, profile)
        condition = self._condition(records := as_of.until(self.records, day))
        as_of.require_window(records, day, profile.window_days, self.frozen.WHOLE_WINDOW)
        lists, carried = OwnLists(choices, records, condition, day), carried_columns(records, choices.carry)

        own = lists.exclusions()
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
            listed = cohort.only(among(chosen, "row"))
            reasons = scoring.reasons(listed)
            rows = rows.join(listed.scored(find_definitions(INSTRUMENTS)).frame().drop(columns=rows, errors="ignore"))
        if lists.previous is not None:
            rows["new"] = ~rows.person_id.isin(lists.previous.person_id)

        judged = []
        if lists.results is not None:
            last = (rows, "on this list") if lists.previous is None else (lists.previous, "last time")
            judged.append(accuracy.of_results(last[0], lists.results.dropna().astype(bool), last[1]))
        judged += [self._by_labels(day, condition, rows, threshold)] if choices.labels is not None else []
        others, read = found.others(), self.readings.fresh if self.readings else None
        others = others.assign(assessed=lists.assessed.reindex(others.person_id).to_numpy())
        listing = Listing(
            profile, condition, choices, records, day, threshold, rows, reasons, others, carried, drift, judged, read
        )
        return listing, found

    def _condition(self, records: Records) -> Condition:
        given, own = self.choices.condition, self.frozen.profile.condition
        if given is None:
            found = find_condition(own, None, records) if isinstance(own, str) else Condition(**own)
        elif isinstance(given, str) and given.lower() in PRESETS:
            found = find_condition(given.lower(), None, records)
        elif isinstance(given, str | Path) and not Path(given).exists():
            raise GerasError(f"--condition must be {', '.join(PRESETS)}, or a table of system and code.")
        else:
            name = Path(given).stem.replace("_", " ") if isinstance(given, str | Path) else "the condition"
            found = find_condition(Path(given) if isinstance(given, str) else given, name, records)
        return replace(found, assessment=self.choices.assessment or found.assessment)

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

    def _by_labels(self, day: date, condition: Condition, listed: pd.DataFrame, threshold: float | None) -> Accuracy:
        """These alone may use records after the as-of day, since each is scored on the eve of their own label."""
        choices, measured_by = self.choices, self.frozen.profile.measured_by
        records = replace(with_reach(self.records, None, None), remarks=[])
        cohort, _ = labelled_cohort(choices.labels, records, choices.date_format, *measured_by, eve=day)
        found = eligible(self._unseen(cohort), self.frozen, condition, choices, {}, lag=ALLOWED_GAP_DAYS)
        rows = self._with_scores(found.cohort.frame(), self._scoring(found).scores(found.cohort)[0])
        selected: Sequence[float] = listed.score[listed.status == SELECTED]
        cut_off = min(selected, default=listed.score.max() + 1 if threshold is None else threshold)
        return accuracy.of_labels(rows, cohort.flow[-1].rows, cut_off, len(selected) / len(listed))

    def _unseen(self, labelled: Cohort) -> Cohort:
        """Without the people whose labels the study trained on, who are known by the same identifier and day."""
        trained = pd.read_csv(path, dtype=str, na_filter=False) if (path := own_scores(self.study)) else pd.DataFrame()
        if "label" not in trained:
            return labelled
        engine = labelled.records.engine
        keys = engine.put(
            {"person": ("VARCHAR", trained.person_id.tolist()), "day": ("DATE", trained.index_date.tolist())}
        )
        same = "CAST(person_id AS VARCHAR) = person AND index_date = day"
        seen = engine.table(f"SELECT DISTINCT person_id FROM {labelled.relation} JOIN {keys} ON {same}")
        return labelled.without("the study trained on their label", among(seen))


def _on(day: date, records: Records, seed: int) -> Cohort:
    """Everyone, with an index date of the next day, so that their window ends with this one."""
    person = "CAST(person_id AS VARCHAR)"
    draws = f"md5({person}) AS tie, md5({literal(f'{seed} {day} ')} || {person}) AS draw"
    rows = f"SELECT person_id, {literal(day)} + 1 AS index_date, {draws} FROM ({everyone(records)})"
    return Cohort.of(records, rows, "in the data")
