"""Real-world file variants parse to the same points as the clean file; invalid ones give clear errors."""

import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from gdviz.data.reader import parse_table, read_table
from gdviz.data.structure import grid, limits
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress_to

SHARED_DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
REAL_FILES = (
    json.loads((SHARED_DATA_DIRECTORY / "expected.json").read_text("utf-8"))
    if SHARED_DATA_DIRECTORY.exists()
    else []
)

POINTS = [(1.5, 20), (2.25, -3), (40, 7.5)]
ROWS = "1.5,20\n2.25,-3\n40,7.5\n"
CLEAN_CSV = "a,b\n" + ROWS
DECIMAL_COMMA_ROWS = "1,5;20\n2,25;-3\n40;7,5\n"
FILES_WITH_HEADER = {
    "clean": CLEAN_CSV,
    "no last line end": CLEAN_CSV.strip(),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "crcrlf": CLEAN_CSV.replace("\n", "\r\r\n"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "spaces": CLEAN_CSV.replace(",", " "),
    "padded": CLEAN_CSV.replace(",", " , "),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n"),
    "trailing separators in rows": "a,b\n" + ROWS.replace("\n", ",\n"),
    "trailing separator in header": "a,b,\n" + ROWS,
    "decimal commas": "a;b\n" + DECIMAL_COMMA_ROWS,
    "decimal commas and tabs": "a\tb\n" + DECIMAL_COMMA_ROWS.replace(";", "\t"),
    "decimal commas and spaces": "a b\n" + DECIMAL_COMMA_ROWS.replace(";", " "),
    "quoted decimal commas": 'a,b\n"1,5",20\n"2,25",-3\n40,"7,5"\n',
    "both marks": "a;b\n1,5;20\n2.25;-3\n40;7,5\n",
    "declared separator": "sep=;\na;b\n" + DECIMAL_COMMA_ROWS,
    "all quoted": '"a","b"\n"1.5","20"\n"2.25","-3"\n"",""\n"40","7.5"\n',
    "markdown": "| a | b |\n|---|--:|\n| 1.5 | 20 |\n| 2.25 | -3 |\n| 40 | 7.5 |\n",
    "fenced": f"```csv\n{CLEAN_CSV}```\n",
    "title": "Results of the 2nd trial, May 2024\n\n" + CLEAN_CSV,
    "padded title": "Results,\n,\n" + CLEAN_CSV,
    "settings above": "Rate,100\nOperator,Lab 2\nGain,2.5\n" + CLEAN_CSV,
    "settings of the table's width": "Unit,N,mm\nOffset,0,0\nEnd\nt,a,b\n,1.5,20\n,2.25,-3\n,40,7.5\n",
    "more settings than rows": "Key,Value\n" + "".join(f"k{n},{n}\n" for n in range(30)) + CLEAN_CSV,
    "settings above named rows": "Rate,5\nOffset,0,0\nn,a,b\np,1.5,20\nq,2.25,-3\nr,40,7.5\n",
    "settings above times": "Gain,1,2\nUnit,N,mm\nZero,0,0\nt,a,b\n8:01,1.5,20\n8:02,2.25,-3\n8:03,40,7.5\n",
    "even settings above named rows": "Gain,1,2\nZero,0,0\nn,a,b\np,1.5,20\nq,2.25,-3\nr,40,7.5\n",
    "settings between spaces": "Rate 100\nOffset 0 0\nGain 2\n" + CLEAN_CSV.replace(",", " "),
    "many settings of more words": "".join(f"gain{n} = {n}\n" for n in range(30))
    + CLEAN_CSV.replace(",", " "),
    "settings under their names": "Gain,Rate\n2,1000\n" + CLEAN_CSV,
    "counts among the settings": "ATF,1.0\n2,2\nMode=Episodic\n" + CLEAN_CSV,
    "marks as remarks": "a,b\n1.5,20,?\n2.25,-3 # checked\n40,7.5,!\n",
    "marks as remarks between spaces": "a b\n1.5 20\n2.25 -3\n40 7.5 -- again\n",
    "remarks in brackets": "a b\n1.5 20 (again)\n2.25 -3\n40 7.5\n",
    "a remark": "a,b\n1.5,20\n2.25,-3,estimated\n40,7.5\n",
    "mostly remarks": "n,a,b\np,1.5,20\nq,2.25,-3,estimated\nr,40,7.5,draft\n",
    "a remark between spaces": "a b\n1.5 20\n2.25 -3 # see log 2\n40 7.5\n",
    "mostly remarks between spaces": "a b\n1.5 20\n2.25 -3 draft\n40 7.5 draft\n",
    "aligned remarks": "   a     b\n 1.5    20\n2.25    -3   not checked\n  40   7.5   not checked\n",
    "small table above": "lat,lon\n52.5,13.4\n\n" + CLEAN_CSV,
    "small table below": CLEAN_CSV + "\nslope,intercept\n0.1,8\n",
    "comments": '# one, "two\n#\n# 1,2\na,b\n1.5,20\n#9,9\n# 8,8\n2.25,-3\n40,7.5\n# end\n',
    "header in a comment": "# made by a script\n# a b\n" + ROWS.replace(",", " "),
    "header in a tight comment": "#a,b\n" + ROWS,
    "units": "a,b\nm,kg\n" + ROWS,
    "units in brackets": "a,b\n(days),[litres]\n" + ROWS,
    "groups above": "Trial,\na,b\n" + ROWS,
    "ruled": "  a     b\n----  ----\n 1.5    20\n2.25    -3\n  40   7.5\n",
    "empty rows and columns": ",,,\n,a,,b\n\n,1.5,,20\n,,,\n,2.25,,-3\n \n,40,,7.5\n\n\n",
    "notes below": CLEAN_CSV + "\nSource: the 2020 survey, table 4\nAll rights reserved\n",
    "total": "n,a,b\np,1.5,20\nq,2.25,-3\nr,40,7.5\nTotal,43.75,24.5\nSource: us\n",
    "subtotals": "n,a,b\np,1.5,20\nq,2.25,-3\nEast Total,3.75,17\nr,40,7.5\nGrand Total,43.75,24.5\n",
    "in rows": "a,1.5,2.25,40\nb,20,-3,7.5\n",
    "names and units in comments": "#a b\n#m s\n" + ROWS.replace(",", " "),
    "wide gaps": "a  b  long name\n1.5  20  p q\n2.25  -3  r s\n40  7.5  t u\n",
    "labelled header": "Columns: a b\n" + ROWS.replace(",", " "),
    "statistics": "n,a,b\np,1.5,20\nq,2.25,-3\nr,40,7.5\nMean,14.6,8.2\nMax,40,20\nSD,22,11\n",
    "statistics after a gap": "n,a,b\np,1.5,20\nq,2.25,-3\nr,40,7.5\n,,\nMin,1.5,-3\nMax,40,20\n",
    "total under the index": "id,a,b\n1,1.5,20\n2,2.25,-3\n3,40,7.5\nTotal of 3,43.75,24.5\n",
    "a person called Max": "n,a,b\nAda,1.5,20\nBo,2.25,-3\nMax,40,7.5\n",
    "a name like a statistic, double spaced": "n,a,b\n\nOhio,1.5,20\n\nAllen,2.25,-3\n\nMax,40,7.5\n",
    "pandas index": ",a,b\n7,1.5,20\n0,2.25,-3\n3,40,7.5\n",
    "r write.csv": '"","a","b"\n"1",1.5,20\n"2",2.25,-3\n"3",40,7.5\n',
    "r write.table": '"a" "b"\n"1" 1.5 20\n"2" 2.25 -3\n"3" 40 7.5\n',
    "r write.table with commas": '"a","b"\n"1",1.5,20\n"2",2.25,-3\n"3",40,7.5\n',
    "printed frame": "       a     b\n0   1.50  20.0\n1   2.25  -3.0\n2  40.00   7.5\n",
    "aligned names": "city         a    b\nNew York   1.5   20\nRome      2.25   -3\nLa Paz      40  7.5\n",
    "aligned with holes": "   c     a     b\n   7   1.5    20\n      2.25    -3\n   7    40   7.5\n",
    "aligned with tabs": "a\t\tb\n1.5\t\t20\n2.25\t-3\n40\t\t7.5\n",
    "spaces and a tab": 'a   b\tn\n1.5   20\t"p q"\n2.25   -3\t"r"\n40   7.5\t"s t"\n',
    "quoted line ends": 'n,a,b\n"p\n9,9,9\n",1.5,20\n"q ""x""",2.25,-3\nr,40,7.5\n',
    "stray quotes": 'n,a,b\n5" nail,1.5,20\n"open,2.25,-3\n"r",40,7.5\n',
    "commas in names": "n;a;b\nLee, A, jr;1.5;20\nRoy, B, sr;2.25;-3\nWu, C, jr;40;7.5\n",
    "semicolons in notes": "a,b,n\n1.5,20,p;q;r\n2.25,-3,s;t;u\n40,7.5,v;w;x\n",
    "colours": "n,a,b\n#ff0000,1.5,20\n#00ff00,2.25,-3\n#0000ff,40,7.5\n",
    "number sign column": "#,a,b\n1,1.5,20\n2,2.25,-3\n3,40,7.5\n",
    "money": "a,b\n$1.50,20%\n$2.25,(3)\n$40,+7.5 %\n",
    "flags": "k,geo\\time\ta \tb \nA,AT\t1.5 p\t20 \nA,BE\t2.25 \t-3 e\nA,CZ\t40 \t7.5 \n",
    "stray zero byte": "n,a,b\np\0,1.5,20\nq,2.25,-3\nr,40,7.5\n" + "\n" * 200,
}
# Expected skipped line numbers; the other files have none.
SKIPPED_LINES = {
    "fenced": [6],
    "settings of the table's width": [2, 3, 4],
    "settings above named rows": [2, 3],
    "settings above times": [1, 2, 3, 4],
    "even settings above named rows": [1, 2, 3],
    "settings under their names": [2, 3],
    "counts among the settings": [2, 3, 4],
    "small table above": [2, 4],
    "small table below": [6, 7],
    "comments": [6, 7, 10],
    "notes below": [6, 7],
    "total": [5, 6],
    "subtotals": [4, 6],
    "statistics": [5, 6, 7],
    "statistics after a gap": [6, 7],
    "total under the index": [5],
}
FILES_WITHOUT_HEADER = {
    "commas": ROWS,
    "decimal commas": DECIMAL_COMMA_ROWS,
    "decimal commas and tabs": DECIMAL_COMMA_ROWS.replace(";", "\t"),
    "decimal commas and spaces": DECIMAL_COMMA_ROWS.replace(";", " "),
    "title": "My data\n" + ROWS,
    "title and spaces": "Readings of the second day\n" + ROWS.replace(",", " "),
    "settings": "Length,2500\nTrigger,1250\nScale,0.5\n" + ROWS,
    "settings and a mark": "TITLE,film\nNPOINTS,3\nXYDATA\n" + ROWS,
    "ragged spaces": " 1.5   20\n2.25 -3  \n40\t7.5\n",
}


def get_points(dataset):
    return list(zip(dataset.x.tolist(), dataset.y.tolist(), strict=True))


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_content


@pytest.mark.parametrize("case_name", FILES_WITH_HEADER)
def test_file_with_header_gives_expected_points(write_file, case_name):
    table = read_table(write_file(FILES_WITH_HEADER[case_name]))
    dataset = table.to_dataset()
    assert (dataset.x_name, dataset.y_name) == ("a", "b")
    assert [table.get_line_number(row) for row in dataset.skipped_rows] == SKIPPED_LINES.get(case_name, [])
    assert get_points(dataset) == POINTS


@pytest.mark.parametrize("case_name", FILES_WITHOUT_HEADER)
def test_file_without_header_gives_expected_points(write_file, case_name):
    table = read_table(write_file(FILES_WITHOUT_HEADER[case_name]))
    assert (table.columns, len(table)) == (("1", "2"), 3)
    assert get_points(table.to_dataset()) == POINTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["°C", "Größe", "€"])
