"""All-text tables, ARFF, JSON records and compressed files."""

import gzip
import itertools
import random
import tarfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from gdviz.data.reader import parse_table, read_table
from gdviz.data.structure import limits
from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.loader import parse_pasted_document
from gdviz.utils.errors import InputError

CSV = b"a,b\n1.5,20\n2.25,-3\n40,7.5\n"
ARFF = r"""% comment
@RELATION 'a test'
@attribute 'a b' NUMERIC % a {remark}
@attribute doors{2,4,'5 or more'}
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute y real
@data
1.200,2,plain,2020-01-01,1
% comment
2.300, '5 or more', 'it\'s, "5\%"', "2020-01-02", 2 % remark

3.400,4,?,2020-01-03
{0 4.5, 4 7}
?,4,x,2020-01-04,5
{1 4, 4 9}
5.600,'5 or more',x,2020-01-05,3
"""
RECORDS = [
    '{"a": 1.234, "b": {"c": 2}}',
    '{"b": {"c": 3}, "a": null}',
    '{"a": 5.678, "b": {"c": 4}, "d": [1]}',
]


def create_zip(members):
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_tar():
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("empty.csv"))
    return buffer.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def round_trip_content(content, sheet=None):
        (tmp_path / "input").write_bytes(content)
        return read_table(tmp_path / "input", sheet)

    return round_trip_content


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize(
    "header", ["", "price,doors,persons,rating\n", "Cars\n\nprice,doors,persons,rating\n"]
)
def test_categorical_table_uses_every_row(separator, header):
    rows = list(itertools.product(["high", "low"], ["2", "3", "5more"], ["more", "2", "4"], ["acc", "unacc"]))
    text = header + "".join(",".join(row) + "\n" for row in rows)
    experiment = parse_pasted_document(text.replace(",", separator)).experiment
    dataset = load_dataset(experiment)
    assert (experiment.get_value("model"), dataset.y_name) == ("logistic", "rating" if header else "4")
    assert (dataset.features.shape, len(dataset.skipped_rows)) == ((36, 5), 0)


@pytest.mark.parametrize(("note_count", "is_table"), [(2, True), (3, False)])
def test_text_table_needs_regular_width(note_count, is_table):
    text = "a,b\n" + "p,q\n" * 3 + "r,s\n" * 4 + "note\n" * note_count
    if is_table:
        assert len(parse_table(text).to_dataset(needs_labels=True).skipped_rows) == note_count
    else:
        with pytest.raises(InputError, match="only text"):
            parse_table(text)


def test_arff_parses_values_and_lists_skipped_lines():
    table = parse_table(ARFF)
    dataset = table.to_dataset("a b,doors", "y")
    assert table.columns == ("a b", "doors", "note", "day", "y")
    assert table.get_cell(2, 2) == 'it\'s, "5%"'
    assert dataset.feature_names == ("a b", "doors=4", "doors=5 or more")
    assert dataset.features.tolist() == [[1.2, 0, 0], [2.3, 0, 1], [4.5, 0, 0], [0, 1, 0], [5.6, 0, 1]]
    assert {
        table.get_line_number(row): table.get_skip_reason(row, dataset) for row in dataset.skipped_rows
    } == {
        10: "the line is a comment",
        13: "the line does not have one value for each of the 5 attributes",
        15: "a b is “?”, not a number",
    }
    assert table.to_dataset("day", "y").x_is_date


@pytest.mark.parametrize(
    "text", [f"[{','.join(RECORDS)}]", "\r\n".join(RECORDS), f'{{"count": 3, "data": [{",".join(RECORDS)}]}}']
)
def test_json_records_become_rows(text):
    table = parse_table(text)
    dataset = table.to_dataset("a", "b.c")
    assert (dataset.x.tolist(), dataset.y.tolist()) == ([1.234, 5.678], [2, 4])
    assert [(table.line_unit, table.get_line_number(row)) for row in dataset.skipped_rows] == [("record", 2)]


