"""Optional capabilities of an objective that is fitted to data. Callers test for one with `isinstance`."""

from typing import Protocol, runtime_checkable

from gdviz.models.common.losses import LossSpec
from gdviz.models.common.scaling import Scaling
from gdviz.objectives.capabilities import Predictor
from gdviz.utils.arrays import Floats, Ints


@runtime_checkable
class Supervised(Predictor, Protocol):
    """A predictor with training and test rows, a loss for each row, and a scaling of the columns."""

    train: Floats  # (rows, features + 1) in the data's units, with y last
    test: Floats
    row_numbers: Ints  # of the training rows in the data set, from 0
    loss_spec: LossSpec
    loss_weight: float  # the factor of the mean of `loss_spec.value_fn`
    scaled_delta: float  # Huber's δ in the optimizer's units; else 0
    scale: str | None  # the value of the option
    scaling: Scaling
    output_count: int

    @property
    def baseline_loss(self) -> float:
        """The training loss of the best constant prediction."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings about the columns."""

    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        """Return the (rows, outputs) array for scaled `inputs`, in the optimizer's units."""

    def compute_sample_losses(self, point: Floats, rows: Floats) -> Floats:
        """Return the unweighted loss of each of `rows`, which are in the data's units."""


@runtime_checkable
class Penalized(Protocol):
    """Its loss includes L1 and L2 penalties, whose weights `l1` and `l2` may be 0."""

    l1: float
    l2: float

    @property
    def penalties(self) -> tuple[Floats, Floats]:
        """The (2, parameters) L1 and L2 weights, and the matrix from a point to the weights; or empty."""

    def compute_penalty_hessian(self, point: Floats) -> Floats:
        """Return the penalties' term of the Hessian at `point`, or zeros where it is unknown."""


@runtime_checkable
class LinearTerms(Protocol):
    """Its inputs are polynomial terms, and its traits tell whether it is linear in them.

    Every built-in model has this. `weight_count` is 0, and the ``is_`` members false, for a nonlinear one.
    """

    degree: int
    has_intercept: bool
    weight_count: int  # the parameters that precede the biases

    @property
    def is_straight_line(self) -> bool:
        """Whether ŷ is a straight line over a single feature."""

    @property
    def is_least_squares(self) -> bool:
        """Whether it is a linear model under squared loss."""

    @property
    def least_squares_params(self) -> Floats | None:
        """The least-squares solution in the data's units, where it is comparable."""

    @property
    def is_separable(self) -> bool:
        """Whether the classes are linearly separable, so that no minimum exists."""

    @property
    def separation(self) -> str:
        """A clause that says which classes are separable, if `is_separable`."""
