"""Parsing of whole columns: with pandas for simple formats, otherwise cell by cell."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np

from gdviz.data.cells.cell_parser import CellKind, is_missing
from gdviz.data.structure.grid import BLOCK_BYTES, TextGrid, has_stray_quote
from gdviz.data.structure.headers import Column
from gdviz.data.structure.table_structure import TableStructure
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.progress import map_parallel, report_progress

_Cells = Floats | list[str]  # one column of a block: values if pandas parsed it, else text
_MIN_PANDAS_CELLS = 20_000  # fewer cells do not justify importing pandas
# pandas' setup per column and block costs as much as 1,000 cells, so wide tables get larger blocks.
_BYTES_PER_COLUMN = 16_000
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?", re.ASCII)
_ISO_FIELDS = slice(4), slice(5, 7), slice(8, 10), slice(11, 13), slice(14, 16), slice(17, 19), slice(20, 26)
_SIMPLE_NUMBER_PATTERN = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_DIGIT_MASK_TABLE = np.array(
    [ord("0") if chr(byte) in "0123456789" else byte for byte in range(256)], np.uint8
)


@dataclass(frozen=True)
class ColumnRequest:
    """The options for parsing one column."""

    column: Column
    parse_fn: Callable[[str], Pair]  # returns a cell's value under each of two conventions
    decimal_mark: str | None = None  # None unless known in advance
    use_pandas: bool = False  # whether pandas converts the cells

    @cached_property
    def missing_tokens(self) -> list[str]:
        """The empty string and the missing-value spellings in the column's sample."""
        return ["", *filter(is_missing, set(self.column.sample))]


def is_pandas_parsable(column: Column) -> bool:
    """Return whether the sample of `column` holds only simple numbers or ISO dates, or missing values."""
    pattern = _ISO_DATE_PATTERN if column.kind is CellKind.DATE else _SIMPLE_NUMBER_PATTERN
    return all(pattern.fullmatch(cell) or is_missing(cell) for cell in set(column.sample))


class Interpretations:
    """A column's values under two conventions, which share one array until they differ."""

    def __init__(self, length: int) -> None:
        self.primary: Floats = np.empty(length)
        self.alternate = self.primary
        self.has_percent_sign = np.zeros(length, bool)

    def set_rows(self, rows: slice, primary: Floats, alternate: Floats) -> None:
        """Store the `primary` and `alternate` values of `rows`."""
        if (
            self.alternate is self.primary
            and alternate is not primary
            and not np.array_equal(primary, alternate, True)
        ):
            self.alternate = self.primary.copy()
        self.primary[rows] = primary
        if self.alternate is not self.primary:
            self.alternate[rows] = alternate

    def find_required_conventions(self) -> set[int]:
        """Return the conventions (0 primary, 1 alternate) that are the only valid one for some cell."""
        if self.primary is self.alternate:
            return set()
        primary_missing, alternate_missing = np.isnan(self.primary), np.isnan(self.alternate)
        exclusive_masks = alternate_missing & ~primary_missing, primary_missing & ~alternate_missing
        return {convention for convention, mask in enumerate(exclusive_masks) if mask.any()}


def read_columns(structure: TableStructure, requests: list[ColumnRequest]) -> list[Interpretations]:
    """Parse the columns in `requests` from `structure`, reading blocks of rows in parallel."""
    rows = structure.rows
    interpretations = [Interpretations(len(rows)) for _ in requests]
    if not requests:
        return interpretations
    spans = rows.split_spans(_get_block_bytes(requests))
    read_block = partial(_read_block, structure, requests)
    for span, block in zip(spans, map_parallel(read_block, spans), strict=True):
        for request, cells, target in zip(requests, block, interpretations, strict=True):
            if isinstance(cells, list):
                report_progress()
                parsed_cells = {cell: request.parse_fn(cell.strip()) for cell in dict.fromkeys(cells)}
                pairs = np.fromiter(chain.from_iterable(map(parsed_cells.__getitem__, cells)), float)
                target.set_rows(span, pairs[::2], pairs[1::2])
                if "%" in "".join(parsed_cells):
                    target.has_percent_sign[span] = ["%" in cell for cell in cells]
            else:
                target.set_rows(span, cells, cells)
    for index, request in enumerate(requests):
        if (
            request.use_pandas
            and request.decimal_mark
            and interpretations[index].find_required_conventions() - {".,".index(request.decimal_mark)}
        ):
            # A later cell uses the other decimal mark, so the cells that pandas converted are ambiguous too.
            (interpretations[index],) = read_columns(structure, [replace(request, use_pandas=False)])
    return interpretations


def _get_block_bytes(requests: list[ColumnRequest]) -> int:
    """Return the block size in bytes; it is smaller for cell-by-cell parsing, to let other threads run."""
    pandas_count = sum(request.use_pandas for request in requests)
    min_bytes = BLOCK_BYTES * 3 // 2 if pandas_count == len(requests) else BLOCK_BYTES // 4
    return max(min_bytes, pandas_count * _BYTES_PER_COLUMN)


