"""The default columns, and values that must not be read as missing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gdviz.data.reader import parse_table
from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.loader import infer_experiment, open_document
from gdviz.experiment.setup import Setup
from gdviz.utils.errors import InputError

TABLE_DIRECTORY = Path(__file__).with_name("tables")


def create_table(**columns):
    return parse_table(pd.DataFrame(columns).to_csv(index=False))


@pytest.mark.parametrize("seed", range(6))
def test_default_x_has_highest_correlation_over_all_rows(seed):
    rng = np.random.default_rng(seed)
    target = rng.normal(size=400)
    frame = pd.DataFrame({name: rng.choice([-1, 1]) * target + rng.normal(size=400) for name in "abcd"})
    expected = frame.corrwith(pd.Series(target)).abs().idxmax()
    dataset = create_table(**frame * [1e-200, 1, 1e200, 1] + [0, 1e9, 0, 0], price=target).to_dataset()
    assert (dataset.x_option, dataset.y_name) == (expected, "price")
    assert f"y is “price” and x is “{expected}”, the best predictor among 4" in dataset.notes[0]


def test_default_x_ignores_test_rows():
    target = np.r_[np.arange(10) + 0.5, 100, -100, 200, -200, 300]
    table = create_table(a=np.r_[target[:10], np.zeros(5)], b=np.r_[np.arange(10) % 2, target[10:]], c=target)
    setup = Setup.from_experiment(infer_experiment(table, {}))
    holdout_setup = Setup.from_experiment(
        setup.experiment.with_options({"holdout": 1 / 3, "split": "tail"}), setup
    )
    assert (setup.dataset.x_option, holdout_setup.dataset.x_option) == ("b", "a")


def test_ambiguous_column_is_an_error_only_if_selected():
    rows = "1,234;{};1\n5,678;{};2\n2,345;{};4\n"
    assert parse_table("a;b;c\n" + rows.format(5, 6, 8)).to_dataset().x_option == "b"
    with pytest.raises(InputError, match="ambiguous"):
        parse_table("a;b;c\n" + rows.format(5, 5, 5)).to_dataset()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "logistic"},
        {"model": "mlp"},
        {"model": "mlp", "loss": "log"},
        {"model": "mlp", "loss": "mse"},
    ],
)
def test_changing_model_changes_default_x(options):
    setup = Setup.from_experiment(open_document(TABLE_DIRECTORY / "four_features.csv").experiment)
    changed_setup = Setup.from_experiment(setup.experiment.with_options(options), setup)
    assert (changed_setup.dataset.x_option, changed_setup.dataset.y_name) == (
        ["noise", "width", "depth", "load"],
        "failed",
    )
    correlations = pd.read_csv(TABLE_DIRECTORY / "four_features.csv").corr()["failed"].drop(["id", "failed"])
    restored_setup = Setup.from_experiment(
        changed_setup.experiment.with_options({"model": "line"}), changed_setup
    )
    assert restored_setup.dataset.x_option == correlations.abs().idxmax()


def test_unusable_columns_are_reported_and_sparse_ones_are_kept():
    index = np.arange(3000)
    table = create_table(
        case=index + 1,
        a=np.sin(index),
        constant=7,
        sparse=(index == 1001) * 2.5,
        gaps=np.where(index % 5, np.nan, index),
        won=index % 2,
    )
    dataset = table.to_dataset(needs_labels=True)
    assert dataset.x_option == ["a", "sparse"]
    assert dataset.notes == (
        "By default, y is “won” and x is every other usable column.",
        "Left out of x: “case” (an identifier), “constant” (a single value), “gaps” (mostly empty).",
    )


@pytest.mark.parametrize(
    ("name", "levels", "has_classes"),
    [
        ("label", range(20), True),
        ("Class", range(3, 9), True),
        ("label", range(21), False),
        ("label", [0, 1, 3], False),
        ("label", [0.5, 1.5, 2.5], False),
        ("target", range(10), False),
    ],
)
def test_mlp_reads_consecutive_integer_labels_as_classes(name, levels, has_classes):
    table = create_table(**{name: [*levels] * 3}, a=np.sin(np.arange(3 * len(levels))))
    dataset = load_dataset(infer_experiment(table, {"model": "mlp"}))
    assert (dataset.y_name, dataset.classes is not None) == (name, has_classes)


@pytest.mark.parametrize(
    ("levels", "feature_count", "skipped_count"),
    [
        (["yes", "no", "unknown"], 2, 0),
        (["ND", "SD", "TX"], 2, 0),
        (["2", "4", "more"], 2, 0),
        (["2", "4", "unknown"], 1, 10),
        ([*"1234567", "more"], 7, 0),
        ([*"12345678", "error"], 1, 10),
    ],
)
def test_category_is_not_read_as_missing(levels, feature_count, skipped_count):
    dataset = create_table(a=levels * 10, b=np.sin(np.arange(10 * len(levels)))).to_dataset("a", "b")
    assert (len(dataset.feature_names), len(dataset.skipped_rows)) == (feature_count, skipped_count)


@pytest.mark.parametrize(
    ("text_cells", "expected_x"),
    [(["PC 17599", "A/5 21"], "a"), (["12O"], ["code", "a"]), (["5 kg", "7 kg"], ["code", "a"])],
)
def test_all_omits_alphanumeric_codes(text_cells, expected_x):
    codes = [*text_cells, *range(95, 115)]
    values = np.sin(np.arange(len(codes)))
    assert create_table(code=codes, a=values, b=values**2).to_dataset("all", "b").x_option == expected_x


@pytest.mark.parametrize("row_count", [3, 30_000])
def test_percentages_mixed_with_fractions_raise(row_count):
    rates = ["0.04"] * row_count
    rates[row_count // 3] = "2%"
    with pytest.raises(InputError, match=r"“2%” on line .*“0.04” on line 2 could be 0.04% or 4%"):
        create_table(rate=rates, b=np.sin(np.arange(row_count))).to_dataset("rate", "b")


def test_percentages_may_omit_sign_where_no_fraction_is_plausible():
    assert create_table(rate=["2%", "0", "1.5"], b=[3, 1, 2]).to_dataset("rate", "b").x.tolist() == [
        2,
        0,
        1.5,
    ]
