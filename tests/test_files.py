"""Every format, and files as people really save them, give the result of the clean file."""

import gzip
from datetime import date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

import geras
from geras.sources.files import delimited, statistical

from helpers import column, error_of, scores, write

CLEAN = (
    "person_id,date,system,code\n007,2020-01-25,icd9cm,042\nZoë,2020-02-03,icd10cm,I50.9\nNA,2020-02-14,icd9cm,016.20\n"
)
EXPECTED = {"007": 6, "Zoë": 1, "NA": 0}
EVENTS = pd.DataFrame(
    [row.split(",") for row in CLEAN.splitlines()[1:]], columns=["person_id", "date", "system", "code"]
)
EVENTS["date"] = [date.fromisoformat(day) for day in EVENTS.date]


def excel(events, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(1, 1, "A title")
        for number, row in enumerate([list(events), *events.itertuples(index=False)], 3):
            sheet.write_row(number, 1, row)


WRITERS = {
    "csv": lambda t, p: t.to_csv(p, index=False),
    "tsv.gz": lambda t, p: t.to_csv(p, sep="\t"),
    "PARQUET": lambda t, p: t.to_parquet(p),
    "jsonl": lambda t, p: t.astype({"date": str}).to_json(p, orient="records", lines=True),
    "jsonl.gz": lambda t, p: t.astype({"date": str}).to_json(p, orient="records", lines=True),
    "xlsx": excel,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(statistical, "CHUNK_CELLS", 8)
    (folder := tmp_path / "it's [1] é").mkdir()
    WRITERS[suffix](EVENTS, path := folder / f"claims.{suffix}")
    assert scores(path) == EXPECTED
    assert column(geras.load(path).to_pandas("events"), "date") == column(EVENTS.astype({"date": "M8[s]"}), "date")


@pytest.mark.parametrize("suffix", ["PARQUET", "sas7bdat", "xpt", "xlsx", "dta", "sav", "jsonl"])
def test_codes_stored_as_numbers_are_refused_by_column(tmp_path, suffix):
    WRITERS[suffix](EVENTS.assign(code=[42, 428.0, 16.2], system="icd9cm"), path := tmp_path / f"claims.{suffix}")
    assert f'claims.{suffix}, column "code": the codes are stored as numbers' in error_of(geras.score, path)


def test_one_excel_cell_taken_for_a_number_is_noticed(tmp_path):
    excel(EVENTS.assign(code=["042", "I50.9", 1620]), tmp_path / "claims.xlsx")
    assert "stored as numbers" in error_of(geras.score, tmp_path / "claims.xlsx")


def test_cpt_codes_may_be_numbers_because_their_length_is_fixed():
    assert geras.load(EVENTS.assign(code=[100, 99214, 1320], system="CPT")).to_pandas("events").code.tolist() == [
        "00100",
        "99214",
        "01320",
    ]


@pytest.mark.parametrize("suffix", [s for s in WRITERS if s not in ("csv", "jsonl")])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    many = pd.concat([EVENTS] * 3000).assign(person_id=[f"p{n * 7919 % 10007}" for n in range(9000)])
    WRITERS[suffix](many, path := tmp_path / f"claims.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 + 1])
    assert f"claims.{suffix}" in error_of(geras.score, path)


def test_a_large_gzip_cut_short_at_any_place_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1000)
    packed = gzip.compress(
        ("person_id,code\n" + "".join(f"{n * 7919 % 100003},I509\n" for n in range(60_000))).encode()
    )
    for cut in (4, 9, 1001, 1002, 1003, 1004):
        (path := tmp_path / "events.csv.gz").write_bytes(packed[:-cut])
        assert "events.csv.gz" in error_of(geras.score, path)


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "headers": CLEAN.replace("person_id,date,system,code", " Person ID ,DATE,System ,Code"),
    "empty rows": CLEAN.replace("\nZ", "\n\n,,,\n   \nZ") + ",,,\n\n",
    "title": "Claims, second quarter\nExported by,the,data,team\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "line breaks in a note": CLEAN.replace("\n", ',"seen,\r\nthen ""sent"" home"\n').replace(
        'code,"seen,\r\nthen ""sent"" home"', "code,note"
    ),
    "totals": CLEAN + "Total,,,\n",
    "joined files": CLEAN + CLEAN,
    "day first": CLEAN.replace("2020-01-25", "25/01/2020")
    .replace("2020-02-03", "03/02/2020")
    .replace("2020-02-14", "14.2.2020"),
    "month names": CLEAN.replace("2020-01-25", "25JAN2020:10:00:00").replace("2020-02-03", '"Feb 3, 2020"'),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_csv_as_people_save_it(tmp_path, saved, encoding):
    (path := tmp_path / "events.csv").write_bytes(
        SAVED[saved].encode(encoding, "ignore").replace(b"\xff\xfe\xff\xfe", b"\xff\xfe")
    )
    result = geras.score(path, "charlson")
    assert dict(zip(result.person_id, result.charlson, strict=True)) == EXPECTED
    assert set(result.index_date) == {pd.Timestamp("2020-02-14")}
    assert set(result.charlson_status) == {"published"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("I50.9", "I50,9,"), "row 3: the row has more values"),
        (CLEAN + "SECRET,2020-0", "row 5: the row has fewer values"),
        (CLEAN.replace("I50.9", '"SECRET'), "row 3: the row has a quotation mark"),
        (
            "A title\n\n" + CLEAN.replace("\nZoë,2020-02-03", "\n\n\nZoë,SECRET"),
            'row 7, column "date": not a date',
        ),
        (CLEAN.replace("icd10cm", "SECRET"), 'row 3, column "system": a system that geras does not know'),
        (CLEAN.replace("code", "cdoe"), 'no column "code". Did you mean "cdoe"?'),
        (CLEAN.replace("system", "Code"), "two columns are called"),
        (
            CLEAN.replace("007", "1.23457E+15"),
            'row 2, column "person_id": an identifier that a spreadsheet has rounded',
        ),
        (CLEAN.partition("\n")[2].replace("007", "SECRET"), 'no column "person_id"'),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "is empty"),
        ("person_id,code\n1," + "x" * 9_000_000, "row 2"),
    ],
    ids=range(12),
)
def test_a_faulty_csv_says_where_and_quotes_no_data(tmp_path, text, message):
    (path := tmp_path / "events.csv").write_text(text, encoding="utf-8")
    error = error_of(geras.score, path)
    assert message in error
    assert "SECRET" not in error


