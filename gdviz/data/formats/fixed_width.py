"""Parsing of space-delimited columns, where an empty cell or a space in a name would shift later cells."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gdviz.data.cells.cell_parser import VALUE_KINDS, classify_cell, is_comment, is_comment_start
from gdviz.data.structure.grid import TextGrid, build_grid, encode_rows
from gdviz.utils.progress import report_progress

# A time joins its date, and a bracketed unit joins a name but not a number.
_WORD_PATTERN = re.compile(r'"[^"\t]*"|[-+]?[\d.,]+(?= [(\[])|\S+(?: \d\d?:\d\d\S*| [(\[][^\d\s]\S*[)\]])?')
_WIDE_GAP_PATTERN = re.compile(r"\s{2,}|\t")
_SPECIAL_CHARACTER_PATTERN = re.compile(r'[":(\[#]')
_SIMPLE_BYTES = b"\t\r\n" + bytes(
    byte for byte in range(32, 127) if not _SPECIAL_CHARACTER_PATTERN.match(chr(byte))
)


def has_padding_tabs(lines: list[str]) -> bool:
    """Return whether the rows in `lines` have different tab counts but equal word counts."""
    rows = [line for line in lines if "\t" in line or 1 < len(words := line.split()) == _count_values(words)]
    if not any(
        _count_values(cell.split()) > 1 or not cell.strip() for row in rows for cell in row.split("\t")
    ):
        return False  # each tab separates two cells, and no cell holds two values
    return len({row.count("\t") for row in rows}) > 1 and len({len(row.split()) for row in rows}) == 1


def convert_spaces_to_tabs(lines: TextGrid, sample: list[str]) -> TextGrid:
    """Return `lines` as a tab-separated grid, with columns inferred from `sample`."""
    sample = [line.expandtabs() for line in sample]
    value_counts_by_width: Counter[int] = Counter()
    for line in sample:
        words = _WORD_PATTERN.findall(line)
        value_counts_by_width[len(words)] += 0 if line.startswith("#") else _count_values(words)
    width = max(value_counts_by_width, key=lambda count: (value_counts_by_width[count], count))
    rows = [
        line for line in sample if _count_values(_WORD_PATTERN.findall(line)) and not line.startswith("#")
    ]
    boundaries = _find_column_boundaries(rows, width)
    fields = [_WIDE_GAP_PATTERN.split(line.strip()) for line in rows]
    if (
        len(set(map(len, fields))) == 1
        and all(_count_values(cell.split()) < 2 for row in fields for cell in row)
        and len(fields[0]) > 1
    ):
        width, boundaries = len(fields[0]), boundaries if len(boundaries) + 1 == len(fields[0]) else []
    elif boundaries:
        width = len(boundaries) + 1
    patterns = Counter(_get_text_pattern(_WORD_PATTERN.findall(line)) for line in rows)
    common_pattern = max(patterns, key=patterns.__getitem__, default=())
    # Names with spaces, and several trailing aligned text columns, are split at `boundaries` instead.
    full_row_pattern = (
        common_pattern
        if len(common_pattern) <= width and (not boundaries or len(common_pattern) >= width - 1)
        else ()
    )

    text = bytearray()
    for span in lines.split_spans(100_000):
        report_progress(span.start / len(lines))
        block = lines[span]
        text += _convert_simple_lines(block, width) or encode_rows(
            _split_cells(line, width, boundaries, full_row_pattern) for line in block.iter_texts()
        )
    return replace(build_grid(text), is_space_delimited=True)


def _convert_simple_lines(lines: TextGrid, width: int) -> bytes | None:
    """Convert `lines` to tab-separated bytes, vectorized; None unless each has `width` simple words."""
    text = lines.join_rows(b"")
    if not text.endswith(b"\n") or text.translate(None, _SIMPLE_BYTES):
        return None
    data = np.frombuffer(text, np.uint8).copy()
    keep_mask = data > ord(" ")
    word_ends = np.flatnonzero(keep_mask[:-1] & ~keep_mask[1:]) + 1
    if (np.diff(word_ends.searchsorted(lines.ends - lines.starts[0]), prepend=0) != width).any():
        return None
    keep_mask[word_ends], data[word_ends], data[word_ends[width - 1 :: width]] = True, ord("\t"), ord("\n")
    return data[keep_mask].tobytes()


def _count_values(words: list[str]) -> int:
    return sum(classify_cell(word) in VALUE_KINDS for word in words)


def _get_text_pattern(words: list[str]) -> tuple[bool, ...]:
    """Return whether each of `words` is text, omitting trailing text."""
    text_flags = list(map(is_comment, words))
    while text_flags and text_flags[-1]:
        text_flags.pop()
    return tuple(text_flags)


def _find_column_boundaries(lines: list[str], width: int) -> list[float]:
    """Return the centers of the blank gaps between aligned columns, or [] if `lines` are not aligned."""
    rows = [words for line in lines if len(words := list(_WORD_PATTERN.finditer(line))) == width]
    if not any("  " in words[0].string for words in rows):
        return []
    boundaries, max_end = [], None
    for start, end in sorted(word.span() for words in rows for word in words):
        if max_end is not None and start > max_end:
            boundaries.append((max_end + start) / 2)
        max_end = max(end, max_end or 0)
    for words in rows:
        columns = [bisect(boundaries, word.start()) for word in words if _count_values([word[0]])]
        if any(left == right for left, right in pairwise(columns)):
            return []
    return boundaries if len(boundaries) < max(len(_WORD_PATTERN.findall(line)) for line in lines) else []


def _is_row_end(trailing_words: list[str], full_row_pattern: tuple[bool, ...], width: int) -> bool:
    predicate = is_comment_start if len(full_row_pattern) == width else is_comment
    return not trailing_words or predicate(trailing_words[0])


def _split_cells(
    line: str, width: int, boundaries: list[float], full_row_pattern: tuple[bool, ...]
) -> list[str]:
    """Split `line` into cells; `full_row_pattern` marks the text cells of a complete row."""
    if not _SPECIAL_CHARACTER_PATTERN.search(line) and len(words := line.split()) == width:
        return words
    if line.lstrip().startswith("#") and not line.lstrip().startswith("#N/A"):
        names = _WORD_PATTERN.findall(line.lstrip("# "))
        return ["# " + "\t".join(names)]
    words = _WORD_PATTERN.findall(line)
    if len(words) == width or (len(words) == width + 1 and words[0].endswith(":")):  # e.g. "Columns: x y"
        return words[-width:]
    if (
        full_row_pattern
        and tuple(map(is_comment, words[: len(full_row_pattern)])) == full_row_pattern
        and _is_row_end(words[len(full_row_pattern) :], full_row_pattern, width)
    ):
        return [*words[: len(full_row_pattern)], " ".join(words[len(full_row_pattern) :])][: len(words)]
    if len(fields := _WIDE_GAP_PATTERN.split(line.strip())) == width:
        return fields
    if boundaries:
        cells: list[list[str]] = [[] for _ in range(width)]
        for word in _WORD_PATTERN.finditer(line.expandtabs()):
            cells[bisect(boundaries, sum(word.span()) / 2)].append(word[0])
        return [" ".join(cell) for cell in cells]
    # The missing column of a short row is unknown, so the row is kept as one cell.
    return [" ".join(words)] if len(words) < width and _count_values(words) else words
