"""Resolution of ambiguous formats such as 1,234 and 01/02/2020, or an error if nothing resolves them."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from gdviz.data.cells.cell_parser import CellKind, parse_number
from gdviz.data.cells.dates import infer_pivot_year, is_year_first, parse_date, with_year_first
from gdviz.data.column_parser import ColumnRequest, Interpretations, is_pandas_parsable
from gdviz.data.structure.headers import Column, quote_text
from gdviz.data.structure.table_structure import TableStructure
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.errors import InputError

CONVENTION_CHOICES = {"decimal": ("point", "comma"), "dates": ("day-first", "month-first", "year-first")}
_PRIMARY, _ALTERNATE = 0, 1
_GROUPED_NUMBER_PATTERN = re.compile(r"\D*[1-9]\d{0,2}([.,])\d\d(\d)\D*")
_THREE_DIGIT_PATTERN = re.compile(r"\D*(?<![.,])[1-9]\d\d\D*")


def get_option_name(column: Column) -> str:
    """Return the option that selects the convention of `column`: "dates" or "decimal"."""
    return "dates" if column.kind is CellKind.DATE else "decimal"


def build_column_request(structure: TableStructure, column: Column, choice: str) -> ColumnRequest:
    """Return the request for parsing `column`; `choice` is the value of its `decimal` or `dates` option."""
    if column.kind is CellKind.DATE:
        return ColumnRequest(column, _build_date_parser(column, choice), None, is_pandas_parsable(column))
    conventions = set(column.conventions)
    if not conventions:
        conventions = (
            _infer_conventions(structure, column, "1.234")
            if choice == "auto"
            else {CONVENTION_CHOICES["decimal"].index(choice)}
        )
    return ColumnRequest(
        column,
        parse_number,
        ".,"[conventions.pop()] if len(conventions) == 1 else None,
        is_pandas_parsable(column),
    )


def _build_date_parser(column: Column, choice: str) -> Callable[[str], Pair]:
    year_first = is_year_first(column.sample) if choice == "auto" else choice == "year-first"
    if year_first is None:
        cell = next(cell for cell in column.sample if with_year_first(cell) != cell)
        raise InputError(
            f"{quote_text(cell)} in column {quote_text(column.name)} is ambiguous: "
            "the year could come first or last. Set dates to day-first, month-first or year-first.",
            "dates",
        )
    if not year_first:
        return partial(parse_date, pivot_year=infer_pivot_year(column.sample))
    pivot_year = infer_pivot_year(map(with_year_first, column.sample))
    return lambda cell: parse_date(with_year_first(cell), pivot_year)


def resolve_convention(
    structure: TableStructure, column: Column, interpretations: Interpretations, choice: str
) -> Floats:
    """Return the values of `column` under the resolved convention, or raise InputError if ambiguous.

    The column's own cells take precedence, then the user's `choice`, then the rest of the file.
    """
    primary, alternate = interpretations.primary, interpretations.alternate
    if primary is alternate:
        return primary
    option = get_option_name(column)
    primary_missing, alternate_missing = np.isnan(primary), np.isnan(alternate)
    ambiguous_mask = (primary != alternate) & ~primary_missing & ~alternate_missing
    conventions = interpretations.find_required_conventions() | column.conventions
    if not ambiguous_mask.any():
        conventions = {_PRIMARY}
    elif len(conventions) != 1 and choice in CONVENTION_CHOICES[option][:2]:
        conventions = {CONVENTION_CHOICES[option].index(choice)}
    else:
        row = int(ambiguous_mask.argmax())
        cell = structure.rows.get_cells(row)[column.index]
        if not conventions:
            conventions = _infer_conventions(structure, column, cell)
        elif option == "decimal" and "." in cell and structure.rows.separator == ",":
            # One stray comma must not make every 1.234 a number with a thousands separator.
            conventions.add(_PRIMARY)
        if len(conventions) != 1:
            if option == "dates":
                ambiguity_text = "the day or the month could come first"
            else:
                ambiguity_text = f"it could be {primary[row]:g} or {alternate[row]:g}"
            choices_text = " or ".join(CONVENTION_CHOICES[option][:2])
            raise InputError(
                f"{quote_text(cell)} in column {quote_text(column.name)}, line {structure.rows.lines[row]}, "
                f"is ambiguous: {ambiguity_text}. Set {option} to {choices_text}.",
                option,
            )
    return (
        np.where(primary_missing, alternate, primary)
        if conventions == {_PRIMARY}
        else np.where(alternate_missing, primary, alternate)
    )


def check_percentages(
    structure: TableStructure, column: Column, interpretations: Interpretations, values: Floats
) -> None:
    """Raise InputError if `column` has both percentages and values that may be fractions, as 2% and 0.04."""
    if not interpretations.has_percent_sign.any():
        return
    is_percentage = interpretations.has_percent_sign & np.isfinite(values)
    is_fraction = ~is_percentage & (values != 0) & (np.abs(values) <= 1)
    if is_percentage.any() and is_fraction.any():
        rows = int(is_percentage.argmax()), int(is_fraction.argmax())
        percentage, fraction = (
            f"{quote_text(structure.rows.get_cells(row)[column.index])} on line {structure.rows.lines[row]}"
            for row in rows
        )
        value = values[rows[1]]
        raise InputError(
            f"Column {quote_text(column.name)} is ambiguous: it has {percentage}, so {fraction} could be "
            f"{value:g}% or {100 * value:g}%. Write all of its values with a % sign, or none.",
            "decimal",
        )


def _infer_conventions(structure: TableStructure, column: Column, cell: str) -> set[int]:
    """Return the conventions that the rest of the file suggests for the ambiguous `cell` of `column`."""
    conventions = set(structure.conventions.get(column.kind, ()))
    if column.kind is CellKind.DATE:
        # Dates with dots start with the day.
        return conventions or ({_PRIMARY} if re.match(r"\d+\.", cell) else set())
    thousands_convention = _ALTERNATE if "." in cell else _PRIMARY
    if "." in cell and (structure.rows.separator == "," or structure.rows.is_space_delimited):
        return conventions | {_PRIMARY}
    last_digits = {match[2] for match in map(_GROUPED_NUMBER_PATTERN.fullmatch, column.sample) if match}
    has_hundreds = any(map(_THREE_DIGIT_PATTERN.fullmatch, column.sample))
    if has_hundreds and "0" in last_digits:  # if 1,200 meant 1.2, then 950 would be written 950,000
        return conventions | {thousands_convention}
    if (
        not conventions
        and "." in cell
        and structure.rows.separator != ";"
        and not has_hundreds
        and last_digits != {"0"}
    ):
        return {_PRIMARY}
    return conventions
