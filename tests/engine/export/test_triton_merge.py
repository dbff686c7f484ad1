"""Merging files and folders of Triton configs."""

import json

import pytest

from engine.core.errors import UserError
from engine.core.model import Problem, Target
from engine.export.merge import merge_files
from engine.export.merge_options import MergeOptions
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.tables.triton_dialect import CONFIGS
from tests.support.triton_trees import aiter_launches, copy_of, swept_with

OP, MI355X = load_op("a8w8-blockscale-triton"), Target("gfx950", 256)
NAME, OLD_NAME = (f"{gpu}-GEMM-A8W8_BLOCKSCALE-N=64-K=512.json" for gpu in ("gfx950", "MI350X"))
REST = {
    "BLOCK_SIZE_N": 16,
    "BLOCK_SIZE_K": 128,
    "GROUP_SIZE_M": 1,
    "num_stages": 2,
    "NUM_KSPLIT": 1,
    "cache_modifier": None,
}
FIRST, SECOND, THIRD = ({"BLOCK_SIZE_M": rows, **REST} for rows in (16, 32, 64))


def write(path, buckets):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(buckets))
    return path


def read(path):
    return json.loads(path.read_text())


def exported(op, tree, folder, sizes, first):
    problems = [Problem.of(op.dtypes[0], **{"B": 2} if "B" in op.sizes else {}, M=m, N=64, K=512) for m in sizes]
    swept = swept_with(op, tree, MI355X, problems, first)
    assert export_config(swept, problems, folder, False).written == tuple(problems)
    return {problem.shape: swept.row(problem).candidate.instance.params for problem in problems}


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("tree", name) for name in (OP.name, "a4w4-triton")),
        *(("today", name) for name in (OP.name, "a4w4-triton", "a8w8-triton", "a8w8-batched-triton")),
    ],
)
def test_two_exports_merge_and_a_bucket_that_both_tuned_stays_the_firsts(request, tmp_path, version, name):
    op = load_op(name)
    copy = copy_of(request.getfixturevalue(version), tmp_path / "aiter", op.family)
    a, b = exported(op, copy, tmp_path / "a", (64, 128), 0), exported(op, copy, tmp_path / "b", (32, 128, 1024), 5)
    untuned = [(*next(iter(a))[:-3], m, 64, 512) for m in (1, 16, 129, 512, 1025, 10**5)]
    before = aiter_launches(copy, "gfx950", op.family, untuned)
    for force in (False, True):
        output = tmp_path / f"both-{force}"
        merged = merge_files([tmp_path / "a", tmp_path / "b"], output, MergeOptions(aiter=copy.root, force=force))
        assert (merged.added, len(merged.replaced), len(merged.passed_over)) == (4, int(force), int(not force))
        assert not merge_files([tmp_path / "a", output], output, MergeOptions(aiter=copy.root)).changed
    for force, expected in ((False, b | a), (True, a | b)):
        assert merge_files([tmp_path / f"both-{force}"], copy.root / CONFIGS, MergeOptions(force=True)).changed
        launched = aiter_launches(copy, "gfx950", op.family, [*expected, *untuned])
        assert all(params.items() <= launched[shape].items() for shape, params in expected.items())
        assert before.items() <= launched.items()


def test_what_an_aiter_ships_gives_way_only_to_force(tree, tmp_path):
    copy, mine = copy_of(tree, tmp_path / "aiter", OP.family), write(tmp_path / OLD_NAME, {"small": FIRST})
    merged = merge_files([mine], copy.root / CONFIGS)
    assert not merged.changed and "record no times" in merged.passed_over[0]
    assert not list(copy.root.rglob(OLD_NAME))


def test_replacing_what_aiter_has_tuned_for_a_layer_is_told(tmp_path):
    mine = write(tmp_path / OLD_NAME.replace("64-K=512", "2112-K=7168"), {"small": FIRST})
    assert merge_files([mine], tmp_path / "out").replaced == (f"AITER's {mine.name}, small by {mine}, small",)


