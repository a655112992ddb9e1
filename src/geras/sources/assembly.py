"""Builds the four tables from mapped source tables. Every layout goes through here."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from geras.errors import GerasError
from geras.records.engine import Engine
from geras.records.sql import all_of, first_that_holds, is_in, literal, negated, quoted, select_list
from geras.records.systems import CLAIM_CODES
from geras.records.tables import COLUMNS, UNREADABLE, FileRead, Problem, Records
from geras.sources.cleaning import Cleaning, Fault, Outcome
from geras.sources.codes import clean_codes, fold, stored_as_numbers
from geras.sources.files.reader import Reader
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping
from geras.sources.people import one_row_each

_ALWAYS_READ = ("person_id", "date", "system", "version", "code", "death_date", "start", "end")
_SET_ASIDE = {
    "table": "VARCHAR",
    "date": "DATE",
    "system": "VARCHAR",
    "code": "VARCHAR",
    "setting": "VARCHAR",
}


@dataclass(frozen=True)
class _Piece:
    """Clean rows from one source table."""

    name: str
    relation: str


class Assembly:
    """`fields` limits the optional columns that are read, so that a job never stops for one it does not use."""

    def __init__(self, reader: Reader, fields: Collection[str] | None = None, date_format: str | None = None) -> None:
        self.reader, self.engine = reader, reader.engine
        self.records = Records(reader.engine)
        self.date_format = date_format
        self.reads_everything = fields is None
        self._fields = fields
        self._pieces: dict[str, list[_Piece]] = defaultdict(list)
        self._dated: dict[bool, str] = {}  # An events file of each kind.

    def add(self, kind: str, table: Table, mapping: Mapping) -> None:
        """Events come before people, whose `age` is read only if the events have no dates."""
        if kind == "notes" and not self.reads_everything:
            return
        columns = {field: column for field, column in mapping.columns.items() if self._is_read(field)}
        mapping = replace(mapping, columns=columns, date_format=mapping.date_format or self.date_format)
        with self.engine.step(f"Checking {table.name}"):
            table = self.without(table, mapping.leave_out)
            read = FileRead(table.name, kind, self.engine.count(table.relation))
            if read not in self.records.read:
                self.records.read.append(read)
            if kind == "events":
                self._add_events(table, mapping)
            else:
                add = {"people": self._add_people, "coverage": self._add_coverage, "notes": self._add_notes}
                add[kind](Cleaning(self.reader, table, mapping))

    def _is_read(self, field: str) -> bool:
        if field == "age" and True in self._dated:
            return False
        return self._fields is None or field in _ALWAYS_READ or field.replace("_year", "_date") in self._fields

    def without(self, table: Table, leave_out: dict[str, str]) -> Table:
        """The table less the rows that meet any condition, which are counted under its reason."""
        for reason, condition in leave_out.items():
            rows, at = self.engine.rows(f"SELECT count(*), min(_at) FROM {table.relation} WHERE {condition}")[0]
            if rows:
                self.records.problems.append(Problem(reason, Outcome.SKIPPED.value, rows, self.reader.locate(at)))
                table = table.where(f"NOT coalesce({condition}, FALSE)")
        return table

    def _add_events(self, table: Table, mapping: Mapping) -> None:
        numeric_column = stored_as_numbers(table, mapping.codes)
        table, mapping = fold(table, mapping)
        cleaning = Cleaning(self.reader, table, mapping, [slot.column for slot in mapping.codes])
        columns = {"person_id": cleaning.person()}
        days = None
        if "date" in mapping.columns and cleaning.any_row(f"{table.filled(mapping.columns['date'])} IS NOT NULL"):
            days = cleaning.required_days("date")
            columns["date"] = days.sql
        codes = clean_codes(cleaning, columns.get("date"), numeric_column)
        columns |= {"system": codes.system, "code": codes.code}
        setting = cleaning.coded("setting")
        columns["setting"] = setting.sql
        self._keep("events", cleaning, self._with_the_rest("events", cleaning, columns))
        if codes.met:
            self._dated[days is not None] = table.name
        if codes.met.keys() <= set(CLAIM_CODES):
            self.records.settings |= setting.met if codes.met else set()
        else:
            claims = cleaning.select({"setting": setting.sql}, is_in(codes.system, CLAIM_CODES))
            self.records.settings.update(row[0] for row in self.engine.rows(f"SELECT DISTINCT * FROM ({claims})"))
        for system, met in codes.met.items():
            self.records.codes.setdefault(system, set()).update(met)
        if days and codes.met and mapping.marks_last_day:
            self.records.days.update(days.rows)

    def _add_people(self, cleaning: Cleaning) -> None:
        mapping = cleaning.mapping
        columns = {"person_id": cleaning.person()}
        columns |= {field: cleaning.coded(field).sql for field in ("sex", "race") if field in mapping.columns}
        if "birth_year" in mapping.columns and "birth_date" not in mapping.columns:
            year = cleaning.number("birth_year", within=(1750, 9999))
            columns["birth_date"] = f"make_date(CAST({year} AS INTEGER), 7, 1)"
        if "age" in mapping.columns:
            columns["age"] = cleaning.number("age", within=(0, 120))
        doubtful = "FALSE"
        if "death_date" in mapping.columns:
            death = cleaning.days("death_date", Outcome.UNKNOWN)
            # Databases write the first or the last day that they can hold for someone who is alive.
            columns["death_date"] = f"CASE WHEN year({death.sql}) BETWEEN 1901 AND 2999 THEN {death.sql} END"
            doubtful = death.unreadable
        columns = self._with_the_rest("people", cleaning, columns)
        if self.reads_everything:
            columns |= {name: quoted(name) for name in mapping.carried if name not in COLUMNS["people"]}
        self._keep("people", cleaning, columns | {"_at": "_at", "_recency": mapping.recency or "NULL"}, doubtful)

    def _add_coverage(self, cleaning: Cleaning) -> None:
        person, start = cleaning.person(), cleaning.required_days("start").sql
        end = f"coalesce({cleaning.days('end', Outcome.SET_ASIDE).sql}, DATE '9999-12-31')"
        if cleaning.any_row(backwards := f"{end} < {start}"):
            column = cleaning.mapping.columns["end"]
            cleaning.faults.append(Fault(backwards, column, "cover that ends before it starts", "Correct the dates."))
        self._keep("coverage", cleaning, {"person_id": person, "start": start, "end": end})

    def _add_notes(self, cleaning: Cleaning) -> None:
        named = cleaning.mapping.columns
        columns = {"person_id": cleaning.person()} if "person_id" in named else {}
        columns["text"] = cleaning.table.text(named["text"])
        self._keep("notes", cleaning, self._with_the_rest("notes", cleaning, columns))

    def _with_the_rest(self, kind: str, cleaning: Cleaning, columns: dict[str, str]) -> dict[str, str]:
        """Add the mapped columns that have no rule of their own, by their type."""
        for field, sql_type in COLUMNS[kind].items():
            if field in cleaning.mapping.columns and field not in columns:
                if sql_type == "DATE":
                    columns[field] = cleaning.days(field, Outcome.UNKNOWN).sql
                elif sql_type == "VARCHAR":
                    columns[field] = cleaning.table.filled(cleaning.mapping.columns[field])
                else:
                    columns[field] = f"TRY_CAST({cleaning.number(field)} AS {sql_type})"
        return columns

    def _keep(self, kind: str, cleaning: Cleaning, columns: dict[str, str], doubtful: str = "FALSE") -> None:
        """`doubtful` marks rows that are kept, though a value on which any score depends was unreadable."""
        outcome, problems = cleaning.account()
        self.records.problems += problems
        usable = "TRUE" if outcome == "NULL" else f"{outcome} IS NULL"
        self._pieces[kind].append(_Piece(cleaning.table.name, self.engine.view(cleaning.select(columns, usable))))
        if kind == "notes" or (outcome == "NULL" and doubtful == "FALSE"):
            return
        # A row with a blank code has nothing in doubt. It is listed so that its person keeps a row.
        in_doubt = negated(f"coalesce({outcome}, '') = '{Outcome.EMPTY.name}'")
        aside = {field: columns[field] for field in ("person_id", "date", "setting") if field in columns}
        readable = all_of([f"{columns[field]} <> ''" if field in columns else "FALSE" for field in ("system", "code")])
        for field in ("system", "code"):
            known = (all_of([in_doubt, readable]), columns.get(field, "NULL"))
            aside[field] = first_that_holds([known, (in_doubt, literal(UNREADABLE))])
        listed = is_in(outcome, [Outcome.EMPTY.name, Outcome.SET_ASIDE.name])
        where = f"{columns['person_id']} IS NOT NULL AND ({listed} OR ({usable} AND {doubtful}))"
        table = self.engine.table(cleaning.select(aside | {"table": literal(kind)}, where))
        if self.engine.count(table):
            self._pieces["set_aside"].append(_Piece(cleaning.table.name, table))

    def finish(self) -> Records:
        records = self.records
        if len(self._dated) == 2:
            raise GerasError(
                f"{self._dated[False]} has no dates, but {self._dated[True]} has.\n"
                "Give every file of events a date column, or score them apart."
            )
        records.dated = False not in self._dated
        types = {piece: self.engine.types(piece.relation) for pieces in self._pieces.values() for piece in pieces}
        id_types = {columns["person_id"] for columns in types.values() if "person_id" in columns}
        fits_bigint = not id_types & {"VARCHAR", "UBIGINT", "HUGEINT", "UHUGEINT"}
        records.id_type = id_types.pop() if len(id_types) == 1 else "BIGINT" if fits_bigint else "VARCHAR"
        for kind, pieces in self._pieces.items():
            columns = {"person_id": records.id_type} | COLUMNS.get(kind, _SET_ASIDE)
            for piece in pieces:  # The user's own columns, which are text where the parts disagree.
                own = {
                    c: t for c, t in types[piece].items() if c not in COLUMNS.get(kind, _SET_ASIDE) and c != "person_id"
                }
                columns |= {c: t if columns.get(c, t) == t and c != "_recency" else "VARCHAR" for c, t in own.items()}
            relation = self.engine.view(
                " UNION ALL ".join(
                    "SELECT "
                    + select_list(
                        {c: f"CAST({quoted(c) if c in types[p] else 'NULL'} AS {t})" for c, t in columns.items()}
                    )
                    + f" FROM {p.relation}"
                    for p in pieces
                )
            )
            if kind == "people":
                fields = [c for c in columns if c != "person_id" and not c.startswith("_")]
                with self.engine.step("Checking the people"):
                    relation, problems = one_row_each(self.reader, relation, fields)
                records.problems += problems
            if kind == "set_aside":
                records.set_aside = relation
            else:
                records.relations[kind] = relation
        self._check_that_tables_meet()
        return records

    def _check_that_tables_meet(self) -> None:
        """Identifiers spelt differently in two files would otherwise make everyone look free of claims."""
        events = self.records.relations.get("events")
        for kind in ("people", "coverage"):
            if not (events and (other := self.records.relations.get(kind))):
                continue
            sample = self.engine.table(f"SELECT DISTINCT person_id FROM (SELECT person_id FROM {events} LIMIT 5000)")
            shared = f"SELECT 1 FROM {other} WHERE person_id IN (SELECT person_id FROM {{}}) LIMIT 1"
            if self.engine.rows(shared.format(sample)) or not self.engine.count(sample):
                continue
            if _respelt_ids_meet(self.engine, other, sample) or (
                self.engine.count(sample) >= 10 and not self.engine.rows(shared.format(events))
            ):
                raise GerasError(
                    f"No person in {self._pieces['events'][0].name} is in {self._pieces[kind][0].name}.\n"
                    "Write the identifiers the same way in both: look for leading zeros, letter case and a final .0."
                )


def _respelt_ids_meet(engine: Engine, left: str, right: str) -> bool:
    loose = r"regexp_replace(lower(CAST(person_id AS VARCHAR)), '^0+|\.0$', '', 'g')"
    return bool(engine.rows(f"SELECT 1 FROM {left} WHERE {loose} IN (SELECT {loose} FROM {right}) LIMIT 1"))
