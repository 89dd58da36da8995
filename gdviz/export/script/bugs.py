"""Script lines for an injected bug. They mirror the engine's buggy step, flag by flag."""

from gdviz.experiment.runs.run import Run
from gdviz.export.script.builder import Script, ScriptableModel
from gdviz.training.bugs.kernels import (
    BIAS_CORRECTION_NAMES,
    MEAN_X,
    NO_X,
    ROW_X,
    BugFlags,
    get_penalty_weights,
)


def build_buggy_gradient_lines(script: Script, run: Run, flags: BugFlags) -> list[str]:
    """Return the lines that compute the gradient `g` with the bugs in `flags`."""
    adds_penalty_last = get_penalty_weights(run.objective).any()
    is_supervised = isinstance(run.objective, ScriptableModel)
    if is_supervised:
        body = [*script.gradient_lines, *([] if adds_penalty_last else script.penalty_lines), "return g"]
        script.add_local_function("compute_gradient(theta, X, y)", *body)
    script.setup_lines += ["initial_theta = theta.copy()"] * flags.is_stale
    script.setup_lines += ["accumulated_g = 0"] * flags.accumulates
    factors = {ROW_X: [], NO_X: ["g[:-1] = g[-1]"], MEAN_X: ["g[:-1] = g[-1] * X[:, :-1].mean(axis=0)"]}
    lines = [
        f"g = {_format_gradient_call(run, flags)}",
        *factors[flags.x_factor],
        *(script.penalty_lines if adds_penalty_last else []),
    ]
    if flags.penalizes_intercept and isinstance(run.objective, ScriptableModel):
        lines += _build_intercept_penalty_lines(run.objective, with_l1=not script.is_proximal)
    lines += [f"g = g[{list(flags.gradient_indices)}]"] * bool(flags.gradient_indices)
    lines += ["g = -g"] * flags.is_ascent
    divisor = " / len(y)" * (flags.divides_accumulator and is_supervised)
    return lines + [f"g = accumulated_g = accumulated_g{divisor} + g"] * flags.accumulates


def _format_gradient_call(run: Run, flags: BugFlags) -> str:
    """Return the source of the gradient call at the point and on the rows that `flags` select."""
    point = "initial_theta" if flags.is_stale else "theta"
    if not isinstance(run.objective, ScriptableModel):
        return f"compute_gradient({point})"
    if flags.uses_only_last_row:
        rows = "[-1:]"
    else:
        rows = "[1:]" if flags.skips_first_row else "[:-1]" * flags.skips_last_row
    y = "np.full_like(y, y.mean())" if flags.uses_mean_y else f"y{rows}"
    call = f"compute_gradient({point}, X{rows}, {y})"
    if rows and not (flags.averages_used_rows or run.objective.is_summed):
        call += f" * len(y{rows}) / len(y)"
    if rows and run.batches.epoch_size % run.batches.size == 1:  # the last batch may become empty
        call += f" if len(y{rows}) else 0 * theta"
    return call


def _build_intercept_penalty_lines(objective: ScriptableModel, with_l1: bool) -> list[str]:
    y_scale = objective.scaling.y_scale
    terms = ["L1 * np.sign(theta[-1])"] * bool(objective.l1 and with_l1)
    terms += [f"2 * L2 * {y_scale!r} * theta[-1]"] * bool(objective.l2)
    return [f"g[-1] += ({' + '.join(terms)}){_format_intercept_factor(objective)}"] if terms else []


def _format_intercept_factor(objective: ScriptableModel) -> str:
    """Return the source of the factor that converts an intercept penalty to optimizer units and the batch."""
    return (
        f" * {objective.scaling.y_scale / objective.loss_scale!r}"
        + " * len(y) / len(data)" * objective.is_summed
    )


def build_intercept_threshold_lines(run: Run, flags: BugFlags) -> list[str]:
    """Return the line that soft-thresholds the intercept, if `flags.penalizes_intercept`."""
    if not (flags.penalizes_intercept and isinstance(run.objective, ScriptableModel)):
        return []
    return [f"theta[-1] = soft_threshold(theta[-1], lr * L1{_format_intercept_factor(run.objective)})"]


def build_post_update_lines(flags: BugFlags) -> list[str]:
    """Return the lines that `flags` add after the parameter update."""
    return ["theta = np.trunc(theta)"] * flags.truncates


def get_initial_state(run: Run, flags: BugFlags) -> tuple[float, ...]:
    """Return the initial optimizer state.

    To skip bias correction, its moving averages of ones start at 1, so dividing by them has no effect.
    """
    return tuple(
        float(flags.skips_bias_correction and name in BIAS_CORRECTION_NAMES)
        for name in run.config.optimizer.state_names
    )
