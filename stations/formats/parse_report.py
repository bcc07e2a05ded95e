"""The row counts, row problems and notes that a reader reports for a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Ints
from stations.formats.errors import FormatError

MAX_LISTED_PROBLEMS = 1_000  # per cause; the rest are only counted
_MAX_FULLY_LISTED_CAUSES = 10


class RowProblem(NamedTuple):
    """A row of a file that could not be parsed completely."""

    file_name: str
    row_number: int  # the line number in the file, from 1
    cause: str
    is_rejected: bool  # if False, the row is kept without the invalid cell

    def __str__(self) -> str:
        return f"{self.file_name}, row {self.row_number}: {self.cause}"


@dataclass
class ParseReport:
    """Diagnostics that accumulate while one file is parsed."""

    file_name: str
    row_count: int = 0  # non-empty rows below the header
    rejected_count: int = 0
    problems: list[RowProblem] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)  # column names
    notes: list[str] = field(default_factory=list)
    max_listed_problems: int = MAX_LISTED_PROBLEMS
    # Set where a row holds several values, so that a rejected row is counted only once.
    rejected_row_numbers: Ints | None = None

    @property
    def remaining_problem_capacity(self) -> int:
        """The number of problems that can still be listed."""
        return max(_MAX_FULLY_LISTED_CAUSES * self.max_listed_problems - len(self.problems), 0)

    def add_problems(
        self, row_numbers: Ints, causes: Iterable[str], is_rejected: bool = True
    ) -> None:
        """Report a problem for each row. `causes` is consumed only for the rows that are listed."""
        if is_rejected:
            if self.rejected_row_numbers is not None and len(row_numbers):
                is_new = ~np.isin(row_numbers, self.rejected_row_numbers)
                row_numbers = row_numbers[is_new]
                causes = compress(causes, is_new)
                self.rejected_row_numbers = np.r_[self.rejected_row_numbers, row_numbers]
            self.rejected_count += len(row_numbers)
        listed_count = min(self.max_listed_problems, self.remaining_problem_capacity)
        self.problems += [
            RowProblem(self.file_name, int(row_number), cause, is_rejected)
            for row_number, cause in zip(row_numbers[:listed_count], causes, strict=False)
        ]

    def add_note(self, text: str) -> None:
        """Append a message for the user, unless it is a duplicate."""
        if text not in self.notes and len(self.notes) < MAX_LISTED_PROBLEMS:
            self.notes.append(text)

    def build_row_error(self, row_number: int, cause: str) -> FormatError:
        """Build an error whose message starts with the file name and `row_number`."""
        return FormatError(str(RowProblem(self.file_name, row_number, cause, is_rejected=True)))

    def build_no_rows_error(self) -> FormatError:
        """Build the error for a file without a usable row, citing its first problem."""
        if not self.problems:
            return FormatError(f"{self.file_name}: there are no rows below the header")
        return FormatError(f"{min(self.problems)}. No row of the file can be used")
