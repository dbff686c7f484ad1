"""Plots name instances by their tiles, for every op."""

import re

import pytest

from engine.ops import NAMES, load_op
from tests.support.made_up import INSTANCES
from tests.support.plot_driver import open_tab
from tests.support.window_driver import problem
from workbench.ui.plots.charts.labels import tile_labels


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(load_op(name), "instances")])
def test_a_label_is_a_tile_and_at_most_a_few_words(name, tree):
    op = load_op(name)
    labels = tile_labels(op, op.instances(tree, op.default_target))
    assert labels
    for instance, label in labels.items():
        tile = re.match(r"\d+(×\d+)+", label)
        assert tile and op.summary(instance).startswith(tile[0]) and len(label) <= 28


def test_only_instances_that_share_a_tile_say_more():
    shown = [INSTANCES[at] for at in (0, 1, 5)]
    assert [*tile_labels(load_op("a8w8"), shown).values()] == ["16×32×64 v3", "16×32×64 v4", "16×32×128"]


@pytest.mark.parametrize("tab", ["Instances", "Heat map"])
def test_the_axis_has_tiles(ui, tab):
    ui.play_sweep({problem(16): [5, 6]})
    open_tab(ui, tab)
    assert [label for _, label in ui.window.plot.plot.chart.x.ticks] == ["16×32×64 v3", "16×32×64 v4"]
