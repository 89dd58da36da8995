import inspect
import random
import subprocess
import sys
from types import FunctionType

import numba
import numpy as np
import pytest

from gdviz.objectives.formula import STACK_SIZE, evaluate_tape, parse_formula, tape
from gdviz.objectives.formula.tokenizer import NAMES
from gdviz.utils.errors import InputError

INF, NAN = np.inf, np.nan
POINTS = np.random.default_rng(0).uniform(0.1, 0.9, (5, 2))

REFERENCE_FUNCTIONS = {
    "0.1*x^2 + 2*y^2": lambda x, y: 0.1 * x**2 + 2 * y**2,
    "sin(x)*cos(y) + x**2/10": lambda x, y: np.sin(x) * np.cos(y) + x**2 / 10,
    "f(x, y) = (x² + y − 11)² + (x + y² − 7)²": lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2,
    "Z=(1.5 - X + XY)^2 + (2.625-x+x y³)^2": lambda x, y: (
        (1.5 - x + x * y) ** 2 + (2.625 - x + x * y**3) ** 2
    ),
    "-x^2 + 2^-y - --x": lambda x, y: -(x**2) + 2**-y - x,
    "x^y^2 + 2^3^2": lambda x, y: x ** (y**2) + 512,
    "x - y - 1 + x/y/2 + 3/x": lambda x, y: x - y - 1 + x / y / 2 + 3 / x,
    "2x + 3(x+1)(y-1) + 2 sin(x)y": lambda x, y: 2 * x + 3 * (x + 1) * (y - 1) + 2 * np.sin(x) * y,
    "1/2x + x^2y + 2^-x y": lambda x, y: x / 2 + x**2 * y + 2**-x * y,
    "1e-3x + 2E+1y + .5 + 1e−1 + 2e-x": lambda x, y: 0.001 * x + 20 * y + 0.6 + 2 * np.e - x,
    "cos(2πx) × 3·y ÷ Pi + xe^y": lambda x, y: np.cos(2 * np.pi * x) * 3 * y / np.pi + x * np.exp(y),
    "x⁻² + y¹² + x^17 + y^2.5 + (-x)^5": lambda x, y: x**-2 + y**12 + x**17 + y**2.5 - x**5,
    "tan(x) + asin(x y) + 2acos(y)": lambda x, y: np.tan(x) + np.arcsin(x * y) + 2 * np.arccos(y),
    "atan(x/y) + sinh(x) cosh(y)": lambda x, y: np.arctan(x / y) + np.sinh(x) * np.cosh(y),
    "tanh(x-y) + 2exp(-x y)": lambda x, y: np.tanh(x - y) + 2 * np.exp(-x * y),
    "log(x) + 2ln(y) + log10(x+y)": lambda x, y: np.log(x) + 2 * np.log(y) + np.log10(x + y),
    "log2(x) + y": lambda x, y: np.log2(x) + y,
    "sqrt(x) abs(x-y) + sigmoid(3y)": lambda x, y: np.sqrt(x) * abs(x - y) + 1 / (1 + np.exp(-3 * y)),
    "min(x, y) + 2max(x, y^2, 0.5)": lambda x, y: min(x, y) + 2 * max(x, y**2, 0.5),
}

DOMAIN_EDGE_CASES = [
    ("x^2", -3, 0, (9, -6, 0)),
    ("x^2 + y^3", 0, 0, (0, 0, 0)),
    ("x^(1+2) + y^-1", -2, -1, (-9, 12, -1)),
    ("x^20", -1, 0, (1, -20, 0)),
    ("x^0", 0, 0, (1, 0, 0)),
    ("x^1", 0, 0, (0, 1, 0)),
    ("x^y", 0, 2, (0, 0, 0)),
    ("x^y", -1, 2, (1, -2, NAN)),
    ("abs(x) + y", 0, 1, (1, 0, 1)),
    ("sqrt(x) + y", 0, 1, (1, INF, 1)),
    ("x^0.5 y", 0, 1, (0, INF, 0)),
    ("sqrt(x^2 + y^2)", 0, 0, (0, 0, 0)),
    ("max(x, y)", 1, 1, (1, 0.5, 0.5)),
    ("sigmoid(x) + tanh(y)", -1000, 1000, (1, 0, 0)),
    ("x/y", 1, 0, (INF, INF, -INF)),
    ("exp(x)", 1000, 0, (INF, INF, 0)),
    ("log(x) + y", -1, 0, (NAN, NAN, NAN)),
    ("x^0.5", -1, 0, (NAN, NAN, NAN)),
    ("min(sqrt(x), y)", -1, 0, (NAN, NAN, NAN)),
    ("max(y, sqrt(x))", -1, 0, (NAN, NAN, NAN)),
]


