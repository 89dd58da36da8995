"""Detection of the settings block that an instrument writes above its table, one name per line."""

from collections.abc import Callable
from dataclasses import dataclass

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind, classify_cell
from gdviz.data.structure.grid import TextGrid
from gdviz.data.structure.headers import YEAR_PATTERN

MAX_SETTINGS_ROWS = 300
_MAX_INSPECTED_CELLS = 20  # per row; bounds the cost for a wide table
_MIN_TABLE_ROWS = 3  # fewer rows are treated as a summary of those above


@dataclass(frozen=True)
class _RowShape:
    nonempty_count: int
    value_count: int
    starts_with_name: bool
    words: frozenset[str]
    has_only_years: bool  # every value is a year, as in the header Region,2019,2020

    @property
    def is_header(self) -> bool:
        return not self.value_count and len(self.words) > 1


def find_settings_end(rows: TextGrid, split_fn: Callable[[str], list[str]]) -> int:
    """Return the row after the last setting that resembles data, or 0 if `rows` have no settings block."""
    shapes: list[_RowShape] = []
    end = 0
    for row in range(min(len(rows), MAX_SETTINGS_ROWS)):
        shapes.append(shape := _compute_row_shape(split_fn(rows.get_text(row))))
        setting_rows = (
            [index for index in range(row) if shapes[index].value_count] if shape.value_count else []
        )
        if setting_rows and setting_rows[-1] < row - 1 and _is_table_start(rows, shapes, setting_rows):
            end = setting_rows[-1] + 1
        if sum(bool(row_shape.value_count) and not row_shape.starts_with_name for row_shape in shapes) > 1:
            break  # one such row may be settings below their names, but two are a table
    return end


def _is_table_start(rows: TextGrid, shapes: list[_RowShape], setting_rows: list[int]) -> bool:
    """Return whether the last of `shapes` is the first row below a header that only settings precede."""
    row, end = len(shapes) - 1, setting_rows[-1] + 1
    name_count = max((shape.nonempty_count for shape in shapes[end:row] if shape.is_header), default=0)
    if name_count < shapes[row].value_count or len(rows) - row < min(_MIN_TABLE_ROWS, len(setting_rows)):
        return False
    if not all(shapes[index].starts_with_name for index in setting_rows):
        # It may be the table's own first row, followed by a note or a repeated header.
        header, previous_words = shapes[row - 1], [shape.words for shape in shapes[:end]]
        is_new = len(header.words) == shapes[row].nonempty_count and header.words not in previous_words
        return (
            is_new
            and len(rows) - row > len(setting_rows)
            and not any(map(rows.is_after_gap, range(end, row)))
        )
    if shapes[row].starts_with_name:  # the header could then also be a text row within a single table
        headers = (shape for shape in shapes[:end] if shape.is_header or shape.has_only_years)
        is_widest = all(shape.nonempty_count < name_count for shape in headers)
        # A single line of the header's width is more likely the first header row, e.g. of years.
        return is_widest and (
            len(setting_rows) > 1 or any(shape.nonempty_count != name_count for shape in shapes[:end])
        )
    has_header = setting_rows[0] > 0 and shapes[setting_rows[0] - 1].is_header
    multivalue_count = sum(shapes[index].value_count > 1 for index in setting_rows)
    is_table = has_header and 2 * multivalue_count > len(setting_rows)
    return not (is_table and any(map(rows.is_after_gap, range(end, row))))


def _compute_row_shape(cells: list[str]) -> _RowShape:
    cells = cells[:_MAX_INSPECTED_CELLS]
    nonempty_cells = [cell for cell in cells if cell]
    value_count = sum(classify_cell(cell) in VALUE_KINDS for cell in nonempty_cells)
    words = {cell.casefold() for cell in nonempty_cells if classify_cell(cell) is CellKind.TEXT}
    # A time of day is not a name.
    is_name = classify_cell(cells[0]) is CellKind.TEXT and not cells[0][0].isdigit()
    has_only_years = 0 < value_count == sum(bool(YEAR_PATTERN.fullmatch(cell)) for cell in nonempty_cells)
    return _RowShape(len(nonempty_cells), value_count, is_name, frozenset(words), has_only_years)
