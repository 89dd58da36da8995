import random
from contextlib import suppress

import numpy as np
import pytest

from gdviz.data import column_parser
from gdviz.data.features import MAX_LABELS
from gdviz.data.reader import parse_table
from gdviz.utils.errors import InputError


def make_table(cells, separator="\t"):
    """Return a table with `cells` as the first column and integers as the second."""
    return parse_table(
        f"a{separator}b\n" + "".join(f"{cell}{separator}{7 + row % 3}\n" for row, cell in enumerate(cells))
    )


def capture_input_error(table, *columns, **options):
    with pytest.raises(InputError) as exc_info:
        table.to_dataset(*columns, **options)
    return exc_info.value.option, str(exc_info.value)


def test_columns_resolve_by_name_then_index():
    table = parse_table("Body Mass,1,c\n5,6,7\n8,9,3\n")
    assert table.to_dataset(" body MASS ", "3").y.tolist() == [7, 3]
    assert table.to_dataset("body_mass", "1").y.tolist() == [6, 9]
    assert capture_input_error(table, "c", "d") == (
        "y",
        "There is no column “d”. The columns are “Body Mass”, “1”, “c”.",
    )
    assert capture_input_error(table, "0")[0] == "x"


def test_duplicate_column_name_raises():
    table = parse_table("a,a,b\n1,2,3\n4,5,6\n")
    assert "“a (1)”, “a (2)”" in capture_input_error(table, "a", "b")[1]
    assert table.to_dataset("a (2)", "b").x.tolist() == [2, 5]


@pytest.mark.parametrize(
    ("text", "options", "expected_columns"),
    [
        ("n,a,b\n1,5,9\n2,3,4\n3,8,1", {}, ("a", "b")),
        ("n,a,b\n1,5,9\n2,3,4\n3,8,1", {"x": "a"}, ("a", "b")),
        ("n,a,b\n1,5,9\n2,3,4\n3,8,1", {"y": "a"}, ("b", "a")),
        ("n,a\n1,5\n2,3\n3,8", {}, ("n", "a")),
        ("n,a\n1,1\n2,2\n3,3", {}, ("n", "a")),
        ("n,a\n1,5\n2,5\n3,5", {}, ("n", "a")),
        ("a,b\n5,1\n5,7\n5,3", {}, ("a", "b")),
        ("hours,score\n2.5,1\n4,2\n7,3", {}, ("hours", "score")),
        (",n,a\n0,1,5\n1,2,3\n2,3,8", {}, ("n", "a")),
        ("y,w,x\n4,5,1\n9,3,2\n2,8,3", {}, ("x", "y")),
        ("UserId,k,a,b\n17,1,5,9\n4,1,3,4\n9,1,8,1", {}, ("a", "b")),
        ("a,day\n5,2020-01-01\n3,2020-01-02", {}, ("day", "a")),
        (
            "year,q,a\n" + "".join(f"{1990 + n // 4},{n % 4 + 1},{n / 7}\n" for n in range(12)),
            {},
            ("year", "a"),
        ),
        ("500731,1.5,4\n502118,4.5,9\n490017,2.5,6", {}, ("2", "3")),
        ("a,b\n500731,1.5\n502118,4.5\n490017,2.5", {}, ("a", "b")),
        ("area,price,a\n81.5,120000,1.5\n120,310000,2.5\n95,205000,0.5", {}, ("area", "a")),
        ("date,a,b\n44256,1.5,4\n44257,4.5,9\n44260,2.5,6", {"y": "a"}, ("b", "a")),
        ("height,w,a\n171,61.5,4\n182,84.5,9\n165,52.5,6", {"y": "w"}, ("height", "w")),
        ("a,won,side\n1.5,T,L\n4,F,L\n2,F,R\n7,T,R", {"needs_labels": True}, (["a", "side"], "won")),
        ("a,ok,side\n" + "1.5,0,L\n4,1,L\n2,-999,R\n" * 2, {"needs_labels": True}, ("a", "ok")),
        (
            "x,y,colour\n1.5,2,red\n4,1,blue\n2,7,red\n3,5,blue",
            {"needs_labels": None},
            (["x", "colour"], "y"),
        ),
        ("x,y,label\n1.5,2,red\n4,1,blue\n2,7,red\n3,5,blue", {"needs_labels": None}, (["x", "y"], "label")),
        ("UserId,NO,a,b\n17,1,5,9\n4,1,3,4\n9,2,8,1", {"x": "all"}, (["NO", "a"], "b")),
        ("year,a,b\n1990,1.5,4\n1991,4.5,9\n1995,2.5,6", {}, ("a", "b")),
        ("year,when,a\n1990,1990.04,4.5\n1990,1990.54,9\n1991,1991.04,6", {}, ("when", "a")),
        ("day,when,a\n1990-01-15,1990.04,4.5\n1990-07-15,1990.54,9", {}, ("when", "a")),
        ("a,copy,b\n1.5,1.5,4\n4.5,4.5,9\n2.5,2.5,6", {}, ("a", "b")),
        ("ok,group,a\n0,p,1.5\n1,q,4\n0,q,2\n1,p,7", {"needs_labels": True}, (["group", "a"], "ok")),
        ("a,kind\n" + "1.5,p\n2,q\n4,r\n" * 2, {"needs_labels": True}, ("a", "kind")),
        ("ok,a,b\nno,5,9\nyes,3,4\nno,8,1", {"needs_labels": True}, (["a", "b"], "ok")),
    ],
)
def test_default_x_and_y_columns(text, options, expected_columns):
    dataset = parse_table(text).to_dataset(**options)
    assert (dataset.x_option, dataset.y_name) == expected_columns


