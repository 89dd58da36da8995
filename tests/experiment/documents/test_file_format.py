import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdviz import InputError
from gdviz.data.dataset import Dataset
from gdviz.data.from_arrays import convert_to_dataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment import setup
from gdviz.experiment.documents import file_format
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.loader import open_document
from gdviz.experiment.documents.serialization import deserialize_experiment, serialize_view
from gdviz.experiment.experiment import RunConfig, create_experiment
from gdviz.experiment.options import OPTIONS
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup
from gdviz.objectives.formula.objective import LANDSCAPES

VERSION_1_PATH = Path(__file__).with_name("version-1.gdviz")
RELEASED_RESULTS = {
    index.with_name(name): expected
    for index in sorted(Path(__file__).parent.glob("saved-v*/expected.json"))
    for name, expected in json.loads(index.read_text()).items()
}


@pytest.fixture
def document_path(tmp_path):
    return tmp_path / "saved.gdviz"


def compute_paths(experiment):
    run_setup = Setup.from_experiment(experiment)
    return [
        Run(run_setup, run_index).run_to_end().path.tolist()
        for run_index in range(len(experiment.run_configs))
    ]


def save_and_reload(experiment, document_path):
    file_format.save_document(Document(experiment), None, document_path)
    return open_document(document_path).experiment


@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"sample": name} for name in SAMPLES if name != "large"),
        {"model": "sine"},
        {"sample": "wave", "model": "line"},
        {"sample": "valley", "rows": 7, "noise": 1, "seed": 3, "holdout": 0.3, "start": "random"},
        {"loss": "huber", "delta": 0.3, "l2": 0.1, "method": "sgd", "optimizer": "adam", "beta1": 0.8},
        {"landscape": "bowl", "condition": 3, "noise": 0.1},
        {"formula": "x^2 + 2*y^2", "lr": "auto"},
        {"formula": "3w^2"},
        {"mistake": "skipped-row", "variant": 1, "lr": 0.1, "epochs": 3},
        {"path": [[0, 1, 2], [5, 1.5, 2.5]]},
        {"sample": "homes", "degree": 2, "intercept": False, "scale": "whiten", "clip": 2, "epochs": 5},
        {"sample": "blobs", "optimizer": "lbfgs", "start": (1, 2, 3)},
    ],
    ids=str,
)
def test_experiment_round_trips(options, document_path):
    experiment = create_experiment(None, options)
    assert save_and_reload(experiment, document_path) == experiment


def test_runs_view_and_playhead_round_trip(document_path):
    run_configs = (
        RunConfig({"method": "sgd", "epochs": 3}, 'η "quoted"', 4, False),
        RunConfig({"optimizer": "adam", "start": (1.0, 2.0), "seed": 9}, "", 1),
    )
    experiment = create_experiment(None, {"start": (5, 5)}).with_run_configs(run_configs)
    document = Document(
        experiment, View(selected=1, align="rows", log_loss=False, plane=(1, 0), title="Ours"), 12.5
    )
    file_format.save_document(document, None, document_path)
    assert open_document(document_path) == replace(document, path=document_path)


def test_table_is_saved_as_selected_dataset(tmp_path, document_path):
    table = tmp_path / "exam.csv"
    table.write_text(
        "id,day,passed\n1,2020-01-01,no\n2,2020-01-03,yes\n3,,no\n4,2020-01-04,no\n5,2020-02-01,yes\n"
    )
    experiment = open_document(table, {"x": "day", "y": "passed", "model": "logistic"}).experiment
    reloaded_experiment = save_and_reload(experiment, document_path)
    table.unlink()
    dataset = reloaded_experiment.source
    assert (dataset.x_name, dataset.y_name, dataset.x_is_date) == ("day", "passed", True)
    assert (dataset.classes, dataset.skipped_rows.tolist()) == (("no", "yes"), [2])
    assert reloaded_experiment.shared_options == {"model": "logistic"}
    assert compute_paths(reloaded_experiment) == compute_paths(experiment)


