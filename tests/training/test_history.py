"""A run that is too long to store in full still reproduces every step exactly."""

import threading

import numpy as np
import pytest

import gdviz
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.training import history, stepper, trainer
from gdviz.utils.progress import report_progress_to

CASES = [
    {"method": "sgd", "optimizer": "adam", "lr": 0.01, "epochs": 30, "scale": "standard"},
    {"sample": "homes", "method": "minibatch", "batch_size": 7, "lr": 0.01, "epochs": 90},
    {"sample": "valley", "scale": "center", "lr": 0.002},
    {"method": "sgd", "lr": 0.0002, "tolerance": 0.002, "epochs": 900},
    {"optimizer": "lion", "lr": 0.003},
    {
        "lr": 0.2,
        "start": (1, 1),
        "epochs": 50_000,
        "scale": "none",
        "optimizer": "momentum",
        "momentum": 0.999,
    },
    {"sample": "valley", "lr": 4.35e-4, "epochs": 90_000},
]


@pytest.fixture
def limit_history_memory(monkeypatch):
    def patch_limits():
        monkeypatch.setattr(history, "MAX_FULL_PATH_BYTES", 0)
        monkeypatch.setattr(history, "MAX_DOWNSAMPLED_POINTS", 20)
        monkeypatch.setattr(history, "MAX_CHECKPOINT_BYTES", 500)
        monkeypatch.setattr(stepper, "MAX_CHUNK_ELEMENTS", 300)

    return patch_limits


@pytest.mark.parametrize("options", CASES, ids=str)
def test_downsampled_history_reproduces_full_run(options, limit_history_memory):
    full_run = gdviz.fit(**options)
    limit_history_memory()
    downsampled_run = gdviz.fit(**options)
    stride, stored_points = downsampled_run.get_stored_points()
    assert (downsampled_run.stop_reason, downsampled_run.steps) == (full_run.stop_reason, full_run.steps)
    assert stride > 1
    assert len(stored_points) <= 20
    assert np.array_equal(stored_points, full_run.get_points(slice(None, None, stride)))
    random_steps = np.random.RandomState(0).randint(-full_run.steps - 1, full_run.steps + 1, (5, 8))
    for steps in (
        0,
        -1,
        3,
        random_steps,
        slice(5, None, 7),
        slice(None, None, -3),
        slice(-9, None),
        slice(4, 4),
    ):
        assert np.array_equal(downsampled_run.params_at(steps), full_run.path[steps])
    assert np.array_equal(downsampled_run.path, full_run.path)
    assert np.array_equal(downsampled_run.get_state(17), full_run.get_state(17))


def test_view_is_consistent_during_concurrent_downsampling(limit_history_memory):
    full_run = gdviz.fit(**CASES[0])
    limit_history_memory()
    run = Run(full_run.setup)
    run.run_chunk()
    view, worker = run.copy_view(), threading.Thread(target=run.run_to_end)
    worker.start()
    concurrent_params = view.params_at(np.arange(view.steps + 1))
    worker.join()
    assert np.array_equal(concurrent_params, full_run.path[: view.steps + 1])
    assert np.array_equal(view.path, concurrent_params)


def test_run_resumes_after_repeated_cancellation(limit_history_memory):
    full_run = gdviz.fit(**CASES[4])
    limit_history_memory()
    run, calls = Run(full_run.setup), iter(range(10**6))

    def cancel_job_periodically(fraction):
        if next(calls) % 9 == 8:
            raise TimeoutError

    while run.stop_reason is None:
        with pytest.raises(TimeoutError), report_progress_to(cancel_job_periodically):
            run.run_to_end()
            raise TimeoutError
    assert (run.stop_reason, run.steps, run.params) == (full_run.stop_reason, full_run.steps, full_run.params)


def test_oversized_path_error_suggests_params_at(monkeypatch):
    monkeypatch.setattr(trainer, "MAX_PATH_VALUES", 100)
    run = gdviz.fit(lr=0.01, epochs=50)
    with pytest.raises(gdviz.InputError, match="params_at"):
        _ = run.path
    assert run.params_at(50).tolist() == list(run.params)


def test_longest_two_parameter_path_is_within_limit():
    max_steps = (
        Setup.from_experiment(create_experiment(None, {"lr": 0.01, "epochs": 50_000_000}))
        .build_config(0)
        .steps
    )
    assert 2 * (max_steps + 1) <= trainer.MAX_PATH_VALUES


@pytest.mark.parametrize("step", [11, -12, 1.5, [0, 11]])
def test_invalid_step_raises_index_error(step):
    with pytest.raises(IndexError, match="from 0 to 10"):
        gdviz.fit(lr=0.01, epochs=10).params_at(step)


def test_start_is_preserved_exactly():
    run = gdviz.fit([1e9, 1e9 + 1, 1e9 + 3], [1, 2, 5], start=(0.1, 0.3), lr=0.1, epochs=2)
    assert (
        run.path[0].tolist() == run.params_at(0).tolist() == run.params_at([2, -3])[1].tolist() == [0.1, 0.3]
    )


def test_early_overflow_stores_every_point():
    run = gdviz.fit(sample="valley", lr=4.4e-4, epochs=10_000_000)
    assert run.stop_reason == "overflowed"
    assert (run.get_stored_points()[0], len(run.get_stored_points()[1])) == (1, run.steps + 1)
