"""MEDS, as the standard lays it out and as the MIMIC demo has it."""

import pandas as pd

import geras

from helpers import rows, scores, shared, table


def shard(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = table(text).astype({"subject_id": "int64", "numeric_value": "float32"})
    frame.assign(time=pd.to_datetime(frame.time, format="ISO8601")).to_parquet(path)


def test_shards_and_their_metadata(tmp_path):
    shard(
        tmp_path / "data/train/0.parquet",
        """
        subject_id | time             | code                            | numeric_value
        1          |                  | GENDER//F                       |
        1          | 1940-02-03       | MEDS_BIRTH                      |
        1          | 2020-01-01 08:00 | HOSPITAL_ADMISSION//URGENT      |
        1          | 2020-01-02 08:00 | LAB//51222//g/dL                | 9.5
        1          | 2020-01-02 08:00 | HR                              | 80
        1          | 2020-01-02 09:00 | MEDICATION//Donepezil//Not Given |
        1          | 2020-01-02 10:00 | MEDICATION//START//Memantine    |
        1          | 2020-01-05 12:00 | HOSPITAL_DISCHARGE//HOME        |
        1          | 2020-01-05 12:00 | DIAGNOSIS//ICD//9//4280         |
        1          | 2020-01-05 13:00 | PROCEDURE//ICD9//3995           |
        """,
    )
    shard(
        tmp_path / "data/held_out/0.parquet",
        """
        subject_id | time       | code             | numeric_value
        2          |            | Race/3           |
        2          | 2020-01-03 | ICD10CM/E11.22   |
        2          | 2020-01-03 | DX_77            |
        2          | 2020-01-03 | DIAGNOSIS//LOCAL |
        2          | 2021-01-01 | MEDS_DEATH       |
        3          | 2020-01-03 | WARD//7          |
        """,
    )
    (tmp_path / "metadata").mkdir()
    parents = [["SNOMED/84114007", "ICD10CM/I50", "ICD10CM/I50.9", "ICD10CM/N18"], None]
    codes = {"code": ["DX_77", "LAB//51222//g/dL"], "description": [None, "Hemoglobin"], "parent_codes": parents}
    pd.DataFrame(codes).to_parquet(tmp_path / "metadata/codes.parquet")
    with geras.load(tmp_path) as records:
        assert rows(records, "events", "person_id", "system", "code", "setting", "admitted", "value", "unit") == [
            "1 drug memantine - - - -",
            "1 icd9cm 4280 inpatient 2020-01-01 - -",
            "1 icd9proc 3995 - - - -",
            "1 lab hemoglobin - - 9.5 g/dL",
            "1 lab hr - - 80.0 -",
            "2 icd10cm E1122 - - - -",
            "2 icd10cm I509 - - - -",
            "2 icd10cm N18 - - - -",
        ]
        assert rows(records, "people", "person_id", "birth_date", "sex", "race", "death_date") == [
            "1 1940-02-03 female - -",
            "2 - - black 2021-01-01",
        ]
        assert sorted((p.outcome, p.rows) for p in records.problems) == [("set aside", 1), *[("skipped", 1)] * 2]
    assert scores(tmp_path) == {1: 1, 2: 5, 3: None}


def test_the_mimic_demo():
    folder = shared("data/meds_mimic_iv_demo")
    found, codes = geras.check(folder), pd.read_parquet(next(folder.glob("*.parquet")), columns=["code"]).code
    assert [read.rows for read in found.read] == [916_166]
    assert found.people.items() >= {"in all": 100, "with a date of death": 31}.items()
    events = {system.system: system.events for system in found.systems}
    assert (events["icd9cm"], events["icd10cm"], events["icd9proc"] + events["icd10pcs"]) == (2193, 2313, 722)
    about_people_and_stays = codes.str.match("MEDS_|GENDER|HOSPITAL_").sum()
    assert found.rows["events"] + sum(p.rows for p in found.problems) + about_people_and_stays == len(codes)
