"""Builds the four tables from mapped source tables. Every layout goes through here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

from geras.errors import GerasError
from geras.records.sql import all_of, any_of, first_that_holds, is_in, literal, quoted
from geras.records.systems import CARE_CODES
from geras.records.tables import COLUMNS, REAL_YEARS, SET_ASIDE_COLUMNS, UNREADABLE, FileRead, Problem, Records
from geras.sources.cleaning import Cleaning, Fault, Outcome
from geras.sources.codes import clean_codes, fold, stored_as_numbers
from geras.sources.fetching import Fetching, dated_on_a_server
from geras.sources.files.file import File, RemoteTable, Some, blaming
from geras.sources.files.reader import Reader
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping, Needs
from geras.sources.people import one_row_each
from geras.sources.pieces import Piece, check_that_ids_meet, common_id_type, refuse_repeated_notes, united
from geras.sources.values import read_coded, read_days, read_identifier, read_number, read_required_days


class Assembly:
    """Without `needs`, everything is read."""

    def __init__(self, reader: Reader, needs: Needs | None = None, date_format: str | None = None) -> None:
        self.reader, self.engine = reader, reader.engine
        self.records = Records(reader.engine, reader.locate, copies=reader.copies)
        self.date_format = date_format
        self.wants_drugs_and_tests = needs is None or needs.drugs_and_tests
        self.wants_own_columns = needs is None or needs.own_columns
        self.wants_everything = needs is None
        self.fetching = Fetching(self.records, needs.look_back if needs else None, date_format)
        self._needs = needs
        self._listed: set[str] = set()
        self._pieces: dict[str, list[Piece]] = defaultdict(list)
        self._dated: dict[bool, str] = {}  # An events file of each kind.
        self._other_days = Counter[date]()  # Drugs and tests often outlast the claims, so they count only if alone.

    def add(self, kind: str, table: Table, mapping: Mapping) -> None:
        """Events come before people, whose `age` is read only if the events have no dates."""
        if not self.wants(kind):
            return
        columns = {field: column for field, column in mapping.columns.items() if self.is_read(field)}
        mapping = replace(mapping, columns=columns, date_format=mapping.date_format or self.date_format)
        with self.engine.step(f"Checking {table.name}"), blaming(table.name):
            table = self.without(table, mapping.leave_out)
            if table.name not in self._listed:
                read = FileRead(table.name, kind, self.engine.count(table.relation))
                if read not in self.records.read:
                    self.records.read.append(read)
            if kind == "events":
                self._add_events(table, mapping)
            else:
                add = {"people": self._add_people, "coverage": self._add_coverage, "notes": self._add_notes}
                add[kind](Cleaning(self.reader, table, mapping))

    def list_as(self, role: str, table: Table) -> Table:
        """Record a table with all its rows, where a layout will add it in parts or only look things up in it."""
        self._listed.add(table.name)
        self.records.read.append(FileRead(table.name, role, self.engine.count(table.relation)))
        return table

    def dated_tables(
        self,
        kind: str,
        files: Sequence[File],
        is_wanted: Callable[[str], object],
        columns: dict[str, str],
        since: date | None = None,
        marks_last_day: bool = True,
    ) -> list[Table]:
        """The tables, of which a server gives only the days that are needed, or those `since` an earlier one.

        The events left behind still say how far the data reach, and whom they name if `columns` has `person_id`.
        """
        column = columns.get("date", "")
        if not (days := self.fetching.days(kind, files, column)):
            return self.reader.tables(files, is_wanted)
        some, remote = Some(column, days=(min(since or days[0], days[0]), days[1])), dated_on_a_server(files, column)
        if kind == "events" and (behind := sum((file.days_beyond(some) for file in remote), Counter[date]())):
            self.records.remarks.append("Only the events that can count in a window were fetched.")
            self.records.days.update(behind if marks_last_day else ())
            if person := columns.get("person_id"):
                for named in self.reader.tables(remote, person.__eq__, Some(person, once_each=True)):
                    self.set_aside(named, {"person_id": person})
        return self.reader.tables(files, is_wanted, some)

    def set_aside(self, table: Table, columns: dict[str, str], reason: str | None = None) -> None:
        """Keep the people of rows that are not events. With a reason, each row could have held any diagnosis."""
        rows, at = self.engine.rows(f"SELECT count(*), min(_at) FROM {table.relation}")[0]
        if not rows:
            return
        cleaning = Cleaning(self.reader, table, Mapping(columns, date_format=self.date_format))
        known = {"person_id": read_identifier(cleaning)}
        if reason:
            self.records.problems.append(Problem(reason, Outcome.SET_ASIDE.value, rows, self.reader.locate(at), True))
            known["date"] = _unless_placeholder(read_days(cleaning, "date", Outcome.SET_ASIDE).sql)
            known |= dict.fromkeys(("system", "code"), literal(UNREADABLE))
        named = cleaning.select(known, f"{known['person_id']} IS NOT NULL")
        self._add_piece("set_aside", cleaning, self.engine.view(named))

    def wants(self, kind: str) -> bool:
        return self._needs is None or kind in self._needs.tables

    def is_read(self, field: str) -> bool:
        return self._needs is None or field.replace("_year", "_date") in self._needs.columns

    def is_taken(self, field: str, files: Sequence[File]) -> bool:
        """A file's copy has all our columns, so that it serves later jobs too. A server gives only this job's."""
        return self.is_read(field) or not any(isinstance(file, RemoteTable) for file in files)

    def without(self, table: Table, leave_out: dict[str, str]) -> Table:
        """The table less the rows that meet any condition, which are counted under its reason."""
        for reason, condition in leave_out.items():
            rows, at = self.engine.rows(f"SELECT count(*), min(_at) FROM {table.relation} WHERE {condition}")[0]
            if rows:
                self.records.problems.append(Problem(reason, Outcome.SKIPPED.value, rows, self.reader.locate(at)))
                table = table.where(f"NOT coalesce({condition}, FALSE)")
        return table

    def without_marked(self, table: Table, column: str = "skip") -> Table:
        """The table less the rows that have a reason in this column, under which they are counted."""
        marked = f"SELECT {column}, count(*), min(_at) FROM {table.relation} WHERE {column} IS NOT NULL"
        for reason, rows, at in self.engine.rows(f"{marked} GROUP BY 1 ORDER BY 3"):
            self.records.problems.append(Problem(reason, Outcome.SKIPPED.value, rows, self.reader.locate(at)))
        return table.where(f"{column} IS NULL")

    def _add_events(self, table: Table, mapping: Mapping) -> None:
        numeric_column = stored_as_numbers(table, mapping.codes)
        table, mapping = fold(table, mapping)
        cleaning = Cleaning(self.reader, table, mapping, [slot.column for slot in mapping.codes])
        columns = {"person_id": read_identifier(cleaning)}
        days = None
        column = mapping.columns.get("date")
        if column and (mapping.undated_reason or cleaning.any_row(f"{table.filled(column)} IS NOT NULL")):
            days = read_required_days(cleaning, "date")
            columns["date"] = days.sql
            if placeholders := [day for day in days.rows if day.year not in REAL_YEARS]:
                columns["date"] = _unless_placeholder(days.sql)
                fault = Fault(is_in(days.sql, placeholders), column, "a placeholder for a date", limited=False)
                cleaning.faults.append(fault)
        codes = clean_codes(cleaning, columns.get("date"), numeric_column)
        columns |= {"system": codes.system, "code": codes.code}
        setting = read_coded(cleaning, "setting")
        columns["setting"] = setting.sql
        self._keep("events", cleaning, self._with_the_rest("events", cleaning, columns))
        if codes.met:
            self._dated[days is not None] = table.name
        for system, met in codes.met.items():
            self.records.codes.setdefault(system, set()).update(met)
        if not codes.met:
            return
        settings, care_days = setting.met, days.rows if days else Counter[date]()
        if not codes.met.keys() <= set(CARE_CODES):
            self._other_days += care_days if mapping.marks_last_day else Counter()
            settings, care_days = _of_care(cleaning, codes.system, setting.sql, columns.get("date"))
        self.records.settings |= settings
        self.records.days.update(_real(care_days) if mapping.marks_last_day else ())

    def _add_people(self, cleaning: Cleaning) -> None:
        mapping = cleaning.mapping
        columns = {"person_id": read_identifier(cleaning)}
        columns |= {field: read_coded(cleaning, field).sql for field in ("sex", "race") if field in mapping.columns}
        if "birth_year" in mapping.columns and "birth_date" not in mapping.columns:
            year = read_number(cleaning, "birth_year", within=(1750, 9999))
            columns["birth_date"] = f"make_date(CAST({year} AS INTEGER), 7, 1)"
        if "age" in mapping.columns and True not in self._dated:
            columns["age"] = read_number(cleaning, "age", within=(0, 120))
        elif "age" in mapping.columns:
            columns["age"] = "NULL"
            if not mapping.columns.keys() & {"birth_date", "birth_year"}:
                remark = (
                    f"The ages in {cleaning.table.name} are not used, since the events have dates. Give birth_year."
                )
                self.records.remarks.append(remark)
        doubtful = "FALSE"
        if "death_date" in mapping.columns:
            death = read_days(cleaning, "death_date", Outcome.UNKNOWN)
            columns["death_date"] = _unless_placeholder(death.sql)
            doubtful = death.unreadable
        columns = self._with_the_rest("people", cleaning, columns)
        columns |= {name: quoted(name) for name in mapping.carried if name not in COLUMNS["people"]}
        self._keep(
            "people",
            cleaning,
            columns | {"_at": "_at", "_recency": mapping.recency or "CAST(NULL AS VARCHAR)"},
            doubtful,
        )

    def _add_coverage(self, cleaning: Cleaning) -> None:
        person, start = read_identifier(cleaning), read_required_days(cleaning, "start").sql
        end = f"coalesce({read_days(cleaning, 'end', Outcome.SET_ASIDE).sql}, DATE '9999-12-31')"
        if cleaning.any_row(backwards := f"{end} < {start}"):
            column = cleaning.mapping.columns["end"]
            cleaning.faults.append(Fault(backwards, column, "cover that ends before it starts", "Correct the dates."))
        self._keep("coverage", cleaning, {"person_id": person, "start": start, "end": end})

    def _add_notes(self, cleaning: Cleaning) -> None:
        named = cleaning.mapping.columns
        columns = {"person_id": read_identifier(cleaning)} if "person_id" in named else {}
        columns |= {"note_id": read_identifier(cleaning, "note_id"), "text": cleaning.table.text(named["text"])}
        columns["_at"] = "_at"
        self._keep("notes", cleaning, self._with_the_rest("notes", cleaning, columns))

    def _with_the_rest(self, kind: str, cleaning: Cleaning, columns: dict[str, str]) -> dict[str, str]:
        """Add the mapped columns that have no rule of their own, by their type."""
        for field, sql_type in COLUMNS[kind].items():
            if field in cleaning.mapping.columns and field not in columns:
                if sql_type == "DATE":
                    columns[field] = read_days(cleaning, field, Outcome.UNKNOWN).sql
                elif sql_type == "VARCHAR":
                    columns[field] = cleaning.table.filled(cleaning.mapping.columns[field])
                else:
                    columns[field] = f"TRY_CAST({read_number(cleaning, field)} AS {sql_type})"
        return columns

    def _keep(self, kind: str, cleaning: Cleaning, columns: dict[str, str], doubtful: str = "FALSE") -> None:
        """`doubtful` marks rows that are kept, though a value on which any score depends was unreadable."""
        outcome, problems = cleaning.account(tolerated=0) if kind == "notes" and self._needs else cleaning.account()
        self.records.problems += problems
        usable = "TRUE" if outcome == "NULL" else f"{outcome} IS NULL"
        self._add_piece(kind, cleaning, self.engine.view(cleaning.select(columns, usable)))
        if kind == "notes" or (outcome == "NULL" and doubtful == "FALSE"):
            return
        listed = any_of([is_in(outcome, [Outcome.EMPTY.name, Outcome.SET_ASIDE.name]), all_of([usable, doubtful])])
        aside = _what_is_known(columns, is_blank=f"{outcome} = '{Outcome.EMPTY.name}'")
        table = self.engine.table(cleaning.select(aside, f"{columns['person_id']} IS NOT NULL AND {listed}"))
        if self.engine.any(table):
            self._add_piece("set_aside", cleaning, table)

    def _add_piece(self, kind: str, cleaning: Cleaning, relation: str) -> None:
        self._pieces[kind].append(Piece(cleaning.table.name, relation, self.engine.types(relation)))

    def finish(self) -> Records:
        records = self.records
        records.days = records.days or _real(self._other_days)
        self.fetching.confirm()
        if len(self._dated) == 2:
            raise GerasError(
                f"{self._dated[False]} has no dates, but {self._dated[True]} has.\n"
                "Give every file of events a date column, or score them apart."
            )
        records.dated = False not in self._dated
        records.id_type = common_id_type(self.engine, [piece for pieces in self._pieces.values() for piece in pieces])
        for kind, pieces in self._pieces.items():
            relation = united(
                self.engine, pieces, {"person_id": records.id_type} | COLUMNS.get(kind, SET_ASIDE_COLUMNS)
            )
            if kind == "people":
                with self.engine.step("Checking the people"):
                    relation, problems = one_row_each(self.reader, relation)
                records.problems += problems
            if kind == "notes":
                refuse_repeated_notes(records, relation)
            if kind == "set_aside":
                records.set_aside = relation
            else:
                records.relations[kind] = relation
        with self.engine.transient(), self.engine.step("Checking the identifiers"):
            check_that_ids_meet(records, {kind: pieces[0].name for kind, pieces in self._pieces.items()})
        return records


def _of_care(cleaning: Cleaning, system: str, setting: str, day: str | None) -> tuple[set[str | None], Counter[date]]:
    """The settings of a table's diagnoses and procedures, and how many of them each day has."""
    claims = cleaning.select({"setting": setting, "day": day or "CAST(NULL AS DATE)"}, is_in(system, CARE_CODES))
    settings, days = set[str | None](), Counter[date]()
    for met, on, rows in cleaning.engine.rows(f"SELECT setting, day, count(*) FROM ({claims}) GROUP BY 1, 2"):
        settings.add(met)
        days.update({on: rows} if on else {})
    return settings, days


def _real(days: Counter[date]) -> Counter[date]:
    return Counter({day: rows for day, rows in days.items() if day.year in REAL_YEARS})


def _unless_placeholder(day: str) -> str:
    return f"CASE WHEN year({day}) BETWEEN {REAL_YEARS[0]} AND {REAL_YEARS[-1]} THEN {day} END"


def _what_is_known(columns: dict[str, str], is_blank: str) -> dict[str, str]:
    """The columns of a row set aside. One with a blank code casts no doubt, and is kept only to name its person."""
    known = {field: sql for field, sql in columns.items() if field in ("person_id", "date", "setting")}
    has_code = f"{columns['system']} <> '' AND {columns['code']} <> ''" if "code" in columns else "FALSE"
    for field in ("system", "code"):
        known[field] = first_that_holds([(is_blank, "NULL"), (has_code, columns.get(field, ""))], literal(UNREADABLE))
    return known
