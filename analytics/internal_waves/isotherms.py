"""Vertical displacements of a chain's isotherms, which measure an internal wave's amplitude."""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.internal_waves.profiles import ChainProfiles, compute_median_of_three
from analytics.numerics import rolling
from analytics.numerics.rolling import jit_compile

BACKGROUND_HALF_WINDOW_STEPS = 60  # the median over this window is the undisturbed profile
WAVE_EDGE_FRACTION = 0.1  # a wave lasts while the displacement exceeds this fraction of its peak
MAX_PACKET_GAP_STEPS = 10  # waves that are no further apart form one packet
_MIN_STRATIFICATION_DEGC = 0.5  # from top to bottom; with less, no isotherm can be tracked
_MIN_RELATIVE_GRADIENT = 0.15  # of the profile's second largest gradient


def compute_isotherm_displacements(chain: ChainProfiles) -> Floats:
    """Return the downward displacement, in m, of each depth's background isotherm: (steps, depths).

    The result is NaN where the water is too well mixed. It is robust to an error in a single sensor
    or at a single step.
    """
    windows = chain.build_window_indices(np.arange(len(chain.times)), 3)
    despiked = compute_median_of_three(*(chain.cleaned_temperatures[rows] for rows in windows.T))
    background = np.empty_like(despiked)
    half_window = BACKGROUND_HALF_WINDOW_STEPS
    for rows in np.split(np.arange(len(despiked)), np.unique(chain.segment_starts)[1:]):
        background[rows] = np.column_stack(
            [
                rolling.compute_rolling_median(column, half_window, half_window)
                for column in despiked[rows].T
            ]
        )
    # Stable water cools with depth, except near freezing. Make each profile increase with depth.
    sign = np.where(background[:, :1] >= background[:, -1:], -1, 1)
    profiles = np.sort(sign * despiked, axis=1)
    background = np.sort(sign * background, axis=1)
    displacements = _interpolate_isotherm_depths(background, profiles, chain.depths) - chain.depths
    gradient = np.gradient(background, chain.depths, axis=1)
    is_stratified = gradient >= _MIN_RELATIVE_GRADIENT * np.sort(gradient, axis=1)[:, -2:-1]
    is_stratified &= background[:, -1:] - background[:, :1] >= _MIN_STRATIFICATION_DEGC
    return np.where(is_stratified, displacements, np.nan)


def compute_median_displacement(chain: ChainProfiles) -> Floats:
    """Return each step's median displacement in m; 0 where under two isotherms have one."""
    sorted_displacements = np.sort(compute_isotherm_displacements(chain), axis=1)
    counts = np.isfinite(sorted_displacements).sum(axis=1, keepdims=True)
    middle_indices = np.hstack([(counts - 1) // 2, counts // 2])
    middle_values = np.take_along_axis(sorted_displacements, middle_indices, axis=1)
    return np.where(counts[:, 0] >= 2, middle_values.mean(axis=1), 0)


def compute_wave_amplitude(chain: ChainProfiles, start: int, stop: int) -> float:
    """Return the largest displacement, in m, that two isotherms reach in the rows [start, stop).

    Depths that are imputed throughout are excluded: they do not move, which would distort the
    isotherms.
    """
    measured_columns = np.flatnonzero(~chain.is_imputed[start:stop].all(axis=0))
    context_start = max(start - 2 * BACKGROUND_HALF_WINDOW_STEPS, 0)
    context_stop = stop + BACKGROUND_HALF_WINDOW_STEPS
    context = chain.select_subset(context_start, context_stop, measured_columns)
    rows = slice(start - context_start, stop - context_start)
    displacements = np.nan_to_num(np.abs(compute_isotherm_displacements(context)[rows]))
    return float(np.sort(displacements, axis=1)[:, -2].max())


def find_wave_packets(mask: Mask, chain: ChainProfiles) -> list[tuple[int, int]]:
    """Return the start and exclusive stop row of each run of `mask`.

    Runs up to MAX_PACKET_GAP_STEPS apart are merged, but never across an outage.
    """
    rows = np.flatnonzero(mask)
    is_boundary = (np.diff(rows) > MAX_PACKET_GAP_STEPS) | (
        np.diff(chain.segment_starts[rows]) != 0
    )
    packets = np.split(rows, np.flatnonzero(is_boundary) + 1)
    return [(packet[0], packet[-1] + 1) for packet in packets if len(packet)]


@jit_compile
def _interpolate_isotherm_depths(isotherms: Floats, profiles: Floats, depths: Floats) -> Floats:
    """Return the depths at which each increasing profile has the values `isotherms` of its row.

    A value outside the profile's range gets the depth of the nearer end.
    """
    isotherm_depths = np.empty_like(isotherms)
    for row in range(len(isotherms)):
        below = 1
        for column in range(len(depths)):
            isotherm = isotherms[row, column]
            while below < len(depths) - 1 and profiles[row, below] < isotherm:
                below += 1
            upper, lower = profiles[row, below - 1], profiles[row, below]
            fraction = min(max((isotherm - upper) / (lower - upper + 1e-9), 0.0), 1.0)
            spacing = depths[below] - depths[below - 1]
            isotherm_depths[row, column] = depths[below - 1] + fraction * spacing
    return isotherm_depths
