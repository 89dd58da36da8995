"""Axis scales and tick positions. Tick labels show full values, never offsets."""

import math
from typing import Any

import numpy as np

from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import format_number

Ticks = list[tuple[float, str]]
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
FALLBACK_TICK_COUNT = 5  # the rounded tick step is up to 2.5 times the requested one
DAY_RANGE = (-719162, 2932896)  # days since 1970, for the years 1 to 9999


def format_display_number(value: float, digits: int = 4) -> str:
    """Format `value` with a Unicode minus sign.

    Parameters
    ----------
    digits
        Number of significant digits.
    """
    return format_number(value, digits).replace("-", "−")


def format_fixed_width(value: float, digits: int = 4) -> str:
    """Format `value` with trailing zeros, so that a changing number keeps its width."""
    if value and 1e-3 <= abs(value) < 10**digits:
        return f"{value:#.{digits}g}".rstrip(".").replace("-", "−")
    return format_display_number(value, digits)


def format_to_width(value: float, max_width: float, max_digits: int) -> str:
    """Format `value` with as many significant digits as fit, never zero-filling dropped digits.

    Parameters
    ----------
    max_width
        Available width, in digit widths.
    max_digits
        Maximum number of significant digits.
    """
    for digits in range(max_digits, 0, -1):
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        scientific_text = f"{mantissa}e{int(exponent or 0)}".replace("-", "−")
        for text in (
            [scientific_text]
            if abs(value) >= 10**digits
            else [format_fixed_width(value, digits), scientific_text]
        ):
            if len(text) - 0.5 * ("." in text) + 0.3 * text.count("−") <= max_width:
                return text
    return text


def compute_tick_values(low: float, high: float, max_count: float, min_step: float = 0) -> Floats:
    """Return ticks in [`low`, `high`] with a step of 1, 2 or 5 times a power of ten."""
    raw_step = max((high - low) / max(max_count, 1.5), min_step)
    power = 10.0 ** math.floor(math.log10(raw_step))
    step = next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= raw_step * (1 - 1e-9))
    return (
        math.ceil(low / step - 1e-9)
        + np.arange(math.floor(high / step + 1e-9) - math.ceil(low / step - 1e-9) + 1.0)
    ) * step


def format_tick_labels(values: list[float]) -> list[str]:
    """Format all `values` in scientific notation if that is clearly shorter, else in full."""
    full_labels = [format_display_number(value, 14) for value in values]
    parts = (f"{value:.13e}".partition("e") for value in values)
    short_labels = [
        format_display_number(float(mantissa), 14) + (f"e{int(power)}" if int(power) else "")
        for mantissa, _, power in parts
    ]
    is_shorter = max(map(len, short_labels), default=0) + 3 < max(map(len, full_labels), default=0)
    return [text.replace("-", "−") for text in short_labels] if is_shorter else full_labels


class LinearScale:
    """A linear axis scale with ticks at least `min_step` apart; the base class of all scales."""

    def __init__(self, min_step: float = 0) -> None:
        self._min_step = min_step

    def transform_values(self, values: Any) -> Any:
        """Map data `values` to axis coordinates."""
        return values

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        """Return about `max_count` (position, label) ticks for `span`, in axis coordinates."""
        values = compute_tick_values(*span, max_count, self._min_step).tolist()
        if len(values) < 2:  # a single tick does not show the scale
            values = compute_tick_values(*span, FALLBACK_TICK_COUNT, self._min_step).tolist()
        return list(zip(values, format_tick_labels(values), strict=True))


class CountScale(LinearScale):
    """A linear scale for non-negative counts."""

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        return [
            (position, _format_count_tick(position))
            for position, _ in super().compute_ticks(span, max_count)
            if position >= 0
        ]


def _format_count_tick(value: float) -> str:
    if value >= 1e12:
        return format_display_number(value)
    return f"{value / 1e6:,.10g} M" if value >= 1e6 else f"{value:,.10g}"


