"""Ops whose problems are not M, N and K, and moving between ops."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt

from engine.core import events
from engine.core.commands import UseSession
from engine.core.model import Candidate, Check, Estimate, Plan, Result, Status
from engine.ops import load_op
from tests.support.plot_driver import drawn, open_tab
from tests.support.window_driver import EMULATOR, line, problem, records


@pytest.fixture
def swept(launch, tree):
    """A window on an op's examples, each with a result for every instance that serves it."""

    def open_window(name, baselines=0):
        op, ui = load_op(name), launch(op=name)
        ui.find_gpu(None)
        instances = dict.fromkeys(op.instances(tree, op.default_target))
        ui.engine.emit(events.Started(replace(EMULATOR, op=name, target=op.default_target), bias=False))
        for at, each in enumerate(ui.window.shapes.model.problems):
            served = [Candidate(instance) for instance in instances if op.serves(each, instance)]
            estimates = tuple(Estimate(one, 1000.0 + rank) for rank, one in enumerate(served))
            results = (Result(each, one.candidate, Status.OK, "estimated", one.us) for one in estimates)
            passed = (replace(one, checks=checks(op, one)) for one in results)
            ui.engine.emit(events.Planned((Plan(each, estimates, baseline=served[-1] if at < baselines else None),)))
            ui.engine.emit(events.Recorded(tuple(passed)))
        drawn(ui)
        return ui

    return open_window


def checks(op, result):
    return tuple(Check(case, Status.OK) for case in op.production_cases(result.problem, result.candidate, False))


def headings(table):
    header, model = table.horizontalHeader(), table.model()
    shown = (at for at in map(header.logicalIndex, range(header.count())) if not table.isColumnHidden(at))
    return [model.headerData(at, Qt.Orientation.Horizontal) for at in shown]


def test_a_convolutions_equal_steps_share_a_column(swept):
    ui = swept("conv-bwd-weight")
    assert headings(ui.table)[9:12] == ["stride", "pad", "dtype"] and "vs AITER" not in headings(ui.table)
    assert ui.table.columnViewportPosition(ui.model.column("note")) < ui.table.viewport().width() - 80
    assert open_tab(ui, "Heat map").y.title == "C×K×H×W×Y×X×stride×pad"
    ui.paste("N,C,K,H,W,Y,X,stride_h,stride_w\n2,8,8,9,9,3,3,1,2")
    assert headings(ui.table)[9:12] == ["stride_h", "stride_w", "pad"]


def test_the_stages_of_a_layer_are_told_apart_and_edited_together(swept):
    ui = swept("moe-2stage", baselines=4)
    window, board = ui.window, ui.model.board
    assert window.results.headline.text() == "3 examples" and ui.column("stage") == [""] * 3
    assert "vs AITER, mean of 2 rows" in window.results.total.text() and ui.column("vs AITER")[2] == "n/a"
    assert ui.column("µs")[0] == "≈2000"
    chart = open_tab(ui, "Heat map")
    assert chart.title == "Slowdown in stage 1" and len(chart.y.ticks) == 3
    first, second = ui.model.problems[:2]
    coupling_key = board.op.coupling_key(board.row(first).candidate)
    ui.click_cell(0, "instance")
    ui.until(lambda: ui.column("stage") == ["", "1", "2", "", ""])
    other = next(each for each in board.results(first) if board.op.coupling_key(each) != coupling_key)
    ui.table.chosen.emit([line(first, "moe-2stage")], other)
    ui.table.go_to(second)
    ui.settle()
    assert [note.split(",")[0] for note in ui.column("note")[:3]] == [*["chosen by hand"] * 2, "follows stage 1"]
    assert "goes with the kernel that you chose for stage 1" in window.inspector.summary.toPlainText()
    ui.click_cell(2, "")
    ui.until(lambda: ui.column("note")[:3] == ["left out"] * 3)
    window.menus.undo.trigger()
    ui.until(lambda: "left out" not in ui.column("note"))


def test_an_export_counts_layers(swept, tmp_path):
    ui = swept("moe-2stage", baselines=4)
    ui.click(ui.window.results.allow_estimates)
    dialog, problems = ui.export(tmp_path / "t.csv"), tuple(ui.model.problems)
    changes = tuple(events.Change(each, "", "kernel 1", "a long story " * 20) for each in problems)
    ui.emit(events.Previewed(events.Exported((tmp_path / "t.csv",), problems, (), (), (), changes)))
    assert dialog.banner.text().startswith("3 to be added")
    rows = dialog.pages.currentWidget()
    assert rows.columnWidth(4) > 300 and not rows.horizontalScrollBar().isVisible()


