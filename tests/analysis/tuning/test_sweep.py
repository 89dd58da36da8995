import numpy as np
import pytest

import gdviz
from gdviz.analysis.tuning.sweep import MAX_CELL_STEPS, Sweep, SweepStatus


def sweep_single_cell(run):
    """Return a sweep and its outcome for the start and hyperparameters of `run`."""
    sweep = Sweep(run.objective, run.config)
    cell = [*run.get_points(0), run.lr, (*run.config.settings, 0.0)[0]]
    return sweep, sweep.compute_outcomes(np.array([cell]))[0]


def find_convergence_step(run, minimum):
    distances = np.hypot(*(run.get_points(slice(None)) - minimum).T)
    return np.flatnonzero(distances > 0.01 * distances[0])[-1] + 1


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.12},
        {"lr": 0.5, "scale": "standard", "optimizer": "momentum", "momentum": 0.5},
        {"lr": 0.02, "method": "sgd", "schedule": "cosine", "seed": 3},
        {"lr": 0.02, "method": "sgd", "schedule": "cosine", "order": "replace", "noise": 0.05},
        {"lr": 0.05, "method": "minibatch", "batch_size": 7, "order": "file", "noise": 0.02},
        {"landscape": "himmelblau", "lr": 0.01, "noise": 1.0, "schedule": "cosine"},
        {"landscape": "himmelblau", "lr": 0.1, "optimizer": "adam", "beta1": 0.8, "beta2": 0.9999},
    ],
    ids=str,
)
def test_sweep_cell_matches_single_run(options):
    run = gdviz.fit(epochs=200, **options)
    sweep, outcome = sweep_single_cell(run)
    assert (run.status, outcome["status"], sweep.steps) == ("converged", SweepStatus.CONVERGED, run.steps)
    assert sweep.minima[outcome["minimum"]] == pytest.approx(run.best_point)
    assert outcome["steps"] == find_convergence_step(run, run.best_point)


@pytest.mark.parametrize("source", [{"sample": "noisy-line"}, {"landscape": "two-wells"}], ids=str)
def test_sweep_statuses_match_diagnoses_over_lr_and_momentum(source):
    options = {**source, "optimizer": "momentum", "epochs": 400}
    base_run = gdviz.fit(lr=0.01, **options)
    pairs = [(lr, beta) for lr in (1e-5, 0.012, 0.04, 3.0) for beta in (0.0, 0.6, 0.9)]
    outcomes = Sweep(base_run.objective, base_run.config).compute_outcomes(
        np.array([[*base_run.get_points(0), *pair] for pair in pairs])
    )
    statuses = [gdviz.fit(lr=lr, momentum=beta, **options).status for lr, beta in pairs]
    status_names = {
        SweepStatus.CONVERGED: "converged",
        SweepStatus.STALLED: "stuck",
        SweepStatus.DIVERGED: "diverged",
    }
    assert [status_names.get(sweep_status) for sweep_status in outcomes["status"]] == [
        status if status in status_names.values() else None for status in statuses
    ]
    assert {"converged", "diverged"} < set(statuses)


@pytest.mark.parametrize(
    ("options", "sweep_status"),
    [
        ({"landscape": "saddle", "start": (1, 0)}, SweepStatus.STALLED),
        ({"formula": "(x - y)^2", "start": (1.23, 0.4), "lr": 0.1}, SweepStatus.CONVERGED),
        ({"formula": "x - log(x) + y^2", "start": (4, 0), "lr": 9}, SweepStatus.DIVERGED),
        ({"landscape": "bowl", "condition": 1e9, "lr": 1e-10}, SweepStatus.STEP_LIMIT),
        ({"landscape": "himmelblau", "lr": 1e-7, "schedule": "cosine"}, SweepStatus.STEP_LIMIT),
        ({"landscape": "bowl", "lr": 0.05, "noise": 1.0}, SweepStatus.NEAR_MINIMUM),
    ],
    ids=str,
)
def test_sweep_status_outside_known_minima(options, sweep_status):
    assert sweep_single_cell(gdviz.fit(epochs=2000, **options))[1]["status"] == sweep_status


def test_long_run_is_truncated_to_full_epochs():
    run = gdviz.fit(method="minibatch", batch_size=7, lr=0.01, epochs=5000)
    assert sweep_single_cell(run)[0].steps == MAX_CELL_STEPS // 12 * 12


def test_expensive_objective_is_subsampled():
    run = gdviz.fit(sample="large", rows=5000, loss="huber", lr=0.2, epochs=400)
    sweep, outcome = sweep_single_cell(run)
    assert sweep.is_subsampled
    assert outcome["steps"] == pytest.approx(find_convergence_step(run, run.best_point), rel=0.2)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_sweep_cell_stops_at_convergence(optimizer):
    run = gdviz.fit(landscape="himmelblau", optimizer=optimizer, lr=0.075)
    outcome = sweep_single_cell(run)[1]
    assert (run.stop_reason, outcome["status"]) == ("stationary", SweepStatus.CONVERGED)
    assert outcome["steps"] == find_convergence_step(run, run.best_point)


def make_large_offset_data():
    x = np.arange(50.0)
    return x, 101325 + 0.5 * x + 2 * np.sin(x)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((), {"optimizer": "momentum"}),
        ((), {"optimizer": "previous-gradient"}),
        ((), {"optimizer": "momentum", "schedule": "cosine"}),
        ((), {"optimizer": "momentum", "method": "sgd", "epochs": 8}),
        ((), {"optimizer": "momentum", "sample": "homes"}),
        ((), {"optimizer": "adam", "landscape": "himmelblau"}),
        (make_large_offset_data(), {"optimizer": "momentum"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_sweep_and_diagnosis_share_convergence_criterion(data, options):
    options = {"epochs": 200, **options}
    base_run = gdviz.fit(*data, lr=0.01, **options)
    hyperparameter = base_run.config.optimizer.settings[0].name
    pairs = [(lr, value) for lr in np.geomspace(0.003, 5, 16) for value in (0.01, 0.5, 0.9)]
    outcomes = Sweep(base_run.objective, base_run.config).compute_outcomes(
        np.array([[*base_run.get_points(0), *pair] for pair in pairs])
    )
    for (lr, value), outcome in zip(pairs, outcomes, strict=True):
        run = gdviz.fit(*data, lr=lr, **options, **{hyperparameter: value})
        context = lr, value, run.message
        assert (outcome["status"] == SweepStatus.CONVERGED) == (run.status == "converged"), context
        assert (outcome["status"] == SweepStatus.DIVERGED) == (run.status == "diverged"), context
        if run.status == "converged":
            assert outcome["steps"] == pytest.approx(run.diagnosis.convergence_step, abs=4)


def test_wide_dataset_sweep_distinguishes_lrs():
    x = np.random.default_rng(0).normal(size=(4000, 400))
    run = gdviz.fit(x, x.sum(axis=1), lr=0.3, epochs=60)
    cells = np.array([[*run.get_points(0), lr, 0.0] for lr in (1e-4, 0.4, 2.0)])
    sweep_statuses = Sweep(run.objective, run.config).compute_outcomes(cells)["status"]
    assert sweep_statuses.tolist() == [SweepStatus.STEP_LIMIT, SweepStatus.CONVERGED, SweepStatus.DIVERGED]
