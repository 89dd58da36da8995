"""The position of each weight and bias of a network in the flat parameter vector.

The order is that of PyTorch's `parameters()`: layer by layer, the weights unit by unit, then the biases.
Layers are indexed from 1, since layer 0 is the input. Units are indexed from 0.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from gdviz.utils.arrays import Floats, Ints

BLOCK_ROWS = 64  # rows per pass, so that the buffers stay in the CPU cache
CACHE_LINE_FLOATS = 8  # float64 values; a vector that spans two cache lines loads more slowly
TANH, RELU, SIGMOID, LINEAR = range(4)


class NetworkArgs(NamedTuple):
    """The kernels' arguments other than θ and the rows. One compilation serves all networks."""

    sizes: Ints
    parameter_offsets: Ints  # of each layer
    unit_offsets: Ints
    activation: int
    weight: float  # factor on the mean sample loss
    summed_rows: float  # total row count for a summed loss, of which a batch takes its fraction; else 0
    delta: float
    l1: float
    l2: float
    activations: Floats  # work array: h for one block of rows
    deltas: Floats  # work array: δ for one block of rows
    buffer: Floats  # work array: one layer's weights

    def copy_for_chunk(self, penalty_factor: float) -> Self:
        """Return a copy with its own work arrays and the penalties scaled by `penalty_factor`."""
        activations, deltas, buffer = _allocate_buffers(len(self.activations), len(self.buffer))
        return self._replace(
            l1=penalty_factor * self.l1,
            l2=penalty_factor * self.l2,
            activations=activations,
            deltas=deltas,
            buffer=buffer,
        )

    def remove_l1(self) -> Self:
        """Return a copy without the L1 penalty."""
        return self._replace(l1=0.0)


def _allocate_buffers(unit_count: int, weight_count: int) -> tuple[Floats, Floats, Floats]:
    storage = np.empty(2 * unit_count + weight_count + CACHE_LINE_FLOATS)
    storage = storage[-storage.ctypes.data // storage.itemsize % CACHE_LINE_FLOATS :]
    return (
        storage[:unit_count],
        storage[unit_count : 2 * unit_count],
        storage[2 * unit_count : 2 * unit_count + weight_count],
    )


class ParameterLocation(NamedTuple):
    """The layer and units that one parameter belongs to."""

    layer: int
    unit: int
    source: int | None  # unit index in the previous layer; None for a bias


@dataclass(frozen=True)
class NetworkLayout:
    """The layer sizes of a network, and indexing into its flat parameter vector."""

    sizes: tuple[int, ...]  # input, each hidden layer, output

    @property
    def layer_count(self) -> int:
        """The number of layers, excluding the input."""
        return len(self.sizes) - 1

    @property
    def parameter_count(self) -> int:
        return self._layer_offsets[-1]

    @cached_property
    def _layer_offsets(self) -> tuple[int, ...]:
        return 0, 0, *accumulate((fan_in + 1) * unit_count for fan_in, unit_count in pairwise(self.sizes))

    def __str__(self) -> str:
        return "-".join(str(size) for size in self.sizes)

    def get_layer_slice(self, layer: int) -> slice:
        """Return the slice of the parameter vector that holds the weights and biases of `layer`."""
        return slice(self._layer_offsets[layer], self._layer_offsets[layer + 1])

    def get_weights(self, vectors: Floats, layer: int) -> Floats:
        """Return the weights of `layer` as a (..., units, fan_in) view of (..., n_parameters) `vectors`."""
        unit_count, fan_in, start = self.sizes[layer], self.sizes[layer - 1], self._layer_offsets[layer]
        return vectors[..., start : start + unit_count * fan_in].reshape(
            *vectors.shape[:-1], unit_count, fan_in
        )

    def get_biases(self, vectors: Floats, layer: int) -> Floats:
        """Return the biases of `layer` as a (..., units) view of `vectors`."""
        end = self._layer_offsets[layer + 1]
        return vectors[..., end - self.sizes[layer] : end]

    def get_parameter_index(self, layer: int, unit: int, source: int | None) -> int:
        """Return the flat index of the weight from `source` to `unit` of `layer`, or of its bias for None."""
        unit_count, fan_in = self.sizes[layer], self.sizes[layer - 1]
        return self._layer_offsets[layer] + (
            unit_count * fan_in + unit if source is None else unit * fan_in + source
        )

    def locate_parameter(self, index: int) -> ParameterLocation:
        """Return the location of parameter `index`; the inverse of `get_parameter_index`."""
        layer = bisect_right(self._layer_offsets, index) - 1
        layer_offset, fan_in = index - self._layer_offsets[layer], self.sizes[layer - 1]
        bias_index = layer_offset - self.sizes[layer] * fan_in
        return (
            ParameterLocation(layer, bias_index, None)
            if bias_index >= 0
            else ParameterLocation(layer, *divmod(layer_offset, fan_in))
        )

    def build_parameter_names(self) -> tuple[str, ...]:
        """Return the 1-based parameter names; w2[1,3] connects unit 3 of layer 1 to unit 1 of layer 2."""
        names: list[str] = []
        for layer, (fan_in, size) in enumerate(pairwise(self.sizes), 1):
            unit_numbers = range(1, size + 1)
            names += [
                f"w{layer}[{unit},{source}]" for unit in unit_numbers for source in range(1, fan_in + 1)
            ]
            names += [f"b{layer}[{unit}]" for unit in unit_numbers]
        return tuple(names)

    def split_by_layer(self, storage: Floats, row_count: int) -> list[Floats]:
        """Split `storage`, the activations or deltas of `NetworkArgs`, into (row_count, units) views."""
        parts = np.split(storage, BLOCK_ROWS * np.cumsum(self.sizes[:-1]))
        return [
            part[: row_count * size].reshape(row_count, size)
            for part, size in zip(parts, self.sizes, strict=True)
        ]

    def build_kernel_args(
        self, activation: int, weight: float, summed_rows: float, delta: float, l1: float, l2: float
    ) -> NetworkArgs:
        """Return `NetworkArgs` for this layout, with newly allocated work arrays."""
        unit_count, weight_count = sum(self.sizes) * BLOCK_ROWS, max(a * b for a, b in pairwise(self.sizes))
        scalars = float(weight), float(summed_rows), float(delta), float(l1), float(l2)
        return NetworkArgs(
            *self._offset_tables, activation, *scalars, *_allocate_buffers(unit_count, weight_count)
        )

    @cached_property
    def _offset_tables(self) -> tuple[Ints, Ints, Ints]:
        sizes = np.array(self.sizes, np.int64)
        return sizes, np.array(self._layer_offsets, np.int64), np.cumsum(sizes) - sizes
