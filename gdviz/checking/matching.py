"""Fitting of the learning rate and start with which a hypothesis reproduces the observed steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gdviz.checking.hypotheses import LR_SEARCH_RANGE, Hypothesis
from gdviz.checking.observed import ObservedPath
from gdviz.training.stepper import OVERFLOW_BOUND_FACTOR
from gdviz.utils.arrays import Floats, Ints, compute_norm
from gdviz.utils.formatting import round_significant

# Residuals are in units of the tolerance, so at the true learning rate and start none exceeds 1. The margin
# allows for the search stopping slightly short.
MAX_RESIDUAL = 1.1
FINITE_DIFFERENCE_STEP = 1e-8  # relative to an unknown; the square root of machine epsilon
# Iteration limits, so that a search terminates.
MAX_REFITS, MAX_ITERATIONS, MAX_BACKTRACKS, MAX_REWEIGHTINGS = 40, 30, 6, 200
MAX_FREE_PARAMETERS, MAX_JACOBIAN_SIZE = 100, 30_000_000  # above these, the start is used as printed
CHAOS_MARGIN = 8  # two perturbed replays separate by similar, but not equal, distances
MIN_MATCHED_ROWS = 3  # before a difference may be attributed to chaotic amplification
EXACT_START_THRESHOLD = 1e-3  # fraction of the tolerance; a start printed with less error is exact
ROUNDING_MARGIN = 100  # effect of the worst rounding of a start, relative to a typical one
LOOSE_TOLERANCE_RATIO = 100  # multiple of the rounding tolerance above which it is reported
# An update stalls if it leaves more than the first fraction of the residual and changes `lr` by less than the
# second.
STALL_RESIDUAL_RATIO, STALL_LR_CHANGE = 0.9, 0.05
TYPICAL_LR_RANGE = 1e-8, 10.0  # learning rates that people choose


@dataclass(frozen=True, eq=False)
class MatchTrial:
    """A hypothesis paired with an observed path and its step numbers."""

    hypothesis: Hypothesis
    observed: ObservedPath
    steps: Ints  # step number of each row
    lr: float | None  # the student's learning rate, if given
    start: Floats | None  # None if it is to be inferred


class Match(NamedTuple):
    """The learning rate and start fitted for a trial, and how many rows they reproduce."""

    trial: MatchTrial
    matched_count: int  # consecutive rows, from the first
    lr: float | None
    start: Floats
    # First row that matches only within the widened tolerance for chaos.
    first_approximate_row: int | None = None

    @property
    def is_complete(self) -> bool:
        """Whether all observed rows match."""
        return self.matched_count == self.trial.observed.row_count


def find_best_match(trial: MatchTrial, lr: float | None = None) -> Match:
    """Return the match of `trial` with the most rows; `lr` is an initial guess if `trial.lr` is None."""
    with np.errstate(all="ignore"):
        fitter = _PathFitter(trial)
        matches = []
        for initial_lr in [known_lr] if (known_lr := trial.lr or lr) else fitter.iter_initial_lrs():
            matches.append(fitter.extend_match(np.append(initial_lr, fitter.initial_start)))
            if matches[-1].is_complete:
                break
        fallback_match = Match(
            trial, int(trial.steps[0] == 0 and trial.start is None), None, fitter.initial_start
        )
        return max([*matches, fallback_match], key=lambda match: match.matched_count)


class _PathFitter:
    """A fitter whose unknowns form one vector: the learning rate, then the start."""

    def __init__(self, trial: MatchTrial) -> None:
        self._trial, self._observed_points, self._steps = trial, trial.observed.points, trial.steps
        self._tolerance = self._rounding_tolerance = trial.observed.compute_tolerance(trial.steps)
        self._is_smooth = not trial.hypothesis.bug_flags.truncates
        parameter_count = self._observed_points.shape[1]
        has_exact_start = trial.steps[0] == 0 and np.all(
            trial.observed.errors[0] <= EXACT_START_THRESHOLD * self._rounding_tolerance[0]
        )
        infers_start = trial.start is None and parameter_count <= MAX_FREE_PARAMETERS and not has_exact_start
        self._free_mask = np.array([trial.lr is None] + [infers_start] * parameter_count) & self._is_smooth
        # Initial guess for the start.
        self.initial_start = self._observed_points[0] if trial.start is None else trial.start

    def _replay_points(self, unknowns: Floats, steps: Ints, jitter: Floats | None = None) -> Floats:
        return self._trial.hypothesis.replay_points(
            unknowns[0], unknowns[1:], steps, int(self._steps[-1]), jitter
        )

    def _compute_residuals(self, unknowns: Floats, row_count: int) -> Floats:
        residuals = (
            self._replay_points(unknowns, self._steps[:row_count]) - self._observed_points[:row_count]
        ) / self._tolerance[:row_count]
        residuals[np.isinf(self._tolerance[:row_count])] = 0
        return np.where(np.isnan(residuals), np.inf, residuals).ravel()

    def iter_initial_lrs(self) -> Iterator[float]:
        """Yield initial learning rates: a linear estimate, the stability limit, and the best round value."""
        row = self._trial.observed.first_moved_row
        steps, displacement = self._steps[row : row + 1], self._observed_points[row] - self.initial_start
        if not self._is_smooth:  # the steps are discontinuous in the learning rate, so there is no derivative
            yield from _iter_round_lrs(*TYPICAL_LR_RANGE)
        if not (self._is_smooth and steps[0] and displacement.any()):
            return
        if lower_lr := self._trial.hypothesis.estimate_lr(displacement, self.initial_start, int(steps[0])):
            yield lower_lr
        low, high = LR_SEARCH_RANGE
        while steps[0] > 1 and high > low * (1 + 0.1 / steps[0]):
            lr = (low * high) ** 0.5
            replay_displacement = (
                self._replay_points(np.append(lr, self.initial_start), steps)[0] - self.initial_start
            )
            is_too_small = compute_norm(replay_displacement) < 2 * compute_norm(displacement)
            low, high = (lr, high) if is_too_small else (low, lr)
        if LR_SEARCH_RANGE[0] < low and high < LR_SEARCH_RANGE[1]:
            yield low
            row_count = min(row + 2, len(self._observed_points))
            residual_norms = {
                lr: compute_norm(self._compute_residuals(np.append(lr, self.initial_start), row_count))
                for lr in _iter_round_lrs(low / 20, low)
            }
            yield min(residual_norms, key=residual_norms.__getitem__)

    def extend_match(self, unknowns: Floats) -> Match:
        """Refit `unknowns` to match increasingly many rows, and return the result.

        The first rows are nearly linear in the unknowns, and their solution initializes the fit of the rest.
        """
        self._tolerance, total_count = self._rounding_tolerance, len(self._observed_points)
        matched_count, is_round = self._count_matched_rows(unknowns, 0), False
        for _ in range(MAX_REFITS):
            if matched_count == total_count:
                break
            if self._can_widen_tolerance(matched_count):
                self._widen_tolerance(unknowns, min(4 * matched_count + 2, total_count))
                if (extended_count := self._count_matched_rows(unknowns, matched_count)) > matched_count:
                    matched_count = extended_count
                    continue
            refit = self._refit_unknowns(unknowns, matched_count, is_round)
            if refit is None:
                break
            row_count, solution = refit
            if solution[0] != unknowns[0] or not is_round:
                is_round = row_count > MIN_MATCHED_ROWS
                solution = self._round_unknowns(solution, row_count) if is_round else solution
            unknowns, matched_count = solution, self._count_matched_rows(solution, row_count)
        if matched_count == total_count:
            unknowns = unknowns if is_round else self._round_unknowns(unknowns, total_count)
            matched_count += self._count_overflowed_rows(unknowns)
        approximate_rows = np.flatnonzero(
            np.any(self._tolerance > LOOSE_TOLERANCE_RATIO * self._rounding_tolerance, axis=1)
        )
        return Match(
            self._trial,
            matched_count,
            float(unknowns[0]),
            unknowns[1:],
            int(approximate_rows[0]) if len(approximate_rows) else None,
        )

    def _refit_unknowns(
        self, unknowns: Floats, matched_count: int, keeps_lr: bool
    ) -> tuple[int, Floats] | None:
        """Return (row count, unknowns) that match twice `matched_count` rows or else one more, or None."""
        doubled_count = min(max(2 * matched_count, 2), len(self._observed_points))
        attempts = [(doubled_count, _exclude_lr(self._free_mask))] if keeps_lr and self._free_mask[0] else []
        attempts += [(count, self._free_mask) for count in dict.fromkeys((doubled_count, matched_count + 1))]
        for row_count, free_mask in attempts:
            if (solution := self._solve_gauss_newton(unknowns, free_mask, row_count)) is not None:
                return row_count, solution
        return None

    def _count_matched_rows(self, unknowns: Floats, checked_count: int, max_rows: int = 0) -> int:
        """Return the index of the first mismatched row, or the row count if all match.

        Most hypotheses fail early, so the replay length grows geometrically.
        """
        max_rows = max_rows or len(self._observed_points)
        while checked_count < max_rows:
            checked_count = min(max(8 * checked_count, MIN_MATCHED_ROWS), max_rows)
            residuals = self._compute_residuals(unknowns, checked_count)
            if len(mismatch_indices := np.flatnonzero(np.abs(residuals) > MAX_RESIDUAL)):
                return int(mismatch_indices[0] // self._observed_points.shape[1])
        return checked_count

    def _count_overflowed_rows(self, unknowns: Floats) -> int:
        """Return the number of trailing overflowed rows if the replay also overflows by then, else 0."""
        steps = self._steps[len(self._observed_points) :]
        is_bounded = len(steps) and np.all(
            np.abs(self._replay_points(unknowns, steps[:1]))
            < OVERFLOW_BOUND_FACTOR * self._trial.observed.parameter_scale
        )
        return 0 if is_bounded else len(steps)

    def _can_widen_tolerance(self, matched_count: int) -> bool:
        """Return whether the tolerance may be widened for chaos after `matched_count` rows.

        A hypothesis with free unknowns could otherwise become chaotic and match anything.
        """
        trial = self._trial
        is_fully_specified = (
            trial.lr and not trial.hypothesis.bug and not (self._free_mask[1] and self._steps[0])
        )
        return self._is_smooth and (
            bool(is_fully_specified) or matched_count >= MIN_MATCHED_ROWS - (trial.hypothesis.bug is None)
        )

    def _widen_tolerance(self, unknowns: Floats, row_count: int) -> None:
        """Widen the tolerance of the first `row_count` rows by the deviation of a perturbed replay.

        Some runs amplify rounding error, as Adam does near a minimum.
        """
        observed, steps = self._trial.observed, self._steps[:row_count]
        step_scale = observed.compute_step_scale(self._steps[: len(self._observed_points)])[:row_count]
        observed_points = self._observed_points[:row_count]
        jitter = observed.precision * np.array([np.ones_like(step_scale[0]), step_scale[0]])
        perturbed_unknowns = np.r_[unknowns[0] * (1 + observed.precision), unknowns[1:]]
        deviations = np.abs(
            self._replay_points(perturbed_unknowns, steps, jitter) - self._replay_points(unknowns, steps)
        )
        self._tolerance = self._rounding_tolerance.copy()
        extra_tolerance = CHAOS_MARGIN * np.maximum.accumulate(np.nan_to_num(deviations, posinf=0))
        # Chaotic deviations stay within the range of the observed steps.
        observed_range = np.maximum(
            np.maximum.accumulate(observed_points) - np.minimum.accumulate(observed_points), step_scale
        )
        self._tolerance[:row_count] += np.minimum(extra_tolerance, 2 * observed_range)

    def _round_unknowns(self, unknowns: Floats, row_count: int) -> Floats:
        """Return the roundest values near `unknowns` that still match `row_count` rows.

        People type round numbers, and the exact value keeps a replay matching the longest.
        """
        lrs = (
            [round_significant(unknowns[0], digits) for digits in (1, 2, 3, 4)] if self._free_mask[0] else []
        )
        starts = [self.initial_start, unknowns[1:].round(1) + 0.0] if self._free_mask[1] else []
        for lr in dict.fromkeys([*lrs, unknowns[0]]):
            for start in starts:
                if self._count_matched_rows(np.append(lr, start), 0, row_count) == row_count:
                    return np.append(lr, start)
            solution = self._solve_gauss_newton(
                np.r_[lr, unknowns[1:]], _exclude_lr(self._free_mask), row_count
            )
            if solution is not None:
                return solution
        return unknowns

    def _solve_gauss_newton(self, unknowns: Floats, free_mask: np.ndarray, row_count: int) -> Floats | None:
        """Return unknowns that match the first `row_count` rows, found by Gauss-Newton, or None."""
        if row_count * self._observed_points.shape[1] * free_mask.sum() > MAX_JACOBIAN_SIZE:
            free_mask = _keep_only_lr(free_mask)
        residuals = self._compute_residuals(unknowns, row_count)
        for _ in range(MAX_ITERATIONS):
            if _compute_max_residual(residuals) <= MAX_RESIDUAL:
                return unknowns
            can_vary_start = self._can_start_reduce_residuals(unknowns, free_mask, residuals, row_count)
            active_mask = free_mask if can_vary_start else _keep_only_lr(free_mask)
            if not active_mask.any():
                return None
            update = self._compute_update(unknowns, active_mask, residuals, row_count)
            if update is None:
                return None
            for _ in range(MAX_BACKTRACKS):
                trial_residuals = self._compute_residuals(unknowns + update, row_count)
                if (
                    compute_norm(trial_residuals) < compute_norm(residuals)
                    or _compute_max_residual(trial_residuals) <= MAX_RESIDUAL
                ):
                    break
                update = update / 4
            else:
                return None
            unknowns, residuals = unknowns + update, trial_residuals
        return None

    def _can_start_reduce_residuals(
        self, unknowns: Floats, free_mask: np.ndarray, residuals: Floats, row_count: int
    ) -> bool:
        """Return whether varying the start could explain `residuals`.

        A printed start can vary only within its rounding. This one replay avoids one per parameter.
        """
        if self._steps[0] or not free_mask[1:].any():
            return True
        # Mixed signs and magnitudes.
        perturbation = self._tolerance[0] * np.cos(np.arange(len(free_mask) - 1))
        residual_change = (
            self._compute_residuals(unknowns + np.append(0, perturbation), row_count) - residuals
        )
        return not compute_norm(residuals) > ROUNDING_MARGIN * max(
            compute_norm(residual_change), len(residuals) ** 0.5
        )

    def _compute_update(
        self, unknowns: Floats, free_mask: np.ndarray, residuals: Floats, row_count: int
    ) -> Floats | None:
        """Return the best update of `unknowns` for the linearized residuals, or None if it would not help."""
        early_points = self._observed_points[: self._trial.observed.first_moved_row + 1]
        magnitudes = (
            np.minimum(np.abs(early_points).max(axis=0), self._trial.observed.parameter_scale)
            + self._tolerance[0]
        )
        epsilons = FINITE_DIFFERENCE_STEP * np.append(unknowns[0], np.abs(unknowns[1:]) + magnitudes)
        jacobian = np.array(
            [
                self._compute_residuals(unknowns + perturbation, row_count) - residuals
                for perturbation in np.diag(epsilons)[free_mask]
            ]
        ).T
        if not np.isfinite(jacobian).all():
            return None
        scales = np.abs(jacobian).max(axis=0) + np.finfo(float).tiny
        jacobian /= scales
        coefficients = np.linalg.lstsq(jacobian, -residuals, rcond=None)[0]
        remaining_residuals = residuals + jacobian @ coefficients
        is_feasible = False
        if (
            compute_norm(remaining_residuals) <= len(remaining_residuals) ** 0.5
            and (minimax_coefficients := _solve_minimax(jacobian, residuals)) is not None
        ):
            coefficients, is_feasible = minimax_coefficients, True
        update = np.zeros(len(unknowns))
        update[free_mask] = coefficients / scales * epsilons[free_mask]
        relative_lr_change = update[0] / unknowns[0]
        is_linear = not free_mask[0] and self._steps[0] == 0  # the start can vary only within its rounding
        is_stalled = (
            compute_norm(remaining_residuals) > STALL_RESIDUAL_RATIO * compute_norm(residuals)
            and abs(relative_lr_change) < STALL_LR_CHANGE
        )
        if not np.isfinite(update).all() or (not is_feasible and (is_linear or is_stalled)):
            return None
        # Keep the learning rate positive.
        return update * min(1, 0.9 / -relative_lr_change) if relative_lr_change < 0 else update


def _solve_minimax(jacobian: Floats, residuals: Floats) -> Floats | None:
    """Return coefficients for `jacobian` that bring every residual within tolerance, or None.

    Uses Lawson's reweighted least squares. The weighted mean square is a lower bound on the largest squared
    residual, so there is no solution once it exceeds 1.
    """
    weights = np.full(len(residuals), 1 / len(residuals))
    for _ in range(MAX_REWEIGHTINGS):
        sqrt_weights = np.sqrt(weights)
        coefficients: Floats = np.linalg.lstsq(
            jacobian * sqrt_weights[:, None], -residuals * sqrt_weights, rcond=None
        )[0]
        remaining_residuals = np.abs(residuals + jacobian @ coefficients)
        if remaining_residuals.max() <= (1 + MAX_RESIDUAL) / 2:
            return coefficients
        if not weights @ remaining_residuals**2 <= 1:
            return None
        weights *= remaining_residuals + np.finfo(float).tiny  # some residuals may be exactly zero
        weights /= weights.sum()
    return coefficients


def _iter_round_lrs(min_lr: float, max_lr: float) -> Iterator[float]:
    """Yield round learning rates in [`min_lr`, `max_lr`], roundest first, and halves for a halved loss."""
    powers = range(int(np.log10(max_lr)), int(np.log10(min_lr)) - 2, -1)
    lrs = (
        float(f"{digit}e{power}")
        for digit in (1, 5, 2, 3, 4, 6, 7, 8, 9, 2.5, 1.5, 3.5, 4.5)
        for power in powers
    )
    return (lr for lr in lrs if min_lr <= lr <= max_lr)


def _keep_only_lr(free_mask: np.ndarray) -> np.ndarray:
    return np.append(free_mask[0], np.zeros_like(free_mask[1:]))


def _exclude_lr(free_mask: np.ndarray) -> np.ndarray:
    return np.append(False, free_mask[1:])


def _compute_max_residual(residuals: Floats) -> float:
    return float(np.abs(residuals).max())
