"""The reviewed history of `check --history`, which is used for the fit and not assessed."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from analytics.core.assessment import Flag
from analytics.core.series import Series, Site
from qcportal.cli import input_files
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.records import Record, TimeBasis


def read_history_files(
    paths: list[Path], options: ParseOptions, checked_records: list[Record]
) -> tuple[list[Record], dict[str, Site]]:
    """Parse `paths` as `import --reviewed` does. Return the records, and the sites by station.

    Raise `FormatError` if they cannot be related to `checked_records`.
    """
    records, sites = input_files.read_input_files(paths, replace(options, reviewed=True))
    variables = {record.key.variable for record in checked_records}
    if not any(record.key.variable in variables for record in records):
        raise FormatError("--history has none of the variables of the checked files")
    time_bases = {record.time_basis for record in records + checked_records}
    if {TimeBasis.UTC, TimeBasis.LOCAL} <= time_bases:
        raise FormatError(
            "--history and the checked files mix times with and without a zone: give --timezone"
        )
    return records, sites


def merge_history(
    network: list[Series], history: list[Record], sites: dict[str, Site]
) -> list[Series]:
    """Return `network` plus the labelled rows of `history`, which win where both have a time."""
    merged = {series.key: series for series in network}
    for record in history:
        reviewed = replace(to_reviewed_series(record), site=sites[record.key.station])
        unreviewed = merged.get(record.key)
        if unreviewed and unreviewed.stated_unit != reviewed.stated_unit:
            raise FormatError(
                f"--history has {record.key.station} {record.key.variable} "
                "in another unit than the checked files"
            )
        merged[record.key] = _merge_rows(reviewed, unreviewed) if unreviewed else reviewed
    return list(merged.values())


def to_reviewed_series(record: Record) -> Series:
    """Convert `record` to its published values, with the labels that its review implies."""
    review, raw = record.get_review_or_default(), record.to_series()
    # Duplicate times whose published values differ are malformed, and get no label.
    published = Series.from_unsorted(record.key, record.times, review["published"])
    is_labelled = ~published.is_malformed
    is_labelled &= ~np.isin(raw.times, record.times[review["flag"] != Flag.PASS])
    is_unchanged = raw.values == published.values
    # An estimate in a file without raw values is not a measurement that a reviewer confirmed.
    is_estimate = np.isin(raw.times, record.times[review["origin"] > 0])
    return replace(
        published,
        stated_unit=raw.stated_unit,
        is_confirmed=is_labelled & is_unchanged & ~is_estimate,
        replaced_values=np.where(~published.is_malformed & ~is_unchanged, raw.values, np.nan),
    )


def _merge_rows(reviewed: Series, unreviewed: Series) -> Series:
    assert reviewed.is_confirmed is not None
    assert reviewed.replaced_values is not None
    added = unreviewed.select_rows(~np.isin(unreviewed.times, reviewed.times))
    merged = replace(
        unreviewed,
        times=np.r_[reviewed.times, added.times],
        values=np.r_[reviewed.values, added.values],
        is_malformed=np.r_[reviewed.is_malformed, added.is_malformed],
        is_confirmed=np.r_[reviewed.is_confirmed, np.zeros(len(added.times), bool)],
        replaced_values=np.r_[reviewed.replaced_values, np.full(len(added.times), np.nan)],
    )
    return merged.select_rows(np.argsort(merged.times))
