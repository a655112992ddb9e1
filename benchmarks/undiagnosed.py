"""Time the undiagnosed study at the paper's size, with the topics already fitted.

python benchmarks/undiagnosed.py FOLDER NOTES_FOLDER [--share 0.1]
"""

import argparse
import json
import shutil
from pathlib import Path

from timing import GERAS, apart, run, show

PEOPLE, CASES, NOTES, DAYS = 11_166, 1_861, 2_500_000, 1275
SIGNS = ["", " Daughter reports memory loss.", " He was confused about his pills.", " Missed two appointments."]


def real_documents(notes):
    import pandas as pd
    from notes import SETS

    return pd.concat(pd.read_json(Path(notes, f"{name}.jsonl.gz"), lines=True).text for name in SETS).tolist()


def fit_topics(folder, notes):
    import geras

    geras.StableTopics(topics=1000, iterations=250).fit(real_documents(notes)).save(Path(folder, "topics"))


def make_papers_size(folder, notes, share):
    people, cases, count = (round(float(share) * n) for n in (PEOPLE, CASES, NOTES))
    make_data(Path(folder), notes, people, cases, count, count)


def make_data(folder, documents, people, cases, notes, events, note_days=DAYS, diagnosed=True):
    """A note joins two real documents, so that few are alike. Everyone is eligible, and so is read again to score."""
    import duckdb
    import pandas as pd

    from geras.records.catalogue import codes_below

    folder.mkdir(parents=True, exist_ok=True)
    db, codes = duckdb.connect(), [code for start in "EHIJKLMNRZ" for code in codes_below("icd10cm", start)[::4]]
    db.register("given", pd.DataFrame({"text": (documents := real_documents(documents))}).reset_index())
    db.register("codes", pd.DataFrame({"code": codes}).reset_index())
    db.execute(f"""
        SET preserve_insertion_order = false;
        CREATE MACRO draw(n, salt, below) AS CAST(hash(n, salt) % below AS INTEGER);
        CREATE MACRO some_day(n) AS DATE '2023-12-31' - draw(n, 'day', {DAYS});
        CREATE TABLE documents AS FROM given;
        COPY (SELECT n AS person_id, DATE '1935-01-01' + draw(n, 'born', 5000) AS birth_date,
            if(n % 8 = 0, 'female', 'male') AS sex FROM range({people}) t(n)) TO '{folder}/people.parquet';
        COPY (SELECT n % {people} AS person_id, some_day(n) AS date, 'icd10cm' AS system, code FROM range({events}) t(n)
            JOIN codes ON index = draw(n, 'code', 1 + draw(n % {people} * 20 + n % 19, 'own', {len(codes)}))
            UNION ALL SELECT n, DATE '2023-12-31' - draw(n, 'day', 150), 'icd10cm', 'G309'
            FROM range({cases * diagnosed}) t(n)
        ) TO '{folder}/events.parquet';
        COPY (SELECT n AS note_id, n % {people} AS person_id, DATE '2023-12-31' - draw(n, 'day', {note_days}) AS date,
            'type ' || draw(n, 0, 90) AS type,
            a.text || ' ' || b.text ||
            {SIGNS}[1 + if(draw(n, 1, if(n % {people} < {cases}, 80, 300)) = 0, 1 + n % 3, 0)]
            AS text FROM range({notes}) t(n) JOIN documents a ON a.index = draw(n, 'a', {len(documents)})
            JOIN documents b ON b.index = draw(n, 'b', {len(documents)})
        ) TO '{folder}/notes.parquet' (ROW_GROUP_SIZE 10000)
    """)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes", type=Path, help="the folder of the four sets of notes.py")
    parser.add_argument("--share", type=float, default=1.0, help="of the paper's size")
    options = parser.parse_args()
    (data := options.folder / "data").mkdir(parents=True, exist_ok=True)
    if not (options.folder / "topics").exists():
        apart(fit_topics, options.folder, options.notes)
    apart(make_papers_size, data, options.notes, options.share)
    study = 'study = "undiagnosed"\ndata = "data"\ncondition = "dementia"\ntopics.model = "topics"\n'
    (options.folder / "study.toml").write_text(study, "utf-8")
    shutil.rmtree(results := options.folder / "results", ignore_errors=True)
    show("undiagnosed", run([GERAS, "run", options.folder / "study.toml", "-o", results]))
    found = json.loads((results / "results.json").read_text("utf-8"))
    print({name: found[name] for name in ("cases", "controls", "undiagnosed", "features")})


if __name__ == "__main__":
    main()