def test_skipped_rows_are_counted_and_explained():
    table = parse_table("a,b\n1,2\n?,3\n4,\n5,inf\n1,234,6\n7,8\n9,1\n")
    dataset = table.to_dataset()
    assert dataset.x.tolist() == [1, 7, 9]
    assert [table.get_skip_reason(row, dataset) for row in dataset.skipped_rows] == [
        "a is “?”, not a number",
        "b is empty",
        "b is “inf”, not a finite number",
        "the row has 3 cells, but the table has 2 columns",
    ]


def test_short_space_separated_row_is_skipped():
    dataset = parse_table("a b c\n1 2 3\n4 6\n7 8 9\n").to_dataset("a", "b")
    assert (dataset.y.tolist(), dataset.skipped_rows.tolist()) == ([2, 8], [1])


def test_truncated_last_row_is_skipped():
    table = parse_table("a,b,c\n1,25.5,3\n4,28.5,6\n7,2")
    dataset = table.to_dataset("a", "b")
    assert dataset.y.tolist() == [25.5, 28.5]
    assert "truncated" in table.get_skip_reason(2, dataset)


@pytest.mark.parametrize("page_header", ["a,b\nm,s\n", "Page {}\na,b\n", "Readings\n\na,b\n"])
def test_pages_with_same_header_are_merged(page_header):
    table = parse_table(f"{page_header.format(1)}1,2\n3,4\n5,6\n\n{page_header.format(2)}7,8\n9,9\n")
    assert (table.to_dataset().x.tolist(), table.note) == ([1, 3, 5, 7, 9], "")


@pytest.mark.parametrize(
    ("trailing_text", "table_count"),
    [("c,d\n7,8\n", 2), ("Yearly sums\na,b\n7,8\n", 2), ("c,d\n7,8\n\na,b\n9,9\n", 3)],
)
def test_additional_tables_are_excluded_with_note(trailing_text, table_count):
    table = parse_table("a,b\n1,2\n3,4\n5,6\n\n" + trailing_text)
    assert table.to_dataset().x.tolist() == [1, 3, 5]
    assert table.note == f"There are {table_count} tables. Only the longest is read: lines 2 to 4."


