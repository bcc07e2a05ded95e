"""From the fault probabilities of single rows to runs of flagged rows and their kinds."""

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.numerics import rolling

NEGLIGIBLE_PROBABILITY = 0.005  # a row below this is not flagged, even inside a fault
MAX_GROWTH_ROWS = 150  # over which a flag spreads to adjacent candidate rows
_SMOOTHING_ROWS = 6  # on each side, whose probabilities and errors a row is compared with
_VOTING_ROWS = 100  # on each side, that vote on a row's kind
_VOTE_SCALE = 1000  # votes are integers, so that their sums do not depend on the window's start
_MIN_RELATIVE_ERROR = 0.2  # of the largest error nearby
_MIN_FAULT_ERROR = 2.0  # in units of change_scale
CONTEXT_ROWS = 3 * MAX_GROWTH_ROWS + _SMOOTHING_ROWS + _VOTING_ROWS


def select_flagged_rows(probability: Floats, threshold: float, is_live: bool) -> Mask:
    """Apply hysteresis: flag rows from `threshold` up, and adjoining less probable rows."""
    is_evaluated = np.isfinite(probability)
    smoothed = rolling.compute_rolling_mean(
        probability, _SMOOTHING_ROWS, 0 if is_live else _SMOOTHING_ROWS
    )
    is_inside_fault = smoothed > (threshold if is_live else threshold / 2)
    is_candidate = (probability > threshold / 4) | (
        is_inside_fault & (probability > NEGLIGIBLE_PROBABILITY)
    )
    return is_evaluated & rolling.grow_from_seeds(
        probability >= threshold, is_evaluated & ~is_candidate, is_live, MAX_GROWTH_ROWS
    )


def filter_by_residual(kinds: Ints, errors: Floats, is_stuck: Mask, is_live: bool) -> Mask:
    """Return the flagged rows, without the runs that match their imputed values.

    `errors` are in units of change_scale: 0 at valid rows, and NaN where nothing is imputed.
    A STUCK row in `is_stuck` stays flagged whatever its error.
    """
    is_flagged = kinds != FaultKind.NONE
    is_exempt = (is_stuck & (kinds == FaultKind.STUCK)) | (kinds == FaultKind.STEP)
    is_seed = is_flagged & (~(errors < _MIN_FAULT_ERROR) | is_exempt)
    is_valid = ~is_flagged & (errors == 0)
    is_retained = is_flagged & rolling.grow_from_seeds(
        is_seed, is_valid, is_live, _SMOOTHING_ROWS if is_live else MAX_GROWTH_ROWS
    )
    if is_live:
        return is_retained
    return is_retained & _find_fault_interiors(kinds, errors, is_stuck, is_valid)


def _find_fault_interiors(kinds: Ints, errors: Floats, is_stuck: Mask, is_valid: Mask) -> Mask:
    """Mark each run from its first large error to its last.

    The correct rows at its edges must not be flagged, or accepting the episode would replace them.
    """
    is_abrupt = np.isin(kinds, [FaultKind.SPIKE, FaultKind.OFFSET, FaultKind.STUCK])
    max_errors = rolling.compute_rolling_quantile(errors, _SMOOTHING_ROWS, _SMOOTHING_ROWS, 1.0)
    is_relatively_small = (errors < _MIN_RELATIVE_ERROR * max_errors) & (kinds != FaultKind.STEP)
    is_small = is_relatively_small | (is_abrupt & (errors < _MIN_FAULT_ERROR / 2))
    is_wrong = (kinds > 0) & np.where(
        kinds == FaultKind.STUCK, is_stuck | (~is_small & (errors > 0)), ~is_small
    )
    since, until = rolling.count_rows_since, rolling.count_rows_until
    follows_error = since(is_wrong, MAX_GROWTH_ROWS) < since(is_valid, MAX_GROWTH_ROWS)
    precedes_error = until(is_wrong, MAX_GROWTH_ROWS) < until(is_valid, MAX_GROWTH_ROWS)
    return follows_error & precedes_error


def assign_fault_kinds(is_flagged: Mask, rows: Ints, votes: Floats, is_live: bool) -> Ints:
    """Return each flagged row's kind: the one with the most `votes` nearby in its run.

    `votes` holds the (rows, FaultKind) probabilities of `rows`, which include all flagged rows.
    """
    rows, votes = rows[is_flagged[rows]], votes[is_flagged[rows]]
    integer_votes = np.rint(_VOTE_SCALE * votes).astype(int)
    vote_sums = np.vstack([np.zeros(votes.shape[1], int), integer_votes]).cumsum(0)
    first = rows - rolling.count_rows_since(~is_flagged, _VOTING_ROWS)[rows]
    last = rows if is_live else rows + rolling.count_rows_until(~is_flagged, _VOTING_ROWS)[rows]
    totals = (
        vote_sums[np.searchsorted(rows, last, "right")] - vote_sums[np.searchsorted(rows, first)]
    )
    kinds = np.zeros(len(is_flagged), np.int8)
    kinds[rows] = totals.argmax(axis=1)
    return kinds