class LogScale(LinearScale):
    """A base-10 logarithmic scale."""

    def transform_values(self, values: Any) -> Any:
        return np.log10(np.maximum(values, 1e-300))

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        low, high = np.clip(span, -300, 300).tolist()
        if high - low < 0.7:
            values = compute_tick_values(10**low, 10**high, max_count).tolist() if high > low else []
            return [
                (math.log10(value), text)
                for value, text in zip(values, format_tick_labels(values), strict=True)
                if value > 0
            ]
        powers = [round(power) for power in compute_tick_values(low - 0.99, high, max_count + 1, min_step=1)]
        ticks_per_decade = 4 if high - low < 1.1 else int(np.clip((max_count + 1) / (high - low), 1, 3))
        multiples = ([1], [1, 3], [1, 2, 5], [1, 2, 3, 5])[ticks_per_decade - 1]
        as_powers = len(multiples) == 1 and (low < -3.5 or high > 5)
        ticks = [
            (
                power + math.log10(multiple),
                "10" + str(power).translate(SUPERSCRIPTS)
                if as_powers
                else format_display_number(multiple * 10.0**power),
            )
            for power in powers
            for multiple in multiples
        ]
        visible_ticks = [tick for tick in ticks if low <= tick[0] <= high]
        return (
            self.compute_ticks(span, FALLBACK_TICK_COUNT)
            if len(visible_ticks) < 2 and max_count < FALLBACK_TICK_COUNT
            else visible_ticks
        )


class SymlogScale(LinearScale):
    """A symmetric logarithmic scale, linear for magnitudes below `linear_threshold`."""

    def __init__(self, linear_threshold: float) -> None:
        super().__init__()
        self._min_exponent = math.floor(math.log10(linear_threshold))

    def transform_values(self, values: Any) -> Any:
        return np.arcsinh(np.asarray(values) * (3 / 10.0**self._min_exponent)) / math.log(10)

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        stride = math.ceil((span[1] - span[0]) / max(1.5 * max_count, 1))
        powers = range(self._min_exponent + stride - 1, min(self._min_exponent + 40 * stride, 100), stride)
        magnitudes = [float(f"1e{power}") for power in powers]
        values = [
            candidate
            for candidate in (0.0, *magnitudes, *(-magnitude for magnitude in magnitudes))
            if span[0] <= self.transform_values(candidate) <= span[1]
        ]
        return [(float(self.transform_values(value)), format_display_number(value)) for value in values]


class LogTimeScale(LinearScale):
    """A time scale that is logarithmic from the first step on and includes zero."""

    def transform_values(self, values: Any) -> Any:
        return np.log10(1 + np.asarray(values) / self._min_step)

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        first_power = math.ceil(math.log10(self._min_step))
        stride = math.ceil((span[1] - span[0]) / max(1.3 * max_count, 1))
        values = [0.0, *(10.0**power for power in range(first_power, first_power + 14, stride))]
        return [
            (position, _format_count_tick(value))
            for value in values
            if span[0] <= (position := float(self.transform_values(value))) <= span[1]
        ]


class DateScale(LinearScale):
    """A date scale for values in days since 1970."""

    STEPS = (
        ("Y", 365.25, (1000, 500, 200, 100, 50, 20, 10, 5, 2, 1)),
        ("M", 30.44, (6, 3, 2, 1)),
        ("D", 1, (14, 7, 2, 1)),
        ("m", 1 / 1440, (720, 360, 180, 60, 30, 10, 5, 1)),
        ("s", 1 / 86400, (30, 10, 5, 1)),
    )

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        low, high = np.clip(span, *DAY_RANGE).tolist()
        steps = [
            (unit, count)
            for unit, days, counts in self.STEPS
            for count in counts
            if count * days * max_count >= high - low
        ]
        unit, count = steps[-1] if steps else ("Y", 5000)
        start, stop = (
            np.datetime64(round(day * 86400), "s").astype(f"M8[{unit}]").astype(int) for day in (low, high)
        )
        origin = 1970 if unit == "Y" else 0
        timestamps = np.arange(start - (start + origin) % count, stop + 1, count).astype(f"M8[{unit}]")
        positions = timestamps.astype("M8[s]").astype(float) / 86400
        return [
            (position, str(timestamp).replace("T", " "))
            for position, timestamp in zip(positions, timestamps, strict=True)
            if low <= position <= high
        ]


class ClassLabelScale(LinearScale):
    """A probability scale with the class names at 0 and 1."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        super().__init__()
        self._names = dict(zip((0.0, 1.0), classes, strict=True))

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        positions = (position for position in (0.0, 0.5, 1.0) if span[0] <= position <= span[1])
        return [(position, self._names.get(position, "0.5")[:14]) for position in positions]
