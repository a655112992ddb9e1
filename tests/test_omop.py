"""OMOP: made-up tables that show each rule, then the public copies against counts made with pandas alone."""

import zipfile

import pandas as pd
import pytest

import geras

from helpers import error_of, rows, scores, shared, statuses, write

CONDITIONS = (
    "person_id,condition_start_date,condition_source_value,condition_source_concept_id,condition_concept_id,"
    "visit_occurrence_id"
)
PERIODS = "person_id,observation_period_start_date,observation_period_end_date,period_type_concept_id"
CONCEPTS = "concept_id,vocabulary_id,concept_code,concept_name"


def cdm(folder, conditions, **tables):
    tables.setdefault("person", "person_id,gender_concept_id,year_of_birth\n1,8507,1940\n2,8532,1940\n3,0,1940")
    for name, text in (tables | {"condition_occurrence": f"{CONDITIONS}\n{conditions.strip()}"}).items():
        write(folder, f"{name}.csv", text)
    return folder


def test_codes_come_from_every_table_and_count_once(tmp_path, monkeypatch):
    monkeypatch.setattr("geras.sources.layouts.omop.events._SLICE_ROWS", 3)
    data = cdm(
        tmp_path,
        """
        1,2020-01-05,x,10,21,
        1,2020-01-05,x,10,22,
        1,2020-02-05,x,10,22,
        2,2020-01-05,R26.81,0,0,
        2,2020-01-05,4280,11,23,
        2,2020-01-05,V434,44820000,0,
        2,2020-01-05,E8809,45600678,0,
        3,2014-01-05,E8809,0,0,
        3,2020-01-05,heart trouble,0,23,
        """,
        concept=f"""{CONCEPTS}
            10,ICD10CM,E11.22,Diabetes with kidney disease
            11,Read,4280,Not an ICD code
            23,SNOMED,84114007,Heart failure
            30,RxNorm,997223,Donepezil 10 MG
            40,LOINC,718-7,Hemoglobin
            50,UCUM,g/dL,gram per deciliter""",
        observation="""person_id,observation_date,observation_source_value,observation_source_concept_id,observation_concept_id
            1,2020-01-05,x,10,24
            2,2020-01-05,Z74.01,0,0
            2,2020-01-05,4280,0,0""",
        device_exposure="""person_id,device_exposure_start_date,device_source_value,device_concept_id
            2,2020-01-05,E0100,0""",
        drug_exposure="person_id,drug_exposure_start_date,drug_source_value,drug_concept_id\n2,2020-01-05,77,30",
        measurement="""person_id,measurement_date,measurement_source_value,measurement_concept_id,value_as_number,range_low,range_high,unit_concept_id
            2,2020-01-05,51881,40,9.5,12,16,50""",
    )
    with geras.load(data) as records:
        assert rows(records, "events", "person_id", "system", "code") == [
            *["1 icd10cm E1122"] * 2,
            *("2 drug donepezil 10 mg", "2 hcpcs E0100", "2 icd10cm E8809", "2 icd10cm R2681", "2 icd10cm Z7401"),
            *("2 icd9cm V434", "2 loinc 718-7", "2 rxnorm 997223", "2 snomed 84114007"),
            *("3 icd9cm E8809", "3 snomed 84114007"),
        ]
        assert rows(records, "events", "value", "unit", "low", "high")[-1] == "9.5 g/dL 12.0 16.0"
        assert [(p.rows, p.reason[:16]) for p in records.problems] == [
            (1, "a source code re"),
            (1, "a code of no sys"),
            (1, "a source code re"),
        ]
    own = 'name = "pill"\ntitle = "A"\ncitation = "A"\nwindow_days = 99\n[conditions.a]\nweight = 1\nrxnorm = "997223"'
    assert geras.score(data, write(tmp_path, "pill.toml", own)).pill.tolist() == [0, 1, 0]


