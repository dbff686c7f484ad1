"""AITER and CK are chosen in the window, reach everything that uses them, and are remembered."""

import shutil

import pytest
from PySide6.QtWidgets import QApplication

from engine.core.commands import FindGpu, Sweep
from engine.ops.a8w8.instances import read_instances
from tests.support.table_files import later_tree, row, table
from tests.support.window_driver import miss


@pytest.fixture
def folders(tmp_path):
    """The least that counts as an AITER with no CK, and as a CK."""
    aiter, ck = tmp_path / "R&D aiter", tmp_path / "ck"
    (aiter / "aiter/ops").mkdir(parents=True)
    (aiter / "aiter/_version.py").write_text("__version__ = '0.1.20.dev3'\n")
    (ck / "include/ck").mkdir(parents=True)
    (ck / "include/ck/ck.hpp").touch()
    return aiter, ck


def choose(ui, words, folder=None):
    menu = ui.window.selectors.trees.choices
    menu.aboutToShow.emit()
    next(each for each in menu.actions() if words in each.text()).trigger()
    if folder:
        ui.pick_file(folder)
    ui.settle()


def test_the_chosen_folders_serve_the_sweep_the_dialogs_and_the_copied_command(ui, folders):
    aiter, ck = folders
    merge = ui.open_dialog("merge")
    merge.close()
    choose(ui, "Browse for AITER", aiter / "aiter")
    assert ui.window.selectors.trees.text() == "0.1.20"
    assert "has no Composable Kernel" in ui.window.banner.text()
    choose(ui, "Browse for CK", ck)
    assert ui.window.banner.isHidden() and str(ck) in ui.window.selectors.trees.toolTip()
    assert ui.open_dialog("merge").aiter.path == aiter
    ui.window.menus.copy_command.trigger()
    ui.settle()
    assert f"--aiter '{aiter}' --ck {ck}" in QApplication.clipboard().text()
    ui.click(ui.window.sweep_button)
    for kind in (FindGpu, Sweep):
        options = ui.engine.got(kind)[-1].options
        assert (options.aiter, options.ck) == folders
    assert not ui.window.selectors.trees.isEnabled()


@pytest.mark.parametrize(("item", "words"), [("AITER", "not an AITER tree"), ("CK", "not a Composable Kernel tree")])
def test_a_wrong_folder_is_refused(ui, tmp_path, item, words):
    choose(ui, f"Browse for {item}", tmp_path)
    assert f"{tmp_path}: {words}" in ui.window.banner.text()
    options = ui.window.selectors.options()
    assert (options.aiter, options.ck) == (None, None)


def test_the_choice_is_remembered_and_each_aiter_keeps_its_ck(launch, folders, tree):
    aiter, ck = folders
    first = launch()
    choose(first, "Browse for AITER", aiter)
    choose(first, "Browse for CK", ck)
    first.window.close()
    assert launch(aiter=tree.root).window.selectors.options().ck is None
    ui = launch()
    selectors = ui.window.selectors
    assert (selectors.local.aiter, selectors.options().ck) == folders
    choose(ui, "the kit's")
    assert (selectors.trees.text(), selectors.options().ck) == ("0.1.7", None)
    choose(ui, "0.1.20.dev3 · ")
    assert (selectors.options().aiter, selectors.options().ck) == folders


def test_a_remembered_folder_that_has_gone_is_not_replaced_by_another(launch, folders):
    first = launch()
    choose(first, "Browse for AITER", folders[0])
    first.window.close()
    shutil.rmtree(folders[0])
    window = launch().window
    assert window.selectors.trees.text() == "not found" and "not an AITER tree" in window.banner.text()
    assert window.selectors.options().aiter == folders[0]


def test_a_workload_is_audited_again_with_the_chosen_aiter(ui, tree, tmp_path):
    later_tree(tree, aiter := tmp_path / "aiter")
    table(aiter / "aiter/configs/a8w8_tuned_gemm.csv", row(1, 34, 5.0, name=read_instances(tree)[34].name))
    (log := tmp_path / "server.log").write_text(miss(1, 1280, 8192) + miss(1, 384, 512, "a8w8_blockscale"))
    ui.drop(log)
    assert ui.column("today") == ["untuned"] * 2
    choose(ui, "Browse for AITER", aiter)
    ui.until(lambda: sorted(ui.column("today")) != ["untuned"] * 2)
    assert dict(zip(ui.column("op"), ui.column("today"), strict=True))["a8w8"] == "tuned"
    ui.window.menus.copy_command.trigger()
    ui.settle()
    assert f"--aiter {aiter}" in QApplication.clipboard().text()