@pytest.mark.parametrize(
    "content", [gzip.compress(CSV), create_zip({"d/": b"", "d/t.csv": CSV, "__MACOSX/d/._t.csv": bytes(99)})]
)
def test_compressed_text_is_read(read_content, content):
    table = read_content(content)
    assert (table.to_dataset().x.tolist(), table.sheets) == ([1.5, 2.25, 40], ())


def test_table_is_rebuilt_from_its_content(read_content, tmp_path):
    content = read_content(gzip.compress(CSV)).content
    assert read_table(tmp_path / "absent.gz", content=content).to_dataset().x.tolist() == [1.5, 2.25, 40]


def test_compressed_workbook_is_read(read_content):
    workbook = (Path(__file__).parents[1] / "faults" / "book.ods").read_bytes()
    assert len(read_content(create_zip({"book.ods": workbook})).to_dataset()) == 4


def test_sheet_selects_zip_member_and_default_is_largest(read_content):
    content = create_zip({"test.csv": b"a,b\n7,8\n", "train.csv": CSV})
    assert (read_content(content).sheet, read_content(content).sheets) == (
        "train.csv",
        ("test.csv", "train.csv"),
    )
    assert read_content(content, "test.csv").to_dataset().x.tolist() == [7]


@pytest.mark.parametrize(
    ("limit_name", "content", "size"),
    [
        ("MAX_UNPACKED_BYTES", gzip.compress(CSV), len(CSV)),
        ("MAX_UNPACKED_BYTES", gzip.compress(CSV) * 2, 2 * len(CSV)),
        ("MAX_UNPACKED_BYTES", create_zip({"t.csv": CSV}), len(CSV)),
        ("MAX_JSON_BYTES", b'[{"a": 1}]', 10),
        ("MAX_SHEET_CELLS", b'[{"a": 1}, {"b": 1}]', 4),
    ],
    ids=["gzip", "gzip members", "zip", "json bytes", "json cells"],
)
def test_size_limits_are_enforced(read_content, monkeypatch, limit_name, content, size):
    monkeypatch.setattr(limits, limit_name, size)
    read_content(content)
    monkeypatch.setattr(limits, limit_name, size - 1)
    with pytest.raises(InputError, match=f"more than {size - 1} "):
        read_content(content)


INVALID_FILES = {
    "truncated": gzip.compress(CSV)[:-9],
    "no files": create_zip({"d/": b""}),
    "inside another": gzip.compress(gzip.compress(CSV)),
    "tar archive": create_tar(),
    "not valid JSON.*line 2": b'[{"a": 1},\n{"a": ',
    "array of records": b'{"a": {"0": 1}}',
    "nested too deeply": b'[{"a":' * 200_000,
    "no @attribute": b"@relation r\n@data\n1\n",
    "@attribute on line 2": b"@relation r\n@attribute a\n@data\n1\n",
    "only a header": b"@relation r\n@attribute a real\n@data\n",
    "none of its data lines": b"@relation r\n@attribute a real\n@data\n1,2\n",
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_invalid_file_raises_with_cause(read_content, cause):
    with pytest.raises(InputError, match=cause):
        read_content(INVALID_FILES[cause])


def test_corrupted_file_gives_result_or_input_error(read_content):
    rng, result_count = random.Random(0), 0
    sources = [
        ARFF.encode(),
        "\n".join(RECORDS).encode(),
        gzip.compress(CSV, mtime=0),
        create_zip({"t": CSV}),
    ]
    for _ in range(400):
        content = bytearray(rng.choice(sources))
        content[rng.randrange(len(content))] = rng.choice(b"\0\t\n\r \"'%,9\\{}\xff")
        with suppress(InputError):
            table = read_content(bytes(content))
            dataset = table.to_dataset()
            assert len(dataset) + len(dataset.skipped_rows) == len(table)
            assert all(table.get_skip_reason(row, dataset) for row in dataset.skipped_rows)
            result_count += 1
    assert result_count > 50
