"""Exceptions for files that cannot be parsed, and quoting of cells in their messages."""

import re

_OPTION_PATTERN = re.compile(r"--(station|variable|unit|timezone|dayfirst|decimal|sheet|column)\b")
_MAX_QUOTED_CHARACTERS = 40


class FormatError(ValueError):
    """A file or an option that cannot be used. The message is shown to the user."""

    @property
    def required_option(self) -> str:
        """The `ParseOptions` field that the message asks for; empty if it asks for none."""
        match = _OPTION_PATTERN.search(str(self))
        return match[1].replace("column", "columns") if match else ""


class NoDataError(FormatError):
    """A file that is not a data file at all, such as the description in an archive."""


def quote_value(text: str) -> str:
    """Quote `text` for a message, truncated and with control characters escaped."""
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[:_MAX_QUOTED_CHARACTERS] + "..."
    return repr(text)
