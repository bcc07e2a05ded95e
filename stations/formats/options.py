"""Options with which the user supplies what a file does not specify."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import msgspec

from stations.formats.errors import FormatError, quote_value
from stations.formats.parsing.column_names import split_bracketed_suffix
from stations.formats.parsing.timezones import parse_timezone

TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")
COLUMN_ROLES = (
    *("value", "ignore", "time", "date", *TIME_PARTS, "zone"),
    *("station", "variable", "unit", "depth", "flag"),
    *("raw", "corrected", "changes", "qualifier", "approval"),
)

# The stored JSON. Its keys are string literals, so that renaming a field cannot change them.
_ColumnJson = TypedDict(  # noqa: UP013
    "_ColumnJson", {"role": str, "variable": str, "unit": str, "station": str}, total=False
)
_OptionsJson = TypedDict(  # noqa: UP013
    "_OptionsJson",
    {
        "station": str,
        "variable": str,
        "unit": str,
        "timezone": str,
        "dayfirst": bool | None,
        "decimal": str,
        "sheet": str,
        "columns": dict[str, _ColumnJson],
        "reviewed": bool,
    },
    total=False,
)


@dataclass(frozen=True)
class ColumnMapping:
    """The role of a column. A value column may have its own variable, unit and station."""

    role: str = "value"
    variable: str = ""
    unit: str = ""
    station: str = ""

    def __post_init__(self) -> None:
        if self.role not in COLUMN_ROLES:
            raise FormatError(f"{quote_value(self.role)} is not one of {', '.join(COLUMN_ROLES)}")

    def to_json(self) -> dict[str, str]:
        """Return the mapping in its stored JSON form."""
        return {
            "role": self.role,
            "variable": self.variable,
            "unit": self.unit,
            "station": self.station,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, str]) -> Self:
        """Load a mapping from its stored JSON form, with defaults for missing keys."""
        values = {**cls().to_json(), **stored}
        return cls(
            role=values["role"],
            variable=values["variable"],
            unit=values["unit"],
            station=values["station"],
        )


@dataclass(frozen=True)
class ParseOptions:
    """The user's options for parsing a file. An empty value means unspecified."""

    station: str = ""
    variable: str = ""
    unit: str = ""
    timezone: str = ""  # of timestamps without an offset
    dayfirst: bool | None = None
    decimal: str = ""  # the decimal mark
    sheet: str = ""  # the worksheet to read
    # By column name, or by `#3` for the third column. These override automatic detection.
    columns: Mapping[str, ColumnMapping] = field(default_factory=dict)
    # read the file as reviewed history, with corrections, qualifiers and approval
    reviewed: bool = False

    def __post_init__(self) -> None:
        if self.timezone:
            parse_timezone(self.timezone)
        if self.decimal not in ("", ".", ","):
            raise FormatError(f"the decimal mark is '.' or ',', not {quote_value(self.decimal)}")

    def to_json(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """Return the options in their stored JSON form."""
        values = {
            "station": self.station,
            "variable": self.variable,
            "unit": self.unit,
            "timezone": self.timezone,
            "dayfirst": self.dayfirst,
            "decimal": self.decimal,
            "sheet": self.sheet,
            "columns": {name: mapping.to_json() for name, mapping in self.columns.items()},
            "reviewed": self.reviewed,
        }
        if not exclude_defaults:
            return values
        defaults = ParseOptions().to_json()
        return {key: value for key, value in values.items() if value != defaults[key]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Load options from their stored JSON form. Raise `FormatError` if it is invalid."""
        defaults = cls().to_json()
        if unknown_keys := stored.keys() - defaults.keys():
            raise FormatError(f"{quote_value(min(unknown_keys))} is not an option")
        try:
            values = {**defaults, **msgspec.convert(stored, _OptionsJson)}
        except msgspec.ValidationError as error:
            raise FormatError(str(error)) from error
        return cls(
            station=values["station"],
            variable=values["variable"],
            unit=values["unit"],
            timezone=values["timezone"],
            dayfirst=values["dayfirst"],
            decimal=values["decimal"],
            sheet=values["sheet"],
            columns={
                name: ColumnMapping.from_json(mapping)
                for name, mapping in values["columns"].items()
            },
            reviewed=values["reviewed"],
        )


def parse_column_mappings(texts: Iterable[str] | None) -> dict[str, ColumnMapping]:
    """Parse `--column` arguments of the form `NAME=ROLE` or `NAME=VARIABLE (UNIT)`."""
    columns = {}
    for text in texts or ():
        column_name, _, target = (part.strip() for part in text.rpartition("="))
        if not (column_name and target):
            raise FormatError(
                f"--column {quote_value(text)} is not like Zeit=time or 'W=stage (cm)'"
            )
        name, unit = split_bracketed_suffix(target)
        if name.lower() in COLUMN_ROLES:
            columns[column_name] = ColumnMapping(name.lower(), unit=unit)
        else:
            columns[column_name] = ColumnMapping("value", name, unit)
    return columns
