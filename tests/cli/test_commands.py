import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gdviz
from gdviz.cli import main
from gdviz.cli.report import format_flags
from gdviz.experiment.documents.loader import open_document
from gdviz.experiment.experiment import omit_keys
from gdviz.experiment.options import OPTIONS, SETTINGS
from gdviz.export.writers.options import EXPORT_OPTIONS
from gdviz.optimizers import OPTIMIZERS

COMPARISON_FILE = shlex.quote(str(Path(__file__).parents[1] / "experiment" / "documents" / "version-1.gdviz"))
HOMES_CSV = "area,price\n1,3\n2,5\nlarge,9\n3,7.5\n4,\n5,11\n"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(gdviz.__file__).parents[1]))
    Path("homes.csv").write_text(HOMES_CSV)


@pytest.fixture
def run_cli(capsys):
    def run_command(command):
        assert main(shlex.split(command)) == 0
        captured = capsys.readouterr()
        assert captured.err == ""
        return captured.out

    return run_command


def start_process(command, **popen_kwargs):
    return subprocess.Popen([sys.executable, "-m", "gdviz", *command.split()], **popen_kwargs)


def test_report_lists_data_and_six_digit_params(run_cli):
    lines = [" ".join(line.split()) for line in run_cli("run homes.csv").splitlines()]
    assert lines[0].startswith("converged")
    assert {
        "x area",
        "y price",
        "rows 4 used, 2 skipped",
        "line 4: area is “large”, not a number",
        "line 6: price is empty",
        "slope 2.01429 optimum 2.01429",
        "intercept 1.08571 optimum 1.08571",
    } <= set(lines)


def test_report_shows_slope_per_day_and_accuracy(run_cli):
    Path("days.csv").write_text("day,stock\n2020-01-01,9\n2020-01-03,5\n2020-01-04,3\n")
    assert "-2 per day" in run_cli("run days.csv")
    Path("exam.csv").write_text("hours,passed\n1,no\n2,no\n3,yes\n4,no\n5,no\n6,yes\n7,yes\n8,yes\n")
    report = run_cli("run exam.csv --model logistic")
    assert "0 is no, 1 is yes" in report and "75 % of the training rows" in report


def get_normalized_lines(report):
    return {" ".join(line.split()) for line in report.splitlines()}


def test_report_lists_features_and_exclusions(run_cli):
    rows = (f"{n * n},{'pqr'[n % 3]},n{n},{2 * n * n + 5 * (n % 3 == 1) + 1}\n" for n in range(9))
    Path("many.csv").write_text("a,town,name,y\n" + "".join(rows))
    assert {
        "x a, town (3 values, compared with p)",
        "town=q 5 optimum 5",
        "R² 1",
        "note Left out of x: “name” (text with many values).",
    } <= get_normalized_lines(run_cli("run many.csv --x all --optimizer newton"))


def test_long_parameter_list_is_truncated(run_cli):
    lines = get_normalized_lines(run_cli("run --sample homes --degree 4 --epochs 1 --holdout 0.5"))
    assert "… 15 more; --json lists them" in lines
    assert any(line.startswith("intercept") for line in lines)
    assert any(line.startswith("R²") and line.endswith("on the test rows") for line in lines)


def test_report_lists_three_classes(run_cli):
    assert "classes A, B, C" in get_normalized_lines(run_cli("run --sample three-classes --epochs 1"))


def test_guessed_encoding_is_reported(capsys):
    Path("old.csv").write_bytes("Größe,b\n1,2\n2,4\n".encode("cp1252"))
    assert main(["run", "old.csv", "--json"]) == 0
    assert "is a guess" in capsys.readouterr().err


def test_lesson_opens_only_in_window(monkeypatch, capsys):
    Path("one.toml").write_text("")
    opened_lessons = []
    monkeypatch.setattr(
        "gdviz.gui.launch.launch_window", lambda load_document, lesson: opened_lessons.append(lesson)
    )
    assert (main(["one.toml"]), opened_lessons) == (0, [Path("one.toml")])
    assert main(["run", "one.toml"]) == 2
    assert "is a lesson" in capsys.readouterr().err


def test_json_matches_api_summary(run_cli):
    flags = "--method sgd --optimizer adam --set beta1=0.8 --start -5,-2 --epochs 3 --holdout 0.25 --seed 4"
    run = gdviz.fit(method="sgd", optimizer="adam", beta1=0.8, start=(-5, -2), epochs=3, holdout=0.25, seed=4)
    assert json.loads(run_cli(f"run --json {flags}")) == json.loads(json.dumps(run.summary()))


