"""Reading and writing of .gdviz files, specified in docs/file-format.md.

Besides the explicit options, a file records the defaults, the automatic values and a sample's points. A
release that would choose different values uses the recorded ones, so runs stay reproducible.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gdviz.data.dataset import Dataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.datasets import load_dataset, requires_labels
from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.serialization import (
    JsonObject,
    deserialize_dataset,
    deserialize_experiment,
    deserialize_view,
    get_run_mappings,
    get_typed_value,
    serialize_dataset,
    serialize_experiment,
    serialize_view,
)
from gdviz.experiment.experiment import Experiment, Options, omit_keys
from gdviz.experiment.legacy_stopping import pin_legacy_epochs
from gdviz.experiment.options import MODEL_OPTIONS, OPTIONS, PER_RUN_OPTION_NAMES
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import Supervised
from gdviz.training.batches import Batches
from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO, Number
from gdviz.utils.progress import report_progress, scale_progress

SUFFIX = ".gdviz"
FORMAT, VERSION = "gdviz experiment", 2
MAX_BYTES = 600_000_000  # enough for 55 million numbers
MAX_VALUES = 1_000_000  # a parsed JSON value takes far more memory than its text
JSON_VALUE_DELIMITERS = ",[{"
STOPPING_RULE = 2  # absent in files before 3.0, whose runs did not stop at a degenerate minimum
AUTO_OPTION_NAMES = ("start", "lr", "epochs")  # each can depend on the preceding ones
SAMPLE_OPTION_NAMES = {"sample", "rows", "noise"}
PLAYHEAD = Number("playhead", "Playhead", 0.0, "The playback position.")


def is_experiment_file(path: Path) -> bool:
    """Return whether `path` has the .gdviz suffix, ignoring case."""
    return path.suffix.lower() == SUFFIX


def has_file_changed(path: Path, digest: str) -> bool:
    """Return whether `path` is readable and its SHA-256 differs from `digest`."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != digest
    return False


def save_document(
    document: Document, previous_setup: Setup | None, path: Path, expected_digest: str | None = None
) -> str:
    """Write `document` to `path` atomically and return the file's SHA-256 hex digest.

    Parameters
    ----------
    document : Document
        The document to save.
    previous_setup : Setup or None
        A setup whose unchanged parts are reused.
    path : Path
        Output file.
    expected_digest : str, optional
        If given, an existing file with a different digest is not overwritten.

    Raises
    ------
    InputError
        If the digest differs, or the output exceeds `MAX_BYTES` or `MAX_VALUES`.
    """
    experiment = document.experiment
    if experiment.objective is not None:
        raise InputError(
            "A gdviz file holds no code, so it cannot store an objective that is written in Python. "
            "Export a csv file instead."
        )
    mapping = serialize_experiment(experiment)
    mapping["defaults"] = omit_keys(
        _collect_defaults(experiment, 0), PER_RUN_OPTION_NAMES | experiment.shared_options.keys()
    )
    with scale_progress(0, 0.5):
        setup = _try_build_setup(experiment, previous_setup)
        auto_values = list(_iter_auto_values(experiment, setup))
    for run_index, run_mapping in enumerate(mapping["runs"]):
        defaults = _collect_defaults(experiment, run_index)
        run_mapping["defaults"] = {
            name: defaults[name]
            for name in omit_keys(defaults, run_mapping["options"])
            if name in PER_RUN_OPTION_NAMES
        }
        run_mapping["automatic"] = auto_values[run_index]
    mapping |= {"playhead": float(document.playhead), "view": serialize_view(document.view)}
    mapping["stopping_rule"] = STOPPING_RULE
    if experiment.has_data:
        mapping["automatic"] = {} if experiment.get_selected_value("scale") else _get_auto_scale(setup)
        mapping["data"] = serialize_dataset(_get_dataset(experiment, setup))
    report_progress(0.5)
    encoder, digest = json.JSONEncoder(indent=1, allow_nan=False), hashlib.sha256()
    with atomic.open_atomic(path) as file:
        byte_count, value_count = 1, 0
        for chunk in encoder.iterencode({"format": FORMAT, "version": VERSION, **mapping}):
            digest.update(encoded := chunk.encode())
            byte_count += file.write(encoded)
            value_count += sum(map(chunk.count, JSON_VALUE_DELIMITERS))
            if byte_count > MAX_BYTES or value_count > MAX_VALUES:  # the file could not be loaded
                limit = f"{MAX_BYTES:,} bytes and {MAX_VALUES:,} separate values"
                raise InputError(f"Cannot save {path.name}: a saved experiment has at most {limit}.")
        file.write(b"\n")
        digest.update(b"\n")
        report_progress(1)
        if expected_digest is not None and has_file_changed(path, expected_digest):
            raise InputError(f"Cannot save {path.name}: another window or program has just changed it.")
    return digest.hexdigest()


