"""Ranks, the cut-off, and the random sample from below it."""

from numbers import Integral

import numpy as np
import pandas as pd

from geras.errors import GerasError, abridged, counted
from geras.records.tables import Records
from geras.screening.choices import Choices
from geras.sources import keyed
from geras.studies.shared.frozen import MATCHED, PROBABILITY, Profile

SELECTED, SAMPLED, BELOW = "selected", "random sample", "below the cut-off"


def threshold_of(choices: Choices, profile: Profile) -> float | None:
    """The study's own applies only where no other cut is asked for."""
    if choices.threshold is None:
        return profile.threshold if choices.top is None and choices.per_site is None else None
    if profile.scale in (PROBABILITY, MATCHED) and not 0 <= choices.threshold <= 1:
        raise GerasError("This model's scores run from 0 to 1, and so must --threshold.")
    return choices.threshold


def capacities(choices: Choices, records: Records, sites: "pd.Series[str]") -> "pd.Series[float]":
    """For each person, how many their site may have. Those with no site are a site of their own."""
    if choices.per_site is None:
        return pd.Series(np.inf, sites.index)
    if sites.isna().all():
        raise GerasError('--per-site needs a column "site" in the table of people.')
    if isinstance(choices.per_site, Integral):
        return pd.Series(float(choices.per_site), sites.index)
    columns = {"site": keyed.text, "capacity": keyed.count}
    table = keyed.read_table(choices.per_site, "capacities", records.engine, columns, list(columns))
    records.paths += table.paths
    given = records.engine.pandas(f"SELECT * FROM {table.relation}")
    capacity = given.set_index(site_key(given.site)).capacity
    if capacity.index.has_duplicates or capacity.isna().any():
        raise GerasError(f"{table.name} must give each site one capacity.")
    if len(lacking := sites.fillna("")[~site_key(sites).isin(capacity.index)].value_counts()):
        # One that few people have may be a name that slipped a column.
        named = abridged([f'"{site}"' for site in lacking.index[lacking > 10]], 5)
        raise GerasError(
            f"{table.name} lacks {counted(len(lacking), 'site')} of the data{f' ({named})' * bool(named)}. Add each, "
            "with a capacity of 0 for none; a "
            "blank site is for the people who have none."
        )
    return site_key(sites).map(capacity).astype(float)


def site_key(sites: "pd.Series[str]") -> "pd.Series[str]":
    return sites.astype("string").fillna("").str.normalize("NFC").str.casefold()


def ranked(rows: pd.DataFrame, threshold: float | None, capacity: "pd.Series[float]", choices: Choices) -> pd.DataFrame:
    """In order, with `rank`, `status`, and for the sample how many people each `stands_for`.

    Equal scores go by `tie`, a hash of the identifier: the same every month, and blind to how old a record number is.
    """
    rows = rows.sort_values(["score", "tie"], ascending=[False, True])
    is_selected = rows.groupby(site_key(rows.site)).cumcount() < capacity[rows.index]
    if threshold is not None:
        is_selected &= rows.score >= round(threshold, 10)
    is_selected &= is_selected.cumsum() <= (choices.top or len(rows))
    is_sampled = rows.index.isin(rows.draw[~is_selected].sort_values().index[: choices.sample])
    return rows.assign(
        rank=np.arange(1, len(rows) + 1),
        status=np.select([is_selected, is_sampled], [SELECTED, SAMPLED], BELOW),
        stands_for=np.where(is_sampled, round((~is_selected).sum() / max(1, is_sampled.sum()), 6), np.nan),
    )


def ties_left_off(rows: pd.DataFrame, by_site: bool) -> int:
    """The people who were not selected, though someone with the same score was."""
    is_selected = rows.status == SELECTED
    lowest = (
        rows.score.where(is_selected).groupby(site_key(rows.site) if by_site else np.zeros(len(rows))).transform("min")
    )
    return int((~is_selected & (rows.score == lowest)).sum())
