import re
from itertools import pairwise

import pytest
from chromium import (
    SPECIAL_CHARACTER_NAMES,
    assert_accessible,
    assert_fits_phone_viewport,
    assert_names_are_text,
    open_monitored_page,
    serve_lab,
    wait_until_idle,
)

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate, simulate_series

DROP_FILE_SCRIPT = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    path = tmp_path_factory.mktemp("workbench") / "study.csv"
    write_table(path, simulate(eq.Graph.parse("A -> B -> C -> D"), 1000).data)
    with serve_lab(path) as url, open_monitored_page(browser, url) as browser_page:
        browser_page.set_viewport_size({"width": 1280, "height": 1100})
        browser_page.goto(url)
        assert wait_until_idle(browser_page).inner_text("#result h2") == str(path)
        yield browser_page


def drop_simulated_file(page, dag, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 1100})
    write_table(tmp_path / "mine.csv", simulate(dag, 1000).data)
    page.evaluate(DROP_FILE_SCRIPT, ["mine.csv", (tmp_path / "mine.csv").read_text("utf-8")])
    return wait_until_idle(page)


def get_arrow_count(page):
    counts = re.findall(r"(\d+) (?:earned )?arrow", wait_until_idle(page).inner_text("#count"))
    return sum(map(int, counts))


def test_answer_drag_and_undo_update_result(page, tmp_path):
    assert (
        get_arrow_count(drop_simulated_file(page, eq.Graph.parse("A -> B -> C -> D"), tmp_path))
        == 0
    )
    question_text = page.inner_text("#question-text")
    page.press("#answer-0", "Enter")
    assert get_arrow_count(page) > 0 and "The last step" in page.inner_text("#changes")
    assert page.evaluate("Boolean(document.activeElement.closest('#question'))")
    page.press("#undo", "Enter")
    assert (get_arrow_count(page), page.inner_text("#question-text")) == (0, question_text)
    for name in "AB":
        wait_until_idle(page).drag_and_drop(f"[draggable]:text-is('{name}')", "[data-slot=last]")
    assert get_arrow_count(page) > 0
    assert page.inner_text("#command") == "equiclass discover mine.csv --tier A --tier B"
    page.reload()
    assert wait_until_idle(page).inner_text("[data-slot='1'] [draggable]") == "B"
    with page.expect_download() as download:
        page.click("text=the report")
    assert "mine.csv" in download.value.path().read_text("utf-8")


def test_keyboard_shows_scatter_plot_and_updates_effect(page, tmp_path):
    drop_simulated_file(page, eq.Graph.parse("A -> B"), tmp_path).press(
        "#result [data-edge]", "Enter"
    )
    page.wait_for_selector("#edge_data circle")
    assert "of an edge: 100%" in page.inner_text("#explanation")
    page.press("#estimand-cause", "A")
    page.press("#estimand-outcome", "B")
    assert "Not identified" in wait_until_idle(page).inner_text("#effect")
    assert "An experiment that sets A would identify it" in page.inner_text("#effect")
    page.press("#slot-0", "r")
    assert "Identified" in wait_until_idle(page).inner_text("#effect")
    assert page.evaluate("document.activeElement.id") == "slot-0"
    page.select_option("#estimand-cause", label="none")
    assert "dentified" not in wait_until_idle(page).inner_text("#effect")
    assert page.input_value("#estimand-outcome") == "B"
    page.select_option("#group", "B")
    assert wait_until_idle(page).inner_text("#error") and page.input_value("#group") == ""
    assert_accessible(page)


def test_workbench_escapes_names(page, tmp_path):
    drop_simulated_file(
        page, eq.Graph(SPECIAL_CHARACTER_NAMES, list(pairwise(SPECIAL_CHARACTER_NAMES))), tmp_path
    ).click("#answer-0")
    assert get_arrow_count(page) > 0
    assert_names_are_text(page)
    assert_fits_phone_viewport(page)


def test_time_column_shows_lagged_links_and_impulse_response(page, tmp_path):
    series = simulate_series(eq.Graph.parse("A -> B -> C"), 800, 2, within=0)
    write_table(tmp_path / "days.csv", series.data)
    page.evaluate(DROP_FILE_SCRIPT, ["days.csv", (tmp_path / "days.csv").read_text("utf-8")])
    wait_until_idle(page).select_option("#time", "time")
    rows = [
        row.split()[:3]
        for row in wait_until_idle(page).locator("#lagged tbody tr").all_inner_texts()
    ]
    assert {(a, b, int(lag)) for a, b, lag in rows} == {k for k in series.lagged if k[0] != k[1]}
    page.select_option("#estimand-cause", label="A")
    page.select_option("#estimand-outcome", label="C")
    assert "The change in C after A" in wait_until_idle(page).inner_text("#effect")
    assert_accessible(page)


def test_drop_during_search_lands_in_chosen_tier(page, tmp_path):
    drop_simulated_file(page, eq.Graph.parse("A -> B -> C"), tmp_path)
    page.drag_and_drop("[draggable]:text-is('A')", "[data-slot=last]")
    wait_until_idle(page)
    held_requests = []
    page.route("**/edit?*", lambda route: held_requests.append(route), times=1)
    page.drag_and_drop("[draggable]:text-is('B')", "[data-slot=first]")
    page.drag_and_drop("[draggable]:text-is('C')", ".slot:has([draggable]:text-is('A'))")
    held_requests[0].continue_()
    assert wait_until_idle(page).inner_text("#command").endswith("--tier B --tier A,C")
    x_by_name = {
        name: page.locator(f"#result [data-node]:has-text('{name}')").first.bounding_box()["x"]
        for name in "ABC"
    }
    assert x_by_name["B"] < min(x_by_name["A"], x_by_name["C"])


def test_drawn_graph_is_checked_and_repaired(page, tmp_path):
    drop_simulated_file(page, eq.Graph.parse("A -> B -> C"), tmp_path).click("#show-own")
    for node_index in "0121":
        wait_until_idle(page).click(f"#own [data-node='{node_index}']")
    text = wait_until_idle(page).input_value("#own-text")
    assert eq.Graph.parse(text) == eq.Graph.parse("A -> B <- C")
    page.click("#check")
    assert wait_until_idle(page).locator("#own [data-kind=dependent]").count() == 1
    assert_accessible(page)
    page.click("#repairs button >> nth=0")
    assert wait_until_idle(page).locator("#own [data-kind=dependent]").count() == 0
    assert page.input_value("#own-text") != text
    page.click("#show-result")


def test_arrow_keys_in_group_menu_keep_tiers(page, tmp_path):
    drop_simulated_file(page, eq.Graph.parse("A -> B -> C"), tmp_path)
    page.select_option("#slot-0", "last")
    command = wait_until_idle(page).inner_text("#command")
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "ArrowUp"):
        page.press("#group", key)
    assert wait_until_idle(page).inner_text("#command") == command
    assert "--tier A" in command and page.inner_text("#error") == ""
