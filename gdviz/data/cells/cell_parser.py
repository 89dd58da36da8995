"""Classification of one cell's text as a number, a date, a missing value or text."""

import re
from enum import Enum
from functools import lru_cache
from math import isnan, nan

from gdviz.data.cells.dates import parse_date, with_year_first
from gdviz.utils.arrays import Pair


class CellKind(Enum):
    """The type of a cell's content."""

    NUMBER = "number"
    DATE = "date"
    MISSING = "missing"
    TEXT = "text"


VALUE_KINDS = (CellKind.NUMBER, CellKind.DATE)
_MISSING_PATTERN = re.compile(
    r"[\W_]*|[<(\[]?(n[./]? ?[ad]\.?|[-+]?nan|nat|null|none|nil|missing|unknown|no data|not available"
    r"|k\.a\.|\\n|#[\w/]+[!?]|#n/?[av])[>)\]]?",
    re.IGNORECASE,
)
_CURRENCY_REGEX = (
    r"(?:[A-Z]{0,2}[$¢£¥₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|Rs\.?|Fr\.)"
)
# A footnote mark, a statistical flag ("12.3 p" is provisional), or a comment.
_FOOTNOTE_REGEX = r"(?:\*+|\s?\[\w{1,3}\]|\s[bdeprsu]{1,2}|\s+(?:#|//|<-).*)"
_NUMBER_PATTERN = re.compile(
    rf"(?P<prefix>'?[-+(]?\s?(?:{_CURRENCY_REGEX}\s*|%)?[-+(]?)"
    r"(?P<digits>[.,]?0(?:[0.,'’\s]*0)?[.,]?)(?P<exponent>[eED][-+]?0+)?"
    rf"(?P<suffix>\)?\s*(?:{_CURRENCY_REGEX}|%)?[-)]?){_FOOTNOTE_REGEX}?"
)
_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(rf"(0*|0{{1,3}}(?:([{group}'’\s])(?:00\2)*000)(?:\2[0]{{3}})*)(?:[{mark}]0*)?")
    for mark, group in (".,", ",.")
}
_ASCII_TRANSLATION = str.maketrans("−–‐‑－０１２３４５６７８９．，％", "-----0123456789.,%")
_DIGIT_MASK_TRANSLATION = bytes.maketrans(b"123456789", b"000000000")
_INFINITY_PATTERN = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE | re.ASCII)
# Matches most cells, which `float` parses much faster.
_SIMPLE_NUMBER_PATTERN = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]{1,99})?")
_GROUP_SEPARATOR_PATTERN = re.compile(r"['’\s]")


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or denotes a missing value."""
    return bool(_MISSING_PATTERN.fullmatch(cell)) and "∞" not in cell


def is_comment(cell: str) -> bool:
    """Return whether `cell` is text or a comment marker."""
    return classify_cell(cell) is CellKind.TEXT or cell in ("#", "*", "//", "<-")


def is_comment_start(cell: str) -> bool:
    """Return whether `cell`, which follows a row's last column, starts a comment.

    In that position a symbol such as ? cannot be a missing value.
    """
    return classify_cell(cell) is CellKind.TEXT or not any(map(str.isalnum, cell))


def parse_number(cell: str) -> Pair:
    """Return the value of `cell` with a decimal point and with a decimal comma; NaN where invalid."""
    if not cell.isascii():
        cell = cell.translate(_ASCII_TRANSLATION)
    number_format = (
        _parse_number_format(cell.encode().translate(_DIGIT_MASK_TRANSLATION)) if len(cell) < 400 else None
    )
    if number_format is None:
        return (float(cell.replace("∞", "inf")),) * 2 if _INFINITY_PATTERN.fullmatch(cell) else (nan, nan)
    sign, digit_slice, exponent_slice, has_group_separators, allows_point, allows_comma = number_format
    digits = (
        _GROUP_SEPARATOR_PATTERN.sub("", cell[digit_slice]) if has_group_separators else cell[digit_slice]
    )
    # A number with thousands separators cannot start with zero.
    if allows_point and allows_comma and digits[0] == "0" and not has_group_separators:
        allows_point, allows_comma = "," not in digits, "." not in digits
    exponent = "e" + cell[exponent_slice][1:] if exponent_slice else ""
    return (
        sign * float(digits.replace(",", "") + exponent) if allows_point else nan,
        sign * float(digits.replace(".", "").replace(",", ".") + exponent) if allows_comma else nan,
    )


@lru_cache(4096)
def _parse_number_format(digit_mask: bytes) -> tuple[int, slice, slice | None, bool, bool, bool] | None:
    """Return the format of all numbers that match `digit_mask`, or None if it is not a number.

    The fields are the sign, the digit and exponent slices, whether spaces or apostrophes group the digits,
    and whether a decimal point and a decimal comma are valid.
    """
    match = _NUMBER_PATTERN.fullmatch(digit_mask.decode())
    if not match:
        return None
    digits, affixes = match["digits"], match["prefix"] + match["suffix"]
    if affixes.count("(") != affixes.count(")") or sum(map(affixes.count, "+-(")) > 1:
        return None
    allows_point, allows_comma = (bool(_PATTERNS_BY_DECIMAL_MARK[mark].fullmatch(digits)) for mark in ".,")
    if allows_point and "," in digits and match["prefix"].strip("-+( ") in ("$", "£"):
        allows_comma = False  # the comma in $1,234 is never a decimal mark
    sign = -1 if "-" in affixes or "(" in affixes else 1
    exponent = slice(*match.span("exponent")) if match["exponent"] else None
    return (
        sign,
        slice(*match.span("digits")),
        exponent,
        bool(_GROUP_SEPARATOR_PATTERN.search(digits)),
        allows_point,
        allows_comma,
    )


def to_number(cell: str) -> float:
    """Return the value of `cell` under whichever decimal mark is valid, for checks independent of it."""
    if _SIMPLE_NUMBER_PATTERN.fullmatch(cell):
        return float(cell)
    point_value, comma_value = parse_number(cell)
    return comma_value if isnan(point_value) else point_value


@lru_cache(1 << 15)  # large enough for the sample of a wide table
def classify_cell(cell: str) -> CellKind:
    """Return whether `cell` is a number, a missing value, a date or text, tested in that order.

    Parameters
    ----------
    cell : str
        The text of one cell.
    """
    if not isnan(to_number(cell)):
        return CellKind.NUMBER
    if is_missing(cell):
        return CellKind.MISSING
    return (
        CellKind.TEXT
        if all(map(isnan, parse_date(cell) + parse_date(with_year_first(cell))))
        else CellKind.DATE
    )
