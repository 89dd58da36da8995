"""Selection of default columns, based on each column's name and sample."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gdviz.data.cells.cell_parser import VALUE_KINDS, CellKind, classify_cell, to_number
from gdviz.data.cells.labels import MAX_CLASSES, find_labels, is_boolean_labels, normalize_label
from gdviz.data.cells.missing import CONVENTIONAL_MISSING_CODES
from gdviz.data.features import is_low_cardinality
from gdviz.data.structure.headers import Column, format_names
from gdviz.data.structure.table_structure import TableStructure
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

TestMaskFn = Callable[[int], NDArray[np.bool_]]  # maps a row count to a mask of the test rows
ROW_NUMBER = Column("row number", -1, CellKind.NUMBER, (), ())  # the x of a table with no other candidate

_IDENTIFIER_PATTERN = re.compile(
    r"(?i:unnamed: \d+|#|no\.?|nr\.?|index|idx|row|rownames|obs|s\.? ?no\.?|serial.*"
    r"|(.*[ _.])?id)|.*[a-z]I[dD]"
)
_AXIS_NAME_PATTERNS = {
    "x": re.compile(r"x(\W.*)?", re.IGNORECASE),
    "y": re.compile(r"y(\W.*)?|target|label|class|outcome|response", re.IGNORECASE),
}
# A measurement is not an identifier, even with distinct values of equal length.
_MEASUREMENT_PATTERN = re.compile(
    r"area|size|sq\.? ?f|price|cost|height|weight|length|salary|income|distance|speed|pressure"
    r"|date|time|[(\[].+[)\]]",
    re.IGNORECASE,
)
_CLASS_NAME_PATTERN = re.compile(r"label|class|target", re.IGNORECASE)
_CLASS_NUMBER_PATTERN = re.compile(r"-?\d\d?(\.0)?")
_YEAR_RANGE = range(1500, 2201)
_ALPHANUMERIC_CODE_PATTERN = re.compile(
    r"(?=.*\d)[^\W\d].*|\d+[A-Z]\w*"
)  # such as PC 17599 or 12B, but not 5 kg
MAX_NUMBERED_CLASSES = 20  # consecutive integers in a column named label or class; more indicate a quantity
IDENTIFIER, CONSTANT = "an identifier", "a single value"


def find_unusable_columns(
    structure: TableStructure, is_constant: Callable[[Column], bool]
) -> dict[Column, str]:
    """Map each column that cannot be a default to the reason, e.g. identifier, constant or mostly empty."""
    reasons = {}
    is_leading = True  # only leading columns are detected as identifiers from their values alone
    for column in structure.columns:
        reason = get_exclusion_reason(column)
        if is_leading and not _has_axis_name(column) and _has_identifier_values(column, len(structure.rows)):
            reason = reason or IDENTIFIER
        is_leading = is_leading and bool(reason)
        if reason := reason or CONSTANT * (column.kind in VALUE_KINDS and is_constant(column)):
            reasons[column] = reason
    return reasons


def choose_target(
    structure: TableStructure,
    unusable_columns: Collection[Column],
    xs: Sequence[Column],
    needs_labels: bool | None,
) -> Column:
    """Return the default y, excluding `xs`. `needs_labels` is True (classes), False (numbers) or None."""
    if needs_labels:
        return _require_column(
            find_label_column(structure, xs), structure, "with two values, or a few that repeat,"
        )
    candidates = [
        column
        for column in structure.columns
        if column not in xs
        and (column.kind is CellKind.NUMBER or (needs_labels is None and _has_classes(column)))
    ]
    usable_columns = [column for column in candidates if column not in unusable_columns]
    named_columns = [column for column in usable_columns if _AXIS_NAME_PATTERNS["y"].fullmatch(column.name)]
    if needs_labels is False:  # given columns named y and label, regression uses y
        named_columns = [column for column in named_columns if column.name[0] in "yY"] or named_columns
        if len(candidates) == 2 and not xs and not _filter_by_kind(structure, CellKind.DATE):
            usable_columns = candidates  # both are needed, even if one is an identifier or constant
    unnamed_columns = [column for column in usable_columns if not _has_axis_name(column)]
    return _require_column(
        next(reversed(named_columns or unnamed_columns or usable_columns or candidates), None),
        structure,
        "of numbers",
    )


def find_predictor_candidates(
    structure: TableStructure, unusable_columns: Mapping[Column, str], y: Column
) -> list[Column]:
    """Return the candidates for the default x of a regression; the best predictor of `y` is used."""
    value_columns = [column for column in structure.columns if column.kind in VALUE_KINDS and column is not y]
    usable_columns = [column for column in value_columns if column not in unusable_columns]
    named_columns = [column for column in usable_columns if _AXIS_NAME_PATTERNS["x"].fullmatch(column.name)]
    numeric_columns = [column for column in usable_columns if column.kind is CellKind.NUMBER]
    identifiers = [column for column in value_columns if unusable_columns.get(column) == IDENTIFIER]
    return (
        named_columns[:1]
        or numeric_columns
        or usable_columns[:1]
        or identifiers[-1:]
        or value_columns[:1]
        or [ROW_NUMBER]
    )


def compute_training_r2(x: Floats, y: Floats, get_test_mask: TestMaskFn) -> float:
    """Return the R² of the least-squares line through the complete training rows, or -1 if undefined."""
    points = np.stack([x, y]).compress(np.isfinite(x) & np.isfinite(y), axis=1)
    points = points.compress(~get_test_mask(points.shape[1]), axis=1)
    if points.shape[1] < 2 or (points.min(axis=1) == points.max(axis=1)).any():
        return -1.0
    points /= np.abs(points).max(axis=1, keepdims=True)  # so that no square overflows or underflows
    # Round, so that ties do not depend on rounding error.
    return round(float(np.corrcoef(points)[0, 1]) ** 2, 12)


def has_categorical_target(structure: TableStructure) -> bool:
    """Return whether the default y is text: named as a target, or last with only one numeric column."""
    if (label := find_label_column(structure)) is None or label.kind is CellKind.NUMBER:
        return False
    usable_columns = [column for column in structure.columns if not get_exclusion_reason(column)]
    if not (value_columns := [column for column in usable_columns if column.kind in VALUE_KINDS]):
        return True
    named_columns = [
        column for column in (*value_columns, label) if _AXIS_NAME_PATTERNS["y"].fullmatch(column.name)
    ]
    is_text_last = len(value_columns) == 1 and usable_columns[-1] not in value_columns
    return len(usable_columns) > 2 and (named_columns == [label] if named_columns else is_text_last)


def has_numbered_classes(name: str, values: Floats) -> bool:
    """Return whether `values`, under the column name `name`, are class indices such as the digits 0 to 9."""
    if name.casefold() not in ("label", "class"):
        return False
    levels = np.unique(values)
    is_consecutive = levels[0].is_integer() and np.array_equal(levels, levels[0] + np.arange(len(levels)))
    return is_consecutive and is_low_cardinality(len(levels), len(values), MAX_NUMBERED_CLASSES)


def find_label_column(structure: TableStructure, used_columns: Sequence[Column] = ()) -> Column | None:
    """Return the most likely class column outside `used_columns`, or None.

    Prefers a target name, then Boolean labels, then two values; ties go to the last column.
    """

    def get_sort_key(column: Column) -> tuple[bool, ...]:
        labels = find_labels(column.sample)
        is_named = bool(_AXIS_NAME_PATTERNS["y"].fullmatch(column.name))
        return (
            not is_named,
            not is_boolean_labels(_drop_missing_codes(labels)),
            len(labels) != 2,
            column.kind is CellKind.NUMBER,
        )

    candidates = [
        column
        for column in reversed(structure.columns)
        if column not in used_columns and _has_classes(column)
    ]
    return min(candidates, key=get_sort_key, default=None)


def find_features_and_label(structure: TableStructure) -> tuple[list[Column], Column] | None:
    """Return (features, label) if `structure` holds two features and a label besides identifiers."""
    unusable_columns = find_unusable_columns(structure, lambda column: len(set(column.nonmissing_cells)) < 2)
    columns = [column for column in structure.columns if column not in unusable_columns]
    if len(columns) < 3:  # a feature of a small table may have the values 1, 2, 3
        columns = [column for column in structure.columns if not get_exclusion_reason(column)]
    # Between two numeric columns, a column of 0 and 1 is more likely a feature than the label.
    named_columns = [column for column in columns if _CLASS_NAME_PATTERN.fullmatch(column.name)]
    leading_columns = [column for column in columns[:1] if len(find_labels(column.sample)) == 2]
    for label in filter(_is_label, [*named_columns, *columns[-1:], *leading_columns]):
        features = [column for column in columns if column is not label]
        if [column.kind for column in features] == [CellKind.NUMBER] * 2:
            return features, label
    # A single numeric column allows no regression, but may still separate two classes.
    value_columns = [column for column in columns if column.kind in VALUE_KINDS]
    text_column = (
        find_label_column(structure, value_columns) if len(value_columns) == 1 and len(columns) == 2 else None
    )
    if (
        text_column
        and text_column in columns
        and text_column.kind not in VALUE_KINDS
        and len(find_labels(text_column.sample)) == 2
    ):
        return value_columns, text_column
    return None


def find_ambiguous_label_columns(structure: TableStructure) -> list[Column]:
    """Return the columns that may hold labels although their samples show one label or too few repeats."""

    def can_hold_labels(column: Column) -> bool:
        if column.kind is CellKind.NUMBER:
            is_named = bool(_AXIS_NAME_PATTERNS["y"].fullmatch(column.name))
            is_candidate = is_named or column in (structure.columns[0], structure.columns[-1])
            return is_candidate and all(map(_CLASS_NUMBER_PATTERN.fullmatch, column.nonmissing_cells))
        return column.kind is CellKind.TEXT and len(set(column.sample)) <= MAX_CLASSES

    sampled_columns = (column for column in structure.columns if len(column.sample) < len(structure.rows))
    return [column for column in sampled_columns if can_hold_labels(column) and not _has_classes(column)]


def _is_identifier(column: Column) -> bool:
    """Return whether `column` is named like an identifier.

    The index that pandas and R write is unnamed and may be in any order.
    """
    is_index = column.name == "column 1" and all(map(str.isdecimal, column.nonmissing_cells))
    return is_index or bool(_IDENTIFIER_PATTERN.fullmatch(column.name))


def get_exclusion_reason(column: Column) -> str:
    """Return why `all` excludes `column`, based on its sample, or "" if it is included."""
    if _is_mostly_empty(column):
        return "mostly empty"
    cells = column.nonmissing_cells
    # A column named NO may be nitric oxide.
    is_key = len(set(cells)) == len(cells) or column.name.lower().endswith("id")
    if is_key and _is_identifier(column) and all(map(str.isdecimal, cells)):
        return IDENTIFIER
    if column.kind is CellKind.NUMBER and _has_alphanumeric_codes(column):
        return "alphanumeric codes"
    if column.kind not in VALUE_KINDS and not _has_classes(column):
        return "text with many values" if len(find_labels(column.sample)) > 1 else CONSTANT
    return ""


def _require_column(column: Column | None, structure: TableStructure, description: str) -> Column:
    if column is None:
        names = format_names([candidate.name for candidate in structure.columns])
        raise InputError(f"There is no column {description} to use as y. The columns are {names}.", "y")
    return column


def _filter_by_kind(structure: TableStructure, kind: CellKind) -> list[Column]:
    return [column for column in structure.columns if column.kind is kind]


def _is_mostly_empty(column: Column) -> bool:
    if 2 * len(column.nonmissing_cells) >= len(column.sample):
        return False
    labels = set(find_labels(column.sample)) if column.kind not in VALUE_KINDS else set()
    nonempty_count = sum(
        cell in labels or classify_cell(cell) is not CellKind.MISSING for cell in column.sample
    )
    return 2 * nonempty_count < len(column.sample)


def _has_classes(column: Column) -> bool:
    label_count, row_count = len(find_labels(column.sample)), len(column.sample)
    return label_count == 2 or (
        2 < label_count < row_count
        and is_low_cardinality(label_count, row_count, MAX_CLASSES)
        and column.kind is not CellKind.DATE
    )


def _is_label(column: Column) -> bool:
    """Return whether `column` holds labels; unlike `_has_classes`, numbers must look like class indices."""
    labels = find_labels(column.sample)
    if not _has_classes(column) or len(labels) == len(column.sample):
        return False
    if column.kind is not CellKind.NUMBER or is_boolean_labels(_drop_missing_codes(labels)):
        return True
    keys, label_count = set(map(normalize_label, labels)), len(labels)
    is_consecutive = keys in (set(range(label_count)), set(range(1, label_count + 1)))
    is_numbered = is_consecutive and 2 * label_count <= len(column.sample)
    is_named = bool(_CLASS_NAME_PATTERN.fullmatch(column.name))
    return is_numbered and (label_count == 2 or is_named or (label_count == 3 and 0 in keys))


def _drop_missing_codes(labels: Sequence[str]) -> list[str]:
    return [label for label in labels if normalize_label(label) not in CONVENTIONAL_MISSING_CODES]


def _has_axis_name(column: Column) -> bool:
    """Return whether `column` is named like an x or a y, excluding X, R's name for an unnamed index."""
    return column.name != "X" and any(
        pattern.fullmatch(column.name) for pattern in _AXIS_NAME_PATTERNS.values()
    )


