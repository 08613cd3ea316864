"""How soon ``explore``'s picture follows a slider, in JupyterLab: ``python benchmarks/sliders.py [SCREENSHOT]``.

It needs JupyterLab, Playwright, and Chromium on the PATH.
"""

import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import numpy as np
from common import header, row
from playwright.sync_api import Error, sync_playwright

CELL = """import bayesreg as br
batting, formula = br.datasets.load("batting"), "RBI ~ I(H - 100)"
priors = br.Model(formula, batting[batting.year == 2023]).bootstrap(seed=1).to_priors(robust=0.2)
br.Model(formula, batting[(batting.year == 2024) & batting.team.isin(["CHA", "CHN"])], priors=priors).explore()"""
MOVES = 20
# Milliseconds from the next key press until the new picture is decoded and a frame has been drawn.
WATCH = """() => { window.delay = new Promise(resolve => document.addEventListener("keydown", () => {
    const started = performance.now();
    document.querySelector("img.widget-image").addEventListener(
        "load", () => requestAnimationFrame(() => resolve(performance.now() - started)), {once: true});
}, {once: true, capture: true})); }"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def open_when_ready(page, address):
    for _ in range(60):
        try:
            return page.goto(address)
        except Error:
            time.sleep(0.5)
    raise TimeoutError("JupyterLab did not start.")


def measure(address, screenshot):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        open_when_ready(page, address)
        page.get_by_text("| Idle").wait_for(timeout=60_000)
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        page.locator("img.widget-image").wait_for(timeout=120_000)
        header("slider", "median, ms", "slowest, ms")
        for name in ("centre", "sd", "robust", "rows"):
            page.locator(".widget-slider", has_text=name).locator(".noUi-handle").focus()
            delays = []
            for move in range(MOVES):
                page.wait_for_timeout(300)
                page.evaluate(WATCH)
                page.keyboard.press("ArrowLeft" if move < MOVES * 0.6 else "ArrowRight")
                delays.append(page.evaluate("window.delay"))
            row(name, f"{np.median(delays):.0f}", f"{max(delays):.0f}")
        if screenshot:
            page.screenshot(path=screenshot)
        browser.close()


def main(screenshot=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, Path(folder, "sliders.ipynb"))
        options = [f"--port={port}", f"--IdentityProvider.token={token}", f"--LabApp.workspaces_dir={folder}"]
        options += ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
        options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, stderr=subprocess.DEVNULL)
        try:
            measure(f"http://127.0.0.1:{port}/lab/tree/sliders.ipynb?token={token}", screenshot)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