def test_last_row_equal_to_sum_is_kept():
    assert parse_table("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n").to_dataset().x.tolist() == [1, 2, 3, 4, 10]


@pytest.mark.parametrize(
    "text", ["a,b\n1,5\n2,3\n3,8\n4,1\n\n10,17\n", "n,a,b\np,1,5\nq,2,3\nr,3,8\ns,4,1\n,10,17\n"]
)
def test_separated_unlabeled_total_is_skipped(text):
    table = parse_table(text)
    dataset = table.to_dataset()
    assert dataset.skipped_rows.tolist() == [4]
    assert "total" in table.get_skip_reason(4, dataset)


HOMES_CSV = """\
area,town,name,rooms,price
50,Ely,p,2,100
60,York,q,,130
80,Bath,r,3,170
70,ely,s,3,?
90,York,t,4,200
40,Ely,u,1,90
"""


@pytest.mark.parametrize("x", ["area,rooms", " AREA , 4,", ["area", "rooms"], "area,rooms,area"])
def test_only_selected_columns_cause_skipped_rows(x):
    table = parse_table(HOMES_CSV)
    dataset = table.to_dataset(x, "price")
    assert dataset.features.tolist() == [[50, 2], [80, 3], [90, 4], [40, 1]]
    assert dataset.x_option == ["area", "rooms"]
    assert [table.get_skip_reason(row, dataset) for row in dataset.skipped_rows] == [
        "rooms is empty",
        "price is “?”, not a number",
    ]
    assert table.to_dataset("area", "price").skipped_rows.tolist() == [3]


def test_exact_column_name_takes_precedence_over_list():
    table = parse_table('a,b,"a,b",all,y\n1,2,3,4,5\n6,7,8,9,0\n')
    assert table.to_dataset("a,b", "y").feature_names == ("a,b",)
    assert table.to_dataset("all", "y").feature_names == ("all",)
    assert table.to_dataset("b,a,b,all", "y").feature_names == ("b", "a,b", "all")
    assert table.to_dataset(["a", "b"], "y").feature_names == ("a", "b")


def test_all_includes_categorical_columns_and_reports_exclusions():
    dataset = parse_table(HOMES_CSV).to_dataset("all")
    assert (dataset.feature_names, dataset.y_name) == (("area", "town=Ely", "town=York", "rooms"), "price")
    assert dataset.features[:, 1:3].tolist() == [[1, 0], [0, 0], [0, 1], [1, 0]]
    assert dataset.notes == ("By default, y is “price”.", "Left out of x: “name” (text with many values).")


def test_labels_outside_sampled_rows_are_included():
    rows = (f"{n / 7},{'pq'[n == 2001]},k{n % 80},{int(n == 1001)}\n" for n in range(3000))
    table = parse_table("a,t,kind,fraud\n" + "".join(rows))
    dataset = table.to_dataset("a", needs_labels=True, y=None)
    assert (dataset.y_name, dataset.y.sum()) == ("fraud", 1)
    assert table.to_dataset("all", "fraud").feature_names == ("a", "t=q")
    table = parse_table("a,b\n" + "".join(f"{n / 7},k{n % 80}\n" for n in range(3000)))
    assert len(table.to_dataset(needs_labels=True).classes) == 80


def test_label_uses_most_frequent_spelling():
    assert make_table(["BEE.", "ant", "bee", "bee"]).to_dataset("b", "a", needs_labels=True).classes == (
        "ant",
        "bee",
    )


def test_label_only_in_skipped_rows_has_no_feature():
    dataset = parse_table("t,y\np,1\nq,2\nr,\np,3\nq,4\n").to_dataset("t", "y")
    assert dataset.feature_names == ("t=q",)