@pytest.mark.parametrize("flags", ["--lr 1e100", "--formula -x^2", "--formula log(x) --start 1,1 --lr 0.3"])
def test_diverged_run_outputs_strict_json(flags, run_cli):
    assert json.loads(run_cli(f"run --json {flags}"), parse_constant=pytest.fail)["status"] == "diverged"


@pytest.mark.parametrize("flags", ["--sample valley --lr 0.1", "--landscape two-wells"])
def test_printed_fix_converges(flags, run_cli):
    (fix,) = (line[3:] for line in run_cli(f"run {flags}").splitlines() if line.startswith("fix "))
    assert run_cli(f"run {flags} {fix}").startswith("converged")


def test_multiple_runs_print_scoreboard(run_cli):
    scoreboard_lines = run_cli(f"run {COMPARISON_FILE}").splitlines()[-2:]
    assert scoreboard_lines[0].startswith("  Steady") and scoreboard_lines[1].startswith(
        "* Mini-batch 2, Adam"
    )
    result = json.loads(run_cli(f"run {COMPARISON_FILE} --json"))
    assert [run["steps"] for run in (result, *result["runs"])] == [30, 20, 30]


def test_saved_experiment_matches_csv_run(run_cli):
    flags = "--method sgd --holdout 0.25"
    run_cli(f"export homes.csv {flags} -o homes.gdviz --step 3")
    assert run_cli("run homes.gdviz --json") == run_cli(f"run homes.csv {flags} --json")
    run_cli("export homes.gdviz --lr 0.01 -o homes.gdviz")
    document = open_document(Path("homes.gdviz"))
    assert (document.playhead, document.experiment.get_value("lr")) == (3, 0.01)


def test_trajectory_flag_writes_csv(run_cli):
    run_cli("run --epochs 5 --trajectory steps.csv")
    assert len(Path("steps.csv").read_text().splitlines()) == 1 + 6


def test_image_export_defaults_to_last_step(run_cli):
    for flags, expected_text in (("", "step 30 · epoch 20.00 of 20"), ("--step 7", "step 7 · epoch ")):
        run_cli(f"export {COMPARISON_FILE} -o runs.svg --size 400x300 {flags}")
        assert expected_text in Path("runs.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --lr -1e-3", "lr must be a number above 0"),
        ("run --lr nan", "lr must be"),
        ("run --lr", "--lr: expected one argument"),
        ("run --lr --json", "--lr: expected one argument"),
        ("run --batch-size 0", "batch_size must be"),
        ("run --optimizer adam --set beta1=1", "beta1 must be"),
        ("run homes.csv --set beta1=0.5", "not a setting of this run"),
        ("run --set beta1", "NAME=VALUE"),
        ("run --beta1 0.5", "--set beta1=VALUE"),
        ("run --optimiser adam", "Did you mean --optimizer?"),
        ("run -o out.png", "belongs to gdviz export"),
        ("run --formula x + y", "too many"),
        ("run --epochs 1e7 --method sgd", "too many"),
        ("run homes.csv --x rooms", "no column “rooms”"),
        ("run homes.csv --sample valley", "not both"),
        ("run --sheet 2", "workbook"),
        ("run homes.csv --trajectory ./homes.csv", "would overwrite input file"),
        ("missing.csv", "missing.csv: there is no such file"),
        ("homes.csv --holdout 1", "holdout must be"),
        ("export", "-o OUT"),
        ("export -o out.jpg", "png, svg"),
        ("export -o missing/out.png", "directory does not exist"),
        ("export homes.csv -o homes.csv", "would overwrite input file"),
        ("export -o out.png --size 0x5", "size must be"),
        ("export -o out.mp4 --zoom 4", "6,400 by 3,600 pixels"),
        ("export -o out.py --step 3", "whole run"),
        ("export -o out.png --epochs 5 --step 6", "at most 5"),
        ("export -o out.png --landscape bowl --plot data", "no data"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, message, capsys):
    assert main(command.split()) == 2
    captured = capsys.readouterr()
    assert message in captured.err and captured.out == ""
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"homes.csv": HOMES_CSV}


