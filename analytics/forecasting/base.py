"""The protocols, input and output of the estimators whose bands set a value's level."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.core.variables import get_variable
from analytics.numerics.alignment import resample_values
from analytics.numerics.circular import align_directions, unwrap_across_gaps, wrap_angle_difference

Weights = dict[str, np.ndarray]  # an estimator's complete fitted state: only arrays, no objects

MAX_IMPUTED_GAP_ROWS = 240
# Gives a difference of 180 degrees the same sign, whatever the rounding errors of the values.
_TIE_BREAK_DEGREES = 1e-6


@dataclass(frozen=True, eq=False)
class EstimatorInput:
    """The record of one series, with a row per step, transformed so that errors are additive.

    Faulty and missing rows hold their suggested values, so that one fault does not cause another
    flag. Rows without a suggested value are NaN. Directions may be off by multiples of 360.
    """

    key: Key
    times: Times  # increasing; mostly, but not always, `step` apart
    values: Floats
    is_valid: Mask  # measured and not flagged: the only training targets
    step: np.timedelta64  # the typical sampling interval at the time of the fit
    resolution: float  # the smallest change that the sensor reports
    is_live: bool = False  # if true, no forecast may depend on later rows
    predictors: tuple[EstimatorInput, ...] = ()  # related series, each at its own times
    calibration_mask: Mask | None = None  # during a fit, the rows held out from `is_valid`
    prediction_mask: Mask | None = None  # the rows that need a forecast; None means all

    @property
    def error_floor(self) -> float:
        """The smallest meaningful error. It is positive, so it is a safe divisor."""
        return max(self.resolution / 2, 1e-9)

    @property
    def is_circular(self) -> bool:
        """Whether the values are directions in degrees."""
        return get_variable(self.key.variable).value_type == "direction"

    @property
    def is_readable(self) -> Mask:
        """The rows that an imputing estimator may use as inputs: valid or held out.

        Suggested values are excluded, because they leak the values of the adjacent rows.
        """
        if self.calibration_mask is None:
            return self.is_valid
        return self.is_valid | self.calibration_mask

    @property
    def prediction_indices(self) -> Ints:
        """The indices of the rows that need a forecast."""
        if self.prediction_mask is None:
            return np.arange(len(self.times))
        return np.flatnonzero(self.prediction_mask)

    def wrap_difference(self, difference: Floats) -> Floats:
        """Wrap `difference` to within 180 degrees if the series is circular; else return it."""
        if not self.is_circular:
            return difference
        return wrap_angle_difference(difference + _TIE_BREAK_DEGREES) - _TIE_BREAK_DEGREES

    def unwrap_estimates(self, estimates: Floats) -> Floats:
        """Shift estimated directions by the multiple of 360 that is nearest to each row's value."""
        if not self.is_circular:
            return estimates
        return align_directions(estimates, np.where(np.isnan(self.values), estimates, self.values))

    def resample_to(self, times: Times, is_live: bool) -> Floats:
        """Resample the readable values to `times`; if `is_live`, without using later values."""
        values = self.values[self.is_readable]
        if self.is_circular:
            values = unwrap_across_gaps(values)
        return resample_values(self.times[self.is_readable], values, times, self.step, is_live)

    def select_rows(self, rows: slice) -> Self:
        """Return the record restricted to `rows`. Its predictors are not sliced."""
        return replace(
            self,
            times=self.times[rows],
            values=self.values[rows],
            is_valid=self.is_valid[rows],
            calibration_mask=None if self.calibration_mask is None else self.calibration_mask[rows],
            prediction_mask=None if self.prediction_mask is None else self.prediction_mask[rows],
        )


class Forecast(NamedTuple):
    """An estimator's prediction for each row; NaN where it has none."""

    centre: Floats
    spread: Floats  # proportional to the expected error; calibration turns it into a band


class BandEstimator(Protocol):
    """A Python module with these functions. It gets all series at once, so it can batch them."""

    def fit(
        self,
        records: Sequence[EstimatorInput],
        previous: Sequence[Weights | None],
        settings: Settings,
    ) -> list[Weights | None]:
        """Return each record's weights, or None if it is too short.

        `previous` holds each record's weights from the last fit, if any.
        """

    def predict(
        self, weights: Sequence[Weights], records: Sequence[EstimatorInput]
    ) -> list[Forecast]:
        """Forecast each row of each record from earlier rows only."""


@runtime_checkable
class TransferableEstimator(BandEstimator, Protocol):
    """An estimator whose series share neural parameters, which further series can reuse."""

    def transfer_weights(
        self, record: EstimatorInput, pretrained: Weights, settings: Settings
    ) -> Weights | None:
        """Fit the series-specific weights, and take the shared ones from `pretrained`.

        `pretrained` must come from a series of the same variable and step.
        """


@runtime_checkable
class ImputingEstimator(BandEstimator, Protocol):
    """An estimator that also reads predictors and, unless the record is live, later rows.

    A row is never an input to its own forecast. The estimator is fitted once for each mode, and
    stores the keys of its predictors with `encode_predictor_keys`.
    """

    def select_predictors(
        self, target: Key, candidates: Sequence[Key], settings: Settings, network: Collection[Key]
    ) -> tuple[Sequence[Key], str]:
        """Return the predictors of `target`, and the reason to skip its fit (empty if none).

        `candidates` are the series that correlate with `target`, the best first.
        """

    def impute_gaps(
        self, weights: Sequence[Weights], records: Sequence[EstimatorInput]
    ) -> list[Floats]:
        """Return values for each record's rows in `find_imputable_gaps`; NaN elsewhere."""


def encode_predictor_keys(predictors: Sequence[EstimatorInput]) -> Weights:
    """Return the keys of `predictors` as weights: a string array of shape (predictors, 3)."""
    keys = [predictor.key for predictor in predictors]
    return {"predictors": np.array(keys, str).reshape(-1, 3)}


def decode_predictor_keys(weights: Weights) -> list[Key]:
    """Return the predictor keys stored in `weights`, if any."""
    if "predictors" not in weights:
        return []
    return [Key(*fields) for fields in weights["predictors"].tolist()]


def get_predictor_inputs(weights: Weights, record: EstimatorInput) -> list[EstimatorInput]:
    """Return the predictors that `weights` names, in order; an empty record for a missing one."""
    predictors_by_key = {predictor.key: predictor for predictor in record.predictors}
    return [
        predictors_by_key.get(key) or replace(record.select_rows(slice(0)), key=key)
        for key in decode_predictor_keys(weights)
    ]


def find_imputable_gaps(record: EstimatorInput) -> tuple[Ints, Ints]:
    """Return the start and exclusive stop row of each gap that an estimator may impute.

    Such a gap has at most MAX_IMPUTED_GAP_ROWS rows, and a readable row on both sides.
    """
    readable_rows = np.flatnonzero(record.is_readable)
    row_distances = np.diff(readable_rows)
    durations = np.diff(record.times[readable_rows])
    is_imputable = (
        (row_distances > 1)
        & (row_distances <= MAX_IMPUTED_GAP_ROWS + 1)
        & (durations <= (MAX_IMPUTED_GAP_ROWS + 2) * record.step)
    )
    return readable_rows[:-1][is_imputable] + 1, readable_rows[1:][is_imputable]


def is_in_imputable_gap(record: EstimatorInput) -> Mask:
    """Return the mask of the rows in the gaps of `find_imputable_gaps`."""
    starts, stops = find_imputable_gaps(record)
    edges = np.zeros(len(record.times), int)
    edges[starts] = 1
    edges[stops] = -1
    return np.cumsum(edges) > 0
