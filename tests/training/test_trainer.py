import numpy as np
import pytest

import gdviz
from gdviz.experiment.experiment import create_experiment
from gdviz.experiment.setup import Setup


def create_run(**options):
    return gdviz.Run(Setup.from_experiment(create_experiment(None, options)))


@pytest.mark.parametrize("order", ["shuffle", "replace"])
def test_seed_determines_path(order):
    x = np.arange(30.0)
    paths = [gdviz.fit(x, np.sin(x), method="sgd", order=order, seed=seed).path for seed in (4, 4, 5)]
    assert np.array_equal(paths[0], paths[1])
    assert not np.array_equal(paths[0][:30], paths[2][:30])


@pytest.mark.parametrize("max_steps", [1, 37])
@pytest.mark.parametrize(
    ("stop_reason", "options"),
    [
        ("stationary", {}),
        ("steps", {"method": "minibatch", "batch_size": 7, "optimizer": "adam", "epochs": 30}),
        ("steps", {"method": "sgd", "order": "file", "schedule": "cosine", "epochs": 5}),
        ("steps", {"method": "sgd", "order": "replace", "epochs": 5}),
        ("steps", {"landscape": "bowl", "noise": 1, "epochs": 300}),
        ("tolerance", {"method": "sgd", "lr": 0.002, "tolerance": 0.02}),
        ("tolerance", {"lr": 0.3, "tolerance": 10}),  # before the overflow later in the same chunk
        ("cycling", {"optimizer": "lion", "lr": 0.03}),
        ("overflowed", {"lr": 0.4}),
        ("undefined", {"formula": "sqrt(x + 4) + y^2", "lr": 0.01}),
    ],
)
def test_chunk_size_does_not_affect_run(stop_reason, options, max_steps):
    full_run, chunked_run = create_run(**options).run_to_end(), create_run(**options)
    while chunked_run.stop_reason is None:
        chunked_run.run_chunk(max_steps)
    assert full_run.stop_reason == chunked_run.stop_reason == stop_reason
    assert np.array_equal(full_run.path, chunked_run.path)


@pytest.mark.parametrize("loss", ["mse", "sse", "huber"])
def test_minibatch_of_all_rows_equals_full_batch(loss):
    options = {"loss": loss, "lr": 0.001, "epochs": 40}
    full_batch_run = gdviz.fit(**options)
    for batch_size in (80, 1000):
        assert np.array_equal(
            gdviz.fit(method="minibatch", batch_size=batch_size, **options).path, full_batch_run.path
        )


def test_full_batch_fast_path_matches_row_gradients():
    run = gdviz.fit(lr=0.05, epochs=40)
    x, y = run.objective.train.T
    for point_before, point_after in zip(run.path, run.path[1:], strict=False):
        errors = point_before[0] * x + point_before[1] - y
        np.testing.assert_allclose(
            point_after, point_before - 0.1 * np.array([np.mean(errors * x), errors.mean()]), 1e-11
        )


@pytest.mark.parametrize("order", ["shuffle", "file"])
def test_epoch_uses_each_row_once_with_partial_last_batch(order):
    run = gdviz.fit(rows=11, method="minibatch", batch_size=4, order=order, epochs=2)
    batches = [run.explain(step).get_batch_indices().tolist() for step in range(run.steps)]
    assert [len(batch) for batch in batches] == [4, 4, 3] * 2
    assert sorted(np.concatenate(batches[:3])) == sorted(np.concatenate(batches[3:])) == list(range(11))
    assert (batches[:3] == batches[3:]) == (order == "file")


def test_partial_run_view_keeps_its_diagnosis():
    run = create_run()
    run.run_chunk(5)
    partial_run = run.copy_view()
    assert partial_run.status == run.status == "unfinished"
    assert partial_run.fix is None
    assert (run.run_to_end().status, partial_run.status, partial_run.steps) == ("converged", "unfinished", 5)


def test_auto_epochs_wait_for_slowly_decaying_oscillation():
    run = gdviz.fit(scale="standard", lr=0.9999)
    assert (run.stop_reason, run.status) == ("stationary", "converged")
