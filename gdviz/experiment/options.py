"""Option declarations. Settings are declared with the optimizer, schedule or loss that uses them."""

from collections.abc import Mapping
from typing import Any

from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.column_options import COLUMN_OPTIONS
from gdviz.models.common.losses import L1, L2, LOSSES
from gdviz.models.common.scaling import SCALES
from gdviz.models.registry import MODEL_LABELS, MODELS
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.bugs.registry import BUGS
from gdviz.training.external.trajectory import PATH
from gdviz.utils.option_types import AUTO, Choice, Number, Option, Point

MAX_STEPS = 50_000_000
MAX_COLUMNS = 2000  # after polynomial expansion
MAX_ELEMENTS = 250_000_000  # rows times columns: 2 GB
MAX_HESSIAN_SIZE = 1000  # parameters
MAX_RUNS = 8
MAX_SAMPLE_ROWS = 10_000_000


def get_labels(registry: Mapping[str, Any]) -> dict[str, str]:
    """Return the label of each entry of `registry`, keyed by name."""
    return {name: entry.label for name, entry in registry.items()}


SOURCE_OPTIONS = (
    Choice("sample", "Sample", None, "A built-in synthetic data set to train on.", get_labels(SAMPLES)),
    Choice(
        "landscape",
        "Landscape",
        None,
        "A standard test function to minimise, with no data.",
        get_labels(LANDSCAPES),
    ),
    Option(
        "formula", "f(x, y)", None, "A function of one or two variables to minimise, such as 0.1*x^2 + 2*y^2."
    ),
)
ROWS = Number("rows", "Rows", None, "How many points the sample has.", 2, MAX_SAMPLE_ROWS, is_integer=True)
NOISE = Number(
    "noise",
    "Noise",
    0.0,
    "The standard deviation of the noise in a sample's y, or in a landscape's gradient.",
    high=1e50,
)
MODEL_OPTIONS = {option.name: option for model in MODELS.values() for option in model.options}
SUPERVISED_OPTIONS = (
    Choice("model", "Fit", "line", "The kind of curve or boundary that is fitted.", MODEL_LABELS),
    *MODEL_OPTIONS.values(),
    Choice(
        "loss",
        "Loss",
        "mse",
        "The loss function, which reduces the errors of all rows to one number.",
        get_labels(LOSSES),
    ),
    Number(
        "holdout",
        "Test fraction",
        0.0,
        "The fraction of rows kept out of training, to test the fit on data it has not seen.",
        high=1,
        excludes_high=True,
    ),
    Choice("split", "Test rows", "random", "Which rows are held out.", {"random": "Random", "tail": "Last"}),
    Choice(
        "scale",
        "Scale",
        "standard",
        "Centring, standardising and whitening improve conditioning; the path changes, the optimum does not.",
        SCALES,
    ),
)
START = Point(
    "start", "Start", None, "A number for each parameter, such as SLOPE,INTERCEPT in data units, or random."
)
SEED = Number(
    "seed",
    "Seed",
    0,
    "The same seed gives the same sample, split and shuffles.",
    0,
    2**32 - 1,
    is_integer=True,
)
BATCH_OPTIONS = (
    Choice(
        "method",
        "Method",
        "batch",
        "Whether each step's gradient uses all rows, a mini-batch or a single row.",
        {"batch": "Batch", "minibatch": "Mini-batch", "sgd": "SGD"},
    ),
    Number(
        "batch_size",
        "Batch size",
        16,
        "The rows in a mini-batch: more rows give less gradient noise.",
        1,
        1e9,
        is_integer=True,
    ),
    Choice(
        "order",
        "Row order",
        "shuffle",
        "Rows are shuffled for each epoch, taken sequentially, or sampled with replacement.",
        {"shuffle": "Shuffled", "file": "Sequential", "replace": "With replacement"},
    ),
)
TRAINING_OPTIONS = (
    Choice(
        "optimizer",
        "Optimizer",
        "plain",
        "The update rule that turns a gradient into a step.",
        get_labels(OPTIMIZERS),
    ),
    Number(
        "lr",
        "Learning rate",
        AUTO,
        "The size of a step: too small converges slowly, too large diverges.",
        excludes_low=True,
    ),
    Choice(
        "schedule",
        "Schedule",
        "constant",
        "How the learning rate changes during the run.",
        get_labels(SCHEDULES),
    ),
    Number(
        "epochs",
        "Epochs",
        AUTO,
        "Passes over the rows; auto trains until convergence, or for a fixed count if the run is noisy.",
        high=MAX_STEPS,
        is_integer=True,
    ),
    Number(
        "tolerance",
        "Tolerance",
        None,
        "Stops early once three epochs in a row each move less than this fraction of the distance travelled.",
    ),
    Choice(
        "mistake",
        "Mistake",
        "none",
        "A common bug in the training loop, injected to show its effect.",
        {"none": "None"} | get_labels(BUGS),
    ),
)

OPTIONS: dict[str, Option] = {
    option.name: option
    for option in (
        *SOURCE_OPTIONS,
        *COLUMN_OPTIONS,
        ROWS,
        NOISE,
        *SUPERVISED_OPTIONS,
        START,
        SEED,
        *BATCH_OPTIONS,
        *TRAINING_OPTIONS,
        PATH,
    )
}


def collect_settings(*registries: Mapping[str, Any]) -> dict[str, Number]:
    """Return the settings of all entries of `registries`, keyed by name; the first declaration wins."""
    entries = [entry for registry in registries for entry in registry.values()]
    settings: dict[str, Number] = {}
    for setting in (setting for entry in entries for setting in entry.settings):
        settings.setdefault(setting.name, setting)
    return settings


CLIP = Number(
    "clip",
    "Gradient clipping",
    None,
    "A gradient whose norm exceeds this is rescaled to it.",
    excludes_low=True,
)
RUN_SETTINGS = collect_settings(OPTIMIZERS, SCHEDULES, BUGS) | {CLIP.name: CLIP}
SETTINGS = RUN_SETTINGS | collect_settings(LOSSES, LANDSCAPES) | {L1.name: L1, L2.name: L2}
PER_RUN_OPTION_NAMES = {
    option.name for option in (*BATCH_OPTIONS, *TRAINING_OPTIONS, PATH)
} | RUN_SETTINGS.keys()
