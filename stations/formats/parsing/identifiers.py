"""Sanitisation and validation of station codes, variable names and other user text."""

import re
import unicodedata

MAX_IDENTIFIER_LENGTH = 100
FORMULA_PATTERN = r"^'*(?:\s*[=+\-@]|[\t\r])"  # a spreadsheet formula, after any apostrophes


def sanitise_text(text: str) -> str:
    """Normalise Unicode and whitespace, and remove control characters and colour codes.

    Also remove the apostrophe with which a CSV export escapes a formula.
    """
    if text.startswith("'") and re.match(FORMULA_PATTERN, text):
        text = text[1:]
    text = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def get_identifier_error(name: str, field_name: str) -> str:
    """Return why `name` is not a valid identifier, or an empty string if it is valid."""
    if not name:
        return f"the {field_name} is empty"
    if len(name) > MAX_IDENTIFIER_LENGTH:
        return f"the {field_name} has over {MAX_IDENTIFIER_LENGTH} characters"
    return ""
