"""Tests of the notebook output, and of the tutorial notebook in a real kernel."""

import os
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from chromium import SPECIAL_CHARACTER_NAMES, assert_accessible
from nbclient import NotebookClient

import equiclass as eq
from equiclass.simulate import random_dag, simulate, simulate_series
from equiclass.views.notebook import MAX_NOTEBOOK_ROWS

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.ipynb"
HOST_ELEMENTS = "<table id=host><tr><td>cell</td></tr></table><p id=paragraph>text</p>"
HOST_STYLE_SCRIPT = """[...document.querySelectorAll('#host, #host td, #paragraph')].map(element =>
    ['padding', 'margin', 'border', 'font'].map(name => getComputedStyle(element)[name]))"""


def test_tutorial_runs_in_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(TUTORIAL, as_version=4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code_cells)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    # IPython reports a failed `_repr_html_` as an output, and does not fail the cell.
    for cell in code_cells[1:]:
        assert [output.output_type for output in cell.outputs] == ["execute_result"], cell.source
        html = cell.outputs[0].data["text/html"]
        assert "<table" in html
        assert "<img" in html


@pytest.fixture(scope="module")
def special_name_outputs():
    columns = np.random.default_rng(0).normal(size=(len(SPECIAL_CHARACTER_NAMES), 500)).cumsum(0)
    data = dict(zip(SPECIAL_CHARACTER_NAMES, columns))
    result, (x, *_, y) = eq.discover(data), SPECIAL_CHARACTER_NAMES
    subjects = [result, result.effect(x, y), result.effects(), result.rank_causes(y), result.checks]
    subjects.append(eq.check_graph(eq.Graph(data, [(x, y)]), data))
    return "".join(subject._repr_html_() for subject in subjects)


@pytest.mark.parametrize("theme", ["color:#111;background:#fff", "color:#ddd;background:#111"])
def test_outputs_are_escaped_scoped_and_legible(browser, special_name_outputs, theme):
    with browser.new_page() as page:
        host = (
            f"<!doctype html><html lang=en><title>Host</title><body style={theme}>{HOST_ELEMENTS}"
        )
        page.set_content(host)
        expected_styles = page.evaluate(HOST_STYLE_SCRIPT)
        page.set_content(host + special_name_outputs)
        assert page.evaluate(HOST_STYLE_SCRIPT) == expected_styles
        assert page.locator("script, img:not([src^='data:']), .equiclass-output [id]").count() == 0
        assert set(SPECIAL_CHARACTER_NAMES[:-1]) <= set(page.locator("td").all_text_contents())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert_accessible(page)


def test_large_result_has_bounded_table():
    html = eq.discover(simulate(random_dag(25, 3, seed=0), 500).data)._repr_html_()
    assert html.count("<tr>") == 1 + MAX_NOTEBOOK_ROWS


def test_every_kind_of_result_renders():
    series = simulate_series(eq.Graph.parse("A -> B"), steps=300, lags=1)
    assert "at lag 1" in eq.discover(series.data, time="time", lags=1)._repr_html_()
    assert "A @-@ B" in eq.discover(series.data, ["A", "B"], hidden=True)._repr_html_()
    for path in sorted((Path(__file__).parents[1] / "storage" / "saved").glob("*.json")):
        assert "<img" in eq.load(path)._repr_html_(), path.name
