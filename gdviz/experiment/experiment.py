"""An experiment: one objective and the runs compared on it. Immutable; edits return a new instance."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gdviz.data.dataset import Dataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.applicability import get_rejection_reason, get_run_settings, has_effect
from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.keyword_errors import describe_unknown_option
from gdviz.experiment.options import (
    MAX_RUNS,
    MODEL_OPTIONS,
    OPTIONS,
    PER_RUN_OPTION_NAMES,
    SETTINGS,
    SOURCE_OPTIONS,
)
from gdviz.experiment.run_names import build_run_name
from gdviz.models.common.supervised import Model
from gdviz.models.registry import MODELS
from gdviz.objectives.formula import parse_formula
from gdviz.objectives.protocol import Objective
from gdviz.optimizers import OPTIMIZERS
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO, Number, Option

if TYPE_CHECKING:
    from gdviz.data.table import Table

Options = Mapping[str, Any]
SOURCE_NAMES = {option.name for option in SOURCE_OPTIONS}
# Reset when the source changes, since values tuned for one source are poor defaults for another.
SOURCE_DEPENDENT_OPTIONS = (
    SOURCE_NAMES
    | COLUMN_OPTION_NAMES
    | {"rows", "noise", "model", "scale", "start", "lr", "epochs", "path"}
    | MODEL_OPTIONS.keys()
)
# Changing any of these invalidates the start.
MODEL_SHAPE_OPTIONS = {"model", "degree", "intercept", "layers"}


def omit_keys(options: Options, names: Container[str]) -> dict[str, Any]:
    """Return a copy of `options` without the keys in `names`."""
    return {name: value for name, value in options.items() if name not in names}


@dataclass(frozen=True)
class RunConfig:
    """The configuration of one compared run. Its `options` may override the shared start and seed."""

    options: Options = field(default_factory=dict)
    name: str = ""  # if empty, the name is generated from the options
    colour: int = 0  # palette index
    visible: bool = True


@dataclass(frozen=True)
class Experiment:
    """A source, shared options and runs. Stores only explicit options; `get_value` resolves defaults."""

    source: Table | Dataset | None = None  # None for a sample, a landscape or a formula
    shared_options: Options = field(default_factory=dict)
    run_configs: tuple[RunConfig, ...] = (RunConfig(),)
    objective: Objective | None = None  # written in Python; it replaces `source`, a landscape or a formula

    @property
    def has_data(self) -> bool:
        """Whether the objective is a model on data, not a landscape or a formula."""
        has_formula = "landscape" in self.shared_options or "formula" in self.shared_options
        return self.objective is None and not has_formula

    @cached_property
    def model(self) -> Model:
        return MODELS[self.get_value("model")]

    @property
    def table(self) -> Table | None:
        """The source if it is a table, else None."""
        return None if isinstance(self.source, Dataset) else self.source

    @property
    def table_path(self) -> Path | None:
        return None if self.table is None else self.table.path

    @cached_property
    def sample(self) -> str | None:
        """The name of the built-in sample in use, or None for any other source."""
        if self.source is not None or not self.has_data:
            return None
        name: str = self.shared_options.get(
            "sample", MODELS[self.shared_options.get("model", "line")].default_sample
        )
        return name

    def get_explicit_options(self, run_index: int = 0) -> dict[str, Any]:
        """Return the keyword arguments that reproduce run `run_index` on the same source."""
        return {**self.shared_options, **self.run_configs[run_index].options}

    def get_value(self, name: str, run_index: int = 0) -> Any:
        """Return option `name` of run `run_index`: explicit, else the sample's, model's or global default."""
        explicit_options = self.get_explicit_options(run_index)
        if name in explicit_options:
            return explicit_options[name]
        sample_defaults = self._sample_defaults
        if (
            name == "optimizer"
            and name not in sample_defaults
            and self._defaults_to_proximal(explicit_options)
        ):
            return "proximal"
        if name in sample_defaults and (name != "lr" or self._is_sample_lr_applicable(run_index)):
            default_value = sample_defaults[name]
        elif name != "model" and self.has_data and name in self.model.defaults:
            default_value = self.model.defaults[name]
        else:
            return self.get_option(name, run_index).default
        # A sample's or model's default method or schedule is dropped for a line-search optimizer, which
        # cannot use it.
        is_overridden = (
            name in ("method", "schedule")
            and OPTIMIZERS[self.get_value("optimizer", run_index)].has_line_search
        )
        return OPTIONS[name].default if is_overridden else default_value

    def _defaults_to_proximal(self, explicit_options: Options) -> bool:
        """Return whether the default optimizer is proximal, as it is for a linear model with `l1`.

        An explicit `lr` disables this, since it was chosen for gradient descent.
        """
        is_lasso = bool(explicit_options.get("l1")) and self.has_data and self.model.objective_type.is_convex
        return is_lasso and explicit_options.get("lr", AUTO) == AUTO and not explicit_options.get("path")

    def pin_optimizer(self, changes: Options, run_index: int = 0) -> Options:
        """Return `changes`, plus the optimizer of run `run_index` if their `lr` would change its default."""
        if "lr" not in changes or "optimizer" in changes:
            return changes
        optimizer = self.get_value("optimizer", run_index)
        experiment = self.with_run_config(
            run_index, options=_merge_options(self.run_configs[run_index].options, {"lr": changes["lr"]})
        )
        is_unchanged = experiment.get_value("optimizer", run_index) == optimizer
        return changes if is_unchanged else {**changes, "optimizer": optimizer}

    def get_selected_value(self, name: str) -> Any:
        """Return shared option `name` as set by the user or the sample, or None if neither sets it."""
        return {**self._sample_defaults, **self.shared_options}.get(name)

    def _is_sample_lr_applicable(self, run_index: int) -> bool:
        """Return whether run `run_index` has the optimizer, loss and scale of the sample's `lr`."""
        sample_defaults = self._sample_defaults
        return all(
            self.get_value(name, run_index)
            == {**self.model.defaults, **sample_defaults}.get(name, OPTIONS[name].default)
            for name in ("optimizer", "loss", "scale")
        )

    @cached_property
    def _sample_defaults(self) -> Options:
        if self.sample is None:
            return {}
        sample = SAMPLES[self.sample]
        changed_names = {
            name
            for name in self.shared_options.keys() & MODEL_SHAPE_OPTIONS
            if self.shared_options[name] != sample.defaults.get(name, OPTIONS[name].default)
        }
        applicable_defaults = {} if "model" in changed_names else sample.defaults
        if changed_names:
            applicable_defaults = omit_keys(applicable_defaults, {"start"})
        if "degree" in changed_names:  # unscaled powers of x are too ill-conditioned to converge
            applicable_defaults = omit_keys(applicable_defaults, {"scale"})
        return {"sample": self.sample, "rows": sample.row_count, "noise": sample.noise, **applicable_defaults}

    def get_option(self, name: str, run_index: int = 0) -> Option:
        """Return the declaration of option or hyperparameter `name` for run `run_index`."""
        if name in OPTIONS:
            return OPTIONS[name]
        return {setting.name: setting for setting in self.get_settings(run_index)}.get(name, SETTINGS[name])

    def get_settings(self, run_index: int = 0) -> tuple[Number, ...]:
        """Return the declarations of the hyperparameters that run `run_index` uses."""
        return get_run_settings(self, run_index)

    def is_applicable(self, name: str, run_index: int = 0) -> bool:
        """Return whether option `name` affects run `run_index`, given the other options."""
        return has_effect(self, name, run_index)

    def get_run_name(self, run_index: int) -> str:
        """Return the display name of run `run_index`."""
        return build_run_name(self, run_index)

    def find_unused_options(self, names: Iterable[str], run_index: int = 0) -> list[str]:
        """Return those of `names` that are set explicitly but have no effect on run `run_index`."""
        return [
            name
            for name in names
            if name in self.get_explicit_options(run_index) and not self.is_applicable(name, run_index)
        ]

    def with_source(self, source: Table | Dataset | None) -> Self:
        """Return a copy that uses `source`, with `SOURCE_DEPENDENT_OPTIONS` reset."""
        run_configs = tuple(
            replace(run_config, options=omit_keys(run_config.options, SOURCE_DEPENDENT_OPTIONS))
            for run_config in self.run_configs
        )
        return replace(
            self,
            source=source,
            objective=None,
            shared_options=omit_keys(self.shared_options, SOURCE_DEPENDENT_OPTIONS),
            run_configs=run_configs,
        )._drop_unused_options()

    def with_points(self, points: Dataset) -> Self:
        """Return a copy whose data is the user-edited `points`, preserving all other effective options."""
        retained_options = omit_keys(
            {**self._sample_defaults, **self.shared_options},
            {"sample", "rows", "noise", *COLUMN_OPTION_NAMES},
        )
        inherited_names = PER_RUN_OPTION_NAMES & retained_options.keys()
        run_configs = tuple(
            replace(
                run_config,
                options={
                    **{name: self.get_value(name, run_index) for name in inherited_names},
                    **run_config.options,
                },
            )
            for run_index, run_config in enumerate(self.run_configs)
        )
        return replace(
            self,
            source=points,
            shared_options=omit_keys(retained_options, inherited_names),
            run_configs=run_configs,
        )

    def with_run_configs(self, run_configs: tuple[RunConfig, ...]) -> Self:
        """Return a copy with `run_configs`; raise InputError unless there are 1 to `MAX_RUNS`."""
        if not 1 <= len(run_configs) <= MAX_RUNS:
            raise InputError(f"An experiment must have 1 to {MAX_RUNS} runs, got {len(run_configs)}.")
        return replace(self, run_configs=run_configs)

    def with_run_config(self, run_index: int, **changes: Any) -> Self:
        """Return a copy with the fields in `changes` replaced in the `RunConfig` at `run_index`."""
        run_configs = list(self.run_configs)
        run_configs[run_index] = replace(run_configs[run_index], **changes)
        return self.with_run_configs(tuple(run_configs))

    def with_options(self, changes: Options, run_index: int = 0) -> Self:
        """Return a copy with `changes` validated and applied; a value of None restores the default.

        Per-run options apply only to run `run_index`.
        """
        parsed_changes = {name: _parse_option(name, value) for name, value in changes.items()}
        sources = sorted(name for name in SOURCE_NAMES if parsed_changes.get(name) is not None)
        if len(sources) > 1:
            raise InputError(
                f"Give one data source or function, not both {sources[0]} and {sources[1]}.", sources[1]
            )
        if sources == ["formula"]:
            parse_formula(parsed_changes["formula"])
        is_new_source = sources and self._is_new_source(sources[0], parsed_changes[sources[0]])
        experiment = self.with_source(None) if is_new_source else self
        if any(
            parsed_changes[name] != experiment.get_value(name)
            for name in parsed_changes.keys() & MODEL_SHAPE_OPTIONS
        ):
            parsed_changes = {"start": None, **parsed_changes}
        previous_bug = experiment.get_value("mistake", run_index)
        if parsed_changes.get("mistake", previous_bug) != previous_bug:
            parsed_changes = {"variant": None, **parsed_changes}
        shared_changes = omit_keys(parsed_changes, PER_RUN_OPTION_NAMES)
        run_configs = tuple(
            replace(run_config, options=omit_keys(run_config.options, shared_changes))
            for run_config in experiment.run_configs
        )
        experiment = replace(
            experiment,
            shared_options=_merge_options(experiment.shared_options, shared_changes),
            run_configs=run_configs,
        )
        experiment = experiment.with_run_config(
            run_index,
            options=_merge_options(run_configs[run_index].options, omit_keys(parsed_changes, shared_changes)),
        )
        for name, value in sorted(parsed_changes.items()):
            if value is not None and (reason := get_rejection_reason(experiment, name, run_index)):
                raise InputError(f"{name} {reason}.", name)
        return experiment._drop_unused_options()

    def _is_new_source(self, source_name: str, value: str) -> bool:
        """Return whether `value` selects a different source. Replacing one formula by another does not."""
        previous_value = self.shared_options.get(source_name)
        return previous_value is None or (source_name != "formula" and previous_value != value)

    def _drop_unused_options(self) -> Self:
        """Return a copy without the settings of any optimizer, schedule, model or loss no longer in use."""
        unused_names = [
            SETTINGS.keys() - {setting.name for setting in self.get_settings(run_index)}
            for run_index in range(len(self.run_configs))
        ]
        run_configs = tuple(
            replace(run_config, options=omit_keys(run_config.options, names))
            for run_config, names in zip(self.run_configs, unused_names, strict=True)
        )
        inapplicable_names = {name for name in MODEL_OPTIONS if not self.is_applicable(name)}
        if self.model.is_classifier or (
            self.shared_options.get("loss") == "log" and not self.model.supports_log_loss
        ):
            inapplicable_names.add("loss")
        return replace(
            self,
            shared_options=omit_keys(self.shared_options, unused_names[0] | inapplicable_names),
            run_configs=run_configs,
        )


def _parse_option(name: str, value: Any) -> Any:
    declarations = OPTIONS | SETTINGS
    if name not in declarations:
        raise InputError(describe_unknown_option(name, declarations))
    return None if value is None else declarations[name].parse(value)


def _merge_options(options: Options, changes: Options) -> dict[str, Any]:
    return {name: value for name, value in {**options, **changes}.items() if value is not None}


def create_experiment(source: Table | Dataset | None, options: Options) -> Experiment:
    """Create a single-run experiment from command-line or Python API arguments.

    Parameters
    ----------
    source : Table or Dataset or None
        None if `options` select a sample, landscape or formula.
    options : Options
        `batch_size` without `method` implies "minibatch"; `scale=None` means "none".

    Raises
    ------
    InputError
        If an option is invalid or conflicts with `source`.
    """
    for name in SOURCE_NAMES:
        if source is not None and options.get(name) is not None:
            raise InputError(f"Give one data source or function, not both your data and a {name}.", name)
    implied_options = {"scale": "none"} if options.get("scale", "") is None else {}
    if options.get("batch_size") is not None and options.get("method") is None:
        implied_options["method"] = "minibatch"
    return Experiment(source).with_options({**options, **implied_options})
