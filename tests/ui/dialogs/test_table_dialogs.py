"""The export and the Tables menu. Measurements come from a made-up file of AITER's tuner, so nothing is compiled."""

import json
import subprocess
import sys

import pytest
from PySide6.QtWidgets import QApplication, QPushButton

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree
from engine.core import events
from engine.core.commands import Export, ExportOptions, Sweep, UseSession
from engine.core.model import Problem
from engine.core.paths import ROOT
from engine.export import writers
from engine.export.report import TableChanged
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.ops.a8w8.instances import read_instances
from tests.support import stand_in_aiter
from tests.support.swept_workload import QuietEngine
from tests.support.table_boards import board_of, gemm, rows_of
from tests.support.table_files import later_tree, row, table
from tests.support.triton_trees import swept_with
from tests.support.window_driver import GPU, problem, records

OLD_HEADER = "M,N,K,kernelId,splitK,us,kernelName"


@pytest.fixture(scope="module")
def line(tree):
    instances = read_instances(tree)
    return lambda m, kernel, us=50.0, named=None, **cells: row(
        m, kernel, us, name=instances[named or kernel].name, **cells
    )


@pytest.fixture
def measured(launch, line, tmp_path):
    """A window on the tuner's measurements, in which kernel 34 beats 30, and the default, at M = 1, 2 and 3."""
    profile = table(
        tmp_path / "all.csv", *(line(m, *each) for m in (1, 2, 3) for each in ((30, 20.0), (34, 10.0), (76, 30.0)))
    )
    ui = launch(QuietEngine, file=profile)
    ui.until(lambda: ui.column("µs") == ["10.00"] * 3 and ui.window.results.export_button.isEnabled())
    return ui


def kernels(path):
    return [(int(each["M"]), int(each["kernelId"])) for each in rows_of(path)]


def aiter_at(folder, *shipped):
    later_tree(AiterTree(kit.AITER.path, "kit"), folder)
    table(folder / "aiter/configs/a8w8_tuned_gemm.csv", *shipped)
    return folder


def test_an_export_is_shown_first_and_ends_with_the_backup_and_the_steps(measured, line, tmp_path):
    ui, path = measured, table(tmp_path / "t.csv", line(1, 30), line(2, 34), line(9, 30, error=0.3))
    before = path.read_bytes()
    dialog = ui.export(path)
    assert [cells[1:4] for cells in ui.page(dialog, "Rows")] == [
        ["replaced", "kernel 30, 50.00 µs (now 20.00)", "kernel 34, 10.00 µs"],
        ["added", "", "kernel 34, 10.00 µs"],
        ["kept", "", ""],
    ]
    assert [cells[:2] for cells in ui.page(dialog, "Findings")] == [["4", "err-ratio"]]
    ui.click(dialog.close_button)
    assert path.read_bytes() == before and ui.window.selectors.options().table is None
    assert f"is in {path}.bak" in ui.press(ui.export(path))
    assert kernels(path) == [(1, 34), (2, 34), (9, 30), (3, 34)]
    assert (tmp_path / "t.csv.bak").read_bytes() == before
    merge, copy = dialog.pages.currentWidget().findChildren(QPushButton)
    assert "--" not in "".join(task.text for task in dialog.pages.currentWidget().tasks)
    ui.click(copy)
    deployed = tmp_path / "t-deployed.csv"
    assert QApplication.clipboard().text() == f"export AITER_CONFIG_GEMM_A8W8={deployed}"
    assert ui.press(dialog, merge) and "Choose the AITER folder" in dialog.merge.banner.text()
    dialog.merge.aiter.edit.setText(str(aiter_at(tmp_path / "aiter", line(77, 23, 5.0))))
    assert "Nothing has been written yet" in ui.press(dialog.merge)
    ui.press(dialog.merge)
    assert {(1, 34), (2, 34), (3, 34), (77, 23)} <= {*kernels(deployed)}


def test_a_row_that_may_be_slower_is_written_only_on_request(measured, line, tmp_path):
    path = table(tmp_path / "t.csv", line(1, 23, 5.0))
    dialog = measured.export(path)
    assert "on record at 5.00 µs against 10.00" in measured.page(dialog, "Rows")[-1][-1]
    assert "1 replaced" in measured.press(dialog, dialog.force)
    measured.press(dialog)
    assert kernels(path)[0] == (1, 34)


