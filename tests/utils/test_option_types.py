import random
from contextlib import suppress

import numpy as np
import pytest

from gdviz.experiment.options import OPTIONS, SETTINGS
from gdviz.export.writers.options import EXPORT_OPTIONS
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count, format_number, round_down
from gdviz.utils.option_types import Switch


@pytest.mark.parametrize(
    ("name", "raw_value", "value"),
    [
        ("lr", " 1e-5 ", 1e-5),
        ("lr", "0,001", 0.001),
        ("lr", "Auto", "auto"),
        ("epochs", "5,000", 5000),
        ("lr", "2,5", 2.5),
        ("lr", "2,5e-3", 0.0025),
        ("lr", "1.500", 1.5),
        ("lr", "1.234,5", 1234.5),
        ("lr", "1,234.5", 1234.5),
        ("lr", "1'234.5", 1234.5),
        ("epochs", "10 000", 10_000),
        ("epochs", "10\u202f000", 10_000),
        ("epochs", "1.000.000", 1_000_000),
        ("epochs", 1e3, 1000),
        ("start", "1", (1,)),
        ("start", 5, (5,)),
        ("start", "1,2,300", (1, 2, 300)),
        ("start", "[1.5,\n 2 , 3]", (1.5, 2, 3)),
        ("start", "1,5;2,5", (1.5, 2.5)),
        ("start", "1,5 2,5", (1.5, 2.5)),
        ("start", np.arange(4), (0, 1, 2, 3)),
        ("start", "(−1, 2.5)", (-1, 2.5)),
        ("start", "1 2", (1, 2)),
        ("start", "RANDOM", "random"),
        ("optimizer", "Previous_Gradient", "previous-gradient"),
        ("x", np.int64(2), "2"),
    ],
)
def test_values_round_trip_through_parse_and_format(name, raw_value, value):
    option = OPTIONS[name]
    assert option.parse(raw_value) == option.parse(option.format_value(value)) == value


@pytest.mark.parametrize(
    ("name", "raw_value"),
    [
        *(
            ("lr", raw_value)
            for raw_value in ("1,500", "", "inf", 0, True, np.True_, np.complex128(1), 10**400)
        ),
        *(
            ("start", raw_value)
            for raw_value in ("", (), "1,,2", [[1], [2]], True, {1: 2, 3: 4}, {1, 2}, b"12", (1, np.nan))
        ),
        *(("epochs", raw_value) for raw_value in ("10 00", "1,00,0", "1.000,5", "1,000,5")),
        ("holdout", "auto"),
        ("formula", 1.5),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_ambiguous_or_invalid_value_raises(name, raw_value):
    with pytest.raises(InputError, match=f"{name} must be"):
        OPTIONS[name].parse(raw_value)


def test_boolean_option_accepts_yes_or_no():
    switch = Switch("intercept", "Intercept", True, "")
    assert [switch.parse(value) for value in (True, "Yes", np.False_, " no")] == [True, True, False, False]
    assert (switch.format_value(True), switch.format_value(False)) == ("yes", "no")
    with pytest.raises(InputError, match="intercept must be yes or no"):
        switch.parse("maybe")


def test_number_and_count_formatting():
    formatted_values = [format_number(value) for value in (-0.0, 0.25, 12345.6, 999_999, 1e-5, 1.7976e308)]
    assert formatted_values == ["0", "0.25", "12346", "1e6", "1e-5", "1.798e308"]
    assert [format_count(count, "step") for count in (1, 2000, 3.14e15)] == [
        "1 step",
        "2,000 steps",
        "3.1e15 steps",
    ]
    assert (round_down(4.01296e-4, 4), round_down(0.3, 1)) == (4.012e-4, 0.3)


@pytest.mark.usefixtures("resource_limits")
def test_random_text_parses_or_raises_input_error():
    rng = random.Random(0)
    tokens = [*"0123456789-+.,eE_ ;x()%−٣\0", "nan", "inf", "auto", "random", "1e999", "9" * 5000]
    accepted_count = 0
    for _ in range(300):
        text = "".join(rng.choices(tokens, k=rng.randint(0, 4)))
        for option in (OPTIONS | SETTINGS | EXPORT_OPTIONS).values():
            with suppress(InputError):
                value = option.parse(text)
                assert option.parse(option.format_value(value)) == value
                accepted_count += 1
    assert accepted_count > 1000
