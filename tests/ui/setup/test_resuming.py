"""The window resumes a session, and checks a sweep, as the command line does."""

from dataclasses import replace

from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.commands import FEW, Options, Sweep, UseSession
from engine.scheduler.engine import Engine
from tests.support.window_driver import EMULATOR, MI355X, problem, records


def test_sweeping_an_opened_session_keeps_its_results(launch):
    shape = problem(16).resized(N=128, K=4096)
    ui = launch(Engine, device="emulator", instances=(78, 34), err_ratio=0.2, iters=7, warmup=2)
    ui.window.shapes.replace([shape])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    first = ui.model.board
    ui.window.close()

    ui = launch(Engine, file=ui.window.sessions.path)
    ui.until(lambda: ui.window.results.summary.text() == "1 ready" and ui.window.sweep_button.isEnabled())
    assert ui.window.selectors.search_box.currentText() == "Instances 78, 34"
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    board = ui.model.board
    assert ui.window.status.message.text().startswith("Done") and not ui.window.banner.text()
    assert (board.setup.err_ratio, board.started.settings["iters"], board.started.settings["warmup"]) == (0.2, 7, 2)
    assert board.setup == first.setup and board.results(shape).keys() == first.results(shape).keys()


def test_a_sessions_options_are_copied_can_be_changed_and_stay_with_its_gpu(launch, tmp_path):
    (path := tmp_path / "earlier.ckw").touch()
    ui = launch(file=path)
    started, *rest = records({problem(1): [5, 6]}, replace(EMULATOR, err_ratio=0.2))
    ui.emit(replace(started, settings={"top": 0, "instances": [0, 1], "iters": 7}), *rest, events.GpuFound(None))
    selectors = ui.window.selectors
    ui.window.menus.copy_command.trigger()
    ui.settle()
    assert "--instances 0,1 --errRatio 0.2 --iters 7" in QApplication.clipboard().text()

    def options():
        made = selectors.options()
        return made.instances, made.top, made.err_ratio, made.iters

    ui.pick(selectors.gpu_box, str(MI355X))
    assert options() == ((), FEW, Options.err_ratio, Options.iters)
    ui.pick(selectors.gpu_box, str(EMULATOR.target))
    assert options() == ((0, 1), 0, 0.2, 7)
    ui.pick(selectors.search_box, "Top 2")
    assert options() == ((), 2, 0.2, 7)


def test_a_table_that_could_not_be_exported_to_is_refused_before_the_sweep(ui, tmp_path):
    ui.window.selectors.use_table("a8w8", tmp_path / "gone/tuned.csv")
    ui.click(ui.window.sweep_button)
    assert "cannot be written: the folder" in ui.window.banner.text() and not ui.engine.got(Sweep | UseSession)
    ui.window.menus.forget_table.trigger()
    ui.click(ui.window.sweep_button)
    assert ui.engine.got(Sweep)


def test_stop_cancels_a_sweep_that_is_still_being_checked(ui):
    ui.click(ui.window.sweep_button, settle=False)
    ui.click(ui.window.stop_button)
    assert ui.window.status.message.text().startswith("Stopped") and not ui.engine.got(Sweep)
