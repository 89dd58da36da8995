"""Camera for the box of the 3D surface, whose base is a unit square centered at the origin."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gdviz.plots.drawing.limits import AxisLimits
from gdviz.utils.arrays import Floats, Pair

CAMERA_DISTANCE = 7.0  # from the box center; large enough for a mild perspective
DRAG_DEGREES = np.array([280.0, 130.0])  # rotation for a drag across the plot's width and height
ELEVATION_RANGE = (3.0, 89.0)
ZOOM_RANGE = (0.5, 6.0)
MAX_STRETCH = 1.5  # maximum horizontal stretch to fill a wide plot
LABEL_MARGIN = np.array([140.0, 36.0])  # pixels around the box, for ticks and labels
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def encode_pose(azimuth: float, elevation: float, zoom: float = 1.0) -> AxisLimits:
    """Encode a camera pose as axis limits: the center gives the angles and the extent the `zoom`."""
    half_azimuth, half_elevation = (DRAG_DEGREES / zoom / 2).tolist()
    azimuth_range = azimuth - half_azimuth, azimuth + half_azimuth
    return azimuth_range, (elevation - half_elevation, elevation + half_elevation)


def decode_pose(limits: AxisLimits) -> tuple[float, float, float]:
    """Decode `limits` to (azimuth, elevation, zoom), clipped to the camera's ranges."""
    azimuth, elevation = np.mean(limits, axis=1).tolist()
    zoom = float(DRAG_DEGREES[0] / np.ptp(limits[0]))
    return azimuth, float(np.clip(elevation, *ELEVATION_RANGE)), float(np.clip(zoom, *ZOOM_RANGE))


def compute_view_basis(azimuth: float, elevation: float) -> Floats:
    """Return the unit vectors right, up and toward the camera as rows, for angles in degrees."""
    (sin_a, sin_e), (cos_a, cos_e) = (
        function(np.radians([azimuth, elevation])) for function in (np.sin, np.cos)
    )
    return np.array(
        [[cos_a, sin_a, 0], [-sin_a * sin_e, cos_a * sin_e, cos_e], [sin_a * cos_e, -cos_a * cos_e, sin_e]]
    )


def _apply_perspective(points: Floats, view_basis: Floats) -> Floats:
    view_coords = points @ view_basis.T
    view_coords[..., :2] *= CAMERA_DISTANCE / (CAMERA_DISTANCE - view_coords[..., 2:])
    return view_coords


@dataclass(frozen=True)
class Camera:
    """A perspective camera that orbits the box; angles are in degrees."""

    azimuth: float
    elevation: float
    zoom: float
    size: Pair  # of the image, in pixels
    box_height: float

    @cached_property
    def view_basis(self) -> Floats:
        return compute_view_basis(self.azimuth, self.elevation)

    @cached_property
    def _scale_and_offset(self) -> tuple[Floats, Floats]:
        """The pixel scale and offset, fitted at azimuth 45° so that rotation does not resize the box."""
        corners = _apply_perspective(
            CORNERS * [1, 1, self.box_height], compute_view_basis(45, self.elevation)
        )[:, :2]
        x_scale, y_scale = (np.array(self.size) - LABEL_MARGIN).clip(20) / np.ptp(corners, axis=0)
        scale = np.array([min(x_scale, y_scale * MAX_STRETCH), -min(x_scale, y_scale), 1])
        center_y = (corners[:, 1].min() + corners[:, 1].max()) / 2
        return scale * [self.zoom, self.zoom, 1], np.array([16, -13 - center_y * scale[1], 0])

    def project_points(self, points: Floats) -> Floats:
        """Project box `points` to pixel offsets from the image center and view z (larger is nearer)."""
        scale, offset = self._scale_and_offset
        return np.asarray(_apply_perspective(points, self.view_basis) * scale + offset)

    def unproject_point(self, projected_point: Floats) -> Floats:
        """Return the box coordinates of `projected_point`; the inverse of `project_points`."""
        scale, offset = self._scale_and_offset
        view_coords = (projected_point - offset) / scale
        view_coords[:2] *= (CAMERA_DISTANCE - view_coords[2]) / CAMERA_DISTANCE
        return np.asarray(view_coords @ self.view_basis)
