"""Statistics of a run's last steps: oscillation around the minimum and progress of the loss."""

from functools import cached_property

import numpy as np

from gdviz.analysis.diagnostics.convergence import ConvergenceCriterion, sample_steps
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, Ints, compute_norms

VISIBLE_LOSS_FRACTION = 0.02  # fraction of the total loss decrease; smaller changes are invisible in the plot
OSCILLATION_PATH_RATIO = 2.0  # path length divided by net displacement
# An approaching run's distance in the last quarter is below this fraction of that in the third.
APPROACH_DISTANCE_RATIO = 0.5
ORBIT_SCATTER_RATIO = 3.0  # a path orbits the minimum if its center is within this multiple of its scatter
NEAR_DISTANCE_FRACTION = 0.05  # fraction of the initial distance
# Number and length of the blocks sampled per quarter; consecutive steps preserve oscillations.
TAIL_BLOCK_SIZE = 16


def compute_rms(values: Floats) -> float:
    """Return the root mean square of `values`."""
    return float(np.sqrt(np.mean(values**2)))


def is_oscillating(points: Floats) -> bool:
    """Return whether the path through `points` is much longer than its net displacement."""
    updates = np.diff(points, axis=0)
    return bool(compute_norms(updates).sum() > OSCILLATION_PATH_RATIO * compute_norms(updates.sum(axis=0)))


class TailStatistics:
    """Statistics of the last steps of a run, without lookahead."""

    def __init__(self, run: Trainer, criterion: ConvergenceCriterion, loss_decrease: float) -> None:
        self._run = run
        self._criterion = criterion
        self._visible_loss_change = VISIBLE_LOSS_FRACTION * loss_decrease
        self._steps = self._sample_quarter_steps(4)
        self._points = run.get_points(self._steps)
        self.rms_distance = compute_rms(criterion.compute_distances(self._points))  # distance to the minimum

    def _sample_quarter_steps(self, quarter: int) -> Ints:
        last_step = self._run.steps * quarter // 4
        first_step = max(min(self._run.steps * (quarter - 1) // 4, last_step - TAIL_BLOCK_SIZE // 2), 0)
        block_starts = sample_steps(self._run, first_step, last_step, TAIL_BLOCK_SIZE)
        blocks = block_starts[:, None] + np.arange(TAIL_BLOCK_SIZE)
        steps = np.r_[blocks.ravel(), max(last_step - TAIL_BLOCK_SIZE, first_step) : last_step]
        return np.unique(np.minimum(steps, last_step))

    @cached_property
    def _previous_rms_distance(self) -> float:
        return compute_rms(
            self._criterion.compute_distances(self._run.get_points(self._sample_quarter_steps(3)))
        )

    @property
    def is_approaching(self) -> bool:
        """Whether the RMS distance to the minimum fell substantially from the third quarter to the last."""
        return self.rms_distance < APPROACH_DISTANCE_RATIO * self._previous_rms_distance

    def estimate_remaining_steps(self) -> float:
        """Return a rough estimate of the steps left to converge.

        It classifies runs that are too expensive to simulate, and is never displayed.
        """
        if not self.rms_distance < self._previous_rms_distance:
            return np.inf
        relative_error = self._criterion.compute_relative_errors(self._points[-1])
        decay_per_quarter = np.log(self._previous_rms_distance / self.rms_distance)
        return float(self._run.steps / 4 * np.log(relative_error) / decay_per_quarter)

    def is_orbiting(self) -> bool:
        """Return whether the run oscillates around the minimum in its last quarter.

        A schedule's final learning rates may be too small to show noise, so with a schedule and noise the
        last half is also checked.
        """
        windows = [self._steps]
        if self._run.config.schedule.name != "constant" and self._run.batches.is_noisy:
            windows.append(np.union1d(self._sample_quarter_steps(3), self._steps))
        return any(map(self._is_orbiting_during, windows))

    def _is_orbiting_during(self, steps: Ints) -> bool:
        """Return whether the iterates at `steps` oscillate around the minimum.

        The linear trend is removed, so that noise in a high-curvature direction does not hide slow progress
        in another. A bias may offset the center from the minimum.
        """
        points, centered_steps = self._run.get_points(steps), steps - steps.mean()
        center = points.mean(axis=0)
        velocity = centered_steps @ (points - center) / (centered_steps @ centered_steps)
        scatter = compute_rms(compute_norms(points - center - np.outer(centered_steps, velocity)))
        center_distance = self._criterion.compute_distances(center)
        is_biased_near = (
            center_distance < NEAR_DISTANCE_FRACTION * self._criterion.initial_distance
            and not self.is_approaching
        )
        return is_oscillating(points) and bool(
            center_distance < ORBIT_SCATTER_RATIO * scatter or is_biased_near
        )

    def has_visible_oscillation(self) -> bool:
        """Return whether overshooting dominates the loss: it is much lower at the last steps' centroid."""
        points, loss_fn = self._points[-TAIL_BLOCK_SIZE:], self._run.objective.subsampled.compute_loss
        centroid_loss, min_loss = loss_fn([points.mean(axis=0), self._criterion.minimum.point])
        return is_oscillating(points) and bool(
            loss_fn(points).mean() - centroid_loss > max(self._visible_loss_change, centroid_loss - min_loss)
        )

    def is_loss_flat(self) -> bool:
        """Return whether the median-smoothed loss barely changed over the second half of the run."""
        run, loss_fn = self._run, self._run.objective.subsampled.compute_loss
        span = min(run.steps // TAIL_BLOCK_SIZE, TAIL_BLOCK_SIZE)
        midpoint_loss, final_loss = (
            np.median(loss_fn(run.get_points(slice(end - span, end + 1))))
            for end in (run.steps // 2, run.steps)
        )
        return run.steps > 1 and bool(abs(midpoint_loss - final_loss) <= self._visible_loss_change)
