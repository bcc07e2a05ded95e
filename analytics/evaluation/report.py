"""The table type in which evaluations and benchmarks report their results."""

from typing import NamedTuple


class ReportTable(NamedTuple):
    """A titled table of formatted cells."""

    title: str
    column_names: list[str]
    rows: list[list[str]]

    def to_markdown(self) -> str:
        """Return the title and a Markdown table whose columns also align in a terminal."""
        columns = zip(self.column_names, *self.rows, strict=True)
        widths = [max(map(len, column)) for column in columns]
        separators = ["-" * width for width in widths]
        lines = [self.title, ""]
        for row in [self.column_names, separators, *self.rows]:
            cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
            lines.append(f"| {' | '.join(cells)} |")
        return "\n".join(lines)
