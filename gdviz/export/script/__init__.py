"""Export of a run as a reference solution: a textbook NumPy loop with only the features the run uses."""

import re
from pathlib import Path
from typing import BinaryIO

from gdviz.experiment.runs.run import Run
from gdviz.export.script.builder import Script, ScriptableModel, format_function
from gdviz.export.script.loops import build_loop_lines
from gdviz.export.script.objectives import add_formula_objective, add_supervised_objective
from gdviz.export.script.source import collect_sources
from gdviz.export.writers.delimited import BLOCK_CELLS, encode_number_rows
from gdviz.objectives.capabilities import Compiled
from gdviz.objectives.formula.capabilities import Symbolic
from gdviz.utils import atomic
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

MAX_INLINE_PARAMETERS = 12  # a longer initial point is written at the end of the script, next to the data
MODULE_DOCSTRING = (
    '"""Gradient descent, exported from gdviz. Requires only NumPy; prints the final parameters."""'
)
MAIN_GUARD = 'if __name__ == "__main__":\n    main()\n'


def write_script(run: Run, path: Path) -> None:
    """Write a standalone NumPy script that reproduces `run` to `path`."""
    if run.config.external_path:
        raise InputError("An external trajectory has no training loop to export. Select another run.")
    if not (isinstance(run.objective, Compiled) and isinstance(run.objective, ScriptableModel | Symbolic)):
        raise InputError(
            "A script cannot include an objective or a model that is written in Python. "
            "Export a csv file instead."
        )
    with atomic.open_atomic(path) as file:
        file.write(_build_source(run).encode())
        if run.objective.parameter_count > MAX_INLINE_PARAMETERS:
            _write_numbers(file, "INITIAL_THETA", "The initial parameters.", run.get_points(0)[:, None])
        if isinstance(run.objective, ScriptableModel):
            _write_numbers(file, "DATA", "The training rows; the last column is y.", run.objective.train)
        file.write(MAIN_GUARD.encode())
        report_progress(1)


def _write_numbers(file: BinaryIO, name: str, comment: str, rows: Floats) -> None:
    file.write(f'# {comment}\n{name} = """\n'.encode())
    block_size = max(BLOCK_CELLS // rows.shape[1], 1)
    for offset in range(0, len(rows), block_size):
        report_progress(offset / len(rows))
        file.write(encode_number_rows(rows[offset : offset + block_size], " ".join(["%r"] * rows.shape[1])))
    file.write(b'"""\n\n')


def _build_source(run: Run) -> str:
    script, objective = Script(), run.objective
    if isinstance(objective, ScriptableModel):
        add_supervised_objective(script, run, objective)
    if isinstance(objective, Symbolic):
        add_formula_objective(script, objective.formula, objective.parameter_count)
    initial_theta = "np.loadtxt(INITIAL_THETA.splitlines())"
    if objective.parameter_count <= MAX_INLINE_PARAMETERS:
        initial_theta = f"np.array({run.get_points(0).tolist()})"
    script.setup_lines += [*[""] * bool(script.setup_lines), f"theta = {initial_theta}"]
    loop_lines = build_loop_lines(script, run)
    label = " and ".join(objective.parameter_names) if objective.parameter_count <= 2 else "parameters"
    main = format_function(
        "main()", *script.setup_lines, *loop_lines, "", *script.final_lines, f"print({label + ':'!r}, *theta)"
    )
    functions = list(dict.fromkeys(script.functions))
    imports, engine_sources = collect_sources(
        script.engine_functions, [re.split(r"\W", source)[1] for source in functions]
    )
    header = [
        MODULE_DOCSTRING,
        "\n".join(sorted(script.imports | imports)),
        "import numpy as np",
        "\n".join(script.constants),
    ]
    return "\n\n\n".join(["\n\n".join(filter(None, header)), *functions, main, *engine_sources, ""])
