"""The chart state: what the page's scripts know about the chart on screen (state.js).

It is sent in the same response as the figure, so a key press always acts on what is displayed.
Time ranges are inclusive (start, end) pairs.
"""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from qcportal.dashboard.chart.edit_form import EditForm
from qcportal.dashboard.url_state import UrlChanges


class EpisodeState(BaseModel):
    """The selected episode, and what the user may do with it."""

    id: int
    kind: str
    range: tuple[datetime, datetime]
    channels: list[int]
    versions: dict[int, int]  # by episode id, for all members of its incident
    previous_member_id: int  # of its incident; its own id if it is the only member
    next_member_id: int
    is_snoozed: bool
    allowed_actions: list[str]
    decision_id: int | None  # set if the episode is decided and the user may undo that


class EpisodeExtent(BaseModel):
    """An episode in the chart's window, which a click on the chart selects."""

    id: int
    start: datetime
    end: datetime


class VisitDialogDefaults(BaseModel):
    """The series-specific content of the dialog that adds a visit."""

    title: str
    variable_label: str
    measurement_kind: Literal["reading", "total"]
    example_time: str


class ChartSeriesState(BaseModel):
    """The series on the chart, and the chart's time axis."""

    id: int
    station_id: int
    station_code: str
    variable: str
    unit: str
    layout: str  # "cells", "depths", or empty for a single channel
    channel: int | None
    depths_by_channel: dict[int, float] | None  # in m; only for the layout "depths"
    version_token: str  # compared with `PollingState.series_token`
    window: tuple[datetime, datetime]  # the visible range
    extent: tuple[datetime, datetime]  # the widest range that can be shown
    step_ms: float
    utc_offset_ms: float  # of the time axis
    zone_label: str  # empty for a daily series
    is_editable: bool
    qualifiers: dict[str, str]  # meanings by code
    episodes: list[EpisodeExtent]  # in order of priority
    visit_dialog: VisitDialogDefaults


class EditPreviewState(BaseModel):
    """The result of previewing the editor's form."""

    message: str  # what saving would do, or why the form is invalid
    title: str = ""  # of an undo or of a visit's correction
    range: tuple[datetime, datetime | None] | None = None  # the end is None if it is open
    default_offsets: dict[str, str] = {}  # by field name; used where the field is blank
    estimators: list[str] = []  # those with values in the range, for the action "estimate"
    other_batch_count: int = 0  # decisions in the same batch as the one to undo
    form: EditForm | None = None  # to post when saving; None if it is invalid
    version: str = ""  # of the previewed data; saving fails if that has changed


class ChartState(BaseModel):
    """The whole chart state. `Selection` explains the URL changes and the queue's item ids."""

    request_id: int  # echoed, so that the page can discard a response that was overtaken
    url_changes: UrlChanges
    queue_item_id: int | None
    next_item_id: int | None
    previous_item_id: int | None
    episode: EpisodeState | None  # None while a past version or a visit is shown
    series: ChartSeriesState | None  # None if there are no values to show
    edit_preview: EditPreviewState | None
