from contextlib import ExitStack
from itertools import pairwise
from urllib.parse import urlencode, urlsplit

import pytest
from chromium import (
    COMPILE_TIMEOUT_MS,
    PHONE_VIEWPORT,
    SPECIAL_CHARACTER_NAMES,
    assert_accessible,
    assert_fits_phone_viewport,
    assert_names_are_text,
    open_monitored_page,
    run_lab_command,
    serve_lab,
    wait_until_idle,
)
from playwright.sync_api import expect

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate

# Class sizes with no intervention, then with an intervention on each node in turn.
EXPECTED_CLASS_SIZES = {
    "chain": [3, 1, 1, 2],
    "collider": [1, 1, 1, 1],
    "triangle": [6, 2, 1, 2],
    "diamond": [3, 1, 2, 2, 3],
    "corridor": [4, 1, 1, 2, 3],
}


@pytest.fixture(scope="module")
def server_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def lab_url(server_stack):
    return server_stack.enter_context(serve_lab())


@pytest.fixture(scope="module")
def shared_page(browser, lab_url):
    with open_monitored_page(browser, lab_url) as browser_page:
        yield browser_page


@pytest.fixture
def page(shared_page, lab_url):
    shared_page.set_viewport_size({"width": 1280, "height": 720})
    shared_page.goto(lab_url)
    return wait_until_idle(shared_page)


def click_and_wait(page, selector):
    page.locator(selector).click()
    wait_until_idle(page)


def get_class_size(page):
    return int(wait_until_idle(page).inner_text("#size").split()[0])


def get_dag(page):
    return eq.Graph.parse(wait_until_idle(page).input_value("#text"))


def test_presets_show_expected_class_sizes_and_members(page):
    actual_sizes = {}
    for preset, sizes in EXPECTED_CLASS_SIZES.items():
        actual_sizes[preset] = []
        for target in range(-1, len(sizes) - 1):
            click_and_wait(page, f"#presets >> text={preset}" if target < 0 else "#observe")
            if target >= 0:
                click_and_wait(page, f"#do-{target}")
            actual_sizes[preset].append(get_class_size(page))
            members = page.eval_on_selector_all(
                "[data-member]", "elements => elements.map(element => element.dataset.member)"
            )
            assert len(set(members)) == get_class_size(page)
    assert actual_sizes == EXPECTED_CLASS_SIZES


def test_mouse_edits_graph(page):
    click_and_wait(page, "#truth [data-node='0']")
    click_and_wait(page, "#truth [data-node='2']")
    assert (get_dag(page), get_class_size(page)) == (eq.Graph.parse("A -> B -> C; A -> C"), 6)
    click_and_wait(page, "#truth [data-node='2']")
    click_and_wait(page, "#truth [data-node='0']")
    assert "cycle" in page.inner_text("#error")
    click_and_wait(page, "#truth [data-edge='0-1']")
    click_and_wait(page, "[data-edit=disconnect]:visible")
    assert (get_dag(page), get_class_size(page)) == (eq.Graph.parse("A -> C <- B"), 1)
    assert page.inner_text("#error") == ""


def test_keyboard_edits_graph(page):
    page.press("#truth [data-edge='1-2']", "r")
    assert get_dag(page) == eq.Graph.parse("A -> B <- C")
    page.keyboard.press("Enter")
    assert "v-structure C → B ← A" in page.inner_text("#explanation")
    page.fill("#name", "D")
    page.keyboard.press("Enter")
    for node in "13":
        wait_until_idle(page).press(f"#truth [data-node='{node}']", "Enter")
    wait_until_idle(page).press("#truth [data-node='0']", "Delete")
    assert get_dag(page) == eq.Graph.parse("C -> B -> D")


def test_url_persists_state(page):
    page.fill("#text", "P -> Q -> R -> S")
    click_and_wait(wait_until_idle(page), "#vary-2")
    assert get_class_size(page) == 2
    page.reload()
    assert (get_class_size(page), page.get_attribute("#vary-2", "aria-pressed")) == (2, "true")
    page.go_back()
    page.wait_for_selector("#size:text('4 DAGs')")
    assert get_dag(page) == eq.Graph.parse("P -> Q -> R -> S")


def test_panels_escape_names(page, lab_url):
    chain = eq.Graph(SPECIAL_CHARACTER_NAMES, list(pairwise(SPECIAL_CHARACTER_NAMES)))
    page.goto(f"{lab_url}#{urlencode({'graph': str(chain), 'rows': 5000})}")
    page.wait_for_selector("#size:text('5 DAGs')")
    for panel in ("recovery", "audit"):
        page.wait_for_selector(f"#{panel}[aria-busy=false]", timeout=COMPILE_TIMEOUT_MS)
    assert "All 8 checks pass" in page.inner_text("#audit")
    assert "5,000 observed rows" in page.inner_text("#verdict")
    assert page.locator(".do button").all_text_contents() == sorted(SPECIAL_CHARACTER_NAMES)
    assert_names_are_text(page)
    assert_fits_phone_viewport(page)
    click_and_wait(page, "[data-member] >> nth=1")
    assert get_dag(page) != chain
    assert get_dag(page) in eq.EquivalenceClass.of(chain)


