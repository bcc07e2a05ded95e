"""The description of how to read a table: its layout, column roles and value columns."""

from dataclasses import dataclass, field

from stations.formats.tabular.columns import TableColumn
from stations.formats.tabular.header import TableHeader
from stations.formats.tabular.layouts import TableLayout


@dataclass
class ValueColumn:
    """A column of values, with the defaults for rows that name no variable, unit or station."""

    column: TableColumn
    variable: str
    unit: str
    station: str = ""
    flag_columns: list[TableColumn] = field(default_factory=list)
    fallback_column: TableColumn | None = None  # supplies values where `column` has none
    companion_columns: dict[str, TableColumn] = field(default_factory=dict)  # review data, by role


@dataclass
class TablePlan:
    """Everything that is determined from the top of a table, before its rows are read."""

    header: TableHeader
    layout: TableLayout
    metadata: dict[str, str]  # from the preamble
    # The timestamp, station, variable, unit and depth columns. Only "variable" can have several.
    columns_by_role: dict[str, list[TableColumn]] = field(default_factory=dict)
    value_columns: list[ValueColumn] = field(default_factory=list)

    def get_annotation(self, role: str) -> str:
        """Return the unit or time zone in the name of the column for `role`, if there is one."""
        return self.columns_by_role[role][0].annotation if role in self.columns_by_role else ""