def test_encoding_is_detected(write_file, encoding, name):
    table = read_table(write_file(f"{name},b\n{ROWS}", encoding))
    assert table.columns == (name, "b")
    assert get_points(table.to_dataset()) == POINTS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_late_non_ascii_character_is_decoded(write_file, encoding):
    table = read_table(write_file("a,b\n" + "1,2\n" * 300_000 + "3,£4\n", encoding))
    assert table.get_cell(300_000, 1) == "£4"


@pytest.mark.parametrize(
    ("text", "columns", "row_count"),
    [
        ("a,b\n1,2\n", ("a", "b"), 1),
        ("1,2\n", ("1", "2"), 1),
        ("1,5;2,5\n3,5;4,5\n", ("1", "2"), 2),
        ("2019,2020\n5,6\n7,8\n", ("2019", "2020"), 2),
        ("Land,2019,2020\nA,1990,2005\nB,7,8\n", ("Land", "2019", "2020"), 2),
        ("Year,2019,2020\n1,5,6\n2,7,8\n", ("Year", "2019", "2020"), 2),
        ("nm,0.5\n400,6\n500,8\n", ("nm", "0.5"), 2),
        (",Pop,Pop\nLand,2019,2020\nA,5,6\nB,7,8\n", ("Land", "2019", "2020"), 2),
        ("Land,1/22/20,1/23/20\nA,5,6\nB,7,8\n", ("Land", "1/22/20", "1/23/20"), 2),
        ("1990,2000\n1991,2300\n1992,2500\n", ("1", "2"), 3),
        ("born,died\n1900,1950\n1200,1260\n1300,1390\n", ("born", "died"), 3),
        (",0,1\n0,5,6\n1,7,8\n", ("column 1", "0", "1"), 2),
        ("0,1\n0.8414709,0.5403023\n0.9092974,0.4161468\n", ("0", "1"), 2),
        ("0,1\n0.5,1.6\n1,2.7\n", ("1", "2"), 3),
        ("a,a,b\n1,2,3\n", ("a (1)", "a (2)", "b"), 1),
        ('"two\nlines",b\n1,2\n', ("two lines", "b"), 1),
        ("a,b\nNA,NA\n1,2\n3,4\n?,?\n", ("a", "b"), 4),
        ("a,b\nbroken,1\n1,2\n3,4\n", ("a", "b"), 3),
        ("a,b\n1,2\n3,4\n\na,b\n5,6\n", ("a", "b"), 4),
        ("sex,a,b\nF,1,2\nTotal,3,4\nF,5,6\nTotal,7,8\n", ("sex", "a", "b"), 4),
        ("Month,Sales\nJan 2020,5\nFeb 2020,6\n", ("Month", "Sales"), 2),
        ("when value\n2020-01-01 10:00 5\n2020-01-01 11:00 6\n", ("when", "value"), 2),
        ("Time (s) Speed (m/s)\n1 2\n3 4\n", ("Time (s)", "Speed (m/s)"), 2),
        (
            "Sunshine is in hours\n yyyy  mm   sun\n 1853   1   8.4\n 1853   2   3.2\n",
            ("yyyy", "mm", "sun"),
            3,  # the title has as many cells as the header, so the header's second line is listed
        ),
        ("% of total,b\n1,2\n3,4\n", ("% of total", "b"), 2),
        ("# of rooms,b\n1,2\n3,4\n", ("# of rooms", "b"), 2),
        (
            '"Data Source","Indicators",\n\n"Last Updated","2024-06-28",\n\n'
            '"Land","Code","1960","1961","1962",\n'
            '"A","AA","","","",\n"B","BB","","2.5","3",\n"C","CC","1","2","4",\n',
            ("Land", "Code", "1960", "1961", "1962"),
            3,
        ),
    ],
)
def test_header_is_detected(text, columns, row_count):
    table = parse_table(text)
    assert (table.columns, len(table)) == (columns, row_count)


