"""The terms that models are adjusted for, that the baselines are made of, and by which results are split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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


def subgroups(rows: pd.DataFrame) -> Iterator[tuple[str, dict[str, NDArray[np.bool_]]]]:
    bands = pd.cut(rows.age, [-1, 64, 74, 84, 200], labels=["under 65", "65 to 74", "75 to 84", "85 or more"])
    for factor, values in {"Sex": rows.sex, "Race": rows.race.str.replace("_", " "), "Age": bands}.items():
        if values.notna().any():
            levels = {level: values.isin([level]).to_numpy() for level in values.dropna().sort_values().unique()}
            yield factor, levels | ({"unknown": values.isna().to_numpy()} if values.isna().any() else {})
