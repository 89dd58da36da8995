"""Base class and helpers of the fit charts: row sampling, axis labels and the caption."""

from collections.abc import Hashable
from functools import cached_property, lru_cache

import numpy as np
from PySide6.QtGui import QColor

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import View
from gdviz.models.common.capabilities import Supervised
from gdviz.plots.base.model_chart import ModelChart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, contains_limits, shrink_limits
from gdviz.plots.drawing.scales import DateScale, format_fixed_width
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.scene.names import format_column_title
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Ints

MAX_DOTS = 5000  # larger datasets are drawn as a density or subsampled
MAX_MARKED_ROWS = 120  # rows drawn with a residual or a batch marker
SPARSE_DOT_THRESHOLD = 600  # above this count, points are drawn in the dense style
REFERENCE_HEIGHT = 220  # pixels
MAX_CLASS_ENTRIES = 10
CLASS_SYMBOLS = ("o", "s", "t1", "d", "t", "p", "h")  # distinguish classes without color
TRANSPARENT = QColor(0, 0, 0, 0)
EMPTY_LIMITS: AxisLimits = ((0.0, 10.0), (0.0, 10.0))


def sample_rows(rows: Floats, max_count: int) -> Floats:
    """Return a deterministic sample of at most `max_count` of `rows`.

    The time is independent of the row count. The sample is random because a stride could skip a class.
    """
    if len(rows) <= max_count:
        return rows
    return rows[_choose_indices(len(rows), max_count)]


@lru_cache(maxsize=32)
def _choose_indices(row_count: int, count: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(row_count, count, replace=False, shuffle=False))


