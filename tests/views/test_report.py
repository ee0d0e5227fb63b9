import re
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from chromium import (
    SPECIAL_CHARACTER_NAMES,
    assert_accessible,
    assert_fits_phone_viewport,
    assert_names_are_text,
    open_monitored_page,
)

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import random_dag, simulate, simulate_groups, simulate_series
from equiclass.simulate.experiments import simulate_experiments
from equiclass.views.report import render_report
from equiclass.views.report_plots import compute_ticks
from equiclass.views.view_model import GraphViewModel

SECTION_IDS = ["compelled", "representative", "assumptions", "experiments", "stability", "effects"]
CHAIN = eq.Graph.parse("A -> B -> C")
# For each path, the sampled point that is nearest to another path but over 4 pixels from it.
GET_UNCROSSED_POINTS_SCRIPT = """paths => {
    const curves = paths.map(path => Array.from({length: 300}, (_, index) => {
        const {x, y} = path.getPointAtLength(path.getTotalLength() * index / 299);
        return new DOMPoint(x, y).matrixTransform(path.getScreenCTM());
    }));
    return curves.map((curve, index) => {
        const others = curves.toSpliced(index, 1).flat();
        const getClearance = ({x, y}) => Math.min(...others.map(p => Math.hypot(p.x - x, p.y - y)));
        const [, {x, y}] = curve.slice(60, 240).filter((_, step) => step % 6 == 0)
            .map(point => [getClearance(point), point]).filter(([clearance]) => clearance > 4)
            .sort(([a], [b]) => a - b)[0];
        return [paths[index].parentNode.dataset.edge, x, y];
    });
}"""


@pytest.fixture
def report_opener(browser, tmp_path):
    path = tmp_path / "report.html"
    with open_monitored_page(browser, path.as_uri()) as page:

        def open_report(result, **options):
            result.report(path, **options)
            page.goto(path.as_uri())
            assert [
                section.get_attribute("id") for section in page.locator("section").all()
            ] == SECTION_IDS
            return page

        yield open_report


def test_edge_selection_shows_reason_and_highlights_premise(report_opener):
    dag = eq.Graph.parse("A -> C <- B; C -> D; E -> F")
    page = report_opener(result := eq.discover(simulate(dag, 4000).data, certainty=0.7))
    assert page.inner_text("h1") == "3 earned arrows among 4 edges"
    assert not page.is_visible("#explanation")
    page.click("#overview [data-edge='2-3']")
    assert "Meek's rule 1" in page.inner_text("#explanation")
    assert page.get_attribute("#overview .premise", "data-edge") in ("0-2", "1-2")
    page.press("#overview [data-edge='4-5']", "Enter")
    assert f"of an edge: 100%. E → F: {result.probability('E', 'F'):.0%}." in page.inner_text(
        "#explanation"
    )
    page.keyboard.press("Escape")
    assert not page.is_visible("#explanation")
    assert page.pdf().startswith(b"%PDF")


def test_report_plots_match_result_values(report_opener):
    result = eq.discover(simulate(CHAIN, 150, seed=2).data)
    stability, effect = result.stability(25), result.effect("A", "B")
    page = report_opener(result)
    bar_style = page.locator("#stability [data-edge='0-1'] + .bar .as-drawn").get_attribute("style")
    assert bar_style == f"width:{100 * stability.share('A', 'B', 'undirected'):.1f}%"
    axis = page.locator("#effects .axis text").all()
    tick_positions = [float(tick.get_attribute("x")[:-1]) for tick in axis]
    values = [float(tick.text_content().replace("\N{MINUS SIGN}", "-")) for tick in axis]
    circle_positions = [
        float(circle.get_attribute("cx")[:-1]) for circle in page.locator("#effects circle").all()
    ]
    expected = [*effect.values, effect.stable.mean]
    assert np.interp(circle_positions, tick_positions, values) == pytest.approx(expected, abs=1e-3)


