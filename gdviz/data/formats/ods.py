"""Properties of an OpenDocument spreadsheet that calamine omits, or reports only after loading."""

import re
from collections.abc import Iterable

from gdviz.data.structure import limits
from gdviz.utils.progress import report_progress

# Maps a column to the rows formatted as percentages (0.45 as 45%); both 1-based.
PercentageCells = dict[int, set[int]]

_TAG_PATTERN = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^>]*)>")
_REPEAT_PATTERN = re.compile(rb'-repeated="(\d{1,18})"')


def scan_sheets(content: Iterable[bytes]) -> list[PercentageCells]:
    """Return the percentage cells of each sheet in the XML blocks `content`.

    Raises InputError if the sheets are too large, since calamine loads them all at once.
    """
    sheets: list[PercentageCells] = [{}]
    rows, column, max_width, previous_area, area = range(1), 1, 0, 0, 0
    for block in content:
        report_progress(0)
        for tag, attributes in _TAG_PATTERN.findall(block):
            repeat_count = int(repeat_match[1]) if (repeat_match := _REPEAT_PATTERN.search(attributes)) else 1
            if tag == b"table":
                sheets.append({})
                rows, max_width, previous_area, area = range(1), 0, previous_area + area, 0
            elif tag == b"table-row":
                rows, column = range(rows.stop, rows.stop + repeat_count), 1
            else:
                column += repeat_count
                if b"value-type=" in attributes:
                    max_width = max(max_width, column - 1)
                    area = (rows.stop - 1) * max_width
                    limits.check_limit(
                        previous_area + area, limits.MAX_ODS_CELLS, "cells in the span of its sheets"
                    )
                if b'value-type="percentage"' in attributes:
                    for column_number in range(column - repeat_count, column):
                        sheets[-1].setdefault(column_number, set()).update(rows)
    return sheets[1:]
