"""Tests of the manual's links, source paths and code blocks.

The code blocks are executed in page order, in a directory that contains only data.csv.

`sh` blocks: lines that start with `gdviz run` or `gdviz export` must succeed, those that open the window must
have valid flags, and all others are skipped.

`console` blocks: the same for commands after `$ `, and the output must match, with ... as a wildcard.

`python` blocks: run in one namespace per page; `gdviz.show` opens its document, but no window.

A block in any language with a file name after the language (`csv NAME`) is written to that file.
"""

import doctest
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gdviz.cli import arguments, main
from gdviz.experiment.documents.loader import check_open_arguments

ROOT = Path(__file__).parents[1]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*) *(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_command(line, expected_output, capsys):
    program, *args = shlex.split(line, comments=True) or [""]
    if program != "gdviz":
        return
    capsys.readouterr()
    if {"--help", "--version"} & set(args):
        with pytest.raises(SystemExit, match="0"):
            main(args)
    elif (parsed_args := arguments.parse_arguments(args)).command:
        assert main(args) == (2 if expected_output.startswith("gdviz:") else 0), line
    else:
        check_open_arguments(
            None, {name: parsed_args.options[name] for name in parsed_args.options.keys() - {"x", "y"}}, None
        )
    actual_output = "".join(capsys.readouterr())
    doctest_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert not expected_output or doctest.OutputChecker().check_output(
        expected_output, actual_output, doctest_flags
    ), actual_output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    launch_stub = SimpleNamespace(launch_window=lambda opener: opener())
    monkeypatch.setitem(sys.modules, "gdviz.gui.launch", launch_stub)
    Path("data.csv").write_text("hours,score\n1,52\n2,55.5\n3.5,61\n4,60\n6,71\n7.5,78\n")
    namespace = {}
    for language, name, text in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        text = text if name else text.replace("\\\n", "")
        if name:
            Path(name).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language in ("sh", "bash"):
            for line in text.splitlines():
                run_command(line, "", capsys)
        elif language == "console":
            for line, expected_output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                run_command(line, expected_output.strip(), capsys)


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return CODE_BLOCK_PATTERN.sub("", page.read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target_path = page.parent / relative_path if relative_path else page
        assert target_path.exists(), relative_path
        assert not anchor or anchor in list_anchors(target_path), f"{relative_path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    for source_path in re.findall(r"`(\w+/[\w/]+\.py)`", read_prose(page)):
        assert (ROOT / source_path).exists() or (ROOT / "gdviz" / source_path).exists(), source_path