@pytest.mark.parametrize(
    ("label_count", "is_accepted"), [(MAX_LABELS, True), (MAX_LABELS + 1, False), (500, False)]
)
def test_label_count_is_limited(label_count, is_accepted):
    table = parse_table("t,a,y\n" + "".join(f"k{n % label_count},{n / 7},{n / 3}\n" for n in range(1000)))
    assert len(table.to_dataset("all", "y").feature_names) == (label_count if is_accepted else 1)
    assert is_accepted or capture_input_error(table, "t,a", "y")[0] == "x"


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["cat", "ant", "bee"], ("ant", "bee", "cat")),
        (["10", "2", "1"], ("1", "2", "10")),
        (["severe", "none", "mild"], ("mild", "none", "severe")),
        (["yes", "None", "no"], ("no", "yes")),
        (["aa", "AA", "Aa"], ("AA", "Aa", "aa")),
        (["$$", "$", "$$$"], ("$", "$$", "$$$")),
        (["1", "-999", "0"], ("0", "1")),
    ],
)
def test_classes_are_sorted(cells, classes):
    dataset = make_table(cells * 2).to_dataset("b", "a", needs_labels=True)
    assert dataset.classes == classes
    assert [classes[int(code)] for code in dataset.y] == [cell for cell in cells * 2 if cell in classes]


@pytest.mark.parametrize(
    ("cells", "classes"), [("pqrp", ("p", "q", "r")), ("2552", ("2", "5")), ("1231", None)]
)
def test_text_or_binary_target_defaults_to_classes(cells, classes):
    assert make_table(cells).to_dataset("b", "a", needs_labels=None).classes == classes


@pytest.mark.parametrize(
    ("cells", "missing", "expected_skipped"),
    [
        ([10, -200, 900, -200], None, [1, 3]),
        ([10, -200, 20], None, []),
        ([-150, -200, 900, -200], None, []),
        ([-5, -999, 5, -999, 9999, 9999], None, [1, 3]),
        ([-5, -999, 5, -999, 9999, 9999], "9999", [1, 3, 4, 5]),
        ([100, 999, 600, 999], None, []),
        ([100, 999, 500, 999], None, []),
        ([1, 1e30, 5, 1e30], None, []),
        ([315.7, -99.99, 317, -99.99], None, [1, 3]),
        ([95, 99, 96, 99], None, []),
        ([10, -200, 20, -200], "none", []),
        ([10, -1, 20, -999, -999], "-1", [1, 3, 4]),
        ([10, -1, 20, -999, -999], "none,-1", [1]),
    ],
)
def test_missing_value_codes_are_skipped(cells, missing, expected_skipped):
    table = make_table(cells)
    dataset = table.to_dataset("a", "b", missing=missing)
    assert dataset.skipped_rows.tolist() == expected_skipped
    assert all(
        "a code for a missing value" in table.get_skip_reason(row, dataset) for row in expected_skipped
    )


def test_missing_value_code_may_be_text():
    dataset = make_table(["p", "q", "refused", "p"]).to_dataset(
        "b", "a", missing="Refused", needs_labels=True
    )
    assert (dataset.classes, dataset.skipped_rows.tolist()) == (("p", "q"), [2])


@pytest.mark.usefixtures("resource_limits")
def test_random_column_list_gives_result_or_input_error():
    rng, table, result_count = random.Random(0), parse_table(HOMES_CSV.replace("name", '"a,b"')), 0
    tokens = [
        *'012459,,,,, "-\0é',
        "area",
        "town",
        "a,b",
        "all",
        "none",
        "row number",
        "9" * 5000,
        "," * 5000,
    ]
    for _ in range(1500):
        x, y, missing = ("".join(rng.choices(tokens, k=rng.randint(0, 4))) for _ in range(3))
        x = rng.choice([x, x, [x, y]])
        y = rng.choice([y, "price", None])
        needs_labels = rng.choice([False, None, True])
        with suppress(InputError):
            dataset = table.to_dataset(x, y, missing=missing, needs_labels=needs_labels)
            assert dataset.features.shape == (6 - len(dataset.skipped_rows), len(dataset.feature_names))
            assert all(table.get_skip_reason(row, dataset) for row in dataset.skipped_rows)
            result_count += 1
    assert result_count > 30


