import pytest

import gdviz

X, Y = [1, 2, 3, 4, 6], [2, 3, 5, 4, 8]


@pytest.mark.parametrize(
    ("external_keyword", "gdviz_keyword"),
    {
        "learning_rate": "lr",
        "eta0": "lr",
        "max_iter": "epochs",
        "steps": "epochs",
        "tol": "tolerance",
        "test_size": "holdout",
        "shuffle": "order",
        "random_state": "seed",
        "betas": "beta1 and beta2",
    }.items(),
)
def test_external_keyword_error_suggests_equivalent(external_keyword, gdviz_keyword):
    with pytest.raises(gdviz.InputError, match=f"Use {gdviz_keyword}"):
        gdviz.fit(X, Y, **{external_keyword: 1})


def test_batch_size_implies_minibatch():
    assert gdviz.fit(X, Y, batch_size=2, lr=0.1, epochs=1).steps == 3


def test_scale_none_disables_scaling():
    assert gdviz.fit(X, Y, scale=None).objective.scale == "none"


@pytest.mark.parametrize(
    ("options", "unused_option"),
    [
        ({"method": "batch", "batch_size": 2}, "batch_size"),
        ({"split": "tail"}, "split"),
        ({"optimizer": "lbfgs", "lr": 0.1}, "lr"),
    ],
)
def test_unused_option_warns(options, unused_option):
    with pytest.warns(UserWarning, match=f"{unused_option} has no effect"):
        gdviz.fit(X, Y, **options)


@pytest.mark.parametrize(("options", "parameter_count"), [({"degree": 2}, 3), ({"intercept": False}, 1)])
def test_sample_start_is_dropped_when_parameter_count_differs(options, parameter_count):
    assert gdviz.fit(epochs=0, **options).params == (0,) * parameter_count
