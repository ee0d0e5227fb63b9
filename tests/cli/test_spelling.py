"""The command line's spelling of Python options."""

import pytest

from equiclass.cli.spelling import respell_error, respell_options
from equiclass.errors import InputError
from equiclass.views.text import format_bullets


@pytest.mark.parametrize(
    ("snippet", "expected"),
    [
        ("time=", "--time"),
        ("max_depth=2", "--max-depth 2"),
        ("hidden=True", "--hidden"),
        ('model="rank"', "--model rank"),
        ('group="a `b`"', "--group 'a `b`'"),
        ("types=", "--type"),
        ('types={"A": "categorical"}', "--type A=categorical"),
        ('types={"A": ["low", "high", ...]}', "--type 'A=low<high<...'"),
        ('reading={"decimal": ","}', "--decimal ,"),
        ('reading={"missing": ""}', "--missing ''"),
        ('reading={"sample_size": ...}', "--sample-size"),
        ('knowledge={"tiers": ...}', "--tier"),
        ('knowledge={"tiers": [["A", "B"], ["C"]]}', "--tier A,B --tier C"),
        ('knowledge={"forbidden": [("A", "B")]}', "--forbid 'A -> B'"),
        ("stability(50)", "--bootstrap 50"),
        ("sample(100)", "--sample 100"),
        ("save()", "--save"),
        ("response(x, y)", "--effect X,Y"),
        ('format="lingam"', "equiclass convert --from lingam"),
        ("format=", "equiclass convert --to"),
    ],
)
def test_python_option_is_respelled(snippet, expected):
    assert respell_options(f"Use `{snippet}`.") == f"Use {expected}."


@pytest.mark.parametrize(
    "name", ["time=", "`time`", "a`b", "`log(x)`", "`a=b`", "`x=", "`f(", "`a=1) + (2`", "`score=`"]
)
def test_other_text_is_unchanged(name):
    assert respell_options(f"For {name}, use `time=`.") == f"For {name}, use --time."


def test_format_bullets_keeps_option_on_one_line():
    for length in range(60, 100):
        (bullet,) = format_bullets(["x" * length + ' `types={"a b": "ordinal"}`'])
        assert respell_options(bullet).endswith("--type 'a b=ordinal'")


def test_respell_error_requires_command_option():
    error = InputError("time_limit must be positive; got 0", parameter="time_limit", value=0)
    assert respell_error(error, ["--time-limit"]) == "--time-limit must be positive; got 0"
    assert respell_error(error, ["--seed"]) == str(error)
    assert respell_error(InputError("time is constant"), ["--time"]) == "time is constant"


def test_respelling_does_not_restore_control_characters():
    assert respell_options(r'`group="a\u001b[2J"`') == r"--group 'a\x1b[2J'"


def test_option_with_right_to_left_name_is_respelled():
    (bullet,) = format_bullets(['`knowledge={"tiers": [["גיל", "שכר"]]}`'])
    assert "--tier 'גיל,שכר'" in respell_options(bullet)
