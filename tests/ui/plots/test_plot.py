import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QImage, QMouseEvent
from PySide6.QtWidgets import QApplication, QToolTip

from engine.core import events
from engine.core.model import Candidate, Estimate, Instance, OtherBackendRow, Plan, Problem, Result, Status
from engine.core.paths import ROOT
from engine.ops import NAMES, load_op
from engine.ops.ck.op import CkOp
from tests.support.made_up import make_plan, make_result, write_session
from tests.support.plot_driver import chosen, click, drawn, inspected, measuring, open_tab, point
from tests.support.table_files import row, table
from tests.support.window_driver import EMULATOR, GPU, LEFT, candidate, problem
from workbench.ui.plots import marks
from workbench.ui.plots.chart import CELL
from workbench.ui.support import theme

ONE = problem(1)
TABS = ("Instances", "Across M", "Heat map", "Roofline", "Compare")
# Instance 0 wins the two small shapes, 1 the large ones, and 2 none.
GRID = {problem(1): [5, 10, 20], problem(16): [6, 9, 21], problem(256): [30, 12, 22], problem(4096): [90, 30, 33]}


def color_at(ui, at):
    plot = ui.window.plot.plot
    return plot.viewport().grab().toImage().pixelColor(plot.position(at))


def hover(ui, at):
    plot = ui.window.plot.plot
    position = QPointF(plot.position(at))
    still = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(plot.viewport(), QMouseEvent(QEvent.Type.MouseMove, position, position, *still))
    QApplication.sendEvent(plot.viewport(), QHelpEvent(QEvent.Type.ToolTip, position.toPoint(), position.toPoint()))
    return QToolTip.text()


def test_estimates_appear_at_once_and_are_marked_as_results_arrive(ui):
    ui.window.shapes.replace([ONE])
    plan, page = replace(make_plan(ONE, [5, 6, 7]), caveat="<b>far</b> from the data"), ui.window.plot.page
    ui.emit(events.Started(EMULATOR, True), events.Planned((plan,)))
    assert {point.mark for point in ui.points().values()} == {marks.KINDS["pending"]}
    assert page.caveat.isVisible() and plan.caveat in page.caveat.text()
    wrong = Result(ONE, candidate(0), Status.WRONG, "estimated", reason="row 3 differs")
    ui.emit(events.Recorded((wrong, make_result(ONE, candidate(1), 6, "estimated"))))
    assert {name: point.mark.symbol for name, point in ui.points().items()} == {"0": "x", "1": "star", "2": "o"}
    assert "failed (1)" in page.legend.entries.values()


@pytest.mark.parametrize(("setup", "dark"), [(EMULATOR, False), (EMULATOR, True), (GPU, False), (GPU, True)])
def test_only_a_measurement_is_painted_filled_in_any_plot(launch, setup, dark):
    ui = launch(device=setup.device)
    ui.find_gpu(GPU.target)
    ui.window.set_dark(dark)
    ui.play_sweep(GRID, setup)
    for tab in TABS:
        chart = open_tab(ui, tab)
        assert setup is GPU or not any(each.mark.filled for each in chart.points), tab
        at = point(ui, 256 if tab == "Roofline" else 1, 1)
        at = replace(at, y=at.y + 0.3, x=at.x + 0.4) if at.mark.symbol == CELL else at  # beside the cell's figure
        painted, own = color_at(ui, at), theme.color(at.mark.color)
        if setup is GPU or tab != "Across M":  # there, the instance's line runs through the hollow
            assert (painted == own) == (setup is GPU), tab
    assert color_at(ui, replace(at, x=-0.6, y=at.y * 0.97)) == QColor((theme.DARK if dark else theme.LIGHT).panel)


