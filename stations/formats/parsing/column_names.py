"""Splitting and normalisation of column names."""

import re
import unicodedata

_FULL_WIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")


def split_bracketed_suffix(text: str) -> tuple[str, str]:
    """Split `Value (cm)` into the name and the bracketed suffix, which may be empty."""
    text = text.translate(_FULL_WIDTH_BRACKETS)
    match = re.fullmatch(r"([^(\[]*)[(\[](.*)[)\]]", text.strip())
    return (match[1].strip(), match[2].strip()) if match else (text.strip(), "")


def normalise_name(text: str) -> str:
    """Return `text` case-folded and without spaces and punctuation, for comparison."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
