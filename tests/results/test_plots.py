import itertools
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import sgdsim
from sgdsim.claims import Verdict
from sgdsim.claims.rows import Value, equal, wrong
from sgdsim.results import estimates, plots

SAVED = Path(__file__).parent / "format_1"


@pytest.fixture
def ax():
    return Figure(figsize=(3.4, 2.6), layout="constrained").subplots()


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_ticks_do_not_collide_in_a_column(ax, path):
    assert sgdsim.load(path).plot(ax) is ax
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    ticks = [t for t in ax.get_xticklabels(which="both") if low <= t.get_position()[0] <= high]
    boxes = [tick.get_window_extent() for tick in ticks if tick.get_text()]
    assert len(boxes) > 1
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_results_on_one_axes_differ_and_keep_their_names(ax):
    sgdsim.load(SAVED / "simulate.nc").plot(ax, label="_mine")
    sgdsim.load(SAVED / "exact_risk.nc").plot(ax, label="formula")
    assert legend(ax) == ["_mine", "_mine, tail", "formula", "exact", "minimax floor"]
    assert len({line.get_color() for line in ax.get_legend().get_lines()[:3]}) == 3


def test_more_series_than_colours_still_differ(ax):
    curve = estimates.mean(np.arange(1.0, 7).reshape(2, 3))
    plots.curves(ax, [1, 2], dict.fromkeys(map(str, range(20)), curve), "x", "y")
    assert len({(line.get_color(), line.get_marker()) for line in ax.get_lines()}) == 20


def test_a_tick_of_the_users_own_keeps_its_value(ax):
    sgdsim.load(SAVED / "simulate.nc").plot(ax).set_xticks([300])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["300"]


def test_asymptotics(ax):
    limits = sgdsim.asymptotics(sgdsim.Quadratic(1.0, 1.0))
    x, y = limits.plot(ax).get_lines()[-1].get_data()
    assert y[-1] == pytest.approx(limits.pflug_mean(x[-1]))


def test_a_verdict_sets_the_right_and_the_wrong_value_on_one_scale(ax):
    rows = equal("right", Value(2.0, 0.01), 2.0), wrong(equal("off", Value(2.0, 0.01), 3.0))
    Verdict("name", "", "exact", None, rows, (), 0, 0.0).plot(ax)
    at = {m: [x for a in ax.lines if a.get_marker() == m for x in a.get_xdata()] for m in "o|x"}
    assert at["o"] == at["|"] * 2
    assert at["x"][0] > at["o"][0] + 0.3
