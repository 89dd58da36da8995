import random
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest

from gdviz.data.reader import read_table
from gdviz.data.structure import limits
from gdviz.utils.errors import InputError


@pytest.fixture
def workbook_path(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Notes"
    workbook.active.append(["Edition", 3])
    sheets = {
        "Trial": [
            [],
            [],
            [None, "Title"],
            [None, "a", "b"],
            [None, 1.234, 0.1 + 0.2],
            [None, "2,5", 7],
            [None, 3, "#DIV/0!"],
            [None, 4, 9],
        ],
        "Days": [
            ["day", 'the "b"\nside', "ok"],
            [date(1970, 1, 3), 5, True],
            [datetime(1970, 1, 4, 12), 6, False],
        ],
        "Years": [[2019, 2020], [5, 6], [7, 9]],
        "Empty": [],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_default_sheet_is_first_with_table(workbook_path):
    table = read_table(workbook_path)
    dataset = table.to_dataset()
    assert (table.sheet, table.sheets) == ("Trial", ("Notes", "Trial", "Days", "Years", "Empty"))
    assert (table.columns, table.get_line_number(0)) == (("a", "b"), 5)
    assert dataset.x.tolist() == [1.234, 2.5, 4]
    assert table.get_skip_reason(dataset.skipped_rows[0], dataset) == "b is “#DIV/0!”, not a number"


def test_sheet_is_selected_by_name_or_index(workbook_path):
    table = read_table(workbook_path, " days")
    assert table.columns == ("day", 'the "b" side', "ok")
    assert table.to_dataset().x.tolist() == [2, 3.5]
    assert table.to_dataset(y="ok", needs_labels=True).y.tolist() == [1, 0]
    assert read_table(workbook_path, "4").columns == ("2019", "2020")


@pytest.mark.parametrize(("sheet", "cause"), [("Other", "“Notes”, “Trial”"), ("Empty", "it is empty")])
def test_unknown_or_empty_sheet_raises(workbook_path, sheet, cause):
    with pytest.raises(InputError, match=cause) as exc_info:
        read_table(workbook_path, sheet)
    assert exc_info.value.option == "sheet"


def test_cell_limit_ignores_empty_formatted_cells(workbook_path):
    workbook = openpyxl.load_workbook(workbook_path)
    workbook["Trial"]["ZZ99999"].number_format = "0.0"
    workbook.save(workbook_path)
    assert len(read_table(workbook_path)) == 4
    workbook["Trial"]["ZZ99999"] = 1
    workbook.save(workbook_path)
    with pytest.raises(InputError, match="cells"):
        read_table(workbook_path)


def test_uncompressed_size_is_limited(workbook_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", workbook_path.stat().st_size)
    with pytest.raises(InputError, match="unpacked"):
        read_table(workbook_path)


@pytest.mark.usefixtures("resource_limits")
def test_corrupted_workbook_gives_same_rows_or_input_error(workbook_path):
    rng, original_bytes = random.Random(0), workbook_path.read_bytes()
    for _ in range(300):
        corrupted_bytes = bytearray(original_bytes)
        corrupted_bytes[rng.randrange(4, len(original_bytes))] = rng.randrange(256)
        workbook_path.write_bytes(corrupted_bytes)
        with suppress(InputError):
            assert read_table(workbook_path, "Trial").to_dataset().x.tolist() == [1.234, 2.5, 4]


@pytest.mark.parametrize(("first_row", "first_column"), [(1, 1), (3, 2), (2, 26)])
def test_xlsx_percentage_is_read_as_displayed(tmp_path, first_row, first_column):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Rates & more")
    cells = [
        (0.45, "0%"),
        (0.07, "0.00%"),
        (0.01234, "0.0 %"),
        (1, "0%"),
        (12, '0"%"'),
        (1.5, "0.0"),
        ("?", "0%"),
    ]
    for row, (value, number_format) in enumerate([("rate", "0%"), *cells]):
        sheet.cell(first_row + row, first_column, row or "n")
        sheet.cell(first_row + row, first_column + 1, value).number_format = number_format
    sheet.cell(first_row + 1, first_column + 5).number_format = "0%"
    workbook.save(tmp_path / "rates.xlsx")
    dataset = read_table(tmp_path / "rates.xlsx").to_dataset("n", "rate")
    assert (dataset.x.tolist(), dataset.y.tolist()) == ([1, 2, 3, 4, 5, 6], [45, 7, 1.234, 100, 12, 1.5])


def test_xls_percentage_is_read_as_displayed():
    table = read_table(Path(__file__).with_name("percentages.xls"))
    # The number formats are 0%, 0.0 %, 0"%" and 0.0.
    assert [table.get_cell(row, table.columns.index("rate")) for row in range(4)] == [
        "45%",
        "1.2340%",
        "12",
        "0.5",
    ]
    with pytest.raises(InputError, match="ambiguous"):
        table.to_dataset("n", "rate")


def test_archive_without_table_raises(tmp_path):
    with ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    with pytest.raises(InputError, match="no rows of numbers"):
        read_table(tmp_path / "book.ods")


def write_ods(tmp_path, rows_xml):
    with (
        ZipFile(Path(__file__).parents[1] / "faults" / "book.ods") as source_archive,
        ZipFile(tmp_path / "book.ods", "w") as output_archive,
    ):
        for name in source_archive.namelist():
            output_archive.writestr(
                name,
                source_archive.read(name).replace(b"</table:table>", f"{rows_xml}</table:table>".encode()),
            )
    return tmp_path / "book.ods"


def format_ods_rows(row_count, column_count, value_type=None):
    value = f' office:value-type="{value_type}" office:value="0.45"' if value_type else ""
    cell = f'<table:table-cell table:number-columns-repeated="{column_count}"{value}/>'
    return f'<table:table-row table:number-rows-repeated="{row_count}">{cell}</table:table-row>'


def test_ods_reads_percentages_and_ignores_trailing_empty_rows(tmp_path):
    path = write_ods(tmp_path, format_ods_rows(2, 2, "percentage") + format_ods_rows(1_000_000, 1024))
    assert read_table(path).to_dataset().x.tolist() == [1.5, 2, 4, 7, 45, 45]


@pytest.mark.usefixtures("resource_limits")
def test_oversized_ods_sheet_raises(tmp_path):
    with pytest.raises(InputError, match="cells"):
        read_table(write_ods(tmp_path, format_ods_rows(100_000, 900, "float")))
