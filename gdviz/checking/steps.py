"""Parsing of a student's steps from any supported format, with the rounding error of each value."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gdviz.checking.log_parser import (
    COUNTER_NAME,
    IGNORED_NAME,
    MAX_VALUES,
    Record,
    RecordKey,
    build_record,
    check_size,
    normalize_header,
    parse_records,
)
from gdviz.data.formats.errors import check_is_file, convert_os_errors, prefix_read_errors
from gdviz.training.external.trajectory import MAX_STEP
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count
from gdviz.utils.progress import report_progress

MAX_BYTES = 30_000_000
ROUNDED_INTEGER_THRESHOLD = 100  # smaller integers are exact; nobody rounds to so few digits
MAX_EXTRA_COLUMNS = 3  # unnamed columns besides the parameters: loss, learning rate, accuracy
INTEGER_PATTERN = re.compile(r"-?\d+(\.0?)?")
INTERCEPT_NAME_PATTERN = re.compile(r"b|c|bias|intercept|const\w*|[^\W\d]+_?(0|₀|\[0\])")


@dataclass(frozen=True, eq=False)
class ParsedSteps:
    """The columns of the student's steps that may be parameters."""

    values: Floats  # one row per printed step
    errors: Floats  # half a unit in each value's last digit
    names: tuple[str, ...]
    labels: Ints | None  # step numbers printed with the rows
    has_step_numbers: bool  # the labels are named (e.g. epoch) or have gaps, so they are not just row indices
    can_be_float32: bool  # the digits are consistent with float32 arithmetic
    has_only_integers: bool  # no value has a decimal point

    def list_column_orders(self, parameter_count: int, has_intercept: bool) -> list[tuple[int, ...]]:
        """Return the column indices that may be the parameters, in gdviz's order, most likely first."""
        column_orders: list[tuple[int, ...]] = []
        for start in range(len(self.names) - parameter_count + 1):
            columns = tuple(range(start, start + parameter_count))
            names = [self.names[column] for column in columns]
            orderings = [columns, (*columns[1:], start)] if has_intercept else [columns]
            first_match, last_match = map(INTERCEPT_NAME_PATTERN.fullmatch, (names[0], names[-1]))
            is_intercept_first = first_match and not last_match
            column_orders += reversed(orderings) if is_intercept_first else orderings
        return list(dict.fromkeys(column_orders))


def read_steps(raw_steps: Any, parameter_count: int) -> ParsedSteps:
    """Parse `raw_steps` (file, text, list, array, dict or DataFrame) for `parameter_count` parameters."""
    if isinstance(raw_steps, os.PathLike) or (isinstance(raw_steps, str) and _is_file_name(raw_steps)):
        raw_steps = read_steps_text(Path(raw_steps).expanduser())
    records = _to_records(raw_steps, parameter_count)
    counters, keys = _classify_keys(records, parameter_count)
    required_keys = set(keys)
    records = [record for record in records if required_keys <= record.keys()]
    if counters:  # a line without a step number is either the start or not a step
        records = [record for index, record in enumerate(records) if not index or counters[0] in record]
    elif len(keys) > parameter_count and _parse_step_labels(records, keys[0]) is not None:
        counters = [keys.pop(0)]
    named_keys = [key for key in keys if key[0]]
    keys = named_keys if len(named_keys) == parameter_count else keys
    _check_shape(len(records) if keys else 0, len(keys), parameter_count)
    label_columns = (_parse_step_labels(records, key) for key in counters)
    labels = next((column for column in label_columns if column is not None), None)
    has_named_counter = any(name for name, _ in counters)
    return _build_steps(
        [[record[key] for record in records] for key in keys], keys, labels, has_named_counter
    )


