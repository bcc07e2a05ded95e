"""Migration of model format 1 (release 0.1.0) to format 2. Every name here is frozen data.

Format 1 has no array table. An array's first use holds its .npy bytes, and each later use holds
its index among the arrays in document order, so the migration must visit fields in that order.
"""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from analytics.serialization import format1_features

# Converts one value, and adds the arrays in it to the array table.
type Converter = Callable[[Any, dict[int, Any]], Any]


def migrate_document(document: Any) -> dict[str, Any]:
    """Return the format 2 document of one group's model, or of a file with all groups."""
    arrays: dict[int, Any] = {}
    convert = _MODELS if "groups" in document else _MODEL
    return {"model": convert(document, arrays), "arrays": arrays}


def _copy_value(value: Any, arrays: dict[int, Any]) -> Any:
    return value


def _convert_array(value: bytes | int, arrays: dict[int, Any]) -> int:
    if isinstance(value, int):
        return value
    if not isinstance(value, bytes):
        raise ValueError(f"expected an array, got {type(value).__name__}")
    end = value.index(b"\n", 10) + 1  # the .npy header is one line after ten bytes
    array_id = len(arrays)
    arrays[array_id] = (*_parse_npy_header(value[8:end]), memoryview(value)[end:])
    return array_id


@lru_cache(maxsize=4096)
def _parse_npy_header(header: bytes) -> tuple[str, tuple[int, ...], str]:
    """Return dtype, shape and order. Cached, because parsing dominates for small arrays."""
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(io.BytesIO(header))
    return dtype.str, shape, "F" if is_fortran else "C"


def _allow_none(convert: Converter) -> Converter:
    return lambda value, arrays: None if value is None else convert(value, arrays)


def _map_list(convert: Converter) -> Converter:
    return lambda items, arrays: [convert(item, arrays) for item in items]


def _map_dict(convert: Converter) -> Converter:
    return lambda items, arrays: {key: convert(item, arrays) for key, item in dict(items).items()}


def _map_fields(fields: dict[str, Converter], defaults: dict[str, Any] | None = None) -> Converter:
    """Build a record's converter. A key of `fields` is a name, or "old_name>new_name".

    `defaults` are the values of the fields that format 1 lacks.
    """
    targets = {key.split(">")[0]: (key.split(">")[-1], convert) for key, convert in fields.items()}

    def convert_record(record: Any, arrays: dict[int, Any]) -> dict[str, Any]:
        converted = dict(defaults or {})
        for name, value in dict(record).items():
            if name not in targets:
                raise ValueError(f"unknown format 1 field {name!r}")
            new_name, convert = targets[name]
            converted[new_name] = convert(value, arrays)
        return converted

    return convert_record


def _add_defaults(convert: Converter, **defaults: Any) -> Converter:
    """Extend a record's converter with the fields that format 1 lacks."""
    return lambda record, arrays: convert(record, arrays) | defaults


def _map_arrays(*names: str) -> Converter:
    return _map_fields(dict.fromkeys(names, _convert_array))


def _convert_bands(bands: Any, arrays: dict[int, Any]) -> dict[str, Any]:
    """Convert a series' weights. A key is an estimator's name, plus ", live" in live mode."""
    converted = {}
    for name, weights in dict(bands).items():
        estimator = str(name).removesuffix(", live")
        if estimator not in _ESTIMATORS:
            raise ValueError(f"unknown format 1 estimator {name!r}")
        converted[name] = _ESTIMATORS[estimator](weights, arrays)
    return converted


def _map_classifier(feature_names: str) -> Converter:
    return lambda record, arrays: (
        _CLASSIFIER(record, arrays) | {"feature_names": feature_names.split()}
    )


_CALIBRATION_KEYS = ("regimes", "by_regime>regime_factors", "by_month>month_factors")
_LINEAR_KEYS = ("slopes", "usual_change>median_change", "usual_error>error_scale")
_ESTIMATORS = {
    "horizontal": _map_arrays(
        *_CALIBRATION_KEYS, *_LINEAR_KEYS, "support>support_vectors", "settings>hyperparameters",
        "coefficients", "nets>net_parameters", "votes>learner_weights",
    ),
    "longitudinal": _map_arrays(
        *_CALIBRATION_KEYS, *_LINEAR_KEYS, "board>archive", "members", "shares>member_weights",
    ),
    "statistical": _map_arrays(*_CALIBRATION_KEYS, "delta", "share>window_weights"),
    "transformer": _map_arrays(
        *_CALIBRATION_KEYS, "sources>predictors", "z_score", "usual>change_scales", "slopes",
        "shape>architecture", "parameters", "bias", "sigma",
    ),
    "wavix": _map_arrays(
        *_CALIBRATION_KEYS, "sources>predictors", "owners>predictor_indices", "shifts",
        "angles>is_circular", "noise", "lags", "correlations", "usual>input_centres", "covariance",
        "means", "sizes>input_scales", "scaling", "parameters", "memory>past_weights",
        "around>two_sided_weights", "errors>error_scales", "pace>change_scale",
        "shares>predictor_weights", "longest_step>max_step",
    ),
}  # fmt: skip

