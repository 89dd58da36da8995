"""Construction of the dataset, objective and training configurations of an experiment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdviz.analysis.tuning.defaults import (
    with_auto_lr,
    with_auto_lr_and_steps,
    with_auto_steps,
)
from gdviz.analysis.tuning.formula_defaults import build_formula_objective
from gdviz.data.dataset import Dataset
from gdviz.experiment.datasets import load_dataset, make_data_key
from gdviz.experiment.experiment import Experiment
from gdviz.experiment.objective_factory import build_supervised_objective
from gdviz.experiment.options import MAX_HESSIAN_SIZE, MAX_STEPS
from gdviz.jit.prng import INIT_STREAM, generate_normals
from gdviz.models.common.capabilities import Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.custom import CustomObjective
from gdviz.objectives.formula.objective import LANDSCAPES, FormulaObjective, build_landscape_objective
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.batches import Batches
from gdviz.training.bugs.registry import BUGS
from gdviz.training.config import TrainingConfig
from gdviz.training.external.trajectory import with_external_path
from gdviz.training.trainer import Trainer
from gdviz.utils.budgets import MAX_RUN_COST
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count, format_number
from gdviz.utils.option_types import AUTO, Number

MIN_BUGGY_STEPS = 200  # enough to show the effect of an injected bug
MAX_LISTED_ITEMS = 4  # parameter names or values in an error message


@dataclass(frozen=True, eq=False)
class Setup:
    """An experiment with its loaded dataset and objective."""

    experiment: Experiment
    dataset: Dataset | None
    objective: BaseObjective

    @classmethod
    def from_experiment(cls, experiment: Experiment, previous_setup: Setup | None = None) -> Setup:
        """Build the setup of `experiment`, reusing any unchanged parts of `previous_setup`."""
        if previous_setup and previous_setup.experiment.objective is not experiment.objective:
            previous_setup = None
        if experiment.objective is not None:
            objective = previous_setup.objective if previous_setup else CustomObjective(experiment.objective)
            return cls(experiment, None, objective)
        if previous_setup and make_data_key(previous_setup.experiment) == make_data_key(experiment):
            if _make_objective_key(previous_setup.experiment) == _make_objective_key(experiment):
                return replace(previous_setup, experiment=experiment)
            dataset = previous_setup.dataset
        else:
            dataset = load_dataset(experiment)
        if dataset is None:
            return cls(experiment, None, _build_formula_objective(experiment))
        return cls(experiment, dataset, build_supervised_objective(experiment, dataset))

    def build_config(self, run_index: int) -> TrainingConfig:
        """Return the training configuration of run `run_index`, with every `auto` resolved."""
        experiment, objective = self.experiment, self.objective

        def get_value(name: str) -> Any:
            return experiment.get_value(name, run_index)

        def get_setting_values(settings: tuple[Number, ...]) -> tuple[float, ...]:
            return tuple(
                math.nan if get_value(setting.name) == AUTO else float(get_value(setting.name))
                for setting in settings
            )

        optimizer, schedule = OPTIMIZERS[get_value("optimizer")], SCHEDULES[get_value("schedule")]
        # A line search sets its own step size, and the unit Newton step minimizes the local quadratic model.
        is_unit_step = optimizer.has_line_search or (optimizer.needs_hessian and get_value("lr") == AUTO)
        lr = 1.0 if is_unit_step else get_value("lr")
        config = TrainingConfig(
            start=self._resolve_start(get_value("start"), get_value("seed")),
            optimizer=optimizer,
            settings=get_setting_values(optimizer.settings),
            lr=math.nan if lr == AUTO else lr,
            schedule=schedule,
            schedule_settings=get_setting_values(schedule.settings),
            batch_size={"batch": None, "minibatch": get_value("batch_size"), "sgd": 1}[get_value("method")],
            order=get_value("order"),
            noise=0.0 if experiment.has_data else get_value("noise"),
            seed=get_value("seed"),
            steps=0,
            until_converged=False,
            tolerance=get_value("tolerance"),
            clip=get_value("clip"),
        )
        if get_value("path"):
            config = with_external_path(
                get_value("path"), objective, replace(config, lr=1.0 if lr == AUTO else lr)
            )
            return replace(config, start=self._resolve_start(config.start, config.seed))
        _check_optimizer_compatibility(objective, config)
        if bug := BUGS.get(get_value("mistake")):
            config = replace(config, bug=bug.inject(objective, config, get_value("variant")))
        if get_value("epochs") == AUTO:
            config = (with_auto_lr_and_steps if lr == AUTO else with_auto_steps)(objective, config)
            if config.bug and config.until_converged:
                return _limit_to_reference_steps(objective, config)
            return config
        config = replace(
            config, steps=_convert_epochs_to_steps(get_value("epochs"), Batches(objective, config), objective)
        )
        return with_auto_lr(objective, config) if lr == AUTO else config

    def _resolve_start(self, explicit_start: Any, seed: int) -> tuple[float, ...]:
        objective = self.objective
        if explicit_start == "random":
            explicit_start = (
                None
                if isinstance(objective, Layered)
                else generate_normals(objective.parameter_count, seed, INIT_STREAM).tolist()
            )
        if explicit_start and len(explicit_start) != objective.parameter_count:
            count_text = format_count(objective.parameter_count, "number")
            expected_text = f"{count_text}, one for each parameter ({_join_items(objective.parameter_names)})"
            raise InputError(f"start must be {expected_text}, got {len(explicit_start):,}.", "start")
        starts = np.array([explicit_start]) if explicit_start else objective.get_default_starts(seed)
        for start in map(tuple, starts.tolist()):
            with np.errstate(all="ignore"):
                if np.isfinite(objective.subsampled.compute_loss(objective.get_initial_point(start, seed))):
                    return start
        start_text = _join_items([format_number(value) for value in starts[0][: MAX_LISTED_ITEMS + 1]])
        raise InputError(
            f"The loss is not a finite number at the start ({start_text}); choose another.", "start"
        )


def _join_items(items: Sequence[str]) -> str:
    return ", ".join(items[:MAX_LISTED_ITEMS]) + ", …" * (len(items) > MAX_LISTED_ITEMS)


def _limit_to_reference_steps(objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Cap the steps of `config`, which may never converge with its bug, at twice the bug-free run's.

    The cap is at least `MIN_BUGGY_STEPS`.
    """
    reference_run = Trainer(objective, replace(config, bug=None)).run_to_end()
    return replace(config, steps=min(config.steps, max(2 * reference_run.steps, MIN_BUGGY_STEPS)))


