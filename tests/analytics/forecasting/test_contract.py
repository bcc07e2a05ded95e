"""Contract tests that run for every registered estimator, in each mode that it supports."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from analytics.core.series import Key, find_rows_between
from analytics.core.settings import Settings
from analytics.forecasting import registry
from analytics.forecasting.base import ImputingEstimator, Weights, is_in_imputable_gap
from analytics.forecasting.temporal.lags import compute_max_lookback
from analytics.serialization import codec
from tests.analytics.helpers import DAY, HOUR, MINUTE

TRAINING_ROWS = 2400
COPY_KEY = Key("copy", "water_level")
PREDICTOR_STATIONS = {"R2": "R1", "T1": "T2"}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@dataclass(frozen=True)
class EstimatorAdapter:
    """Calls an estimator in one mode. A record without predictors gets a copy of itself as one."""

    name: str
    is_live: bool

    def __str__(self):
        return f"{self.name}-{'live' if self.is_live else 'delayed'}"

    @property
    def module(self):
        return registry.load_estimator(self.name)

    def fit(self, records):
        return self.module.fit(self._prepare_records(records), [None] * len(records), Settings())

    def predict(self, weights, records):
        return self.module.predict(weights, self._prepare_records(records))

    def _prepare_records(self, records):
        return [
            replace(
                record,
                is_live=self.is_live,
                predictors=record.predictors or (replace(record, key=COPY_KEY),),
            )
            for record in records
        ]


LIVE_ESTIMATORS = [EstimatorAdapter(name, is_live=True) for name in registry.ESTIMATOR_MODULES]
# Only the imputing estimators have a separate delayed mode.
DELAYED_ESTIMATORS = [
    replace(adapter, is_live=False)
    for adapter in LIVE_ESTIMATORS
    if isinstance(adapter.module, ImputingEstimator)
]


def select_time_range(record, start, end):
    """Slice `record` and its predictors."""
    predictors = tuple(select_time_range(source, start, end) for source in record.predictors)
    rows = find_rows_between(record.times, start, end)
    return replace(record.select_rows(rows), predictors=predictors)


def list_arrays(record):
    return [
        (source.times, source.values, source.is_valid) for source in (record, *record.predictors)
    ]


@pytest.fixture(scope="module", params=LIVE_ESTIMATORS + DELAYED_ESTIMATORS, ids=str)
def estimator(request):
    return request.param


@pytest.fixture(scope="module")
def linked_gauge_factory(gauge_factory):
    """A function that simulates the river gauge R2 or the tide gauge T1, with one predictor."""

    def simulate_record(station, **options):
        record, predictor = gauge_factory(station, PREDICTOR_STATIONS[station], **options)
        return replace(record, predictors=(predictor,))

    return simulate_record


@pytest.fixture(scope="module")
def history(linked_gauge_factory):
    """The training records of the river gauge and of the tide gauge."""
    return [
        linked_gauge_factory(station).select_rows(slice(TRAINING_ROWS)) for station in ("R2", "T1")
    ]


@pytest.fixture(scope="module")
def fits(estimator, history):
    return estimator.fit(history)


@pytest.fixture(scope="module")
def tide_model(estimator, fits):
    """A function that applies the tide gauge's weights to a record: (centre and spread, rows)."""
    return lambda record: np.array(estimator.predict(fits[1:], [record])[0])


@pytest.fixture(scope="module", params=range(3))
def irregular_record(request, linked_gauge_factory):
    """A record with time jitter, shorter and longer steps, missing values and a long outage."""
    rng = np.random.default_rng(request.param)
    source = linked_gauge_factory("T1", step=20 * MINUTE)
    strides = np.repeat(rng.choice([3, 3, 3, 1, 9, 17], 60), 80)
    strides[rng.integers(len(strides), size=3)] = [20, 60, 1500]
    rows = strides.cumsum()
    rows = rows[rows < len(source.times)]
    values = np.where(rng.random(len(rows)) < 0.01, np.nan, source.values[rows])
    times = source.times[rows] + rng.integers(-20, 20, len(rows)).astype("timedelta64[s]")
    is_valid = ~np.isnan(values) & (rng.random(len(rows)) > 0.02)
    return replace(source, times=times, values=values, is_valid=is_valid, step=HOUR)


@pytest.mark.parametrize("values", [[], [1.0], [np.nan] * 500], ids=["empty", "single", "missing"])
def test_record_without_history_gets_no_fit_and_no_forecast(
    estimator, tide_model, record_factory, values
):
    record = record_factory(values)
    assert estimator.fit([record]) == [None]
    assert tide_model(record).shape == (2, len(values))
    assert np.isnan(tide_model(record)[0]).all()


def test_forecast_of_constant_equals_constant(estimator, record_factory):
    record = record_factory([7.0] * 300, resolution=0)
    [(centre, spread)] = estimator.predict(estimator.fit([record]), [record])
    assert_allclose(centre[48:], 7, atol=1e-6)
    assert (spread[48:] > 0).all()


def test_fit_ignores_invalid_rows(estimator, history):
    invalid_record = replace(history[0], is_valid=np.zeros_like(history[0].is_valid))
    assert estimator.fit([invalid_record]) == [None]


def test_irregular_record_gets_forecasts(tide_model, irregular_record):
    centre, spread = tide_model(irregular_record)
    has_forecast = np.isfinite(centre)
    assert has_forecast.mean() > 0.6
    assert (spread[has_forecast] > 0).all()


def test_forecast_does_not_depend_on_value_of_same_row(tide_model, irregular_record):
    expected = tide_model(irregular_record)
    for row in np.random.default_rng(0).integers(len(irregular_record.times), size=4):
        for is_valid in (True, False):
            corrupted = deepcopy(irregular_record)
            corrupted.values[row] = 99
            corrupted.is_valid[row] = is_valid
            assert_allclose(tide_model(corrupted)[:, row], expected[:, row], rtol=1e-5)


