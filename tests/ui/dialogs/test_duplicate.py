"""Duplicating an instance in the inspector, with the real engine on a simulated GPU."""

import pytest

from engine.scheduler.engine import Engine
from engine.session.store import read_board
from tests.support import simulated
from tests.support.tiles import gemm

PROBLEM = gemm(1280, m=48)


@pytest.fixture
def swept(launch, tmp_path, monkeypatch):
    """A window in which instance 33, of 16×128×256, has been swept. A tile of 48 rows would be faster."""
    for name, value in simulated.environment(tmp_path / "cache", ["MI300X"], optimum={"MPerBLOCK": 48}).items():
        monkeypatch.setenv(name, value)
    ui = launch(Engine, dtype="fp8", device="gpu", instances=(33,), top=0, force=True)
    ui.window.shapes.replace([PROBLEM])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    return ui


def test_a_changed_copy_is_judged_live_then_tried_plotted_saved_and_exported(swept, tmp_path):
    ui, window = swept, swept.window
    assert window.selectors.search_box.findText("Wide search") >= 0 and window.selectors.options().space == "list"
    ui.click(window.inspector.duplicate_button)
    dialog = window.dialogs["duplicate"]
    assert "AITER's instance 33" in dialog.banner.text()
    dialog.m.setValue(40)
    assert "multiple of 16" in dialog.banner.text() and not dialog.main_button.isEnabled()
    dialog.m.setValue(48)
    ui.select(dialog.scheduler, "interwave")
    assert "only the intrawave scheduler" in dialog.banner.text()
    ui.select(dialog.pipeline, "v2")
    assert "a new instance" in dialog.banner.text()
    ui.click(dialog.main_button)
    ui.until_idle()

    (label,) = ui.kernels()
    assert label.startswith("n") and ui.points()[label].view.kind == "measured"
    assert window.inspector.title.text() == "48×128×256" and not window.selectors.options().tiles
    ui.choose(0, "instance", "33")
    ui.until_idle()
    ui.choose(0, "instance", label)
    ui.until_idle()
    export = ui.export(tmp_path / "tuned.csv")
    ui.press(export)
    assert "Patch it" in ui.page(export, "Next steps") and (tmp_path / "tuned.csv.patch").is_file()
    session = window.sessions.path
    window.close()
    assert read_board(session).row(PROBLEM).candidate.instance.label == label
