"""English terms from a user's own copy of the UMLS Metathesaurus."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geras import progress
from geras.errors import GerasError
from geras.records.engine import Engine

# The semantic types by which Luo and colleagues (2024) chose sentences.
TYPES = ("T023", "T030", "T047", "T052", "T056", "T060", "T074", "T184")
_SHORTEST = 3


def read_umls(folder: Path, engine: Engine) -> tuple[pa.Table, tuple[Path, Path]]:
    """`term`, `concept` and `domain`, and the files read. A term with several concepts takes the lowest CUI."""
    folder = folder / "META" if (folder / "META").is_dir() else folder
    names, types = folder / "MRCONSO.RRF", folder / "MRSTY.RRF"
    with progress.step("Reading the UMLS files"):
        typed = [rows.filter(pc.field("tui").isin(TYPES)) for rows in _rows(types, 6, {0: "cui", 1: "tui", 3: "type"})]
        usable = (pc.field("language") == "ENG") & (pc.field("suppress") == "N")
        usable &= pc.utf8_length(pc.field("term")) >= _SHORTEST
        terms = [
            rows.filter(usable) for rows in _rows(names, 18, {0: "cui", 1: "language", 14: "term", 16: "suppress"})
        ]
        table = engine.arrow(
            # One spelling stands for the rest. The greatest is in lower case if any is, and so matches them all.
            "SELECT max(term) AS term, min(cui) AS concept, arg_min(type, cui || tui) AS domain "
            f"FROM {engine.attach(pa.concat_tables(terms))} JOIN {engine.attach(pa.concat_tables(typed))} USING (cui) "
            "GROUP BY lower(term) ORDER BY 1"
        )
    if not len(table):
        raise GerasError(
            f"{folder} has no English term of the semantic types {', '.join(TYPES)}. Make a fuller subset."
        )
    return table, (names, types)


def _rows(path: Path, fields: int, wanted: dict[int, str]) -> Iterator[pa.Table]:
    if not path.is_file():
        raise GerasError(f"{path}: there is no such file. Give the folder that holds MRCONSO.RRF and MRSTY.RRF.")
    try:
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=[wanted.get(n, str(n)) for n in range(fields + 1)]),
            pyarrow.csv.ParseOptions(delimiter="|", quote_char=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted.values()), column_types=dict.fromkeys(wanted.values(), pa.string())
            ),
        ):
            yield pa.table(batch)
    except pa.ArrowInvalid:
        raise GerasError(
            f"{path.name} is damaged, cut short or empty: each line should be UTF-8, with {fields} fields that end "
            'in "|".\n'
            "Copy it again from your UMLS release."
        ) from None
