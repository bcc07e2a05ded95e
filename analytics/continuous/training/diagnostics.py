"""Messages that tell the user which estimators could not be fitted, and why."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from analytics.continuous.model import ContinuousDetector
from analytics.continuous.training.baseline import MIN_TRAINING_VALUES
from analytics.core.formatting import format_list
from analytics.core.series import Key, Series
from analytics.core.variables import get_variable


def build_continuous_diagnostics(
    history: Iterable[Series],
    detector: ContinuousDetector,
    skip_reasons: Mapping[Key, Mapping[str, str]],
) -> list[str]:
    """Return one message per cause. `skip_reasons` is keyed by series, then by band estimator."""
    names_by_cause = defaultdict(list)
    for series in history:
        causes = [
            f"The {name} estimator did not run ({reason})"
            for name, reason in skip_reasons.get(series.key, {}).items()
        ]
        if series.key not in detector.estimators:
            causes.append(
                f"Only the rules ran (fewer than {MIN_TRAINING_VALUES} usable values, "
                "or hardly any change)"
            )
        elif not detector.estimators[series.key].regression.predictors:
            causes.append("The network estimator did not run (no related series)")
        for cause in causes:
            names_by_cause[cause].append(f"{series.name} {get_variable(series.key.variable).label}")
    return [f"{cause}: {format_list(names)}." for cause, names in names_by_cause.items()]
