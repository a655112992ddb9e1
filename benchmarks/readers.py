"""The rate and peak memory of each reader at two sizes, as whole processes. Linux or macOS, with the machine idle.

    python benchmarks/readers.py FOLDER [--rows 4000000] [--only omop-csv,meds]

Each run is `geras score --instrument charlson` on the same simulated diagnoses, five to a visit and forty to a person.
FHIR and the databases get a quarter of the rows. FOLDER keeps the generated data for the next run.
"""

import argparse
import hashlib
import sqlite3
import sys
import zipfile
from contextlib import ExitStack, closing
from pathlib import Path

from timing import GERAS, apart, run

SHARES = {"omop-parquet": 1, "omop-csv": 1, "omop-zip": 1, "meds": 1}
SHARES |= dict.fromkeys(("fhir-ndjson", "fhir-bundles", "omop-sqlite", "omop-postgresql"), 4)
OMOP = {
    "person": "SELECT DISTINCT person AS person_id, 8507 + person % 2 * 25 AS gender_concept_id, "
    "1930 + person % 30 AS year_of_birth FROM rows",
    "visit_occurrence": "SELECT visit AS visit_occurrence_id, person AS person_id, 9202 - stay AS visit_concept_id, "
    "day - 3 * stay AS visit_start_date, day AS visit_end_date FROM rows WHERE n % 5 = 0",
    "condition_occurrence": "SELECT n AS condition_occurrence_id, person AS person_id, 1 AS condition_concept_id, "
    "day - 3 * stay AS condition_start_date, visit AS visit_occurrence_id, code AS condition_source_value, "
    "concept AS condition_source_concept_id FROM rows",
    "concept": "SELECT concept AS concept_id, code AS concept_name, 'ICD10CM' AS vocabulary_id, code AS concept_code "
    "FROM codes",
}
MEDS = "SELECT person AS subject_id, day::TIMESTAMP AS time, 'ICD10CM/' || code AS code, NULL::FLOAT AS numeric_value"
_ABOUT = "subject: {reference: 'Patient/' || person}"
_CODING = "{coding: [{system: 'http://terminology.hl7.org/CodeSystem/condition-%s', code: '%s'}]}"
FHIR = {
    "Patient": ("n % 40 = 0", "id: person::TEXT, gender: 'female', birthDate: (1930 + person % 30) || '-02-03'"),
    "Encounter": (
        "n % 5 = 0",
        f"id: visit::TEXT, status: 'finished', class: {{code: if(stay = 1, 'IMP', 'AMB')}}, {_ABOUT}, "
        'period: {start: day - 3 * stay, "end": day}',
    ),
    "Condition": (
        "TRUE",
        f"id: n::TEXT, clinicalStatus: {_CODING % ('clinical', 'active')}, "
        f"verificationStatus: {_CODING % ('ver-status', 'confirmed')}, "
        f"code: {{coding: [{{system: 'http://hl7.org/fhir/sid/icd-10-cm', code: code}}]}}, {_ABOUT}, "
        "encounter: {reference: 'Encounter/' || visit}, recordedDate: day - 3 * stay",
    ),
}


def simulated(rows):
    import duckdb
    import pyarrow as pa

    from geras.records.catalogue import codes_below

    listed = [code for letter in "CEFGIJKMNR" for code in codes_below("icd10cm", letter)]
    database = duckdb.connect()
    database.register("codes", pa.table({"concept": range(2, len(listed) + 2), "code": listed}))
    database.sql(f"""
        CREATE VIEW rows AS SELECT n, n // 40 + 1 AS person, n // 5 + 1 AS visit, (n // 5 % 10 = 0)::INT AS stay,
            DATE '2022-01-01' + (hash(n // 5) % 365)::INT AS day, concept, code
        FROM range({rows}) t(n) JOIN codes ON concept = 2 + hash(n) % {len(listed)}""")
    return database


def generate(reader, rows, target):
    database, folder = simulated(rows), Path(f"{target}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    resources = {
        kind: f"SELECT person, to_json({{resourceType: '{kind}', {elements}}}) AS json FROM rows WHERE {which}"
        for kind, (which, elements) in FHIR.items()
    }
    if reader == "meds":
        database.sql(f"COPY ({MEDS} FROM rows) TO '{folder}/0.parquet'")
    elif reader == "fhir-ndjson":
        for kind, query in resources.items():
            as_lines = "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t'"
            database.sql(f"COPY (SELECT json FROM ({query})) TO '{folder}/{kind}.ndjson' ({as_lines})")
    elif reader == "fhir-bundles":
        entries = f"""SELECT person // 10, string_agg('{{"resource":' || json || '}}', ',')
            FROM ({" UNION ALL ".join(resources.values())}) GROUP BY 1"""
        for number, text in database.sql(entries).fetchall():
            (folder / f"{number}.json").write_text(f'{{"resourceType":"Bundle","type":"collection","entry":[{text}]}}')
    elif reader == "omop-sqlite":
        with closing(sqlite3.connect(folder / "omop.db")) as copy:
            for table, query in OMOP.items():
                frame = database.sql(query).df()
                days = [column for column in frame if column.endswith("_date")]
                frame.astype(dict.fromkeys(days, str)).to_sql(table, copy, index=False, if_exists="replace")
    else:
        for table, query in OMOP.items():
            database.sql(f"COPY ({query}) TO '{folder}/{table}.{'parquet' if reader == 'omop-parquet' else 'csv'}'")
    if reader == "omop-zip":
        with zipfile.ZipFile(folder / "omop.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for file in folder.glob("*.csv"):
                packed.write(file, file.name)
                file.unlink()
    folder.rename(target)


def served(folder, stack, driver):
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    import postgres

    server = stack.enter_context(postgres.running())
    for file in folder.glob("*.csv"):
        with file.open("rb") as csv:
            server.load(file.stem, csv)
    return server.url().replace("://", f"+{driver}://")


def digest(scores):
    """Of the people and their scores, whichever way the identifiers sort."""
    with scores.open() as lines:
        return sum(int(hashlib.sha256(",".join(line.split(",")[:3]).encode()).hexdigest(), 16) for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--only", default=",".join(SHARES))
    parser.add_argument("--driver", default="pg8000", help="for PostgreSQL")
    options = parser.parse_args()
    answers = {}
    print("| reader | diagnoses | MB on disk | seconds | diagnoses a second | peak MB |\n" + "| --- " * 6 + "|")
    for reader in options.only.split(","):
        for rows in (options.rows // SHARES[reader] // 10, options.rows // SHARES[reader]):
            folder, scores = options.folder.resolve() / f"{reader}-{rows}", options.folder / "scores.csv"
            if not folder.exists():
                apart(generate, reader, rows, folder)
            with ExitStack() as stack:
                data = f"sqlite:///{folder}/omop.db" if reader == "omop-sqlite" else folder
                data = served(folder, stack, options.driver) if reader == "omop-postgresql" else data
                seconds, peak, _ = run([GERAS, "score", data, "-o", scores, "--instrument", "charlson"])
            if answers.setdefault(rows, found := digest(scores)) != found:
                raise SystemExit(f"{reader} gives other scores than an earlier reader of the same {rows:,} rows.")
            size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
            print(
                f"| {reader} | {rows:,} | {size:,.0f} | {seconds:.1f} | {rows / seconds:,.0f} | {peak:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
