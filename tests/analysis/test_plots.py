import io

import numpy as np
import pytest

from jaxstaghunt.analysis import plots, summarise
from jaxstaghunt.analysis.dilemmas import verdict

HOSTILE = r"_$\nope{$"


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0]


def test_learning_curves_show_every_seed_and_a_band_across_them():
    rows = [
        {"run": f"{critic}{seed}", "critic": critic, "seed": seed, "steps": steps, "stags": steps * seed}
        for critic in ("local", HOSTILE)
        for seed in (1, 2, 3)
        for steps in (10, 20)
    ]
    figure = plots.learning_curves(rows, "stags")
    axes = drawn(figure)
    assert [line.get_ydata().tolist() for line in axes.lines[:4]] == [[10, 20], [20, 40], [30, 60], [20, 40]]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        40 + 4.3027 * 20 / 3**0.5, abs=0.01
    )
    first, second = axes.lines[3], axes.lines[7]
    assert (
        (first.get_marker(), first.get_linestyle())
        == ("o", "-")
        != (second.get_marker(), second.get_linestyle())
    )
    assert (len(figure.legends[0].texts), axes.get_xlabel()) == (2, "environment steps")


def test_conditions_show_every_seed_and_the_threshold():
    rows = [{"kind": kind, "stags": stags} for kind, stags in [("a", 1), ("a", 8), (HOSTILE, 3)]]
    axes = drawn(plots.conditions(summarise(rows, "stags", by="kind", threshold=5)))
    dots = [
        each.get_offsets()[:, 1].tolist()
        for each in axes.collections
        if type(each).__name__ == "PathCollection"
    ]
    assert (dots, axes.lines[-1].get_ydata()) == ([[1, 8], [3]], [5, 5])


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


def test_occupancy_is_drawn_row_by_row():
    rows = [
        {"kind": "A", "row": row, "col": col, "share": float(col == 2 and row == 1)}
        for row in range(2)
        for col in range(3)
    ]
    assert drawn(plots.occupancy(rows)).images[0].get_array().tolist() == [[None] * 3, [None, None, 100]]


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


def test_an_empty_table_is_refused():
    with pytest.raises(ValueError, match="nothing to plot"):
        plots.learning_curves([])


def test_the_band_of_a_count_stays_above_zero():
    rows = [
        {"run": seed, "seed": seed, "steps": steps, "stags": 12 * seed} for seed in (0, 1) for steps in (1, 2)
    ]
    (band,) = plots.learning_curves(rows, "stags").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].min() == 0


def test_long_kinds_do_not_overlap_in_a_probe():
    kinds = "experienced_hunter", "newcomer from the valley"
    common = {"probe": "choice", "outcome": "stag", "probability": 0.5, "probability_interval": [0.4, 0.6]}
    rows = [common | {"subject": one, "partners": other} for one in kinds for other in ("alone", *kinds)]
    figure = plots.probes(rows)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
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
