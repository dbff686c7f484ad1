"""A workload in the window: one table for all its ops, from its files to its bundle."""

import json
import shutil
import threading
from contextlib import closing

import pytest
from PySide6.QtCore import Qt

from engine.core import events
from engine.core.commands import Tune
from engine.core.paths import ROOT
from engine.scheduler.engine import Engine
from engine.session.store import Session
from engine.workflows import audit
from tests.support import simulated
from tests.support.window_driver import CONTROL, MI355X, PLAIN, miss
from workbench.ui.results.chooser import Chooser

Key = Qt.Key
BLOCKSCALE = "a8w8-blockscale"
MOE = (
    "[aiter] [fused_moe] using 2stage default for (304, 16, 512, 256, 8, 2, 'ActivationType.Silu', 'torch.bfloat16', "
    "'torch.float8_e4m3fnuz', 'torch.float8_e4m3fnuz', 'QuantType.per_Token', True, False)\n"
)
LLAMA = {"model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64}
LLAMA |= {"num_key_value_heads": 8, "num_hidden_layers": 80, "vocab_size": 128256, "torch_dtype": "bfloat16"}


@pytest.fixture
def log(tmp_path, tree):
    """Three ops. The first two shapes are one layer's, and the third has the same sizes as the first."""
    lines = [miss(1, 384, 512), miss(16, 384, 512), miss(1, 384, 512, "a8w8_blockscale"), MOE]
    (tmp_path / "server.log").write_text("".join(lines))
    return tmp_path / "server.log"


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    for name, value in simulated.environment(tmp_path / "gpu", ["MI300X"]).items():
        monkeypatch.setenv(name, value)


def row_of(ui, op, sizes=""):
    lines = enumerate(zip(ui.model.lines, ui.column("sizes"), strict=True))
    return next(at for at, (line, text) in lines if line.op == op and text.startswith(sizes))


def state(ui):
    return [ui.column(title) for title in ("layer", "sizes", "today", "instance", "µs", "gain", "note")]


def test_a_log_becomes_a_bundle_in_three_steps_and_its_session_opens_whole(launch, gpu, log, tmp_path):
    ui = launch(Engine, top=3)
    window, bundle = ui.window, tmp_path / "bundle"
    bundle.mkdir()
    ui.until(lambda: window.selectors.setup_key.device == "gpu")
    ui.drop(log)
    assert window.results.headline.text() == "server.log: 4 of 4 untuned, ≈100% of the time"
    assert window.plot.tabs.tabText(window.plot.tabs.currentIndex()) == "Workload"
    ui.click(window.sweep_button)
    ui.until_idle()
    assert window.results.summary.text() == "4 ready", window.banner.text()
    ui.click(window.results.export_button)
    ui.pick_file(bundle)
    dialog = window.dialogs["bundle"]
    ui.until(lambda: dialog.banner.text().startswith("Wrote"))
    tables = {path.name: len(path.read_text().splitlines()) for path in bundle.rglob("*.csv")}
    assert {"env.sh", "report.html", "session.ckw"} <= {path.name for path in bundle.iterdir()}
    assert {"a8w8_tuned_gemm.csv", "a8w8_blockscale_tuned_gemm.csv"} <= tables.keys(), dialog.banner.text()
    assert ",16,384,512," in next(bundle.rglob("a8w8_tuned_gemm.csv")).read_text()
    dialog.close()

    # Each op's row drives the plot and the inspector, though two have the same sizes.
    window.plot.go_to(1)
    for op in (BLOCKSCALE, "a8w8", "moe-2stage"):
        ui.click_cell(at := row_of(ui, op), "sizes")
        ui.settle()
        own = window.feed.boards[op].row(ui.model.lines[at].problems[0])
        assert window.selectors.op.name == op and str(own.candidate) in ui.points()
        assert f"{own.result.us:.0f}" in window.inspector.summary.toPlainText()
    stages = ui.model.chosen_rows(ui.table.current_line())
    assert float(ui.column("µs")[at]) == pytest.approx(sum(stage.result.us for stage in stages), abs=0.5)

    swept = state(ui)
    at = row_of(ui, BLOCKSCALE)
    other = list(ui.offers(at, "instance"))[2]
    ui.qtbot.keyClick(ui.table.findChild(Chooser), Key.Key_Escape)
    ui.choose(at, "instance", other)
    ui.until_idle()
    assert ui.kernels()[at] == other and sum("by hand" in note for note in ui.column("note")) == 1
    for key, modifier in ((Key.Key_A, CONTROL), (Key.Key_Space, PLAIN)):
        ui.key(key, modifier)
        ui.until_idle()
    assert window.results.summary.text() == "4 left out"
    for _ in range(2):
        ui.key(Key.Key_Z, CONTROL)
        ui.until_idle()
    assert state(ui) == swept
    ui.table.select(ui.model.lines[ui.column("sizes").index("2 shapes")])
    ui.key(Key.Key_L, CONTROL)
    ui.until_idle()
    edited, headline = state(ui), window.results.headline.text()
    assert ui.column("note").count("chosen by hand") == 2

    window.close()
    ui = launch(Engine)
    ui.click(ui.window.results.resume_button)
    ui.until(lambda: ui.window.results.headline.text() == headline and state(ui) == edited)
    assert ui.window.selectors.options().top == 3 and not ui.window.results.resume_button.isVisible()
    ui.click_cell(row_of(ui, BLOCKSCALE), "sizes")
    ui.key(Key.Key_Delete)
    ui.click(ui.window.results.export_button)
    assert ui.file_dialog() is None and "changed since the sweep" in ui.window.results.banner.text()


def test_a_workload_is_read_and_audited_on_another_thread(ui, log, monkeypatch):
    threads, real = set(), audit.audit

    def spy(*args):
        threads.add(threading.current_thread())
        return real(*args)

    monkeypatch.setattr(audit, "audit", spy)
    ui.drop(log)
    assert len(ui.model.shown) == 4 and threads and threading.main_thread() not in threads
    assert "read as int8" in ui.window.shapes.banner.text()


def test_a_pasted_log_takes_the_place_of_the_examples(ui, log):
    ui.paste(log.read_text())
    assert ui.window.results.headline.text().startswith("pasted text: 4 of 4 untuned")


def test_layers_fold_and_the_selectors_filter_the_table_and_the_sweep(ui, log):
    ui.drop(log)
    selectors, heading = ui.window.selectors, ui.column("sizes").index("2 shapes")
    assert (selectors.op_box.currentText(), selectors.dtype_box.currentText()) == ("all", "all")
    assert ui.column("sizes")[heading + 1 : heading + 3] == ["M=1 N=384 K=512", "M=16 N=384 K=512"]
    ui.click_cell(heading, "layer")
    ui.until(lambda: len(ui.model.lines) == 3)
    ui.key(Key.Key_Right)
    assert len(ui.model.lines) == 5
    ui.table.sortByColumn(ui.model.column("sizes"), Qt.SortOrder.DescendingOrder)
    ui.window.results.filter.setText("a8w8 16")
    ui.until(lambda: ui.column("sizes") == ["1 shape", "M=16 N=384 K=512"])
    ui.window.results.filter.clear()
    ui.pick(selectors.dtype_box, "int8")
    assert ui.window.results.summary.text() == "2 of 4 shown"
    ui.pick(selectors.dtype_box, "all")
    ui.pick(selectors.op_box, BLOCKSCALE)
    assert ui.column("op") == [BLOCKSCALE]
    ui.window.results.filter.setText("no such row")
    for op in ("moe-2stage", BLOCKSCALE):  # the inspector's shape is then of another op than the selector's
        ui.pick(selectors.op_box, op)
    ui.click(ui.window.sweep_button)
    (tune,) = ui.engine.got(Tune)
    assert len(tune.workload.entries) == 4 and [entry.op for entry in tune.entries] == [BLOCKSCALE]
    ui.emit(events.OpFailed(BLOCKSCALE, "no compiler"), events.Finished(stopped=False))
    assert ui.window.banner.text() == f"{BLOCKSCALE} could not be swept: no compiler"


def test_shapes_are_added_to_a_workload_and_removed_and_plain_ones_take_its_place(ui, log, tmp_path):
    examples = ui.shapes()
    ui.drop(log)
    ui.click_cell(row_of(ui, BLOCKSCALE), "sizes")
    ui.type_shape("32 384 512")
    assert (line := ui.table.current_line()).op == BLOCKSCALE and line.problems[0].shape == (32, 384, 512)
    ui.click_cell(row_of(ui, "moe-2stage"), "sizes")
    ui.key(Key.Key_Delete)
    assert sorted(line.op for line in ui.model.shown) == ["a8w8", "a8w8", BLOCKSCALE, BLOCKSCALE]
    for expected in (5, 4, len(examples)):
        ui.key(Key.Key_Z, CONTROL)
        assert len(ui.model.shown) == expected
    ui.drop(log)
    (tmp_path / "shapes.csv").write_text("M,N,K\n3,64,128\n")
    ui.drop(tmp_path / "shapes.csv")
    assert ui.column("M") == ["3"] and ui.window.selectors.op_box.currentText() == "a8w8"
    assert ui.window.plot.tabs.tabText(ui.window.plot.tabs.currentIndex()) == "Instances"


def test_a_model_is_split_again_and_audited_for_each_gpu(ui, tmp_path, tree):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    ui.drop(tmp_path / "config.json")
    bar, model = ui.window.results.bar, ui.window.shapes.model
    assert "qkv_proj" in ui.column("layer") and all(line.is_heading for line in ui.model.lines)
    ui.pick(bar.tp, "8")
    assert "TP 8" in ui.window.results.headline.text()
    ui.window.results.filter.setText("qkv M=1")
    ui.until(lambda: ui.column("sizes")[1:] == ["M=1 N=1280 K=8192"])
    ui.pick(bar.tp, "3")
    assert "3 GPUs cannot share" in ui.window.shapes.banner.text() and bar.tp.value == 8
    ui.pick(ui.window.selectors.gpu_box, str(MI355X))
    assert model.workload.basis.target == MI355X and model.workload.origin.tp == 8


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_earlier_formats_session_opens_whole_over_a_workload(launch, log, tmp_path, version):
    shutil.copy(ROOT / f"tests/data/format-{version}.ckw", path := tmp_path / "old.ckw")
    with closing(Session(tmp_path / "copy.ckw", copy_of=path)) as session:
        records = list(session.records(session.last_start().setup))
    planned = {plan.problem for each in records if isinstance(each, events.Planned) for plan in each.plans}
    ui = launch(Engine, file=log)
    ui.drop(path)
    ui.until(lambda: set(ui.model.problems) == planned and ui.model.totals.swept == len(ui.model.shown))
    assert planned and not ui.window.shapes.model.workload and any(ui.column("µs"))
