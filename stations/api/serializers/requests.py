"""Serializers that validate query parameters and request bodies, other than list filters."""

import math
import re
from datetime import UTC, datetime, time
from typing import Any

from django.utils import timezone
from django.utils.dateparse import parse_date
from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from analytics.core.aggregation import COMPLETENESS_RULE
from stations.formats.parsing.timezones import parse_timezone
from stations.formats.writers import WRITERS
from stations.models import Network
from stations.services.approval import calendar
from stations.services.review import episode_decisions, range_decisions
from stations.services.review.decision_log import MAX_COMMENT_CHARACTERS


def validate_parameters(
    serializer_class: type[serializers.Serializer], data: Any, **context: Any
) -> dict[str, Any]:
    """Return `data` as validated by `serializer_class`, or raise ValidationError."""
    serializer = serializer_class(data=data, context=context)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


class TimestampField(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        if isinstance(value, str):  # in a URL, the + of +01:00 is decoded as a space
            value = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", value)
        return super().to_internal_value(value)


class LocalTimestampField(serializers.DateTimeField):
    """A time that may lack a zone; `localise_timestamp` adds the network's."""

    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", "Without a zone it is in the network's.")
        super().__init__(**options)

    def enforce_timezone(self, value: datetime) -> datetime:
        return super().enforce_timezone(value) if timezone.is_aware(value) else value


def localise_timestamp(
    time: datetime, network: Network, is_date: bool = False, default_to_utc: bool = False
) -> datetime:
    """Return `time` with a zone, which is the network's if it has none.

    Dates are UTC. If the network has no zone either, use UTC if `default_to_utc`, and otherwise
    raise ValidationError, as for a time that a clock change makes ambiguous.
    """
    if timezone.is_aware(time):
        return time
    if is_date or (default_to_utc and not network.timezone):
        return time.replace(tzinfo=UTC)
    if not (timezone_name := network.timezone):
        raise serializers.ValidationError({"time": [f"Add a zone to {time}, such as Z or +01:00."]})
    local_time = time.replace(tzinfo=parse_timezone(timezone_name))
    if local_time.utcoffset() != local_time.replace(fold=1).utcoffset():
        message = f"The clocks of {timezone_name} change at {time}: add the offset."
        raise serializers.ValidationError({"time": [message]})
    return local_time


class IdField(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=2**62, **options)


class EndTimestampField(TimestampField):
    """An inclusive end time. A date means the last microsecond of that day."""

    def to_internal_value(self, value: Any) -> datetime:
        timestamp = super().to_internal_value(value)
        return datetime.combine(timestamp, time.max, UTC) if parse_date(value) else timestamp


class PeriodParameters(serializers.Serializer):
    start = TimestampField(
        required=False, help_text="The first time, in ISO 8601. Without a zone it is UTC."
    )
    end = EndTimestampField(
        required=False, help_text="The last time, included. A date means all that day."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "start" in attrs and attrs.get("end") and attrs["start"] > attrs["end"]:
            raise serializers.ValidationError({"end": "This lies before the start."})
        return attrs


class ChangedSinceParameters(serializers.Serializer):
    changed_since = TimestampField(
        required=False, help_text="Only what has changed since the last response's Changes-Cursor."
    )


class MultiSeriesDownloadParameters(PeriodParameters, ChangedSinceParameters):
    format = serializers.ChoiceField(list(WRITERS), default="json")
    raw = serializers.BooleanField(default=False, help_text="Only the values as imported.")
    approved = serializers.BooleanField(default=False, help_text="Only approved periods.")
    aggregate = serializers.ChoiceField(
        ["hour", "day", "month"], required=False, help_text=COMPLETENESS_RULE
    )
    as_of = EndTimestampField(required=False, help_text="What was published at this time.")
    first_day = serializers.DateField(required=False, help_text="Whole days, as in an approval.")
    last_day = serializers.DateField(required=False, help_text="Included.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        range_names = attrs.keys() & {"first_day", "last_day", "start", "end"}
        if range_names & {"first_day", "last_day"} and range_names != {"first_day", "last_day"}:
            raise serializers.ValidationError(
                {"first_day": "Give it together with last_day, and without start and end."}
            )
        return super().validate(attrs)


class ChannelParameters(serializers.Serializer):
    depth = serializers.FloatField(required=False, help_text="One depth of a chain, in m.")
    cell = serializers.CharField(
        required=False, help_text="One cell of a grid: its id, or latitude,longitude."
    )


class DownloadParameters(MultiSeriesDownloadParameters, ChannelParameters):
    bands = serializers.BooleanField(default=False, help_text="Add each estimator's band.")


@extend_schema_serializer(component_name="Row")
class ValueRowParameters(serializers.Serializer):
    time = LocalTimestampField()
    value = serializers.FloatField(allow_null=True)


class SeriesLookupParameters(serializers.Serializer):
    series = IdField(required=False, help_text="Its id; or else give station and variable.")
    station = serializers.CharField(required=False, trim_whitespace=False, help_text="Its code.")
    variable = serializers.CharField(required=False)


@extend_schema_serializer(component_name="NamedRow")
class MultiSeriesRowParameters(SeriesLookupParameters, ChannelParameters, ValueRowParameters):
    pass


@extend_schema_serializer(component_name="NewValuesOfMany")
class MultiSeriesValuesParameters(serializers.Serializer):
    network = serializers.CharField(required=False, help_text="Its name, if rows name stations.")
    values = serializers.ListField(
        child=MultiSeriesRowParameters(), min_length=1, max_length=range_decisions.MAX_POSTED_VALUES
    )
    replace = serializers.BooleanField(default=False, help_text="Overrule conflicting values.")


@extend_schema_serializer(component_name="NewValues")
class SeriesValuesParameters(ChannelParameters):
    values = serializers.ListField(
        child=ValueRowParameters(), min_length=1, max_length=range_decisions.MAX_POSTED_VALUES
    )
    replace = serializers.BooleanField(default=False, help_text="Overrule conflicting values.")


class ListFormatParameters(serializers.Serializer):
    format = serializers.ChoiceField(
        ["json", "geojson"], default="json", help_text="GeoJSON comes whole, without pages."
    )


class PaginationParameters(serializers.Serializer):
    limit = serializers.IntegerField(min_value=1, default=1000)
    offset = serializers.IntegerField(min_value=0, default=0)


@extend_schema_serializer(component_name="Remark")
class CommentParameters(serializers.Serializer):
    comment = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_COMMENT_CHARACTERS
    )


@extend_schema_serializer(component_name="Review")
class ReviewParameters(CommentParameters):
    version = serializers.IntegerField(
        required=False,
        allow_null=True,
        help_text="The episode's version that you saw. The response is 409 if it has changed.",
    )


@extend_schema_serializer(component_name="Batch")
class BatchReviewParameters(CommentParameters):
    action = serializers.ChoiceField([action.value for action in episode_decisions.EPISODE_ACTIONS])
    versions = serializers.DictField(
        child=serializers.IntegerField(allow_null=True),
        help_text="By each episode's id, the version that you saw, or null for any.",
    )

    def validate_versions(self, versions: dict[str, int | None]) -> dict[int, int | None]:
        if not all(pk.isdecimal() and len(pk) < 19 for pk in versions):
            raise serializers.ValidationError("The keys are episodes' ids.")
        return {int(pk): version for pk, version in versions.items()}


@extend_schema_serializer(component_name="Snooze")
class SnoozeParameters(serializers.Serializer):
    until = serializers.DateTimeField(allow_null=True, help_text="Null brings it back at once.")


@extend_schema_serializer(component_name="Edit")
class EditParameters(PeriodParameters, CommentParameters):
    action = serializers.ChoiceField([action.value for action in range_decisions.RANGE_ACTIONS])
    start = TimestampField()
    end = EndTimestampField(allow_null=True, help_text="Included. Null is open-ended.")
    channels = serializers.ListField(
        child=IdField(),
        required=False,
        help_text="The ids of depths or cells; by default, all.",
    )
    offset = serializers.FloatField(required=False, help_text="Added; by a drift, at the start.")
    end_offset = serializers.FloatField(required=False, help_text="Added by a drift at the end.")
    seconds = serializers.FloatField(required=False, help_text="Of a shift; positive is later.")
    code = serializers.CharField(required=False, help_text="Of a qualifier, such as ice.")
    times = serializers.ListField(
        child=serializers.DateTimeField(),
        required=False,
        max_length=range_decisions.MAX_POSTED_VALUES,
    )
    values = serializers.ListField(
        child=serializers.FloatField(allow_null=True),
        required=False,
        max_length=range_decisions.MAX_POSTED_VALUES,
        help_text="To set: one for each of `times`, or one for all the range. Null is a blank.",
    )
    version = serializers.CharField(
        required=False, help_text="The preview's. The response is 409 if the range has changed."
    )

    def validate_values(self, values: list[float | None]) -> list[float]:
        return [math.nan if value is None else value for value in values]


@extend_schema_serializer(component_name="Ending")
class EndDecisionParameters(CommentParameters):
    time = TimestampField(help_text="The first time to which the decision no longer applies.")


class CalendarParameters(serializers.Serializer):
    start = serializers.DateField()
    end = serializers.DateField()
    by = serializers.ChoiceField(list(calendar.CALENDAR_UNITS), default="month")


@extend_schema_serializer(component_name="Neighbour")
class NeighbourExclusionParameters(serializers.Serializer):
    neighbour = serializers.CharField(trim_whitespace=False, help_text="A station's code.")
    excluded = serializers.BooleanField(default=True)
