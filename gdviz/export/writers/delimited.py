"""CSV output that round-trips exactly and is escaped against spreadsheet formula injection."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from gdviz.data.cells.cell_parser import CellKind, classify_cell
from gdviz.data.dataset import Dataset, XColumn
from gdviz.utils import atomic
from gdviz.utils.arrays import Floats
from gdviz.utils.progress import report_progress

BLOCK_CELLS = 20_000  # cells written between cancellation checks
MIN_DAY, MAX_DAY = -354_285, 2_932_896  # days since 1970; the range of four-digit years


def write_points(dataset: Dataset, path: Path) -> None:
    """Write the x and y columns of `dataset` to `path` as CSV that gdviz reads back exactly."""
    columns = dataset.x_columns
    ends = np.cumsum([len(x_column.feature_names) for x_column in columns])
    features = np.split(dataset.features, ends[:-1], axis=1)
    formatters = [
        _make_column_formatter(column, values) for column, values in zip(columns, features, strict=True)
    ]
    labels = [*(dataset.classes or ()), *(label for column in columns for label in column.labels)]
    format_y = _make_label_formatter(dataset.classes) if dataset.classes else _format_numbers
    block_size = max(BLOCK_CELLS // (len(columns) + 1), 1)
    with atomic.open_atomic(path) as file:
        names = *(x_column.name for x_column in columns), dataset.y_name
        file.write(encode_header([_escape_column_name(name) for name in names], labels))
        for start in range(0, len(dataset), block_size):
            report_progress(start / len(dataset))
            rows = slice(start, start + block_size)
            cells = [
                format_cells(values[rows]) for format_cells, values in zip(formatters, features, strict=True)
            ]
            file.write(_encode_lines(zip(*cells, format_y(dataset.y[rows]), strict=True)))
        report_progress(1)


def _make_column_formatter(column: XColumn, features: Floats) -> Callable[[Floats], list[str]]:
    """Return a function that formats rows of the `features` of `column` as CSV cells."""
    if column.labels:
        format_cells = _make_label_formatter(column.labels)
        return lambda rows: format_cells(rows @ np.arange(1, len(column.labels)))
    if column.is_date and np.all((features >= MIN_DAY) & (features <= MAX_DAY)):
        unit = _choose_time_unit(features)
        return lambda rows: _format_dates(rows[:, 0], unit)
    return lambda rows: _format_numbers(rows[:, 0])


def _make_label_formatter(labels: Sequence[str]) -> Callable[[Floats], list[str]]:
    cells = [_format_text_cell(label) for label in labels]
    return lambda codes: [cells[int(code)] for code in codes]


def encode_header(names: list[str], other_text: Sequence[str] = ()) -> bytes:
    """Return the CSV header line of `names`, with a byte-order mark if they or `other_text` are not ASCII.

    Without the mark, Excel misdecodes non-ASCII text.
    """
    bom = "" if "".join([*names, *other_text]).isascii() else "\ufeff"
    return bom.encode() + _encode_lines([[_format_text_cell(name) for name in names]])


def _encode_lines(rows: Iterable[Sequence[str]]) -> bytes:
    return "".join([",".join(row) + "\n" for row in rows]).encode(errors="replace")


def encode_number_rows(rows: Floats, row_format: str) -> bytes:
    """Encode `rows` as lines of text, leaving non-finite cells empty.

    `row_format` has one % specifier per column; %r preserves full precision.
    """
    text = (f"{row_format}\n" * len(rows)) % tuple(rows.ravel().tolist())
    return (text if np.isfinite(rows).all() else re.sub("nan|-?inf", "", text)).encode()


def _format_numbers(values: Floats) -> list[str]:
    return list(map(repr, values.tolist()))


def _choose_time_unit(x: Floats) -> str:
    """Return the coarsest datetime64 unit that represents the day numbers `x` exactly."""
    days = np.floor(x)
    for unit, ticks_per_day in (("D", 1), ("s", 86_400), ("ms", 86_400_000)):
        if np.array_equal(days + np.round((x - days) * ticks_per_day) / ticks_per_day, x):
            return unit
    return "ns"


def _format_dates(x: Floats, unit: str) -> list[str]:
    days = np.floor(x)
    dates = np.datetime_as_string(days.astype(np.int64).astype("datetime64[D]")).tolist()
    if unit == "D":
        return list(dates)
    ticks_per_day = np.timedelta64(1, "D").astype(f"timedelta64[{unit}]").astype(np.int64)
    ticks = np.minimum(np.round((x - days) * ticks_per_day).astype(np.int64), ticks_per_day - 1)
    times = np.datetime_as_string(ticks.astype(f"datetime64[{unit}]")).tolist()
    return [f"{date} {time.partition('T')[2]}" for date, time in zip(dates, times, strict=True)]


def _escape_column_name(name: str) -> str:
    """Return `name`, prefixed with "column" if it would otherwise be read back as a data value."""
    return name if classify_cell(name.strip()) is CellKind.TEXT else f"column {name}".strip()


def escape_formula(text: str) -> str:
    """Return `text` with whitespace collapsed and, if it resembles a formula, a leading apostrophe.

    Spreadsheets treat a cell that starts with an apostrophe as text.
    """
    text = " ".join(text.split())
    is_formula = text.startswith(("=", "+", "-", "@")) and len(text) > 1 and not _is_plain_number(text)
    return ("'" if is_formula else "") + text


def _is_plain_number(text: str) -> bool:
    return text[1:].replace(".", "", 1).isdecimal()


def _format_text_cell(text: str) -> str:
    """Return `text` as a CSV cell. Semicolons are quoted too, since some spreadsheets split on them."""
    text = escape_formula(text)
    return '"{}"'.format(text.replace('"', '""')) if re.search('[,;"]|^$', text) else text
