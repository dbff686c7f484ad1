from array import array
from dataclasses import replace

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.code_facts import CodeFacts
from engine.core.commands import Inspect
from engine.core.model import Result, Status
from engine.ops import load_op
from engine.scheduler.engine import Engine
from tests.support.made_up import make_result
from tests.support.plot_driver import click, measuring, open_tab, point
from tests.support.window_driver import candidate, problem
from workbench.ui.support import theme

ONE = problem(1)


def picture(page, name):
    return page.document().resource(QTextDocument.ResourceType.ImageResource, QUrl(name))


def test_a_real_kernel_is_inspected(launch):
    ui = launch(Engine, device="emulator", instances=(78, 34))
    inspector = ui.window.inspector
    ui.window.shapes.replace([problem(16).resized(N=128, K=4096)])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    click(ui, point(ui, 16, 34))
    open_tab(ui, "Kernel", inspector)
    ui.until(lambda: "VGPRs" in inspector.kernel.toPlainText())
    said = " ".join(inspector.kernel.toPlainText().split())
    assert "256 threads computes 16×64 outputs, in 8 steps of 512" in said and "1×2 tiles on 304 CUs" in said
    assert "Occupancy 1 of 8 waves per SIMD LDS 40 of 64 KiB" in said and "LDS 1, the limit" in said
    open_tab(ui, "ISA", inspector)
    ui.until(lambda: "s_endpgm" in inspector.isa.view.toPlainText())
    ui.qtbot.keyClicks(inspector.isa.search, "main loop")
    ui.qtbot.keyClick(inspector.isa.search, Qt.Key.Key_Return)
    assert inspector.isa.view.textCursor().block().text().endswith(":  ; main loop")
    open_tab(ui, "Build", inspector)
    ui.click(inspector.build.copy_button)
    assert "-DCKW_INSTANCE=Gemm<Int8" in QApplication.clipboard().text()
    open_tab(ui, "Compare")
    ui.until(
        lambda: any(name == "LDS (KiB)" and "40" in cells for name, cells, _ in ui.window.plot.plot.chart.table.rows)
    )
    assert not ui.window.busy


def test_a_triton_kernel_is_inspected(launch):
    ui = launch(Engine, op="a8w8-triton", device="emulator", instances=(0,))
    inspector = ui.window.inspector
    ui.window.shapes.replace([problem(15).resized(N=32, K=1024)])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    open_tab(ui, "Kernel", inspector)
    ui.until(lambda: "VGPRs" in inspector.kernel.toPlainText())
    assert "LDS 4 of 64 KiB" in " ".join(inspector.kernel.toPlainText().split())
    open_tab(ui, "Build", inspector)
    assert "2×1×1 workgroups of 256 threads" in inspector.build.text


def test_of_nvidias_code_there_is_only_the_log(launch):
    ui = measuring(launch, {ONE: [5, 6]})
    ui.emit(events.Recorded((replace(make_result(ONE, candidate(0), 5, "measured"), artefact="abc"),)))
    open_tab(ui, "ISA", ui.window.inspector)
    ui.emit(events.Inspected("abc", CodeFacts("", (), True, "triton 3.9.0")))
    assert "Only AMD's code" in ui.window.inspector.isa.view.placeholderText()
    open_tab(ui, "Build", ui.window.inspector)
    assert ui.window.inspector.build.text == "triton 3.9.0"


def test_a_session_from_another_machine_has_no_code_object(launch):
    ui = measuring(launch, {ONE: [5, 6]})
    ui.emit(events.Recorded((replace(make_result(ONE, candidate(0), 5, "measured"), artefact="abc"),)))
    open_tab(ui, "ISA", ui.window.inspector)
    assert ui.engine.got(Inspect) == [Inspect("abc")]
    ui.emit(events.Inspected("abc", None))
    assert "ran elsewhere" in ui.window.inspector.isa.view.placeholderText()
    open_tab(ui, "Summary", ui.window.inspector)
    assert "fastest of 2 measured, 1.20× faster than instance 1" in ui.window.inspector.summary.toPlainText()
    assert len(ui.engine.got(Inspect)) == 1


def test_the_samples(launch):
    ui = measuring(launch, {ONE: [5, 6]})
    result = replace(make_result(ONE, candidate(0), 5, "measured"), samples=array("f", [4.5, 5, 5.25, 4.75, 7]))
    ui.emit(events.Recorded((replace(result, reason="the GPU was disturbed"),)))
    assert ui.window.inspector.summary.document().find("disturbed").charFormat().foreground() == theme.color("warning")
    open_tab(ui, "Samples", ui.window.inspector)
    assert "4.50 to 7.00 µs" in ui.window.inspector.samples.toPlainText()
    image, own = picture(ui.window.inspector.samples, "samples"), theme.color(point(ui, 1, 0).mark.color)
    assert any(
        image.pixelColor(x, y) == own for x in range(image.width()) for y in range(12)
    )  # the slowest, along the top


def test_a_failure_shows_its_reason_and_where_it_is_wrong(ui):
    ui.play_sweep({ONE: [5, 6]})
    wrong = Result(ONE, candidate(1), Status.WRONG, "estimated", reason="<b>8</b> differ", error_map="09\n.0")
    ui.emit(events.Recorded((wrong,)))
    click(ui, point(ui, 1, 1))
    view = ui.window.inspector.summary
    assert "wrong: <b>8</b> differ" in view.toPlainText() and "How it compares" not in view.toPlainText()
    image = picture(view, "errors")
    quarters = [image.pixelColor(image.width() * x // 4, image.height() * y // 4) for y in (1, 3) for x in (1, 3)]
    assert quarters == [theme.color(name) for name in ("selection", "error", "panel", "selection")]


def test_a_reproducer_is_shown_and_copied_where_there_is_one(ui, monkeypatch):
    inspector = ui.window.inspector
    ui.play_sweep({ONE: [5, 6]})
    assert not inspector.reproducer_button.isVisible()
    monkeypatch.setattr(load_op("a8w8"), "reproducer", lambda problem, candidate: f"tool -i {candidate}")
    click(ui, point(ui, 1, 1))
    ui.click(inspector.reproducer_button)
    assert QApplication.clipboard().text() == "tool -i 1" and "tool -i 1" in inspector.summary.toPlainText()