def test_help_lists_every_option_value_and_setting(capsys):
    with pytest.raises(SystemExit) as exc_info:
        main(["export", "--help"])
    tokens = {token.strip(".,").partition("=")[0] for token in capsys.readouterr().out.split()}
    options = omit_keys(OPTIONS, {"path"}) | EXPORT_OPTIONS  # `path` is set by `gdviz check`
    assert exc_info.value.code == 0
    assert {"--" + name.replace("_", "-") for name in options} | SETTINGS.keys() | OPTIMIZERS.keys() <= tokens
    assert {value for option in options.values() for value in getattr(option, "labels", ())} <= tokens


def test_control_characters_are_stripped_from_output(run_cli):
    run_cli("export homes.csv -o homes.gdviz")
    saved_path = Path("homes.gdviz")
    saved_path.write_text(saved_path.read_text().replace("area", r"a\u001b[2J\u009b\nb\u202e"))
    assert all(line.isprintable() for line in run_cli("run homes.gdviz").split("\n"))
    assert "a [2J  b" in run_cli("run homes.gdviz")


def test_run_works_without_qt_on_ascii_console(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    Path("homes.csv").write_text(HOMES_CSV.replace("price", "价"), "utf-8")
    program = "import sys; sys.modules['PySide6'] = None; from gdviz.cli import main; sys.exit(main())"
    report = subprocess.check_output(
        [sys.executable, "-c", program, "run", "homes.csv", "--trajectory", "t.csv"]
    )
    assert b'area is "large"' in report and rb"\u4ef7" in report


def test_window_launches_before_slow_imports():
    program = """if True:
        import sys, types
        def launch_window(load_document, lesson):
            load_document()
            print(*sorted({"pandas", "numba", "scipy", "av", "tqdm"} & sys.modules.keys()), "launched")
        sys.modules["gdviz.gui.launch"] = types.SimpleNamespace(launch_window=launch_window)
        from gdviz.cli import main
        sys.exit(main([]))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "launched"


@posix_only
def test_export_ignores_stale_display(monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", str(tmp_path / "missing"))
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    assert start_process("export -o out.png --size 200x100").wait() == 0
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@posix_only
def test_broken_pipe_exits_cleanly():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with start_process("--help", stdout=write_fd, stderr=subprocess.PIPE) as process:
        os.close(write_fd)
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@posix_only
def test_terminal_shows_progress_and_sigint_cleans_up():
    import termios

    master_fd, terminal_fd = os.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 80))
    with start_process(
        "run --method sgd --lr 0.01 --epochs 100000 --trajectory t.csv", stderr=terminal_fd
    ) as process:
        os.close(terminal_fd)
        terminal_output = b""
        while b"Writing" not in terminal_output:
            terminal_output += os.read(master_fd, 1000)
        assert list(Path().glob(".*.part"))
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
    assert b"Traceback" not in os.read(master_fd, 10_000)
    os.close(master_fd)
    assert [path.name for path in Path().iterdir()] == ["homes.csv"]


def test_unused_option_warns(capsys):
    assert main(["run", "homes.csv", "--method", "batch", "--batch-size", "2"]) == 0
    assert "--batch-size has no effect" in capsys.readouterr().err


def test_injected_bug_is_reported_and_fix_removes_it(run_cli):
    command = "run homes.csv --mistake uphill --lr 0.1 --epochs 200"
    report = run_cli(command)
    assert "mistake uphill" in get_normalized_lines(report)
    assert run_cli(command + report.splitlines()[-1].removeprefix("fix")).startswith("converged")


def test_empty_start_flag_resets_earlier_value(run_cli):
    assert run_cli(f"run homes.csv --start 9,9 {format_flags({'start': None})}") == run_cli("run homes.csv")


def test_printed_fix_overrides_schedule_flags(run_cli):
    command = "run homes.csv --schedule power --set power=3 --lr 1e-2"
    fix = run_cli(command).splitlines()[-1].removeprefix("fix")
    assert run_cli(command + fix).startswith("converged")


def test_trajectory_does_not_overwrite_experiment(run_cli):
    run_cli("export homes.csv -o saved.gdviz")
    assert main(["run", "homes.csv", "--trajectory", "saved.gdviz"]) == 2
    assert len(open_document(Path("saved.gdviz")).experiment.source) == 4


def test_model_override_keeps_saved_sample_data(run_cli):
    run_cli("export -o sample.gdviz")
    assert json.loads(run_cli("run sample.gdviz --model network --epochs 1 --json"))["x"] == "temperature"
