"""People on their index dates, with a count at each exclusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from geras.errors import GerasError, counted
from geras.instruments.definition import Definition, built_in, with_window
from geras.instruments.scorer import Scorer
from geras.records.sql import all_of, among, literal, negated, quoted, select_list
from geras.records.systems import DIAGNOSES
from geras.records.tables import COLUMNS, Records
from geras.records.windows import (
    ALLOWED_GAP_DAYS,
    NO_BEGINNING,
    NO_END,
    IndexDates,
    Window,
    ages,
    beside_events,
    is_covered,
    is_current_cover,
    span_of,
    unbroken_cover,
)
from geras.sources.keyed import Keyed

EVE = "(index_date - 1)"  # The last day that predictors may see.
FOR_EVER = 100_000  # Days.
COVARIATE = "covariate: "  # How the user's own columns begin.
_DAYS_TO_SHOW_A_SPAN = 12


@dataclass(frozen=True)
class Stage:
    """A start, or a reason for leaving rows out, with what remains after it."""

    words: str
    rows: int
    people: int


@dataclass(frozen=True)
class Cohort:
    """`relation` has `row`, a number that each person and index date keeps throughout; `person_id`, `index_date`,
    `age`, `exact_age`, `sex`, `race`, `site`, `death_date`, `cover_start`, `cover_end`; and whatever was joined.
    """

    records: Records
    relation: str
    flow: tuple[Stage, ...]
    left_out: tuple[str, ...] = ()  # Queries of `person_id`, `index_date`, `age`, `sex`, `race`, `site` and `reason`.

    @classmethod
    def of(cls, records: Records, rows: str, words: str) -> "Cohort":
        """`rows` is a query of `person_id`, `index_date` and any other columns."""
        engine = records.engine
        no_one = {c: f"CAST(NULL AS {kind})" for c, kind in {"person_id": records.id_type, **COLUMNS["people"]}.items()}
        people = records.relations.get("people") or f"(SELECT {select_list(no_one)})"
        columns = ages("p", "index_date") | {name: f"p.{name}" for name in ("sex", "race", "site", "death_date")}
        joins = f"LEFT JOIN {people} p ON p.person_id = r.person_id"
        if "coverage" in records.relations:
            cover = unbroken_cover(engine, records.relations["coverage"])
            joins += f" LEFT JOIN {cover} c ON c.person_id = r.person_id AND {is_current_cover(EVE)}"
        for name in ("cover_start", "cover_end"):
            columns[name] = name if "coverage" in records.relations else "CAST(NULL AS DATE)"
        # Ordered as text, so that the folds are the same whether a file holds its identifiers as text or as numbers.
        columns["row"] = "row_number() OVER (ORDER BY CAST(r.person_id AS VARCHAR), index_date)"
        relation = engine.table(f"SELECT r.*, {select_list(columns)} FROM ({rows}) r {joins}")
        return cls(records, relation, ())._counted(words)

    def without(self, reason: str, condition: str) -> "Cohort":
        """The rows for which the condition does not hold. None remaining is an error."""
        engine, leaves = self.records.engine, f"coalesce({condition}, FALSE)"
        if not engine.any(f"{self.relation} WHERE {leaves}"):
            return self
        gone = f"SELECT person_id, index_date, age, sex, race, site, {literal(reason)} AS reason FROM {self.relation}"
        kept = engine.table(f"SELECT * FROM {self.relation} WHERE NOT {leaves}")
        gone += f' ANTI JOIN {kept} USING ("row")'
        return replace(self, relation=kept, left_out=(*self.left_out, gone))._counted(reason)

    def _counted(self, words: str) -> "Cohort":
        counts = self.records.engine.rows(f"SELECT count(*), count(DISTINCT person_id) FROM {self.relation}")[0]
        cohort = replace(self, flow=(*self.flow, Stage(words, *counts)))
        if not counts[0]:
            raise cohort.error("The cohort is empty.")
        return cohort

    def error(self, problem: str, remedy: str = "") -> GerasError:
        """A reason to stop, with the counts that led to it."""
        lines = [f"{self.flow[0].rows:>9,}  {self.flow[0].words}"]
        lines += [f"{b.rows - a.rows:>9,}  {b.words}" for a, b in zip(self.flow, self.flow[1:], strict=False)]
        lines += [f"{self.flow[-1].rows:>9,}  remain"] * (len(self.flow) > 1)
        return GerasError("\n".join(filter(None, [problem, *lines, remedy])))

    def joined(self, other: str, columns: Mapping[str, str], on: str = 'o."row" = c."row"') -> "Cohort":
        """With columns worked out from at most one row of another relation, which is called `o`."""
        query = f"SELECT c.*, {select_list(columns)} FROM {self.relation} c LEFT JOIN {other} o ON {on}"
        return replace(self, relation=self.records.engine.table(query))

    def with_columns(self, columns: Mapping[str, str]) -> "Cohort":
        return replace(
            self, relation=self.records.engine.table(f"SELECT *, {select_list(columns)} FROM {self.relation}")
        )

    def with_a_record(self, days: int, or_notes: bool, reason: str) -> "Cohort":
        """Those with an event in the days before the index date, or with any `notes`."""
        seen = among(f'(SELECT c."row" FROM {self.before_index(self.records.relations["events"], days)})', "row")
        return self.without(reason, f"NOT {seen}" + " AND notes = 0" * or_notes)

    def alive_and_seen(self, window_days: int, min_age: int | None, whole_window: bool = True) -> "Cohort":
        """Those of known age and sex, alive after the index date, whose records are complete for the days before.

        Without `whole_window`, the data may begin inside those days.
        """
        records, window, span = self.records, Window(window_days), span_of(self.records)
        assert span
        cohort = self.without("died by the index date", "death_date <= index_date")
        cohort = cohort.without("age unknown", "age IS NULL").without("sex unknown", "sex IS NULL")
        if min_age:
            cohort = cohort.without(f"under {min_age}", f"age < {min_age}")
        days = f"the {window_days:,} days before the index date"
        cohort = cohort.without(
            f"too near the start of the data ({span.first})",
            span.begins_inside(window if whole_window else Window(1), EVE),
        )
        cohort = cohort.without(f"after the end of the data ({span.last})", span.ends_inside(EVE))
        if "coverage" in records.relations:
            cohort = cohort.without(f"not covered for {days}", negated(is_covered(window, EVE)))
        return cohort

    @property
    def is_ours(self) -> str:
        """The condition that the `row` of another relation is one of these."""
        return among(self.relation, "row")

    def first_of_each(self) -> str:
        """The condition for a person's earliest row."""
        return f'"row" IN (SELECT min("row") FROM {self.relation} GROUP BY person_id)'

    def only(self, condition: str) -> "Cohort":
        """Some of the rows, to work on, with no count of the rest."""
        return replace(self, relation=self.records.engine.table(f"SELECT * FROM {self.relation} WHERE {condition}"))

    @property
    def covariate_names(self) -> list[str]:
        columns = self.records.engine.types(self.relation)
        return [name.removeprefix(COVARIATE) for name in columns if name.startswith(COVARIATE)]

    def earlier(self, days: int) -> "Cohort":
        """The same rows, with their index dates moved back, and their exact ages."""
        then = f"index_date - {days} AS index_date, exact_age - {days} / 365.25 AS exact_age"
        moved = f"SELECT * REPLACE ({then}) FROM {self.relation}"
        return replace(self, relation=self.records.engine.view(moved))

    def before_index(self, relation: str, days: int) -> str:
        """A join of dated rows `e` to the cohort `c`, for the days that end the day before the index date."""
        inside = f"e.date BETWEEN c.index_date - {days} AND c.index_date - 1"
        return f"{relation} e JOIN {self.relation} c ON c.person_id = e.person_id AND {inside}"

    def eves(self) -> IndexDates:
        eves = self.records.engine.table(f"SELECT person_id, {EVE} AS index_date FROM {self.relation}")
        return IndexDates("as of the day before each index date", table=eves, one_each=False)

    def scorer(self, definitions: Sequence[Definition]) -> tuple[Scorer, str]:
        """The one scorer, as of each eve; and the condition that joins its rows `o` to the cohort `c`."""
        same_row = "o.person_id = c.person_id AND o.index_date = c.index_date - 1"
        return Scorer(self.records, definitions, self.eves()), same_row

    def scored(self, definitions: Sequence[Definition]) -> "Cohort":
        """With each instrument's columns, as `geras score` names them, after `score: `."""
        scorer, same_row = self.scorer(definitions)
        scores = scorer.scores().relation
        names = [name for name in self.records.engine.types(scores) if name not in ("person_id", "index_date")]
        return self.joined(scores, {f"score: {name}": f"o.{quoted(name)}" for name in names}, same_row)

    def without_missing(self, status: str, excused: str = "") -> "Cohort":
        """Those whose status, in this column, is not `missing` for any reason but the one excused."""
        missing = all_of([f"starts_with({quoted(status)}, 'missing')", f"{quoted(status)} <> {literal(excused)}"])
        cohort = self
        for (words,) in self.records.engine.rows(
            f"SELECT DISTINCT {quoted(status)} FROM {self.relation} WHERE {missing} ORDER BY 1"
        ):
            cohort = cohort.without(words.removeprefix("missing: "), f"{quoted(status)} = {literal(words)}")
        return cohort

    def with_charlson(self, days: int, form: str = "charlson") -> "Cohort":
        """With `charlson`, for people who are known to have been seen, so that no diagnosis is a true zero."""
        if "snomed" in self.records.codes and not self.records.codes.keys() & set(DIAGNOSES):
            remark = (
                "The Charlson index needs ICD codes, and these are SNOMED, so nothing is matched or adjusted on it."
            )
            self.records.remarks.append(remark)
            return self.with_columns({"charlson": "0"})
        cohort = self.scored([with_window(built_in(form), days)])
        cohort = cohort.without_missing(f"score: {form}_status", excused="missing: no diagnosis in the window")
        return cohort.with_columns({"charlson": f'coalesce("score: {form}", 0)'})

    def frame(self) -> pd.DataFrame:
        return self.records.engine.pandas(f'SELECT * FROM {self.relation} ORDER BY "row"').set_index("row")

    def excluded(self) -> pd.DataFrame:
        nobody = f"SELECT person_id, index_date, age, sex, race, site, '' AS reason FROM {self.relation} WHERE FALSE"
        return self.records.engine.pandas(" UNION ALL ".join([nobody, *self.left_out]) + " ORDER BY 1, 2")