def test_a_row_that_appears_after_the_preview_is_not_replaced_unseen(measured, line, tmp_path):
    dialog = measured.export(tmp_path / "t.csv")
    path = table(tmp_path / "t.csv", line(1, 30))
    assert "changed since the preview" in measured.press(dialog)
    assert "1 replaced" in measured.press(dialog) and kernels(path) == [(1, 30)]
    measured.press(dialog)
    assert kernels(path)[0] == (1, 34)


def test_a_row_that_was_shown_as_kept_is_not_replaced_for_a_later_result(tree, line, tmp_path):
    path = table(tmp_path / "t.csv", line(1, 30))
    earlier, later = (board_of({gemm(1): {kernel: 9.0}}, read_instances(tree)) for kernel in (30, 34))
    plan = writers.export(earlier, [gemm(1)], path, False, ExportOptions(preview=True))
    with pytest.raises(TableChanged):
        writers.export(later, [gemm(1)], path, False, ExportOptions(shown=plan))


def test_the_exported_table_takes_part_in_later_sweeps(ui, tmp_path):
    path, shape = tmp_path / "t.csv", problem(64)
    ui.play_sweep({shape: [5]})
    ui.click(ui.window.results.allow_estimates)
    dialog = ui.export(path)
    plan = events.Exported((path,), (shape,), (), (), (), (events.Change(shape, "", "kernel 0", "M from 33 to 63"),))
    ui.emit(events.Previewed(plan))
    assert ui.page(dialog, "Rows")[0][-1] == "captures M from 33 to 63"
    ui.click(dialog.main_button)
    assert ui.engine.got(Export)[-1].export_options == ExportOptions(shown=plan)
    ui.emit(plan)
    ui.click(dialog.close_button)
    ui.play_sweep({shape: [5]})
    assert "t.csv" in ui.window.results.summary.text()
    ui.window.menus.forget_table.trigger()
    ui.play_sweep({shape: [5]})
    assert [sweep.options.table for sweep in ui.engine.got(Sweep)] == [None, path, None]


def test_check_repairs_and_says_what_would_run(ui, line, tmp_path):
    path = table(tmp_path / "t.csv", line(64, 30, named=34), line(2, 30, error=0.3))
    ui.window.shapes.replace([gemm(40)])
    dialog = ui.open_dialog("check")
    assert dialog.focusWidget() is dialog.table.edit and "Fill in" in ui.press(dialog)
    ui.qtbot.keyClicks(dialog.table.edit, f"{path}\r")
    ui.until(dialog.pages.isVisible)
    assert [cells[:2] for cells in ui.page(dialog, "Findings")] == [["2", "stale-id"], ["3", "err-ratio"]]
    assert len(ui.page(dialog, "stale-id")) == 1
    ((_, kernel, why),) = ui.page(dialog, "What AITER")
    assert kernel == "kernel 30" and "padded to M = 64" in why
    assert f"{path}.bak" in ui.press(dialog, dialog.repair)
    assert ui.page(dialog, "What AITER")[0][1] == "kernel 34" and not dialog.repair.isVisible()
    assert kernels(path) == [(64, 34), (2, 30)]


def test_check_takes_triton_configs_and_asks_what_their_name_does_not_tell(ui, tmp_path):
    config = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 48, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
    (path := tmp_path / "mine.json").write_text(json.dumps({"any": config}))
    dialog = ui.open_dialog("check")
    assert not dialog.sample.isVisible()
    dialog.table.set_path(path)
    assert dialog.sample.isVisible() and "select that op" in ui.press(dialog)
    ui.select(ui.window.selectors.op_box, "a8w8-triton")
    assert ui.press(dialog).startswith("Choose the GPU")
    dialog.gpu.setCurrentIndex(1)
    assert "1 of 1 config tried on the emulator" in ui.press(dialog)
    assert [cells[:3] for cells in ui.page(dialog, "Findings")] == [["mine.json", "1", "compile-error"]]


