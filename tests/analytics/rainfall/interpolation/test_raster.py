"""Tests of the raster of one day's rain."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.series import Site
from analytics.rainfall.double_mass import DailyTotals, compute_daily_totals
from analytics.rainfall.interpolation.raster import interpolate_raster

DATE = np.datetime64("2024-01-01")
DRY_TOTALS = DailyTotals(np.array([DATE]), np.zeros((3, 1)))
CO_LOCATED_SITES = [Site("", 50, 8)] * 3


def wrap_longitude(longitude):
    return (longitude + 180) % 360 - 180


@pytest.mark.parametrize("longitude_shift", [0, 180.6], ids=["unshifted", "across the date line"])
def test_raster_matches_the_gauges_and_is_nan_far_from_them(clean_gauges, longitude_shift):
    sites = [
        replace(series.site, longitude=wrap_longitude(series.site.longitude + longitude_shift))
        for series in clean_gauges
    ]
    # The extra gauge has no coordinates.
    daily_totals = compute_daily_totals([*clean_gauges, clean_gauges[0]], day_start_hour=0)
    wettest_day = daily_totals.totals.mean(axis=0).argmax()

    raster = interpolate_raster([*sites, Site()], daily_totals, daily_totals.days[wettest_day])

    assert np.ptp(raster.longitudes) < 2
    assert np.isnan(raster.totals[0, 0])
    for site, total in zip(sites, daily_totals.totals[:-1, wettest_day], strict=True):
        row = np.abs(raster.latitudes - site.latitude).argmin()
        column = np.abs(wrap_longitude(raster.longitudes - site.longitude)).argmin()
        assert raster.totals[row, column] == pytest.approx(total, rel=0.1)


def test_dry_day_at_co_located_gauges_gives_a_zero_raster():
    assert np.nanmax(interpolate_raster(CO_LOCATED_SITES, DRY_TOTALS, DATE).totals) == 0


def test_too_few_reporting_gauges_give_no_raster():
    assert interpolate_raster([*CO_LOCATED_SITES[:2], Site()], DRY_TOTALS, DATE) is None
    assert interpolate_raster(CO_LOCATED_SITES, DRY_TOTALS, np.datetime64("2024-01-02")) is None
