"""Pixel layout of a network's units and weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from gdviz.models.mlp.layout import NetworkLayout
from gdviz.utils.arrays import Floats, Ints

TILE_GAP = 4  # between the tiles of a column
MIN_TILE_SIZE, MAX_TILE_SIZE, MAX_OUTPUT_TILE_SIZE = 20, 64, 130  # side length of a tile
# A layer of at most this many units gets smaller tiles, so that all are shown.
NARROW_LAYER_SIZE, MIN_NARROW_TILE_SIZE = 10, 12
TILE_FRACTION, OUTPUT_FRACTION, MOSAIC_FRACTION = 0.42, 0.62, 0.8  # of the distance between columns
MOSAIC_HEIGHT = 0.27  # fraction of the column height
MOSAIC_LABEL_HEIGHT = 17
MAX_LINES = 700  # more lines are indistinguishable and too slow to draw per frame
SEGMENT_COUNT = 16  # per weight curve
PICK_RADIUS = 4  # maximum distance from the cursor to a line


class Unit(NamedTuple):
    """A unit, identified by its layer and its index in that layer."""

    layer: int  # 0 for the inputs
    number: int


@dataclass(frozen=True)
class LayerColumn:
    """The layout of one layer: a tile for each of `units` and a mosaic below for `mosaic_units`."""

    units: Ints
    tiles: list[QRectF]
    mosaic_units: Ints
    mosaic: QRectF
    mosaic_columns: int

    @property
    def x(self) -> float:
        """The x coordinate of the column's center, in pixels."""
        return self.tiles[0].center().x()

    def find_unit_at(self, pixel: QPointF) -> int | None:
        """Return the index of the unit whose tile or mosaic cell contains `pixel`, or None."""
        if len(self.mosaic_units) and self.mosaic.contains(pixel):
            position = (pixel - self.mosaic.topLeft()) * (self.mosaic_columns / self.mosaic.width())
            index = int(position.y()) * self.mosaic_columns + min(int(position.x()), self.mosaic_columns - 1)
            return int(self.mosaic_units[index]) if index < len(self.mosaic_units) else None
        tiles = zip(self.units.tolist(), self.tiles, strict=True)
        return next((unit for unit, tile in tiles if tile.contains(pixel)), None)

    def get_unit_rect(self, unit: int) -> QRectF:
        """Return the rectangle of the tile or mosaic cell of `unit`."""
        if unit in self.units:
            return self.tiles[int(self.units.searchsorted(unit))]
        row, column = divmod(self.mosaic_units.tolist().index(unit), self.mosaic_columns)
        side = self.mosaic.width() / self.mosaic_columns
        return QRectF(self.mosaic.left() + column * side, self.mosaic.top() + row * side, side, side)