def test_merge_asks_and_never_guesses(ui, line, tmp_path):
    new, old = (
        table(tmp_path / "new.csv", line(1, 30)),
        table(tmp_path / "old.csv", "2,1280,8192,34,0,9,", header=OLD_HEADER),
    )
    output = tmp_path / "out.csv"
    dialog = ui.open_dialog("merge", output=output)
    dialog.tables.setPlainText(f"{new}\n{old}")
    assert ui.press(dialog).startswith("Choose the GPU")
    ui.select(dialog.gpu, str(GPU.target))
    assert ui.press(dialog).startswith("Choose the dtype")
    ui.select(dialog.dtype, "int8")
    assert "2 rows: 1 added" in ui.press(dialog)
    ui.select(dialog.dtype, "fp8")  # which takes back the offer to write
    ui.press(dialog)
    assert not output.exists()
    ui.press(dialog)
    assert [each["q_dtype_w"] for each in rows_of(output)] == ["torch.int8", "torch.float8_e4m3fnuz"]


def test_folders_of_triton_configs_are_merged_and_compared(ui, tree, tmp_path):
    op = load_op("a8w8-blockscale-triton")
    for name, m in (("a", 64), ("b", 128)):
        problems = [Problem.of("fp8", M=m, N=64, K=512)]
        export_config(swept_with(op, tree, GPU.target, problems), problems, tmp_path / name, False)
    dialog = ui.open_dialog("merge", output=tmp_path / "both")
    dialog.tables.setPlainText(f"{tmp_path / 'a'}\n{tmp_path / 'b'}")
    assert "2 added" in ui.press(dialog)
    ui.press(dialog)
    dialog.close()
    assert "1 undecided" in ui.press(ui.open_dialog("compare", a=tmp_path / "a", b=tmp_path / "both"))


def test_a_deployed_table_is_remade_over_the_shipped_ones(ui, line, tmp_path):
    output = table(tmp_path / "deployed.csv", line(7, 30))
    dialog = ui.open_dialog("merge", output=output)
    dialog.tables.setPlainText(str(table(tmp_path / "mine.csv", line(1, 34))))
    ui.click(dialog.over_shipped)
    dialog.aiter.edit.setText(str(aiter_at(tmp_path / "tree", line(1, 30, 5.0), line(2, 30))))
    assert "0 replaced, 1 passed over" in ui.press(dialog)
    ui.click(dialog.force)
    assert "only in its backup" in ui.press(dialog)
    assert "deployed.csv.bak" in ui.press(dialog)
    assert kernels(output) == [(1, 34), (2, 30)]


def test_compare_a_table_with_the_window(measured, line, tmp_path):
    dialog = measured.open_dialog(
        "compare", a=table(tmp_path / "t.csv", line(1, 30), line(2, 30, 5.0), line(3, 30, 10.1))
    )
    assert "1 faster, 1 slower, 1 undecided" in measured.press(dialog)
    assert measured.page(dialog, "Shapes")[0][-7:-1] == ["30", "34", "5.00", "10.00", "0.50×", "slower"]
    dialog.a.edit.setText(str(measured.window.sessions.path))
    assert "3 undecided" in measured.press(dialog)
    measured.click(dialog.close_button)
    measured.click_cell(0, "")
    measured.until(lambda: measured.column("note")[0] == "left out")


def test_an_estimate_decides_no_comparison(ui, line, tmp_path):
    ui.play_sweep({gemm(1): [5]})
    dialog = ui.open_dialog("compare", a=table(tmp_path / "t.csv", line(1, 30)))
    ui.press(dialog)
    assert ui.page(dialog, "Shapes")[0][-4:] == ["", "", "undecided", "B is only an estimate"]


def test_retuning_sweeps_the_tables_rows_anew_and_offers_the_export(launch, line, tmp_path):
    ui, path = launch(), table(tmp_path / "t.csv", line(1, 30), line(2, 30, cu_num=80))
    ui.find_gpu(GPU.target)
    ui.play_sweep({problem(5): [5]}, GPU)
    ui.press(ui.open_dialog("retune", table=path))
    sweep = ui.engine.got(Sweep)[-1]
    assert (sweep.problems, sweep.options.table) == ((gemm(1),), path)
    assert len({command.path for command in ui.engine.got(UseSession)}) == 2
    assert ui.shapes() == [str(problem(5)), str(gemm(1))]
    ui.emit(*records({gemm(1): [5]}, GPU), events.Finished(stopped=False))
    assert ui.engine.got(Export) == [
        Export(path, False, (gemm(1),), ExportOptions(preview=True, refresh=True, min_gain_pct=3), "a8w8")
    ]


