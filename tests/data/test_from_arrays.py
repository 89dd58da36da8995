import numpy as np
import pandas as pd
import pytest

from gdviz.data.features import encode_classes
from gdviz.data.from_arrays import convert_features, convert_labeled_rows, convert_to_dataset
from gdviz.utils.errors import InputError

X = [1, 2, 3]


@pytest.mark.parametrize(
    "y",
    [
        [4, None, 6],
        (4, np.inf, 6),
        ["4", None, "6"],
        np.array([[4], [np.nan], [6]]),
        np.ma.array([4, 5, 6], mask=[0, 1, 0]),
        pd.Series([4, None, 6], dtype="Int64"),
    ],
)
def test_rows_with_missing_values_are_skipped(y):
    dataset = convert_to_dataset(X, y)
    assert (dataset.x.tolist(), dataset.y.tolist(), dataset.skipped_rows.tolist()) == ([1, 3], [4, 6], [1])


def test_series_keeps_name_and_converts_dates_to_days():
    dataset = convert_to_dataset(pd.Series(pd.date_range("1970-01-02", periods=3), name="day"), X)
    assert (dataset.x.tolist(), dataset.x_name, dataset.y_name, dataset.x_is_date) == (X, "day", "y", True)


def test_input_arrays_are_copied():
    x = np.array(X, float)
    dataset = convert_to_dataset(x, x)
    x[:] = 0
    assert dataset.x.tolist() == X


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["yes", "no", "Yes"], ("no", "yes")),
        (pd.Categorical(["pass", "fail", "pass"]), ("fail", "pass")),
        ([True, False, True], ("0", "1")),
        ([1, -1, 1], ("-1", "1")),
    ],
)
def test_two_labels_become_classes(y, classes):
    dataset = encode_classes(convert_to_dataset(X, y, needs_labels=True))
    assert (dataset.y.tolist(), dataset.classes) == ([1, 0, 1], classes)


@pytest.mark.parametrize(
    ("y", "expected_message"),
    [
        ([1, 2], "same length"),
        (np.ones((3, 2)), "single column"),
        ([[1], [2, 3], [4]], "single column"),
        (["a", "b", "c"], "must hold numbers"),
        ([1, None, 1j], "must hold numbers"),
        ([1, 2, 10**400], "must hold numbers"),
        (pd.to_timedelta(X, unit="s"), "must hold numbers"),
        (pd.date_range("2020", periods=3), "dates"),
    ],
)
def test_invalid_target_raises(y, expected_message):
    with pytest.raises(InputError, match=expected_message):
        convert_to_dataset(X, y)


HOMES = pd.DataFrame({"area": [50, 60, 80, 70, 90], "town": ["Ely", "York", "Bath", None, "Ely"]})
PRICES = [1, 2, 3, 4, 5]


@pytest.mark.parametrize("x", [HOMES, HOMES.astype({"town": "category"}), HOMES.to_dict("list")])
def test_data_frame_keeps_names_and_one_hot_encodes_text(x):
    dataset = convert_to_dataset(x, PRICES)
    assert (dataset.feature_names, dataset.x_option) == (("area", "town=Ely", "town=York"), ["area", "town"])
    assert (dataset.features.tolist(), dataset.skipped_rows.tolist()) == (
        [[50, 1, 0], [60, 0, 1], [80, 0, 0], [90, 1, 0]],
        [3],
    )


def test_array_columns_become_features():
    dataset = convert_to_dataset([[1, 2], [3, np.nan], [5, 6]], X)
    assert (dataset.features.tolist(), dataset.feature_names) == ([[1, 2], [5, 6]], ("x1", "x2"))


def test_numeric_column_with_invalid_cell_raises():
    with pytest.raises(InputError, match="“a” must hold numbers"):
        convert_to_dataset({"a": ["1", "2", "?!x", "1", "2", "1"], "b": range(6)}, range(6))


def test_numeric_strings_are_parsed_exactly():
    numbers = np.random.default_rng(0).normal(size=200).tolist()
    assert convert_to_dataset(list(map(repr, numbers)), numbers).x.tolist() == numbers


@pytest.mark.parametrize("x", [pd.Series(X), pd.DataFrame({"a": X, "b": X})])
@pytest.mark.parametrize("index", [[2, 1, 0], [1, 2, 3]])
def test_index_mismatch_error_suggests_two_fixes(x, index):
    y = pd.Series([10, 20, 30], index=index)
    with pytest.raises(InputError, match=r"align.*to_numpy"):
        convert_to_dataset(x, y)
    assert convert_to_dataset(x.to_numpy(), y.to_numpy()).y.tolist() == [10, 20, 30]
    dataset = convert_to_dataset(*x.align(y, join="inner", axis=0))
    assert dataset.y.tolist() == [y[value - 1] for value in dataset.x]


@pytest.mark.parametrize(
    ("x", "shape"),
    [
        ([55, "york"], ()),
        ([[55, "York"]], (1,)),
        ({"town": "York", "area": 55}, ()),
        (pd.Series({"town": "York", "area": 55}), ()),
        (pd.DataFrame({"other": [0], "town": ["York"], "area": [55]}), (1,)),
    ],
)
def test_prediction_input_uses_training_encoding(x, shape):
    rows, output_shape = convert_features(convert_to_dataset(HOMES, PRICES), x)
    assert (rows.tolist(), output_shape) == ([[55, 0, 1]], shape)


@pytest.mark.parametrize(
    ("x", "expected_message"),
    [([55, "Rome"], "no value “Rome”"), (55, "needs a value"), (HOMES[["area"]], "lacks “town”")],
)
def test_incompatible_prediction_input_raises(x, expected_message):
    with pytest.raises(InputError, match=expected_message):
        convert_features(convert_to_dataset(HOMES, PRICES), x)


@pytest.mark.parametrize("y", [["dog", "cat", None], [1, 0, np.nan]])
def test_scoring_accepts_labels_or_class_indices(y):
    features, codes = convert_labeled_rows(convert_to_dataset(X, ["cat", "dog", "cat"], True), X, y, True)
    assert (features.tolist(), codes.tolist()) == ([[1], [2]], [1, 0])


def test_records_periods_and_duplicate_names_are_accepted():
    records = np.array([(1, 5), (2, 7)], [("a", float), ("b", float)])
    assert convert_to_dataset(records, [1, 2]).feature_names == ("a", "b")
    assert convert_features(convert_to_dataset(records, [1, 2]), records[["b", "a"]])[0].tolist() == [
        [1, 5],
        [2, 7],
    ]
    assert convert_to_dataset(
        pd.Series(pd.period_range("1970-01", periods=2, freq="M")), [1, 2]
    ).x.tolist() == [
        0,
        31,
    ]
    duplicate_columns = pd.DataFrame([[1, 5], [2, 7]], columns=["a", "a"])
    assert convert_features(convert_to_dataset(duplicate_columns, [1, 2]), duplicate_columns)[0].tolist() == [
        [1, 5],
        [2, 7],
    ]


@pytest.mark.parametrize("row", [pd.Series({"c c": 1, "a a": 2}), pd.DataFrame({"c c": [1], "a a": [2]})])
def test_mismatched_column_names_raise(row):
    with pytest.raises(InputError, match="lacks “b b”"):
        convert_features(convert_to_dataset({"a a": [1, 2], "b b": [5, 7]}, [1, 2]), row)
