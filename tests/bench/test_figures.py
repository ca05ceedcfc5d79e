"""The benchmark's arithmetic and output. No test measures anything."""

from xml.etree import ElementTree

from bench import plot
from bench.figure import Figure, table, times, within


def test_a_target_is_judged_by_the_medians():
    assert within("a", [1.0, 1.9, 9.0], [0.1, 1.0, 1.1], 1).holds
    assert not within("a", [0.1, 2.1, 2.2], [0.1, 1.0, 9.0], 1).holds
    assert times("a", [11.9], [10.0], 1.2).holds
    assert not times("a", [12.1], [10.0], 1.2).holds
    assert not Figure("a", "/s", [90.0], [100.0], "", 95.0, more_is_better=True).holds


def test_the_table_gives_the_median_the_spread_and_the_verdict():
    slow = within("forming", [3.0, 2.5, 4.0], [1.0, 0.5, 2.0], 1)
    small = Figure("memory", "MB", [25.0], [], "30 MB", 30)
    assert table([slow, small]).splitlines()[2:] == [
        "| forming | 3.00 s (2.50 to 4.00) | 1.00 s (0.50 to 2.00) | floor + 1 s | **missed** |",
        "| memory | 25 MB |  | 30 MB | met |",
    ]


def test_the_plot_shows_the_figures_that_have_a_floor(tmp_path):
    figures = [within("forming", [2.0], [1.0], 1), Figure("memory", "MB", [25.0], [], "", 30)]
    plot.draw(figures, tmp_path / "plot.svg")
    text = "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert "forming (s)" in text
    assert "memory" not in text
