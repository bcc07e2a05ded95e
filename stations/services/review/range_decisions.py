"""Previewing, validating and saving a reviewer's edit of any time range of a series."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from django.contrib.auth.models import User
from django.db.models import QuerySet

from analytics.core.arrays import TIME_DTYPE, Floats, Mask
from analytics.core.durations import SECONDS_PER_DAY
from analytics.core.variables import get_variable
from stations.models import Action, Decision, Episode, Role, Series, Visit
from stations.models.decision import OPEN_ENDED_ACTIONS
from stations.services import locks, permissions
from stations.services.approval import guards
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.publication import published_series
from stations.services.publication.replay import wrap_directions
from stations.services.review import decision_log, estimates, qualifiers, shifts, undo
from stations.services.review.preview import (
    DecisionPreview,
    compute_decision_preview,
    get_affected_range,
)
from stations.services.visits import comparison, discrepancies
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import SuggestionRows, ValueRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import VALID_YEARS, SeriesSelection

MAX_SHIFT_DAYS = 366
MAX_POSTED_VALUES = 100_000  # entered manually in one edit
RANGE_ACTIONS = [
    action for action in Action if action not in (Action.IMPORT, Action.END, Action.UNDO)
]
# These also apply to a vector's other component. The others have amounts specific to one.
_PAIRED_ACTIONS = (Action.ACCEPT, Action.KEEP, Action.REJECT, Action.SHIFT, Action.QUALIFY)


class _ManualRows(SuggestionRows):
    """Values that a reviewer entered (`suggested`), with those that they replace."""

    raw: Floats


@dataclass(frozen=True)
class RangeEdit:
    """A request to apply `action` from `start` to `end` inclusive."""

    action: str
    start: datetime
    end: datetime | None = None  # None is open-ended: it also applies to values imported later
    channels: Sequence[int] = ()  # empty means all
    offset: float = 0  # added to each value; for a drift, the offset at `start`
    end_offset: float = 0  # for a drift, the offset at `end`
    seconds: float = 0  # of a clock shift; positive moves values later
    times: Sequence[datetime] = ()
    values: Sequence[float] = ()  # one for each of `times`, or one for the entire range
    estimator: str = ""  # whose stored values are set, instead of `values`
    code: str = ""  # of a qualifier
    visit: Visit | None = None  # the field visit on which the edit is based


def preview_edit(user: permissions.Actor, series: Series, edit: RangeEdit) -> DecisionPreview:
    """Validate `edit` and return its effect, without saving it."""
    permissions.require_role(user, series.station.network, Role.VIEWER)
    _, preview = _prepare_decision(series, edit)
    return preview


def apply_edit(
    user: User, series: Series, edit: RangeEdit, version: str | None = None, comment: str = ""
) -> Decision:
    """Save `edit` as a decision, which also decides the open episodes inside its range.

    `version` comes from `preview_edit`. Raises `ConflictError` if the range has changed since.
    """
    network = series.station.network
    permissions.require_role(user, network, Role.REVIEWER)
    with locks.lock_network(network):
        decision, preview = _prepare_decision(series, edit, version)
        if edit.action == Action.QUALIFY:  # may affect no value, since it can explain a gap
            _require_new_qualifier(decision)
        else:
            if version is None:
                _require_not_retry(user, decision, comment)
            if not preview.affected_count and edit.end:
                raise InvalidRequestError("This would change no value.")
        decisions = [decision]
        if paired_decision := _build_paired_decision(series, edit):
            decisions.append(paired_decision)
        visit_episode_ids = _find_visit_episode_ids(decision)
        for saved_decision in decision_log.write_decisions(user, decisions, comment):
            episode_ids = _find_covered_episode_ids(saved_decision) + visit_episode_ids
            Episode.objects.filter(pk__in=episode_ids).update(decision=saved_decision)
        if edit.visit:
            discrepancies.sync_discrepancies({series.pk: edit.start})
        else:
            shifts.sync_unsettled_periods([series.pk])
    return decision


def end_decision(user: User, decision: Decision, time: datetime, comment: str = "") -> Decision:
    """End an open-ended `decision` just before `time`. Earlier values, even approved, keep it."""
    network = decision.series.station.network
    permissions.require_role(user, network, Role.REVIEWER)
    if decision.end or decision.action not in OPEN_ENDED_ACTIONS:
        raise InvalidRequestError("Only an open-ended decision can be ended.")
    if time <= decision.start or time.year not in VALID_YEARS:
        raise InvalidRequestError("A decision ends after it starts. To remove it, undo it.")
    with locks.lock_network(network):
        targets = undo.list_undoable_decisions(decision, include_batch=False)
        active_decisions = decision.series.decisions.filter_active()
        if ending := active_decisions.filter(parameters__ends=decision.pk).first():
            raise ConflictError(f"{ending.user} has already ended this, by decision {ending.pk}.")
        targets = [target for target in targets if target.end is None]
        endings = [
            Decision(
                action=Action.END,
                series=target.series,
                channels=target.channels,
                start=time,
                count=0,
                parameters={"ends": target.pk},
            )
            for target in targets
        ]
        return decision_log.write_decisions(user, endings, comment)[0]


def _filter_identical_decisions(decision: Decision) -> QuerySet[Decision]:
    """Return the active decisions with the same action, range, channels and parameters."""
    return decision.series.decisions.filter_active().filter(
        action=decision.action,
        start=decision.start,
        end=decision.end,
        channels=decision.channels,
        parameters=decision.parameters,
    )


def _require_new_qualifier(decision: Decision) -> None:
    """Raise `ConflictError` if exactly this range already has the qualifier."""
    selection = SeriesSelection(decision.start, decision.end)
    overlapping = qualifiers.list_qualifier_decisions(decision.series, selection)
    # Compare the effective end times: an open-ended qualifier may have been ended.
    same_end_ids = [existing.pk for existing in overlapping if existing.end == decision.end]
    if _filter_identical_decisions(decision).filter(pk__in=same_end_ids):
        raise ConflictError("This range already has that qualifier.")


def _require_not_retry(user: User, decision: Decision, comment: str) -> None:
    """Raise `ConflictError` for a repeated request, which would add an offset twice."""
    for earlier in _filter_identical_decisions(decision).filter(user=user, comment=comment):
        if (
            not (decision.count and earlier.rows and decision.rows)  # no values to compare
            or _has_equal_values(earlier.rows, decision.rows)
        ):
            raise ConflictError(
                f"Decision {earlier.pk} has already done this. "
                "To apply it again, send the preview's version."
            )


def _has_equal_values(left_data: bytes | memoryview, right_data: bytes | memoryview) -> bool:
    """Return whether two serialised tables have the same times and published values."""
    left_rows = arrow_codec.deserialize_columns(left_data, ValueRows)
    right_rows = arrow_codec.deserialize_columns(right_data, ValueRows)
    return all(
        np.array_equal(left_rows[name], right_rows[name], equal_nan=True)
        for name in ("times", "value")
    )


def _prepare_decision(
    series: Series, edit: RangeEdit, expected_version: str | None = None
) -> tuple[Decision, DecisionPreview]:
    """Validate `edit`, and return its unsaved decision and its preview.

    The preview's version is "<id of the range's latest decision>-<hash of the values>".
    """
    _validate_edit(series, edit)
    decision = _build_decision(series, edit)
    guards.require_unlocked([decision])
    preview = _preview_decision(decision)
    affected_range = get_affected_range(decision)
    latest = (
        permissions.list_visible_decisions(None)
        .filter(series=series)
        .filter_overlapping(affected_range.start, affected_range.end)
        .first()
    )
    digest = hashlib.sha256()
    if edit.end:  # new values must not invalidate the preview of an open-ended decision
        has_value = ~np.isnan(preview.before) | ~np.isnan(preview.after)
        for column in (preview.times.view(np.int64), preview.before, preview.after):
            digest.update(np.nan_to_num(column[has_value], nan=math.inf).tobytes())
    version = f"{latest.pk if latest else 0}-{digest.hexdigest()[:16]}"
    if expected_version is not None and expected_version != version:
        if latest and not expected_version.startswith(f"{latest.pk}-"):
            raise ConflictError(
                f"{latest.user} has decided on this period meanwhile. Look at it again."
            )
        raise ConflictError("An import or a re-check has changed this period. Look at it again.")
    _require_within_limits(series, preview)
    decision.count = preview.affected_count
    return decision, replace(preview, version=version)


def _preview_decision(decision: Decision) -> DecisionPreview:
    """Preview `decision`. A keep or a qualifier changes no value, so count those it covers."""
    preview = compute_decision_preview(
        decision.series, get_affected_range(decision), added_decisions=[decision]
    )
    if decision.action == Action.KEEP and decision.rows:
        confirmed_rows = arrow_codec.deserialize_columns(decision.rows, IndexRows)
        return replace(preview, affected_count=column_ops.count_rows(confirmed_rows))
    if decision.action == Action.QUALIFY:
        return replace(preview, affected_count=int((~np.isnan(preview.after)).sum()))
    return preview


def _validate_edit(series: Series, edit: RangeEdit) -> None:
    if edit.action not in RANGE_ACTIONS:
        raise InvalidRequestError(f"The action is one of {', '.join(RANGE_ACTIONS)}.")
    if any(time.year not in VALID_YEARS for time in (edit.start, edit.end or edit.start)):
        raise InvalidRequestError(
            f"The range lies between the years {VALID_YEARS[0]} and {VALID_YEARS[-1]}."
        )
    if edit.end is None and edit.action not in OPEN_ENDED_ACTIONS:
        raise InvalidRequestError("Only a reject, an offset or a qualifier may be open-ended.")
    if edit.end and edit.end < edit.start:
        raise InvalidRequestError("The range ends before it starts.")
    if not all(map(math.isfinite, (edit.offset, edit.end_offset, edit.seconds))):
        raise InvalidRequestError("An offset or a shift is a finite number.")
    existing_channels = series.station.channels.filter(
        pk__in=edit.channels if series.is_multichannel else []
    )
    if edit.channels and existing_channels.count() < len(set(edit.channels)):
        raise InvalidRequestError(f"{series} has no such depth or cell.")
    if edit.action == Action.QUALIFY:
        codes = qualifiers.get_qualifiers_by_code(series.station.network)
        if edit.code not in codes:
            raise InvalidRequestError(f"The qualifier is one of: {', '.join(codes)}.")
    if edit.visit and not series.visits.filter_active().filter(pk=edit.visit.pk).exists():
        raise ConflictError("This visit is withdrawn, or belongs to another series.")
    if edit.action == Action.OFFSET and not edit.offset:
        raise InvalidRequestError("An offset of zero would change no value.")
    if edit.action == Action.DRIFT and edit.end == edit.start:
        raise InvalidRequestError("A drift needs a range that ends after it starts.")
    if edit.action == Action.SHIFT:
        if not 0 < abs(edit.seconds) <= MAX_SHIFT_DAYS * SECONDS_PER_DAY:
            raise InvalidRequestError(f"A shift is non-zero, and at most {MAX_SHIFT_DAYS} days.")
        if series.clock == "date" and edit.seconds % SECONDS_PER_DAY:
            raise InvalidRequestError("Daily values shift by whole days.")


def _require_within_limits(series: Series, preview: DecisionPreview) -> None:
    """Raise if the edit would create a value outside the variable's physical limits."""
    variable = get_variable(series.variable, series.stated_unit)

    def is_outside_limits(values: Floats) -> Mask:
        return (values < variable.minimum) | (values > variable.maximum) | np.isinf(values)

    is_new_violation = (
        is_outside_limits(preview.after)
        & ~is_outside_limits(preview.before)
        & ~np.isin(preview.after, preview.before)  # a clock shift may move an existing violation
    )
    if is_new_violation.any():
        index = is_new_violation.argmax()
        raise InvalidRequestError(
            f"This would publish {preview.after[index]:g} {variable.unit} at "
            f"{column_ops.to_datetime(preview.times[index]):%Y-%m-%d %H:%M} UTC, "
            f"but {variable.label} lies between {variable.minimum:g} and {variable.maximum:g}."
        )


