import itertools
import re
from dataclasses import replace

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import Check, Estimate, Plan, Result, Setup, Status, Target
from engine.estimator.analytic import COSTS
from engine.estimator.features import Calls, Points, describe
from engine.ops.ck.instance_table import run_table
from engine.ops.moe_2stage.layer import SCALES, TILE_DTYPE, LayerKind
from engine.ops.moe_2stage.spec import OP
from engine.search.planner import Planner
from engine.session.leaderboard import Leaderboard
from engine.shapes.read import format_shapes, parse_shapes, read_shapes
from engine.tables.reader import open_table, read_rows
from engine.workflows.check import check_file
from tests.support.kernels import MI300X, MI355X
from tests.support.moe_layers import candidates, stages
from tests.support.table_boards import export, rows_of

KEY = "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_stage1"
WHEEL = f"cu_num,{KEY},block_m,ksplit,us1,kernelName1,err1,us2,kernelName2,err2,us,run_1stage,tflops,bw"
TODAY = f"{WHEEL},_tag"
FP8 = "ActivationType.Silu,torch.bfloat16,torch.float8_e4m3fnuz,torch.float8_e4m3fnuz,QuantType.per_Token,1,0"
DIALECTS = {False: OP.table.dialect_of(WHEEL.split(",")), True: OP.table.latest}
CODEGEN = "ck_gemm_moe_2stages_codegen"
FIRST, SECOND = stages("fp8", 512, 6144, 4096, 8, 2)


@pytest.fixture(params=["wheel", "today"])
def version(request, tree):
    """A tree, and whether it is the recent one."""
    recent = request.param == "today"
    return request.getfixturevalue("today") if recent else AiterTree(tree.root, "option"), recent


def board_of(tree, times, dialect=TODAY, target=MI300X, problems=(FIRST, SECOND), measured=True):
    """`times` maps ids to their estimates, which are also their results if they are `measured`."""
    rules, instances = OP.table.dialect_of(dialect.split(",")), tuple(OP.instances(tree, target))
    board = Leaderboard(Started(Setup(OP.name, target, "gpu", dialect, 0.1, {}), True, {}, rules, instances))
    known = candidates(tree, target)
    for problem in problems:
        own = {known[each]: us for each, us in times.items() if OP.serves(problem, known[each].instance)}
        board.apply(Planned((Plan(problem, tuple(Estimate(each, own[each]) for each in sorted(own, key=own.get))),)))
        for candidate, us in own.items() if measured else ():
            result = Result(problem, candidate, Status.OK, "measured", us, err_ratio=0.0231)
            checks = tuple(Check(case, Status.OK) for case in board.unchecked(result))
            board.apply(Recorded((replace(result, checks=checks),)))
    return board


def chosen(board):
    return [row.candidate and row.candidate.instance.kernel_id for row in map(board.row, (FIRST, SECOND))]


# block_m is 32 for 100, 101, 200 and 207, 64 for 102 and 201, and 128 for 104.
TIMES = {100: 100.0, 101: 120.0, 102: 110.0, 104: 90.0, 200: 25.0, 207: 20.0, 201: 12.0}


def test_a_row_takes_the_block_m_with_the_least_total_time(tree):
    assert chosen(board_of(tree, TIMES)) == [100, 207]  # 102 and 201 have the lesser sum of slowdowns
    assert chosen(board_of(tree, TIMES | {102: 105.0})) == [102, 201]
    assert "goes with" in board_of(tree, {104: 1.0, 200: 1.0}).row(FIRST).blocker
    assert board_of(tree, {100: 1.0}).row(FIRST).blocker.startswith("the rest of its row: no instance supports it")


def test_choosing_one_stage_brings_the_other_along(tree):
    board, known = board_of(tree, TIMES), candidates(tree, MI300X)
    for problem, number, expected in [
        (SECOND, 201, [102, 201]),
        (FIRST, 101, [101, 207]),
        (SECOND, 200, [101, 200]),
        (SECOND, 201, [102, 201]),
        (SECOND, 200, [101, 200]),  # as undo does
        (FIRST, 104, [104, None]),
        (FIRST, None, [100, 207]),
    ]:
        assert board.apply(Edited(problem, known.get(number), False)) == {FIRST, SECOND}
        assert chosen(board) == expected
    board = board_of(tree, TIMES, measured=False)
    board.apply(Edited(FIRST, known[101], False))
    assert Planner(board, Options(), (), search=False).candidates(SECOND) == [known[207]]


