"""Tests of publishing one estimator's values."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import Band
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.review import episode_decisions, range_decisions
from stations.services.review.range_decisions import RangeEdit
from tests.stations import helpers
from tests.stations.helpers import NAN, get_time_at_hour, import_series, read_published_columns

EDIT = RangeEdit("set", get_time_at_hour(1), get_time_at_hour(3), estimator="kriging")


@pytest.fixture
def series(network):
    """A series with a spike at hour 1 and a gap at hour 2."""
    return import_series(network, [1, 55, NAN, 3, 2])


def store_estimates(series, estimates):
    """Store a check whose kriging band has the centres `estimates`; return its episodes."""
    build_assessment = helpers.build_fake_assessment
    centre = np.array(estimates, float)

    def build_with_kriging(*arguments):
        assessment = build_assessment(*arguments)
        return replace(assessment, bands=assessment.bands | {"kriging": Band(*[centre] * 3)})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(helpers, "build_fake_assessment", build_with_kriging)
        return helpers.run_fake_check(series)


def test_estimates_are_published_with_their_origin_and_can_be_undone(series, reviewer):
    episodes = store_estimates(series, [9, 1.5, 2.5, NAN, 9])
    decision = range_decisions.apply_edit(reviewer, series, EDIT)

    columns = read_published_columns(series)
    assert columns["value"] == [1, 1.5, 2.5, 3, 2]
    assert columns["origin"] == ["measured", "corrected", "filled", "measured", "measured"]
    assert decision.parameters == {"estimator": "kriging"}
    assert (decision.summary, decision.count) == ("Set to the kriging estimates", 2)
    assert [helpers.get_episode_status(episode) for episode in episodes] == ["corrected"] * 2

    episode_decisions.undo_decision(reviewer, decision)
    assert read_published_columns(series)["value"] == [1, 55, None, 3, 2]


@pytest.mark.parametrize("estimator", ["kriging", "unknown"])
def test_estimator_without_values_in_range_is_rejected(series, reviewer, estimator):
    store_estimates(series, [9, NAN, NAN, NAN, 9])
    with pytest.raises(InvalidRequestError, match="has no value in this range"):
        range_decisions.apply_edit(reviewer, series, replace(EDIT, estimator=estimator))


def test_recheck_after_preview_is_a_conflict(series, reviewer):
    store_estimates(series, [2] * 5)
    version = range_decisions.preview_edit(reviewer, series, EDIT).version
    store_estimates(series, [4] * 5)
    with pytest.raises(ConflictError, match="re-check"):
        range_decisions.apply_edit(reviewer, series, EDIT, version)
