"""Tests of the comparison between an existing rainfall model and a refitted one."""

from dataclasses import replace

from analytics.evaluation import model_comparison
from analytics.evaluation.model_comparison import compare_models
from tests.analytics.helpers import DAY, END


def test_model_that_misses_faults_is_rejected(rain_network, rain_model, monkeypatch):
    monkeypatch.setattr(model_comparison, "_MAX_COPY_COUNT", 3)
    history, start = rain_network.series, END - 120 * DAY
    insensitive_model = replace(rain_model, suspect_threshold=1.1)
    assert not compare_models(rain_model, insensitive_model, history, start).is_accepted
    assert compare_models(insensitive_model, rain_model, history, start).is_accepted
