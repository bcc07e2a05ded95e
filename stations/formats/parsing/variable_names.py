"""Lookup of catalogue variables by their names, aliases and synonyms in files."""

import re
from functools import lru_cache

from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats.parsing.column_names import normalise_name

_NAMES_BY_SPELLING = {
    normalise_name(spelling): variable.name
    for variable in VARIABLE_CATALOGUE.values()
    for spelling in (variable.name, variable.cf_name, *variable.aliases)
    if spelling
}
_SYNONYM_PATTERN = re.compile(
    "|".join(
        f"(?P<{variable.name}>{'|'.join(variable.name_patterns)})"
        for variable in VARIABLE_CATALOGUE.values()
        if variable.name_patterns
    )
)


@lru_cache(maxsize=1024)
def find_catalogue_name(name: str) -> str:
    """Return the catalogue name of the variable that `name` denotes, or an empty string."""
    match = _SYNONYM_PATTERN.fullmatch(spelling := normalise_name(name))
    return _NAMES_BY_SPELLING.get(spelling) or (match and match.lastgroup) or ""
