import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import log_loss

import gdviz
from gdviz.experiment import validation_curves
from gdviz.experiment.validation_curves import get_max_degree, sweep_degree, sweep_penalty


def make_supervised_objective(*points, **options):
    return gdviz.fit(*points, epochs=0, lr=1e-9, **options).objective


def compute_mse(predictions, rows):
    return np.mean((predictions - rows[:, -1]) ** 2)


@pytest.mark.parametrize("option", ["l1", "l2"])
def test_regularization_path_matches_sklearn(option):
    objective = make_supervised_objective(sample="homes", holdout=0.3, **{option: 1})
    *_, sweep = sweep_penalty(objective)
    x, y = objective.train[:, :-1], objective.train[:, -1]
    for index, penalty_weight in enumerate(sweep.values):
        model = (
            Lasso(penalty_weight / 2, tol=1e-14) if option == "l1" else Ridge(penalty_weight * len(y))
        ).fit(x, y)
        assert sweep.weights[index] == pytest.approx(model.coef_, rel=1e-6, abs=0)
        assert sweep.train_losses[index] == pytest.approx(compute_mse(model.predict(x), objective.train))
        assert sweep.test_losses[index] == pytest.approx(
            compute_mse(model.predict(objective.test[:, :-1]), objective.test)
        )


@pytest.mark.parametrize("penalty", [{"l1": 1}, {}])
@pytest.mark.parametrize("loss", ["mse", "sse"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_penalty_range_spans_unpenalized_to_zero_weights(penalty, loss, unit):
    rows = make_supervised_objective(sample="homes").train
    design_matrix = np.c_[rows[:, :-1] * unit, np.full(len(rows), unit)]
    unpenalized_weights = np.linalg.lstsq(design_matrix, rows[:, -1])[0][:-1]
    sweep = next(
        sweep_penalty(make_supervised_objective(rows[:, :-1] * unit, rows[:, -1], loss=loss, **penalty))
    )
    assert sweep.weights[0] == pytest.approx(unpenalized_weights, rel=0.02)
    assert np.abs(sweep.weights[-1] / unpenalized_weights).max() < 0.02


def test_degree_sweep_matches_polyfit():
    objective = make_supervised_objective(sample="curve")
    (sweep,) = sweep_degree(objective)
    for index, degree in enumerate(sweep.values):
        weights = np.polyfit(*objective.train.T, int(degree))
        assert sweep.weights[index, : index + 1] == pytest.approx(weights[-2::-1], rel=1e-5)
        assert sweep.test_losses[index] == pytest.approx(
            compute_mse(np.polyval(weights, objective.test[:, 0]), objective.test)
        )
    assert 3 <= sweep.values[sweep.best_index] <= 6
    assert sweep.test_losses[-1] > 2 * sweep.test_losses[sweep.best_index]


def test_multiclass_regularization_path_matches_sklearn():
    objective = make_supervised_objective(sample="three-classes")
    sweep = next(sweep_penalty(objective))
    x, y = objective.train[:, :-1], objective.train[:, -1]
    model = LogisticRegression(alpha=2 * sweep.values[5] * len(y), tol=1e-12, max_iter=999).fit(x, y)
    assert sweep.weights[5] == pytest.approx(model.coef_.ravel(), rel=1e-4)
    assert sweep.train_losses[5] == pytest.approx(log_loss(y, model.predict_proba(x)), rel=1e-5)
    assert (sweep.weight_names[:3], sweep.test_losses) == (("A: x1", "A: x2", "B: x1"), None)


def test_separable_classes_have_nan_loss():
    (sweep,) = sweep_degree(make_supervised_objective([1, 2, 3, 4, 5], [0, 0, 1, 0, 0], model="logistic"))
    assert np.isnan(sweep.train_losses).tolist()[:3] == [False, True, True]


def test_sweep_cost_is_bounded(monkeypatch):
    objective = make_supervised_objective(sample="homes", rows=5000, loss="sse")
    assert get_max_degree(objective) == 8
    full_sweep = next(sweep_penalty(objective))
    monkeypatch.setattr(validation_curves, "MAX_ELEMENTS", 3000)
    subsampled_sweep = next(sweep_penalty(objective))
    assert (full_sweep.sampled_rows, subsampled_sweep.sampled_rows) == (0, 1000)
    assert np.r_[subsampled_sweep.values, subsampled_sweep.train_losses] == pytest.approx(
        np.r_[full_sweep.values, full_sweep.train_losses], rel=0.25
    )