def _check_optimizer_compatibility(objective: BaseObjective, config: TrainingConfig) -> None:
    optimizer, batches = config.optimizer, Batches(objective, config)
    reason, option = None, "optimizer"
    if optimizer.has_line_search and batches.is_noisy:
        reason = "needs a deterministic loss for its line search. Use the full batch, without noise"
        option = "noise" if config.noise else "method"
    elif optimizer.has_line_search and config.schedule.name != "constant":
        reason = f"sets its own step size, so schedule must be constant, got {config.schedule.name}"
        option = "schedule"
    elif optimizer.needs_hessian and objective.parameter_count > MAX_HESSIAN_SIZE:
        reason = (
            f"supports at most {MAX_HESSIAN_SIZE:,} parameters, got {objective.parameter_count:,}. Try L-BFGS"
        )
    elif optimizer.needs_hessian and not batches.is_full and batches.size == 1:
        reason, option = (
            "needs more than one row in a step: the Hessian of a single row is singular",
            "method",
        )
    elif optimizer.needs_hessian and isinstance(objective, Supervised) and objective.loss_spec.degree == 1:
        reason = "needs curvature, and the absolute error has none. Try the Huber loss"
    if reason:
        raise InputError(f"{optimizer.label} {reason}.", option)


def _convert_epochs_to_steps(epochs: int, batches: Batches, objective: BaseObjective) -> int:
    max_epochs = min(MAX_STEPS, MAX_RUN_COST // batches.cost) // batches.steps_per_epoch
    if epochs > max_epochs and not isinstance(objective, Supervised):  # without data, an epoch is one step
        raise InputError(
            f"{epochs:,} steps are too many: this run can take at most {max_epochs:,}.", "epochs"
        )
    if epochs > max_epochs:
        request_text = (
            f"{format_count(epochs, 'epoch')} make {format_count(epochs * batches.steps_per_epoch, 'step')}"
        )
        limit_text = f"this run can take at most {format_count(max_epochs, 'epoch')}"
        raise InputError(f"{request_text}, which is too many: {limit_text}.", "epochs")
    return epochs * batches.steps_per_epoch


def _make_objective_key(experiment: Experiment) -> dict[str, Any]:
    return {
        **experiment.shared_options,
        "start": "formula" in experiment.shared_options and _has_2d_start(experiment),
    }


def _has_2d_start(experiment: Experiment) -> bool:
    """Return whether any start has two coordinates, which makes even a one-variable formula a surface."""
    starts = (experiment.get_value("start", run_index) for run_index in range(len(experiment.run_configs)))
    return any(isinstance(start, tuple) and len(start) == 2 for start in starts)


def _build_formula_objective(experiment: Experiment) -> FormulaObjective:
    if "formula" in experiment.shared_options:
        return build_formula_objective(experiment.shared_options["formula"], _has_2d_start(experiment))
    spec = LANDSCAPES[experiment.shared_options["landscape"]]
    settings = {setting.name: f"({experiment.get_value(setting.name)!r})" for setting in spec.settings}
    return build_landscape_objective(spec, spec.formula.format(**settings))
