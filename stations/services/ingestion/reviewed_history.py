"""Import of reviewed history: the values that another system published.

They are stored as decisions on the raw values, with their qualifiers and approvals.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from analytics.core.arrays import Floats, Mask, Times, find_runs
from analytics.core.assessment import Flag
from stations.formats import review_columns
from stations.models import Action, Decision, Series, Upload
from stations.models.period import list_time_ranges
from stations.services import permissions
from stations.services.errors import InvalidRequestError
from stations.services.publication import approved_rows, published_series
from stations.services.publication.replay import Origin, PublishedRows, is_equal_or_both_nan
from stations.services.review import decision_log, qualifiers
from stations.storage import arrow_codec, column_ops, raw_values, time_ranges
from stations.storage.arrow_codec import DecisionRows, FlaggedValueRows, RawRows, ReviewedRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

MAX_RANGES = 20_000  # per series, for each qualifier code and for approval
MAX_QUALIFIER_CODES = 100  # per series
MAX_LISTED_CONFLICTS = 10  # per series

# The series, the approved range and the serialised flags of its rows.
type ImportedApproval = tuple[Series, TimeRange, bytes | None]


class _ComparedRows(ReviewedRows):
    """Reviewed rows, one per time and channel, compared with the published series."""

    is_ambiguous: Mask  # the file has different reviewed values for the row
    is_confirmed: Mask  # the file's flag is a pass
    current_value: Floats  # the value that is published before the import
    is_decided: Mask  # an earlier decision applies to the row
    is_changed: Mask  # `published` differs from `current_value`
    is_new: Mask  # no raw row is stored yet
    needs_decision: Mask


class _QualifierRows(IndexRows):
    lacks_code: Mask  # the file has a qualifier code for the row that is not stored yet


@dataclass
class HistoryImportPlan:
    """The unsaved decisions and approvals that an import adds to its series."""

    decisions: list[Decision] = field(default_factory=list)
    approvals: list[ImportedApproval] = field(default_factory=list)
    conflict_messages: list[str] = field(default_factory=list)
    reviewed_count: int = 0
    corrected_count: int = 0
    conflict_count: int = 0  # reviewed values that are skipped in favour of earlier decisions

    def add_rows(
        self, series: Series, reviewed_rows: ReviewedRows, stored: RawRows, replace: bool
    ) -> None:
        """Plan the decisions and approvals for `reviewed_rows`, which span no approved period.

        Call it before the raw values are written. With `replace`, the reviewed values override
        earlier decisions.
        """
        current = _read_current_rows(series, reviewed_rows)
        rows = _compare_with_current_rows(reviewed_rows, stored, current, replace)
        is_conflicting = rows["is_decided"] & rows["is_changed"] & (not replace)
        self.conflict_count += int(is_conflicting.sum())
        self.conflict_messages += [
            f"{series}, {column_ops.to_datetime(rows['times'][row]):%Y-%m-%dT%H:%M:%SZ}: "
            f"the reviewed {rows['published'][row]} "
            f"conflicts with the decided {rows['current_value'][row]}"
            for row in np.flatnonzero(is_conflicting)[:MAX_LISTED_CONFLICTS]
        ]
        self.conflict_messages += [
            f"{series}, {column_ops.to_datetime(time):%Y-%m-%dT%H:%M:%SZ}: its rows give different "
            "reviewed values, so none of them is used"
            for time in rows["times"][rows["is_ambiguous"]][:MAX_LISTED_CONFLICTS]
        ]
        is_imported = rows["needs_decision"] & ~is_conflicting
        self.reviewed_count += int(is_imported.sum())
        self.corrected_count += int((is_imported & (rows["origin"] != Origin.MEASURED)).sum())
        self.decisions += _build_import_decisions(series, rows, is_imported)
        self.decisions += _build_qualifier_decisions(series, rows)
        is_usable = ~is_conflicting & ~rows["is_ambiguous"]
        self.approvals += _build_approvals(series, rows, current, is_usable)

    @property
    def notes(self) -> list[str]:
        """The summary for the upload's report."""
        qualified_count = sum(decision.action == Action.QUALIFY for decision in self.decisions)
        notes = [
            f"reviewed history: {self.reviewed_count:,} values, "
            f"of which {self.corrected_count:,} corrected; "
            f"qualified ranges: {qualified_count:,}; approved periods: {len(self.approvals):,}"
        ]
        if self.conflict_count:
            notes.append(
                f"{self.conflict_count:,} reviewed values are not used, as they conflict with "
                "earlier decisions: --replace overrides those"
            )
        return notes

    def save_decisions(self, upload: Upload) -> None:
        """Save the decisions as part of the saved `upload`, and create missing qualifiers."""
        for decision in self.decisions:
            decision.parameters["upload"] = upload.pk
        codes = {decision.parameters.get("code") for decision in self.decisions} - {None}
        for code in sorted(codes):
            qualifiers.get_or_create_qualifier(upload.network, code)
        if self.decisions:
            decision_log.write_decisions(
                permissions.get_author(upload.user), self.decisions, f"Imported as {upload}."
            )


