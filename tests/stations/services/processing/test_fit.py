"""Tests of how reviews reach a fit, and how its messages reach the run."""

import numpy as np

from analytics.core.progress import ignore_progress
from stations.models import Run
from stations.services.processing import loading
from stations.services.review import range_decisions
from stations.services.review.range_decisions import RangeEdit
from tests.stations import fake_analytics
from tests.stations.helpers import get_time_at_hour, import_series
from tests.stations.worker import process_pending_runs


def test_run_reports_what_the_reviews_changed(network, monkeypatch):
    fake_analytics.install_fake_pipeline(monkeypatch, review_messages=["History of stage."])
    import_series(network, [1, 2, 3])
    process_pending_runs()
    assert Run.objects.get(refitted=True).outcome == ["History of stage."]


def test_value_rejected_under_ice_remains_a_fault_example(network, reviewer):
    series = import_series(network, [1, 2, 3, 4])
    first, second = get_time_at_hour(1), get_time_at_hour(2)
    for edit in (
        RangeEdit("reject", first, first),
        RangeEdit("qualify", first, second, code="ice"),
    ):
        range_decisions.apply_edit(reviewer, series, edit)
    series.refresh_from_db()
    [sample] = loading.load_training_sample([series], ignore_progress)
    np.testing.assert_equal(sample.values, [1, np.nan, np.nan, 4])
    np.testing.assert_equal(sample.replaced_values, [np.nan, 2, np.nan, np.nan])
