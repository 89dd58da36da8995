"""No text is clipped, elided or overlapping on small screens, for every objective type and panel.

The suite tests the smallest size. `ALL_SIZES=1` adds the other sizes, every landscape and sample, and the
maps.
"""

import os

import pytest
from PySide6.QtCore import Qt

from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.documents.document import AUTO_TAB
from gdviz.gui.widgets.basic import Picker, make_label
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.utils.option_types import Choice
from tests.gui.layout_checks import find_layout_errors

OBJECTIVE_OPTIONS = {
    "default": {},
    "long names": {
        "loss": "half-mse",
        "optimizer": "adam",
        "method": "minibatch",
        "holdout": 0.3,
        "l1": 0.1,
        "l2": 0.1,
    },
    "diverging": {"lr": 1, "holdout": 0.3},
    "one parameter": {"formula": "3w^2"},
    "landscape": {"landscape": "himmelblau"},
    "features": {"sample": "homes", "holdout": 0.3},
    "polynomial": {"sample": "curve", "degree": 9, "holdout": 0.3},
    "classes": {"sample": "three-classes", "holdout": 0.3},
    "network": {"sample": "moons", "holdout": 0.3},
}
SCREEN_SIZES = {"1024×600": (1024, 600)}
SKIPPED_PLOTS = {"rates", "basins"}  # each takes seconds to compile
if os.environ.get("ALL_SIZES"):
    SKIPPED_PLOTS = set()
    SCREEN_SIZES |= {"1280×720": (1280, 720), "presenting at 1366×768": (1366, 768)}
    OBJECTIVE_OPTIONS |= {name: {"sample": name} for name in SAMPLES if name != "large"}
    OBJECTIVE_OPTIONS |= {name: {"landscape": name} for name in LANDSCAPES}


def resize_to_screen(driver, screen):
    if "presenting" in screen:
        driver.trigger_action("Present")
        driver.window.setWindowState(Qt.WindowState.WindowNoState)
        driver.window.panel_grid.select_panels(set(driver.window.panel_grid.panels))
    driver.window.resize(*SCREEN_SIZES[screen])
    driver.wait_until_idle()


def collect_layout_errors(driver):
    """Collect the layout errors of each plot at one third of the run, and then at its end."""
    grid = driver.window.panel_grid
    driver.playback.seek_to_step(driver.playback.duration / 3)
    for name in [
        name for name in grid.get_available_plots() if not grid.is_showing(name) and name not in SKIPPED_PLOTS
    ]:
        grid.show_plot(name)
        driver.wait_until_idle()
        yield from find_layout_errors(driver.window)
        driver.workspace.set_view(**{f"{panel}_tab": AUTO_TAB for panel in grid.panels})
    driver.playback.seek_to_step(driver.playback.duration)
    driver.wait_until_idle()
    yield from find_layout_errors(driver.window)


@pytest.mark.parametrize("screen", SCREEN_SIZES)
@pytest.mark.parametrize("objective_name", OBJECTIVE_OPTIONS)
def test_no_text_is_clipped_or_overlapping(driver, screen, objective_name):
    resize_to_screen(driver, screen)
    driver.open_experiment(**OBJECTIVE_OPTIONS[objective_name])
    layout_errors = sorted(set(collect_layout_errors(driver)))
    assert not layout_errors, "\n".join(layout_errors)
    assert driver.window.size().toTuple() == SCREEN_SIZES[screen]


def test_every_choice_fits_its_control(driver):
    resize_to_screen(driver, "1024×600")
    driver.open_experiment(model="logistic", method="minibatch", holdout=0.3)
    driver.window.sidebar.more_button.setChecked(True)
    driver.wait_until_idle()
    width = driver.window.sidebar.rows["optimizer"].width()
    for row in driver.window.sidebar.rows.values():
        row.show()
        choices = row.option.labels if isinstance(row.option, Choice) and type(row.editor) is Picker else {}
        for value in choices or [None]:
            if choices:
                row.editor.set_choices(choices)
                row.editor.show_value(value)
            row.fit_label()
            driver.wait_until_idle()
            assert row.width() <= width
            text_width = row.label.fontMetrics().horizontalAdvance(row.label.text())
            assert text_width < row.label.width() or not row.label.width(), row.label.text()
            assert not choices or row.editor.get_display_text() == choices[value]
    for picker in (driver.window.sidebar.source_picker, driver.window.playback_bar.speed_picker):
        model_indices = (picker.model().index(row, 0) for row in range(picker.count()))
        texts = [
            model_index.data()
            for model_index in model_indices
            if model_index.flags() & Qt.ItemFlag.ItemIsEnabled
        ]
        assert [picker.elide_text(text) for text in texts] == texts


def test_layout_check_detects_each_error_type(driver):
    for text, box in [
        ("too long for its width", (400, 2, 40, 20)),
        ("one", (600, 2, 90, 20)),
        ("two", (604, 2, 90, 20)),
    ]:
        text_label = make_label(text)
        text_label.setParent(driver.window)
        text_label.setGeometry(*box)
        text_label.show()
    driver.window.playback_bar.position_readout.show_text(
        "a position that is much too long for the available width"
    )
    error_text = " ".join(find_layout_errors(driver.window))
    assert (
        "its width” is clipped" in error_text
        and "“one” overlaps “two”" in error_text
        and "…” is elided" in error_text
    )
