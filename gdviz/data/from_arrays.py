"""Conversion of Python data: lists, arrays, Series or DataFrames."""

from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np

from gdviz.data.cells.cell_parser import is_missing, to_number
from gdviz.data.cells.dates import parse_date
from gdviz.data.cells.labels import LabelEncoder, normalize_label
from gdviz.data.dataset import Dataset, XColumn
from gdviz.data.features import (
    ColumnValues,
    build_dataset,
    build_feature_matrix,
    check_size,
    compute_valid_row_mask,
)
from gdviz.data.structure.headers import deduplicate_names, format_names, quote_text
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

_NamedColumns = list[tuple[str, Any]]


def convert_to_dataset(x: Any, y: Any, needs_labels: bool | None = False) -> Dataset:
    """Return a dataset of `x` and `y`, skipping rows with a missing or infinite value.

    The values are copied, so that the caller's later changes cannot affect a run.

    Parameters
    ----------
    x : array-like of shape (n_rows,) or (n_rows, n_columns)
        Numbers, dates or text; also a DataFrame or a mapping of columns.
    y : array-like of shape (n_rows,)
        Targets.
    needs_labels : bool or None
        Unless False, `y` may be text.

    Raises
    ------
    InputError
        If `x` and `y` differ in length or index, or a column is invalid.
    """
    _check_index_alignment(x, y)
    named_columns = _extract_columns(x)
    xs = [
        _convert_feature(name, column, "x" if len(named_columns) == 1 else quote_text(name))
        for name, column in named_columns
    ]
    name = next((str(item) for item in getattr(y, "columns", ())), _get_name(y, "y"))
    if needs_labels is not False and _to_column(y, "y").dtype.kind in "OUS":
        ys = _encode_labels(name, y, "y")
        if needs_labels is None and not _is_text_column(ys):
            ys = _convert_target(name, y)
    else:
        ys = _convert_target(name, y)
    _check_lengths([len(item.numbers) for item in xs], len(ys.numbers))
    return build_dataset(xs, ys, compute_valid_row_mask([*xs, ys]))


def convert_features(dataset: Dataset, x: Any) -> tuple[Floats, tuple[int, ...]]:
    """Convert new input `x` to the features of `dataset`. A missing value becomes NaN.

    Parameters
    ----------
    dataset : Dataset
        Defines the columns. Named columns of `x` are matched by name.
    x : array-like
        For one column, a scalar or an array of any shape; for several, one row or a table.

    Returns
    -------
    features : ndarray of shape (n_rows, n_features)
    shape : tuple of int
        The shape that the predictions should have.
    """
    columns = dataset.x_columns
    names = [column.name for column in columns]
    columns_by_name = _get_columns_by_name(x, len(names))
    # The index of a Series holds column names only if there are several columns.
    has_names = (_is_table(x) or len(names) > 1) and not all(map(str.isdecimal, columns_by_name))
    if columns_by_name.keys() >= set(names):
        parts = [columns_by_name[name] for name in names]
    elif has_names and names != _make_default_names(len(names)):
        missing_names = [name for name in names if name not in columns_by_name]
        raise InputError(
            f"x lacks {format_names(missing_names)}. To match by position, pass x.to_numpy().",
            "x",
        )
    else:
        parts = _get_columns_by_position(x, names)
    values = [
        _encode_column_values(column, np.ravel(_to_array(part)))
        for column, part in zip(columns, parts, strict=True)
    ]
    _check_lengths([len(item) for item in values], len(values[0]))
    return build_feature_matrix(columns, values), np.shape(parts[0])


