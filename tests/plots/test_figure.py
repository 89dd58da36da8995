import numpy as np
import pytest
from PySide6.QtGui import QImage

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.plots.drawing.axes import Axis, compute_x_ticks, fit_label
from gdviz.plots.drawing.scales import (
    DateScale,
    LinearScale,
    LogScale,
    LogTimeScale,
    format_tick_labels,
    format_to_width,
)
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.figure import Page
from gdviz.plots.scene.downsampling import MAX_PATH_POINTS, select_significant_steps
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.surface.contour_chart import SurfaceChart
from gdviz.plots.surface.contours import compute_contour_layers

X = np.linspace(1, 3, 30)
Y = 2 * X + np.sin(9 * X)


def to_pixel_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def get_run_mask(image):
    return np.abs(to_pixel_array(image) - load_theme("light").get_run_color(0).getRgb()[:3]).sum(axis=2) < 60


def make_page(run, plot, size=(800, 450)):
    return Page(build_scene([run]), View(), plot, size, "light")


def test_lines_and_text_scale_with_zoom():
    page = make_page(gdviz.fit(), "data")
    small_pixels, large_pixels = (to_pixel_array(page.render_image(5, zoom)) for zoom in (1, 3))
    assert large_pixels.shape == (1350, 2400, 3)
    assert (255 - large_pixels).mean() == pytest.approx((255 - small_pixels).mean(), rel=0.1)


def test_played_frame_matches_seeked_frame():
    run = gdviz.fit(method="minibatch", optimizer="momentum", lr=0.01, epochs=20)
    played_page, seeked_page = make_page(run, "all"), make_page(run, "all")
    for playhead in (3, 60, 10, 10.5, 25):
        played_page.render_image(playhead)
    difference = np.abs(
        to_pixel_array(played_page.render_image(40)) - to_pixel_array(seeked_page.render_image(40))
    ).max(axis=2)
    assert (difference > 100).sum() < 30


@pytest.mark.parametrize(
    ("x_scale", "y_scale", "offset"), [(1e-12, 1e12, 0), (1e15, 1e-9, 0), (100, 1, 1.7e9), (1e-50, 1e50, 0)]
)
@pytest.mark.parametrize("options", [{"scale": "none"}, {"lr": 50}, {"method": "sgd", "holdout": 0.3}])
def test_extreme_scales_and_diverging_runs_are_drawn(x_scale, y_scale, offset, options):
    run = gdviz.fit(X * x_scale + offset, Y * y_scale, epochs=40, **options)
    for plot in ("data", "surface", "loss", "slices"):
        image = make_page(run, plot).render_image(run.steps)
        assert get_run_mask(image)[50:380].sum() > 15, plot


def test_diverging_run_keeps_surface_limits_bounded():
    converging_chart, diverging_chart = (
        SurfaceChart(build_scene([gdviz.fit(X, Y, lr=lr)]), View(), load_theme("light")) for lr in (0.1, 30)
    )
    assert np.all(
        np.ptp(diverging_chart.get_default_limits(), axis=1)
        < 4 * np.ptp(converging_chart.get_default_limits(), axis=1)
    )


@pytest.mark.parametrize("offset", [50, 1e6])
def test_ill_conditioned_contours_are_continuous(offset):
    run = gdviz.fit(X + offset, Y, scale="none", epochs=1)
    chart = SurfaceChart(build_scene([run]), View(), load_theme("light"))
    *_, layer = compute_contour_layers(chart.scene, chart.plane, chart.get_default_limits(), chart.optimum)
    # One loop or two lines per level; fragmented contours would give dozens.
    assert 13 <= len(layer.contours) <= 26


def test_downsampling_keeps_spike_and_oscillation_extremes():
    steps = np.arange(1_000_001)
    path = np.column_stack([(-1.0) ** steps, steps / 1e6])
    path[654_321, 1] = 9
    selected_steps = select_significant_steps(path)
    assert len(selected_steps) < 1.1 * MAX_PATH_POINTS
    assert {0, 1, 2, 3, 654_321, 1_000_000} <= set(selected_steps)
    for chunk in np.array_split(selected_steps, 100):
        assert set(path[chunk, 0]) == {-1, 1}


def test_tick_labels_show_full_values():
    assert [text for _, text in LinearScale().compute_ticks((1.7e9, 1.7e9 + 30), 3)] == [
        "1700000000",
        "1700000010",
        "1700000020",
        "1700000030",
    ]
    assert [text for _, text in LinearScale().compute_ticks((-0.31, 0.11), 3)] == ["−0.2", "0"]
    assert [text for _, text in LogScale().compute_ticks((-0.1, 2.1), 5)] == ["1", "3", "10", "30", "100"]
    assert len(LogScale().compute_ticks((-0.2, 1.9), 1.5)) >= 2
    assert DateScale().compute_ticks((10_000, 20_000), 3) == [
        (10_957, "2000"),
        (14_610, "2010"),
        (18_262, "2020"),
    ]


@pytest.mark.parametrize(
    ("value", "available_width", "text"),
    [(-114_700.0, 7, "−1.15e5"), (1.23456789, 9, "1.23457"), (0.00123456, 6, "0.0012")],
)
def test_shortened_number_is_correctly_rounded(value, available_width, text):
    assert format_to_width(np.float64(value), available_width, 6) == text


@pytest.mark.parametrize("width", [220, 380, 900])
@pytest.mark.parametrize(("unit", "length"), [(1, 8000), (0.01, 400), (1, 2e7)])
def test_log_timeline_has_at_least_three_ticks(width, unit, length):
    scale = LogTimeScale(unit)
    assert len(compute_x_ticks(Axis("step", scale), (0, scale.transform_values(length)), width)) >= 3


@pytest.mark.parametrize(
    ("available_width", "lines"),
    [(200, ["floor area (standardised)"]), (85, ["floor area", "(standardised)"]), (35, ["floor", "area"])],
)
def test_axis_label_wraps_before_truncating(available_width, lines):
    assert fit_label("floor area (standardised)", available_width)[0] == lines


def test_large_losses_get_short_labels():
    assert format_tick_labels([5e10, 1e11, 2.5e11]) == ["5e10", "1e11", "2.5e11"]