def test_an_ops_results_come_back_with_it(ui):
    window, shape = ui.window, problem(1)
    ui.play_sweep({shape: [5, 6]})
    ui.pick(window.selectors.op_box, "a8w8-bpreshuffle")
    ui.click(window.sweep_button)
    other = events.Started(replace(EMULATOR, op="a8w8-bpreshuffle"), bias=True)
    ui.emit(other, events.Finished(stopped=False))
    first, second = ui.engine.got(UseSession)
    ui.pick(window.selectors.op_box, "a8w8")
    ui.emit(*records({shape: [5, 6]}, EMULATOR))
    assert ui.column("µs") == ["≈5.00"] and ui.engine.got(UseSession) == [first, second, replace(first, read_only=True)]
    ui.pick(window.selectors.op_box, "a8w8-bpreshuffle")
    ui.pick(window.selectors.op_box, "wmma")
    ui.emit(other)  # late
    assert window.selectors.op.name == "wmma" and ui.column("µs") == [""]
    ui.click(window.sweep_button)
    assert ui.engine.got(UseSession)[-1] not in (first, second)


def test_nothing_of_the_last_op_is_left_behind(ui):
    window = ui.window
    ui.play_sweep({problem(1): [5, 6]})
    assert window.selectors.bias.isVisible() and window.status.message.text()
    ui.pick(window.selectors.op_box, "wmma")
    assert "keep their own dtypes" in window.shapes.banner.text()
    ui.pick(window.selectors.op_box, "moe-2stage")
    assert window.plot.tabs.tabText(3) == "Across token"
    assert not (window.selectors.bias.isVisible() or window.status.message.text())


def test_an_undone_removal_stays_undone_after_another_op(ui):
    examples = ui.shapes()
    ui.key(Qt.Key.Key_Delete)
    ui.window.menus.undo.trigger()
    for op in ("moe-2stage", "a8w8"):
        ui.pick(ui.window.selectors.op_box, op)
    assert ui.shapes() == examples


def test_another_ops_file_changes_the_op_unless_a_sweep_runs(ui):
    window, path = ui.window, load_op("moe-2stage").example_shapes
    ui.click(window.sweep_button)
    window.open([path])
    ui.until(lambda: "a file for moe-2stage" in window.shapes.banner.text())
    ui.emit(events.Finished(stopped=True))
    assert window.selectors.op.name == "a8w8"
    window.open([path])
    ui.until(lambda: window.selectors.op.name == "moe-2stage" and len(ui.shapes()) == 6)
    assert not window.shapes.banner.isVisible()


def test_a_filter_and_the_actions_for_a8w8_do_not_outlast_it(ui):
    window = ui.window
    window.results.filter.setText("1280")
    window.menus.tables.aboutToShow.emit()
    assert window.menus.retune.isEnabled() and window.menus.validate.isEnabled()
    ui.pick(window.selectors.op_box, "deepgemm")
    assert not window.results.filter.text()
    window.menus.tables.aboutToShow.emit()
    assert [each.isEnabled() for each in (window.menus.retune, window.menus.validate)] == [True, False]


def test_a_row_that_aiter_would_never_look_up_says_so(ui):
    ui.pick(ui.window.selectors.op_box, "moe-2stage")
    ui.paste("48 7168 256 256 8")
    ui.until(lambda: ui.column("note")[-1].endswith("never reads this row: it looks up token 64"))
    assert ui.column("note")[0] == "not swept yet"


def test_a_layer_with_one_slower_stage_shows_the_slowdown_of_both_together(swept):
    ui = swept("moe-2stage")
    board, (first, second) = ui.model.board, ui.model.problems[:2]
    best = board.row(first).result
    ui.emit(events.Recorded((replace(best, us=100.0), replace(board.row(second).result, us=300.0)), "moe-2stage"))
    key = board.op.coupling_key(best.candidate)
    other = next(each for each in board.contenders(first)[1:] if board.op.coupling_key(each.candidate) == key)
    ui.emit(events.Recorded((replace(other, us=300.0),), "moe-2stage"))
    ui.table.chosen.emit([line(first, "moe-2stage")], other.candidate)
    ui.settle()
    assert ui.column("note")[0] == "chosen by hand, ≈50 % slower"
