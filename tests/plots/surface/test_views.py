"""The alternatives to the contour plot: 3D surface, learning-rate map and basin map."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from PySide6.QtGui import QColor, QImage, QPainter

import gdviz
from gdviz.analysis.tuning.sweep import Sweep, SweepStatus
from gdviz.experiment.documents.document import View
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.maps import sampling
from gdviz.plots.registry import create_chart
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.surface3d.camera import encode_pose

CHART_SIZE = (480, 280)


@pytest.fixture(autouse=True)
def small_maps(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_GRID_SIZE", 129)


def make_layer_cache(plot, limits=None, view=None, **options):
    chart = create_chart(plot, build_scene([gdviz.fit(**options)]), view or View(), load_theme("light"))
    return LayerCache(chart, *CHART_SIZE, limits or chart.get_default_limits())


def get_layer_key(cache):
    return cache.chart.get_layer_key(cache.limits, cache.area)


def compute_layers(cache):
    for layer in cache.chart.compute_layers(cache.limits, cache.area) if get_layer_key(cache) else ():
        cache.set_layer(layer or cache.layer)
    return cache


def paint_image(cache, *playheads):
    image = QImage(*CHART_SIZE, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        for playhead in playheads:
            cache.paint_raster(painter, Snapshot(cache.chart.scene, cache.chart.view, playhead))
    return image


def test_importing_charts_does_not_load_numba():
    code = "import sys, gdviz.plots.registry; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("plot", ["3d", "rates", "basins"])
@pytest.mark.parametrize(
    "options",
    [{"lr": 1e6}, {"epochs": 0}, {"formula": "x + y"}, {"formula": "1"}, {"formula": "sqrt(-x) + y^2"}],
    ids=str,
)
def test_edge_case_runs_paint_with_missing_stale_and_current_layers(plot, options):
    cache = make_layer_cache(plot, **options)
    other_cache = compute_layers(make_layer_cache(plot, landscape="bowl", epochs=50))
    paint_image(cache, 1)
    cache.set_layer(other_cache.layer)
    paint_image(cache, 1)
    image = paint_image(compute_layers(cache), 0, 2.5, 1e9)
    assert len(np.unique(np.frombuffer(image.constBits(), np.uint32))) > 20


def test_himmelblau_has_four_basins_matching_clicked_runs():
    options = {"landscape": "himmelblau", "lr": 0.005}
    cache = compute_layers(make_layer_cache("basins", **options))
    basin_image = cache.layer.image
    assert (basin_image.fractions[:4] > 0.15).all()
    image = paint_image(cache, 0)
    origin_and_span = (np.array(cache.limits)[:, 0], np.ptp(cache.limits, axis=1))
    fractions = (basin_image.outcome_grid.minima * 0.75 - origin_and_span[0]) / origin_and_span[1] + [0, 0.03]
    pixels = fractions * [cache.area.width(), -cache.area.height()] + cache.area.bottomLeft().toTuple()
    assert len({image.pixelColor(int(x), int(y)).hslHue() // 30 for x, y in pixels}) == 4
    for point in np.array([[1.0, 4.0], [-1.5, 1.0], [-2.0, -4.5], [4.0, -3.0]]):
        expected_minimum = basin_image.outcome_grid.minima[
            basin_image.outcome_grid.get_outcome(point)["minimum"]
        ]
        assert gdviz.fit(**options, **cache.chart.get_click_options(point)).params == pytest.approx(
            expected_minimum, abs=1e-4
        )


def test_divergence_region_starts_at_stability_limit():
    cache = compute_layers(make_layer_cache("rates", landscape="bowl", condition=10, optimizer="momentum"))
    for beta in (0.0, 0.5, 0.9):
        lr_limit = 2 * (1 + beta) / 10
        status_below, status_above = (
            cache.layer.outcome_grid.get_outcome(
                np.array([np.log10(factor * lr_limit), -np.log10(1 - beta)])
            )["status"]
            for factor in (0.88, 1.12)
        )
        assert (status_below, status_above) == (SweepStatus.CONVERGED, SweepStatus.DIVERGED)


def test_lr_map_click_rounds_values_and_reuses_map():
    vanilla_cache = make_layer_cache("rates", landscape="bowl")
    assert vanilla_cache.chart.get_click_options(np.array([-1.2345, -0.05])) == {"lr": 0.0583}
    selected_options = vanilla_cache.chart.get_click_options(np.array([-1.2345, 0.987]))
    assert selected_options == {"optimizer": "momentum", "lr": 0.0583, "momentum": 0.897}
    setup = vanilla_cache.chart.scene.setup
    edited_setup = type(setup).from_experiment(setup.experiment.with_options(selected_options), setup)
    scene = build_scene([type(vanilla_cache.chart.series_list[0].run)(edited_setup).run_to_end()])
    chart = create_chart("rates", scene, View(), vanilla_cache.chart.theme)
    assert chart.can_reuse_limits(vanilla_cache.limits)
    assert (chart.get_limits_key(), chart.get_layer_key(vanilla_cache.limits, vanilla_cache.area)) == (
        vanilla_cache.chart.get_limits_key(),
        get_layer_key(vanilla_cache),
    )


@pytest.mark.parametrize("optimizer", ["adagrad", "previous-gradient", "rmsprop"])
def test_lr_map_corners_give_valid_options(optimizer):
    cache = make_layer_cache(
        "rates", ((-1e3, 1e3), (-1e3, 1e3)), landscape="bowl", optimizer=optimizer, epochs=5
    )
    for corner in np.transpose(cache.limits):
        selected_options = cache.chart.get_click_options(corner)
        experiment = cache.chart.scene.experiment.with_options(selected_options)
        assert {name: experiment.get_value(name) for name in selected_options} == selected_options


def test_map_is_independent_of_machine_speed(monkeypatch):
    monkeypatch.setattr(sampling, "BACKGROUND_BUDGET", 30_000_000)
    maps = []
    for core_count, delay in ((8, 0), (1, 0.01)):
        original_method = Sweep.compute_outcomes

        def compute_with_delay(sweep, cells, delay=delay, original_method=original_method):
            start_time = time.thread_time()
            while time.thread_time() < start_time + delay:
                pass
            return original_method(sweep, cells)

        monkeypatch.setattr(os, "cpu_count", lambda core_count=core_count: core_count)
        monkeypatch.setattr(Sweep, "compute_outcomes", compute_with_delay)
        maps.append(
            compute_layers(
                make_layer_cache("rates", landscape="bowl", epochs=500)
            ).layer.outcome_grid.outcomes
        )
    assert sampling.INITIAL_GRID_SIZE < len(maps[0]) < sampling.MAX_GRID_SIZE
    assert maps[0].tobytes() == maps[1].tobytes()


def test_lr_map_without_minimum_shows_final_loss():
    x = np.linspace(0, 1, 20)
    options = {"x": x, "y": x > 0.5, "model": "logistic", "epochs": 50}
    cache = compute_layers(make_layer_cache("rates", **options))
    coords = np.array([-0.5, 0.5])
    run = gdviz.fit(**options, **cache.chart.get_click_options(coords))
    assert cache.layer.outcome_grid.get_outcome(coords)["loss"] == pytest.approx(run.train_loss(), rel=0.1)
    assert "loss about" in cache.chart.describe_point(coords, cache.layer)


@pytest.mark.parametrize("optimizer", ["lbfgs", "newton"])
def test_optimizer_without_lr_has_no_map(optimizer):
    cache = make_layer_cache("rates", landscape="bowl", optimizer=optimizer)
    assert (get_layer_key(cache), cache.chart.get_click_options(np.zeros(2))) == (None, {})


def test_3d_defaults_to_linear_height_and_low_elevation():
    layer = compute_layers(make_layer_cache("3d", landscape="himmelblau")).layer
    assert not layer.mesh.is_logarithmic
    assert layer.camera.elevation < 45


def test_basin_map_extends_steps_for_slow_runs():
    cache = compute_layers(make_layer_cache("basins", landscape="bowl", lr=0.004))
    assert cache.layer.image.outcome_grid.steps >= 2000
    assert cache.layer.image.fractions[0] == 1


@pytest.mark.parametrize("log_height", [True, False])
@pytest.mark.parametrize("source", [{"sample": "valley"}, {"landscape": "two-wells"}], ids=str)
def test_3d_start_is_visible_and_hit_testable(source, log_height):
    cache = compute_layers(make_layer_cache("3d", view=View(log_height=log_height), epochs=500, **source))
    layer, start = cache.layer, cache.chart.series_list[0].run.get_points([0])
    projected_points = layer.camera.project_points(layer.mesh.project_to_surface(start))
    assert layer.is_visible(projected_points).all()
    assert layer.mesh.to_box_coords(layer.unproject_pixel(projected_points[0, :2])) == pytest.approx(
        layer.mesh.to_box_coords(start[0]), abs=0.01
    )
    x, y = projected_points[0, :2] + cache.area.center().toTuple()
    tooltip = cache.chart.describe_point(cache.to_coords(x, y), layer)
    assert float(tooltip.split()[-1]) == pytest.approx(cache.chart.series_list[0].run.train_loss(0), rel=0.1)
    assert paint_image(cache, 0).pixelColor(int(x), int(y)) == QColor(cache.chart.theme.get_run_color(0))


def test_linear_height_is_proportional_to_loss():
    mesh = compute_layers(make_layer_cache("3d", view=View(log_height=False), formula="x^2 + y^2")).layer.mesh
    heights = mesh.project_to_surface(np.array([[0.0, 0], [3, 4], [5, 5]]))[:, 2]
    assert (heights - heights[0]) / np.ptp(heights) == pytest.approx([0, 0.5, 1], abs=0.005)


def test_minimum_is_occluded_only_at_low_elevation():
    for elevation, is_visible in ((20, False), (89, True)):
        layer = compute_layers(make_layer_cache("3d", encode_pose(30, elevation), landscape="plateau")).layer
        assert (
            layer.is_visible(
                layer.camera.project_points(layer.mesh.project_to_surface(np.array([[0.1, 0.1]])))
            )[0]
            == is_visible
        )


def test_orbit_reuses_mesh_in_first_layer():
    cache = compute_layers(make_layer_cache("3d", landscape="bowl"))
    rotated_layer = next(cache.chart.compute_layers(encode_pose(100, 20), cache.area))
    assert rotated_layer.mesh is cache.layer.mesh
    assert (rotated_layer.camera.azimuth, rotated_layer.camera.elevation) == (100, 20)
