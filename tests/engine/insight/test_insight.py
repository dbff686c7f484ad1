from dataclasses import replace

import pytest

from engine.core.code_facts import CodeFacts, KernelFacts
from engine.core.events import Edited, Planned, Started
from engine.core.model import Candidate, Case, Check, Problem, Status, Target
from engine.core.targets import amd_targets
from engine.insight.explain import explain
from engine.insight.fit import fit_of, roof_of
from engine.insight.words import in_words
from engine.ops import load_op
from engine.ops.a8w8.instances import read_instances
from tests.support.made_up import GPU, INSTANCES
from tests.support.made_up_search import board_with, config, timed
from tests.support.table_boards import MI300X, board_of, gemm

SMALL, LARGE = 0, 395  # tiles of 16×32×64 and 256×256×512
SHAPE = gemm(16)


def told(timings, kernel_id=None, code=None, change=None, **options):
    board = board_of({SHAPE: timings}, INSTANCES, raced=False, **options)
    if change:
        board.apply(change(board))
    candidate = board.row(SHAPE).candidate if kernel_id is None else Candidate(INSTANCES[kernel_id])
    return " ".join(explain(board, board.results(SHAPE)[candidate], code))


def test_tiles_and_padding():
    fit = fit_of(load_op("a8w8"), gemm(17, n=5000, k=200), Candidate(INSTANCES[SMALL], 1), MI300X)
    assert (fit.down, fit.across, fit.steps, fit.tiles, fit.rounds) == (2, 157, 2, 628, 3)
    assert (fit.balance, fit.padding) == pytest.approx((628 / 912, 1 - 17 * 5000 * 200 / (32 * 5024 * 256)))


def test_parameters_in_words(tree):
    said = " ".join(in_words(read_instances(tree)[21]))
    assert "makes 32×32 outputs, and each wave owns 1×2" in said and "v3" in said and "Intrawave" in said


def test_a_measured_winner():
    def baseline(board):
        return Planned((replace(board.plans[SHAPE], baseline=Candidate(INSTANCES[1])),))

    assert told({SMALL: 10.0, LARGE: 11.0, 1: 25.0, 2: Status.WRONG}, change=baseline) == (
        "It is the fastest of 3 measured, 10.0% faster than instance 395. It is 2.50× faster than what your AITER "
        "runs now. All else equal, with PIPELINE_VERSION 4 it is 2.50× slower. "
        "At 31 operations a byte, the shape is on the roofline's memory side; it reaches 20% of the rated "
        "bandwidth. It has 40 tiles for 304 CUs, which leaves 264 without one, and no padding. Instance 395 has 5 "
        "tiles for 304 CUs, which leaves 299 without one, and 94% of its work is padding."
    )


def test_a_triton_winner_is_set_against_the_best_without_its_options_and_against_its_neighbours():
    winner = {"NUM_KSPLIT": 4, "cache_modifier": ".cg"}
    times = {
        config(**winner): 10.0,
        config(NUM_KSPLIT=4): 10.5,
        config(**winner, num_warps=8): 10.01,
        config(**winner, GROUP_SIZE_M=1, num_stages=3): 11.0,
        config(cache_modifier=".cg"): 30.0,
        config(BLOCK_SIZE_N=32): 20.0,
    }
    board = board_with([timed(SHAPE, each, us) for each, us in times.items()])
    said = explain(board, board.results(SHAPE)[config(**winner)])
    assert said[1:3] == [
        "It is 2.00× faster than the best with no split-K; 5.0% faster than the best with no cache modifier.",
        "All else equal, with NUM_KSPLIT 1 it is 3.00× slower; with cache_modifier none it is 5.0% slower; "
        "with num_warps 8 it is within noise.",
    ]
    assert "80 tiles, split into 320 parts for 304 CUs" in said[-1]
    assert {"Up to 4 workgroups", "The weights are lo"} <= {each[:18] for each in in_words(config(**winner).instance)}


@pytest.mark.parametrize(("m", "spoken_of"), [(16, False), (512, True)])
def test_groups_are_spoken_of_only_where_there_are_rows_to_group(m, spoken_of):
    results = [timed(gemm(m), config(), 10.0), timed(gemm(m), config(GROUP_SIZE_M=1, num_warps=8), 11.0)]
    said = " ".join(explain(board_with(results), results[0]))
    assert ("10.0% faster than the best with no groups of rows" in said) == spoken_of


def test_borrowed_figures_are_not_called_rated():
    assert "of the assumed bandwidth" in told({0: 10.0}, target=Target("gfx942", 80, "MI308X"))


def test_a_row_that_is_not_the_fastest_says_why():
    assert "number 2 of 2 measured, within noise of instance 1. A tie goes" in told({0: 10.01, 1: 10.0})
    by_hand = told({0: 20.0, 1: 10.0}, change=lambda _: Edited(SHAPE, Candidate(INSTANCES[0]), False))
    assert "You chose it" in by_hand and "2.00× slower than instance 1" in by_hand and "tie" not in by_hand


def test_a_faster_candidate_that_is_passed_over_is_not_called_a_tie():
    results = [timed(SHAPE, Candidate(INSTANCES[0], split_k), us) for split_k, us in ((0, 20.0), (1, 10.0))]
    board = board_with(results, started=Started(GPU, False, {"split_k": False}))
    assert explain(board, results[0])[0].endswith(
        "That one is passed over, since it splits K, which was not asked for."
    )


def test_a_row_that_is_won_at_the_end_of_its_bucket_gives_the_times_there():
    results = [timed(gemm(64), config(), 10.0), timed(gemm(64), config(num_warps=8), 10.2)]
    at_33 = [Check(Case(gemm(33)), Status.OK, us=us) for us in (12.0, 8.0)]
    results = [replace(each, checks=(*each.checks, check)) for each, check in zip(results, at_33, strict=True)]
    said = explain(board_with(results), results[1])[0]
    assert said.endswith(f"a bucket of sizes, and at {gemm(33)} it takes 8.00 µs to that one's 12.00.")


def test_nothing_is_claimed_of_an_estimate_or_a_failure():
    said = told({0: 10.0, 1: 20.0}, device="emulator")
    assert "nothing was timed" in said and not any(word in said for word in ("faste", "slower", "reaches", "measured"))
    assert told({0: 10.0, 1: Status.WRONG}, 1) == ""


def test_registers_are_spoken_of_only_for_the_kernel_that_ran():
    code = CodeFacts("gfx942", (KernelFacts("k", 64, 256, 0, 50, 8192, 64, 12, 0, 100, (), ""),), True, "")
    assert "spills 12 registers, and can keep 2 of a SIMD's 8 waves resident, limited by vector" in told(
        {0: 1}, 0, code
    )
    assert "spills" not in told({0: 1}, 0, replace(code, launched=False))


def test_weights_that_are_widened_stand_under_the_wider_types_roof():
    op, target = load_op("moe-2stage"), next(each for each in amd_targets() if each.gfx == "gfx950")
    sizes = {"token": 16, "model_dim": 3072, "inter_dim": 3072, "expert": 128, "topk": 4, "stage": 1}
    widened, plain = (roof_of(op, Problem.of(dtype, **sizes), target) for dtype in ("bf16+fp4-swiglu", "bf16"))
    assert widened.tflops == plain.tflops
