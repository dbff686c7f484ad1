"""Editing many rows at once, undoing, and what the table adds up to."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.commands import Edit, Remeasure, Sweep
from engine.core.model import OtherBackendRow, Plan
from tests.support.made_up import make_plan, make_result
from tests.support.window_driver import CONTROL, GPU, LEFT, SHIFT, candidate, line, problem

ONE, TWO, TEN = problem(1), problem(2), problem(10)
Key = Qt.Key


@pytest.fixture
def ui(launch):
    """Three measured rows, whose winners are instances 0, 1 and 0. AITER runs instance 2."""
    driver = launch()
    driver.find_gpu(GPU.target)
    driver.play_sweep({ONE: [10, 10.02, 40], TWO: [30, 20, 20.5], TEN: [100, 100.1, 200]}, GPU)
    return driver


def test_selected_rows_are_locked_against_a_later_sweep(ui):
    ui.click_cell(0, "M")
    ui.click_cell(1, "M", SHIFT)
    ui.key(Key.Key_L, CONTROL)
    assert ui.column("note") == ["chosen by hand", "chosen by hand", ""]
    assert ui.window.status.message.text() == "Done: lock 2 rows"
    ui.play_sweep({ONE: [10, 5, 40], TWO: [16, 20, 20.5], TEN: [100, 50, 200]}, GPU)
    assert ui.kernels() == ["0", "1", "1"]
    assert ui.column("note")[:2] == ["chosen by hand, 100 % slower", "chosen by hand, 25 % slower"]
    ui.click_cell(0, "lock")
    ui.settle()
    assert ui.kernels() == ["1", "1", "1"]
    ui.qtbot.keyClicks(ui.window.results.filter, "locked")
    ui.until(lambda: ui.column("M") == ["2"])


def test_every_edit_is_undone_and_redone_in_order(ui):
    def state():
        return ui.column("M"), ui.kernels(), ui.column("note")

    plot = ui.window.plot.plot
    edits = [
        lambda: ui.choose(0, "instance", "2"),
        lambda: ui.click_cell(0, ""),
        lambda: ui.qtbot.mouseDClick(plot.viewport(), LEFT, pos=plot.position(ui.points()["1"])),
        lambda: (ui.key(Key.Key_A, CONTROL), ui.key(Key.Key_L, CONTROL)),
        lambda: ui.key(Key.Key_L, CONTROL),
        lambda: (ui.click_cell(2, "M"), ui.key(Key.Key_Space)),
        lambda: ui.type_shape("7 256 512"),
        lambda: ui.key(Key.Key_Delete),
        ui.window.menus.clear_shapes.trigger,
    ]
    states = [state()]
    for edit in edits:
        edit()
        ui.settle()
        assert state() != states[-1]
        states.append(state())
    for expected in states[-2::-1]:
        ui.key(Key.Key_Z, CONTROL)
        assert state() == expected
    assert not ui.window.menus.undo.isEnabled()
    for expected in states[1:]:
        ui.key(Key.Key_Y, CONTROL)
        assert state() == expected


def test_two_edits_in_one_frame_are_undone_one_by_one(ui):
    ui.window.editor.choose([line(ONE)], candidate(2))
    ui.window.editor.leave_out([line(ONE)], True)
    ui.settle()
    ui.key(Key.Key_Z, CONTROL)
    assert (ui.kernels()[0], ui.column("note")[0]) == ("2", "chosen by hand, 300 % slower")


def test_an_edit_is_not_undone_into_another_session(ui):
    ui.choose(0, "instance", "2")
    ui.settle()
    ui.select(ui.window.selectors.device_box, "Emulator")
    assert not ui.window.menus.undo.isEnabled()


def test_an_instance_from_the_list_goes_to_every_selected_row(ui):
    ui.click_cell(0, "M")
    ui.click_cell(2, "instance", CONTROL)
    assert QApplication.activePopupWidget() is None
    ui.key(Key.Key_Return)
    for key in (Key.Key_End, Key.Key_Return):
        ui.qtbot.keyClick(QApplication.activePopupWidget(), key)
    ui.settle()
    assert ui.kernels() == ["2", "1", "2"] and len(ui.engine.got(Edit)) == 1
    ui.key(Key.Key_Backspace)
    assert ui.kernels() == ["0", "1", "0"]


def test_the_selection_survives_sorting_and_is_measured_again(ui):
    ui.click_cell(0, "M")
    ui.click_cell(1, "M", CONTROL)
    ui.table.sortByColumn(ui.model.column("M"), Qt.SortOrder.DescendingOrder)
    ui.settle()
    ui.key(Key.Key_R, CONTROL)
    assert ui.engine.got(Remeasure) == [Remeasure((TWO, ONE), "a8w8")] and ui.window.busy


def test_a_copy_is_plain_cells_for_a_spreadsheet(ui):
    ui.click_cell(0, "M")
    ui.click_cell(1, "M", SHIFT)
    ui.key(Key.Key_C, CONTROL)
    header, *rows = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    cells = [dict(zip(header, row, strict=True)) for row in rows]
    picked = [[row[title] for title in ("state", "M", "µs", "vs AITER", "source")] for row in cells]
    assert picked == [["ready", "1", "10", "4", "measured"], ["ready", "2", "20", "1.025", "measured"]]


def test_estimates_are_named_in_a_copy_and_cannot_be_measured_again(ui):
    ui.select(ui.window.selectors.device_box, "Emulator")
    ui.play_sweep({ONE: [5, 10]})
    ui.key(Key.Key_C, CONTROL)
    assert "\testimated µs\t" in QApplication.clipboard().text()
    assert not ui.window.rows.remeasure.isEnabled() and "emulator" in ui.window.rows.remeasure.toolTip()
    assert ui.window.results.total.text() == "≈2.00× vs AITER · 1 kernel"


def test_the_total_follows_edits_the_filter_and_call_counts(ui):
    total = ui.window.results.total
    assert total.text() == f"{(4 * 1.025 * 2) ** (1 / 3):.2f}× vs AITER · 2 kernels"
    ui.click_cell(1, "")
    ui.until(lambda: total.text() == f"{8**0.5:.2f}× vs AITER · 1 kernel")
    ui.paste("M,N,K,dtype,calls\n1,256,512,int8,90\n10,256,512,int8,1\n")
    assert ui.column("calls") == ["90", "", "1"] and not ui.table.isColumnHidden(ui.model.column("calls"))
    assert total.text() == f"{(90 * 40 + 200) / (90 * 10 + 100):.2f}× vs AITER, weighted by calls · 1 kernel"
    ui.qtbot.keyClicks(ui.window.results.filter, "10")
    ui.until(lambda: total.text().startswith("2.00×"))
    ui.click(ui.window.sweep_button)
    assert ui.engine.got(Sweep)[-1].calls == {ONE: 90, TEN: 1}


def test_one_action_takes_the_fewest_kernels(ui):
    ui.window.rows.fewest.trigger()
    ui.until(lambda: ui.kernels() == ["1", "1", "1"])
    assert ui.window.results.banner.text().startswith("From 2 kernels to 1, by changing 2 rows")
    ui.until(lambda: ui.window.results.total.text().endswith("1 kernel"))
    ui.key(Key.Key_Z, CONTROL)
    assert ui.kernels() == ["0", "1", "0"] and ui.column("note") == [""] * 3


def test_another_back_ends_figure_is_shown_where_there_is_one(ui):
    column = ui.model.column("other back end")
    assert ui.table.isColumnHidden(column)
    plan = Plan(TWO, make_plan(TWO, [30, 20, 20.5]).estimates, rival=OtherBackendRow("asm", "<b>_ZN5aiter", 12.5))
    ui.emit(events.Planned((plan,)))
    assert ui.column("other back end") == ["", "asm 12.50", ""] and not ui.table.isColumnHidden(column)
    assert "&lt;b&gt;_ZN5aiter" in ui.model.index(1, column).data(Qt.ItemDataRole.ToolTipRole)


def test_a_rows_list_tells_which_kernels_need_more_checks(ui):
    ui.play_sweep({problem(16): [10, 11]}, GPU)
    ui.emit(events.Recorded((replace(make_result(problem(16), candidate(1), 11, "measured"), checks=()),)))
    offers = ui.offers(0, "instance")
    assert [offers[name].text(3) for name in "01"] == ["verified and measured", "measured; needs more checks"]
    QApplication.activePopupWidget().close()
