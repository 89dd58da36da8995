"""Arithmetic on axis limits: the (low, high) ranges of a plot's two axes."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import format_number

AxisLimits = tuple[Pair, Pair]  # the x range and the y range

UNIT_LIMITS: AxisLimits = (0.0, 1.0), (0.0, 1.0)
ASPECT_TOLERANCE = 1.05


def pad_range(values: Floats, fraction: float, min_extent: float = 0.0) -> Pair:
    """Return the padded range of `values`, never empty or below floating-point resolution.

    Parameters
    ----------
    fraction
        Padding on each side, as a fraction of the extent; negative to shrink the range.
    min_extent
        Minimum extent before padding, in the units of `values`.
    """
    low, high = float(np.min(values)), float(np.max(values))
    extent = (
        max(high - low, min_extent, 1e-11 * max(abs(low), abs(high)))
        if high > low or min_extent
        else abs(low) or 1.0
    )
    half_extent = extent * (0.5 + fraction)
    return (low + high) / 2 - half_extent, (low + high) / 2 + half_extent


def contains_limits(outer: AxisLimits, inner: AxisLimits, max_ratio: float = np.inf) -> bool:
    """Return whether `outer` contains `inner` and is at most `max_ratio` times as large per axis."""
    return all(
        low <= inner_low and inner_high <= high and (high - low) / max_ratio <= inner_high - inner_low
        for (low, high), (inner_low, inner_high) in zip(outer, inner, strict=True)
    )


def equalize_aspect(limits: AxisLimits, area: QRectF) -> AxisLimits:
    """Return `limits` expanded so that both axes have the same scale in `area`."""
    area_size = np.array([area.width(), area.height()])
    width, height = area_size * (np.ptp(limits, axis=1) / area_size).max()
    return pad_range(np.array(limits[0]), 0, width), pad_range(np.array(limits[1]), 0, height)


def shrink_limits(limits: AxisLimits, fraction: float) -> AxisLimits:
    """Return `limits` with `fraction` of each extent removed from each side."""
    return pad_range(np.array(limits[0]), -fraction), pad_range(np.array(limits[1]), -fraction)


def contains_points(limits: AxisLimits, coords: Floats) -> NDArray[np.bool_]:
    """Return a mask of the `coords` inside `limits`, with a tolerance of about one pixel."""
    return np.asarray(
        (np.abs(coords - np.mean(limits, axis=1)) <= 0.501 * np.ptp(limits, axis=1)).all(axis=-1)
    )


def describe_aspect(limits: AxisLimits, area: QRectF) -> str:
    """Return text that gives the x scale relative to the y scale, or "" if they are about equal."""
    ratio = float(area.width() / np.ptp(limits[0]) / (area.height() / np.ptp(limits[1])))
    if 1 / ASPECT_TOLERANCE < ratio < ASPECT_TOLERANCE:
        return ""
    return f"{'stretched' if ratio > 1 else 'squeezed'} {format_number(max(ratio, 1 / ratio), 2)}×"
