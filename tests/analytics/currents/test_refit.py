"""Tests of the comparison between an existing currents model and a refitted one."""

from dataclasses import replace

from analytics.evaluation import model_comparison
from analytics.evaluation.model_comparison import compare_models


def test_model_that_misses_faults_is_rejected(radar, radar_model, monkeypatch):
    monkeypatch.setattr(model_comparison, "_MAX_COPY_COUNT", 3)
    start = radar.series[0].times[-24]
    insensitive_model = replace(radar_model, suspect_threshold=1.1)
    assert not compare_models(radar_model, insensitive_model, radar.series, start).is_accepted
    assert compare_models(insensitive_model, radar_model, radar.series, start).is_accepted
