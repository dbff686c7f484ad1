"""Exporting a workload's bundle, and the steps that follow."""

import subprocess

from PySide6.QtWidgets import QApplication

from tests.support.swept_workload import swept_workload


def export(ui, folder):
    ui.click(ui.window.results.export_button)
    ui.pick_file(folder)
    dialog = ui.window.dialogs["bundle"]
    ui.until(lambda: not dialog.working)
    return dialog


def test_one_click_and_a_folder_write_it_and_the_buttons_lead_on(launch, tree, tmp_path, opened):
    ui, folder = swept_workload(launch, tree, tmp_path / "s.ckw"), tmp_path / "A-model-TP-8-bundle"
    in_plot = ui.window.plot.plot.chart.summary
    dialog = export(ui, tmp_path)
    assert dialog.banner.text().startswith(f"Wrote 2 rows to {folder} · 1 held back")
    assert all("2.01× measured" in text for text in (in_plot, dialog.banner.text()))
    assert [cells[2:4] for cells in ui.page(dialog, "Rows")] == [
        ["held back", ""],
        ["written", "3.00×"],
        ["written", "2.00×"],
    ]
    for button in (dialog.report_button, dialog.folder_button, dialog.source_button):
        ui.press(dialog, button)
    assert opened == [str(folder / "report.html"), str(folder)] and "2.01×" in (folder / "report.html").read_text()
    script = f"{QApplication.clipboard().text()} && printenv AITER_CONFIG_GEMM_A8W8"
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == str(folder / "a8w8_tuned_gemm.csv")

    dialog.close()
    written = (folder / "report.html").stat().st_mtime_ns
    assert "It replaces the bundle that is there" in export(ui, folder).banner.text()
    assert (folder / "report.html").stat().st_mtime_ns == written and not dialog.report_button.isVisible()
    assert ui.press(dialog).startswith("Wrote")


def test_estimates_are_written_only_once_the_box_is_ticked(launch, tree, tmp_path):
    ui, folder = swept_workload(launch, tree, tmp_path / "s.ckw", "emulator"), tmp_path / "out"
    folder.mkdir()
    dialog = export(ui, folder)
    assert "nothing to deploy" in dialog.banner.text() and not any(folder.iterdir())
    assert "tick “allow estimates”" in ui.page(dialog, "Rows")[0][-1]
    assert "2 rows to be written" in ui.press(dialog, dialog.allow_estimates) and not any(folder.iterdir())
    assert "2.01× estimated" in ui.press(dialog) and (folder / "a8w8_tuned_gemm.csv").is_file()
