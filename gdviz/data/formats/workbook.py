"""Reading of a workbook's sheets as grids of cells."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache, partial, reduce
from io import BytesIO, StringIO
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gdviz.data.formats.archives import ZIP_SIGNATURE
from gdviz.data.formats.ods import PercentageCells, scan_sheets
from gdviz.data.structure import limits
from gdviz.data.structure.grid import BLOCK_BYTES, TextGrid, build_grid, encode_rows, format_cell
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SHEET_PART_PATTERN = re.compile(r"worksheets/[^/]*\.xml$")
_DIMENSION_PATTERN = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_NONEMPTY_CELL_PATTERN = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_PERCENT_FORMATS = {"9", "10"}  # the built-in 0% and 0.00%
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


def is_workbook(content: bytes) -> bool:
    """Return whether `content` is an XLS, XLSX or OpenDocument file."""
    if not content.startswith(ZIP_SIGNATURE):
        return content.startswith(_XLS_SIGNATURE)
    with _convert_workbook_errors():
        return bool({"xl/workbook.xml", "content.xml"} & set(ZipFile(BytesIO(content)).namelist()))


class Workbook:
    """A workbook whose sheets can be read as text grids."""

    def __init__(self, content: bytes) -> None:
        # calamine does not report which cells are formatted as percentages.
        self._find_percentages: Callable[[str], PercentageCells] = partial(_find_xls_percentages, content)
        ods_sheets = None
        if content.startswith(ZIP_SIGNATURE):
            with _convert_workbook_errors():
                archive = ZipFile(BytesIO(content))
            _check_size(archive)
            self._find_percentages = partial(_find_xlsx_percentages, archive)
            if "content.xml" in archive.namelist():
                ods_sheets = scan_sheets(_iter_xml_blocks(archive, "content.xml"))
        with _convert_workbook_errors():
            self._book = CalamineWorkbook.from_filelike(BytesIO(content))
        if ods_sheets is not None:
            percentages_by_sheet = dict(zip(self._book.sheet_names, ods_sheets, strict=False))
            self._find_percentages = lambda name: percentages_by_sheet.get(name, {})
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheets = tuple(sheet.name for sheet in sheets)
        self.visible_sheets = tuple(
            sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible
        )

    def read_grid(self, name: str) -> TextGrid:
        """Return the sheet `name` as a tab-separated grid."""
        return build_grid(encode_rows(self._iter_rows(name)))

    def _iter_rows(self, name: str) -> Iterator[list[str]]:
        with _convert_workbook_errors():
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
        if not (sheet.start and sheet.end):
            return
        percentages = self._find_percentages(name)
        all_values: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for row, values in enumerate(all_values):
            if row % 256 == 0:
                report_progress(row / (sheet.end[0] + 1))
            cells = list(map(format_cell, values))
            for column, rows in percentages.items():
                index = column - 1 - sheet.end[1] - 1  # negative index, since all rows end at the same column
                if row + 1 in rows and -len(cells) <= index < 0 and isinstance(values[index], float):
                    cells[index] = format_cell(float(Decimal(cells[index]).scaleb(2))) + "%"
            yield cells


def _is_percent_format(number_format: str) -> bool:
    return "%" in _FORMAT_LITERAL_PATTERN.sub("", number_format)


def _find_xls_percentages(content: bytes, name: str) -> PercentageCells:
    import xlrd

    percentages: PercentageCells = {}
    # xlrd is stricter than calamine and raises many exception types; they must not fail a sheet that calamine
    # has read.
    with suppress(Exception):
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=StringIO()
        )
        formats = {
            key for key, element in book.format_map.items() if _is_percent_format(element.format_str or "")
        }
        if percent_styles := {style.xf_index for style in book.xf_list if style.format_key in formats}:
            sheet = book.sheet_by_name(name)
            for column in range(sheet.ncols):
                percentages[column + 1] = {
                    index + 1
                    for index in range(sheet.nrows)
                    if sheet.cell_xf_index(index, column) in percent_styles
                }
    return percentages


def _find_xlsx_percentages(archive: ZipFile, name: str) -> PercentageCells:
    styles = _read_xml(archive, "xl/styles.xml")
    formats = _PERCENT_FORMATS | {
        element.get("numFmtId")
        for element in styles.iterfind("{*}numFmts/*")
        if _is_percent_format(element.get("formatCode", ""))
    }
    percent_styles = [
        str(index)
        for index, element in enumerate(styles.iterfind("{*}cellXfs/*"))
        if element.get("numFmtId") in formats
    ]
    percentages: PercentageCells = {}
    if not percent_styles:
        return percentages
    cell_pattern = re.compile(
        rf' r="([A-Z]{{1,3}})(\d{{1,9}})"[^>]*? s="(?:{"|".join(percent_styles)})"'.encode()
    )
    for block in _iter_xml_blocks(archive, _find_sheet_part(archive, name)):
        report_progress(0)
        for letters, row in cell_pattern.findall(block):
            percentages.setdefault(_parse_column_letters(letters), set()).add(int(row))
    return percentages


def _find_sheet_part(archive: ZipFile, name: str) -> str:
    """Return the path of the sheet `name` within `archive`."""
    links = {
        link.get("Id"): link.get("Target", "") for link in _read_xml(archive, "xl/_rels/workbook.xml.rels")
    }
    with _convert_workbook_errors():
        sheets = {
            sheet.get("name"): sheet
            for sheet in _read_xml(archive, "xl/workbook.xml").iterfind("{*}sheets/*")
        }
        (target,) = (links[value] for key, value in sheets[name].items() if key.endswith("}id"))
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _read_xml(archive: ZipFile, part: str) -> Element:
    with _convert_workbook_errors():
        return fromstring(archive.read(part) if part in archive.namelist() else "<absent/>")


@contextmanager
def _convert_workbook_errors() -> Iterator[None]:
    try:
        yield
    except (
        CalamineError,
        BadZipFile,
        ZlibError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
        KeyError,
        ParseError,
    ) as error:
        raise InputError(
            f"it is not a readable workbook: it may be truncated, corrupt or encrypted ({error})"
        ) from error


def _check_size(archive: ZipFile) -> None:
    uncompressed_size = sum(part.file_size for part in archive.infolist())
    limits.check_limit(uncompressed_size, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
    # A sheet is loaded as a dense rectangle, so one distant cell could exhaust memory.
    for name in filter(_SHEET_PART_PATTERN.search, archive.namelist()):
        last_cell = [(b"A", b"1")]
        for block in _iter_xml_blocks(archive, name):
            report_progress(0)
            dimensions = _DIMENSION_PATTERN.findall(block)  # an overestimate if empty cells are formatted
            if dimensions and 1 < _compute_area(dimensions) <= limits.MAX_SHEET_CELLS:
                break
            last_cell = [_find_last_cell(last_cell + _NONEMPTY_CELL_PATTERN.findall(block))]
            limits.check_limit(
                _compute_area(last_cell), limits.MAX_SHEET_CELLS, "cells in the span of one sheet"
            )


def _iter_xml_blocks(archive: ZipFile, name: str) -> Iterator[bytes]:
    remainder = b""
    with _convert_workbook_errors(), archive.open(name) as part:
        while block := part.read(BLOCK_BYTES):
            # Never split a tag across blocks.
            block, bracket, remainder = (remainder + block).rpartition(b">")
            yield block + bracket


def _find_last_cell(cells: list[tuple[bytes, bytes]]) -> tuple[bytes, bytes]:
    letters, rows = (max(set(part), key=lambda text: (len(text), text)) for part in zip(*cells, strict=True))
    return letters, rows


def _compute_area(cells: list[tuple[bytes, bytes]]) -> int:
    letters, row = _find_last_cell(cells)
    return int(row) * _parse_column_letters(letters)


@cache
def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda column, letter: 26 * column + letter - ord("A") + 1, letters, 0)
