"""One pass through the three pages in Firefox, by WebDriver; Playwright needs its own build."""

import os
import shutil

import pytest
from chromium import COMPILE_TIMEOUT_MS, serve_lab
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate

DAG = eq.Graph.parse("A -> C <- B; C -> D -> E -> F -> G")
GET_EDGE_POINT_SCRIPT = """
    const path = document.querySelector(arguments[0] + " > path");
    path.scrollIntoView({ block: "center" });
    const point = path.getPointAtLength(0.3 * path.getTotalLength());
    const { x, y } = new DOMPoint(point.x, point.y).matrixTransform(path.getScreenCTM());
    return [Math.round(x), Math.round(y)];
"""


@pytest.fixture
def driver():
    browser_path = shutil.which("firefox-esr") or shutil.which("firefox")
    driver_path = shutil.which("geckodriver")
    if not (browser_path and driver_path):
        assert not os.environ.get("CI"), "CI must have Firefox and geckodriver on its PATH."
        pytest.skip("Firefox or geckodriver is not installed.")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    for argument in ("--headless", "--width=1300", "--height=1000"):
        options.add_argument(argument)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as instance:
        yield instance


def wait_for_element(driver, selector):
    """Return the element at `selector`, once it exists and the page has no pending request."""
    wait = WebDriverWait(driver, COMPILE_TIMEOUT_MS / 1000, poll_frequency=0.05)
    idle_selector = f"body:not([aria-busy=true]) {selector}"
    return wait.until(lambda _: driver.find_element(By.CSS_SELECTOR, idle_selector))


def click_edge(driver, selector):
    wait_for_element(driver, selector)
    actions = ActionChains(driver, duration=0)
    pointer = actions.w3c_actions.pointer_action
    pointer.move_to_location(*driver.execute_script(GET_EDGE_POINT_SCRIPT, selector)).click()
    actions.perform()


def test_workbench_report_and_lab_work_in_firefox(driver, tmp_path):
    write_table(path := tmp_path / "study.csv", simulate(DAG, 2000).data)
    with serve_lab(path) as url:
        driver.get(url)
        click_edge(driver, "#result [data-edge='2-3']")
        wait_for_element(driver, "#edge_data circle")
        assert "C → D" in wait_for_element(driver, "#explanation").text
        wait_for_element(driver, "[data-explanation='2-3'] [data-close]").click()
        Select(wait_for_element(driver, "#slot-0")).select_by_value("exogenous")
        assert wait_for_element(driver, "#command").text.endswith("--exogenous A")

        driver.get(wait_for_element(driver, "a[download='report.html']").get_attribute("href"))
        click_edge(driver, "#overview [data-edge='1-2']")
        assert "v-structure" in wait_for_element(driver, "#explanation").text
        Select(wait_for_element(driver, "#overview-node")).select_by_visible_text("A")
        Select(wait_for_element(driver, "#overview-other-node")).select_by_visible_text("D")
        assert "2 of 6 edges" in wait_for_element(driver, ".filter-status").text
        canvas = wait_for_element(driver, ".canvas")
        fitted_width = canvas.rect["width"]
        wait_for_element(driver, "[data-zoom='1']").click()
        assert canvas.rect["width"] == pytest.approx(1.4 * fitted_width, abs=2)

        driver.get(url.removesuffix("data/"))
        wait_for_element(driver, "#size")
        typing = ActionChains(driver, duration=0).click(wait_for_element(driver, "#text"))
        typing.key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL)
        typing.send_keys("P -> Q <- R").perform()
        assert wait_for_element(driver, "#size").text == "1 DAG"
        driver.back()
        WebDriverWait(driver, 30).until(lambda _: "3 DAGs" in driver.page_source)
        driver.get("about:blank")