def load_document(path: Path) -> Document:
    """Load the .gdviz file at `path`; raise InputError if it is unreadable or invalid."""
    try:
        mapping, digest = _read_json(path)
        report_progress(0.3)
        try:
            mapping = _migrate_version_1(mapping) if mapping["version"] == 1 else mapping
            experiment = _parse_experiment(mapping)
            view = deserialize_view(get_typed_value(mapping, "view", {}), len(experiment.run_configs))
            playhead = float(PLAYHEAD.parse(mapping.get("playhead", 0)))
            recorded_values: list[Options] = [
                get_typed_value(run_mapping, "automatic", {}) for run_mapping in get_run_mappings(mapping)
            ]
            with scale_progress(0.3, 1):
                experiment = _apply_recorded_values(
                    experiment, get_typed_value(mapping, "automatic", {}), recorded_values
                )
                if "stopping_rule" not in mapping and (setup := _try_build_setup(experiment)):
                    experiment = pin_legacy_epochs(setup)
        except InputError as error:
            raise InputError(f"it is damaged. {error}") from error
    except InputError as error:
        raise InputError(f"Cannot read {path.name}: {str(error).removesuffix('.')}.") from error
    report_progress(1)
    return Document(experiment, view, playhead, path, digest)


def _read_json(path: Path) -> tuple[JsonObject, str]:
    """Return the JSON object in `path` and the file's SHA-256."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it has more than {MAX_BYTES:,} bytes, which is the limit")
        text = path.read_bytes()
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower()) from error
    if _count_json_values(text) > MAX_VALUES:
        raise InputError(f"it has more than {MAX_VALUES:,} separate values, which is the limit")
    try:
        mapping = json.loads(text)
    except (ValueError, RecursionError) as error:
        location_text = f" at line {error.lineno:,}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            f"it is damaged, or not a saved experiment: its JSON is invalid{location_text}"
        ) from error
    if not isinstance(mapping, dict) or mapping.get("format") != FORMAT:
        raise InputError("it is not a saved experiment")
    if type(mapping.get("version")) is not int or mapping["version"] < 1:
        raise InputError(f"it is damaged: 'version' must be 1 or more, got {mapping.get('version')!r:.60}")
    if mapping["version"] > VERSION:
        raise InputError("it was saved by a newer gdviz; upgrade to open it")
    return mapping, hashlib.sha256(text).hexdigest()


def _count_json_values(text: bytes) -> int:
    """Return an upper bound on the number of values in the JSON `text`, without parsing it."""
    offsets = range(0, len(text), 2**20)  # count in blocks so that other threads can run
    delimiters = JSON_VALUE_DELIMITERS.encode()
    return sum(text.count(byte, offset, offset + offsets.step) for offset in offsets for byte in delimiters)


def _migrate_version_1(mapping: JsonObject) -> JsonObject:
    """Return `mapping` with the implicit conventions of format version 1 made explicit."""
    options, defaults = (
        dict(get_typed_value(mapping, key, dict[str, Any]())) for key in ("options", "defaults")
    )
    if isinstance(options.get("formula"), str):
        # In version 1 every formula is a function of x and y, even if it uses only one of them.
        formula = options["formula"].rpartition("=")[2]
        if not {"x", "y"} <= _get_formula_letters(formula):
            options["formula"] = f"f(x, y) = {formula.strip()}"
    if defaults.get("scale") == "standard" and "rows" not in {**defaults, **options}:
        del defaults["scale"]  # one column is still standardized by default; several may need whitening
    if "batch_size" in options:
        defaults.setdefault("method", "batch")
    return {**mapping, "options": options, "defaults": defaults}


def _get_formula_letters(formula: str) -> set[str]:
    return set(re.sub("exp|max", "", formula.lower()))


def _get_dataset(experiment: Experiment, setup: Setup | None) -> Dataset:
    if isinstance(experiment.source, Dataset):
        return experiment.source  # the original, before class encoding
    dataset = setup.dataset if setup else load_dataset(experiment)
    assert dataset is not None
    return dataset


def _collect_defaults(experiment: Experiment, run_index: int) -> dict[str, Any]:
    """Return the effective value of each option of run `run_index`, to be recorded as its defaults."""
    names = [*OPTIONS, *(setting.name for setting in experiment.get_settings(run_index))]
    unused_names = COLUMN_OPTION_NAMES | ({"noise"} if experiment.source is not None else set())
    unused_names |= {name for name in MODEL_OPTIONS if not experiment.is_applicable(name)}
    if requires_labels({**experiment.shared_options, "model": experiment.get_value("model")}) is None:
        unused_names.add("loss")  # inferred from the data, which is saved
    values = {name: experiment.get_value(name, run_index) for name in names if name not in unused_names}
    values["scale"] = experiment.get_selected_value("scale")
    base_experiment = replace(experiment, run_configs=Experiment().run_configs)
    values |= {name: base_experiment.get_value(name) for name in ("start", "seed")}
    return {name: value for name, value in values.items() if value is not None}


def _try_build_setup(experiment: Experiment, previous_setup: Setup | None = None) -> Setup | None:
    with suppress(Exception):  # an experiment that cannot run, for any reason, must still save and open
        return Setup.from_experiment(experiment, previous_setup)
    return None


def _get_auto_scale(setup: Setup | None) -> dict[str, Any]:
    return {"scale": setup.objective.scale} if setup and isinstance(setup.objective, Supervised) else {}


def _iter_auto_values(experiment: Experiment, setup: Setup | None) -> Iterator[dict[str, Any]]:
    """Yield, for each run, the resolved values of its `auto` options and default start."""
    for run_index in range(len(experiment.run_configs)):
        report_progress(run_index / len(experiment.run_configs))
        yield _resolve_auto_values(experiment, setup, run_index)


def _resolve_auto_values(experiment: Experiment, setup: Setup | None, run_index: int) -> dict[str, Any]:
    """Return the automatic values of run `run_index`.

    `setup` may differ from `experiment` in its per-run options.
    """
    if experiment.get_value("path", run_index):  # an external path has no automatic values
        return {}
    values: dict[str, Any] = {}
    with suppress(Exception):  # a run that cannot start must still save and open
        assert setup is not None
        config = replace(setup, experiment=experiment).build_config(run_index)
        epochs = config.steps // Batches(setup.objective, config).steps_per_epoch
        values = {"lr": config.lr, "start": config.start}
        if not config.until_converged:
            values["epochs"] = epochs
    return {
        name: value for name, value in values.items() if experiment.get_value(name, run_index) in (None, AUTO)
    }


def _parse_experiment(mapping: JsonObject) -> Experiment:
    """Build the experiment in `mapping`, keeping the recorded defaults that have since changed."""
    run_mappings = get_run_mappings(mapping)
    options = _merge_recorded_defaults(mapping)
    source = None
    if options.get("landscape") is None and options.get("formula") is None:
        source = deserialize_dataset(get_typed_value(mapping, "data", {})) if "data" in mapping else None
        if source is None and "sample" not in options:
            raise InputError("It has no data.")
    explicit_mapping = {
        "options": options,
        "runs": [
            {**run_mapping, "options": _merge_recorded_defaults(run_mapping)} for run_mapping in run_mappings
        ],
    }
    if source is not None and _can_regenerate(options, source):
        source = None
    elif source is not None:
        explicit_mapping["options"] = omit_keys(options, SAMPLE_OPTION_NAMES)
    experiment = deserialize_experiment(explicit_mapping, source)
    for name in _get_defaulted_names(mapping):
        reduced_experiment = replace(experiment, shared_options=omit_keys(experiment.shared_options, {name}))
        experiment = reduced_experiment if _has_same_values(reduced_experiment, experiment) else experiment
    for run_index, run_mapping in enumerate(run_mappings):
        for name in _get_defaulted_names(run_mapping):
            reduced_experiment = experiment.with_run_config(
                run_index, options=omit_keys(experiment.run_configs[run_index].options, {name})
            )
            experiment = (
                reduced_experiment if _has_same_values(reduced_experiment, experiment) else experiment
            )
    return experiment


def _merge_recorded_defaults(mapping: JsonObject) -> dict[str, Any]:
    return {**get_typed_value(mapping, "defaults", {}), **get_typed_value(mapping, "options", {})}


def _get_defaulted_names(mapping: JsonObject) -> Iterable[str]:
    return omit_keys(mapping.get("defaults", {}), mapping.get("options", {}))


def _has_same_values(experiment: Experiment, other_experiment: Experiment) -> bool:
    return all(
        _collect_defaults(experiment, run_index) == _collect_defaults(other_experiment, run_index)
        for run_index in range(len(experiment.run_configs))
    )


def _can_regenerate(options: Options, saved_dataset: Dataset) -> bool:
    if str(options.get("sample")) not in SAMPLES or options.get("rows") != len(saved_dataset):
        return False
    rows, noise, seed = (OPTIONS[name].parse(options.get(name, 0)) for name in ("rows", "noise", "seed"))
    generated_dataset = SAMPLES[options["sample"]].generate_dataset(rows, noise, seed)
    has_same_names = all(
        getattr(generated_dataset, name) == getattr(saved_dataset, name)
        for name in ("x_columns", "y_name", "classes")
    )
    return (
        has_same_names
        and np.array_equal(generated_dataset.features, saved_dataset.features)
        and np.array_equal(generated_dataset.y, saved_dataset.y)
    )


def _apply_recorded_values(
    experiment: Experiment, shared_values: Options, recorded_values: list[Options]
) -> Experiment:
    """Return `experiment` with each recorded value pinned where `auto` now resolves to a different one."""
    if not shared_values and not any(recorded_values):
        return experiment
    setup = _try_build_setup(experiment)
    if (
        "scale" in shared_values
        and not experiment.get_selected_value("scale")
        and _get_auto_scale(setup) not in ({}, {"scale": shared_values["scale"]})
    ):
        experiment = experiment.with_options({"scale": shared_values["scale"]})
        setup = _try_build_setup(experiment)
    for run_index, (saved_values, current_values) in enumerate(
        zip(recorded_values, _iter_auto_values(experiment, setup), strict=True)
    ):
        saved_values = {
            name: OPTIONS[name].parse(saved_values[name])
            for name in AUTO_OPTION_NAMES
            if name in saved_values and experiment.get_value(name, run_index) in (None, AUTO)
        }
        for name, value in saved_values.items():
            if value != current_values.get(name):  # pinning a value can change the later automatic ones
                pinned_options = experiment.pin_optimizer({name: value}, run_index)
                experiment = experiment.with_run_config(
                    run_index, options={**experiment.run_configs[run_index].options, **pinned_options}
                )
                current_values = _resolve_auto_values(experiment, setup, run_index)
    return experiment