def sample_train_test(train_rows: Floats, test_rows: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Sample about `max_count` rows in total, proportionally from `train_rows` and `test_rows`."""
    fraction = max_count / max(len(train_rows) + len(test_rows), 1)
    train_count, test_count = round(fraction * len(train_rows)), round(fraction * len(test_rows))
    return sample_rows(train_rows, train_count), sample_rows(test_rows, test_count)


def to_class_scores(outputs: Floats) -> Floats:
    """Convert `outputs` to finite scores of shape (n_rows, n_classes), highest for the predicted class.

    A binary classifier has one output, which is the score of the second class.
    """
    scores = np.column_stack([np.zeros(len(outputs)), outputs]) if outputs.ndim == 1 else outputs
    return np.nan_to_num(scores, posinf=1e300, neginf=-1e300)


def predict_classes(outputs: Floats) -> Ints:
    """Return the predicted class index for each row of `outputs`."""
    return (outputs > 0).astype(np.int64) if outputs.ndim == 1 else outputs.argmax(axis=1)


def get_class_symbol(class_index: int) -> str:
    """Return the scatter symbol for `class_index`, cycling through `CLASS_SYMBOLS`."""
    return CLASS_SYMBOLS[class_index % len(CLASS_SYMBOLS)]


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, never rounding up to 100 %.

    Parameters
    ----------
    fraction
        Value in [0, 1], such as an accuracy.
    """
    return "100 %" if fraction == 1 else f"{min(100 * fraction, 99.9):.1f} %"


class FitChart(ModelChart):
    """Base class of the charts that show the data and the fit.

    A row holds the features followed by y. `objective` is None while there are too few rows to fit.
    """

    title = "Data and fit"
    shows_features = shows_y = False  # whether the axes show them
    requires_class = False  # a new point's position does not determine its class

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        assert scene.dataset is not None
        self.dataset = scene.dataset
        self.classes = self.dataset.classes or ()
        objective = scene.objective if scene.setup else None
        self.objective: Supervised | None = objective if isinstance(objective, Supervised) else None
        self.parameter_count = objective.parameter_count if objective else 0

    @property
    def can_move_points(self) -> bool:
        """Whether points can be dragged: the axes show features, and none is categorical."""
        return self.shows_features and not any(column.labels for column in self.dataset.x_columns)

    @property
    def can_add_points(self) -> bool:
        return self.can_move_points and (self.shows_y or self.requires_class)

    def build_feature_axis(self, feature: int) -> Axis:
        """Return the axis for the feature at index `feature`, with a date scale for a date column."""
        name = self.dataset.feature_names[feature]
        if any(column.is_date and column.name == name for column in self.dataset.x_columns):
            return Axis(f"{format_column_title(name)} (counted in days since 1970)", DateScale())
        return Axis(format_column_title(name))

    @property
    def max_dots(self) -> int:
        return MAX_DOTS

    @cached_property
    def sampled_splits(self) -> tuple[Floats, Floats]:
        """The sampled training rows and test rows to draw."""
        if self.objective:
            return sample_train_test(self.objective.train, self.objective.test, self.max_dots)
        rows = np.column_stack([self.dataset.features, self.dataset.y])
        return sample_train_test(rows, rows[:0], self.max_dots)

    @cached_property
    def sampled_rows(self) -> Floats:
        """The concatenation of `sampled_splits`."""
        return np.concatenate(self.sampled_splits)

    def get_dot_radius(self, canvas: Canvas) -> float:
        """Return the dot radius in pixels, which is smaller for more rows or a shorter `canvas`."""
        radius = np.interp(
            len(self.sampled_rows), (100, SPARSE_DOT_THRESHOLD, 3 * SPARSE_DOT_THRESHOLD), (3.5, 2.6, 1.9)
        )
        return round(float(radius * np.clip(canvas.area.height() / REFERENCE_HEIGHT, 0.7, 1)), 1)

    def get_row_coords(self, rows: Floats) -> Floats:
        """Return the plot coordinates of `rows`."""
        return rows[:, :2]

    def make_row(self, coords: tuple[float, float], y: float) -> Floats:
        """Return the row for a point added at `coords`, with target `y` unless `coords` determines it."""
        raise NotImplementedError

    def get_limits_key(self) -> Hashable:
        return self.dataset.feature_names, self.dataset.y_name, bool(self.classes)

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        # Keep the limits fixed while the user edits points.
        if self.can_move_points and isinstance(self.scene.experiment.source, Dataset):
            x, y = self.get_row_coords(self.sampled_rows).T
            return not len(x) or contains_limits(limits, ((x.min(), x.max()), (y.min(), y.max())))
        return contains_limits(limits, shrink_limits(self.get_default_limits(), 0.045), max_ratio=1.7)

    def get_caption(self, snapshot: Snapshot) -> str:
        metrics = snapshot.metrics
        if not metrics or metrics.train_score is None:
            return ""
        name, format_score = ("accuracy", format_percent) if self.classes else ("R²", format_r_squared)
        test_text = "" if metrics.test_score is None else f" · test {format_score(metrics.test_score)}"
        return f"{name} {format_score(metrics.train_score)}{test_text}"

    def get_pen(self, series: RunSeries) -> tuple[QColor, float]:
        """Return the color and line width for `series`."""
        color = self.theme.get_run_color(series.color)
        return (color, 3.0) if series is self.highlighted_series else (color, 1.6)

    def get_batch_rows(self, snapshot: Snapshot) -> Floats | None:
        """Return the rows of the highlighted run's next mini-batch, or None for a full batch."""
        explanation = snapshot.get_explanation(self.highlighted_series) if self.highlighted_series else None
        if explanation is None or explanation.run.batches.is_full or self.objective is None:
            return None
        return np.asarray(self.objective.train[explanation.get_batch_indices(MAX_MARKED_ROWS)])

    def get_class_entries(self) -> list[LegendEntry]:
        """Return legend entries for at most `MAX_CLASS_ENTRIES` classes, and a count of the rest."""
        indexed_classes = enumerate(self.classes[:MAX_CLASS_ENTRIES])
        entries = [
            LegendEntry(name, get_class_symbol(class_index), self.theme.get_class_color(class_index), True)
            for class_index, name in indexed_classes
        ]
        omitted_count = len(self.classes) - len(entries)
        return entries + [LegendEntry(f"and {omitted_count} more")] * bool(omitted_count)

    def get_sample_entries(self) -> list[LegendEntry]:
        """Return a legend note with the sample size if only a sample of the rows is drawn."""
        visible_count, row_count = len(self.sampled_rows), len(self.dataset)
        return (
            [LegendEntry(f"{visible_count:,} of {row_count:,} rows are drawn")]
            if visible_count < row_count
            else []
        )

    def paint_points(self, canvas: Canvas) -> None:
        """Draw the sampled rows, colored by class, with hollow markers for test rows."""
        panel_color, is_dense = self.theme["panel"], len(self.sampled_rows) > SPARSE_DOT_THRESHOLD
        for rows, is_test in zip(self.sampled_splits, (False, True), strict=True):
            pixels = canvas.to_pixels(self.get_row_coords(rows))
            for class_index in np.unique(rows[:, -1]).astype(int).tolist():
                color, symbol = self.theme.get_class_color(class_index), get_class_symbol(class_index)
                radius = (
                    self.get_dot_radius(canvas) * (0.85 if is_test else 1) * (0.9 if symbol == "s" else 1)
                )
                fill, edge_color, width = (
                    (panel_color, color, 1.2) if is_test else (color, with_opacity(panel_color, 0.9), 0.8)
                )
                if is_dense:  # translucent, so that no class hides another
                    fill, edge_color, width = (
                        (TRANSPARENT, with_opacity(color, 0.7), 0.8)
                        if is_test
                        else (with_opacity(color, 0.55), TRANSPARENT, 0)
                    )
                canvas.draw_dots(pixels[rows[:, -1] == class_index], radius, fill, edge_color, width, symbol)

    def paint_fit(self, canvas: Canvas, point: Floats, color: QColor, width: float) -> None:
        """Draw a preview of the fit for the parameters `point`."""


def format_r_squared(score: float) -> str:
    """Format an R² score, never rounding an imperfect fit up to 1.000.

    Parameters
    ----------
    score
        Coefficient of determination, at most 1.
    """
    if score <= -10:
        return format_fixed_width(score, 3)
    return f"{1 if np.isclose(score, 1, 0, 1e-12) else min(score, 0.999):.3f}".replace("-", "−")
