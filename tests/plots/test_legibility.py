"""Plots stay legible with unusual names, steep losses and many elements."""

import numpy as np
import pytest
from PySide6.QtGui import QImage, QPainter

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.comparison import score_run
from gdviz.plots.drawing.fonts import elide_distinctly, measure_text_width
from gdviz.plots.drawing.scales import LinearScale
from gdviz.plots.figure import Page
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.surface.contours import LossNorm
from gdviz.plots.tables.scores import get_metrics
from tests.plots.rendering import RenderedChart

pytestmark = pytest.mark.usefixtures("qapp")

CLASS_NAMES = [f"Neighbourhood of the type {letter}" for letter in "ABCDEFGHIJ"]


@pytest.fixture(scope="module")
def ten_class_run():
    x = np.random.default_rng(0).normal(size=(50, 2))
    return gdviz.fit(x, CLASS_NAMES * 5, model="logistic", lr=0.1, epochs=2)


@pytest.mark.parametrize(
    "names",
    [
        CLASS_NAMES,
        [f"{class_name}: {term} of the plot" for class_name in CLASS_NAMES for term in ("width", "length")],
        [f"{letter} is a kind of neighbourhood" for letter in "AB"] + ["b"],
    ],
)
def test_elided_names_stay_distinct(names):
    elided_names = elide_distinctly(names, 96)
    assert len(set(elided_names)) == len(names)
    assert max(map(measure_text_width, elided_names)) <= 97


def test_weight_labels_are_distinct(ten_class_run):
    assert (
        len([text for text in RenderedChart("weights", ten_class_run).render_at().texts if "…" in text]) == 6
    )


def test_long_legend_preserves_plot_area(ten_class_run):
    small_chart = RenderedChart("data", ten_class_run, size=(330, 190)).render_at()
    assert small_chart.area.height() > 100
    assert all(any(text.endswith(class_name[-1]) for text in small_chart.texts) for class_name in CLASS_NAMES)
    assert set(CLASS_NAMES) <= set(RenderedChart("data", ten_class_run, size=(900, 500)).render_at().texts)


def test_axis_limits_focus_on_minima():
    run = gdviz.fit(formula="w^4 - 2w^2 + 2", start=[0.42], lr=0.05, epochs=20)
    (left, right), (low, high) = RenderedChart("surface", run).limits
    assert -2 < left < -1.3 and 1.3 < right < 2
    assert low < 1 and 2 < high < 5


def test_axis_limits_pad_final_point():
    run = gdviz.fit(formula="x*cos(0.15*pi*x)", start=[10], optimizer="newton", epochs=10)
    assert RenderedChart("surface", run).limits[0][1] > run.params[0] + 0.5


def test_start_label_avoids_long_first_step():
    rendered_chart = RenderedChart(
        "surface", gdviz.fit(formula="x^2 + y^2", start=[-4, 1.2], lr=0.45, epochs=400)
    ).render_at()
    start, first_step_pixel = next(iter(rendered_chart.chart._trajectories.values())).pixels[:2]
    box = next(box for box, text in rendered_chart.chart._labels if text == "start")
    assert not any(box.contains(*pixel) for pixel in np.linspace(start, first_step_pixel, 200).tolist())


def test_hidden_answers_do_not_reveal_divergence():
    run = gdviz.fit(formula="x^2 + y^2", start=[1, 1], lr=1.2, epochs=20)
    assert RenderedChart("surface", run).render_at(0).has_text("arcs")
    assert not RenderedChart("surface", run, answers=False).render_at(0).has_text("arcs")


def test_scoreboard_formats_accuracy_as_percentage(ten_class_run):
    accuracy = next(
        metric for metric in get_metrics(build_scene([ten_class_run])) if metric.title == "Accuracy"
    )
    assert (
        accuracy.format_score(score_run(ten_class_run))
        == f"{100 * ten_class_run.summary()['train_score']:.1f} %"
    )


@pytest.mark.parametrize("plot", ["scoreboard", "degree", "loss"])
def test_page_shows_playhead_only_for_step_dependent_plots(plot):
    page = Page(build_scene([gdviz.fit(lr=0.1, epochs=5)]), View(), plot, (400, 240), "light")
    assert (page.render_image(1) != page.render_image(4)) == (plot == "loss")


def test_axis_has_at_least_two_ticks():
    for low, extent in np.random.default_rng(0).uniform(1, 100, (200, 2)):
        assert len(LinearScale().compute_ticks((low, low + extent), 2)) >= 2


def test_colorbar_has_ticks_near_lower_end():
    positions, texts = zip(*LossNorm(0.316, 3.2, 300).compute_ticks(), strict=True)
    assert positions[0] < 0.45 and list(positions) == sorted(set(positions)) and "0.5" in texts


def test_log_scale_within_one_decade_is_labeled():
    long_run = gdviz.fit(lr=0.01, epochs=500)
    short_run = gdviz.fit(lr=0.01, epochs=3, start=np.add(long_run.params, 0.3))
    assert RenderedChart("loss", short_run).render_at().has_text("log scale")
    assert not RenderedChart("loss", long_run).render_at().has_text("log scale")


@pytest.mark.parametrize("plot", ["3d", "surface"])
def test_images_use_opaque_pen_and_brush(plot):
    """Otherwise the images would be translucent in a PDF."""
    opacities = []

    class RecordingPainter(QPainter):
        def drawImage(self, *args):
            opacities.append((self.pen().color().alpha(), self.brush().color().alpha()))

    rendered_chart = RenderedChart(plot, gdviz.fit(lr=0.1, epochs=5))
    image = QImage(*rendered_chart.size, QImage.Format.Format_RGB32)
    painter = RecordingPainter(image)
    rendered_chart.paint_vectors(painter, Snapshot.compute_exact(rendered_chart.chart.scene, View(), 1))
    painter.end()
    assert set(opacities) == {(255, 255)}
