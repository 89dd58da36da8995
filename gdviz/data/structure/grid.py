"""Rows of delimited text, stored as UTF-8 bytes and split into cells on demand."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gdviz.data.structure import limits
from gdviz.utils.arrays import Ints
from gdviz.utils.errors import InputError
from gdviz.utils.progress import map_parallel, report_progress

Bytes = NDArray[np.uint8]

BLOCK_BYTES = 1 << 20  # maximum per call, so that other threads can run
_LF, _CR, _QUOTE = b'\n\r"'
_AMBIGUOUS_DECIMAL_PATTERN = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_QUOTED_CELL_REGEX = r' *+"((?:[^"]++|"")*+)" *+'


@dataclass(frozen=True, eq=False)
class TextGrid:
    """Rows of delimited text, as byte ranges in a shared UTF-8 buffer."""

    data: Bytes
    starts: Ints
    ends: Ints  # exclusive offsets, after the line terminator
    lines: range | Ints  # 1-based line number of each row
    separator: str = "\t"
    is_space_delimited: bool = False  # the file's spaces were converted to tabs

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Ints | NDArray[np.bool_]) -> Self:
        lines = self.lines[rows] if isinstance(rows, slice) else self.get_line_numbers()[rows]
        return replace(self, starts=self.starts[rows], ends=self.ends[rows], lines=lines)

    def get_line_numbers(self) -> Ints:
        """Return `lines` as an array."""
        return np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else self.lines

    def get_text(self, row: int) -> str:
        """Return the decoded text of `row`, without its line terminator."""
        return str(self.data[self.starts[row] : self.ends[row]].data, "utf-8", "replace").rstrip("\r\n")

    def iter_texts(self) -> Iterator[str]:
        """Yield the decoded text of each row, without its line terminator."""
        view = self.data.data
        for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True):
            yield str(view[start:end], "utf-8", "replace").rstrip("\r\n")

    def get_cells(self, row: int) -> list[str]:
        """Return the cells of `row`."""
        return self.split_cells(self.get_text(row))

    def split_cells(self, text: str) -> list[str]:
        """Split `text` at `separator` into stripped, unquoted cells."""
        if '"' not in text:
            return [cell.strip() for cell in text.split(self.separator)]
        cells = _compile_cell_pattern(self.separator).findall(text + self.separator)
        return [
            (unquoted_text or quoted_text.replace('""', '"')).strip() for quoted_text, unquoted_text in cells
        ]

    def has_row_at(self, offset: int) -> bool:
        """Return whether a row starts at the byte `offset`."""
        return offset in self.starts[self.starts.searchsorted(offset) :][:1]

    def has_line_end(self, row: int) -> bool:
        """Return whether `row` ends with a line feed."""
        return bool(self.data[self.ends[row] - 1] == _LF)

    def is_after_gap(self, row: int) -> bool:
        """Return whether lines were omitted directly above `row`."""
        return row > 0 and bool(self.starts[row] != self.ends[row - 1])

    def join_rows(self, header: bytes) -> bytes:
        """Return `header` followed by the bytes of all rows."""
        breaks = np.flatnonzero(self.starts[1:] != self.ends[:-1])
        starts, ends = self.starts[np.r_[0, breaks + 1]].tolist(), self.ends[np.r_[breaks, -1]].tolist()
        view = self.data.data
        return b"".join([header, *(view[start:end] for start, end in zip(starts, ends, strict=True))])

    def split_spans(self, size: int) -> list[slice]:
        """Return slices of consecutive rows, of about `size` bytes each."""
        byte_offsets = np.arange(self.starts[0], self.ends[-1], size)
        start_rows = sorted({*np.searchsorted(self.starts, byte_offsets).tolist(), len(self)})
        return list(map(slice, start_rows, start_rows[1:], strict=False))

    def sample_row_indices(self) -> list[int]:
        """Return the indices of a representative sample: all rows of a small grid, fewer of a wide one."""
        if not len(self):
            return []
        sample_size = int(np.clip(40_000 * len(self) // (self.ends[-1] - self.starts[0]), 12, 120))
        if len(self) <= sample_size:
            return list(range(len(self)))
        # Golden-ratio spacing does not alias with any period in the rows.
        return sorted({len(self) - 1, *(int(k * 0.6180339887 % 1 * len(self)) for k in range(sample_size))})

    def sample_rows(self) -> list[list[str]]:
        """Return the cells of the rows at `sample_row_indices`."""
        return [self.get_cells(row) for row in self.sample_row_indices()]

    def find_rows_starting_with(self, characters: str, depth: int = 1) -> Ints:
        """Return the rows whose first `depth` bytes are all in `characters`, which must exclude digits."""
        byte_mask = np.isin(np.arange(256), list(characters.encode()))
        rows, first_bytes = self._nonnumeric_rows
        rows = rows[byte_mask[first_bytes]]
        for offset in range(1, depth):
            rows = rows[byte_mask[self.data[np.minimum(self.starts[rows] + offset, self.ends[rows] - 1)]]]
        return rows

    @cached_property
    def _nonnumeric_rows(self) -> tuple[Ints, Bytes]:
        """The rows that do not start like a number, and their first bytes; few in a large numeric table."""
        first_bytes = self.data.take(self.starts)
        second_bytes = self.data[1:].take(self.starts, mode="clip") if len(self.data) > 1 else first_bytes
        digit = np.where(first_bytes == ord("-"), second_bytes, first_bytes) - np.uint8(ord("0"))
        rows = np.flatnonzero(digit > 9)
        return rows, first_bytes[rows]


def format_cell(value: object) -> str:
    """Return a typed `value` as the text of a cell, for `encode_rows`."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return (
            text + "0" if _AMBIGUOUS_DECIMAL_PATTERN.fullmatch(text) else text
        )  # keep a stored number unambiguous
    text = " ".join(str(getattr(value, "value", value)).replace("\0", "").split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def encode_rows(rows: Iterable[Iterable[str]]) -> bytearray:
    """Encode `rows` as tab-separated UTF-8 lines."""
    text = bytearray()
    for row in rows:
        text += ("\t".join(row) + "\n").encode()
    return text


def build_grid(text: bytearray) -> TextGrid:
    """Return a grid with one row per line of `text`."""
    return split_lines(np.frombuffer(text, np.uint8))[0]


def split_lines(data: Bytes) -> tuple[TextGrid, Ints]:
    """Return a grid with one row per line of `data`, and the rows with an odd number of quotes.

    Modifies `data` in place: lone carriage returns become line feeds, and NUL bytes become spaces.
    """
    bounds, odd_row_blocks, carriage_returns, line_count, quote_count = [np.zeros(1, np.int64)], [], [], 0, 0
    starts = range(0, len(data), BLOCK_BYTES)
    scans = map_parallel(partial(_scan_block, data), starts)
    for start, (ends, lone_returns, quote_offsets) in zip(starts, scans, strict=True):
        carriage_returns.append(lone_returns)
        if len(quote_offsets) or quote_count % 2:
            odd_mask = np.diff(quote_count + np.searchsorted(quote_offsets, ends), prepend=0) & 1
            odd_row_blocks.append(line_count + np.flatnonzero(odd_mask))
            quote_count = (
                int(np.count_nonzero(quote_offsets >= ends[-1]))
                if len(ends)
                else quote_count + len(quote_offsets)
            )
        line_count += len(ends)
        limits.check_limit(line_count, limits.MAX_LINES, "lines")
        stop = min(start + BLOCK_BYTES, len(data))
        edge_lengths = (ends[0] - bounds[-1][-1], stop - ends[-1]) if len(ends) else (stop - bounds[-1][-1],)
        max_length = max(*edge_lengths, np.diff(ends).max(initial=0))
        limits.check_limit(max_length, limits.MAX_ROW_BYTES, "bytes in one line")
        if len(ends):
            bounds.append(ends)
    # Only after all scans, since a block's scan reads into the next block.
    for lone_returns in carriage_returns:
        data[lone_returns] = _LF
    if len(data) and data[-1] != _LF:
        bounds.append(np.array([len(data)]))
        odd_row_blocks.append(np.full(quote_count % 2, line_count))
    edges = np.concatenate(bounds)
    grid = TextGrid(data, edges[:-1], edges[1:], range(1, len(edges)))
    return grid, np.concatenate([np.empty(0, np.int64), *odd_row_blocks])


def _scan_block(data: Bytes, start: int) -> tuple[Ints, Ints, Ints]:
    """Return the offsets of the line ends, lone carriage returns and quotes in the block at `start`."""
    block = data[start : start + BLOCK_BYTES]
    is_end = block == _LF
    carriage_returns = quotes = np.empty(0, np.int64)
    text = block.tobytes()
    if b"\0" in text:
        block[block == 0] = ord(" ")
    if b"\r" in text:
        carriage_returns = np.flatnonzero(block == _CR)
        carriage_returns = carriage_returns[data.take(start + carriage_returns + 1, mode="clip") != _LF]
        is_end[carriage_returns] = True
    if b'"' in text:
        quotes = np.flatnonzero(block == _QUOTE)
    ends = np.flatnonzero(is_end)
    ends += start + 1
    return ends, carriage_returns + start, quotes + start


def has_stray_quote(text: bytes, separator: str) -> bool:
    """Return whether a quote in `text` neither opens nor closes a cell, nor is doubled inside one."""
    if b'"' not in text:
        return False
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    adjacent_bytes = data.take(np.r_[quotes[::2] - 1, quotes[1::2] + 1], mode="clip")
    return bool(len(quotes) % 2 or adjacent_bytes.tobytes().translate(None, f'{separator}"\r\n'.encode()))


def join_quoted_lines(grid: TextGrid, odd_rows: Ints) -> TextGrid:
    """Merge the lines spanned by a quoted cell into one row. A stray quote is a literal character."""
    if not len(odd_rows):
        return grid
    separator = re.escape(grid.separator)
    cell = rf'(?:{_QUOTED_CELL_REGEX}|(?! *")[^{separator}\n]*+)'
    row_pattern = re.compile(rf"{cell}(?:{separator}{cell})*+\r?(?:\n|\Z)".encode())
    keep_mask, ends, view = np.ones(len(grid), bool), grid.ends.copy(), grid.data.data
    for row in odd_rows:
        report_progress(row / len(grid))
        start = int(grid.starts[row])
        if not keep_mask[row] or bytes(view[start : start + 2]) == b"# ":
            continue
        if match := row_pattern.match(view, start, start + limits.MAX_ROW_BYTES):
            last_row = grid.ends.searchsorted(match.end())
            keep_mask[row + 1 : last_row + 1], ends[row] = False, grid.ends[last_row]
        elif row == len(grid) - 1 and view[-1] not in (_LF, _QUOTE):
            raise InputError(f"it is truncated: the quote opened on line {row + 1} is never closed")
    return replace(grid, ends=ends)[keep_mask]


@cache
def _compile_cell_pattern(separator: str) -> re.Pattern[str]:
    separator = re.escape(separator)
    return re.compile(rf"(?:{_QUOTED_CELL_REGEX}|([^{separator}]*+)){separator}")