def test_visits_people_and_notes(tmp_path):
    data = cdm(
        tmp_path,
        """
        1,2020-01-02,I50.9,0,0,1.0
        1,2015-01-01,I21.9,0,0,1.0
        2,2020-01-02,I50.9,0,0,2.0
        3,2020-01-02,I50.9,0,0,3.0
        3,2020-01-02,I10,0,0,
        """,
        visit_occurrence="""visit_occurrence_id,visit_concept_id,visit_start_date,visit_end_date
            1,9201,2020-01-01,2020-01-09
            2,9201,2020-01-01,2099-12-31
            3,8863,2020-01-01,2020-03-01""",
        person="""person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,race_concept_id,race_source_value
            1,8507,1940,2,29,8516,
            2,8532,1941,3,,0,Asian
            3,0,1942,,,0,7""",
        death="person_id,death_date\n2,2021-01-01",
        note='note_id,person_id,note_date,note_title,note_text\n9,1,2020-01-09,Discharge,"Uses a walker, daily."',
    )
    with geras.load(data) as records:
        assert rows(records, "events", "person_id", "date", "code", "setting", "admitted") == [
            "1 2015-01-01 I219 inpatient 2020-01-01",
            "1 2020-01-09 I509 inpatient 2020-01-01",
            "2 2020-01-02 I509 inpatient 2020-01-01",
            "3 2020-01-02 I10 - -",
            "3 2020-01-02 I509 nursing 2020-01-01",
        ]
        assert rows(records, "people", "birth_date", "sex", "race", "death_date") == [
            "1940-02-29 male black -",
            "1941-03-15 female asian 2021-01-01",
            "1942-07-01 - - -",
        ]
    assert geras.mentions(data)[["note_id", "text"]].to_numpy().tolist() == [["9", "walker"]]


@pytest.mark.parametrize(
    ("kind", "short"),
    [(32813, "missing: not covered for the window (in an observation period)"), (44814724, "adapted: observed for")],
)
def test_an_observation_period_is_cover(tmp_path, kind, short):
    periods = (
        f"{PERIODS}\n1,2020-06-01,2020-12-31,{kind}\n2,2019-01-01,2020-12-31,{kind}\n3,2020-06-01,2020-12-31,{kind}"
    )
    result = geras.score(cdm(tmp_path, "1,2020-12-31,I50.9,0,0,", observation_period=periods), "charlson")
    assert result.charlson[1] == 0
    assert result.charlson_status[0].startswith(short)
    assert result.charlson_status[2].startswith("missing: not covered")


def test_a_condition_without_a_code_is_never_a_silent_zero(tmp_path):
    periods = f"{PERIODS}\n1,2019-01-01,2020-12-31,0\n2,2019-01-01,2020-12-31,0"
    # Of these numbers of a site's own, 4280 is an ICD-9 code by chance.
    local = "2,2020-12-31,4280,0,5,\n2,2020-12-31,1001,0,6,\n2,2020-12-31,1002,0,7,\n2,2020-12-31,4111222,0,7,"
    local += "\n2,2020-12-31,1004,0,7,\n2,2020-12-31,1005,0,7,"
    found = statuses(cdm(tmp_path, f"1,2020-12-31,I50.9,0,0,\n{local}", observation_period=periods))
    assert (found["1"], found["2"]) == ("published", "adapted: a row that could change the score was set aside")
    assert "Add the concept table" in error_of(geras.score, cdm(tmp_path, local))


def test_athenas_vocabulary_has_quotes_that_are_text(tmp_path):
    concepts = f'{CONCEPTS}\n9,SNOMED,1,"Stiff" heart\n10,ICD10CM,I50.9,"Heart failure'.replace(",", "\t")
    assert scores(cdm(tmp_path, "1,2020-01-05,x,10,9,", concept=concepts))["1"] == 1


def test_faulty_tables(tmp_path):
    assert "condition_occurrence is empty" in error_of(geras.score, cdm(tmp_path, ""))
    visits = "visit_occurrence_id,visit_concept_id,visit_start_date,visit_end_date" + "\n1,0,2020-01-01,2020-01-02" * 2
    data = cdm(tmp_path, "1,2020-01-05,I50.9,0,0,", visit_occurrence=visits)
    assert "two rows have the same visit_occurrence_id" in error_of(geras.score, data)
    people = write(data, "person.csv", "person_id,gender_concept_id\n1,0")
    assert 'person.csv has no column "year_of_birth"' in error_of(geras.score, data)
    people.unlink()
    assert "have no table person" in error_of(geras.score, data)


def test_an_error_names_the_sources_row_and_column(tmp_path):
    message = error_of(geras.score, cdm(tmp_path, "1,2020-01-05,I50.9,0,0,\n1,soon,I50.9,0,0,"))
    assert 'condition_occurrence.csv, row 3, column "condition_start_date": not a date' in message