@pytest.mark.parametrize(
    ("top", "named", "expected"),
    [
        (1, (), [[100], [207]]),
        (2, (), [[100, 102], [207, 201]]),
        (0, (), [[100, 102, 101, 104], [207, 201, 200]]),
        (0, (102,), [[102], [201]]),
    ],
)
def test_a_search_takes_whole_pairs(tree, top, named, expected):
    instances = tuple(candidates(tree, MI300X)[each].instance for each in named)
    planner = Planner(board_of(tree, TIMES, measured=False), Options(top=top), instances, search=True)
    assert [[each.instance.kernel_id for each in planner.candidates(stage)] for stage in (FIRST, SECOND)] == expected


@pytest.mark.parametrize(("header", "tail"), [(WHEEL, ""), (TODAY, ",")])
def test_the_exported_row_is_as_aiters_tuner_writes_it(tree, tmp_path, header, tail):
    board, path = board_of(tree, {105: 373.4158, 204: 268.4886}, header), tmp_path / "tuned_fmoe.csv"
    assert len(export(board, path, force=True).written) == 2
    assert path.read_text().splitlines() == [
        header,
        f"304,512,6144,4096,8,2,{FP8},64,0,373.4158,"
        "moe_ck2stages_gemm1_256x64x128x256_1x4_MulABScale_v3_Nswizzle0_Quant2_MulRoutedWeight0_silu_F8_F8_B16,2.3%,"
        "268.4886,moe_ck2stages_gemm2_256x64x128x256_1x4_MulABScaleExpertWeight_v3_Nswizzle0_Quant2_MulRoutedWeight1_"
        f"F8_F8_B16,2.3%,641.9044,0,240.88,955.62{tail}",  # the speeds are those of a shipped row with these times
    ]
    assert len(export(board, path).kept) == 2


@pytest.mark.parametrize(("header", "epilogue"), [(WHEEL, "MulABScale"), (TODAY, "MulABScaleShuffled")])
def test_fp4_names_follow_the_header_and_an_unread_row_is_told(tree, tmp_path, header, epilogue):
    board = board_of(tree, {3100: 2.0, 3200: 1.0}, header, MI355X, stages("fp4", 4, 7168, 256, 256, 8))
    notes = export(board, tmp_path / "t.csv", force=True).notes
    assert f"_1x4_{epilogue}_v3_" in rows_of(tmp_path / "t.csv")[0]["kernelName1"]
    assert any("never reads a row of this size" in note for note in notes) == (header == WHEEL)


@pytest.mark.parametrize("target", [MI300X, MI355X])
def test_every_name_is_the_one_that_aiters_own_code_gives(version, target):
    tree, recent = version
    table, instances = (
        run_table(tree.csrc / CODEGEN / "gemm_moe_ck2stages_common.py", target),
        OP.instances(tree, target),
    )
    types = {"fp8": "F8", "int8": "I8", "bf16": "B16", "f16": "F16", "fp4": "FP4X2"}
    for words in itertools.product(OP.dtypes, ("", "-gelu"), ("", "-weight1"), ("", "-f16out")):
        if (kind := LayerKind.of("".join(words))).ck_error or kind.uses_ck_tile:
            continue
        common = (types[kind.tokens], types[kind.weights], types[kind.output], False, list(SCALES).index(kind.scales))
        theirs = [
            table["get_gemm1_kernels_list"](*common, kind.activation, kind.weighted_stage == 1, True)[1],
            table["get_gemm2_kernels_list"](*common, kind.weighted_stage == 2, True)[1],
        ]
        for problem, kernels in zip(stages(str(kind), 1, 256, 256, 2, 1), theirs, strict=True):
            ours = [
                OP.table.name_for(each, problem, target, DIALECTS[recent])
                for each in instances
                if OP.serves(problem, each) and each.backend == "ck"
            ]
            assert ours == [kernels[number].name for number in sorted(kernels)]


