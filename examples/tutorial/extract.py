"""Write an extract of a simulated hospital as an analyst might receive it, with its own names, dates and separators.

python extract.py FOLDER LAST_DAY
"""

import sys
from pathlib import Path

import pandas as pd

import geras

PEOPLE = 1500


def save(table, path, title):
    with path.open("w", encoding="cp1252", newline="") as stream:
        stream.write(f"{title}\r\n\r\n")
        table.to_csv(stream, sep=";", index=False, date_format="%d/%m/%Y", lineterminator="\r\n")


def main(folder, last_day):
    if not (simulated := Path("simulated")).exists():
        geras.simulate_health_system(simulated, PEOPLE)
    people, coverage, events, notes = (
        pd.read_parquet(simulated / "data" / f"{name}.parquet", to_pandas_kwargs={"date_as_object": False})
        for name in ("people", "coverage", "events", "notes")
    )
    events, notes = (rows[rows.date <= last_day] for rows in (events, notes))
    diagnoses, drugs = (events[events.system.isin(systems)] for systems in (["icd9cm", "icd10cm"], ["drug"]))
    tables = {
        "patients": {
            "MRN": people.person_id,
            "DOB": people.birth_date,
            "Gender": people.sex.map({"male": 1, "female": 2}),
            "Deceased": people.death_date.where(people.death_date <= last_day),
            "Clinic": people.site,
            "Care Team": "Équipe " + (people.index % 4 + 1).astype(str),
        },
        "enrolment": {"MRN": coverage.person_id, "From": coverage.start, "To": coverage.end},
        "diagnoses": {
            "MRN": diagnoses.person_id,
            "Service Date": diagnoses.date,
            "Dx": diagnoses.code.str.lower(),
            "Class": diagnoses.setting.str[:3].str.upper(),
        },
        "prescriptions": {"MRN": drugs.person_id, "Written": drugs.date, "Medication": drugs.code.str.upper()},
        "letters": {"ID": notes.note_id, "MRN": notes.person_id, "Date": notes.date, "Body": notes.text},
    }
    Path(folder).mkdir(exist_ok=True)
    for name, columns in tables.items():
        save(pd.DataFrame(columns), Path(folder, f"{name}.csv"), f"Simulated {name}, to {last_day}")


if __name__ == "__main__":
    main(*sys.argv[1:])
