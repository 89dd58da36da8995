"""A network's automatic learning rate and step limit, on datasets and on stubbed trials."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import gdviz
from gdviz.analysis.tuning import mlp_defaults
from gdviz.experiment.documents import file_format
from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup


def make_regression(row_count, feature_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, feature_count))
    return x, x[:, 0] + x[:, 1] / 2 + rng.normal(0, 0.6, row_count)


@pytest.mark.parametrize(("row_count", "feature_count"), [(20, 2), (35, 2), (60, 8)])
def test_small_noisy_dataset_scores_near_true_model(row_count, feature_count):
    score_gaps = []
    for seed in range(5):
        x, y = make_regression(row_count + 500, feature_count, seed)
        run = gdviz.fit(x[:row_count], y[:row_count], model="mlp")
        linear_model = LinearRegression().fit(x[:row_count], y[:row_count])
        score_gaps.append(
            linear_model.score(x[row_count:], y[row_count:]) - run.score(x[row_count:], y[row_count:])
        )
    assert np.median(score_gaps) < 0.1


def test_early_stopped_run_has_no_fix():
    run = gdviz.fit(*make_regression(35, 2), model="mlp")
    assert (run.status, run.fix) == ("early-stopped", None)
    assert "Early stopping ended it" in run.message


def resolve_config(row_count=200, **options):
    """Return the resolved `TrainingConfig` for `options`, without training the run."""
    options = {
        "sample": "hills",
        "rows": row_count,
        "layers": [16, 16],
        "lr": "auto",
        "epochs": "auto",
        **options,
    }
    return Setup.from_experiment(create_experiment(None, options)).build_config(0)


@pytest.mark.parametrize(
    ("gains", "lr"),
    [({0.01: 0.021}, 0.01), ({0.01: 0.019}, 0.003), ({0.001: 0.0021}, 0.001), ({0.001: 0.0019}, 0.003)],
)
def test_higher_lr_requires_larger_improvement(monkeypatch, gains, lr):
    def compute_losses(train_objective, validation_objective, config):
        return np.full(2, train_objective.baseline_loss * (1 - gains.get(config.lr, 0)))

    monkeypatch.setattr(mlp_defaults, "_evaluate_trial", compute_losses)
    assert resolve_config(row_count=400, epochs=1).lr == lr
    assert resolve_config(row_count=400, epochs=1, optimizer="plain").lr == (0.01 if 0.01 in gains else 0.03)


@pytest.mark.parametrize(("excess", "expected"), [(0.0099, (False, 4000)), (0.0101, (True, 10))])
def test_early_stopping_requires_validation_loss_increase(monkeypatch, excess, expected):
    def compute_losses(train_objective, validation_objective, config, steps):
        return (steps > steps[0]) * excess * baseline_losses[0]

    def record_baseline_loss(folds, config, find_stop_step=mlp_defaults._find_early_stop_step):
        baseline_losses.append(folds[0][0].baseline_loss)
        return find_stop_step(folds, config)

    baseline_losses = []
    monkeypatch.setattr(mlp_defaults, "_find_early_stop_step", record_baseline_loss)
    monkeypatch.setattr(mlp_defaults, "_compute_validation_losses", compute_losses)
    config = resolve_config(row_count=32, lr=0.01)
    assert (config.is_early_stopped, config.steps) == expected


@pytest.mark.parametrize(
    ("row_count", "layers", "expected_sizes"),
    [
        (11, 16, []),
        (12, 16, [3] * 4),
        (200, 16, [50] * 4),
        (800, 64, [200] * 2),
        (1600, 64, [400]),
        (39, 1, [10] * 3 + [9]),
        (40, 1, []),
    ],
)
def test_validation_folds_are_used_when_overfitting_is_possible(
    monkeypatch, row_count, layers, expected_sizes
):
    validation_sizes = []

    def record_validation_size(train_objective, validation_objective, config, steps):
        assert sorted([*train_objective.row_numbers, *validation_objective.row_numbers]) == list(
            range(row_count)
        )
        validation_sizes.append(len(validation_objective.train))
        return np.zeros(len(steps))

    monkeypatch.setattr(mlp_defaults, "_compute_validation_losses", record_validation_size)
    resolve_config(row_count, lr=0.01, layers=layers)
    assert validation_sizes == expected_sizes


@pytest.mark.parametrize(
    ("layers", "trial_steps", "total_steps"),
    [([16, 16], 1000, 4000), ([40, 40], 475, 1900), ([128, 128], 60, 300), ([400, 400], 30, 300)],
)
def test_large_network_gets_fewer_steps(monkeypatch, layers, trial_steps, total_steps):
    trial_step_counts = set()
    monkeypatch.setattr(
        mlp_defaults, "_evaluate_trial", lambda *fold: trial_step_counts.add(fold[-1].steps) or np.ones(2)
    )
    monkeypatch.setattr(mlp_defaults, "_find_early_stop_step", lambda folds, config: config.steps)
    config = resolve_config(row_count=640, layers=layers, method="batch" if layers[0] > 16 else "minibatch")
    assert (trial_step_counts, config.steps) == ({trial_steps}, total_steps)


def test_early_stopped_run_reports_unscaled_inputs():
    x, y = make_regression(80, 4)
    run = gdviz.fit(1000 * x, y, model="mlp", scale="none")
    assert run.config.is_early_stopped and "inputs need scaling" in run.message


def make_weak_signal(seed, row_count):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 10, (row_count, 10)).astype(float)
    return x, 0.1 * (x[:, 0] - 4.5) + rng.logistic(size=row_count) > 0


@pytest.mark.parametrize("seed", range(4))
def test_weak_signal_classifier_loss_is_near_baseline(seed):
    x, y = make_weak_signal(seed, 1100)
    run = gdviz.fit(x[:100], y[:100], model="mlp")
    assert run.status == "early-stopped"
    assert log_loss(y[100:], run.predict(x[100:])) < 1.15 * np.log(2)


def test_automatic_values_ignore_test_rows():
    x, y = make_weak_signal(0, 150)
    options = {"model": "mlp", "holdout": 0.3, "split": "tail"}
    run, relabeled_run = gdviz.fit(x, y, **options), gdviz.fit(x, np.r_[y[:105], ~y[105:]], **options)
    assert run.params == relabeled_run.params


def test_early_stopped_status_is_preserved_by_save_and_load(tmp_path):
    run, path = gdviz.fit(*make_weak_signal(0, 100), model="mlp"), tmp_path / "network.gdviz"
    file_format.save_document(Document(run.setup.experiment), None, path)
    loaded_run = Run(Setup.from_experiment(file_format.load_document(path).experiment)).run_to_end()
    assert (loaded_run.status, loaded_run.params) == ("early-stopped", run.params)


@pytest.mark.parametrize("optimizer", ["adagrad", "adadelta"])
def test_auto_lr_fits_spirals_with_small_step_optimizer(optimizer):
    run = gdviz.fit(sample="spirals", optimizer=optimizer)
    assert run.lr >= 0.1
    assert run.objective.compute_score(run.get_points(-1)) > 0.95


@pytest.mark.parametrize(("better_lr", "expected"), [(0.03, 0.03), (0.1, 0.003)])
def test_lr_search_continues_after_one_failed_trial(monkeypatch, better_lr, expected):
    def compute_losses(train_objective, validation_objective, config):
        return np.full(2, train_objective.baseline_loss * (0.5 if config.lr == better_lr else 1))

    monkeypatch.setattr(mlp_defaults, "_evaluate_trial", compute_losses)
    assert resolve_config(row_count=400, epochs=1).lr == expected
