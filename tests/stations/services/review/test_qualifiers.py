"""Tests of qualifier codes: applying them to ranges, their effect on fitting, and their admin."""

import numpy as np
import pytest
from django.urls import reverse
from django.utils import timezone

from stations.models import Qualifier, Role
from stations.services import configuration
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.publication import published_series
from stations.services.review import episode_decisions, qualifiers, range_decisions
from stations.services.review.range_decisions import RangeEdit
from tests.stations.helpers import (
    create_member,
    get_episode_status,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)


def apply_qualifier(user, series, code, start_hour, end_hour=None):
    end = None if end_hour is None else get_time_at_hour(end_hour)
    return range_decisions.apply_edit(
        user, series, RangeEdit("qualify", get_time_at_hour(start_hour), end, code=code)
    )


def read_qualifier_column(series, **window_options):
    return published_series.read_published_window(None, series, **window_options).qualifier.tolist()


def test_qualifiers_annotate_rows_without_changing_values_or_episodes(network, reviewer):
    series = import_series(network, [1, 99, 3, 4])
    [episode] = run_fake_check(series)
    before = read_published_columns(series)
    snow = apply_qualifier(reviewer, series, "snow", 1)
    ice = apply_qualifier(reviewer, series, "ice", 0, 1)
    assert (read_published_columns(series), get_episode_status(episode)) == (before, "open")
    assert snow.summary == "Qualified as snow until further notice"
    import_series(network, [5], [4])
    assert read_qualifier_column(series) == ["ice", "ice,snow", "snow", "snow", "snow"]
    time_before_undo = timezone.now()
    episode_decisions.undo_decision(reviewer, ice)
    range_decisions.end_decision(reviewer, snow, get_time_at_hour(3))
    assert read_qualifier_column(series) == ["", "snow", "snow", "", ""]
    assert read_qualifier_column(series, start=get_time_at_hour(3)) == ["", ""]
    assert read_qualifier_column(series, as_of=time_before_undo) == [
        "ice",
        "ice,snow",
        "snow",
        "snow",
        "snow",
    ]


def test_unknown_invalid_or_repeated_qualifier_is_rejected(network, reviewer):
    series = import_series(network, [1, 2])
    with pytest.raises(InvalidRequestError, match="one of: ice, snow, estimated, dry"):
        apply_qualifier(reviewer, series, "weed", 0, 1)
    with pytest.raises(InvalidRequestError, match="no comma"):
        qualifiers.get_or_create_qualifier(network, "a,b")
    qualifiers.get_or_create_qualifier(network, "weed")
    apply_qualifier(reviewer, series, "weed", 0, 1)
    with pytest.raises(ConflictError, match="already"):
        apply_qualifier(reviewer, series, "weed", 0, 1)


def test_only_unrepresentative_ranges_are_masked_for_fitting(network, reviewer):
    series = import_series(network, [1, 2, 3, 4])
    qualifiers.get_or_create_qualifier(network, "weed")
    apply_qualifier(reviewer, series, "weed", 0, 0)
    apply_qualifier(reviewer, series, "ice", 1, 2)
    decisions = qualifiers.find_unrepresentative_decisions([series])[series.pk]
    published = qualifiers.mask_unrepresentative_rows(
        published_series.read_published_series(series), decisions
    )
    np.testing.assert_equal(published.value, [1, np.nan, np.nan, 4])


def test_admin_limits_qualifiers_to_managed_network_and_protects_used_codes(
    network, reviewer, client
):
    client.force_login(create_member(network, Role.ADMINISTRATOR))
    add_url = reverse("admin:stations_qualifier_add")
    for target_network, expected_status in (
        (configuration.get_or_create_network("Coast"), 200),  # form error: another network
        (network, 302),  # saved
        (network, 200),  # form error: duplicate code
    ):
        assert (
            client.post(add_url, {"network": target_network.pk, "code": "weed"}).status_code
            == expected_status
        )
    qualifier = Qualifier.objects.get()
    assert (qualifier.network, qualifier.representative) == (network, False)
    delete_url = reverse("admin:stations_qualifier_delete", args=[qualifier.pk])
    assert client.get(delete_url).status_code == 200
    apply_qualifier(reviewer, import_series(network, [1]), "weed", 0, 0)
    assert client.post(delete_url, {"post": "yes"}).status_code == 403
    change_url = reverse("admin:stations_qualifier_change", args=[qualifier.pk])
    client.post(change_url, {"code": "reed", "representative": "on"})
    assert qualifiers.get_qualifiers_by_code(network)["weed"].representative
