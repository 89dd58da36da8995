"""The arithmetic of one step, in enough detail to reproduce on a calculator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdviz.analysis.inspection.backpropagation import BackpropTrace, trace_backpropagation
from gdviz.analysis.inspection.optimizer_terms import OptimizerTerms, Update, compute_optimizer_terms
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.common.penalties import compute_penalty_gradient, get_zero_tolerances
from gdviz.models.common.supervised import compute_probabilities
from gdviz.models.linear.parameter_names import format_gradient_latex
from gdviz.models.mlp.capabilities import Layered
from gdviz.optimizers.proximal import WHITENED_LATEX
from gdviz.training.l1_term import uses_proximal_operator
from gdviz.training.stepper import Stepper, count_state_rows
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, Ints, compute_norm
from gdviz.utils.formatting import format_number, format_subscript

MAX_TEXT_VALUES = 3000  # batch values included in the text export
MAX_MOMENTUM_PARAMETERS = 1000  # the momentum vector costs one Python call of `update_fn` per parameter
DATA_GRADIENT_LABEL, GRADIENT_LABEL, AFTER_LABEL = "data term", "gradient g", "after θ"
CLIP_LATEX = r"g \leftarrow g\,\min(1,\ \text{clip}/|g|)"


class Batch(NamedTuple):
    """The rows of a batch as the optimizer receives them, after any scaling."""

    row_numbers: Ints  # 1-based, in the full data set
    inputs: Floats
    y: Floats  # `y` and `errors` have one column per model output
    errors: Floats
    input_names: list[str]
    y_names: list[str]
    error_names: list[str]


@dataclass(frozen=True, eq=False)
class Explanation:
    """The step from `step` to `step + 1`, in the optimizer's space.

    With a bug or an external path, all values except `point_after` and `update` describe the correct step
    from the same point.
    """

    run: Trainer
    step: int
    point_before: Floats
    gradient: Floats
    clipped_gradient: Floats
    state_before: dict[str, Floats]
    state: dict[str, Floats]
    optimizer_terms: OptimizerTerms
    lr: float
    reference_point: Floats  # result of the correct step
    point_after: Floats

    @property
    def update(self) -> Floats:
        """The change in the parameters, `point_after - point_before`."""
        return self.point_after - self.point_before

    @cached_property
    def params_before(self) -> Floats:
        """`point_before` in data units."""
        return self.run.objective.transform.to_data(self.point_before) if self.step else self.run.params_at(0)

    @cached_property
    def params_after(self) -> Floats:
        """`point_after` in data units."""
        return self.run.objective.transform.to_data(self.point_after)

    @property
    def is_scaled(self) -> bool:
        """Whether the optimizer runs on scaled data."""
        objective = self.run.objective
        return isinstance(objective, Supervised) and objective.scaling.name != "none"

    @cached_property
    def momentum(self) -> Floats | None:
        """The part of `update` contributed by earlier steps, or None if it is unavailable."""
        config = self.run.config
        if (
            not config.optimizer.has_momentum
            or config.step_override
            or len(self.point_before) > MAX_MOMENTUM_PARAMETERS
        ):
            return None
        _, *other_states = self.state_before.values()
        with np.errstate(all="ignore"):
            return self.point_after - [
                config.optimizer.update_fn(
                    theta, gradient, self.lr, (0.0, *parameter_state), config.settings
                )[0]
                for theta, gradient, *parameter_state in zip(
                    self.point_before, self.clipped_gradient, *other_states, strict=True
                )
            ]

    @property
    def batch_size(self) -> int:
        """The number of rows in this step's batch."""
        return self.run.batches.count_rows_seen(self.step + 1) - self.run.batches.count_rows_seen(self.step)

    def get_batch_indices(self, max_rows: int | None = None, start: int = 0) -> Ints:
        """Return the training-set indices of up to `max_rows` batch rows, from position `start`."""
        indices = self.run.batches.get_row_indices(self.step)
        if isinstance(indices, slice):
            index_range = range(self.run.batches.epoch_size)[indices][start:][:max_rows]
            return np.arange(index_range.start, index_range.stop)
        return indices[start:][:max_rows].astype(np.int64)

    @property
    def _supervised(self) -> Supervised:
        assert isinstance(self.run.objective, Supervised), "the objective has no training rows"
        return self.run.objective

    @property
    def _penalties(self) -> tuple[Floats, Floats]:
        assert isinstance(self.run.objective, Penalized), "the objective has no penalties"
        return self.run.objective.penalties

    def batch(self, max_rows: int | None = None) -> Batch:
        """Return up to `max_rows` rows of the batch, with their errors at `point_before`."""
        supervised, indices = self._supervised, self.get_batch_indices(max_rows)
        inputs, y = np.hsplit(self.run.objective.rows[indices], [-1])
        with np.errstate(all="ignore"):
            outputs = supervised.compute_outputs(self.point_before, inputs)
            if supervised.class_count:
                logits = outputs if supervised.class_count > 2 else outputs[:, 0]
                outputs = compute_probabilities(logits).reshape(outputs.shape)
        y = self.encode_targets(y)
        error_template = "p{0} − y{0}" if supervised.class_count else "ŷ{0} − y{0}"
        names = (
            _make_column_names("x{0}", inputs),
            _make_column_names("y{0}", y),
            _make_column_names(error_template, y),
        )
        return Batch(supervised.row_numbers[indices] + 1, inputs, y, outputs - y, *names)

    def encode_targets(self, y: Floats) -> Floats:
        """Return `y` one-hot encoded if there are more than two classes, else unchanged."""
        class_count = self._supervised.class_count
        return (y == np.arange(class_count)).astype(float) if class_count > 2 else y

    def locate_parameter(self, index: int) -> tuple[int, int]:
        """Return the (output, input) indices of parameter `index` in a model without hidden layers."""
        input_count, output_count = self.run.objective.rows.shape[1] - 1, self._supervised.output_count
        return (
            divmod(index, input_count)
            if index < input_count * output_count
            else (index % (input_count * output_count) % output_count, input_count - 1)
        )

    def trace_backpropagation(self, index: int, row_index: int) -> BackpropTrace:
        """Return the chain rule for network parameter `index` and batch row `row_index`."""
        network = self.run.objective
        assert isinstance(network, Layered)
        return trace_backpropagation(
            network, self.point_before, network.rows[self.get_batch_indices(1, row_index)[0]], index
        )

    @cached_property
    def penalty_gradient(self) -> Floats | None:
        """The penalty terms' contribution to the gradient, or None if there is none."""
        objective = self.run.objective
        if not isinstance(objective, Penalized) or not (
            objective.l2 or (objective.l1 and not self._is_proximal)
        ):
            return None
        (l1, l2), transform_matrix = objective.penalties
        with np.errstate(all="ignore"):
            weights = transform_matrix @ self.point_before if len(transform_matrix) else self.point_before
            l1, zero_tolerances = l1 * (not self._is_proximal), get_zero_tolerances(objective)
            gradient = (
                compute_penalty_gradient(weights, l1, l2, zero_tolerances, 0.0) * self._penalty_fraction
            )
            return np.asarray(gradient @ transform_matrix if len(transform_matrix) else gradient)

    @property
    def _penalty_fraction(self) -> float:
        """This batch's fraction of the penalties, which a summed loss divides among batches."""
        return self.batch_size / len(self.run.objective.rows) if self.run.objective.is_summed else 1

    @property
    def _is_proximal(self) -> bool:
        return uses_proximal_operator(self.run.objective, self.run.config)

    @property
    def _is_whitened_proximal(self) -> bool:
        return self._is_proximal and len(self._penalties[1]) > 0

    def get_formulas(self) -> list[str]:
        """Return the gradient and update formulas in LaTeX, in order of application."""
        objective = self.run.objective
        gradient = objective.gradient_latex
        if self._is_proximal and isinstance(objective, LinearTerms) and objective.weight_count:
            assert isinstance(objective, Penalized)
            weights = objective.symbols[: objective.weight_count]
            gradient = format_gradient_latex(
                self._supervised.loss_spec, weights, objective.has_intercept, 0.0, objective.l2
            )
        return [gradient + r" + \text{noise}" * bool(self.run.config.noise), *self.get_update_formulas()]

    def get_update_formulas(self) -> list[str]:
        """Return the clipping and optimizer formulas in LaTeX, in order of application."""
        latex = self.run.config.optimizer.latex
        if self._is_whitened_proximal:
            latex = *latex[:-1], WHITENED_LATEX
        return [*[CLIP_LATEX] * bool(self.run.config.clip), *latex]

    def _build_proximal_rows(self) -> list[tuple[str, Floats]]:
        """Return the table rows of the proximal step.

        After whitening there is no per-coordinate threshold, so the operator's effect is shown instead.
        """
        with np.errstate(all="ignore"):
            z = self.point_before - self.lr * self.clipped_gradient
            if self._is_whitened_proximal:
                return [("z", z), ("L1 shrinkage", self.reference_point - z)]
            penalty_weights = self._penalties[0][0]
            return [("z", z), ("threshold ηλ₁", self.lr * self._penalty_fraction * penalty_weights)]

    def build_rows(self) -> list[tuple[str, Floats]]:
        """Return the step's arithmetic in order, as (label, per-parameter values) pairs."""
        rows = [("before θ", self.point_before)]
        if self.penalty_gradient is not None:
            rows += [
                (DATA_GRADIENT_LABEL, self.gradient - self.penalty_gradient),
                ("penalty term", self.penalty_gradient),
            ]
        rows.append((GRADIENT_LABEL, self.gradient))
        if self.run.config.clip:
            rows.append(("clipped g", self.clipped_gradient))
        rows += self.optimizer_terms.vectors.items()
        if self._is_proximal:
            rows += self._build_proximal_rows()
        if self.run.config.step_override:
            rows += [
                ("correct update", self.reference_point - self.point_before),
                ("actual update", self.update),
            ]
        else:
            rows.append(("update", self.update))
        return [*rows, (AFTER_LABEL, self.point_after)]

    def scalars(self) -> dict[str, float]:
        """Return the values of this step that are common to all parameters, keyed by symbol."""
        norm = {"|g|": float(compute_norm(self.gradient))} if self.run.config.clip else {}
        return {"η": self.lr, **norm, **self.optimizer_terms.scalars}

    def get_settings(self) -> dict[str, float]:
        """Return the hyperparameters by symbol, after any scaling, omitting those set to auto."""
        config, objective = self.run.config, self.run.objective
        setting_pairs = zip(config.optimizer.settings, config.settings, strict=True)
        settings = {option.label.split()[-1]: value for option, value in setting_pairs if not np.isnan(value)}
        optional_settings = {"clip": config.clip}
        if isinstance(objective, Supervised):
            optional_settings["δ"] = objective.scaled_delta
        if isinstance(objective, Penalized):
            penalty_weights, transform_matrix = objective.penalties
            for symbol, factors in zip(("λ₁", "λ₂"), penalty_weights, strict=True):
                # Scaling gives each weight its own penalty factor; only their effect is shown then.
                if factors.any() and not len(transform_matrix) and np.ptp(factors[factors > 0]) == 0:
                    optional_settings[symbol] = float(factors.max())
        return settings | {symbol: value for symbol, value in optional_settings.items() if value}

    def __str__(self) -> str:
        config, objective = self.run.config, self.run.objective
        scaling_note = ", on scaled data" if self.is_scaled else ""
        lines = [f"Step {self.step} → {self.step + 1}: {config.optimizer.label}{scaling_note}"]
        if override := config.step_override:
            lines.append(f"{override.label}. {override.description}")
        lines += [
            f"{symbol} = {format_number(value, 10)}"
            for symbol, value in (self.scalars() | self.get_settings()).items()
        ]
        if isinstance(objective, Supervised):
            batch = self.batch(max(MAX_TEXT_VALUES // (objective.rows.shape[1] + 1), 1))
            lines += ["", "\t".join(["row", *batch.input_names, *batch.y_names, *batch.error_names])]
            lines += map(
                format_tsv_row, map(str, batch.row_numbers), np.column_stack(batch[1:4]), strict=False
            )
            if self.batch_size > len(batch.y):
                lines.append(f"and {self.batch_size - len(batch.y):,} more rows")
        rows = self.build_rows()
        if not objective.transform.is_identity:
            rows += [
                ("before, in data units", self.params_before),
                ("after, in data units", self.params_after),
            ]
        return "\n".join(
            [*lines, "", "\t".join(["", *objective.symbols]), *(format_tsv_row(*row) for row in rows)]
        )


def _make_column_names(template: str, table: Floats) -> list[str]:
    """Return `template` formatted for each column of `table`, with no subscript for a single column."""
    column_count = table.shape[1]
    return [
        template.format(format_subscript(index + 1) * (column_count > 1)) for index in range(column_count)
    ]


def format_tsv_row(label: str, values: Floats) -> str:
    """Return `label` and `values` as one tab-separated line.

    Parameters
    ----------
    label : str
        Text of the first column.
    values : ndarray of shape (n_values,)
        Formatted with 10 significant digits.
    """
    return "\t".join([label, *(format_number(value, 10) for value in values)])


def explain_step(run: Trainer, step: int) -> Explanation:
    """Replay one step of `run` and return its intermediate values.

    Parameters
    ----------
    run : Trainer
        The run to inspect.
    step : int
        Index of the iterate from which the step starts.
    """
    config, state = run.config, run.get_state(step)
    actual_chunk = reference_chunk = next(run.replay_steps(step, 1))
    if config.step_override:
        config = replace(config, bug=None, external_path=None)
        stepper, point = Stepper(run.objective, config), np.empty_like(actual_chunk.points)
        reference_chunk = stepper.take_steps(
            state[: count_state_rows(config)], step, point, with_gradients=True
        )
    gradient, lr = reference_chunk.gradients[0], float(reference_chunk.lrs[0])
    old_state, new_state = (
        dict(zip(config.optimizer.state_names, state_table[1:], strict=False))
        for state_table in (state, reference_chunk.state)
    )
    with np.errstate(all="ignore"):
        exceeds_clip = config.clip and compute_norm(gradient) > config.clip
        clipped_gradient = (
            gradient * (config.clip / compute_norm(gradient)) if config.clip and exceeds_clip else gradient
        )
    reference_point = reference_chunk.state[0]
    update = Update(
        run.objective, config.settings, clipped_gradient, old_state, new_state, lr, state[0], reference_point
    )
    terms = compute_optimizer_terms(config.optimizer, update)
    explanation = Explanation(
        run,
        step,
        state[0],
        gradient,
        clipped_gradient,
        old_state,
        new_state,
        terms,
        lr,
        reference_point,
        actual_chunk.state[0],
    )
    if isinstance(run.objective, Layered):
        explanation.trace_backpropagation(0, 0)  # compile here rather than on the GUI thread
    return explanation


def compute_batch_loss(run: Trainer, step: int, points: Floats) -> Floats:
    """Return the loss of one batch at `points`, which is what many tutorials print as the loss.

    Parameters
    ----------
    run : Trainer
        Provides the objective and the batches.
    step : int
        Selects the batch used from `step` to `step + 1`.
    points : ndarray of shape (..., n_parameters)
        Points in the optimizer's space.
    """
    if run.batches.is_full:
        return run.objective.compute_loss(points)
    rows, (start, *_) = run.batches.build_source(step, 1)
    return run.objective.compute_loss_on(
        points, rows[start : start + run.batches.size], run.objective.build_kernel_args(is_full_batch=False)
    )
