"""Optimizers that update each parameter from its own gradient, simplest first.

Each update function handles one parameter and is applied to every parameter in turn::

    theta     the parameter, θ
    g         the loss's derivative with respect to it, on this step's batch
    lr        the learning rate η, after the schedule
    state     the optimizer's state from earlier steps; initially all zero
    settings  the other hyperparameters

It returns the new θ and the new state. Updates and defaults match torch.optim unless a docstring says
otherwise. The compiled loop and exported scripts both run these same functions.
"""

from dataclasses import replace

import numpy as np

from gdviz.optimizers.base import UpdateResult, Values, register_optimizer
from gdviz.utils.option_types import AUTO, Number


def make_decay_option(name: str, label: str, default: float, quantity: str) -> Number:
    """Return an option in [0, 1) for the decay rate of `quantity`."""
    return Number(
        name,
        label,
        default,
        f"The fraction of {quantity} that is retained at each step.",
        high=1,
        excludes_high=True,
    )


def make_weight_option(name: str, label: str, default: float, quantity: str) -> Number:
    """Return an option in [0, 1] for the weight of `quantity` relative to the newest value."""
    return Number(name, label, default, f"The weight of {quantity}, relative to the newest value.", high=1)


MOMENTUM = make_decay_option("momentum", "Momentum β", 0.9, "the velocity")
BETA1 = make_decay_option("beta1", "β₁", 0.9, "the average gradient")
BETA2 = make_decay_option("beta2", "β₂", 0.999, "the average squared gradient")
RHO = make_decay_option("rho", "ρ", 0.99, "the average squared gradient")
EPS = Number("eps", "ε", 1e-8, "A small constant that prevents division by zero.", excludes_low=True)
WEIGHT_DECAY = Number("weight_decay", "Weight decay λ", 0.01, "Each step multiplies θ by 1 − ηλ.")


def update_average(average: float, value: float, decay: float) -> float:
    """Return the exponential moving `average` updated with `value`."""
    return decay * average + (1 - decay) * value


@register_optimizer(
    "plain",
    "Gradient descent",
    "Steps along the negative gradient, scaled by the learning rate.",
    r"\theta \leftarrow \theta - \eta\,g",
    is_proportional=True,
    lr_limit_fn=lambda curvature: 2 / curvature,
)
def apply_gradient_descent(
    theta: float, g: float, lr: float, state: Values, settings: Values
) -> UpdateResult:
    """Apply gradient descent (Cauchy, 1847)."""
    return theta - lr * g, state


