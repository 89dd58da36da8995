"""Script lines for the training loop: epochs, batches, learning rate and update."""

import ast

from gdviz.experiment.runs.run import Run
from gdviz.export.script.bugs import (
    build_buggy_gradient_lines,
    build_intercept_threshold_lines,
    build_post_update_lines,
    get_initial_state,
)
from gdviz.export.script.builder import Script, format_literal, indent_lines
from gdviz.export.script.full_vector import build_vector_update_lines
from gdviz.export.script.source import get_return_expression
from gdviz.jit.prng import fill_normal_pairs, fill_permutations
from gdviz.training.bugs.kernels import FROZEN_PHASE, BugFlags
from gdviz.training.bugs.registry import InjectedBug
from gdviz.utils.option_types import Number

ROW_INDICES_SOURCE = '''\
def sample_row_indices(row_count, epoch):
    """Return {description}, using gdviz's reproducible generator."""
    indices = np.zeros((1, row_count), int)
    fill_permutations(indices, SEED, epoch, {replace})
    return indices[0]'''
NOISE_SOURCE = '''\
def sample_normal(step):
    """Return two standard normal samples, using gdviz's reproducible generator."""
    samples = np.zeros((1, 2))
    fill_normal_pairs(samples, SEED, step)
    return samples[0]'''


def build_loop_lines(script: Script, run: Run) -> list[str]:
    """Return the lines of the training loop of `run`, adding its constants and helpers to `script`."""
    body = [*_build_lr_lines(script, run), *_build_step_lines(script, run)]
    if not run.batches.is_full:
        return _build_batch_loop(script, run, body)
    script.add_constant("STEPS", run.steps)
    return ["for t in range(STEPS):", *indent_lines(body)]


def _build_batch_loop(script: Script, run: Run, body: list[str]) -> list[str]:
    config = run.config
    epochs, extra_steps = divmod(run.steps, run.batches.steps_per_epoch)
    script.add_constant("EPOCHS", epochs + bool(extra_steps))
    script.add_constant("BATCH_SIZE", run.batches.size)
    script.setup_lines.append("X_train, y_train = X, y")
    sampling_lines, batch = [], "slice(start, start + BATCH_SIZE)"
    if config.order != "file":
        replace = config.order == "replace"
        description = "row indices sampled with replacement" if replace else "shuffled row indices"
        script.add_constant("SEED", config.seed)
        script.functions.append(ROW_INDICES_SOURCE.format(description=description, replace=replace))
        script.engine_functions.append(fill_permutations)
        sampling_lines = ["row_indices = sample_row_indices(len(y_train), epoch)"]
        batch = "row_indices[start : start + BATCH_SIZE]"
    body = [f"batch = {batch}", "X, y = X_train[batch], y_train[batch]", *body]
    if extra_steps or _is_scheduled(run):
        script.setup_lines.append("t = 0")
        body.append("t += 1")
    if extra_steps:
        script.add_constant("STEPS", run.steps, "the last epoch is incomplete")
        body += ["if t == STEPS:", "    break"]
    batch_loop = ["for start in range(0, len(y_train), BATCH_SIZE):", *indent_lines(body)]
    return ["for epoch in range(EPOCHS):", *indent_lines([*sampling_lines, *batch_loop])]


def _build_noise_lines(script: Script, run: Run) -> list[str]:
    if not run.config.noise:
        return []
    script.add_constant("NOISE_STD", run.config.noise)
    script.add_constant("SEED", run.config.seed)
    script.functions.append(NOISE_SOURCE)
    script.engine_functions.append(fill_normal_pairs)
    return ["g = g + NOISE_STD * sample_normal(t)[: len(g)]"]


def _is_scheduled(run: Run) -> bool:
    return run.config.schedule.name != "constant"


