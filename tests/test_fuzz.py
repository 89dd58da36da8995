"""Fuzzing with nearly valid input, which passes the parsers and reaches the code behind them.

Each parser's own tests cover arbitrary invalid input. FUZZ=100 runs 100 times as many iterations.
"""

import json
import os
import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import gdviz
from gdviz.cli import main
from gdviz.experiment.options import OPTIONS, SETTINGS
from gdviz.objectives.formula.tokenizer import FUNCTIONS

pytestmark = pytest.mark.usefixtures("resource_limits")

X = np.random.default_rng(0).uniform(0, 4, 12)
Y = 3 * X + np.cos(9 * X)
EDGE_CASE_NUMBERS = [
    "0",
    "-1",
    "2",
    "0.5",
    "1e-320",
    "1e308",
    "-1e200",
    "1e999",
    "nan",
    "9999",
    "9" * 400,
    "0e999",
]


@pytest.fixture(params=range(int(os.environ.get("FUZZ", "1"))))
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def try_command(capsys):
    """Return a function that reports whether a command succeeds; a failure must print a short error."""

    def run_command(*args):
        exit_code, captured = main([*map(str, args), "--json"]), capsys.readouterr()
        if exit_code:
            assert exit_code == 2 and captured.err.startswith("gdviz: ") and len(captured.err) < 1000, args
        else:
            assert json.loads(captured.out)["message"], args
        return not exit_code

    return run_command


def test_corrupted_logs_give_result_or_input_error(rng):
    templates = [
        "epoch {} : w = {} , b = {} , loss = 3",
        "{} {} {}",
        "[ {1} {2} ]",
        "{} ; {} ; {}",
        "{1} , {2}",
    ]
    invalid_tokens, success_count = [*EDGE_CASE_NUMBERS, *"[]=:,\n\n", "", "...", "w", "step", "Final"], 0
    for _ in range(8):
        options = {"scale": "none", "lr": rng.choice([1e-9, 0.02, 3]), "epochs": rng.choice([1, 2, 9])}
        path = gdviz.fit(X, Y, mistake=rng.choice(["none", "stale", "truncated"]), **options).path
        template, digits = rng.choice(templates), rng.choice([0, 3, 12])
        lines = (template.format(step, *row) for step, row in enumerate(path.round(digits)))
        tokens = " \n ".join(lines).split(" ")
        for _ in range(rng.choice([0, 1, 1, 2, 6])):
            tokens[rng.randrange(len(tokens))] = rng.choice(invalid_tokens)
        log = " ".join(tokens) + "\n"
        check_options = rng.choice([{}, {"lr": options["lr"]}, {"start": (0, 0)}])
        try:
            result = gdviz.check(log, X, Y, **check_options)
        except gdviz.InputError as error:
            assert error.option == "steps", log
            continue
        assert result.summary()["message"] and result.document.playhead >= 0, log
        success_count += 1
    assert success_count > 2


def generate_formula(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice([*"xyxyxy123", "0.5", "0", "pi", "1e-3", "-2"])
    a, b = generate_formula(rng, depth - 1), generate_formula(rng, depth - 1)
    function = rng.choice(sorted(FUNCTIONS))
    call = f"{function}({a}, {b})" if function in ("min", "max") else f"{function}({a})"
    templates = [f"{a} + {b}", f"{a} - ({b})", f"({a})({b})", f"{a} * {b}", f"{a} / ({b})", f"-({a})"]
    return rng.choice([*templates, call, call, f"({a})^2", f"({a})^-3", f"({a})^({b})", f"abs({a})"])


def test_nested_formulas_match_exported_scripts(rng, tmp_path, capsys):
    compared_count = 0
    for _ in range(25):
        text = generate_formula(rng, rng.randint(1, 5))
        try:
            run = gdviz.fit(formula=text, start=(0.7123, 0.4567), lr=1e-3, epochs=1)
        except gdviz.InputError as error:
            assert error.option in ("formula", "start"), text
            continue
        assert run.message
        with np.errstate(all="ignore"):
            runpy.run_path(run.export(tmp_path / "run.py").path, run_name="__main__")
        script_params = [float(token) for token in capsys.readouterr().out.partition(":")[2].split()]
        if np.isfinite(run.params).all():
            assert script_params == pytest.approx(run.params, rel=1e-6), text
            compared_count += 1
    assert compared_count > 5


def test_random_layers_give_result_or_input_error(rng, try_command):
    sizes, success_count = ["1", "1", "2", "3", "17", "64", "512", "513", "0", "2.0", "1e1", " 4", ""], 0
    for _ in range(12):
        layers = rng.choice([",", ",", " ", "-"]).join(rng.choices(sizes, k=rng.choice([1, 1, 2, 3, 12])))
        success_count += try_command(
            "run", "--sample", "xor", "--rows", 20, f"--layers={layers}", "--epochs", 1
        )
    assert success_count


def test_random_column_lists_give_result_or_input_error(rng, try_command, tmp_path):
    columns = {
        "a": lambda: rng.gauss(0, 1),
        "a,b": lambda: rng.gauss(1e9, 1),
        "A": lambda: rng.choice(["1e300", "-1e300", "1"]),
        "2": lambda: 7,
        "all": lambda: rng.choice(["p", "q", "r", ""]),
        "rate": lambda: rng.choice(["", "-999", "1e-300", "3"]),
        "day": lambda: f"2020-02-{rng.randint(20, 30)}",
        "y": lambda: rng.gauss(0, 1),
    }
    lines = [
        [f'"{name}"' for name in columns],
        *([str(generate_cell()) for generate_cell in columns.values()] for _ in range(9)),
    ]
    (tmp_path / "table.csv").write_text("\n".join(map(",".join, lines)))
    names, success_count = [*columns, *"1578" * 4, "ALL", "row number", " y", "", "9"], 0
    for _ in range(25):
        x, y = ",".join(rng.choices(names, k=rng.choice([1, 2, 3, 9]))), rng.choice([*columns, *"yyyyyy"])
        success_count += try_command("run", tmp_path / "table.csv", f"--x={x}", f"--y={y}", "--epochs", 3)
    assert success_count


def iter_json_slots(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_json_slots(node[key])


def test_mutated_saved_files_give_result_or_input_error(rng, try_command, tmp_path):
    document_path, success_count = tmp_path / "saved.gdviz", 0
    v1_directory = Path(__file__).parent / "experiment" / "documents" / "saved-v1"
    texts = [(v1_directory / f"{name}.gdviz").read_text() for name in ("dates", "formula", "table-auto")]
    for options in ({"degree": 2, "holdout": 0.3}, {"path": [(0, 0, 0), (4, 1, 2)]}, {"mistake": "frozen"}):
        texts.append(gdviz.fit(X, Y, **options).export(document_path).path.read_text())
    values = [
        *map(float, EDGE_CASE_NUMBERS[:7]),
        0,
        1,
        3,
        True,
        None,
        "",
        "auto",
        "none",
        [],
        {},
        [0, 0],
        [[0, 1, 1]],
    ]
    for _ in range(40):
        json_object = json.loads(rng.choice(texts))
        for _ in range(rng.choice([1, 1, 2, 4])):
            node, key = rng.choice(list(iter_json_slots(json_object)))
            if rng.random() < 0.3:
                del node[key]
            else:
                is_new = isinstance(node, dict) and rng.random() < 0.3
                node[rng.choice([*OPTIONS, *SETTINGS]) if is_new else key] = json.loads(
                    json.dumps(rng.choice(values))
                )
        document_path.write_text(json.dumps(json_object))
        success_count += try_command("run", document_path)
    assert success_count > 5