def test_report_escapes_names(report_opener):
    dag = eq.Graph(SPECIAL_CHARACTER_NAMES, list(pairwise(SPECIAL_CHARACTER_NAMES)))
    data, _, targets, _ = simulate_experiments(
        dag, {"</script><img>": SPECIAL_CHARACTER_NAMES[3]}, 1000
    )
    result = eq.discover(data, experiment="experiment", targets=targets)
    page = report_opener(result, title="</title><img>", stability=3)
    assert page.title() == "</title><img>"
    assert "</script><img>" in page.inner_text("#experiments")
    assert_names_are_text(page)
    assert_fits_phone_viewport(page)


def test_report_shows_group_evidence_for_both_directions(report_opener):
    result = eq.discover(simulate_groups(eq.Graph.parse("X -> Y"), 200, 20).data, group="group")
    page, group_evidence = report_opener(result, stability=0), result.evidence("X", "Y")["groups"]
    text = page.inner_text(f"[data-verdict={group_evidence['verdict']}]")
    assert "against X → Y" in text
    assert "against Y → X" in text
    assert group_evidence["reason"].replace("->", "→") in text
    assert_fits_phone_viewport(page)


def test_report_of_pag_omits_effects(report_opener):
    page = report_opener(
        eq.discover(simulate(eq.Graph.parse("A -> B <- C"), 2000).data, method="fci"), stability=3
    )
    assert "A o→ B" in page.inner_text("#compelled")
    assert "estimates no effect" in page.inner_text("#effects")


def test_report_uses_matrix_and_neighbourhoods_for_100_variables(report_opener, tmp_path):
    result = eq.discover(simulate(random_dag(100, 4), 1000).data)
    page = report_opener(result, stability=2)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    assert page.locator("#overview.matrix [data-edge]").count() == len(result.graph.edges)
    node = result.graph.edges[0][0]
    page.select_option("#neighbourhood", label=node)
    neighbours = {
        endpoint for edge in result.graph.edges if node in edge[:2] for endpoint in edge[:2]
    }
    visible_nodes = page.locator(
        "[data-neighbourhood]:visible [data-node] text"
    ).all_text_contents()
    assert set(visible_nodes) == neighbours
    assert page.locator("#neighbourhood option").count() == 100
    assert_fits_phone_viewport(page)


def test_click_selects_nearest_edge_in_dense_diagram(report_opener):
    dag = eq.Graph("ABCDEFGH", list(combinations("ABCDEFGH", 2)))
    result = eq.discover(simulate(dag, 300).data, knowledge={"required": sorted(dag.directed)})
    page = report_opener(result, stability=0, effects=[])
    page.locator("#overview").evaluate("element => element.scrollIntoView()")
    click_points = page.eval_on_selector_all(
        "#overview svg:first-child g[data-edge] > path:first-of-type",
        GET_UNCROSSED_POINTS_SCRIPT,
    )
    assert len(click_points) == 28
    for key, x, y in click_points:
        page.mouse.click(x, y)
        assert page.get_attribute("#overview .selected", "data-edge") == key
        page.keyboard.press("Escape")


def test_report_is_accessible_with_one_tab_stop_per_picture(report_opener):
    page = report_opener(
        eq.discover(simulate(eq.Graph.parse("A -> C <- B; C -> D; E -> F"), 999).data), stability=3
    )
    page.focus("#overview [data-edge][tabindex='0']")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert "B → C" in page.inner_text("#explanation")
    page.press("#explanation [data-close]", "Enter")
    assert page.evaluate("document.activeElement.dataset.edge") == "1-2"
    page.keyboard.press("Tab")
    assert page.locator("#overview :focus").count() == 0
    assert_accessible(page)


def test_report_shows_reason_for_unlisted_edge(report_opener, monkeypatch):
    monkeypatch.setattr("equiclass.views.report.MAX_LISTED_EDGES", 1)
    page = report_opener(
        eq.discover(simulate(eq.Graph.parse("A -> C <- B"), 2000).data), stability=2
    )
    for key in ("0-2", "1-2"):
        page.press(f"#overview [data-edge='{key}']", "Enter")
        assert "v-structure" in page.inner_text("#explanation")
    assert page.locator("#stability [data-edge]").count() == 1


def test_report_shows_bootstrap_interval_for_cached_effect():
    result = eq.discover(simulate(CHAIN, 500).data)
    result.effect("A", "B")
    assert "across resamples" in render_report(result, stability=3)


