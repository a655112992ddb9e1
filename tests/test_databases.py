"""Databases: a real PostgreSQL server, and SQLite."""

import gzip
import io
import sqlite3
import traceback
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import geras
from geras.cli import main

import postgres
from helpers import SAMPLE, absent, error_of, scores, shared, write
from postgres import PASSWORD


@pytest.fixture(scope="module")
def server():
    if not postgres.programs():
        absent("PostgreSQL's initdb is not installed")
    with postgres.running() as server:
        yield server


def events_view(server, schema, code, rows=10, before=""):
    """People 1 to `rows`, one a day back from the end of 2020."""
    server.run(f"""
        CREATE SCHEMA {schema}; {before}
        CREATE VIEW {schema}.events AS SELECT n AS person_id, DATE '2021-01-01' - n AS date, {code} AS code
        FROM generate_series(1, {rows}) n""")
    return server.url(schema)


def test_omop_gives_the_same_from_a_server_as_from_files(server):
    folder = shared("data/omop_mimic_iv_demo")
    server.run("CREATE SCHEMA cdm")
    for name in ("person", "death", "observation_period", "visit_occurrence", "condition_occurrence", "2b_concept"):
        with gzip.open(folder / f"{name}.csv.gz") as csv:
            server.load(f"cdm.{name.removeprefix('2b_')}", csv)
    server.run("CREATE TABLE cdm.condition_occurrence_old AS SELECT * FROM cdm.condition_occurrence LIMIT 9")
    server.run("UPDATE cdm.condition_occurrence_old SET condition_source_value = 'C78.0', person_id = 5")
    # The second day's window opens during a stay, whose diagnoses are dated before it and count at discharge.
    with geras.load(folder) as files:
        for as_of in ("last-diagnosis", "2180-07-25"):
            ours, theirs = (geras.score(data, "charlson", as_of=as_of) for data in (server.url("cdm"), files))
            assert ours.person_id.dtype.kind == "i"
            assert ours.charlson.max() > 0
            ours = ours.astype({"person_id": theirs.person_id.dtype}).sort_values("person_id", ignore_index=True)
            pd.testing.assert_frame_equal(ours, theirs)


def test_only_the_columns_and_days_that_are_needed_are_fetched(server):
    url = events_view(server, "needs", "CASE WHEN n > 370 THEN (1 / (n - n))::text ELSE 'I50.9' END", 1500)
    server.run("""
        CREATE TABLE needs.people AS SELECT 1 AS person_id, NULL::date AS death_date, 'F' AS sex, 'Ann' AS name;
        CREATE ROLE analyst LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA needs TO analyst;
        GRANT SELECT ON needs.events TO analyst; GRANT SELECT (person_id, death_date) ON needs.people TO analyst""")
    found = scores(server.url("needs", "analyst", "x"), as_of="2020-12-31")
    assert found == {person: 1 if person <= 365 else None for person in range(1, 1501)}
    dates = pd.DataFrame({"person_id": [1, 365], "index_date": ["2020-12-30", "2020-12-31"]})
    assert scores(url, index_dates=dates) == {1: None, 365: 1}
    assert scores(url, window=100) == {person: 1 if person <= 100 else None for person in range(1, 1501)}
    assert 'Table "events" could not be read' in error_of(scores, url, as_of="last-diagnosis")
    assert 'Table "people"' in error_of(scores, server.url("needs", "analyst", "x"), "segal", as_of="2020-12-31")


def test_a_first_table_that_ends_late_costs_no_one_their_window(server, tmp_path):
    server.run("""
        CREATE SCHEMA late;
        CREATE VIEW late.stray AS SELECT 0 AS person_id, DATE '2023-01-01' AS date, 'I10' AS code;
        CREATE VIEW late.claims AS SELECT n AS person_id, DATE '2021-01-01' - n AS date, 'I50.9' AS code
        FROM generate_series(1, 1500) n""")
    source = f'database = "{server.url("late")}"\n[[events]]\ntable = "stray"\n[[events]]\ntable = "claims"'
    found = scores(write(tmp_path, "source.toml", source))
    assert found == {person: 1 if 1 <= person <= 365 else None for person in range(1501)}