def test_synthea_in_a_zip():
    (path,) = shared("data/omop_synthea27nj").glob("*.zip")
    with geras.load(path.parent) as records, zipfile.ZipFile(path) as packed:
        found, result = geras.check(records), geras.score(records)
        events = records.to_pandas("events")
        tests = pd.read_csv(packed.open("MEASUREMENT.csv"), dtype={"measurement_source_value": str})
    assert {read.name.partition("/")[2].removesuffix(".csv"): read.rows for read in found.read}.items() >= {
        "PERSON": 28,
        "VISIT_OCCURRENCE": 1791,
        "CONDITION_OCCURRENCE": 470,
        "DRUG_EXPOSURE": 883,
        "MEASUREMENT": 10_040,
        "OBSERVATION": 8099,
        "PROCEDURE_OCCURRENCE": 1649,
        "CONCEPT": 2294,
    }.items()
    assert found.people.items() >= {"in all": 28, "with a date of death": 3}.items()
    assert len(events[events.system != "drug"]) == 470 + 883 + 10_040 + 8099 + 1649 + 1
    weights = tests[tests.measurement_source_value == "29463-7"].value_as_number
    assert sorted(events[events.code == "29463-7"].value) == sorted(weights)
    for name in ("charlson", "elixhauser", "hfrs", "kim", "segal", "va_fi"):
        assert result[name].isna().all()
        assert result[f"{name}_status"].str.contains("codes, and the data hold SNOMED").sum() == 25


def mimic(name):
    return pd.read_csv(next(shared("data").glob(f"{name}.csv.gz")), dtype=str)


def charlson_at_last_diagnosis(data):
    result = geras.score(data, "charlson", as_of="last-diagnosis").astype({"person_id": str})
    return result.set_index("person_id")[["index_date", "charlson"]].sort_index()


def test_mimic_has_one_charlson_in_three_forms():
    """The OMOP copy lacks 866 of the 4,506 diagnoses, and calls five overnight stays visits to a clinic."""
    people = mimic("omop_mimic_iv_demo/person").set_index("person_id").person_source_value
    native = charlson_at_last_diagnosis(shared("data/mimic_iv_demo"))
    assert native.charlson.notna().sum() == 100
    pd.testing.assert_frame_equal(charlson_at_last_diagnosis(shared("data/meds_mimic_iv_demo")), native)
    with geras.load(shared("data/omop_mimic_iv_demo")) as records:
        found, omop = geras.check(records), charlson_at_last_diagnosis(records).rename(people).sort_index()
        events = records.to_pandas("events").query("system in ('icd9cm', 'icd10cm')")

    billed = mimic("omop_mimic_iv_demo/condition_occurrence").query("condition_type_concept_id == '32821'")
    billed = billed.merge(mimic("omop_mimic_iv_demo/visit_occurrence"), on="visit_occurrence_id")
    in_copy = set(
        zip(billed.visit_source_value.str.partition("|")[2], billed.condition_source_value.str.strip(), strict=True)
    )
    all_of_them = mimic("mimic_iv_demo/hosp/diagnoses_icd").merge(mimic("mimic_iv_demo/hosp/admissions"))
    all_of_them = all_of_them.assign(date=all_of_them.dischtime.str[:10], code=all_of_them.icd_code.str.strip())
    all_of_them["system"] = "icd" + all_of_them.icd_version + "cm"
    kept = all_of_them[[pair in in_copy for pair in zip(all_of_them.hadm_id, all_of_them.code, strict=True)]]
    at_a_clinic = billed[billed.visit_concept_id == "38004207"].visit_source_value.str.partition("|")[2]
    assert at_a_clinic.nunique() == 5
    kept = kept.assign(date=kept.date.mask(kept.hadm_id.isin(at_a_clinic), kept.admittime.str[:10]))
    kept = kept.rename(columns={"subject_id": "person_id"})[["person_id", "date", "system", "code"]]
    assert (len(all_of_them), len(kept)) == (4506, 3640)
    ours = events.assign(person_id=events.person_id.map(people), date=events.date.dt.strftime("%Y-%m-%d"))
    assert sorted(ours[kept.columns].values.tolist()) == sorted(kept.values.tolist())
    pd.testing.assert_frame_equal(omop, charlson_at_last_diagnosis(kept), check_names=False)
    assert (omop == native).all(axis=1).sum() == 98

    assert {read.name.removesuffix(".csv.gz"): read.rows for read in found.read}.items() >= {
        "person": 100,
        "visit_occurrence": 852,
        "condition_occurrence": 16_441,
        "drug_exposure": 18_229,
        "procedure_occurrence": 18_447,
        "device_exposure": 3855,
        "death": 15,
        "observation_period": 100,
    }.items()
    assert [p.rows for p in found.problems if "condition_occurrence" in p.first] == [12_608, 3833 - 3640]
    assert "lack these OMOP tables: observation, measurement" in found.remarks[0]
