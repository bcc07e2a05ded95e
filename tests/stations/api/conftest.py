"""Fixtures import lazily: pytest may load this file before Django is set up."""

import pytest
from django.test import Client


@pytest.fixture
def create_client():
    from stations.services import tokens

    return lambda user: Client(headers={"Authorization": f"Token {tokens.issue_token(user)}"})


@pytest.fixture
def api(create_client, reviewer):
    return create_client(reviewer)


@pytest.fixture
def series(network, reviewer):
    """Station 007 has a gap and two spikes. Station B has a spike that was kept."""
    from stations.services.review import episode_decisions
    from tests.stations.helpers import create_visit, get_time_at_hour, import_series, run_fake_check

    series = import_series(network, [1234.5678, 2, 99, 3], [0, 1, 2, 4], station="007")
    other = import_series(network, [60], station="B")
    run_fake_check(series)
    episode_decisions.keep_episode(reviewer, *run_fake_check(other))
    network.stations.filter(code="007").update(name="Bonn", location="POINT(7.1 50.7)")
    series.links.create(source=other, season="year", weight=1, correlation=0.9, lag_seconds=0)
    series.station.exclusions.create(source=other.station)
    series.approvals.create(start=get_time_at_hour(-10), end=get_time_at_hour(-9), user=reviewer)
    create_visit(series, 1, 2.01)
    series.events.create(
        start=get_time_at_hour(0),
        end=get_time_at_hour(1),
        detected_at=get_time_at_hour(1),
        amplitude=8,
        probability=0.9,
    )
    return series
