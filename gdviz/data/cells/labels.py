"""Labels of text and class columns, and their order."""

import re
from collections.abc import Iterable, Sequence
from math import isnan, nan
from unicodedata import normalize

import numpy as np

from gdviz.data.cells.cell_parser import is_missing, to_number
from gdviz.utils.arrays import Floats, Pair

MAX_CLASSES = 100

_POSITIVE_PATTERN = re.compile(
    r"y|yes|t|true|on|\+|pos|positive|pass(ed)?|success|win|won|good|high|present|accept(ed)?|admit(ted)?"
    r"|approved?|survived|spam|ja|wahr|oui|vrai|s[ií]"
)
_NEGATIVE_PATTERN = re.compile(r"(n|no|not|non|none|false|fail|failed|absent|negative)\b.*|(un|non)\w+|<.*")
_BOOLEAN_LABEL_SETS = (
    {0, 1},
    {-1, 1},
    {"no", "yes"},
    {"n", "y"},
    {"f", "t"},
    {"fail", "pass"},
    {"false", "true"},
    {"ja", "nein"},
    {"non", "oui"},
)
_RATING_PATTERN = re.compile(r"[+$€£★☆]+")
_AMBIGUOUS_LABELS = ("none", "-")  # labels or missing values, depending on the other labels
_CATEGORY_WORDS = ("unknown", "nil", "nd")  # missing values among numbers, but categories among text


class LabelEncoder:
    """An encoder that assigns a code to each spelling in a column, in order of appearance."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._keys: set[str | float] = set()

    def encode_cell(self, cell: str) -> Pair:
        """Return the code of `cell` for both conventions, or NaN if it cannot be a label."""
        if not _can_be_label(cell):
            return nan, nan
        # Above the limit the column is rejected, so its labels need no distinct codes.
        if len(self._keys) > MAX_CLASSES + len(_AMBIGUOUS_LABELS + _CATEGORY_WORDS):
            return 0, 0
        self._keys.add(normalize_label(cell))
        code = self._codes.setdefault(cell, len(self._codes))
        return code, code

    def finalize_codes(self, codes: Floats) -> tuple[Floats, tuple[str, ...]]:
        """Return `codes` from `encode_cell` as indices into the final labels, and those labels."""
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(self._codes))
        cells_by_frequency = sorted(self._codes, key=lambda cell: -counts[self._codes[cell]])
        labels = find_labels(cells_by_frequency)
        canonical_spellings = _map_canonical_spellings(cells_by_frequency)
        return remap_codes(codes, [canonical_spellings[cell] for cell in self._codes], labels), labels


def _map_canonical_spellings(cells: Iterable[str]) -> dict[str, str]:
    """Map each of `cells` to the first spelling of its label.

    Case and whitespace are ignored, except among short codes such as AA, Aa and aa.
    """
    keys = {cell: normalize_label(cell) for cell in cells}
    if len(set(keys.values()) - {*_AMBIGUOUS_LABELS}) != 2 and all(len(cell) <= 2 for cell in keys):
        keys = {cell: cell if isinstance(key, str) else key for cell, key in keys.items()}
    canonical_spellings: dict[str | float, str] = {}
    return {cell: canonical_spellings.setdefault(key, cell) for cell, key in keys.items()}


def find_labels(cells: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct labels in `cells`, in order of appearance and without missing values."""
    labels = dict.fromkeys(_map_canonical_spellings(filter(_can_be_label, dict.fromkeys(cells))).values())
    if len(labels) <= 2:
        return tuple(labels)
    definite_labels = [label for label in labels if label.lower() not in _AMBIGUOUS_LABELS + _CATEGORY_WORDS]
    # "none" is a category alongside mild and severe, but missing alongside yes and no, or numbers.
    if not any(isnan(to_number(label)) for label in definite_labels):
        return tuple(definite_labels)
    missing_labels = _AMBIGUOUS_LABELS if is_boolean_labels(definite_labels) else ("-",)
    return tuple(label for label in labels if label.lower() not in missing_labels)


def remap_codes(codes: Floats, old_labels: Sequence[str], new_labels: Sequence[str]) -> Floats:
    """Convert `codes` from indices into `old_labels` to indices into `new_labels`; NaN if absent."""
    indices = {label: index for index, label in enumerate(new_labels)}
    lookup = np.array([*(indices.get(label, nan) for label in old_labels), nan])
    return lookup[np.where(np.isnan(codes), len(old_labels), codes).astype(np.intp)]


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Return `labels` sorted: numbers by value, then text by code point."""
    return tuple(sorted(labels, key=lambda label: (1, label) if isnan(n := to_number(label)) else (0, n)))


def sort_classes(labels: Sequence[str]) -> tuple[str, ...]:
    """Return `labels` sorted; of two, a label such as yes or pass comes second, as the positive class."""

    def get_sort_key(label: str) -> tuple[int, bool, str | float]:
        key, text = normalize_label(label), label.casefold()
        return (
            bool(_POSITIVE_PATTERN.fullmatch(text)) - bool(_NEGATIVE_PATTERN.fullmatch(text)),
            isinstance(key, str),
            key,
        )

    return tuple(sorted(labels, key=get_sort_key)) if len(labels) == 2 else sort_labels(labels)


def is_boolean_labels(labels: Iterable[str]) -> bool:
    """Return whether `labels` are a known Boolean pair, such as yes and no."""
    return set(map(normalize_label, labels)) in _BOOLEAN_LABEL_SETS


def normalize_label(label: str) -> str | float:
    """Return the comparison key of `label`: its number, or its text with case and spacing normalized."""
    number = to_number(label)
    return (
        " ".join(normalize("NFKC", label).casefold().split()).removesuffix(".") if isnan(number) else number
    )


def _can_be_label(cell: str) -> bool:
    return (
        not is_missing(cell)
        or cell.lower() in _AMBIGUOUS_LABELS + _CATEGORY_WORDS
        or bool(_RATING_PATTERN.fullmatch(cell))
    )
