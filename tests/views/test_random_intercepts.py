from xml.etree import ElementTree

import numpy as np
import pytest

import equiclass as eq


def make_grouped_data():
    rng, group = np.random.default_rng(0), np.arange(80).repeat(30)
    x = rng.normal(size=2400)
    y = x + 2 * rng.normal(size=80)[group] + rng.normal(size=2400)
    return {"x<": x, "y": y, "z": rng.normal(size=2400), "group": group}


def test_direction_plot_shows_correlated_intercepts_for_reversed_edge():
    svg = eq.direction(make_grouped_data(), "y", "x<", "group").plot().svg
    circles = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}circle")
    causal_points, anticausal_points = np.array(
        [[circle.get("cx"), circle.get("cy")] for circle in circles], float
    ).reshape(2, 80, 2)
    assert abs(np.corrcoef(causal_points.T)[0, 1]) < 0.3
    assert abs(np.corrcoef(anticausal_points.T)[0, 1]) > 0.95


def test_plot_groups_is_preserved_by_save_and_report(tmp_path):
    result = eq.discover(make_grouped_data(), group="group")
    result.save(tmp_path / "found.json")
    loaded = eq.load(tmp_path / "found.json")
    loaded.report(tmp_path / "report.html")
    assert loaded.plot_groups("x<", "y") == result.plot_groups("y", "x<")
    assert result.plot_groups("x<", "y").svg in (tmp_path / "report.html").read_text()
    with pytest.raises(eq.InputError, match="random intercepts"):
        result.plot_groups("y", "z")
