"""Parsing of a program's printed output into records: the named numbers of one step."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

RecordKey = tuple[str, int]  # (name, number of earlier occurrences in the line)
Record = dict[RecordKey, str]  # numbers stay strings, whose digits show how they were rounded

MAX_VALUES = 2_000_000
COUNTER_NAME = "#"  # canonical name of a step counter
IGNORED_NAME = "-"  # canonical name of a value that is not a parameter
COUNTER_PATTERN = re.compile(r"(epoch|step|iter|iteration|update|batch|round)s?|after|itr?|ep|[itkn]|index")
IGNORED_NAME_PATTERN = re.compile(
    r"cost|loss|r?mse|sse|mae|err(or)?|[jl]|r2|acc(uracy)?|lr|rate|eta|time|elapsed|norm|change|delta"
    r"|g|grad\w*|deriv\w*|d[jlwbmc]\d*|dtheta\d*|velocity|v[wbm]?"
)
STOP_WORDS = {"array", "tensor", "matrix", "is", "are", "of", "value", "number", "no", "num"}

# Text that contains digits but no value of a step.
_IGNORED_TEXT_PATTERN = re.compile(
    r"\x1b\[[\d;]*m|\b(?:np|numpy|torch)\.\w+|\b(?:dtype|grad_fn|device|requires_grad)=[^,)\n]{0,80}"
    r"|\bshape=\([\d, ]*\)|\b\d{4}-\d\d-\d\d|\b\d\d:\d\d:\d\d(?:[.,]\d+)?|(?<=\d)(?: ?/ ?| of +)\d+\b"
)
_THOUSANDS_PATTERN = re.compile(r"(?<=[=:a-z] )-?[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_TOKEN_PATTERN = re.compile(
    r"(?P<number>(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?|(?:nan|inf(?:inity)?)\b))"
    r"|(?P<word>[^\W\d]\w*(?:\[\d+\])?)|(?P<open>[\[({])|(?P<close>[\])}])|(?P<newline>\n[ \t]*)"
)
_SUMMARY_PATTERN = re.compile(
    r"^[^\w\n]*(?:final|result|optim|learn(?:ed|t)\b|true|expected|exact|best|found|done).*", re.M
)
_ELLIPSIS_PATTERN = re.compile(r"^[ \t]*\.\.\.[ ,.]*$", re.M)  # NumPy's elision of the middle of a long array


def check_size(value_count: int) -> None:
    """Raise InputError if `value_count` exceeds `MAX_VALUES`."""
    if value_count > MAX_VALUES:
        raise InputError(f"steps has more than {MAX_VALUES:,} numbers; give only the first rows.", "steps")


@lru_cache(4096)
def infer_value_name(*words: str) -> str:
    """Return the canonical name of a number that follows `words`, or "" if it has none."""
    words = tuple(word for word in words if word not in STOP_WORDS)
    if not words:
        return ""
    name_parts = words[-1].split("_")
    if any(IGNORED_NAME_PATTERN.fullmatch(part) for part in name_parts) or any(
        word.startswith("grad") for word in words[-2:]
    ):
        return IGNORED_NAME
    return COUNTER_NAME if COUNTER_PATTERN.fullmatch(name_parts[0]) else words[-1]


def normalize_header(header: object) -> str:
    """Return the canonical name of the column `header`."""
    return infer_value_name(*re.findall(r"[^\W\d]\w*", str(header).lower()))


def build_record(names: Iterable[str], numbers: Iterable[str]) -> Record:
    """Return a record of `numbers`, keyed by `names` and their occurrence counts."""
    return dict(zip(_build_keys(tuple(names)), numbers, strict=True))


@lru_cache(16)  # most lines have the same names, so they share their keys
def _build_keys(names: tuple[str, ...]) -> list[RecordKey]:
    name_counts: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append((name, name_counts[name]))
        name_counts[name] += 1
    return keys


def parse_records(text: str) -> list[Record]:
    """Parse `text` into one record per step.

    A step may span lines, so a record continues until a name repeats or the step counter changes.
    """
    text = _normalize_text(text)
    lines = list(_iter_line_records(text))
    if headers := _find_headers(text, lines):
        lines = [build_record(headers, line.values()) for line in lines if len(line) == len(headers)]
    records: list[Record] = []
    for line in lines:
        if records and _is_continuation(records[-1], line):
            records[-1] |= line
        else:
            records.append(line)
    return records


def _is_continuation(record: Record, line: Record) -> bool:
    counter = COUNTER_NAME, 0
    is_same_step = counter not in line or line[counter] == record.get(counter)
    return is_same_step and record.keys() & line.keys() <= {counter}


def _normalize_text(text: str) -> str:
    text = text.lower().replace("−", "-").replace("\r\n", "\n").replace("\r", "\n").strip()
    text = re.sub(r"^(array|tensor)\((?=\[\[)", "", text) if text.count("([") == 1 else text
    text = _SUMMARY_PATTERN.sub("", _IGNORED_TEXT_PATTERN.sub("", text))
    if not re.search(r"\d\.\d", text) and re.search(r"[;\t=]", text):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # decimal commas
    text = _THOUSANDS_PATTERN.sub(lambda number: number[0].replace(",", ""), text)
    text = re.sub(r"x - (?=\d)", "x -", text)  # y = 2x - 1
    if not re.search("epoch|step|iter", text):
        text = _ELLIPSIS_PATTERN.split(text, maxsplit=1)[0]
    first_line, _, remaining_text = text.partition("\n")
    # pandas uses column indices as the header of unnamed columns.
    return (
        remaining_text if re.fullmatch(r",?0,1(,2(,\d+)*)?", first_line) and "." in remaining_text else text
    )


def _iter_line_records(text: str) -> Iterator[Record]:
    """Yield a record per logical line of `text`, which continues while brackets are open.

    If the whole text is one list, each item is a line.
    """
    is_list = _is_single_list(text)
    names: list[str] = []
    numbers: list[str] = []
    words: list[str] = []
    name, depth, name_depth, value_count = "", 0, 0, 0
    for token_index, token in enumerate(_TOKEN_PATTERN.finditer(text + "\n")):
        if not token_index % 2**14:
            report_progress()
        token_type = token.lastgroup
        if token_type == "word":
            words.append(token[0])
            name_depth = name_depth if token[0] in STOP_WORDS else depth
        elif token_type == "number":
            check_size(value_count := value_count + 1)
            name = infer_value_name(*words) or name
            names.append(name)
            numbers.append(token[0])
            name = name if depth > name_depth else ""  # a name applies to the whole list that follows it
            words = []
        elif token_type == "open":
            depth += 1
        else:
            # NumPy indents the continuation lines of an array.
            is_open = token_type == "close" or len(token[0]) > 1 or is_list
            depth = max(depth - (token_type == "close"), 0) if is_open else 0
            name = name if depth > name_depth else ""
            if depth <= is_list and (is_list or token_type == "newline"):
                if names:
                    yield build_record(names, numbers)
                names, numbers, words = [], [], []


def _is_single_list(text: str) -> bool:
    list_match = re.fullmatch(r"\[(.*)\][, ]*\)?", text, re.S)
    depth = 0
    for bracket in re.findall(r"[\[\]]", list_match[1]) if list_match else ():
        depth += 1 if bracket == "[" else -1
        if depth < 0:
            return False
    return bool(list_match)


def _find_headers(text: str, lines: Sequence[Record]) -> list[str]:
    """Return the column names in the last line before a table of unnamed numbers, or []."""
    widths = Counter(len(line) for line in lines if not any(name for name, _ in line))
    if 2 * widths.total() <= len(lines):
        return []
    ((width, _),) = widths.most_common(1)
    table_match = re.search(r"^[ |]*[-+]?\.?\d", text, re.M)
    text_lines = [
        line
        for line in text[: table_match.start() if table_match else 0].split("\n")
        if re.search(r"[^\W\d]", line)
    ]
    header = text_lines[-1].strip("# |") if text_lines else ""
    names = [
        normalize_header(cell)
        for cell in re.split(r"[,;\t|]" if re.search(r"[,;\t|]", header) else " +", header)
    ]
    if not header or len(names) not in (width, width - 1):
        return []
    return [""] * (width - len(names)) + names  # pandas prints its index without a name
