"""Plots disclose any stretching, subsampling or projection, and no run is hidden."""

import numpy as np
import pytest

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE
from gdviz.plots.scene.downsampling import DownsampledRun
from gdviz.plots.scene.scene import Scene, build_scene
from tests.plots.rendering import LIGHT_THEME, RenderedChart, make_comparison_scene

RNG = np.random.default_rng(1)
X = RNG.uniform(5, 15, 60)
Y = 1.2 * X - 4 + RNG.normal(0, 2, 60)
MULTIVARIATE_X = RNG.normal(size=(80, 4)) @ RNG.normal(size=(4, 4))
MULTIVARIATE_Y = MULTIVARIATE_X @ [1, -2, 0.5, 3] + RNG.normal(size=80)


@pytest.fixture(scope="module")
def diverged_run():
    lr_limit = gdviz.fit(X, Y, scale="none", epochs=1).lr_limit
    return gdviz.fit(X, Y, scale="none", lr=1.23 * lr_limit)


def test_diverging_run_is_drawn_as_growing_arcs(diverged_run):
    rendered_chart = RenderedChart("surface", diverged_run).render_at()
    assert 0.005 < rendered_chart.get_run_mask(0).mean() < 0.04
    label_x_positions = np.array([rendered_chart.texts[str(step)][0] for step in (1, 2, 3, 4)])
    assert label_x_positions[3] < label_x_positions[1] < label_x_positions[0] < label_x_positions[2]
    assert rendered_chart.has_text("arcs")


def test_visible_oscillation_uses_straight_segments():
    assert not RenderedChart("surface", gdviz.fit(landscape="bowl", lr=0.21)).render_at().has_text("arcs")


def test_slices_follow_diverging_run(diverged_run):
    gray_mask = (
        np.abs(
            RenderedChart("slices", diverged_run).render_at().pixels - LIGHT_THEME["points"].getRgb()[:3]
        ).sum(axis=2)
        < 20
    )
    assert min(half.sum() for half in np.split(gray_mask[20:230], 2, axis=1)) > 60


@pytest.mark.parametrize(("x_scale", "is_stretched"), [(1, False), (4, True)])
def test_aspect_ratio_is_equal_or_labeled(x_scale, is_stretched):
    rendered_chart = RenderedChart("surface", gdviz.fit(X * x_scale, Y, scale="none", epochs=5)).render_at()
    x_pixels_per_unit, y_pixels_per_unit = rendered_chart.area.size().toTuple() / np.ptp(
        rendered_chart.limits, axis=1
    )
    stretch_labels = [text.split()[-1] for text in rendered_chart.texts if text.endswith("×")]
    assert len(stretch_labels) == is_stretched
    assert x_pixels_per_unit / y_pixels_per_unit == pytest.approx(
        float(stretch_labels[0][:-1]) if stretch_labels else 1, rel=0.05
    )


@pytest.mark.parametrize("size", [(300, 200), (520, 280), (900, 500)])
def test_legend_is_outside_plot_and_inside_panel(size):
    run = gdviz.fit(X, Y, method="minibatch", optimizer="momentum", lr=0.01, epochs=3)
    rendered_chart = RenderedChart("surface", run, size=size).render_at()
    for legend_text in ("−gradient", "update", "momentum", "batch's contour"):
        assert rendered_chart.area.bottom() + 20 < rendered_chart.texts[legend_text][1] < size[1] - 5


@pytest.mark.parametrize("plot", ["surface", "loss", "3d"])
def test_overlapping_runs_are_all_visible(plot):
    scene = make_comparison_scene(*(gdviz.fit(X, Y, lr=0.1, epochs=epochs) for epochs in (40, 41, 42)))
    for playheads in ([20], np.arange(0, 20.1, 0.5)):
        rendered_chart = RenderedChart(plot, scene).render_at(*playheads)
        assert min(rendered_chart.get_run_mask(run_index).sum() for run_index in range(3)) > 60


def test_loss_curves_sharing_only_tail_are_not_widened():
    scene = make_comparison_scene(*(gdviz.fit(X, Y, lr=lr, epochs=400) for lr in (0.1, 0.2, 0.4)))
    assert [trail.extra_width for trail in RenderedChart("loss", scene).render_at().chart._trails] == [
        0,
        0,
        0,
    ]


def test_playback_preserves_z_order():
    scene = make_comparison_scene(gdviz.fit(X, Y, lr=0.3, epochs=60), gdviz.fit(X, Y, lr=0.04, epochs=60))
    played_chart, seeked_chart = (
        RenderedChart("surface", scene).render_at(*playheads) for playheads in (range(61), [60])
    )
    assert played_chart.get_run_mask(0).sum() > 0.8 * seeked_chart.get_run_mask(0).sum()


def test_scaled_surface_supports_data_units():
    run = gdviz.fit(X, Y, epochs=5)
    assert RenderedChart("surface", run).render_at().has_text("w = 0, b = 0")
    chart = RenderedChart("surface", run, data_units=True).chart
    assert chart.drag_handles[0] == pytest.approx([0, 0], abs=1e-12)
    assert chart.optimum == pytest.approx(np.polyfit(X, Y, 1))
    assert chart.get_click_options(np.array([2.0, -3.0])) == {"start": (2, -3)}


@pytest.mark.parametrize("plot", ["surface", "3d", "loss", "weights"])
def test_hidden_answers_omit_minimum(plot):
    scene = make_comparison_scene(*(gdviz.fit(X, Y, lr=lr, epochs=20) for lr in (0.05, 0.3)))
    with_answers, without_answers = (
        RenderedChart(plot, scene, answers=answers).render_at(0) for answers in (True, False)
    )
    assert with_answers.has_text("imum")
    assert not without_answers.has_text("imum") and not without_answers.find_symbols("star")
    assert scene.get_highlighted_series(View(answers=False)) is None


