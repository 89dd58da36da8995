"""The minimal interface of a function that gdviz can minimize."""

from typing import Protocol, runtime_checkable

from gdviz.utils.arrays import Floats, Ints


@runtime_checkable
class Objective(Protocol):
    """A loss and its gradient over one flat vector of parameters.

    Both take `batch`, the indices of the samples to average over, or None for all samples. An objective
    whose `sample_count` is 0 only ever receives None.
    """

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """One name for each parameter."""

    @property
    def sample_count(self) -> int:
        """The number of training samples; 0 without data."""

    def initialize_parameters(self, seed: int, /) -> Floats:
        """Return the initial parameters, which must depend only on `seed`."""

    def compute_loss(self, parameters: Floats, batch: Ints | None = None, /) -> float | Floats:
        """Return the loss at `parameters`, as a float or a 0-dimensional array."""

    def compute_gradient(self, parameters: Floats, batch: Ints | None = None, /) -> Floats:
        """Return the gradient of the loss, with the shape of `parameters`.

        A built-in objective on scaled data divides it by its `loss_scale`.
        """
