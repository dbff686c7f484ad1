"""Exporting CK instances that AITER lacks, with the patch that adds them."""

import shutil
from dataclasses import replace

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.events import Edited
from engine.core.model import Candidate
from engine.export.merge import merge_files
from engine.ops import load_op
from engine.ops.ck.tiles.design import Design
from engine.workflows.check import check_file
from engine.workflows.validate import Trial, require_patched, validate_table
from tests.support.table_boards import MI300X, export, rows_of
from tests.support.table_files import command
from tests.support.tiles import FIRST, LISTED_US, SECOND, board_of, gemm, instance_of, run_step

A, B = gemm(1280), gemm(2560)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "tuned.csv"


@pytest.fixture
def patch(tmp_path):
    return tmp_path / "tuned.csv.patch"


@pytest.fixture
def checkout(tree, tmp_path):
    """The kit's AITER as a checkout, in which a8w8's sources are a copy that may be patched."""
    root = tmp_path / "a checkout"
    shutil.copytree(tree.csrc / "ck_gemm_a8w8", root / "csrc/ck_gemm_a8w8", copy_function=shutil.copyfile)
    (root / "aiter").symlink_to(tree.package)
    for each in tree.csrc.iterdir():
        if each.name != "ck_gemm_a8w8":
            (root / "csrc" / each.name).symlink_to(each)
    return AiterTree(root, "option", tree.ck)


def listed(tree):
    return {each.kernel_id: each for each in load_op("a8w8").instances(tree, MI300X)}


def ids(table):
    return [row["kernelId"] for row in rows_of(table)]


def test_a_second_export_keeps_the_first_ones_instance_and_its_id(tree, checkout, table, patch):
    first = export(board_of("a8w8", checkout, {A: FIRST}), table)
    assert first.files == (table, patch) and run_step(first.steps[0].command) == 0
    assert run_step(first.steps[0].command) != 0  # a second time, it changes nothing

    second = export(board_of("a8w8", tree, {B: SECOND, gemm(3840): FIRST}), table)  # swept with a stock AITER
    assert ids(table) == ["86", "87", "86"] and [each.name for each in second.backups] == ["tuned.csv.bak"]
    (_, undo, apply, *_), sources = second.steps, checkout.root
    assert run_step(apply.command, sources) != 0
    assert run_step(undo.command, sources) == run_step(apply.command, sources) == 0
    assert [listed(checkout)[number] for number in (86, 87)] == [instance_of("a8w8", tree, t) for t in (FIRST, SECOND)]
    assert not check_file(table, checkout).findings


def test_a_patched_aiter_gets_only_what_it_lacks(tree, checkout, table, patch, tmp_path):
    run_step(export(board_of("a8w8", checkout, {A: FIRST}), table).steps[0].command)
    other = export(board_of("a8w8", checkout, {A: FIRST}), tmp_path / "other.csv")
    assert other.files == (tmp_path / "other.csv",) and ids(tmp_path / "other.csv") == ["86"]

    done = export(board_of("a8w8", checkout, {B: SECOND}), table)
    assert ids(table) == ["86", "87"] and run_step(done.steps[0].command) == 0 and len(listed(checkout)) == 89
    export(board_of("a8w8", tree, {B: SECOND}), table)  # for a stock AITER again
    assert patch.read_text().count("\n+ ") == 2


def test_a_new_instance_that_does_not_beat_the_list_is_not_exported(tree, table, patch):
    board = board_of("a8w8", tree, {A: FIRST}, us=LISTED_US * 0.995)
    assert not board.row(A).candidate.instance.is_new
    board.apply(Edited(A, Candidate(instance_of("a8w8", tree, FIRST)), False))
    ((_, why),) = export(board, table).missing
    assert "beyond noise" in why and not patch.exists()
    assert export(board, table, force=True).files == (table, patch)


def test_a_preview_writes_neither_file(tree, table, patch):
    assert export(board_of("a8w8", tree, {A: FIRST}), table, preview=True).files == (table, patch)
    assert not table.exists() and not patch.exists()


def test_of_two_instances_with_one_name_only_the_first_is_exported(tree, table):
    rules = load_op("a8w8-blockscale").tile_rules
    one, two = (rules.derive(Design(128, 256, 128, waves, 32, 1), MI300X) for waves in ((1, 4), (2, 2)))
    twin = replace(two, params={**two.params, "CBLOCK_TRANSFER": one.params["CBLOCK_TRANSFER"]})
    assert rules.name(twin.params) == one.name and twin != one
    done = export(board_of("a8w8-blockscale", tree, {A: one, B: twin}), table, force=True)
    assert done.written == (A,) and "the name of kernel 19" in dict(done.missing)[B]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: "my own notes\n", "is not a patch that this program wrote"),
        (lambda text: text.replace("+    86:", "+    85:"), "is for another AITER"),
        (lambda text: text.replace("+    86: kernelInstance(256, ", "+    86: kernelInstance("), "is damaged"),
    ],
)
def test_a_patch_that_does_not_suit_is_left_alone(tree, table, patch, change, words):
    export(board_of("a8w8", tree, {A: FIRST}), table)
    patch.write_text(text := change(patch.read_text()))
    ((_, why),) = export(board_of("a8w8", tree, {B: SECOND}), table).missing
    assert words in why and patch.read_text() == text and ids(table) == ["86"]


