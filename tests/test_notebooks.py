"""Every notebook runs from top to bottom at its smallest size, and shows pictures."""

import ast
import json
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from unittest import mock

import matplotlib
import pytest
from matplotlib import pyplot as plt

from tests.manual import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
matplotlib.use("agg")


def shown_by(source, names):
    """Run a cell, and give the value of its last expression, as a notebook would."""
    *body, last = ast.parse(source).body
    is_value = isinstance(last, ast.Expr)
    exec(compile(ast.Module(body if is_value else [*body, last], []), "a cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "a cell", "eval"), names) if is_value else None


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path, monkeypatch, brief_results):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXSTAGHUNT_NOTEBOOK_SIZE", "tiny")
    pictures, names = [], {"__name__": "__main__"}
    monkeypatch.setattr(
        plt, "show", lambda: pictures.append(plt.gcf().canvas.print_to_buffer()) or plt.close()
    )
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            value = shown_by("".join(cell["source"]), names)
            pictures += [
                getattr(value, method)() for method in ("_repr_png_", "_repr_html_") if hasattr(value, method)
            ]
    assert len(list(filter(None, pictures))) >= 3


def test_all_four_share_one_set_up_cell():
    set_ups = ["".join(json.loads(path.read_text())["cells"][2]["source"]) for path in NOTEBOOKS]
    assert set_ups == set_ups[:1] * 4


@pytest.mark.parametrize("beside", ["jaxstaghunt", None], ids=["a clone beside it", "a second upload"])
def test_the_set_up_cell_installs_where_there_is_no_package(tmp_path, monkeypatch, beside):
    monkeypatch.chdir(tmp_path)
    if beside:
        Path(beside, "jaxstaghunt").mkdir(parents=True)
        Path(beside, "jaxstaghunt", "env.py").touch()
    colab, wheel = mock.Mock(), "jaxstaghunt-0.1.0-py3-none-any"
    colab.files.upload.return_value = {f"{wheel} (1).whl": b"wheel"}
    with (
        mock.patch.dict(sys.modules, {"google.colab": colab}),
        mock.patch("importlib.util.find_spec", lambda name: PathFinder.find_spec(name, [str(tmp_path)])),
        mock.patch("subprocess.run") as pip,
    ):
        exec("".join(json.loads(NOTEBOOKS[0].read_text())["cells"][2]["source"]), {})
    source = pip.call_args.args[0][-2]
    assert (
        source == tmp_path / beside
        if beside
        else (source.name, source.read_bytes()) == (f"{wheel}.whl", b"wheel")
    )
