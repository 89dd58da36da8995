"""The scoreboard's metrics and layout, shared by the window and exports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF

from gdviz.analysis.diagnostics.diagnosis import STATUS_LABELS, Status
from gdviz.experiment.runs.comparison import RunScore
from gdviz.models.common.capabilities import Supervised
from gdviz.objectives.capabilities import Predictor
from gdviz.plots.drawing.fonts import elide_distinctly, measure_text_width
from gdviz.plots.drawing.scales import format_display_number
from gdviz.plots.fit.chart import format_percent, format_r_squared
from gdviz.plots.scene.scene import Scene
from gdviz.plots.tables.blocks import COLUMN_GAP, LayoutColumn
from gdviz.plots.tables.layout import LINE_HEIGHT, TableLayout

CONVERGENCE_HELP = "until the run stays within 1 % of the best minimum."
MOMENTS_NOTE = "A time with * used the data's moments; in general a batch step visits every row."
ROW_HEIGHT, DOT_WIDTH, MAX_NAME_WIDTH = 22, 14, 220


def _has_data(scene: Scene) -> bool:
    return isinstance(scene.objective, Supervised)


def _is_classification(scene: Scene) -> bool:
    return isinstance(scene.objective, Predictor) and scene.objective.class_count > 0


def _has_test_rows(scene: Scene) -> bool:
    return isinstance(scene.objective, Supervised) and len(scene.objective.test) > 0


def _has_known_minima(scene: Scene) -> bool:
    return scene.objective.has_known_minima


def _has_data_and_minima(scene: Scene) -> bool:
    return _has_data(scene) and _has_known_minima(scene)


def _format_count(value: float) -> str:
    return f"{round(value):,}"


def _format_epochs(value: float) -> str:
    return format_display_number(value, 3) if value < 100 else _format_count(value)


def _format_two_digits(value: float) -> str:
    return format_display_number(value, 2)


@dataclass(frozen=True)
class Metric:
    """A scoreboard column."""

    title: str
    help: str
    get_value: Callable[[RunScore], float | None]
    format_value: Callable[[float], str] = format_display_number
    is_applicable: Callable[[Scene], bool] = lambda _: True
    # If space is short, the highest values are dropped first; 0 is never dropped.
    drop_priority: int = 0

    def format_score(self, score: RunScore) -> str:
        """Format this metric of `score`, or return a dash if it has no value."""
        value = self.get_value(score)
        text = "–" if value is None else self.format_value(value)
        return text + ("*" if self is TIME_METRIC and score.uses_moments else "")


FINAL_TRAIN_HELP = "on the training rows at the end."
TIME_METRIC = Metric(
    "Time, ms",
    "Measured time of all its steps, without compiling.",
    lambda run_score: 1e3 * run_score.seconds,
    _format_two_digits,
    drop_priority=5,
)
METRICS = (
    Metric(
        "Steps",
        f"Steps {CONVERGENCE_HELP}",
        lambda run_score: run_score.steps,
        _format_count,
        _has_known_minima,
    ),
    Metric(
        "Epochs",
        f"Epochs {CONVERGENCE_HELP}",
        lambda run_score: run_score.epochs,
        _format_epochs,
        _has_data_and_minima,
        drop_priority=4,
    ),
    Metric(
        "Rows seen",
        f"Rows seen {CONVERGENCE_HELP}",
        lambda run_score: run_score.rows,
        _format_count,
        _has_data_and_minima,
        drop_priority=2,
    ),
    TIME_METRIC,
    Metric(
        "Loss",
        "The loss at the end.",
        lambda run_score: run_score.train_loss,
        is_applicable=lambda scene: not _has_data(scene),
    ),
    Metric(
        "Train loss",
        f"The loss {FINAL_TRAIN_HELP}",
        lambda run_score: run_score.train_loss,
        is_applicable=_has_data,
    ),
    Metric(
        "Test loss",
        "The loss on the test rows at the end.",
        lambda run_score: run_score.test_loss,
        format_display_number,
        _has_test_rows,
        drop_priority=1,
    ),
    Metric(
        "R²",
        f"1 is a perfect fit {FINAL_TRAIN_HELP}",
        lambda run_score: run_score.fit_score,
        format_r_squared,
        is_applicable=lambda scene: _has_data(scene) and not _is_classification(scene),
        drop_priority=3,
    ),
    Metric(
        "Accuracy",
        f"The fraction classified correctly {FINAL_TRAIN_HELP}",
        lambda run_score: run_score.fit_score,
        format_percent,
        _is_classification,
        drop_priority=3,
    ),
    Metric(
        "Distance",
        "The final distance from the best minimum, in the units of the loss surface.",
        lambda run_score: run_score.distance,
        _format_two_digits,
        _has_known_minima,
        drop_priority=6,
    ),
)


def get_metrics(scene: Scene) -> list[Metric]:
    """Return the metrics that apply to `scene`, in column order.

    Returns
    -------
    list of Metric
        Empty if `scene` has no runs.
    """
    return [metric for metric in METRICS if metric.is_applicable(scene)] if scene.series_list else []


def format_footnote(metrics: Sequence[Metric], scores: Sequence[RunScore]) -> str:
    """Return the scoreboard's footnote, which may be empty.

    Parameters
    ----------
    metrics
        The displayed columns.
    scores
        One score per run.
    """
    counts_note = "Counts are to within 1 % of the best minimum." * (METRICS[0] in metrics)
    moments_note = MOMENTS_NOTE * (TIME_METRIC in metrics and any(score.uses_moments for score in scores))
    return f"{counts_note} {moments_note}".strip()


def lay_out_scores(scene: Scene, scores: Sequence[RunScore], table_layout: TableLayout) -> None:
    """Add the scoreboard for the runs of `scene` and their `scores` to `table_layout`."""
    metrics = get_metrics(scene)
    columns = [
        ["Run", *elide_distinctly([series.name for series in scene.series_list], MAX_NAME_WIDTH)],
        ["Status", *(STATUS_LABELS[Status(score.status)].heading for score in scores)],
        *([metric.title, *map(metric.format_score, scores)] for metric in metrics),
    ]
    widths = [max(map(measure_text_width, column)) for column in columns]
    gap = (table_layout.width - DOT_WIDTH - sum(widths)) / (len(columns) - 1)
    table_layout.is_overflowing = gap < COLUMN_GAP / 2
    left = float(DOT_WIDTH)
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        anchor = float(index >= 2)
        for row, text in enumerate(column):
            table_layout.add_text(
                left + anchor * width, row * ROW_HEIGHT, text, "text" if row else "muted", anchor
            )
        left += width + gap
    for row, series in enumerate(scene.series_list, 1):
        table_layout.dots.append(((4, row * ROW_HEIGHT + LINE_HEIGHT / 2), series.color))
        table_layout.rules.append(
            QRectF(0, row * ROW_HEIGHT - (ROW_HEIGHT - LINE_HEIGHT) / 2, table_layout.width, 1)
        )
    LayoutColumn(table_layout, 0, table_layout.width, (len(scores) + 1) * ROW_HEIGHT).add_text(
        format_footnote(metrics, scores)
    )