def _build_paired_decision(series: Series, edit: RangeEdit) -> Decision | None:
    """Build the decision for the other component of a vector, if the edit affects it."""
    if edit.action not in _PAIRED_ACTIONS:
        return None
    paired_series = decision_log.find_paired_series(series)
    if paired_series is None:
        return None
    decision = _build_decision(paired_series, edit)
    decision.count = _preview_decision(decision).affected_count
    return decision if decision.count or not edit.end or edit.code else None


def _build_decision(series: Series, edit: RangeEdit) -> Decision:
    """Build an unsaved decision, with the parameters or rows that its replay needs."""
    channels = sorted({int(channel) for channel in edit.channels})
    decision = Decision(
        action=edit.action,
        series=series,
        channels=channels,
        start=edit.start,
        end=edit.end,
        parameters=_build_parameters(edit),
        visit=edit.visit,
    )
    if edit.action not in (Action.ACCEPT, Action.KEEP, Action.SET):
        return decision
    selection = SeriesSelection(edit.start, edit.end, channels)
    if edit.action == Action.SET and edit.estimator:
        estimated_rows = estimates.read_estimated_rows(series, selection, edit.estimator)
        decision.rows = arrow_codec.serialize_columns(estimated_rows)
        return decision
    rows: SuggestionRows = published_series.read_assessed_rows(
        series, selection, include_bands=False
    )
    if edit.action == Action.ACCEPT:
        rows = _select_acceptable_rows(rows, decision)
    elif edit.action == Action.SET:
        rows = _build_manual_rows(series, edit, rows, channels)
    elif np.isnan(rows["value"]).all():
        decision.parameters = {"gap": True}
    else:
        rows = column_ops.take_rows(rows, ~np.isnan(rows["value"]))
    decision.rows = arrow_codec.serialize_columns(rows)
    return decision


