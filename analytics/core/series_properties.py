"""The sampling step, the resolution and the variance-stabilising transform of a series."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import Band
from analytics.core.schema import Stored
from analytics.core.series import Series
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import Tolerance
from analytics.numerics import circular
from analytics.rules.checks import is_outside_bounds


@dataclass(frozen=True)
class SeriesProperties:
    step_seconds: Annotated[float, Stored("step_seconds")]
    # Every value lies a whole number of steps from the others:
    is_regular: Annotated[bool, Stored("is_regular")]
    # The smallest change that the sensor reports:
    resolution: Annotated[float, Stored("resolution")]
    # Errors are relative above this value; 0 where they are absolute:
    asinh_scale: Annotated[float, Stored("asinh_scale")]
    is_circular: Annotated[bool, Stored("is_circular")]
    # False for a variable with relative errors that is hardly ever negative, as most discharges:
    is_signed: Annotated[bool, Stored("is_signed")] = True
    stated_unit: Annotated[str, Stored("stated_unit")] = ""  # see `Series.stated_unit`
    # Steps are normal behaviour, as below a gate or a turbine:
    is_regulated: Annotated[bool, Stored("is_regulated")] = False

    @classmethod
    def from_series(cls, series: Series) -> SeriesProperties:
        """Estimate the properties from the series' times and values."""
        values = series.values[np.isfinite(series.values)]
        magnitudes = np.abs(values[values != 0])
        variable = series.variable
        step = estimate_sampling_step(series.times)
        is_relative = variable.has_relative_error
        is_often_negative = bool(np.sum(values < 0) > 0.005 * len(values))
        return cls(
            step_seconds=float(step / np.timedelta64(1, "s")),
            is_regular=not (np.diff(series.times) % step).any(),
            resolution=_estimate_resolution(values),
            asinh_scale=0.25 * float(np.median(magnitudes))
            if is_relative and len(magnitudes)
            else 0.0,
            is_signed=is_often_negative or not is_relative,
            is_circular=variable.value_type == "direction",
            stated_unit=series.stated_unit,
        )

    @property
    def step(self) -> np.timedelta64:
        return np.timedelta64(round(self.step_seconds * 1e6), "us")

    @property
    def transformed_resolution(self) -> float:
        """The resolution in transformed units, at the median value."""
        return self.resolution / (4 * self.asinh_scale or 1)

    def transform(self, values: Floats) -> Floats:
        """Return values whose errors are additive: asinh(x / asinh_scale), unwrapped directions, or
        x.
        """
        if self.is_circular:
            return circular.unwrap_directions(values)
        return np.arcsinh(values / self.asinh_scale) if self.asinh_scale else values

    def inverse_transform(self, values: Floats) -> Floats:
        """Return transformed `values` in the variable's unit. Directions stay unwrapped."""
        return np.sinh(values.clip(-50, 50)) * self.asinh_scale if self.asinh_scale else values

    def transform_tolerance(self, tolerance: Tolerance, values: Floats) -> Floats:
        """Return `tolerance` at each of `values`, in transformed units."""
        errors = tolerance.evaluate(values)
        return errors / np.hypot(values, self.asinh_scale) if self.asinh_scale else errors

    def compute_difference(self, values: Floats, reference: Floats) -> Floats:
        """Return `values` minus `reference`; for directions, in [-180, 180)."""
        difference = values - reference
        return circular.wrap_angle_difference(difference) if self.is_circular else difference

    def is_outside_band(self, values: Floats, band: Band) -> Mask:
        """Mark the `values` outside `band`. Both are in the variable's unit."""
        if self.is_circular:
            return circular.is_outside_arc(values, band.lower, band.upper)
        return is_outside_bounds(values, band.lower, band.upper)


def _estimate_resolution(values: Floats) -> float:
    """Return the smallest common change. After a unit conversion it need not be a round number."""
    changes = np.abs(np.diff(values))
    changes = changes[changes > 1e-9 * np.abs(values[1:])]
    if not len(changes):
        return 1e-3
    resolution = np.quantile(changes, 0.02, method="lower")
    if len(changes) < 50:  # too few for a quantile, so use the number of decimals too
        divisors = (
            divisor
            for divisor in 10.0 ** -np.arange(7)
            if np.allclose(values / divisor, np.round(values / divisor))
        )
        resolution = min(resolution, next(divisors, resolution))
    return float(f"{resolution:.6g}")
