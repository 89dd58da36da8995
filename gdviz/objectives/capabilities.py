"""Optional capabilities of an objective. Callers test for one with `isinstance`.

Those that need higher types are in `models.common.capabilities` and `models.mlp.capabilities`. A property
that depends on an instance's options is a trait instead: a linear model is quadratic only under squared
loss, so test ``objective.curvature_range is not None``.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from gdviz.jit.compiler import Kernel, compile_kernel
from gdviz.utils.arrays import Floats

if TYPE_CHECKING:
    from gdviz.objectives.base import Minimum


@runtime_checkable
class Compiled(Protocol):
    """numba can compile its `slots`. Maps of many runs and exported scripts need this. Inherit to opt in."""

    def compile_kernel(self, function: Kernel, **slots: Any) -> Kernel:
        """Return `function` as machine code, with `slots` filled in."""
        return compile_kernel(function, **slots)


@runtime_checkable
class KnownMinima(Protocol):
    """Its minima can be located, so a run is diagnosed by its distance from them. Inherit to opt in.

    Without this, a run is diagnosed and tuned from its loss curve.
    """

    @property
    @abstractmethod
    def minima(self) -> tuple[Minimum, ...]:
        """The cached result of the search."""

    def find_minima(self) -> tuple[Minimum, ...]:
        """Return the minima, lowest first; empty if the search found none."""
        return self.minima


@runtime_checkable
class Predictor(Protocol):
    """It predicts targets from features in the data's units. Plots of the fit and scores need this."""

    feature_names: tuple[str, ...]
    class_names: tuple[str, ...]
    class_count: int  # 0 for regression

    def predict_outputs(self, point: ArrayLike, x: ArrayLike) -> Floats:
        """Return ŷ, or the logits, for each row of `x`."""

    def predict_values(self, point: ArrayLike, x: ArrayLike) -> Floats:
        """Return ŷ, or the class probabilities, for each row of `x`."""

    def compute_score(self, point: ArrayLike, test: bool = False) -> float | None:
        """Return the accuracy or R² on the training rows, or on the test rows if `test` is true."""

    def compute_score_on(self, point: ArrayLike, x: Floats, y: Floats) -> float | None:
        """Return the accuracy or R² on `x` and `y`; None if it is undefined."""
