"""A job's results per series: prepared without a lock, then stored under the network's lock."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from django.db.models import Max

from analytics.core.assessment import Assessment
from stations.models import Decision, Episode, Network, Series
from stations.services.approval import guards
from stations.services.processing import (
    assessment_writer,
    episode_builder,
    episode_sync,
    incidents,
    summaries,
)
from stations.services.publication.replay import PublishedSeries
from stations.services.scheduling.job_range import UNBOUNDED_JOB_RANGE, JobRange
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import AssessmentRows
from stations.storage.time_ranges import TimeRange


@dataclass(frozen=True)
class NetworkSnapshot:
    """The state of a network's uploads, decisions and approvals at the start of a job."""

    network: Network
    last_upload_id: int
    last_decision_id: int
    closed_gaps: episode_builder.ClosedGaps
    approved_periods: dict[int, list[TimeRange]]  # by series id

    @classmethod
    def from_network(
        cls, network: Network, series: Sequence[Series] | None = None
    ) -> NetworkSnapshot:
        """Read the state of `series`, or by default of all series of `network`."""
        if series is None:
            series = list(Series.objects.filter(station__network=network))
        decisions = Decision.objects.filter(series__in=series)
        return cls(
            network=network,
            last_upload_id=network.uploads.aggregate(last=Max("pk", default=0))["last"],
            last_decision_id=decisions.aggregate(last=Max("pk", default=0))["last"],
            closed_gaps=episode_builder.ClosedGaps.from_decisions(decisions),
            approved_periods=guards.get_approved_periods(series),
        )

    def find_concurrently_changed_ranges(
        self, series: Sequence[Series]
    ) -> dict[int, list[TimeRange]]:
        """Return the ranges decided or approved since the snapshot, by series id.

        Those changes have enqueued their own check.
        """
        changed_ranges = defaultdict(list)
        new_decisions = Decision.objects.filter(series__in=series, pk__gt=self.last_decision_id)
        for series_id, start, end in new_decisions.values_list("series", "start", "end"):
            changed_ranges[series_id].append(TimeRange.from_inclusive(start, end))
        for series_id, approved in guards.get_approved_periods(series).items():
            changed_ranges[series_id] += set(approved) - set(self.approved_periods[series_id])
        return changed_ranges


@dataclass(frozen=True, eq=False)
class SeriesResult:
    """A job's assessments of one series. They and `published` may extend beyond `job_range`."""

    series: Series
    published: PublishedSeries
    assessments: Mapping[int, Assessment]  # by channel id, which is 0 in a single-channel series
    snapshot: NetworkSnapshot
    job_range: JobRange = UNBOUNDED_JOB_RANGE
    stored_normal_ranges: episode_builder.NormalRanges | None = None  # of the same model

    @cached_property
    def normal_ranges(self) -> episode_builder.NormalRanges:
        """The stored normal ranges, with computed ones for the channels that have none."""
        normal_ranges = dict(self.stored_normal_ranges or {})
        for channel, assessment in sorted(self.assessments.items()):
            if str(channel) in normal_ranges:
                continue
            if normal_range := episode_builder.compute_normal_range(assessment):
                normal_ranges[str(channel)] = normal_range
        return normal_ranges

    def build_episodes(self) -> list[Episode]:
        """Return the unsaved episodes that overlap `job_range`, without their decided parts."""
        index_rows = column_ops.get_index(self.published.columns)
        reviewed_rows = column_ops.group_by_channel(
            column_ops.take_rows(index_rows, self.published.is_reviewed)
        )
        segments: list[episode_builder.EpisodeSegment] = []
        for channel, assessment in sorted(self.assessments.items()):
            if not assessment.episodes:
                continue
            rows = arrow_codec.to_assessment_rows(assessment, channel)
            is_reviewed = np.zeros(column_ops.count_rows(rows), bool)
            if channel in reviewed_rows:
                is_reviewed[column_ops.match_rows(reviewed_rows[channel], rows)[1]] = True
            segments += episode_builder.build_episode_segments(
                self.series,
                channel,
                assessment.episodes,
                rows,
                is_reviewed,
                closed_gaps=self.snapshot.closed_gaps.list_periods(self.series, channel),
                approved_ranges=self.snapshot.approved_periods[self.series.pk],
                normal_range=self.normal_ranges.get(str(channel)),
            )
        episodes = episode_builder.build_episodes(self.series, segments, self.job_range.is_live)
        time_range = self.job_range.time_range
        return [episode for episode in episodes if time_range.overlaps_range(episode.time_range)]

    def build_summary_update(self) -> summaries.SummaryUpdate:
        """Return this result's contribution to the summary of the series."""
        return summaries.SummaryUpdate.from_assessments(
            self.series,
            self.published,
            self.assessments.values(),
            self.job_range,
            self.normal_ranges,
        )

    def iterate_blocks(self) -> Iterator[tuple[int, AssessmentRows]]:
        """Yield the number of each block of channels, and its rows in `job_range`."""
        blocks = groupby(
            sorted(self.assessments), lambda channel: channel // column_ops.CHANNELS_PER_BLOCK
        )
        for block, channels in blocks:
            yield block, column_ops.concatenate_rows(list(map(self._select_rows, channels)))

    def _select_rows(self, channel: int) -> AssessmentRows:
        rows = arrow_codec.to_assessment_rows(self.assessments[channel], channel)
        return column_ops.take_rows(rows, self.job_range.time_range.find_row_slice(rows["times"]))


