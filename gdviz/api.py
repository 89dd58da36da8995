"""The Python API of gdviz."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gdviz.checking.result import CheckResult
from gdviz.data.dataset import Dataset
from gdviz.data.from_arrays import convert_to_dataset
from gdviz.experiment.datasets import requires_labels
from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment, create_experiment
from gdviz.experiment.keyword_errors import describe_unused_option
from gdviz.experiment.runs import run as runs
from gdviz.experiment.runs.comparison import merge_runs
from gdviz.experiment.setup import Setup
from gdviz.export.exportable import Exportable
from gdviz.export.qt_application import can_use_qt, is_event_loop_running, load_qt
from gdviz.utils.errors import InputError

MAX_LISTED_ROWS = 5  # in the warning about skipped rows


class ProblemSummary(NamedTuple):
    """The type of `Run.problem`."""

    names: tuple[str, ...]  # parameter names


class Run(runs.Run, Exportable):
    """A finished training run, as returned by `fit`.

    Parameters, predictions and losses are in data units. Steps are indexed like a list: 0 is the start and -1
    is the last. A notebook displays a run as an image with its diagnosis.

    Attributes
    ----------
    params : tuple of float
        The final parameters: the weights, then the intercept.
    optimum : tuple of float or None
        The parameters of the best minimum, if one is known.
    path : ndarray of shape (steps + 1, n_parameters)
        The parameters at every step. Above 1 GB it raises InputError; use `params_at` then.
    status : str
        The status of the diagnosis, such as "converged" or "diverged".
    message : str
        The diagnosis in words, with the advice of the fix.
    fix : dict or None
        Keyword overrides that fixed or improved the run in a trial.
    steps : int
        The number of updates.
    epochs : float or None
        The number of passes over the training rows.
    lr, lr_limit : float or None
        The learning rate, and the one above which full-batch descent diverges.
    options : dict
        The keyword arguments that were set explicitly.
    problem : ProblemSummary
        Its `names` are those of the parameters.

    See Also
    --------
    race : Compare several runs.
    """

    @property
    def problem(self) -> ProblemSummary:
        """A summary of the objective that was minimized."""
        return ProblemSummary(self.objective.parameter_names)

    def _get_document_and_runs(self) -> tuple[Document, Sequence[runs.Run]]:
        return Document(self.setup.experiment), [self]

    def _get_caption(self) -> str:
        return f"{self.diagnosis.heading}. {self.message}"


class Race(Exportable):
    """Several runs on one objective, as returned by `race`.

    `export`, `picture`, `film` and `show` draw all of them; a csv or py export describes the first.

    Parameters
    ----------
    experiment : Experiment
        Each of its run configurations is trained to the end.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._runs = _train_runs(Setup.from_experiment(experiment))

    @property
    def _experiment(self) -> Experiment:
        return self._runs[0].setup.experiment

    def _get_document_and_runs(self) -> tuple[Document, Sequence[runs.Run]]:
        return Document(self._experiment), self._runs

    def _get_caption(self) -> str:
        get_name = self._experiment.get_run_name
        return "\n".join(
            f"{get_name(run.run_index)}: {run.status}. {run.diagnosis.message}" for run in self._runs
        )

    def __repr__(self) -> str:
        return f"<Race of {'; '.join(self._experiment.get_run_name(run.run_index) for run in self._runs)}>"


class Check(CheckResult, Exportable):
    """The comparison of a training loop's steps with correct descent, as returned by `check`.

    `export`, `picture`, `film` and `show` draw the loop's run beside the correct one.

    Attributes
    ----------
    status : {"correct", "mistake", "unexplained"}
        Whether correct descent, a known bug or neither reproduces the steps.
    mistake : str or None
        The first of `mistakes`.
    mistakes : list of str
        The names of all known bugs that reproduce the steps.
    step : int or None
        The index of the first row that differs from correct descent.
    message : str
        The explanation: the buggy and the correct code, the diagnosis, or the first differing step.
    options : dict
        The keyword arguments with which `fit` reproduces the steps.
    run, correct_run : Run
        The run that reproduces the steps, and the corresponding run of correct descent.
    """

    run_type = Run

    def _get_document_and_runs(self) -> tuple[Document, Sequence[runs.Run]]:
        return self.document, _train_runs(Setup.from_experiment(self.document.experiment, self.run.setup))

    def _get_caption(self) -> str:
        return f"{self.status.capitalize()}. {self.message}"


def _train_runs(setup: Setup) -> list[runs.Run]:
    return [runs.Run(setup, index).run_to_end() for index in range(len(setup.experiment.run_configs))]


def fit(x: Any = None, y: Any = None, **options: Any) -> Run:
    """Run gradient descent on the data (`x`, `y`), or on a `sample`, `landscape` or `formula`.

    Parameters
    ----------
    x : array_like of shape (n_rows,) or (n_rows, n_features), optional
        Features, as a list, an array, a Series or a DataFrame.
    y : array_like of shape (n_rows,), optional
        Targets; required with `x`.
    **options
        The flags of `gdviz run --help`, with _ for -, and settings such as `beta1`.

    Returns
    -------
    Run
        The finished run, also if it diverged.

    Raises
    ------
    InputError
        If the data or an option is invalid. It is a subclass of ValueError.

    Warns
    -----
    UserWarning
        If rows with missing values are skipped, or an option has no effect.

    Examples
    --------
    >>> run = fit([1, 2, 3], [3, 5, 7])
    >>> run.status, round(run.predict(4), 3)
    ('converged', 9.0)
    """
    return Run(Setup.from_experiment(_build_experiment(x, y, options))).run_to_end()


