"""Detection of the header rows above a table of numbers."""

import re
from itertools import pairwise

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind
from gdviz.data.structure.column_types import RowSchema
from gdviz.data.structure.grid import TextGrid
from gdviz.data.structure.headers import (
    has_units,
    is_numeric_header,
)
from gdviz.utils.errors import InputError

MAX_SEARCH_ROWS = 1000  # rows searched for the start of a table
_COMMENT_PREFIX_PATTERN = re.compile(r"^[#%/]++(?! of )")


def find_data_start(rows: TextGrid, schema: RowSchema) -> tuple[int, list[list[str]]]:
    """Return the index of the first data row, and the header rows above it."""
    leading_rows: list[list[str]] = []
    for row in range(min(len(rows), MAX_SEARCH_ROWS)):
        leading_rows.append(rows.get_cells(row))
        if schema.is_data(leading_rows[-1]):
            break
    first_data_row = len(leading_rows) - 1
    if (
        first_data_row > 1
        and schema.count_values(leading_rows[first_data_row - 2])[0]
        and schema.is_note(leading_rows[first_data_row - 1])
        and not schema.is_header(leading_rows[first_data_row - 1])
    ):
        return first_data_row, []  # a marker such as [Data] ends the settings, so none of them is a header
    # A row that repeats one word, such as error,error, is data if a row of distinct names is above it.
    candidates = [row for row in range(first_data_row) if schema.is_header(leading_rows[row])]
    while len(candidates) > 1 and _is_error_row(
        leading_rows[candidates[-1]], leading_rows[candidates[-2]], schema
    ):
        candidates.pop()
    last_header_row = candidates[-1] if candidates else -1
    header_start = last_header_row
    while (
        header_start > 0
        and schema.is_header(leading_rows[header_start - 1])
        and not rows.is_after_gap(header_start)
    ):
        header_start -= 1
    header_rows = leading_rows[max(header_start, 0) : last_header_row + 1]
    names = [cell for header_row in header_rows[-1:] for cell in header_row if cell]
    column_count = sum(kind is not CellKind.MISSING for kind in schema.kinds)
    if len(set(names)) >= max(2, column_count - 1, len(schema.value_columns)):
        return last_header_row + 1, header_rows
    # Without a complete text header, the first data-like row may be a header that contains numbers.
    data_rows = list(filter(schema.is_data, rows[first_data_row + 1 :].sample_rows()))
    is_header = _has_text_in_value_columns(leading_rows, schema) or is_numeric_header(
        leading_rows[first_data_row], data_rows
    )
    if is_header and (not header_rows or first_data_row == last_header_row + 1):
        return first_data_row + 1, [*header_rows, leading_rows[first_data_row]]
    if header_rows:
        return last_header_row + 1, header_rows
    while first_data_row and not rows.is_after_gap(first_data_row):
        cells = leading_rows[first_data_row - 1]
        if schema.count_values(cells)[1] and sum(map(bool, cells)) > 1:
            # A name and a number, such as nm,0.5, are a header, but below similar rows they are a setting.
            is_setting = (
                all(schema.count_values(row)[0] for row in leading_rows[first_data_row - 2 : first_data_row])
                and first_data_row > 1
            )
            return first_data_row, [] if is_setting else [cells]
        if schema.is_note(cells):
            break
        first_data_row -= 1
    return first_data_row, []


def _is_error_row(cells: list[str], previous_cells: list[str], schema: RowSchema) -> bool:
    text_cells = [cells[index] for index in schema.value_columns if index < len(cells)]
    is_repetitive = len(set(text_cells)) == 1 < len(text_cells) and not has_units(text_cells)
    return is_repetitive and len(set(previous_cells) - {""}) >= schema.width


def _has_text_in_value_columns(leading_rows: list[list[str]], schema: RowSchema) -> bool:
    """Return whether the last of `leading_rows` has text in its value columns.

    A malformed data row below a header such as a,b,2020 does not count.
    """
    text_count = schema.count_values(leading_rows[-1])[1]
    previous_counts = [
        schema.count_values(row) for row in leading_rows[-2:-1] if len(row) == len(leading_rows[-1])
    ]
    return bool(text_count) and not any(
        value_count and other_count > text_count for value_count, other_count in previous_counts
    )


def find_commented_headers(rows_above: TextGrid, schema: RowSchema) -> list[list[str]]:
    """Return the header rows (names and any units) in the last comments of `rows_above`."""
    header_rows: list[list[str]] = []
    for row in reversed(range(len(rows_above))[-2:]):
        names = rows_above.split_cells(_COMMENT_PREFIX_PATTERN.sub("", rows_above.get_text(row)))
        if len(names) != schema.width or not schema.is_header(names):
            break
        header_rows.insert(0, names)
    return header_rows


def pad_header(names: list[str], body: TextGrid, schema: RowSchema) -> list[str]:
    """Return the short header `names`, with an empty name prepended if the rows have labels.

    Raises InputError if it is ambiguous which columns the names refer to.
    """
    if all(column < len(names) for column in schema.value_columns) and schema.kinds[0] in VALUE_KINDS:
        return names
    first_cells = [body.get_cells(row)[0] for row in range(min(len(body), 20))]
    is_counter = all(map(str.isdecimal, first_cells)) and all(
        float(a) < float(b) for a, b in pairwise(first_cells)
    )
    is_labeled = body.get_text(0).startswith('"') or schema.kinds[0] is not CellKind.NUMBER
    if len(names) == schema.width - 1 and (is_labeled or (is_counter and body.separator != ",")):
        return ["", *names] if schema.kinds[-1] is not CellKind.MISSING else names
    if body.is_space_delimited or all(column < len(names) for column in schema.value_columns):
        return names
    raise InputError(
        f"its header has {len(names)} names but line {body.lines[0]} has {schema.width} cells. "
        "Name every column, and put quotes around numbers that have a comma in them"
    )
