"""Builders of the Arrow tables that the commands and the API export."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from analytics.core.aggregation import Aggregates, AggregationPeriod
from analytics.core.arrays import TIME_DTYPE, Floats, Times
from analytics.core.assessment import Assessment, Band, FaultKind
from analytics.core.channels import PROVIDER_FLAG, parse_channel_position
from analytics.core.series import Key, Series, Site
from analytics.internal_waves.events import InternalWave
from stations.formats.export.arrow_utils import attach_series_metadata
from stations.formats.records import Record, TimeBasis

FAULT_KIND_LABELS = pa.array([kind.label for kind in FaultKind])
_PROBABILITY_DECIMALS = 4
_FLOAT32_DECIMALS = 6


def build_time_column(times: Times, time_basis: TimeBasis) -> pa.Array:
    """Convert `times` to Arrow dates, naive timestamps or UTC timestamps."""
    if time_basis is TimeBasis.DATE:
        return pa.array(times.astype("datetime64[D]"))
    return pa.array(
        times.astype(TIME_DTYPE), pa.timestamp("us", "UTC" if time_basis is TimeBasis.UTC else None)
    )


def build_values_table(series: Series | Record, time_basis: TimeBasis) -> pa.Table:
    """Return a table with the columns station, variable, time and value."""
    return _build_series_table(series.key, series.times, series.values, time_basis)


def build_record_table(record: Record, site: Site | None, flags: bool) -> pa.Table:
    """Return the values table of a parsed record, with its provider flags if `flags` is set."""
    table = build_values_table(record, record.time_basis)
    if flags:
        table = table.append_column(
            PROVIDER_FLAG, pa.array(record.get_flags_or_default(), pa.string())
        )
    return attach_series_metadata(table, site or Site(), record.unit)


def build_result_table(
    key: Key, assessment: Assessment, time_basis: TimeBasis, bands: Sequence[str] = ()
) -> pa.Table:
    """Return a row for each value and missing time step, with columns for the named `bands`."""
    columns = {
        "level": assessment.level.astype(np.int8),
        "flag": assessment.flag.astype(np.int8),
        "kind": FAULT_KIND_LABELS.take(assessment.kind),
        "probability": _convert_to_rounded_float64(assessment.probability).round(
            _PROBABILITY_DECIMALS
        ),
        "suggested": _convert_to_rounded_float64(assessment.suggested),
        "lower": _convert_to_rounded_float64(assessment.lower),
        "upper": _convert_to_rounded_float64(assessment.upper),
    }
    missing_values = np.full(len(assessment.times), np.nan)
    for name in bands:
        band = assessment.bands.get(name, Band(missing_values, missing_values, missing_values))
        columns[f"{name}_centre"] = _convert_to_rounded_float64(band.centre)
        columns[f"{name}_lower"] = _convert_to_rounded_float64(band.lower)
        columns[f"{name}_upper"] = _convert_to_rounded_float64(band.upper)
    return _build_series_table(key, assessment.times, assessment.value, time_basis, **columns)


def build_aggregate_table(
    key: Key, aggregates: Aggregates, period: AggregationPeriod, time_basis: TimeBasis
) -> pa.Table:
    """Return a row for each period. Days and months are labelled with dates."""
    return _build_series_table(
        key,
        aggregates.times,
        aggregates.values,
        time_basis if period == "hour" else TimeBasis.DATE,
        minimum=aggregates.minimum,
        maximum=aggregates.maximum,
        count=aggregates.count,
        coverage=aggregates.coverage,
    )


def build_internal_waves_table(waves: Sequence[InternalWave], time_basis: TimeBasis) -> pa.Table:
    """Return a row for each wave: start, end, detected_at, amplitude and probability."""
    return pa.table(
        {
            "start": build_time_column(
                np.array([wave.start for wave in waves], TIME_DTYPE), time_basis
            ),
            "end": build_time_column(
                np.array([wave.end for wave in waves], TIME_DTYPE), time_basis
            ),
            "detected_at": build_time_column(
                np.array([wave.detected_at for wave in waves], TIME_DTYPE), time_basis
            ),
            "amplitude": np.array([wave.amplitude for wave in waves], float),
            "probability": np.array([wave.probability for wave in waves], float),
        }
    )


def append_position_columns(table: pa.Table, channel: str, names: Sequence[str]) -> pa.Table:
    """Append the `names` (of latitude, longitude and depth) that `channel` encodes."""
    position = parse_channel_position(channel)
    coordinates = {
        "latitude": position.latitude,
        "longitude": position.longitude,
        "depth": position.depth,
    }
    for name in names:
        table = table.append_column(
            name, pa.repeat(pa.scalar(coordinates[name], "float64"), len(table))
        )
    return table


def append_ancillary_columns(
    table: pa.Table, ancillary_series: Mapping[str, Series | Record], names: Sequence[str]
) -> pa.Table:
    """Append a column for each of `names`, such as GDOP, from `ancillary_series` by time."""
    for name in names:
        column = np.full(len(table), np.nan)
        series = ancillary_series.get(name)
        if series is not None and len(series.times):
            times = table["time"].to_numpy()
            rows = np.searchsorted(series.times, times).clip(max=len(series.times) - 1)
            column = np.where(series.times[rows] == times, series.values[rows], np.nan)
        table = table.append_column(name, pa.array(column))
    return table


def _build_series_table(
    key: Key, times: Times, values: Floats, time_basis: TimeBasis, **extra_columns: object
) -> pa.Table:
    return pa.table(
        {
            "station": pa.repeat(key.station, len(times)),
            "variable": pa.repeat(key.variable, len(times)),
            "time": build_time_column(times, time_basis),
            "value": _convert_to_rounded_float64(values),
            **extra_columns,
        }
    )


def _convert_to_rounded_float64(values: Floats) -> Floats:
    """Convert to float64, rounding float32 input so that 0.1 does not become 0.100000001."""
    converted = values.astype(np.float64, copy=False)
    return converted.round(_FLOAT32_DECIMALS) if values.dtype == np.float32 else converted
