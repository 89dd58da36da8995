"""The one-parameter loss curve, Newton's quadratic, and the weight, learning rate and gradient charts."""

import numpy as np
import pytest

import gdviz
from gdviz.plots.curves.learning_rate import compute_lr_curve
from gdviz.plots.curves.time_chart import NAME_HEIGHT, separate_positions
from gdviz.plots.scene.quadratic import Quadratic
from gdviz.plots.scene.snapshot import StepMetrics
from tests.plots.rendering import RenderedChart

RNG = np.random.default_rng(2)


def test_point_lies_on_curve_and_click_sets_start():
    rendered_chart = RenderedChart(
        "surface", gdviz.fit(formula="x^2", start=(10,), lr=0.2, epochs=10)
    ).render_at(1)
    (left, right), (bottom, top) = rendered_chart.limits
    row_count, column_count = rendered_chart.get_run_mask(0).shape
    assert rendered_chart.get_run_mask(0)[
        int((top - 36) / (top - bottom) * row_count), int((6 - left) / (right - left) * column_count)
    ]
    assert left < -10 < 10 < right
    assert rendered_chart.chart.get_click_options(np.array([-4.0, 77])) == {"start": (-4,)}


def test_single_parameter_curve_uses_data_units():
    x = np.arange(1.0, 9)
    rendered_chart = RenderedChart("surface", gdviz.fit(x, 300 * x, intercept=False, epochs=5)).render_at(0)
    assert rendered_chart.find_symbols("star")[0][0] == pytest.approx(300)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "x*cos(0.15*pi*x)", "start": (10,)},
        {"landscape": "himmelblau", "start": (4.5, 3.5)},
        {"landscape": "rosenbrock"},
        {"sample": "noisy-line", "scale": "standard"},
    ],
    ids=str,
)
def test_newton_step_matches_quadratic_model_marker(options):
    run = gdviz.fit(optimizer="newton", epochs=3, **options)
    (marker_coords,) = RenderedChart("surface", run).render_at(0).find_symbols("x")
    assert marker_coords[: run.objective.parameter_count] == pytest.approx(run.get_points(1), abs=1e-4)
    nearby_point = run.get_points(0) + 1e-3
    assert StepMetrics.from_run(run, 0).quadratic(nearby_point) == pytest.approx(
        run.objective.compute_loss(nearby_point), abs=1e-5
    )


@pytest.mark.parametrize("hessian", [[[2, 1], [1, 3]], [[2, 1], [1, -3]], [[-2, 1], [1, -3]]], ids=str)
def test_quadratic_contour_has_constant_value(hessian):
    quadratic = Quadratic(np.array([1.0, 2]), 5.0, np.array([3.0, -1]), np.array(hessian, float))
    fitted_quadratic = Quadratic.from_function(quadratic, quadratic.center, np.array([0.1, 7]))
    assert quadratic(
        np.concatenate(fitted_quadratic.compute_contour(5, np.array([9.0, 4])))
    ) == pytest.approx(5)


def test_weights_are_labeled_with_least_squares_values():
    x = RNG.normal(size=(50, 2)) * [1000, 1]
    y = x @ [0.14, -8] + 90 + RNG.normal(size=50)
    run = gdviz.fit(x, y)
    rendered_chart = RenderedChart("weights", run).render_at()
    expected = np.linalg.lstsq(np.c_[x, np.ones(50)], y)[0]
    for name, value in zip(run.objective.parameter_names, expected, strict=True):
        row = [
            text
            for text, (left, y) in rendered_chart.texts.items()
            if y == rendered_chart.texts[name][1] and left > rendered_chart.area.right()
        ]
        assert float(row[1].replace("−", "-")) == pytest.approx(value, rel=1e-3)


def test_largest_weights_are_labeled_and_others_counted():
    x = RNG.normal(size=(400, 200))
    run = gdviz.fit(x, x[:, [7, 150]] @ [9, -9] + x.sum(axis=1) / 10, epochs=40)
    rendered_chart = RenderedChart("weights", run).render_at()
    assert {
        run.objective.parameter_names[7],
        run.objective.parameter_names[150],
        "195 smaller weights",
    } <= set(rendered_chart.texts)
    tooltip = rendered_chart.chart.describe_point(
        np.array([40, run.get_points(-1)[150]]), rendered_chart.layer
    )
    assert tooltip.startswith(f"{run.objective.parameter_names[150]}: −")


def test_label_layout_preserves_order_spacing_and_bounds():
    for _ in range(50):
        positions = separate_positions(np.sort(RNG.uniform(0, 100, 7) ** 2 / 100), NAME_HEIGHT, 0, 100)
        assert (
            positions[0] >= 0
            and positions[-1] <= 100 + 1e-9
            and np.diff(positions).min() >= NAME_HEIGHT - 1e-9
        )


@pytest.mark.parametrize(
    "options", [{"schedule": "cosine", "lr": 0.05}, {"optimizer": "line-search"}], ids=str
)
def test_plotted_lrs_match_updates(options):
    run = gdviz.fit(landscape="bowl", epochs=8, **options)
    gradients = np.array([run.objective.compute_gradient(point) for point in run.path[:-1]])
    assert -compute_lr_curve(run).values[:, None] * gradients == pytest.approx(np.diff(run.path, axis=0))
    assert RenderedChart("rate", run).render_at().get_run_mask(0).sum() > 300


def test_vanishing_gradients_are_ordered_by_layer():
    x = RNG.normal(size=(60, 2))
    run = gdviz.fit(
        x, x[:, 0] * x[:, 1] > 0, model="mlp", layers=[4] * 5, activation="sigmoid", lr=1e-4, epochs=5
    )
    rendered_chart = RenderedChart("gradients", run).render_at()
    label_y_positions = [
        rendered_chart.texts[name][1] for name in ("layer 1", "layer 3", "layer 5", "output")
    ]
    assert label_y_positions == sorted(label_y_positions, reverse=True)
    assert np.ptp(rendered_chart.limits[1]) > 2