@pytest.mark.parametrize("row_count", [0, 1, 300, 60_000])
def test_data_round_trips_bit_exactly(row_count, document_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, row_count)) * 10.0 ** rng.integers(-320, 90, (2, row_count))
    x[:1] = -0.0
    reloaded_dataset = save_and_reload(create_experiment(Dataset.from_points(x, y), {}), document_path).source
    assert (reloaded_dataset.x.tobytes(), reloaded_dataset.y.tobytes()) == (x.tobytes(), y.tobytes())


def change_default(monkeypatch, name, value):
    monkeypatch.setitem(OPTIONS, name, replace(OPTIONS[name], default=value))


def change_sample(monkeypatch, **changes):
    monkeypatch.setitem(SAMPLES, "wave", replace(SAMPLES["wave"], **changes))


RELEASE_PATCHES = {
    "generator": lambda monkeypatch: change_sample(
        monkeypatch, generate_points=SAMPLES["s-curve"].generate_points
    ),
    "sample size": lambda monkeypatch: change_sample(monkeypatch, row_count=61, noise=0.3),
    "sample defaults": lambda monkeypatch: change_sample(
        monkeypatch, defaults={"model": "sine", "epochs": 5}
    ),
    "sample removed": lambda monkeypatch: monkeypatch.delitem(SAMPLES, "wave"),
    "loss": lambda monkeypatch: change_default(monkeypatch, "loss", "half-mse"),
    "optimizer": lambda monkeypatch: change_default(monkeypatch, "optimizer", "momentum"),
}


@pytest.mark.parametrize("change", RELEASE_PATCHES)
def test_changed_defaults_do_not_affect_saved_run(change, document_path, monkeypatch):
    experiment = create_experiment(None, {"sample": "wave"})
    expected = compute_paths(experiment)
    file_format.save_document(Document(experiment), None, document_path)
    RELEASE_PATCHES[change](monkeypatch)
    reloaded_experiment = open_document(document_path).experiment
    assert compute_paths(reloaded_experiment) == expected
    assert reloaded_experiment.sample == (None if change in ("generator", "sample removed") else "wave")


def test_changed_auto_selection_does_not_affect_saved_run(document_path, monkeypatch):
    experiment = create_experiment(None, {"landscape": "bowl", "noise": 0.1})
    expected = compute_paths(experiment)
    file_format.save_document(Document(experiment), None, document_path)
    monkeypatch.setattr(setup, "with_auto_lr", lambda objective, config: replace(config, lr=1e-3))
    monkeypatch.setattr(setup, "with_auto_steps", lambda objective, config: replace(config, steps=7))
    monkeypatch.setitem(LANDSCAPES, "bowl", replace(LANDSCAPES["bowl"], start=(1, 1)))
    assert compute_paths(experiment) != expected
    assert compute_paths(open_document(document_path).experiment) == expected


def test_released_files_are_found():
    assert {path.parent.name for path in RELEASED_RESULTS} == {"saved-v1", "saved-v2"}


def test_version_1_file_loads():
    document = open_document(VERSION_1_PATH)
    assert (document.playhead, document.view.selected, document.view.align) == (2.5, 1, "epochs")
    assert [document.experiment.get_run_name(run_index) for run_index in range(2)] == [
        "Steady",
        "Mini-batch 2, Adam",
    ]
    batch_path, adam_path = compute_paths(document.experiment)
    assert (len(batch_path), len(adam_path)) == (21, 31)
    assert batch_path[-1] == pytest.approx([4.07397366939127, 46.15042200703607], rel=1e-12)
    assert adam_path[-1] == pytest.approx([3.973427641371237, 46.21544495545532], rel=1e-12)


