"""The totals and notes below a table, and the subtotals within it."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gdviz.data.cells.cell_parser import CellKind, classify_cell, parse_number
from gdviz.data.structure.column_types import RowSchema
from gdviz.data.structure.grid import TextGrid
from gdviz.utils.progress import report_progress

MAX_FOOTER_ROWS = 1000
SUM_TOLERANCE = 0.005  # relative: the terms and the sum may each be rounded for display
_SUBTOTAL_PATTERN = re.compile(r"(?P<group>.* )?(sub-?)?total:?", re.IGNORECASE)
_TOTAL_PATTERN = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|sum|summe|gesamt|insgesamt|average|avg|mean|median"
    r"|mittelwert|moyenne)( ?\(.*\))?[ .:]*",
    re.IGNORECASE,
)
# These may also be the label of a last data row, e.g. Max.
_STATISTIC_PATTERN = re.compile(
    r"(min(imum)?|max(imum)?|count|all|overall|stde?v?|st\.? ?dev|sd|var(iance)?"
    r"|totals?|sum|mean|average)\b.*",
    re.IGNORECASE,
)


def find_footer_start(rows: TextGrid, schema: RowSchema) -> int:
    """Return the index in `rows` at which the notes and totals below the table begin."""
    end = len(rows)
    for row in range(len(rows) - 1, max(0, len(rows) - MAX_FOOTER_ROWS), -1):
        cells = rows.get_cells(row)
        label_index, label = next(
            (
                (label_index, cell)
                for label_index, cell in enumerate(cells)
                if classify_cell(cell) is CellKind.TEXT
            ),
            (0, ""),
        )
        if _TOTAL_PATTERN.fullmatch(label):
            # A label that also occurs above is a category, as in Male, Female, Total.
            previous_labels = (
                rows.get_cells(previous_row)[label_index : label_index + 1]
                for previous_row in range(max(0, row - 50), row)
            )
            if [label] in previous_labels:
                break
            end = row
        elif _STATISTIC_PATTERN.fullmatch(label) or not schema.is_data(cells):
            is_statistic = bool(_STATISTIC_PATTERN.fullmatch(label))
            is_misplaced = bool(label) and label_index in schema.value_columns
            evidence_count = (
                is_statistic + is_misplaced + (rows.is_after_gap(row) and not rows.is_after_gap(1))
            )
            if evidence_count > 1 or (schema.is_note(cells) and (end == row + 1 or rows.is_after_gap(row))):
                end = row
        else:
            break
    return end


def find_subtotals(body: TextGrid, footer: TextGrid, schema: RowSchema) -> NDArray[np.bool_]:
    """Return a mask of the subtotal rows of `body`. There are none unless `footer` has a total.

    A label such as "East Total" may be a product name, so its row must also be the sum of an adjacent group.
    """
    is_subtotal = np.zeros(len(body), bool)
    if not (labels := _find_total_labels(body) if _find_total_labels(footer) else {}):
        return is_subtotal
    bounds = pairwise([-1, *labels, len(body)])
    sums = [_sum_values(body[start + 1 : end], schema) for start, end in bounds]
    for (row, label), adjacent_sums in zip(labels.items(), pairwise(sums), strict=True):
        values = _sum_values(body[row : row + 1], schema)
        is_sum = np.isclose(adjacent_sums, values, rtol=SUM_TOLERANCE, atol=0) & (values != 0)
        is_subtotal[row] = not label["group"] or is_sum.any()
    return is_subtotal


def _find_total_labels(rows: TextGrid) -> dict[int, re.Match[str]]:
    labels = {}
    for row, text in enumerate(rows.iter_texts()):
        report_progress(row / len(rows))
        cells = rows.split_cells(text) if "total" in text.lower() else []
        if match := next(filter(None, map(_SUBTOTAL_PATTERN.fullmatch, cells)), None):
            labels[row] = match
    return labels


def _sum_values(rows: TextGrid, schema: RowSchema) -> NDArray[np.float64]:
    """Return the sum of each value column under each decimal mark, with shape (columns, 2)."""
    sums = np.zeros((len(schema.value_columns), 2))
    for text in rows.iter_texts():
        report_progress()
        cells = rows.split_cells(text) + [""] * schema.width
        values = np.array([parse_number(cells[index]) for index in schema.value_columns])
        sums += np.where(np.abs(values) < 1e290, values, 0)  # exclude NaN and values that could overflow
    return sums
