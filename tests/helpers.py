"""Small tables of people, and the outside data that some tests need."""

import os
from pathlib import Path

import pandas as pd
import pytest

import geras

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "examples" / "sample"


def absent(what):
    """CI must run every test. Elsewhere, one may be skipped for want of a program or of public data."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def shared(relative):
    """A path in the shared folder of public data and reference tables, which is not part of the project."""
    path = Path(os.environ.get("GERAS_SHARED", ROOT.parent / "shared")) / relative
    if not path.exists():
        absent(f"{relative} is absent: set GERAS_SHARED")
    return path


def table(text):
    header, *rows = ([cell.strip() or None for cell in line.split("|")] for line in text.strip().splitlines())
    return pd.DataFrame(rows, columns=header, dtype="str" if pd.__version__ >= "3" else object)


def column(result, name):
    return {
        person: None if pd.isna(value) else value for person, value in zip(result.person_id, result[name], strict=True)
    }


def scores(data, instrument="charlson", **options):
    return column(geras.score(data, instrument, **options), instrument)


def statuses(data, instrument="charlson", **options):
    return column(geras.score(data, instrument, **options), f"{instrument}_status")


def rows(records, table, *columns):
    """Some columns of a table as sorted lines, with a dash for no value."""
    values = records.to_pandas(table)[list(columns)].to_numpy()
    return sorted(" ".join("-" if pd.isna(v) else str(v).removesuffix(" 00:00:00") for v in row) for row in values)


def write(folder, name, text, encoding="utf-8"):
    """A file whose lines may be indented in the test."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line.strip()}\n" for line in text.strip().splitlines()).encode(encoding))
    return path


def error_of(call, *arguments, **options):
    with pytest.raises(geras.GerasError) as raised:
        call(*arguments, **options)
    return str(raised.value)
