import io
import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from jaxstaghunt.analysis import evolution, plots, summarise
from jaxstaghunt.analysis.conditions import described
from jaxstaghunt.analysis.dilemmas import verdict
from jaxstaghunt.analysis.plots import palette
from tests.analysis import figures

HOSTILE = r"_$\nope{$"


@pytest.fixture(autouse=True)
def no_name_has_a_look_yet(monkeypatch):
    monkeypatch.setattr(palette, "_places", {})


def texts(artists):
    return [each.get_text() for each in artists]


def note(figure):
    return " ".join(figure.get_supxlabel().split())


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0]


def test_learning_curves_show_every_seed_and_a_band_across_them():
    rows = [
        {"run": f"{critic}{seed}", "critic": critic, "seed": seed, "steps": steps, "stags": steps * seed}
        for critic in ("local", HOSTILE)
        for seed in (1, 2, 3, 4, 5)
        for steps in (10, 20)
    ]
    figure = plots.learning_curves(rows, "stags")
    axes = drawn(figure)
    assert [line.get_ydata()[1] for line in axes.lines[:6]] == [20, 40, 60, 80, 100, 60]
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(60 + 2.7764 * 200**0.5, abs=0.01)
    first, second = axes.lines[5], axes.lines[11]
    assert first.get_marker() != second.get_marker()
    assert (len(figure.legends[0].texts), axes.get_xlabel()) == (2, "environment steps")


def test_conditions_show_every_seed_and_the_threshold():
    rows = [{"kind": kind, "stags": stags} for kind, stags in [("a", 1), ("a", 8), (HOSTILE, 3)]]
    axes = drawn(plots.conditions(summarise(rows, "stags", by="kind", threshold=5)))
    seeds = [list(line.get_xdata()) for line in axes.lines if len(line.get_xdata()) == 2]
    assert (seeds, [dot[0].get_xdata()[0] for dot in axes.containers]) == ([[1, 8], [5, 5]], [4.5, 3])


def test_a_matrix_has_the_actor_in_its_rows():
    rows = [
        {"player": one, "partner": other, "mean_return": 2 * i + j}
        for i, one in enumerate(("a", HOSTILE))
        for j, other in enumerate(("a", HOSTILE))
    ]
    axes = drawn(plots.crossplay(rows))
    assert (axes.images[0].get_array().tolist(), axes.get_ylabel()) == ([[0, 1], [2, 3]], "player")
    axes = drawn(
        plots.punishment(
            {
                "punished": [[0, 2], [0, 0]],
                "agents": [{"agent": 0, "kind": "A"}, {"agent": 1, "kind": HOSTILE}],
            }
        )
    )
    assert (axes.images[0].get_array().tolist(), axes.get_ylabel()) == ([[0, 2], [0, 0]], "punisher")


def test_the_dilemma_figures():
    report = verdict([(np.array([[0, 1, 4.0]] * 2), np.array([[2, 2, 3.0]] * 2))])
    axes = drawn(plots.schelling(report))
    assert [list(each.lines[0].get_ydata()) for each in axes.containers] == [[0, 1, 4], [2, 2, 3]]
    axes = drawn(
        plots.payoffs(
            [{"stag_reward": 9} | report, {"stag_reward": 3} | report | {"R": 4.0, "is_stag_hunt": False}]
        )
    )
    assert (list(axes.containers[0].lines[0].get_xdata()), axes.get_xlabel()) == ([3, 9], "stag_reward")


def test_occupancy_tells_unvisited_floor_from_walls():
    rows = [
        {"kind": "A", "row": row, "col": col, "share": share, "wall": (row, col) == (0, 0)}
        for (row, col), share in np.ndenumerate([[0, 0, 0], [0, 1e-4, 1 - 1e-4]])
    ]
    figure = plots.occupancy(rows)
    figure.savefig(png := io.BytesIO(), format="png", dpi=figure.dpi)
    pixels, axes = np.asarray(Image.open(png).convert("RGB"))[::-1], figure.axes[0]
    centres = axes.transData.transform([(0, 0), (1, 0), (1, 1), (2, 1)]).astype(int)
    wall, unvisited, rare, usual = (pixels[y - 9 : y + 9, x - 9 : x + 9].mean((0, 1)) for x, y in centres)
    assert unvisited.tolist() == [255, 255, 255]
    assert (np.ptp(wall), wall[0] < 180, rare[2] < 200, usual[1] < 50) == (0, True, True, True)
    assert texts(figure.legends[0].texts) == ["never visited", "wall"]