def test_a_row_whose_patch_is_lost_does_not_get_another_kernel(tree, table, patch):
    export(board_of("a8w8", tree, {A: FIRST}), table)
    patch.unlink()
    assert "its patch is missing" in dict(export(board_of("a8w8", tree, {B: SECOND}), table).missing)[B]
    assert export(board_of("a8w8", tree, {A: FIRST}), table).files[-1] == patch


def test_a_patch_reads_the_same_as_an_editor_saves_it(tree, table, patch):
    export(board_of("a8w8", tree, {A: FIRST}), table)
    patch.write_bytes(b"\xef\xbb\xbf" + patch.read_bytes().replace(b"\n", b"\r\n"))
    export(board_of("a8w8", tree, {B: SECOND}), table)
    assert ids(table) == ["86", "87"]


@pytest.mark.parametrize("end", [None, ["../../setup.py", 9, ["a"], ["b"], "kernelInstance", ""], "line break"])
def test_a_session_cannot_make_a_patch_do_more(tree, table, patch, end):
    board = board_of("a8w8", tree, {A: FIRST})
    if end == "line break":
        end = board.started.settings["list_end"]
        end[2] = ["\n+import os", *end[2]]
    board.apply(replace(board.started, settings={"list_end": end}))
    assert "sweep again" in dict(export(board, table).missing)[A] and not patch.exists()


def test_the_patch_stays_out_of_model_configs(tree, tmp_path):
    (tmp_path / "model_configs").mkdir()
    done = export(board_of("a8w8", tree, {A: FIRST}), tmp_path / "model_configs/a8w8_tuned_gemm_x.csv")
    assert done.files[1] == tmp_path / "a8w8_tuned_gemm_x.csv.patch"


def test_check_says_that_the_patch_is_not_applied(checkout, table):
    export(board_of("a8w8", checkout, {A: FIRST}), table)
    checked = check_file(table, checkout)
    ((rule, message),) = ((each.rule, each.message) for each in checked.findings)
    assert rule == "stale-id" and "no kernel 86 until tuned.csv.patch is applied" in message
    assert run_step(checked.notes[0].partition(": ")[2]) == 0
    assert not check_file(table, checkout).findings


def test_compare_is_refused_before_a_sweep_until_the_patch_is_applied(checkout, table, tmp_path, capsys):
    export(board_of("a8w8", checkout, {A: FIRST}), table)
    (shapes := tmp_path / "shapes.csv").write_text("M,N,K\n16,2560,4096\n")
    options = "--aiter", str(checkout.root), "--ck", str(checkout.ck), "--device=gpu"
    status, _, err = command(capsys, "sweep", "-i", str(shapes), "-o", str(table), "--compare", *options)
    assert status == 2 and "until tuned.csv.patch is applied" in err
    assert run_step(err[err.index("patch -p1") :]) == 0
    require_patched(load_op("a8w8"), table, checkout, MI300X)


def test_compare_needs_the_patch_of_a_table_that_aiter_merges_in(checkout, table, tmp_path):
    export(board_of("a8w8", checkout, {A: FIRST}), other := tmp_path / "other.csv")
    export(board_of("a8w8", checkout, {B: listed(checkout)[5]}), table)
    with pytest.raises(UserError, match=r"other\.csv\.patch is applied"):
        validate_table(load_op("a8w8"), table, None, [], Trial(checkout, MI300X), [other])


@pytest.mark.parametrize("into_the_first", [False, True])
def test_tables_whose_patches_give_one_id_to_two_kernels_are_not_merged(tree, table, tmp_path, into_the_first):
    export(board_of("a8w8", tree, {A: FIRST}), table)
    export(board_of("a8w8", tree, {B: SECOND}), other := tmp_path / "other.csv")
    output, before = table if into_the_first else tmp_path / "merged.csv", table.read_bytes()
    with pytest.raises(UserError, match="give the id 86 to different kernels"):
        merge_files([other] if into_the_first else [table, other], output)
    assert table.read_bytes() == before and output.exists() == into_the_first

    export(board_of("a8w8", tree, {B: FIRST}), same := tmp_path / "same.csv")
    merge_files([table, same], output)
    assert ids(output) == ["86", "86"]
