"""The query parameters of the dashboard's URL, which hold the whole view state.

The parameter names are public, because links are shared and mailed. A field that has another name
than its parameter declares the parameter as its alias.
"""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field, FiniteFloat

from analytics.core.settings import ALL_YEAR_SEASON

# New values by query parameter. None removes the parameter from the URL.
type UrlChanges = dict[str, Any]

FILTER_PARAMETERS = ("variable", "kind", "period", "levels", "search")
QUEUE_PARAMETERS = (*FILTER_PARAMETERS, "tab", "status", "page", "local")
SELECTION_PARAMETERS = ("episode", "series", "station")
ZOOM_PARAMETERS = ("start", "end", "low", "high")

RESET_ZOOM: UrlChanges = dict.fromkeys(ZOOM_PARAMETERS)
RESET_SELECTION: UrlChanges = (
    dict.fromkeys((*SELECTION_PARAMETERS, "channel", "visit", "at", "as_of")) | RESET_ZOOM
)
RESET_QUEUE_POSITION: UrlChanges = RESET_SELECTION | {"page": None}
RESET_TO_CHART: UrlChanges = RESET_SELECTION | {"screen": None, "pane": None}
RESET_FILTERS: UrlChanges = RESET_QUEUE_POSITION | dict.fromkeys(FILTER_PARAMETERS)


def _split_list(text: Any) -> list[str]:
    return [item for item in str(text).split(",") if item]


def _split_range(text: Any) -> Any:
    return text.split("..") if ".." in str(text) else text


# The bounds keep out values that PostgreSQL or date arithmetic would fail on.
NulFreeText = Annotated[str, Field(pattern=r"^[^\x00]*$")]
BoundedDate = Annotated[date, Field(ge=date(1000, 1, 1), le=date(9000, 1, 1))]
BoundedDatetime = Annotated[
    AwareDatetime, Field(ge=datetime(1000, 1, 1, tzinfo=UTC), le=datetime(9000, 1, 1, tzinfo=UTC))
]
DayCount = Annotated[int, Field(ge=0, le=100_000)]
DateRange = Annotated[tuple[BoundedDate, BoundedDate], BeforeValidator(_split_range)]
IntegerSet = Annotated[set[int], BeforeValidator(_split_list)]
StringSet = Annotated[set[str], BeforeValidator(_split_list)]
StatusFilter = Literal["open", "snoozed", "done", "accepted", "kept", "rejected", "corrected"]


class UrlState(BaseModel):
    """The validated query string. A set is written "1,2", and a date range "first..last"."""

    network: NulFreeText
    screen: Literal["review", "overview", "history", "approval", "runs"] = "review"
    uses_network_zone: bool = Field(False, alias="local")  # otherwise times are shown in UTC
    list_page: int = Field(1, ge=1, alias="older")  # of any paginated list but the queue

    # Filters
    variable: NulFreeText = ""
    kind: NulFreeText = ""
    period: DayCount | DateRange = 0  # a count means the last so many days; 0 means any time
    levels: IntegerSet = set()
    search: NulFreeText = ""

    # The queue
    tab: Literal["faults", "gaps"] = "faults"
    status: StatusFilter = "open"
    page: int = Field(1, ge=1)

    # The chart shows the first of episode, series and station that is set, and by default the
    # first item of the queue's page.
    episode_id: int | None = Field(None, alias="episode")
    series_id: int | None = Field(None, alias="series")
    station_id: int | None = Field(None, alias="station")
    channel: int | None = None  # the id of a radar cell or of a depth
    visit_id: int | None = Field(None, alias="visit")  # a visit to the series

    # The chart's zoom and layers
    start: BoundedDatetime | None = None
    end: BoundedDatetime | None = None
    axis_min: FiniteFloat | None = Field(None, alias="low")
    axis_max: FiniteFloat | None = Field(None, alias="high")
    hidden_bands: StringSet = Field({"network"}, alias="hide")
    fits_axis_to_bands: bool = Field(False, alias="fit")
    shows_neighbours: bool | None = Field(None, alias="neighbours")  # None: only for totals
    shows_other_variables: bool = Field(False, alias="others")  # of the same station
    as_of: BoundedDatetime | None = None  # show the series as it was published at this time
    pane: Literal["chart", "neighbours", "catch", "visits", "history"] = "chart"

    # The approval calendar and its selection
    year: int | None = None
    calendar_station_id: int | None = Field(None, alias="calendar")  # None: all stations
    approval_station_ids: Literal["all"] | IntegerSet = Field(set(), alias="sign")
    approval_days: DateRange | None = Field(None, alias="days")

    # The list of runs
    lists_only_failed_runs: bool = Field(False, alias="failed")
    lists_finished_live_runs: bool = Field(False, alias="live")

    # The map
    is_map_wide: bool | None = Field(None, alias="wide")  # None: only for a radar grid
    season: NulFreeText = ALL_YEAR_SEASON
    shows_all_links: bool = Field(False, alias="graph")
    shows_rainfall_raster: bool = Field(False, alias="field")
    map_time: BoundedDatetime | None = Field(None, alias="at")  # of the currents or the rainfall

    @property
    def has_filters(self) -> bool:
        return bool(self.variable or self.kind or self.period or self.levels or self.search)


def get_url_defaults() -> dict[str, str]:
    """Return the scalar defaults by query parameter, as text. The page omits them from URLs."""
    defaults = {}
    for name, field in UrlState.model_fields.items():
        if isinstance(field.default, bool):
            defaults[field.alias or name] = str(int(field.default))
        elif isinstance(field.default, str | int) and field.default:
            defaults[field.alias or name] = str(field.default)
    return defaults


def format_day_range(first_day: date, last_day: date) -> str:
    """Return the value of a `DateRange` parameter."""
    return f"{first_day}..{last_day}"


def toggle_set_item[T: (int, str)](items: set[T], item: T) -> str:
    """Return the value of a set parameter with `item` added, or removed if it is present."""
    return ",".join(map(str, sorted(items ^ {item})))
