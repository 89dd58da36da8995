"""Script lines for the objective: its gradient, loss and initial point."""

import ast
from typing import NamedTuple

from gdviz.experiment.runs.run import Run
from gdviz.export.script.builder import GRADIENT_CALL, Script, ScriptableModel, format_function
from gdviz.export.script.formulas import build_expressions
from gdviz.export.script.proximal import add_proximal_step
from gdviz.export.script.scaling import ScalingWriter
from gdviz.models.common import losses
from gdviz.models.common.penalties import get_zero_tolerances
from gdviz.models.curves import CurveModel
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.formula import Formula
from gdviz.training.l1_term import uses_proximal_operator
from gdviz.utils.errors import InputError


class LossExpressions(NamedTuple):
    """NumPy source for a per-sample loss and its first and second derivatives."""

    loss: str
    derivative: str
    curvature: str = ""  # empty if it is the same for all rows


# Keyed by `LossSpec.derivative_fn`.
LOSS_EXPRESSIONS: dict[losses.SampleFunction, LossExpressions] = {
    losses.compute_residual: LossExpressions("error**2 / 2", "error"),
    losses.compute_absolute_error_derivative: LossExpressions("np.abs(error)", "np.sign(error)"),
    losses.compute_huber_derivative: LossExpressions(
        "np.where(np.abs(error) < delta, error**2 / 2, delta * (np.abs(error) - delta / 2))",
        "np.clip(error, -delta, delta)",
        "(np.abs(error) < delta)",
    ),
    losses.compute_log_loss_derivative: LossExpressions(
        "np.logaddexp(0, z) - y * z", "error", "(y_pred * (1 - y_pred))"
    ),
}
# NumPy's mean of y differs from the engine's in its last digit, which must not give a zero error a sign.
CENTERED_SIGN = "(np.sign(error) * (np.abs(error) > 1e-14 * np.abs(y)))"
SOFTMAX_LOSS = "np.logaddexp.reduce(z, axis=1) - np.sum(y * z, axis=1)"
SIGMOID_SOURCE = format_function(
    "compute_sigmoid(z)", "return np.exp(-np.logaddexp(0, -z))  # 1 / (1 + exp(-z)), without overflow"
)
SOFTMAX_SOURCE = format_function(
    "compute_softmax(z)",
    "exp_z = np.exp(z - z.max(axis=1, keepdims=True))",
    "return exp_z / exp_z.sum(axis=1, keepdims=True)",
)
LAYERS_SOURCE = format_function(
    "split_layers(vector)",
    '"""Return the weights and biases of each layer, as views of the flat `vector`."""',
    "layers = []",
    "for fan_in, fan_out in zip(LAYER_SIZES, LAYER_SIZES[1:]):",
    "    weights, biases, vector = np.split(vector, [fan_out * fan_in, fan_out * (fan_in + 1)])",
    "    layers.append((weights.reshape(fan_out, fan_in), biases))",
    "return layers",
)
# Source of the activation of a pre-activation, and of its derivative in terms of the output `h`.
ACTIVATIONS = {
    "tanh": ("np.tanh({})", " * (1 - h**2)"),
    "relu": ("np.maximum({}, 0)", " * (h > 0)"),
    "sigmoid": ("compute_sigmoid({})", " * h * (1 - h)"),
    "linear": ("{}", ""),
}


def add_formula_objective(script: Script, formula: Formula, parameter_count: int) -> None:
    """Add the loss and symbolic gradient of `formula` to `script`."""
    script.add_constant("FORMULA", formula.text)
    # The user's variable names can be any letter and could shadow the script's.
    names = ("x", "y")[:parameter_count]
    value, derivatives = build_expressions(formula.tape, names)
    try:
        ast.parse("\n".join([value, *derivatives]))
    except SyntaxError, RecursionError, MemoryError:
        raise InputError("This formula's derivative is nested too deeply for a Python script.") from None
    unpack_line = "x, y = theta" if parameter_count > 1 else "(x,) = theta"
    derivative_lines = [
        f"df_d{name} = {derivative}" for name, derivative in zip(names, derivatives, strict=True)
    ]
    derivative_names = ", ".join(f"df_d{name}" for name in names)
    script.functions.append(
        format_function(
            "compute_gradient(theta)",
            unpack_line,
            *derivative_lines,
            f"return np.array([{derivative_names}], float)",
        )
    )
    script.gradient_lines, script.loss_lines = [GRADIENT_CALL], [unpack_line, f"loss = {value}"]