@dataclass(frozen=True)
class _PreparedUpdates:
    episodes: dict[int, list[Episode]]  # by series id
    summary_updates: list[summaries.SummaryUpdate]
    chunk_updates: dict[Series, assessment_writer.ChunkUpdate]


class ResultWriter:
    """Stores a job's results: assessment chunks, summaries, episodes and incidents."""

    def __init__(
        self,
        results: Sequence[SeriesResult],
        snapshot: NetworkSnapshot,
        job_range: JobRange = UNBOUNDED_JOB_RANGE,
    ) -> None:
        self.results = {result.series: result for result in results}
        self.snapshot = snapshot
        self.job_range = job_range
        self._prepared: _PreparedUpdates | None = None

    def prepare_updates(self) -> None:
        """Do the slow part of `save_results` in advance, before the network's lock is taken."""
        self._prepared = self._build_updates()

    def save_results(self, is_up_to_date: bool = True) -> None:
        """Save the results. Call it within `locks.lock_network`.

        `is_up_to_date` means that no other change to these series awaits its check.
        """
        snapshot = self.snapshot
        series = list(self.results)
        prepared = self._prepared or self._build_updates()
        outdated_series = assessment_writer.find_outdated_series(
            prepared.chunk_updates.values(), self.job_range
        )
        chunk_updates = prepared.chunk_updates | self._build_chunk_updates(outdated_series)
        assessment_writer.save_chunk_updates(chunk_updates.values())

        last_ids = (snapshot.last_upload_id, snapshot.last_decision_id) if is_up_to_date else None
        previous_decision_id = summaries.save_summaries(
            prepared.summary_updates, self.job_range, last_ids
        )
        changed_episode_ids = episode_sync.sync_episodes(
            prepared.episodes, self.job_range, snapshot.find_concurrently_changed_ranges(series)
        )
        new_decisions = Decision.objects.filter(series__in=series, pk__gt=previous_decision_id)
        decided_episode_ids = new_decisions.exclude(episode=None).values_list("episode", flat=True)
        incidents.sync_incidents(snapshot.network, changed_episode_ids | set(decided_episode_ids))

    def _build_updates(self) -> _PreparedUpdates:
        results = self.results.values()
        return _PreparedUpdates(
            episodes={result.series.pk: result.build_episodes() for result in results},
            summary_updates=[result.build_summary_update() for result in results],
            chunk_updates=self._build_chunk_updates(list(self.results)),
        )

    def _build_chunk_updates(
        self, series_list: list[Series]
    ) -> dict[Series, assessment_writer.ChunkUpdate]:
        stored_chunks = assessment_writer.load_assessment_chunks(series_list, self.job_range)
        return {
            series: assessment_writer.build_chunk_update(
                series,
                self.results[series].iterate_blocks(),
                self.results[series].published,
                self.job_range,
                stored_chunks.pop(series.pk, []),
            )
            for series in series_list
        }
