"""Script lines for the proximal operator of an L1 penalty."""

from gdviz.experiment.runs.run import Run
from gdviz.export.script.builder import Script, ScriptableModel, format_function
from gdviz.export.script.scaling import ScalingWriter
from gdviz.models.mlp.capabilities import Layered
from gdviz.optimizers.proximal import WORKSPACE_VECTORS, soft_threshold, threshold_whitened_block

# Vectorized replacements: the engine's versions are loops, which are slow unless compiled.
VECTOR_FUNCTIONS = [
    format_function("dot(a, b)", "return a @ b"),
    format_function("add_scaled(target, factor, source)", "target += factor * source"),
    format_function("copy_into(target, source)", "target[:] = source"),
]


def add_proximal_step(
    script: Script, run: Run, objective: ScriptableModel, scaling_writer: ScalingWriter
) -> None:
    """Add the lines that soft-threshold the weights after each update to `script`."""
    script.add_constant("L1", objective.l1)
    threshold = "lr * L1" + " * len(y) / len(data)" * (objective.is_summed and not run.batches.is_full)
    if isinstance(objective, Layered):
        script.engine_functions.append(soft_threshold)
        script.proximal_lines = [f"theta = soft_threshold(theta, {threshold} * is_weight)"]
        return
    threshold += scaling_writer.format_y_scale_divisor(objective.loss_spec.degree - 1)
    input_count, weight_count = len(objective.scaling.means), objective.weight_count
    if scaling_writer.is_whitened:
        script.engine_functions.append(threshold_whitened_block)
        script.functions += VECTOR_FUNCTIONS
        shape = objective.output_count, WORKSPACE_VECTORS + 2 * input_count, input_count
        script.setup_lines.append(f"workspaces = np.full({shape}, np.nan)")
        script.proximal_lines = [
            "for output, workspace in enumerate(workspaces):",
            f"    block = slice(output * {input_count}, (output + 1) * {input_count})",
            f"    threshold = {threshold}",
            "    weights, previous_weights = theta[block], previous_theta[block]",
            "    threshold_whitened_block(weights, previous_weights, threshold, transform_matrix, workspace)",
        ]
        return
    if scaling_writer.has_x_scale:
        threshold += " / x_scale" if objective.output_count == 1 else " / np.tile(x_scale, len(CLASSES))"
    script.engine_functions.append(soft_threshold)
    script.proximal_lines = [f"theta[:{weight_count}] = soft_threshold(theta[:{weight_count}], {threshold})"]
