from datetime import datetime
from math import nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdviz.data.cells.cell_parser import CellKind, classify_cell, parse_number, to_number
from gdviz.data.cells.dates import parse_date


@pytest.mark.parametrize(
    ("cell", "value"),
    {
        "-.19": -0.19,
        "5.": 5,
        "−3,5": -3.5,
        "1.5E-3": 0.0015,
        "1,5e+3": 1500,
        "1.0D+02": 100,
        "1,234,567.5": 1234567.5,
        "1.234.567,5": 1234567.5,
        "1\xa0234,5": 1234.5,
        "1\u202f234": 1234,
        "1'234.5": 1234.5,
        "12,34,567": 1234567,
        "0,125": 0.125,
        "$1,234": 1234,
        "-$5": -5,
        "$-5": -5,
        "($1,234.50)": -1234.5,
        "$ (12)": -12,
        "12,50 €": 12.5,
        "R$ 3,5": 3.5,
        "45%": 45,
        "12-": -12,
        "12.3 p": 12.3,
        "12[3]": 12,
        "１２.５": 12.5,
    }.items(),
)
def test_number_notations_are_parsed(cell, value):
    assert to_number(cell) == value


@pytest.mark.parametrize(
    "cell",
    [
        "1-2",
        "1.2.3",
        "1,23,4",
        "12 34",
        "1_000",
        "(5",
        "--5",
        "<5",
        "3k",
        "1.2M",
        "10²",
        "1/2",
        "0x1F",
        "5 kg",
        "Mar 20",
    ],
)
def test_malformed_number_is_text(cell):
    assert classify_cell(cell) is CellKind.TEXT


@pytest.mark.parametrize(
    "cell", ["", "NA", "n/a", "NaN", "null", "?", "-", "..", ":", "***", "#DIV/0!", "<NA>"]
)
def test_missing_markers_are_recognized(cell):
    assert classify_cell(cell) is CellKind.MISSING


def test_ambiguous_number_has_both_interpretations():
    assert parse_number("1,234") == (1234, 1.234)
    assert parse_number("1.5") == pytest.approx((1.5, nan), nan_ok=True)


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(allow_nan=False))
def test_floats_are_read_exactly(value):
    assert parse_number(repr(value))[0] == value
    assert parse_number(repr(value).replace(".", ","))[1] == value


@pytest.mark.parametrize(
    ("cell", "iso_timestamp"),
    {
        "2020/3/14": "2020-03-14",
        "14.03.2020": "2020-03-14",
        "14-Mar-20": "2020-03-14",
        "Saturday, March 14th, 2020": "2020-03-14",
        "14. März 2020": "2020-03-14",
        "Mar 2020": "2020-03-01",
        "Sept-99": "1999-09-01",
        "2020-03": "2020-03-01",
        "2020M03": "2020-03-01",
        "2020-Q2": "2020-04-01",
        "2020-W01": "2019-12-30",
        "2020-03-14T06:00:30.5Z": "2020-03-14 06:00:30.5",
        "2020-03-14 06:00:00+02:00": "2020-03-14 04:00",
        "14/3/2020 12:30 AM": "2020-03-14 00:30",
        "14/3/2020 1:30:00 PM": "2020-03-14 13:30",
    }.items(),
)
def test_date_notations_are_parsed(cell, iso_timestamp):
    seconds = (datetime.fromisoformat(iso_timestamp) - datetime(1970, 1, 1)).total_seconds()
    assert parse_date(cell)[0] == pytest.approx(seconds / 86400, abs=1e-9)