def test_a_contribution(measured, line, tmp_path):
    ui, checkout = measured, aiter_at(tmp_path / "tree", line(1, 30))
    dialog = ui.open_dialog("contribute", folder=checkout)
    ui.qtbot.keyClicks(dialog.name, "llama")
    ui.press(dialog)
    export = ui.window.dialogs["export"]
    ui.until(lambda: "2 to be added" in export.banner.text())
    ui.press(export)
    ui.until(lambda: not dialog.working)
    folder = checkout / "aiter/configs/model_configs"
    assert kernels(folder / "a8w8_tuned_gemm_llama.csv") == [(2, 34), (3, 34)]
    assert [each["M"] for each in rows_of(folder / "a8w8_untuned_gemm_llama.csv")] == ["2", "3"]
    assert "| 2 | 1280 | 8192 | int8 |" in ui.page(dialog, "For the pull request")


def test_validation_in_a_stand_in_for_aiter_can_be_stopped_and_tells_of_a_slower_row(ui, tree, tmp_path, cpu_card):
    made = stand_in_aiter
    checkout = made.make(tree, tmp_path / "tree")
    before, after = (table(tmp_path / f"{id_}.csv", made.row(1, id_), header=made.HEADER) for id_ in (20, 68))
    dialog = ui.open_dialog("validate", before=before, after=after, aiter=checkout)
    ui.select(dialog.shapes, "the table's rows for this GPU")
    ui.click(dialog.main_button, settle=False)
    assert "stopped" in ui.press(dialog, dialog.stop_button)
    assert f"To go back, copy {before}" in ui.press(dialog)
    assert ui.page(dialog, "Shapes")[0][-5:-1] == ["30.00", "78.00", "0.38×", "slower"]


def test_measurements_that_name_no_gpu_are_not_given_one(launch, tmp_path):
    profile = table(tmp_path / "all.csv", "1,1280,8192,30,0,20,", "1,1280,8192,34,0,10,", header=OLD_HEADER)
    ui = launch(QuietEngine, file=profile)
    dialog = ui.window.dialogs["import_profile"]
    ui.until(lambda: dialog.isVisible() and "Choose the GPU" in dialog.banner.text())
    ui.select(dialog.gpu, "MI355X · gfx950")
    ui.press(dialog)
    ui.until(lambda: ui.column("source") == ["measured"])
    assert ui.window.status.device.text().startswith("Recorded on MI355X")


def test_the_inspector_says_what_aiter_runs_today(launch, line, tmp_path):
    ui = launch(aiter=aiter_at(tmp_path / "tree", line(64, 30)))
    ui.find_gpu(None)
    ui.window.shapes.replace([gemm(40)])
    ui.until(lambda: "tree runs kernel 30: padded to M = 64" in ui.window.inspector.summary.toPlainText())
    ui.select(ui.window.selectors.gpu_box, "MI355X · gfx950")
    ui.until(lambda: "default heuristic" in ui.window.inspector.summary.toPlainText())


def test_the_inspector_says_what_aiter_runs_today_for_other_ops(launch, tree):
    ui = launch(op="a8w8-blockscale")
    ui.find_gpu(None)
    op, target = ui.window.selectors.op, ui.window.selectors.options().target
    shipped = next(each for each in op.shipped(tree, target).rows if each.choice.backend == "ck")
    ui.window.shapes.replace([shipped.problem])
    ui.settle()
    assert f"{tree.label} runs kernel" in (said := ui.window.inspector.summary.toPlainText())
    assert f"the exact row on line {shipped.line} " in said


def test_the_dialogs_load_late_and_without_torch():
    script = """
import importlib, pkgutil, sys, workbench.ui.window
assert "workbench.ui.dialogs.base" not in sys.modules
for module in pkgutil.iter_modules(["workbench/ui/dialogs"], "workbench.ui.dialogs."):
    importlib.import_module(module.name)
assert "engine.workflows.validate" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
