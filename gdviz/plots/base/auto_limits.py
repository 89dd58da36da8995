"""Automatic axis limits for a scene in a parameter plane."""

from collections.abc import Sequence

import numpy as np

from gdviz.objectives.projection import Plane
from gdviz.plots.drawing.limits import pad_range
from gdviz.plots.scene.scene import RunSeries
from gdviz.utils.arrays import Floats, Pair

# Extent of a trajectory to include, as a multiple of the start's distance from the minimum.
NEIGHBORHOOD_FACTOR = 2.5
DIVERGENCE_FACTOR = 7.0  # the same if every run diverges, so that the growth of its steps is visible
MAX_OUTBOUND_STEPS = 7  # steps included of a trajectory that leaves that region


def compute_axis_ranges(
    plane: Plane,
    starts: Floats,
    optimum: Floats | None,
    final_coords: Floats,
    series_list: Sequence[RunSeries],
) -> tuple[Pair, ...]:
    """Return axis ranges that cover `starts`, `optimum` and the nearby part of each trajectory.

    All points are in plane coordinates. `final_coords` is the center if `optimum` is None.
    """
    anchors = starts if optimum is None else np.r_[starts, [optimum]]
    if plane.default_limits is not None:
        corners = np.transpose(plane.default_limits)
        radius = np.ptp(corners, axis=0) * 0.06
        return tuple(
            pad_range(axis_values, 0) for axis_values in np.r_[corners, anchors - radius, anchors + radius].T
        )
    center = final_coords if optimum is None else optimum
    if optimum is not None and not plane.objective.is_convex:
        anchors = np.r_[anchors, [-optimum, 1.5 * optimum]]
    distance = np.abs(anchors - center).max(axis=0)
    # A start that shares a coordinate with the minimum must not collapse that axis.
    distance = np.maximum(
        distance, plane.coordinate_scale * (0.45 * (distance / plane.coordinate_scale).max() or 1)
    )
    anchors = np.r_[anchors, [center - 0.45 * distance, center + 0.45 * distance]]
    radius = distance * (
        DIVERGENCE_FACTOR
        if all(series.downsampled.is_diverging for series in series_list)
        else NEIGHBORHOOD_FACTOR
    )
    for series in series_list:
        path = plane.project_points(series.downsampled.path.values)
        is_near = (np.abs(path - center) <= radius).all(axis=1)
        anchors = np.r_[
            anchors, path[is_near] if is_near[-1] else path[: np.argmin(is_near)][: MAX_OUTBOUND_STEPS + 1]
        ]
    return tuple(pad_range(axis_values, 0.12) for axis_values in anchors.T)
