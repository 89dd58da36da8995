import doctest
import inspect
import pickle
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest

import gdviz
from gdviz import api
from gdviz.cli.report import format_text
from gdviz.experiment.documents.loader import open_document
from gdviz.experiment.lessons import read_lesson
from gdviz.experiment.setup import Setup

X, Y = [1, 2, 3], [1, 2, 4]
# The members that the manual of release 2 documents. Users' programs depend on these names.
EXPORT_MEMBERS = "export picture film"
RELEASED_MEMBERS = {
    "run": f"""{EXPORT_MEMBERS} params optimum path params_at status message fix steps epochs lr lr_limit
        predict score train_loss test_loss explain options summary problem.names""",
    "race": EXPORT_MEMBERS,
    "check": f"{EXPORT_MEMBERS} status mistake mistakes step message options run correct_run",
}


def test_formula_run_matches_closed_form():
    run = gdviz.fit(formula="0.1*x^2 + 2*y^2", start="-5,-2", lr=0.4, epochs=20)
    assert run.params == pytest.approx((-5 * 0.92**20, -2 * 0.6**20), rel=1e-12, abs=0)
    assert run.path.shape == (21, 2)


def test_numpy_option_values_are_accepted():
    run = gdviz.fit(X, Y, lr=np.float32(0.25), epochs=np.int64(5), start=np.array([1, 2]), seed=np.array(1))
    assert run.options == {"lr": 0.25, "epochs": 5, "start": (1, 2), "seed": 1}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lr", -1),
        ("lr", np.nan),
        ("lr", np.array([0.1, 0.2])),
        ("batch_size", 0),
        ("holdout", 1),
        ("holdout", 0.9),
        ("epochs", 1e12),
        ("epochs", 2.5),
        ("beta1", 0.5),
        ("delta", 2),
        ("noise", 1),
        ("start", (1, 2, 3)),
        ("model", np.array(["line", "sine"])),
        ("model", "logistic"),
        ("optimizer", "sgd"),
        ("landscape", "bowl"),
    ],
    ids=str,
)
def test_invalid_option_error_names_option(name, value):
    with pytest.raises(gdviz.InputError, match=name) as exc_info:
        gdviz.fit(X, Y, **{name: value})
    assert exc_info.value.option == name


@pytest.mark.parametrize(
    ("data", "options", "expected_message"),
    [
        ((X, Y), {"optimiser": "adam"}, "Did you mean optimizer"),
        ((X, Y), {"optimizer": "adam", "beta1": 1}, "below 1"),
        ((X, Y), {"method": "sgd", "epochs": 40_000_000}, "at most 16,666,666 epochs"),
        ((X,), {}, "both x and y"),
        (([1], [1]), {}, "at least two points"),
        (([2, 2], [1, 3]), {}, "x is constant"),
        ((X, [1, 2, 1e200]), {}, "change its units"),
        ((), {"formula": "log(x)", "start": (-1, 0)}, "at the start"),
    ],
)
def test_input_error_states_cause(data, options, expected_message):
    with pytest.raises(gdviz.InputError, match=expected_message):
        gdviz.fit(*data, **options)


def test_fit_warns_of_skipped_rows():
    with pytest.warns(UserWarning, match=r"Skipped 2 of 5 rows .*row indices: 1, 4"):
        run = gdviz.fit([1, np.nan, 2, 3, 4], [1, 5, 2, 4, None])
    assert run.params == gdviz.fit(X, Y).params


