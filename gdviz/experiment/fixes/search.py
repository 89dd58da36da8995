"""The search for one-click fixes, which verifies the candidates of `rules.FIX_RULES` by trial runs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gdviz.analysis.diagnostics.convergence import LOSS_TOLERANCE
from gdviz.analysis.diagnostics.diagnose import diagnose_run, has_converged
from gdviz.analysis.diagnostics.diagnosis import FINISHED_STATUSES, Cause, Diagnosis, Status
from gdviz.analysis.diagnostics.overfitting import IMPROVEMENT_RATIO, can_fit_noise, has_generalization_gap
from gdviz.analysis.tuning.validation import (
    CrossValidated,
    ValidationCurve,
    count_folds,
    cross_validate_minimum,
    cross_validate_run,
)
from gdviz.experiment.experiment import Options, omit_keys
from gdviz.experiment.fixes.conditions import FixContext
from gdviz.experiment.fixes.labels import format_fix_label
from gdviz.experiment.fixes.proposals import MAX_FULL_SEARCH_PARAMETERS
from gdviz.experiment.fixes.rules import FixCandidate, TrialMode, propose_fixes
from gdviz.experiment.fixes.trials import BUDGETED_TRIAL_COUNT, FixTrial, FixTrialRunner
from gdviz.experiment.setup import Setup
from gdviz.models.mlp.capabilities import Layered
from gdviz.training.trainer import Trainer
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_number, round_significant

MAX_STANDALONE_TRIALS = 3  # later candidates are tried only in combination with earlier ones
# These causes are fixed once the run descends in its initial basin.
WRONG_BASIN_CAUSES = (Cause.WORSE_BASIN, Cause.INDEFINITE_HESSIAN)
CONVERGENCE_PREFIX = "To make it converge"
IMPROVEMENT_PREFIX = "This improves it, but does not make it converge"
EARLY_STOPPING_PREFIX = "To train it until early stopping"
BUG_PREFIX = "For correct steps"


@dataclass(frozen=True)
class Fix:
    """A change of options offered to the user, with its description."""

    keywords: Options
    label: str  # button text
    prefix: str  # start of `advice`; states what the fix achieves

    @classmethod
    def from_trial(cls, run: Trainer, trial: FixTrial, prefix: str) -> Fix:
        """Create a fix for `run` from the keywords and changes of `trial`."""
        return cls(trial.keywords, format_fix_label(run, trial.run, trial.changes), prefix)

    @property
    def is_convergent(self) -> bool:
        """Whether the fix is described simply as making the run converge."""
        return self.prefix == CONVERGENCE_PREFIX

    @property
    def advice(self) -> str:
        """A sentence that joins `prefix` and `label`."""
        return f"{self.prefix}: {self.label[0].lower()}{self.label[1:]}."


def find_fix(run: Trainer, diagnosis: Diagnosis, setup: Setup, run_index: int) -> Fix | None:
    """Return a fix for `run`, or None if it is still training, needs none or none is found.

    Parameters
    ----------
    run : Trainer
        The run to fix.
    diagnosis : Diagnosis
        Its diagnosis. `overfit` is ignored, because the result must not depend on the test rows.
    setup : Setup
        The setup that `run` was built from.
    run_index : int
        The index of `run` in the experiment.
    """
    if run.stop_reason is None or run.config.external_path:
        return None
    trial_runner = FixTrialRunner(run, setup, run_index)
    has_run_converged = diagnosis.status in FINISHED_STATUSES
    if run.config.bug:
        return _build_bug_fix(run, has_run_converged, trial_runner)
    context = FixContext(run, diagnosis, trial_runner.explicit_options)
    can_overfit = diagnosis.status not in (Status.DIVERGED, Status.NO_MINIMUM)
    if can_overfit and (fix := _find_overfitting_fix(context, trial_runner)):
        return fix
    if has_run_converged:
        return None
    return _FixSearch(run, diagnosis, trial_runner).find_best_fix(propose_fixes(context))


def _build_bug_fix(run: Trainer, has_run_converged: bool, trial_runner: FixTrialRunner) -> Fix:
    """Return the fix that removes the injected bug, regardless of the trial's outcome.

    Any remaining failure is reported by the next diagnosis.
    """
    keywords = {"mistake": None}
    trial = trial_runner.run_trial(keywords)
    if trial is None:
        return Fix(keywords, format_fix_label(run, run, keywords), BUG_PREFIX)
    restores_convergence = not has_run_converged and has_converged(trial.run)
    prefix = _get_success_prefix(trial.run) if restores_convergence else BUG_PREFIX
    return Fix(keywords, format_fix_label(run, trial.run, trial.changes), prefix)


def _get_success_prefix(run: Trainer) -> str:
    is_early_stopped = isinstance(run.objective, Layered) and diagnose_run(run).status == Status.EARLY_STOPPED
    return EARLY_STOPPING_PREFIX if is_early_stopped else CONVERGENCE_PREFIX


def _find_overfitting_fix(context: FixContext, trial_runner: FixTrialRunner) -> Fix | None:
    """Return a fix that lowers the cross-validation loss of `context.run`, or None.

    A test set only enables the search; the decision uses cross-validation on the training rows.
    """
    run, objective = context.run, context.run.objective
    if not (
        isinstance(objective, CrossValidated)
        and len(objective.test)
        and run.steps
        and can_fit_noise(objective)
    ):
        return None
    fold_count = count_folds(run)
    curve = cross_validate_run(run, fold_count)
    if curve is None:
        return None
    loss = float(curve.losses[-1])
    if not has_generalization_gap(objective, run.get_points(-1), loss, curve.score, curve.row_count):
        return None
    # An unconverged run gets more steps first, unless further steps raise the validation loss.
    if context.diagnosis.status not in FINISHED_STATUSES and curve.losses.min() >= IMPROVEMENT_RATIO * loss:
        return None
    ranked_changes = _rank_overfitting_fixes(context, curve, trial_runner)
    for trial in filter(None, map(trial_runner.run_trial, ranked_changes[:BUDGETED_TRIAL_COUNT])):
        trial_curve = cross_validate_run(trial.run, fold_count) if trial.run.stop_reason else None
        if trial_curve and (trial_loss := float(trial_curve.losses[-1])) < IMPROVEMENT_RATIO * loss:
            change_text = f"from {format_number(loss, 3)} to {format_number(trial_loss, 3)}"
            return Fix.from_trial(run, trial, f"To lower the cross-validation loss {change_text}")
    return None


def _rank_overfitting_fixes(
    context: FixContext, curve: ValidationCurve, trial_runner: FixTrialRunner
) -> list[Options]:
    """Return the changes expected to improve on `curve`, lowest validation loss first, then the fallbacks."""
    run = context.run
    fold_count = count_folds(run) if run.objective.parameter_count <= MAX_FULL_SEARCH_PARAMETERS else 1
    scored_changes, fallbacks = [], []
    for keywords, mode in propose_fixes(context._replace(validation_curve=curve)):
        if mode is TrialMode.FALLBACK:
            fallbacks.append(keywords)
        elif "epochs" in keywords:
            scored_changes.append((float(curve.losses.min()), keywords))
        else:
            with suppress(InputError):
                objective = trial_runner.build_setup(keywords).objective
                scored_changes.append((cross_validate_minimum(objective, fold_count), keywords))
    # Losses equal to two significant digits tie; the lower degree or the weaker penalty then comes first.
    scored_changes.sort(key=lambda scored_change: round_significant(scored_change[0], 2))
    max_loss = IMPROVEMENT_RATIO * curve.losses[-1]
    return [keywords for loss, keywords in scored_changes if loss < max_loss] + fallbacks


class _FixSearch:
    """A search for options that make a run converge, falling back to the best partial improvement."""

    def __init__(self, run: Trainer, diagnosis: Diagnosis, trial_runner: FixTrialRunner) -> None:
        self._run, self._diagnosis, self._trial_runner = run, diagnosis, trial_runner
        initial_loss, self._final_loss = run.objective.compute_loss(run.get_points([0, -1])).tolist()
        is_wrong_basin = diagnosis.cause in WRONG_BASIN_CAUSES
        self._loss_threshold = min(
            initial_loss,
            self._final_loss if is_wrong_basin else _compute_improvement_threshold(run, self._final_loss),
        )
        self._best_improvement: Fix | None = None

    def find_best_fix(self, candidates: Iterator[FixCandidate]) -> Fix | None:
        """Return the first of `candidates` that converges, else the best improvement, else None."""
        for keywords in self._iter_option_changes(candidates):
            if fix := self._try_changes(keywords):
                return self._prune_changes(keywords, fix)
        return self._best_improvement

    def _iter_option_changes(self, candidates: Iterator[FixCandidate]) -> Iterator[Options]:
        """Yield the changes to try, smallest first: early `candidates` alone, and each cumulatively."""
        tried_changes: list[Options] = [{}]
        accumulated_options: dict[str, Any] = {}
        for keywords, mode in candidates:
            is_fallback = mode is TrialMode.FALLBACK
            if is_fallback:
                if self._best_improvement and self._diagnosis.cause in WRONG_BASIN_CAUSES:
                    return
                self._trial_runner.extend_budget()
            combined_options = {**accumulated_options, **keywords}
            is_tried_alone = len(tried_changes) <= MAX_STANDALONE_TRIALS or is_fallback
            for options in (keywords, combined_options) if is_tried_alone else (combined_options,):
                changes = self._trial_runner.get_effective_changes(options)
                # A fallback has a larger budget, so its trial is worth repeating.
                if changes not in tried_changes or (changes and is_fallback):
                    tried_changes.append(changes)
                    yield changes
            if mode is not TrialMode.STANDALONE:
                accumulated_options = combined_options

    def _prune_changes(self, keywords: Options, fix: Fix) -> Fix:
        """Return `fix` without the redundant entries of the cumulative `keywords`.

        The first entry addresses the cause and the last achieved convergence, so both are kept.
        """
        names = [name for name, value in keywords.items() if value is not None]
        for name in names[bool(self._diagnosis.cause) : -1]:
            if name == "lr":
                continue
            pruned_keywords = omit_keys(keywords, {name})
            if pruned_fix := self._try_changes(self._trial_runner.get_effective_changes(pruned_keywords)):
                keywords, fix = pruned_keywords, pruned_fix
        return fix

    def _try_changes(self, changes: Options) -> Fix | None:
        """Return a fix if `changes` make the run converge without raising its final loss, else None."""
        trial = self._trial_runner.run_trial(changes)
        if trial is None:
            return None
        loss = trial.loss
        # Only a penalty gives separable classes a minimum, and it increases the loss.
        if loss > self._final_loss + LOSS_TOLERANCE * abs(self._final_loss) and "l2" not in changes:
            return None
        if has_converged(trial.run):
            return Fix.from_trial(self._run, trial, _get_success_prefix(trial.run))
        # A start closer to the minimum improves any run, so it counts only for a stalled one.
        status = self._diagnosis.status
        is_trivial = changes.get("start") and (self._best_improvement or status != Status.STALLED)
        # Without a minimum, more steps always lower the loss, which is not a fix.
        rejected_statuses = (Status.DIVERGED, status) if status == Status.NO_MINIMUM else (Status.DIVERGED,)
        if (
            loss < self._loss_threshold
            and not is_trivial
            and diagnose_run(trial.run).status not in rejected_statuses
        ):
            self._best_improvement = Fix.from_trial(self._run, trial, IMPROVEMENT_PREFIX)
            self._loss_threshold = _compute_improvement_threshold(trial.run, loss)
        return None


def _compute_improvement_threshold(run: Trainer, loss: float) -> float:
    """Return the loss that a trial must be below to count as an improvement on `loss`."""
    lowest_point = run.objective.lowest_point
    return loss / 2 + min(loss, lowest_point.loss if lowest_point else 0.0) / 2
