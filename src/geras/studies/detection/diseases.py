"""The chronic diseases by which the paper describes its cases and controls."""

import pandas as pd

from geras.cohorts.cohort import Cohort
from geras.features.claims import conditions
from geras.instruments.definition import built_in_content, definition_of
from geras.settings import Section

# The paper gives no codes. All but the last are conditions of the Charlson index, and take Quan's.
_DISEASES = {
    "diabetes": ["diabetes_uncomplicated", "diabetes_complicated"],
    "dementia": ["dementia"],
    "cerebrovascular disease": ["cerebrovascular"],
    "hemiplegia or paraplegia": ["hemiplegia_paraplegia"],
    "congestive heart failure": ["heart_failure"],
    "peripheral vascular disease": ["peripheral_vascular"],
    "renal disease": ["renal"],
    "any malignancy": ["malignancy", "metastatic_tumor"],
    "osteoporosis": ["osteoporosis"],
}
_OSTEOPOROSIS = {"weight": 1, "icd9cm": "733.0*", "icd10cm": "M80* M81*"}


def chronic_diseases(cohort: Cohort, rows: pd.Index, days: int) -> pd.DataFrame:
    """Whether each was coded in these days before the index date."""
    charlson = built_in_content("charlson")
    content = charlson | {"window_days": days, "conditions": charlson["conditions"] | {"osteoporosis": _OSTEOPOROSIS}}
    found = conditions(cohort, definition_of(Section(content, "the chronic diseases")), rows)
    return pd.DataFrame({disease: found.only(parts).held() > 0 for disease, parts in _DISEASES.items()})
