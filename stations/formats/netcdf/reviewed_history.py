"""Reading of qcportal's own NetCDF exports as reviewed history."""

import netCDF4
import numpy as np

from analytics.core.arrays import Floats
from stations.formats import review_columns
from stations.formats.errors import FormatError
from stations.formats.netcdf.coordinates import MAX_SLAB_ELEMENTS, Coordinate
from stations.formats.netcdf.decoding import (
    decode_flag_meanings,
    decode_numbers,
    decode_strings,
    is_numeric_variable,
)
from stations.formats.options import ParseOptions
from stations.formats.records import ParseResult, StringArray

_REVIEW_SUFFIXES = ("raw", "origin", "approved", "qualifier")


def read_review_variables(
    dataset: netCDF4.Dataset, variable: netCDF4.Variable, options: ParseOptions, result: ParseResult
) -> dict[str, Coordinate]:
    """Return the review variables that accompany the published `variable`, by name suffix.

    The result is empty unless raw values are among them and `options.reviewed` is set.
    """
    candidates = {
        suffix: dataset.variables.get(f"{variable.name}_{suffix}") for suffix in _REVIEW_SUFFIXES
    }
    companions = {
        suffix: companion
        for suffix, companion in candidates.items()
        if companion is not None and companion.dimensions == variable.dimensions
    }
    if "raw" not in companions or not is_numeric_variable(companions["raw"]):
        return {}
    if not options.reviewed:
        result.report_omitted_column(companions["raw"].name, "raw")
        return {}
    if variable.size > MAX_SLAB_ELEMENTS:
        raise FormatError(
            f"over {MAX_SLAB_ELEMENTS:,} reviewed values of a variable; split the file"
        )
    return {
        suffix: Coordinate(
            companion.dimensions,
            decode_numbers(companion)
            if is_numeric_variable(companion)
            else decode_strings(companion),
        )
        for suffix, companion in companions.items()
    }


def build_review_array(
    dataset: netCDF4.Dataset,
    variable: netCDF4.Variable,
    published: Floats,
    review_values: dict[str, np.ndarray],
    flags: StringArray | None,
) -> review_columns.ReviewArray:
    """Build the review from the `published` values, `review_values` (by suffix) and `flags`."""

    def get_texts(suffix: str) -> np.ndarray:
        companion = dataset[f"{variable.name}_{suffix}"]
        if not is_numeric_variable(companion):
            return review_values[suffix]
        texts = decode_flag_meanings(companion, review_values[suffix])
        return review_columns.map_unique_texts(
            texts, lambda text: "" if text == "none" else text.replace("+", ",")
        )

    review = review_columns.build_default_review(published)
    review["paired"] = True
    if "origin" in review_values:
        review["origin"] = review_columns.map_unique_texts(
            get_texts("origin"), review_columns.parse_origin, int
        )
    if "approved" in review_values:
        review["approved"] = review_values["approved"] == 1
    if "qualifier" in review_values:
        review["qualifier"] = review_columns.map_unique_texts(
            get_texts("qualifier"), review_columns.parse_qualifiers
        )
    if flags is not None:
        review["flag"] = review_columns.map_unique_texts(
            flags, review_columns.parse_quality_flag, int
        )
    return review
