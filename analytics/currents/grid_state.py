"""A grid's vectors with their estimates and residuals, and the faults detected so far masked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.schema import Stored
from analytics.currents import patches
from analytics.currents.bilstm import BiLstm
from analytics.currents.kriging import FULL_WINDOW_OFFSETS, SpaceTimeKriging
from analytics.currents.vector_field import (
    MISSING_VECTOR,
    CurrentMaps,
    VectorField,
    build_neighbourhood_offsets,
    dilate_grid_mask,
    gather_neighbours,
    mask_vectors,
    select_causal_offsets,
)
from analytics.simulation.faults.currents import MIN_FAULT_SIZE

LOCAL_OFFSETS = build_neighbourhood_offsets(10, 5, 1)
ADJACENT_OFFSETS = build_neighbourhood_offsets(2, 0)  # the 8 adjacent cells and 2 adjacent steps
_SAME_MAP_OFFSETS = build_neighbourhood_offsets(10)
_MIN_SEED_RESIDUAL = 0.4 * MIN_FAULT_SIZE  # to grow a patch, in units of change_scale
_MIN_PEAK_RESIDUAL = 6.0  # to be masked before classification, in standard errors
_MAX_REPEAT_COUNT = 12


@dataclass(frozen=True, eq=False)
class GridEstimators:
    """The Bi-LSTM and the kriging estimators of one mode (delayed or live)."""

    bilstm: Annotated[BiLstm, Stored("net")]
    covariance: Annotated[Floats, Stored("covariance")]  # between the `FULL_WINDOW_OFFSETS`

    @cached_property
    def local_kriging(self) -> SpaceTimeKriging:
        """The estimator for fault detection: nearby cells, up to two steps away."""
        offsets = select_causal_offsets(LOCAL_OFFSETS, self.bilstm.is_live)
        return SpaceTimeKriging.from_covariance(self.covariance, offsets)

    @cached_property
    def full_window_kriging(self) -> SpaceTimeKriging:
        """The estimator for suggestions, which adds more steps of the vector's cell."""
        offsets = select_causal_offsets(FULL_WINDOW_OFFSETS, self.bilstm.is_live)
        return SpaceTimeKriging.from_covariance(self.covariance, offsets)

    @cached_property
    def spatial_kriging(self) -> SpaceTimeKriging:
        """The estimator of the "cells" band: nearby cells of the same map."""
        return SpaceTimeKriging.from_covariance(self.covariance, _SAME_MAP_OFFSETS)


