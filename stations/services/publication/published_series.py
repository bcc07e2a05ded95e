"""Reading a published series: its raw values with the active decisions applied in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NotRequired

import numpy as np
from django.db.models import Q, prefetch_related_objects

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import Assessment, FaultKind, Flag, Level
from analytics.core.series import Series as AnalyticsSeries
from analytics.core.variables import get_variable
from analytics.detection.unsettled_shifts import withhold_pass_flags
from stations.models import Action, AssessmentChunk, Channel, Decision, Role, Series
from stations.models.episode import VISIT_KIND
from stations.models.period import build_overlap_condition, list_time_ranges
from stations.services import permissions
from stations.services.publication import approved_rows, change_feed
from stations.services.publication.replay import (
    Origin,
    PublishedSeries,
    is_equal_or_both_nan,
    merge_indexes,
    replay_decisions,
)
from stations.services.review import qualifiers
from stations.storage import arrow_codec, column_ops, raw_values
from stations.storage.arrow_codec import (
    AssessmentRows,
    OutputRows,
    RawRows,
    Strings,
    SuggestionRows,
    ValueRows,
)
from stations.storage.column_ops import IndexRows
from stations.storage.selection import ALL_ROWS, SeriesSelection
from stations.storage.time_ranges import MAX_TIME, is_in_ranges

_REPLAYED_ACTIONS = [action for action in Action if action not in (Action.QUALIFY, Action.UNDO)]


class _AnalyticsRows(RawRows):
    """The arrays of an analytics series. `values` are the published ones."""

    is_confirmed: NotRequired[Mask]  # a reviewer confirmed the value
    replaced_values: NotRequired[Floats]  # the raw value where a decision replaced it, else NaN


@dataclass(frozen=True, eq=False)
class PublishedWindow:
    """A row per value and per missing step. `assessment.value` is the published value."""

    channel: Ints
    raw: Floats
    origin: Ints
    is_approved: Mask
    qualifier: Strings
    assessment: Assessment

    @classmethod
    def from_columns(cls, rows: OutputRows) -> PublishedWindow:
        """Convert `rows`. Absent optional columns mean not approved and not qualified."""
        row_count = column_ops.count_rows(rows)
        return cls(
            channel=rows["channel"],
            raw=rows["raw"],
            origin=rows["origin"],
            is_approved=rows.get("approved", np.zeros(row_count, bool)),
            qualifier=rows.get("qualifier", np.full(row_count, "", object)),
            assessment=arrow_codec.to_assessment(rows),
        )


def read_published_window(
    user: permissions.Actor,
    series: Series,
    start: datetime | None = None,
    end: datetime | None = None,
    include_bands: bool = True,
    channel: int | None = None,
    as_of: datetime | None = None,
) -> PublishedWindow:
    """Read the published values and their assessments, from `start` to `end` inclusive."""
    permissions.require_role(user, series.station.network, Role.VIEWER)
    selection = SeriesSelection(start, end, [channel] if channel else (), as_of)
    return PublishedWindow.from_columns(read_assessed_rows(series, selection, include_bands))


def read_history(
    user: permissions.Actor,
    all_series: Sequence[Series],
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[AnalyticsSeries]:
    """Read the published values as input for the analytics, with one series per channel."""
    for network in {series.station.network for series in all_series}:
        permissions.require_role(user, network, Role.VIEWER)
    prefetch_related_objects(all_series, "seasons")
    channel_names = get_channel_names(all_series)
    all_published = iterate_published_series(all_series, SeriesSelection(start, end))
    return [
        channel_series
        for series, published in zip(all_series, all_published, strict=True)
        for channel_series in to_analytics_series(series, published, channel_names)
    ]


def read_published_series(
    series: Series,
    selection: SeriesSelection = ALL_ROWS,
    required_index: IndexRows | None = None,
    added_decisions: Sequence[Decision] = (),
    excluded_decisions: Sequence[Decision] = (),
) -> PublishedSeries:
    """Read the raw values in `selection` and replay the decisions on them.

    Rows of `required_index` that have no value are included as NaN. For previews,
    `added_decisions` are replayed last and `excluded_decisions` are skipped.
    """
    extended_selection, decisions_by_series = _load_decisions(
        [series], selection, added_decisions, excluded_decisions
    )
    decisions = [*decisions_by_series[series.pk], *added_decisions]
    [raw_rows] = raw_values.read_raw_rows([series], extended_selection)
    published = replay_decisions(series, raw_rows, decisions, extended_selection, required_index)
    return PublishedSeries.from_columns(selection.select_rows(published.columns))


def iterate_published_series(
    all_series: Sequence[Series], selection: SeriesSelection = ALL_ROWS
) -> Iterator[PublishedSeries]:
    """Yield the published values of each series, using two or three queries in total."""
    extended_selection, decisions_by_series = _load_decisions(all_series, selection)
    all_raw_rows = raw_values.read_raw_rows(all_series, extended_selection)
    for series, raw_rows in zip(all_series, all_raw_rows, strict=True):
        decisions = decisions_by_series[series.pk]
        published = replay_decisions(series, raw_rows, decisions, extended_selection)
        yield PublishedSeries.from_columns(selection.select_rows(published.columns))


def read_assessed_rows(
    series: Series, selection: SeriesSelection = ALL_ROWS, include_bands: bool = True
) -> OutputRows:
    """Read the published rows with their assessments, approval status and qualifiers."""
    if selection.changed_since is None:
        rows, _, _ = read_rows_with_assessments(series, selection, include_bands)
        return add_approvals_and_qualifiers(series, rows, selection)
    changed_ranges = change_feed.list_changed_periods(series, selection)
    if changed_ranges:
        start, end = changed_ranges[0].start, changed_ranges[-1].last_or_none
        selection = replace(selection, start=start, end=end)
    else:  # read no rows, but all the columns
        selection = replace(selection, start=MAX_TIME, end=MAX_TIME)
    removed_index = change_feed.find_removed_rows(series, selection)
    rows, _, _ = read_rows_with_assessments(series, selection, include_bands, removed_index)
    rows = column_ops.take_rows(rows, is_in_ranges(rows["times"], changed_ranges))
    return add_approvals_and_qualifiers(series, rows, selection)


def add_approvals_and_qualifiers(
    series: Series, rows: OutputRows, selection: SeriesSelection
) -> OutputRows:
    """Return `rows` with the `approved` and `qualifier` columns, and the approved flags."""
    return approved_rows.apply_approvals(series, rows, selection) | {
        "qualifier": qualifiers.build_qualifier_column(series, rows, selection)
    }


def read_rows_with_assessments(
    series: Series,
    selection: SeriesSelection,
    include_bands: bool,
    required_index: IndexRows | None = None,
) -> tuple[OutputRows, PublishedSeries, Mask]:
    """Return the assessed rows, the published series, and a mask of values without an assessment.

    An assessment applies only to the exact value that was checked. Any other value has
    `Flag.NOT_EVALUATED` until the next check, as has a valid value after an unsettled shift.
    """
    chunks = selection.filter_chunks(AssessmentChunk.objects.filter(series=series))
    chunk_rows = [
        selection.select_rows(arrow_codec.deserialize_columns(data, AssessmentRows, include_bands))
        for data in chunks.order_by("start").values_list("data", flat=True)
    ]
    stored_rows = None
    if chunk_rows:
        stored_rows = column_ops.sort_rows(column_ops.concatenate_rows(chunk_rows))
    indexes: list[IndexRows] = []
    if stored_rows is not None and not selection.as_of:
        indexes.append(stored_rows)  # includes the missing steps that the last check found
    if required_index is not None:
        indexes.append(required_index)
    published = read_published_series(
        series, selection, merge_indexes(indexes) if indexes else None
    )
    rows = build_unassessed_rows(published)
    is_unassessed = np.ones(len(published.times), bool)
    if stored_rows is not None:
        _copy_assessments(stored_rows, rows, is_unassessed)
    if is_unassessed.any():
        # Between an undo and the next check, only the episode has the restored values' assessments.
        start, end = map(column_ops.to_datetime, published.times[is_unassessed][[0, -1]])
        episodes = series.episodes.filter_undecided().exclude(kind=VISIT_KIND)
        for data in episodes.filter_overlapping(start, end).values_list("rows", flat=True):
            episode_rows = arrow_codec.deserialize_columns(data, SuggestionRows)
            _copy_assessments(episode_rows, rows, is_unassessed)
    is_unassessed &= ~np.isnan(published.value)
    if get_variable(series.variable).has_datum:
        unsettled_ranges = list_time_ranges(series.unsettled_periods.all())
        rows["flag"] = withhold_pass_flags(
            rows["flag"], is_in_ranges(rows["times"], unsettled_ranges)
        )
    return join_published_columns(rows, published), published, is_unassessed


def join_published_columns(rows: AssessmentRows, published: PublishedSeries) -> OutputRows:
    """Add the `raw` and `origin` columns to `rows`, and give confirmed values `Flag.PASS`."""
    published_rows = published.columns
    is_confirmed = column_ops.look_up_column(rows, published_rows, "is_confirmed", False)
    is_passed = is_confirmed & ~np.isnan(rows["value"])
    return {
        **rows,
        "flag": np.where(is_passed, Flag.PASS, rows["flag"]).astype(np.int8),
        "raw": column_ops.look_up_column(rows, published_rows, "raw", np.nan),
        "origin": column_ops.look_up_column(rows, published_rows, "origin", Origin.MEASURED),
    }


def get_channel_names(all_series: Sequence[Series]) -> dict[int, str]:
    """Return the channel names by id. A series without channels uses id 0, whose name is empty."""
    station_ids = {series.station_id for series in all_series if series.is_multichannel}
    return {0: ""} | dict(Channel.objects.filter(station__in=station_ids).values_list("pk", "name"))


def to_analytics_series(
    series: Series, published: PublishedSeries, channel_names: dict[int, str]
) -> Iterator[AnalyticsSeries]:
    """Yield a series per channel, with the confirmed and replaced values as training labels."""
    rows: _AnalyticsRows = {
        "times": published.times,
        "channel": published.channel,
        "values": published.value,
        "malformed": published.malformed,
    }
    if published.is_confirmed.any():
        rows["is_confirmed"] = published.is_confirmed & ~np.isnan(published.value)
    if published.origin.any():
        is_unchanged = is_equal_or_both_nan(published.raw, published.value)
        rows["replaced_values"] = np.where(is_unchanged, np.nan, published.raw)
    if published.is_vacated.any():  # these timestamps were clock errors, so they are not gaps
        rows = column_ops.take_rows(rows, ~published.is_vacated)
    site = series.station.site
    limits = series.limits
    rows_by_channel = column_ops.group_by_channel(rows) if series.is_multichannel else {0: rows}
    for channel_id, channel_rows in rows_by_channel.items():
        yield AnalyticsSeries(
            series.key._replace(channel=channel_names[channel_id]),
            channel_rows["times"],
            channel_rows["values"],
            channel_rows["malformed"],
            site,
            limits,
            is_confirmed=channel_rows.get("is_confirmed"),
            replaced_values=channel_rows.get("replaced_values"),
            settings=series.detection_settings,
            stated_unit=series.stated_unit,
        )


def build_unassessed_rows(published: PublishedSeries) -> AssessmentRows:
    """Build rows in which each value is not evaluated, and each missing value is a gap."""
    is_missing = np.isnan(published.value)
    row_count = len(is_missing)
    return {
        "times": published.times,
        "channel": published.channel,
        "value": published.value,
        "level": np.where(is_missing, Level.MISSING, Level.VALID).astype(np.int8),
        "flag": np.where(is_missing, Flag.MISSING, Flag.NOT_EVALUATED).astype(np.int8),
        "kind": np.where(is_missing, FaultKind.GAP, FaultKind.NONE).astype(np.int8),
        "probability": np.full(row_count, np.nan),
        "suggested": np.full(row_count, np.nan),
        "lower": np.full(row_count, np.nan),
        "upper": np.full(row_count, np.nan),
    }


def _load_decisions(
    all_series: Sequence[Series],
    selection: SeriesSelection,
    added_decisions: Sequence[Decision] = (),
    excluded_decisions: Sequence[Decision] = (),
) -> tuple[SeriesSelection, dict[int, list[Decision]]]:
    """Return the selection to replay, and the active decisions in it by series id.

    `selection` is extended by the sum of all clock shifts, which may move values into it.
    """
    replayed = Decision.objects.filter(series__in=all_series, action__in=_REPLAYED_ACTIONS)
    if excluded_decisions:
        replayed = replayed.exclude(pk__in=[decision.pk for decision in excluded_decisions])
    is_relevant = Q(action=Action.SHIFT) | build_overlap_condition(selection.start, selection.end)
    decisions = replayed.filter(is_relevant).list_effective(as_of=selection.as_of)
    margin = sum((abs(decision.shift) for decision in (*decisions, *added_decisions)), timedelta())
    extended_selection = selection.add_margin(margin)
    if extended_selection != selection:
        overlapping = replayed.filter_overlapping(extended_selection.start, extended_selection.end)
        decisions = overlapping.list_effective(as_of=selection.as_of)
    series_by_id = {series.pk: series for series in all_series}
    decisions_by_series = defaultdict(list)
    for decision in decisions:
        decision.series = series_by_id[decision.series_id]  # avoids a query per decision
        decisions_by_series[decision.series_id].append(decision)
    return extended_selection, decisions_by_series


def _copy_assessments(source: ValueRows, target: AssessmentRows, is_unassessed: Mask) -> None:
    """Copy assessments to the unassessed rows of `target` that have the same value in `source`.

    Modifies `target` and `is_unassessed` in place.
    """
    source_indices, target_indices = column_ops.match_rows(source, target)
    target_columns = column_ops.get_columns(target)
    is_applicable = is_unassessed[target_indices] & is_equal_or_both_nan(
        source["value"][source_indices], target_columns["value"][target_indices]
    )
    has_same_index = len(source_indices) == len(is_unassessed) == column_ops.count_rows(source)
    if has_same_index and is_applicable.all():  # fast path: nothing changed since the check
        target_columns |= column_ops.get_columns(source)
    else:
        for name, column in column_ops.get_columns(source).items():
            if arrow_codec.is_band_column(name):  # a prediction stays valid if the value changes
                target_columns[name] = np.full(len(is_unassessed), np.nan, column.dtype)
                target_columns[name][target_indices] = column[source_indices]
            elif name in arrow_codec.ASSESSMENT_COLUMNS:
                applicable_values = column[source_indices[is_applicable]]
                target_columns[name][target_indices[is_applicable]] = applicable_values
    is_unassessed[target_indices[is_applicable]] = False
