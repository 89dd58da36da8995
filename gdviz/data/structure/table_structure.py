"""The rows and columns of a table within a grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind
from gdviz.data.structure import limits
from gdviz.data.structure.column_types import NoTableError, infer_column_kind, is_shifted
from gdviz.data.structure.grid import TextGrid
from gdviz.data.structure.headers import (
    Column,
    build_columns,
)
from gdviz.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class TableStructure:
    """The data rows, columns and excluded lines of a table."""

    lines: TextGrid  # every non-empty line below the header: each is used, or is listed as skipped
    rows: TextGrid  # the subset of `lines` that is parsed as data
    columns: tuple[Column, ...]
    width: int  # cells per row, including empty columns
    table_count: int = 1  # number of tables in the grid
    line_unit: str = "line"  # unit of `lines.lines`
    header_end: int | None = None  # the byte offset past the header's last line
    # Maps a reason to the lines that it excludes from `rows`. The first matching reason applies.
    exclusions: Mapping[str, TextGrid] = field(default_factory=dict)

    @cached_property
    def row_indices(self) -> Ints:
        """The index in `lines` of each of `rows`."""
        return self.lines.starts.searchsorted(self.rows.starts)

    def get_exclusion_reason(self, line_index: int) -> str | None:
        """Return why `lines[line_index]` is not one of `rows`, or None if it is."""
        start = self.lines.starts[line_index]
        if self.rows.has_row_at(start):
            return None
        return next(reason for reason, lines in self.exclusions.items() if lines.has_row_at(start))

    @cached_property
    def _kinds(self) -> list[CellKind]:
        kinds = {column.index: column.kind for column in self.columns}
        return [kinds.get(index, CellKind.MISSING) for index in range(self.width)]

    @cached_property
    def conventions(self) -> dict[CellKind, set[int]]:
        """The conventions that any column requires, separately for numbers and dates."""
        return {
            kind: {
                convention
                for column in self.columns
                if column.kind is kind
                for convention in column.conventions
            }
            for kind in VALUE_KINDS
        }

    def is_shifted(self, cells: list[str]) -> bool:
        """Return whether `cells` extend past the last column because of a separator inside a cell."""
        return is_shifted(cells, self._kinds)

    def is_truncated(self) -> bool:
        """Return whether the file ends before the last cell of its last row, possibly within a number."""
        return not self.rows.has_line_end(-1) and len(self.rows.get_cells(-1)) <= self.columns[-1].index

    def is_last_row_distinct(self) -> bool:
        """Return whether only the last row follows a gap or lacks its first cell, like an unlabeled total."""
        rows, first_index = self.rows[-5:], self.columns[0].index
        row_flags = [
            rows.is_after_gap(row) or not any(rows.get_cells(row)[: first_index + 1])
            for row in range(len(rows))
        ]
        return row_flags[-1] and not any(row_flags[:-1])


def create_structure(
    rows: TextGrid, header_rows: list[list[str]], width: int, kinds: Sequence[CellKind | None] = ()
) -> TableStructure:
    """Return a structure in which all `rows` are data. A column's kind is inferred unless in `kinds`."""
    limits.check_limit(width, limits.MAX_COLUMNS, "columns")
    if not len(rows):
        raise NoTableError("it has no rows of numbers, only a header")
    samples = list(zip_longest(*rows.sample_rows(), [""] * width, fillvalue=""))[:width]
    typed_samples = [
        (kind or infer_column_kind(sample[:-1]), sample[:-1]) for sample, kind in zip_longest(samples, kinds)
    ]
    return TableStructure(rows, rows, build_columns(header_rows, typed_samples), width)
