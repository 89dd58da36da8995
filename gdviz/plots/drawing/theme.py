"""Colors shared by the plots and the window's style sheet."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from gdviz.utils.arrays import Floats
from gdviz.utils.resources import get_resource_path


@dataclass(frozen=True, eq=False)
class Theme:
    """A named set of colors and colormaps."""

    name: str
    colors: dict[str, str]
    run_colors: list[str]
    surface_colormap: NDArray[np.uint8]  # 256 RGBA colors, from the lowest loss to the highest
    class_colors: list[str]
    diverging_colormap: NDArray[np.uint8]  # 256 RGBA colors, from −1 through the panel background to 1
    value_colormap: NDArray[np.uint8]  # 256 RGBA colors, from the lowest y to the highest

    def __getitem__(self, role: str) -> QColor:
        return QColor(self.colors[role])

    def get_run_color(self, index: int) -> QColor:
        """Return the run color at `index`, cycling through `run_colors`."""
        return QColor(self.run_colors[index % len(self.run_colors)])

    def get_class_color(self, class_index: int) -> QColor:
        """Return the color for `class_index`, cycling through `class_colors`."""
        return QColor(self.class_colors[class_index % len(self.class_colors)])

    def get_sign_color(self, sign: float) -> QColor:
        """Return the color of class 1 if `sign` is positive, else that of class 0."""
        return self.get_class_color(int(sign > 0))

    def map_signed_values(self, values: Floats) -> NDArray[np.uint8]:
        """Map `values` in [−1, 1] to RGBA with `diverging_colormap`."""
        return apply_colormap(self.diverging_colormap, values)


@cache
def load_theme(name: str) -> Theme:
    """Load a theme from the package resources, with caching.

    Parameters
    ----------
    name : {"light", "dark"}
        Stem of a JSON file in `resources/themes`.
    """
    colors = json.loads(get_resource_path(f"themes/{name}.json").read_text(encoding="utf-8"))
    runs, classes = colors.pop("runs"), colors.pop("classes")
    surface, diverging, values = (
        pg.ColorMap(None, colors.pop(role)).getLookupTable(nPts=256, alpha=True)
        for role in ("surface", "signed", "values")
    )
    return Theme(name, colors, runs, surface, classes, diverging, values)


def apply_colormap(table: NDArray[np.uint8], values: Floats) -> NDArray[np.uint8]:
    """Map `values` in [−1, 1] to RGBA colors from `table`, clipping them and treating NaN as 0."""
    indices = np.where(np.isnan(values), 0, values).clip(-1, 1) * 127.5 + 128
    return np.asarray(table.view(np.uint32)[:, 0].take(indices.astype(np.uint8))[..., None].view(np.uint8))


def with_opacity(color: QColor, opacity: float) -> QColor:
    """Return a copy of `color` with its alpha replaced.

    Parameters
    ----------
    opacity
        From 0 (transparent) to 1 (opaque).
    """
    return QColor(color.red(), color.green(), color.blue(), round(255 * opacity))


def blend_colors(color: QColor, other: QColor, fraction: float) -> QColor:
    """Interpolate linearly from `color` (`fraction` = 0) to `other` (`fraction` = 1)."""
    return QColor(
        *(
            round(channel + fraction * (other_channel - channel))
            for channel, other_channel in zip(to_rgba(color), to_rgba(other), strict=True)
        )
    )


def to_rgba(color: QColor) -> tuple[int, int, int, int]:
    """Return the red, green, blue and alpha channels of `color`, from 0 to 255."""
    return color.red(), color.green(), color.blue(), color.alpha()
