"""The definition of a synthetic dataset. `registry.py` lists them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gdviz.data.dataset import Dataset
from gdviz.utils.arrays import Floats

# NumPy guarantees stable streams for the legacy RandomState, but not for Generator.
RandomState = np.random.RandomState
Points = tuple[Floats, Floats]  # (x, y); x has one column per feature if there are several


@dataclass(frozen=True)
class SyntheticDataset:
    """A generator of sample data, with its default size, noise and options."""

    label: str
    generate_points: Callable[[int, float, RandomState], Points]  # called with (row_count, noise, rng)
    row_count: int
    noise: float
    column_names: tuple[str, ...] = ("x", "y")  # feature names, then the name of y
    classes: tuple[str, ...] | None = None
    # Option values that this sample sets by default.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def generate_dataset(self, row_count: int, noise: float, seed: int) -> Dataset:
        """Generate `row_count` rows with noise scale `noise`, deterministically from `seed`."""
        x, y = self.generate_points(row_count, noise, RandomState(seed))
        return Dataset(
            x.reshape(row_count, -1), y, self.column_names[:-1], self.column_names[-1], classes=self.classes
        )
