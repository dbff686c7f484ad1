"""How FlyDSL's MoE kernels are listed, paired, read from rows and exported."""

from collections import Counter
from dataclasses import replace

import pytest

from engine.audit import audit
from engine.core.commands import Options
from engine.core.events import Edited, Planned
from engine.core.workload import Entry, Workload
from engine.export.listings import write_all_results
from engine.ops.moe_2stage.spec import OP
from engine.report.rows import winner_rows
from engine.search.planner import Planner
from engine.workflows.check import check_file
from tests.support.kernels import MI300X, MI355X
from tests.support.moe_layers import FLYDSL_KINDS, flydsl_call, stages, timed_board
from tests.support.table_boards import export, rows_of
from tests.support.table_files import command

SIZES = (64, 4096, 512, 16, 4)
FIRST, SECOND = LAYER = stages("fp4", *SIZES)
DEFAULT_1, DEFAULT_2 = "moe1_{}_t32x128x256_w2", "moe2_{}_t32x128x256_atomic_bnt2"
PLAIN, FUSED, SORTED = (f"moe1_{{}}_t32x64x256{each}" for each in ("", "_fp4", "_fp4+sorted"))
ATOMIC, READS_SORTED = "moe2_{}_t32x256x256_atomic", "moe2_layout_{}_t32x128x256_atomic_sbm32"
CK_1, CK_2 = "a4w4_gemm1_256x32x128x128_1x4_v3", "a4w4_gemm2_256x32x128x128_1x4_v3"


def whole(name):
    return "flydsl_" + name.format("afp4_wfp4_bf16") if "{}" in name else name


def board_with(tree, times):
    times = {whole(name): us for name, us in times.items()}
    return timed_board(tree, MI355X, LAYER, lambda _, instance: times.get(instance.name))


def chosen(board):
    return [board.row(problem).candidate.instance.name for problem in LAYER]


def test_the_kit_has_none_and_says_so(tree):
    assert {each.backend for each in OP.instances(tree, MI355X)} == {"ck", "cktile"}
    entry = Entry(OP.name, tuple(stages("fp8+fp4-swiglu", *SIZES)))
    (found,) = audit(Workload((entry,)), tree, MI355X)
    assert found.state == "unsupported" and found.reason.endswith("lacks FlyDSL's")


def test_every_kind_is_tunable_on_gfx950_alone(today):
    workload = Workload(tuple(Entry(OP.name, tuple(stages(kind, *SIZES))) for kind in FLYDSL_KINDS))
    assert {each.state for each in audit(workload, today, MI355X)} == {"untuned"}
    assert {each.state for each in audit(workload, today, MI300X)} == {"unsupported"}


def test_shipped_rows_are_our_candidates_unless_they_split_k_or_sort_for_themselves(today):
    shipped, found = OP.shipped(today, MI355X), Counter()
    for row in shipped.every_row:
        if row.choice.name.startswith("flydsl_"):
            candidate = shipped.reader.candidate_for(row)
            assert (candidate is None) == ("_mxmoe_" in row.choice.name or "_kb" in row.choice.name), row
            assert not candidate or (
                OP.serves(row.problem, candidate.instance) and not OP.ck_rejects(row.problem, candidate)
            )
            found[candidate is None] += 1
    assert found[False] > 10 * found[True]


def test_no_kernel_that_drops_biases_is_offered_where_there_may_be_some(today):
    for kind, offered in (("fp4", True), ("fp4-swiglu", False), ("fp8+fp4-swiglu", False), ("bf16+fp4-swiglu", False)):
        instances = [each for each in OP.instances(today, MI355X) if OP.serves(stages(kind, *SIZES)[1], each)]
        assert instances and any(each.params.get("sorted_rows") for each in instances) == offered


@pytest.mark.parametrize(
    ("times", "pair"),
    [
        ({FUSED: 20, SORTED: 19, ATOMIC: 10, READS_SORTED: 12}, (FUSED, ATOMIC)),
        ({FUSED: 20, SORTED: 21, ATOMIC: 12, READS_SORTED: 10}, (SORTED, READS_SORTED)),
        ({FUSED: 20, PLAIN: 19, ATOMIC: 10}, (FUSED, ATOMIC)),  # the quantising would take over a microsecond
        ({FUSED: 20, PLAIN: 10, ATOMIC: 10}, (PLAIN, ATOMIC)),
        ({CK_1: 5, CK_2: 5, FUSED: 20, ATOMIC: 10}, (CK_1, ATOMIC)),  # AITER would ignore a row of CK's alone
        (
            {FUSED: 20, "moe2_{}_t32x128x256_atomic_sbm64": 1, "moe2_{}_t16x128x256_atomic_sbm32": 9, CK_2: 10},
            (FUSED, "moe2_{}_t16x128x256_atomic_sbm32"),
        ),
    ],
)
def test_a_row_takes_the_fastest_pair_that_aiter_would_run(today, times, pair):
    assert chosen(board_with(today, times)) == list(map(whole, pair))


