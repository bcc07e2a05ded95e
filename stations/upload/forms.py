"""Forms for the options with which the files of a staged upload are parsed."""

from dataclasses import replace
from typing import Any

from django import forms

from stations.formats.errors import FormatError
from stations.formats.options import COLUMN_ROLES, ColumnMapping, ParseOptions
from stations.formats.records import ColumnDescription
from stations.formats.tabular.header import MAX_COLUMNS

AUTODETECT_LABEL = "as in the file"


def _build_text_field(
    label: str = "", placeholder: str = AUTODETECT_LABEL, *, datalist_id: str = ""
) -> forms.CharField:
    """Build an optional text field, with suggestions from the HTML datalist `datalist_id`."""
    attrs = {"class": "field", "placeholder": placeholder, "list": datalist_id or False}
    widget = forms.TextInput(attrs)
    return forms.CharField(label=label, required=False, max_length=100, widget=widget)


class ParseOptionsForm(forms.Form):
    """The options that apply to whole files. A blank field is detected from the file."""

    station = _build_text_field("Station")
    variable = _build_text_field("Variable", datalist_id="variables")
    unit = _build_text_field("Unit")
    timezone = _build_text_field("Time zone", "like Europe/Berlin")
    dayfirst = forms.NullBooleanField(
        label="Dates like 03/04/2024",
        required=False,
        widget=forms.Select(
            choices=[("", AUTODETECT_LABEL), ("True", "day first"), ("False", "month first")]
        ),
    )
    decimal = forms.ChoiceField(
        label="Decimal mark",
        required=False,
        choices={"": AUTODETECT_LABEL, ".": "point", ",": "comma"},
    )
    sheet = _build_text_field("Sheet", "the one with a table", datalist_id="sheets")
    replace = forms.BooleanField(required=False)
    reviewed = forms.BooleanField(required=False)
    source = _build_text_field(placeholder="a name, such as the logger's")

    PARSE_OPTION_FIELDS = (
        "station",
        "variable",
        "unit",
        "timezone",
        "dayfirst",
        "decimal",
        "sheet",
    )

    def to_parse_options(self, columns: dict[str, ColumnMapping]) -> ParseOptions:
        """Combine the cleaned fields with the mappings `columns`, by column key."""
        values = {name: self.cleaned_data[name] for name in (*self.PARSE_OPTION_FIELDS, "reviewed")}
        return replace(ParseOptions.from_json(values), columns=columns)

    def clean_timezone(self) -> str:
        """Validate the time zone as the parser does."""
        try:
            return ParseOptions(timezone=self.cleaned_data["timezone"]).timezone
        except FormatError as error:
            raise forms.ValidationError(str(error)) from error


class ColumnMappingForm(forms.Form):
    """The mapping of one column. It posts its initial values too, so only changes are saved."""

    key = forms.CharField(widget=forms.HiddenInput, strip=False)
    role = forms.ChoiceField(choices={role: role for role in COLUMN_ROLES})
    variable = _build_text_field(placeholder="", datalist_id="variables")
    unit = _build_text_field(placeholder="")
    station = _build_text_field(placeholder="")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.show_hidden_initial = True


ColumnMappingFormSet = forms.formset_factory(ColumnMappingForm, extra=0, max_num=MAX_COLUMNS)


def build_column_formset(columns: list[ColumnDescription]) -> forms.BaseFormSet:
    """Build a form per column, initialised with its current mapping."""
    return ColumnMappingFormSet(
        initial=[{"key": column.key, **column.mapping.to_json()} for column in columns]
    )


def get_changed_mappings(formset: forms.BaseFormSet) -> dict[str, ColumnMapping]:
    """Return the mappings that the user changed, by column key.

    Once any column has changed, the columns left as "ignore" count as explicitly ignored.
    """
    if not formset.has_changed():
        return {}
    explicit_forms = (
        form for form in formset if form.has_changed() or form["role"].data == "ignore"
    )
    rows = (dict(form.cleaned_data) for form in explicit_forms)
    return {row.pop("key"): ColumnMapping.from_json(row) for row in rows}
