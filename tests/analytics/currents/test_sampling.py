"""Tests of the training sample of a large grid."""

import numpy as np

from analytics.core.channels import EASTWARD_CURRENT, parse_channel_position
from analytics.currents import sampling


def test_sample_is_bounded_and_consists_of_compact_subgrids(radar, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_SAMPLE_VECTORS", 2000)
    monkeypatch.setattr(sampling, "_MAX_SUBGRID_CELLS", 9)
    vector_count = 0
    for subgrid in sampling.sample_subgrids(radar.series, np.random.default_rng(0)):
        eastward = [series for series in subgrid if series.key.variable == EASTWARD_CURRENT]
        latitudes = [parse_channel_position(series.key.channel).latitude for series in eastward]
        assert np.ptp(latitudes) < 0.12
        vector_count += sum(len(series.times) for series in eastward)
    assert 1000 < vector_count <= 2000
