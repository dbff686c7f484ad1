import json
import threading
import time
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from engine.core.commands import Sweep
from engine.ops import NAMES, load_op
from engine.shapes.read import read_shapes
from tests.support.window_driver import CONTROL, miss
from workbench.ui.shapes import shape_list

LLAMA_70B = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
LLAMA_70B |= {"model_type": "llama"}


def test_the_first_click_sweeps_the_examples(ui):
    op = load_op("a8w8")
    ui.click(ui.window.sweep_button)
    (sweep,) = ui.engine.got(Sweep)
    assert sweep.problems == read_shapes([op.example_shapes], op, "int8", None).problems
    assert "CK Workbench" in ui.window.windowTitle()


def test_only_shapes_that_name_no_dtype_follow_the_selector(ui):
    ui.window.menus.clear_shapes.trigger()
    assert not ui.window.sweep_button.isEnabled()
    for line in ("1 2 3", "4x5x6 int8", "7 8 9 fp8"):
        ui.type_shape(line)
    assert ui.shapes() == ["1×2×3 int8", "4×5×6 int8", "7×8×9 fp8"]
    ui.select(ui.window.selectors.dtype_box, "fp8")
    assert ui.shapes() == ["1×2×3 fp8", "4×5×6 int8", "7×8×9 fp8"]
    assert ui.column("dtype") == ["fp8", "int8", "fp8"]


def test_a_shape_listed_twice_is_one_row_and_goes_in_one_step(ui):
    ui.window.menus.clear_shapes.trigger()
    for line in ("1 2 3", "1 2 3 int8", "4 5 6"):
        ui.type_shape(line)
    ui.click_cell(0, "M")
    ui.key(Qt.Key.Key_Delete)
    assert ui.shapes() == ["4×5×6 int8"]
    assert ui.column("M") == ["4"]


def test_a_bad_shape_is_explained_in_place_as_plain_text(ui):
    before = ui.shapes()
    ui.type_shape("1 2 <b>3</b>")
    assert "<b>3</b>" in ui.window.shapes.banner.text()
    assert ui.window.results.bar.entry.text() == "1 2 <b>3</b>"
    assert ui.shapes() == before


def test_pasting_adds_to_the_list(ui):
    before = ui.shapes()
    QApplication.clipboard().setText("M\tN\tK\n3\t64\t128\n")
    ui.window.menus.paste.trigger()
    ui.until(lambda: ui.shapes() == [*before, "3×64×128 int8"])


def test_a_dropped_file_replaces_the_list_and_is_read_on_another_thread(ui, tmp_path, monkeypatch):
    threads = set()

    def spy(*args):
        threads.add(threading.current_thread())
        return read_shapes(*args)

    monkeypatch.setattr(shape_list, "read_shapes", spy)
    (tmp_path / "shapes.csv").write_text("M,N,K,colour\n3,64,128,red\n")
    ui.drop(tmp_path / "shapes.csv")
    ui.until(lambda: ui.shapes() == ["3×64×128 int8"])
    assert "colour" in ui.window.shapes.banner.text()
    assert threading.main_thread() not in threads


def test_a_missing_file_at_launch_is_named(launch, tmp_path):
    ui = launch(file=tmp_path / "absent.csv")
    ui.until(lambda: "absent.csv" in ui.window.shapes.banner.text())


def test_another_op_brings_its_own_examples_but_leaves_the_users_shapes(ui):
    ui.select(ui.window.selectors.op_box, "a8w8-triton")
    ui.until(lambda: "2048×1280×8192 int8" in ui.shapes())
    ui.type_shape("5 6 7")
    mine = ui.shapes()
    ui.select(ui.window.selectors.op_box, "a8w8")
    ui.type_shape("8 9 10")
    assert ui.shapes() == [*mine, "8×9×10 int8"]


