from pathlib import Path

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.commands import Edit, Export, ExportOptions
from engine.core.model import Result, Status
from tests.support.plot_driver import chosen
from tests.support.window_driver import GPU, LEFT, candidate, problem

ONE, TWO, TEN = problem(1), problem(2), problem(10)


def click_heading(ui, title):
    header, column = ui.table.horizontalHeader(), ui.model.column(title)
    at = QPoint(header.sectionViewportPosition(column) + header.sectionSize(column) // 2, header.height() // 2)
    ui.qtbot.mouseClick(header.viewport(), LEFT, pos=at)
    ui.settle()


def test_every_figure_that_rests_on_an_estimate_is_marked(ui):
    ui.play_sweep({ONE: [5, 10]})
    cells = [ui.column(title)[0] for title in ("µs", "TFLOP/s", "GB/s", "vs AITER", "source")]
    assert cells == ["≈5.00", "≈0.05", "≈26.42", "≈2.00×", "estimated"]


def test_sorting_is_by_number_with_empty_cells_last(ui):
    ui.play_sweep({ONE: [100], TWO: [9], TEN: [20]})
    ui.type_shape("7 256 512")
    click_heading(ui, "µs")
    assert ui.column("M") == ["2", "10", "1", "7"]
    click_heading(ui, "µs")
    assert ui.column("M") == ["1", "10", "2", "7"]
    assert ui.table.current_problem() == problem(7)


def test_the_lists_show_latencies_and_untried_splits(ui):
    ui.play_sweep({ONE: [7, 5, 6]})
    offers = ui.offers(0, "instance")
    assert [(name, item.text(2)) for name, item in offers.items()] == [
        ("Best", ""),
        ("1", "≈5.00 µs"),
        ("2", "≈6.00 µs"),
        ("0", "≈7.00 µs"),
    ]
    ui.qtbot.keyClick(QApplication.activePopupWidget(), Qt.Key.Key_Escape)
    ui.offers(0, "splitK")
    ui.qtbot.mousePress(QApplication.activePopupWidget(), LEFT, pos=QPoint(-20, -20))
    assert QApplication.activePopupWidget() is None and not ui.engine.got(Edit)
    ui.choose(0, "splitK", "4")
    ui.choose(0, "instance", "Best")
    assert chosen(ui) == [(ONE, candidate(1, 4)), (ONE, None)]


def test_the_keyboard_edits_a_row(ui):
    ui.play_sweep({ONE: [5, 6]})
    ui.key(Qt.Key.Key_Space)
    ui.key(Qt.Key.Key_Return)
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        ui.qtbot.keyClick(QApplication.activePopupWidget(), key)
    assert ui.engine.got(Edit) == [Edit((events.Edited(ONE, each, True),)) for each in (None, candidate(1))]


def test_choosing_a_rows_own_kernel_again_asks_for_its_missing_checks(ui):
    ui.play_sweep({ONE: [5, 6]})
    for _ in range(2):
        ui.choose(0, "instance", "1")
        ui.settle()
    assert chosen(ui) == [(ONE, candidate(1))] * 2 and ui.window.editor.stack.count() == 1


def test_a_blocked_row_says_why_in_plain_text(ui):
    ui.play_sweep({ONE: [5, 6], TWO: [5, 6]})
    wrong = Result(ONE, candidate(1), Status.WRONG, "estimated", reason="<u>row 3</u> differs")
    ui.emit(events.Edited(ONE, candidate(1), False), events.Recorded((wrong,)))
    assert ui.column("note") == ["blocked: wrong: <u>row 3</u> differs · chosen by hand", ""]
    assert ui.column("µs")[0] == ""
    assert ui.window.results.blocker.isVisible() and "cannot be exported" in ui.window.results.blocker.text()
    assert "&lt;u&gt;row 3" in ui.model.index(0, ui.model.column("note")).data(Qt.ItemDataRole.ToolTipRole)
    assert "<u>row 3</u>" in ui.window.inspector.summary.toPlainText()
    assert ui.window.results.summary.text() == "1 blocked · 1 ready"


def test_a_shared_kernel_is_pointed_out(ui):
    ui.play_sweep({ONE: [5, 6], problem(1, "fp8"): [9, 5]})
    assert ui.column("note") == ["shares its kernel with fp8", "shares its kernel with int8"]


def test_estimates_are_exported_only_when_allowed_and_only_the_rows_shown(ui, tmp_path):
    results = ui.window.results
    ui.play_sweep({ONE: [5], TWO: [5], TEN: [5]})
    ui.click(results.export_button)
    assert ui.file_dialog() is None and "allow estimates" in results.banner.text()
    ui.click(results.allow_estimates)
    ui.qtbot.keyClicks(results.filter, "1 int8")
    ui.until(lambda: ui.column("M") == ["1"])
    existing = tmp_path / "tuned.csv"
    existing.touch()
    ui.click(results.export_button)
    ui.pick_file(existing)
    assert ui.engine.got(Export) == [Export(existing, True, (ONE,), ExportOptions(preview=True), "a8w8")]


def test_an_export_is_accounted_for(launch):
    ui = launch()
    ui.find_gpu(GPU.target)
    ui.play_sweep({ONE: [5]}, GPU)
    ui.type_shape("7 256 512")
    dialog = ui.export("tuned.csv")
    ui.emit(events.Failed("<b>tuned.csv</b> is read-only"))
    assert dialog.banner.text() == "<b>tuned.csv</b> is read-only"
    ui.emit(events.Exported((Path("tuned.csv"),), (ONE,), (), ((TWO, "no instance supports it"),), ("Now rebuild.",)))
    assert ui.window.results.banner.text() == "Wrote 1 row to tuned.csv · 1 left without a row · 1 not swept yet"
    assert ui.page(dialog, "Rows") == [["2×256×512 int8", "no row", "", "", "no instance supports it"]]
    assert ui.page(dialog, "Notes") == "Now rebuild."


def test_a_large_session_arrives_whole(ui):
    ui.play_sweep({problem(m): [m + 1, m] for m in range(1, 701)})
    assert ui.window.results.summary.text() == "700 ready"
    assert ui.column("µs")[-1] == "≈700.0"


def test_a_dtype_does_not_find_the_rows_that_only_share_a_kernel_with_it(ui):
    ui.play_sweep({problem(1): [5, 6], problem(1, "fp8"): [5, 6]})
    assert ui.column("note")[0] == "shares its kernel with fp8"
    ui.window.results.filter.setText("fp8")
    ui.settle()
    assert ui.column("dtype") == ["fp8"]


def test_an_export_starts_where_the_last_one_went(ui, tmp_path):
    ui.play_sweep({problem(1): [5]})
    ui.click(ui.window.results.allow_estimates)
    (tmp_path / "out").mkdir()
    ui.export(tmp_path / "out/t.csv").close()
    ui.window.menus.open.trigger()
    ui.file_dialog().setDirectory(str(tmp_path))
    ui.file_dialog().reject()
    ui.click(ui.window.results.export_button)
    assert ui.file_dialog().directory().absolutePath() == str(tmp_path / "out")
