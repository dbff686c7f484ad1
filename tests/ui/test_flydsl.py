"""The window shows FlyDSL's candidates beside CK's, and tells them apart."""

import pytest

from engine.core.model import Problem
from engine.scheduler.engine import Engine
from tests.support.kernels import MI355X
from tests.support.moe_layers import stages
from tests.support.plot_driver import drawn, open_tab
from tests.support.sweeps import MI300X


@pytest.mark.slow
def test_a_flydsl_candidate_in_the_plot_table_chooser_and_inspector(launch, toy_tree):
    ui = launch(Engine, op="a8w8-bpreshuffle", device="emulator", target=MI300X, aiter=toy_tree.root, instances=("f0",))
    ui.window.shapes.replace([Problem.of("fp8", M=16, N=64, K=256)])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    assert ui.kernels() == ["f0"]
    assert "16×16×32 f0" in dict(drawn(ui).x.ticks).values()
    assert any("16×16×32 FlyDSL" in level.label for level in drawn(ui).levels)
    inspector = ui.window.inspector
    open_tab(ui, "Kernel", inspector)
    ui.until(lambda: "VGPRs" in inspector.kernel.toPlainText())
    assert "It is a FlyDSL kernel" in inspector.kernel.toPlainText()
    open_tab(ui, "ISA", inspector)
    ui.until(lambda: "s_endpgm" in inspector.isa.view.toPlainText())
    offers = ui.offers(0, "instance")
    assert "FlyDSL" in offers["f1"].text(1) and "FlyDSL" not in offers["10"].text(1)
    offers["f1"].treeWidget().close()

    dialog = ui.open_dialog("instance_filter")
    ui.until(lambda: bool(dialog.ticks))
    (ticks,) = (each for each in dialog.ticks.values() if "flydsl" in each)
    for others in (ticks[name] for name in ticks if name != "flydsl"):
        ui.qtbot.waitUntil(others.isVisible)
        ui.click(others)
    assert dialog.text.text() == "flydsl" and dialog.banner.text().startswith("8 of ")


@pytest.mark.slow
def test_a_moe_layer_that_only_flydsl_serves(launch, today):
    options = {"device": "emulator", "target": MI355X, "aiter": today.root, "ck": today.ck, "top": 1}
    ui = launch(Engine, op="moe-2stage", dtype="fp8+fp4-swiglu", **options)
    first, second = stages("fp8+fp4-swiglu", 64, 2048, 256, 32, 4)
    ui.window.shapes.replace([first, second])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    board = ui.model.board
    rows = [board.row(first), board.row(second)]
    assert [(row.candidate.instance.backend, row.blocker) for row in rows] == [("flydsl", "")] * 2
    assert ui.column("instance")[0].endswith(" · FlyDSL")
    ui.click_cell(0, "instance")
    ui.until(lambda: ui.column("stage") == ["", "1", "2"])
    offers = ui.offers(1, "instance")
    assert len(offers) > 100 and all("FlyDSL" in each.text(1) for name, each in offers.items() if name[1:].isdigit())
    next(iter(offers.values())).treeWidget().close()
    ui.table.go_to(first)
    open_tab(ui, "Kernel", ui.window.inspector)
    ui.until(lambda: "VGPRs" in ui.window.inspector.kernel.toPlainText())
    assert "It is a FlyDSL kernel" in ui.window.inspector.kernel.toPlainText()
