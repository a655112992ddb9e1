"""Who is left out, who has too little data to be scored, and who lives in a nursing home."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from geras.cohorts import episodes
from geras.cohorts.cohort import EVE, FOR_EVER, Cohort
from geras.cohorts.conditions import Condition
from geras.cohorts.tables import with_covariates
from geras.errors import GerasError
from geras.features.notes import WindowNotes, with_notes
from geras.records.sql import among, days_from, is_in, literal
from geras.records.systems import ANY_DIAGNOSES, TITLES
from geras.records.tables import Records
from geras.records.windows import ALLOWED_GAP_DAYS
from geras.report.findings import in_a_list
from geras.screening.choices import Choices
from geras.studies.shared.frozen import Frozen

LEFT_OUT, TOO_LITTLE = "left out", "too little data"
CARE_DAYS = 90  # A hospice or a nursing home bills at least this often.


@dataclass(frozen=True)
class Eligible:
    cohort: Cohort
    notes: WindowNotes | None
    left_out: int  # The first so many exclusions leave people out. The rest are for want of data.

    def others(self) -> pd.DataFrame:
        """Those who are not scored, each with a `status`, in the order of the rules."""
        rules = {stage.words: place for place, stage in enumerate(self.cohort.flow[1:])}
        rows = self.cohort.excluded().sort_values("reason", key=lambda reasons: reasons.map(rules), kind="stable")
        statuses = {
            words: f"{LEFT_OUT if place < self.left_out else TOO_LITTLE}: "
            + words.replace("before the index date", "to the as-of day")
            for words, place in rules.items()
        }
        return rows.assign(status=rows.pop("reason").map(statuses))


def eligible(
    cohort: Cohort, frozen: Frozen, condition: Condition, choices: Choices, own: Mapping[str, str], lag: int = 0
) -> Eligible:
    """`own` has the user's reasons for leaving people out, each with its SQL. Cover may end `lag` days early."""
    records, profile = cohort.records, frozen.profile
    cohort = cohort.without("died", "death_date < index_date")
    if "coverage" in records.relations:
        cohort = cohort.without("not enrolled", f"cover_end IS NULL OR cover_end < {EVE} - {lag}")
    cohort = cohort.without("in hospice", _has(cohort, episodes.in_care(records, "hospice"), CARE_DAYS))
    known = _has(cohort, episodes.events_with(records, [condition.own_codes]), FOR_EVER)
    cohort = cohort.without(f"already diagnosed with {condition.name}, or treated for it", known)
    for reason, rule in own.items():
        cohort = cohort.without(reason, rule)
    cohort = cohort.without(f"under {profile.min_age}", f"age < {profile.min_age}")
    left_out = len(cohort.flow) - 1

    cohort = _readable(cohort.alive_and_seen(profile.window_days, None, frozen.WHOLE_WINDOW), frozen)
    cohort = with_covariates(cohort, choices.covariates, choices.date_format)
    cohort, notes = with_notes(cohort, profile.feature_days) if frozen.reader else (cohort, None)
    cohort = frozen.with_enough(cohort)
    if notes:
        listed = f"SELECT * FROM {notes.listed} WHERE {cohort.is_ours}"
        notes = replace(notes, listed=records.engine.view(listed))
    return Eligible(cohort, notes, left_out)


def _has(cohort: Cohort, events: str, days: int) -> str:
    rows = cohort.records.engine.table(f'SELECT DISTINCT c."row" FROM {cohort.before_index(f"({events})", days)}')
    return among(rows, "row")


def _readable(cohort: Cohort, frozen: Frozen) -> Cohort:
    """Diagnoses in a system that the model has never seen would pass for good health."""
    records, profile = cohort.records, frozen.profile
    foreign = sorted(records.codes.keys() & set(ANY_DIAGNOSES) - set(profile.systems))
    if not (profile.systems and foreign):
        return cohort
    theirs, ours = (in_a_list([TITLES[system] for system in some]) for some in (foreign, profile.systems))
    has_foreign, has_own = (
        _has(cohort, f"SELECT * FROM {records.relations['events']} WHERE {is_in('system', some)}", profile.feature_days)
        for some in (foreign, profile.systems)
    )
    unread = f"{has_foreign} AND NOT {has_own}"
    lost, kept = (records.engine.count(f"{cohort.relation} WHERE {rule}") for rule in (unread, has_own))
    if lost > kept:
        raise GerasError(
            f"The model cannot work on these data. It reads {ours} diagnoses, and those of {lost:,} of "
            f"{lost + kept:,} people are all {theirs}.\nGive data in the model's system, or run the study on these."
        )
    if records.engine.any(f"{cohort.relation} WHERE {has_foreign}"):
        records.remarks.append(f"The model reads {ours} diagnoses, so those in {theirs} do not count.")
    return cohort.without(f"only {theirs} diagnoses", unread)


def cover_lag(records: Records, day: date) -> int:
    """The days by which the table of cover lags behind the as-of day, as it does when it ends with a month."""
    if not (coverage := records.relations.get("coverage")):
        return 0
    lag = days_from('max("end")', literal(day))
    ends = f"(SELECT {lag} AS lag FROM {coverage} GROUP BY person_id)"
    return int(records.engine.value(f"SELECT median(lag) FROM {ends} WHERE lag <= {ALLOWED_GAP_DAYS}") or 0)


def with_nursing_home(cohort: Cohort) -> Cohort:
    """With `nursing_home`: the latest day of such care, if it is recent."""
    care = cohort.before_index(f"({episodes.in_care(cohort.records, 'nursing')})", CARE_DAYS)
    return cohort.joined(f'(SELECT c."row", max(e.date) AS day FROM {care} GROUP BY 1)', {"nursing_home": "o.day"})
