"""Column names, and lookup of a column by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import isnan

from gdviz.data.cells.cell_parser import CellKind, classify_cell, parse_number
from gdviz.data.cells.dates import parse_date
from gdviz.utils.errors import InputError

YEAR_PATTERN = re.compile(r"(1[89]|20)\d\d|2100")
_DATE_NAME_PATTERN = re.compile(r"date|datum|fecha|day|month|time|yyyymm", re.IGNORECASE)
_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|.{0,6}[/°%²³$€£].{0,6}|[kcmµn]?(m|g|s|l|L|V|A|W|J|N|Pa|Hz)|-|K|C|h|sec|min"
    r"|[dD]eg ?\w?|units?|ppm|(second|minute|hour|day|year|meter|metre|dollar|inche|pound|gram|degree)s"
    r"|USD|EUR"
)


@dataclass(frozen=True, eq=False)
class Column:
    """A table column: its name, position, inferred kind and a sample of its cells."""

    name: str
    index: int  # among a row's cells, including empty columns
    kind: CellKind
    sample: tuple[str, ...]
    titles: tuple[str, ...]  # its cell in each header row

    @cached_property
    def nonmissing_cells(self) -> list[str]:
        """The cells of the sample that are not missing."""
        missing_kind = CellKind.MISSING
        return [cell for cell in self.sample if classify_cell(cell) is not missing_kind]

    @cached_property
    def conventions(self) -> frozenset[int]:
        """The number or date conventions (0 primary, 1 alternate) that some sampled cell requires."""
        pairs = map(parse_date if self.kind is CellKind.DATE else parse_number, set(self.sample))
        return frozenset(
            int(isnan(primary)) for primary, alternate in pairs if isnan(primary) != isnan(alternate)
        )


def is_numeric_header(row: list[str], data_rows: list[list[str]]) -> bool:
    """Return whether the numbers in `row` are names (years, or 0, 1, 2, …) unlike the `data_rows`."""
    indices = [index for index, cell in enumerate(row) if classify_cell(cell) is CellKind.NUMBER]
    names = [row[index] for index in indices]
    columns = [[cells[index] for cells in data_rows if index < len(cells)] for index in indices]
    if len(names) < 2 or not data_rows:
        return False
    if all(map(YEAR_PATTERN.fullmatch, names)):
        steps = [int(right) - int(left) for left, right in pairwise(names)]
        is_monotonic = min(steps) > 0 or max(steps) < 0
        year_flags = [all(map(YEAR_PATTERN.fullmatch, column)) for column in columns]
        is_regular = set(steps) <= {1, -1} or max(map(abs, steps)) <= 50
        return is_monotonic and is_regular and not any(year_flags)
    if names != [str(position) for position in range(len(names))]:
        return False
    has_index_column = row[0] == "" and all(cells[0] for cells in data_rows)
    return has_index_column or len(names) > 4 or all(len(cell) > 6 for column in columns for cell in column)


def build_columns(
    header_rows: list[list[str]], samples: list[tuple[CellKind, tuple[str, ...]]]
) -> tuple[Column, ...]:
    """Return the columns that have a title or any content, with unique names."""
    # On ties, the row nearest the data comes first.
    ranked_rows = sorted(header_rows, key=_score_header_row)[::-1]
    column_fields = []
    for index, (kind, sample) in enumerate(samples):
        titles = tuple(" ".join(row[index].split()) for row in ranked_rows if index < len(row) and row[index])
        if titles or any(sample):
            column_fields.append((index, kind, sample, titles))
    names = [
        titles[0] if titles else f"column {position}" if header_rows else str(position)
        for position, (*_, titles) in enumerate(column_fields, 1)
    ]
    return tuple(
        _infer_date_kind(Column(name, *column))
        for name, column in zip(deduplicate_names(names), column_fields, strict=True)
    )


def deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` made unique by appending the 1-based position to each duplicate.

    Parameters
    ----------
    names : list of str
        Column names, in column order.
    """
    while len(counts := Counter(names)) < len(names):
        names = [
            f"{name} ({position})" if counts[name] > 1 else name for position, name in enumerate(names, 1)
        ]
    return names