def test_the_figures_to_beat_are_drawn(launch):
    ui = measuring(launch, {ONE: [5, 8]})
    plan = make_plan(ONE, [5, 8])
    estimates = (replace(plan.estimates[0], published_us=4.5), plan.estimates[1])
    published = replace(plan, estimates=estimates, rival=OtherBackendRow("asm", "some_kernel", 3.5))
    vendor = Candidate(Instance({"vendor": "torch._int_mm"}, None, "torch._int_mm"))
    ui.emit(events.Planned((published,)), events.Recorded((make_result(ONE, vendor, 4, "measured"),)))
    chart = ui.window.plot.plot.chart
    assert [(level.y, level.label.split(":")[0]) for level in chart.levels] == [
        (8, "your AITER (16×32×64)"),
        (4, "torch._int_mm"),
        (3.5, "asm, as published"),
    ]
    assert [point.y for point in chart.points if point.mark is marks.PUBLISHED] == [4.5]
    assert [band.low for band in chart.bands if band.color == "tie"] == [5]
    assert vendor not in [each.candidate for each in chart.points]
    assert (ui.column("vs AITER"), ui.column("vs vendor")) == (["1.60×"], ["0.80×"])


def test_the_scale_is_logarithmic_until_it_is_unticked(ui):
    ui.play_sweep({ONE: [1, 10, 100]})

    def middle():
        low, mid, high = (ui.window.plot.plot.position(ui.points()[name]).y() for name in "012")
        return (low - mid) / (low - high)

    assert middle() == pytest.approx(1 / 2, abs=0.02)
    ui.click(ui.window.plot.log)
    assert middle() == pytest.approx(9 / 99, abs=0.02)


def test_a_point_is_hovered_inspected_and_chosen(ui):
    ui.play_sweep({ONE: [5, 6, 7]})
    plot, inspector = ui.window.plot.plot, ui.window.inspector
    assert "≈6.00 µs" in hover(ui, point(ui, 1, 1))
    ui.qtbot.wait(400)  # a tooltip that is told to hide lingers for 300 ms
    assert QToolTip.isVisible()
    assert (inspector.title.text(), inspected(ui)) == (
        "16×32×64",
        "Instance 0",
    ) and not inspector.use_button.isEnabled()
    click(ui, point(ui, 1, 1))
    assert inspected(ui) == "Instance 1" and "≈+20.0%" in inspector.summary.toPlainText()
    ui.click(inspector.use_button)
    ui.qtbot.mouseDClick(plot.viewport(), LEFT, pos=plot.position(point(ui, 1, 2)))
    assert chosen(ui) == [(ONE, candidate(1)), (ONE, candidate(2))]


