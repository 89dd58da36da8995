"""Human-readable number formatting and rounding."""

import math
from decimal import ROUND_FLOOR, Context


def format_number(value: float, digits: int = 4) -> str:
    """Format `value`, with an exponent only where it is shorter: 0.25, 12500, 1e-5.

    Parameters
    ----------
    value
        A non-finite value gives "undefined".
    digits
        Number of significant digits.
    """
    if not math.isfinite(value):
        return "undefined"
    if 1 <= abs(rounded_value := round_significant(value, digits)) < 1e6:
        # Zero-filled digits would look exact, unless `digits` is low enough to signal an approximation.
        return f"{value:.0f}" if digits > 3 and abs(rounded_value) >= 10**digits else f"{rounded_value:.15g}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")  # adding zero turns -0 into 0
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def round_significant(value: float, digits: int) -> float:
    """Round `value` to `digits` significant digits."""
    return float(f"{value:.{digits}g}")


def round_to_difference(value: float, difference: float) -> float:
    """Round `value` to the decimal place of the second significant digit of `difference`.

    Parameters
    ----------
    difference
        Nonzero, in the units of `value`.
    """
    return round(value, 1 - math.floor(math.log10(abs(difference))))


def format_subscript(number: int | str) -> str:
    """Return `number` as text with Unicode subscript digits."""
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def format_count(count: float, noun: str) -> str:
    """Format `count` with a pluralized noun: 1 step, 2,000 steps, 3.1e15 steps.

    Parameters
    ----------
    noun
        Singular form; the plural appends "s".
    """
    amount = f"{round(count):,}" if count < 1e12 else format_number(count, 2)
    return f"{amount} {noun}{'' if amount == '1' else 's'}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with two significant digits: 0.25 gives "25 %"."""
    return f"{format_number(100 * fraction, 2)} %"


def round_down(value: float, digits: int) -> float:
    """Round `value` down to `digits` significant digits, so that a displayed limit is safe to use.

    It is first rounded to 13 digits, so that floating-point error does not turn 1 into 0.999.
    """
    return float(Context(prec=digits, rounding=ROUND_FLOOR).create_decimal(f"{value:.13g}"))
