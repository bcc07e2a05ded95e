"""Formatting lists and counts in messages to the user."""

_MAX_LISTED_NAMES = 4


def format_list(names: list[str]) -> str:
    """Join the first few `names` with semicolons, and count the rest."""
    suffix = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    return "; ".join(names[:_MAX_LISTED_NAMES]) + suffix


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, in the plural if needed."""
    return f"{number:,} {noun}{'' if number == 1 or noun == 'series' else 's'}"