def add_supervised_objective(script: Script, run: Run, objective: ScriptableModel) -> None:
    """Add the scaling, model, loss and penalties of `objective` to `script`."""
    dataset = run.setup.dataset
    assert dataset is not None
    date_comment = "dates are days since 1970" * any(column.is_date for column in dataset.x_columns)
    script.add_constant("COLUMNS", (*dataset.feature_names, dataset.y_name), date_comment)
    if objective.class_count:
        script.add_constant("CLASSES", objective.class_names, "y is an index into this tuple")
    scaling_writer = ScalingWriter(script, objective)
    script.is_proximal = uses_proximal_operator(run.objective, run.config)
    if objective.loss_spec.settings:
        script.add_constant("DELTA", objective.delta)
        script.setup_lines.append(f"delta = DELTA{scaling_writer.format_y_scale_divisor(1)}")
    if isinstance(objective.model, CurveModel):
        _add_curve(script, objective, scaling_writer, objective.model)
    elif isinstance(objective, Layered):
        _add_network(script, objective, scaling_writer, objective)
    else:
        (_add_linear if objective.output_count == 1 else _add_softmax)(script, run, objective, scaling_writer)
    if script.is_proximal:
        add_proximal_step(script, run, objective, scaling_writer)
    if objective.is_summed and not run.batches.is_full and script.penalty_lines:
        script.penalty_lines[-1] += " * len(y) / len(data)"  # this batch's fraction of the penalty
        if objective.l2 and script.hessian_lines:
            script.hessian_lines[-1] += " * len(y) / len(data)"


def _build_forward_lines(script: Script, objective: ScriptableModel, output: str) -> list[str]:
    """Return the lines that compute `y_pred` and `error` from the model expression `output`."""
    lines = [f"y_pred = {output}"]
    if objective.class_count:
        script.functions.append(SOFTMAX_SOURCE if objective.class_count > 2 else SIGMOID_SOURCE)
        lines = [
            f"z = {output}",
            f"y_pred = compute_{'softmax' if objective.class_count > 2 else 'sigmoid'}(z)",
        ]
    return [*lines, "error = y_pred - y"]


def _set_loss(script: Script, objective: ScriptableModel, forward_lines: list[str]) -> None:
    sample_loss = SOFTMAX_LOSS if objective.class_count > 2 else _get_loss_expressions(objective).loss
    script.loss_lines = [*forward_lines, f"loss = {_format_reduction(objective, f'np.sum({sample_loss})')}"]


def _get_loss_expressions(objective: ScriptableModel) -> LossExpressions:
    expressions = LOSS_EXPRESSIONS[objective.loss_spec.derivative_fn]
    if objective.loss_spec.degree == 1 and objective.scaling.y_offset:
        return expressions._replace(derivative=CENTERED_SIGN)
    return expressions


def _format_reduction(objective: ScriptableModel, total: str) -> str:
    """Return the source that applies the loss's weight and reduction to `total`, a sum over rows."""
    loss = objective.loss_spec
    return f"{loss.weight:g} * " * (loss.weight != 1) + total + " / len(y)" * (not loss.is_summed)


