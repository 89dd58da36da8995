"""Reproducibility of files saved before runs stopped at a degenerate minimum."""

from contextlib import suppress
from dataclasses import replace

from gdviz.experiment.experiment import Experiment
from gdviz.experiment.setup import Setup
from gdviz.training.stopping import can_be_degenerate
from gdviz.training.trainer import Trainer
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO


def pin_legacy_epochs(setup: Setup) -> Experiment:
    """Return the experiment of `setup`, with explicit epochs for each run that `auto` now stops sooner."""
    experiment, objective = setup.experiment, setup.objective
    for index, run_config in enumerate(experiment.run_configs):
        if experiment.get_value("epochs", index) != AUTO or not can_be_degenerate(objective):
            continue
        with suppress(InputError):  # an invalid run has no result to preserve
            config = setup.build_config(index)
            if config.until_converged:
                legacy_config = replace(config, stops_at_degenerate_minimum=False)
                step_count = Trainer(objective, legacy_config).run_to_end().steps
                if step_count != Trainer(objective, config).run_to_end().steps:
                    # `until_converged` implies the full batch, so an epoch is one step.
                    experiment = experiment.with_run_config(
                        index, options={**run_config.options, "epochs": step_count}
                    )
    return experiment
