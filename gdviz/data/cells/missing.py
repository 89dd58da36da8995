"""Sentinel numbers that denote a missing value, such as -999."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gdviz.data.cells.labels import normalize_label
from gdviz.utils.arrays import Floats

# 99 and -1 are also used as codes, but far more often as values.
_REPEATED_NINE_CODES = [
    float("9" * integer_digits + "." + "9" * decimal_digits)
    for integer_digits in range(3, 10)
    for decimal_digits in range(5)
]
CONVENTIONAL_MISSING_CODES = frozenset(
    [*(-code for code in _REPEATED_NINE_CODES), -99, -99.9, -99.99, -99.999, -9.99, -9.999, -999.25, -200]
) | {-777, -7777, -888, -8888, -32767, -32768, -1e30}
# As often a price or an upper limit as a code: kept as data, but excluded from a column's range.
_POSITIVE_SENTINELS = (*_REPEATED_NINE_CODES, 1e30)


@dataclass(frozen=True)
class MissingValueSpec:
    """The parsed `missing` option."""

    explicit_codes: frozenset[str | float] = frozenset()
    detects_conventional_codes: bool = True

    @classmethod
    def from_option(cls, option: str | Sequence[str] | None) -> Self:
        """Parse `option`, a list or comma-separated string of codes; "none" disables automatic detection."""
        items = option.split(",") if isinstance(option, str) else option or ()
        keys = {normalize_label(item.strip()) for item in items}
        return cls(frozenset(keys - {"none"}), "none" not in keys)

    def find_codes(self, values: Floats) -> tuple[float, ...]:
        """Return the sorted missing-value codes that occur in `values`."""
        explicit_codes = [
            code for code in self.explicit_codes if isinstance(code, float) and (values == code).any()
        ]
        if not self.detects_conventional_codes:
            return tuple(sorted(explicit_codes))
        remaining_values = values[~np.isin(values, explicit_codes)] if explicit_codes else values
        return tuple(sorted(explicit_codes + _find_conventional_codes(remaining_values)))


def _find_conventional_codes(values: Floats) -> list[float]:
    """Return the conventional codes that repeat in `values` and are outliers.

    An outlier lies below the other values by more than their range, or is negative while they are not.
    """
    if np.fmin.reduce(values, initial=np.nan) not in {*CONVENTIONAL_MISSING_CODES, -np.inf}:
        return []
    values = values[np.isfinite(values)]
    candidate_mask = np.isin(values, [*CONVENTIONAL_MISSING_CODES, *_POSITIVE_SENTINELS])
    if candidate_mask.all():
        return []
    regular_values = values[~candidate_mask]
    low, high = float(regular_values.min()), float(regular_values.max())
    codes, counts = np.unique(values[candidate_mask & (values < 0)], return_counts=True)
    return [code for code in codes[counts > 1].tolist() if low - code > high - low or low >= 0]
