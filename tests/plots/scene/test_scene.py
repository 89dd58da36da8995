"""Scenes and parameter planes for long runs and many parameters."""

import numpy as np
import pytest

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.objectives.projection import ParameterPlane, PrincipalPlane
from gdviz.plots.scene.downsampling import MAX_PATH_VALUES, DownsampledRun, find_top_indices
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot, StepMetrics
from gdviz.training import history
from tests.plots.rendering import make_comparison_scene

RNG = np.random.default_rng(3)
X = RNG.normal(size=(60, 4)) @ RNG.normal(size=(4, 4)) + 5
Y = X @ [1, -2, 0.5, 3] + RNG.normal(size=60)


def fit_with_sparse_history(monkeypatch, **options):
    """Return a run with a strided history, and its full path."""
    full_path = gdviz.fit(**options).get_points(slice(None))
    monkeypatch.setattr(history, "MAX_FULL_PATH_BYTES", 0)
    monkeypatch.setattr(history, "MAX_DOWNSAMPLED_BYTES", 2**16)
    run = gdviz.fit(**options)
    assert run.get_stored_points()[0] > 8
    return run, full_path


def test_downsampled_path_keeps_endpoints_and_oscillation(monkeypatch):
    run, full_path = fit_with_sparse_history(monkeypatch, landscape="bowl", lr=0.2, epochs=400_001)
    path = DownsampledRun.from_run(run).path
    assert np.array_equal(path.values, full_path[path.steps])
    assert {0, 1, 2, 3, 400_001} <= set(path.steps)
    assert set(path.steps[(path.steps > 200_000) & (path.steps < 400_000)] % 2) == {0, 1}


def test_current_point_is_exact_at_unrecorded_steps(monkeypatch):
    run, full_path = fit_with_sparse_history(monkeypatch, x=X, y=Y, method="sgd", lr=0.001, epochs=500)
    scene = build_scene([run])
    (series,) = scene.series_list
    for step in (0, 20_011, 777, 778, 30_000):
        assert np.array_equal(Snapshot(scene, View(), step).get_point(series), full_path[step])
    interpolated_snapshot = Snapshot(scene, View(), 777.25)
    assert interpolated_snapshot.get_point(series) == pytest.approx(
        0.75 * full_path[777] + 0.25 * full_path[778]
    )
    assert np.array_equal(interpolated_snapshot.get_path_since(series, 774)[:-1], full_path[775:778])


def test_downsampled_path_size_is_bounded():
    x = RNG.normal(size=(30, 600))
    assert (
        DownsampledRun.from_run(gdviz.fit(x, x[:, 0], scale="none", lr=1e-4, epochs=3000)).path.values.size
        <= MAX_PATH_VALUES
    )


def test_step_metrics_score_train_and_test_rows():
    run = gdviz.fit(X, Y, holdout=0.3, epochs=20)
    metrics, weights = StepMetrics.from_run(run, 7), run.params_at(7)
    for score, rows in ((metrics.train_score, run.objective.train), (metrics.test_score, run.objective.test)):
        residuals = rows[:, :-1] @ weights[:-1] + weights[-1] - rows[:, -1]
        assert score == pytest.approx(1 - np.mean(residuals**2) / rows[:, -1].var())


def test_principal_plane_contains_planar_path():
    objective = gdviz.fit(X, Y, epochs=0).objective
    origin, angles = RNG.normal(size=5), np.linspace(0, 3, 40)
    path = origin + np.c_[np.cos(angles), angles] @ RNG.normal(size=(2, 5))
    plane = PrincipalPlane(objective, [path], origin)
    assert plane.explained_variance_ratio == pytest.approx(1)
    assert plane.inverse_transform(plane.project_points(path)) == pytest.approx(path)
    assert np.linalg.norm(plane.project_points(path), axis=1) == pytest.approx(
        np.linalg.norm(path - origin, axis=1)
    )


@pytest.mark.parametrize("in_data_units", [False, True])
def test_parameter_plane_fixes_other_parameters(in_data_units):
    run = gdviz.fit(X, Y, epochs=3)
    plane = ParameterPlane(run.objective, (3, 1), run.get_points(-1), in_data_units)
    to_data_units = run.objective.transform.to_data
    mapped_point, anchor_point = (
        to_data_units(point) if in_data_units else point
        for point in (plane.inverse_transform([7, 8]), run.get_points(-1))
    )
    assert mapped_point == pytest.approx([anchor_point[0], 8, anchor_point[2], 7, anchor_point[4]])


def test_comparison_shares_plane_and_ignores_diverging_run():
    runs = [
        gdviz.fit(X, Y, epochs=200, **options)
        for options in ({"lr": 0.1}, {"optimizer": "adam", "lr": 0.1}, {"lr": 1.0})
    ]
    scene = make_comparison_scene(*runs)
    plane = scene.get_plane(View())
    assert runs[2].status == "diverged" and scene.get_plane(View(selected=1)) is plane
    assert plane.inverse_transform([0, 0]) == pytest.approx(runs[0].objective.minima[0].point)
    assert np.linalg.norm(plane.project_points(runs[0].get_points(0))) > 0.8 * np.linalg.norm(
        runs[0].get_points(0) - plane.inverse_transform([0, 0])
    )


@pytest.mark.parametrize("parameter_indices", [(0,), (1, 1), (0, 5), (-1, 2), (0, 1, 2)], ids=str)
def test_invalid_parameter_indices_give_principal_plane(parameter_indices):
    assert (
        build_scene([gdviz.fit(X, Y, epochs=0)])
        .get_plane(View(plane=parameter_indices))
        .explained_variance_ratio
        is not None
    )


@pytest.mark.parametrize("count", [1, 3, 40, 99])
def test_top_k_matches_stable_sort(count):
    magnitudes = np.random.default_rng(0).integers(9, size=40) * 1.0
    assert (
        find_top_indices(magnitudes, count).tolist()
        == sorted(range(40), key=lambda index: -magnitudes[index])[:count]
    )
