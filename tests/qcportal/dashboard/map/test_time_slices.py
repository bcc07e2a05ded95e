"""Tests of the map's time slices: current arrows and the rainfall raster."""

import numpy as np
import pytest

from stations.models import Network, Station
from tests.qcportal.dashboard.helpers import get_store_data, post_dashboard_request
from tests.stations.helpers import NAN, get_time_at_hour, import_grid, import_series, run_fake_check

pytestmark = pytest.mark.django_db

WINDOW_HOURS = 72


def request_time_slice(client, series, hour):
    response = post_dashboard_request(
        client,
        "time_slice",
        {"network": "N", "field": 1},
        series_id=series.pk,
        map_time=get_time_at_hour(hour).isoformat(),
        window=[get_time_at_hour(0).isoformat(), get_time_at_hour(WINDOW_HOURS).isoformat()],
    )
    return get_store_data(response, "time-slice")


def test_arrows_come_from_the_nearest_time_and_have_a_level_if_flagged(admin_client):
    network = Network.objects.create(name="N")
    east, north = import_grid(network, [[1, 60, 1], [1, 2, 1], [1, NAN, 1]])
    for component in (east, north):
        run_fake_check(component)
    time_slice = request_time_slice(admin_client, east, hour=1.3)
    assert time_slice["label"] == "1 Jan 2024, 01:00 UTC"
    assert time_slice["slider"]["index"] == 1
    assert time_slice["arrows"]["east"] == [60, 2, None]
    assert time_slice["arrows"]["level"] == [4, 0, 6]


def test_raster_shows_the_rain_day_in_which_the_hour_ends(admin_client):
    network = Network.objects.create(name="N", settings={"rain": {"day_starts": 9}})
    wet_hour = 33  # ends at 09:00 on 2 January, so it is the last hour of 1 January's rain day
    for index, code in enumerate("ABC"):
        totals = [12 + index if hour == wet_hour else 0 for hour in range(WINDOW_HOURS + 1)]
        gauge = import_series(network, totals, station=code, variable="rainfall")
        location = f"POINT({7 + index / 9} {50 + index % 2 / 9})"
        Station.objects.filter(code=code).update(location=location)
    wet_day = request_time_slice(admin_client, gauge, wet_hour)
    dry_day = request_time_slice(admin_client, gauge, wet_hour + 1)
    assert (wet_day["label"], dry_day["label"]) == ("1 Jan 2024", "2 Jan 2024")
    assert np.max(wet_day["raster"]["classes"]) == 4  # 10 to 20 mm
    assert np.max(dry_day["raster"]["classes"]) == 0
