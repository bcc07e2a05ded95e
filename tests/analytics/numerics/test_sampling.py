"""Tests of history subsampling and of seeded generators."""

import zlib

import numpy as np

from analytics.core.series import Key
from analytics.numerics.sampling import MAX_SAMPLE_VALUES, create_seeded_rng, subsample_history
from tests.analytics.helpers import HOUR, MINUTE, START, build_series


def test_subsample_covers_seasons_and_keeps_series_overlapping():
    quarter_hourly = build_series(np.zeros(400_000), times=START + np.arange(400_000) * 15 * MINUTE)
    hourly = build_series(np.zeros(100_000), times=START + np.arange(100_000) * HOUR, station="B")
    quarter_hourly, hourly = subsample_history([quarter_hourly, hourly])
    assert (
        MAX_SAMPLE_VALUES / 3 < len(quarter_hourly.times) <= MAX_SAMPLE_VALUES >= len(hourly.times)
    )
    assert len(np.unique(quarter_hourly.times.astype("M8[M]").astype(int) % 12)) >= 9
    assert np.isin(quarter_hourly.times, hourly.times).mean() > 0.24


def test_seed_depends_only_on_values_of_names():
    expected = np.random.default_rng(zlib.crc32(b'["gaps",["A","water_level",""],3]')).random()
    assert create_seeded_rng("gaps", Key("A", "water_level"), 3).random() == expected
    assert (
        create_seeded_rng("gaps", Key(np.str_("A"), "water_level"), np.int64(3)).random()
        == expected
    )