def _add_linear(script: Script, run: Run, objective: ScriptableModel, scaling_writer: ScalingWriter) -> None:
    weight_slice = "[:-1]" * objective.has_intercept
    if objective.has_intercept:
        script.setup_lines.append(
            "X = np.column_stack([X, np.ones(len(X))])  # the last parameter is the intercept"
        )
    forward_lines = _build_forward_lines(script, objective, "X @ theta")
    gradient_sum = f"X.T @ {_get_loss_expressions(objective).derivative}"
    script.gradient_lines = [*forward_lines, f"g = {_format_reduction(objective, gradient_sum)}"]
    _set_loss(script, objective, forward_lines)
    curvature = _get_loss_expressions(objective).curvature
    script.hessian_lines = [
        f"H = {_format_reduction(objective, f'(X.T * {curvature}) @ X' if curvature else 'X.T @ X')}"
    ]
    _add_penalties(script, run, objective, scaling_writer, f"theta{weight_slice}", f"g{weight_slice}")
    scaling_writer.add_inverse_transform(
        "weights, bias = theta[:-1], theta[-1:]" if objective.has_intercept else "weights = theta"
    )


def _add_softmax(script: Script, run: Run, objective: ScriptableModel, scaling_writer: ScalingWriter) -> None:
    weight_count = objective.parameter_count - objective.class_count * objective.has_intercept
    weights = f"theta[:{weight_count}].reshape(len(CLASSES), -1)"
    unpack_line = (
        f"weights, bias = {weights}, theta[{weight_count}:]"
        if objective.has_intercept
        else f"weights = {weights}"
    )
    forward_lines = [
        unpack_line,
        *_build_forward_lines(script, objective, "X @ weights.T" + " + bias" * objective.has_intercept),
    ]
    gradient_sum = (
        "np.append(error.T @ X, error.sum(axis=0))" if objective.has_intercept else "np.ravel(error.T @ X)"
    )
    script.gradient_lines = [*forward_lines, f"g = {_format_reduction(objective, gradient_sum)}"]
    _set_loss(script, objective, forward_lines)
    script.hessian_lines = _build_softmax_hessian_lines(objective)
    _add_penalties(script, run, objective, scaling_writer, weights, f"g[:{weight_count}]")
    scaling_writer.add_inverse_transform(unpack_line)


def _build_softmax_hessian_lines(objective: ScriptableModel) -> list[str]:
    biases = ", np.tile(np.eye(len(CLASSES)), (len(X), 1, 1))" * objective.has_intercept
    return [
        f"jacobians = np.dstack([np.kron(np.eye(len(CLASSES)), X[:, None]){biases}])  # of z",
        "off_diagonal = y_pred[:, :, None] * y_pred[:, None] * (1 - np.eye(len(CLASSES)))",
        "curvatures = off_diagonal.sum(axis=2, keepdims=True) * np.eye(len(CLASSES)) - off_diagonal",
        "H = np.tensordot(jacobians, curvatures @ jacobians, ([0, 1], [0, 1])) / len(y)",
    ]


def _add_curve(
    script: Script, objective: ScriptableModel, scaling_writer: ScalingWriter, model: CurveModel
) -> None:
    script.engine_functions.append(model.output_fn)
    forward_lines = [
        f"y_pred, *derivatives = {model.output_fn.__name__}(*theta, X[:, 0])",
        "error = y_pred - y",
    ]
    gradient_sum = f"np.array(derivatives) @ {_get_loss_expressions(objective).derivative}"
    script.gradient_lines = [*forward_lines, f"g = {_format_reduction(objective, gradient_sum)}"]
    _set_loss(script, objective, forward_lines)
    script.final_lines += ["theta[0] *= y_scale"] * scaling_writer.has_y_scale
    script.final_lines += ["theta[1] /= x_scale[0]"] * scaling_writer.has_x_scale


