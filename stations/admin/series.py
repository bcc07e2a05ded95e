"""The admin page of a series: limits, seasons, detection settings and a wave model's inputs."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from analytics.core.assessment import FaultKind
from analytics.core.settings import WaveInput
from analytics.core.variables import get_variable
from stations.admin.base import EditableInline, NetworkScopedAdmin, is_administrator
from stations.models import Season, Series, SeriesLayout
from stations.models.series import DETECTION_FIELDS, IS_ANCILLARY, LIMIT_FIELDS
from stations.services import configuration, wave_inputs
from stations.services.errors import InvalidRequestError

# The rules find these with certainty, or only rain gauges and radar grids have them.
_UNMUTABLE_KINDS = (
    FaultKind.NONE,
    FaultKind.GAP,
    FaultKind.MALFORMED,
    FaultKind.LIMIT,
    FaultKind.RATE,
    FaultKind.FALSE_RAIN,
    FaultKind.MISSED_RAIN,
    FaultKind.BLOCKED,
    FaultKind.ACCUMULATED,
    FaultKind.BIAS,
    FaultKind.PATCH,
    FaultKind.GEOMETRY,
)


class SeriesForm(forms.ModelForm):
    """Adds the inputs of the wave model, which are stored in the network's settings, as text."""

    inputs = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 6, "cols": 60, "placeholder": "W2, wave_height, -1 0 2"}),
        help_text="One input per line: a station's code, a variable, and its shifts (the steps by "
        "which it is earlier). Leave it blank to let the fit select the inputs.",
    )

    muted_kinds = forms.MultipleChoiceField(
        required=False,
        choices=[(kind.label, kind.label) for kind in FaultKind if kind not in _UNMUTABLE_KINDS],
        widget=forms.CheckboxSelectMultiple,
        help_text="Faults of these kinds are not flagged. Gaps, malformed values and values "
        "beyond the limits always are.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["inputs"] = "\n".join(
            f"{wave_input.station}, {wave_input.variable}, {' '.join(map(str, wave_input.shifts))}"
            for wave_input in wave_inputs.get_wave_inputs(self.instance)
        )

    def clean_inputs(self) -> list[WaveInput]:
        """Parse and validate one wave input per non-blank line."""
        lines = filter(str.strip, self.cleaned_data["inputs"].splitlines())
        inputs = [_parse_wave_input(line) for line in lines]
        try:
            wave_inputs.validate_wave_inputs(self.instance, inputs)
        except InvalidRequestError as error:
            raise forms.ValidationError(str(error)) from error
        return inputs


def _parse_wave_input(line: str) -> WaveInput:
    """Parse "station, variable, shift shift ...". The station's code may contain commas."""
    try:
        station, variable_name, shifts_text = map(str.strip, line.rsplit(",", 2))
        shifts = [int(shift) for shift in shifts_text.split()]
        return WaveInput(station=station, variable=get_variable(variable_name).name, shifts=shifts)
    except ValueError as error:
        raise forms.ValidationError(
            f"“{line}” is not a station, a variable and 1 to 16 shifts between -48 and 48."
        ) from error


class SeasonFormSet(forms.BaseInlineFormSet):
    """The seasons of one series."""

    def clean(self) -> None:
        """Reject overlapping seasons and inverted limits. A blank limit is that of the series."""
        if any(self.errors):
            return
        seasons = [
            form.instance
            for form in self.forms
            if form.cleaned_data and not form.cleaned_data["DELETE"]
        ]
        months = [month for season in seasons for month in season.months]
        if len(set(months)) < len(months):
            raise forms.ValidationError("Two seasons share a month.")
        for season in seasons:
            minimum, maximum = (
                getattr(self.instance if getattr(season, name) is None else season, name)
                for name in ("minimum", "maximum")
            )
            if minimum is not None and maximum is not None and minimum >= maximum:
                raise forms.ValidationError(f"From {season}, the minimum is not below the maximum.")


class SeasonInline(EditableInline):
    """Limits that apply in a range of months."""

    model = Season
    formset = SeasonFormSet
    verbose_name_plural = "Seasons, whose limits override those above"


@admin.register(Series)
class SeriesAdmin(NetworkScopedAdmin):
    """Edits existing series. Only imports create them."""

    network_lookup = "station__network"
    form = SeriesForm
    inlines = [SeasonInline]
    list_display = ["__str__", "unit", "end", *LIMIT_FIELDS]
    list_filter = [("station__network", admin.RelatedOnlyFieldListFilter), "variable"]
    list_select_related = ["station"]
    search_fields = ["station__code", "station__name"]
    readonly_fields = ["station", "variable", "unit", "describe_profile", "start", "end", "count"]
    fieldsets = [
        (None, {"fields": [*readonly_fields, "datum", "step"]}),
        (
            "Limits",
            {
                "fields": list(LIMIT_FIELDS),
                "description": "In the unit above. What you leave blank is learned from the "
                "record. Saving checks the network again.",
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).exclude(IS_ANCILLARY)

    def get_fieldsets(self, request: HttpRequest, obj: Series | None = None) -> Any:
        """Add the detection settings of a continuous series, and the inputs of a wave series."""
        fieldsets: list[Any] = list(self.fieldsets)
        if (
            obj
            and obj.layout != SeriesLayout.CELLS
            and get_variable(obj.variable).profile != "rainfall"
        ):
            fieldsets.append(("Detection", {"fields": list(DETECTION_FIELDS)}))
        if obj and get_variable(obj.variable).profile == "waves":
            input_options = {"fields": ["describe_active_inputs", "inputs"]}
            fieldsets.append(("The wave net's inputs", input_options))
        return fieldsets

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, "describe_active_inputs"]

    @admin.display(description="assessed by")
    def describe_profile(self, series: Series) -> str:
        """Name the profile of checks that applies to the variable of `series`."""
        return (
            f"the {get_variable(series.variable).profile} profile, which follows from the variable"
        )

    @admin.display(description="in use")
    def describe_active_inputs(self, series: Series) -> str:
        """List the inputs that the fitted model uses, with their weights."""
        links = series.links.select_related("source__station")
        descriptions = (
            f"{link.source.station.code}, {link.source.variable}: {link.weight:.0%}"
            for link in links
        )
        return "; ".join(descriptions) or "none yet"

    def save_model(self, request: HttpRequest, obj: Series, form: Any, change: bool) -> None:
        configuration.save_series(request.user, obj)
        if "inputs" in form.changed_data:
            wave_inputs.set_wave_inputs(request.user, obj, form.cleaned_data["inputs"])

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)
