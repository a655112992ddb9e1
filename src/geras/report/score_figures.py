"""The numbers behind the score report. All counting is done in the engine, so any number of people will do."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from geras.instruments.definition import Definition
from geras.instruments.explanation import Explanation, explain
from geras.instruments.scorer import Scores
from geras.records.sql import first_that_holds, is_in, literal, quoted
from geras.records.windows import ages
from geras.report.charts import round_step
from geras.stats.agreement import cohen_kappa, spearman

AGE_GROUPS = {"under 65": 65, "65 to 74": 75, "75 to 84": 85, "85 or over": 999}  # Each below this age.
FRAILEST = 10
_BINS = 28


@dataclass(frozen=True)
class Distribution:
    definition: Definition
    scored: int
    frail: int | None
    quartiles: list[float]
    step: float
    discrete: bool  # Whether each bin is one value.
    bins: dict[int, Counter[str]]  # By multiple of the step, and then by band.
    bands: Counter[str]
    groups: dict[tuple[str, str], Counter[str]]  # Bands, by sex and age group.


@dataclass(frozen=True)
class Agreement:
    people: int
    correlation: float | None
    kappa: float | None


@dataclass(frozen=True)
class RaceChange:
    race: str
    people: int
    frail_with: int | None
    frail_without: int
    become_frail: int
    cease_to_be: int


class Figures:
    def __init__(self, scores: Scores) -> None:
        self._scores, self._engine = scores, scores.records.engine
        people = scores.records.relations.get("people")
        about = f"{ages('p', 's.index_date')['age']} AS _age, p.sex AS _sex, p.race AS _race"
        self._rows = self._engine.view(
            f"SELECT s.*, {about} FROM {scores.relation} s LEFT JOIN {people} p USING (person_id)"
            if people
            else f"SELECT *, 0 + NULL AS _age, NULL AS _sex, NULL AS _race FROM {scores.relation}"
        )
        self.scored = [d for d in scores.definitions if scores.kinds(d.name)["missing"] < scores.rows]

    def distribution(self, definition: Definition) -> Distribution:
        value = quoted(definition.name)
        band = quoted(f"{definition.name}_band") if definition.bands else "''"
        rows = f"{self._rows} WHERE {value} IS NOT NULL"
        steps = f"{value} * {literal(definition.divisor)}"
        low, high, quartiles, is_whole = self._engine.rows(
            f"SELECT min({value}), max({value}), quantile_cont({value}, [0.25, 0.5, 0.75]), "
            f"bool_and(abs({steps} - round({steps})) < 1e-6) FROM {rows}"
        )[0]
        unit = 1 / definition.divisor
        discrete = is_whole and (high - low) / unit <= 1.5 * _BINS
        step = unit if discrete else round_step((high - low) / _BINS)
        age_group = first_that_holds(((f"_age < {below}", literal(name)) for name, below in AGE_GROUPS.items()))
        bins: dict[int, Counter[str]] = defaultdict(Counter)
        groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for place, name, sex, group, people in self._engine.rows(
            f"SELECT CAST(floor({value} / {literal(step)} + 1e-6) AS BIGINT), {band}, _sex, {age_group}, count(*) "
            f"FROM {rows} GROUP BY ALL"
        ):
            bins[place][name] += people
            if definition.bands and (sex or group):
                groups[sex or "sex unknown", group or "age unknown"][name] += people
        bands = sum(bins.values(), Counter[str]())
        frail = sum(bands[name] for name in definition.frail_bands) if definition.frail_from else None
        order = [*AGE_GROUPS, "age unknown"]
        in_order = dict(sorted(groups.items(), key=lambda item: (item[0][0], order.index(item[0][1]))))
        return Distribution(definition, bands.total(), frail, quartiles, step, discrete, dict(bins), bands, in_order)

    def agreement(self) -> dict[tuple[str, str], Agreement]:
        """For each pair of instruments, among the people who have both scores."""
        found = {}
        for pair in combinations(self.scored, 2):
            first, second = (quoted(definition.name) for definition in pair)
            both = f"{self._scores.relation} WHERE {first} IS NOT NULL AND {second} IS NOT NULL"
            pairs = self._engine.arrow(f"SELECT {first}, {second}, count(*) FROM {both} GROUP BY 1, 2 ORDER BY 1, 2")
            columns = [column.to_numpy() for column in pairs.columns]
            kappa = None
            if all(definition.frail_from for definition in pair):
                calls = self._engine.rows(
                    f"SELECT {', '.join(map(_is_frail, pair))}, count(*) FROM {both} GROUP BY 1, 2"
                )
                counts = {(a, b): people for a, b, people in calls}
                kappa = cohen_kappa([[counts.get((a, b), 0) for b in (False, True)] for a in (False, True)])
            found[pair[0].name, pair[1].name] = Agreement(int(columns[2].sum()), spearman(*columns), kappa)
        return found

    def race_changes(self) -> list[RaceChange]:
        """Who changes band when Segal's indicator leaves race out."""
        if not {"segal", "segal_race_free"} <= {definition.name for definition in self._scores.definitions}:
            return []
        found = self._engine.rows(f"""
            SELECT coalesce(_race, 'unknown'), count(*), sum(CAST(was AS INTEGER)), count(*) FILTER (WHERE now),
                count(*) FILTER (WHERE now AND NOT was), count(*) FILTER (WHERE was AND NOT now)
            FROM (SELECT _race, segal_band = 'frail' AS was, segal_race_free_band = 'frail' AS now FROM {self._rows})
            WHERE now IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1""")
        return [RaceChange(*row) for row in found]

    @property
    def ranking(self) -> list[Definition]:
        """The instruments by which people are ranked: those of frailty, with Segal's counted once."""
        names = {definition.name for definition in self.scored}
        frailty = [d for d in self.scored if d.frail_from and not (d.name == "segal" and "segal_race_free" in names)]
        return frailty or self.scored

    def frailest(self) -> list[list[Explanation]]:
        """Those whom most instruments call frail, and then those with the highest mean percentile."""
        if not self.scored:
            return []
        calls = " + ".join(f"coalesce(CAST({_is_frail(d)} AS INTEGER), 0)" for d in self.ranking)
        values = [quoted(definition.name) for definition in self.ranking]
        percentiles = (
            f"CASE WHEN {value} IS NOT NULL THEN cume_dist() OVER (PARTITION BY {value} IS NULL ORDER BY {value}) END"
            for value in values
        )
        known = " + ".join(f"CAST({value} IS NOT NULL AS INTEGER)" for value in values)
        mean = f"({' + '.join(f'coalesce({percentile}, 0)' for percentile in percentiles)}) / ({known})"
        scores, order = self._scores, "ORDER BY _calls DESC, _mean DESC, person_id, index_date"
        ranked = self._engine.table(f"""
            SELECT * FROM (
                SELECT person_id, index_date, {calls} AS _calls, {mean} AS _mean
                FROM {scores.relation} WHERE coalesce({", ".join(values)}) IS NOT NULL
            ) {order} LIMIT {FRAILEST}""")
        people = f"SELECT person_id, index_date FROM {ranked}"
        explanations = explain(scores.records, self.scored, scores.index_dates, people)
        keys = self._engine.rows(f"{people} {order}")
        return [[e for e in explanations if (e.person_id, e.index_date) == key] for key in keys]


def _is_frail(definition: Definition) -> str:
    return is_in(quoted(f"{definition.name}_band"), definition.frail_bands)
