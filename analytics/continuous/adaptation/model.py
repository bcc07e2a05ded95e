"""The fitted parts of the adaptation stage, and the number of rows that it reads."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from analytics.core.schema import Stored
from analytics.core.series import Key
from analytics.detection.tree_ensemble import TreeEnsemble

BAND_NAMES = ("horizontal", "longitudinal", "statistical")
HALF_WINDOW_ROWS = (2, 6, 24, 96, 384)  # the time scales of the features
SMOOTHING_ROWS = (0, 2, 8)  # the candidates for `FlagRule.smoothing_rows`
MAX_RUN_ROWS = 300  # over which a flag spreads, and an alarm is measured
CONTEXT_ROWS = HALF_WINDOW_ROWS[-1] + 2 + SMOOTHING_ROWS[-1] + 2 * MAX_RUN_ROWS


class FlagRule(NamedTuple):
    """How the adapted probabilities change the detector's flags."""

    # The probability from which a flag is retained; 0 retains all.
    retain_threshold: Annotated[float, Stored("retain_threshold")]
    # The probability from which a flag is added; infinity adds none.
    add_threshold: Annotated[float, Stored("add_threshold")]
    # The rows on each side over which the probabilities are averaged first.
    smoothing_rows: Annotated[int, Stored("smoothing_rows")]


@dataclass(frozen=True, eq=False)
class VariableAdapter:
    """The trees that predict whether the network's reviewers would correct a value."""

    ensemble: Annotated[TreeEnsemble, Stored("ensemble")]
    feature_names: Annotated[list[str], Stored("feature_names")]  # by column
    other_variables: Annotated[list[str], Stored("other_variables")]  # of the station
    rule: Annotated[FlagRule, Stored("rule")]


class Alarm(NamedTuple):
    """The signature of a run of flagged rows."""

    # The largest signed error, in units of change_scale; 0 for a stuck sensor.
    size: Annotated[float, Stored("size")]
    row_count: Annotated[int, Stored("row_count")]


@dataclass(frozen=True, eq=False)
class Adaptation:
    """What one mode, delayed or live, has learned from reviewers."""

    adapters: Annotated[dict[str, VariableAdapter], Stored("adapters")]  # by variable
    kept_alarms: Annotated[dict[Key, list[Alarm]], Stored("kept_alarms")]
    messages: Annotated[list[str], Stored("messages")]  # what the reviews changed, by variable

    @property
    def changes_flags(self) -> bool:
        return bool(self.adapters or self.kept_alarms)
