"""What AITER's own wrappers launch from the Triton configs that it ships, and from those that are exported."""

import shutil

import pytest

from engine.core.commands import ExportOptions
from engine.core.errors import UserError
from engine.core.model import Instance, Problem, Target
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.ops.triton.source import KernelSource, as_launched
from engine.tables.triton_dialect import CONFIGS, dialect_in, file_content
from tests.support.triton_trees import aiter_launches, copy_of, swept_with

A8W8, BLOCKSCALE, BATCHED, FP4 = NAMES = ("a8w8-triton", "a8w8-blockscale-triton", "a8w8-batched-triton", "a4w4-triton")
GFX950 = Target("gfx950", 256)
LAYERS = ((2112, 7168), (4096, 512))  # AITER ships a file for the first, in most families
SIZES = sorted({*range(1, 35), *(2**power + step for power in range(6, 16) for step in (-1, 0, 1))})


def problem_of(op, m, n, k):
    return Problem.of(op.dtypes[0], **{"B": 2} if "B" in op.sizes else {}, M=m, N=n, K=k)


def export(swept, path, **export_options):
    return export_config(swept, list(swept.plans), path, False, ExportOptions(**export_options))


def as_timed(op, tree, target, instances):
    """What the wrapper launches for each problem when it is called as a builder calls it, with this instance."""
    wrapper = KernelSource(tree, op.family).load_without_triton(target)
    configs = [as_launched(wrapper, instance.params, op.lookup_sizes(each)) for each, instance in instances.items()]
    return aiter_launches(tree, target.gfx, op.family, [each.shape for each in instances], configs)


@pytest.mark.parametrize("name", [*NAMES, "bf16"])
@pytest.mark.parametrize("version", ["tree", "today"])
def test_the_baseline_is_what_aiter_launches(request, version, name):
    op, tree = load_op(name), request.getfixturevalue(version)
    dialect = dialect_in(tree, GFX950.gfx, op.family)
    problems = [problem_of(op, m, *layer) for layer in (*LAYERS, (128, 2880), (512, 128)) for m in SIZES]
    shipped = {each: dialect.candidate_of(dialect.shipped_config(each)).instance for each in problems}
    launched = aiter_launches(tree, GFX950.gfx, op.family, [each.shape for each in problems])
    assert as_timed(op, tree, GFX950, shipped) == launched


@pytest.mark.parametrize("name", [*NAMES, "bf16"])
@pytest.mark.parametrize("version", ["tree", "today"])
def test_the_dialect_knows_which_keys_the_kernel_takes_and_needs(request, tmp_path, version, name):
    op = load_op(name)
    tree = request.getfixturevalue(version)
    copy = copy_of(tree, tmp_path, op.family)
    dialect, shape = dialect_in(copy, GFX950.gfx, op.family), problem_of(op, 16, 64, 512).shape
    whole = dialect.spelled(Instance(op.catalog(tree, GFX950).instances[1].params, None, ""))
    for key, value in (("NUM_KSPLIT", 2), ("cache_modifier", ".cg")):
        without = {other: each for other, each in whole.items() if other != key}
        config = without if dialect.takes(key) else {**whole, key: value}
        (copy.root / CONFIGS / dialect.folder / dialect.default).write_bytes(
            file_content(dialect.completed({}, config))
        )
        if dialect.error(config):
            with pytest.raises(AssertionError, match=key):
                aiter_launches(copy, GFX950.gfx, op.family, [shape])
        else:
            assert dialect.takes(key) and key in aiter_launches(copy, GFX950.gfx, op.family, [shape])[shape]


def check_export(op, copy, target, tops, into, **export_options):
    """Tune a bucket at each of `tops`, which maps its largest M to its smallest. No other size may change."""
    swept = swept_with(op, copy, target, [problem_of(op, m, *layer) for layer in LAYERS for m in tops])
    problems = [problem_of(op, m, *layer) for layer in (*LAYERS, (64, 512)) for m in SIZES]
    shapes = [each.shape for each in problems]
    expected = aiter_launches(copy, target.gfx, op.family, shapes)
    done = export(swept, into, **export_options)
    assert not (done.kept or done.missing)
    if not into.is_relative_to(copy.root):
        source, home = done.notes[0].removeprefix("To use it: copy the files in ").split(" into AITER's ")
        shutil.copytree(source, copy.root / home.removesuffix("."), dirs_exist_ok=True)
    tuned = {
        problem.resized(M=m): swept.row(problem).candidate.instance
        for problem in swept.plans
        for m in SIZES
        if tops[problem.shape[-3]] <= m <= problem.shape[-3]
    }
    assert (
        aiter_launches(copy, target.gfx, op.family, shapes) == expected | as_timed(op, copy, target, tuned) != expected
    )