def evaluate_at(formula, x, y, function=evaluate_tape):
    with np.errstate(all="ignore"):
        return function(formula.tape, float(x), float(y), np.empty(STACK_SIZE))


@pytest.fixture(scope="module")
def compiled_evaluator():
    jit = numba.njit(nogil=True, error_model="numpy", _nrt=False)
    namespace = dict(vars(tape))
    for name, function in inspect.getmembers(tape, inspect.isfunction):
        namespace[name] = jit(FunctionType(function.__code__, namespace))
    return namespace["evaluate_tape"]


@pytest.mark.parametrize(
    ("text", "reference_fn"), REFERENCE_FUNCTIONS.items(), ids=range(len(REFERENCE_FUNCTIONS))
)
def test_value_and_gradient_match_numpy(text, reference_fn, compiled_evaluator):
    formula, h = parse_formula(text), 1e-6
    for x, y in POINTS:
        value, dx, dy = evaluate_at(formula, x, y)
        assert value == pytest.approx(reference_fn(x, y), rel=1e-13)
        assert dx == pytest.approx(
            (reference_fn(x + h, y) - reference_fn(x - h, y)) / (2 * h), rel=1e-6, abs=1e-6
        )
        assert dy == pytest.approx(
            (reference_fn(x, y + h) - reference_fn(x, y - h)) / (2 * h), rel=1e-6, abs=1e-6
        )
        assert evaluate_at(formula, x, y, compiled_evaluator) == pytest.approx((value, dx, dy), rel=1e-13)


@pytest.mark.parametrize(("text", "x", "y", "expected"), DOMAIN_EDGE_CASES)
def test_domain_edge_cases(text, x, y, expected, compiled_evaluator):
    np.testing.assert_array_equal(evaluate_at(parse_formula(text), x, y), expected)
    np.testing.assert_array_equal(evaluate_at(parse_formula(text), x, y, compiled_evaluator), expected)


INFORMAL_NOTATIONS = {
    "sin x": "sin(x)",
    "sinx + x ln x": "sin(x) + x*ln(x)",
    "sin 2 pi x + cos2.5x": "sin(2*pi*x) + cos(2.5*x)",
    "sin x cos y": "sin(x)*cos(y)",
    "sin xy + sin x y": "sin(x*y) + sin(x)*y",
    "sin x^2 + sin x/x - sin -x": "sin(x^2) + sin(x)/x - sin(-x)",
    "sin 2(x+1) + cos x (1+y)": "sin(2*(x+1)) + cos(x)*(1+y)",
    "cos 3x e^-x + ln|x|": "cos(3*x)*exp(-x) + ln(abs(x))",
    "sin^2(x) + cos²y + sin^2 2x": "sin(x)^2 + cos(y)^2 + sin(2*x)^2",
    "sin^-1(x) + arctan y": "asin(x) + atan(y)",
    "2|x||y| + ||x| - 1|^2 + |(2|y|)|": "2*abs(x)*abs(y) + abs(abs(x) - 1)^2 + abs(2*abs(y))",
    "e^{-x^2} + [√y + 1]^2": "exp(-x^2) + (sqrt(y) + 1)^2",
    "log_10 x + etan(x)": "log10(x) + e*tan(x)",
    "x1^2 + 2x2^2 + x1x2": "x^2 + 2*y^2 + x*y",
    "w[0]^2 + 2w[1]^2 + w[ 0 ]w[1]": "x^2 + 2*y^2 + x*y",
    "x(1)^2 - theta[10](2.0) + x(1)[1 + 1]": "y^2 - x*2.0 + y*(1 + 1)",
    "f(w, b) = w^2 + wb": "x^2 + x*y",
    "w^2 + wb": "y^2 + y*x",
    "J(θ₀, θ₁) = theta0 + 2Theta_1": "x + 2*y",
}


@pytest.mark.parametrize(
    ("informal_text", "canonical_text"), INFORMAL_NOTATIONS.items(), ids=range(len(INFORMAL_NOTATIONS))
)
def test_informal_notation_is_parsed(informal_text, canonical_text):
    np.testing.assert_array_equal(parse_formula(informal_text).tape, parse_formula(canonical_text).tape)


