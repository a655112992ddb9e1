"""Which file is which table of the CDM, and the concepts that their numbers stand for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from geras.errors import GerasError, did_you_mean
from geras.records.sql import quoted
from geras.sources.assembly import Assembly
from geras.sources.cleaning import Cleaning, Outcome
from geras.sources.files.file import File, RemoteTable, Some
from geras.sources.files.table import Table
from geras.sources.mapping import Mapping as Columns
from geras.sources.values import Days, read_days

CONDITIONS = "condition_occurrence"
# The tables of codes, each with the stem of its columns' names and its date.
DOMAINS = {
    CONDITIONS: ("condition", "condition_start_date"),
    "procedure_occurrence": ("procedure", "procedure_date"),
    "observation": ("observation", "observation_date"),
    "device_exposure": ("device", "device_exposure_start_date"),
    "measurement": ("measurement", "measurement_date"),
    "drug_exposure": ("drug", "drug_exposure_start_date"),
}
# The columns by which each table is known, and the others that it must have.
_TABLES = {name: (f"person_id {stem}_concept_id {stem}_source_value", day) for name, (stem, day) in DOMAINS.items()} | {
    "person": ("person_id gender_concept_id year_of_birth", ""),
    "death": ("person_id death_date", ""),
    "observation_period": ("person_id observation_period_start_date", "observation_period_end_date"),
    "visit_occurrence": ("visit_occurrence_id visit_concept_id", "visit_start_date visit_end_date"),
    "note": ("note_id note_text", ""),
    "provider": ("provider_id specialty_concept_id", ""),
    "concept": ("concept_id concept_name vocabulary_id concept_code", ""),
}
_UNUSED = re.compile(
    r".*(_era|_relationship|_definition|vocabulary)|(cohort|concept|episode)(_.*)?|care_site|cdm_source|cost|domain|"
    r"drug_strength|location|metadata|note_nlp|payer_plan_period|relationship|source_to_concept_map|specimen|visit_detail"
)
_EXPECTED = {column for columns in _TABLES.values() for column in " ".join(columns).split()}


@dataclass(frozen=True)
class Concept:
    vocabulary: str  # In lower case.
    code: str
    name: str


def is_expected(column: str) -> bool:
    return column in _EXPECTED


def recognises(files: Sequence[File]) -> bool:
    """Other data have a `note_text` too, so notes alone need a column that only OMOP has."""
    return any(
        _fits(file, "person") or _fits(file, CONDITIONS) or file.has("note_text", "note_type_concept_id")
        for file in files
    )


def is_unused_table(file: File) -> bool:
    return _UNUSED.fullmatch(_stem(file)) is not None


def _stem(file: File) -> str:
    return file.name.rpartition("/")[2].partition(".")[0].lower()


def _fits(file: File, name: str) -> bool:
    return file.has(*_TABLES[name][0].split())


def _parts(files: Sequence[File], name: str) -> list[File]:
    """A file is a table by its name or by its columns. A schema may hold old copies, so there only the name counts."""
    parts = [file for file in files if _stem(file) == name or (_fits(file, name) and file.path is not None)]
    for file in parts:
        for column in " ".join(_TABLES[name]).split():
            if not file.has(column):
                raise GerasError(
                    f'{file.name} has no column "{column}", which OMOP\'s {name} has.'
                    f"{did_you_mean(column, file.headers)}\nExport the table with all its columns."
                )
    return parts


class Cdm:
    def __init__(self, files: Sequence[File], assembly: Assembly) -> None:
        self.assembly, self.engine = assembly, assembly.engine
        self.files = {name: _parts(files, name) for name in _TABLES}
        self._vocabulary: list[Table] | None = None

    def wanted(self, ours: Mapping[str, str], *others: str) -> Callable[[str], bool]:
        """These other columns, and the source's for those of ours that the job reads."""
        return {*(column for field, column in ours.items() if self.assembly.is_read(field)), *others}.__contains__

    def tables(self, name: str, role: str, ours: Mapping[str, str], *others: str) -> list[Table]:
        found = self.assembly.reader.tables(self.files[name], self.wanted(ours, *others))
        return [self.assembly.list_as(role, table) for table in found]

    @staticmethod
    def present(table: Table, ours: Mapping[str, str]) -> dict[str, str]:
        return {field: column for field, column in ours.items() if column in table.types}

    def with_days(self, table: Table, *columns: str) -> tuple[Cleaning, list[Days]]:
        """Dates as SQL over the cleaning's rows. Faults are left for when the rows are added."""
        mapping = Columns({column: column for column in columns}, date_format=self.assembly.date_format)
        cleaning = Cleaning(self.assembly.reader, table, mapping)
        return cleaning, [read_days(cleaning, column, Outcome.UNKNOWN) for column in columns]

    def concepts(self, numbers: Iterable[int]) -> dict[int, Concept]:
        """Those that the data define. A whole vocabulary has millions, so a server is asked for these alone."""
        if not (asked := sorted(set(numbers) - {0})):
            return {}
        files, columns = self.files["concept"], _TABLES["concept"][0].split()
        if any(isinstance(file, RemoteTable) for file in files):
            self._vocabulary = self.assembly.reader.tables(
                files, columns.__contains__, Some("concept_id", values=asked)
            )
        elif self._vocabulary is None:
            for file in files:
                file.take_quotes_as_text()  # Athena's download has quotation marks in its names, unescaped.
            self._vocabulary = self.tables("concept", "concepts", {}, *columns)
        listed = self.engine.put({"number": ("BIGINT", asked)})
        return {
            number: Concept((vocabulary or "").lower(), code or "", name or "")
            for table in self._vocabulary
            for number, vocabulary, code, name in self.engine.rows(
                f"SELECT number, vocabulary_id, {table.text('concept_code')}, concept_name FROM {table.relation} "
                f"JOIN {listed} ON number = {whole(table, 'concept_id')}"
            )
        }

    def words_for(self, cleaning: Cleaning, column: str, word: Callable[[Concept], str]) -> str:
        """The SQL of a word for the concept in this column, or of NULL."""
        number = whole(cleaning.table, column)
        if not (found := self.concepts(value for value, _ in cleaning.distinct(column, number))):
            return "NULL"
        return cleaning.look_up({number: list(found)}, word=("VARCHAR", list(map(word, found.values()))))[0]


def whole(table: Table, column: str) -> str:
    """A concept's or a row's number, which is 0 where there is none."""
    return f"coalesce(TRY_CAST({quoted(column)} AS BIGINT), 0)" if column in table.types else "CAST(0 AS BIGINT)"


def filled(table: Table, column: str) -> str:
    return table.filled(column) if column in table.types else "CAST(NULL AS VARCHAR)"
