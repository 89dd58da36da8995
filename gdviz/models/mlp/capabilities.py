"""The capability of an objective whose parameters form the layers of a network."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.models.mlp.layout import NetworkLayout
from gdviz.models.mlp.options import Activation
from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats


@runtime_checkable
class Layered(Supervised, Penalized, Protocol):
    """The network diagram, the backpropagation table and the per-layer causes and fixes need this."""

    activation: Activation

    @property
    def layout(self) -> NetworkLayout:
        """The layer sizes, and each layer's indices in the parameter vector."""

    @property
    def input_names(self) -> list[str]:
        """One name for each unit of the input layer."""

    def iter_folds(self, fold_count: int) -> Iterator[tuple[BaseObjective, BaseObjective]]:
        """Yield the training and the validation objective of each of `fold_count` folds."""

    def sample_initial_point(self, seed: int, factor: float = 1.0) -> Floats:
        """Return random weights with variance scaling, multiplied by `factor`."""

    def compute_penalty(self, point: Floats) -> float:
        """Return the penalties' term of the loss."""

    def compute_activations(self, point: Floats, x: ArrayLike) -> list[Floats]:
        """Return a (rows, units) array for each layer, for `x` in the data's units."""

    def compute_activations_and_deltas(
        self, point: Floats, rows: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Return each layer's activations and errors δ, for scaled `rows`."""

    def compute_layer_gradient_rms(self, points: Floats) -> Floats:
        """Return the (points, layers) root mean square of the gradient of each layer's weights."""
