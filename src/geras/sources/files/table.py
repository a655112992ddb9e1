"""A source table in the engine: the rows of one or more files, as they were written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from geras.records.engine import Engine
from geras.records.sql import listed, literal, quoted, select_list

# Ways of writing "no value", in lower case.
BLANKS = ("", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n")
SPACES = " \t\r\n\u00a0\u3000"


@dataclass(frozen=True)
class Table:
    """`relation` has the columns in `types`, and `_at`, from which the reader can name a row's place."""

    engine: Engine
    name: str
    relation: str
    types: dict[str, str]
    date_units: dict[str, str] = field(default_factory=dict)
    held_numbers: frozenset[str] = frozenset()  # Text columns in which some cells were numbers.
    borrowed: frozenset[str] = frozenset()  # Columns of a joined table, whose place is `_joined_at`.

    def is_float(self, column: str) -> bool:
        return self.types[column].startswith(("DOUBLE", "FLOAT", "DECIMAL"))

    def is_whole(self, column: str) -> bool:
        return self.types[column].endswith(("INT", "INTEGER"))

    def text(self, column: str) -> str:
        """The column as text. A whole number has no ".0", and not-a-number is no value."""
        name = quoted(column)
        if self.is_float(column):
            return (
                f"CASE WHEN {name} = floor({name}) AND abs({name}) < 1e18 "
                f"THEN CAST(CAST({name} AS BIGINT) AS VARCHAR) ELSE nullif(CAST({name} AS VARCHAR), 'nan') END"
            )
        return name if self.types[column] == "VARCHAR" else f"CAST({name} AS VARCHAR)"

    def filled(self, column: str) -> str:
        """The column as text without padding, or NULL where it says that there is no value."""
        text = trimmed(self.text(column))
        return f"CASE WHEN lower({text}) NOT IN ({listed(BLANKS)}) THEN {text} END"

    def place(self, column: str) -> str:
        return "coalesce(_joined_at, _at)" if column in self.borrowed else "_at"

    def derive(self, columns: Mapping[str, str], joins: str = "") -> "Table":
        """The same rows with columns added or replaced."""
        replaced = [quoted(column) for column in columns if column in self.types]
        kept = f"source.* EXCLUDE ({', '.join(replaced)})" if replaced else "source.*"
        return self.over(f"SELECT {kept}, {select_list(columns)} FROM {self.relation} source {joins}")

    def where(self, condition: str) -> "Table":
        return replace(self, relation=self.engine.view(f"SELECT * FROM {self.relation} WHERE {condition}"))

    def stored(self) -> "Table":
        """The same rows, worked out once and kept on disk."""
        return replace(self, relation=self.engine.stored(f"SELECT * FROM {self.relation}"))

    def over(self, sql: str) -> "Table":
        """Other rows that stem from these, and carry their `_at`."""
        relation = self.engine.view(sql)
        types = {c: kind for c, kind in self.engine.types(relation).items() if not c.startswith("_")}
        return replace(self, relation=relation, types=types)

    def joined(self, other: "Table", on: str) -> "Table":
        """These rows with the columns that only the other table has, from its row with the same `on`."""
        columns = [column for column in other.types if column not in self.types]
        theirs = {"_key": trimmed(other.text(on)), "_joined_at": "_at"}
        theirs |= {f"_{column}": quoted(column) for column in columns}
        table = self.derive(
            {"_joined_at": "_joined_at"} | {column: quoted(f"_{column}") for column in columns},
            f"LEFT JOIN (SELECT {select_list(theirs)} FROM {other.relation}) ON _key = {trimmed(self.text(on))}",
        )
        return replace(
            table,
            date_units=other.date_units | self.date_units,
            held_numbers=other.held_numbers | self.held_numbers,
            borrowed=frozenset(columns),
        )


def trimmed(text: str) -> str:
    return f"trim({text}, {literal(SPACES)})"
