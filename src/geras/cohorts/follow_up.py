"""What became of a cohort, from the day after each index date until death, the end of cover or the horizon."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from geras.cohorts import episodes
from geras.cohorts.cohort import Cohort, shown_span
from geras.errors import GerasError
from geras.instruments.patterns import CodeLists
from geras.records.sql import among, days_from, literal
from geras.records.windows import ALLOWED_GAP_DAYS, MAX_WINDOW_DAYS
from geras.sources.keyed import Keyed

DEATH, ADMISSION, FRACTURE, NURSING_HOME = "death", "admission", "fracture", "nursing_home"
RECORDED = (DEATH, ADMISSION, FRACTURE, NURSING_HOME)
REPEATING = (ADMISSION, FRACTURE)


@dataclass(frozen=True)
class FollowUp:
    """`own` is the user's table of `person_id`, `date` and `outcome`. An outcome in it replaces the records'."""

    cohort: Cohort
    horizon: int
    own: Keyed | None = None

    def names(self) -> list[str]:
        """The outcomes that these data can show."""
        records = self.cohort.records
        recorded = {
            DEATH: records.engine.any(f"{records.relations['people']} WHERE death_date IS NOT NULL"),
            ADMISSION: "inpatient" in records.settings,
            FRACTURE: records.engine.any(f"({episodes.fractures(records)})"),
            NURSING_HOME: "nursing" in records.settings,
        }
        own = self._own_names()
        return [name for name in RECORDED if recorded[name] or name in own] + sorted(set(own) - set(RECORDED))

    def within_reach(self) -> Cohort:
        """Those whose index date leaves room for the horizon, and who were followed at all."""
        reach = self.cohort.records.reach
        assert reach
        too_late = f"too near the end of the data ({reach[1]}) to be followed for {self.horizon:,} days"
        cohort = self.cohort.without(too_late, among(f"{self._exits} WHERE NOT in_reach", "row"))
        return cohort.without("not followed after the index date", among(f"{self._exits} WHERE followed <= 0", "row"))

    def outcome(
        self, name: str, times: int = 1, or_death: bool = False, having: CodeLists | None = None
    ) -> pd.DataFrame:
        """For each `row` at risk: whether it `happened` this many `times`, after how many `days`, and its `count`.

        Where it did not happen, `days` is the whole time `followed`, and the person `died_first`, or `left` before
        the horizon, or neither. `in_reach` says that the data go on to the horizon.
        """
        records, exits = self.cohort.records, self._exits
        dates = records.engine.table(self._dates(name, having))
        self._refuse_to_outrun(name, dates)
        later = f"""
            SELECT x."row", {days_from("x.index_date", "e.date")} AS day,
                row_number() OVER (PARTITION BY x."row" ORDER BY e.date) AS nth
            FROM {dates} e JOIN {exits} x ON x.person_id = e.person_id
                AND {days_from("x.index_date", "e.date")} BETWEEN 1 AND x.followed"""
        at_risk = "followed > 0"
        if name not in (DEATH, *REPEATING):  # A state, which no one can enter who is in it already.
            days = episodes.NURSING_CLEAR_DAYS if name not in self._own_names() else MAX_WINDOW_DAYS
            before = f"e.person_id = x.person_id AND e.date BETWEEN x.index_date - {days} AND x.index_date"
            at_risk += f' AND "row" NOT IN (SELECT x."row" FROM {dates} e JOIN {exits} x ON {before})'
        found = records.engine.pandas(f"""
            SELECT "row", any_value(followed) AS followed, any_value(died) AS died, any_value(in_reach) AS in_reach,
                count(day) AS count, min(CASE WHEN nth = {times} THEN day END) AS day
            FROM {exits} LEFT JOIN ({later}) USING ("row") WHERE {at_risk} GROUP BY "row" ORDER BY "row"
        """).set_index("row")
        happened = found.day.notna() | (found.died & or_death)
        return (
            found[["followed", "died", "in_reach", "count"]]
            .astype({"followed": int, "count": int})
            .assign(
                happened=happened,
                days=found.day.fillna(found.followed).astype(int),
                died_first=found.died & ~happened,
                left=(~happened & ~found.died & (found.followed < self.horizon)).astype(bool),
            )
        )

    def _refuse_to_outrun(self, name: str, dates: str) -> None:
        """Follow-up past the last record would count as time free of the outcome."""
        records = self.cohort.records
        assert records.reach
        if shown := shown_span(records):
            last = max(shown[1], records.engine.value(f"SELECT max(date) FROM {dates}") or shown[1])
            if (records.reach[1] - last).days > ALLOWED_GAP_DAYS:
                raise GerasError(
                    f'"data_end" is {records.reach[1]}, but nothing shows {name} after {last}. Give an earlier day.'
                )

    def _own_names(self) -> Collection[str]:
        if not self.own:
            return ()
        return [
            name for (name,) in self.cohort.records.engine.rows(f"SELECT DISTINCT outcome FROM {self.own.relation}")
        ]

    def _dates(self, name: str, having: CodeLists | None = None) -> str:
        records = self.cohort.records
        if self.own and name in self._own_names():
            return f"SELECT person_id, date FROM {self.own.relation} WHERE outcome = {literal(name)}"
        if name == DEATH:
            return f"SELECT person_id, death_date AS date FROM {records.relations['people']}"
        if name == ADMISSION:
            return episodes.admissions(records, having)
        return {FRACTURE: episodes.fractures, NURSING_HOME: episodes.nursing_claims}[name](records)

    @cached_property
    def _exits(self) -> str:
        """Cover is often ended from the start of the month of death, so a death just after it still counts."""
        records = self.cohort.records
        assert records.reach
        last = f"least(index_date + {self.horizon}, {literal(records.reach[1])})"
        covered = f"coalesce(cover_end, {last})"
        died = f"coalesce(death <= {last} AND death - {ALLOWED_GAP_DAYS} <= {covered}, FALSE)"
        deaths = f"SELECT person_id, min(date) AS death FROM ({self._dates(DEATH)}) GROUP BY person_id"
        return records.engine.table(f"""
            SELECT "row", person_id, index_date, {died} AS died, {last} = index_date + {self.horizon} AS in_reach,
                {days_from("index_date", f"CASE WHEN {died} THEN death ELSE least({last}, {covered}) END")} AS followed
            FROM {self.cohort.relation} LEFT JOIN ({deaths}) USING (person_id)""")