def mask_published_copies(rows: ReviewedRows, stored: RawRows) -> ReviewedRows:
    """Set `values` to NaN where it only copies the published value and a raw row is stored.

    A file without a separate raw column has no information about the stored raw values.
    """
    is_stored = np.zeros(column_ops.count_rows(rows), bool)
    is_stored[column_ops.match_rows(rows, stored)[0]] = True
    is_copy = is_stored & ~rows["paired"] & (rows["flag"] == Flag.PASS)
    return rows | {"values": np.where(is_copy, np.nan, rows["values"])}


def find_differing_rows(series: Series, rows: ReviewedRows) -> Mask:
    """Return a mask of the `rows` that would change a published value or add a qualifier."""
    current = _read_current_rows(series, rows)
    current_values = column_ops.look_up_column(rows, current, "value", np.nan)
    is_different = ~is_equal_or_both_nan(current_values, rows["published"])
    for _, lacks_code in _find_missing_qualifiers(series, rows):
        is_different |= lacks_code
    return is_different


def _read_current_rows(series: Series, rows: ReviewedRows) -> PublishedRows:
    """Read what is published now in the time range of `rows`."""
    return published_series.read_published_series(series, SeriesSelection.from_rows(rows)).columns


def _compare_with_current_rows(
    imported: ReviewedRows, stored: RawRows, current: PublishedRows, replace: bool
) -> _ComparedRows:
    """Merge the duplicates in `imported`, and determine which rows need an import decision."""
    published_rows: RawRows = {
        **column_ops.get_index(imported),
        "values": imported["published"],
        "malformed": np.zeros(column_ops.count_rows(imported), bool),
    }
    unique = raw_values.merge_duplicate_rows(published_rows)
    reviewed_values = unique["values"]
    is_ambiguous = unique["malformed"]
    rows: ReviewedRows = {**raw_values.merge_duplicate_rows(imported), "published": reviewed_values}

    old_raw = column_ops.look_up_column(rows, stored, "values", np.nan)
    uses_imported_raw = np.isnan(old_raw) | (replace & ~np.isnan(rows["values"]))
    new_raw = np.where(uses_imported_raw, rows["values"], old_raw)
    inferred_origin = np.select(
        [is_equal_or_both_nan(new_raw, reviewed_values), np.isnan(new_raw)],
        [Origin.MEASURED, Origin.FILLED],
        Origin.CORRECTED,
    )
    has_stated_origin = rows["origin"] > Origin.MEASURED
    origin = np.where(has_stated_origin, rows["origin"], inferred_origin).astype(np.int8)

    current_values = column_ops.look_up_column(rows, current, "value", np.nan)
    current_origin = column_ops.look_up_column(rows, current, "origin", 0)
    is_reviewed = column_ops.look_up_column(rows, current, "is_reviewed", False)
    is_decided = is_reviewed | (current_origin != Origin.MEASURED)
    is_confirmed = rows["flag"] == Flag.PASS
    is_changed = ~is_equal_or_both_nan(current_values, reviewed_values)
    # The raw value must be unchanged too: a new one would override a filled or kept value.
    is_already_applied = (
        is_decided
        & ~is_changed
        & (is_reviewed | ~is_confirmed)
        & is_equal_or_both_nan(old_raw, new_raw)
    )
    is_unmodified = (origin == Origin.MEASURED) & ~is_decided & ~rows["malformed"]
    # An unmodified NaN gets no decision, so that a late measurement can still replace it.
    is_redundant = is_unmodified & (~is_confirmed | np.isnan(reviewed_values))
    is_redundant |= ~rows["paired"] & ~is_confirmed
    is_new = np.ones(len(reviewed_values), bool)
    is_new[column_ops.match_rows(rows, stored)[0]] = False
    return {
        **rows,
        "origin": origin,
        "is_ambiguous": is_ambiguous,
        "is_confirmed": is_confirmed,
        "current_value": current_values,
        "is_decided": is_decided,
        "is_changed": is_changed,
        "is_new": is_new,
        "needs_decision": ~(is_already_applied | is_redundant | is_ambiguous),
    }


