"""Tests of the formatting of times in a time zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from qcportal.dashboard.figures.time_format import TimeFormatter

MADRID = ZoneInfo("Europe/Madrid")
# Both are 02:30 in Madrid, before and after the end of summer time.
SUMMER_TIME = datetime(2024, 10, 27, 0, 30, tzinfo=UTC)
WINTER_TIME = datetime(2024, 10, 27, 1, 30, tzinfo=UTC)


def test_repeated_local_hour_is_distinguished_by_zone():
    formatter = TimeFormatter(MADRID)
    assert (
        formatter.format_period(SUMMER_TIME, WINTER_TIME) == "27 Oct 2024, 02:30 CEST to 02:30 CET"
    )
    assert formatter.build_axis(SUMMER_TIME).zone_label == "UTC+02"
    assert formatter.build_axis(WINTER_TIME).zone_label == "UTC+01"
    assert TimeFormatter(ZoneInfo("Asia/Kolkata")).build_axis(SUMMER_TIME).zone_label == "UTC+05:30"


def test_dates_ignore_the_time_zone():
    formatter = TimeFormatter(ZoneInfo("America/Denver"), is_date_only=True)
    assert formatter.format_period(SUMMER_TIME, WINTER_TIME) == "27 Oct 2024"
    axis = formatter.build_axis(SUMMER_TIME)
    assert (axis.zone_label, axis.utc_offset_timedelta64) == ("", timedelta(0))