def test_dragging_zooms_until_a_double_click_on_nothing(ui):
    ui.play_sweep({ONE: [1, 1.01, 1.02, 100]})
    plot = ui.window.plot.plot

    def rise():
        return plot.position(point(ui, 1, 0)).y() - plot.position(point(ui, 1, 2)).y()

    click(ui, point(ui, 1, 1))
    start, end = plot.position(point(ui, 1, 0)) - QPoint(25, 15), plot.position(point(ui, 1, 2)) + QPoint(25, 12)
    ui.qtbot.mousePress(plot.viewport(), LEFT, pos=start)
    ui.qtbot.mouseRelease(plot.viewport(), LEFT, pos=end)
    ui.emit(events.Recorded((make_result(ONE, candidate(3), 90, "estimated"),)))
    assert rise() >= 5 and inspected(ui) == "Instance 1" and not plot.grab().isNull()
    ui.qtbot.mouseDClick(plot.viewport(), LEFT, pos=QPoint(plot.width() // 2, 12))
    assert rise() <= 2


def test_the_keyboard_walks_pins_and_chooses(ui):
    ui.play_sweep({ONE: [5, 6, 7]})
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Left, Qt.Key.Key_P):
        ui.qtbot.keyClick(ui.window.plot.plot, key)
        drawn(ui)
    assert (inspected(ui), ui.window.inspector.pin_button.text()) == ("Instance 1", "Unpin")
    ui.qtbot.keyClick(ui.window.plot.plot, Qt.Key.Key_Return)
    assert chosen(ui) == [(ONE, candidate(1))]


def test_the_plot_follows_the_table_and_always_holds_the_rows_instance(ui):
    ui.play_sweep({ONE: [5, 6], problem(2): [20 + each for each in range(40)]})
    ui.click_cell(1, "M")
    ui.emit(events.Edited(problem(2), candidate(38), False))
    assert ui.table.current_problem() == problem(2)
    assert len(ui.points()) == 31 and ui.points()["38"].mark.label == "your choice"
    ui.select(ui.window.plot.columns, "All")
    assert len(ui.points()) == 40


def test_across_m_shows_where_the_winner_changes_and_stays_live(launch):
    other_n = Problem.of("int8", M=1, N=512, K=512)
    ui = measuring(launch, {**GRID, other_n: [9, 9.5, 4], problem(64, "fp8"): [3, 2, 1]})
    chart = open_tab(ui, "Across M")
    assert [(winner.label, round(winner.high)) for winner in chart.winner_ranges][:1] == [("16×32×64 v3", 64)] and len(
        chart.winner_ranges
    ) == 2
    faint, *winners = chart.lines
    assert faint.corners[-1] == (4096, 1.1) and point(ui, 4096, 2).mark.label == "runners-up"
    assert [line.corners for line in winners] == [
        [(1, 1), (16, 1), (256, 2.5), (4096, 3)],
        [(1, 2), (16, 1.5), (256, 1), (4096, 1)],
    ]
    ui.emit(events.Recorded((make_result(problem(4096), candidate(2), 15, "measured"),)))
    assert [winner.label for winner in drawn(ui).winner_ranges] == ["16×32×64 v3", "16×32×64 v4", "16×32×64 v5"]
    ui.select(ui.window.plot.measure, "Latency")
    assert [y for _, y in drawn(ui).lines[2].corners] == [20, 21, 22, 15]
    ui.select(ui.window.plot.subject, "N")
    assert [winner.label for winner in drawn(ui).winner_ranges] == [
        "16×32×64 v3",
        "16×32×64 v5",
    ] and ui.window.plot.tabs.tabText(3) == "Across N"


def test_one_selection_and_one_colour_in_every_plot(launch):
    ui = measuring(launch, GRID)
    open_tab(ui, "Heat map")
    assert "1.83× the best" in hover(ui, point(ui, 256, 2))
    click(ui, point(ui, 256, 1))
    assert ui.table.current_problem() == problem(256)
    colors = set()
    for tab in TABS:
        selected = open_tab(ui, tab).selected
        assert (selected.problem, selected.candidate) == (problem(256), candidate(1)), tab
        colors |= {selected.mark.color} if tab != "Heat map" else set()
    open_tab(ui, "Roofline")
    assert len(colors) == 1 and point(ui, 16, 0).mark.color in set(theme.colors().hues) - colors


def test_the_heat_map_colours_by_slowdown_marks_failures_and_scrolls(launch):
    ui = measuring(launch, {problem(m): [10, 10.4, 30, 11] for m in range(1, 61)})
    ui.emit(events.Recorded((Result(ONE, candidate(3), Status.CRASHED, "measured", reason="a fault"),)))
    open_tab(ui, "Heat map")
    heat = theme.colors().heat
    assert [point(ui, 2, each, CELL).mark.color for each in range(3)] == [heat[0], heat[1], heat[-1]]
    assert point(ui, 1, 3).mark.symbol == "x" and "crashed: a fault" in hover(ui, point(ui, 1, 3))
    ui.qtbot.keyClick(ui.window.plot.page.rows, Qt.Key.Key_End)
    assert problem(60) in (shown := {each.problem for each in drawn(ui).points}) and ONE not in shown
    ui.click_cell(1, "M")
    assert drawn(ui).selected.problem == problem(2)


def test_the_roofline_has_the_cards_rated_figures(launch):
    ui = measuring(launch, GRID)
    memory, peak = open_tab(ui, "Roofline").lines
    assert peak.corners[0] == pytest.approx((2614.9 / 5.3, 2614.9))
    assert memory.corners[0][1] / memory.corners[0][0] == pytest.approx(5.3)
    at, operations = point(ui, 4096, 1), 2 * 4096 * 256 * 512
    assert (at.x, at.y) == pytest.approx((operations / (4096 * 512 + 256 * 512 + 2 * 4096 * 256), operations / 30e6))
    ui.click(ui.window.plot.log)
    assert not drawn(ui).x.log and "% of the roof" in hover(ui, point(ui, 4096, 1))


def test_pinned_instances_stand_side_by_side_with_their_differences_marked(launch):
    ui = measuring(launch, {ONE: [5, 6, 7, 8, 9, 10, 11]})
    click(ui, point(ui, 1, 5), Qt.KeyboardModifier.ControlModifier)
    click(ui, point(ui, 1, 2))
    ui.click(ui.window.inspector.pin_button)
    side_by_side = open_tab(ui, "Compare").table
    rows = {name: cells for name, cells, _ in side_by_side.rows}
    assert [name for name, _ in side_by_side.headings] == ["16×32×64 v3", "16×32×128", "16×32×64 v5"]
    assert (rows["vs the first"], rows["KPerBLOCK"]) == (["", "+100.0%", "+40.0%"], ["64", "128", "64"])
    page = ui.window.plot.page.table.document()
    body = page.find("KPerBLOCK")
    tints = [page.find(text, at).charFormat().foreground().color() for text, at in (("128", body), ("Intrawave", 0))]
    assert tints == [theme.color("warning"), theme.color("dim")]
    ui.click(ui.window.inspector.pin_button)
    click(ui, point(ui, 1, 0))
    assert [name for name, _ in drawn(ui).table.headings] == ["16×32×64", "16×32×128"]


def verdicts(ui):
    return [(each.y and round(each.y, 2), each.mark.label) for each in drawn(ui).points]


def test_dtypes_and_todays_kernel_are_compared_shape_by_shape(launch):
    times = {(1, "int8"): 10, (2, "int8"): 10, (3, "int8"): 10, (1, "fp8"): 5, (2, "fp8"): 20, (3, "fp8"): 10.01}
    ui = measuring(launch, {problem(*key): [us, 3 * us] for key, us in {**times, (4, "fp8"): 1}.items()})
    open_tab(ui, "Compare")
    ui.select(ui.window.plot.subject, "fp8 against int8")
    assert verdicts(ui) == [(2, "faster"), (0.5, "slower"), (1, "within noise")]
    click(ui, drawn(ui).points[1])
    assert ui.table.current_problem() == problem(2)
    ui.select(ui.window.plot.subject, "Against your AITER")
    assert verdicts(ui) == [(3, "faster")] * 7


def against(ui, path):
    ui.qtbot.keyClick(ui.window.plot.subject, Qt.Key.Key_End)
    ui.pick_file(path)
    ui.until(lambda: path.name in ui.window.plot.subject.currentText() or ui.window.plot.banner.isVisible())


def test_another_session_or_gpu_is_compared(launch, tmp_path):
    shapes = [Problem.of("int8", M=m, N=1280, K=8192) for m in (1, 2)]
    ui = measuring(launch, {shapes[0]: [5], shapes[1]: [20]})
    open_tab(ui, "Compare")
    write_session(tmp_path / "old.ckw", shapes[:1], 2)
    against(ui, tmp_path / "old.ckw")
    assert verdicts(ui) == [(2, "faster"), (None, "not both measured")]
    against(ui, table(tmp_path / "t.csv", row(1, us=50), row(1, us=4, gfx="gfx950", cu_num=256)))
    ui.select(ui.window.plot.subject, "Against t.csv (gfx950/256)")
    assert verdicts(ui)[0] == (0.8, "slower") and "A is gfx950/256 and B is gfx942/304" in drawn(ui).caveat
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    against(ui, tmp_path / "notes.csv")
    assert "not a tuned table" in ui.window.plot.banner.text() and verdicts(ui)[0] == (0.8, "slower")


def test_estimates_decide_nothing_and_two_files_need_no_sweep(ui, tmp_path):
    dialog = ui.open_dialog("compare", a=table(tmp_path / "a.csv", row(1)), b=table(tmp_path / "b.csv", row(1, us=25)))
    ui.press(dialog)
    ui.click(dialog.plot_button)
    assert verdicts(ui) == [(2, "faster")] and not dialog.isVisible()
    ui.play_sweep({ONE: [5, 50]})
    drawn(ui)
    ui.select(ui.window.plot.subject, "Against your AITER")
    assert verdicts(ui) == [(10, "both estimated")] and not drawn(ui).points[0].mark.filled
    assert "1 undecided: A is only an estimate" in drawn(ui).caveat


def test_every_plot_of_the_recorded_session_saves_as_png_and_svg(launch, tmp_path):
    from engine.scheduler.engine import Engine

    ui = launch(Engine, Path(shutil.copy(ROOT / "tests/data/format-1.ckw", tmp_path)))
    ui.until(lambda: ui.window.results.summary.text().startswith("20 ready"))

    def save(name):
        ui.click(ui.window.plot.save_button)
        ui.pick_file(tmp_path / name)
        return tmp_path / name

    for tab in TABS:
        chart = open_tab(ui, tab)
        drawing = ElementTree.parse(save(f"{tab}.svg")).getroot()
        tags = [each.tag.rpartition("}")[2] for each in drawing.iter()]
        assert chart.x.title in "".join(drawing.itertext()) and "image" not in tags, tab
        assert tags.count("path") + tags.count("rect") >= len(chart.points), tab
    save("plot")
    assert QImage(str(tmp_path / "plot.png")).width() > 2 * ui.window.plot.page.width()
    assert not save("plot.gif").exists() and ".png or .svg" in ui.window.plot.banner.text()


def test_every_plot_bears_a_shape_with_no_estimates_or_no_latency(ui):
    ui.window.shapes.replace([ONE, problem(2)])
    plans = Plan(ONE, (), caveat="K is odd"), Plan(problem(2), ())
    untimed = replace(make_result(problem(2), candidate(0), 1, "estimated"), us=None)
    ui.emit(events.Started(EMULATOR, True), events.Planned(plans), events.Recorded((untimed,)))
    assert "K is odd" in drawn(ui).empty_text
    for line in (0, 1):
        ui.click_cell(line, "M")
        for tab in (*TABS, "Search"):
            chart = open_tab(ui, tab)
            assert (chart.points or chart.empty_text) and not ui.window.grab().isNull(), tab


@pytest.mark.parametrize("name", [name for name in NAMES if isinstance(load_op(name), CkOp)])
def test_every_op_is_plotted_and_inspected(launch, tree, name):
    op, ui = load_op(name), launch(op=name)
    problems, target = tuple(ui.window.shapes.model.problems), op.default_target
    instances = dict.fromkeys(op.instances(tree, target))
    ui.emit(events.Started(replace(EMULATOR, op=name, target=target), bias=False))
    for each in problems:
        served = [Candidate(instance) for instance in instances if op.serves(each, instance)]
        estimates = tuple(Estimate(one, 10.0 + at) for at, one in enumerate(served))
        results = tuple(Result(each, one.candidate, Status.OK, "estimated", one.us) for one in estimates)
        ui.engine.emit(events.Planned((Plan(each, estimates),)))
        ui.engine.emit(events.Recorded(results))
    drawn(ui)
    for at, tab in enumerate((1, 3, 4, 5, 6)):  # the emulator has no search to plot
        ui.window.inspector.tabs.setCurrentIndex(at)
        chart = open_tab(ui, ui.window.plot.tabs.tabText(tab))
        assert chart.selected or f"differ from this one only in {chart.subject}" in chart.empty_text, at
    assert "nothing was timed" in ui.window.inspector.summary.toPlainText()
    assert "A workgroup of" in ui.window.inspector.kernel.toPlainText()


def test_the_controls_stay_beside_the_tabs_where_there_is_room(launch):
    ui = measuring(launch, GRID)
    panel = ui.window.plot
    for tab in ("Compare", "Instances", "Across M", "Instances"):
        open_tab(ui, tab)
        assert panel.save_button.y() < panel.tabs.geometry().bottom(), tab
