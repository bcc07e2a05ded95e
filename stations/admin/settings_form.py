"""Form fields for a network's settings, generated from the pydantic models that validate them.

The name of a field is the path of its setting, such as "rain__day_starts".
"""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from django import forms
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from analytics.core.settings import Settings

OMITTED_SETTINGS = ("excluded", "waves")  # edited on the pages of a station and of a series
PATH_SEPARATOR = "__"


class _JSONField(forms.JSONField):
    def prepare_value(self, value: Any) -> Any:
        """Render None as an empty field, so that the placeholder shows the default."""
        return "" if value is None else super().prepare_value(value)


def _iterate_leaf_settings(
    model: type[BaseModel], prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yield the field name and the definition of each setting, descending into nested models."""
    for name, field_info in model.model_fields.items():
        if isinstance(field_info.default, BaseModel):
            yield from _iterate_leaf_settings(
                type(field_info.default), f"{prefix}{name}{PATH_SEPARATOR}"
            )
        elif prefix + name not in OMITTED_SETTINGS:
            yield prefix + name, field_info


def _build_form_field(name: str, field_info: FieldInfo) -> forms.Field:
    """Build the form field for a setting's type. A blank field means the default value."""
    label = name.rpartition(PATH_SEPARATOR)[2].replace("_", " ").capitalize()
    field_options: dict[str, Any] = {
        "label": label,
        "required": False,
        "help_text": field_info.description,
    }
    types = {field_info.annotation, *get_args(field_info.annotation)}
    if get_origin(field_info.annotation) is Literal:
        options = {str(option): option for option in get_args(field_info.annotation)}
        choices = {"": f"default: {field_info.default}"} | {text: text for text in options}
        return forms.TypedChoiceField(
            choices=choices, coerce=options.get, empty_value=None, **field_options
        )
    widget_attrs = {
        "placeholder": "" if field_info.default is None else json.dumps(field_info.default)
    }
    if get_origin(field_info.annotation) in (dict, list) or not types & {int, float}:
        return _JSONField(
            widget=forms.Textarea(widget_attrs | {"rows": 2, "cols": 70}), **field_options
        )
    field_class = forms.IntegerField if int in types else forms.FloatField
    return field_class(widget=forms.NumberInput(widget_attrs), **field_options)


SETTINGS_FIELDS = {
    name: _build_form_field(name, field_info)
    for name, field_info in _iterate_leaf_settings(Settings)
}


def build_settings_fieldsets() -> list[Any]:
    """Return an admin fieldset for the top-level settings, and one for each nested group."""
    names_by_group: dict[str, list[str]] = {}
    for name in SETTINGS_FIELDS:
        names_by_group.setdefault(name.rpartition(PATH_SEPARATOR)[0] or "checks", []).append(name)
    description = "What you leave blank has its default. A change refits the model."
    return [
        (title.capitalize(), {"fields": names, "description": description if index == 0 else ""})
        for index, (title, names) in enumerate(names_by_group.items())
    ]


def flatten_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Convert nested `settings` to values by field name, with None for settings that are unset."""
    field_values = {}
    for name in SETTINGS_FIELDS:
        value: Any = settings
        for part in name.split(PATH_SEPARATOR):
            value = value.get(part) if isinstance(value, dict) else None
        field_values[name] = value
    return field_values


def unflatten_settings(field_values: dict[str, Any]) -> dict[str, Any]:
    """Convert `field_values` to nested settings, omitting blank fields."""
    settings: dict[str, Any] = {}
    for name in SETTINGS_FIELDS:
        if field_values.get(name) is not None:
            *groups, setting_name = name.split(PATH_SEPARATOR)
            parent = settings
            for group in groups:
                parent = parent.setdefault(group, {})
            parent[setting_name] = field_values[name]
    return settings