def check(steps: Any, x: Any = None, y: Any = None, **options: Any) -> Check:
    """Compare the parameters from your own training loop with correct descent, step by step.

    By default the data is used unscaled and in its given order, and the learning rate and start are inferred.

    Parameters
    ----------
    steps : array_like, DataFrame, str or path
        The parameters after each step: numbers, printed lines, or a file of them.
    x, y : array_like, optional
        The data, as in `fit`.
    **options
        The options that the loop uses, as in `fit`, except `mistake` and `path`.

    Returns
    -------
    Check
        Whether the steps are correct, and otherwise the bug or the first differing step.

    Raises
    ------
    InputError
        If `steps`, the data or an option is invalid.

    Examples
    --------
    >>> check([10, 14, 19.6, 27.44], formula="x^2", lr=0.2).mistake
    'uphill'
    """
    return Check.from_steps(steps, _build_experiment(x, y, options))


def race(*compared_runs: Run, names: Sequence[str] = ()) -> Race:
    """Combine runs on one objective for side-by-side comparison.

    Parameters
    ----------
    *compared_runs : Run
        One or more results of `fit`.
    names : sequence of str, optional
        One name per run. By default, each run is named after its options.

    Returns
    -------
    Race
        The comparison, to export or show.

    Raises
    ------
    InputError
        If there are not 1 to 8 runs, an argument is not a `Run`, the runs differ in their objective or data,
        or `names` has the wrong length.

    Examples
    --------
    >>> race(fit(landscape="bowl"), fit(landscape="bowl", optimizer="adam"), names=["GD", "Adam"])
    <Race of GD; Adam>
    """
    if not compared_runs or not all(isinstance(run, Run) for run in compared_runs):
        type_names = ", ".join(type(run).__name__ for run in compared_runs) or "no arguments"
        raise InputError(f"gdviz.race takes one or more runs from gdviz.fit, got {type_names:.60}.")
    if isinstance(names, str) or len(names) not in (0, len(compared_runs)):
        raise InputError(f"names must be a list with a name for each run, got {names!r:.60}.", "names")
    experiment = merge_runs(compared_runs)
    for index, name in enumerate(names):
        experiment = experiment.with_run_config(index, name=str(name))
    return Race(experiment)


def show(*args: Any, block: bool | None = None, **options: Any) -> None:
    """Open the window on data, runs, a comparison or a check.

    Parameters
    ----------
    *args
        `x` and `y` as in `fit`, one or more runs, a `Race` or a `Check`.
    block : bool, optional
        Whether to return only when the window closes. Defaults to True unless a Qt event loop is already
        running.
    **options
        As in `fit`. They override the options of a run, a comparison or a check.

    Raises
    ------
    InputError
        If the arguments are invalid, there is no display, or the call is not on the main thread.
    """
    document = _build_document(args, options)
    if not can_use_qt():
        raise InputError("gdviz.show must be called on the main thread.")
    load_qt()
    if block is None:
        block = not is_event_loop_running()
    if block:
        from gdviz.gui.launch import launch_window

        launch_window(lambda: document)
    else:
        from gdviz.gui.launch import open_window

        open_window(lambda: document)


def _build_document(args: tuple[Any, ...], options: dict[str, Any]) -> Document:
    if args and all(isinstance(arg, Run) for arg in args):
        return Document(merge_runs(args).with_options(options))
    if len(args) == 1 and isinstance(args[0], Exportable):
        document = args[0]._get_document_and_runs()[0]
        return replace(document, experiment=document.experiment.with_options(options, document.view.selected))
    if len(args) > 2 or any(isinstance(arg, Exportable) for arg in args):
        raise InputError("Give either x and y, or runs from gdviz.fit, or one race or check.")
    points = dict(zip("xy", args, strict=False))
    return Document(
        _build_experiment(options.pop("x", points.get("x")), options.pop("y", points.get("y")), options)
    )


def _build_experiment(x: Any, y: Any, options: dict[str, Any]) -> Experiment:
    if (x is None) != (y is None):
        raise InputError(f"Give both x and y, or neither; got only {'y' if x is None else 'x'}.")
    dataset = None if x is None else convert_to_dataset(x, y, requires_labels(options))
    experiment = create_experiment(dataset, options)
    if dataset is not None and len(dataset.skipped_rows):
        warnings.warn(_describe_skipped_rows(dataset), stacklevel=3)
    for name in experiment.find_unused_options(options):
        warnings.warn(describe_unused_option(name), stacklevel=3)
    return experiment


def _describe_skipped_rows(dataset: Dataset) -> str:
    skipped_rows = dataset.skipped_rows
    skipped_count = len(skipped_rows)
    indices = ", ".join(map(str, skipped_rows[:MAX_LISTED_ROWS])) + ", …" * (skipped_count > MAX_LISTED_ROWS)
    return (
        f"Skipped {skipped_count:,} of {len(dataset) + skipped_count:,} rows in which x or y is missing or "
        f"not finite (row indices: {indices})."
    )