@pytest.mark.parametrize("preamble", ["", "sold\n", "Units sold\n", "Shop 4\n\nsold\n", "# shop\nsold\n"])
def test_single_column_uses_row_number_as_x(preamble):
    table = parse_table(preamble + "3.5\n5\nNA\n9\n11\n")
    dataset = table.to_dataset()
    assert (dataset.x_name, get_points(dataset)) == ("row number", [(1, 3.5), (2, 5), (4, 9), (5, 11)])
    assert dataset.y_name.endswith("sold" if preamble else "1")
    assert get_points(table.to_dataset("row number", dataset.y_name)) == get_points(dataset)


@pytest.mark.parametrize(
    ("text", "decimal_commas", "expected_y"),
    [
        ("Gewicht\n1,5\n2,25\n3\n", False, [1.5, 2.25, 3]),
        ("Masse (kg)\n1,5\nNA\n2,25\n", False, [1.5, 2.25]),
        ("Gewicht\n3\n1,5\n2,25\n", False, [3, 1.5, 2.25]),
        ("a,b\n1.5,5\n2.5,7\nEnd\n", False, [5, 7]),
        ("Results\na,b\n" + "1,5\n2,7\n" * 200, False, [5, 7] * 200),
        ("1,5\n2,05\n", False, [1.5, 2.05]),
        ("1,5\n2,25\n", True, [1.5, 2.25]),
        ("1,5\n2,25\n", False, [5, 25]),
        ("My data\n1,5\n2,25\n", False, [5, 25]),
        ("2020,01\n2021,07\n", False, [1, 7]),
        ("a,b\n1,5\n2,05\n", True, [5, 5]),
    ],
)
def test_decimal_comma_column_is_distinguished_from_two_columns(write_file, text, decimal_commas, expected_y):
    assert read_table(write_file(text), decimal_commas=decimal_commas).to_dataset().y.tolist() == expected_y


