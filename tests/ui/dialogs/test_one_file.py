"""File > Report and File > Export every candidate, and exporting with nothing but a session."""

import threading

from engine.workflows import report
from tests.support.pages import Page
from tests.support.swept_workload import QuietEngine, swept_workload
from workbench.cli.main import main
from workbench.ui import sessions
from workbench.ui.dialogs import report as dialog_module


def test_a_measured_session_needs_no_device_compiler_or_kit(launch, tmp_path, go_bare, opened, monkeypatch):
    threads = []

    def write_report(*arguments, **named):
        threads.append(threading.current_thread())
        report.write_report(*arguments, **named)

    monkeypatch.setattr(dialog_module, "write_report", write_report)
    go_bare(workers=True)  # the window asks one for the cost of a sweep
    ui = launch(QuietEngine, file=sessions.EXAMPLE)
    ui.until(lambda: ui.model.totals.swept == 20)
    dialog = ui.open_dialog("report", file=tmp_path / "r.html")
    assert ui.press(dialog).startswith("Wrote") and "1.24×measured" in Page(tmp_path / "r.html").text
    ui.press(dialog, dialog.open_button)
    assert opened == [str(tmp_path / "r.html")] and threads[0] is not threading.main_thread()
    dialog.close()
    ui.press(dialog := ui.open_dialog("candidates", file=tmp_path / "all.csv"))
    dialog.close()
    (tmp_path / "configs").mkdir()
    assert ui.press(ui.export(tmp_path / "configs")).startswith("Wrote 20 rows")
    assert main(["export", str(sessions.EXAMPLE), "-o2", str(tmp_path / "o2.csv")]) == 0
    assert (tmp_path / "all.csv").read_bytes() == (tmp_path / "o2.csv").read_bytes()


def test_a_workloads_report_and_a_file_that_is_not_ours(launch, tree, tmp_path):
    ui = swept_workload(launch, tree, tmp_path / "s.ckw")
    (mine := tmp_path / "mine.html").write_text("<p>mine")
    for name in ("report", "candidates"):
        dialog = ui.open_dialog(name, file=mine)
        assert "not overwritten" in ui.press(dialog)
        assert mine.read_text() == "<p>mine" and not dialog.open_button.isVisible()
        dialog.close()
    ui.press(ui.open_dialog("report", file=tmp_path / "r.html"))
    page = Page(tmp_path / "r.html")
    assert "2.01×measured" in page.text and page.tables["layers"][0][0] == "<b>qkv</b>\na8w8"


def test_with_no_results_it_says_so(launch, tmp_path):
    ui = launch()
    assert "no results yet" in ui.press(ui.open_dialog("report", file=tmp_path / "r.html"))
    assert not (tmp_path / "r.html").exists()
