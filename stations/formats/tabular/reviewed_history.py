"""Reading of a value column together with its companion columns, as reviewed history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import Flag
from analytics.core.variables import get_variable
from stations.formats import review_columns
from stations.formats.containers.text import factorise_cells
from stations.formats.errors import FormatError, quote_value
from stations.formats.parsing.units import find_unit_conversion, is_same_unit
from stations.formats.records import ParseResult
from stations.formats.tabular.columns import TableColumn
from stations.formats.tabular.companion_columns import PAIRED_VALUE_ROLES
from stations.formats.tabular.plan import ValueColumn

_MIN_AMBIGUOUS_BLANK_COUNT = 20
_MAX_UNAMBIGUOUS_BLANK_FRACTION = 0.5
_MAX_NAME_CHARACTERS = 40


@dataclass
class ReviewColumnReader:
    """Builds the review array of one value column."""

    value_column: ValueColumn
    cells: Mapping[int, pa.ChunkedArray]  # by column index
    parse_column: Callable[[TableColumn], tuple[Floats, Mask]]  # returns values and malformed mask
    result: ParseResult

    @property
    def raw_unit(self) -> str:
        """The unit of the raw values."""
        return self._get_companion_unit("raw") or self.value_column.unit

    @property
    def corrected_unit(self) -> str:
        """The unit of the corrected values; empty if it equals `raw_unit`."""
        value_column_unit = self.value_column.unit if self._get_companion_unit("raw") else ""
        return (
            self._get_companion_unit("corrected")
            or self._get_companion_unit("changes")
            or value_column_unit
        )

    def read_review(
        self, values: Floats, is_malformed: Mask
    ) -> tuple[Floats, Mask, review_columns.ReviewArray]:
        """Return the raw values, their mask of malformed cells, and the review.

        `values` and `is_malformed` come from the value column, which holds the published values if
        there is a "raw" companion, and the raw values otherwise.
        """
        companions = self.value_column.companion_columns
        review = review_columns.build_default_review(values)
        for role, field, parse_text in (
            ("qualifier", "qualifier", review_columns.parse_qualifiers),
            ("approval", "approved", self._parse_approval),
            ("origin", "origin", review_columns.parse_origin),
            ("quality_flag", "flag", review_columns.parse_quality_flag),
        ):
            if role in companions:
                texts, indices = factorise_cells(self.cells[companions[role].index])
                review[field] = np.array([*map(parse_text, texts)], review[field].dtype)[indices]
        is_published_malformed = is_malformed
        if role := next((role for role in PAIRED_VALUE_ROLES if role in companions), ""):
            self.result.has_paired_values = True
            if role == "raw":
                values, is_malformed = self.parse_column(companions[role])
            else:
                review["published"], is_published_malformed = self.parse_column(companions[role])
            is_blank = np.isnan(review["published"]) & ~is_published_malformed & ~np.isnan(values)
            if role == "corrected" and not companions[role].is_user_mapped:
                self._check_blank_cells(is_blank & (review["qualifier"] == ""), companions[role])
            review["paired"] = ~is_published_malformed & ~(is_blank & (role == "changes"))
        # Where the published cell is malformed, the raw value is kept and checked as unreviewed.
        review["flag"][is_published_malformed] = Flag.NOT_EVALUATED
        return values, is_malformed, review

    def _get_companion_unit(self, role: str) -> str:
        """Return the unit of the companion for `role`; empty if it is the value column's."""
        column = self.value_column.companion_columns.get(role)
        variable = get_variable(self.value_column.variable)
        if not (column and column.unit) or is_same_unit(column.unit, self.value_column.unit):
            return ""
        if not (variable.unit and find_unit_conversion(column.unit, variable)):
            cause = f"{quote_value(column.column_name)} is not in a unit of {variable.name}"
            raise FormatError(f"{self.result.file_name}: {cause}: give its unit with --column")
        return column.unit

    def _parse_approval(self, text: str) -> bool:
        if (approved := review_columns.parse_approval(text)) is None:
            self.result.add_note(
                f"the approval {quote_value(text)} is not known, so it counts as none"
            )
        return bool(approved)

    def _check_blank_cells(self, is_blank: Mask, column: TableColumn) -> None:
        """Raise if most corrected cells are blank, because the column may list only changes."""
        if (
            is_blank.sum() >= _MIN_AMBIGUOUS_BLANK_COUNT
            and is_blank.mean() > _MAX_UNAMBIGUOUS_BLANK_FRACTION
        ):
            name = column.column_name[:_MAX_NAME_CHARACTERS]
            raise FormatError(
                f"{self.result.file_name}: {quote_value(name)} is blank beside most values. "
                "Say with --column whether it is 'corrected', where a blank removes the value, "
                "or 'changes', where a blank keeps it"
            )