def test_each_op_opens_with_examples_that_can_be_swept(ui):
    selectors = ui.window.selectors
    for op in map(load_op, NAMES):
        ui.pick(selectors.op_box, op.name)
        examples = read_shapes([op.example_shapes], op, selectors.dtype, None).problems
        assert ui.window.shapes.model.problems == list(examples) == ui.model.problems
        assert ui.column(op.sizes[0]) == [str(each.shape[0]) for each in examples if op.table.parts(each)[0] == each]
        assert ui.window.sweep_button.isEnabled()
        options = selectors.options()
        assert op.runs_on(options.target) and not op.dtype_error(selectors.dtype, options.target)
        assert options.split_k == op.split_k_by_default


def test_a_gpu_that_an_op_lacks_is_greyed_out_with_the_reason(ui):
    ui.pick(ui.window.selectors.op_box, "a4w4-blockscale")
    box = ui.window.selectors.gpu_box
    at = box.findText("MI300X · gfx942 – a4w4-blockscale needs gfx950")
    assert at > 0 and not box.model().item(at).isEnabled() and box.value.gfx == "gfx950"


def test_shapes_that_an_op_cannot_take_come_back_with_their_own(ui):
    ui.window.menus.clear_shapes.trigger()
    ui.paste("1 2 3 int8\n4 5 6 fp8")
    ui.pick(ui.window.selectors.op_box, "a8w8-blockscale")
    assert ui.shapes() == ["4×5×6 fp8"] and "not shown" in ui.window.shapes.banner.text()
    ui.pick(ui.window.selectors.op_box, "a8w8")
    assert ui.shapes() == ["1×2×3 int8", "4×5×6 fp8"]


def test_a_grid_starts_from_the_listed_layers_and_warns_of_gaps(ui):
    ui.window.menus.grid.trigger()
    dialog = ui.window.dialogs["grid"]
    ui.until(lambda: dialog.banner.text().startswith("24 shapes, at M = 1, 16, 32,"))
    dialog.ms.setText("1 16 64")
    assert not dialog.main_button.isEnabled()
    ui.until(lambda: "M = 17 to 32 would miss these rows: add 32" in dialog.banner.text())
    ui.click(dialog.main_button)
    assert ui.shapes() == [f"{m}×{layer} int8" for layer in ("1280×8192", "8192×1024") for m in (1, 16, 64)]
    ui.key(Qt.Key.Key_Z, CONTROL)
    assert len(ui.shapes()) == 8


def test_a_models_config_fills_the_grid(ui, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B))
    ui.window.menus.grid.trigger()
    dialog = ui.window.dialogs["grid"]
    dialog.config.set_path(tmp_path / "config.json")
    dialog.ms.setText("1")
    ui.pick(dialog.tp, "3")
    ui.until(lambda: "3 GPUs cannot share" in dialog.banner.text())
    assert not dialog.main_button.isEnabled()
    ui.pick(dialog.tp, "8")
    ui.until(dialog.replace.isEnabled)
    assert "1280  8192   # qkv_proj" in dialog.layers.toPlainText()
    ui.click(dialog.replace)
    ui.select(ui.window.selectors.dtype_box, "fp8")
    assert ui.shapes() == [f"1×{layer} fp8" for layer in ("1280×8192", "8192×1024", "7168×8192", "8192×3584")]


def test_a_long_list_changes_in_order_and_never_holds_the_window(ui):
    beats = []
    timer = QTimer(ui.window, interval=1)
    timer.timeout.connect(lambda: beats.append(time.thread_time()))
    QApplication.clipboard().setText("".join(f"{m} 64 128\n" for m in range(1, 30_001)))
    timer.start()
    ui.window.menus.paste.trigger()
    ui.qtbot.keyClick(ui.window.selectors.dtype_box, Qt.Key.Key_Down)
    ui.click(ui.window.sweep_button)
    ui.until(lambda: ui.engine.got(Sweep))
    ui.table.sortByColumn(ui.model.column("M"), Qt.SortOrder.DescendingOrder)
    ui.settle()
    (sweep,) = ui.engine.got(Sweep)
    assert len(sweep.problems) == 30_008 and str(sweep.problems[-1]) == str(ui.model.problems[0]) == "30000×64×128 fp8"
    assert max(later - beat for beat, later in pairwise(beats)) < 0.1  # of CPU, which other programs hardly affect