@pytest.mark.parametrize("line", ["a,b", "A,B", "sensor reset", "error,error"])
def test_text_below_first_row_does_not_start_table(line):
    assert (
        get_points(parse_table(CLEAN_CSV.replace("20\n", f"20\n{line}\n") + ROWS).to_dataset()) == 2 * POINTS
    )


def test_second_header_is_reported_after_one_row_and_skipped_after_two():
    assert "lines 4 to 6" in parse_table("Gain,Rate\n2,1000\n" + CLEAN_CSV).note
    assert len(parse_table("a b\n1 2\n2 4\nSecond day\n3 6\n4 8\n5 9\n").to_dataset("a", "b")) == 5


def test_text_row_inside_table_is_not_header():
    dataset = parse_table("n,a,b\np,1.5,20\nq,absent,sick\nr,2.25,-3\ns,40,7.5\n").to_dataset()
    assert (get_points(dataset), dataset.skipped_rows.tolist()) == (POINTS, [1])


def test_split_number_before_text_column_is_skipped():
    dataset = parse_table("a,b,n\n1.5,20,p\n1,234,5,q\n2.25,-3,r\n40,7.5,s, t\n").to_dataset()
    assert (get_points(dataset), dataset.skipped_rows.tolist()) == (POINTS, [1])


