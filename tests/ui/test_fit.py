"""Everything fits a laptop's screen, and whatever has no room is a click or a hover away."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.commands import ExportBundle
from engine.ops import NAMES, load_op
from tests.support.swept_workload import QuietEngine, swept_workload
from tests.support.window_driver import MI355X
from workbench.ui.sessions import EXAMPLE

ROOM = QSize(1366, 700)  # of 1366×768, less a title bar and the desktop's own
NOTICES = [f"Layer {number} is left out, " + "and here is why " * 12 for number in range(30)]


def assert_fits(window):
    least = window.minimumSizeHint()
    assert least.boundedTo(ROOM) == least and window.size() == QSize(1366, 768)
    assert window.rect().contains(window.status.geometry())


def test_every_op_fits_with_every_banner_full(launch):
    ui = launch(host="a-server-with-a-long-name.example.com", container="rocm-vllm-nightly")
    window = ui.window
    ui.emit(events.GpuFound(MI355X, location=window.selectors.options().location))
    for name in NAMES:
        window.selectors.choose_op(load_op(name))
        ui.settle()
        for banner in (window.banner, window.results.banner, window.plot.banner):
            banner.show_message("warning", "Some layers are left out", NOTICES)
        window.status.note(NOTICES[0])
        ui.settle()
        assert_fits(window)
    assert window.status.message.is_cut


def test_the_example_session_does_not_widen_the_window(launch):
    ui = launch(QuietEngine, file=EXAMPLE)
    ui.until(lambda: ui.window.selectors.budget.isVisible() and ui.model.totals.swept)
    assert_fits(ui.window)


def test_a_long_message_can_be_read_whole(ui):
    banner = ui.window.banner
    banner.show_message("plain", "One line")
    ui.settle()
    assert banner.more_button.isHidden()
    for notice in NOTICES:
        banner.add(notice)
    ui.click(banner.more_button)
    popup = QApplication.activePopupWidget()
    assert popup.toPlainText().splitlines() == ["One line", *NOTICES]
    assert ui.window.geometry().contains(popup.geometry())
    popup.close()


def test_the_inspector_is_wide_enough_for_code_while_it_shows_some(ui):
    inspector = ui.window.inspector
    usual = inspector.width()
    inspector.tabs.setCurrentIndex(3)
    ui.settle()
    assert inspector.isa.width() >= inspector.isa.wanted_width
    inspector.tabs.setCurrentIndex(0)
    ui.settle()
    assert inspector.width() == usual


def test_a_swept_workload_fits_and_so_does_its_export(launch, tree, tmp_path):
    ui = swept_workload(launch, tree, tmp_path / "s.ckw")
    window = ui.window
    for banner in (window.banner, window.shapes.banner, window.results.banner):
        banner.show_message("warning", "Some layers are left out", NOTICES)
    for tab in range(window.plot.tabs.count()):
        window.plot.go_to(tab)
        ui.settle()
        assert_fits(window)
    dialog = window.dialogs["bundle"]
    dialog.begin(ExportBundle(tmp_path / ("a long name " * 15)))
    ui.until(lambda: not dialog.working)
    assert dialog.report_button.isVisible() and dialog.size().boundedTo(ROOM) == dialog.size()