class Diagram:
    """The layout of a network in `box`; `rankings` orders each layer's units by priority for a tile."""

    def __init__(self, layout: NetworkLayout, rankings: Sequence[Ints], box: QRectF) -> None:
        self.layout, self.box = layout, box
        self.pitch = box.width() / (layout.layer_count + TILE_FRACTION)
        tile_counts = [self._count_tiles(size) for size in layout.sizes]
        tile_sizes = [
            self._compute_tile_size(*arguments) for arguments in zip(layout.sizes, tile_counts, strict=True)
        ]
        tile_sizes[1:-1] = [min(tile_sizes[1:-1], default=0)] * (layout.layer_count - 1)
        tile_sizes[0] = min(tile_sizes[0], max(tile_sizes[1], MAX_TILE_SIZE // 2))
        if layout.sizes[-1] == 1:
            tile_sizes[-1] = int(min(MAX_OUTPUT_TILE_SIZE, OUTPUT_FRACTION * self.pitch, box.height() / 3))
        column_gap = (box.width() - sum(tile_sizes)) / layout.layer_count
        lefts = box.left() + np.cumsum([0, *tile_sizes[:-1]]) + column_gap * np.arange(len(tile_sizes))
        self.columns = [
            self._lay_out_column(ranking, count, round(left), side)
            for ranking, count, left, side in zip(
                rankings, tile_counts, lefts.tolist(), tile_sizes, strict=True
            )
        ]

    def _count_tiles(self, size: int) -> int:
        max_tiles = isqrt(MAX_LINES // max(self.layout.layer_count - 1, 1))
        min_tile_size = MIN_TILE_SIZE if size > NARROW_LAYER_SIZE else MIN_NARROW_TILE_SIZE
        if size <= min(max_tiles, (self.box.height() + TILE_GAP) / (min_tile_size + TILE_GAP)):
            return size
        available_height = (1 - MOSAIC_HEIGHT) * self.box.height()
        return int(
            np.clip(
                available_height / (1.2 * MIN_TILE_SIZE + TILE_GAP),
                min(2, size),
                min(max_tiles, max(size - 2, 1), NARROW_LAYER_SIZE),
            )
        )

    def _compute_tile_size(self, size: int, tile_count: int) -> int:
        available_height = self.box.height() * (1 if tile_count == size else 1 - MOSAIC_HEIGHT)
        return int(
            max(
                min(
                    (available_height + TILE_GAP) / tile_count - TILE_GAP,
                    TILE_FRACTION * self.pitch,
                    MAX_TILE_SIZE,
                ),
                4,
            )
        )

    def _lay_out_column(self, ranking: Ints, tile_count: int, left: int, side: int) -> LayerColumn:
        units, mosaic_units = np.sort(ranking[:tile_count]), np.sort(ranking[tile_count:])
        available_height = self.box.height() * (1 - MOSAIC_HEIGHT if len(mosaic_units) else 1)
        step = min(2.2 * side, (available_height - side) / max(tile_count - 1, 1))
        top = self.box.top() + (available_height - side - step * (tile_count - 1)) / 2
        tiles = [QRectF(left, round(top + index * step), side, side) for index in range(tile_count)]
        if not len(mosaic_units):
            return LayerColumn(units, tiles, mosaic_units, QRectF(), 1)
        width = min(MOSAIC_FRACTION * self.pitch, 2 * (left + side / 2 - 2))
        height = max(self.box.height() - available_height - MOSAIC_LABEL_HEIGHT, 4)
        counts = np.arange(1, len(mosaic_units) + 1)
        cell_sizes = np.minimum(
            np.minimum(width / counts, height / np.ceil(len(mosaic_units) / counts)), 0.7 * side
        )
        mosaic_columns, cell_size = int(counts[cell_sizes == cell_sizes.max()][-1]), float(cell_sizes.max())
        cell_size = int(cell_size) if cell_size >= 3 else cell_size
        corner = QPointF(
            round(left + (side - mosaic_columns * cell_size) / 2),
            round(self.box.top() + available_height + MOSAIC_LABEL_HEIGHT),
        )
        mosaic = QRectF(
            corner.x(),
            corner.y(),
            mosaic_columns * cell_size,
            ceil(len(mosaic_units) / mosaic_columns) * cell_size,
        )
        return LayerColumn(units, tiles, mosaic_units, mosaic, mosaic_columns)

    @cached_property
    def weight_indices(self) -> Ints:
        """The parameter index of each weight that is drawn as a line."""
        indices = np.arange(self.layout.parameter_count, dtype=float)
        return np.concatenate(
            [
                self.layout.get_weights(indices, layer)[
                    np.ix_(self.columns[layer].units, source_column.units)
                ].ravel()
                for layer, source_column in enumerate(self.columns[:-1], 1)
            ]
        ).astype(np.int64)

    @cached_property
    def curves(self) -> Floats:
        """The curves of `weight_indices`, of shape (n_lines, n_points, 2), horizontal at both ends."""
        ends = np.array(
            [
                [(source.right(), source.center().y()), (unit.left(), unit.center().y())]
                for source_column, target_column in pairwise(self.columns)
                for unit in target_column.tiles
                for source in source_column.tiles
            ]
        )
        # Denser at the ends, where curvature is high.
        t = (1 - np.cos(np.linspace(0, np.pi, SEGMENT_COUNT + 1))) / 2
        fractions = np.column_stack([t * (1.2 - 0.6 * t + 0.4 * t * t), t * t * (3 - 2 * t)])
        return np.asarray(ends[:, :1] + fractions * (ends[:, 1:] - ends[:, :1]))

    @cached_property
    def segments(self) -> Floats:
        """The segments of `curves`, of shape (n_lines, n_segments, 2 endpoints, 2)."""
        return np.stack([self.curves[:, :-1], self.curves[:, 1:]], axis=2)

    def find_unit_at(self, pixel: QPointF) -> Unit | None:
        """Return the unit at `pixel`, or None."""
        candidates = ((layer, column.find_unit_at(pixel)) for layer, column in enumerate(self.columns))
        return next((Unit(layer, number) for layer, number in candidates if number is not None), None)

    def find_line_at(self, pixel: QPointF, widths: Floats) -> int | None:
        """Return the index of the line at `pixel`, or None; of crossing lines, the widest in `widths`."""
        start, direction = self.segments[:, :, 0], np.diff(self.curves, axis=1)
        offset = np.array([pixel.x(), pixel.y()]) - start
        fraction = (np.sum(offset * direction, axis=2) / np.sum(direction * direction, axis=2)).clip(0, 1)
        distances = np.linalg.norm(offset - fraction[..., None] * direction, axis=2).min(axis=1) - widths / 2
        return int(distances.argmin()) if distances.min() <= PICK_RADIUS else None
