"""With default options, fits to real tables match those of scikit-learn or NIST."""

import json

import pytest

from gdviz.cli import main


@pytest.mark.parametrize("case_index", range(11))
def test_default_run_converges_to_five_digits(find_public_file, capsys, case_index):
    case = json.loads(find_public_file("expected-many.json").read_text())[case_index]
    main(["run", str(find_public_file(case["file"])), *case["args"], "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["status"] == "converged"
    for name, expected in case["want"].items():
        assert result[name] == pytest.approx(expected, rel=case["rtol"], abs=0), name
