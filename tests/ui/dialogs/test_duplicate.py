"""Duplicating an instance in the inspector, with the real engine on a simulated GPU."""

import pytest

from engine.scheduler.engine import Engine
from engine.session.store import read_board
from tests.support import simulated
from tests.support.tiles import gemm
from tests.support.window_driver import miss

PROBLEM = gemm(1280, m=48)


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    """One on which a tile of 48 rows is fastest."""
    for name, value in simulated.environment(tmp_path / "cache", ["MI300X"], optimum={"MPerBLOCK": 48}).items():
        monkeypatch.setenv(name, value)


def test_a_changed_copy_is_judged_live_then_tried_plotted_saved_and_exported(launch, tmp_path):
    ui = launch(Engine, dtype="fp8", device="gpu", instances=(33,), top=0, force=True)  # 16×128×256
    window = ui.window
    window.shapes.replace([PROBLEM])
    ui.click(window.sweep_button)
    ui.until_idle()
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


@pytest.mark.slow
def test_in_a_workload_it_is_tried_on_the_current_row_alone(launch, tmp_path):
    (tmp_path / "server.log").write_text(miss(48, 1280, 4096) + miss(48, 2560, 4096))
    ui = launch(Engine, file=tmp_path / "server.log", device="gpu", top=2)
    window = ui.window
    ui.until(window.sweep_button.isEnabled)
    ui.click(window.sweep_button)
    ui.until_idle()
    ui.click(window.inspector.duplicate_button)
    dialog = window.dialogs["duplicate"]
    dialog.m.setValue(48)
    dialog.n.setValue(128)
    for box, text in ((dialog.k, "128"), (dialog.waves, "1 × 4"), (dialog.xdl, "16 × 16"), (dialog.pipeline, "v1")):
        ui.select(box, text)
    ui.click(dialog.main_button)
    ui.until_idle()
    board = window.feed.boards["a8w8"]
    assert sorted(board.row(each).candidate.instance.is_new for each in board.plans) == [False, True]
