"""What the chart review shows, or before it, what to expect of it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import counted
from geras.report import figures
from geras.report.findings import Figure, Section, Table, capital, cell
from geras.review.agreement import agreement
from geras.stats.chart_review import PapersLine, Reviewed, area_under
from geras.stats.discrimination import roc
from geras.stats.estimates import NotEstimableError, attempt
from geras.stats.prediction import is_large, log_odds
from geras.stats.regression import logistic
from geras.studies.shared.evaluation import agreement_table
from geras.studies.undiagnosed.charts import Sample, strata
from geras.studies.undiagnosed.settings import Undiagnosed

WAYS = {"no": "Unclear counted as no", "yes": "Unclear counted as yes"}
_ASSUMED_PREVALENCE, _TRIALS, _WORDS_A_MINUTE = 0.1, 15, 400
_NINE_IN_TEN = 0.9


@dataclass(frozen=True)
class Review:
    study: Undiagnosed
    name: str
    sample: Sample
    answers: pd.DataFrame
    load: pd.DataFrame

    @cached_property
    def _answered(self) -> pd.DataFrame:
        return self.sample.answered(self.answers)

    @property
    def main(self) -> pd.DataFrame:
        return self._answered[self._answered.stratum >= 0]

    @cached_property
    def reviewed(self) -> dict[str, Reviewed]:
        """With unclear counted each way; or nothing, until half of each stratum's charts have an answer."""
        charts, drawn = self.main, self.sample.charts.query("stratum >= 0")
        if (drawn.key.isin(charts.key).groupby(drawn.stratum).mean() < 0.5).any():
            return {}
        try:
            return {
                way: Reviewed(
                    self.sample.sizes,
                    charts.stratum.to_numpy(int),
                    charts.answer.replace("unclear", way).eq("yes").to_numpy(),
                    charts.score.to_numpy(float),
                    self.study.seed,
                )
                for way in WAYS
            }
        except NotEstimableError:
            return {}

    @cached_property
    def estimates(self) -> list[dict[str, Any]]:
        lines = []
        for way, found in self.reviewed.items():
            line = (
                {"unclear": way, "way": WAYS[way]}
                | attempt("number", found.number)
                | attempt("prevalence", found.prevalence)
                | attempt("auc", found.auc)
            )
            try:
                curve = self._line(found).roc(self.sample.scores)
                lines.append(line | {"papers_auc": area_under(curve), "papers_number": curve.cases[0]})
            except NotEstimableError as problem:
                lines.append(line | {"papers_auc": np.nan, "papers_auc_problem": str(problem)})
        return lines

    @staticmethod
    def _line(found: Reviewed) -> PapersLine:
        return PapersLine.of(found.score, found.has_it, found.labelled.weights)

    def describes(self, scores: Any) -> bool:
        """Whether the charts were drawn from these very scores."""
        return np.array_equal(self.sample.scores, np.sort(scores))

    def calibration(self, scores: Any) -> list[float]:
        """The intercept and slope that take a score's log-odds to those of having it, once they are known."""
        found = self.reviewed.get("no")
        if not (found and self.describes(scores) and is_large(found.labelled)):
            return []
        with suppress(NotEstimableError):
            fit = logistic(found.has_it, pd.DataFrame({"score": log_odds(found.score)}), found.labelled.weights)
            return fit.coefficients.tolist() if fit.coefficient("score").low > 0 else []
        return []

    def in_words(self) -> str:
        drawn = int((self.sample.charts.stratum >= 0).sum())
        if not self.estimates:
            return (
                f"Only chart review can show how well it finds undiagnosed {self.name}: {len(self.main):,} of "
                f"{drawn:,} charts have been reviewed."
            )
        no, yes = self.estimates
        words = (
            f"By a review of {counted(len(self.main), 'chart')}, {cell(no, 'number', 'count')} of the "
            f"{self.sample.whom} have {self.name}"
        )
        words += f", and the score ranks them with an AUC of {cell(no, 'auc', '2')}." if pd.notna(no["auc"]) else "."
        return words + f" If unclear charts count too, the number is {cell(yes, 'number', 'count')}." * bool(
            yes["number"] != no["number"]
        )

    def cautions(self) -> list[str]:
        found, drawn = [], int((self.sample.charts.stratum >= 0).sum())
        if self.answers.simulated.any():
            found.append(
                "The reviewers are simulated: their answers come from the simulator's truth, with errors added."
            )
        if self.estimates and len(self.main) < drawn:
            found.append(
                f"{len(self.main):,} of {drawn:,} charts have an answer. The estimates hold only if none was skipped "
                "for what it showed."
            )
        if self.study.review_round > 1 and not self.estimates:
            found.append('An earlier round keeps its answers. For its estimates, lower "review_round" again.')
        if still_open := int(self._answered.is_open.sum()):
            found.append(
                f"The reviewers differ on {counted(still_open, 'chart')} not yet adjudicated, counted as unclear."
            )
        return found

    def results(self) -> dict[str, Any]:
        return {
            "charts": int((self.sample.charts.stratum >= 0).sum()),
            "reviewed": len(self.main),
            "simulated": bool(self.answers.simulated.any()),
            "estimates": self.estimates,
            "thresholds": self.thresholds().to_dict("records"),
            "agreement": self._agreement(),
        }

    def section(self) -> Section:
        parts: list[str | Table | Figure] = [
            self.in_words()
            + " Reviewers see no score, stratum or case status. Open the charts with: geras review FOLDER",
            self._strata(),
        ]
        if lines := self._agreement():
            parts.append(agreement_table(lines, "Charts", group="charts"))
        return Section("Chart review", [*parts, *(self._accuracy() if self.estimates else [self._expected()])])

    def _strata(self) -> Table:
        sample, charts = self.sample, self.main
        frame = pd.DataFrame(
            {
                "from_score": sample.starts,
                "people": sample.sizes,
                "drawn": sample.charts.stratum.value_counts().reindex(range(len(sample.starts)), fill_value=0),
            }
        )
        for answer in ("yes", "unclear", "no"):
            frame[answer] = np.bincount(charts.stratum[charts.answer == answer].to_numpy(int), minlength=len(frame))
        answered = frame[["yes", "unclear", "no"]].sum(axis=1).replace(0, np.nan)
        frame = frame.assign(rate=frame.yes / answered, rate_with_unclear=(frame.yes + frame.unclear) / answered)
        shown = {"Scores from": "from_score:3", "People": "people:count", "Charts drawn": "drawn:count"}
        if len(charts):
            shown |= {capital(answer): f"{answer}:count" for answer in ("yes", "unclear", "no")}
            shown |= {"Rate": "rate:percent", "Rate with the unclear": "rate_with_unclear:percent"}
        return Table(
            "strata",
            "The charts, by stratum of score",
            frame,
            shown,
            "The sample is frozen: running again draws no other.",
        )

    def _agreement(self) -> list[dict[str, Any]]:
        pilot = self.sample.charts[self.sample.charts.stratum < 0]
        in_pilot = self.answers.key.isin(pilot.key)
        lines = [{"charts": "The pilot"} | line for line in agreement(self.answers[in_pilot])]
        verdicts, by_codes = self._answered[self._answered.stratum < 0], pilot.is_case.map({True: "yes", False: "no"})
        for way, words in WAYS.items() if (verdicts.answer == "unclear").any() else [("no", "")]:
            sides = [
                verdicts.assign(
                    reviewer="the reviewers" + f" ({words.lower()})" * bool(words),
                    answer=verdicts.answer.replace("unclear", way),
                ),
                pilot.assign(reviewer="the codes", answer=by_codes),
            ]
            lines += [{"charts": "The pilot"} | line for line in agreement(pd.concat(sides))]
        return lines + [{"charts": "The sample"} | line for line in agreement(self.answers[~in_pilot])]

    def thresholds(self) -> pd.DataFrame:
        sizes = self.sample.sizes
        return pd.DataFrame(
            {
                "way": WAYS[way],
                "from_score": self.sample.starts[stratum],
                "flagged": sizes[stratum:].sum() / sizes.sum(),
            }
            | attempt("sensitivity", found.sensitivity, stratum)
            | attempt("specificity", found.specificity, stratum)
            | attempt("ppv", found.ppv, stratum)
            for way, found in self.reviewed.items()
            for stratum in range(1, len(sizes))
            if sizes[stratum]
        )

    def _accuracy(self) -> list[Table | Figure]:
        shown = {
            "": "way",
            "Undiagnosed people who have it": "number:count",
            "Prevalence": "prevalence:percent",
            "AUC": "auc:3",
        }
        shown |= {"The paper's line: people": "papers_number:count", "The paper's line: AUC": "papers_auc:3"}
        note = (
            "Each chart is weighted by the people of its stratum, and intervals come from beta draws in each. The "
            "paper's line forces the rate to zero at a score of zero, where most people are, which can flatter the AUC."
        )
        parts: list[Table | Figure] = [
            Table("detection", f"Undiagnosed {self.name}", pd.DataFrame(self.estimates), shown, note)
        ]
        if len(thresholds := self.thresholds()):
            shown = {"Flag from": "from_score:3", "Flagged": "flagged:percent", "Sensitivity": "sensitivity:percent"}
            shown |= {"Specificity": "specificity:percent", "PPV": "ppv:percent"}
            parts.append(Table("detection_thresholds", "Accuracy against the charts", thresholds, shown, group="way"))
        usable = [line for line in self.estimates if pd.notna(line["auc"])]
        curves = {
            f"Weighted, unclear as {e['unclear']} ({e['auc']:.2f})": roc(
                self.reviewed[e["unclear"]].labelled, self.reviewed[e["unclear"]].score
            )
            for e in usable
        }
        lines = {
            e["unclear"]: self._line(self.reviewed[e["unclear"]]) for e in self.estimates if pd.notna(e["papers_auc"])
        }
        papers = {way: line.roc(self.sample.scores) for way, line in lines.items()}
        curves |= {
            f"The paper's line, unclear as {way} ({area_under(curve):.2f})": curve.join(_three_points(curve).aim)
            for way, curve in papers.items()
        }
        if curves:
            parts.append(
                Figure(
                    "detection_roc",
                    "ROC curves against the charts",
                    partial(figures.roc_curves, curves=curves),
                    "The dots are the three thresholds of the paper's line." * bool(papers),
                    inches=(5.2, 4.4),
                )
            )
        if lines:
            panels = {WAYS[way]: (line.bins, line.slope) for way, line in lines.items()}
            regressions = pd.DataFrame({"way": WAYS[way]} | line.regression() for way, line in lines.items())
            shown = {
                "": "way",
                "Intercept": "intercept:3",
                "Its p": "intercept_p:p",
                "Slope": "slope:3",
                "p": "slope_p:p",
                "Slope through the origin": "origin_slope:3",
            }
            points = pd.concat(_three_points(curve).assign(way=WAYS[way]) for way, curve in papers.items())
            at_points = {
                "": "aim",
                "Threshold": "threshold:3",
                "Sensitivity": "sensitivity:3",
                "Specificity": "specificity:3",
            }
            parts += [
                Figure(
                    "papers_line",
                    "The paper's line: rates in bins of 0.1",
                    partial(figures.rates_and_lines, panels=panels),
                    inches=(8.4, 3.3),
                ),
                Table(
                    "papers_line",
                    "The paper's line: regression of rate on score",
                    regressions,
                    shown,
                    "A small p for the intercept says that the line should not pass through the origin.",
                ),
                Table("papers_thresholds", "The paper's line: three thresholds", points, at_points, group="way"),
            ]
        return parts

    def _expected(self) -> Table:
        """By simulation, with a rate in proportion to the score, above a floor of a third of the prevalence."""
        study, scores = self.study, self.sample.scores
        prevalence, random = study.prevalence or _ASSUMED_PREVALENCE, np.random.default_rng(study.seed)
        rates, lines = np.minimum(0.95, prevalence * (1 + 2 * scores / scores.mean()) / 3), []
        for charts in (study.charts // 2, study.charts, 2 * study.charts, 4 * study.charts):
            starts, places, wanted = strata(scores, charts, study.is_published)
            sizes, widths = np.bincount(places, minlength=len(starts)), []
            top = int(np.abs(np.cumsum(sizes[::-1])[::-1] / sizes.sum() - 0.1).argmin())
            for _ in range(_TRIALS):
                drawn = np.concatenate(
                    [random.choice(np.flatnonzero(places == s), n, replace=False) for s, n in enumerate(wanted)]
                )
                found = Reviewed(sizes, places[drawn], random.random(len(drawn)) < rates[drawn], scores[drawn])
                tried = attempt("prevalence", found.prevalence) | attempt("sensitivity", found.sensitivity, top)
                widths.append(
                    {name: (tried[f"{name}_high"] - tried[f"{name}_low"]) / 2 for name in ("prevalence", "sensitivity")}
                )
            notes, words = self.load.mean() * wanted.sum()
            lines.append(
                {"charts": wanted.sum(), "notes": notes, "hours": words / _WORDS_A_MINUTE / 60}
                | pd.DataFrame(widths).median().to_dict()
            )
        shown = {"Charts": "charts:count", "Notes": "notes:count", "Hours for each reviewer": "hours:1"}
        shown |= {
            "Prevalence, give or take": "prevalence:percent",
            "Sensitivity of the top tenth, give or take": "sensitivity:percent",
        }
        note = (
            f'Half the width of the 95% interval, if {prevalence:.0%} of the undiagnosed have it ("prevalence") and '
            f"the rate rises with the score. Hours are for skimming {_WORDS_A_MINUTE} words a minute. To change the "
            'number, set "charts" and raise "review_round".'
        )
        return Table(
            "expected", "What to expect of a review", pd.DataFrame(lines).drop_duplicates("charts"), shown, note
        )


def _three_points(curve: pd.DataFrame) -> pd.DataFrame:
    gaps = {
        "Sensitive": curve.sensitivity - _NINE_IN_TEN,
        "Balanced": curve.sensitivity - curve.specificity,
        "Specific": curve.specificity - _NINE_IN_TEN,
    }
    return curve.loc[[gap.abs().idxmin() for gap in gaps.values()]].assign(aim=list(gaps)).drop(columns="cases")