@pytest.mark.parametrize(
    ("text", "curve_variables", "surface_variables"),
    [
        ("3w^2", "w", "w y"),
        ("y^2", "y", "x y"),
        ("y = X^2 + x", "x", "x y"),
        ("theta^2", "θ", "θ y"),
        ("f(x, y) = x^2", "x y", "x y"),
        ("f(y, x) = x - y", "y x", "y x"),
        ("x10 + x2", "x₂ x₁₀", "x₂ x₁₀"),
        ("lambda + alpha", "α λ", "α λ"),
        ("a - A", "A a", "A a"),
        ("1", "x y", "x y"),
    ],
)
def test_variable_detection_and_order(text, curve_variables, surface_variables):
    for expected, formula in (
        (curve_variables, parse_formula(text, as_surface=False)),
        (surface_variables, parse_formula(text, as_surface=True)),
    ):
        assert " ".join(variable.symbol for variable in formula.variables) == expected


@pytest.mark.parametrize("text", ["w[-1]^2", "w[i]^2", "w1[0]"])
def test_invalid_variable_index_raises(text):
    with pytest.raises(InputError, match="must have one index"):
        parse_formula(text)


def test_single_variable_y_is_second_surface_axis():
    assert evaluate_at(parse_formula("y^2", as_surface=False), 3, 5) == (9, 6, 0)
    assert evaluate_at(parse_formula("y^2", as_surface=True), 3, 5) == (25, 0, 10)


def test_constants_are_folded():
    np.testing.assert_array_equal(parse_formula("(1 + sqrt(4))^2 x^(6/2)").tape, parse_formula("9x^3").tape)


def test_formulas_compare_and_hash_by_text():
    assert len({parse_formula("x + y"), parse_formula("x + y"), parse_formula("x - y")}) == 2


def test_maximum_depth_and_length_fit_stack():
    deepest_formula = "x+x*max(x," * tape.MAX_NESTING + "x+x*y" + ")" * tape.MAX_NESTING
    assert evaluate_at(parse_formula(deepest_formula), 1, 1)[0] == tape.MAX_NESTING + 2
    assert evaluate_at(parse_formula("+x" * 500), 1, 0) == (500, 500, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("z = 0.1*x**2 + ((2*y))", r"0.1 x^{2} + 2 y"),
        ("(x+1)/(y-1)", r"\frac{x + 1}{y - 1}"),
        ("x - (y - 1) + (x + y)", r"x - (y - 1) + x + y"),
        ("-x^2 + (-x)^2", r"{-}x^{2} + ({-}x)^{2}"),
        ("x*-y - -(x+y)", r"x ({-}y) - ({-}(x + y))"),
        ("(x^2)^(y+1) (x/y)^2", r"(x^{2})^{y + 1} \left(\frac{x}{y}\right)^{2}"),
        ("2*3*(1/2)*pi x", r"2 \cdot 3 \cdot \frac{1}{2} \pi x"),
        ("1e-3 + 2.5e4^x", r"10^{-3} + (2.5 \cdot 10^{4})^{x}"),
        ("sqrt(x+y) + abs(x) + log(y)", r"\sqrt{x + y} + \left|x\right| + \ln(y)"),
        ("x/2/3/4/5/(y+1)*y", r"(\frac{\frac{\frac{\frac{x}{2}}{3}}{4}}{5} / (y + 1)) y"),
        ("1^2^x^y^x^y", r"1 \text{^} (2^{x^{y^{x^{y}}}})"),
    ],
)
def test_formula_converts_to_latex(text, expected):
    assert parse_formula(text).latex == expected


NESTED_FORMULAS = [opening * 20 + "x" + ")" * 20 for opening in ("sqrt(", "abs(", "1/(1+", "sin(x/")] + [
    "x^" * 20 + "y"
]
LATEX_CASES = [*REFERENCE_FUNCTIONS, *NESTED_FORMULAS, "theta1^2 upsilon + 2theta1 theta1", "lambda x1"]


