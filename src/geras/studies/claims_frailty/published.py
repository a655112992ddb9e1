"""Without labels: the predictive validity of published indices, or of any score."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path

import pandas as pd

from geras.cohorts.cohort import Cohort, everyone
from geras.cohorts.tables import own_cohort, with_covariates, with_own_outcomes
from geras.errors import GerasError
from geras.instruments.definition import built_in_names
from geras.records.sql import literal
from geras.records.tables import Records
from geras.report.exportable import Exportable
from geras.report.findings import Findings, Section, cell, in_a_list, period, styled
from geras.studies.claims_frailty.exportable import of_validity
from geras.studies.claims_frailty.frozen import freeze
from geras.studies.claims_frailty.others import Other, followed, others_table, with_others, years_in_reach
from geras.studies.claims_frailty.settings import ClaimsFrailty
from geras.studies.shared import exportable
from geras.studies.shared.cohort_section import cohort_section, flow_rows
from geras.studies.shared.validity import Validity, outcome_in_words
from geras.studies.study import Run

_OLD_FROM = 65


def run(study: ClaimsFrailty, run: Run) -> Findings:
    records, own = with_own_outcomes(run.records, study.outcome_dates, study.date_format)
    cohort = _starting(study, records)
    min_age = _OLD_FROM if study.min_age is None and study.cohort is None else study.min_age
    cohort = cohort.alive_and_seen(study.window_days, min_age)
    cohort = cohort.without("a later index date of the same person", f"NOT {cohort.first_of_each()}")
    cohort, others = with_others(with_covariates(cohort, study.covariates, study.date_format), study, _usual(records))
    rows = cohort.frame()
    if not (scored := [other for other in others if other.scores(rows).notna().any()]):
        reasons = (f"{other.name}: {other.statuses(rows).mode()[0]}" for other in others)
        raise cohort.error("No one has a score.", "\n".join(reasons))
    if not (horizon := study.horizon_days or horizon_of(run.records, rows)):
        raise cohort.error("The data end less than a year after most index dates.", 'Give a shorter "horizon_days".')
    outcomes, cautions = followed(cohort, study, horizon, own)
    scored.sort(key=lambda other: other.is_frail(rows).nunique() < 2)
    frail = pd.DataFrame({other.rule: other.is_frail(rows) for other in scored})
    validity = Validity(rows, frail, outcomes, horizon, study.is_published, run)
    if not outcomes or validity.ratios.events.max() < 10:
        events = ", ".join(f"{outcome_in_words(name)} {found.happened.sum():,}" for name, found in outcomes.items())
        raise cohort.error(
            f"There are too few events within {period(horizon)}: {events or 'the data show no outcome'}."
        )

    main, line = scored[0], validity.first_ratio()
    called = frail[main.rule].dropna()
    headlines = [(styled(called.mean(), "percent"), f"of {len(called):,} people scored", f"frail by {main.rule}")]
    headlines += validity.headlines()
    alike = validity.ratios[validity.ratios.analysis == (line or {}).get("analysis")].to_dict("records")[1:]
    sides = {"Frail": frail[main.rule].isin([True]), "Not frail": frail[main.rule].isin([False])}
    introduction = f"Each of {len(rows):,} people was followed for up to {period(horizon)} from their index date."
    title, described = (
        study.title or "What frailty indices predict",
        pd.DataFrame({o.title: o.scores(rows) for o in scored}),
    )
    offered = {
        "Cohort": exportable.cohort(cohort, rows, sides, described),
        "Predictive validity": of_validity(validity),
    }
    methods = [
        f"We studied people{f' aged {min_age} or more' if min_age else ''} who were alive on their "
        f"index date, with complete records for the {study.window_days:,} days before. We called them frail by "
        f"{in_a_list([other.rule for other in scored])}, from records that ended the day before the index date. "
        + " ".join(f"{o.title}: {o.definition.citation}" for o in scored if o.definition and o.definition.citation),
        validity.methods(),
    ]
    return Findings(
        title=title,
        finding=[
            validity.in_words(f"the {called.sum():,} people who were frail by {main.rule}"),
            *(f"By {other['index']}: {cell(other, 'adjusted', '2')}." for other in alike),
            "No labels were given, so no index was derived.",
        ],
        headlines=headlines,
        cautions=cautions,
        sections=[
            cohort_section(cohort, rows, sides, described),
            Section("The indices", [others_table(others, rows)]),
            validity.section(introduction),
        ],
        methods=methods,
        exportable=Exportable(title, exportable.cautions(study), offered, methods),
        results={
            "auc": None,
            "baseline_auc": None,
            "people": len(rows),
            "horizon_days": horizon,
            "validity": validity.ratios.to_dict("records"),
            "cohort": flow_rows(cohort),
        },
        scores=rows[["person_id"]].assign(
            score=main.scores(rows), index_date=rows.index_date, **{other.name: other.scores(rows) for other in others}
        ),
        excluded=cohort.excluded(),
        save=partial(_freeze_first_published, study, cohort, scored),
    )


def _freeze_first_published(study: ClaimsFrailty, cohort: Cohort, scored: Sequence[Other], results: Path) -> None:
    for other in [other for other in scored if other.definition and other.name in built_in_names()][:1]:
        freeze(results, study, cohort, other.threshold, instrument=other.name)


def _usual(records: Records) -> list[str]:
    knows_race = records.engine.any(f"{records.relations['people']} WHERE race IS NOT NULL")
    return ["segal" if knows_race else "segal_race_free", "kim", "hfrs", "va_fi", "charlson"]


def horizon_of(records: Records, rows: pd.DataFrame) -> int:
    """As many whole years, up to five, as the data reach for half of the people."""
    assert records.reach
    return years_in_reach((records.reach[1] - rows.index_date.median().date()).days)


def _starting(study: ClaimsFrailty, records: Records) -> Cohort:
    if study.cohort is not None:
        return own_cohort(study.cohort, records, study.date_format)
    assert records.reach
    if not (day := study.index_date):
        if records.dates_shifted:
            raise GerasError('These dates are shifted for each person, so no one day suits all. Give a "cohort".')
        first, last = max(records.reach[0], min(records.days)), records.reach[1]
        horizon = study.horizon_days or years_in_reach((last - first).days - 365) or 365
        day = last - timedelta(horizon)
    return Cohort.of(
        records, f"SELECT person_id, {literal(day)} AS index_date FROM ({everyone(records)})", "in the data"
    )
