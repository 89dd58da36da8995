"""`make pictures`: generate the README's images and animation with the real window and exporter."""

import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QPainter

import gdviz
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.runs.comparison import merge_runs
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.export.dispatch import ExportRequest, export_scene
from gdviz.export.qt_application import get_application
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.registry import create_chart
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot
from tests.gui.driver import Driver

DOCS_DIRECTORY = Path(__file__).parent


def save_screenshot(directory: Path) -> None:
    run_options = (
        {"method": "minibatch", "batch_size": 8, "lr": 0.04, "epochs": 15},
        {"optimizer": "momentum", "lr": 0.02, "epochs": 105},
        {"optimizer": "adam", "lr": 0.4, "epochs": 105},
    )
    driver = Driver(directory, (1440, 900))
    driver.workspace.open_document(
        Document(merge_runs([gdviz.fit(holdout=0.3, **options) for options in run_options]), playhead=11)
    )
    driver.wait_until_idle()
    save_optimized_png(driver.window.grab().toImage(), directory, "window.png")
    driver.close()


def save_overview(directory: Path) -> None:
    """Save an image of a regression, a decision boundary and a network side by side to `directory`."""
    regression_run, classifier_run = gdviz.fit(lr=0.1), gdviz.fit(sample="three-classes")
    network_run = gdviz.fit(sample="spirals", holdout=0.3)
    plots = (
        (regression_run, "data", 5, 300),
        (classifier_run, "data", classifier_run.steps, 320),
        (network_run, "network", network_run.steps, 430),
    )
    theme, view, zoom, height = load_theme("light"), View(), 1.4, 290
    image = QImage(QSize(sum(width for *_, width in plots), height) * zoom, QImage.Format.Format_RGB32)
    image.fill(theme["panel"])
    with QPainter(image) as painter:
        painter.scale(zoom, zoom)
        for run, plot, step, width in plots:
            scene = build_scene([run])
            chart = create_chart(plot, scene, view, theme)
            LayerCache(chart, width, height, chart.get_default_limits()).paint_vectors(
                painter, Snapshot.compute_exact(scene, view, step)
            )
            painter.translate(width, 0)
    save_optimized_png(image, directory, "overview.png")


def save_optimized_png(image: QImage, directory: Path, name: str) -> None:
    image.save(str(directory / name))
    Image.open(directory / name).convert("RGB").save(DOCS_DIRECTORY / name, optimize=True)


def save_animation() -> None:
    run_options = ({"lr": 0.005}, {"optimizer": "momentum", "lr": 0.002}, {"optimizer": "adam", "lr": 0.2})
    setup = Setup.from_experiment(
        merge_runs([gdviz.fit(landscape="himmelblau", epochs=120, **options) for options in run_options])
    )
    scene = build_scene([Run(setup, index).run_to_end() for index in range(len(run_options))])
    export_scene(
        ExportRequest(scene, Document(setup.experiment, View(arrows=False)), size=(880, 440), seconds=5),
        DOCS_DIRECTORY / "animation.gif",
    )


get_application(offscreen=False)
with tempfile.TemporaryDirectory() as temporary_directory:
    save_screenshot(Path(temporary_directory))
    save_overview(Path(temporary_directory))
save_animation()
