"""The Workload plot: time by layer, today and with the chosen rows."""

import pytest
from PySide6.QtCore import Qt

from engine.core.model import Problem
from engine.core.workload import Audited, Entry
from tests.support.plot_driver import drawn
from tests.support.swept_workload import swept_workload
from tests.support.window_driver import LEFT
from workbench.ui.plots.charts.workload import WorkloadFocus


def click_layer(ui, name):
    view = ui.window.plot.page.layers
    (box,) = (box for row, box in view.boxes() if row.name == name)
    ui.qtbot.mouseClick(view, LEFT, pos=box.center().toPoint())
    return drawn(ui)


def audited(layer, m, us, source, share, state="untuned"):
    return Audited(Entry("a8w8", (Problem.of("int8", M=m, N=8, K=8),), layer, 2), state, "", us, source, share)


def test_layers_come_heaviest_first_and_follow_the_edits(launch, tree, tmp_path):
    ui = swept_workload(launch, tree, tmp_path / "s.ckw")
    chart = drawn(ui)
    assert [(row.name, row.times, row.gain, row.note) for row in chart.layers.rows] == [
        ("<b>qkv</b>", "1.60 ms → 800.00 µs", "2.00×", ""),
        ("lm_head", "", "", "no row is chosen yet"),
        ("o_proj", "30.00 µs → 10.00 µs", "3.00×", ""),
    ]
    assert [(bar.length, bar.measured) for bar in chart.layers.rows[0].bars] == [(1, True), (0.5, True)]
    assert "2 of 3 shapes: 1.63 ms → 810.00 µs, 2.01× measured, weighted by calls" in chart.summary

    assert click_layer(ui, "o_proj").layers.selected == 2
    assert dict(ui.table.current_line().problems[0].sizes)["N"] == 512
    ui.key(Qt.Key.Key_Space)
    ui.until(lambda: ui.window.plot.plot.chart.layers.rows[2].gain == "1.00×")
    ui.qtbot.keyClick(ui.window.plot.page.layers, Qt.Key.Key_Up)
    assert drawn(ui).layers.selected == 1 and not ui.window.plot.page.grab().isNull()


def test_the_emulators_figures_are_marked_and_hollow(launch, tree, tmp_path):
    chart = drawn(swept_workload(launch, tree, tmp_path / "s.ckw", "emulator"))
    row = chart.layers.rows[0]
    assert (row.times, row.gain) == ("≈1.60 ms → ≈800.00 µs", "≈2.00×") and "2.01× estimated" in chart.summary
    assert not any(each.measured for each in (*row.bars, *row.share))


def test_a_layers_traced_time_and_its_estimated_time_are_not_added(ui):
    entries = [audited("up", 1, 30.0, "trace", 0.75, "tuned"), audited("up", 2, 10.0, "estimate", 0.25)]
    ui.window.plot.show_workload(WorkloadFocus("trace", entries, {}, None))
    (row,) = drawn(ui).layers.rows
    assert (row.times, row.percent) == ("≈20.00 µs + 60.00 µs", "≈100.0%")
    assert sorted((each.length, each.measured) for each in row.share) == [(0.25, False), (0.75, True)]


@pytest.mark.parametrize("selected", [0, 150])
def test_many_layers_scroll_and_the_selected_one_is_in_view(ui, selected):
    entries = [audited(f"layer {at}", at + 1, 1.0, "trace", 1 / (at + 2)) for at in range(200)]
    page = ui.window.plot.page
    ui.window.plot.show_workload(WorkloadFocus("trace", entries, {}, entries[selected]))
    drawn(ui)
    assert f"layer {selected}" in [row.name for row, _ in page.layers.boxes()]
    page.rows.setValue(page.rows.maximum())
    row, box = page.layers.boxes()[-1]
    assert row.name == "layer 199" and box.bottom() <= page.layers.height()
