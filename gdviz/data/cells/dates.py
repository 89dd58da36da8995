"""Parsing of common date formats into days since 1970-01-01."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from math import inf, isnan, nan

from gdviz.utils.arrays import Pair

_MONTH_NAMES = (
    "january januar janvier enero|february februar février febrero|march märz mrz mars marzo"
    "|april avril abril|may mai mayo|june juni juin junio|july juli juillet julio|august août agosto"
    "|september septembre septiembre|october oktober octobre octubre|november novembre noviembre"
    "|december dezember décembre diciembre"
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES.split("|"), 1)
    for name in names.split()
    for length in (3, 4, None)
}
_TIME_PATTERN = re.compile(
    r"(?:t|,? |,? at )(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$",
    re.ASCII,
)
_WEEKDAY_PATTERN = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_YEAR_REGEX = r"(?P<year>\d{4}|\d\d)"
_MONTH_NAME_REGEX = r"(?P<name>[^\W\d]{3,10})\.?"
_DAY_REGEX = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(?:1[789]|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)?",
        rf"(?P<day>\d\d?)([-/]|\. ?)(?P<month_or_day>\d\d?)\2{_YEAR_REGEX}",
        r"(?P<year>[12]\d{3})(?:[-/]|[- ]?m)(?P<month>\d\d?)",
        r"(?P<month>\d\d?)[-/](?P<year>[12]\d{3})",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[- /]?(?P<year>\d{4})",
        r"(?P<year>\d{4})-?w(?P<week>\d\d)",
        rf"{_DAY_REGEX}[- /]?{_MONTH_NAME_REGEX},?[- /]?{_YEAR_REGEX}",
        rf"{_MONTH_NAME_REGEX}[- /]{_DAY_REGEX},?[- /]{_YEAR_REGEX}",
        rf"{_MONTH_NAME_REGEX},?(?:[-/]| (?=\d{{4}})){_YEAR_REGEX}",  # the 20 in "Mar 20" may be a day
        r"(?P<year>\d\d)y(?P<month>\d\d)m(?P<day>\d\d)",  # produced by `with_year_first`
        rf"(?P<year>\d{{4}})[- /]{_MONTH_NAME_REGEX}(?:[- /]{_DAY_REGEX})?",
    )
]
_SHORT_DATE_PATTERN = re.compile(r"^(\d\d)([-/.])(\d\d)\2(\d\d)(?!\d)", re.ASCII)
_EPOCH = date(1970, 1, 1).toordinal()
_DEFAULT_PIVOT_YEAR = 2049  # latest year that two digits can denote


def parse_date(cell: str, pivot_year: int = _DEFAULT_PIVOT_YEAR) -> Pair:
    """Return the date in `cell` read day-first and month-first, in days; NaN where invalid."""
    if len(cell) > 60:
        return nan, nan
    text, fraction = " ".join(cell.lower().split()), 0.0
    if time_match := _TIME_PATTERN.search(text):
        hours, minutes, seconds, meridiem, zone_sign, zone_hours, zone_minutes = time_match.groups("0")
        hour = int(hours) if meridiem == "0" else int(hours) % 12 + 12 * (meridiem == "pm")
        zone_offset = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if zone_sign == "-" else 1)
        day_seconds = 60 * (60 * hour + int(minutes) - zone_offset) + float(seconds.replace(",", "."))
        text, fraction = text[: time_match.start()], day_seconds / 86400 if hour <= 24 else nan
    day_first, month_first = _parse_day(text, pivot_year)
    return day_first + fraction, month_first + fraction


def infer_pivot_year(cells: Iterable[str]) -> int:
    """Return a pivot year for `cells` that keeps both 48, 49, 50 and 98, 99, 00 in order."""
    cell_fields = (_match_date_fields(_TIME_PATTERN.sub("", cell.lower())) for cell in cells)
    years = sorted({int(fields["year"]) for fields in cell_fields if len(fields.get("year", "")) == 2})
    if not years:
        return _DEFAULT_PIVOT_YEAR
    gaps = zip(years, [*years[1:], years[0] + 100], strict=True)
    gap_start, gap_end = max(gaps, key=lambda gap: gap[1] - gap[0])
    return (2000 if 2000 + gap_start <= _DEFAULT_PIVOT_YEAR else 1900) + (gap_start + gap_end) // 2


def with_year_first(cell: str) -> str:
    """Rewrite a date such as 20-01-31 in an unambiguous year-first form; leave other cells unchanged."""
    return _SHORT_DATE_PATTERN.sub(r"\1y\3m\4", cell)


def is_year_first(cells: Sequence[str]) -> bool | None:
    """Return whether dates such as 20-01-31 in `cells` start with the year, or None if ambiguous."""
    cells = [cell for cell in dict.fromkeys(cells) if _SHORT_DATE_PATTERN.match(cell)]
    if not cells:
        return False
    day_first, month_first = _score_date_orders(cells)
    year_first, _ = _score_date_orders(list(map(with_year_first, cells)))
    (valid_count, is_sorted, span) = year_first
    (other_valid_count, is_other_sorted, other_span) = max(day_first, month_first)
    # Years vary more slowly than days, so the wrong order tends to give a wider span.
    evidence = (2 * span < other_span) - (2 * other_span < span)
    evidence += 2 * (is_sorted - is_other_sorted) + 2 * (
        (valid_count > other_valid_count) - (valid_count < other_valid_count)
    )
    if evidence >= 3:
        return True
    # With slashes or dots, the year conventionally comes last.
    return False if evidence < (-1 if cells[0][2] == "-" else 1) else None


def _score_date_orders(cells: list[str]) -> list[tuple[int, bool, float]]:
    """Return (valid count, is sorted, span in days) of `cells` for day-first and month-first order."""
    pivot_year, scores = infer_pivot_year(cells), []
    for parsed_days in zip(*(parse_date(cell, pivot_year) for cell in cells), strict=True):
        days = [day for day in parsed_days if not isnan(day)]
        # Fewer than six dates are often sorted by chance.
        is_sorted = len({day // 1 for day in days}) >= 6 and sorted(days) in (days, days[::-1])
        scores.append((len(days), is_sorted, max(days) - min(days) if days else inf))
    return scores


def _match_date_fields(text: str) -> dict[str, str]:
    text = _WEEKDAY_PATTERN.sub("", text)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None)
    return {name: part for name, part in match.groupdict().items() if part} if match else {}


@lru_cache(4096)
def _parse_day(text: str, pivot_year: int) -> Pair:
    fields = _match_date_fields(text)
    if not fields:
        return nan, nan
    year, day = int(fields["year"]), int(fields.get("day", 1))
    if len(fields["year"]) == 2:
        year = pivot_year - (pivot_year - year) % 100
    if "month_or_day" in fields:
        month = int(fields["month_or_day"])
        return _to_epoch_days(year, month, day), _to_epoch_days(year, day, month)
    if "week" in fields:
        january_4 = _to_epoch_days(year, 1, 4)  # always in ISO week 1
        days = january_4 - (january_4 + 3) % 7 + 7 * (int(fields["week"]) - 1)
    elif "quarter" in fields:
        days = _to_epoch_days(year, 3 * int(fields["quarter"]) - 2, 1)
    else:
        month = _MONTHS.get(fields["name"], 0) if "name" in fields else int(fields["month"])
        days = _to_epoch_days(year, month, day)
    return days, days


def _to_epoch_days(year: int, month: int, day: int) -> float:
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return nan
