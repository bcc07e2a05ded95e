"""Flags on a raw stage record, compared with the Logan River Observatory technicians' edits."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from analytics.core.arrays import find_runs
from analytics.evaluation.report import ReportTable
from benchmarks.harness import measure_check_command

MIN_EDIT_METRES = 0.03  # change of the technicians' correction between consecutive values
MATCH_WINDOW_ROWS = 4
ICE_QUALIFIER = 5
MIN_SHIFT_METRES = 0.02  # lasting change of the technicians' correction
SHIFT_LEVEL_ROWS = 24  # on each side, whose median correction is compared
SHIFT_MATCH_ROWS = 12


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    record = data_directory / "records" / "stage-logan"
    with TemporaryDirectory() as directory:
        measure_check_command(record, Path(directory, "result.parquet"))
        result = pd.read_parquet(Path(directory, "result.parquet"))
    reviewed = pd.read_csv(record / "observations.csv.gz", parse_dates=["time"])
    joined = reviewed.merge(result[["station", "time", "flag", "kind"]]).query("value > -100")
    counts = {str(name): _count_matches(rows) for name, rows in joined.groupby("station")}
    counts["all"] = sum(counts.values(), np.zeros((5, 2), int))
    rows = [
        [name, *(f"{matched:,} of {total:,}" for matched, total in pairs)]
        for name, pairs in counts.items()
    ]
    column_names = [
        "site",
        "their edits flagged",
        "our faults that they touched",
        "ice values flagged",
        "their shifts named",
        "our steps that they corrected",
    ]
    return [ReportTable("stage-logan", column_names, rows)]


def _count_matches(rows: pd.DataFrame) -> np.ndarray:
    is_flagged = rows["flag"].isin([3, 4])
    corrected = rows["corrected"].where(rows["corrected"] > -100)
    change = (rows["value"] - corrected).dropna().diff().abs().reindex(rows.index)
    is_edited = corrected.isna() | rows["qualifier"].notna() | (change > MIN_EDIT_METRES / 3)
    is_ice = rows["qualifier"] == ICE_QUALIFIER
    is_shift, is_step = _find_corrected_shifts(rows["value"] - corrected), rows["kind"] == "step"
    return np.array(
        [
            _count_matched_runs(change > MIN_EDIT_METRES, is_flagged),
            _count_matched_runs(is_flagged, is_edited),
            [is_flagged[is_ice].sum(), is_ice.sum()],
            _count_matched_runs(is_shift, is_step, SHIFT_MATCH_ROWS),
            _count_matched_runs(is_step, is_shift, SHIFT_MATCH_ROWS),
        ]
    )


def _find_corrected_shifts(corrections: pd.Series) -> pd.Series:
    """Mark the rows at which the technicians' correction jumps to a lasting level."""
    known = corrections.dropna()
    levels = known.rolling(SHIFT_LEVEL_ROWS).median()
    level_changes = levels.shift(1 - SHIFT_LEVEL_ROWS) - levels.shift(1)
    is_shift = (level_changes.abs() > MIN_SHIFT_METRES) & (known.diff().abs() > MIN_SHIFT_METRES)
    return is_shift.reindex(corrections.index, fill_value=False)


def _count_matched_runs(
    events: pd.Series, references: pd.Series, window_rows: int = MATCH_WINDOW_ROWS
) -> list[int]:
    """Return how many runs of `events` have a reference nearby, and how many runs there are."""
    widened = events.rolling(2 * window_rows + 1, center=True, min_periods=1).max().to_numpy(bool)
    is_matched = [
        references.iloc[start:end].any() for start, end in zip(*find_runs(widened), strict=True)
    ]
    return [sum(is_matched), len(is_matched)]