def test_invalid_first_row_does_not_replace_partly_numeric_header():
    table = parse_table("a,b,c,2020\n1.5,error,2,7\n2.5,4,3,8\n3.5,5,5,6\n4.5,7,1,9\n")
    assert table.columns == ("a", "b", "c", "2020")
    assert table.to_dataset("a", "b").skipped_rows.tolist() == [0]


def test_unusable_columns_raise():
    table = parse_table("name,day,a\nAda,2020-01-01,1\nBo,2020-01-02,2\n")
    assert capture_input_error(table, "name", "a")[0] == "x"
    assert "“Ada”" in capture_input_error(table, "a", "name")[1]
    assert "dates" in capture_input_error(table, "a", "day")[1]
    assert capture_input_error(table, decimal="dot")[0] == "decimal"


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234", "2.5"], "\t", [1234, 2.5]),
        (["1,234", "2,5"], "\t", [1.234, 2.5]),
        (["1,234", "1,000,000"], "\t", [1234, 1e6]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1,200", "950"], "\t", [1200, 950]),
        (["1.234", "2.345"], ",", [1.234, 2.345]),
        (["1.200", "950"], ",", [1.2, 950]),
        (["1.234", "2.345"], "\t", [1.234, 2.345]),
        (["1.200", "2.300"], " ", [1.2, 2.3]),
    ],
)
def test_decimal_mark_is_inferred_from_column(cells, separator, expected):
    assert make_table(cells, separator).to_dataset("a", "b").x.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "separator", "expected_with_point", "expected_with_comma"),
    [
        (['"1,234"', '"2,345"'], ",", 1234, 1.234),
        (["1.234", "2.345"], ";", 1.234, 1234),
        (["1.200", "2.300"], "\t", 1.2, 1200),
        (["1,234", "1.5", "2,5"], ";", 1234, 1.234),
    ],
)
def test_ambiguous_decimal_mark_requires_option(cells, separator, expected_with_point, expected_with_comma):
    table = make_table(cells, separator)
    option, message = capture_input_error(table, "a", "b")
    assert option == "decimal"
    assert "line 2" in message
    assert table.to_dataset("a", "b", decimal="point").x[0] == expected_with_point
    assert table.to_dataset("a", "b", decimal="comma").x[0] == expected_with_comma


def test_other_columns_resolve_decimal_mark_and_stay_usable():
    assert parse_table("a;b\n1.234;2,5\n2.345;3\n").to_dataset().x.tolist() == [1234, 2345]
    assert len(parse_table("a;b;c\n1,234;5;6\n2,345;7;9\n").to_dataset("b", "c")) == 2


def parse_dates(cells, **options):
    dataset = make_table(cells).to_dataset("a", "b", **options)
    assert dataset.x_is_date
    return dataset.x.astype("datetime64[D]").astype(str).tolist()


def test_day_month_order_is_inferred_or_specified():
    assert parse_dates(["01/02/2020", "13/02/2020"])[0] == "2020-02-01"
    assert parse_dates(["01/02/2020", "01/13/2020"])[0] == "2020-01-02"
    assert parse_dates(["01.02.2020", "01.03.2020"])[0] == "2020-02-01"
    ambiguous_dates = ["01/02/2020", "01/03/2020"]
    assert capture_input_error(make_table(ambiguous_dates))[0] == "dates"
    assert parse_dates(ambiguous_dates, dates="day-first")[0] == "2020-02-01"
    assert parse_dates(ambiguous_dates, dates="month-first")[0] == "2020-01-02"


def test_two_digit_years_stay_in_order():
    assert parse_dates(["Jan-49", "Jan-50", "Jan-60"]) == ["1949-01-01", "1950-01-01", "1960-01-01"]
    assert parse_dates(["Jan-99", "Jan-00", "Jan-24"]) == ["1999-01-01", "2000-01-01", "2024-01-01"]
    assert parse_dates(["Jan-20", "Jan-21"]) == ["2020-01-01", "2021-01-01"]