def test_probes_over_training_follow_the_stag():
    rows = [
        {
            "steps": steps,
            "probe": "choice",
            "subject": "A",
            "partners": "B",
            "outcome": outcome,
            "probability": share,
        }
        for steps, stag in ((1, 0.25), (2, 1))
        for outcome, share in (("stag", stag), ("hare", 1 - stag))
    ]
    (line,) = drawn(plots.probes(rows)).lines
    assert (line.get_ydata().tolist(), line.get_label()) == ([0.25, 1], "A beside B")


@pytest.mark.parametrize(
    "name", ["learning_curves", "conditions", "probes", "payoffs", "crossplay", "occupancy"]
)
def test_an_empty_table_is_refused(name):
    with pytest.raises(ValueError, match="nothing to plot"):
        getattr(plots, name)([])


def test_the_band_of_a_count_stays_above_zero():
    rows = [{"run": seed, "steps": steps, "stags": 12 * (seed == 0)} for seed in range(5) for steps in (1, 2)]
    (band,) = plots.learning_curves(rows, "stags").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].min() == 0


def test_long_kinds_do_not_overlap_in_a_probe():
    kinds = "experienced_hunter", "newcomer from the valley"
    common = {"probe": "choice", "outcome": "stag", "probability": 0.5, "probability_interval": [0.4, 0.6]}
    rows = [common | {"subject": one, "partners": other} for one in kinds for other in ("alone", *kinds)]
    figure = plots.probes(rows)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert (len(boxes), [box.count_overlaps(boxes) for box in boxes]) == (6, [1] * 6)