def _infer_date_kind(column: Column) -> Column:
    """Return `column` as a date column if it holds values such as 20200131 under a date-like name."""
    if column.kind is CellKind.NUMBER and _DATE_NAME_PATTERN.search(column.name):
        numbers = [cell for cell in column.sample if classify_cell(cell) is CellKind.NUMBER]
        if not any(isnan(parse_date(cell)[0]) for cell in numbers):
            return replace(column, kind=CellKind.DATE)
    return column


def has_units(cells: Collection[str]) -> bool:
    """Return whether at least half of `cells` are units. A single "mm" among names means month."""
    return 2 * _count_units(cells) >= len(cells)


def _count_units(cells: Collection[str]) -> int:
    return sum(bool(_UNIT_PATTERN.fullmatch(cell)) for cell in cells)


def _score_header_row(header_row: list[str]) -> float:
    """Score `header_row` by its distinct names, discounting units, so that x,y beats a few stray words."""
    names = set(header_row) - {""}
    return len(names) - 0.4 * _count_units(names) * has_units(names)


def find_ambiguous_header_rows(header_rows: list[list[str]]) -> list[int]:
    """Return the indices of header rows that may be data: not units, and below a row with as many names."""
    names = [set(header_row) - {""} for header_row in header_rows]
    return [
        index
        for index in range(1, len(names))
        if not has_units(names[index]) and len(names[index]) <= max(map(len, names[:index]))
    ]


class NameIndex:
    """A lookup of names: exact, else case-insensitive, else by alias, else by 1-based position."""

    def __init__(self, names: Sequence[str], noun: str, aliases: Sequence[Sequence[str]] = ()) -> None:
        self._names, self._noun = names, noun
        self._exact_indices = {name: index for index, name in enumerate(names)}
        self._normalized_indices: dict[str, list[int]] = {}
        positions = [[str(index + 1)] for index in range(len(names))]
        for spellings in (positions, aliases, [[name] for name in names]):  # later entries take precedence
            matches: dict[str, list[int]] = {}
            for index, alternatives in enumerate(spellings):
                for key in set(map(_normalize_name, alternatives)):
                    matches.setdefault(key, []).append(index)
            self._normalized_indices |= matches
        self._max_commas = max((key.count(",") for key in self._normalized_indices), default=0)

    def __contains__(self, requested_name: str) -> bool:
        return _normalize_name(requested_name) in self._normalized_indices

    def find_index(self, requested_name: str, option: str) -> int:
        """Return the index of `requested_name`; raise InputError for `option` if unknown or ambiguous."""
        if requested_name.strip() in self._exact_indices:
            return self._exact_indices[requested_name.strip()]
        noun, matches = self._noun, self._normalized_indices.get(_normalize_name(requested_name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            choices = format_names([self._names[index] for index in matches])
            raise InputError(
                f"More than one {noun} is called {quote_text(requested_name)}: choose from {choices}.", option
            )
        raise InputError(
            f"There is no {noun} {quote_text(requested_name)}. The {noun}s are {format_names(self._names)}.",
            option,
        )

    def find_indices(self, text: str, option: str) -> list[int]:
        """Return the indices of the comma-separated names in `text`.

        A name may itself contain commas, so the longest match is preferred.
        """
        parts, matches, start = text.split(","), [], 0
        while start < len(parts):
            ends = range(min(start + 1 + self._max_commas, len(parts)), start, -1)
            end = next((end for end in ends if ",".join(parts[start:end]) in self), start + 1)
            if name := ",".join(parts[start:end]).strip():
                matches.append(self.find_index(name, option))
            start = end
        return matches or [self.find_index(text, option)]


def _normalize_name(name: str) -> str:
    return " ".join(
        unicodedata.normalize("NFKC", name).casefold().replace("\u200b", "").replace("_", " ").split()
    )


def quote_text(text: str) -> str:
    """Return `text` quoted for a message, truncated and without non-printable characters."""
    text = "".join(character if character.isprintable() else " " for character in text[:81])
    return f"“{text[:80]}…”" if len(text) > 80 else f"“{text}”"


def format_names(names: Sequence[str], max_names: int = 100) -> str:
    """Return up to `max_names` of `names`, quoted and comma-separated, with a count of the rest."""
    suffix = f" and {len(names) - max_names:,} more" if len(names) > max_names else ""
    return ", ".join(map(quote_text, names[:max_names])) + suffix
