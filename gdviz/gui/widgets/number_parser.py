"""Locale-aware parsing of numbers typed into fields.

Most formats are unambiguous and need no locale. Only forms such as 1.500 and 1,500 depend on it.
"""

from typing import Any

from PySide6.QtCore import QLocale

from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AMBIGUOUS_NUMBER_PATTERN, Number, Option, Point, split_numbers


def parse_typed_value(option: Option, text: str) -> Any:
    """Parse and validate `text` for `option`; an InputError names the label, not the keyword."""
    if isinstance(option, Number):
        text = normalize_number_text(text, option.name, option.is_integer)
    elif isinstance(option, Point):
        text = ";".join(normalize_number_text(part, option.name) for part in split_numbers(text))
    try:
        return option.parse(text)
    except InputError as error:
        if str(error).startswith(f"{option.name} "):
            raise InputError(option.label + str(error).removeprefix(option.name), error.option) from error
        raise


def normalize_number_text(text: str, option: str | None = None, is_integer: bool = False) -> str:
    """Resolve an ambiguous separator in `text` by locale, or raise InputError for `option`."""
    number = text.strip().replace("−", "-")
    if not AMBIGUOUS_NUMBER_PATTERN.fullmatch(number):
        return text
    if QLocale().decimalPoint() == ".":
        return number.replace(",", "")
    integer_text = number.replace(",", "").replace(".", "")
    if is_integer:
        return integer_text
    if "," in number:
        return number.replace(",", ".")
    # In this locale "." is the thousands separator, but gdviz displays numbers with a decimal point.
    raise InputError(f"{number} is ambiguous; type {integer_text} or {number.replace('.', ',')}.", option)