@pytest.mark.parametrize("template", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%d/%m/%y", "%m/%d/%y"])
@pytest.mark.parametrize(("start", "step"), [("2020-01-20", 1), ("1998-11-14", 7), ("2024-03-15", -3)])
def test_two_digit_year_position_is_inferred(template, start, step):
    days = (np.datetime64(start) + step * np.arange(40)).tolist()
    assert parse_dates([day.strftime(template) for day in days]) == list(map(str, days))


@pytest.mark.parametrize(
    ("cells", "year_first", "day_first"),
    [
        (["20-01-29", "20-01-30", "20-01-31"], "2020-01-29", "2029-01-20"),
        (["20/01/15", "20/01/16", "20/01/17"], "2020-01-15", "2015-01-20"),
        (["15-01-01", "16-01-01", "17-01-01"], "2015-01-01", "2001-01-15"),
    ],
)
def test_ambiguous_year_position_requires_option(cells, year_first, day_first):
    option, message = capture_input_error(make_table(cells))
    assert option == "dates"
    assert "year could come first or last" in message
    assert parse_dates(cells, dates="year-first")[0] == year_first
    assert parse_dates(cells, dates="day-first")[0] == day_first


def test_year_first_does_not_resolve_day_month_order():
    assert capture_input_error(make_table(["01/02/2020", "01/03/2020"]), dates="year-first")[0] == "dates"


def test_invalid_date_has_skip_reason():
    table = make_table([f"{day}/02/20" for day in (*range(13, 20), 31)])
    dataset = table.to_dataset(dates="day-first")
    assert [table.get_skip_reason(row, dataset) for row in dataset.skipped_rows] == [
        "a is “31/02/20”, not a date"
    ]


def test_eight_digits_parse_as_date_under_date_header():
    rows = "\n20200131,5\n20200201,7\n"
    assert np.diff(parse_table("DATE,b" + rows).to_dataset().x) == 1
    assert np.diff(parse_table("sales,b" + rows).to_dataset().x) == 70


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("-1", "1"),
        ("2", "10"),
        ("No", "Yes"),
        ("FALSE", "TRUE"),
        ("cat", "dog"),
        ("unwell", "healthy"),
        ("-", "+"),
        ("none", "mild"),
    ],
)
def test_binary_labels_are_encoded(negative, positive):
    dataset = make_table([positive, negative, "NA", f" {positive.lower()} "]).to_dataset(
        "b", "a", needs_labels=True
    )
    assert (dataset.y.tolist(), dataset.skipped_rows.tolist()) == ([1, 0, 1], [2])
    assert dataset.classes == (negative, positive)


@pytest.mark.parametrize("cells", [list("pqrst"), ["p", "p"], list(range(9))])
def test_invalid_class_count_raises(cells):
    option, message = capture_input_error(make_table(cells), "b", "a", needs_labels=True)
    assert option == "y"
    assert "two values" in message


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(column_parser, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(column_parser, "_MIN_PANDAS_CELLS", 4000)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("separator", "decimal_mark"), [(",", "."), (";", ","), (" ", ".")])
def test_long_column_is_parsed_exactly(separator, decimal_mark):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=5000) * 10.0 ** rng.integers(-300, 300, 5000)).tolist()
    table = make_table([repr(number).replace(".", decimal_mark) for number in numbers], separator)
    assert table.to_dataset("a", "b").x.tolist() == numbers


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("irregular_cell", "value"),
    [
        ("?", None),
        ("", None),
        ("True", None),
        ("1e999", None),
        ("1,234", None),
        ('"open', None),
        ('"3"2020', None),
        ("(5)", -5),
        ('"1,234"', 1234),
        ("9" * 25, 1e25),
    ],
)
def test_irregular_cell_in_long_column_is_parsed_or_skipped(irregular_cell, value):
    cells = [row + 0.5 for row in range(5000)]
    dataset = make_table([*cells[:3001], irregular_cell, *cells[3001:]], ",").to_dataset("a", "b")
    assert dataset.x.tolist() == cells[:3001] + [value] * (value is not None) + cells[3001:]


