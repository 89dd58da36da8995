"""Detection of the table among the titles, comments, headers and footers of a grid."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise, zip_longest

import numpy as np

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind, classify_cell, is_missing
from gdviz.data.structure.column_types import NoTableError, RowSchema, infer_column_kind
from gdviz.data.structure.grid import TextGrid, build_grid, encode_rows
from gdviz.data.structure.header_detection import (
    MAX_SEARCH_ROWS,
    find_commented_headers,
    find_data_start,
    pad_header,
)
from gdviz.data.structure.headers import (
    find_ambiguous_header_rows,
)
from gdviz.data.structure.preamble import find_settings_end
from gdviz.data.structure.summary_rows import find_footer_start, find_subtotals
from gdviz.data.structure.table_structure import TableStructure, create_structure
from gdviz.utils.progress import report_progress, scale_progress

_BLANK_CHARACTERS, _RULE_CHARACTERS = ' \t\xa0",;|\x1a', "-=+:_`"
MIN_REGULAR_FRACTION = 0.8  # fraction of an all-text table's rows with the same width; prose has less


def find_structure(grid: TextGrid) -> TableStructure:
    """Return the structure of the table in `grid`; raise NoTableError if there is none."""
    blank_rows = grid.find_rows_starting_with(_BLANK_CHARACTERS + "\r\n", 6)
    if len(blank_rows):  # some files have a blank line after every row, too many to check individually
        short_rows = blank_rows[grid.ends[blank_rows] - grid.starts[blank_rows] <= 6]
        grid = grid[np.delete(np.arange(len(grid)), short_rows)]
    with scale_progress(0, 0.2):
        lines = _drop_rows(grid, grid.find_rows_starting_with(_BLANK_CHARACTERS + "\r\n", 6), _is_empty)
        nonblank_rows = _drop_rows(
            lines, lines.find_rows_starting_with(_BLANK_CHARACTERS + _RULE_CHARACTERS + "\r\n", 6), _is_blank
        )
    if not len(nonblank_rows):
        raise NoTableError("it is empty")
    with scale_progress(0.2, 0.5):
        rows = _drop_rows(nonblank_rows, nonblank_rows.find_rows_starting_with("#%/"), _is_comment)
    if len(rows) == 2 and all(_is_transposed_column(rows.get_cells(row)) for row in (0, 1)):
        return find_structure(_transpose_grid(rows))
    with scale_progress(0.5, 1):
        structure = _find_text_structure(rows) or _find_numeric_structure(rows, nonblank_rows)
    return _add_comments_and_rules(structure, rows, nonblank_rows, lines)


def _add_comments_and_rules(
    structure: TableStructure, rows: TextGrid, nonblank_rows: TextGrid, lines: TextGrid
) -> TableStructure:
    """Add the comments and ruled lines below the header to `structure`, which was detected without them.

    `rows` is `nonblank_rows` without comments, and that is `lines` without ruled lines.
    """
    if len(rows) == len(lines):
        return structure
    offset = structure.lines.starts[0]
    if structure.header_end is not None:  # a rule directly below the header is part of it
        offset = min(offset, nonblank_rows.starts[nonblank_rows.starts.searchsorted(structure.header_end)])
    data_rows = lines[lines.starts.searchsorted(offset) :]
    is_listed = np.isin(data_rows.starts, structure.lines.starts) | ~np.isin(data_rows.starts, rows.starts)
    exclusions = {
        **structure.exclusions,
        "the line is a comment": nonblank_rows,
        "the line is a ruled line": lines,
    }
    return replace(structure, lines=data_rows[is_listed], exclusions=exclusions)


def _find_text_structure(rows: TextGrid) -> TableStructure | None:
    """Return the structure of a table whose columns are all categorical, or None if `rows` are not one."""
    sample = rows.sample_rows()
    width, row_count = max(Counter(map(len, sample)).items(), key=lambda item: item[1], default=(0, 0))
    if width < 2 or row_count < MIN_REGULAR_FRACTION * len(sample):
        return None
    columns = list(zip(*(cells for cells in sample if len(cells) == width), strict=True))
    if any(infer_column_kind(column) in VALUE_KINDS for column in columns):
        return None
    nonempty_columns = [cells for column in columns if (cells := list(filter(None, column)))]
    if len(nonempty_columns) < 2 or all(len(set(cells)) == len(cells) for cells in nonempty_columns):
        return None
    # A title fills one cell; the header, or else the first data row, fills several.
    first_data_row = next(
        (row for row in range(len(rows))[:MAX_SEARCH_ROWS] if sum(map(bool, rows.get_cells(row))) > 1), 0
    )
    first_data_row = next(
        (
            row
            for row in range(first_data_row, len(rows))[:MAX_SEARCH_ROWS]
            if len(rows.get_cells(row)) >= width
        ),
        first_data_row,
    )
    names, data_rows = rows.get_cells(first_data_row), rows[first_data_row + 1 :]
    value_sets = map(set, zip_longest(*data_rows.sample_rows()))
    recurring_count = sum(
        bool(name) and name in cells for name, cells in zip(names, value_sets, strict=False)
    )
    if 2 * recurring_count >= len(nonempty_columns):
        return create_structure(rows[first_data_row:], [], width)
    return replace(create_structure(data_rows, [names], width), header_end=int(rows.ends[first_data_row]))


def _find_numeric_structure(rows: TextGrid, nonblank_rows: TextGrid) -> TableStructure:
    """Return the structure of the longest table in `rows`.

    `nonblank_rows` also includes the comments, which may hold the header.
    """
    start = find_settings_end(rows, rows.split_cells)
    # Settings below their names resemble a one-row table, so they are reported to the user.
    has_table_above = any(classify_cell(rows.get_cells(row)[0]) in VALUE_KINDS for row in range(start))
    schema = RowSchema(rows[start:].sample_rows())
    section, table_count = _find_longest_table(rows[start:], schema)
    first_data_row, header_rows = find_data_start(section, schema)
    body = section[first_data_row:]
    if not len(body):
        raise NoTableError("it has no rows of numbers, only a header")
    body_index = int(rows.starts.searchsorted(body.starts[0]))
    lines = _select_listed_lines(rows, body_index, header_rows, schema)
    header_end = int(rows.ends[body_index - 1]) if header_rows else None
    end = find_footer_start(body, schema)
    body, footer = body[:end], body[end:]
    is_subtotal = find_subtotals(body, footer, schema)
    exclusions = {
        "the line is read as part of the header": rows[body_index - len(header_rows) : body_index],
        "the line is above the header": rows[:body_index],
        "the line is a total or a note below the table": footer,
        "the row is a subtotal": body[np.flatnonzero(is_subtotal)],
        "the line belongs to another table": rows,
    }
    body = body[~is_subtotal] if is_subtotal.any() and not is_subtotal.all() else body
    header_rows = header_rows or find_commented_headers(
        nonblank_rows[: nonblank_rows.starts.searchsorted(body.starts[0])], schema
    )
    if header_rows and len(header_rows[-1]) < schema.width and schema.kinds[-1] is CellKind.TEXT:
        # If some rows match the header's width, the others end in a comment.
        matching_rows = [
            row for row in body.sample_rows() if len(row) == len(header_rows[-1]) and schema.is_data(row)
        ]
        schema = RowSchema(matching_rows) if matching_rows else schema
    if header_rows and len(header_rows[-1]) < schema.width:
        header_rows[-1] = pad_header(header_rows[-1], body, schema)
    width = max(
        [schema.width, *(len(header_row) for header_row in header_rows[-1:] if not rows.is_space_delimited)]
    )
    structure = create_structure(
        body, [header_row for header_row in header_rows if not any(header_row[width:])], width
    )
    return replace(
        structure,
        lines=lines,
        table_count=table_count + has_table_above,
        exclusions=exclusions,
        header_end=header_end,
    )


def _select_listed_lines(
    rows: TextGrid, body_index: int, header_rows: list[list[str]], schema: RowSchema
) -> TextGrid:
    """Return `rows` from `body_index` on, plus earlier rows that a misdetected header would drop.

    These are all rows from the first with the shape of a data row, and header rows that may be data.
    """
    header_index = body_index - len(header_rows)
    for row in range(header_index)[:MAX_SEARCH_ROWS]:
        if schema.has_data_shape(rows.get_cells(row)):
            return rows[row:]
    ambiguous_rows = [header_index + row for row in find_ambiguous_header_rows(header_rows)]
    return rows[np.r_[ambiguous_rows, body_index : len(rows)]] if ambiguous_rows else rows[body_index:]


def _is_transposed_column(cells: list[str]) -> bool:
    """Return whether `cells` are a name followed by values, as in a transposed table of x and y."""
    return (
        len(cells) > 3
        and classify_cell(cells[0]) is CellKind.TEXT
        and all(classify_cell(cell) in VALUE_KINDS for cell in cells[1:])
    )


def _transpose_grid(rows: TextGrid) -> TextGrid:
    columns = ([" ".join(cell.split()) for cell in rows.get_cells(row)] for row in (0, 1))
    grid = build_grid(encode_rows(zip_longest(*columns, fillvalue="")))
    return replace(grid, lines=np.full(len(grid), rows.lines[0]))


def _drop_rows(
    grid: TextGrid, candidate_rows: Iterable[int], predicate: Callable[[TextGrid, int], bool]
) -> TextGrid:
    keep_mask = np.ones(len(grid), bool)
    for row in candidate_rows:
        report_progress(row / len(grid))
        keep_mask[row] = not predicate(grid, row)
    return grid if keep_mask.all() else grid[keep_mask]


def _is_empty(grid: TextGrid, row: int) -> bool:
    return not grid.get_text(row).strip(_BLANK_CHARACTERS)


def _is_blank(grid: TextGrid, row: int) -> bool:
    """Return whether `row` is empty or a ruled line."""
    text = grid.get_text(row)
    rule_characters = _RULE_CHARACTERS if re.search("---|===|___|```", text) else ""
    return not text.strip(_BLANK_CHARACTERS + rule_characters)


def _is_comment(grid: TextGrid, row: int) -> bool:
    # Exclude #N/A, a color or a rank in the first cell, and a column named # or %.
    text = grid.get_text(row)
    if re.match(r"(#+|%+)( |$)|//", text):
        return True
    first_cell = grid.split_cells(text)[0]
    if first_cell[0] != "#" or is_missing(first_cell):
        return False
    return any(
        classify_cell(grid.get_cells(other_row)[0]) in VALUE_KINDS
        for other_row in range(0, len(grid), len(grid) // 9 + 1)
    )


def _find_longest_table(rows: TextGrid, schema: RowSchema) -> tuple[TextGrid, int]:
    """Return the longest table in `rows`, and the number of tables.

    A gap followed by a header starts a new table, unless the header is repeated after a page break.
    """
    gaps = np.flatnonzero(rows.starts[1:] != rows.ends[:-1]) + 1
    starts, known_headers = [0], set[str]()
    for gap in [0, *gaps[:MAX_SEARCH_ROWS].tolist()]:
        title_lines: set[str] = set()
        for cells in map(rows.get_cells, range(gap, min(gap + 4, len(rows)))):
            if schema.is_data(cells):
                break
            text = " ".join(cells).strip()
            if not schema.is_header(cells):
                title_lines.add(re.sub(r"\d", "", text))  # "Page 2" is not a new title
            elif gap == starts[-1]:
                known_headers |= title_lines | {text}
            elif not title_lines | {text} <= known_headers:
                starts.append(gap)
                known_headers = title_lines | {text}
    sections = [rows[start:end] for start, end in pairwise([*starts, len(rows)])]
    data_row_counts = Counter(
        bisect(starts, row) - 1 for row in rows.sample_row_indices() if schema.is_data(rows.get_cells(row))
    )
    if not data_row_counts:
        raise NoTableError("it has no rows of numbers, only text")
    table_indices = [
        index
        for index, section in enumerate(sections)
        if index in data_row_counts or _has_numbers(section[:10])
    ]
    longest_index = max(data_row_counts, key=lambda index: (data_row_counts[index], len(sections[index])))
    return sections[longest_index], len(table_indices)


def _has_numbers(rows: TextGrid) -> bool:
    return any(sum(classify_cell(cell) in VALUE_KINDS for cell in cells) > 1 for cells in rows.sample_rows())
