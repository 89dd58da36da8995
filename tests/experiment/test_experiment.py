import pytest

from gdviz.experiment.experiment import Experiment, create_experiment
from gdviz.experiment.runs.comparison import with_added_run
from gdviz.experiment.setup import Setup
from gdviz.utils.errors import InputError


def test_changing_optimizer_drops_unused_hyperparameters():
    experiment = create_experiment(None, {"optimizer": "adam", "beta1": 0.5})
    assert experiment.with_options({"optimizer": "plain"}).get_explicit_options() == {"optimizer": "plain"}
    assert experiment.with_options({"optimizer": "nadam"}).get_value("beta1") == 0.5


def test_run_options_are_separate_and_objective_options_shared():
    two_run_experiment = with_added_run(Experiment(), {}).with_options(
        {"lr": 0.3, "loss": "mae"}, run_index=1
    )
    assert (two_run_experiment.get_explicit_options(0), two_run_experiment.get_explicit_options(1)) == (
        {"loss": "mae"},
        {"loss": "mae", "lr": 0.3},
    )
    assert (two_run_experiment.get_run_name(0), two_run_experiment.get_run_name(1)) == (
        "Batch, η auto",
        "Batch, η 0.3",
    )


def test_changing_source_resets_lr_and_start():
    original_experiment = create_experiment(None, {"lr": 0.3, "start": (1, 2), "optimizer": "adam"})
    assert original_experiment.with_options({"landscape": "beale"}).get_explicit_options() == {
        "landscape": "beale",
        "optimizer": "adam",
    }


@pytest.mark.parametrize("change", [{"optimizer": "adadelta"}, {"loss": "sse"}, {"scale": "standard"}])
def test_sample_lr_resets_when_dependent_option_changes(change):
    wave_experiment = create_experiment(None, {"sample": "wave"})
    dataset = Setup.from_experiment(wave_experiment).dataset
    assert (
        wave_experiment.with_options({"method": "sgd"}).get_value("lr")
        == wave_experiment.with_points(dataset).get_value("lr")
        == 0.18
    )
    changed_experiment = wave_experiment.with_options(change)
    assert (
        changed_experiment.get_value("lr")
        == changed_experiment.with_points(dataset).get_value("lr")
        == "auto"
    )


def test_run_count_is_limited_to_eight():
    experiment = Experiment()
    for _ in range(7):
        experiment = with_added_run(experiment, {})
    assert [run_config.colour for run_config in experiment.run_configs] == list(range(8))
    with pytest.raises(InputError, match="1 to 8"):
        with_added_run(experiment, {})


def test_edit_rebuilds_only_affected_objects():
    base_setup = Setup.from_experiment(Experiment())

    def get_reuse_flags(**changes):
        setup = Setup.from_experiment(base_setup.experiment.with_options(changes), base_setup)
        return setup.dataset is base_setup.dataset, setup.objective is base_setup.objective

    assert get_reuse_flags(lr=1, start=(1, 1)) == (True, True)
    assert get_reuse_flags(loss="mae") == (True, False)
    assert get_reuse_flags(seed=1) == (False, False)


def test_sample_scale_applies_only_at_default_degree():
    experiment = create_experiment(None, {"sample": "valley"})
    scales = [
        Setup.from_experiment(experiment.with_options({"degree": degree})).objective.scale
        for degree in (1, 6)
    ]
    assert scales == ["none", "whiten"]


@pytest.mark.parametrize("option", [{"layers": [16, 16]}, {"layers": [4]}, {"activation": "tanh"}])
def test_single_neuron_rejects_mlp_options(option):
    with pytest.raises(InputError, match=r"single neuron.*use the model mlp"):
        create_experiment(None, {"model": "network", **option})


def test_switching_from_mlp_to_single_neuron_drops_layers():
    experiment = create_experiment(None, {"model": "mlp", "layers": [4]}).with_options({"model": "network"})
    assert experiment.get_explicit_options() == {"model": "network"}