def test_an_odd_line_of_a_log_is_named_and_the_rest_are_listed(ui, tmp_path):
    (tmp_path / "server.log").write_text(miss(2**40, 128, 256) + miss(2, 128, 256))
    ui.window.open([tmp_path / "server.log"])
    ui.settle()
    assert ui.shapes() == ["2×128×256 int8"]
    assert "server.log: line 1 was left out: M is" in ui.window.shapes.banner.text()


def test_sizes_that_every_row_shares_are_folded_away(ui):
    headline = ui.window.results.headline
    ui.pick(ui.window.selectors.op_box, "conv-bwd-weight")
    ui.window.menus.clear_shapes.trigger()
    ui.paste("N,C,K,H,W,Y,X,G\n2,8,8,9,9,3,3,1")
    column = ui.model.column("G")
    assert ui.table.isColumnHidden(column) and "G 1" in headline.toolTip()
    assert not ui.table.isColumnHidden(ui.model.column("X")) and not ui.window.menus.grid.isEnabled()
    ui.paste("N,C,K,H,W,Y,X,G\n2,8,8,9,9,3,3,2")
    assert not ui.table.isColumnHidden(column) and "G 1" not in headline.toolTip()


def test_a_moe_layer_keeps_its_own_kind_and_is_removed_whole(ui):
    ui.pick(ui.window.selectors.op_box, "moe-2stage")
    ui.window.menus.clear_shapes.trigger()
    ui.paste("1 256 128 8 2 fp8-gelu\n2 256 128 8 2")
    own = ui.shapes()[:2]
    ui.qtbot.keyClick(ui.window.selectors.dtype_box, Qt.Key.Key_Down)
    ui.settle()
    ui.click_cell(1, "token")
    ui.key(Qt.Key.Key_Delete)
    assert ui.shapes() == own and "gelu" in own[0]


def test_a_dtype_that_a_gpu_lacks_is_greyed_out_and_comes_back(ui):
    selectors = ui.window.selectors
    ui.pick(selectors.op_box, "wmma")
    ui.pick(selectors.dtype_box, "fp8")
    capable = selectors.gpu_box.currentText()
    ui.pick(selectors.gpu_box, "RX 7900 XTX · gfx1100")
    at = selectors.dtype_box.findText(f"fp8 – {selectors.op.dtype_error('fp8', selectors.gpu_box.value)}")
    assert at > 0 and not selectors.dtype_box.model().item(at).isEnabled() and "fp8" not in ui.column("dtype")
    ui.pick(selectors.gpu_box, capable)
    assert selectors.dtype == "fp8"


def test_rows_are_selected_copied_removed_and_pasted_back(ui):
    table, before = ui.table, ui.shapes()
    ui.key(Qt.Key.Key_1, Qt.KeyboardModifier.AltModifier)
    assert table.hasFocus()
    for key in (Qt.Key.Key_A, Qt.Key.Key_C):
        ui.qtbot.keyClick(table, key, CONTROL)
    ui.until(lambda: QApplication.clipboard().text().startswith("state\tlock\tM\tN\tK\tdtype"))
    ui.qtbot.keyClick(table, Qt.Key.Key_Delete)
    assert ui.shapes() == []
    ui.qtbot.keyClick(table, Qt.Key.Key_V, CONTROL)
    ui.until(lambda: ui.shapes() == before)


def test_a_model_for_another_op_is_told_of(ui, tmp_path):
    blocks = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B | blocks))
    ui.window.menus.grid.trigger()
    ui.window.dialogs["grid"].config.set_path(tmp_path / "config.json")
    ui.until(lambda: "the table of a8w8-blockscale" in ui.window.dialogs["grid"].banner.text())


def test_a_grid_says_when_its_layers_differ_in_their_values(ui):
    ui.pick(ui.window.selectors.op_box, "a8w8-blockscale")
    ui.window.menus.grid.trigger()
    dialog = ui.window.dialogs["grid"]
    dialog.layers.setPlainText("512 512\n8192 512")
    ui.until(lambda: "do not all need the same values" in dialog.banner.text())
    dialog.ms.setText("1 16")
    ui.until(lambda: dialog.banner.text().partition("\n")[0] == "4 shapes, at M = 1, 16")
