"""The public `Run` class: trajectory, losses, diagnosis and suggested fix."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gdviz.analysis.diagnostics.diagnose import diagnose_run
from gdviz.analysis.diagnostics.diagnosis import Diagnosis
from gdviz.analysis.inspection.step import Explanation, explain_step
from gdviz.data.dataset import Dataset
from gdviz.data.from_arrays import convert_features, convert_labeled_rows
from gdviz.experiment.fixes.search import Fix, find_fix
from gdviz.experiment.setup import Setup
from gdviz.objectives.capabilities import Predictor
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.bugs.registry import BUGS, InjectedBug
from gdviz.training.config import TrainingConfig
from gdviz.training.stability import compute_condition_number, compute_lr_limit
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_number
from gdviz.utils.option_types import AUTO

MAX_REPR_PARAMETERS = 6
# Rebuilt after unpickling.
DERIVED_ATTRIBUTES = {"setup", "objective", "batches", "_stepper", "path", "diagnosis", "_fix_cache"}


class Run(Trainer):
    """A training run of an experiment.

    Parameters, predictions and losses are in data units. Steps are indexed like a list, so -1 is the last.
    """

    def __init__(self, setup: Setup, run_index: int = 0) -> None:
        super().__init__(setup.objective, setup.build_config(run_index))
        self.setup, self.run_index = setup, run_index
        self._fix_cache: list[Fix | None] = []

    def __copy__(self) -> Self:
        """Return a shallow copy that shares every attribute, bypassing `__getstate__`."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        """Return the experiment, the resolved options and the recorded steps, without compiled kernels."""
        state = {name: value for name, value in vars(self).items() if name not in DERIVED_ATTRIBUTES}
        names = {"optimizer": self.config.optimizer.name, "schedule": self.config.schedule.name}
        if isinstance(self.config.bug, InjectedBug):
            names["bug"] = self.config.bug.bug.name
        # `replace` drops the experiment's cached properties.
        return state | {"experiment": replace(self.setup.experiment), "config": vars(self.config) | names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.setup, fields = Setup.from_experiment(state.pop("experiment")), state.pop("config")
        fields |= {"optimizer": OPTIMIZERS[fields["optimizer"]], "schedule": SCHEDULES[fields["schedule"]]}
        objective, config = self.setup.objective, TrainingConfig(**fields)
        if isinstance(fields["bug"], str):
            variant = self.setup.experiment.get_value("variant", state["run_index"])
            config = replace(config, bug=BUGS[fields["bug"]].inject(objective, config, variant))
        super().__init__(objective, config)
        vars(self).update(state, _fix_cache=[])

    def run_chunk(self, max_steps: int | None = None) -> None:
        """Train one chunk of steps and invalidate the cached diagnosis and fix.

        Parameters
        ----------
        max_steps : int, optional
            Upper bound on the number of steps.
        """
        super().run_chunk(max_steps)
        vars(self).pop("diagnosis", None)
        self._fix_cache = []

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that were set explicitly; with the same data they reproduce the run."""
        return self.setup.experiment.get_explicit_options(self.run_index)

    @property
    def params(self) -> tuple[float, ...]:
        """The final parameters in data units: the weights, then the intercept."""
        return tuple(self.params_at(-1).tolist())

    @property
    def lr(self) -> float | None:
        """The learning rate; None for a line search, and for an external `path` unless `lr` was set."""
        if self.options.get("path"):
            return None if self.options.get("lr", AUTO) == AUTO else self.config.lr
        return None if self.config.optimizer.has_line_search else self.config.lr

    @property
    def lr_limit(self) -> float | None:
        """The learning rate above which full-batch descent diverges, or None if not known exactly."""
        return compute_lr_limit(self.objective, self.config)

    @property
    def condition_number(self) -> float | None:
        """The ratio of the Hessian's largest eigenvalue to its smallest, or None if it is unknown."""
        return compute_condition_number(self.objective)

    @property
    def epochs(self) -> float | None:
        """The number of passes over the training rows; None for an external `path`."""
        if not self.setup.experiment.is_applicable("epochs", self.run_index):
            return None
        return self.batches.count_rows_seen(self.steps) / self.batches.epoch_size

    @property
    def best_point(self) -> Floats | None:
        """The best minimum in the optimizer's space, or None; ties go to the one nearest the final point."""
        if (
            self.stop_reason
            and not self.objective.has_unique_minimum
            and self.objective.has_known_minima
            and self.diagnosis.reached_minimum
        ):
            return self.diagnosis.reached_minimum.point  # may be one point of a manifold of minima
        best_minimum = self.objective.find_nearest_best_minimum(self.get_points(-1))
        return best_minimum.point if best_minimum else None

    @property
    def optimum(self) -> tuple[float, ...] | None:
        """The parameters of the best minimum in data units, or None if no minimum is known."""
        best_point = self.best_point
        return None if best_point is None else tuple(self.objective.transform.to_data(best_point).tolist())

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The status of the run and its cause, cached until the next step."""
        return diagnose_run(self)

    @property
    def status(self) -> str:
        """The status of the diagnosis, such as "converged" or "diverged"."""
        return self.diagnosis.status.value

    @property
    def message(self) -> str:
        """The diagnosis message, followed by the advice of the fix, if any."""
        fix = self.find_fix()
        return self.diagnosis.message + (f" {fix.advice}" if fix else "")

    @property
    def fix(self) -> dict[str, Any] | None:
        """Keyword overrides that fixed or improved this run in a trial, or None."""
        fix = self.find_fix()
        return dict(fix.keywords) if fix else None

    def find_fix(self) -> Fix | None:
        """Return the suggested fix or None, searching on the first call and caching the result."""
        if not self._fix_cache:
            self._fix_cache.append(find_fix(self, self.diagnosis, self.setup, self.run_index))
        return self._fix_cache[0]

    def _require_data(self, method_name: str) -> tuple[Predictor, Dataset]:
        if not isinstance(self.objective, Predictor) or self.setup.dataset is None:
            raise InputError(f"{method_name} needs a model fitted to data, and this run has no data.")
        return self.objective, self.setup.dataset

    def predict(self, x: ArrayLike, step: int = -1) -> Any:
        """Return the model's predictions for `x`.

        Parameters
        ----------
        x : array_like of shape (), (n_rows,) or (n_rows, n_features)
            Feature values, in data units.
        step : int, default -1
            Step whose parameters are used.

        Returns
        -------
        float or ndarray
            ŷ for regression; the probability of the second class for two classes; one column per class for
            more.

        Raises
        ------
        InputError
            If the run has no data, or an argument does not match its columns.
        IndexError
            If `step` is out of range.
        """
        predictor, dataset = self._require_data("predict")
        rows, shape = convert_features(dataset, x)
        predictions = predictor.predict_values(self.get_points(step), rows)
        return _to_float_or_array(predictions.reshape(shape + predictions.shape[1:]))

    def score(self, x: ArrayLike, y: ArrayLike, step: int = -1) -> float | None:
        """Return R² on `x` and `y`, or the accuracy for a classifier.

        Parameters
        ----------
        x : array_like of shape (), (n_rows,) or (n_rows, n_features)
            Feature values, in data units.
        y : array_like of shape (n_rows,)
            Target or class label of each row.
        step : int, default -1
            Step whose parameters are used.

        Returns
        -------
        float or None
            None if the score is undefined, as R² is for a constant `y`.

        Raises
        ------
        InputError
            If the run has no data, or an argument does not match its columns.
        IndexError
            If `step` is out of range.
        """
        predictor, dataset = self._require_data("score")
        return predictor.compute_score_on(
            self.get_points(step), *convert_labeled_rows(dataset, x, y, bool(predictor.class_count))
        )

    def train_loss(self, step: ArrayLike = -1) -> Any:
        """Return the loss on the full training set.

        Parameters
        ----------
        step : int or array_like of int, default -1
            Step or steps to evaluate.

        Returns
        -------
        float or ndarray
            One loss per step, including any penalty.

        Raises
        ------
        IndexError
            If `step` is out of range.
        """
        return _to_float_or_array(self.objective.compute_loss(self.get_points(step)))

    def test_loss(self, step: ArrayLike = -1) -> Any:
        """Return the loss on the test set.

        Parameters
        ----------
        step : int or array_like of int, default -1
            Step or steps to evaluate.

        Returns
        -------
        float or ndarray or None
            One loss per step, or None if there are no test rows. It excludes any penalty.

        Raises
        ------
        IndexError
            If `step` is out of range.
        """
        losses = self.objective.compute_test_loss(self.get_points(step))
        return None if losses is None else _to_float_or_array(losses)

    def explain(self, step: int) -> Explanation:
        """Return the breakdown of the update from ``path[step]`` to ``path[step + 1]``.

        Parameters
        ----------
        step : int
            Zero-based index; negative values count from the end.

        Returns
        -------
        Explanation
            Its `gradient` and `update` are in the optimizer's space, `batch()` returns the rows, and
            `scalars()` the values common to all parameters. ``str()`` formats it as a table.

        Raises
        ------
        IndexError
            If `step` is out of range.
        """
        if not -self.steps <= step < self.steps:
            raise IndexError(f"step must be in range({-self.steps}, {self.steps}), got {step}.")
        return explain_step(self, int(step) % self.steps)

    def summary(self) -> dict[str, Any]:
        """Return the results that `gdviz run --json` prints.

        Returns
        -------
        dict
            The diagnosis, parameters, losses, scores and fix, under the keys in docs/command-line.md.
        """
        dataset, final_point = self.setup.dataset, self.get_points(-1)
        predictor = self.objective if isinstance(self.objective, Predictor) else None
        return {
            "status": self.status,
            "message": self.message,
            "steps": self.steps,
            "epochs": self.epochs,
            "params": self.params,
            "param_names": self.objective.parameter_names,
            "optimum": self.optimum,
            "train_loss": self.train_loss(),
            "test_loss": self.test_loss(),
            "train_score": predictor.compute_score(final_point) if predictor else None,
            "test_score": predictor.compute_score(final_point, test=True) if predictor else None,
            "classes": list(predictor.class_names) if predictor and predictor.class_count else None,
            "x": None if dataset is None else dataset.x_option,
            "y": None if dataset is None else dataset.y_name,
            "rows_used": None if dataset is None else len(dataset),
            "rows_skipped": None if dataset is None else len(dataset.skipped_rows),
            "lr": self.lr,
            "lr_limit": self.lr_limit,
            "condition_number": self.condition_number,
            "fix": self.fix,
        }

    def __repr__(self) -> str:
        assignments = [
            f"{name}={format_number(value, 6)}"
            for name, value in zip(self.objective.parameter_names, self.params, strict=True)
        ]
        is_short = len(assignments) <= MAX_REPR_PARAMETERS
        params = ", ".join(assignments) if is_short else f"{len(assignments):,} parameters"
        return f"<Run {self.status} after {self.steps} steps: {params}>"


def _to_float_or_array(values: Floats) -> Any:
    """Return `values`, as a float if 0-d, with infinities clipped to the largest finite magnitude."""
    values = np.nan_to_num(values, nan=np.nan)
    return values if values.ndim else float(values)
