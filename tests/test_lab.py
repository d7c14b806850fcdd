"""The widgets in real JupyterLab, opened by `cosmo lab` and driven in a headless browser."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from cosmo.store.ratings import read_ratings

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture
def page(tmp_path):
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("RUNTIME", "CONFIG", "DATA")}
    command = [sys.executable, "-m", "cosmo", "lab", "--out", tmp_path / "class", "--", "--no-browser", *OFFLINE]
    command += ["--ip=127.0.0.1", "--LabApp.expose_app_in_browser=True"]
    with subprocess.Popen(command, env=os.environ | folders) as server, sync_playwright() as playwright:
        try:
            while not list(tmp_path.glob("RUNTIME/jpserver-*-open.html")):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.1)
            info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
            opened = browser.new_page(viewport={"width": 1400, "height": 2800})
            opened.set_default_timeout(120_000)
            opened.goto(f"{info['url']}lab/tree/explore.ipynb?token={info['token']}")
            yield opened
        finally:
            server.terminate()


def test_each_widget_answers_and_a_saved_lesson_shows_its_answers(page, tmp_path):
    expect.set_options(timeout=120_000)
    expect(page.locator(".jp-StatusBar-Widget, #jp-bottom-panel").first).to_contain_text("Idle")
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    browser, sliders, playground = (page.locator(".cosmo-live").nth(index) for index in range(3))
    expect(playground).to_contain_text("Expected")

    browser.get_by_label("outcome").select_option("wrong_answer")
    browser.get_by_label("fate").select_option("Dream Queue")
    expect(browser.locator("table")).to_contain_text("wrong_answer")
    browser.get_by_role("button", name="Rate down").click()
    expect(browser).to_contain_text("Ratings in ratings.jsonl: 1")
    assert list(read_ratings(tmp_path / "class" / "ratings.jsonl").values()) == [-1]

    before = sliders.locator("table").inner_text()
    readout = sliders.locator(".widget-slider", has_text="Multiply a dream").locator(".widget-readout")
    readout.fill("2")
    readout.press("Enter")
    expect(sliders.locator("table")).not_to_have_text(before, use_inner_text=True)

    def run(program):
        playground.locator("textarea").fill(program)
        playground.get_by_role("button", name="Run").click()

    playground.get_by_role("button", name="Show a solution").click()
    solution = playground.locator(".widget-html", has_text="One solution").locator("pre").inner_text().strip()
    run(f"{solution}.select(F.lit('<img src=x>'))")
    expect(playground).to_contain_text("wrong columns")
    expect(playground).to_contain_text("<img src=x>")
    assert playground.locator("img").count() == 0
    run(solution)
    expect(playground).to_contain_text("passed")
    expect(playground).to_contain_text("Yours")

    page.evaluate("window.jupyterapp.commands.execute('docmanager:open', {path: 'course/0_scolding.ipynb'})")
    expect(page.locator(".cosmo-answer").first).to_be_visible()
    expect(page.locator(".cosmo-still:visible").first).to_contain_text("Scold")
