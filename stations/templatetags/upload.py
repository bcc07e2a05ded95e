"""A template filter that adapts the parsers' messages to the upload pages."""

import re

from django import template

register = template.Library()

# Regular expressions for command-line options, with their replacements.
_FIELDS_BY_OPTION_PATTERN = {
    "--dayfirst or --monthfirst": "the order of day and month",
    "--column(?: '?HEADING=[a-z]+(?: \\(\\w+\\)')?)?": "the table of columns",
    "--(station|variable|unit|sheet)": r"the \1 field",
    "--timezone": "the time zone field",
    "--reviewed": "the box for reviewed history ticked",
    "--replace": "the box that lets values replace stored ones",
    "--decimal": "its field",
}


@register.filter
def replace_cli_options(message: object) -> str:
    """Replace the command-line options in `message` with the names of the page's form fields."""
    text = str(message)
    for pattern, replacement in _FIELDS_BY_OPTION_PATTERN.items():
        # "give --unit" becomes "give the unit", not "give the unit field".
        text = re.sub(rf"(?<=[Gg]ive ){pattern}(?![a-z])", replacement.removesuffix(" field"), text)
        text = re.sub(rf"(?<= ){pattern}(?![a-z])", replacement, text)
    return text