@pytest.mark.parametrize("path", RELEASED_RESULTS, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.parametrize("is_resaved", [False, True])
def test_released_file_loads_and_reproduces_result(path, is_resaved, document_path):
    saved_json, document = json.loads(path.read_text()), open_document(path)
    if is_resaved:
        file_format.save_document(document, None, document_path)
        document = open_document(document_path)
    assert document.playhead == saved_json["playhead"]
    assert serialize_view(document.view).items() >= saved_json["view"].items()
    assert [(run_config.name, run_config.colour) for run_config in document.experiment.run_configs] == [
        (run_config["name"], run_config["colour"]) for run_config in saved_json["runs"]
    ]
    run_setup = Setup.from_experiment(document.experiment)
    for index, expected in enumerate(RELEASED_RESULTS[path].get("runs", [RELEASED_RESULTS[path]])):
        run = Run(run_setup, index).run_to_end()
        assert (run.lr, run.steps) == (expected["lr"], expected["steps"])
        assert run.params == pytest.approx(expected["params"], rel=1e-9)
        assert (run.train_loss(), run.test_loss()) == pytest.approx(
            (expected["train_loss"], expected["test_loss"])
        )
        assert (run_setup.dataset and len(run_setup.dataset)) == expected["rows_used"]


@pytest.mark.parametrize("formula", ["x^2", "y^2", "z = exp(y) - y", "f(x, y) = X^4", "max(y, 1)^2"])
@pytest.mark.parametrize("start", [{}, {"start": "random"}])
def test_version_1_univariate_formula_keeps_two_parameters(formula, start, document_path):
    options = {"formula": formula, **start}
    document_path.write_text(json.dumps({"format": file_format.FORMAT, "version": 1, "options": options}))
    assert Setup.from_experiment(open_document(document_path).experiment).objective.parameter_names == (
        "x",
        "y",
    )


def test_version_1_batch_size_without_method_is_ignored(document_path):
    options = {"sample": "valley", "batch_size": 4}
    document_path.write_text(json.dumps({"format": file_format.FORMAT, "version": 1, "options": options}))
    assert open_document(document_path).experiment.get_value("method") == "batch"


def test_categorical_features_and_classes_round_trip(document_path):
    x = {
        "a": [1, 2, 3, 4, 5, 6],
        "town": list("pqrpqr"),
        "day": np.arange(6).astype("datetime64[D]") + np.array([0, 3, 0, 9, 0, 0]),
    }
    dataset = convert_to_dataset(x, ["u", "v", "w", "w", "v", "u"], needs_labels=True)
    experiment = create_experiment(dataset, {"model": "logistic", "l2": 0.1, "epochs": 5})
    reloaded_experiment = save_and_reload(experiment, document_path)
    assert (reloaded_experiment.source.x_columns, reloaded_experiment.source.classes) == (
        dataset.x_columns,
        ("u", "v", "w"),
    )
    assert (reloaded_experiment.shared_options, compute_paths(reloaded_experiment)) == (
        experiment.shared_options,
        compute_paths(experiment),
    )


def test_auto_selected_scale_is_saved(document_path, monkeypatch):
    experiment = create_experiment(None, {"sample": "curve", "degree": 9, "epochs": 5})
    expected = compute_paths(experiment)
    assert save_and_reload(experiment, document_path) == experiment
    monkeypatch.setattr("gdviz.models.linear.objective.is_well_conditioned", lambda *_: True)
    assert compute_paths(experiment) != expected
    assert compute_paths(open_document(document_path).experiment) == expected


def test_oversized_document_is_not_saved(document_path, monkeypatch):
    document_path.write_text("original content")
    monkeypatch.setattr(file_format, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="at most 1,000 bytes"):
        file_format.save_document(Document(), None, document_path)
    assert document_path.read_text() == "original content"


def test_file_with_unexpected_digest_is_not_overwritten(document_path):
    digest = file_format.save_document(Document(), None, document_path)
    assert open_document(document_path).digest == digest
    document_path.write_text("from another window")
    with pytest.raises(InputError, match="changed"):
        file_format.save_document(Document(), None, document_path, digest)
    assert document_path.read_text() == "from another window"


def test_options_override_selected_run():
    experiment = open_document(VERSION_1_PATH, {"lr": 0.01, "loss": "mae"}).experiment
    assert [experiment.get_value("lr", run_index) for run_index in range(2)] != [0.01, 0.01]
    assert (experiment.get_value("lr", 1), experiment.get_value("loss")) == (0.01, "mae")


def test_shared_run_option_applies_to_all_runs():
    experiment = deserialize_experiment({"options": {"lr": "0.5"}, "runs": [{}, {"options": {"lr": 1}}]})
    assert experiment.run_configs == (RunConfig({"lr": 0.5}), RunConfig({"lr": 1.0}, colour=1))


@pytest.mark.parametrize(
    ("edit_text", "message"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1, 2]", "not a saved experiment"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer"),
        (lambda text: text.replace('"adam"', '"eve"'), "optimizer must be one of"),
        (lambda text: text.replace('"x": [', '"x": [NaN, '), "finite numbers"),
        (lambda text: text.replace('"x": [', '"x": [1, '), "has 7 values, but"),
        (
            lambda text: text.replace('"selected": 1', '"selected": 2'),
            "'selected' must be from 0 to 1, got 2",
        ),
        (lambda text: text.replace('"data"', '"dada"'), "no data"),
        (lambda text: "[" + "[]," * 600_000, "limit"),
    ],
)
def test_invalid_file_error_names_file(edit_text, message, document_path):
    document_path.write_text(edit_text(VERSION_1_PATH.read_text()))
    with pytest.raises(InputError, match=rf"Cannot read saved\.gdviz: .*{message}"):
        open_document(document_path)


