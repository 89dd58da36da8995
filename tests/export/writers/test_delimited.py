import csv

import numpy as np
import pandas as pd
import pytest

import gdviz
from gdviz.data.dataset import Dataset
from gdviz.data.from_arrays import convert_to_dataset
from gdviz.data.reader import read_table
from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.loader import open_document
from gdviz.export.writers import delimited
from gdviz.export.writers.trajectory import write_trajectory

X, Y = np.array([1.5, 2.25, 7.0, 3.0]), np.array([0.0, 1.0, 1.0, 0.0])


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "table.csv"


def round_trip_trajectory(run, csv_path):
    write_trajectory(run, csv_path)
    # Before pandas 3, its float parser can be off by one ulp.
    return pd.read_csv(csv_path, dtype=str).astype(float)


def test_trajectory_rows_satisfy_update_rule(csv_path):
    options = {"method": "minibatch", "batch_size": 25, "schedule": "cosine", "lr": 0.05, "epochs": 900}
    run = gdviz.fit(scale="standard", holdout=0.25, **options)
    table, steps = round_trip_trajectory(run, csv_path), np.arange(run.steps + 1)
    assert table.step.tolist() == steps.tolist()
    assert table.epoch[:4].tolist() == [0, 25 / 60, 50 / 60, 1]
    assert table[["slope", "intercept"]].to_numpy().tolist() == run.path.tolist()
    assert table.train_loss.tolist() == run.train_loss(steps).tolist()
    assert table.test_loss.tolist() == run.test_loss(steps).tolist()
    for name in ("slope", "intercept"):
        next_values = table[f"scaled_{name}"] - table.rate * table[f"gradient_{name}"]
        assert next_values[:-1].tolist() == pytest.approx(table[f"scaled_{name}"][1:].tolist(), abs=1e-14)
    assert table.notna().all(axis=None)


@pytest.mark.parametrize(
    "options",
    [{"lr": 5}, {"lr": 1e100}, {"epochs": 0}, {"formula": "log(x) + y^2", "start": (1, 1), "lr": 0.1}],
    ids=str,
)
def test_failed_run_trajectory_is_complete_and_finite(options, csv_path):
    run = gdviz.fit(**options)
    assert round_trip_trajectory(run, csv_path).iloc[:, 2:4].to_numpy().tolist() == run.path.tolist()
    assert not {"nan", "inf"} & set(csv_path.read_text().replace("-", ",").replace("\n", ",").split(","))


def test_column_names_are_unique(csv_path):
    run = gdviz.fit(pd.DataFrame({"rate": X, "a b": X**2, "a_b": X**3}), Y, lr=0.125, epochs=2)
    table = round_trip_trajectory(run, csv_path)
    assert table.rate.tolist() == [0.125] * 3 and table.weight_rate.tolist() == run.path[:, 0].tolist()
    assert len(set(csv_path.read_text().partition("\n")[0].split(","))) == len(table.columns)


def test_expensive_losses_are_written_at_intervals(csv_path, monkeypatch):
    monkeypatch.setattr("gdviz.export.writers.trajectory.BACKGROUND_BUDGET", 2000)
    run = gdviz.fit(loss="mae", epochs=99, lr=0.01)
    losses = round_trip_trajectory(run, csv_path).train_loss.dropna()
    assert losses.index.tolist() == [*range(0, 99, 4), 99]
    assert losses.tolist() == run.train_loss(losses.index).tolist()


def round_trip_dataset(dataset, csv_path):
    delimited.write_points(dataset, csv_path)
    reloaded_dataset = read_table(csv_path).to_dataset(needs_labels=bool(dataset.classes))
    assert (reloaded_dataset.x.tolist(), reloaded_dataset.y.tolist()) == (
        dataset.x.tolist(),
        dataset.y.tolist(),
    )
    assert (reloaded_dataset.x_is_date, reloaded_dataset.classes) == (dataset.x_is_date, dataset.classes)
    return reloaded_dataset


def test_dataset_round_trips_exactly(csv_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 5000)) * 10.0 ** rng.integers(-90, 90, (2, 5000))
    reloaded = round_trip_dataset(Dataset.from_points(x, y, 'size, "m²"', "a;b"), csv_path)
    assert (reloaded.x_name, reloaded.y_name) == ('size, "m²"', "a;b")
    round_trip_dataset(
        Dataset.from_points(np.array([1.234, 5.678, 9.125]), np.array([1.0, 2.0, 3.0])), csv_path
    )


@pytest.mark.parametrize(
    ("offset", "expected_prefix"),
    [(0, "2020-01-01"), (10.5 / 24, "2020-01-01 10:30:00"), (1 / 7, "2020-01-01 03:25:42.857")],
)
def test_dates_round_trip(offset, expected_prefix, csv_path):
    round_trip_dataset(
        Dataset.from_points(np.array([18262, 18300, -4000, 19000]) + offset, Y, x_is_date=True), csv_path
    )
    assert csv_path.read_text().splitlines()[1].startswith(expected_prefix)


@pytest.mark.parametrize("classes", [("fail", "pass"), ("-", "+"), ("-1", "1"), ("no, never", "yes")])
def test_class_labels_round_trip(classes, csv_path):
    round_trip_dataset(Dataset.from_points(X, Y, classes=classes), csv_path)


@pytest.mark.parametrize("name", ["1", "2020", "2020-01-01", "", "NA", "# rooms", "a\nb", "5%"])
def test_header_with_numeric_names_round_trips(name, csv_path):
    round_trip_dataset(Dataset.from_points(X, Y, name, name), csv_path)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1+1", "\r=1+1"])
def test_spreadsheet_formulas_are_escaped(text, csv_path):
    delimited.write_points(Dataset.from_points(X, Y, text, text, classes=(text, "yes")), csv_path)
    header, first_row, *_ = csv.reader(csv_path.read_text().splitlines())
    assert [*header, first_row[1]] == ["'" + text.strip()] * 3


def test_multivariate_trajectory_is_complete_with_escaped_names(csv_path, monkeypatch):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["=1+1", "a, b", "m²"])
    run = gdviz.fit(x, x.sum(axis=1), degree=2, method="sgd", lr=0.01, epochs=40)
    path = run.params_at(slice(None))
    monkeypatch.setattr(type(run), "path", None)
    table = round_trip_trajectory(run, csv_path)
    assert table.columns[2:5].tolist() == ["'=1+1", "a,_b", "m²"]
    assert table.iloc[:, 2:12].to_numpy() == pytest.approx(path, rel=1e-12, abs=1e-15)


def test_categorical_and_date_columns_round_trip(csv_path):
    days = pd.to_datetime(["2020-01-05", "2021-03-04", "2019-07-01", "2020-02-02"] * 3)
    x = pd.DataFrame({"size": np.arange(12.0) / 7, "kind": ["a", "b", "c, d"] * 4, "day": days})
    dataset = convert_to_dataset(x, np.arange(12.0))
    delimited.write_points(dataset, csv_path)
    assert csv_path.read_text().splitlines()[3] == f'{2 / 7},"c, d",2019-07-01,2.0'
    reloaded = open_document(csv_path, {"x": "all", "y": "y"}).experiment
    assert np.array_equal(load_dataset(reloaded).features, dataset.features)
