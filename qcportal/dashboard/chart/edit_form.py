"""The editor's form as editor.js submits it, and its conversion to a `RangeEdit`."""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Literal

from pydantic import BaseModel, Field

from analytics.core.assessment import Assessment
from analytics.core.formatting import format_count
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.input_parsing import parse_number, parse_pasted_values, parse_timestamp
from qcportal.dashboard.url_state import NulFreeText
from stations.models import Action, Series, Visit
from stations.models.decision import OPEN_ENDED_ACTIONS
from stations.services.errors import ConflictError, InvalidRequestError, NotFoundError
from stations.services.publication.published_series import read_published_window
from stations.services.review.range_decisions import RangeEdit
from stations.services.visits import corrections
from stations.storage import column_ops

MINUTES_PER_DAY = 1440


class EditForm(BaseModel):
    """The editor's fields. Numbers and times are unparsed text, as the user typed them."""

    action: Literal[
        "accept", "keep", "reject", "set", "estimate", "offset", "drift", "shift", "qualify",
        "visit", "undo",
    ]  # fmt: skip
    start: NulFreeText = ""
    end: NulFreeText = ""
    utc_offset_minutes: float = Field(0, gt=-MINUTES_PER_DAY, lt=MINUTES_PER_DAY)  # of typed times
    open_ended: bool = False
    channels: list[int] = []

    # Each of the following belongs to the action in its comment.
    offset: NulFreeText = ""  # offset
    start_offset: NulFreeText = ""  # drift
    end_offset: NulFreeText = ""  # drift
    minutes: NulFreeText = ""  # shift
    values: NulFreeText = ""  # set
    estimator: NulFreeText = ""  # estimate
    qualifier_code: NulFreeText = ""  # qualify
    visit_id: int = 0  # visit
    correction_method: Literal["correct", "drift", "spread"] = "correct"  # visit
    correction_hash: NulFreeText = ""  # visit: `hash_correction` of the previewed edit
    decision_id: int = 0  # undo
    include_batch: bool = False  # undo

    def parse_period(self) -> tuple[datetime, datetime | None]:
        """Return the inclusive start and end; the end is None for an open-ended edit."""
        start = parse_timestamp(self.start, self._zone)
        if self.open_ended and self.action in OPEN_ENDED_ACTIONS:
            return start, None
        end = parse_timestamp(self.end, self._zone)
        if end < start:
            raise InvalidRequestError("The range ends before it starts.")
        return start, end

    def build_edit(self, context: DashboardContext, series: Series) -> RangeEdit:
        """Parse the fields of any action but "undo"; raise `InvalidRequestError` if invalid."""
        if self.action == "visit":
            return self._build_visit_correction(context, series)
        start, end = self.parse_period()
        edit = RangeEdit(self.action, start, end, channels=self.channels)
        match self.action:
            case "estimate":
                if not self.estimator:
                    raise InvalidRequestError("No estimator has a value in this range.")
                return replace(edit, action=Action.SET, estimator=self.estimator)
            case "qualify":
                return replace(edit, code=self.qualifier_code)
            case "offset":
                return replace(edit, offset=_parse_required_number(self.offset, "the offset"))
            case "drift":
                start_offset = parse_number(self.start_offset or "0")
                end_offset = _parse_required_number(self.end_offset, "the offset at the end")
                return replace(edit, offset=start_offset, end_offset=end_offset)
            case "shift":
                minutes = _parse_required_number(self.minutes, "the minutes")
                return replace(edit, seconds=60 * minutes)
            case "set":
                return self._add_pasted_values(context, series, edit)
        return edit

    def get_visit(self, context: DashboardContext, series: Series) -> Visit:
        """Return the form's visit; raise `NotFoundError` unless it belongs to `series`."""
        if (visit := context.all_visits.filter(pk=self.visit_id, series=series).first()) is None:
            raise NotFoundError("This visit is not about this series.")
        return visit

    def read_assessment(
        self, context: DashboardContext, series: Series, include_bands: bool = False
    ) -> Assessment:
        """Read the published rows of the form's period and first channel."""
        start, end = self.parse_period()
        channel = self.channels[0] if self.channels else None
        window = read_published_window(
            context.user, series, start, end, include_bands=include_bands, channel=channel
        )
        return window.assessment

    def _build_visit_correction(self, context: DashboardContext, series: Series) -> RangeEdit:
        # A check-gauge total is always spread over its own period.
        has_custom_start = self.start.strip() and self.correction_method != "spread"
        start = parse_timestamp(self.start, self._zone) if has_custom_start else None
        visit = self.get_visit(context, series)
        edit = corrections.build_correction_edit(visit, self.correction_method, start)
        if self.correction_hash and self.correction_hash != hash_correction(edit):
            raise ConflictError("This correction has changed meanwhile. Look at it again.")
        return edit

    def _add_pasted_values(
        self, context: DashboardContext, series: Series, edit: RangeEdit
    ) -> RangeEdit:
        """Return `edit` with values: at their own times, one per row, or one for all rows."""
        times, values = parse_pasted_values(self.values, self._zone)
        if times:
            return replace(edit, start=min(times), end=max(times), times=times, values=values)
        if len(values) > 1:
            row_times = self.read_assessment(context, series).times
            if len(row_times) != len(values):
                raise InvalidRequestError(
                    f"You gave {format_count(len(values), 'value')}, "
                    f"and the range has {format_count(len(row_times), 'step')}."
                )
            times = [column_ops.to_datetime(time) for time in row_times]
        return replace(edit, times=times, values=values)

    @property
    def _zone(self) -> timezone:
        return timezone(timedelta(minutes=self.utc_offset_minutes))


def hash_correction(edit: RangeEdit) -> str:
    """Hash the range and amounts derived from a visit, to detect a change after the preview."""
    parameters = (edit.start, edit.end, edit.offset, edit.end_offset, list(edit.values))
    return hashlib.sha256(repr(parameters).encode()).hexdigest()


def _parse_required_number(text: str, field_description: str) -> float:
    if not text.strip():
        raise InvalidRequestError(f"Type {field_description}.")
    return parse_number(text)