def replace_graph_text(page, text):
    page.click("#text")
    page.keyboard.press("Control+a")
    page.keyboard.type(text)
    return wait_until_idle(page)


def test_invalid_graph_text_persists_with_visible_error(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    text = "Age -> Income; Age - Health; Income -> Diet"
    click_and_wait(replace_graph_text(page, text), "#do-0")
    assert page.input_value("#text") == text
    page.locator("#audit").scroll_into_view_if_needed()
    for selector in ("#error", "#class-summary"):
        assert 0 <= page.locator(selector).bounding_box()["y"] < PHONE_VIEWPORT["height"]
    assert "Unexpected '-'" in page.inner_text("#error")


def test_edit_adds_one_history_entry(page):
    click_and_wait(page, "#presets >> text=diamond")
    click_and_wait(page, "#do-2")
    previous_dag = get_dag(page)
    replace_graph_text(page, "A -> B")
    for suffix in (" -> C", " -> A"):
        page.keyboard.type(suffix)
        wait_until_idle(page)
    assert "cycle" in page.inner_text("#error")
    assert page.get_attribute("#do-2", "aria-pressed") == "true"
    page.go_back()
    page.wait_for_selector("#do-3")
    assert (get_dag(page), page.inner_text("#error")) == (previous_dag, "")
    page.press("#rows", "ArrowRight")
    wait_until_idle(page).go_back()
    page.wait_for_selector("#count:text('500 rows')")
    assert (get_dag(page), page.get_attribute("#do-2", "aria-pressed")) == (previous_dag, "true")


def test_double_click_runs_one_experiment_and_preserves_focus(page):
    replace_graph_text(page, "A -> B; C -> D").locator("[data-run]").first.dblclick(delay=150)
    assert wait_until_idle(page).locator(".do [aria-pressed=true]").count() == 1
    page.press("[data-run] >> nth=0", "Enter")
    assert wait_until_idle(page).evaluate("document.activeElement.id") == "plan"
    page.press("#truth [data-node='3']", "Delete")
    assert wait_until_idle(page).evaluate("document.activeElement.id") == "truth"
    click_and_wait(page, "#add button")
    assert get_dag(page).nodes == tuple("ABCD")
    for panel in ("recovery", "audit"):
        page.wait_for_selector(f"#{panel}[aria-busy=false]", timeout=COMPILE_TIMEOUT_MS)
    assert_accessible(page)


def wait_for_text(page, text):
    expect(page.locator("#text")).to_have_value(text)
    return wait_until_idle(page)


def test_back_restores_overtyped_graph_and_unparsed_text(page):
    for text in ("P -> Q", "X -> Y", "X -> Y - Z"):
        replace_graph_text(page, text)
    click_and_wait(page, "#add button")
    page.go_back()
    assert "Unexpected '-'" in wait_for_text(page, "X -> Y - Z").inner_text("#error")
    for text in ("X -> Y", "P -> Q"):
        page.go_back()
        wait_for_text(page, text)


def test_tap_closes_error_without_pressing_control_beneath(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    replace_graph_text(page, "A -> B - C").press("#truth [data-edge='0-1']", "Enter")
    box = page.locator("#error").bounding_box()
    page.mouse.click(box["x"] + 0.7 * box["width"], box["y"] + box["height"] / 2)
    assert wait_until_idle(page).inner_text("#error") == ""
    assert page.locator("#truth [data-edge]").count() == 2


def test_hidden_chip_looks_pressed(page):
    click_and_wait(page, "#hide-1")
    get_background = "chip => getComputedStyle(chip).backgroundColor"
    colours = {page.eval_on_selector(f"#hide-{index}", get_background) for index in (0, 1)}
    assert len(colours) == 2


def test_bookmark_shows_same_view_after_restart(page, lab_url, server_stack, tmp_path):
    def get_node_paths():
        script = "paths => paths.map(path => path.getAttribute('d'))"
        return set(wait_until_idle(page).eval_on_selector_all("#truth [data-node] path", script))

    click_and_wait(replace_graph_text(page, "P -> Q -> R; S"), "#do-2")
    node_paths = get_node_paths()
    for node_index in "13":
        click_and_wait(page, f"#truth [data-node='{node_index}']")
    bookmark, dag = page.url, get_dag(page)
    page.goto("about:blank")
    server_stack.close()
    write_table(path := tmp_path / "study.csv", simulate(dag, 50).data)
    url = server_stack.enter_context(run_lab_command(str(path), port=urlsplit(lab_url).port))
    assert (
        url.startswith("http://127.0.0.1:")
        and url.endswith("/data/")
        and not url.startswith(lab_url)
    )
    page.goto(bookmark)
    assert (get_dag(page), page.get_attribute("#do-2", "aria-pressed")) == (dag, "true")
    assert ("Q", "S") in dag.directed and get_node_paths() == node_paths
