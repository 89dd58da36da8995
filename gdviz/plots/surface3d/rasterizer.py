"""Z-buffer mesh rasterizer, in software so that it needs neither OpenGL nor a display."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage

from gdviz.jit.compiler import compile_kernel
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.theme import Theme, to_rgba
from gdviz.plots.surface.contours import LEVEL_COUNT, LEVEL_OFFSET
from gdviz.plots.surface3d.camera import Camera
from gdviz.plots.surface3d.mesh import Mesh
from gdviz.utils.arrays import Floats
from gdviz.utils.progress import map_parallel

# Column indices of the vertex attributes, which are interpolated across each triangle.
X, Y, VIEW_Z, COLOR_VALUE, LIGHT, BOX_X, BOX_Y, BOX_Z = range(8)
LIGHT_LEVELS = 128  # from shadow to highlight
LIGHT_DIRECTION = np.array([-0.5, 0.62, 0.6])  # in view coordinates: from the upper left for any camera pose
BACKGROUND_Z = -9.0  # view z of the background
BAND_PIXELS = 400_000  # between cancellation checks
CONTOUR_WIDTH, EDGE_WIDTH = 0.8, 1.1  # pixels
CONTOUR_OPACITY, EDGE_OPACITY = 0.3, 0.55
DEPTH_TOLERANCE = 0.03  # distance behind the mesh at which a point still counts as visible


def compute_gradient_norm(
    attributes: Floats, corners: tuple[int, int, int], barycentric_gradients: tuple[float, ...], column: int
) -> float:
    """Return the norm of the screen-space gradient of attribute `column`, per pixel."""
    vertex_a, vertex_b, vertex_c = corners
    delta_b = attributes[vertex_b, column] - attributes[vertex_a, column]
    delta_c = attributes[vertex_c, column] - attributes[vertex_a, column]
    dx = barycentric_gradients[0] * delta_b + barycentric_gradients[2] * delta_c
    dy = barycentric_gradients[1] * delta_b + barycentric_gradients[3] * delta_c
    norm: float = np.sqrt(dx * dx + dy * dy) + 1e-12
    return norm


def interpolate_barycentric(
    attributes: Floats, corners: tuple[int, int, int], b: float, c: float, column: int
) -> float:
    """Interpolate attribute `column` in the triangle `corners` at barycentric coordinates `b`, `c`."""
    vertex_a, vertex_b, vertex_c = corners
    value: float = (
        (1 - b - c) * attributes[vertex_a, column]
        + b * attributes[vertex_b, column]
        + c * attributes[vertex_c, column]
    )
    return value


def clamp_value(value: float, low: float, high: float) -> float:
    """Return `value` clipped to [`low`, `high`]."""
    return low if value < low else high if value > high else value


def fill_triangles(
    buffers: tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.bool_]],
    band: tuple[float, float],
    attributes: Floats,
    triangles: NDArray[np.int32],
    colors: NDArray[np.uint8],
    foreground: tuple[float, float, float],
    pixel_ratio: float,
) -> None:
    """Rasterize `triangles` into the pixel rows `band` of `buffers`, clipping them to the box."""
    image, z_buffer, is_back_face = buffers
    for index in range(len(triangles)):
        corners = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        x, y = attributes[corners[0], X], attributes[corners[0], Y]
        bx, by = attributes[corners[1], X] - x, attributes[corners[1], Y] - y
        cx, cy = attributes[corners[2], X] - x, attributes[corners[2], Y] - y
        top = int(np.ceil(clamp_value(y + min(0.0, min(by, cy)), band[0], band[1])))
        bottom = int(np.ceil(clamp_value(y + max(0.0, max(by, cy)), band[0], band[1])))
        area = bx * cy - by * cx
        if top == bottom or area == 0:
            continue
        left = int(np.ceil(clamp_value(x + min(0.0, min(bx, cx)), 0.0, float(image.shape[1]))))
        right = int(np.ceil(clamp_value(x + max(0.0, max(bx, cx)), 0.0, float(image.shape[1]))))
        barycentric_gradients = cy / area, -cx / area, -by / area, bx / area
        pixels_per_level = 1 / (
            LEVEL_COUNT * compute_gradient_norm(attributes, corners, barycentric_gradients, COLOR_VALUE)
        )
        pixels_per_x = 1 / compute_gradient_norm(attributes, corners, barycentric_gradients, BOX_X)
        pixels_per_y = 1 / compute_gradient_norm(attributes, corners, barycentric_gradients, BOX_Y)
        pixels_per_z = 1 / compute_gradient_norm(attributes, corners, barycentric_gradients, BOX_Z)
        # Fade closely spaced contours, which would otherwise merge into a solid area.
        contour_opacity = CONTOUR_OPACITY * clamp_value(pixels_per_level / (3 * pixel_ratio), 0.0, 1.0)
        for row in range(top, bottom):
            for column in range(left, right):
                b = barycentric_gradients[0] * (column - x) + barycentric_gradients[1] * (row - y)
                c = barycentric_gradients[2] * (column - x) + barycentric_gradients[3] * (row - y)
                if b < -1e-9 or c < -1e-9 or b + c > 1 + 1e-9:
                    continue
                view_z = interpolate_barycentric(attributes, corners, b, c, VIEW_Z)
                x_edge_distance = (
                    0.5 - abs(interpolate_barycentric(attributes, corners, b, c, BOX_X))
                ) * pixels_per_x
                y_edge_distance = (
                    0.5 - abs(interpolate_barycentric(attributes, corners, b, c, BOX_Y))
                ) * pixels_per_y
                top_distance = (
                    0.5 - interpolate_barycentric(attributes, corners, b, c, BOX_Z)
                ) * pixels_per_z
                edge_distance = min(min(x_edge_distance, y_edge_distance), top_distance)
                if view_z <= z_buffer[row, column] or edge_distance < 0:
                    continue
                z_buffer[row, column], is_back_face[row, column] = view_z, area > 0
                color_value = interpolate_barycentric(attributes, corners, b, c, COLOR_VALUE)
                light = interpolate_barycentric(attributes, corners, b, c, LIGHT)
                level = color_value * LEVEL_COUNT - LEVEL_OFFSET
                contour_distance = (
                    abs(level - clamp_value(np.rint(level), 0.0, LEVEL_COUNT - 1.0)) * pixels_per_level
                )
                line_opacity = max(
                    contour_opacity
                    * clamp_value(CONTOUR_WIDTH * pixel_ratio / 2 + 0.5 - contour_distance, 0.0, 1.0),
                    EDGE_OPACITY * clamp_value(EDGE_WIDTH * pixel_ratio - edge_distance, 0.0, 1.0),
                )
                light_index = int(
                    clamp_value(0.22 - 0.3 * light if area > 0 else 0.5 + light / 2, 0.0, 1.0)
                    * (LIGHT_LEVELS - 1)
                )
                color_index = int(clamp_value(color_value, 0.0, 1.0) * 255)
                for channel in range(3):
                    base_color = colors[light_index, color_index, channel]
                    image[row, column, channel] = (
                        base_color + (foreground[channel] - base_color) * line_opacity
                    )
                image[row, column, 3] = 255


@cache
def _build_lighting_table(theme: Theme) -> NDArray[np.uint8]:
    """Return surface colors indexed by light level and color value, with blue-tinted shadows."""
    light = np.linspace(-1, 1, LIGHT_LEVELS)[:, None, None]
    base_color = theme.surface_colormap[:, :3].astype(float)
    if theme["panel"].lightness() > 128:
        shadow = (np.clip(0.9 - light, 0, None) / 1.9) ** 1.15
        lit_colors = (
            base_color * (1 - shadow * [0.68, 0.58, 0.48]) + (255 - base_color) * 0.3 * light.clip(0) ** 14
        )
    else:  # the dark theme's colors are close to its background, so brighten them
        brightness = (0.5 + light / 2) ** 2.6
        lit_colors = (
            base_color * (0.8 + 0.75 * brightness) + brightness * [14, 20, 26] + 14 * light.clip(0) ** 14
        )
    return np.asarray(lit_colors.clip(0, 255), np.uint8)


@dataclass(frozen=True, eq=False)
class Rendering:
    """A rendered mesh with its z-buffer, for visibility tests and picking."""

    mesh: Mesh
    camera: Camera
    pixel_ratio: float  # image pixels per camera pixel
    image: QImage
    half_size_image: QImage | None  # None unless `image` is large
    z_buffer: NDArray[np.float32]
    is_back_face: NDArray[np.bool_]

    def paint(self, canvas: Canvas) -> None:
        """Draw the image centered in the plot area of `canvas`."""
        painter, image = canvas.painter, self.image
        box = QRectF(0, 0, image.width() / self.pixel_ratio, image.height() / self.pixel_ratio)
        box.moveCenter(canvas.area.center())
        # QPainter samples only four source pixels per target pixel, so downscaling would fragment thin lines.
        required_width = round(2 * box.width() * painter.deviceTransform().m11())
        if self.half_size_image and required_width < image.width() and canvas.is_raster:
            image = self.half_size_image
        canvas.draw_image_in_rect(box, image)

    def _get_buffer_indices(self, pixels: Floats) -> tuple[NDArray[np.int64], ...]:
        """Return the buffer row and column indices of `pixels`; `fmax` also maps NaN to 0."""
        sides = zip(pixels.T[::-1], self.z_buffer.shape, strict=True)
        return tuple(
            np.fmin(np.fmax(coordinate * self.pixel_ratio + size / 2, 0), size - 1).astype(int)
            for coordinate, size in sides
        )

    def is_visible(self, projected_points: Floats) -> NDArray[np.bool_]:
        """Return a mask of the `projected_points` that are front-facing and unoccluded, within a pixel."""
        is_visible = np.zeros(len(projected_points), bool)
        for offset in ((0, 0), (0, -1), (1, 0), (-1, 0)):
            indices = self._get_buffer_indices(projected_points[:, :2] + offset)
            is_visible |= (
                self.z_buffer[indices] <= projected_points[:, 2] + DEPTH_TOLERANCE
            ) & ~self.is_back_face[indices]
        return is_visible

    def unproject_pixel(self, pixel: Floats) -> Floats | None:
        """Return the plane coordinates of the mesh at `pixel`, relative to the image center, or None."""
        view_z = float(self.z_buffer[self._get_buffer_indices(pixel)])
        return (
            None
            if view_z == BACKGROUND_Z
            else self.mesh.from_box_coords(self.camera.unproject_point(np.r_[pixel, view_z])[:2])
        )


def render_mesh(mesh: Mesh, camera: Camera, theme: Theme, pixel_ratio: float) -> Rendering:
    """Rasterize `mesh` as seen by `camera`, at `pixel_ratio` image pixels per camera pixel."""
    width, height = (max(round(side * pixel_ratio), 1) for side in camera.size)
    vertices = mesh.vertices.reshape(-1, 3)
    attributes = np.empty((len(vertices), 8))
    image_center = [width / 2 - 0.5, height / 2 - 0.5, 0]
    attributes[:, :COLOR_VALUE] = (
        camera.project_points(vertices) * [pixel_ratio, pixel_ratio, 1] + image_center
    )
    attributes[:, COLOR_VALUE] = mesh.normalized_losses.ravel()
    attributes[:, BOX_X:] = vertices / [1, 1, mesh.box_height]
    attributes[:, LIGHT] = mesh.normals.reshape(-1, 3) @ (
        LIGHT_DIRECTION / np.linalg.norm(LIGHT_DIRECTION) @ camera.view_basis
    )
    image = QImage(width, height, QImage.Format.Format_RGBA8888_Premultiplied)
    pixels = np.frombuffer(image.bits(), np.uint8).reshape(height, width, 4)
    buffers = pixels, np.empty((height, width), np.float32), np.empty((height, width), bool)
    foreground = tuple(float(channel) for channel in to_rgba(theme["text"])[:3])
    triangles, colors = mesh.triangles, _build_lighting_table(theme)

    def draw_band(band: Floats) -> None:
        rows = slice(int(band[0]), int(band[1]))
        buffers[0][rows], buffers[1][rows], buffers[2][rows] = 0, BACKGROUND_Z, False
        compile_kernel(fill_triangles)(
            buffers, tuple(band), attributes, triangles, colors, foreground, pixel_ratio
        )

    edges = np.linspace(0, height, max(width * height // BAND_PIXELS, 2) + 1).round()
    list(map_parallel(draw_band, list(np.column_stack([edges[:-1], edges[1:]]))))
    half_size_image = (
        image.scaledToWidth(width // 2, Qt.TransformationMode.SmoothTransformation)
        if pixel_ratio > 2
        else None
    )
    return Rendering(mesh, camera, pixel_ratio, image, half_size_image, *buffers[1:])