def _build_parameters(edit: RangeEdit) -> dict[str, float | str]:
    """Return the fields of `edit` that its action stores in `Decision.parameters`."""
    match edit.action:
        case Action.OFFSET:
            return {"offset": float(edit.offset)}
        case Action.DRIFT:
            return {"offset": float(edit.offset), "end_offset": float(edit.end_offset)}
        case Action.SHIFT:
            return {"seconds": float(edit.seconds)}
        case Action.SET if edit.estimator:
            return {"estimator": edit.estimator}
        case Action.QUALIFY:
            return {"code": edit.code}
        case _:
            return {}


def _select_acceptable_rows(rows: SuggestionRows, decision: Decision) -> SuggestionRows:
    """Return the rows with a suggestion, except values that a reviewer has confirmed or set."""
    published = published_series.read_published_series(
        decision.series, get_affected_range(decision)
    )
    has_reviewed_value = published.look_up_reviewed(rows) & ~np.isnan(rows["value"])
    return column_ops.take_rows(rows, ~np.isnan(rows["suggested"]) & ~has_reviewed_value)


def _build_manual_rows(
    series: Series, edit: RangeEdit, current_rows: SuggestionRows, channels: list[int]
) -> SuggestionRows:
    """Validate `edit.values`, and return rows that hold them in the column `suggested`."""
    values = np.array(edit.values, float)
    if not 0 < len(values) <= MAX_POSTED_VALUES or len(values) != max(len(edit.times), 1):
        raise InvalidRequestError(
            f"Give one value, or one for each time and at most {MAX_POSTED_VALUES:,}."
        )
    if np.isinf(values).any():
        raise InvalidRequestError("A value is a finite number, or blank.")
    values = wrap_directions(series, values)
    if not len(edit.times):
        return current_rows | {"suggested": np.full(column_ops.count_rows(current_rows), values[0])}
    times = np.array([column_ops.to_datetime64(time) for time in edit.times], TIME_DTYPE)
    if len(np.unique(times)) < len(times):
        raise InvalidRequestError("One time is given twice.")
    if any(time < edit.start or (edit.end and time > edit.end) for time in edit.times):
        raise InvalidRequestError("A time lies outside the range.")
    if series.clock == "date" and (times != times.astype("datetime64[D]")).any():
        raise InvalidRequestError("Daily values have dates, not times of day.")
    if series.is_multichannel and len(channels) != 1:
        raise InvalidRequestError("Values are typed for one depth or cell at a time.")
    order = times.argsort()
    index = column_ops.make_index_columns(times[order], *channels)
    rows: _ManualRows = {
        **index,
        "suggested": values[order],
        "value": column_ops.look_up_column(index, current_rows, "value", np.nan),
        "raw": column_ops.look_up_column(index, current_rows, "raw", np.nan),
    }
    return rows