def test_a_list_fetches_only_the_notes_of_its_window(server, saved):
    server.run("CREATE SCHEMA monthly")
    for path in (saved / "data").glob("*.parquet"):
        rows = io.BytesIO(pd.read_parquet(path).to_csv(index=False).encode())
        server.load(f"monthly.{path.stem}", rows, person_id="text", note_id="text", stay_id="text")
    server.run("""
        ALTER TABLE monthly.notes RENAME TO recent;
        CREATE VIEW monthly.notes AS SELECT note_id, person_id, date, type, text FROM monthly.recent
        UNION ALL SELECT 'old', person_id, DATE '2001-01-01', '', (1 / (length(text) * 0))::text FROM monthly.recent""")
    ours, theirs = (geras.screen(saved / "study", data, top=10) for data in (server.url("monthly"), saved / "data"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert 'Table "notes" could not be read' in error_of(geras.check, server.url("monthly"))


def test_the_server_is_told_to_allow_no_writing(server):
    url = events_view(
        server, "writes", "'I50.9' || left(nextval('writes.n')::text, 0)", before="CREATE SEQUENCE writes.n;"
    )
    assert "could not be read" in error_of(geras.check, url)
    assert server.run("SELECT is_called FROM writes.n") == [[False]]


def test_a_servers_error_may_quote_a_row_and_is_not_passed_on(server, caplog):
    message = error_of(geras.check, events_view(server, "quotes", "CAST('Ann Smith' || n AS integer)::text"))
    assert "the server gave an error" in message
    assert "Smith" not in message + caplog.text


def test_a_connection_lost_halfway_leaves_nothing(server, tmp_path, capsys):
    code = "CASE WHEN n = 3000 THEN pg_terminate_backend(pg_backend_pid())::text ELSE 'I50.9' END"
    url = events_view(server, "lost", code, 6000)
    assert main(["score", url, "-o", str(tmp_path / "scores.csv"), "--cache", str(tmp_path)]) == 1
    assert 'Table "events" could not be read, because the connection was lost' in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_no_error_shows_a_password(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GERAS_DEBUG", "1")
    url, closed = server.url(), postgres.Server(postgres.free_port()).url()
    missing = write(tmp_path, "source.toml", f'database = "{url}"\n[events]\ntable = "claims"')
    for data, message in [
        (closed, "could not be reached"),
        (server.url(password=PASSWORD + "x"), "password authentication failed"),
        (f"{server.url(password='x')}?secret={PASSWORD}", "could not be reached"),
        (f"{url}?sslmode=require", "Install psycopg"),
        (url, "has no table called events"),
        (missing, 'has no table "claims"'),
        (url.replace("postgresql", "postgresql+nothing"), "is not installed"),
        (url.replace("owner:", "owner:x@"), "%40"),
        (url.replace("@127.0.0.1", "").replace(f":{server.port}", ""), "URL cannot be read"),
        (f"host=127.0.0.1 password={PASSWORD}", "URL cannot be read"),
        (url.replace(f":{PASSWORD}", ""), "asks for a password"),
        (f"jdbc:{url}", "URL cannot be read"),
        (Path(url), "URL cannot be read"),
        ({"events": url}, "cannot come from a database URL"),
    ]:
        with pytest.raises(geras.GerasError, match=message) as raised:
            geras.check(data)
        assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_a_source_toml_maps_tables(server, tmp_path, monkeypatch):
    server.run("""
        CREATE SCHEMA ehr;
        CREATE TABLE ehr."Dx; List" ("Visit" int, "ICD" varchar(8), "Code As Number" numeric);
        CREATE TABLE ehr.visits (visit numeric(38), mrn text, left_at timestamptz);
        INSERT INTO ehr."Dx; List" VALUES (1, 'I50.9', 428.0), (2, 'I21.9', 42), (3, 'C78.0', 42);
        INSERT INTO ehr.visits VALUES
            (1, '007', '2020-01-05 12:00'), (2, '007', '2020-02-05 12:00'), (3, '007', '2010-02-05')""")
    monkeypatch.setenv("GERAS_DATABASE_PASSWORD", PASSWORD)
    source = f"""
        database = "{server.url().replace(f":{PASSWORD}", "")}"
        [events]
        table = "ehr.dx; list"
        join = {{ table = "ehr.visits", on = "visit" }}
        columns = {{ person_id = "MRN", date = "left_at", code = "ICD" }}"""
    assert scores(write(tmp_path, "source.toml", source), as_of="2020-12-31") == {"007": 2}
    numbers = write(tmp_path, "source.toml", source.replace('"ICD"', '"Code As Number"'))
    assert "the codes are stored as numbers" in error_of(scores, numbers)


def test_a_study_records_its_database_without_the_password(server, tmp_path, without_figures):
    geras.simulate_health_system(tmp_path, people=400, notes=False)
    server.run("CREATE SCHEMA study")
    events = pd.read_parquet(tmp_path / "data/events.parquet").query("system in ('icd9cm', 'icd10cm')")
    people = pd.read_parquet(tmp_path / "data/people.parquet")[["person_id", "birth_date", "sex", "death_date"]]
    for name, frame in {"events": events[["person_id", "date", "system", "code"]], "people": people}.items():
        server.load(f"study.{name}", io.BytesIO(frame.to_csv(index=False).encode()), person_id="text")
    study = f"""study = "claims-frailty"\ndata = "{server.url("study")}"\nlabels = "fried.csv"
        folds = 2\ncompare = []\noutcomes = []\ninstruments = []"""
    found = geras.run(write(tmp_path, "study.toml", study), tmp_path / "out")
    assert found["settings"]["data"] == "postgresql://127.0.0.1/postgres"
    assert found["tables_read"]["events"]["rows"] == len(events)
    assert not [
        path for path in (tmp_path / "out").rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()
    ]
    misplaced = write(tmp_path, "study.toml", study.replace("fried.csv", server.url()))
    assert PASSWORD not in error_of(geras.run, misplaced, tmp_path / "out")


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "my data.db")) as database:
        for file in SAMPLE.glob("*.csv"):
            pd.read_csv(file, dtype=str).to_sql(file.stem.upper(), database, index=False)
    pd.testing.assert_frame_equal(
        geras.score(f"sqlite:///{path}", as_of="2023-12-31"), geras.score(SAMPLE, as_of="2023-12-31")
    )
    assert "no such file" in error_of(geras.score, f"sqlite:///{tmp_path}/other.db")
    assert list(tmp_path.iterdir()) == [path]
