"""Hide the codes of 40% of the people with a condition, and see whether the undiagnosed study finds them again.

python examples/codiesp/hidden_codes.py cases.jsonl.gz FOLDER [SEED]

The text is the English machine translation of CodiEsp (Miranda-Escalada et al., CLEF eHealth 2020, CC BY 4.0):
published case reports, 1,000 of which professionals coded. Each stands here for a person with one note.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import geras

CONDITIONS = {"cancer": ("C00", "C96"), "hypertension": ("I10", "I10"), "diabetes": ("E08", "E14")}
HIDDEN = 0.4
WRITTEN, CODED = "2020-06-01", "2020-06-02"
ONE_NOTE = {"window_days": 7, "gap_days": 0, "visit_days": 1, "min_age": 0, "age_within": 120}
DAYS = {"data_begin": "2020-05-20", "data_end": CODED}


def hide_and_find(cases, name, folder, seed):
    """The model sees the text alone: no other code is given, and everyone has the same age and sex."""
    coded = cases.explode("diagnoses").rename(columns={"diagnoses": "code"})
    coded = coded[coded.code.str[:3].between(*CONDITIONS[name])]
    hidden = coded.id.drop_duplicates().sample(frac=HIDDEN, random_state=seed)
    visits = pd.DataFrame({"id": cases.id, "code": "Z00.00"})
    events = pd.concat([coded.loc[~coded.id.isin(hidden), ["id", "code"]], visits]).assign(system="icd10cm", date=CODED)
    data = {
        "people": cases[["id"]].assign(birth_date="1950-01-01", sex="female"),
        "events": events,
        "notes": cases[["id", "text"]].assign(note_id=cases.id, date=WRITTEN),
    }
    study = {
        "study": "undiagnosed",
        "data": {kind: table.rename(columns={"id": "person_id"}) for kind, table in data.items()},
        "condition": pd.DataFrame({"system": "icd10cm", "code": ["-".join(CONDITIONS[name])]}),
        "topics": {"model": str(folder / "topics")},
    }
    scores = geras.run(study | ONE_NOTE | DAYS, folder / name, name=name, seed=seed).scores
    auc = roc_auc_score(scores.person_id.isin(hidden), scores.score)
    print(f"{name}: AUC {auc:.3f} for {len(hidden)} hidden cases among {len(scores)} uncoded people")
    return auc


def main(path, folder, seed=0):
    cases, folder = pd.read_json(path, lines=True), Path(folder)
    if not (folder / "topics").exists():
        geras.StableTopics().fit(cases.text).save(folder / "topics")
    aucs = [hide_and_find(cases.dropna(subset="diagnoses"), name, folder, int(seed)) for name in CONDITIONS]
    print(f"Mean AUC {np.mean(aucs):.3f}")
    return np.mean(aucs)


if __name__ == "__main__":
    main(*sys.argv[1:])