def test_frames_of_every_library_with_ids_returned_as_given():
    ids = [-(2**63) + 1, 2**53 + 1, 7]
    events = EVENTS.assign(person_id=ids)
    kinds = [
        events,
        events.set_index("person_id"),
        events.astype({"code": "category"}),
        pa.table(events),
        pl.from_pandas(events),
    ]
    for frame in [*kinds, pl.from_pandas(events).lazy().cast({"system": pl.Categorical})]:
        assert scores(frame) == dict(zip(ids, EXPECTED.values(), strict=True))


def test_ids_that_floats_have_rounded_are_refused():
    assert list(scores(EVENTS.assign(person_id=[1.0, 2.0, 3.0]))) == [1, 2, 3]
    assert 'row 2, column "person_id"' in error_of(geras.score, EVENTS.assign(person_id=[1.0, 2.0**60, 3.0]))


def test_ids_spelt_differently_in_two_tables_are_refused():
    coverage = pd.DataFrame({"person_id": ["7", "Zoë", "NA"], "start": "2000-01-01", "end": None})
    assert "leading zeros" in error_of(geras.score, {"events": EVENTS, "coverage": coverage})


def test_tables_about_different_people_are_refused():
    events = pd.DataFrame({"person_id": range(20), "code": "I10"})
    people = pd.DataFrame({"person_id": range(100, 120), "sex": "F"})
    assert "No person in" in error_of(geras.score, {"events": events, "people": people})


def test_a_pandas_column_of_both_text_and_numbers():
    assert list(scores(EVENTS.assign(person_id=[1, "b", 3]))) == ["1", "3", "b"]
    assert "stored as numbers" in error_of(geras.score, EVENTS.assign(code=[42, "I50.9", "016.20"]))


@pytest.mark.parametrize("zone", ["America/New_York", "-05:00"])
def test_a_time_keeps_the_day_of_its_own_zone(tmp_path, zone):
    late = pa.array([datetime(2020, 1, 2, 4, 30)], pa.timestamp("us")).cast(pa.timestamp("us", zone))
    events = pa.table({"person_id": [1], "code": ["I10"], "date": late})
    pq.write_table(events, tmp_path / "events.parquet")
    for data in (events, tmp_path / "events.parquet"):
        assert geras.score(data, "charlson").index_date.tolist() == [pd.Timestamp("2020-01-01")]


def test_many_parts_in_many_formats(tmp_path):
    (parts := tmp_path / "events" / "system=icd9cm").mkdir(parents=True)
    EVENTS[:1].drop(columns="system").to_parquet(parts / "part-0.parquet")
    EVENTS[1:2].to_csv(tmp_path / "Events_2020.csv", index=False)
    pyreadstat.write_xport(EVENTS[2:], tmp_path / "x.xpt")
    (tmp_path / "events3.xpt.gz").write_bytes(gzip.compress((tmp_path / "x.xpt").read_bytes()))
    write(tmp_path, "~$events.xlsx", "a lock file")
    assert scores(tmp_path) == EXPECTED
    assert geras.check(tmp_path).remarks == [
        'x.xpt has the columns of events, but was not read. To include it, begin its name with "events".'
    ]