@register_optimizer(
    "momentum",
    "Momentum",
    "Accumulates velocity along a valley, while the oscillations across it cancel.",
    r"v \leftarrow \beta v + g",
    r"\theta \leftarrow \theta - \eta\,v",
    state_names=("v",),
    settings=(MOMENTUM,),
    has_momentum=True,
    is_proportional=True,
    lr_limit_fn=lambda curvature, beta: 2 * (1 + beta) / curvature,
)
def apply_momentum(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply heavy-ball momentum (Polyak, 1964). The form v ← βv + (1 − β)g needs `lr` / (1 − β)."""
    (v,), (beta,) = state, settings
    v = beta * v + g
    return theta - lr * v, (v,)


@register_optimizer(
    "nesterov",
    "Nesterov",
    "Momentum with the gradient evaluated one step ahead, which reduces overshoot.",
    r"v \leftarrow \beta v + g",
    r"\theta \leftarrow \theta - \eta\,(g + \beta v)",
    state_names=("v",),
    settings=(MOMENTUM,),
    has_momentum=True,
    is_proportional=True,
    lr_limit_fn=lambda curvature, beta: 2 * (1 + beta) / ((1 + 2 * beta) * curvature),
)
def apply_nesterov(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply Nesterov momentum (1983), with θ as the lookahead point at which the gradient is evaluated."""
    (v,), (beta,) = state, settings
    v = beta * v + g
    return theta - lr * (g + beta * v), (v,)


def compute_previous_gradient_limit(curvature: float, mu: float) -> float:
    """Return the largest stable learning rate; the range (μ, 2/λ − μ) is empty if `mu` is too large."""
    if np.isnan(mu):
        return 2 / (1.1 * curvature)
    return 2 / curvature - mu if mu * curvature < 1 else 0.0


@register_optimizer(
    "previous-gradient",
    "Previous gradient",
    "Some tutorials call this momentum, but it damps the steps: it undoes part of the last step.",
    r"\theta \leftarrow \theta - \eta\,g + \mu\,p",
    r"p \leftarrow g",
    state_names=("p",),
    settings=(Number("momentum_rate", "Damping μ", AUTO, "The weight of the last gradient; auto is η/10."),),
    has_momentum=True,
    is_proportional=True,
    lr_limit_fn=compute_previous_gradient_limit,
)
def apply_previous_gradient(
    theta: float, g: float, lr: float, state: Values, settings: Values
) -> UpdateResult:
    """Subtract lr·g and add μ times the previous gradient. Not in torch.optim.

    With μ > η the loss increases, so auto (passed as NaN) sets μ = η/10.
    """
    (previous_g,), (mu,) = state, settings
    if np.isnan(mu):
        mu = lr / 10
    return theta - lr * g + mu * previous_g, (g,)


@register_optimizer(
    "adagrad",
    "AdaGrad",
    "Gives each parameter its own learning rate, which decays as its squared gradients accumulate.",
    r"s \leftarrow s + g^2",
    r"\theta \leftarrow \theta - \eta\,\frac{g}{\sqrt{s} + \epsilon}",
    state_names=("s",),
    settings=(replace(EPS, default=1e-10),),
)
def apply_adagrad(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply AdaGrad (Duchi, Hazan and Singer, 2011)."""
    (s,), (eps,) = state, settings
    s = s + g * g
    return theta - lr * g / (np.sqrt(s) + eps), (s,)


@register_optimizer(
    "rmsprop",
    "RMSProp",
    "AdaGrad with a moving average of the squared gradients, so its steps do not decay to zero.",
    r"s \leftarrow \rho s + (1-\rho)\,g^2",
    r"\theta \leftarrow \theta - \eta\,\frac{g}{\sqrt{s} + \epsilon}",
    state_names=("s",),
    settings=(RHO, EPS),
)
def apply_rmsprop(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply RMSProp (Tieleman and Hinton, 2012). PyTorch calls ρ alpha."""
    (s,), (rho, eps) = state, settings
    s = update_average(s, g * g, rho)
    return theta - lr * g / (np.sqrt(s) + eps), (s,)


@register_optimizer(
    "adadelta",
    "Adadelta",
    "RMSProp that scales each step by the previous updates, so it starts slowly and accelerates.",
    r"s \leftarrow \rho s + (1-\rho)\,g^2",
    r"d = \sqrt{\frac{u + \epsilon}{s + \epsilon}}\,g",
    r"u \leftarrow \rho u + (1-\rho)\,d^2",
    r"\theta \leftarrow \theta - \eta\,d",
    state_names=("s", "u"),
    settings=(replace(RHO, default=0.9), replace(EPS, default=1e-6)),
)
def apply_adadelta(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply Adadelta (Zeiler, 2012). The paper has no learning rate, which corresponds to η = 1."""
    (s, u), (rho, eps) = state, settings
    s = update_average(s, g * g, rho)
    d = np.sqrt((u + eps) / (s + eps)) * g
    u = update_average(u, d * d, rho)
    return theta - lr * d, (s, u)


ADAM_STATE = ("m", "v", "1−β₁ᵗ", "1−β₂ᵗ")
ADAM_M_LATEX = r"m \leftarrow \beta_1 m + (1-\beta_1)\,g"
ADAM_V_LATEX = r"v \leftarrow \beta_2 v + (1-\beta_2)\,g^2"
M_HAT_LATEX = r"\hat{m} = m/(1-\beta_1^t)"
V_HAT_LATEX = r"\hat{v} = v/(1-\beta_2^t)"
ADAM_STEP_LATEX = r"\eta\,\hat{m}/(\sqrt{\hat{v}} + \epsilon)"


def update_moments(g: float, state: Values, beta1: float, beta2: float) -> Values:
    """Return Adam's moving averages of g and g², and their bias corrections.

    The same average of the constant 1 is exactly 1 − βᵗ, so no power is needed.
    """
    m, v, c1, c2 = state
    return (
        update_average(m, g, beta1),
        update_average(v, g * g, beta2),
        update_average(c1, 1.0, beta1),
        update_average(c2, 1.0, beta2),
    )


@register_optimizer(
    "adam",
    "Adam",
    "Momentum and RMSProp together: each update is about the learning rate, whatever the gradient's size.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    M_HAT_LATEX,
    V_HAT_LATEX,
    r"\theta \leftarrow \theta - " + ADAM_STEP_LATEX,
    state_names=ADAM_STATE,
    settings=(BETA1, BETA2, EPS),
    has_momentum=True,
)
def apply_adam(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply Adam (Kingma and Ba, 2015)."""
    beta1, beta2, eps = settings
    m, v, c1, c2 = update_moments(g, state, beta1, beta2)
    return theta - lr * (m / c1) / (np.sqrt(v / c2) + eps), (m, v, c1, c2)


@register_optimizer(
    "amsgrad",
    "AMSGrad",
    "Adam that divides by the largest second moment so far, so its steps cannot grow again near the minimum.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    r"u \leftarrow \max(u, v)",
    M_HAT_LATEX,
    r"\hat{v} = u/(1-\beta_2^t)",
    r"\theta \leftarrow \theta - " + ADAM_STEP_LATEX,
    state_names=(*ADAM_STATE, "u"),
    settings=(BETA1, BETA2, EPS),
    has_momentum=True,
)
def apply_amsgrad(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply AMSGrad (Reddi, Kale and Kumar, 2018), with Adam's bias correction, which the paper omits."""
    beta1, beta2, eps = settings
    m, v, c1, c2 = update_moments(g, state[:4], beta1, beta2)
    u = max(state[4], v)
    return theta - lr * (m / c1) / (np.sqrt(u / c2) + eps), (m, v, c1, c2, u)


@register_optimizer(
    "adamw",
    "AdamW",
    "Adam with decoupled weight decay: each step also shrinks every parameter, whatever the gradient.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    M_HAT_LATEX,
    V_HAT_LATEX,
    r"\theta \leftarrow (1 - \eta\lambda)\,\theta - " + ADAM_STEP_LATEX,
    state_names=ADAM_STATE,
    settings=(BETA1, BETA2, EPS, WEIGHT_DECAY),
    has_momentum=True,
)
def apply_adamw(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply AdamW (Loshchilov and Hutter, 2019)."""
    beta1, beta2, eps, weight_decay = settings
    return apply_adam(theta * (1 - lr * weight_decay), g, lr, state, (beta1, beta2, eps))


@register_optimizer(
    "adamax",
    "Adamax",
    "Adam that divides by the largest recent gradient instead of a root mean square.",
    ADAM_M_LATEX,
    r"u \leftarrow \max(\beta_2 u, |g| + \epsilon)",
    M_HAT_LATEX,
    r"\theta \leftarrow \theta - \eta\,\hat{m}/u",
    state_names=("m", "u", "1−β₁ᵗ"),
    settings=(BETA1, BETA2, EPS),
    has_momentum=True,
)
def apply_adamax(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply Adamax (Kingma and Ba, 2015)."""
    (m, u, c1), (beta1, beta2, eps) = state, settings
    m, c1 = update_average(m, g, beta1), update_average(c1, 1.0, beta1)
    u = max(beta2 * u, abs(g) + eps)
    return theta - lr * (m / c1) / u, (m, u, c1)


@register_optimizer(
    "nadam",
    "NAdam",
    "Adam with Nesterov's look-ahead, phased in over the first few thousand steps.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    r"\mu_t = \beta_1 (1 - \frac{1}{2} 0.96^{t/250})",
    r"c = 1 - \mu_1 \cdots \mu_t",
    r"\hat{m} = \frac{\mu_{t+1}\,m}{1 - \mu_{t+1}(1 - c)} + \frac{(1-\mu_t)\,g}{c}",
    V_HAT_LATEX,
    r"\theta \leftarrow \theta - " + ADAM_STEP_LATEX,
    state_names=("m", "v", "c", "1−β₂ᵗ", "μ"),
    settings=(BETA1, BETA2, EPS),
    has_momentum=True,
)
def apply_nadam(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply NAdam (Dozat, 2016). μ rises from β₁/2 to β₁, and c is 1 minus the product of all μ so far."""
    (m, v, c, c2, mu), (beta1, beta2, eps) = state, settings
    decay = 0.96**0.004
    mu = update_average(max(mu, beta1 / 2), beta1, decay)
    mu_next = update_average(mu, beta1, decay)
    m, v = update_average(m, g, beta1), update_average(v, g * g, beta2)
    c, c2 = update_average(c, 1.0, mu), update_average(c2, 1.0, beta2)
    m_hat = mu_next * m / update_average(c, 1.0, mu_next) + (1 - mu) * g / c
    return theta - lr * m_hat / (np.sqrt(v / c2) + eps), (m, v, c, c2, mu)


@register_optimizer(
    "radam",
    "RAdam",
    "Adam with a built-in warm-up: it divides by the second moment only once that estimate is reliable.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    r"k_\infty = \frac{1+\beta_2}{1-\beta_2}",
    r"k = k_\infty - \frac{2t\beta_2^t}{1-\beta_2^t}",
    r"r = \sqrt{\frac{(k-4)(k-2)k_\infty}{(k_\infty-4)(k_\infty-2)k}}"
    r"\frac{\sqrt{1-\beta_2^t}}{\sqrt{v}+\epsilon}",
    r"\text{or 1 if } k \le 5",
    M_HAT_LATEX,
    r"\theta \leftarrow \theta - \eta\,r\,\hat{m}",
    state_names=(*ADAM_STATE, "t"),
    settings=(BETA1, BETA2, EPS),
    has_momentum=True,
)
def apply_radam(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply RAdam (Liu et al., 2020). k is the effective number of gradients averaged in v."""
    beta1, beta2, eps = settings
    m, v, c1, c2 = update_moments(g, state[:4], beta1, beta2)
    t = state[4] + 1
    k_limit = (1 + beta2) / (1 - beta2)
    k = k_limit - 2 * t * (1 - c2) / c2
    r = 1.0
    if np.all(k > 5):  # k is the same for all parameters
        rectification = (k - 4) * (k - 2) * k_limit / ((k_limit - 4) * (k_limit - 2) * k)
        r = np.sqrt(rectification * c2) / (np.sqrt(v) + eps)
    return theta - lr * r * m / c1, (m, v, c1, c2, t)


@register_optimizer(
    "lion",
    "Lion",
    "Uses only the sign of its momentum, so each update equals the learning rate and it never converges.",
    r"\theta \leftarrow \theta - \eta\ \text{sign}(\beta_1 m + (1-\beta_1)\,g)",
    r"m \leftarrow \beta_2 m + (1-\beta_2)\,g",
    state_names=("m",),
    settings=(
        replace(BETA1, help="The weight of the momentum, relative to the newest gradient, in the direction."),
        make_decay_option("beta2", "β₂", 0.99, "the momentum"),
    ),
    has_momentum=True,
)
def apply_lion(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply Lion (Chen et al., 2023), without weight decay. Not in torch.optim."""
    (m,), (beta1, beta2) = state, settings
    return theta - lr * np.sign(update_average(m, g, beta1)), (update_average(m, g, beta2),)


@register_optimizer(
    "qhm",
    "QHM",
    "A weighted mean of a gradient step and a step along a slow moving average of the gradients.",
    r"m \leftarrow \beta m + (1-\beta)\,g",
    r"\theta \leftarrow \theta - \eta\,(\nu m + (1-\nu)\,g)",
    state_names=("m",),
    settings=(replace(MOMENTUM, default=0.999), make_weight_option("nu", "ν", 0.7, "the average gradient")),
    has_momentum=True,
    is_proportional=True,
    lr_limit_fn=lambda curvature, beta, nu: 2 * (1 + beta) / ((1 + beta * (1 - 2 * nu)) * curvature),
)
def apply_qhm(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply quasi-hyperbolic momentum (Ma and Yarats, 2019) with its defaults. Not in torch.optim."""
    (m,), (beta, nu) = state, settings
    m = update_average(m, g, beta)
    return theta - lr * update_average(m, g, nu), (m,)


@register_optimizer(
    "qhadam",
    "QHAdam",
    "Adam with both of its averages interpolated with the newest gradient; ν₁ = ν₂ = 1 is Adam.",
    ADAM_M_LATEX,
    ADAM_V_LATEX,
    M_HAT_LATEX,
    V_HAT_LATEX,
    r"\theta \leftarrow \theta - \eta\,\frac{\nu_1 \hat{m} + (1-\nu_1)\,g}"
    r"{\sqrt{\nu_2 \hat{v} + (1-\nu_2)\,g^2} + \epsilon}",
    state_names=ADAM_STATE,
    settings=(
        BETA1,
        BETA2,
        make_weight_option("nu1", "ν₁", 0.7, "the average gradient"),
        make_weight_option("nu2", "ν₂", 1.0, "the average squared gradient"),
        EPS,
    ),
    has_momentum=True,
)
def apply_qhadam(theta: float, g: float, lr: float, state: Values, settings: Values) -> UpdateResult:
    """Apply QHAdam (Ma and Yarats, 2019). Not in torch.optim."""
    beta1, beta2, nu1, nu2, eps = settings
    m, v, c1, c2 = update_moments(g, state, beta1, beta2)
    rms = np.sqrt(update_average(v / c2, g * g, nu2))
    return theta - lr * update_average(m / c1, g, nu1) / (rms + eps), (m, v, c1, c2)
