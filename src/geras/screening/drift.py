"""How far new data are from those of the study, and whether the model can work on them at all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geras.errors import GerasError
from geras.report.findings import Section, Table, capital
from geras.studies.shared.frozen import Baseline, Frozen, shares_between, traits_of

_GONE_BELOW, _THIN_BELOW = 0.1, 0.5  # Of the number of a kind of feature that the study's people would have had.
_LEAST_EXPECTED, _LEAST_INFLUENCE = 30, 0.1
_SHIFTS = {0.25: "much", 0.1: "somewhat", 0: "little"}  # The usual reading of the population stability index.
_SHOWN = 10
_KINDS = {"diagnosis": "diagnoses", "level": "abnormal results", "value": "test results", "words": "n-grams"}


@dataclass(frozen=True)
class Drift:
    frozen: Frozen
    baseline: Baseline
    rows: pd.DataFrame
    holders: "pd.Series[int]"

    @cached_property
    def _features(self) -> pd.DataFrame:
        frame = pd.DataFrame(dict(self.baseline.features), ["then", "influence"], dtype=float).T
        kinds = [name.partition(": ")[0].removeprefix("affirmed ") for name in frame.index]
        frame = frame.assign(now=self.holders / len(self.rows), kind=[_KINDS.get(kind, f"{kind}s") for kind in kinds])
        spread = np.sqrt((frame.then * (1 - frame.then) + frame.now * (1 - frame.now)) / 2)
        return frame.assign(difference=((frame.now - frame.then) / spread.where(spread > 0)).fillna(0))

    @cached_property
    def _kinds(self) -> pd.DataFrame:
        kinds = self._features.groupby("kind")[["then", "now", "influence"]].sum()
        kinds = kinds.assign(influence=kinds.influence / (kinds.influence.sum() or 1), kept=kinds.now / kinds.then)
        return kinds.sort_values("influence", ascending=False, kind="stable").reset_index()

    @property
    def _thin(self) -> pd.DataFrame:
        return self._kinds[(self._kinds.then * len(self.rows) >= _LEAST_EXPECTED) & (self._kinds.kept < _THIN_BELOW)]

    def refuse_unfit_data(self) -> None:
        gone = self._thin[self._thin.kept < _GONE_BELOW]
        if gone.influence.sum() >= _LEAST_INFLUENCE:
            raise GerasError(
                "\n".join(["The model cannot work on these data.", *map(_in_words, gone.itertuples())])
                + "\nA file may be missing, or in another code system or language. `geras check` shows what was read."
            )

    @cached_property
    def stability(self) -> float:
        """The population stability index of the score, less what chance alone gives at these sizes."""
        now, then = shares_between(self.baseline.score_edges, self.rows.score), np.array(self.baseline.score_shares)
        now, then = now + 0.5 / len(self.rows), then + 0.5 / self.baseline.people
        by_chance = (len(now) - 1) * (1 / len(self.rows) + 1 / self.baseline.people)
        return max(0.0, float((now - then) @ np.log(now / then)) - by_chance)

    @property
    def _shift(self) -> str:
        shift = next(words for start, words in _SHIFTS.items() if self.stability >= start)
        return f"The scores have shifted {shift} since the study (population stability index {self.stability:.2f})."

    def cautions(self) -> list[str]:
        is_far = self.stability >= max(_SHIFTS) and len(self.rows) >= _LEAST_EXPECTED
        return [*map(_in_words, self._thin.itertuples()), *[f"{self._shift} Check the model with --labels."] * is_far]

    def section(self) -> Section:
        now, then = traits_of(self.rows), pd.DataFrame(dict(self.baseline.traits), ["mean", "sd"])
        now, then = now.align(then, "outer", axis=1, fill_value=0)
        difference = (now.mean() - then.loc["mean"]) / np.sqrt((now.var(ddof=0) + then.loc["sd"] ** 2) / 2)
        people = pd.DataFrame({"then": then.loc["mean"], "now": now.mean(), "difference": difference.fillna(0)})
        people = people.loc[sorted(people.index, key=lambda name: (name != "age", name != "female", name))]
        moved = self._features.loc[(self._features.difference.abs() * self._features.influence).nlargest(_SHOWN).index]
        lines = pd.concat(
            [
                people.assign(part="The people", what=people.index.map(capital)),
                moved.assign(part="The features whose change matters most", what=moved.index.map(self.frozen.in_words)),
            ]
        )
        shown: dict[str, Any] = {"": "what"}
        for heading, column in (("In the study", "then"), ("Now", "now")):
            shown[heading] = lambda row, column=column: format(row[column], ".1f" if row["what"] == "Age" else ".1%")
        of_kinds = {"": "kind", "Share of the score": "influence:percent", "In the study": "then:1", "Now": "now:1"}
        kinds = self._kinds.assign(kind=self._kinds.kind.map(capital))
        note = "A standardised difference beyond 0.1 is worth a look."
        return Section(
            "Drift from the study",
            [
                self._shift,
                Table("kinds", "The model's features, for each person", kinds, of_kinds),
                Table(
                    "drift", "Then and now", lines, shown | {"Standardised difference": "difference:+2"}, note, "part"
                ),
            ],
        )


def _in_words(kind: Any) -> str:
    return (
        f"People here have {kind.now:.2g} of the model's {kind.kind} each, and in the study had {kind.then:.2g}. "
        f"Those made {kind.influence:.0%} of the score."
    )
