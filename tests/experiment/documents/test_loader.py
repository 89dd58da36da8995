import json
from pathlib import Path

import pytest

from gdviz.cli import main
from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.loader import open_document, parse_pasted_document
from gdviz.utils.errors import InputError

REGRESSION_FILE_DIRECTORY = Path(__file__).parents[2] / "data" / "faults"
TABLE_DIRECTORY = REGRESSION_FILE_DIRECTORY.with_name("tables")
PUBLIC_FITS = json.loads(Path(__file__).with_name("public_fits.json").read_text("utf-8"))
ROWS = [(1.5, 7.25), (2.5, 3.5), (4, 9), (0.5, 2), (6, 1.5), (3.5, 4.5)]


def check_run(path, case, capsys):
    assert main(["run", str(path), *case["args"], "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    for key, expected in case["want"].items():
        assert result[key] == (
            expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-5, abs=0)
        ), key
    for key, minimum in case.get("at_least", {}).items():
        assert result[key] >= minimum, key
    for key, maximum in case.get("at_most", {}).items():
        assert result[key] <= maximum, key
    for phrase in case.get("message_lacks", []):
        assert phrase not in result["message"]


@pytest.mark.parametrize(
    "case",
    json.loads((REGRESSION_FILE_DIRECTORY / "expected.json").read_text("utf-8")),
    ids=lambda case: case["file"],
)
def test_regression_files_give_expected_results(case, capsys):
    check_run(REGRESSION_FILE_DIRECTORY / case["file"], case, capsys)


@pytest.mark.parametrize(
    "case", json.loads((TABLE_DIRECTORY / "expected.json").read_text("utf-8")), ids=lambda case: case["file"]
)
def test_reference_tables_give_expected_results(case, capsys):
    check_run(TABLE_DIRECTORY / case["file"], case, capsys)


def format_table(header, template, labels="010110"):
    rows = (template.format(a=a, b=b, n=n, label=labels[n]) for n, (a, b) in enumerate(ROWS))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("text", "model", "x", "y"),
    [
        (format_table("", "{a},{b},{label}"), "logistic", ["1", "2"], "3"),
        (format_table("a,b,kind", "{a},{b},{label}", "pqrpqr"), "logistic", ["a", "b"], "kind"),
        (format_table("a,b,c", "{a},{b},{label}", "012012"), "logistic", ["a", "b"], "c"),
        (format_table("ok,a,b", "{label},{a},{b}"), "logistic", ["a", "b"], "ok"),
        (format_table("id,name,a,b,ok", "{n},p{n},{a},{b},{label}"), "logistic", ["a", "b"], "ok"),
        (format_table("a,kind", "{a},{label}", "pqpqqp"), "logistic", "a", "kind"),
        (format_table("a,side,kind", "{a},{label},k{label}", "pqpqqp"), "logistic", ["a", "side"], "kind"),
        (format_table("side,kind,a", "{label},k{label},{a}", "pqpqqp"), "line", "row number", "a"),
        (format_table("a,ok", "{a},{label}"), "line", "a", "ok"),
        (format_table("a,garage,b", "{a},{label},{b}"), "line", "garage", "b"),
        (format_table("a,b,rooms", "{a},{b},{label}", "343534"), "line", "a", "rooms"),
        (format_table("a,b,c,ok", "{a},{b},{n}.5,{label}"), "line", "b", "ok"),
        (
            format_table("a,b,c,class", "{a},{b},{n}.5,{label}", "pqpqqp"),
            "logistic",
            ["a", "b", "c"],
            "class",
        ),
    ],
)
def test_default_model_and_columns_are_inferred(text, model, x, y):
    experiment = parse_pasted_document(text).experiment
    dataset = load_dataset(experiment)
    assert (experiment.get_value("model"), dataset.x_option, dataset.y_name) == (model, x, y)


@pytest.mark.parametrize("options", [{"x": "1"}, {"y": "3"}, {"model": "line"}, {"loss": "mae"}])
def test_explicit_column_model_or_loss_disables_inference(options, tmp_path):
    (tmp_path / "exams.csv").write_text(format_table("", "{a},{b},{label}", "001011"))
    experiment = open_document(tmp_path / "exams.csv", options).experiment
    assert (experiment.get_value("model"), load_dataset(experiment).x_option) == ("line", "1")


@pytest.mark.parametrize("name", ["klingon", "hex", "rot13", "idna", "undefined", "a\0", "utf-32"])
def test_invalid_encoding_raises(name):
    with pytest.raises(InputError) as exc_info:
        open_document(REGRESSION_FILE_DIRECTORY / "cp1251.csv", {"encoding": name})
    assert exc_info.value.option == "encoding"


@pytest.mark.parametrize("case", PUBLIC_FITS, ids=lambda case: case["file"])
def test_public_files_match_sklearn_and_nist(case, find_public_file, capsys):
    check_run(find_public_file(case["file"]), case, capsys)