def with_reach(records: Records, begin: date | None, end: date | None) -> Records:
    """The records with their first and last complete day: those given, or else those that the events show."""
    if "events" not in records.relations:
        raise GerasError("The data hold no diagnoses or procedures. `geras check` shows what was recognised.")
    if not (records.dated and records.days):
        raise GerasError("A study needs dated events, and these have no dates.")
    if "people" not in records.relations:
        raise GerasError("A study needs a table of people, with person_id, birth_date and sex, and the data have none.")
    if records.cover_is_inferred:  # It ends with the last visit, which would tell the future and not who has left.
        records = replace(records, relations={k: rows for k, rows in records.relations.items() if k != "coverage"})
    span = span_of(records)
    if not span:
        first, last = NO_BEGINNING, NO_END
    elif shown := shown_span(records):
        first, last = shown
        if begin and (first - begin).days > ALLOWED_GAP_DAYS:
            raise GerasError(f'"data_begin" is {begin}, but the events begin on {first}. Give a later day.')
    else:
        ends = [("death_date", records.relations["people"]), ('"end"', records.relations.get("coverage"))]
        latest = (f"SELECT max({c}) FROM {rows} WHERE {c} <= {literal(date.today())}" for c, rows in ends if rows)
        first, last = NO_BEGINNING, max(filter(None, [span.last, *map(records.engine.value, latest)]))
    return replace(records, reach=(begin or first, end or last))


def shown_span(records: Records) -> tuple[date, date] | None:
    """The first and last day of the events, if they are many and spread enough to show where the data end."""
    span = span_of(replace(records, reach=None))
    return (span.first, span.last) if span and span.is_sure and len(records.days) >= _DAYS_TO_SHOW_A_SPAN else None


def everyone(records: Records) -> str:
    """The query of each person who is named anywhere."""
    places = (records.relations["events"], *beside_events(records))
    return " UNION ".join(f"SELECT DISTINCT person_id FROM {relation}" for relation in places)


def refuse_strangers(table: Keyed, records: Records) -> None:
    engine, people = records.engine, f"(SELECT DISTINCT person_id FROM {table.relation})"
    if strangers := engine.count(f"{people} ANTI JOIN ({everyone(records)}) USING (person_id)"):
        raise GerasError(
            f"{table.name} names {counted(engine.count(people), 'person', 'people')}, and {strangers:,} of them "
            f"{'is' if strangers == 1 else 'are'} not in the data.\n"
            'Check that both write the identifiers alike, with any leading zeros and no ".0", or remove those rows.'
        )