@pytest.fixture(scope="module")
def large_run():
    x = RNG.normal(size=20_000)
    return gdviz.fit(x, RNG.random(len(x)) < 1 / (1 + np.exp(-2 * x - 1)), model="logistic")


def test_subsampled_contour_is_labeled_and_aligned_with_minimum(large_run):
    rendered_chart = RenderedChart("surface", large_run, layer_index=0).render_at(0)
    layer, minimum = rendered_chart.layer, large_run.objective.minima[0]
    grid_minimum = layer.grid.compute_points().reshape(-1, 2)[layer.losses.argmin()]
    subsample_error = np.linalg.norm(large_run.objective.subsampled.minima[0].point - minimum.point)
    assert rendered_chart.has_text("of 20,000 rows")
    assert rendered_chart.find_symbols("star")[0] == pytest.approx(minimum.point)
    assert np.linalg.norm(grid_minimum - minimum.point) < subsample_error / 2
    assert layer.losses.min() == pytest.approx(minimum.loss, rel=1e-3)


def test_previews_are_labeled_as_subsampled(large_run):
    preview_scene = Scene.from_runs(
        large_run.setup, [DownsampledRun.from_run(large_run, preview=True)], preview=True
    )
    for plot in ("surface", "3d", "slices", "loss"):
        assert RenderedChart(plot, preview_scene).render_at(0).has_text("of 20,000 rows"), plot
    assert RenderedChart("surface", preview_scene).render_at(0).has_text("sample's minimum")
    assert not RenderedChart("loss", large_run).render_at().has_text("rows")


@pytest.mark.parametrize("zoom", [1, 10, 100, 900])
@pytest.mark.parametrize("is_log_scale", [True, False])
def test_loss_ticks_do_not_overlap_when_zoomed_out(zoom, is_log_scale):
    run = gdviz.fit(X, Y, epochs=50)
    default_limits = np.array(RenderedChart("loss", run, log_loss=is_log_scale).limits)
    limits = default_limits.mean(axis=1, keepdims=True) + zoom * (
        default_limits - default_limits.mean(axis=1, keepdims=True)
    )
    rendered_chart = RenderedChart(
        "loss", run, tuple(map(tuple, limits)), size=(450, 190), log_loss=is_log_scale
    ).render_at()
    tick_y_positions = np.sort(
        [y for x, y in rendered_chart.texts.values() if x == rendered_chart.area.left() - 6]
    )
    assert len(tick_y_positions) and (np.diff(tick_y_positions) > TICK_FONT_SIZE).all()


def test_projection_is_labeled_with_true_and_projected_loss():
    run = gdviz.fit(MULTIVARIATE_X, MULTIVARIATE_Y, epochs=30)
    rendered_chart = RenderedChart("surface", run, plane=(0, 3)).render_at(2)
    (numbers,) = (text.split() for text in rendered_chart.texts if text.startswith("true loss"))
    projected_point = np.where([1, 0, 0, 1, 0], run.get_points(2), run.objective.minima[0].point)
    assert rendered_chart.has_text("projected path")
    assert float(numbers[2]) == pytest.approx(run.train_loss(2), rel=1e-3)
    assert float(numbers[-1]) == pytest.approx(run.objective.compute_loss(projected_point), rel=1e-3)


def test_drag_edits_parameter_plane_but_not_principal_plane():
    run = gdviz.fit(MULTIVARIATE_X, MULTIVARIATE_Y, scale="none", start=(0.123456, 2, 3, 4, 5), epochs=5)
    assert RenderedChart("surface", run, plane=(1, 3)).chart.get_click_options(np.array([-1.0, 7])) == {
        "start": (0.123456, -1, 3, 7, 5)
    }
    principal_chart = RenderedChart("surface", run).chart
    assert (principal_chart.get_click_options(np.zeros(2)), len(principal_chart.drag_handles)) == ({}, 0)


def test_external_path_is_drawn_without_lr_or_map():
    run = gdviz.fit(X, Y, scale="none", path=[[0, 0, 0], [1, 1, -1], [2, 0.5, -3]])
    assert RenderedChart("surface", run).render_at().get_run_mask(0).sum() > 100
    assert not RenderedChart("rate", run).render_at().get_run_mask(0).any()
    for plot in ("rates", "basins"):
        assert RenderedChart(plot, run).render_at().has_text("no map")


def test_minimum_manifold_is_single_labeled_line():
    rendered_chart = RenderedChart("surface", gdviz.fit(formula="(x^2 + y^2 - 4)^2", epochs=5)).render_at(0)
    assert "minima" in rendered_chart.texts and not rendered_chart.find_symbols("star")


def test_minimum_is_labeled_local_when_lower_loss_is_visible():
    assert (
        RenderedChart("surface", gdviz.fit(formula="x + 1/x", start=(3,), lr=0.5))
        .render_at(0)
        .has_text("local minimum")
    )
    assert "minimum" in RenderedChart("surface", gdviz.fit(formula="x^2")).render_at(0).texts


def test_position_text_includes_epochs_only_when_distinct():
    def format_position(**options):
        return build_scene([gdviz.fit(**options)]).format_position(View(), 12_345)

    assert format_position(x=X, y=Y, epochs=12_345) == "step 12,345 of 12,345"
    assert (
        format_position(x=X, y=Y, batch_size=30, epochs=7000)
        == "step 12,345 of 14,000 · epoch 6,173 of 7,000"
    )
    formula_scene = make_comparison_scene(*(gdviz.fit(formula="x^2", lr=lr, epochs=9) for lr in (0.1, 0.2)))
    assert formula_scene.format_position(View(align="epochs"), 3) == "step 3 of 9"