def _read_block(structure: TableStructure, requests: list[ColumnRequest], span: slice) -> list[_Cells]:
    rows, width = structure.rows[span], structure.width
    if len(structure.rows) * len(requests) >= _MIN_PANDAS_CELLS and (
        block := _read_with_pandas(rows, width, requests)
    ):
        return block
    indices = [request.column.index for request in requests]
    columns: list[list[str]] = [[] for _ in requests]
    for cells in map(rows.split_cells, rows.iter_texts()):
        report_progress()
        length = 0 if structure.is_shifted(cells) else len(cells)
        for column, index in zip(columns, indices, strict=True):
            column.append(cells[index] if index < length else "")
    return [*columns]


def _read_with_pandas(rows: TextGrid, width: int, requests: list[ColumnRequest]) -> list[_Cells] | None:
    """Parse `rows` with pandas; return None if it might split a row differently from `rows.split_cells`."""
    decimal_mark = (
        "," if rows.separator != "," and any(request.decimal_mark == "," for request in requests) else "."
    )
    if (frame := _read_dataframe(rows, width, requests, decimal_mark)) is None:
        return None
    block = [
        _validate_cells(frame[str(request.column.index)].to_numpy(), request, decimal_mark)
        for request in requests
    ]
    valid_columns = [cells for cells in block if cells is not None]
    if len(valid_columns) == len(block):
        return valid_columns
    # An unparsable cell sends only its own column to the slow path.
    retry_requests = [
        replace(column_request, use_pandas=cells is not None and column_request.use_pandas)
        for column_request, cells in zip(requests, block, strict=True)
    ]
    return _read_with_pandas(rows, width, retry_requests)


def _read_dataframe(rows: TextGrid, width: int, requests: list[ColumnRequest], decimal_mark: str) -> Any:
    """Return a DataFrame of the requested columns, named by index; None if pandas misreads a row."""
    import pandas as pd

    requests_by_index = {str(request.column.index): request for request in requests}
    dtypes = {
        index: "S32" for index, request in requests_by_index.items() if request.column.kind is CellKind.DATE
    }
    dtypes |= {str(request.column.index): "object" for request in requests if not request.use_pandas}
    # pandas rejects an overlong row only if it reads every column. Otherwise an extra column detects one.
    extra_columns = [str(width)] if len(requests_by_index) < width else []
    text = rows.join_rows(f"{rows.separator.join(map(str, range(width + len(extra_columns))))}\n".encode())
    if has_stray_quote(text, rows.separator) or len(rows.get_cells(0)) > width:
        return None
    try:
        frame = pd.read_csv(
            BytesIO(text),
            sep=rows.separator,
            decimal=decimal_mark,
            usecols=[*requests_by_index, *extra_columns] if extra_columns else None,
            # Even an empty dict costs time per column.
            dtype=dtypes | dict.fromkeys(extra_columns, "S1") or None,
            na_values={
                index: request.missing_tokens
                for index, request in requests_by_index.items()
                if index not in dtypes
            },
            keep_default_na=False,
            skipinitialspace=b" " in text,
            low_memory=False,
            encoding_errors="replace",
        )
    except ValueError, OverflowError:
        return None
    is_overlong = extra_columns and np.asarray(frame[extra_columns[0]], "S1").view(np.uint8).any()
    return None if is_overlong or len(frame) != len(rows) else frame


def _validate_cells(cells: np.ndarray, request: ColumnRequest, decimal_mark: str) -> _Cells | None:
    if not request.use_pandas:
        return list(cells.tolist())
    if request.column.kind is CellKind.DATE:
        return _parse_iso_dates(cells.astype("S32"))
    if cells.dtype.kind == "i" or (cells.dtype.kind == "f" and request.decimal_mark == decimal_mark):
        return cells.astype(float, copy=False)
    return None


def _parse_iso_dates(cells: np.ndarray) -> Floats | None:
    """Return ISO dates as days since 1970-01-01, or None if `cells` are invalid or vary in format.

    Uses arithmetic, because NumPy's conversion crashes on a long array that contains February 30.
    """
    if not _ISO_DATE_PATTERN.fullmatch(cells[0].decode(errors="replace")):
        return None
    characters = cells.view(np.uint8).reshape(len(cells), -1)
    digit_masks = _DIGIT_MASK_TABLE.take(characters)
    if (digit_masks != digit_masks[0]).any():
        return None
    digits = characters - digit_masks  # 0 in the fields that this format lacks
    year, month, day, hour, minute, second, microsecond = (
        reduce(lambda number, digit: 10 * number + digit, digits.T[field], np.int64(0))
        for field in _ISO_FIELDS
    )
    months = 12 * (year - 1970) + month - 1
    month_start, next_month_start = (
        np.stack([months, months + 1]).view("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    )
    days = month_start + day - 1
    is_date = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (days < next_month_start)
    if not np.all(is_date & (hour < 24) & (minute < 60) & (second < 60)):
        return None
    return np.asarray(days + (1_000_000 * (60 * (60 * hour + minute) + second) + microsecond) / 1e6 / 86400)
