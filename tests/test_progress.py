import io
import os
import signal
import subprocess
import sys
import threading

import nbformat
import pytest
from nbclient import NotebookClient

from bayesreg import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


def test_quick_work_shows_nothing_and_slow_work_one_line_that_is_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "DELAY", 60)
    with progress.stage("Quick"):
        pass
    assert terminal.getvalue() == ""
    monkeypatch.setattr(progress, "DELAY", 0)
    with progress.stage("Slow", lambda: 0.5):
        assert terminal.written.wait(60)
    assert "Slow [##########          ] 50%" in terminal.getvalue()
    assert "\n" not in terminal.getvalue()
    assert terminal.getvalue().split("\r")[-2].isspace()


@pytest.mark.filterwarnings("ignore")
def test_a_notebook_shows_the_compile_and_each_plot_once(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))
    cells = [
        "import bayesreg as br; br.progress.DELAY = 0.1",
        "post = br.Model('rides ~ temp', br.datasets.load('bikes')).sample()",
        "post.plot.fit()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    shown = []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    Client(notebook).execute()
    assert any("<progress" in page and "Compiling" in page for page in shown)
    assert [output.data["text/html"] for output in notebook.cells[1].outputs] == [""]
    assert sum("image/png" in output.data for output in notebook.cells[2].outputs) == 1


INTERRUPTED = """
import sys, bayesreg as br
from bayesreg import progress
model = br.Model("rides ~ temp", br.datasets.load("bikes"))
model.sample(seed=1)

def announce(label, fraction, seconds):
    if fraction:
        print("running", flush=True)

progress._terminal_line = lambda: announce
try:
    eval(sys.argv[1])
except KeyboardInterrupt:
    print("stopped, and then", model.sample(seed=1).diagnose().ok)
"""


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call",
    [
        "model.sample(100_000, step_size=1e-5)",
        "model.sample(500_000, sampler='pymc')",
        "model.permutation_test('temp', 10_000_000)",
    ],
)
def test_ctrl_c_stops_cleanly_and_returns_no_short_result(call):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, call], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            output, errors = child.communicate(timeout=120)
        finally:
            child.kill()
    assert output.splitlines()[-1] == "stopped, and then True"
    assert [line for line in errors.splitlines() if not line.endswith("...")] == []  # A slow machine logs progress.
