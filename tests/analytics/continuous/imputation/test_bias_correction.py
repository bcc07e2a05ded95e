"""Tests of the suggestions for offsets and drifts."""

import numpy as np
import pytest

from analytics.continuous.imputation.bias_correction import apply_bias_correction
from analytics.core.assessment import Band, FaultKind

ESTIMATE = Band(np.full(60, 2.0), np.full(60, 1.9), np.full(60, 2.1))
VARIATION = 0.02 * np.sin(np.arange(60))


@pytest.mark.parametrize(
    ("kind", "error"), [(FaultKind.OFFSET, 0.5), (FaultKind.DRIFT, np.linspace(0, 1, 60))]
)
def test_correction_keeps_measured_variation(kind, error):
    corrected = apply_bias_correction(ESTIMATE, error + VARIATION, np.full(60, kind))
    np.testing.assert_allclose(corrected.centre, 2 + VARIATION, atol=0.003)


def test_variation_outside_interval_leaves_estimate_unchanged():
    corrected = apply_bias_correction(ESTIMATE, 0.5 + 20 * VARIATION, np.full(60, FaultKind.OFFSET))
    np.testing.assert_array_equal(corrected, ESTIMATE)