@pytest.mark.usefixtures("small_blocks")
def test_late_cell_affects_decimal_mark_inference():
    assert make_table(["1.234"] * 3001 + ["2,5"] + ["1.234"] * 99, ";").to_dataset("a", "b").x[0] == 1234
    assert (
        capture_input_error(make_table(["12"] * 3001 + ["1.234"] + ["12"] * 99, ";"), "a", "b")[0]
        == "decimal"
    )
    assert make_table(["1.234"] * 3001 + ["2,5"] + ["1.234"] * 99, " ").to_dataset("a", "b").x[0] == 1234


@pytest.mark.parametrize(
    ("unit", "zone", "invalid_date"),
    [
        ("D", "", "2021-02-29"),
        ("D", "", "2020-13-01"),
        ("D", "", "0000-00-00"),
        ("m", "Z", "2020-01-01T10:60Z"),
        ("s", "", "2020-01-01T25:00:00"),
        ("ms", "Z", "2020-01-00T10:00:00.000Z"),
    ],
)
def test_invalid_date_in_long_column_is_skipped(unit, zone, invalid_date):
    timestamps = np.datetime64("1899-12-25", "ms") + 499_999_937 * np.arange(10_000)
    timestamps = timestamps.astype(f"datetime64[{unit}]")
    cells = [cell + zone for cell in timestamps.astype(str)]
    days = (timestamps - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    assert make_table(cells, ",").to_dataset("a", "b").x == pytest.approx(days, abs=1e-10)
    assert make_table([*cells[:7001], invalid_date, *cells[7001:]], ",").to_dataset(
        "a", "b"
    ).skipped_rows.tolist() == [7001]


@pytest.mark.usefixtures("small_blocks")
def test_long_timestamp_column_is_parsed():
    cells = np.arange(5000).astype("datetime64[h]").astype("datetime64[s]").astype(str).tolist()
    cells[3001], cells[1001] = cells[3001] + "+01:00", "1970-02-30T00:00:00"
    dataset = make_table(cells, ",").to_dataset()
    assert dataset.skipped_rows.tolist() == [1001]
    assert dataset.x * 24 == pytest.approx([*range(1001), *range(1002, 3001), 3000, *range(3002, 5000)])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("separator", ",;\t ")
def test_bulk_parser_matches_cell_parser(monkeypatch, separator):
    rng = random.Random(separator)
    tokens = [*'"""  ,;\t.-+eEdD%$_', "3", "2020", "1.234", "inf", "nan", "True", '"3"', "9" * 20, "\xa0"]
    row_templates = [
        ("{}.5", "{}"),
        ("{}", "1.{:03}"),
        ("${}", "{}.25"),
        ("{}", "{}", "n{}"),
        ("19{:02}-03-14", "{}"),
    ]

    def parse_with_threshold(text, cell_threshold):
        monkeypatch.setattr(column_parser, "_MIN_PANDAS_CELLS", cell_threshold)
        try:
            dataset = parse_table(text).to_dataset("1", "2")
        except InputError as error:
            return str(error)
        return dataset.x.tolist(), dataset.y.tolist(), dataset.skipped_rows.tolist()

    for _ in range(30):
        templates = rng.choice(row_templates)
        rows = [
            [template.format(row % 100) for template in templates] for row in range(rng.choice([200, 900]))
        ]
        rng.choice(rows)[rng.randrange(len(templates))] = "".join(rng.choices(tokens, k=rng.randint(1, 3)))
        text = "".join(separator.join(row) + "\n" for row in ["abc"[: len(templates)], *rows])
        assert parse_with_threshold(text, 0) == parse_with_threshold(text, 10**6)