def test_ck_tiles_names_and_dispatch_are_aiters(version):
    tree, recent = version
    table = run_table(tree.csrc / "ck_tile_gemm_moe_2stages/moe_cktile2stages_common.py", MI355X)
    instances, bias = OP.instances(tree, MI355X), [True] * recent
    for stage, problem in enumerate(stages(TILE_DTYPE, 1, 256, 256, 2, 1), 1):
        kernels = table[f"get_gemm{stage}_kernels_list"]("bf16", "fp4", "1x32", "swiglu", stage == 2, *bias)[1]
        ours = [
            OP.table.name_for(each, problem, MI355X, DIALECTS[recent]) for each in instances if OP.serves(problem, each)
        ]
        assert ours == [kernels[number].name for number in sorted(kernels)]
        found = re.findall(rf"== (\d+)\)\s+{{{{\s+return {{\({stage}, (\d+)", table["a16w4_gfx950_heuristic_dispatch"])
        picked = [
            OP.default_kernel(problem.resized(token=each), instances, MI355X, OP.table.latest)
            for each in (1, 2048, 16384)
        ]
        assert [(OP.tile(each).m, each.kernel_id % 100) for each in picked] == [(int(m), int(n)) for m, n in found]


def test_ck_tiles_kernels_get_a_reason_and_no_row(tree, tmp_path):
    layer, path = stages(TILE_DTYPE, 16, 3072, 3072, 128, 4), tmp_path / "tuned_fmoe.csv"
    done = export(board_of(tree, {4100: 90.0, 4200: 50.0}, target=MI355X, problems=layer), path)
    assert not done.written and not path.exists()
    assert ["by the number of tokens alone" in why for _, why in done.missing] == [True, True]


def test_fp4_weights_are_loaded_as_fp4_and_multiplied_as_bf16(tree):
    kernel = [OP.tile(candidates(tree, MI355X)[4100].instance)]

    def costs(kind):
        sites = Points([(MI355X, stages(kind, 64, 3072, 3072, 128, 4)[0])], [], OP.gemm_shape)
        return dict(zip(COSTS, describe(kernel, sites, Calls.of([[(0, 0)]]))[0][:, 0], strict=True))

    assert (costs(TILE_DTYPE)["maths"], costs(TILE_DTYPE)["memory"]) == (costs("bf16")["maths"], costs("fp4")["memory"])


def test_a_row_that_would_displace_an_untimed_kernel_is_held_back(tree, tmp_path):
    board, path = board_of(tree, TIMES), tmp_path / "a.csv"
    assert ["has not been timed" in why for _, why in export(board, path).missing] == [True, True]
    assert not path.exists()
    assert "Written as you asked" in export(board, path, force=True).notes[0]


def test_todays_aiter_has_every_kernel_of_the_kit(tree, today):
    for target in (MI300X, MI355X):
        assert {each.name for each in OP.instances(tree, target)} <= {each.name for each in OP.instances(today, target)}


def test_shipped_rows_are_the_baseline_or_the_figure_to_beat(tree):
    target = Target("gfx942", 80)
    shipped = OP.shipped(tree, target)

    def pick(problem):
        return shipped.lookup.find(problem).candidate

    assert (pick(FIRST), pick(SECOND).instance.kernel_id) == (None, 204)
    assert pick(SECOND.resized(token=300)) == pick(SECOND)
    assert (shipped.rival(FIRST).backend, shipped.rival(FIRST).us, shipped.rival(SECOND)) == ("asm", 373.4158, None)
    assert len(shipped.winners()) > 1000
    assert pick(stages("bf16", 16, 4096, 1024, 8, 2)[0]).instance.name.startswith("a16w16_gemm1")


def test_todays_default_is_ck_for_few_tokens_and_assembly_for_more(today):
    reader = OP.reader_of(today, MI300X)
    few, more = (stages("fp8", tokens, 7168, 256, 256, 8) for tokens in (16, 17))
    assert [reader.default_kernel(each).kernel_id for each in few] == [101, 207]
    assert [reader.default_kernel(each) for each in more] == [None, None]


def test_a_one_stage_row_is_shared_between_the_stages_and_kept(tree, tmp_path):
    path = tmp_path / "tuned_fmoe.csv"
    path.write_text(f"{TODAY}\n304,512,6144,4096,8,2,{FP8},32,0,90.0,_ZN5aiter4fmoeE,0.0%,0.0,Null,0.0%,90.0,1,1,1,\n")
    assert [round(row.choice.us) for row in read_rows(OP.table, OP.table.latest, open_table(OP.table, path))] == [
        60,
        30,
    ]
    assert "90.00 µs against 120.00" in export(board_of(tree, TIMES), path).kept[0][1]


