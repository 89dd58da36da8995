import numpy as np
import pytest

import gdviz
from gdviz.experiment.runs import comparison
from gdviz.experiment.setup import Setup


def train_runs(experiment):
    setup = Setup.from_experiment(experiment)
    return [gdviz.Run(setup, index).run_to_end() for index in range(len(experiment.run_configs))]


def test_score_counts_steps_to_convergence():
    run = gdviz.fit(method="minibatch", batch_size=30, optimizer="momentum", schedule="cosine", holdout=0.1)
    distances = np.hypot(*(run.path - run.optimum).T)
    steps = np.flatnonzero(distances > 0.01 * distances[0])[-1] + 1
    row_count = steps // 3 * 72 + steps % 3 * 30
    score = comparison.score_run(run)
    assert (score.steps, score.rows, score.epochs) == (steps, row_count, row_count / 72)
    assert score.fit_score == pytest.approx(1 - run.train_loss() / run.objective.train[:, 1].var())
    assert score.distance == pytest.approx(distances[-1])
    assert not score.uses_moments


def test_nonconverged_run_has_no_step_count():
    assert comparison.score_run(gdviz.fit(landscape="two-wells")).steps is None
    assert comparison.score_run(gdviz.fit(formula="x")).distance is None


def test_full_batch_uses_fewer_steps_and_more_rows():
    experiment = comparison.compare_batch_methods(gdviz.fit(rows=5000, lr=0.2, epochs=3))
    batch, minibatch, sgd = (comparison.score_run(run) for run in train_runs(experiment))
    assert batch.uses_moments
    assert batch.steps < minibatch.steps and batch.steps < sgd.steps
    assert batch.rows > minibatch.rows and batch.rows > sgd.rows


def test_method_comparison_on_wave_shows_sgd_escaping():
    batch, _, sgd = train_runs(comparison.compare_batch_methods(gdviz.fit(sample="wave")))
    assert (batch.status, sgd.status) == ("stuck", "converged")


def test_optimizer_comparison_uses_per_optimizer_lr():
    runs = train_runs(comparison.compare_optimizers(gdviz.fit(optimizer="adam", beta1=0.5, lr=7)))
    assert [run.status for run in runs] == ["converged"] * 6
    assert [run.lr for run in runs] == [gdviz.fit(optimizer=run.config.optimizer.name).lr for run in runs]


@pytest.mark.parametrize("lr", ["auto", 1e9])
def test_lr_grid_spans_stability_limit(lr):
    runs = train_runs(comparison.compare_lrs(gdviz.fit(lr=lr)))
    assert runs[0].status in ("crawling", "unfinished")
    assert (runs[3].status, runs[4].status) == ("converged", "diverged")


def test_experiment_from_runs_reproduces_paths():
    x = np.arange(20.0)
    fitted_runs = [
        gdviz.fit(x, x**2, **options) for options in ({}, {"method": "sgd", "seed": 3}, {"start": "random"})
    ]
    for run, repeated_run in zip(fitted_runs, train_runs(comparison.merge_runs(fitted_runs)), strict=True):
        assert np.array_equal(run.path, repeated_run.path)
    with pytest.raises(gdviz.InputError, match="loss differs"):
        comparison.merge_runs([fitted_runs[0], gdviz.fit(x, x**2, loss="sse")])
    with pytest.raises(gdviz.InputError, match="data or its split differs"):
        comparison.merge_runs([fitted_runs[0], gdviz.fit(x, x)])


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "adam"}, {"method": "sgd", "schedule": "cosine"}], ids=str
)
def test_message_and_score_report_same_step_count(options):
    run = gdviz.fit(**options)
    assert f"in {comparison.score_run(run).steps:,} steps" in run.message


@pytest.mark.parametrize("make_comparison", comparison.COMPARISONS.values(), ids=comparison.COMPARISONS)
@pytest.mark.parametrize(
    "options",
    [{"optimizer": "newton"}, {"optimizer": "lbfgs"}, {"method": "sgd", "schedule": "cosine"}],
    ids=str,
)
def test_every_comparison_accepts_any_base_run(options, make_comparison):
    scores = [comparison.score_run(run) for run in train_runs(make_comparison(gdviz.fit(**options)))]
    assert len(scores) > 2
    assert any(score.steps for score in scores)


def test_second_order_methods_use_fewer_steps():
    runs = train_runs(comparison.compare_second_order_methods(gdviz.fit()))
    assert [comparison.score_run(run).steps for run in runs] == [82, 6, 2, 4, 1]


def test_l1_comparisons_keep_proximal_optimizer():
    run = gdviz.fit(sample="curve", degree=3, l1=0.05)
    lr_sweep, optimizers = comparison.compare_lrs(run), comparison.compare_optimizers(run)
    assert {lr_sweep.get_value("optimizer", index) for index in range(len(lr_sweep.run_configs))} == {
        "proximal"
    }
    assert optimizers.get_value("optimizer", len(optimizers.run_configs) - 1) == "proximal"
