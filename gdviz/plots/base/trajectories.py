"""Painting of a run's trajectory on a loss plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from gdviz.plots.drawing.canvas import MAX_PIXEL_COORD, Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE
from gdviz.plots.drawing.trails import Trail, paint_trails
from gdviz.plots.scene.scene import RunSeries
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Ints

PATH_WIDTH, ARC_WIDTH = 2.2, 1.6
MAX_DOTTED_STEPS = 150  # later steps get no dot
DOT_SPACING = 7  # minimum distance in pixels between distinguishable steps
REVERSAL_COSINE = -0.9998  # cos 179°; at this angle two 150-pixel steps overlap
ARC_SEGMENTS = 16
ARC_HEIGHT = 0.13  # fraction of the step's length
MAX_ARCS = 40
MAX_NUMBERED_STEPS = 9
NUMBER_SPACING = 12  # pixels


@dataclass(frozen=True, eq=False)
class Trajectory(Trail):
    """A trail in a parameter plane, with a dot at each early step."""

    dot_radius: float = 2.7  # pixels
    is_off_surface: bool = False  # steps are drawn as arcs, or in 3D as straight segments off the surface

    @cached_property
    def dot_indices(self) -> Ints:
        """The indices of the early steps that are far enough from the previous step to get a dot."""
        step_indices = np.flatnonzero((self.steps % 1 == 0) & (self.steps <= MAX_DOTTED_STEPS))
        with np.errstate(invalid="ignore"):
            is_separated = np.linalg.norm(np.diff(self.pixels[step_indices], axis=0), axis=1) > DOT_SPACING
        return np.asarray(step_indices[1:][is_separated & (np.diff(self.steps[step_indices]) == 1)])


def count_visible_points(is_visible: NDArray[np.bool_]) -> int:
    """Return the number of points to draw of a diverging trajectory, through its final exit from the plot.

    Later steps cross the whole plot and would fill it with color.
    """
    return int(np.flatnonzero(is_visible).max(initial=-1)) + 2


def is_oscillating(steps: Ints, coords: Floats) -> bool:
    """Return whether the first steps reverse along one line and would therefore overlap."""
    initial_coords = coords[: MAX_NUMBERED_STEPS + 1][steps[: MAX_NUMBERED_STEPS + 1] <= MAX_NUMBERED_STEPS]
    with np.errstate(all="ignore"):
        displacements = np.diff(initial_coords, axis=0)
        directions = displacements / np.linalg.norm(displacements, axis=1, keepdims=True)
        return len(directions) > 1 and bool(
            np.median(np.sum(directions[:-1] * directions[1:], axis=1)) < REVERSAL_COSINE
        )


def convert_to_arcs(trajectory: Trajectory, area: QRectF) -> Trajectory:
    """Return `trajectory` with its steps as arcs, so that the growth of successive steps is visible."""
    pixels, displacements = trajectory.pixels, np.diff(trajectory.pixels, axis=0)
    lengths = np.linalg.norm(displacements, axis=1, keepdims=True)
    if not (
        2 < len(pixels) <= MAX_ARCS
        and trajectory.steps[-1] == len(pixels) - 1
        and 0 < lengths.max() < MAX_PIXEL_COORD
    ):
        return replace(trajectory, width=ARC_WIDTH)
    # Bend all arcs toward the side with more space; alternating sides would look like a spiral.
    normal = (displacements / lengths.max())[lengths.argmax(), ::-1] * [1, -1]
    arc_offsets = (
        ARC_HEIGHT * lengths * normal * (1 if normal @ (area.center().toTuple() - pixels[0]) > 0 else -1)
    )
    fractions = np.linspace(0, 1, ARC_SEGMENTS, endpoint=False)[:, None]
    arcs = (
        pixels[:-1, None]
        + fractions * displacements[:, None]
        + 4 * fractions * (1 - fractions) * arc_offsets[:, None]
    )
    steps = np.arange((len(pixels) - 1) * ARC_SEGMENTS + 1) / ARC_SEGMENTS
    return replace(
        trajectory,
        steps=steps,
        pixels=np.r_[arcs.reshape(-1, 2), pixels[-1:]],
        width=ARC_WIDTH,
        is_off_surface=True,
    )


def paint_trajectories(
    canvas: Canvas,
    trajectories: Mapping[RunSeries, Trajectory],
    previous: Snapshot | None,
    snapshot: Snapshot,
    underlays: Sequence[Trail] = (),
) -> None:
    """Paint `trajectories` from `previous` to `snapshot`. `underlays` is empty or has one trail for each."""
    step_ranges = [
        (previous.steps[series] if previous else 0, snapshot.steps[series]) for series in trajectories
    ]
    paint_trails(canvas, [*underlays, *trajectories.values()], step_ranges[: len(underlays)] + step_ranges)
    for trajectory, step_range in zip(trajectories.values(), step_ranges, strict=True):
        _paint_dots(canvas, trajectory, *step_range)


def _paint_dots(canvas: Canvas, trajectory: Trajectory, start_step: float, end_step: float) -> None:
    if start_step < MAX_DOTTED_STEPS:
        start, stop = trajectory.steps[trajectory.dot_indices].searchsorted(
            (start_step, end_step), side="right"
        )
        if start < stop:
            canvas.draw_dots(
                trajectory.pixels[trajectory.dot_indices[start:stop]],
                trajectory.dot_radius + trajectory.extra_width / 2,
                trajectory.color,
            )


def paint_step_numbers(canvas: Canvas, trajectory: Trajectory, end_step: float) -> None:
    """Number the early steps of a diverging run up to `end_step`, since their order is counterintuitive."""
    occupied_pixels: list[Floats] = [trajectory.pixels[0]]
    for index in trajectory.dot_indices:
        pixel = trajectory.pixels[index]
        is_separated = np.linalg.norm(np.array(occupied_pixels) - pixel, axis=1).min() > NUMBER_SPACING
        if (
            trajectory.steps[index] <= min(end_step, MAX_NUMBERED_STEPS)
            and is_separated
            and canvas.is_visible(pixel)
        ):
            occupied_pixels.append(pixel)
            canvas.draw_dots(pixel[None], 6.5, canvas.theme["panel"], trajectory.color)
            canvas.draw_text(
                pixel[0],
                pixel[1],
                f"{trajectory.steps[index]:.0f}",
                canvas.theme["text"],
                0.5,
                TICK_FONT_SIZE - 1,
            )
