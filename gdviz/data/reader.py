"""Reading of tables from files and the clipboard."""

from dataclasses import replace
from pathlib import Path

from gdviz.data.cells.cell_parser import VALUE_KINDS
from gdviz.data.formats.archives import (
    GZIP_SIGNATURE,
    ZIP_SIGNATURE,
    check_not_archive,
    decompress_gzip,
    extract_zip_member,
)
from gdviz.data.formats.arff import is_arff, parse_arff
from gdviz.data.formats.errors import check_is_file, convert_os_errors, prefix_read_errors
from gdviz.data.formats.json_records import is_json, parse_json_records
from gdviz.data.formats.text import build_text_grid, detect_encoding, to_utf8
from gdviz.data.formats.workbook import Workbook, is_workbook
from gdviz.data.structure import limits
from gdviz.data.structure.column_types import NoTableError
from gdviz.data.structure.grid import Bytes
from gdviz.data.structure.headers import NameIndex
from gdviz.data.structure.table_detection import find_structure
from gdviz.data.structure.table_structure import TableStructure
from gdviz.data.table import Table
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress, scale_progress


def read_table(
    path: Path,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal_commas: bool = False,
    content: bytes | None = None,
) -> Table:
    """Return the table in the file at `path`, whose format is detected from its content.

    Parameters
    ----------
    path : Path
        The file to read.
    sheet : str, optional
        Name or 1-based position of a workbook's sheet or a zip archive's member.
    encoding : str, optional
        Codec name; detected by default.
    decimal_commas : bool
        Whether lines such as 1,5 are one number rather than two columns.
    content : bytes, optional
        Parsed instead of the file, which then need not exist.

    Raises
    ------
    InputError
        If the file is unreadable, exceeds a size limit or holds no table.
    """
    with prefix_read_errors(path.name or str(path)):
        content = raw_content = _read_bytes(path) if content is None else content
        members: tuple[str, ...] = ()
        member = None
        if content.startswith(GZIP_SIGNATURE):
            content = decompress_gzip(content)
        elif content.startswith(ZIP_SIGNATURE) and not is_workbook(content):
            members, member, content = extract_zip_member(content, sheet)
            if len(members) > 1:
                sheet = None
        table = _parse_content(path, content, sheet, encoding, decimal_commas)
    report_progress(1)
    table = replace(table, content=raw_content, decimal_commas=decimal_commas)
    return replace(table, sheets=members, sheet=member) if len(members) > 1 else table


def _parse_content(
    path: Path, content: bytes, sheet: str | None, encoding: str | None, decimal_commas: bool
) -> Table:
    if is_workbook(content):
        return _read_sheet(path, Workbook(content), sheet)
    check_not_archive(content)
    if sheet is not None:
        raise InputError("it is a text file, which has no sheets", "sheet")
    codec = encoding or detect_encoding(content)
    guessed_encoding = None if encoding or codec.startswith(("utf", "ascii")) else codec
    with scale_progress(0, 0.2):
        data = to_utf8(content, codec)
    with scale_progress(0.2, 1):
        return Table(
            path.name, _find_text_structure(data, decimal_commas), path, guessed_encoding=guessed_encoding
        )


def parse_table(text: str, name: str = "Pasted cells") -> Table:
    """Return the table in `text`.

    Parameters
    ----------
    text : str
        Cells copied from a spreadsheet, or any other supported text format.
    name : str
        Name of the table, also used in error messages.

    Raises
    ------
    InputError
        If `text` holds no table.
    """
    with prefix_read_errors(name):
        content = text.encode("utf-8", "replace")
        return Table(name, _find_text_structure(to_utf8(content, "utf-8")), content=content)


def _read_bytes(path: Path) -> bytes:
    check_is_file(path)
    with convert_os_errors():
        limits.check_limit(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        return path.read_bytes()


def _find_text_structure(data: Bytes, decimal_commas: bool = False) -> TableStructure:
    if is_arff(data):
        return parse_arff(data)
    if is_json(data):
        return parse_json_records(data)
    with scale_progress(0, 0.8):
        grid = build_text_grid(data, decimal_commas)
    with scale_progress(0.8, 1):
        return find_structure(grid)


def _read_sheet(path: Path, workbook: Workbook, sheet: str | None) -> Table:
    def read_named_sheet(name: str) -> tuple[Table, TableStructure]:
        with scale_progress(0, 0.9):
            grid = workbook.read_grid(name)
        with scale_progress(0.9, 1):
            structure = find_structure(grid)
        return Table(path.name, structure, path, workbook.sheets, name), structure

    if sheet is not None:
        name = workbook.sheets[NameIndex(workbook.sheets, "sheet").find_index(sheet, "sheet")]
        try:
            return read_named_sheet(name)[0]
        except NoTableError as error:
            raise InputError(f"in sheet “{name}”, {error}", "sheet") from error
    # A cover sheet may have one numeric column, but so may the only table, if its other column holds labels.
    candidates, reason = [], "it has no sheets"
    for name in workbook.visible_sheets:
        try:
            table, structure = read_named_sheet(name)
        except NoTableError as error:
            reason = str(error) if len(workbook.sheets) == 1 else "none of its sheets has a table of numbers"
            continue
        value_column_count = sum(column.kind in VALUE_KINDS for column in structure.columns)
        if value_column_count > 1:
            return table
        candidates.append(((value_column_count, len(table.columns) > 1), table))
    if not candidates:
        raise InputError(reason)
    return max(candidates, key=lambda candidate: candidate[0])[1]