@dataclass(frozen=True, eq=False)
class GridState:
    """One iteration of fault detection. Arrays have shape (steps, cells + 1) unless noted."""

    maps: CurrentMaps  # without the vectors that fail a rule check
    estimators: GridEstimators

    # Computed once.
    is_present: Mask
    bilstm_predictions: VectorField
    temporal_residuals: VectorField  # the values minus `bilstm_predictions`
    standardised_residuals: VectorField  # in standard errors, with only the peaks masked
    repeat_counts: Ints  # preceding steps with an identical vector
    patch_index: Ints  # the row of `patch_features`
    patch_features: Floats  # (patches + 1, features)

    # Updated in each round.
    probability: Floats  # of a fault; 0 for a vector that is not a candidate
    is_masked: Mask
    valid_values: VectorField  # NaN where masked
    residuals: VectorField  # the values minus their local kriging estimates from `valid_values`
    standard_errors: Floats  # of those estimates

    @classmethod
    def from_maps(cls, maps: CurrentMaps, estimators: GridEstimators) -> GridState:
        """Estimate every vector, grow the patches, and mask the extreme peaks of the residuals."""
        values, neighbour_index = maps.values, maps.neighbour_index
        bilstm, kriging = estimators.bilstm, estimators.local_kriging
        is_present = np.isfinite(values)
        bilstm_predictions = bilstm.predict_field(values)
        temporal_residuals = values - bilstm_predictions

        residuals = np.full_like(values, MISSING_VECTOR)
        standard_errors = np.full(values.shape, np.nan, np.float32)
        estimates = kriging.predict(values, neighbour_index, *np.nonzero(is_present))
        residuals[is_present] = values[is_present] - estimates.vectors
        standard_errors[is_present] = estimates.standard_errors

        # Patches are grown before any vector is masked.
        patch_index, patch_features = patches.grow_patches(
            values,
            weighted_residuals=np.nan_to_num(residuals * standard_errors**-2),
            temporal_residuals=temporal_residuals,
            is_seed=np.abs(residuals) > _MIN_SEED_RESIDUAL * bilstm.change_scale,
            neighbour_index=neighbour_index,
            stencil=patches.build_precision_stencil(kriging),
        )
        is_peak = _find_peaks(np.abs(residuals) / standard_errors, neighbour_index, bilstm.is_live)
        valid_values = mask_vectors(values, is_peak)
        residuals, standard_errors = _update_residuals(
            maps, kriging, valid_values, is_peak, residuals, standard_errors
        )
        return cls(
            maps=maps,
            estimators=estimators,
            is_present=is_present,
            bilstm_predictions=bilstm_predictions,
            temporal_residuals=temporal_residuals,
            standardised_residuals=mask_vectors(residuals, is_peak) * (1 / standard_errors),
            repeat_counts=_count_repeated_vectors(values),
            patch_index=patch_index,
            patch_features=patch_features,
            probability=np.zeros(values.shape, np.float32),
            is_masked=is_peak,
            valid_values=valid_values,
            residuals=residuals,
            standard_errors=standard_errors,
        )

    @property
    def values(self) -> VectorField:
        return self.maps.values

    @property
    def neighbour_index(self) -> Ints:
        return self.maps.neighbour_index

    @property
    def is_live(self) -> bool:
        return self.estimators.bilstm.is_live

    @property
    def change_scale(self) -> float:
        """The median change between consecutive steps, in m/s."""
        return self.estimators.bilstm.change_scale

    def with_faults(self, probability: Floats, threshold: float) -> GridState:
        """Return a copy that masks exactly the vectors whose `probability` reaches `threshold`."""
        is_masked = probability >= threshold
        valid_values = mask_vectors(self.values, is_masked)
        residuals, standard_errors = _update_residuals(
            self.maps,
            self.estimators.local_kriging,
            valid_values,
            is_masked != self.is_masked,
            self.residuals,
            self.standard_errors,
        )
        return replace(
            self,
            probability=probability,
            is_masked=is_masked,
            valid_values=valid_values,
            residuals=residuals,
            standard_errors=standard_errors,
        )


def _update_residuals(
    maps: CurrentMaps,
    kriging: SpaceTimeKriging,
    valid_values: VectorField,
    has_changed: Mask,
    residuals: VectorField,
    standard_errors: Floats,
) -> tuple[VectorField, Floats]:
    """Return copies of the last two arrays, recomputed where a kriging input `has_changed`."""
    is_stale = dilate_grid_mask(has_changed, maps.neighbour_index, kriging.offsets[1:])
    is_stale &= np.isfinite(maps.values)
    estimates = kriging.predict(valid_values, maps.neighbour_index, *np.nonzero(is_stale))
    residuals, standard_errors = residuals.copy(), standard_errors.copy()
    residuals[is_stale] = maps.values[is_stale] - estimates.vectors
    standard_errors[is_stale] = estimates.standard_errors
    return residuals, standard_errors


def _find_peaks(scores: Floats, neighbour_index: Ints, is_live: bool) -> Mask:
    """Mark the `scores` above `_MIN_PEAK_RESIDUAL` that no adjacent score exceeds."""
    is_peak = scores > _MIN_PEAK_RESIDUAL
    steps, cells = np.nonzero(is_peak)
    offsets = select_causal_offsets(ADJACENT_OFFSETS, is_live)
    neighbourhoods = gather_neighbours(scores, neighbour_index, steps, cells, offsets)
    is_peak[steps, cells] = ~(neighbourhoods > neighbourhoods[:, :1]).any(axis=1)
    return is_peak


def _count_repeated_vectors(values: VectorField) -> Ints:
    counts = np.zeros(values.shape, np.int8)
    for step in range(1, len(values)):
        is_repeat = values[step] == values[step - 1]
        counts[step] = np.where(is_repeat, np.minimum(counts[step - 1] + 1, _MAX_REPEAT_COUNT), 0)
    return counts