@pytest.mark.parametrize("start", [(1, 2), (0, 0), None])
@pytest.mark.parametrize("first_point", [(1, 2), (0, 0)])
def test_comparison_with_external_path_keeps_starts(start, first_point):
    path_run = gdviz.fit(X, Y, path=[(0, *first_point), (3, 2, 1)])
    adam_run = gdviz.fit(X, Y, optimizer="adam", start=start, lr=0.1, epochs=5)
    for runs in ([path_run, adam_run], [adam_run, path_run]):
        for compared_run, original_run in zip(gdviz.race(*runs)._runs, runs, strict=True):
            np.testing.assert_array_equal(compared_run.path, original_run.path)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, Y), {"method": "sgd", "optimizer": "momentum", "schedule": "cosine"}),
        ((X, Y), {"method": "sgd", "lr": 0.01, "epochs": 1_100_000}),  # too long to store in full
        ((X, Y), {"mistake": "sequential", "variant": 2, "epochs": 9}),
        ((X, Y), {"path": [(0, 0, 0), (4, 2, 1)]}),
        ((), {"formula": "x^2 + 3y^2"}),
        ((), {"sample": "moons", "epochs": 3}),
    ],
    ids=str,
)
def test_run_round_trips_through_pickle(data, options):
    run = gdviz.fit(*data, **options)
    expected = run.summary()
    unpickled_run = pickle.loads(pickle.dumps(run))
    assert type(unpickled_run) is gdviz.Run
    assert unpickled_run.summary() == expected
    steps = [0, 1, run.steps // 2 + 1, run.steps]
    np.testing.assert_array_equal(unpickled_run.params_at(steps), run.params_at(steps))


def test_comparison_round_trips_through_pickle():
    comparison = gdviz.race(gdviz.fit(X, Y), gdviz.fit(X, Y, optimizer="adam"), names=["a", "b"])
    assert pickle.loads(pickle.dumps(comparison))._get_caption() == comparison._get_caption()


def test_input_error_round_trips_through_pickle():
    with pytest.raises(gdviz.InputError) as exc_info:
        gdviz.fit([2, 2], [1, 3])
    error = pickle.loads(pickle.dumps(exc_info.value))
    assert (type(error), str(error), error.option) == (exc_info.type, str(exc_info.value), "x")


def test_external_path_reports_no_lr_or_epochs(tmp_path):
    run = gdviz.fit(X, Y, path=[(0, 0, 0), (4, 2, 1)])
    assert (run.summary()["lr"], run.summary()["epochs"], run.steps) == (None, None, 4)
    assert "epoch" not in format_text([run], 0) and "rate" not in format_text([run], 0)
    run.export(tmp_path / "path.gdviz")
    assert gdviz.Run(Setup.from_experiment(open_document(tmp_path / "path.gdviz").experiment)).lr is None
    run.export(tmp_path / "steps.csv")
    table = pd.read_csv(tmp_path / "steps.csv")
    assert table[["epoch", "rate"]].isna().all(axis=None)
    assert table.slope.tolist() == pytest.approx([0, 0.5, 1, 1.5, 2])


def test_line_search_reports_no_lr():
    run = gdviz.fit(X, Y, optimizer="lbfgs", epochs=2)
    assert (run.lr, run.epochs) == (None, 2)


def test_report_describes_network_model_as_single_neuron():
    assert "single neuron" in format_text([gdviz.fit(model="network", lr=0.1, epochs=1)], 0)


@pytest.mark.parametrize("result_name", RELEASED_MEMBERS)
def test_released_members_resolve_and_are_documented(result_name):
    run = gdviz.fit(X, Y, scale="none", lr=0.1, epochs=5)
    result = {"run": run, "race": gdviz.race(run), "check": gdviz.check(run.path, X, Y)}[result_name]
    for name in RELEASED_MEMBERS[result_name].split():
        member = attrgetter(name)(result)
        if inspect.ismethod(member):
            assert inspect.getdoc(member), name
        else:
            assert name.partition(".")[0] in inspect.getdoc(type(result)), name


def test_released_keyword_parameters_are_accepted():
    run = gdviz.fit(x=X, y=Y, scale="none", lr=0.1, epochs=5, holdout=0.3)
    assert run.predict(x=2, step=0) == 0
    assert run.score(x=X, y=Y, step=0) == pytest.approx(1 - 21 / (14 / 3))
    assert run.train_loss(step=0) * 2 + run.test_loss(step=0) == pytest.approx(21)
    assert gdviz.check(steps=[10, 6, 3.6], formula="x^2").status == "correct"


def test_problem_lists_parameter_names():
    assert gdviz.fit(formula="x1^2 + 2x2^2").problem.names == ("x₁", "x₂")


def test_explain_returns_batch_gradient_and_scalars():
    explanation = gdviz.fit(X, Y, scale="none", lr=0.1, epochs=5).explain(step=0)
    batch = explanation.batch()
    assert (batch.inputs.ravel().tolist(), batch.y.ravel().tolist()) == (X, Y)
    assert explanation.gradient == pytest.approx([-34 / 3, -14 / 3])
    assert explanation.update == pytest.approx([34 / 30, 14 / 30])
    assert explanation.scalars() == {"η": 0.1}


def test_read_lesson_reports_false_claims(tmp_path):
    path = tmp_path / "lesson.toml"
    path.write_text("""
        title = "Overshoot"
        introduction = "A large learning rate."
        question = "What is the limit?"
        answer = 1
        explanation = "It diverges."
        options = { formula = "w^2", start = [1], lr = 2, epochs = 9 }
        runs = [{ name = "Large" }]
        claims = [{ status = "diverged", lr_limit = 2 }]""")
    assert read_lesson(path).false_claims() == ["Large: lr_limit is 1, not 2."]


def test_docstring_examples_run():
    results = doctest.testmod(api)
    assert (results.failed, results.attempted) == (0, 4)