def convert_labeled_rows(dataset: Dataset, x: Any, y: Any, needs_labels: bool) -> tuple[Floats, Floats]:
    """Convert new rows to the features and targets of `dataset`, skipping those with missing values.

    Parameters
    ----------
    dataset : Dataset
        Defines the columns and classes.
    x, y : array-like
        Inputs as in `convert_features`, and their targets.
    needs_labels : bool
        Whether to convert `y` to class indices.

    Returns
    -------
    features : ndarray of shape (n_rows, n_features)
    targets : ndarray of shape (n_rows,)

    Raises
    ------
    InputError
        If `x` and `y` do not match, a label is unknown, or no row is complete.
    """
    _check_index_alignment(x, y)
    features, column = convert_features(dataset, x)[0], _to_column(y, "y")
    classes = dataset.classes if needs_labels else None
    if classes and column.dtype.kind in "biuf":
        column = column.astype(float)
        # The classes are text, so the numbers must be class indices.
        if all(isnan(to_number(label)) for label in classes):
            classes = tuple(map(str, range(len(classes))))
    ys = (
        _lookup_label_codes(column, classes, dataset.y_name, "y")
        if classes
        else _convert_target("y", column).numbers
    )
    _check_lengths([len(features)], len(ys))
    valid_mask = np.isfinite(features).all(axis=1) & np.isfinite(ys)
    if not valid_mask.any():
        raise InputError("No row has a usable x and y.")
    return features[valid_mask], ys[valid_mask]


def to_numbers(values: Any, axis: str, name: str = "") -> tuple[Floats, bool]:
    """Return `values` as floats, with NaN if missing, and whether they were dates (now days since 1970)."""
    column = _to_column(values, axis)
    if column.dtype.kind in "biuf":
        return np.asarray(column, float), False
    import pandas as pd

    series = pd.Series(column)
    if pd.api.types.infer_dtype(series) in ("date", "datetime", "datetime64"):
        days = (pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        return np.asarray(days, float), True
    try:
        if column.dtype.kind == "m" or pd.to_numeric(series).dtype.kind in "cm":
            raise TypeError(f"it holds {series.dtype}")
        # Python parses decimal text exactly; some pandas versions do not.
        return series.mask(series.isna() | series.isin([""])).to_numpy(float, na_value=np.nan), False
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name or axis} must hold numbers: {error}.", axis) from None


def parse_epoch_day(text: str) -> float:
    """Return the date in `text` as days since 1970-01-01.

    Parameters
    ----------
    text : str
        A date such as 2020-01-31.

    Raises
    ------
    InputError
        If `text` is not a date, or its order of day and month is ambiguous.
    """
    day, month_first_day = parse_date(text.strip())
    if day != month_first_day:  # also true when both are NaN
        raise InputError(f"{text!r:.60} is not a date, or is ambiguous; write it as 2020-01-31.", "x")
    return day


