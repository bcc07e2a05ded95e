"""Selects the time window and the channel of a stored series, and loads them for the figures."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
from django.db.models import Max, Min

from analytics.core.variables import Variable, get_variable
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.chart_data import ChartData, ClosedTimeRange, OverlaySeries
from qcportal.dashboard.figures.time_format import TimeAxis
from stations.models import Episode, Series, Visit
from stations.services.ingestion import held_values
from stations.services.publication import downsampling, published_series
from stations.services.publication.channels import ChannelTable, load_channel_table
from stations.storage import column_ops
from stations.storage.arrow_codec import SuggestionRows, deserialize_columns

# In a wider window the bands are illegible, and they account for most of the data to read.
MAX_STEPS_WITH_BANDS = 30_000
MAX_VISIT_DISTANCE = np.timedelta64(31, "D")  # outside the series' range, to be on its chart
MAX_CHART_MARKERS = 200  # decisions, visits or episodes in a window; more would overlap
DEFAULT_STEP = np.timedelta64(1, "h")  # for a series with a single time
EXTENT_MARGIN_DIVISOR = 200  # the margin is at least 1/200 of the series' duration


def to_closed_range(start: datetime, end: datetime) -> ClosedTimeRange:
    """Convert aware datetimes to a range of UTC `datetime64` values."""
    return ClosedTimeRange(column_ops.to_datetime64(start), column_ops.to_datetime64(end))


def to_datetime_bounds(time_range: ClosedTimeRange) -> tuple[datetime, datetime]:
    """Convert a range of UTC `datetime64` values to aware datetimes."""
    return column_ops.to_datetime(time_range.start), column_ops.to_datetime(time_range.end)


@dataclass
class ChartContext:
    """A series with values, and the part of it that the chart shows.

    The ranges are in UTC. Data loaded for a figure is shifted to the zone of `time_axis`.
    """

    dashboard: DashboardContext
    series: Series
    episode: Episode | None = None
    visit: Visit | None = None
    requested_channel: int | None = None  # overrides the URL's

    @cached_property
    def variable(self) -> Variable:
        return get_variable(self.series.variable, self.series.stated_unit)

    @cached_property
    def series_range(self) -> ClosedTimeRange:
        if self.series.start is None or self.series.end is None:
            raise ValueError(f"{self.series} has no values to draw")
        return to_closed_range(self.series.start, self.series.end)

    @cached_property
    def episode_range(self) -> ClosedTimeRange | None:
        return to_closed_range(self.episode.start, self.episode.end) if self.episode else None

    @cached_property
    def channels(self) -> ChannelTable | None:
        """The series' radar cells or depths; None if it has a single channel."""
        return (
            load_channel_table(self.dashboard.user, self.series)
            if self.series.is_multichannel
            else None
        )

    @cached_property
    def time_axis(self) -> TimeAxis:
        """The time axis, with the display zone's UTC offset at the start of the window."""
        return self.dashboard.get_time_formatter(self.series).build_axis(self.window_bounds[0])

    @cached_property
    def step(self) -> np.timedelta64:
        """The mean interval between the series' times."""
        time_count = self.series.count // (len(self.channels.ids) if self.channels else 1)
        duration = self.series_range.end - self.series_range.start
        return duration // (time_count - 1) if time_count > 1 else DEFAULT_STEP

    @cached_property
    def extent(self) -> ClosedTimeRange:
        """The widest window: the series, its nearby visits and its held values, with a margin."""
        start, end = self.series_range
        visit_bounds = to_datetime_bounds(self.series_range.add_margin(MAX_VISIT_DISTANCE))
        visits = self.dashboard.all_visits.filter_active().filter_by_series(self.series)
        held_chunks = held_values.list_held_chunks([self.series])
        other_times = [
            *visits.filter(time__range=visit_bounds).aggregate(Min("time"), Max("time")).values(),
            *held_chunks.aggregate(Min("start"), Max("end")).values(),
        ]
        times = [start, end, *(column_ops.to_datetime64(time) for time in other_times if time)]
        margin = max(self.step // 2, (end - start) // EXTENT_MARGIN_DIVISOR)
        return ClosedTimeRange(min(times), max(times)).add_margin(margin)

    @cached_property
    def window(self) -> ClosedTimeRange:
        """The visible range: the requested one, clipped to `extent`."""
        requested = self._get_requested_window()
        window = ClosedTimeRange(
            max(requested.start, self.extent.start), min(requested.end, self.extent.end)
        )
        return window if window.start < window.end else self.extent

    @cached_property
    def window_bounds(self) -> tuple[datetime, datetime]:
        """`window` as aware datetimes."""
        return to_datetime_bounds(self.window)

    @property
    def shows_bands(self) -> bool:
        return bool(self.window.end - self.window.start <= MAX_STEPS_WITH_BANDS * self.step)

    @cached_property
    def channel_index(self) -> int:
        """The index in `channels` to draw: the requested, the episode's or the middle channel."""
        channel_ids = self.channels.ids.tolist() if self.channels else []
        requested_channel = self.requested_channel or self.dashboard.url_state.channel
        if requested_channel in channel_ids:
            return channel_ids.index(requested_channel)
        if self.episode is None:
            return len(channel_ids) // 2
        if self.channels and self.series.layout == "cells":
            # The episode's reason describes one cell, so the chart should show that one.
            for index, name in enumerate(self.channels.names):
                if name in self.episode.reason:
                    return index
        return channel_ids.index(_find_largest_error_channel(self.episode))

    @property
    def channel(self) -> int | None:
        """The id of the channel that is drawn; None if the series has a single channel."""
        return int(self.channels.ids[self.channel_index]) if self.channels else None

    def load_chart_data(
        self, window: ClosedTimeRange, series: Series | None = None, include_bands: bool = False
    ) -> ChartData:
        """Read the UTC `window` of `series`, by default the chart's, with times in axis time."""
        series = series or self.series
        user = self.dashboard.user
        start, end = to_datetime_bounds(window)
        channel = self.channel if series.is_multichannel else None
        if as_of := self.dashboard.url_state.as_of:
            stored = published_series.read_published_window(
                user, series, start, end, include_bands, channel, as_of
            )
        else:
            stored = downsampling.read_downsampled_window(
                user, series, start, end, channel, include_bands
            )
        data = ChartData.from_assessment(
            get_variable(series.variable), stored.assessment, stored.raw, self.time_axis.zone_label
        )
        return replace(data, times=data.times + self.time_axis.utc_offset_timedelta64)

    def load_overlay_series(self, name: str, series: Series) -> OverlaySeries:
        """Read another series' published values in the chart's window, labelled `name`."""
        data = self.load_chart_data(self.window.add_margin(self.step), series)
        return OverlaySeries(name, data.variable, data.times, data.published)

    def _get_requested_window(self) -> ClosedTimeRange:
        """Return the URL's zoom, else the episode or visit with a margin, else the extent."""
        url_state = self.dashboard.url_state
        if url_state.start and url_state.end:
            return to_closed_range(url_state.start, url_state.end)
        if self.episode_range:
            return self.episode_range.add_context_margin(self.step, self.variable)
        if self.visit:
            visit_range = to_closed_range(self.visit.since or self.visit.time, self.visit.time)
            return visit_range.add_context_margin(self.step, self.variable)
        return self.extent


def _find_largest_error_channel(episode: Episode) -> int:
    """Return the channel whose value is furthest from its suggestion, or else the first one."""
    rows = deserialize_columns(episode.rows, SuggestionRows)
    errors = np.nan_to_num(abs(rows["value"] - rows["suggested"]))
    return int(rows["channel"][errors.argmax()]) if errors.any() else episode.channels[0]
