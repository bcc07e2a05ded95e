"""Response serializers for stored objects. Their field names are public."""

from datetime import datetime
from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers
from rest_framework.serializers import ModelSerializer

from stations.formats.records import TimeBasis
from stations.models import (
    Channel,
    Decision,
    Episode,
    EpisodeStatus,
    Event,
    Exclusion,
    Link,
    Network,
    Qualifier,
    Run,
    Series,
    Station,
    Upload,
)


class _PeriodSerializer(ModelSerializer):
    """Renders `start` and `end` as dates for a series with date-only times, as downloads do."""

    def to_representation(self, instance: Series | Episode | Decision) -> dict[str, Any]:
        representation = super().to_representation(instance)
        series = instance if isinstance(instance, Series) else instance.series
        if series.clock == TimeBasis.DATE:
            period: dict[str, datetime | None] = {"start": instance.start, "end": instance.end}
            representation |= {
                name: time.date().isoformat() for name, time in period.items() if time
            }
        return representation


class NetworkSerializer(ModelSerializer):
    class Meta:
        model = Network
        fields = ["id", "name", "timezone", "settings", "refit_days", "simulated"]


class StationSerializer(ModelSerializer):
    network = serializers.CharField(source="network.name")
    latitude = serializers.FloatField(allow_null=True)
    longitude = serializers.FloatField(allow_null=True)
    worst_level = serializers.IntegerField(allow_null=True, help_text="Of its open faults.")
    open_faults = serializers.IntegerField()
    open_gaps = serializers.IntegerField()

    class Meta:
        model = Station
        fields = [
            "id",
            "network",
            "code",
            "name",
            "latitude",
            "longitude",
            "elevation",
            "importance",
            "worst_level",
            "open_faults",
            "open_gaps",
        ]


class SeriesSerializer(_PeriodSerializer):
    network = serializers.CharField(source="station.network.name")
    station = serializers.CharField(source="station.code")
    station_id = serializers.IntegerField()
    unit = serializers.CharField()
    sensitivity = serializers.CharField(source="detection_settings.sensitivity")

    class Meta:
        model = Series
        fields = [
            "id",
            "network",
            "station",
            "station_id",
            "variable",
            "unit",
            "clock",
            "layout",
            "datum",
            "step",
            "start",
            "end",
            "count",
            "minimum",
            "maximum",
            "rate",
            "tolerance",
            "relative_tolerance",
            "sensitivity",
            "muted_kinds",
            "regulated",
        ]


class ChannelSerializer(ModelSerializer):
    latitude = serializers.FloatField(source="location.y", allow_null=True)
    longitude = serializers.FloatField(source="location.x", allow_null=True)

    class Meta:
        model = Channel
        fields = ["id", "name", "depth", "latitude", "longitude"]


class EpisodeSerializer(_PeriodSerializer):
    network = serializers.CharField(source="series.station.network.name")
    station = serializers.CharField(source="series.station.code")
    variable = serializers.CharField(source="series.variable")
    consequence = serializers.FloatField(source="severity")
    status = serializers.ChoiceField(EpisodeStatus.choices)

    class Meta:
        model = Episode
        fields = [
            "id",
            "network",
            "station",
            "variable",
            "series",
            "start",
            "end",
            "count",
            "kind",
            "level",
            "flag",
            "probability",
            "error",
            "shift",
            "consequence",
            "reason",
            "channels",
            "incident",
            "peak",
            "suggestions",
            "status",
            "snoozed_until",
            "decision",
            "version",
        ]


@extend_schema_serializer(component_name="Item")
class QueueItemSerializer(EpisodeSerializer):
    members = serializers.IntegerField(help_text="The number of episodes in its incident.")

    class Meta(EpisodeSerializer.Meta):
        fields = [*EpisodeSerializer.Meta.fields, "members"]


class EventSerializer(ModelSerializer):
    station = serializers.CharField(source="series.station.code")
    user = serializers.CharField(source="user.username", allow_null=True)

    class Meta:
        model = Event
        fields = [
            "id",
            "station",
            "series",
            "start",
            "end",
            "detected_at",
            "amplitude",
            "probability",
            "status",
            "user",
            "labelled",
        ]


class DecisionSerializer(_PeriodSerializer):
    user = serializers.CharField(source="user.username")
    summary = serializers.CharField()
    undone_by = serializers.IntegerField(source="undone_by.pk", allow_null=True)

    class Meta:
        model = Decision
        fields = [
            "id",
            "series",
            "episode",
            "visit",
            "action",
            "start",
            "end",
            "count",
            "channels",
            "parameters",
            "summary",
            "batch",
            "user",
            "comment",
            "created",
            "undoes",
            "undone_by",
        ]


class QualifierSerializer(ModelSerializer):
    class Meta:
        model = Qualifier
        fields = ["code", "meaning", "representative"]


class LinkSerializer(ModelSerializer):
    target_station = serializers.CharField(source="target.station.code")
    source_station = serializers.CharField(source="source.station.code")

    class Meta:
        model = Link
        fields = [
            "target",
            "target_station",
            "source",
            "source_station",
            "season",
            "weight",
            "correlation",
            "lag_seconds",
            "distance_km",
            "height_m",
        ]


class ExclusionSerializer(ModelSerializer):
    network = serializers.CharField(source="target.network.name")
    station = serializers.CharField(source="target.code")
    neighbour = serializers.CharField(source="source.code")

    class Meta:
        model = Exclusion
        fields = ["network", "station", "neighbour"]


class RunSerializer(ModelSerializer):
    network = serializers.CharField(source="network.name")
    model_version = serializers.IntegerField(source="model.version", allow_null=True)
    notes = serializers.ListField(
        source="model.notes", child=serializers.CharField(), allow_null=True
    )
    share = serializers.FloatField(
        source="completed_fraction", help_text="How much of it is done, from 0 to 1."
    )
    duration = serializers.DurationField(allow_null=True)
    remaining = serializers.DurationField(
        source="remaining_time", allow_null=True, help_text="An estimate."
    )
    outcome = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Run
        fields = [
            "id",
            "network",
            "task",
            "state",
            "stage",
            "done",
            "total",
            "error",
            "live",
            "share",
            "duration",
            "remaining",
            "outcome",
            "model_version",
            "refitted",
            "notes",
            "created",
            "started",
            "finished",
        ]


class UploadSerializer(ModelSerializer):
    network = serializers.CharField(source="network.name")
    user = serializers.CharField(source="user.username", allow_null=True)
    withdrawn = serializers.DateTimeField(source="withdrawal.created", allow_null=True)
    files = serializers.ListField(source="files.all", child=serializers.CharField())

    class Meta:
        model = Upload
        fields = [
            "id",
            "network",
            "user",
            "created",
            "files",
            "replace",
            "new",
            "repeated",
            "conflicting",
            "rejected",
            "held",
            "releases",
            "problems",
            "notes",
            "withdrawn",
        ]
