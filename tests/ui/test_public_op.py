"""AITER's own op in the window, with real workers and a stand-in for AITER's kernels."""

from functools import partial

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.scheduler.engine import Engine
from tests.support import stand_in_aiter
from tests.support.stand_in_aiter import K, row
from tests.support.swept_workload import swept_workload
from tests.support.table_boards import gemm
from tests.ui.dialogs.test_bundle import export
from workbench.ui.plots.charts.instances import levels

pytestmark = pytest.mark.slow


def test_it_is_the_baseline_unless_it_fails(launch, tree, tmp_path, cpu_card):
    aiter = stand_in_aiter.make(tree, tmp_path / "tree", row(16, "_ZN_us22", us=5), row(16, "_ZN_raises", us=5, n=256))
    ui, problems = launch(Engine, aiter=aiter), [gemm(16, "fp8", n, K) for n in (128, 256)]
    ui.until(lambda: ui.window.selectors.setup_key.device == "gpu")
    ui.window.shapes.replace(problems)
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    assert (ui.column("vs AITER")[0], ui.column("other back end")) == ("2.00×", ["", "asm 5.00"])
    timed, failed = ui.column("note")
    assert ", through aiter.gemm_a8w8" in timed and "aiter.gemm_a8w8 was not timed: RuntimeError" in failed
    lines = [each.label for each in levels(ui.model.board, problems[0]) if "torch" not in each.label]
    assert lines == ["your AITER (aiter.gemm_a8w8): 22.00 µs"]


def test_a_bundle_is_timed_in_it(launch, tree, tmp_path, cpu_card):
    aiter = stand_in_aiter.make(tree, tmp_path / "tree", row(16, 5))
    ui = swept_workload(partial(launch, aiter=aiter), AiterTree(aiter, "option"), tmp_path / "s.ckw")
    dialog = export(ui, tmp_path)
    assert "against what it ships: 2 faster, 0 slower, 1 undecided" in ui.press(dialog, dialog.compare_button)
    assert ui.page(dialog, "Shapes")[0][:6] == ["a8w8", "M=1 N=512 K=8192", "int8", "200.0", "44.00", "4.55×"]
