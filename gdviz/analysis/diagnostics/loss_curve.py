"""Loss, gradient and residual statistics of a run whose objective has no known minimum."""

from functools import cached_property

import numpy as np

from gdviz.analysis.diagnostics.convergence import get_tolerance
from gdviz.analysis.diagnostics.diagnosis import DetectedCause
from gdviz.analysis.diagnostics.evidence import Evidence
from gdviz.models.common.capabilities import Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats

EVALUATION_COUNT, MIN_EVALUATIONS = 48, 8  # loss evaluations, evenly spaced over the run
TAIL_STEP_COUNT = 4  # final steps also evaluated, since even spacing can miss an oscillation
# Fraction of the loss; a smaller change over a quarter of the run counts as flat.
NEGLIGIBLE_CHANGE_FRACTION = 0.1
PROBE_STEP_SIZES = np.geomspace(1e-3, 1, 7)  # norms of trial steps along the negative gradient

# The thresholds below are fractions of the baseline loss. A classifier with almost no errors and a loss below
# this is a good fit, even if the loss is still decreasing.
CLASSIFIER_FIT_THRESHOLD = 0.1
INSTABILITY_THRESHOLD = 0.1  # larger oscillations are due to the learning rate, not batch noise
# More predictable residual loss than this is underfitting; a smaller decrease is no learning.
UNDERFIT_THRESHOLD = 0.05
SMALL_DATA_UNDERFIT_THRESHOLD = 0.25  # residual loss, on data too small to tell noise from structure

SMALL_DATA_ROWS = 12  # e.g. a truth table
MAX_RESIDUAL_ROWS = 500  # rows whose residuals are tested for structure
NEIGHBOR_COUNT = 5
CHANCE_CORRECTION = 12  # divided by the row count: the neighbor score of pure noise, at 2.5 standard errors
MIN_ROWS_PER_INPUT = 4  # with fewer rows, a linear model also fits noise