@pytest.mark.parametrize(
    ("name", "gfx"), [*((name, "gfx950") for name in NAMES), (A8W8, "gfx942"), (BLOCKSCALE, "gfx942")]
)
@pytest.mark.parametrize(("nested", "into"), [(False, "out"), (True, "out"), (True, f"aiter/{CONFIGS}/gemm")])
def test_todays_wrapper_launches_the_export_and_no_other_size_changes(today, tmp_path, name, gfx, nested, into):
    op = load_op(name)
    copy = copy_of(today, tmp_path / "aiter", op.family, gfx, nested)
    assert (dialect_in(copy, gfx, op.family).default == "DEFAULT.json") == nested
    last = {} if name == BATCHED else {32769: 8193}  # its M_GEQ_4096 leaves no way to change only that bucket
    check_export(op, copy, Target(gfx, 256), {1: 1, 32: 17, 1024: 513, **last}, tmp_path / into)


@pytest.mark.parametrize(
    ("name", "gfx", "tops"),
    [
        (BLOCKSCALE, "gfx942", {32: 32, 256: 129, 2048: 1025}),
        (BLOCKSCALE, "gfx950", {31: 1, 128: 65}),
        (FP4, "gfx950", {8: 1, 64: 33, 512: 257}),
        (FP4, "gfx950", {31: 9}),
    ],
)
def test_the_kits_wrapper_launches_the_export_and_no_other_size_changes(tree, tmp_path, name, gfx, tops):
    op = load_op(name)
    check_export(op, copy_of(tree, tmp_path / "aiter", op.family), Target(gfx, 256), tops, tmp_path / "out")


@pytest.mark.parametrize(("name", "gfx", "card"), [(A8W8, "gfx942", "MI300X"), (BATCHED, "gfx950", "MI350X")])
def test_the_kits_one_file_for_every_layer_is_written_only_by_force(tree, tmp_path, name, gfx, card):
    op, target = load_op(name), Target(gfx, 256)
    copy, problem, small = (
        copy_of(tree, tmp_path, op.family),
        problem_of(op, 96, 4000, 512),
        problem_of(op, 95, 4000, 512),
    )
    swept, before = swept_with(op, copy, target, [problem]), aiter_launches(copy, gfx, op.family, [small.shape])
    assert "for every N and K" in dict(export(swept, copy.root / CONFIGS).missing)[problem]
    files = export(swept, copy.root / CONFIGS, force=True).files
    assert [file.name for file in files] == [f"{card}-{op.family.config_name}.json"]
    after = aiter_launches(copy, gfx, op.family, [problem.shape, small.shape])
    assert after[problem.shape].items() >= swept.row(problem).candidate.instance.params.items()
    assert (after[small.shape] == before[small.shape]) == (name == BATCHED)  # which goes by M + N


def test_a_file_that_the_tree_would_ignore_is_refused(today, tmp_path):
    op = load_op(A8W8)
    copy = copy_of(today, tmp_path, op.family, "gfx950", nested=True)
    swept = swept_with(op, copy, GFX950, [problem_of(op, 1, 64, 512)])
    with pytest.raises(
        UserError, match=r"does not read that file: export to the folder .*gfx950/triton/gemm/gemm_a8w8"
    ):
        export(swept, copy.root / CONFIGS / "gemm/gfx950-GEMM-A8W8-N=64-K=512.json")


@pytest.mark.parametrize(
    ("version", "old", "new"), [("tree", ">= 4096", ">= 2048"), ("today", '-A8W8", M, N, K', '-A8W8", M, N, K, B=2')]
)
def test_a_rule_that_is_not_known_refuses_the_export(request, tmp_path, version, old, new):
    op, tree = load_op(BATCHED), request.getfixturevalue(version)
    copy, problem = copy_of(tree, tmp_path, op.family), problem_of(op, 1, 64, 512)
    (kernel,) = copy.root.glob("**/_triton_kernels/**/batched_gemm_a8w8.py")
    kernel.write_text(kernel.read_text().replace(old, new))
    done = export(swept_with(op, tree, GFX950, [problem]), copy.root / CONFIGS, force=True)
    assert not done.files and "by a rule that is not known" in dict(done.missing)[problem]
