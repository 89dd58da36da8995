import numpy as np
import pytest
from PySide6.QtGui import QImage, QPainter

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.curves.validation_curves import DegreeChart, PenaltyChart
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot


def render_chart(chart_class, *data, **options):
    scene = build_scene([gdviz.fit(*data, lr=1e-6, epochs=1, **options)])
    chart = chart_class(scene, View(), load_theme("light"))
    cache = LayerCache(chart, 500, 360, chart.get_default_limits())
    image = QImage(500, 360, QImage.Format.Format_RGB32)
    for layer in (None, *chart.compute_layers(cache.limits, cache.area)):
        cache.set_layer(layer)
        with QPainter(image) as painter:
            cache.paint_raster(painter, Snapshot(scene, View(), 0))
    return cache


@pytest.mark.parametrize(
    ("chart_class", "options", "click_x", "selected_options"),
    [
        (PenaltyChart, {}, -3, {"l2": 0.001}),
        (PenaltyChart, {"l1": 0.1}, -1.5, {"l1": 0.032}),
        (DegreeChart, {}, 4.6, {"degree": 5}),
        (DegreeChart, {}, 0.2, {"degree": 1}),
    ],
)
def test_click_selects_value_and_preserves_sweep(chart_class, options, click_x, selected_options):
    cache_before, cache_after = (
        render_chart(chart_class, sample="curve", **fit_options)
        for fit_options in (options, options | selected_options)
    )
    assert cache_before.chart.get_click_options(np.array([click_x, 0.5])) == selected_options
    assert cache_before.limits == cache_after.limits
    assert np.array_equal(cache_before.layer.train_losses, cache_after.layer.train_losses)


def test_tooltip_counts_zero_weights():
    cache = render_chart(PenaltyChart, sample="homes", l1=1)
    assert cache.chart.describe_point(np.array([2, 0.5]), cache.layer).endswith("1 of 3 weights at 0")


@pytest.mark.parametrize("chart_class", [PenaltyChart, DegreeChart])
@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        ([1, 2, 3], [5, 5, 5], {}),
        ([1, 2], [3, 5], {"intercept": False}),
        ([1, 2, 3, 4], [0, 0, 1, 1], {"model": "logistic"}),
        ([1e60, 2e60, 4e60], [1, 2, 5], {}),
        ([[1, 7], [2, 7], [4, 7], [5, 7]], [1e-9, 2e-9, 5e-9, 0], {"l1": 1, "holdout": 0.25}),
    ],
)
def test_degenerate_data_has_finite_limits(chart_class, x, y, options):
    assert np.isfinite(render_chart(chart_class, x, y, **options).limits).all()
