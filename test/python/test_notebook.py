import json
import shutil

from harness.user import ROOT


def test_the_example_notebook_runs_with_its_plots_and_a_full_progress_bar(user):
    path = shutil.copy(ROOT / "examples" / "tour.ipynb", user.project)
    del user.env["MPLBACKEND"]
    user.run("jupyter-execute", "--inplace", "--timeout=300", path)

    notebook = json.loads((user.project / "tour.ipynb").read_text())
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    (widgets,) = notebook["metadata"]["widgets"].values()
    bars = [widget["state"] for widget in widgets["state"].values() if widget["model_name"] == "FloatProgressModel"]
    # DuckDB's own bars count to 100.
    assert {(bar["value"], bar["bar_style"]) for bar in bars if bar["max"] == 1} == {(1, "success")}