def _add_network(
    script: Script, objective: ScriptableModel, scaling_writer: ScalingWriter, network: Layered
) -> None:
    script.add_constant("LAYER_SIZES", network.layout.sizes, "input layer, hidden layers, output layer")
    value, derivative = ACTIVATIONS[network.activation.name]
    script.functions += [LAYERS_SOURCE, *[SIGMOID_SOURCE] * ("sigmoid" in value)]
    script.setup_lines += ["y = y[:, None]"] * (objective.output_count == 1)
    forward_lines = [
        "*hidden_layers, output_layer = split_layers(theta)",
        "activations = [X]",
        "for weights, bias in hidden_layers:",
        f"    activations.append({value.format('activations[-1] @ weights.T + bias')})",
        *_build_forward_lines(script, objective, "activations[-1] @ output_layer[0].T + output_layer[1]"),
    ]
    output_delta = _format_reduction(objective, _get_loss_expressions(objective).derivative)
    script.gradient_lines = [
        *forward_lines,
        "",
        "# Backpropagation. dz is the gradient of the loss with respect to a layer's pre-activations.",
        f"dz, g = {output_delta}, []",
        "for (weights, bias), h in zip(split_layers(theta)[::-1], activations[::-1]):",
        "    g = np.concatenate([np.ravel(dz.T @ h), dz.sum(axis=0), g])",
        f"    dz = dz @ weights{derivative}",
    ]
    _set_loss(script, objective, forward_lines)
    if objective.l1 or objective.l2:
        script.setup_lines += [
            f"is_weight = np.ones({objective.parameter_count})",
            "for weights, bias in split_layers(is_weight):",
            "    bias[:] = 0",
        ]
    if penalty_gradient := _format_penalty_gradient(script, objective, "theta", "np.sign(theta)"):
        script.penalty_lines = [f"g += is_weight * ({penalty_gradient})"]
        script.loss_lines.append(f"loss += is_weight @ ({_format_penalty(objective, 'theta')})")
    scaling_writer.add_inverse_transform(
        "weights, bias = split_layers(theta)[0]", "weights, bias = split_layers(theta)[-1]"
    )


def _add_penalties(
    script: Script,
    run: Run,
    objective: ScriptableModel,
    scaling_writer: ScalingWriter,
    weights: str,
    gradient_target: str,
) -> None:
    """Add the L1 and L2 penalty lines to `script`. Penalties apply to the weights in data units."""
    weights_suffix, gradient_suffix = scaling_writer.format_weight_conversion()
    divisor = scaling_writer.format_y_scale_divisor(objective.loss_spec.degree)
    sign = "np.sign(w)"
    if objective.l1 and not script.is_proximal:
        scaling = objective.scaling
        tolerances = get_zero_tolerances(run.objective)[: len(scaling.means)] * scaling.weight_scales
        script.add_constant("ZERO_TOLERANCES", tuple(tolerances), "a smaller weight is rounding error")
        sign += " * (np.abs(w) > ZERO_TOLERANCES)"
    if objective.l2:
        block = f"np.eye({len(objective.scaling.means)}){weights_suffix}{gradient_suffix}{divisor}"
        block = f"np.kron(np.eye(len(CLASSES)), {block})" if objective.output_count > 1 else block
        script.hessian_lines.append(
            f"H[:{objective.weight_count}, :{objective.weight_count}] += 2 * L2 * {block}"
        )
    if penalty_gradient := _format_penalty_gradient(script, objective, "w", sign):
        penalty_gradient = (
            f"np.ravel(({penalty_gradient}){gradient_suffix})"
            if objective.output_count > 1
            else f"({penalty_gradient}){gradient_suffix}"
        )
        script.penalty_lines = [
            f"w = {weights}{weights_suffix}",
            f"{gradient_target} += {penalty_gradient}{divisor}",
        ]
        script.loss_lines += [
            script.penalty_lines[0],
            f"loss += np.sum({_format_penalty(objective, 'w')}){divisor}",
        ]


def _format_penalty_gradient(script: Script, objective: ScriptableModel, w: str, sign: str) -> str:
    terms = [
        ("L1", 0 if script.is_proximal else objective.l1, f"L1 * {sign}"),
        ("L2", objective.l2, f"2 * L2 * {w}"),
    ]
    for name, penalty_weight, _ in terms:
        if penalty_weight:
            script.add_constant(name, penalty_weight)
    return " + ".join(term for _, penalty_weight, term in terms if penalty_weight)


def _format_penalty(objective: ScriptableModel, w: str) -> str:
    return " + ".join([f"L1 * np.abs({w})"] * bool(objective.l1) + [f"L2 * {w}**2"] * bool(objective.l2))