def test_report_rounding_resolves_narrow_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    result = eq.discover({"X": x, "Y": 1000 * x + 9 * noise}, knowledge={"exogenous": "X"})
    low, high = result.effect("X", "Y").interval
    printed_bounds = re.search(
        r"From ([\d,.]+) to ([\d,.]+)", render_report(result, stability=0)
    ).groups()
    assert [float(bound.replace(",", "")) for bound in printed_bounds] == pytest.approx(
        [low, high], abs=0.06
    )


def test_report_header_shows_file_name_and_timeout(tmp_path):
    write_table(tmp_path / "study.csv", simulate(CHAIN, 200).data)
    page = render_report(replace(eq.discover(tmp_path / "study.csv"), timed_out=True))
    header = page.partition("<header>")[2].partition("</header>")[0]
    assert "study.csv" in header and "time limit" in header and str(tmp_path) not in page


def test_render_report_is_deterministic_without_side_effects():
    result = eq.discover(simulate(CHAIN, 500).data)
    assert render_report(result) == render_report(result)
    assert (result.last_stability, result.kept_effects) == (None, [])


def test_report_shows_both_effects_of_undirected_edge():
    page = render_report(eq.discover(simulate(eq.Graph.parse("A -> B"), 500).data), stability=0)
    assert re.findall(r"<h3>(\w on \w)", page) == ["A on B", "B on A"]


def test_report_of_loaded_result_notes_missing_rows(tmp_path):
    eq.discover(simulate(CHAIN, 500).data).save(tmp_path / "result.json")
    assert "no rows to resample" in render_report(eq.load(tmp_path / "result.json"))


def test_report_of_empty_graph_shows_all_variables():
    page = render_report(eq.discover(simulate(eq.Graph("ABC"), 500).data), stability=2)
    assert "No dependence was found" in page
    assert re.findall(r'data-node="(\d)"', page) == ["0", "1", "2"]


