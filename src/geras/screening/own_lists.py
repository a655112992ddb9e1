"""The user's own lists of people: last month's, the results of assessments, and those to leave out."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from geras.cohorts.cohort import everyone
from geras.cohorts.conditions import Condition
from geras.errors import GerasError, counted
from geras.records.sql import among
from geras.records.tables import Records
from geras.screening.choices import Choices
from geras.screening.selection import BELOW, SAMPLED, SELECTED
from geras.sources import keyed, spellings
from geras.sources.keyed import Keyed
from geras.sources.pieces import respelt

REST_DAYS = 365  # Those who have been assessed stay off the list this long.


@dataclass(frozen=True)
class OwnLists:
    choices: Choices
    records: Records
    condition: Condition
    day: date

    @cached_property
    def previous(self) -> pd.DataFrame | None:
        """With `status`, `score` and `stands_for`, though a table of people alone will serve."""
        if self.choices.previous is None:
            return None
        columns = {
            "status": keyed.word,
            "score": keyed.number(),
            "stands_for": keyed.number(1),
            "condition": keyed.word,
            "kept_off": keyed.number(0),
        }
        table = self._read(self.choices.previous, "previous", columns | {"as_of": keyed.text}, tells=False)
        rows = self._rows(table).reindex(columns=["person_id", *columns, "as_of"]).drop_duplicates("person_id")
        if not rows.condition.dropna().eq(self.condition.name.lower()).all():
            raise GerasError(f"{table.name} is a list for another condition than {self.condition.name}.")
        if (pd.to_datetime(rows.as_of, format="ISO8601", errors="coerce") > pd.Timestamp(self.day)).any():
            raise GerasError(f"{table.name} is as of a later day than {self.day}, so it is not the previous list.")
        status = rows.status.astype(object).fillna("").astype(str)
        was_listed = (status != BELOW) & ~status.str.match("left out:|too little data:")
        if len(rows) and not was_listed.any():
            raise GerasError(f"{table.name} has only people who were not listed. Give the list itself.")
        return rows.assign(status=status.where(status == SAMPLED, SELECTED)).fillna({"stands_for": 1})[was_listed]

    @cached_property
    def _assessed_before(self) -> "pd.Series[pd.Timestamp]":
        rows = pd.DataFrame({"person_id": [], "assessed": pd.to_datetime([])})
        expected = 0 if self.previous is None else int(max(self.previous.kept_off.dropna(), default=0))
        if self.choices.previous_others is not None or expected:
            given = self.choices.previous_others or self.choices.previous  # From Python, the list may have everyone.
            others = self._read(given, "others", {"assessed": keyed.day_if_any}, tells=False)
            rows = self._rows(others, "assessed IS NOT NULL") if "assessed" in others.columns else rows
        if len(rows) < expected:
            raise GerasError(
                f"The previous list kept off {counted(expected, 'person', 'people')} who had a result, but "
                f"{len(rows):,} can be found: its _others file is missing or cut short.\nPut that file back beside "
                "the list. To let them be listed again, delete the list's column kept_off."
            )
        return rows.set_index("person_id").assessed

    @cached_property
    def results(self) -> "pd.Series[bool] | None":
        """By person, less those of earlier months. One that is neither yes nor no, such as "declined", is unknown."""
        if self.choices.results is None:
            return None
        table = self._read(self.choices.results, "results", dict.fromkeys(("result", "label"), keyed.text))
        if not (column := next((name for name in ("result", "label") if name in table.columns), None)):
            raise GerasError(f'{table.name} has no column "result", of yes or no. Leave it blank until it is known.')
        rows = self._rows(table, f"{column} IS NOT NULL")
        meant = {
            word: {"yes": True, "no": False}.get(spellings.meaning("answer", word, {}) or "")
            for word in rows[column].unique()
        }
        rows = rows.assign(result=rows[column].map(meant).astype("boolean")).sort_values("result")
        if (rows.groupby("person_id").result.nunique() > 1).any():
            raise GerasError(f"{table.name} gives someone both yes and no. Keep one.")
        found = rows.drop_duplicates("person_id").set_index("person_id").result
        if self.previous is not None:
            found = found[~found.index.isin(self._assessed_before.index) | found.index.isin(self.previous.person_id)]
        if others := int(found.isna().sum()):
            self.records.remarks.append(
                f"{counted(others, 'result')} in {table.name}, neither yes nor no, had no part in the yield."
            )
        return found

    @cached_property
    def assessed(self) -> "pd.Series[pd.Timestamp]":
        """For those of earlier lists who have a result, the day of the list that first left them out."""
        fresh = [] if self.results is None or self.previous is None else self.results.index
        days = [self._assessed_before, pd.Series(pd.Timestamp(self.day), fresh, "M8[s]")]
        found = pd.concat([some for some in days if len(some)] or days[:1]).groupby(level=0).max().rename("assessed")
        return found[found > pd.Timestamp(self.day) - pd.Timedelta(days=REST_DAYS)]

    def exclusions(self) -> dict[str, str]:
        """Each reason for leaving people out, with its SQL."""
        rules = {}
        if self.choices.only is not None:
            table = self._read(self.choices.only, "screen-only", {})
            rules[f"not in {table.name}"] = f"NOT {among(table.relation)}"
        for table in (self._read(given, "leave-out", {}) for given in self.choices.leave_out):
            reason = f"listed in {table.name}"
            rules[reason] = " OR ".join(filter(None, [rules.get(reason), among(table.relation)]))
        if len(self.assessed):
            people = self.records.engine.attach(pa.table({"person_id": pa.array(self.assessed.index.tolist())}))
            rules["has a result from the last year"] = among(people)
        return rules

    @cached_property
    def _known(self) -> str:
        return self.records.engine.table(everyone(self.records))

    def _read(self, given: Any, role: str, columns: dict[str, keyed.Column], tells: bool = True) -> Keyed:
        """People do leave the data, but a slip in spelling must not pass for that."""
        records, engine = self.records, self.records.engine
        table = keyed.read_keyed(given, role, records, columns, date_format=self.choices.date_format, may_be_empty=True)
        listed = engine.table(f"SELECT DISTINCT person_id FROM {table.relation}")
        if strangers := engine.count(f"{listed} WHERE NOT {among(self._known)}"):
            if respelt(engine, listed, self._known) or 10 <= strangers == engine.count(listed):
                raise GerasError(
                    f"{table.name} writes identifiers differently from the data.\nWrite them the same way in both: "
                    "look for leading zeros, letter case and a final .0."
                )
            records.remarks += [f"{strangers:,} of the people in {table.name} are not in the data."] * tells
        return table

    def _rows(self, table: Keyed, condition: str = "TRUE") -> pd.DataFrame:
        return self.records.engine.pandas(f"SELECT * FROM {table.relation} WHERE {condition}")
