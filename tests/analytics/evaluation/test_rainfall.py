"""Tests of the evaluation tables for rain gauges."""

from analytics.core.progress import ignore_progress
from analytics.core.settings import Settings
from analytics.evaluation.rainfall import build_rainfall_tables
from analytics.simulation.datasets.rainfall import simulate_rainfall
from tests.analytics.helpers import END


def test_every_interpolation_method_has_lower_error_than_predicting_zero():
    network = simulate_rainfall(END, 200, 6, include_faults=False).series
    general_table, full_table = build_rainfall_tables(network, Settings(), ignore_progress)
    expected_methods = [
        "IDW (general)",
        "kriging (general)",
        "trend surface (general)",
        "multivariate SVM",
    ]
    assert [row[0] for row in general_table.rows] == expected_methods
    assert len(full_table.rows) == 8
    for _, max_error, rms_error, mean_error, within_tolerance in full_table.rows:
        assert float(max_error) > float(rms_error) > float(mean_error) > 0
        assert float(mean_error) < 0.3 * network[0].values.mean()
        assert float(within_tolerance.strip("%")) > 90
    assert build_rainfall_tables(network[:1], Settings(), ignore_progress) == []
