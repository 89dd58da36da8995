"""Trial runs with modified options, within a cost budget."""

from typing import NamedTuple

from gdviz.analysis.diagnostics.diagnose import has_converged
from gdviz.analysis.diagnostics.forecast import estimate_cost
from gdviz.experiment.experiment import Options, omit_keys
from gdviz.experiment.options import OPTIONS, PER_RUN_OPTION_NAMES, RUN_SETTINGS, SETTINGS
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import Supervised
from gdviz.objectives.capabilities import KnownMinima
from gdviz.training.trainer import Trainer
from gdviz.utils.budgets import BACKGROUND_BUDGET, RUN_BUDGET, TRIAL_BUDGET
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO

MIN_TRIAL_PASSES = 300  # passes over the rows; a lower bound on a trial's budget
BUDGETED_TRIAL_COUNT = 4  # total budget, in multiples of one trial's budget


class FixTrial(NamedTuple):
    """The result of training with a candidate fix."""

    keywords: Options  # with an automatic `lr` resolved
    run: Trainer
    changes: Options  # every option whose effective value differs from the original run's

    @property
    def loss(self) -> float:
        """The final training loss."""
        return float(self.run.objective.compute_loss(self.run.get_points(-1)))


class FixTrialRunner:
    """A runner of fix trials for one run, which tracks their shared cost budget."""

    def __init__(self, run: Trainer, setup: Setup, run_index: int) -> None:
        self._run, self._setup, self._latest_setup, self._run_index = run, setup, setup, run_index
        self.explicit_options = setup.experiment.get_explicit_options(run_index)
        planned_steps = run.steps if run.config.until_converged else run.config.steps
        # `RUN_BUDGET` covers a default run of a widened network.
        min_budget = 3 * TRIAL_BUDGET if isinstance(run.objective, KnownMinima) else RUN_BUDGET
        self._trial_budget = max(
            estimate_cost(run, planned_steps), min_budget, MIN_TRIAL_PASSES * run.objective.evaluation_cost
        )
        self._remaining_budget = BUDGETED_TRIAL_COUNT * self._trial_budget

    def extend_budget(self) -> None:
        """Raise the budgets for a fallback to about a second: 1,500 L-BFGS steps on 4,600 × 57 data."""
        self._trial_budget = max(self._trial_budget, BACKGROUND_BUDGET // 2)
        self._remaining_budget = max(self._remaining_budget, self._trial_budget)

    def get_effective_changes(self, keywords: Options) -> Options:
        """Return the `keywords` that change the run, plus None for options that become inapplicable."""
        experiment, run_index = self._setup.experiment, self._run_index
        changes = {name: value for name, value in keywords.items() if self._is_change(name, value)}
        try:
            updated_experiment = experiment.with_options(omit_keys(changes, RUN_SETTINGS), run_index)
        except InputError:  # a candidate that exceeds a limit is a no-op
            return {}
        inapplicable_names = {
            name
            for name in PER_RUN_OPTION_NAMES & {*changes, *self.explicit_options}
            if not updated_experiment.is_applicable(name, run_index)
        }
        changes = omit_keys(changes, inapplicable_names) | dict.fromkeys(
            sorted(inapplicable_names & self.explicit_options.keys())
        )
        return experiment.pin_optimizer(changes, run_index)

    def _is_change(self, name: str, value: object) -> bool:
        if value is None:
            return name in self.explicit_options
        return bool(value != self._setup.experiment.get_value(name, self._run_index))

    def build_setup(self, keywords: Options) -> Setup:
        """Build the setup for `keywords`, reusing the objective and its cached minima if possible."""
        experiment = self._setup.experiment.with_options(keywords, self._run_index)
        self._latest_setup = Setup.from_experiment(
            experiment, self._latest_setup if "scale" in keywords else self._setup
        )
        return self._latest_setup

    def _create_trainer(self, keywords: Options) -> Trainer:
        setup = self.build_setup(keywords)
        return Trainer(setup.objective, setup.build_config(self._run_index))

    def run_trial(self, keywords: Options) -> FixTrial | None:
        """Train with `keywords`; return None if they are invalid, exceed the budget or overflow."""
        budget = min(self._trial_budget, self._remaining_budget)
        if budget <= 0:
            return None
        try:
            run = self._create_trainer(keywords)
        except InputError:
            return None
        if not run.config.until_converged and estimate_cost(run, run.config.steps) > budget:
            return None
        while run.stop_reason is None and estimate_cost(run, run.steps) <= budget:
            run.run_chunk()
        self._remaining_budget -= estimate_cost(run, run.steps)
        # The stopping rule takes three times the steps of convergence, and these optimizers stay converged.
        stays_converged = run.config.optimizer.is_proportional or run.config.optimizer.has_line_search
        if run.stop_reason is None and not (stays_converged and has_converged(run)):
            return None
        if run.stop_reason in ("overflowed", "undefined"):
            return None
        keywords = self._resolve_auto_values(keywords, run)
        return FixTrial(keywords, run, self._list_changes(keywords, run))

    def _list_changes(self, keywords: Options, trial_run: Trainer) -> Options:
        """Return `keywords`, followed by the defaults and automatic values that change as a result."""
        run, run_index, old_experiment = self._run, self._run_index, self._setup.experiment
        new_experiment = old_experiment.with_options(keywords, run_index)
        changes = {
            name: new_experiment.get_value(name, run_index)
            for name in omit_keys(OPTIONS | SETTINGS, ("lr", "epochs", "scale"))
            if old_experiment.is_applicable(name, run_index)
            and new_experiment.is_applicable(name, run_index)
            and old_experiment.get_value(name, run_index) != new_experiment.get_value(name, run_index)
        }
        if _get_scale(trial_run) != _get_scale(run):
            changes["scale"] = _get_scale(trial_run)
        if new_experiment.is_applicable("lr", run_index) and trial_run.config.lr != run.config.lr:
            changes["lr"] = trial_run.config.lr
        if _get_epochs(trial_run) != _get_epochs(run):
            changes["epochs"] = _get_epochs(trial_run)
        is_optimizer_unchanged = trial_run.config.optimizer == run.config.optimizer
        return omit_keys(keywords, ["optimizer"] * is_optimizer_unchanged) | omit_keys(changes, keywords)

    def _resolve_auto_values(self, keywords: Options, run: Trainer) -> Options:
        """Return `keywords` with an automatic `lr` resolved, plus `epochs` if both were tuned jointly."""
        if keywords.get("lr") != AUTO:
            return keywords
        keywords = self._setup.experiment.pin_optimizer({**keywords, "lr": run.config.lr}, self._run_index)
        if self._create_trainer(keywords).config.steps == run.config.steps:
            return keywords
        return {**keywords, "epochs": run.config.steps // run.batches.steps_per_epoch}


def _get_scale(run: Trainer) -> str | None:
    return run.objective.scale if isinstance(run.objective, Supervised) else None


def _get_epochs(run: Trainer) -> int | str:
    return AUTO if run.config.until_converged else run.config.steps // run.batches.steps_per_epoch
