"""Playwright helpers for testing pages in Chromium."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from equiclass.lab.server import HOST, build_app

SPECIAL_CHARACTER_NAMES = ["<script>", 'a"b', "体重", "<img src=x>", "{{ 7 }}"]
COMPILE_TIMEOUT_MS = 300_000
PHONE_VIEWPORT = {"width": 375, "height": 700}
_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Playwright's own waits poll at intervals of up to 500 ms.
_WAIT_UNTIL_IDLE_SCRIPT = """timeout => new Promise((resolve, reject) => {
    const resolveIfIdle = () => document.body.ariaBusy === "false" && resolve();
    new MutationObserver(resolveIfIdle).observe(document.body, { attributes: true });
    setTimeout(() => reject(new Error(`The page is still busy after ${timeout} ms.`)), timeout);
    resolveIfIdle();
})"""


@contextmanager
def launch_chromium():
    path = shutil.which("chromium")
    if path is None:
        assert not os.environ.get("CI"), "CI must have Chromium on its PATH."
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE_FLAGS)


@contextmanager
def open_monitored_page(browser, base_url):
    """Yield a page, and fail if it logs an error or requests a URL outside `base_url`."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith(base_url) or errors.append(request.url)
    )
    yield page
    page.close()
    assert errors == []


@contextmanager
def serve_lab(table_path=None):
    """Serve the lab from a thread, which shares the loaded kernels, and yield its URL."""
    app = build_app(table_path=table_path)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server((HOST, 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}{app.state.home}"
        finally:
            app.state.session.close()
            server.should_exit = True
            thread.join()


@contextmanager
def run_lab_command(*arguments, port=0):
    """Run `equiclass lab` in a subprocess, and yield the URL that it prints."""
    command = [sys.executable, "-m", "equiclass", "lab", *arguments, "--no-browser"]
    command += ["--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
            server.send_signal(signal.SIGINT)
            assert server.wait(COMPILE_TIMEOUT_MS / 1000) == 0
        finally:
            server.kill()


def wait_until_idle(page):
    page.evaluate(_WAIT_UNTIL_IDLE_SCRIPT, COMPILE_TIMEOUT_MS)
    return page


def assert_names_are_text(page):
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 0
    assert set(SPECIAL_CHARACTER_NAMES) <= set(page.locator("svg text").all_text_contents())


def assert_fits_phone_viewport(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def assert_accessible(page):
    """Assert that axe-core finds no violation of WCAG 2, levels A and AA."""
    options = {"runOnly": ["wcag2a", "wcag2aa"], "resultTypes": ["violations"]}
    violations = Axe().run(page, options=options).response["violations"]
    assert not violations, [
        (violation["id"], violation["nodes"][0]["html"][:200]) for violation in violations
    ]
