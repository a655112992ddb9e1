"""The same answers from DuckDB and from two executors, whose driver cannot hold the events or the notes."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import geras

import spark as spark_session
from helpers import SAMPLE, absent, error_of, scores, table, write

pytestmark = [
    pytest.mark.not_on_spark("these start a cluster of their own"),
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning", "ignore:PySpark does not"
    ),
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        absent("Java is not installed")
    with spark_session.session("local-cluster[2,1,1024]", tmp_path_factory.mktemp("spark"), result_cap="2m") as started:
        yield started


def alike(spark, call):
    ours, theirs = call(engine="duckdb"), call(engine=spark)
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert ours.attrs == theirs.attrs
    return theirs


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "-09:30"])
def test_a_time_falls_on_the_day_of_its_own_zone(spark, tmp_path, zone):
    times = pd.to_datetime(["2023-12-31 23:30", "2024-01-01 00:30"]).tz_localize(zone)
    events = pd.DataFrame({"person_id": ["a", "b"], "date": times, "system": "icd10cm", "code": "I50.9"})
    events.to_parquet(tmp_path / "events.parquet")
    found = alike(spark, lambda engine: geras.score(tmp_path, "charlson", as_of="2023-12-31", engine=engine))
    assert found.charlson.notna().tolist() == [True, False]


def test_untidy_text_means_the_same_to_both(spark):
    written = [
        "1",
        " 2 ",
        "1.0",
        "007",
        "-3",
        "+4",
        "1e3",
        "2.4",
        "2.6",
        ".5",
        "5.",
        "98.6F",
        "5d",
        "0x1p3",
        "1,5",
        "",
        ".",
    ]
    written += ["nan", "inf", "-Infinity", "9007199254740993.0", "1e400", "9" * 25, "İß", "a\tb\n", "1\n", None]
    expressions = [f"TRY_CAST(x AS {kind})" for kind in ("BIGINT", "INTEGER", "DOUBLE")]
    expressions += [r"regexp_full_match(x, '\d+')", r"regexp_matches(x, '\pL')", "trim(x, ' 0')", "length(x)", "md5(x)"]

    def answers(engine):
        with geras.load(table("person_id | code\n1 | I10"), engine=engine) as records:
            rows = records.engine.attach(pa.table({"x": written, "place": range(len(written))}))
            return records.engine.pandas(
                f"SELECT {', '.join(f'{e} AS c{n}' for n, e in enumerate(expressions))} FROM {rows} ORDER BY place"
            )

    assert alike(spark, answers).c0[2] == 1


@pytest.mark.parametrize("first", [1, 2**63])
def test_unsigned_identifiers_stay_as_they_are(spark, tmp_path, first):
    events = pa.table({"person_id": pa.array([first, first + 1], pa.uint64()), "code": ["I50.9", "I10"]})
    pq.write_table(events, path := tmp_path / "events.parquet")
    for data in (events, path):
        found = scores(data, engine=spark)
        assert {int(person): score for person, score in found.items()} == {first: 1, first + 1: 0}


def test_the_command_line_starts_a_spark_of_its_own(spark, tmp_path):
    command = ["score", SAMPLE, "--instrument", "charlson", "--memory", "0.8 GB", "--engine"]
    fresh = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    for engine in ("duckdb", "spark"):
        subprocess.run(
            [sys.executable, "-m", "geras", *command, engine, "-o", tmp_path / f"{engine}.csv"], check=True, env=fresh
        )
    assert (tmp_path / "spark.csv").read_bytes() == (tmp_path / "duckdb.csv").read_bytes()


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A third of 300 people use a walker. Their events and their notes are each several times the driver's cap."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("clinic") / "data [2020]"
    people = pd.DataFrame({"person_id": range(300), "birth_year": random.integers(1930, 1950, 300), "sex": "F"})
    days = pd.date_range("2018-01-01", "2020-12-31")
    events = pd.DataFrame({"person_id": random.integers(0, 300, 300_000), "date": random.choice(days, 300_000)})
    events = events.assign(system="icd10cm", code=random.choice(["I10", "E11.9", "J44.9", "M54.5"], len(events)))
    events.loc[(events.person_id < 100) & (random.random(len(events)) < 0.002), "code"] = "R26.81"
    notes = pd.DataFrame(
        {"note_id": range(900), "person_id": np.arange(900) % 300, "date": random.choice(days[-300:], 900)}
    )
    said = np.where(notes.person_id < 100, "Uses a walker. MMSE 24/30. ", "His wife uses a walker. No falls. ")
    notes["text"] = [words + random.bytes(3000).hex() for words in said]
    folder.mkdir()
    for name, rows in {"people": people, "events_1": events[:1000], "events+2": events[1000:], "notes": notes}.items():
        rows.to_parquet(folder / f"{name}.parquet", row_group_size=20_000)
    labels = people[["person_id"]].assign(
        date="2021-01-01", label=(people.person_id < 100) != (people.person_id % 9 == 0)
    )
    return folder, labels


def test_every_instrument_with_cover_and_a_wide_untidy_file(spark, tmp_path):
    assert alike(spark, lambda **engine: geras.score(SAMPLE, **engine)).kim.notna().sum() > 5
    rows = "".join(f"\np{n};05.10.2015;I10;" for n in range(200))
    path = write(
        tmp_path,
        "a.csv",
        f"Person ID;Date;DX1;DX2\n a ;30.09.2015;428.0;\nit's ${{x}}\\;01.10.2015;i21.9;I50.9\n;;;\nb;never;I10;{rows}",
    )
    scores = alike(spark, lambda **engine: geras.score(path, "charlson", as_of="last-diagnosis", **engine))
    assert scores.set_index("person_id").charlson[["a", "it's ${x}\\"]].tolist() == [1, 2]


def test_a_study_and_its_list_without_the_events_or_the_notes_on_the_driver(spark, clinic, tmp_path, without_figures):
    folder, labels = clinic
    assert spark._jsc.sc().getExecutorMemoryStatus().size() == 1 + 2
    with geras.load(folder, engine=spark) as records:
        for name in ("events", "notes"):
            assert "maxResultSize" in error_of(records.to_pandas, name)
        study = {"study": "detection", "labels": labels, "approaches": ["fuller"], "learners": ["logistic"]}
        study |= {"folds": 3, "pages": 0}
        ours = geras.run(study, tmp_path / "ours", data=folder)
        theirs = geras.run(study, tmp_path / "theirs", data=records)
        pd.testing.assert_frame_equal(ours.scores, theirs.scores, check_exact=True)
        listed = [
            geras.screen(tmp_path / "ours", data, tmp_path / f"{n}.csv", top=20)
            for n, data in enumerate([folder, records])
        ]
    pd.testing.assert_frame_equal(*listed, check_exact=True)
    assert listed[1].evidence.str.contains("Uses a walker").all() and listed[1].attrs["results"]["notes_read"] == 900


def test_the_sessions_own_tables_and_the_kernels(spark, tmp_path):
    notes = pd.DataFrame(
        {"note_id": range(60), "text": ["Unsteady gait, uses a cane.", "No chest pain or cough."] * 30}
    )
    frame = spark.createDataFrame(pa.table(notes)).repartitionByRange(2, "note_id").sortWithinPartitions("note_id")
    assert geras.mentions(frame).equals(geras.mentions(notes))
    geras.StableTopics(topics=2, iterations=20, min_count=1).fit(notes).save(tmp_path)
    assert len(alike(spark, lambda **engine: geras.apply_topics(tmp_path, notes, **engine))) >= 60

    events = table("Person ID | code | system\n1 | I21.9 | icd10cm\n2 | none of these | icd10cm")
    spark.createDataFrame(pa.table(events)).createTempView("events")
    assert 'events, column "code": not an ICD-10-CM code' in error_of(geras.score, spark, "charlson")
    assert (
        spark.conf.get("spark.sql.autoBroadcastJoinThreshold") != "-1"
        and not spark.sql("SHOW VIEWS IN global_temp LIKE 'geras*'").count()
    )