def test_a_layers_new_file_keeps_the_tuned_default_of_the_output(tree, tmp_path):
    write(tmp_path / "out/MI350X-GEMM-A8W8_BLOCKSCALE.json", {"any": THIRD})
    exported(OP, tree, tmp_path / "a", (64,), 0)
    assert merge_files([tmp_path / "a"], tmp_path / "out").passed_over
    merge_files([tmp_path / "a"], tmp_path / "out", MergeOptions(force=True))
    assert list(read(tmp_path / "out" / OLD_NAME)) == ["medium_M64", "any"]
    assert read(tmp_path / "out" / OLD_NAME)["any"] == THIRD


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({key: value for key, value in FIRST.items() if key != "NUM_KSPLIT"}, "it lacks NUM_KSPLIT"),
        ({**FIRST, "BLOCK_M": 16}, "it has BLOCK_M"),
        ({**FIRST, "num_warps": "4"}, "whole numbers"),
        ({**FIRST, "NUM_KSPLIT": None}, "whole numbers"),
    ],
)
def test_a_file_on_which_aiter_would_raise_is_left_out_and_one_in_the_output_is_mended(tmp_path, config, words):
    broken, output = write(tmp_path / "a" / OLD_NAME, {"small": config, "any": SECOND}), tmp_path / "out"
    merged = merge_files([broken], output)
    assert words in merged.left_out[0] and not list(output.glob("*"))
    merged = merge_files([write(tmp_path / OLD_NAME, {"small": FIRST})], broken)
    assert read(broken) == {"small": FIRST, "any": SECOND}
    assert read(broken.with_name(f"{OLD_NAME}.bak"))["small"] == config and ".bak" in merged.notes[0]


def test_with_no_aiter_named_a_newer_file_is_merged_by_the_latest_rules(tmp_path):
    a = write(tmp_path / "a" / NAME, {"M_LEQ_16": FIRST, "M_GEQ_1024": SECOND, "any": FIRST})
    b = write(tmp_path / "b" / NAME, {"M_LEQ_4": THIRD, "M_LEQ_48": THIRD})
    assert "no config for M=5" in merge_files([b], tmp_path / "out").left_out[0]
    merged = merge_files([a, b], tmp_path / "out")
    assert read(tmp_path / "out" / NAME) == read(a)
    assert len(merged.passed_over) == 2 and "M_LEQ_48: this AITER does not read" in merged.passed_over[0]
    assert "--aiter" in merged.notes[0]
    c = write(tmp_path / "c" / NAME, {**read(a), "M_LEQ_4": THIRD, "M_GEQ_2048": THIRD})
    assert "without changing other sizes" in merge_files([c], tmp_path / "out", MergeOptions(force=True)).passed_over[0]
    assert read(tmp_path / "out" / NAME)["M_LEQ_4"] == THIRD


def test_flat_files_go_to_the_nested_layout_of_the_aiter_that_is_named(today, tmp_path):
    copy = copy_of(today, tmp_path / "aiter", OP.family, "gfx950", nested=True)
    merge_files([write(tmp_path / NAME, {"any": FIRST})], tmp_path / "out", MergeOptions(aiter=copy.root))
    assert read(tmp_path / "out/gfx950/triton/gemm/gemm_a8w8_blockscale" / NAME[7:]) == {"any": FIRST}


def test_an_empty_file_is_told(tmp_path):
    assert "it has no configs" in merge_files([write(tmp_path / OLD_NAME, {})], tmp_path / "out").passed_over[0]


def test_a_preview_creates_nothing(tmp_path):
    merged = merge_files([write(tmp_path / NAME, {"any": FIRST})], tmp_path / "out", MergeOptions(preview=True))
    assert merged.changed and merged.summary.startswith("1 buckets: 1 added") and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("names", "output", "options", "words"),
    [
        (["mine.json"], "out", {}, "which kernel it is for: pass --op"),
        (["GEMM-A8W8.json"], "out", {}, "which GPU it is for: pass --gpu"),
        ([NAME], "out", {"op": "a4w4-triton"}, "it is for a8w8-blockscale-triton on gfx950"),
        (["gfx950-GEMM-A8WFP4.json"], "out", {"op": "a4w4-triton"}, "which no op here tunes"),
        ([NAME, "tuned.csv"], "out", {}, "Triton configs are JSON"),
        ([NAME.replace("gfx950", "gfx1250")], "out", {}, "Gluon kernel"),
        ([NAME], "out.csv", {}, "Triton configs are JSON"),
        ([NAME, NAME.replace("64", "128")], NAME.replace("64", "32"), {}, "its name is for other layers"),
        ([NAME, NAME.replace("gfx950", "gfx942")], "x-N=64-K=512.json", {}, "cannot share a file"),
        (["MI300X-GEMM-A8W8-N=64-K=512.json"], "out", {}, "reads only a default file"),
        ([NAME], "out", {"over_shipped": True}, "is for CSV tables"),
    ],
)
def test_what_a_name_does_not_settle_is_refused(tmp_path, names, output, options, words):
    files = [write(tmp_path / "in" / name, {"any": FIRST}) for name in names]
    with pytest.raises(UserError, match=words):
        merge_files(files, tmp_path / output, MergeOptions(**options))
    assert not (tmp_path / output).exists()


def test_a_file_for_another_version_of_aiter_is_refused(tree, tmp_path):
    with pytest.raises(UserError, match=r"another version of AITER: .* reads MI350X-GEMM-A8W8_BLOCKSCALE\.json"):
        merge_files([write(tmp_path / NAME, {"any": FIRST})], tmp_path / "out", MergeOptions(aiter=tree.root))
