"""Synthetic data that no linear model can fit, each with a default network that can."""

from typing import Any

import numpy as np

from gdviz.data.synthetic.base import Points, RandomState, SyntheticDataset
from gdviz.utils.arrays import Floats


def make_alternating_labels(row_count: int) -> Floats:
    """Return `row_count` alternating labels 0 and 1, so that any range of rows is balanced."""
    return np.arange(row_count, dtype=np.float64) % 2


def convert_polar_to_cartesian(radius: Floats | float, angle: Floats) -> Floats:
    """Return the (x, y) coordinates of `radius` and `angle` (radians), with shape (n_points, 2)."""
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def make_spirals(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate two interleaved spiral arms, one per class."""
    y = make_alternating_labels(row_count)
    # The square root spaces points evenly along an arm.
    arc_position = np.sqrt(rng.uniform(0.02, 1, row_count))
    x = convert_polar_to_cartesian(2 * arc_position, np.pi * (3 * arc_position + y))
    return x + rng.normal(0, noise, (row_count, 2)), y


def make_circles(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate two concentric circles, one per class."""
    y = make_alternating_labels(row_count)
    x = convert_polar_to_cartesian(0.8 + y, rng.uniform(0, 2 * np.pi, row_count))
    return x + rng.normal(0, noise, (row_count, 2)), y


def make_xor(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate points in four quadrants, labeled by whether the signs of their coordinates differ."""
    y = make_alternating_labels(row_count)
    first_signs = np.where(np.arange(row_count) % 4 < 2, 1, -1)
    signs = np.column_stack([first_signs, first_signs * (1 - 2 * y)])
    return signs * rng.uniform(0.25, 2, (row_count, 2)) + rng.normal(0, noise, (row_count, 2)), y


def make_moons(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate two interleaved half circles, one per class."""
    y = make_alternating_labels(row_count)
    arcs = convert_polar_to_cartesian(1.0, np.pi * (rng.uniform(0, 1, row_count) + y))
    arcs += np.column_stack([y - 0.5, (y - 0.5) / 2])
    return arcs + rng.normal(0, noise, (row_count, 2)), y


def make_hills(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = sin(2x) + x/2 with Gaussian noise."""
    x = rng.uniform(-3, 3, row_count)
    return x, np.sin(2 * x) + x / 2 + rng.normal(0, noise, row_count)


def build_network_defaults(*layers: int, **options: Any) -> dict[str, Any]:
    """Return the default options of an MLP with hidden layer sizes `layers`, plus `options`."""
    return {"model": "mlp", "layers": layers, **options}


CLASSIFICATION_COLUMNS = ("x1", "x2", "class")
# At a constant learning rate, a long Adam run has occasional loss spikes.
COSINE_DECAY_OPTIONS = {"schedule": "cosine"}
NETWORK_SAMPLES = {
    "spirals": SyntheticDataset(
        "Spirals",
        make_spirals,
        500,
        0.04,
        CLASSIFICATION_COLUMNS,
        ("A", "B"),
        build_network_defaults(8, 8, lr=0.03, epochs=200, **COSINE_DECAY_OPTIONS),
    ),
    "circles": SyntheticDataset(
        "Circles",
        make_circles,
        300,
        0.1,
        CLASSIFICATION_COLUMNS,
        ("inner", "outer"),
        build_network_defaults(6, lr=0.02, epochs=150),
    ),
    "xor": SyntheticDataset(
        "XOR",
        make_xor,
        300,
        0.05,
        CLASSIFICATION_COLUMNS,
        ("alike", "unlike"),
        build_network_defaults(8, 4, lr=0.02, epochs=100),
    ),
    "moons": SyntheticDataset(
        "Moons",
        make_moons,
        300,
        0.09,
        CLASSIFICATION_COLUMNS,
        ("upper", "lower"),
        build_network_defaults(8, 6, lr=0.01, epochs=150),
    ),
    "hills": SyntheticDataset(
        "Hills",
        make_hills,
        160,
        0.08,
        defaults=build_network_defaults(8, 8, lr=0.03, epochs=500, **COSINE_DECAY_OPTIONS),
    ),
}
