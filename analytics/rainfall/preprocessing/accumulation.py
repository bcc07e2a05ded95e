"""Readings of a cumulative gauge that include the rain of a preceding gap.

A counter keeps counting while its readings are lost, so the next increment covers several steps.
The parser marks such a reading as malformed but keeps its value. That combination identifies it
during assessment, whether the series comes from a file or from the database.
"""

from dataclasses import replace

import numpy as np

from analytics.core.arrays import Floats, Mask, find_runs
from analytics.core.assessment import Assessment, FaultKind, Flag, Level
from analytics.core.series import Series
from analytics.core.timeline import Timeline
from analytics.rainfall.imputation import distribute_total
from analytics.rainfall.preprocessing.gauge_record import GaugeRecord
from analytics.rainfall.preprocessing.tip_logs import is_tip_log

_MIN_STEP_WEIGHT_MM = 1e-4  # distributes a total evenly where the neighbours were dry


def find_accumulated_readings(counter: Series, increments: Floats) -> Mask:
    """Mark the `increments` of `counter` that follow missing readings."""
    if is_tip_log(replace(counter, values=increments)):  # it writes no rows in dry periods
        return np.zeros(len(increments), bool)
    timeline = Timeline.from_series(counter)
    times_after_gaps = timeline.times[1:][np.isnan(timeline.values[:-1])]
    return np.isin(counter.times, times_after_gaps) & np.isfinite(increments)


def distribute_accumulations(record: GaugeRecord, assessment: Assessment) -> Assessment:
    """Flag each accumulated reading and its gap as one fault, whose suggestions sum to the reading.

    `assessment` has one row per row of `record.timeline`.
    """
    timeline = record.timeline
    _, max_step_total = record.variable.get_bounds(record.series.limits)
    level, flag, kind = assessment.level.copy(), assessment.flag.copy(), assessment.kind.copy()
    probability = assessment.probability.copy()
    suggested, lower, upper = np.array([assessment.suggested, assessment.lower, assessment.upper])
    for gap_start, reading_row in zip(*find_runs(np.isnan(timeline.values)), strict=True):
        if reading_row == len(kind) or not timeline.is_malformed[reading_row]:
            continue
        total = timeline.values[reading_row]
        rows = np.arange(gap_start, reading_row + 1)
        if not 0 <= total <= max_step_total * len(rows):
            continue
        rows = rows[~timeline.is_padding[rows]]
        expected = np.nan_to_num(suggested[rows])
        if record.is_live:
            # The suggestions for the gap are already published, so the reading gets the remainder.
            rows = rows[-1:]
            amounts = np.round([max(total - expected[:-1].sum(), 0)], 3)
        else:
            amounts = distribute_total(total, expected + _MIN_STEP_WEIGHT_MM, decimals=3)
        has_estimate = ~np.isnan(suggested[rows])
        suggested[rows] = amounts
        lower[rows] = np.where(has_estimate, np.fmin(lower[rows], amounts), 0)
        upper[rows] = np.where(has_estimate, np.fmax(upper[rows], amounts).clip(max=total), total)
        if total:
            kind[rows] = FaultKind.ACCUMULATED
            flag[rows] = Flag.SUSPECT
            probability[rows] = 1
        else:  # the gap was dry, so the reading is valid for its own step
            kind[reading_row] = FaultKind.NONE
            flag[reading_row] = Flag.PASS
            level[reading_row] = Level.VALID
            probability[reading_row] = 0
            suggested[reading_row] = lower[reading_row] = upper[reading_row] = np.nan
    return replace(
        assessment,
        level=level,
        flag=flag,
        kind=kind,
        probability=probability,
        suggested=suggested,
        lower=lower,
        upper=upper,
    )