def test_oversized_file_raises_before_reading(document_path):
    with document_path.open("wb") as sparse_file:
        sparse_file.truncate(file_format.MAX_BYTES + 1)
    with pytest.raises(InputError, match="bytes, which is the limit"):
        open_document(document_path)


@pytest.mark.usefixtures("resource_limits")
def test_total_feature_name_length_is_limited(version_2_text, document_path):
    json_object = json.loads(version_2_text)
    json_object["data"]["x_columns"][0] = {"name": "a" * 100_000, "labels": [""] * 100_000}
    document_path.write_text(json.dumps(json_object))
    with pytest.raises(InputError, match="characters"):
        open_document(document_path)


def iter_json_slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_json_slots(node[key])


INVALID_VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 1e308, 10**400, float("nan"), "", "auto", "wave", "\ud800"]),
    lambda children: (
        st.lists(children, max_size=2)
        | st.dictionaries(st.sampled_from([*OPTIONS, "beta1", "options"]), children, max_size=2)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def version_2_text(tmp_path_factory):
    document_path = tmp_path_factory.mktemp("saved") / "classes.gdviz"
    dataset = convert_to_dataset({"a": [1, 2, 3, 5], "town": list("pqqp")}, list("uvwu"), needs_labels=True)
    options = {"model": "logistic", "l2": 0.1, "lr": 0.1, "epochs": 3}
    file_format.save_document(Document(create_experiment(dataset, options)), None, document_path)
    return document_path.read_text()


@pytest.mark.usefixtures("resource_limits")
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.booleans(), st.integers(0, 10_000), INVALID_VALUES)
def test_corrupted_file_gives_document_or_input_error(
    tmp_path_factory, version_2_text, is_version_1, slot_index, invalid_value
):
    json_object = json.loads(VERSION_1_PATH.read_text() if is_version_1 else version_2_text)
    slots = list(iter_json_slots(json_object))
    node, key = slots[slot_index % len(slots)]
    node[key] = invalid_value
    document_path = tmp_path_factory.getbasetemp() / "damaged.gdviz"
    document_path.write_text(json.dumps(json_object))
    try:
        document = open_document(document_path)
    except InputError as error:
        assert str(error).startswith("Cannot read damaged.gdviz")
    else:
        file_format.save_document(document, None, document_path)
        assert open_document(document_path).experiment.run_configs == document.experiment.run_configs
