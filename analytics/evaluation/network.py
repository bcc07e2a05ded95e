"""The evaluation of a whole network, which `qcportal evaluate` prints."""

from collections.abc import Sequence

from analytics.core.progress import ProgressCallback
from analytics.core.series import Series
from analytics.core.settings import Settings
from analytics.evaluation.continuous import build_continuous_tables
from analytics.evaluation.experiment import run_experiment
from analytics.evaluation.rainfall import build_rainfall_tables
from analytics.evaluation.report import ReportTable
from analytics.family import FamilyName, get_family_name


def build_evaluation_tables(
    history: Sequence[Series], settings: Settings, progress: ProgressCallback
) -> list[ReportTable]:
    """Return the tables of the continuous series, then those of the rain gauges.

    The list is empty if every series is so short that only the rules check it.
    """
    continuous_series = [
        series for series in history if get_family_name(series.key) is FamilyName.CONTINUOUS
    ]
    results = run_experiment(continuous_series, settings, progress) if continuous_series else []
    return build_continuous_tables(results) + build_rainfall_tables(history, settings, progress)
