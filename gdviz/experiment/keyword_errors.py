"""Error messages for unknown keywords and for keywords that have no effect."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches

# Keyword names in scikit-learn, PyTorch, Keras and courses, mapped to the gdviz equivalent.
EXTERNAL_KEYWORD_GROUPS = {
    "learning_rate rate eta eta0 learning_rate_init step_size": "lr",
    "alpha": "lr for the learning rate, l2 for scikit-learn's penalty, or rho for torch's RMSprop",
    "steps n_steps num_steps max_iter n_iter iterations num_iters n_epochs num_epochs": (
        "epochs, which counts passes over the rows: one step each with a full batch"
    ),
    "tol": "tolerance",
    "test_size validation_split validation_fraction": "holdout",
    "shuffle": 'order="shuffle" or order="file"',
    "random_state": "seed",
    "betas": "beta1 and beta2",
    "beta_1": "beta1",
    "beta_2": "beta2",
    "epsilon": "eps, or delta for the Huber loss",
    "penalty C lambda_ l1_ratio": "l1 and l2, the strengths of the penalties",
    "fit_intercept bias": "intercept",
    "solver": "optimizer",
    "nesterov nesterovs_momentum": 'optimizer="nesterov"',
    "amsgrad": 'optimizer="amsgrad"',
    "hidden_layer_sizes": "layers",
    "max_norm clipnorm": "clip",
    "coef_init intercept_init x0 theta": "start",
    "power_t": 'schedule="power" with power',
    "normalize standardize": "scale",
}
KEYWORD_SUGGESTIONS = {
    name: suggestion for names, suggestion in EXTERNAL_KEYWORD_GROUPS.items() for name in names.split()
}

OPTION_REQUIREMENTS = {
    "batch_size": {"method": "minibatch"},
    "order": {"method": "minibatch or sgd"},
    "split": {"holdout": "above 0"},
    "lr": {"optimizer": "other than a line search, which sets its own step size"},
}


def describe_unknown_option(name: str, known_names: Iterable[str]) -> str:
    """Return an error message for the unknown option `name`, with a suggestion if there is one."""
    hint = f" Use {KEYWORD_SUGGESTIONS[name]}." if name in KEYWORD_SUGGESTIONS else ""
    hint = hint or "".join(
        f" Did you mean {match}?" for match in get_close_matches(str(name), known_names, n=1)
    )
    return f"There is no option or setting called {name!r:.60}.{hint}"


def describe_unused_option(name: str, format_name: Callable[[str], str] = str) -> str:
    """Return a message that option `name` has no effect, listing the options it requires.

    Parameters
    ----------
    name : str
        The option's keyword.
    format_name : callable
        Formats a keyword for display, e.g. as a command-line flag.
    """
    requirements_text = "".join(
        f" It needs {format_name(required_option)} {value}."
        for required_option, value in OPTION_REQUIREMENTS.get(name, {}).items()
    )
    return f"{format_name(name)} has no effect on this run.{requirements_text}"