def test_report_writes_no_file_for_unknown_effect_name(tmp_path):
    result = eq.discover(simulate(eq.Graph.parse("Rain -> Soil"), 500).data)
    with pytest.raises(eq.InputError, match="Did you mean 'Rain'"):
        result.report(tmp_path / "report.html", effects=[("Rian", "Soil")], stability=0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("seed", range(5))
def test_compute_ticks_covers_range_with_few_ticks(seed):
    rng = np.random.default_rng(seed)
    for low, high in rng.random((50, 2)) * (-1, 1) * 10.0 ** rng.integers(-9, 9, (50, 1)):
        axis = compute_ticks(low, high)
        assert axis[0] <= low < high <= axis[-1]
        assert 0 in axis
        assert len(axis) <= 7


def test_time_series_report_has_stability_verdict_and_same_step_edges(report_opener):
    result = eq.discover(simulate_series(CHAIN, 600, 1).data, time="time")
    page = report_opener(result, stability=3, effects=[("A", "C")])
    assert "In resamples" in page.inner_text("#lagged")
    assert page.locator("#stability [data-edge]").count() == len(result.unrolled.edges)
    assert page.locator("table.edges [data-edge]").count() == len(result.graph.edges) > 0
    assert "dentified: " in page.inner_text("#effects .verdict")
    assert_accessible(page)


def test_report_states_that_effect_is_not_identified(tmp_path, cli):
    write_table(path := tmp_path / "d.csv", simulate(eq.Graph.parse("A -> B <- C"), 2000).data)
    effects = "--effect", "A,B", "--effect", "B,A"
    run = cli("discover", path, "--hidden", *effects, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert run.status == 0 and "<h3>B on A" in page and " of 2 identified" in page
    assert "estimate the effect of A on B" in page


def test_report_counts_pag_marks_from_experiments():
    data, _, targets, _ = simulate_experiments(CHAIN, {"drug": "B"}, 2000)
    result = eq.discover(data, experiment="experiment", targets=targets, hidden=True)
    mark_count = sum(2 - edge.text.count("o") for edge in GraphViewModel(result).list_edges())
    assert mark_count > 0
    assert f"They earn {mark_count} edge mark" in render_report(result, stability=0)


def test_report_truncates_lists_by_probability(monkeypatch):
    for name, value in (("report.MAX_LISTED_EDGES", 12), ("report._MAX_NEIGHBOUR_COUNT", 2)):
        monkeypatch.setattr(f"equiclass.views.{name}", value)
    monkeypatch.setattr("equiclass.views.diagram.MAX_DIAGRAM_EDGES", 2)
    result = eq.discover(simulate(random_dag(12, 4), 200).data)
    page, edges = (
        render_report(result, stability=0, effects=[]),
        GraphViewModel(result).list_edges(),
    )
    listed_keys = re.findall(r'data-explanation="(\S+)"', page)
    listed, omitted = (
        [round(edge.probability, 2) for edge in edges if (edge.key in listed_keys) == is_listed]
        for is_listed in (True, False)
    )
    assert min(listed) >= max(omitted) and f"most probable 12 of {len(edges)} edges" in page
    max_degree = max(sum(node in edge[:2] for edge in edges) for node in result.graph.nodes)
    assert f"the 2 most probable of its {max_degree} edges" in page


def test_names_stay_whole_on_phone(report_opener):
    dag = eq.Graph.parse("green -> infrared_intensity -> visible_intensity")
    data, _, targets, _ = simulate_experiments(dag, {"strong_green_light": "green"}, 500)
    result = eq.discover(data, experiment="experiment", targets=targets)
    page = report_opener(result, stability=0, effects=[])
    assert_fits_phone_viewport(page)
    line_counts = page.eval_on_selector_all(
        "#experiments td",
        """cells => cells.map(cell => {
            const range = new Range();
            range.selectNodeContents(cell);
            return range.getClientRects().length;
        })""",
    )
    assert set(line_counts) == {1}


def test_graph_view_fits_zooms_pans_and_filters(report_opener):
    result = eq.discover(simulate(random_dag(18, 4.5), 300).data)
    page = report_opener(result, stability=0, effects=[])
    get_min_font_size = """texts => Math.min(...texts.filter(text => text.checkVisibility()).map(
        text => text.getAttribute("font-size") * text.getScreenCTM().a))"""
    # The text area of an A4 page is 658 CSS pixels wide.
    for media, width, min_size in (("print", 658, 9), ("screen", 390, 9), ("screen", 1280, 11)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        assert page.eval_on_selector_all("#overview .canvas text", get_min_font_size) >= min_size
        assert page.locator("#overview .canvas").bounding_box()["width"] <= width
    drawing = page.locator("#overview .canvas svg:visible")
    fitted_box = drawing.bounding_box()
    page.click("[aria-label='Zoom in']", click_count=2)
    assert drawing.bounding_box()["width"] == pytest.approx(1.4**2 * fitted_box["width"], abs=2)
    page.locator("#overview .viewport").hover()
    zoomed_x, viewport_box = drawing.bounding_box()["x"], page.locator(".viewport").bounding_box()
    page.mouse.down()
    page.mouse.move(viewport_box["x"] + viewport_box["width"] / 2 + 60, 450, steps=3)
    page.mouse.up()
    assert drawing.bounding_box()["x"] == pytest.approx(zoomed_x + 60, abs=2)
    assert page.locator("#overview :is(.selected, .focused)").count() == 0
    page.click("[data-zoom='0']")
    assert drawing.bounding_box()["width"] == fitted_box["width"]
    edges, shown_edges = (
        GraphViewModel(result).list_edges(),
        drawing.locator("[data-edge]:not(.filtered)"),
    )
    page.press("[data-filter=probability]", "End")
    assert shown_edges.count() == sum(edge.probability >= 0.995 for edge in edges) < len(edges)
    page.press("[data-filter=probability]", "Home")
    node = edges[0].a
    (node_box := drawing.locator(f"[data-node='{result.graph.nodes.index(node)}']")).hover()
    assert drawing.locator(".dimmed").count() == sum(node not in edge[:2] for edge in edges)
    node_box.click()
    assert shown_edges.count() == sum(node in edge[:2] for edge in edges)
