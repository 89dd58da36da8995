"""Checks that every readout matches the displayed experiment, at any time, even during computation."""

import math

import pytest
from PySide6.QtWidgets import QApplication, QDialog, QMenu

from gdviz.analysis.diagnostics.diagnosis import STATUS_LABELS
from gdviz.gui.widgets.fields import TextField
from gdviz.gui.widgets.readouts import PARAMETER_KEYS


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def get_visible_text(widget):
    return widget.text() if widget.isVisibleTo(widget.window()) else ""


def check_readouts(window):
    extra_windows = [
        widget for widget in QApplication.topLevelWidgets() if widget.isVisible() and widget is not window
    ]
    assert all(isinstance(widget, QDialog | QMenu) or widget.parent() for widget in extra_windows)
    if not window.sidebar.isHidden():
        check_sidebar(window.sidebar, window.workspace)
    check_playback_bar(window.playback_bar, window.workspace, window.playback.snapshot)
    check_banner(window.banner, window.workspace, window.tasks, window.playback)
    check_panel_grid(window.panel_grid, window.workspace, window.playback.snapshot)
    controller = window.lessons.controller
    if controller.example:
        assert (
            window.workspace.history.current.project.saved_experiment
            == controller.example.document.experiment
            or (window.workspace.history.current.project.path)
        )


def check_sidebar(sidebar, workspace):
    """Assert that the readouts in `sidebar` match the current data or are blank."""
    scene = workspace.scene if workspace.shows_current_project else None
    row_count_text = get_visible_text(sidebar.summary.row_count_button)
    assert (
        parse_number(row_count_text.split()[0]) == len(scene.dataset)
        if row_count_text
        else scene is None or scene.dataset is None
    )
    run = workspace.current_series.run if workspace.current_series else None
    limit_text = get_visible_text(sidebar.lr_controls.limit_label)
    parameter_count_text = get_visible_text(sidebar.parameter_count_label)
    assert not limit_text or parse_number(limit_text.split()[-1]) == pytest.approx(run.lr_limit, rel=0.011)
    assert (
        not parameter_count_text
        or parse_number(parameter_count_text.split()[0]) == run.objective.parameter_count
    )
    assert run or not get_visible_text(sidebar.summary.condition_label)
    assert "None" not in map(get_visible_text, sidebar.findChildren(TextField))
    lr_text = sidebar.rows["lr"].editor.placeholderText().partition(": ")[2]
    assert (
        not lr_text
        or sidebar.rows["lr"].isHidden()
        or parse_number(lr_text) == pytest.approx(run.lr, rel=1e-3)
    )


def check_playback_bar(playback_bar, workspace, snapshot):
    """Assert that the readouts in `playback_bar` match the displayed run."""
    visible_readouts = {
        key: readout for key, readout in playback_bar.readouts.items() if not readout.isHidden()
    }
    if workspace.selected_series is None:
        assert not visible_readouts and not playback_bar.position_readout.text()
        return
    if snapshot.metrics is None:
        assert not any(readout.readout.text() for readout in visible_readouts.values())
        assert "→" not in playback_bar.predictor.prediction_readout.text()
        return
    run, step = workspace.selected_series.run, snapshot.metrics.step
    assert ("test" in visible_readouts) == (run.test_loss(step) is not None)
    named_params = zip(PARAMETER_KEYS, run.objective.parameter_names, run.params_at(step), strict=False)
    for key, name, value in [*named_params, ("train", None, run.train_loss(step))]:
        if key in visible_readouts and math.isfinite(value) and abs(value) < 1e300:
            assert name is None or visible_readouts[key].readout.accessibleName() == name
            assert parse_number(visible_readouts[key].readout.text()) == pytest.approx(value, rel=0.01)


def check_panel_grid(grid, workspace, snapshot):
    """Assert that the plots, the inspector and the scoreboard in `grid` show the same scene."""
    scene, metrics = workspace.scene, snapshot.metrics
    assert snapshot.scene is scene
    assert all(view.layer_cache.chart.scene is scene for view in grid.views.values() if view.layer_cache)
    if metrics and metrics.explanation:
        assert metrics.explanation.run is workspace.selected_series.run
        assert not grid.is_showing("step") or str(metrics.explanation) in grid.inspector.to_text()
    if grid.is_showing("scoreboard") and (summaries := workspace.results.summaries):
        table = grid.scoreboard.table
        displayed_rows = [
            (table.item(row, 0).text(), table.item(row, 1).text()) for row in range(table.rowCount())
        ]
        runs = zip(scene.series_list, summaries, strict=True)
        assert sorted(displayed_rows) == sorted(
            (series.name, STATUS_LABELS[summary.diagnosis.status].heading) for series, summary in runs
        )


def check_banner(banner, workspace, tasks, playback):
    if (
        workspace.is_up_to_date
        and workspace.run_summary
        and not (workspace.error or tasks.description or tasks.result_message)
    ):
        diagnosis = workspace.run_summary.diagnosis
        heading = diagnosis.heading if playback.is_at_end else diagnosis.forecast_heading
        assert get_visible_text(banner.status_label) in (f"{heading}.", "")