def test_crossplay_against_other_partners_is_a_rectangle():
    rows = [{"player": "a", "partner": name, "mean_return": value} for value, name in enumerate("xy")]
    axes = drawn(plots.crossplay(rows))
    assert axes.images[0].get_array().tolist() == [[0, 1]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["x", "y"]


@pytest.mark.parametrize("metric", ["point", "place", "value"])
def test_a_curve_is_the_mean_of_its_seeds_whatever_its_metric_is_called(metric):
    rows = [{"run": run, "steps": steps, metric: run + steps} for run in (0, 2) for steps in (10, 20)]
    assert list(plots.learning_curves(rows, metric).axes[0].lines[-1].get_ydata()) == [11, 21]


def test_two_seeds_are_drawn_without_a_band_and_the_figure_says_so():
    rows = [{"run": top, "steps": steps, "mean_return": top} for top in (60, 100) for steps in (1, 2)]
    (axes,) = (figure := plots.learning_curves(rows)).axes
    assert ([line.get_ydata()[0] for line in axes.lines], list(axes.collections)) == ([60, 100, 80], [])
    assert axes.get_ylim() == pytest.approx((58, 102))
    assert "Fewer than 5 seeds get no band" in note(figure)


@pytest.mark.parametrize(("seeds", "limits", "arrows"), [(2, (35.2, 124.8), 2), (6, (54.25, 105.75), 0)])
def test_an_interval_of_few_seeds_runs_off_the_axis_with_arrows(seeds, limits, arrows):
    figure = plots.conditions(summarise([{"mean_return": top} for top in [60, 100] * (seeds // 2)]))
    (axes,) = figure.axes
    assert axes.get_xlim() == pytest.approx(limits, abs=0.01)
    assert sum(line.get_xdata()[0] in axes.get_xlim() for line in axes.lines) == arrows
    assert ("runs off the axis" in note(figure)) == bool(arrows)


@pytest.mark.parametrize(
    ("hunts", "shaded", "hatched", "lone"),
    [
        ("0111", [(2, 4), (4, 8)], [(1, 2)], []),
        ("1011", [(4, 8)], [(1, 2), (2, 4)], [1]),
        ("0000", [], [], []),
    ],
)
def test_payoffs_shade_the_range_between_stag_hunts_and_hatch_its_border(hunts, shaded, hatched, lone):
    rows = [{"x": 2**at} | figures.game(6 if each == "1" else 1) for at, each in enumerate(hunts)]
    (axes,) = plots.payoffs(rows).axes
    spans = {True: [], False: []}
    for patch in axes.patches:
        xs = patch.get_patch_transform().transform(patch.get_path().vertices)[:, 0]
        spans[bool(patch.get_hatch())].append((xs.min(), xs.max()))
    assert (spans[False], spans[True]) == (shaded, hatched)
    assert [line.get_xdata()[0] for line in axes.lines if line.get_label() == "a stag hunt"] == lone


# Names and looks


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("partners", [{}, {"1": ["self", "still"]}], ["none", "self+still in seat 1"]),
        ("rules", [[], [{"custom": "x.Talk", "settings": {"words": 2}}]], ["none", "Talk(words=2)"]),
        ("tasks", [{}, {"stag_reward": {"schedule": [25.0, 12.0]}}], ["none", "stag_reward schedule 25/12"]),
        ("spawn_points", [None, [[1, 2], [3, 4]]], ["none", "1/2; 3/4"]),
        (
            "agent_config",
            [[{"kind": "A", "can_hunt": True}, {"kind": "B", "can_hunt": each}] for each in (True, False)],
            ["can_hunt true/true", "can_hunt true/false"],
        ),
    ],
)
def test_a_legend_has_settings_in_words_as_tables_do(name, values, words):
    conditions, expected = [{name: value} for value in values], [f"{name} {each}" for each in words]
    rows = [{"run": at, "steps": 1, "mean_return": 0} | each for at, each in enumerate(conditions)]
    assert texts(plots.learning_curves(rows).legends[0].texts) == expected
    assert [described(each, conditions) for each in conditions] == expected


def test_probes_name_a_setting_as_other_figures_do_though_their_table_renames_it():
    rows = figures.probed(["a", "b"], 1, ["choice"], ["alone"])
    for row, partners in zip(rows, [{}, {"1": "still"}], strict=True):
        del row["name"]
        row["partners_setting"] = partners
    assert texts(plots.probes(rows).axes[0].get_yticklabels()) == [
        "partners none",
        "partners still in seat 1",
    ]


def test_names_that_are_too_long_keep_what_tells_them_apart():
    names = [f"{'the same start, ' * 9}gamma {gamma}, {'the same end, ' * 9}" for gamma in (0.5, 0.9)]
    labels = texts(plots.conditions(figures.summaries(names)).axes[0].get_yticklabels())
    assert [label[-12:] for label in labels] == ["gamma 0.5, …", "gamma 0.9, …"]


def test_a_name_has_one_look_in_every_figure_and_company():
    def look(line):
        return {"color": line.get_color(), "marker": line.get_marker()}

    found = [
        plots.learning_curves(figures.curves(["a", "mine"], 1)).axes[0].lines[1],
        plots.conditions(figures.summaries([*figures.names(9), "mine"])).axes[0].containers[9][0],
        plots.probes(figures.probed(["mine", "b"], probes=["choice"])).axes[0].containers[0][0],
        plots.scores(figures.scored(["c", "mine"], 1)).axes[0].containers[1][0],
    ]
    wanted = plots.looks(["mine"])["mine"]
    assert list(map(look, found)) == [{"color": wanted["color"], "marker": wanted["marker"]}] * 4


def test_looks_differ_and_do_not_depend_on_the_order_of_the_names():
    first = plots.looks(figures.names(20))
    palette._places.clear()
    assert plots.looks(figures.names(20)[::-1]) == first
    assert len({look["color"] for look in first.values()}) == 20
    assert len({(look["color"], look["marker"]) for look in plots.looks(figures.names(60)).values()}) == 60
    assert len({look["color"] for look in plots.looks(list("abcdefgh")).values()}) == 8
    with pytest.raises(TypeError, match="names must be a list"):
        plots.looks("mine")


def test_scores_say_which_intervals_are_across_seeds_and_which_across_episodes():
    figure = plots.scores(figures.scored(["method", "policy"], single=["policy"]))
    method, policy = (dot[0] for dot in figure.axes[0].containers)
    assert (method.get_markerfacecolor(), policy.get_markerfacecolor()) == (method.get_color(), "white")
    assert "Filled markers are means of 5 seeds, with 95 % intervals across seeds." in note(figure)
    assert "Hollow markers are single policies, with 95 % intervals across episodes." in note(figure)


def test_many_scores_are_ranked_and_the_users_own_stand_out():
    report = figures.scored(names := figures.names(8))
    for row, score in zip(report["conditions"], [0.1, -0.04, 0.5, 1.26, 0, -1.02, 0.3, 0.998], strict=True):
        row |= {"score": score, "score_interval": None, "published": row["name"] != "method_2"}
        row["name"] += " (published)" * row["published"]
    plane, ranking, table = plots.scores(report).axes
    assert texts(ranking.get_yticklabels()) == [names[at] for at in (3, 7, 2, 6, 0, 4, 1, 5)]
    assert (
        " ".join(texts(table.texts[::15])).replace("\N{MINUS SIGN}", "-")
        == "1.26 1.00 .50 .30 .10 .00 -.04 -1.0"
    )
    assert len({dot[0].get_color() for dot in plane.containers}) == 8
    bold = [each for each in (*plane.texts, *ranking.get_yticklabels()) if each.get_fontweight() == "bold"]
    assert texts(bold) == ["method_2"] * 2


# On paper

FIGURES = {
    "learning_curves": lambda names: plots.learning_curves(figures.curves(names, 2)),
    "conditions": lambda names: plots.conditions(figures.summaries(names)),
    "probes": lambda names: plots.probes(figures.probed(names, 2, partners=["A"])),
    "scores": lambda names: plots.scores(figures.scored(names, 2)),
    "payoffs": lambda names: plots.payoffs(figures.games(names)),
    "crossplay": lambda names: plots.crossplay(figures.crossplay(names)),
    "occupancy": lambda names: plots.occupancy(figures.visits(names)),
    "evolution": lambda names: plots.evolution(evolution(figures.crossplay(names))),
}


def faults_on_paper(figure, monkeypatch):
    """Return the texts that are drawn too small, off the figure, or on one another."""
    shown, draw = [], Text.draw
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine("none")
    with monkeypatch.context() as patched:
        patched.setattr(Text, "draw", lambda text, renderer: (shown.append(text), draw(text, renderer)))
        figure.draw_without_rendering()
    boxes = {text: text.get_window_extent() for text in shown if text.get_visible() and text.get_text()}
    assert len(boxes) > 5
    inside = figure.bbox.padded(1).count_contains
    faults = [text for text, box in boxes.items() if text.get_fontsize() < 7 or inside(box.corners()) < 4]
    level = [text for text in boxes if text.get_rotation() % 90 == 0]  # A slanted one's box is too large.
    pairs = itertools.combinations(level, 2)
    return faults + [(one, other) for one, other in pairs if boxes[one].padded(-1).overlaps(boxes[other])]


@pytest.mark.parametrize(
    ("name", "count"),
    [*((name, 2) for name in FIGURES), *((name, 12) for name in list(FIGURES)[:4])],
)
def test_a_figure_with_long_names_fits_a_column_or_a_page(name, count, monkeypatch):
    figure = FIGURES[name](figures.names(count, is_long=True))
    assert (figure.get_figwidth() in (3.3, 6.9), figure.get_figheight() <= 9) == (True, True)
    assert faults_on_paper(figure, monkeypatch) == []


def test_a_figure_is_saved_for_print_whatever_the_users_settings_and_leaves_them_alone():
    with matplotlib.rc_context({"font.size": 3, "xtick.labelsize": 3, "text.usetex": True}):
        before = matplotlib.rcParams.copy()
        figure = plots.schelling(figures.game(6))
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        figure.savefig(png := io.BytesIO(), format="png")
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert {each.get_fontsize() for each in figure.axes[0].get_xticklabels()} == {7}
    assert (b"/Type3" in pdf.getvalue(), b"/FontFile2" in pdf.getvalue()) == (False, True)
    assert Image.open(png).width in (989, 990)