_GROUP = _map_fields({
    "own>target_series": _copy_value,
    "borrowed>halo_series": _copy_value,
    "lender>base_group": _copy_value,
})  # fmt: skip
_SITE = _map_fields({
    "name": _copy_value,
    "latitude": _copy_value,
    "longitude": _copy_value,
    "elevation": _copy_value,
})  # fmt: skip
_PROPERTIES = _add_defaults(_map_fields({
    "step_seconds": _copy_value,
    "punctual>is_regular": _copy_value,
    "resolution": _copy_value,
    "knee>asinh_scale": _copy_value,
    "circular>is_circular": _copy_value,
    "signed>is_signed": _copy_value,
}), stated_unit="", is_regulated=False)  # fmt: skip
_RULES = _map_arrays(
    "lowest>minimum", "highest>maximum", "rate>max_rate", "spike>max_spike", "flat>max_flat_rows"
)
_TIDE = _map_arrays("speeds", "amplitudes")
_BASELINE = _map_fields({
    "site": _SITE,
    "traits>properties": _PROPERTIES,
    "rules": _RULES,
    "tide": _TIDE,
    "unit>change_scale": _copy_value,
    "quantiles": _convert_array,
    "variogram": _convert_array,
}, defaults={"clipping_levels": [], "unit_errors": []})  # fmt: skip
_PREDICTOR = _map_fields({
    "key": _copy_value,
    "lag": _copy_value,
    "correlation": _copy_value,
})  # fmt: skip
_REGRESSION = _map_fields({
    "relatives>predictors": _map_list(_PREDICTOR),
    "weights": _convert_array,
    "knees>breakpoints": _convert_array,
    "members>predictor_masks": _convert_array,
    "gains>coefficients": _convert_array,
    "spreads>relative_errors": _convert_array,
    "live>is_live": _copy_value,
})  # fmt: skip
_NETWORK_ESTIMATOR = _map_fields({
    "regression": _REGRESSION,
    "variogram": _convert_array,
})  # fmt: skip
_TREE_ENSEMBLE = _map_fields({
    "features>feature_indices": _convert_array,
    "thresholds": _convert_array,
    "leaves": _convert_array,
    "outputs>output_count": _copy_value,
})  # fmt: skip
_CLASSIFIER = _map_fields({
    "faulty>fault_ensemble": _TREE_ENSEMBLE,
    "kind>kind_ensemble": _TREE_ENSEMBLE,
    "known_kinds": _convert_array,
    "bias>prior_log_odds": _copy_value,
})  # fmt: skip
_INTERVALS = _map_arrays("coefficients")


def _map_continuous_detector(feature_names: str) -> Converter:
    convert = _map_fields({
        "live>is_live": _copy_value,
        "estimators": _map_dict(_NETWORK_ESTIMATOR),
        "verdicts>classifiers": _map_dict(_map_classifier(feature_names)),
        "intervals": _map_dict(_INTERVALS),
        "leanings>log_odds_offsets": _copy_value,
        "calibrations": _map_dict(_map_arrays(*_CALIBRATION_KEYS)),
    })  # fmt: skip
    return lambda record, arrays: convert(record, arrays) | {"adaptation": None}


