"""Map of the minimum that the selected run reaches from each starting point, and of the step count."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.analysis.tuning.sweep import MAX_CELL_STEPS, SweepStatus
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.scales import format_display_number
from gdviz.plots.drawing.theme import blend_colors
from gdviz.plots.maps.heatmap import (
    EXTERNAL_PATH_MESSAGE,
    MIN_LEGEND_FRACTION,
    NO_MINIMUM_MESSAGE,
    OutcomeImage,
    Palette,
    build_palette,
    get_failure_entries,
    paint_outcome_colorbar,
    paint_unavailable_message,
)
from gdviz.plots.maps.sampling import OutcomeGrid, iter_outcome_grids, make_config_key
from gdviz.plots.scene.loss_approximation import MinimumMarker, build_minimum_markers
from gdviz.plots.surface.parameter_chart import ParameterChart
from gdviz.utils.arrays import Floats

HUES = (208, 42, 145, 272, 178, 85, 238, 315)  # degrees; red is reserved for divergence
# (saturation, lightness) for the fewest steps, the most steps, and unconverged runs near a minimum.
SATURATION_LIGHTNESS = {
    "light": ((0.6, 0.955), (0.26, 0.67), (0.16, 0.8)),
    "dark": ((0.28, 0.52), (0.3, 0.21), (0.11, 0.33)),
}


class BasinLayer(NamedTuple):
    """A computed basin map with its legend entries and colorbar palette."""

    image: OutcomeImage
    legend_entries: list[LegendEntry]
    colorbar_palette: Palette
    sample_minima: tuple[MinimumMarker, ...]  # empty unless the map was computed on subsampled rows


class BasinChart(ParameterChart):
    """Chart of the basins of attraction in the parameter plane."""

    title = "Basins of attraction"

    @property
    def _unavailable_reason(self) -> str:
        if self.selected_series.is_external:
            return EXTERNAL_PATH_MESSAGE
        return "" if self.scene.minima else NO_MINIMUM_MESSAGE

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        if self._unavailable_reason:
            return None
        base_config = replace(self.selected_series.run.config, start=())
        return make_config_key(self.objective, base_config), self.plane.key, limits, self.theme

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[BasinLayer]:
        config = self.selected_series.run.config
        hyperparameters = config.lr, (*config.settings, 0.0)[0]

        def build_cells(points: Floats) -> Floats:
            return np.column_stack(
                [self.plane.inverse_transform(points), np.broadcast_to(hyperparameters, points.shape)]
            )

        for outcome_grid in iter_outcome_grids(self.objective, config, limits, build_cells):
            yield self._build_layer(outcome_grid)

    def _get_hue_colors(self, hue: int | None) -> list[QColor]:
        return [
            QColor.fromHslF((hue or 220) / 360, saturation if hue else 0.08, lightness)
            for saturation, lightness in SATURATION_LIGHTNESS[self.theme.name]
        ]

    def _build_layer(self, outcome_grid: OutcomeGrid) -> BasinLayer:
        """Assign each cell of `outcome_grid` a category and build the layer.

        The categories, in order: at each minimum, stalled elsewhere, near each minimum, step limit reached,
        and diverged.
        """
        statuses = outcome_grid.outcomes["status"]
        minimum_indices = outcome_grid.outcomes["minimum"]
        minimum_count = len(outcome_grid.minima)
        hue_colors = [
            self._get_hue_colors(hue)
            for hue in (*_assign_hues(outcome_grid.minima / self.objective.parameter_scale), None)
        ]
        step_limit_entry, diverged_entry = get_failure_entries(self.theme, outcome_grid.steps)
        palettes = [
            *(build_palette(fast_color, slow_color) for fast_color, slow_color, _ in hue_colors),
            *(build_palette(near_color) for _, _, near_color in hue_colors[:-1]),
            build_palette(step_limit_entry.color),
            build_palette(diverged_entry.color),
        ]
        categories = np.select(
            [
                statuses >= SweepStatus.STEP_LIMIT,
                statuses == SweepStatus.NEAR_MINIMUM,
                (minimum_indices < 0) & (statuses == SweepStatus.STALLED),
            ],
            [
                2 * minimum_count + 1 + (statuses == SweepStatus.DIVERGED),
                minimum_count + 1 + minimum_indices,
                minimum_count,
            ],
            minimum_indices.clip(0),  # a run may converge anywhere on a manifold of minima
        )
        image = OutcomeImage(outcome_grid, palettes, categories, SweepStatus.STALLED)
        near_fractions = image.fractions[minimum_count + 1 : -2]
        is_present = (
            np.r_[image.fractions[minimum_count], near_fractions.sum(), image.fractions[-2:]]
            > MIN_LEGEND_FRACTION
        )
        entries = list(
            compress(
                self._get_status_entries(hue_colors[int(near_fractions.argmax())][2], outcome_grid.steps),
                is_present,
            )
        )
        markers = build_minimum_markers(self.objective.subsampled) if outcome_grid.is_subsampled else ()
        return BasinLayer(image, entries, palettes[0 if minimum_count == 1 else minimum_count], markers)

    def _get_status_entries(self, near_color: QColor, steps: int) -> list[LegendEntry]:
        """Return the legend entries of the statuses; a basin needs none, because its minimum is marked."""
        fast_color, slow_color, _ = self._get_hue_colors(None)
        return [
            LegendEntry("stalled elsewhere", "patch", blend_colors(fast_color, slow_color, 0.55)),
            LegendEntry("near a minimum", "patch", near_color),
            *get_failure_entries(self.theme, steps),
        ]

    def _format_minimum(self, point: Floats) -> str:
        """Format the minimum `point` in plot coordinates, rounding numerical noise to zero."""
        if self.plane.is_projection:
            return "the minimum"
        coords = self.plane.project_points(point)
        x, y = np.where(np.abs(coords) < 1e-6 * self.plane.coordinate_scale, 0, coords).tolist()
        return f"({format_display_number(x, 3)}, {format_display_number(y, 3)})"

    def describe_point(self, point: Floats, layer: BasinLayer | None) -> str:
        outcome = layer.image.outcome_grid.get_outcome(point) if layer else None
        if layer is None or outcome is None:
            return ""
        outcome_grid, index = layer.image.outcome_grid, outcome["minimum"]
        fallback_name = "a minimum" if outcome["status"] == SweepStatus.CONVERGED else "an unmarked point"
        return outcome_grid.describe_outcome(
            outcome, self._format_minimum(outcome_grid.minima[index]) if index >= 0 else fallback_name
        )

    def get_legend_entries(self, layer: BasinLayer | None) -> list[LegendEntry]:
        if self._unavailable_reason:
            return []
        entries = (
            layer.legend_entries
            if layer
            else self._get_status_entries(self._get_hue_colors(None)[2], MAX_CELL_STEPS)
        )
        return entries + self.get_sampling_notes(layer is None or layer.image.outcome_grid.is_subsampled)

    def paint_background(self, canvas: Canvas, layer: BasinLayer | None) -> None:
        layer = layer if not self._unavailable_reason else None
        with canvas.clip_to_area():
            if layer:
                layer.image.paint(canvas)
            sample_minima = layer.sample_minima if layer else ()
            self.paint_markers(
                canvas, self.select_markers(sample_minima, True) if sample_minima else self.get_markers(False)
            )
        if self._unavailable_reason:
            paint_unavailable_message(canvas, self._unavailable_reason)
        elif layer:
            paint_outcome_colorbar(canvas, layer.colorbar_palette, layer.image)


def _assign_hues(minima: Floats) -> list[int]:
    """Return a hue for each of `minima`, so that neighboring basins differ.

    Each minimum gets the hue whose nearest previous use is farthest away.
    """
    hue_distances = np.full((len(HUES), len(minima)), np.inf)
    hues = []
    for index, point in enumerate(minima):
        hue_index = int(hue_distances[:, index].argmax())
        hue_distances[hue_index] = np.minimum(
            hue_distances[hue_index], np.linalg.norm(minima - point, axis=1)
        )
        hues.append(HUES[hue_index])
    return hues
