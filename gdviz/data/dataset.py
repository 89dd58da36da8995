"""The data that a model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gdviz.utils.arrays import Floats, Ints, Pair


@dataclass(frozen=True)
class XColumn:
    """An input column. It yields one feature, or for text one per label except the first."""

    name: str
    is_date: bool = False  # values are days since 1970-01-01
    labels: tuple[str, ...] = ()

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the features derived from this column."""
        # A table without a header has columns 1, 2, …, and the term 1²·2 would look like a number.
        name = f"column {self.name}" if self.name.isdecimal() and len(self.name) < 4 else self.name
        return tuple(f"{name}={label}" for label in self.labels[1:]) if self.labels else (name,)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of finite features and a target, with their display names."""

    features: Floats  # shape (n_rows, n_features)
    y: Floats
    feature_names: tuple[str, ...] = ("x",)
    y_name: str = "y"
    x_is_date: bool = False  # x is in days since 1970-01-01
    classes: tuple[str, ...] | None = None  # labels of y = 0, 1, …
    # 0-based indices of the omitted source rows.
    skipped_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    source_columns: tuple[XColumn, ...] = ()  # may be empty if each feature is one column; use `x_columns`
    missing_codes: Mapping[str, tuple[str | float, ...]] = field(default_factory=dict)  # keyed by column name
    notes: tuple[str, ...] = ()  # about omitted columns

    @classmethod
    def from_points(
        cls, x: Floats, y: Floats, x_name: str = "x", y_name: str = "y", *args: Any, **kwargs: Any
    ) -> Self:
        """Create a dataset with the single feature `x`."""
        return cls(x[:, None], y, (x_name,), y_name, *args, **kwargs)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def x(self) -> Floats:
        """The first feature."""
        return self.features[:, 0]

    @property
    def x_name(self) -> str:
        """The name of the first feature."""
        return self.feature_names[0]

    @cached_property
    def x_columns(self) -> tuple[XColumn, ...]:
        """`source_columns`, or one column per feature if that is empty."""
        names = enumerate(self.feature_names)
        return self.source_columns or tuple(
            XColumn(name, self.x_is_date and not index) for index, name in names
        )

    @property
    def x_option(self) -> str | list[str]:
        """The value of the `x` option: a string for one column, a list for several."""
        names = [column.name for column in self.x_columns]
        return names if len(names) > 1 else names[0]

    @cached_property
    def extent(self) -> tuple[Pair, Pair] | None:
        """The (min, max) of `x` and of `y`, or None if there are no rows."""
        if not len(self):
            return None
        return (float(self.x.min()), float(self.x.max())), (float(self.y.min()), float(self.y.max()))