def _build_lr_lines(script: Script, run: Run) -> list[str]:
    config = run.config
    if config.optimizer.has_line_search:
        return []
    script.add_constant("LEARNING_RATE", config.lr)
    if not _is_scheduled(run):
        script.setup_lines.append("lr = LEARNING_RATE")
        return []
    script.add_constant("SCHEDULE_STEPS", max(config.steps, 1), "total steps of the learning-rate schedule")
    script.add_constant("SCHEDULE_SETTINGS", config.schedule_settings, _join_names(config.schedule.settings))
    script.engine_functions.append(config.schedule.factor_fn)
    return [
        f"lr = LEARNING_RATE * {config.schedule.factor_fn.__name__}(t, SCHEDULE_STEPS, SCHEDULE_SETTINGS)"
    ]


def _build_step_lines(script: Script, run: Run) -> list[str]:
    config = run.config
    if not config.optimizer.is_per_coordinate:
        update = build_vector_update_lines(script, run)
        return [
            *script.gradient_lines,
            *script.penalty_lines,
            *_build_noise_lines(script, run),
            *_build_clip_lines(script, run),
            *update,
        ]
    flags, gradient = BugFlags(), [*script.gradient_lines, *script.penalty_lines]
    if isinstance(config.bug, InjectedBug):
        flags = config.bug.variant.flags
        script.add_constant("INJECTED_BUG", config.bug.description, "intentional")
        gradient = build_buggy_gradient_lines(script, run, flags)
    lines = [
        *gradient,
        *_build_noise_lines(script, run),
        *_build_clip_lines(script, run),
        *_build_update_lines(script, run, flags),
    ]
    if not flags.update_phases:
        return [*lines, *build_post_update_lines(flags)]
    script.setup_lines += [
        f"# The phase of a step in which each parameter is updated; {FROZEN_PHASE} means frozen.",
        f"update_phases = np.array({list(flags.update_phases)})",
    ]
    phase_lines = ["mask = update_phases == phase", *lines]
    return ["for phase in range(update_phases.max() + 1):", *indent_lines(phase_lines)]


def _build_clip_lines(script: Script, run: Run) -> list[str]:
    if not run.config.clip:
        return []
    script.add_constant("MAX_GRADIENT_NORM", run.config.clip)
    return ["g = g * MAX_GRADIENT_NORM / max(np.linalg.norm(g), MAX_GRADIENT_NORM)"]


def _build_update_lines(script: Script, run: Run, flags: BugFlags) -> list[str]:
    """Return the lines that apply the engine's elementwise `update_fn` to the whole parameter vector."""
    optimizer, result = run.config.optimizer, get_return_expression(run.config.optimizer.update_fn)
    if isinstance(result, ast.Tuple) and not (optimizer.state_names or optimizer.settings):
        update_expression = ast.unparse(result.elts[0])
        if script.is_proximal:
            threshold_lines = [*script.proximal_lines, *build_intercept_threshold_lines(run, flags)]
            restore_lines = ["theta = np.where(mask, theta, previous_theta)"] * bool(flags.update_phases)
            needs_previous = any("previous_theta" in line for line in threshold_lines + restore_lines)
            return [
                *["previous_theta = theta"] * needs_previous,
                f"theta = {update_expression}",
                *threshold_lines,
                *restore_lines,
            ]
        return [
            f"theta = np.where(mask, {update_expression}, theta)"
            if flags.update_phases
            else f"theta = {update_expression}"
        ]
    script.add_constant("HYPERPARAMETERS", run.config.settings, _join_names(optimizer.settings))
    script.engine_functions.insert(0, optimizer.update_fn)
    if "max" in optimizer.update_fn.__code__.co_names:
        script.constants.append("max = np.maximum  # elementwise, since the update takes whole vectors")
    initial_state, index_suffix, state = format_literal(get_initial_state(run, flags)), "", "state"
    if flags.update_phases:
        initial_state = f"[{initial_state}] * {max(flags.update_phases) + 1}"
        index_suffix = "[mask]"
        state = "state[phase]"
    script.setup_lines.append(f"state = {initial_state}  # {', '.join(optimizer.state_names)}")
    arguments = f"theta{index_suffix}, g{index_suffix}, lr, {state}, HYPERPARAMETERS"
    return [f"theta{index_suffix}, {state} = {optimizer.update_fn.__name__}({arguments})"]


def _join_names(settings: tuple[Number, ...]) -> str:
    return ", ".join(setting.name for setting in settings)