def _check_index_alignment(x: Any, y: Any) -> None:
    parts = [*x.values(), y] if isinstance(x, Mapping) else [x, y]
    indexes = [part.index for part in parts if hasattr(part, "iloc") and len(part) == np.size(y)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise InputError(
            "x and y have different indexes, so it is unclear which rows belong together. To pair them by "
            'index, first do x, y = x.align(y, join="inner", axis=0). To pair them by position, pass '
            "x.to_numpy() and y.to_numpy()."
        )


def _check_lengths(x_lengths: list[int], y_length: int) -> None:
    if len(set(x_lengths)) > 1:
        raise InputError(
            f"The columns of x must have the same length, got {min(x_lengths):,} and {max(x_lengths):,}.", "x"
        )
    if x_lengths[0] != y_length:
        raise InputError(f"x and y must have the same length, got {x_lengths[0]:,} and {y_length:,}.")


def _is_table(x: Any) -> bool:
    return isinstance(x, Mapping) or hasattr(x, "columns")


def _make_default_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{number}" for number in range(1, count + 1)]


def _extract_columns(x: Any) -> _NamedColumns:
    if _is_table(x) and hasattr(x, "items"):
        named_columns = [(str(name), column) for name, column in x.items()]
    elif (array := _to_array(x)).dtype.names:  # a structured array, as from np.genfromtxt
        named_columns = [(name, array[name]) for name in array.dtype.names]
    elif array.ndim == 2:
        check_size(*array.shape)
        named_columns = list(
            zip(map(str, getattr(x, "columns", _make_default_names(array.shape[1]))), array.T, strict=True)
        )
    elif array.ndim == 1:
        named_columns = [(_get_name(x, "x"), array)]
    else:
        named_columns = []
    if not named_columns:
        raise InputError("x must be a single column, or a table with a column for each feature.", "x")
    names, columns = zip(*named_columns, strict=True)
    return list(zip(deduplicate_names(list(names)), columns, strict=True))


def _get_columns_by_name(x: Any, width: int) -> dict[str, Any]:
    """Return the named columns of `x`, or {}. A Series is one row if `width` exceeds 1."""
    if _is_table(x) or getattr(getattr(x, "dtype", None), "names", None):
        return dict(_extract_columns(x))
    is_row = hasattr(x, "iloc") and (width > 1 or len(x) == 1)
    return {str(name): value for name, value in x.items()} if is_row else {}


def _get_columns_by_position(x: Any, names: list[str]) -> list[Any]:
    array = _to_array(np.column_stack(list(x.values())) if isinstance(x, Mapping) else x)
    if len(names) == 1 and not _is_table(x):
        return [array]
    if array.ndim == 0 or array.shape[-1] != len(names):
        raise InputError(
            f"Each row of x needs a value for {format_names(names, 8)}: {len(names):,} in all.", "x"
        )
    return list(np.moveaxis(array, -1, 0))


def _to_array(values: Any) -> np.ndarray:
    if str(getattr(values, "dtype", "")).startswith("period["):
        values = getattr(values, "dt", values).to_timestamp()
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except ValueError:  # rows of unequal length
        return np.empty((0, 0, 0))


def _to_column(values: Any, axis: str) -> np.ndarray:
    column = _to_array(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise InputError(f"{axis} must be a single column: a list, an array or a Series.", axis)
    return column


def _get_name(values: Any, axis: str) -> str:
    name = getattr(values, "name", None)
    return axis if name is None else str(name)


def _convert_target(name: str, y: Any) -> ColumnValues:
    numbers, is_date = to_numbers(y, "y")
    if is_date:
        raise InputError("y holds dates, which can be x but not y.", "y")
    return ColumnValues(name, numbers)


def _convert_feature(name: str, column: Any, display_name: str) -> ColumnValues:
    try:
        numbers, is_date = to_numbers(column, "x", display_name)
    except InputError:
        if _to_column(column, "x").dtype.kind in "OUS" and _is_text_column(
            label_values := _encode_labels(name, column, "x")
        ):
            return label_values
        raise
    return ColumnValues(name, numbers, is_date=is_date)


def _is_text_column(column: ColumnValues) -> bool:
    """Return whether at least half of the labels of `column` are non-numeric, not just a stray word."""
    labels = column.labels or ()
    return 2 * sum(isnan(to_number(label)) for label in labels) >= len(labels) > 0


def _factorize_cells(values: Any, axis: str) -> tuple[np.ndarray, list[str]]:
    """Return `values` as indices into their distinct cells, and those cells as text."""
    import pandas as pd

    series = pd.Series(_to_column(values, axis), dtype=object)
    codes, cells = pd.factorize(series.mask(series.isna(), "").astype(str))
    return codes, [cell.strip() for cell in cells]


def _encode_labels(name: str, values: Any, axis: str) -> ColumnValues:
    (codes, cells), encoder = _factorize_cells(values, axis), LabelEncoder()
    return ColumnValues(
        name,
        *encoder.finalize_codes(np.array([encoder.encode_cell(cell)[0] for cell in cells], float)[codes]),
    )


def _encode_column_values(column: XColumn, values: np.ndarray) -> Floats:
    if column.labels:
        return _lookup_label_codes(values, column.labels, column.name, "x")
    if column.is_date and any(isinstance(value, str) for value in values[:1]):
        return np.array([parse_epoch_day(str(text)) for text in values.tolist()])
    return to_numbers(values, "x", "" if column.name == "x" else quote_text(column.name))[0]


def _lookup_label_codes(values: np.ndarray, labels: tuple[str, ...], name: str, axis: str) -> Floats:
    codes_by_key = {
        key: code for code, label in enumerate(labels) for key in (normalize_label(label), (label,))
    }
    codes, cells = _factorize_cells(values, axis)
    # Prefer the exact spelling.
    label_codes = [
        codes_by_key.get((cell,), codes_by_key.get(normalize_label(cell), np.nan)) for cell in cells
    ]
    for cell, code in zip(cells, label_codes, strict=True):
        if isnan(code) and not is_missing(cell):
            raise InputError(
                f"{quote_text(name)} has no value {quote_text(cell)}, only {format_names(labels, 12)}.", axis
            )
    return np.array(label_codes, float).take(codes)