# ziamath finds its fonts through a deprecated call.
@pytest.mark.filterwarnings(r"ignore:\w+ is deprecated. Use files:DeprecationWarning")
@pytest.mark.parametrize("text", LATEX_CASES, ids=range(len(LATEX_CASES)))
def test_latex_renders(text):
    import ziamath

    image = ziamath.Latex(parse_formula(text).latex)
    # An unknown LaTeX command would be rendered literally.
    assert "\\" not in "".join(image.mathml.itertext())
    assert "<path" in image.svg()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "is empty"),
        ("f(x,y) =", "is empty"),
        ("x + Foo(y)", "“Foo” at character 5 is not a known name. The names are pi, e, sin,"),
        ("sec(s)", "“sec” at character 1 is not a known name"),
        ("log3(x)", "“log3” at character 1 is not a known name"),
        ("x + y + z", "“z” at character 9 is a third variable, after x and y"),
        ("f(a, b, c) = a", "“c” at character 9 is a third variable"),
        ("f(w) = w + b", "“b” at character 12 is not in the signature, which has only w"),
        ("f(w, w) = w", "“w” at character 6 does not belong in a signature"),
        ("f(2) = x", "“2” at character 3 does not belong in a signature"),
        ("y = x + y", "“y” at character 1 is on both sides"),
        ("x^2 + y^2 = 1", "“=” at character 11 can only follow a signature"),
        ("__import__('os')", "“__import__” at character 1 is not a known name"),
        ("x.real", "“.” at character 2 cannot be part of a formula"),
        ("x\0", r"“\x00” at character 2 cannot be part"),
        ("(|x) + 1", "“|” at character 2 is never closed"),
        ("|2|x| - 1|", "Write abs( )"),
        ("x +", "“+” at character 3 must be followed by an operand"),
        ("x * / y", "“/” at character 5 is where a number"),
        ("2(x + 1", "“(” at character 2 is never closed"),
        ("x + 1)", "“)” at character 6 has no “(”"),
        ("1 000", "“000” at character 3 needs an operator"),
        ("0,5x", "Write decimals with a point"),
        ("sin 2*x", "“sin” at character 1 needs brackets"),
        ("ln^-1(x)", "“ln^-1” at character 1 is not a known function"),
        ("x + sin", "“sin” at character 5 must be followed by an operand"),
        ("sin(x, y)", "takes one value"),
        ("max(x)", "takes two or more values"),
        ("x + 9^9^9", "“9^9^9” at character 5 has too large an exponent"),
        ("x^1001", "too large an exponent"),
        ("x + 99^999", "“99^999” at character 5 is not a finite"),
        ("1e999x", "“1e999” at character 1 is not a finite"),
        ("x sqrt(-1)", "“sqrt(-1)” at character 3 is not a finite"),
        ("x/(1-1)", "“x/(1-1)” at character 1 divides by zero"),
        pytest.param("x" * 1001, "the limit is 1,000", id="length"),
        pytest.param("(" * 999, "“(” at character 21 is nested too deeply", id="brackets"),
        pytest.param("sin " * 200 + "x", "nested too deeply", id="functions"),
        pytest.param("|" * 999, "nested too deeply", id="bars"),
        pytest.param("x^" * 400 + "x", "nested too deeply", id="powers"),
    ],
)
def test_invalid_formula_error_message(text, message):
    with pytest.raises(InputError) as exc_info:
        parse_formula(text)
    assert message in str(exc_info.value)
    assert exc_info.value.option == "formula"


@pytest.mark.usefixtures("resource_limits")
def test_random_text_gives_formula_or_single_line_error(compiled_evaluator):
    rng = random.Random(0)
    tokens = [
        *NAMES,
        *"xy()+-*/^| " * 4,
        "theta",
        "f(w)=",
        *"wθς₁_ſ√{]0129.,=²⁻π−İ٣'\\ \n\0\ud800",
        "**",
        "1e308",
        "sqrt(",
        "max(x,",
    ]
    accepted_count = 0
    for _ in range(20_000):
        try:
            formula = parse_formula("".join(rng.choices(tokens, k=rng.randint(1, 9))))
        except InputError as error:
            assert str(error).isprintable()
            continue
        accepted_count += 1
        point = rng.choices([0, -1, 0.5, 1e300, INF, NAN], k=2)
        np.testing.assert_allclose(
            evaluate_at(formula, *point, compiled_evaluator),
            evaluate_at(formula, *point),
            1e-9,
            err_msg=formula.text,
        )
    assert accepted_count > 500


def test_import_does_not_load_numba():
    script = "import sys, gdviz.objectives.formula; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