def test_every_shipped_file_reads_and_is_written_back_alike(version):
    paths = list(version[0].configs.rglob("*tuned_fmoe*.csv"))
    problems = read_shapes(paths, OP, None, MI355X).problems
    assert len(problems) > 500
    assert parse_shapes(format_shapes(problems, OP, MI355X), OP, None, MI355X).problems == problems


@pytest.mark.parametrize(
    ("old", "new", "kind", "reason"),
    [
        ("Silu", "Swiglu", "fp8-swiglu", "activation Swiglu"),
        (",1,0", ",0,0", "fp8-g1u0", "use_g1u1 is 0"),
        ("float8_e4m3fnuz,Q", "int4,Q", "fp8+int4", "fp8 tokens with int4 weights"),
        ("per_Token", "per_1x32", "fp8-mx", "no kernel for fp8 with QuantType.per_1x32"),
        ("per_Token", "per_128x128", "fp8-block", ""),
        (",1,0", ",True,True", "fp8-weight1", ""),
    ],
)
def test_a_kind_with_no_kernel_has_a_reason_and_fails_no_file(old, new, kind, reason):
    text = f"{KEY}\n512,6144,4096,8,2,{FP8}\n1,512,256,8,2,{FP8.replace(old, new)}\n"
    assert parse_shapes(text, OP, None, MI300X).problems == (FIRST, SECOND, *stages(kind, 1, 512, 256, 8, 2))
    assert reason in OP.dtype_error(kind, MI300X) and bool(reason) == bool(OP.dtype_error(kind, MI300X))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"1,512,256,8,9,{FP8}", "topk is 9, but can be at most 8"),
        (f"1,512,256,8,2,{FP8[:-1]}2", "doweight_stage1 is '2'"),
        ("1,512,256,8,2,,,,fp9,,,", "unknown dtype 'fp9'"),
        ("1,512,256,8,2,Gelu,,,,,,", "must name its q_dtype_w"),
    ],
)
def test_a_bad_row_is_told_by_its_line(row, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        parse_shapes(f"{KEY}\n{row}\n", OP, None, MI300X)


def test_misses_are_read_from_the_logs_of_both_versions():
    rest = "'torch.bfloat16', 'torch.float8_e4m3fnuz', 'torch.float8_e4m3fnuz', 'QuantType.per_"
    log = (
        "[aiter] [fused_moe] using 2stage default for (304, 512, 6144, 4096, 8, 2, "
        f"'ActivationType.Silu', {rest}Token', True, False) \n"
        "(Worker pid=7) [aiter] [fused_moe] using 1stage xbf16 default for ('gfx942', 304, 64, 7168, 256, 256, 8, "
        f"<ActivationType.Gelu: 1>, {rest}1x128', True, True) \n"
        "[aiter] [fused_moe] using 2stage (kernelName1='a', kernelName2='b') for (304, 1, 512, 512, 8, 2, "
        f"'ActivationType.Silu', {rest}Token', True, False) \n"
    )
    expected = (FIRST, SECOND, *stages("fp8-block-gelu-weight1", 64, 7168, 256, 256, 8))
    for text in (log, log.replace(" ", "\N{NO-BREAK SPACE}", 3)):
        assert parse_shapes(text, OP, None, MI300X).problems == expected


def test_check_finds_a_kernel_that_aiter_lacks_and_a_block_m_that_disagrees(tree, tmp_path):
    header, *rows = (tree.configs / "tuned_fmoe.csv").read_text().splitlines()
    row = next(each for each in rows if "gemm1_256x32x" in each and "gemm2_256x32x" in each and ",32,0," in each)
    for line, rules in (
        (row, []),
        (row.replace("gemm1_256x", "gemm1_999x"), ["stale-id"]),
        (row.replace(",32,0,", ",64,0,"), ["bad-row", "bad-row"]),
    ):
        (tmp_path / "t.csv").write_text(f"{header}\n{line}\n")
        assert [each.rule for each in check_file(tmp_path / "t.csv", tree).findings] == rules


def test_a_layer_whose_activation_aiter_ignores_gets_no_second_row(today, tmp_path):
    def swept(kind):
        board = board_of(today, TIMES, problems=stages(kind, 512, 6144, 4096, 8, 2))
        board.apply(replace(board.started, dialect=OP.reader_of(today, MI300X).dialect))
        return board

    assert export(swept("fp8"), tmp_path / "t.csv", force=True).written
    assert "activation-collision" in export(swept("fp8-gelu"), tmp_path / "t.csv", force=True).missing[0][1]
