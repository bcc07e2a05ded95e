"""Storing detected internal waves as events, and loading reviewers' labels for them."""

from collections import defaultdict
from collections.abc import Sequence

from analytics.internal_waves.events import InternalWave, WaveLabel
from stations.models import Event, EventStatus, Network, Series
from stations.models.period import filter_overlapping_range
from stations.services.scheduling.job_range import JobRange
from stations.storage.column_ops import to_datetime, to_datetime64
from stations.storage.time_ranges import TimeRange


def load_wave_labels(network: Network) -> dict[str, list[WaveLabel]]:
    """Return the confirmed and dismissed waves of `network`, by station code."""
    labelled_events = Event.objects.filter(series__station__network=network).exclude(user=None)
    labels_by_station = defaultdict(list)
    for station_code, start, end, status in labelled_events.values_list(
        "series__station__code", "start", "end", "status"
    ):
        is_wave = status == EventStatus.CONFIRMED
        label = WaveLabel(to_datetime64(start), to_datetime64(end), is_wave)
        labels_by_station[station_code].append(label)
    return dict(labels_by_station)


def sync_wave_events(series: Series, waves: Sequence[InternalWave], job_range: JobRange) -> None:
    """Replace the unlabelled events that start in `job_range` by the `waves` that start in it.

    A wave reuses the id of an event that it overlaps. Labelled events are never changed, and a
    wave that overlaps one is skipped.
    """
    time_range = job_range.time_range
    unmatched_events = [
        event
        for event in filter_overlapping_range(series.events.all(), time_range)
        if event.user_id or event.start in time_range
    ]
    detected_events = []
    for wave in waves:
        start, end = to_datetime(wave.start), to_datetime(wave.end)
        wave_range = TimeRange.from_inclusive(start, end)
        overlapping = [
            event for event in unmatched_events if event.time_range.overlaps_range(wave_range)
        ]
        if any(event.user_id for event in overlapping) or start not in time_range:
            continue
        if overlapping:
            unmatched_events.remove(overlapping[0])
        detected_events.append(
            Event(
                pk=overlapping[0].pk if overlapping else None,
                series=series,
                start=start,
                end=end,
                detected_at=to_datetime(wave.detected_at),
                amplitude=float(wave.amplitude),
                probability=float(wave.probability),
            )
        )
    series.events.filter(pk__in=[event.pk for event in unmatched_events], user=None).delete()
    Event.objects.bulk_create(
        detected_events,
        update_conflicts=True,
        unique_fields=["pk"],
        update_fields=["start", "end", "detected_at", "amplitude", "probability"],
    )