def _find_covered_episode_ids(decision: Decision) -> list[int]:
    """Return the ids of the undecided episodes that lie inside `decision` and that it resolves."""
    if decision.action == Action.QUALIFY:
        return []
    episodes = decision.series.episodes.filter_undecided().filter(start__gte=decision.start)
    if decision.end:
        episodes = episodes.filter(end__lte=decision.end)
    if decision.channels:
        episodes = episodes.filter(channels__contained_by=decision.channels)
    if decision.action in (Action.ACCEPT, Action.SET) and decision.rows:
        replaced_rows = arrow_codec.deserialize_columns(decision.rows, IndexRows)

        def is_fully_replaced(rows: SuggestionRows) -> bool:
            if decision.action == Action.ACCEPT:
                rows = column_ops.take_rows(rows, ~np.isnan(rows["suggested"]))
            matched_indices, _ = column_ops.match_rows(rows, replaced_rows)
            return 0 < column_ops.count_rows(rows) == len(matched_indices)

        return [
            episode_id
            for episode_id, data in episodes.values_list("pk", "rows")
            if is_fully_replaced(arrow_codec.deserialize_columns(data, SuggestionRows))
        ]
    if decision.action != Action.REJECT and not decision.parameters.get("gap"):
        episodes = episodes.filter_faults()
    return list(episodes.values_list("pk", flat=True))


def _find_visit_episode_ids(decision: Decision) -> list[int]:
    """Return the id of the episode that explains the difference measured by `decision.visit`.

    Call before saving `decision`, which removes that difference.
    """
    if not decision.visit:
        return []
    [visit_comparison] = comparison.compare_visits([decision.visit])
    episode = discrepancies.find_explaining_episode(visit_comparison)
    return [episode.pk] if episode and episode.end >= decision.start else []
