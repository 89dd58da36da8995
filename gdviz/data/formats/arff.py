"""Weka's ARFF format, dense or sparse.

Lines are tokenized by `shlex`. `scipy.io.arff` is not used: it rejects string attributes, sparse rows, and
quoted values unless the first row has one.
"""

import re
import shlex
from dataclasses import dataclass, replace

import numpy as np

from gdviz.data.cells.cell_parser import CellKind
from gdviz.data.structure import limits
from gdviz.data.structure.grid import Bytes, build_grid, encode_rows, format_cell, split_lines
from gdviz.data.structure.table_structure import TableStructure, create_structure
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

_SIGNATURE_PATTERN = re.compile(rb"(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_QUOTE_OR_COMMENT_PATTERN = re.compile(r"""['"%]""")


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: CellKind | None  # None to infer it from the values
    sparse_default: str  # the value in a sparse row that omits the attribute


def is_arff(data: Bytes) -> bool:
    """Return whether `data` starts with an ARFF @relation line, ignoring comments."""
    return bool(_SIGNATURE_PATTERN.match(data.data))


def parse_arff(data: Bytes) -> TableStructure:
    """Return the table structure of the ARFF file `data`. Malformed data lines are listed as skipped."""
    source = split_lines(data)[0]
    lines = (
        (line_number, line)
        for line_number, text in enumerate(source.iter_texts(), 1)
        if (line := text.strip())
    )
    attributes = []
    for line_number, line in lines:
        if line.lower().startswith("@data"):
            break
        if line.lower().startswith("@attribute"):
            attributes.append(_parse_attribute(line, line_number))
            limits.check_limit(len(attributes), limits.MAX_COLUMNS, "columns")
    if not attributes:
        raise InputError("it is an ARFF file with no @attribute line")
    text, line_numbers, valid_flags, comment_flags = bytearray(), [], [], []
    for line_number, line in lines:
        report_progress(line_number / len(source))
        cells = _parse_row(line, attributes)
        text += encode_rows([map(format_cell, cells or [line])])
        limits.check_limit(len(text), limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        line_numbers.append(line_number)
        valid_flags.append(cells is not None)
        comment_flags.append(line.startswith("%"))
    grid = replace(build_grid(text), lines=np.array(line_numbers, np.int64))
    if not any(valid_flags) and not all(comment_flags):
        raise InputError(f"none of its data lines has a value for each of the {len(attributes)} attributes")
    names, kinds = [attribute.name for attribute in attributes], [attribute.kind for attribute in attributes]
    structure = create_structure(grid[np.array(valid_flags, bool)], [names], len(attributes), kinds)
    exclusions = {
        "the line is a comment": grid[np.array(comment_flags, bool)],
        f"the line does not have one value for each of the {len(attributes)} attributes": grid,
    }
    return replace(structure, lines=grid, exclusions=exclusions)


def _split_tokens(text: str, separators: str = "") -> list[str]:
    """Split `text` at commas, whitespace and `separators`. Return no tokens if a quote is not closed."""
    if not separators and not _QUOTE_OR_COMMENT_PATTERN.search(text):
        return text.replace(",", " ").split()
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace, lexer.whitespace_split = f", \t{separators}", True
    lexer.commenters, lexer.escapedquotes = "%", lexer.quotes
    try:
        return [token.replace("\\%", "%") for token in lexer]  # Weka escapes the comment character
    except ValueError:
        return []


def _parse_attribute(line: str, line_number: int) -> _Attribute:
    match _split_tokens(line, "{}"):
        case [_, name, first_value, *_] if "{" in line.replace(name, "", 1).partition("%")[0]:
            return _Attribute(name, CellKind.TEXT, first_value)
        case [_, name, type_name, *_] if type_name.lower() != "relational":
            return _Attribute(name, None, "" if type_name.lower() in ("string", "date") else "0")
    raise InputError(
        f"the @attribute on line {line_number} needs a name and a numeric, nominal, string or date type"
    )


def _parse_row(line: str, attributes: list[_Attribute]) -> list[str | float] | None:
    """Return the cells of a data line, or None if it does not match `attributes`."""
    if line.startswith("{"):
        tokens = _split_tokens(line, "{}")
        indices, values = tokens[::2], [attribute.sparse_default for attribute in attributes]
        is_in_range = all(re.fullmatch(r"\d{1,9}", index) and int(index) < len(values) for index in indices)
        if len(tokens) % 2 or not is_in_range or not line.endswith("}"):
            return None
        for index, value in zip(indices, tokens[1::2], strict=True):
            values[int(index)] = value
    else:
        values = _split_tokens(line)
    if len(values) != len(attributes):
        return None
    return list(map(_parse_value, values, attributes, strict=True))


def _parse_value(value: str, attribute: _Attribute) -> str | float:
    """Convert a decimal `value` to float, so that 1.200 is unambiguous: ARFF has no thousands separator."""
    try:
        return value if attribute.kind is CellKind.TEXT or "." not in value else float(value)
    except ValueError:
        return value
