"""The main job, clicked through with the real engine, compiler and emulator."""

import csv

from engine.engine import Engine
from workbench.ui import sessions


def test_sweep_edit_export_and_reopen(launch, tmp_path):
    # Split-K rounds each part to bf16, which brings errRatio close to the usual limit.
    ui = launch(Engine, device="emulator", instances=(78, 34), err_ratio=0.2)
    window = ui.window
    window.menus.clear.trigger()
    for line in ("1 128 4096", "16 128 4096", "16 256 4096"):
        ui.type_shape(line)
    ui.click(window.selectors.bias)
    ui.click(window.sweep_button)
    ui.until_idle()
    assert window.results.summary.text() == "3 ready", window.banner.text()
    assert ui.column("source") == ["estimated"] * 3
    assert {ui.points()[name].standing.kind for name in ("78", "34")} == {"verified"}

    def kernel_ids():
        return [cell.split()[0] for cell in ui.column("instance")]

    best = kernel_ids()
    other = "34" if best[0] == "78" else "78"
    ui.choose(0, "instance", other)
    ui.until_idle()
    ui.choose(1, "splitK", "1")
    ui.until_idle()
    ui.click_cell(2, "")
    ui.until(lambda: ui.column("note")[2] == "left out")
    assert ui.column("note")[:2] == ["chosen by hand"] * 2

    table = tmp_path / "tuned.csv"
    ui.click(window.results.allow_estimates)
    assert f"Wrote 2 rows to {table}" in ui.press(ui.export(table))
    rows = [
        (row["M"], row["kernelId"], row["splitK"], row["us"]) for row in csv.DictReader(table.read_text().splitlines())
    ]
    assert rows == [("1", other, "0", ""), ("16", best[1], "1", "")]

    window.close()
    ui = launch(Engine, file=window.sessions.path)
    ui.until(lambda: ui.column("note") == ["chosen by hand", "chosen by hand", "left out"])
    assert kernel_ids() == [other, *best[1:]] and not ui.window.selectors.bias.isChecked()
    ui.choose(0, "instance", "Best")
    ui.until_idle()
    assert kernel_ids() == best


def test_the_example_session_opens_and_exports(launch, tmp_path):
    shipped = sessions.EXAMPLE.read_bytes()
    ui = launch(Engine)
    ui.window.menus.open_example.trigger()
    ui.until(lambda: set(ui.column("source")) == {"measured"})
    assert "H100" in ui.window.status.device.text()
    ui.click_cell(0, "")
    ui.until(lambda: ui.column("note")[0] == "left out")
    (tmp_path / "configs").mkdir()
    ui.press(ui.export(tmp_path / "configs"))
    assert list((tmp_path / "configs").glob("*.json")), ui.window.results.banner.text()
    assert sessions.EXAMPLE.read_bytes() == shipped
