from PySide6.QtGui import QGuiApplication

from engine.core.version import VERSION


def test_it_shows_and_copies_the_versions(ui, tree):
    dialog = ui.open_dialog("about")
    ui.press(dialog)
    shown = dialog.versions.text()
    assert shown.startswith(f"CK Workbench {VERSION}\nAITER {tree.version} ") and "Composable Kernel 1.2.0" in shown
    assert QGuiApplication.clipboard().text() == shown
