"""Comparison of runs on one objective: preset comparisons and per-run scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.experiment import Experiment, Options, RunConfig, omit_keys
from gdviz.experiment.options import MAX_HESSIAN_SIZE, MAX_RUNS, PER_RUN_OPTION_NAMES, RUN_SETTINGS
from gdviz.experiment.runs.run import Run
from gdviz.models.common.capabilities import Penalized, Supervised
from gdviz.objectives.capabilities import Predictor
from gdviz.optimizers import OPTIMIZERS
from gdviz.training.stability import compute_lr_limit
from gdviz.utils.arrays import compute_norm
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import round_down
from gdviz.utils.option_types import AUTO, MAX_MAGNITUDE

MIN_LR_SWEEP_STEPS = 100


def with_added_run(experiment: Experiment, options: Options) -> Experiment:
    """Return `experiment` with an added run that has `options` and the first unused color."""
    used_colors = {run_config.colour for run_config in experiment.run_configs}
    color = min(set(range(MAX_RUNS + 1)) - used_colors)
    return experiment.with_run_configs((*experiment.run_configs, RunConfig(options, colour=color)))


def _build_comparison(run: Run, variants: Sequence[Options], dropped_names: set[str]) -> Experiment:
    experiment = run.setup.experiment
    base_options = omit_keys(experiment.run_configs[run.run_index].options, {*dropped_names, "path"})
    pinned_variants = (experiment.pin_optimizer(variant, run.run_index) for variant in variants)
    run_configs = (
        RunConfig({**base_options, **variant}, colour=color) for color, variant in enumerate(pinned_variants)
    )
    return experiment.with_run_configs(tuple(run_configs))


def compare_batch_methods(run: Run) -> Experiment:
    """Return an experiment that compares full-batch, mini-batch and SGD variants of `run`."""
    batch_size = int(np.clip(run.batches.epoch_size // 4, 2, 16))
    methods: list[Options] = [
        {"method": "batch"},
        {"method": "minibatch", "batch_size": batch_size},
        {"method": "sgd"},
    ]
    return _build_comparison(
        run, methods, {"lr", "epochs", *([] if run.config.optimizer.is_per_coordinate else ["optimizer"])}
    )


def compare_optimizers(run: Run) -> Experiment:
    """Return an experiment that compares the main first-order optimizers on the objective of `run`."""
    names = ["plain", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
    if isinstance(run.objective, Penalized) and run.objective.l1:
        names.append("proximal")
    return _build_comparison(run, [{"optimizer": name, "lr": "auto"} for name in names], set(RUN_SETTINGS))


def compare_second_order_methods(run: Run) -> Experiment:
    """Return an experiment that compares line searches and Newton's method on the objective of `run`.

    All runs use the full batch without noise, as a line search requires.
    """
    objective, names = run.objective, ["plain", "line-search", "conjugate-gradient", "lbfgs"]
    if objective.is_smooth and objective.has_known_minima and objective.parameter_count <= MAX_HESSIAN_SIZE:
        names.append("newton")
    common_options = {"lr": AUTO, "schedule": "constant"} | (
        {"method": "batch"} if isinstance(objective, Supervised) else {}
    )
    comparison = _build_comparison(
        run, [{"optimizer": name, **common_options} for name in names], {*RUN_SETTINGS, "batch_size", "order"}
    )
    return comparison.with_options({"noise": None}) if run.config.noise else comparison


def compare_lrs(run: Run) -> Experiment:
    """Return a learning-rate sweep of `run`, from very slow to just past the stability limit, if any."""
    config, base_lr, dropped_names = run.config, run.config.lr, set[str]()
    # No learning rate: sweep gradient descent around that of the first step.
    if config.optimizer.has_line_search:
        config, dropped_names = replace(config, optimizer=OPTIMIZERS["plain"]), {"optimizer"}
        start, next_point = run.get_points([0, min(1, run.steps)])
        gradient_norm = compute_norm(run.objective.subsampled.compute_gradient(start))
        base_lr = compute_norm(next_point - start) / (gradient_norm or 1) or 1
    limit = None if run.batches.is_noisy else compute_lr_limit(run.objective, config)
    lrs = limit * np.array([0.02, 0.1, 0.4, 0.9, 1.1]) if limit else base_lr * np.array([0.1, 0.3, 1, 3, 10])
    epochs = run.setup.experiment.get_value("epochs", run.run_index)
    if epochs == AUTO:  # give all runs equal epochs; a diverged run stops too early to set the count
        epochs = max(
            round(run.steps / run.batches.steps_per_epoch), MIN_LR_SWEEP_STEPS if run.batches.is_full else 1
        )
    lrs = lrs.clip(1e-300, MAX_MAGNITUDE)
    return _build_comparison(run, [{"lr": round_down(lr, 2), "epochs": epochs} for lr in lrs], dropped_names)


COMPARISONS: dict[str, Callable[[Run], Experiment]] = {
    "Batch, mini-batch, SGD": compare_batch_methods,
    "The main optimizers": compare_optimizers,
    "Line searches and Newton": compare_second_order_methods,
    "Learning-rate sweep": compare_lrs,
}


def merge_runs(runs: Sequence[Run]) -> Experiment:
    """Return one experiment that contains the separately trained `runs`.

    Parameters
    ----------
    runs : sequence of Run
        At least one run. Starts, seeds and per-run options may differ.

    Raises
    ------
    InputError
        If the runs differ in their objective, data or split.
    """
    first_run = runs[0]
    for run in runs[1:]:
        if difference := _find_differing_option(first_run, run):
            raise InputError(f"Compared runs must share one objective, but their {difference} differs.")
    base_experiment = first_run.setup.experiment
    base_start = first_run.config.start, first_run.config.seed, base_experiment.shared_options.get("start")
    run_configs = []
    for color, run in enumerate(runs):
        options = {name: value for name, value in run.options.items() if name in PER_RUN_OPTION_NAMES}
        # An external `path` overrides `start`, so equal initial points do not imply equal options.
        if (run.config.start, run.config.seed, run.options.get("start")) != base_start:
            options |= {"start": run.config.start, "seed": run.config.seed}
        run_configs.append(RunConfig(options, colour=color))
    return base_experiment.with_run_configs(tuple(run_configs))


def _find_differing_option(first_run: Run, other_run: Run) -> str | None:
    first_experiment, other_experiment = first_run.setup.experiment, other_run.setup.experiment
    if first_experiment.objective is not other_experiment.objective:
        return "objective"
    shared_names = first_experiment.shared_options.keys() | other_experiment.shared_options.keys()
    for name in sorted(shared_names - {"start", "seed"} - COLUMN_OPTION_NAMES):
        if first_experiment.get_value(name) != other_experiment.get_value(name):
            return name
    first_objective, other_objective = first_run.objective, other_run.objective
    if isinstance(first_objective, Supervised) and isinstance(other_objective, Supervised):
        is_same = (
            np.array_equal(first_objective.train, other_objective.train)
            and np.array_equal(first_objective.test, other_objective.test)
            and first_objective.scale == other_objective.scale
        )
        return None if is_same else "data or its split"
    return None


@dataclass(frozen=True)
class RunScore:
    """A scoreboard row.

    `steps`, `epochs` and `rows` are counted to convergence; they are None if the run never stays near the
    best minimum.
    """

    status: str
    steps: int | None
    epochs: float | None
    rows: int | None
    seconds: float
    uses_moments: bool  # steps used the data's precomputed moments instead of visiting the rows
    train_loss: float
    test_loss: float | None
    fit_score: float | None  # R², or accuracy for a classifier
    distance: float | None


def score_run(run: Run) -> RunScore:
    """Return the scoreboard row of `run`."""
    best_point, objective, steps = run.best_point, run.objective, run.diagnosis.convergence_step
    rows_seen = None if steps is None else run.batches.count_rows_seen(steps)
    return RunScore(
        run.status,
        steps,
        None if rows_seen is None else rows_seen / run.batches.epoch_size,
        rows_seen,
        run.elapsed_seconds,
        run.batches.is_full and run.batches.rows_per_step < run.batches.epoch_size,
        run.train_loss(),
        run.test_loss(),
        objective.compute_score(run.get_points(-1)) if isinstance(objective, Predictor) else None,
        None if best_point is None else compute_norm(run.get_points(-1) - best_point),
    )