def _classify_keys(records: list[Record], parameter_count: int) -> tuple[list[RecordKey], list[RecordKey]]:
    """Split the keys present in most `records` into step counters and possible parameters."""
    key_counts = Counter(key for record in records for key in record)
    keys = [key for key in key_counts if 2 * key_counts[key] > len(records) and key[0] != IGNORED_NAME]
    counters = [key for key in keys if key[0] == COUNTER_NAME]
    if len(keys) - len(counters) < parameter_count:  # the k in y = kx + b is not a counter
        counters = [
            key
            for key in counters
            if all(INTEGER_PATTERN.fullmatch(record.get(key, "0")) for record in records)
        ]
    parameter_keys = set(keys) - set(counters)
    keys = [key for key in keys if key in parameter_keys]
    # alpha is usually the learning rate, but also the intercept in y = alpha + beta x.
    return counters, [key for key in keys if key[0] != "alpha" or len(keys) <= parameter_count]


def read_steps_text(path: Path) -> str:
    """Return the decoded text of a file of steps.

    Parameters
    ----------
    path : Path
        The file to read.

    Raises
    ------
    InputError
        If `path` is unreadable or larger than `MAX_BYTES`.
    """
    with prefix_read_errors(str(path)), convert_os_errors():
        check_is_file(path)
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it has more than {MAX_BYTES:,} bytes, which is the limit for steps", "steps")
        return decode_text(path.read_bytes())


def decode_text(content: bytes) -> str:
    """Decode `content`, replacing invalid bytes.

    Parameters
    ----------
    content : bytes
        UTF-8, or UTF-16 with a byte order mark, as PowerShell writes redirected output.
    """
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def _is_file_name(text: str) -> bool:
    """Return whether `text` is a file name: a single line with no list, too short to be a log."""
    return bool(text.strip()) and not re.search(r"[\n\r\0=]|^\W*(array\(|tensor\()?\[", text)


def _to_records(raw_steps: Any, parameter_count: int) -> list[Record]:
    if isinstance(raw_steps, str):
        if len(raw_steps) > MAX_BYTES:
            raise InputError(
                f"steps must have at most {MAX_BYTES:,} characters, got {len(raw_steps):,}.", "steps"
            )
        return parse_records(raw_steps)
    try:
        if hasattr(raw_steps, "columns"):
            raw_steps = {name: list(raw_steps[name]) for name in raw_steps.columns}
        if isinstance(raw_steps, Mapping):
            raw_steps = [
                dict(zip(raw_steps, row, strict=True)) for row in zip(*raw_steps.values(), strict=True)
            ]
        check_size(raw_steps.size if isinstance(raw_steps, np.ndarray) else 0)
        check_size(len(raw_steps := list(islice(raw_steps, MAX_VALUES + 1))))
        if raw_steps and all(isinstance(row, str) for row in raw_steps):
            return _to_records("\n".join(raw_steps), parameter_count)
        rows, value_count = [], 0
        for row in raw_steps:
            report_progress()
            rows.append(list(islice(_iter_named_values(row), MAX_VALUES + 1)))
            check_size(value_count := value_count + len(rows[-1]))
        # Transpose input that has one list per parameter.
        if len(rows) == parameter_count and len(rows[0]) > parameter_count + MAX_EXTRA_COLUMNS:
            rows = [list(row) for row in zip(*rows, strict=True)]
    except InputError:
        raise
    except TypeError, ValueError, OverflowError, RecursionError:
        formats_text = (
            "a row of numbers for each step: a list, an array, a DataFrame, printed lines or a file of them"
        )
        raise InputError(f"steps must be {formats_text}.", "steps") from None
    return [build_record((name for name, _ in row), (number for _, number in row)) for row in rows]