_CONTINUOUS_MODEL = _map_fields({
    "habits>baselines": _map_dict(_BASELINE),
    "hindsight>delayed_detector": _map_continuous_detector(format1_features.CONTINUOUS_DELAYED),
    "live>live_detector": _allow_none(_map_continuous_detector(format1_features.CONTINUOUS_LIVE)),
    "bands>band_weights": _map_dict(_convert_bands),
    "blends>blend_weights": _map_dict(_convert_array),
    "longest_step_seconds>max_step_seconds": _copy_value,
})  # fmt: skip
_GAUGE = _map_fields({
    "key": _copy_value,
    "site": _SITE,
    "traits>properties": _PROPERTIES,
    "rules": _RULES,
    "extreme>extreme_total": _copy_value,
    "closed>is_closed": _convert_array,
})  # fmt: skip
_NEIGHBOUR_LINKS = _map_arrays("sources>neighbours", "correlations")
_VARIOGRAM = _map_fields({
    "sill": _copy_value,
    "range_km": _copy_value,
    "nugget": _copy_value,
})  # fmt: skip
_SVR_MODEL = _map_arrays("sources>predictors", "support>support_vectors", "coefficients")
_INTERPOLATORS = _map_fields({
    "ties>neighbour_links": _map_list(_map_dict(_NEIGHBOUR_LINKS)),
    "seasons": _copy_value,
    "variogram": _VARIOGRAM,
    "machines>svr_models": _map_dict(_SVR_MODEL),
})  # fmt: skip
_WEIGHTING = _map_arrays("inverse", "weights")
_RAIN_REGRESSION = _map_fields({
    "sources>predictors": _convert_array,
    "lags": _convert_array,
    "weighting": _WEIGHTING,
    "scales": _convert_array,
    "likeness>similarities": _convert_array,
    "error>error_variance": _copy_value,
    "wetness>wet_excess": _copy_value,
})  # fmt: skip
_RAIN_NET = _map_fields({
    "inner>hidden_weights": _convert_array,
    "outer>output_weights": _convert_array,
    "top>upper_quantile": _copy_value,
})  # fmt: skip


def _map_rain_detector(feature_names: str) -> Converter:
    return _map_fields({
        "live>is_live": _copy_value,
        "regressions": _map_dict(_RAIN_REGRESSION),
        "net": _RAIN_NET,
        "verdict>classifier": _map_classifier(feature_names),
    })  # fmt: skip


_MARGINS = _map_arrays("below>lower", "above>upper")
_WIDTHS = _map_fields({
    "margins": _MARGINS,
    "scales": _convert_array,
})  # fmt: skip
_RAIN_MODEL = _add_defaults(_map_fields({
    "gauges": _map_list(_GAUGE),
    "tip_logs>tip_series": _copy_value,
    "day_starts>day_start_hour": _copy_value,
    "wet_shares>wet_fractions": _convert_array,
    "interpolators": _INTERPOLATORS,
    "hindsight>delayed_detector": _allow_none(_map_rain_detector(format1_features.RAIN_DELAYED)),
    "live>live_detector": _allow_none(_map_rain_detector(format1_features.RAIN_LIVE)),
    "widths>band_widths": _map_dict(_WIDTHS),
    "step_margins": _map_dict(_MARGINS),
}), blend_weights={}, live_blend_weights={})  # fmt: skip
_LATTICE = _map_arrays("steps")
_MEDIAN_DIFFERENCES = _map_fields({
    "change>temporal": _copy_value,
    "roughness>spatial": _copy_value,
})  # fmt: skip
_BILSTM = _map_fields({
    "gates": _convert_array,
    "readout": _convert_array,
    "unit>change_scale": _copy_value,
    "live>is_live": _copy_value,
})  # fmt: skip
_CURRENTS_ESTIMATORS = _map_fields({
    "net": _BILSTM,
    "covariance": _convert_array,
})  # fmt: skip
_WIDTH = _map_arrays("weights")
_CURRENTS_DETECTOR = _map_fields({
    "estimators": _CURRENTS_ESTIMATORS,
    "verdicts>classifiers": _map_list(_map_classifier(format1_features.CURRENTS)),
    "bands>band_widths": _map_dict(_WIDTH),
    "interval>interval_width": _WIDTH,
})  # fmt: skip
_GRID_MODEL = _map_fields({
    "limits": _copy_value,
    "lattice": _LATTICE,
    "usual>median_differences": _MEDIAN_DIFFERENCES,
    "step_seconds": _copy_value,
    "hindsight>delayed_detector": _allow_none(_CURRENTS_DETECTOR),
    "live>live_detector": _allow_none(_CURRENTS_DETECTOR),
})  # fmt: skip
_INTERNAL_WAVE_CLASSIFIER = _map_fields({
    "depths": _convert_array,
    "step_seconds": _copy_value,
    "smallest>min_amplitude": _copy_value,
    "layers": _map_list(_convert_array),
})  # fmt: skip
_MODEL = _map_fields({
    "continuous": _CONTINUOUS_MODEL,
    "rain": _allow_none(_RAIN_MODEL),
    "grids": _map_dict(_GRID_MODEL),
    "chains": _map_dict(_INTERNAL_WAVE_CLASSIFIER),
    "suspect_from>suspect_threshold": _copy_value,
    "live>has_live_mode": _copy_value,
    "notes": _copy_value,
})  # fmt: skip
_MODELS = _map_fields({
    "groups": _map_list(_GROUP),
    "models": _map_list(_MODEL),
})  # fmt: skip
