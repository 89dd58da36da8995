"""Construction of a dataset from columns of numbers and labels, whatever their source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gdviz.data.cells.cell_parser import to_number
from gdviz.data.cells.labels import MAX_CLASSES, remap_codes, sort_classes, sort_labels
from gdviz.data.dataset import Dataset, XColumn
from gdviz.data.structure.headers import format_names, quote_text
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_number
from gdviz.utils.progress import report_progress

MAX_LABELS = 50  # per text feature; each label adds a parameter
MAX_ELEMENTS = 250_000_000  # rows × features; 2 GB
_BLOCK_ELEMENTS = 1 << 17  # elements filled at a time, to fit in the CPU cache


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """A column's values, with NaN where missing. Text is stored as indices into `labels`."""

    name: str
    numbers: Floats
    labels: tuple[str, ...] | None = None
    is_date: bool = False

    def with_labels(self, labels: Sequence[str]) -> ColumnValues:
        """Return a copy whose codes index `labels`."""
        return replace(
            self, numbers=remap_codes(self.numbers, self.labels or (), labels), labels=tuple(labels)
        )

    def get_used_labels(self) -> list[str]:
        """Return the labels that occur in `numbers`."""
        return [self.labels[int(code)] for code in np.unique(self.numbers)] if self.labels else []


def is_low_cardinality(label_count: int, row_count: int, max_labels: int = MAX_LABELS) -> bool:
    """Return whether `label_count` is at most `max_labels` and small enough to group the rows.

    That requires two rows per label, unless there are at most three labels.
    """
    return label_count <= min(max_labels, max(3, row_count // 2))


def compute_valid_row_mask(columns: Sequence[ColumnValues]) -> NDArray[np.bool_]:
    """Return a mask of the rows that are finite in all `columns`."""
    valid_mask = np.ones(len(columns[0].numbers), bool)
    for column in columns:
        valid_mask &= np.isfinite(column.numbers)
    return valid_mask


def build_dataset(xs: Sequence[ColumnValues], y: ColumnValues, valid_mask: NDArray[np.bool_]) -> Dataset:
    """Build a dataset from the rows of `xs` and `y` in `valid_mask`, dropping unused labels."""
    if not valid_mask.all():
        *xs, y = (replace(column, numbers=column.numbers[valid_mask]) for column in (*xs, y))
    if y.labels is not None:
        classes = y.get_used_labels()
        _check_classes(y.name, classes, len(y.numbers), "y")
        y = y.with_labels(sort_classes(classes))
    xs = [x if x.labels is None else _encode_feature(x) for x in xs]
    notes = [
        f"{quote_text(x.name)} has only one value, so it is excluded." for x in xs if _is_constant_text(x)
    ]
    if len(notes) == len(xs):
        raise InputError(f"{quote_text(xs[0].name)} has only one value, so it cannot predict y.", "x")
    xs = [x for x in xs if not _is_constant_text(x)]
    columns = tuple(XColumn(x.name, x.is_date, x.labels or ()) for x in xs)
    return Dataset(
        build_feature_matrix(columns, [x.numbers for x in xs]),
        y.numbers.copy(),
        tuple(name for column in columns for name in column.feature_names),
        y.name,
        xs[0].is_date,
        y.labels,
        np.flatnonzero(~valid_mask),
        columns,
        notes=tuple(notes),
    )


def build_feature_matrix(columns: Sequence[XColumn], values: Sequence[Floats]) -> Floats:
    """Return the feature matrix, with text columns one-hot encoded except for their first label.

    Parameters
    ----------
    columns : sequence of XColumn
        The input columns.
    values : sequence of ndarray of shape (n_rows,)
        Numbers or label indices, one array per column.

    Returns
    -------
    ndarray of shape (n_rows, n_features)

    Raises
    ------
    InputError
        If the matrix would exceed `MAX_ELEMENTS`.
    """
    row_count, width = len(values[0]), sum(len(column.feature_names) for column in columns)
    check_size(row_count, width)
    features, block_rows = np.empty((row_count, width)), max(_BLOCK_ELEMENTS // width, 1024)
    for start in range(0, row_count, block_rows):
        report_progress(0)
        block, column_offset = features[start : start + block_rows], 0
        for column, numbers in zip(columns, values, strict=True):
            cells = numbers[start : start + block_rows, None]
            if column.labels:
                cells = np.where(np.isnan(cells), np.nan, cells == np.arange(1, len(column.labels)))
            block[:, column_offset : column_offset + cells.shape[1]] = cells
            column_offset += cells.shape[1]
    return features


def check_size(row_count: int, feature_count: int) -> None:
    """Raise InputError if `row_count * feature_count` exceeds `MAX_ELEMENTS`."""
    if row_count * feature_count > MAX_ELEMENTS:
        raise InputError(
            f"{row_count:,} rows of {feature_count:,} features exceed the limit of {MAX_ELEMENTS:,} numbers. "
            "Choose fewer columns.",
            "x",
        )


def encode_classes(dataset: Dataset, needs_labels: bool | None = True) -> Dataset:
    """Return `dataset` with a numeric y encoded as class indices 0, 1, …

    Parameters
    ----------
    dataset : Dataset
        Returned unchanged if it already has classes or y is constant.
    needs_labels : bool or None
        True always encodes, None encodes only a y with two values, False never encodes.

    Raises
    ------
    InputError
        If y has too many distinct values to be classes.
    """
    if dataset.classes or needs_labels is False:
        return dataset
    values = np.unique(dataset.y)
    if len(values) < 2 or (needs_labels is None and len(values) > 2):
        return dataset
    classes = tuple(format_number(value, 15) for value in values[: MAX_CLASSES + 1].tolist())
    _check_classes(dataset.y_name, classes, len(dataset), "model")
    return replace(dataset, y=values.searchsorted(dataset.y).astype(float), classes=classes)


def _check_classes(name: str, classes: Sequence[str], row_count: int, option: str) -> None:
    if len(classes) < 2:
        classes_text = f"only {format_names(classes)}" if classes else "none"
        raise InputError(
            "A classification model needs a y with two values or more, "
            f"but {quote_text(name)} has {classes_text}.",
            option,
        )
    # Three rows may be one per class, but three distinct numbers are more likely a continuous target.
    is_continuous = len(classes) == row_count > 2 and any(to_number(label) >= row_count for label in classes)
    if is_continuous or not is_low_cardinality(len(classes), row_count, MAX_CLASSES):
        classes_text = format_names(classes, 5) if len(classes) < MAX_CLASSES else "more"
        raise InputError(
            f"A classification model needs a y with two values or a few that repeat ({MAX_CLASSES} at most), "
            f"but {quote_text(name)} has {classes_text}.",
            option,
        )


def _encode_feature(x: ColumnValues) -> ColumnValues:
    labels, row_count = x.get_used_labels(), len(x.numbers)
    if not is_low_cardinality(len(labels), row_count) or len(labels) == row_count:
        raise InputError(
            f"{quote_text(x.name)} must hold numbers, or text with a few values that repeat ({MAX_LABELS} at "
            f"most), but it has {format_names(labels[:3])} and so on.",
            "x",
        )
    return x.with_labels(sort_labels(labels))


def _is_constant_text(x: ColumnValues) -> bool:
    return x.labels is not None and len(x.labels) < 2
