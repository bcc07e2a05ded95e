"""Tests of the histogram of levels."""

import numpy as np
import pytest

from qcportal.dashboard.figures.levels import build_level_histogram


@pytest.mark.parametrize(
    ("day_count", "period_name", "second_bar_date"),
    [(30, "day", "2024-01-02"), (400, "week", "2024-01-08"), (2000, "month", "2024-02-01")],
)
def test_longer_range_uses_longer_periods_and_keeps_totals(day_count, period_name, second_bar_date):
    figure = build_level_histogram(
        np.datetime64("2024-01-01") + np.arange(day_count), np.tile(np.arange(7), (day_count, 1))
    )
    assert figure["layout"]["yaxis"]["title"]["text"] == f"Values a {period_name}"
    assert figure["data"][0]["x"][1] == second_bar_date
    assert [bars["y"].sum() for bars in figure["data"]] == [
        day_count * level for level in range(1, 7)
    ]
