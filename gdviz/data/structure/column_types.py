"""The type of each column, and the classification of a row as data, header or note."""

from collections import Counter
from collections.abc import Sequence
from operator import is_
from statistics import median_low

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind, classify_cell, is_comment_start, is_missing
from gdviz.data.structure import limits
from gdviz.utils.errors import InputError

MAX_ORDINAL_LEVELS = 8  # with more distinct values, a word among numbers marks a missing measurement


class NoTableError(InputError):
    """The grid holds no table of numbers."""


def infer_column_kind(cells: Sequence[str]) -> CellKind:
    """Return the predominant kind of `cells`."""
    kinds = list(map(classify_cell, cells))
    value_kind = max(VALUE_KINDS, key=kinds.count)
    if kinds.count(value_kind) == len(cells):
        return value_kind
    # A single repeated word among varying numbers denotes a missing value.
    word_counts = Counter(cell for cell, kind in zip(cells, kinds, strict=True) if kind is CellKind.TEXT)
    if (
        value_kind in kinds
        and 2 * kinds.count(value_kind) >= len(word_counts)
        and not _is_ordinal(cells, word_counts)
    ):
        return value_kind
    return CellKind.TEXT if word_counts else CellKind.MISSING


def _is_ordinal(cells: Sequence[str], word_counts: Counter[str]) -> bool:
    """Return whether a word in `cells` is one of a few recurring levels, as in 2, 4, more.

    The word must have at least half the mean frequency of a level, and that mean must be at least 3.
    """
    level_count = len({cell for cell in cells if classify_cell(cell) is not CellKind.MISSING})
    word_count = max(word_counts.values(), default=0)
    return level_count <= MAX_ORDINAL_LEVELS and 3 * level_count <= len(cells) <= 2 * level_count * word_count


def is_shifted(cells: list[str], kinds: list[CellKind]) -> bool:
    """Return whether `cells` extend past the last column, which implies a separator inside a cell.

    No cell of such a row is reliable. The exception is a trailing comment, if no number has moved into a text
    column.
    """
    if len(cells) <= len(kinds) or not cells[len(kinds)]:
        return False
    shifted_flags = (
        classify_cell(cell) in VALUE_KINDS and kind not in VALUE_KINDS
        for cell, kind in zip(cells, kinds, strict=False)
    )
    return not is_comment_start(cells[len(kinds)]) or any(shifted_flags)


class RowSchema:
    """The width and column kinds of a data row, inferred from the most common row shape."""

    def __init__(self, sample: list[list[str]]) -> None:
        rows_with_counts = [(row, sum(classify_cell(cell) in VALUE_KINDS for cell in row)) for row in sample]
        value_counts_by_width: Counter[int] = Counter()
        for row, value_count in rows_with_counts:
            value_counts_by_width[len(row)] += value_count
        if not value_counts_by_width.total():
            raise NoTableError(
                "it has no rows of numbers, only " + ("a header" if len(sample) == 1 else "text")
            )
        self.width = max(value_counts_by_width, key=lambda width: (value_counts_by_width[width], -width))
        limits.check_limit(self.width, limits.MAX_COLUMNS, "columns")
        rows_with_counts = [
            (row, value_count)
            for row, value_count in rows_with_counts
            if len(row) == self.width and value_count
        ]
        # Notes that contain a number may outnumber the rows of a short table.
        rows = [row for row, value_count in rows_with_counts if value_count > 1]
        rows = rows if 4 * len(rows) > len(rows_with_counts) else [row for row, _ in rows_with_counts]
        self.kinds = [infer_column_kind(cells) for cells in zip(*rows, strict=True)]
        self.value_columns = [column for column, kind in enumerate(self.kinds) if kind in VALUE_KINDS]
        self._value_kinds = [self.kinds[column] for column in self.value_columns]
        self._min_name_count = 1 if sum(kind is not CellKind.MISSING for kind in self.kinds) == 1 else 2
        self._median_value_count = median_low(self.count_values(row)[0] for row in rows)

    def count_values(self, row: list[str]) -> tuple[int, int]:
        """Return how many value columns of `row` hold the expected kind, and how many another kind."""
        kinds = [classify_cell(row[index]) for index in self.value_columns if index < len(row)]
        value_count = sum(map(is_, kinds, self._value_kinds, strict=False))
        return value_count, len(kinds) - kinds.count(CellKind.MISSING) - value_count

    def is_data(self, row: list[str]) -> bool:
        """Return whether `row` holds enough values of the expected kinds to be data."""
        value_count, other_count = self.count_values(row)
        return (
            value_count > other_count
            and 2 * value_count > self._median_value_count
            and not is_shifted(row, self.kinds)
        )

    def has_data_shape(self, row: list[str]) -> bool:
        """Return whether `row` has the table's width and is data, or would be but for missing values."""
        has_only_missing = not self.count_values(row)[1] and not self.is_note(row)
        return len(row) == self.width and (self.is_data(row) or has_only_missing)

    def is_header(self, row: list[str]) -> bool:
        """Return whether `row` has no values and enough names to be a header."""
        value_count, other_count = self.count_values(row)
        return (
            not value_count
            and 2 * other_count >= len(self.value_columns)
            and sum(map(bool, row)) >= self._min_name_count
        )

    def is_note(self, row: list[str]) -> bool:
        """Return whether `row` is only text, as opposed to a data row whose values are all missing."""
        value_count, other_count = self.count_values(row)
        nonempty_count = sum(map(bool, row))
        return not value_count and not all(map(is_missing, row)) and (other_count > 0 or nonempty_count == 1)