def test_the_other_stage_follows_a_choice_by_hand(today):
    board = board_with(today, {CK_1: 30, CK_2: 5, FUSED: 20, SORTED: 25, ATOMIC: 10, READS_SORTED: 12})
    for name, partner in ((SORTED, READS_SORTED), (CK_1, ATOMIC), (FUSED, CK_2)):
        board.apply(
            Edited(FIRST, next(each for each in board.results(FIRST) if each.instance.name == whole(name)), False)
        )
        assert chosen(board) == [whole(name), whole(partner)]


def test_a_short_sweep_tries_kernels_that_pair(today):
    planner = Planner(board := board_with(today, {}), Options(OP.name, top=3), (), True)
    tried = [[each for each in planner.candidates(part) if each != board.plans[part].baseline] for part in LAYER]
    keys = [set(map(OP.coupling_key, each)) for each in tried]
    assert all(2 <= len(each) <= 3 for each in tried) and keys[0] == keys[1]


@pytest.mark.parametrize(
    ("held", "times", "fate"),
    [
        (FUSED, {PLAIN: 10, FUSED: 20}, "the latter alone leaves out the quantising"),
        (PLAIN, {PLAIN: 19, FUSED: 20}, "the former alone leaves out the quantising"),
        (PLAIN, {PLAIN: 20, FUSED: 15}, ""),
    ],
)
def test_a_row_is_held_back_if_only_the_faster_time_lacks_the_quantising(today, tmp_path, held, times, fate):
    path = tmp_path / "tuned.csv"
    assert export(board_with(today, {held: 20, ATOMIC: 10, DEFAULT_1: 50, DEFAULT_2: 50}), path).written
    done = export(board_with(today, {**times, ATOMIC: 10, DEFAULT_1: 50, DEFAULT_2: 50}), path)
    assert rows_of(path)[0]["kernelName1"] == whole(held if fate else FUSED)
    assert fate in str(done.missing) and bool(done.missing) == bool(fate)


def test_a_row_must_be_right_at_every_token_count_that_it_serves(today):
    case, candidate = flydsl_call(today, MI355X, "fp8+fp4", (4, 7168, 512, 385, 7), "moe2_{}_t32x256x256_atomic_xcd4")
    assert not OP.unsupported_reason(case.problem, candidate)
    assert "xcd swizzle" in OP.we_reject(OP.production_cases(case.problem, candidate, False)[-1].problem, candidate)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",32,0,", ",64,0,", "takes 32 rows"),
        ("ActivationType.Silu", "ActivationType.Gelu", "Silu in place of Gelu"),
        (whole(FUSED), "moe_ck2stages_gemm1", "reads sorted rows"),
    ],
)
def test_check_finds_a_row_whose_result_is_wrong(today, tmp_path, old, new, message):
    path = tmp_path / "tuned.csv"
    export(board_with(today, {SORTED: 20, READS_SORTED: 10, DEFAULT_1: 50, DEFAULT_2: 50}), path)
    assert not [each for each in check_file(path, today).findings if each.rule == "bad-row"]
    path.write_text(path.read_text().replace(old, new))
    assert any(each.rule == "bad-row" and message in each.message for each in check_file(path, today).findings)


@pytest.mark.parametrize(("ours", "baseline", "verdict"), [(PLAIN, FUSED, "not compared"), (FUSED, PLAIN, "faster")])
def test_a_report_claims_no_gain_that_may_be_only_the_untimed_quantising(today, ours, baseline, verdict):
    board = board_with(today, {ours: 10, baseline: 20, ATOMIC: 10})
    slowest = {part: max(board.results(part).values(), key=lambda each: each.us).candidate for part in LAYER}
    board.apply(Planned(tuple(replace(board.plans[part], baseline=slowest[part]) for part in LAYER)))
    (row,) = winner_rows(board)
    assert (row.verdict, bool(row.ratio), "quantising" in row.note) == (verdict, ours == FUSED, ours == PLAIN)


def test_a_sweeps_results_are_compared_with_a_table_of_flydsl_rows(today, tmp_path, capsys):
    table, results = tmp_path / "tuned.csv", tmp_path / "all.csv"
    export(board_with(today, {FUSED: 20, ATOMIC: 10, DEFAULT_1: 50, DEFAULT_2: 50}), table)
    write_all_results(board_with(today, {FUSED: 20, ATOMIC: 20}), LAYER, results)
    assert "0 faster, 1 slower" in command(capsys, "compare", str(table), str(results))[2]