class LossCurve(Evidence):
    """The facts of an objective without known minima.

    Large data is subsampled; only `initial_loss` and `final_loss` use all rows.
    """

    def __init__(self, run: Trainer) -> None:
        super().__init__(run)
        objective = run.objective
        self.subsampled = objective.subsampled
        if not isinstance(objective, Supervised):
            # The loss has no baseline and no known zero, so only its changes are meaningful.
            self.loss_scale = abs(self.initial_loss - self.final_loss) or abs(self.initial_loss) or 1.0
            self.relative_loss, self.loss_above_zero = np.nan, 0.0
            return
        penalty = objective.compute_penalty(self.final_point) if isinstance(objective, Layered) else 0.0
        self.loss_above_zero = self.final_loss
        # A constant y has a baseline loss of zero.
        self.loss_scale = objective.baseline_loss or self.initial_loss or 1.0
        self.relative_loss = (self.final_loss - penalty) / self.loss_scale

    @cached_property
    def _evaluations(self) -> tuple[Floats, Floats]:
        """The position of each evaluated step as a fraction of the run, and the loss at that step."""
        last_step, (stride, stored_points) = self.run.steps, self.run.get_stored_points()
        steps = np.linspace(0, last_step, EVALUATION_COUNT + 1).round().astype(int)
        if len(stored_points) > MIN_EVALUATIONS:  # stored steps need no replay
            steps -= steps % stride
        steps = np.union1d(steps, range(max(last_step - TAIL_STEP_COUNT, 0), last_step + 1))
        return steps / last_step, self.subsampled.compute_loss(self.run.get_points(steps))

    def _compute_median_loss(self, end_fraction: float) -> float:
        """Return the median loss over the eighth of the run that ends at `end_fraction`."""
        fractions, losses = self._evaluations
        stop = fractions.searchsorted(end_fraction, "right")
        return float(np.median(losses[min(fractions.searchsorted(end_fraction - 1 / 8), stop - 1) : stop]))

    @cached_property
    def loss_decrease(self) -> float:
        """The decrease in loss over the last quarter of the run."""
        return self._compute_median_loss(3 / 4) - self._compute_median_loss(1)

    @cached_property
    def oscillation_amplitude(self) -> float:
        """The excess of the loss over its running minimum, in the last quarter or the final steps."""
        fractions, losses = self._evaluations
        excess_losses = losses - np.minimum.accumulate(losses)
        return float(
            max(
                np.median(excess_losses[fractions > 3 / 4]),
                excess_losses[-TAIL_STEP_COUNT:].mean(),
                excess_losses[-1] / 2,
            )
        )

    @property
    def is_increasing(self) -> bool:
        """Whether the final loss exceeds the initial loss and the second half only increases."""
        fractions, losses = self._evaluations
        late_losses = losses[: -TAIL_STEP_COUNT - 1][fractions[: -TAIL_STEP_COUNT - 1] >= 1 / 2]
        return bool(
            len(late_losses) > TAIL_STEP_COUNT
            and self.final_loss > self.initial_loss
            and all(np.diff(late_losses) > 0)
        )

    @property
    def loss_extrema(self) -> tuple[float, float, float]:
        """The minimum evaluated loss, and the minimum and maximum in the last quarter of the run."""
        fractions, losses = self._evaluations
        return losses.min(), losses[fractions > 3 / 4].min(), losses[fractions > 3 / 4].max()

    @cached_property
    def achievable_decrease(self) -> float:
        """The loss decrease of the best trial step along the negative full-batch gradient."""
        g = self.subsampled.compute_gradient(self.final_point)
        losses = self.subsampled.compute_loss(
            self.final_point - np.outer(np.r_[0, PROBE_STEP_SIZES], g / (np.linalg.norm(g) or 1.0))
        )
        return float(losses[0] - np.nanmin(losses))

    def is_negligible(self, change: float) -> bool:
        """Return whether the loss difference `change` is small relative to the baseline or final loss."""
        return change <= max(
            get_tolerance(self.run.batches) * self.loss_scale,
            NEGLIGIBLE_CHANGE_FRACTION * self.loss_above_zero,
        )

    @property
    def is_decreasing(self) -> bool:
        """Whether the loss decreased by more than a negligible amount over the last quarter."""
        return not self.is_negligible(self.loss_decrease)

    @property
    def is_at_noise_floor(self) -> bool:
        """Whether the scatter of the loss is more than negligible."""
        # The minimum of many noisy evaluations is below the median by about twice their scatter.
        return not self.is_negligible(self.oscillation_amplitude / 2)

    @property
    def has_large_gradient(self) -> bool:
        """Whether a step along the gradient would lower the loss by more than noise has just raised it."""
        return not self.is_negligible(self.achievable_decrease - 2 * self.oscillation_amplitude)

    @property
    def is_unstable(self) -> bool:
        """Whether the loss oscillates by more than a negligible amount, or than batch noise explains."""
        if not self.run.batches.is_noisy:
            return not self.is_negligible(self.oscillation_amplitude)
        return self.oscillation_amplitude > INSTABILITY_THRESHOLD * self.loss_scale

    @cached_property
    def is_good_fit(self) -> bool:
        """Whether the loss is so low that no fit could be much better."""
        if not isinstance(self.objective, Supervised):
            return False
        if self.relative_loss <= get_tolerance(self.run.batches):
            return True
        if not self.objective.class_count or self.relative_loss > CLASSIFIER_FIT_THRESHOLD:
            return False
        return (self.objective.compute_score(self.final_point) or 0.0) >= 1 - get_tolerance(self.run.batches)

    @property
    def is_stable_good_fit(self) -> bool:
        """Whether the fit is good and the loss does not oscillate."""
        return self.is_good_fit and self.is_negligible(self.oscillation_amplitude)

    @property
    def is_at_baseline(self) -> bool:
        """Whether the loss is no more than marginally below the baseline loss."""
        return self.relative_loss > 1 - UNDERFIT_THRESHOLD

    @cached_property
    def is_underfit(self) -> bool:
        """Whether the residual loss is more than noise."""
        if not isinstance(self.objective, Supervised):
            return False
        if self.is_at_baseline or len(self.objective.rows) < SMALL_DATA_ROWS:
            return self.relative_loss > SMALL_DATA_UNDERFIT_THRESHOLD
        return (
            self.relative_loss > UNDERFIT_THRESHOLD
            and self.relative_loss * self.predictable_fraction > UNDERFIT_THRESHOLD
        )

    @cached_property
    def underfit_cause(self) -> DetectedCause | None:
        """The fault in the settings that explains `is_underfit`. Only a network's layers can reveal one."""
        return None

    @cached_property
    def stall_cause(self) -> DetectedCause | None:
        """`underfit_cause`, or else too low a learning rate."""
        return None

    @cached_property
    def predictable_fraction(self) -> float:
        """The fraction of the squared residuals explained by nearest neighbors or a linear model."""
        rows = self.subsampled.rows
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_RESIDUAL_ROWS)).astype(int)]
        errors = self._compute_errors(rows)
        x = rows[:, :-1] - rows[:, :-1].mean(axis=0)
        if not 0 < np.linalg.norm(errors) < np.inf:
            return 0.0
        x /= np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        errors /= np.linalg.norm(errors)
        return max(_score_neighbor_fit(x, errors), _score_linear_fit(x, errors), 0.0)

    def _compute_errors(self, rows: Floats) -> Floats:
        assert isinstance(self.subsampled, Supervised)
        return self.subsampled.compute_outputs(self.final_point, rows[:, :-1]) - rows[:, -1:]


def _score_neighbor_fit(x: Floats, errors: Floats) -> float:
    distances = np.sum(x * x, axis=1) - 2 * x @ x.T  # squared distances, up to a constant per row
    np.fill_diagonal(distances, np.inf)
    neighbor_count = min(NEIGHBOR_COUNT, len(x) // 6 or 1)
    neighbor_indices = np.argpartition(distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
    predictions = errors[neighbor_indices].sum(axis=1)
    correlation = np.sum(predictions * errors) / (np.linalg.norm(predictions) or 1.0)
    return float(max(correlation, 0) ** 2 - CHANCE_CORRECTION / len(x) * (1 - correlation**2))


def _score_linear_fit(x: Floats, errors: Floats) -> float:
    columns = np.column_stack([np.ones(len(x)), x[:, : len(x) // MIN_ROWS_PER_INPUT]])
    residual_sum = np.sum((errors - columns @ np.linalg.lstsq(columns, errors)[0]) ** 2)
    chance_factor = 1 + (2 * columns.shape[1] + CHANCE_CORRECTION) / len(x)
    return float(1 - residual_sum * chance_factor)