def test_forecast_depends_on_later_rows_only_in_delayed_mode(
    estimator, tide_model, irregular_record
):
    full_forecast = tide_model(irregular_record)
    is_unchanged = []
    for row in np.random.default_rng(0).integers(len(irregular_record.times), size=4):
        end = irregular_record.times[row] + np.timedelta64(1, "us")
        forecast = tide_model(select_time_range(irregular_record, None, end))
        is_unchanged.append(
            np.allclose(forecast, full_forecast[:, : row + 1], rtol=1e-5, equal_nan=True)
        )
    assert all(is_unchanged) == estimator.is_live


def test_slice_with_context_margin_gives_same_forecast(tide_model, irregular_record):
    full_forecast = tide_model(irregular_record)
    times = irregular_record.times
    margin = compute_max_lookback(irregular_record.step)
    for row in np.random.default_rng(0).integers(len(times) // 2, len(times) - 50, size=4):
        sliced = select_time_range(irregular_record, times[row] - margin, times[row + 50] + margin)
        index = np.searchsorted(sliced.times, times[row])
        assert index < row
        expected = full_forecast[:, row : row + 50]
        assert_allclose(tide_model(sliced)[:, index : index + 50], expected, rtol=1e-5)


def test_forecast_ignores_rows_before_long_gap(tide_model, history):
    tide = history[1]
    times = tide.times.copy()
    times[1000:] += 400 * DAY
    record = replace(tide, times=times)
    expected = tide_model(record.select_rows(slice(1000, None)))
    assert_allclose(tide_model(record)[:, 1000:], expected, rtol=1e-5)


def test_fit_is_independent_of_record_order_and_thread_count(estimator, history, fits):
    records = deepcopy(history)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count + 2)
    try:
        reversed_fits = estimator.fit(records[::-1])
    finally:
        torch.set_num_threads(thread_count)
    np.testing.assert_equal(reversed_fits[::-1], fits)


def test_estimator_does_not_modify_its_input(estimator, history):
    record = deepcopy(history[0].select_rows(slice(300)))
    record.values[100] = np.nan
    record.is_valid[100] = False
    expected = deepcopy(list_arrays(record))
    estimator.predict(estimator.fit([record]), [record])
    np.testing.assert_equal(list_arrays(record), expected)


def test_forecast_is_independent_of_other_records_in_batch(estimator, history, fits, tide_model):
    assert_array_equal(estimator.predict(fits, history)[1], tide_model(history[1]))


def test_deserialised_weights_give_same_forecast(estimator, history, fits, tide_model):
    loaded = codec.deserialize_model(codec.serialize_model(fits[1], Weights), Weights)
    assert_array_equal(estimator.predict([loaded], history[1:])[0], tide_model(history[1]))


@pytest.mark.parametrize("step", [10 * MINUTE, 7 * MINUTE, 5 * HOUR, DAY], ids=str)
def test_estimator_supports_any_sampling_step(estimator, linked_gauge_factory, step):
    river = linked_gauge_factory("R2", days=max(14, 150 * step // DAY), step=step)
    [(centre, _)] = estimator.predict(estimator.fit([river]), [river])
    second_half = slice(len(centre) // 2, None)
    assert np.abs(river.values - centre)[second_half].mean() < river.values.std()


def test_forecast_of_test_period_has_lower_error_than_mean(estimator, linked_gauge_factory, fits):
    records = [linked_gauge_factory("R2"), linked_gauge_factory("T1")]
    for record, (centre, _) in zip(records, estimator.predict(fits, records), strict=True):
        values = record.values[TRAINING_ROWS:]
        error = np.abs(values - centre[TRAINING_ROWS:]).mean()
        assert error < 0.85 * np.abs(values - values.mean()).mean()


def test_direction_forecast_is_invariant_to_multiples_of_360(estimator, history):
    def convert_to_direction(record, turn_count):
        return replace(
            record,
            key=record.key._replace(variable="wave_direction"),
            values=40 * (record.values - 3.8) + 360 * turn_count,  # oscillates through north
            resolution=1,
            predictors=tuple(
                convert_to_direction(predictor, -2 * turn_count) for predictor in record.predictors
            ),
        )

    tide = history[1].select_rows(slice(600))
    record, shifted_record = convert_to_direction(tide, 0), convert_to_direction(tide, 3)
    [weights] = estimator.fit([record])
    forecast, shifted_forecast = estimator.predict([weights, weights], [record, shifted_record])
    assert_allclose(shifted_forecast.centre - 3 * 360, forecast.centre, atol=1e-3)
    assert np.nanmean(np.abs(forecast.centre - record.values)) < record.values.std()


@pytest.mark.parametrize("estimator", DELAYED_ESTIMATORS, indirect=True, ids=str)
def test_imputation_fills_short_interior_gaps_without_reading_them(estimator, history, fits):
    is_valid = np.ones(TRAINING_ROWS, bool)
    is_valid[np.r_[:5, 100, 200:209, 500:900, 2390:2400]] = False
    masked = replace(history[1], is_valid=is_valid)
    erased = replace(masked, values=np.where(is_valid, masked.values, np.nan))
    [imputed] = estimator.module.impute_gaps(fits[1:], [masked])
    [imputed_from_erased] = estimator.module.impute_gaps(fits[1:], [erased])
    assert_array_equal(np.flatnonzero(np.isfinite(imputed)), np.r_[100, 200:209])
    assert_array_equal(np.isfinite(imputed), is_in_imputable_gap(masked))
    assert_array_equal(imputed, imputed_from_erased)
    assert abs(imputed[100] - masked.values[100]) < 0.3