def _iter_named_values(item: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield (name, number text) for each number in the arbitrarily nested `item`."""
    item = item.tolist() if hasattr(item, "tolist") else item
    if isinstance(item, Mapping):
        for key, value in item.items():
            yield from _iter_named_values(value, normalize_header(key))
    elif isinstance(item, list | tuple):
        for value in item:
            yield from _iter_named_values(value, name)
    elif name != IGNORED_NAME:
        number = repr(float(item)).removesuffix(".0" if isinstance(item, int) else "")
        yield name, item.strip().lower() if isinstance(item, str) else number


def _check_shape(row_count: int, column_count: int, parameter_count: int) -> None:
    if row_count < 2:
        example = "such as “epoch 3: w = 0.51, b = 0.12”"
        count_text = "Only one step was" if row_count else "No steps were"
        raise InputError(
            f"{count_text} found. A check needs the parameters after two or more, {example}.", "steps"
        )
    if not parameter_count <= column_count <= parameter_count + MAX_EXTRA_COLUMNS:
        raise InputError(
            f"Each step has {format_count(column_count, 'number')} that could be a parameter, but this model "
            f"has {format_count(parameter_count, 'parameter')}. Print them all, or choose other columns or "
            "another model.",
            "steps",
        )


def _parse_step_labels(records: list[Record], key: RecordKey) -> Ints | None:
    """Return column `key` as integers if it is a valid step counter, else None."""
    labels = np.array([float(record.get(key, "nan")) for record in records])
    if len(labels) > 1 and key not in records[0]:
        labels[0] = min(labels[1] - 1, 0)
    is_counter = (
        np.all((labels >= -1) & (labels <= MAX_STEP))
        and np.all(labels % 1 == 0)
        and np.all(np.diff(labels) > 0)
    )
    return labels.astype(np.int64) if is_counter else None


def _build_steps(
    columns: list[list[str]], keys: list[RecordKey], labels: Ints | None, has_named_counter: bool
) -> ParsedSteps:
    values = np.array([[float(text) for text in column] for column in columns]).T
    errors = np.column_stack([_estimate_rounding_errors(column) for column in columns])
    is_integer = np.array([all(map(INTEGER_PATTERN.fullmatch, column)) for column in columns])
    if is_integer.all():
        errors[:] = 0.5 if np.nanmax(np.abs(values), initial=0) >= ROUNDED_INTEGER_THRESHOLD else 0.0
    else:  # a constant 0 or 1.0 does not reveal its format, so assume that of the other columns
        is_constant_integer = is_integer & np.all(values == values[0], axis=0)
        errors[:, is_constant_integer] = errors[:, ~is_constant_integer].min(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        can_be_float32 = not np.any(
            np.abs(values.astype(np.float32) - values) > errors + 4 * np.spacing(np.abs(values))
        )
    has_step_numbers = labels is not None and (has_named_counter or bool(np.any(np.diff(labels) > 1)))
    has_only_integers = bool(is_integer.all()) and not any(
        "." in text for column in columns for text in column
    )
    names = tuple(name for name, _ in keys)
    return ParsedSteps(values, errors, names, labels, has_step_numbers, can_be_float32, has_only_integers)


def _estimate_rounding_errors(column: list[str]) -> Floats:
    """Return the maximum rounding error of each number in `column`.

    0.5 may mean 0.5000, so each number is assumed to have the column's maximum count of decimals or of
    significant digits, whichever is coarser. One of the two is the column's format.
    """
    decimals = [Decimal(text).as_tuple() for text in column]
    digits = np.array([len(number.digits) for number in decimals], float)
    last_exponents = np.array(
        [number.exponent if isinstance(number.exponent, int) else np.nan for number in decimals], float
    )
    is_zero = np.array([number.digits == (0,) for number in decimals])
    has_exponent = np.array(["e" in text for text in column])
    exponents = np.full(len(column), -np.inf)
    for group_mask in (has_exponent, ~has_exponent):
        if (group_mask := group_mask & np.isfinite(last_exponents)).any():
            exponents[group_mask] = np.maximum(
                last_exponents[group_mask].min(),
                (last_exponents + digits)[group_mask] - digits[group_mask].max(),
            )
    exponents[is_zero] = np.nanmin(last_exponents, initial=0)
    return np.asarray(10.0 ** np.minimum(exponents, 308) / 2)
