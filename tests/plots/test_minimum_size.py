"""Every chart in the smallest presentation panel, where the axes and legend leave no plot area."""

import pytest
from PySide6.QtGui import QImage, QPainter

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.experiment.documents.plot_specs import get_available_plots
from gdviz.experiment.runs.comparison import merge_runs
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.registry import create_chart
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot


@pytest.mark.parametrize("options", [{}, {"landscape": "bowl"}, {"sample": "moons"}], ids=str)
def test_comparison_charts_paint_at_minimum_size(options):
    setup = Setup.from_experiment(merge_runs([gdviz.fit(lr=lr, epochs=3, **options) for lr in (0.01, 0.02)]))
    runs = [Run(setup, index) for index in range(2)]
    for run in runs:
        while not run.stop_reason:
            run.run_chunk()
    scene, view, image = build_scene(runs), View(), QImage(125, 75, QImage.Format.Format_RGB32)
    for name in get_available_plots(scene):
        chart = create_chart(name, scene, view, load_theme("light"))
        layer_cache = LayerCache(chart, 125, 75, chart.get_default_limits())
        with QPainter(image) as painter:
            layer_cache.paint_raster(painter, Snapshot.compute_exact(scene, view, 2))
        assert not layer_cache.area.isEmpty(), name
