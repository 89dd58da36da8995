import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.plots.figure import Page, truncate_caption
from gdviz.plots.fit.chart import MAX_DOTS, format_percent, format_r_squared, sample_rows
from gdviz.plots.scene.scene import build_scene
from tests.plots.probe import ChartProbe
from tests.plots.rendering import make_comparison_scene

X = np.random.default_rng(0).normal(size=(120, 4))
REGRESSION_TARGET = X[:, 0] + X[:, 1] + X[:, 3] / 2
TARGETS = {
    0: REGRESSION_TARGET,
    2: 1 * (REGRESSION_TARGET > 0),
    3: np.digitize(REGRESSION_TARGET, [-0.6, 0.6]),
}


def fit_model(feature_count, class_count, x=X, **options):
    options = {"model": "logistic" if class_count else "line", "lr": 0.2, "epochs": 40, **options}
    return gdviz.fit(x[:, :feature_count], TARGETS[class_count], **options)


@pytest.mark.parametrize(
    ("feature_count", "class_count", "chart_class_name"),
    [
        (1, 0, "CurveChart"),
        (1, 2, "CurveChart"),
        (1, 3, "ClassCurvesChart"),
        (2, 0, "ValueFieldChart"),
        (2, 2, "BoundaryChart"),
        (2, 3, "BoundaryChart"),
        (3, 0, "PredictedChart"),
        (3, 3, "ConfusionChart"),
    ],
)
def test_data_chart_type_and_limits_hold_for_any_scale(feature_count, class_count, chart_class_name):
    for x, lr in ((X, 0.2), (X * 1e-30, 0.2), (X * 100 + 1.7e9, 0.2), (X, 1e30)):
        run = fit_model(feature_count, class_count, x, lr=lr, holdout=0.25)
        probe = ChartProbe(run, "data")
        assert type(probe.chart).__name__ == chart_class_name
        assert np.isfinite(probe.limits).all()
        if lr < 1 and feature_count < 3:
            assert probe.get_run_mask(0).sum() > 30


def test_boundary_is_at_half_probability():
    run = fit_model(2, 2, degree=2)
    (lines,), *_ = ChartProbe(run, "data", step=7).values.lines.values()
    assert run.predict(np.concatenate(lines), 7) == pytest.approx(0.5, abs=1e-3)


def test_steep_boundary_has_no_aliasing():
    run = fit_model(2, 2, lr=1e6, epochs=1)
    (lines,), *_ = ChartProbe(run, "data").values.lines.values()
    *weights, bias = run.params
    assert np.abs(np.concatenate(lines) @ weights + bias).max() < 1e-9 * np.linalg.norm(weights)


def test_top_two_classes_tie_on_boundary():
    run = fit_model(2, 3)
    (lines,), *_ = ChartProbe(run, "data").values.lines.values()
    probabilities = np.sort(run.predict(np.concatenate(lines)), axis=1)
    assert len(probabilities) > 100 and (probabilities[:, 2] - probabilities[:, 1]).max() < 0.01


def test_background_has_predicted_class_color():
    probe = ChartProbe(fit_model(2, 2), "data")
    (red, green, _) = probe.get_color_at((3.5, 1.5))
    (other_red, other_green, _) = probe.get_color_at((-3.5, -1.5))
    assert green > red + 20 and other_red > other_green + 5


def test_only_misclassified_rows_are_marked():
    run = fit_model(2, 2, holdout=0.25)
    is_misclassified = (run.predict(X[:, :2], 3) > 0.5) != TARGETS[2]
    assert sorted(ChartProbe(run, "data", step=3).values.misclassified_rows[:, 0]) == sorted(
        X[is_misclassified, 0]
    )
    assert is_misclassified.any() and not len(
        ChartProbe(run, "data", residuals=False).values.misclassified_rows
    )


def test_comparison_draws_all_boundaries_and_can_hide_background():
    scene = make_comparison_scene(fit_model(2, 2), fit_model(2, 2, start=(3, -3, 0), lr=0.01))
    assert all(ChartProbe(scene, "data").get_run_mask(run_index).sum() > 100 for run_index in range(2))
    assert ChartProbe(scene, "data", answers=False).values.image is None


def test_confusion_matrices_match_current_step():
    run = fit_model(4, 3, holdout=0.25)
    for matrix, rows in zip(
        ChartProbe(run, "data", 2).values, (run.objective.train, run.objective.test), strict=True
    ):
        predictions = run.predict(rows[:, :-1], 2).argmax(axis=1)
        assert np.array_equal(matrix.counts, confusion_matrix(rows[:, -1], predictions))


def test_subsampling_is_labeled_and_refined_when_paused():
    x = np.random.default_rng(1).normal(size=(40_000, 3))
    options = {"model": "logistic", "lr": 0.5, "epochs": 2}
    boundary_chart = ChartProbe(gdviz.fit(x[:, :2], x.sum(axis=1) > 0, **options), "data").chart
    assert boundary_chart.get_legend_entries(None)[-1].text == f"{MAX_DOTS:,} of 40,000 rows are drawn"
    live_probe = ChartProbe(gdviz.fit(x, x.sum(axis=1) > 0, **options), "data", is_live=True)
    assert live_probe.chart.is_low_resolution(live_probe.chart.snapshot, live_probe.limits, live_probe.area)
    assert "of 40,000 rows" in live_probe.values[0].get_headings()[0]
    full_resolution = live_probe.chart.evaluate_full_resolution(
        live_probe.chart.snapshot, live_probe.limits, live_probe.area
    )
    assert (
        full_resolution.cache_key == live_probe.chart.last_evaluation.cache_key
        and full_resolution.values[0].counts.sum() == 40_000
    )


def test_subsample_covers_alternating_classes():
    assert sample_rows(np.arange(10**5) % 2, 100).mean() == pytest.approx(0.5, abs=0.15)


def test_out_of_range_predictions_draw_edge_markers_and_keep_limits():
    converging_probe, diverging_probe = (
        ChartProbe(fit_model(3, 0, lr=lr, epochs=9), "data") for lr in (0.2, 50)
    )
    assert converging_probe.limits == diverging_probe.limits
    rows = np.flatnonzero(diverging_probe.get_run_mask(0).any(axis=1))
    assert len(rows) and np.all((rows < 12) | (rows > diverging_probe.area.height() - 12))


def test_imperfect_score_never_rounds_to_perfect():
    assert [format_percent(1.0), format_percent(0.99999), format_percent(0.89)] == [
        "100 %",
        "99.9 %",
        "89.0 %",
    ]
    assert [format_r_squared(1.0), format_r_squared(0.99999), format_r_squared(-0.5)] == [
        "1.000",
        "0.999",
        "−0.500",
    ]


def test_caption_is_truncated_at_separators():
    assert [
        truncate_caption("R² 0.95 · test 0.91", available_width, len) for available_width in (30, 12, 5)
    ] == [
        "R² 0.95 · test 0.91",
        "R² 0.95",
        "",
    ]


@pytest.mark.parametrize("plot", ["all", "loss"])
@pytest.mark.parametrize("field", ["title", "x_label", "y_label"])
def test_custom_title_and_labels_are_drawn(plot, field, monkeypatch):
    drawn_texts = []
    monkeypatch.setattr(
        "gdviz.plots.drawing.canvas.Canvas.draw_text",
        lambda _, x, y, text, *_args, **_kwargs: drawn_texts.append(text),
    )
    Page(build_scene([fit_model(1, 0)]), View(**{field: "<b>mine"}), plot, (800, 450), "light").render_image(
        3
    )
    assert drawn_texts.count("<b>mine") == 1
