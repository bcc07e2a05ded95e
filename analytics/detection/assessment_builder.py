"""The result columns of every family: suspicion level, QARTOD flag and suggestion."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import Assessment, Band, Episode, FaultKind, Flag, Level

FAIL_PROBABILITY = 0.99  # a fault with at least this probability gets Flag.FAIL
# These resemble real events that no neighbour measured, such as a local shower, so they get at
# most Flag.SUSPECT.
_AMBIGUOUS_KINDS = (FaultKind.HUMP, FaultKind.DRIFT, FaultKind.FALSE_RAIN, FaultKind.LEARNED)


class FlagColumns(NamedTuple):
    """Arrays of one shape: (rows) for a series, (cells, steps) for a grid."""

    level: Ints
    flag: Ints
    kind: Ints
    probability: Floats


def build_flag_columns(
    kinds: Ints,
    probability: Floats,
    *,
    exceeded_band_count: Ints,
    is_extreme: Mask,
    is_abrupt: Mask,
) -> FlagColumns:
    """Derive each row's level and flag from its fault kind and probability.

    `exceeded_band_count` is the number of bands that the value lies outside. `is_extreme` and
    `is_abrupt` mark the rows that fail the range check, and the rate, spike or flat-line check.
    """
    levels = np.maximum(exceeded_band_count, kinds > 0).astype(np.int8)
    levels[is_abrupt | (kinds == FaultKind.SPIKE) | (kinds == FaultKind.STUCK)] = Level.RATE
    levels[is_extreme] = Level.EXTREME
    levels[(kinds == FaultKind.GAP) | (kinds == FaultKind.MALFORMED)] = Level.MISSING
    flags = compute_qartod_flags(kinds, probability)
    return FlagColumns(levels, flags, kinds.astype(np.int8, copy=False), probability)


def compute_qartod_flags(kinds: Ints, probability: Floats) -> Ints:
    """Return each row's `Flag`. An unflagged row with a NaN `probability` is NOT_EVALUATED."""
    is_flagged = kinds > 0
    is_certain = (probability >= FAIL_PROBABILITY) & ~np.isin(kinds, _AMBIGUOUS_KINDS)
    return np.select(
        [kinds == FaultKind.GAP, is_flagged & is_certain, is_flagged, np.isfinite(probability)],
        [Flag.MISSING, Flag.FAIL, Flag.SUSPECT, Flag.PASS],
        Flag.NOT_EVALUATED,
    ).astype(np.int8)


def assemble_assessment(
    times: Times,
    values: Floats,
    columns: FlagColumns,
    suggestion: Band,
    bands: dict[str, Band],
    episodes: Iterable[Episode] = (),
) -> Assessment:
    """Build one series' assessment. Only flagged and missing rows keep their `suggestion`."""
    is_unflagged = columns.kind == FaultKind.NONE
    suggested, lower, upper = (_mask_rows(column, is_unflagged) for column in suggestion)
    return Assessment(
        times=times,
        value=values,
        level=columns.level,
        flag=columns.flag,
        kind=columns.kind,
        probability=columns.probability,
        suggested=suggested,
        lower=lower,
        upper=upper,
        bands=bands,
        episodes=list(episodes),
    )


def _mask_rows(column: Floats, mask: Mask) -> Floats:
    """Return `column` with NaN at `mask`. A grid's columns are large, so copy only if needed."""
    return column if np.isnan(column[mask]).all() else np.where(mask, np.nan, column)
