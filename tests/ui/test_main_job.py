"""The main job, clicked through with the real engine, compiler and emulator."""

import csv
import shutil
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from engine.core.paths import ROOT
from engine.ops import NAMES, load_op
from engine.scheduler.engine import Engine
from engine.tables.format import JsonFormat
from tests.support import simulated
from tests.support.window_driver import COMPILING_MS, CONTROL, SHIFT
from workbench.ui import sessions
from workbench.ui.support.line_table import TOOLTIP


def test_sweep_edit_export_and_reopen(launch, tmp_path):
    # Split-K rounds each part to bf16, which brings errRatio close to the usual limit.
    ui = launch(Engine, device="emulator", instances=(78, 34), err_ratio=0.2)
    window = ui.window
    (tmp_path / "shapes.csv").write_text("M,N,K\n1,128,4096\n16,128,4096\n")
    window.menus.open.trigger()
    ui.pick_file(tmp_path / "shapes.csv")
    ui.type_shape("16 256 4096")
    ui.click(window.selectors.bias)
    ui.until(lambda: "6 candidates to run" in window.status.cost_preview.text(), COMPILING_MS)
    ui.click(window.sweep_button)
    ui.until_idle()
    assert window.results.summary.text() == "3 ready", window.banner.text()
    assert ui.column("source") == ["estimated"] * 3
    assert {ui.points()[name].view.kind for name in ("78", "34")} == {"verified"}

    best = ui.kernels()
    other = "34" if best[0] == "78" else "78"
    ui.choose(0, "instance", other)
    ui.until_idle()
    for action, expected in ((window.menus.undo, best[0]), (window.menus.redo, other)):
        action.trigger()
        ui.until_idle()
        assert ui.kernels()[0] == expected
    ui.choose(1, "splitK", "1")
    ui.until_idle()
    ui.click_cell(2, "")
    ui.until(lambda: ui.column("note")[2] == "left out")
    assert [note.partition(",")[0] for note in ui.column("note")[:2]] == ["chosen by hand"] * 2
    notes = ui.column("note")

    table = tmp_path / "tuned.csv"
    ui.click(window.results.allow_estimates)
    assert f"Wrote 2 rows to {table}" in ui.press(ui.export(table))
    rows = [
        (row["M"], row["kernelId"], row["splitK"], row["us"]) for row in csv.DictReader(table.read_text().splitlines())
    ]
    assert rows == [("1", other, "0", ""), ("16", best[1], "1", "")]

    window.close()
    ui = launch(Engine, file=window.sessions.path)
    ui.until(lambda: ui.column("note") == notes)
    assert ui.kernels() == [other, *best[1:]] and not ui.window.selectors.bias.isChecked()
    ui.choose(0, "instance", "Best")
    ui.until_idle()
    assert ui.kernels() == best


def test_a_session_measured_on_an_h100_sums_up_its_gains(launch, tmp_path):
    ui = launch(Engine, file=Path(shutil.copy(ROOT / "tests/data/format-1.ckw", tmp_path)))
    ui.until(lambda: set(ui.column("source")) == {"measured"})
    assert "H100" in ui.window.status.device.text()
    ui.until(lambda: ui.window.results.total.text() == "1.11× vs vendor, mean of 19 rows · 8 kernels")
    refused = ui.model.index(0, ui.model.column("vs vendor"))
    assert refused.data() == "n/a" and "greater than 16" in refused.data(TOOLTIP)


def test_the_example_session_opens_and_exports(launch, tmp_path):
    shipped = sessions.EXAMPLE.read_bytes()
    ui = launch(Engine)
    ui.window.menus.open_example.trigger()
    ui.until(lambda: set(ui.column("source")) == {"measured"})
    ui.click_cell(0, "")
    ui.until(lambda: ui.column("note")[0] == "left out")
    (tmp_path / "configs").mkdir()
    ui.press(ui.export(tmp_path / "configs"))
    assert list((tmp_path / "configs").glob("*.json")), ui.window.results.banner.text()
    assert sessions.EXAMPLE.read_bytes() == shipped


@pytest.mark.matrix
@pytest.mark.parametrize("op", NAMES)
def test_every_op_is_swept_locked_and_exported(launch, tmp_path, op):
    ui = launch(Engine, op=op, device="emulator", top=1)
    window = ui.window
    window.shapes.replace(load_op(op).table.parts(window.shapes.model.problems[0]))
    ui.click(window.sweep_button)
    ui.until_idle()
    assert set(ui.model.states()) == {"ready"}, (window.banner.text(), ui.column("note"))
    kernels = ui.kernels()
    ui.click_cell(0, "lock")
    ui.until_idle()
    assert ui.kernels() == kernels and ui.column("note")[0].startswith("chosen by hand")
    ui.click(window.results.allow_estimates)
    if isinstance(load_op(op).table, JsonFormat):
        (tmp_path / "configs").mkdir()
        assert "Wrote" in ui.press(ui.export(tmp_path / "configs"))
        assert len(list((tmp_path / "configs").glob("*.json"))) == 1
        return
    dialog = ui.export(tmp_path / "tuned.csv")
    if op == "bf16":  # test_bf16.py exports it for an AITER that takes it
        assert "has no back end triton" in ui.page(dialog, "Rows")[0][-1]
        return
    assert "Wrote" in ui.press(dialog)
    assert len((tmp_path / "tuned.csv").read_text().splitlines()) == 2


@pytest.mark.slow
def test_rows_are_measured_again_on_a_simulated_gpu(launch, tmp_path, monkeypatch):
    for name, value in simulated.environment(tmp_path, ["MI300X"]).items():
        monkeypatch.setenv(name, value)
    ui = launch(Engine, instances=(1, 2, 3))
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    assert ui.column("source") == ["measured"] * 8, ui.window.banner.text()
    board, problems = ui.model.board, ui.model.problems
    before = [board.row(each).result for each in problems]
    ui.click_cell(0, "M")
    ui.click_cell(1, "M", SHIFT)
    ui.key(Qt.Key.Key_R, CONTROL)
    ui.until_idle()
    renewed = [board.results(old.problem)[old.candidate] is not old for old in before]
    assert renewed == [True] * 2 + [False] * 6
