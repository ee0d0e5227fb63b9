import html
import os
import re
import subprocess
import sys

import pytest

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate


@pytest.fixture(autouse=True)
def data_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("d.csv", simulate(eq.Graph.parse('A -> B -> "体重"'), 500).data)


def run_discover_subprocess(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "equiclass", "discover", *arguments], **options)


def test_effect_option_uses_knowledge_in_all_outputs(cli, tmp_path):
    arguments = [
        "--require",
        "A -> B",
        "--effect",
        "A,体重",
        "--save",
        "r.json",
        "--report",
        "r.html",
    ]
    cli_result = cli("discover", "d.csv", "--json", *arguments)
    (effect_record,) = cli_result.json["effects"]
    assert effect_record["identified"] and cli_result.err.endswith("Wrote r.json, r.html.\n")
    assert effect_record["mean"] == pytest.approx(
        eq.effect("A -> B -> 体重", "d.csv", "A", "体重").mean
    )
    assert eq.load("r.json").kept_effects[0].mean == effect_record["mean"]
    assert "A on 体重" in (tmp_path / "r.html").read_text("utf-8")
    assert "by prior knowledge" in cli("class", "r.json").out


def test_invalid_effect_name_still_saves_result(cli):
    cli_result = cli("discover", "d.csv", "--effect", "a,B", "--save", "r.json")
    assert (cli_result.status, cli_result.out) == (2, "") and "Did you mean 'A'" in cli_result.err
    assert eq.load("r.json").equivalence_class.size == 3


def test_save_succeeds_with_broken_stdout_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    cli_result = run_discover_subprocess(
        "d.csv", "--save", "r.json", stdout=write_descriptor, stderr=subprocess.PIPE
    )
    os.close(write_descriptor)
    assert b"Traceback" not in cli_result.stderr
    assert eq.load("r.json").equivalence_class.size == 3


def test_redirected_output_is_utf_8_under_cp1252():
    cli_result = run_discover_subprocess(
        "d.csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert cli_result.returncode == 0 and "体重".encode() in cli_result.stdout


@pytest.mark.parametrize("option", ["--report", "--save"])
def test_output_option_rejects_data_file_path(cli, tmp_path, option):
    (tmp_path / "other.csv").write_text("mine")
    assert "replace a table" in cli("discover", option, "other.csv", "d.csv").err
    assert "also an input" in cli("discover", "d.csv", option, "d.csv").err
    assert (tmp_path / "other.csv").read_text() == "mine"


def test_command_line_output_has_options_and_python_output_has_none(cli, tmp_path):
    option_pattern = re.compile(r"(?<![\w-])--[a-z]{2}")

    def read_report_text(name):
        body = (tmp_path / name).read_text("utf-8").partition("<body>")[2].partition("<script")[0]
        return html.unescape(re.sub(r"<[^>]*>", " ", body))

    result = eq.discover("d.csv")
    result.report("python.html", stability=0)
    printed_text = cli("discover", "d.csv", "--report", "cli.html").out
    option = result.questions(1)[0].answers[0].option
    for text in (printed_text, read_report_text("cli.html")):
        assert option in text and "--effect X,Y" in text
        assert "`" not in text and "knowledge=" not in text
    for text in (str(result), read_report_text("python.html")):
        assert "knowledge={" in text and "effect(x, y)" in text
        assert not option_pattern.search(text)
