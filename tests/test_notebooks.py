"""Every notebook runs from top to bottom at its smallest size, shows pictures, and follows an edit."""

import ast
import json
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from unittest import mock

import matplotlib
import pytest
from matplotlib import pyplot as plt

import jaxstaghunt as jsh
from tests.manual import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
matplotlib.use("agg")


def shown_by(source, names):
    """Run a cell, and give the value of its last expression, as a notebook would."""
    *body, last = ast.parse(source).body
    is_value = isinstance(last, ast.Expr)
    exec(compile(ast.Module(body if is_value else [*body, last], []), "a cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "a cell", "eval"), names) if is_value else None


class Session:
    """A notebook that has run from top to bottom, and keeps its variables as a kernel does."""

    def __init__(self, stem, pictures):
        cells = json.loads((ROOT / "notebooks" / f"{stem}.ipynb").read_text())["cells"]
        assert not any(cell.get("outputs") for cell in cells)
        self.cells = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        self.names = {"__name__": "__main__"}
        for source in self.cells:
            value = shown_by(source, self.names)
            pictures += [
                getattr(value, method)() for method in ("_repr_png_", "_repr_html_") if hasattr(value, method)
            ]
        assert len(list(filter(None, pictures))) >= 3

    def edit(self, constant, value, until):
        """Change a constant, and run again from its cell to the one that sets the variable `until`."""
        first, last = (
            next(at for at, source in enumerate(self.cells) if re.search(rf"^(\w+, )*{name} =", source, re.M))
            for name in (constant, until)
        )
        for source in self.cells[first : last + 1]:
            shown_by(re.sub(rf"(?m)^{constant} = .*", f"{constant} = {value}", source), self.names)
        return self.names[until]


@pytest.fixture
def run_notebook(tmp_path, monkeypatch, brief_results):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXSTAGHUNT_NOTEBOOK_SIZE", "tiny")
    pictures = []
    monkeypatch.setattr(
        plt, "show", lambda: pictures.append(plt.gcf().canvas.print_to_buffer()) or plt.close()
    )
    return lambda stem: Session(stem, pictures)


def test_the_game_follows_the_value_of_a_stag(run_notebook):
    session = run_notebook("1_the_game")
    assert 70 < session.names["payoffs"]["R"] < 130
    assert session.edit("STAG_REWARD", 100, until="payoffs")["R"] > 500


def test_the_changed_ppo_is_scored_beside_the_baselines_and_repeats_the_control_at_no_care(run_notebook):
    def last_losses(sweep):
        return [jsh.load(run).metrics[-1]["actor_loss"] for run in sorted(sweep.glob("run-*"))]

    session = run_notebook("2_training")
    rows, gap = session.names["report"]["conditions"], session.names["gap"]
    own = {row["name"]: row["seeds"] for row in rows if not row["published"]}
    assert own == {"control": 2, "considerate": 2}
    assert len(rows) > 2
    assert (gap["name"], gap["versus"]) == ("considerate", "control")
    assert (session.names["mine"] / "scores.pdf").read_bytes().startswith(b"%PDF")

    control = pytest.approx(last_losses(session.names["control"]), rel=1e-3)
    assert last_losses(session.names["mine"]) != control
    assert last_losses(session.edit("CARE", 0, until="mine")) == control


def test_the_study_follows_its_stakes(run_notebook):
    session = run_notebook("3_a_study")
    assert [row["stag_reward"] for row in session.names["comparison"]["runs"]] == [6, 100]
    assert [row["stag_reward"] for row in session.edit("HIGH", 200, until="comparison")["runs"]] == [6, 200]


def test_your_own_training_loop_follows_the_value_of_a_hare(run_notebook):
    session = run_notebook("4_your_own")
    assert 1 < session.names["returns"][0] < 10
    assert session.edit("HARE_REWARD", 300, until="returns")[0] > 100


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