@pytest.mark.parametrize(
    ("system_encoding", "name"), [("cp1251", "длина"), ("cp932", "身長"), ("cp1250", "Długość")]
)
def test_legacy_file_uses_system_encoding(write_file, monkeypatch, system_encoding, name):
    path = write_file(f"{name},b\n{ROWS}", system_encoding)
    monkeypatch.setattr("locale.getencoding", lambda: system_encoding)
    assert (read_table(path).columns[0], read_table(path).guessed_encoding) == (name, system_encoding)
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
    assert "cp1252 is a guess" in read_table(path).note
    with pytest.raises(InputError, match="cp1252 is a guess"):
        read_table(path).to_dataset(name)
    assert (
        read_table(path, None, system_encoding).columns[0],
        read_table(path, None, system_encoding).note,
    ) == (name, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a", "é"])
def test_unicode_file_has_no_encoding_warning(write_file, encoding, name):
    assert read_table(write_file(f"{name},b\n{ROWS}", encoding)).note == ""


def test_rows_map_to_line_numbers_and_cells():
    table = parse_table('Title\n\nn,a,b\n"p\nq",1,2\n# note\n\n r ,3\n')
    assert [table.get_line_number(row) for row in range(len(table))] == [4, 6, 8]
    assert [table.get_cell(row, column) for row in (0, 2) for column in (0, 2)] == ["p\nq", "2", "r", ""]


def test_result_is_independent_of_block_boundaries(write_file, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_BYTES", 4)
    for encoding in ("utf-8", "utf-16"):
        table = read_table(write_file(FILES_WITH_HEADER["quoted line ends"].replace("\n", "\r\n"), encoding))
        assert (get_points(table.to_dataset()), table.get_line_number(2)) == (POINTS, 6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n,,\n", "empty"),
        (b"a,b\n", "only a header"),
        (b"a,b\ncat,dog\nred,blue\n", "only text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary"),
        (b'a,b\n1,2\n3,"4', "truncated"),
        (CLEAN_CSV.encode("utf-16")[:-1], "truncated"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504), "corrupt or encrypted"),
        (b"PK\x03\x04 and no more", "truncated"),
        (b"a,b\n1,5,2,5\n3,5,4,5\n", "header has 2 names but line 2 has 4"),
        (b"a,b\n1,2,5\n2,4,5\n", "header has 2 names but line 2 has 3"),
    ],
)
def test_invalid_file_raises_with_cause(write_file, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_table(write_file(content))


def test_missing_file_and_directory_raise(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="directory"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("limit_name", "limit_value"),
    [("MAX_FILE_BYTES", len(CLEAN_CSV)), ("MAX_LINES", 4), ("MAX_COLUMNS", 2), ("MAX_ROW_BYTES", 8)],
)
def test_size_limits_are_enforced(write_file, monkeypatch, limit_name, limit_value):
    monkeypatch.setattr(limits, limit_name, limit_value)
    assert len(read_table(write_file(CLEAN_CSV))) == 3
    monkeypatch.setattr(limits, limit_name, limit_value - 1)
    with pytest.raises(InputError, match=f"more than {limit_value - 1} "):
        read_table(write_file(CLEAN_CSV))


def test_progress_is_monotonic_and_cancelable(write_file):
    path, fractions = write_file("a,b\n" + ROWS * 200_000), []
    with report_progress_to(fractions.append):
        read_table(path)
    fractions = list(filter(None, fractions))
    assert len(fractions) > 4
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    def raise_timeout(fraction):
        raise TimeoutError  # an OSError, which must not be reported as a file error

    table = read_table(path)
    with pytest.raises(TimeoutError), report_progress_to(raise_timeout):
        read_table(path)
    with pytest.raises(TimeoutError), report_progress_to(raise_timeout):
        table.to_dataset()


@pytest.mark.parametrize("case", REAL_FILES, ids=lambda case: case["file"])
def test_real_file_matches_reference_fit(case):
    dataset = read_table(SHARED_DATA_DIRECTORY / case["file"]).to_dataset(case["x"], case["y"])
    slope, intercept = np.polyfit(dataset.x, dataset.y, 1)
    assert len(dataset) == case["rows_used"]
    assert slope == pytest.approx(case["slope"], rel=1e-9)
    assert case["intercept"] is None or intercept == pytest.approx(case["intercept"], rel=1e-9)


def make_corrupted_file(rng):
    tokens = [
        *'\n\r\t ,;"#-.e%(0:|\0é²٣',
        "\n\n",
        "1e999",
        "1,234",
        "01/02/20",
        "Total",
        "2020",
        "NA",
        "9" * 30,
    ]
    text = rng.choice([*FILES_WITH_HEADER.values(), *FILES_WITHOUT_HEADER.values()])
    for _ in range(rng.choice([1, 2, 5, 20])):
        index = rng.randrange(len(text) + 1)
        text = text[:index] + rng.choice(["", *tokens]) + text[index + rng.choice([0, 0, 1, 3, 12]) :]
    return text.encode(rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "replace")


@pytest.mark.usefixtures("resource_limits")
def test_corrupted_file_gives_result_or_input_error(write_file):
    rng, result_count = random.Random(0), 0
    for _ in range(1500):
        with suppress(InputError):
            table = read_table(write_file(make_corrupted_file(rng)))
            assert len(set(table.columns)) == len(table.columns)
            assert table.get_line_number(len(table) - 1) >= table.get_line_number(0) >= 1
            dataset = table.to_dataset(*rng.choice([(), ("1", "2")]), needs_labels=rng.random() < 0.1)
            assert len(dataset) + len(dataset.skipped_rows) == len(table)
            assert np.isfinite([dataset.x, dataset.y]).all()
            assert all(table.get_skip_reason(row, dataset) for row in dataset.skipped_rows)
            result_count += 1
    assert result_count > 500
