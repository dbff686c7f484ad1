"""A session on a machine without its GPU: choosing a setup, editing, and watching another program write it."""

import shutil
from contextlib import closing

import pytest
from PySide6.QtCore import Qt

from engine.core import commands, events
from engine.core.paths import ROOT
from engine.scheduler.engine import Engine
from engine.session.store import Session, read_board
from tests.support.made_up import add_problem, write_session
from tests.support.window_driver import CONTROL, candidate, line, problem


class LaptopEngine(Engine):
    """The real engine, which finds no GPU, and starts no worker for that or for a forecast."""

    def post(self, command):
        if isinstance(command, commands.FindGpu):
            self._emit(events.GpuFound(None))
        elif not isinstance(command, commands.Query):
            super().post(command)


@pytest.fixture
def opened(launch, monkeypatch):
    monkeypatch.setattr("engine.session.recorder._LOOK_EVERY_S", 0)

    def open_session(path):
        ui = launch(LaptopEngine, path)
        ui.until(lambda: ui.window.session_bar.state.setups)
        return ui

    return open_session


@pytest.mark.slow
def test_the_measurements_are_shown_first_and_edits_go_to_the_chosen_setup(opened, tmp_path):
    path = shutil.copyfile(ROOT / "tests/data/format-2.ckw", tmp_path / "s.ckw")
    ui = opened(path)
    box, badge = ui.window.session_bar.box, ui.window.status.device
    assert box.isVisible() and [box.itemText(at).split(", ")[1] for at in range(2)] == ["measured", "estimated"]
    assert badge.text().startswith("Recorded on MI355X") and ui.kernels() == ["34", "30", "76"]
    ui.pick(box, box.itemText(1))
    ui.until(lambda: badge.text().startswith("Emulator of MI300X") and ui.column("note")[:1] == ["left out"])
    assert box.value == 2 and path.read_bytes() == (ROOT / "tests/data/format-2.ckw").read_bytes()
    second = ui.window.shapes.model.problems[1]
    ui.window.editor.leave_out([line(second)], True)
    ui.until_idle()
    ui.pick(box, box.itemText(0))
    ui.until(lambda: ui.kernels() == ["34", "30", "76"])
    ui.window.editor.leave_out([line(second)], False)
    ui.until_idle()
    ui.window.close()
    assert [read_board(path, number).row(second).left_out for number in (1, 2)] == [False, True]


def test_an_override_works_or_leaves_the_row_and_the_undo_stack_as_they_were(opened, tmp_path):
    write_session(tmp_path / "s.ckw", [problem(1), problem(2)], 3)
    ui = opened(tmp_path / "s.ckw")
    ui.choose(0, "instance", "2")
    ui.until_idle()
    assert ui.kernels() == ["2", "0"] and ui.window.status.message.text().startswith("Done")
    ui.window.editor.choose([line(problem(1))], candidate(1, split_k=1))
    ui.until_idle()
    assert ui.kernels() == ["2", "0"] and ui.window.status.message.text().startswith("Not done")
    assert ui.window.results.banner.text().endswith("which this machine does not have.")
    assert (ui.window.editor.stack.count(), ui.window.menus.undo.text()) == (1, "&Undo choose instance 2 for 1 row")
    ui.key(Qt.Key.Key_Z, CONTROL)
    ui.until_idle()
    assert ui.kernels() == ["0", "0"] and ui.column("note") == ["", ""]


def test_a_session_is_watched_while_it_is_written_and_edited_afterwards(opened, tmp_path):
    write_session(tmp_path / "s.ckw", [problem(1)], 3)
    with closing(Session(tmp_path / "s.ckw")) as writer:
        ui = opened(tmp_path / "s.ckw")
        note = ui.window.session_bar.note
        assert note.isVisible() and note.text().startswith("Read-only") and not ui.window.sweep_button.isEnabled()
        add_problem(writer, problem(2), 3)
        writer.commit()
        ui.until(lambda: ui.column("M") == ["1", "2"] and ui.kernels() == ["0", "0"])
        ui.choose(0, "instance", "2")
        ui.until_idle()
        assert "read-only" in ui.window.results.banner.text() and not ui.window.menus.undo.isEnabled()
        add_problem(writer, problem(3), 3)
        writer.commit()
    ui.until(lambda: "can be edited" in note.text())
    ui.choose(2, "instance", "2")
    ui.until_idle()
    assert ui.kernels() == ["0", "0", "2"]


def test_a_refused_undo_or_redo_leaves_the_stack_in_step_with_the_rows(ui):
    def refuse(command):
        if isinstance(command, commands.Edit):
            ui.engine.emit(events.Refused((command.edits,), "No."))
            ui.engine.emit(events.Finished(stopped=False))

    ui.play_sweep({problem(1): [5, 6, 7]})
    stack = ui.window.editor.stack
    stack.clear()
    for name in "12":
        ui.choose(0, "instance", name)
        ui.settle()
    ui.engine.post = refuse
    stack.undo()
    ui.settle()
    assert (ui.kernels(), stack.index(), stack.count()) == (["2"], 2, 2)
    del ui.engine.post
    stack.undo()
    ui.settle()
    ui.engine.post = refuse
    stack.redo()
    ui.settle()
    del ui.engine.post
    assert (ui.kernels(), stack.index(), stack.count()) == (["1"], 1, 1)