def test_an_error_names_the_part_that_holds_the_row(tmp_path):
    write(tmp_path, "events_1.csv", CLEAN)
    write(tmp_path, "events_2.csv", CLEAN.replace("2020-02-14", "2020-02-30"))
    assert error_of(geras.score, tmp_path).startswith('events_2.csv, row 4, column "date"')


def test_a_workbook_with_a_sheet_for_each_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "events.xlsx", engine="xlsxwriter") as workbook:
        pd.DataFrame({"Read me": ["Notes for the analyst"]}).to_excel(workbook, sheet_name="About", index=False)
        EVENTS.to_excel(workbook, sheet_name="Sheet2", index=False)
        pd.DataFrame({"person_id": ["007"], "death_date": [date(2020, 2, 1)]}).to_excel(workbook, sheet_name="People")
    assert scores(tmp_path / "events.xlsx") == EXPECTED | {"007": None}


def test_stata_value_labels_are_read(tmp_path):
    people = pd.DataFrame({"person_id": ["a", "b", "c"], "sex": [1, 2, None]})
    pyreadstat.write_dta(people, tmp_path / "people.dta", variable_value_labels={"sex": {1: "Female", 2: "Male"}})
    assert geras.load(people=tmp_path / "people.dta").to_pandas("people").sex.fillna("").tolist() == [
        "female",
        "male",
        "",
    ]


def test_a_json_key_that_first_appears_late_is_read(tmp_path):
    lines = [f'{{"person_id": {n}, "sex": "F"}}' for n in range(30_000)]
    write(tmp_path, "people.jsonl", "\n".join([*lines, '{"person_id": -1, "death_date": "2020-01-01"}']))
    assert geras.check(tmp_path).people["with a date of death"] == 1


@pytest.mark.parametrize(
    "line", ['{"person_id": "SECRET", ', "[" * 100_000 + "]" * 100_000, "3"], ids=["cut", "deep", "number"]
)
def test_faulty_json_lines(tmp_path, line):
    error = error_of(geras.score, write(tmp_path, "events.jsonl", f'{{"person_id": 1, "code": "I10"}}\n{line}'))
    assert "events.jsonl" in error
    assert "SECRET" not in error


def test_notes_keep_their_text_and_people_their_own_columns(tmp_path):
    (tmp_path / "notes.csv").write_bytes(b'note_id,person_id,text\n1,a," Falls:\r\n none "\n')
    write(tmp_path, "people.csv", "person_id,sex,Clinic Name\na,F,North")
    records = geras.load(tmp_path)
    assert records.to_pandas("notes").text.tolist() == [" Falls:\r\n none "]
    assert records.to_pandas("people").clinic_name.tolist() == ["North"]


@pytest.mark.parametrize("written", [["1.5", "1,200.5", "<5"], ["1,5", "1.200,5", "n/a"], ["1,5", "1\u00a0200,5", ""]])
def test_numbers_with_decimal_points_or_commas(written):
    assert geras.load(EVENTS.assign(value=written)).to_pandas("events").value.fillna(-1).tolist() == [
        1.5,
        1200.5,
        -1,
    ]


def test_a_comma_that_could_be_either_is_asked_about():
    assert 'row 2, column "value"' in error_of(geras.load, EVENTS.assign(value=["7", "1,234", "12"]))


def test_people_whose_rows_disagree():
    people = pd.DataFrame({"person_id": [*range(200), 0, 1], "sex": ["F"] * 200 + ["M", None]})
    records = geras.load(people=people)
    assert records.to_pandas("people").set_index("person_id").sex.isna().loc[lambda s: s].index.tolist() == [0]
    assert "rows disagree on sex" in error_of(geras.load, people=people[people.person_id < 5])


def test_a_cache_converts_a_file_once_and_notices_a_change(tmp_path, monkeypatch):
    path, cache = write(tmp_path, "events.csv", CLEAN), tmp_path / "cache"
    geras.check(path, cache=cache)
    with monkeypatch.context() as patch:
        patch.delattr(delimited.DelimitedFile, "convert")
        assert scores(path, cache=cache) == EXPECTED
    write(tmp_path, "events.csv", CLEAN.replace("I50.9", "I10"))
    assert scores(path, cache=cache) == EXPECTED | {"Zoë": 0}
