"""The keys of each estimator's `Weights`, which are part of the model file's schema."""

from collections.abc import Collection

LIVE_FIT_SUFFIX = ", live"  # ends the name of an imputing estimator's fit for live mode

CALIBRATION_KEYS = frozenset({"regimes", "regime_factors", "month_factors"})
_LINEAR_KEYS = ("slopes", "median_change", "error_scale")

REQUIRED_KEYS = {
    "horizontal": {
        *_LINEAR_KEYS, "support_vectors", "hyperparameters", "coefficients", "net_parameters",
        "learner_weights",
    },
    "longitudinal": {*_LINEAR_KEYS, "archive", "members", "member_weights"},
    "statistical": {"delta", "window_weights"},
    "transformer": {
        "predictors", "z_score", "change_scales", "slopes", "architecture", "parameters",
    },
    "wavix": {
        "predictors", "predictor_indices", "predictor_weights", "shifts", "is_circular", "noise",
        "lags", "correlations", "input_centres", "input_scales", "covariance", "means", "scaling",
        "parameters", "past_weights", "two_sided_weights", "error_scales", "change_scale",
        "max_step",
    },
}  # fmt: skip

# Weights hold all keys of such a group or none. Any estimator may have CALIBRATION_KEYS.
OPTIONAL_KEYS = {"transformer": frozenset({"bias", "sigma"})}


def validate_estimator_keys(fit_name: str, keys: Collection[str]) -> None:
    """Raise ValueError for missing or unknown `keys`. `fit_name` may end in LIVE_FIT_SUFFIX."""
    estimator = fit_name.removesuffix(LIVE_FIT_SUFFIX)
    if estimator not in REQUIRED_KEYS:
        raise ValueError(f"unknown estimator {fit_name!r}")
    optional_groups = CALIBRATION_KEYS, OPTIONAL_KEYS.get(estimator, frozenset())
    _validate_keys(keys, REQUIRED_KEYS[estimator], *optional_groups)


def validate_calibration_keys(keys: Collection[str]) -> None:
    """Raise ValueError unless `keys` is empty or equals CALIBRATION_KEYS."""
    _validate_keys(keys, set(), CALIBRATION_KEYS)


def _validate_keys(
    keys: Collection[str], required: set[str], *optional_groups: frozenset[str]
) -> None:
    actual = set(keys)
    expected = required.union(*(group for group in optional_groups if group & actual))
    if actual != expected:
        missing, unknown = sorted(expected - actual), sorted(actual - expected)
        raise ValueError(f"missing weights {missing}, unknown weights {unknown}")
