"""The example notebook runs in a real kernel. `test_install.py` runs the example script."""

import nbclient
import nbformat
from support import ROOT


def test_the_notebook_trains_stops_early_plots_and_acts(monkeypatch, tmp_path):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(ROOT / "docs/examples/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=200).execute()
    trained, plotted, acted = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    said = "".join(output.text for output in trained)
    assert said.startswith("step 2,000: ")
    assert "stopped after" in said
    assert "image/png" in plotted[-1].data
    assert float(acted[0].text.removeprefix("return")) > 50
