"""Property tests of fault injection into a continuous series."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from analytics.core.assessment import FaultKind
from analytics.simulation.faults import continuous


@given(st.integers(0, 10**6), st.integers(1, 3000))
def test_injection_changes_only_labelled_rows_and_preserves_gaps(seed, row_count):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count))
    injected = continuous.inject_continuous_faults(
        values, 0.1, rng, 50, continuous.INJECTABLE_KINDS - {FaultKind.STEP}
    )
    np.testing.assert_array_equal(
        injected.values[injected.fault_ids == 0], values[injected.fault_ids == 0]
    )
    np.testing.assert_array_equal(np.isnan(injected.values), np.isnan(values))
    np.testing.assert_array_equal(injected.kinds > 0, injected.fault_ids > 0)