def _has_identifier_values(column: Column, row_count: int) -> bool:
    """Return whether `column` counts the rows from 0 or 1, or holds distinct codes."""
    numbers = list(map(to_number, column.nonmissing_cells))
    if (
        column.kind is not CellKind.NUMBER
        or not numbers
        or not all(number.is_integer() for number in numbers)
    ):
        return False
    is_increasing = all(a < b for a, b in pairwise(numbers))
    is_counter = is_increasing and numbers[0] in (0, 1) and numbers[-1] <= 1.1 * row_count
    return is_counter or _is_code_column(column)


def _has_alphanumeric_codes(column: Column) -> bool:
    """Return whether `column` mixes integers with several codes, as ticket numbers do.

    A single code may be a typo.
    """
    words = {cell for cell in column.nonmissing_cells if classify_cell(cell) is CellKind.TEXT}
    has_integers = all(cell.isdecimal() for cell in column.nonmissing_cells if cell not in words)
    return has_integers and sum(bool(_ALPHANUMERIC_CODE_PATTERN.fullmatch(word)) for word in words) > 1


def _is_code_column(column: Column) -> bool:
    """Return whether `column` holds distinct integers of equal length.

    Short numbers, which may qualify by chance, and years are excluded.
    """
    cells = column.nonmissing_cells
    is_distinct = len(set(cells)) == len(cells) and all(map(str.isdecimal, cells))
    if (
        not is_distinct
        or len(set(map(len, cells))) > 1
        or len(cells[0]) < 3
        or _MEASUREMENT_PATTERN.search(column.name)
    ):
        return False
    return not all(to_number(cell) in _YEAR_RANGE for cell in cells)
