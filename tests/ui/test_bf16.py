"""bf16 in the window, where what AITER runs is a library and an export is a table with a folder."""

import pytest

from engine.core.events import Planned, Recorded
from engine.scheduler.engine import Engine
from tests.support import simulated
from tests.support.bf16_sweeps import gemm, swept, times, with_triton_rows
from tests.support.plot_driver import open_tab
from tests.support.table_boards import rows_of


def test_the_row_says_where_torch_wins_and_every_plot_bears_it(launch, tree):
    problems = [gemm(32), gemm(64), gemm(64, "bf16-bias")]
    board, ui = swept(tree, problems, times(torch=lambda m: 5.0 if m <= 32 else 20.0)), launch(op="bf16")
    ui.find_gpu(board.setup.target)
    ui.window.shapes.replace(problems)
    results = tuple(result for each in problems for result in board.results(each).values())
    ui.emit(board.started, Planned(tuple(board.plans.values())), Recorded(results))
    assert ui.column("note") == ["torch wins, at 5.00 µs", "", ""]
    assert ui.column("vs AITER") == ["1.00×", "2.00×", "2.00×"] and ui.column("vs vendor")[0] == "0.50×"
    tabs, inspector = ui.window.plot.tabs, ui.window.inspector
    for line in range(3):
        ui.click_cell(line, "M")
        for at in filter(tabs.isTabVisible, range(tabs.count())):
            inspector.tabs.setCurrentIndex(at % inspector.tabs.count())
            chart = open_tab(ui, tabs.tabText(at))
            assert (chart.points or chart.empty_text) and not ui.window.grab().isNull()
    assert "2.00× faster than what" in inspector.summary.toPlainText()


@pytest.mark.slow
def test_a_measured_row_is_exported_with_its_config(launch, tree, tmp_path, monkeypatch):
    for name, value in simulated.environment(tmp_path, ["MI300X"]).items():
        monkeypatch.setenv(name, value)
    ui = launch(Engine, op="bf16", aiter=with_triton_rows(tree, tmp_path / "aiter").root, instances=(1, 2))
    ui.window.shapes.replace([gemm(64, "bf16-bias")])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    dialog = ui.export(tmp_path / "tuned.csv")
    assert "Wrote 1 row" in ui.press(dialog) and "tuned-triton/*.json into AITER's" in ui.page(dialog, "Next steps")
    assert [(row["libtype"], row["bias"]) for row in rows_of(tmp_path / "tuned.csv")] == [("triton", "True")]
    assert len(list((tmp_path / "tuned-triton").glob("*.json"))) == 1


@pytest.mark.slow
def test_a_flydsl_kernel_wins_a_wide_search_and_is_exported(launch, today, tmp_path, monkeypatch):
    optimum = {"tile_m": 32, "tile_k": 128, "stages": 5, "split_k": 2, "block_n_warps": 4}
    for name, value in simulated.environment(tmp_path, ["MI355X"], optimum=optimum).items():
        monkeypatch.setenv(name, value)
    ui = launch(Engine, op="bf16", aiter=today.root)
    ui.until(lambda: ui.window.selectors.options().space == "wide", 60_000)  # once the GPU is found
    ui.window.shapes.replace([gemm(64, "bf16", 1024, 4096), gemm(40, "bf16-bias", 1920, 2560)])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    assert all("FlyDSL" in each for each in ui.column("instance"))
    ui.click_cell(0, "M")
    tabs = ui.window.plot.tabs
    for at in filter(tabs.isTabVisible, range(tabs.count())):
        ui.window.inspector.tabs.setCurrentIndex(at % ui.window.inspector.tabs.count())
        chart = open_tab(ui, tabs.tabText(at))
        assert chart.points or chart.empty_text
    assert "Wrote 2 rows" in ui.press(ui.export(tmp_path / "tuned.csv"))
    assert [row["libtype"] for row in rows_of(tmp_path / "tuned.csv")] == ["flydsl"] * 2