def _build_import_decisions(
    series: Series, rows: _ComparedRows, is_imported: Mask
) -> Iterator[Decision]:
    """Yield one decision per chunk of rows, so that reading a day never decodes a decade.

    Each decision also marks the gaps in its range as reviewed.
    """
    times = rows["times"]
    edges = np.unique([*np.searchsorted(times, times[:: column_ops.CHUNK_ROWS]), len(times)])
    for start, stop in pairwise(edges):
        chunk = column_ops.take_rows(rows, slice(start, stop))
        chunk_mask = is_imported[start:stop]
        if not (chunk_mask | (chunk["is_new"] & chunk["is_confirmed"])).any():
            continue
        decision_rows: DecisionRows = {
            **column_ops.get_index(chunk),
            "origin": chunk["origin"],
            "vouched": chunk["is_confirmed"],
            "suggested": chunk["published"],
        }
        time_range = TimeRange.from_times(chunk["times"])
        if start:  # leave no gap after the previous chunk
            previous_time = column_ops.to_datetime(times[start - 1])
            time_range = TimeRange.from_exclusive_start(previous_time, time_range.last)
        yield Decision(
            action=Action.IMPORT,
            series=series,
            channels=sorted({*chunk["channel"].tolist()} - {0}),
            start=time_range.start,
            end=time_range.last,
            count=int(chunk_mask.sum()),
            rows=arrow_codec.serialize_columns(column_ops.take_rows(decision_rows, chunk_mask)),
            parameters={"gap": True},
        )


def _build_qualifier_decisions(series: Series, rows: ReviewedRows) -> Iterator[Decision]:
    """Yield a decision for each run of rows in one channel that gains a qualifier code."""
    for code, lacks_code in _find_missing_qualifiers(series, rows):
        code_rows: _QualifierRows = {**column_ops.get_index(rows), "lacks_code": lacks_code}
        for channel, channel_rows in column_ops.group_by_channel(code_rows).items():
            ranges = _find_masked_ranges(series, channel_rows["times"], channel_rows["lacks_code"])
            for time_range, row_count in ranges:
                decision = qualifiers.build_qualifier_decision(
                    series, time_range.start, time_range.last, code, row_count
                )
                decision.channels = [channel] if channel else []
                yield decision


def _find_missing_qualifiers(series: Series, rows: ReviewedRows) -> Iterator[tuple[str, Mask]]:
    """Yield each qualifier code of `rows`, with a mask of the rows where it is not stored yet."""
    codes = review_columns.list_qualifier_codes(rows["qualifier"])
    if not codes:
        return
    if len(codes) > MAX_QUALIFIER_CODES:
        raise InvalidRequestError(
            f"{series} has over {MAX_QUALIFIER_CODES} qualifiers. "
            "Ignore their column with --column."
        )
    stored_codes = qualifiers.build_qualifier_column(series, rows, SeriesSelection.from_rows(rows))
    for code in codes:
        is_in_file = review_columns.has_qualifier_code(rows["qualifier"], code)
        yield code, is_in_file & ~review_columns.has_qualifier_code(stored_codes, code)


def _build_approvals(
    series: Series, rows: ReviewedRows, current: PublishedRows, is_usable: Mask
) -> Iterator[ImportedApproval]:
    """Yield the ranges of times at which the file approves every channel.

    Times with an earlier approval are skipped, so a reopened period stays open. So are stored
    values that the file lacks: the other system may have deleted them, and nobody approved them.
    """
    is_approved = rows["approved"] & is_usable
    if not is_approved.any():
        return
    is_absent_from_file = ~np.isnan(current["value"])
    is_absent_from_file[column_ops.match_rows(current, rows)[0]] = False
    absent_times = current["times"][is_absent_from_file]
    times = np.union1d(rows["times"], absent_times)
    is_time_approved = ~np.isin(times, np.r_[rows["times"][~is_approved], absent_times])
    is_time_approved &= ~time_ranges.is_in_ranges(times, list_time_ranges(series.approvals.all()))
    flagged_rows: FlaggedValueRows = {
        **column_ops.get_index(rows),
        "value": rows["published"],
        "flag": np.where(np.isnan(rows["published"]), Flag.MISSING, rows["flag"]).astype(np.int8),
    }
    for time_range, _ in _find_masked_ranges(series, times, is_time_approved):
        range_rows = column_ops.take_rows(flagged_rows, time_range.find_row_slice(rows["times"]))
        yield series, time_range, approved_rows.serialize_approved_flags(range_rows)


def _find_masked_ranges(series: Series, times: Times, mask: Mask) -> list[tuple[TimeRange, int]]:
    """Return the time range and row count of each run of True in `mask`."""
    starts, stops = find_runs(mask)
    if len(starts) > MAX_RANGES:
        raise InvalidRequestError(
            f"A qualifier or the approval of {series} changes over {MAX_RANGES:,} times. "
            "Ignore its column with --column, or split the file."
        )
    return [
        (TimeRange.from_times(times[start:stop]), int(stop - start))
        for start, stop in zip(starts, stops, strict=True)
    ]
