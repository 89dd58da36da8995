"""Decoding of a text file's bytes into a grid of cells."""

import codecs
import locale
import re
from collections import Counter
from dataclasses import replace

import chardet
import clevercsv
import numpy as np

from gdviz.data.cells.cell_parser import is_missing
from gdviz.data.formats.fixed_width import convert_spaces_to_tabs, has_padding_tabs
from gdviz.data.structure.grid import BLOCK_BYTES, Bytes, TextGrid, join_quoted_lines, split_lines
from gdviz.data.structure.preamble import MAX_SETTINGS_ROWS, find_settings_end
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress, scale_progress

_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_DECLARED_SEPARATOR_PATTERN = re.compile(r'"?sep=([,;|:\t])"?[,;]*', re.IGNORECASE)
_SEPARATOR_PATTERN = re.compile(r"[,;|\s]+")
_DECIMAL_COMMA_PATTERN = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
# A name with an optional unit, as opposed to a title.
_SINGLE_NAME_PATTERN = re.compile(r"\w+(( ?/ ?| in )\S+| ?[(\[].*[)\]])?")
_COMMA_NUMBER_REGEX = r"[-+]?[\d.]*\d(?:,\d+)+(?:\.\d+)?(?:[eE][-+]?\d+)?"


def detect_encoding(data: bytes) -> str:
    """Return the codec name of `data`; raise InputError if it is binary."""
    # A header is too short to distinguish code pages, so only the system's is a candidate.
    system_encoding = codecs.lookup(locale.getencoding()).name
    legacy_encoding = "cp1252" if system_encoding in ("utf-8", "ascii") else system_encoding
    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=(*_UNICODE_ENCODINGS, legacy_encoding),
        no_match_encoding=legacy_encoding,
    )["encoding"]
    if encoding is None:
        raise InputError("it is a binary file, not a table")
    return codecs.lookup(encoding).name


def to_utf8(data: bytes, encoding: str) -> Bytes:
    """Return `data`, decoded with `encoding`, as writable UTF-8 bytes without a byte order mark."""
    if encoding in ("utf-8", "utf-8-sig", "ascii"):
        return np.frombuffer(data.removeprefix(codecs.BOM_UTF8), np.uint8).copy()
    decoder, utf8_bytes = codecs.getincrementaldecoder(encoding)("replace"), bytearray()
    for start in range(0, len(data), BLOCK_BYTES):
        report_progress(start / len(data))
        try:
            text = decoder.decode(data[start : start + BLOCK_BYTES])
        except UnicodeError as error:
            raise InputError(f"it is not in {encoding}: {error}", "encoding") from error
        utf8_bytes += text.removeprefix("\ufeff").encode(errors="replace")
    if decoder.getstate()[0]:
        raise InputError("it is truncated in the middle of a character")
    return np.frombuffer(utf8_bytes, np.uint8)


def build_text_grid(data: Bytes, decimal_commas: bool = False) -> TextGrid:
    """Return the grid of the UTF-8 text `data`, detecting its separator."""
    with scale_progress(0, 0.4):
        grid, odd_rows = split_lines(data)
    if not len(grid):
        return grid
    separator_match = _DECLARED_SEPARATOR_PATTERN.fullmatch(grid.get_text(0))
    table_lines = grid[_find_first_table_line(grid) :]
    lines = [table_lines.get_text(row) for row in table_lines.sample_row_indices()]
    separator = separator_match[1] if separator_match else _detect_separator(lines)
    if separator == "," and not separator_match and _is_single_column(grid, decimal_commas):
        separator = "\t"
    with scale_progress(0.4, 1):
        if separator == " " or (separator == "\t" and has_padding_tabs(lines)):
            return convert_spaces_to_tabs(grid, lines)
        return join_quoted_lines(replace(grid, separator=separator), odd_rows)


def _find_first_table_line(lines: TextGrid) -> int:
    """Return the index of the first of `lines` after any settings block.

    Settings may outnumber the table's rows, and have a different separator or word count.
    """
    head = lines[:MAX_SETTINGS_ROWS]
    nonblank_lines = head[head.ends - head.starts > len("\r\n")]
    end = find_settings_end(nonblank_lines, lambda line: _SEPARATOR_PATTERN.split(line.strip()))
    return int(lines.starts.searchsorted(nonblank_lines.starts[end])) if end else 0


def _is_single_column(lines: TextGrid, decimal_commas: bool) -> bool:
    """Return whether `lines` such as 1,5 each hold one number with a decimal comma.

    Two columns would have two names, and no value such as 05.
    """
    texts = [text for line in lines[:MAX_SETTINGS_ROWS].iter_texts() if (text := line.strip())]
    start = next((index for index, text in enumerate(texts) if "," in text), len(texts))
    while start and _DECIMAL_COMMA_PATTERN.fullmatch(texts[start - 1]):
        start -= 1
    name, rows = "".join(texts[:start][-1:]), texts[start:]
    if not rows or not all(_DECIMAL_COMMA_PATTERN.fullmatch(row) or is_missing(row) for row in rows):
        return False
    if decimal_commas or _SINGLE_NAME_PATTERN.fullmatch(name):
        return True
    return any(re.search(r",0\d", row) for row in rows) and not all(re.match(r"\d{4},", row) for row in rows)


def _detect_separator(lines: list[str]) -> str:
    """Return the separator of `lines`.

    Titles and notes would mislead the detector, so it receives only the most common masked lines.
    """
    masked_lines = Counter(_mask_line(line[:300]) for line in lines if not line.startswith("# "))
    weights = {line: count * (line.count("0") + 0.1) for line, count in masked_lines.items() if len(line) > 2}
    common_lines = sorted(weights, key=weights.__getitem__, reverse=True)[:5]
    sample = [line for line in common_lines if 3 * weights[line] >= weights[common_lines[0]]]
    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=list(",;\t| "), method="consistency")
    if dialect is None:
        raise InputError(
            "its delimiter cannot be detected: separate the columns with commas, semicolons or tabs"
        )
    return str(dialect.delimiter or "\t")


def _mask_line(line: str) -> str:
    """Return `line` with 0 for each number, keeping only spaces and commas that could be separators.

    Words become a~, which the detector scores as an unknown type, so it favors the separator that isolates
    numbers.
    """
    line = re.sub(r'"[^"]*"', lambda cell: "0" if re.match(r"\W*\d", cell[0]) else "a", line).strip(" ")
    masked_line, comma_number_count = re.subn(rf"(?<!\S){_COMMA_NUMBER_REGEX}(?!\S)", "0", line)
    is_space_delimited = not re.search(r"[,;|]", masked_line) and (
        comma_number_count != 1 or re.fullmatch(r"[-\d.\s]*", masked_line)
    )
    if is_space_delimited and ("\t" not in line or re.search(r"\d  +-?\d", line)):
        line = " ".join((masked_line if " " in masked_line else line).split())
    else:
        line = line.replace(" ", "")
    line = re.sub(r"[^,;|\t ]+", lambda cell: "0" if re.match(r"\W*\d", cell[0]) else "a~", line)
    return re.sub(r"(?<![^;|\t])0,0(?![^;|\t])", "0", line) if line != "0,0" else line
