"""Response serializers for computed results. Their field names are public."""

from typing import Any

import numpy as np
import pyarrow as pa
from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers
from rest_framework.serializers import Serializer

from stations.api.serializers.models import DecisionSerializer
from stations.formats.export.arrow_utils import format_iso_times
from stations.formats.export.result_tables import build_time_column
from stations.formats.records import TimeBasis
from stations.services.approval.calendar import ReviewState
from stations.services.publication.overview import NetworkOverview
from stations.services.publication.replay import is_equal_or_both_nan
from stations.services.review.preview import DecisionPreview

MAX_LISTED_CHANGES = 10_000


@extend_schema_serializer(component_name="Decisions")
class DecisionListSerializer(Serializer):
    results = DecisionSerializer(many=True)


@extend_schema_serializer(component_name="Bulk")
class BulkPreviewSerializer(Serializer):
    versions = serializers.DictField(
        child=serializers.IntegerField(), help_text="By the episode's id."
    )
    values = serializers.IntegerField(help_text="How many values they would publish.")
    left_out = serializers.DictField(
        child=serializers.IntegerField(), help_text="Episodes, by reason."
    )


@extend_schema_serializer(component_name="Change")
class ValueChangeSerializer(Serializer):
    time = serializers.DateTimeField()
    channel = serializers.IntegerField(allow_null=True)
    before = serializers.FloatField(allow_null=True)
    after = serializers.FloatField(allow_null=True)


@extend_schema_serializer(component_name="Preview")
class EditPreviewSerializer(Serializer):
    count = serializers.IntegerField(
        source="affected_count", help_text="Values that change or are confirmed."
    )
    version = serializers.CharField(help_text="Send it with the decision.")
    later = DecisionSerializer(
        source="later_decisions",
        many=True,
        help_text="For an undo: the later, overlapping decisions.",
    )
    changes = serializers.SerializerMethodField(help_text=f"The first {MAX_LISTED_CHANGES:,}.")

    @extend_schema_field(ValueChangeSerializer(many=True))
    def get_changes(self, preview: DecisionPreview) -> list[dict[str, Any]]:
        rows = np.flatnonzero(~is_equal_or_both_nan(preview.before, preview.after))[
            :MAX_LISTED_CHANGES
        ]
        columns = {
            "time": format_iso_times(build_time_column(preview.times[rows], TimeBasis.UTC)),
            "channel": pa.array(preview.channel[rows], mask=preview.channel[rows] == 0),
            "before": pa.array(preview.before[rows], from_pandas=True),
            "after": pa.array(preview.after[rows], from_pandas=True),
        }
        return pa.table(columns).to_pylist()


@extend_schema_serializer(component_name="Cell")
class CalendarCellSerializer(Serializer):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
    state = serializers.CharField(help_text=f"One of: {', '.join(ReviewState)}.")
    open = serializers.IntegerField(source="open_count", help_text="Undecided episodes.")
    present = serializers.IntegerField(
        source="present_count", help_text="Values, as of the last check."
    )
    expected = serializers.IntegerField(source="expected_count")
    held = serializers.BooleanField(
        source="has_held_values", help_text="Late values wait for a reopening."
    )
    partly_approved = serializers.BooleanField(source="is_partly_approved")


class CalendarSerializer(Serializer):
    results = CalendarCellSerializer(many=True)


@extend_schema_serializer(component_name="Health")
class SeriesHealthSerializer(Serializer):
    series = serializers.IntegerField(source="series.pk")
    station = serializers.CharField(source="series.station.code")
    variable = serializers.CharField(source="series.variable")
    expected = serializers.IntegerField(source="expected_count")
    present = serializers.IntegerField(source="present_count")
    silent = serializers.BooleanField(source="is_stale")
    last_value = serializers.DateTimeField(source="last_value_time", allow_null=True)


class OverviewSerializer(Serializer):
    series = SeriesHealthSerializer(source="series_health", many=True)
    levels = serializers.SerializerMethodField(
        help_text="By day, the values at each level, 0 to 6."
    )
    backlog = serializers.DictField(
        source="open_counts_by_kind",
        child=serializers.IntegerField(),
        help_text="Open episodes by kind.",
    )
    dismissed = serializers.SerializerMethodField(help_text="By kind: the faults kept and decided.")

    def get_levels(self, overview: NetworkOverview) -> dict[str, list[int]]:
        return dict(
            zip(overview.days.astype(str).tolist(), overview.level_counts.tolist(), strict=True)
        )

    def get_dismissed(self, overview: NetworkOverview) -> dict[str, dict[str, int]]:
        return {
            kind: {"kept": kept_count, "decided": decided_count}
            for kind, (kept_count, decided_count) in overview.dismissed_counts_by_kind.items()
        }
