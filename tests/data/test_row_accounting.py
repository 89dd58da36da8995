"""Every non-empty line below the header is used, or is counted and listed as skipped."""

import random
import re

import pytest

from gdviz.data.reader import parse_table

HEADERS = ["name,a,b", "Region,2019,First estimate", "Region,2019,2020", "# name,a,b"]
TITLES = ["", "Survey of 2021\n", "Survey\n\n", "# exported\n"]
IRREGULAR_LINES = [
    "",
    ",,",
    "Hazel,n/a,",
    "Hazel,,",
    "Hazel,withheld,secret",
    "Hazel,error,error",
    "Hazel,7.5,absent",
    "Hazel,1,234,5",
    "Colgate Total,0.001,0.002",
    "Subtotal,0.5,0.25",
    "Total,0.5,0.25",
    "Mean,0.5,0.25",
    "Source: the 2020 survey",
    "# a comment",
    "-----",
    "\nkey,slope,intercept\nfit,0.5,0.25",
]


def list_skipped_lines(table, dataset):
    return {table.get_line_number(row): table.get_skip_reason(row, dataset) for row in dataset.skipped_rows}


@pytest.mark.parametrize("seed", range(4))
def test_every_line_below_header_is_used_or_listed(seed):
    rng = random.Random(seed)
    for _ in range(100):
        points = [(rng.randrange(100, 900) + 0.5, index + 0.25) for index in range(rng.randint(8, 20))]
        body = [f"item {index},{x},{y}" for index, (x, y) in enumerate(points)]
        for line in rng.choices(IRREGULAR_LINES, k=rng.randint(0, 4)):
            body.insert(rng.choice([rng.randint(1, len(body)), len(body)]), line)
        header_text = rng.choice(TITLES) + rng.choice(HEADERS) + "\n"
        text = header_text + "\n".join(body) + "\n"
        lines = dict(enumerate(text.splitlines(), 1))
        expected = [
            line_number
            for line_number in lines
            if line_number > header_text.count("\n") and lines[line_number].strip(",")
        ]

        table = parse_table(text.replace(",", rng.choice(",;\t")))
        dataset = table.to_dataset("2", "3")
        skipped_lines = list_skipped_lines(table, dataset)
        used_lines = [
            table.get_line_number(row)
            for row in range(len(table))
            if table.get_line_number(row) not in skipped_lines
        ]

        # A header of years is itself listed if a later line is read as the header.
        assert sorted({*used_lines, *skipped_lines} - {header_text.count("\n")}) == expected and all(
            skipped_lines.values()
        ), text
        used_points = [tuple(map(float, lines[line_number].split(",")[1:3])) for line_number in used_lines]
        assert list(zip(dataset.x, dataset.y, strict=True)) == used_points, text
        # A text row may be read as a header if it follows a gap, or if the real header is a comment.
        if "# name" not in header_text and not re.search(r"\n(,,|-+|# a comment)?\n(Hazel|key|Source)", text):
            assert set(points) <= set(used_points), text


def test_skipped_lines_have_reasons():
    table = parse_table(
        "n,a,b\np,1,2\n# note\nq,3,5\nEast Total,4,7\n-----\nr,,1\n"
        "Oil Total,8,9\nTotal,12,17\n\nk,c,d\nz,1,1\n"
    )
    assert list_skipped_lines(table, table.to_dataset("a", "b")) == {
        3: "the line is a comment",
        5: "the row is a subtotal",
        6: "the line is a ruled line",
        7: "a is empty",
        9: "the line is a total or a note below the table",
        11: "the line belongs to another table",
        12: "the line belongs to another table",
    }


@pytest.mark.parametrize(("total", "is_subtotal"), [(1004, True), (1006, False)])
def test_subtotal_matches_sum_within_rounding(total, is_subtotal):
    table = parse_table(f"n,a,b\np,400,2\nq,600,5\nEast Total,{total},1\nr,7,3\nTotal,2000,10\n")
    assert (total not in table.to_dataset("a", "b").x) == is_subtotal


@pytest.mark.parametrize(
    ("rows", "expected_lines"),
    [
        ("p,error,error\n", [2]),
        ("p,NA,NA\nq,error,error\n", [2, 3]),
        ("p,absent,sick\n", [2]),
        (",m,kg\n", []),
    ],
)
def test_text_below_header_is_listed_unless_units(rows, expected_lines):
    table = parse_table(f"n,a,b\n{rows}r,1,2\ns,3,5\nt,4,9\n")
    dataset = table.to_dataset("a", "b")
    assert (dataset.x.tolist(), list(list_skipped_lines(table, dataset))) == ([1, 3, 4], expected_lines)
