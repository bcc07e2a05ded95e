"""Builders of `EstimatorInput`, for the tests of single estimators."""

from dataclasses import replace

import numpy as np

from analytics.core.series_properties import SeriesProperties
from analytics.forecasting.base import EstimatorInput


def build_record(series, *predictors):
    """Return `series` as an estimator's input, with these series as its predictors."""
    properties = SeriesProperties.from_series(series)
    values = properties.transform(series.values)
    return EstimatorInput(
        key=series.key,
        times=series.times,
        values=values,
        is_valid=np.isfinite(values),
        step=properties.step,
        resolution=properties.transformed_resolution,
        predictors=tuple(map(build_record, predictors)),
    )


def mask_rows(record, rows):
    """Return a copy of `record` in which `rows` are missing."""
    values, is_valid = record.values.copy(), record.is_valid.copy()
    values[rows], is_valid[rows] = np.nan, False
    return replace(record, values=values, is_valid=is_valid)
