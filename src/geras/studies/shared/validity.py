"""Predictive validity: whether those whom a score calls frail go on to fare worse (Segal et al., 2017)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, product
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from geras import progress
from geras.cohorts.follow_up import ADMISSION, DEATH, NURSING_HOME, REPEATING
from geras.features.people import age_and_sex, own_terms
from geras.parallel import in_parallel
from geras.report import figures
from geras.report.findings import Figure, Headline, Section, Table, capital, cell, headline, in_a_list, period
from geras.stats import survival
from geras.stats.estimates import Estimate, Fit, NotEstimableError, attempt
from geras.stats.regression import count_model, logistic
from geras.store.steps import fingerprint
from geras.studies.study import Run

MIN_EVENTS = 10
RATIOS = {"Outcome": "analysis", "": "measure", "People": "people:count", "Events": "events:count"}
RATIOS |= {"Unadjusted": "crude:2", "Adjusted": "adjusted:2"}
_FRAIL = "frailty"
_MOST_ADMISSIONS = 5
_WORDS = {ADMISSION: "hospital admission", NURSING_HOME: "nursing-home admission"}
Model = Callable[[pd.DataFrame, pd.DataFrame], Fit]  # Of an outcome's rows and the terms.


def outcome_in_words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def weights_of(outcome: pd.DataFrame, terms: pd.DataFrame) -> "pd.Series[float]":
    return pd.Series(survival.weights_for_leaving(outcome.days, outcome.left, terms), outcome.index)


@dataclass(frozen=True)
class Validity:
    """`frail` has a column of yes, no or unknown for each way of calling people frail, the main one first."""

    rows: pd.DataFrame
    frail: pd.DataFrame
    outcomes: Mapping[str, pd.DataFrame]
    horizon: int
    published: bool
    run: Run

    @cached_property
    def _adjusters(self) -> pd.DataFrame:
        return age_and_sex(self.rows).join(own_terms(self.rows))

    @property
    def adjusted_for(self) -> str:
        return in_a_list(
            ["age", *["sex"] * (self.rows.sex.nunique() > 1), *["your covariates"] * (self._adjusters.shape[1] > 2)]
        )

    @cached_property
    def ratios(self) -> pd.DataFrame:
        tasks, done = [], list[list[dict[str, Any]]]()
        for index, name in product(self.frail, self.outcomes):
            terms = self._adjusters.assign(**{_FRAIL: self.frail[index]}).dropna().astype(float)
            outcome = self.outcomes[name][self.outcomes[name].index.isin(terms.index)]
            tasks.append((index, name, outcome, terms.loc[outcome.index]))
        # Each fit silences its warnings, and threads that did so in turn could leave them silenced for good.
        with progress.step("Fitting the outcomes", lambda: len(done) / len(tasks)), catch_warnings(action="ignore"):
            done.extend(in_parallel(lambda task: self._step(*task), tasks, self.run.threads))
        return pd.DataFrame(chain.from_iterable(done))

    def _step(self, index: str, name: str, outcome: pd.DataFrame, terms: pd.DataFrame) -> list[dict[str, Any]]:
        key = fingerprint(name, self.horizon, self.published, list(terms), terms.to_numpy(), outcome.to_numpy(float))
        found = self.run.steps.rows("ratios", key, partial(self._lines, name, outcome, terms))
        return [{"index": index, "outcome": name} | line for line in found]

    def analysed(self, outcome: pd.DataFrame, measure: str) -> pd.DataFrame:
        return outcome[outcome.in_reach] if measure == "OR" and not self.published else outcome

    def _lines(self, name: str, outcome: pd.DataFrame, terms: pd.DataFrame) -> list[dict[str, Any]]:
        lines = []
        for analysis, measure, model in self._analyses(name, terms):
            some = self.analysed(outcome, measure)
            events = some["count" if measure == "IRR" else "happened"]
            is_frail = terms[_FRAIL][some.index] == 1
            line = {"analysis": analysis, "measure": measure, "people": len(some), "frail": int(is_frail.sum())}
            line |= {"events": int(events.sum()), "events_in_frail": int(events[is_frail].sum())}
            for kind, columns in (("crude", terms[[_FRAIL]]), ("adjusted", terms)):
                line |= attempt(kind, _ratio, model, some, columns.loc[some.index])
            lines.append(line)
        return lines

    def _analyses(self, name: str, terms: pd.DataFrame) -> Iterator[tuple[str, str, Model]]:
        words = outcome_in_words(name)

        def odds(outcome: pd.DataFrame, columns: pd.DataFrame) -> Fit:
            if self.published:
                return logistic(outcome.happened, columns)
            known = ~outcome.left
            return logistic(
                outcome.happened[known], columns[known], weights_of(outcome, terms.loc[outcome.index])[known]
            )

        def rates(dispersed: bool, inflated: bool, outcome: pd.DataFrame, columns: pd.DataFrame) -> Fit:
            return count_model(
                outcome["count"],
                columns,
                dispersed=dispersed,
                zero_terms=None if not inflated else columns if self.published else columns[[]],
                time_at_risk=None if self.published else outcome.followed / 365.25,
                robust=not (self.published and dispersed),
            )

        yield f"{capital(words)} within {period(self.horizon)}", "OR", odds
        if name in (DEATH, ADMISSION):
            first = "death" if name == DEATH else "first admission"
            yield (
                f"Time to {first}",
                "HR",
                lambda outcome, columns: survival.cox(outcome.days, outcome.happened, columns),
            )
        if name in REPEATING:
            yield f"{capital(name)}s, zero-inflated negative binomial", "IRR", partial(rates, True, True)
            yield f"{capital(name)}s, zero-inflated Poisson", "IRR", partial(rates, False, True)
            if not self.published:
                yield f"{capital(name)}s, negative binomial", "IRR", partial(rates, True, False)
                yield f"{capital(name)}s, Poisson", "IRR", partial(rates, False, False)

    def first_ratio(self) -> dict[str, Any] | None:
        """The main index's first adjusted odds ratio that could be estimated."""
        ratios = self.ratios
        found = ratios[(ratios["index"] == self.frail.columns[0]) & (ratios.measure == "OR") & ratios.adjusted.notna()]
        return next(iter(found.to_dict("records")), None)

    def headlines(self) -> list[Headline]:
        line = self.first_ratio()
        return (
            headline(line, "adjusted", "2", f"adjusted odds ratio for {outcome_in_words(line['outcome'])}")
            if line
            else []
        )

    def in_words(self, those: str) -> str:
        if not (line := self.first_ratio()):
            return f"Whether {those} fared worse could not be estimated: {self.ratios.adjusted_problem[0]}."
        doubt = ", which is no clear difference" * bool(line["adjusted_low"] <= 1 <= line["adjusted_high"])
        return (
            f"For {those}, the odds ratio for {outcome_in_words(line['outcome'])} within {period(self.horizon)} was "
            f"{cell(line, 'adjusted', '2')} after adjusting for {self.adjusted_for}{doubt}."
        )

    def section(self, introduction: str) -> Section:
        ratios, main = self.ratios, self.frail.columns[0]
        note = (
            f"Frail against not frail; adjusted for {self.adjusted_for}. OR: odds ratio. HR: hazard ratio. IRR: rate "
            f"ratio. A ratio needs {MIN_EVENTS} events, and a fit that fails says why in place of a number."
        )
        is_main = ratios["index"] == main
        if unfollowed := int((~self.rows.index.isin(pd.concat(self.outcomes.values()).index)).sum()):
            introduction += f" Of those, {unfollowed:,} had no cover after that day, and are in none of the ratios."
        parts: list[str | Table | Figure] = [
            introduction,
            Table("validity", f"Predictive validity of {main}", ratios[is_main], RATIOS, note),
        ]
        lines = ratios.assign(line=ratios.analysis + " (" + ratios.measure + ")", series=ratios["index"].map(capital))
        if len(lines := lines[(lines.measure != "IRR") & lines.line.isin(lines.line[lines.crude.notna()])]):
            panels = {"crude": "Unadjusted", "adjusted": f"Adjusted for {self.adjusted_for}"}
            height = 1.3 + lines.line.nunique() * (0.2 + 0.1 * self.frail.shape[1])
            draw = partial(figures.forest, table=lines, panels=panels)
            parts.append(Figure("forest", "Each way of calling people frail, side by side", draw, inches=(9.2, height)))
        parts += [*self._curves(main), *self._admissions(main)]
        if not is_main.all():
            title = "Predictive validity of the others"
            parts.append(Table("validity_of_others", title, ratios[~is_main], RATIOS, note, "index", folded=True))
        return Section("Predictive validity", parts)

    def sides(self, index: str, name: str) -> dict[str, pd.DataFrame]:
        """An outcome's rows for the frail and the rest, or nothing unless there are some of both."""
        outcome = self.outcomes.get(name)
        if outcome is None:
            return {}
        frail = self.frail[index].reindex(outcome.index)
        sides = {"Frail": outcome[frail.isin([True])], "Not frail": outcome[frail.isin([False])]}
        return sides if all(map(len, sides.values())) else {}

    def _curves(self, index: str) -> list[Table | Figure]:
        panels, note = {}, ""
        if sides := self.sides(index, DEATH):
            alive = {side: survival.kaplan_meier(rows.days, rows.happened) for side, rows in sides.items()}
            panels["Death"] = {
                s: c.assign(risk=1 - c.survival, low=1 - c.high, high=1 - c.low) for s, c in alive.items()
            }
            both = pd.concat(sides, names=["side"]).reset_index()
            note = "Death is by Kaplan-Meier, with 95% bands"
            if both.happened.sum() >= MIN_EVENTS:
                _, p = survival.log_rank(both.days, both.happened, both.side)
                note += f" (log-rank p: {cell({'p': p}, 'p', 'p')})"
            note += ". "
        if sides := self.sides(index, ADMISSION):
            panels["First admission"] = {
                side: survival.cumulative_incidence(rows.days, rows.happened, rows.died_first)
                for side, rows in sides.items()
            }
            note += "Admission is by Aalen-Johansen, with death as a competing risk."
        if not panels:
            return []
        draw = partial(figures.risk_curves, panels=panels)
        return [Figure("risk_curves", f"Risk over time, by {index}", draw, note, (4.6 * len(panels), 3.5))]

    def _admissions(self, index: str) -> list[Table | Figure]:
        sides = {
            side: rows["count"][self.published | rows.in_reach & (rows.died | (rows.followed == self.horizon))]
            for side, rows in self.sides(index, ADMISSION).items()
        }
        if not sides or not all(map(len, sides.values())):
            return []
        labels = [*map(str, range(_MOST_ADMISSIONS)), f"{_MOST_ADMISSIONS} or more"]
        tallies = {s: np.bincount(n.clip(upper=_MOST_ADMISSIONS), minlength=len(labels)) for s, n in sides.items()}
        counts = pd.DataFrame(tallies, labels)
        shares, p = counts / counts.sum(), [fisher_exact([row, counts.sum() - row]).pvalue for row in counts.to_numpy()]
        frame = pd.DataFrame({"admissions": labels, "p": p}, labels)
        frame[["frail", "not_frail"]], frame[["frail_share", "not_frail_share"]] = counts, shares
        shown = {"Admissions": "admissions", "Frail": "frail:count", "Share of the frail": "frail_share:percent"}
        shown |= {"Not frail": "not_frail:count", "Share of the rest": "not_frail_share:percent", "p": "p:p"}
        title = f"Admissions within {period(self.horizon)}, by {index}"
        who = "" if self.published else "Among those followed to the end or to death. "
        draw = partial(figures.grouped_bars, shares=shares, label="Admissions", starred=[value < 0.05 for value in p])
        return [
            Figure("admissions", title, draw, f"{who}*p < 0.05 by Fisher's exact test.", (6.4, 3.3)),
            Table("admissions", title, frame, shown, who, folded=True),
        ]

    def methods(self) -> str:
        measures, outcomes = set(self.ratios.measure), in_a_list([outcome_in_words(name) for name in self.outcomes])
        models = {
            "OR": "odds ratios by logistic regression",
            "HR": "hazard ratios by Cox models with Efron's method for ties",
            "IRR": "rate ratios by zero-inflated Poisson and negative binomial models",
        }
        sentences = [
            "For predictive validity, each person was followed from the day after their first index date for "
            f"{period(self.horizon)}, or until death, the end of cover or the end of the data, for {outcomes}.",
            "Overlapping claims and transfers counted as one admission." * (ADMISSION in self.outcomes),
            f"We estimated {in_a_list([words for measure, words in models.items() if measure in measures])}, "
            f"unadjusted and adjusted for {self.adjusted_for}.",
        ]
        if self.published:
            sentences.append("As in the source paper, only the hazard ratios allow for shorter follow-up.")
        else:
            anyone_left = any((rows.left & rows.in_reach).any() for rows in self.outcomes.values())
            sentences += [
                "Death was a competing risk: hazards were cause-specific, and those who died first never had the "
                "outcome." * (list(self.outcomes) != [DEATH]),
                "For odds ratios, those followed until their outcome was known were weighted by the inverse of their "
                "chance of staying." * anyone_left,
                "Rate models had a person-time offset, robust standard errors and a constant share of excess zeros."
                * ("IRR" in measures),
            ]
        return " ".join(filter(None, sentences))


def _ratio(model: Model, outcome: pd.DataFrame, terms: pd.DataFrame) -> Estimate:
    if outcome.empty:
        raise NotEstimableError("too few were followed to the end")
    if outcome.happened.sum() < MIN_EVENTS:
        raise NotEstimableError("too few events")
    if terms[_FRAIL].nunique() < 2:
        raise NotEstimableError("everyone is frail" if terms[_FRAIL].any() else "no one is frail")
    return model(outcome, terms).ratio(_FRAIL)
