"""Option types. One declaration defines the keyword, the CLI flag, the widget and the saved value."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_number

AUTO = "auto"
MAX_MAGNITUDE = 1e100  # squares of larger values are too close to overflow
BOOLEAN_STRINGS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
# The separator may be a decimal or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED_NUMBER_PATTERN = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d*)?"
)


@dataclass(frozen=True)
class Option:
    """A free-text option, and the base class of the other option types."""

    name: str
    label: str
    default: Any
    help: str

    def parse(self, value: Any) -> Any:
        """Validate and convert `value`, which comes from Python, user text or a saved file."""
        if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
            raise self.make_error(value, "text")
        return str(value)

    def format_value(self, value: Any) -> str:
        """Return the text that `parse` converts back to `value`."""
        return "" if value is None else str(value)

    def make_error(self, value: Any, expected: str) -> InputError:
        """Return an InputError saying that this option must be `expected`, but is `value`."""
        return InputError(f"{self.name} must be {expected}, got {value!r:.60}.", self.name)


@dataclass(frozen=True)
class Choice(Option):
    """An option whose value is one of the keys of `labels`."""

    labels: Mapping[str, str] = field(default_factory=dict, hash=False)

    def parse(self, value: Any) -> str:
        choice = str(value).strip().lower().replace("_", "-")
        if choice not in self.labels:
            raise self.make_error(value, "one of " + ", ".join(self.labels))
        return choice


@dataclass(frozen=True)
class Number(Option):
    """A numeric option from `low` to `high`; it also accepts "auto" if that is its default."""

    low: float = 0.0
    high: float = MAX_MAGNITUDE
    excludes_low: bool = False
    excludes_high: bool = False
    is_integer: bool = False

    def parse(self, value: Any) -> float | str:
        if self.default == AUTO and str(value).strip().lower() == AUTO:
            return AUTO
        number = parse_number(value, self.is_integer)
        satisfies_low = number > self.low if self.excludes_low else number >= self.low
        satisfies_high = number < self.high if self.excludes_high else number <= self.high
        if not (satisfies_low and satisfies_high) or (self.is_integer and not number.is_integer()):
            raise self.make_error(value, self._describe_expected())
        return int(number) if self.is_integer else number

    def format_value(self, value: Any) -> str:
        return format_number(value, 15) if isinstance(value, float) else super().format_value(value)

    def _describe_expected(self) -> str:
        if self.is_integer:
            expected = f"an integer from {self.low:,.0f} to {self.high:,.0f}"
        else:
            expected = f"a number {'above' if self.excludes_low else 'of at least'} {format_number(self.low)}"
            expected += f" and {'below' if self.excludes_high else 'at most'} {format_number(self.high)}"
        return expected + (", or auto" if self.default == AUTO else "")


@dataclass(frozen=True)
class Switch(Option):
    """A boolean option: True or False in Python, yes or no as text."""

    def parse(self, value: Any) -> bool:
        text = str(value).strip().lower()
        if text not in BOOLEAN_STRINGS:
            raise self.make_error(value, "yes or no (True or False in Python)")
        return BOOLEAN_STRINGS[text]

    def format_value(self, value: Any) -> str:
        return "yes" if value else "no"


@dataclass(frozen=True)
class Point(Option):
    """An option that holds one or more numbers, or "random". The objective validates the count."""

    def parse(self, value: Any) -> tuple[float, ...] | str:
        if isinstance(value, str) and value.strip().lower() == "random":
            return "random"
        try:
            parts = split_numbers(value) if isinstance(value, str) else np.array(value, object, ndmin=1)
            numbers = tuple(parse_number(part) for part in parts)
        except ValueError:  # arrays with mismatched shapes
            numbers = ()
        if not numbers or not all(abs(number) <= MAX_MAGNITUDE for number in numbers):
            expected = "a number for each parameter, such as -1,2.5 (each within ±1e100), or random"
            raise self.make_error(value, expected)
        return numbers

    def format_value(self, value: Any) -> str:
        if isinstance(value, tuple):
            return ", ".join(format_number(part, 15) for part in value)
        return super().format_value(value)


def split_numbers(text: str) -> list[str]:
    """Split a list of numbers such as "1,2", "1, 2" or "1 2" into its items.

    Parameters
    ----------
    text
        If semicolons or spaces separate the items, a comma within one may be a decimal separator.
    """
    text = text.strip().strip("()[] ")
    if ";" in text:
        return text.split(";")
    return re.split(r"\s+,\s*|,?\s+" if re.search(r"\s", text) else ",", text)


def parse_number(value: Any, is_integer: bool = False) -> float:
    """Convert `value` to a float, independent of the locale; return NaN if invalid or ambiguous.

    Parameters
    ----------
    value
        A real scalar or text.
    is_integer
        Whether an integer is expected, in which case "1,500" is read as 1500.
    """
    try:
        if isinstance(value, str):
            return float(_normalize_number_text(value.strip().replace("−", "-"), is_integer))
        # Rejects bool, complex and bytes.
        is_real = np.ndim(value) == 0 and np.asarray(value).dtype.kind not in "bcS"
        return float(value) if is_real else math.nan
    except TypeError, ValueError, OverflowError:
        return math.nan


def _normalize_number_text(text: str, is_integer: bool) -> str:
    """Normalize the separators in `text`: 10 000, 1.234,5 and 2,5 become 10000, 1234.5 and 2.5."""
    # 1.500 is parsed as in Python; 1,500 is unambiguous only as an integer.
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
        return text.replace(",", "") if is_integer else text
    if grouped_match := GROUPED_NUMBER_PATTERN.fullmatch(text):
        text = text.replace(grouped_match["mark"], "")
    return text.replace(",", ".")
