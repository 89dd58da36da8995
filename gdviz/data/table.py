"""A parsed table, and the conversion of its columns to a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import isinf, isnan
from pathlib import Path
from typing import Any

import numpy as np

from gdviz.data import default_columns
from gdviz.data.cells.cell_parser import CellKind, classify_cell, is_missing, parse_number, to_number
from gdviz.data.cells.labels import MAX_CLASSES, LabelEncoder, find_labels, normalize_label
from gdviz.data.cells.missing import MissingValueSpec
from gdviz.data.column_parser import ColumnRequest, read_columns
from gdviz.data.dataset import Dataset
from gdviz.data.default_columns import ROW_NUMBER, TestMaskFn
from gdviz.data.features import (
    MAX_ELEMENTS,
    ColumnValues,
    build_dataset,
    check_size,
    compute_valid_row_mask,
    encode_classes,
    is_low_cardinality,
)
from gdviz.data.locale_detection import (
    CONVENTION_CHOICES,
    build_column_request,
    check_percentages,
    get_option_name,
    resolve_convention,
)
from gdviz.data.structure.headers import Column, NameIndex, format_names, quote_text
from gdviz.data.structure.table_structure import TableStructure
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

ALL_COLUMNS = "all"
_AS_LABELS = "labels"
_QUOTE_REMOVAL_TABLE = str.maketrans("", "", "“”…")
_MissingCodes = Mapping[str, tuple[str | float, ...]]
_PredictorSelector = Callable[[list[Column], Column], Column]
# (column, mode); the mode is `_AS_LABELS` or a value of `decimal` or `dates`.
_ColumnRead = tuple[Column, str]


@dataclass(frozen=True, eq=False)
class Table:
    """A table from a file or the clipboard, whose columns are parsed on demand."""

    name: str
    _structure: TableStructure = field(repr=False)
    path: Path | None = None
    sheets: tuple[str, ...] = ()
    sheet: str | None = None
    guessed_encoding: str | None = None  # a legacy code page, which files do not declare
    content: bytes = field(default=b"", repr=False)  # the unparsed file, or pasted text as UTF-8
    decimal_commas: bool = False  # the argument passed to `read_table`
    # Keyed by (column index, mode). Entries are only added, and are identical whichever thread adds them.
    _value_cache: dict[tuple[int, str], ColumnValues] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        """Return the number of non-empty lines below the header, which row indices refer to."""
        return len(self._structure.lines)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The column names."""
        return tuple(column.name for column in self._structure.columns)

    @property
    def note(self) -> str:
        """A note for the user on how the file was read; usually empty."""
        if self._structure.table_count == 1:
            return self.encoding_note
        range_text = f"{self._structure.rows.lines[0]:,} to {self._structure.rows.lines[-1]:,}"
        tables_text = (
            f"There are {self._structure.table_count} tables. Only the longest is read: lines {range_text}."
        )
        return f"{tables_text} {self.encoding_note}".rstrip()

    @property
    def encoding_note(self) -> str:
        """A warning if the encoding was guessed, else an empty string."""
        if self.guessed_encoding is None:
            return ""
        return f"The encoding {self.guessed_encoding} is a guess; if names look wrong, set encoding."

    def get_cell(self, row: int, column: int) -> str:
        """Return the text at `row` and `column`, or "" if the row is too short."""
        cells, index = self._structure.lines.get_cells(row), self._structure.columns[column].index
        return cells[index] if index < len(cells) else ""

    @property
    def line_unit(self) -> str:
        """The unit of `get_line_number`: "line", or "record" for JSON."""
        return self._structure.line_unit

    def get_line_number(self, row: int) -> int:
        """Return the 1-based line number of `row` in the file, or its row number in the sheet."""
        return int(self._structure.lines.lines[row])

    def infer_classification_options(self) -> dict[str, Any] | None:
        """Return the `x` and `y` options if the table holds features and a label, else None.

        The result is empty if a classifier would select those columns by default.
        """
        if (match := default_columns.find_features_and_label(self._labeled_structure)) is None:
            return {} if default_columns.has_categorical_target(self._labeled_structure) else None
        features, label = match
        is_default = label is default_columns.find_label_column(self._labeled_structure) and all(
            (column in self._unusable_reasons) != (column in (*features, label))
            for column in self._labeled_structure.columns
        )
        return {} if is_default else {"x": tuple(column.name for column in features), "y": label.name}

    def to_dataset(
        self,
        x: str | Sequence[str] | None = None,
        y: str | None = None,
        *,
        decimal: str = "auto",
        dates: str = "auto",
        missing: str | Sequence[str] | None = None,
        needs_labels: bool | None = False,
        multivariate: bool = False,
        get_test_mask: TestMaskFn = lambda row_count: np.zeros(row_count, bool),
    ) -> Dataset:
        """Return the dataset of columns `x` and `y`, given by name or position and parsed on first use.

        If `needs_labels` is True, y holds classes; if None, it does when it is text or has two values.

        If `multivariate` is true or y may hold classes, the default x is every usable column. Otherwise it is
        the best predictor of y on the rows that `get_test_mask(row_count)` does not hold out.
        """
        choices, missing_spec = {"decimal": decimal, "dates": dates}, MissingValueSpec.from_option(missing)
        for option, choice in choices.items():
            if choice not in ("auto", *CONVENTION_CHOICES[option]):
                allowed_text = " or ".join(CONVENTION_CHOICES[option])
                raise InputError(f"{option} must be auto, {allowed_text}, got {quote_text(choice)}.", option)
        select_predictor = partial(self._select_predictor, decimal, missing_spec, get_test_mask)
        try:
            is_multivariate = multivariate or needs_labels is not False
            x_columns, y_column, notes = self._select_columns(
                x, y, needs_labels, None if is_multivariate else select_predictor
            )
            dataset = self._build_dataset(x_columns, y_column, choices, missing_spec, needs_labels)
            return replace(dataset, notes=(*notes, *dataset.notes))
        except InputError as error:
            if self.encoding_note and not str(error).translate(_QUOTE_REMOVAL_TABLE).isascii():
                raise InputError(f"{error} {self.encoding_note}", error.option) from error
            raise

    def _build_dataset(
        self,
        x_columns: list[Column],
        y_column: Column,
        choices: dict[str, str],
        missing: MissingValueSpec,
        needs_labels: bool | None,
    ) -> Dataset:
        check_size(len(self), len(x_columns))
        as_labels = _is_text(y_column) if needs_labels is None else needs_labels
        if y_column.kind is CellKind.DATE and not as_labels:
            raise InputError(f"{quote_text(y_column.name)} holds dates, which can be x but not y.", "y")
        column_reads = [
            (column, _AS_LABELS if _is_text(column) else choices[get_option_name(column)])
            for column in x_columns
        ]
        column_values = self._read_columns(
            [*column_reads, (y_column, _AS_LABELS if as_labels else choices["decimal"])]
        )
        codes = {column.name: _find_missing_codes(column, missing) for column in column_values}
        *xs, ys = column_values = [
            _mask_missing_codes(column, codes[column.name]) for column in column_values
        ]
        valid_mask = compute_valid_row_mask(column_values)
        if self._structure.is_truncated() or (
            self._structure.is_last_row_distinct() and _has_total_row(column_values)
        ):
            valid_mask[-1] = False
        if not valid_mask.any():
            reason = self._describe_invalid_row(0, [*x_columns, y_column], codes, as_labels)
            hint = " To predict labels, choose the logistic model." * (_is_text(y_column) and not as_labels)
            x_names = format_names([column.name for column in x_columns], 8)
            raise InputError(
                f"No row has a usable {x_names} and {quote_text(y_column.name)}. "
                f"On {self.line_unit} {self._structure.rows.lines[0]}, {reason}.{hint}",
                "y" if compute_valid_row_mask(xs).any() else "x",
            )
        dataset = build_dataset(xs, ys, valid_mask)
        missing_codes = {name: column_codes for name, column_codes in codes.items() if column_codes}
        if needs_labels is None and default_columns.has_numbered_classes(y_column.name, dataset.y):
            needs_labels = True
        if len(valid_mask) < len(self):
            skipped_rows = np.delete(np.arange(len(self)), self._structure.row_indices[valid_mask])
            dataset = replace(dataset, skipped_rows=skipped_rows)
        return encode_classes(replace(dataset, missing_codes=missing_codes), needs_labels)

    def get_skip_reason(self, row: int, dataset: Dataset) -> str:
        """Return why `row`, one of `dataset.skipped_rows`, was skipped."""
        if reason := self._structure.get_exclusion_reason(row):
            return reason
        row = int(self._structure.row_indices.searchsorted(row))
        names = [*(column.name for column in dataset.x_columns), dataset.y_name]
        columns = [self._find_column(name, "x", self._structure) for name in names]
        return self._describe_invalid_row(row, columns, dataset.missing_codes, dataset.classes is not None)

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self.columns, "column", [column.titles for column in self._structure.columns])

    @cached_property
    def _labeled_structure(self) -> TableStructure:
        """The table structure with samples extended to include every label, even rare ones."""
        ambiguous_columns = default_columns.find_ambiguous_label_columns(self._structure)
        column_values = self._read_columns([(column, _AS_LABELS) for column in ambiguous_columns])
        extended_columns = {
            column: replace(column, sample=column.sample + 2 * values.labels)
            for column, values in zip(ambiguous_columns, column_values, strict=True)
            if values.labels
            and is_low_cardinality(len(values.labels), len(self._structure.rows), MAX_CLASSES)
        }
        return replace(
            self._structure,
            columns=tuple(extended_columns.get(column, column) for column in self._structure.columns),
        )

    def _find_column(self, name: str, axis: str, structure: TableStructure) -> Column:
        if name == ROW_NUMBER.name and name not in self._name_index:
            return ROW_NUMBER
        return structure.columns[self._name_index.find_index(name, axis)]

    @cached_property
    def _unusable_reasons(self) -> dict[Column, str]:
        """The reason for each column of `_labeled_structure` that cannot be a default."""
        # A sparse column may be constant in its sample only.
        uniform_columns = [
            column for column in self._labeled_structure.columns if len(set(column.nonmissing_cells)) < 2
        ]
        numeric_columns = [column for column in uniform_columns if column.kind is CellKind.NUMBER]
        varying_columns = {
            column
            for column, values in zip(
                numeric_columns, self._read_numbers(numeric_columns, "auto"), strict=False
            )
            if np.fmin.reduce(values.numbers) < np.fmax.reduce(values.numbers)
        }
        return default_columns.find_unusable_columns(
            self._labeled_structure, (set(uniform_columns) - varying_columns).__contains__
        )

    def _read_numbers(self, columns: list[Column], decimal: str) -> list[ColumnValues]:
        """Parse as many of the candidate `columns` as `MAX_ELEMENTS` allows."""
        return self._read_columns(
            [(column, decimal) for column in columns[: MAX_ELEMENTS // len(self)]], strict=False
        )

    def _select_columns(
        self,
        x: str | Sequence[str] | None,
        y: str | None,
        needs_labels: bool | None,
        select_predictor: _PredictorSelector | None,
    ) -> tuple[list[Column], Column, list[str]]:
        """Return the columns of x and y, and notes on the choice.

        The default x is the column that `select_predictor` returns, or without it every usable column.
        """
        is_all = isinstance(x, str) and x.strip().lower() == ALL_COLUMNS and x not in self._name_index
        structure = self._labeled_structure if is_all or None in (x, y) else self._structure
        xs = [] if x is None or is_all else self._find_columns(x, structure)
        if y is None:
            target = default_columns.choose_target(structure, self._unusable_reasons, xs, needs_labels)
        else:
            target = self._find_column(y, "y", structure)
        choices, notes = [f"y is {quote_text(target.name)}"] * (y is None), []
        if is_all or (x is None and select_predictor is None):
            reasons = {
                column: (not is_all and self._unusable_reasons.get(column))
                or self._get_exclusion_reason(column)
                for column in structure.columns
                if column is not target
            }
            xs = [column for column, reason in reasons.items() if not reason]
            choices += ["x is every other usable column"] * (bool(xs) and not is_all)
            xs = (
                xs or default_columns.find_predictor_candidates(structure, self._unusable_reasons, target)[:1]
            )
            notes = _describe_omissions({column: reasons[column] for column in reasons if column not in xs})
        elif x is None and select_predictor:
            xs = default_columns.find_predictor_candidates(structure, self._unusable_reasons, target)
            reason_text = f", the best predictor among {len(xs):,} numeric columns" * (len(xs) > 1)
            xs = [select_predictor(xs, target)] if len(xs) > 1 else xs
            choices.append(f"x is {quote_text(xs[0].name)}{reason_text}")
        if choices and len(structure.columns) > 2:
            notes.insert(0, f"By default, {' and '.join(choices)}.")
        return xs, target, notes

    def _select_predictor(
        self,
        decimal: str,
        missing: MissingValueSpec,
        get_test_mask: TestMaskFn,
        candidates: list[Column],
        target: Column,
    ) -> Column:
        """Return the candidate with the highest R² against `target` on the training rows."""
        y, *xs = (
            _mask_missing_codes(values, _find_missing_codes(values, missing)).numbers
            for values in self._read_numbers([target, *candidates], decimal)
        )
        scores = [default_columns.compute_training_r2(x, y, get_test_mask) for x in xs]
        return candidates[int(np.argmax(scores))]

    def _find_columns(self, x: str | Sequence[str], structure: TableStructure) -> list[Column]:
        if isinstance(x, str) and x != ROW_NUMBER.name:
            columns = [structure.columns[index] for index in self._name_index.find_indices(x, "x")]
        else:
            columns = [self._find_column(name, "x", structure) for name in ([x] if isinstance(x, str) else x)]
        return list(dict.fromkeys(columns))

    def _get_exclusion_reason(self, column: Column) -> str:
        if (reason := default_columns.get_exclusion_reason(column)) or not _is_text(column):
            return reason
        (values,) = self._read_columns(
            [(column, _AS_LABELS)]
        )  # it may have more values than its sample shows
        return (
            ""
            if is_low_cardinality(len(values.labels or ()), len(self._structure.rows))
            else "text with many values"
        )

    def _read_columns(self, column_reads: list[_ColumnRead], strict: bool = True) -> list[ColumnValues]:
        """Parse and cache `column_reads`. Unless `strict`, an ambiguous column gets a decimal point."""
        provisional_values = {}
        uncached_reads = [
            (column, mode)
            for column, mode in dict.fromkeys(column_reads)
            if (column.index, mode) not in self._value_cache and column is not ROW_NUMBER
        ]
        encoders = {column: LabelEncoder() for column, mode in uncached_reads if mode == _AS_LABELS}
        requests = [
            ColumnRequest(column, encoders[column].encode_cell)
            if mode == _AS_LABELS
            else build_column_request(self._structure, column, mode)
            for column, mode in uncached_reads
        ]
        for (column, mode), interpretations in zip(
            uncached_reads, read_columns(self._structure, requests), strict=True
        ):
            if mode == _AS_LABELS:
                values = ColumnValues(column.name, *encoders[column].finalize_codes(interpretations.primary))
            else:
                try:
                    numbers = resolve_convention(self._structure, column, interpretations, mode)
                    check_percentages(self._structure, column, interpretations, numbers)
                except InputError:
                    if strict:
                        raise
                    provisional_values[column] = ColumnValues(column.name, interpretations.primary)
                    continue
                values = ColumnValues(column.name, numbers, is_date=column.kind is CellKind.DATE)
            self._value_cache[column.index, mode] = values
        return [
            ColumnValues(column.name, np.arange(1.0, len(self._structure.rows) + 1))
            if column is ROW_NUMBER
            else provisional_values.get(column) or self._value_cache[column.index, mode]
            for column, mode in column_reads
        ]

    def _has_value(self, row: int, column: Column) -> bool:
        cached_values = [
            values for (index, _), values in list(self._value_cache.items()) if index == column.index
        ]
        return bool(cached_values) and not any(isnan(values.numbers[row]) for values in cached_values)

    def _describe_invalid_row(
        self, row: int, columns: list[Column], codes: _MissingCodes, has_classes: bool
    ) -> str:
        cells = self._structure.rows.get_cells(row)
        if self._structure.is_shifted(cells):
            return f"the row has {len(cells)} cells, but the table has {self._structure.width} columns"
        for index, column in enumerate(columns, 1):
            if column is ROW_NUMBER:
                continue
            cell = cells[column.index] if column.index < len(cells) else ""
            if not cell:
                return f"{column.name} is empty"
            if {normalize_label(cell), *parse_number(cell)} & set(codes.get(column.name, ())):
                return f"{column.name} is {quote_text(cell)}, a code for a missing value"
            if has_classes if index == len(columns) else _is_text(column):
                expected, is_valid = "label", not is_missing(cell) or self._has_value(row, column)
            elif column.kind is CellKind.DATE:  # whether a cell is a date depends on its column
                expected, is_valid = "date", self._has_value(row, column)
            else:
                expected, is_valid = "number", classify_cell(cell) is CellKind.NUMBER
            if not is_valid or isinf(to_number(cell)):
                return f"{column.name} is {quote_text(cell)}, not a {'finite ' * is_valid}{expected}"
        if self._structure.is_truncated():
            return "the file is truncated in this row"
        return "the row is the total of those above it"


def _describe_omissions(reasons: Mapping[Column, str]) -> list[str]:
    omissions = [f"{quote_text(column.name)} ({reason})" for column, reason in reasons.items()]
    suffix = f" and {len(omissions) - 8:,} more" if len(omissions) > 8 else ""
    return [f"Left out of x: {', '.join(omissions[:8])}{suffix}."] * bool(omissions)


def _is_text(column: Column) -> bool:
    return column.kind in (CellKind.TEXT, CellKind.MISSING) and bool(find_labels(column.sample))


def _find_missing_codes(column: ColumnValues, missing: MissingValueSpec) -> tuple[str | float, ...]:
    if column.labels is None:
        return () if column.is_date else missing.find_codes(column.numbers)
    keys = [normalize_label(label) for label in column.labels]
    numbers = np.array([*(key if isinstance(key, float) else np.nan for key in keys), np.nan])
    row_values = numbers[np.nan_to_num(column.numbers, nan=len(keys)).astype(np.intp)]
    text_codes = [key for key in keys if isinstance(key, str) and key in missing.explicit_codes]
    return *missing.find_codes(row_values), *text_codes


def _mask_missing_codes(column: ColumnValues, codes: tuple[str | float, ...]) -> ColumnValues:
    if not codes:
        return column
    if column.labels is None:
        return replace(column, numbers=np.where(np.isin(column.numbers, codes), np.nan, column.numbers))
    return column.with_labels([label for label in column.labels if normalize_label(label) not in codes])


def _has_total_row(columns: list[ColumnValues]) -> bool:
    numeric_columns = [
        column.numbers for column in columns if column.labels is None and column.name != ROW_NUMBER.name
    ]
    return bool(numeric_columns) and all(map(_is_last_value_total, numeric_columns))


def _is_last_value_total(values: Floats) -> bool:
    last_value, previous_values = values[-1], values[:-1]
    with np.errstate(all="ignore"):
        return len(previous_values) >= 4 and bool(
            abs(np.nansum(previous_values) - last_value) < 1e-9 * abs(last_value)
        )
