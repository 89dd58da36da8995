"""The base class of charts, which paint in three passes so that playback repaints only what moves.

Charts are plain objects without widgets. The window and all exports use them, on any thread.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.plots.drawing.axes import Axis, compute_plot_area, paint_axes
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.drawing.legend import Legend, LegendEntry
from gdviz.plots.drawing.limits import UNIT_LIMITS, AxisLimits
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.loss_approximation import format_sample_note
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats


class Chart:
    """A plot of a scene, painted as a background, a trail and a snapshot."""

    title: str
    x_axis = y_axis = Axis("")
    right_margin = 14.0
    has_grid = True
    is_navigable = True  # supports panning and zooming
    zooms_at_mouse = True  # otherwise zooms about the center
    drag_handles: Floats = np.empty((0, 2))  # coordinates of the draggable starts
    uses_playhead = True  # if so, an exported page names the runs and states the playhead
    start_label = "start"  # the window appends a drag hint

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        self.scene, self.view, self.theme = scene, scene.resolve_view(view), theme
        self.series_list = scene.get_visible_series(view)
        self.highlighted_series = scene.get_highlighted_series(view)

    def get_default_limits(self) -> AxisLimits:
        """Return the initial axis limits."""
        return UNIT_LIMITS

    def get_limits_key(self) -> Hashable:
        """Return a key; axis limits set by the user are kept while it is unchanged."""
        return None

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        """Return whether the previous `limits` are still suitable, so that an edit need not change them."""
        return False

    def contains_key_points(self, limits: AxisLimits) -> bool:
        """Return whether `limits` contain the starts and the optimum, regardless of the default limits."""
        return False

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        """Return the plot area within `bounds`, excluding the axes and the legend."""
        plot_bounds = bounds.adjusted(0, 0, 0, -self.build_legend(bounds).height)
        return compute_plot_area(plot_bounds, self.y_axis, limits, self.right_margin)

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        """Return the legend entries and notes. Space is reserved for those returned when `layer` is None."""
        return []

    def get_sampling_notes(self, is_sampled: bool) -> list[LegendEntry]:
        """Return the legend note on subsampling if `is_sampled` and the scene's rows are subsampled."""
        objective = self.scene.objective
        return (
            [LegendEntry(format_sample_note(objective))]
            if is_sampled and self.scene.approximation.is_sampled
            else []
        )

    def build_legend(self, bounds: QRectF) -> Legend:
        """Return the legend laid out within `bounds`."""
        inline_width = bounds.width() - self.right_margin - self.get_label_width() - 24
        return Legend(self.get_legend_entries(None), bounds, inline_width)

    def get_label_width(self) -> float:
        """Return the maximum width of the x-axis label in pixels."""
        return measure_text_width(self.x_axis.label)

    def get_layer_limits(self, layer: Any) -> AxisLimits | None:
        """Return axis limits derived from `layer`, or None if they do not depend on it."""
        return None

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        """Return `limits` adjusted to the aspect ratio of `area`."""
        return limits

    def get_caption(self, snapshot: Snapshot) -> str:
        """Return the text shown beside the title at `snapshot`."""
        return ""

    def describe_point(self, point: Floats, layer: Any) -> str:
        """Return the hover text for `point`."""
        return ""

    def get_click_options(self, point: Floats) -> Options:
        """Return the options that a click at `point` sets."""
        return {}

    def get_button_rects(self) -> list[QRectF]:
        """Return the pixel rectangles of the chart's buttons, in tab order."""
        return []

    def get_parameters_at(self, point: Floats) -> Floats | None:
        """Return the full parameter vector, in the optimizer's space, that `point` represents, or None."""
        return None

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        """Return a key of all inputs of `compute_layers`, or None if there is nothing to compute."""
        return None

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[Any]:
        """Yield the expensive part of the background at increasing resolution, off the GUI thread.

        Call `report_progress` frequently during long computations; it is the cancellation point.
        """
        yield from ()

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        """Paint the axes and grid within `bounds`."""
        paint_axes(
            canvas, bounds, self.x_axis, self.y_axis, self.has_grid, self.build_legend(bounds).inline_width
        )

    def paint_background(self, canvas: Canvas, layer: Any) -> None:
        """Paint the static content. `layer` may be None, or stale from earlier limits or an earlier scene."""

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        """Paint the trail from `previous` to `snapshot`, on top of the trail already painted."""

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        """Paint the content that changes every frame."""

    def paint_hover(self, canvas: Canvas, point: Floats) -> None:
        """Highlight the item at the hovered `point`."""
