"""The terms that models are adjusted for, and that the baselines are made of."""

import numpy as np
import pandas as pd

from geras.cohorts.tables import covariates_of


def age_and_sex(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"age": rows.exact_age, "male": rows.sex == "male"}).astype(float)


def amount_of_care(rows: pd.DataFrame) -> pd.DataFrame:
    """Each term rises by one when the visits or notes, plus one, double."""
    return pd.DataFrame(
        {f"{kind} (log2)": np.log2(1 + rows[kind].astype(float)) for kind in ("visits", "notes") if kind in rows}
    )


def own_terms(rows: pd.DataFrame, every_level: bool = False) -> pd.DataFrame:
    """The user's covariates. A category is set against the commonest one, unless `every_level` is to have a term."""
    terms = {}
    for name, values in covariates_of(rows).items():
        if pd.api.types.is_numeric_dtype(values):
            terms[f"your {name}"] = values
        else:
            levels = values.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
            terms |= {f"your {name}: {level}": values == level for level in levels[not every_level :]}
    return pd.DataFrame(terms, index=rows.index).astype(float)
