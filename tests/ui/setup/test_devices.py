"""The selectors, the status bar and sessions: which device the figures come from is never in doubt."""

from dataclasses import replace

import pytest

from engine.core import events
from engine.core.commands import EVERY, FEW, SaveSessionAs, Stop, Sweep, UseSession
from engine.core.errors import UserError
from engine.core.model import Target
from tests.support.window_driver import EMULATOR, GPU, MI355X, ScriptedEngine, problem, records
from workbench.ui import app, sessions

H100 = Target("sm_90", 132, "H100")


def test_with_no_gpu_the_emulator_runs_a_short_search(ui):
    assert "outputs are checked, latencies are estimates" in ui.window.status.device.text()
    ui.select(ui.window.selectors.gpu_box, str(MI355X))
    ui.click(ui.window.selectors.split_k)
    ui.click(ui.window.selectors.bias)
    ui.click(ui.window.sweep_button)
    options = ui.engine.got(Sweep)[0].options
    assert (options.device, options.target, options.top) == ("emulator", MI355X, FEW)
    assert options.split_k and not options.bias


def test_a_click_before_the_gpu_is_found_sweeps_on_it(launch):
    ui = launch()
    ui.click(ui.window.sweep_button)
    assert not ui.engine.got(Sweep)
    ui.find_gpu(MI355X)
    options = ui.engine.got(Sweep)[0].options
    assert (options.device, options.top) == ("gpu", EVERY)
    assert "MI355X" in ui.window.status.device.text()


def test_a_gpu_is_offered_only_for_the_ops_that_it_runs(launch):
    ui = launch()
    ui.find_gpu(H100)
    selectors = ui.window.selectors
    assert selectors.device_box.currentText() == "Emulator"
    ui.select(selectors.op_box, "a8w8-triton")
    assert (selectors.device_box.currentText(), selectors.gpu_box.currentText()) == ("GPU", str(H100))


def test_a_triton_op_is_emulated_where_there_is_no_gpu(ui):
    ui.select(ui.window.selectors.op_box, "a8w8-triton")
    assert ui.window.sweep_button.isEnabled()
    assert "Emulator of MI300X" in ui.window.status.device.text()


def test_progress_stop_and_failure(ui):
    window = ui.window
    ui.click(window.sweep_button)
    assert not window.sweep_button.isEnabled() and not window.selectors.gpu_box.isEnabled()
    ui.emit(events.Progress(6, 8, 40, 64, 35))
    assert window.status.message.text() == "built 6/8 · verified 40/64 · 0:35 left"
    ui.click(window.stop_button)
    assert ui.engine.got(Stop)
    ui.emit(events.Finished(stopped=True))
    assert window.status.message.text().startswith("Stopped")
    ui.click(window.sweep_button)
    ui.emit(events.Failed("<i>no compiler</i>"), events.Finished(stopped=False))
    assert window.banner.isVisible() and window.banner.text() == "<i>no compiler</i>"
    assert window.status.message.text().startswith("Failed") and window.sweep_button.isEnabled()


def test_the_death_of_the_engine_is_shown(launch):
    class Dying(ScriptedEngine):
        def serve(self):
            raise RuntimeError("out of luck")

    ui = launch(Dying)
    ui.until(lambda: "out of luck" in ui.window.banner.text())


def test_a_session_file_is_made_at_the_first_sweep_and_kept_for_the_next(ui, tmp_path):
    assert not (tmp_path / "data").exists()
    ui.play_sweep({problem(1): [5, 6]})
    ui.play_sweep({problem(2): [5, 6]})
    (used,) = ui.engine.got(UseSession)
    assert used.path.parent == tmp_path / "data/ck-workbench/sessions"
    assert used.path.name in ui.window.windowTitle()
    ui.window.menus.save_as.trigger()
    ui.pick_file(tmp_path / "mine")
    assert ui.engine.got(SaveSessionAs) == [SaveSessionAs(tmp_path / "mine.ckw")]


def test_another_gpu_hides_the_results_and_gets_its_own_session(ui):
    ui.play_sweep({problem(1): [5, 6]})
    ui.select(ui.window.selectors.gpu_box, str(MI355X))
    assert ui.column("µs") == [""] and not ui.points() and not ui.window.results.export_button.isEnabled()
    ui.play_sweep({problem(1): [3, 4]}, replace(EMULATOR, target=MI355X))
    assert ui.column("µs") == ["≈3.00"]
    ui.select(ui.window.selectors.gpu_box, str(EMULATOR.target))
    ui.click(ui.window.sweep_button)
    first, second, third = (command.path for command in ui.engine.got(UseSession))
    assert first == third != second


def test_a_measured_session_is_never_taken_for_this_machines(launch, tmp_path):
    path = tmp_path / "theirs.ckw"
    path.touch()
    ui = launch(file=path)
    ui.emit(*records({problem(1, "fp8"): [5, 6]}, GPU), events.Started(GPU, True), events.GpuFound(MI355X))
    window = ui.window
    assert ui.shapes() == ["1×256×512 fp8"] and window.selectors.dtype == "fp8"
    assert window.status.device.text().startswith(f"Recorded on {GPU.target}")
    assert ui.column("source") == ["measured"] and not window.sweep_button.isEnabled()
    ui.select(window.selectors.device_box, "GPU")
    assert ui.column("source") == [""]
    ui.click(window.sweep_button)
    assert [command.path == path for command in ui.engine.got(UseSession)] == [True, False]


def test_the_shipped_session_is_opened_as_a_copy(ui):
    ui.window.menus.open_example.trigger()
    (used,) = ui.engine.got(UseSession)
    assert (used.copy_of, used.path.parent) == (sessions.EXAMPLE, sessions.folder())


def test_with_no_display_the_error_says_how_to_sweep(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UserError, match="ck-workbench sweep"):
        app.run(None, None, None)
