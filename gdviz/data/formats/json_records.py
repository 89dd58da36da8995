"""JSON records: an array of objects, or one object per line (JSON Lines)."""

import json
import re
from dataclasses import replace
from typing import Any

from gdviz.data.structure import limits
from gdviz.data.structure.grid import Bytes, build_grid, encode_rows, format_cell
from gdviz.data.structure.table_structure import TableStructure, create_structure
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

_SIGNATURE_PATTERN = re.compile(rb'\s*+(?:\[\s*+[\[\]{]|\{\s*+")')
_JSON_LINES_PATTERN = re.compile(r"\s*+\{[^\n]*\}[ \r]*+\n\s*+\{")


def is_json(data: Bytes) -> bool:
    """Return whether `data` starts like a JSON array or object."""
    return bool(_SIGNATURE_PATTERN.match(data.data))


def parse_json_records(data: Bytes) -> TableStructure:
    """Return a table structure with one row per record. A nested key becomes the column `outer.inner`."""
    limits.check_limit(len(data), limits.MAX_JSON_BYTES, "bytes of JSON")
    try:
        records = list(map(_flatten_record, _load_records(str(data.data, "utf-8", "replace"))))
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON: {error.msg.lower()} on line {error.lineno:,}") from error
    except RecursionError as error:
        raise InputError("its JSON is nested too deeply") from error
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise InputError("it has no JSON records with values")
    limits.check_limit(len(names), limits.MAX_COLUMNS, "columns")
    limits.check_limit(len(names) * len(records), limits.MAX_SHEET_CELLS, "cells")
    text = bytearray()
    for index, record in enumerate(records):
        report_progress(index / len(records))
        text += encode_rows([(format_cell(record.get(name, "")) for name in names)])
    return replace(create_structure(build_grid(text), [names], len(names)), line_unit="record")


def _load_records(text: str) -> list[dict[str, Any]]:
    if _JSON_LINES_PATTERN.match(text):
        text = "[" + re.sub(r"\}(?=[ \r]*+\n\s*+\{)", "},", text) + "]"
    document = json.loads(text, parse_int=float)
    if isinstance(document, dict):  # a wrapper such as {"data": [...]}
        arrays = list(filter(_is_record_array, document.values()))
        document = arrays[0] if len(arrays) == 1 else None
    if not _is_record_array(document):
        raise InputError(
            'its JSON must be one array of records, such as [{"x": 1, "y": 2}, …]. '
            'From pandas, write it with to_json(orient="records")'
        )
    return list(document)


def _is_record_array(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _flatten_record(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    report_progress()
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flatten_record(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = "" if value is None else value
    return cells
