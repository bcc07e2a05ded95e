"""Tests of the reclassification of fault runs, and of the suggestions that follow from it."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind
from analytics.rainfall.distribution import PredictiveDistribution
from analytics.rainfall.imputation import reclassify_fault_runs, suggest_daily_totals

RNG = np.random.default_rng(0)
DAYS = np.arange("2020-01-01", "2020-02-10", dtype="M8[D]")
TRUE_TOTALS = (RNG.exponential(9, 40) * (RNG.random(40) < 0.7)).round(1)
DISTRIBUTION = PredictiveDistribution(
    centre=np.sqrt(TRUE_TOTALS) + RNG.normal(0, 0.2, 40), spread=np.full(40, 0.3)
)
FAULT_DAYS = slice(5, 35)


def reclassify_fault(totals, classified_kind):
    kinds = np.zeros(40, np.int8)
    kinds[FAULT_DAYS] = classified_kind
    return reclassify_fault_runs(DAYS, totals, kinds, DISTRIBUTION)


def test_inches_classified_as_blocked_become_a_unit_error_and_are_converted():
    totals = TRUE_TOTALS / 25.4
    kinds = reclassify_fault(totals, FaultKind.BLOCKED)
    assert (kinds[FAULT_DAYS] == FaultKind.UNIT).all()
    suggestion = suggest_daily_totals(DAYS, totals, kinds, DISTRIBUTION, 0.975, is_live=False)
    assert suggestion.centre[FAULT_DAYS] == pytest.approx(TRUE_TOTALS[FAULT_DAYS])


@pytest.mark.parametrize(
    ("totals", "kind"),
    [
        (np.minimum(TRUE_TOTALS, RNG.uniform(0, 0.6, 40)).round(1), FaultKind.BLOCKED),
        (np.zeros(40), FaultKind.BLOCKED),
        (np.roll(TRUE_TOTALS, 1), FaultKind.SHIFTED),
    ],
    ids=["partly blocked", "fully blocked", "one day late"],
)
def test_correctly_classified_fault_keeps_its_kind(totals, kind):
    assert (reclassify_fault(totals, kind)[FAULT_DAYS] == kind).all()


def test_unrelated_totals_classified_as_shifted_become_false_or_missed_rain():
    kinds = reclassify_fault(TRUE_TOTALS[::-1].copy(), FaultKind.SHIFTED)
    assert set(kinds[FAULT_DAYS]) == {FaultKind.FALSE_RAIN, FaultKind.MISSED_RAIN}
