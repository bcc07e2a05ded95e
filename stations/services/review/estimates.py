"""Choosing one estimator's values, the stored centres of its band, as replacements."""

import numpy as np

from analytics.core.assessment import Assessment
from stations.models import Series
from stations.services.errors import InvalidRequestError
from stations.services.publication import published_series
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import SuggestionRows
from stations.storage.selection import SeriesSelection


def list_estimators(assessment: Assessment) -> list[str]:
    """Return the sorted names of the estimators that have a value in `assessment`."""
    return sorted(name for name, band in assessment.bands.items() if np.isfinite(band.centre).any())


def read_estimated_rows(
    series: Series, selection: SeriesSelection, estimator: str
) -> SuggestionRows:
    """Return the rows for which `estimator` has a value, with that value as `suggested`."""
    rows = published_series.read_assessed_rows(series, selection, include_bands=True)
    assessment = arrow_codec.to_assessment(rows)
    if estimator not in list_estimators(assessment):
        raise InvalidRequestError(f"The {estimator} estimator has no value in this range.")
    estimates = assessment.bands[estimator].centre
    # The stored interval belongs to the suggestion, not to these estimates.
    no_bounds = np.full(len(estimates), np.nan)
    estimated_rows = arrow_codec.drop_band_columns(rows)
    estimated_rows |= {"suggested": estimates, "lower": no_bounds, "upper": no_bounds}
    return column_ops.take_rows(estimated_rows, np.isfinite(estimates))
