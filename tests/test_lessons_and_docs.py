"""Every lesson runs without a stray message, and so does every Python example in the README and the manual."""

import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

PAGES = [
    path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text("utf-8")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_lesson_runs_quietly_on_the_public_interface(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    assert sum("image/png" in output.data for output in outputs) == sum(".plot" in cell.source for cell in code) > 0
    assert not any(re.search(r"\._[a-z]|from bayesreg|import bayesreg\.", cell.source) for cell in code)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_pages_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "priors", tmp_path / "priors")
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL):
        exec(example, namespace)  # noqa: S102
    assert "br" in namespace


@pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_a_pages_links_lead_somewhere(path):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text("utf-8")):
        assert (path.parent / target).exists(), target
