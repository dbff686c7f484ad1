"""The report of a plain sweep. A workload's is tested with its bundle."""

import math
import re
from dataclasses import replace

import pytest

from engine.core.events import Edited, Planned, Recorded, Started
from engine.core.model import Status
from engine.report.page import sweep_report
from engine.report.svg import Scale
from engine.session.leaderboard import Leaderboard
from tests.support.made_up import GPU, INSTANCES, make_plan, make_result
from tests.support.pages import Page
from tests.support.table_boards import gemm


def board_of(latencies, setup=GPU, calls=None):
    """Instance i of a problem takes the i-th of its latencies, and the last is the baseline."""
    board = Leaderboard(Started(setup, True))
    for problem, times in latencies.items():
        plan = replace(make_plan(problem, times), calls=calls and calls[problem])
        results = (make_result(problem, each.candidate, each.us, setup.source) for each in plan.estimates)
        board.apply(Planned((plan,)))
        board.apply(Recorded(tuple(results)))
    return board


def change(board, problem, kernel_id, **fields):
    (result,) = (each for each in board.results(problem).values() if each.candidate.instance == INSTANCES[kernel_id])
    board.apply(Recorded((replace(result, **fields),)))
    return result.candidate


@pytest.fixture
def report(tmp_path):
    def read(*boards):
        (tmp_path / "r.html").write_bytes(sweep_report(boards))
        return Page(tmp_path / "r.html")

    return read


def test_each_winner_is_judged_against_its_baseline_and_a_loss_counts_in_the_gain(report):
    board = board_of({gemm(m): [10.0, 40.0, 20.0] for m in (1, 2, 4, 8, 16)} | {gemm(32): [19.99, 40.0, 20.0]})
    board.apply(Edited(gemm(2), change(board, gemm(2), 1), False))
    board.apply(Edited(gemm(4), None, True))
    change(board, gemm(8), 2, reason="timed while another process was using the GPU")
    for kernel_id in range(3):
        change(board, gemm(16), kernel_id, status=Status.WRONG, us=None, reason=f"{kernel_id + 7}% of it is wrong")
    page = report(board)
    assert [cells[2:] for cells in page.tables["winners"]] == [
        ["faster", "20.00 µs", "10.00 µs", "2.00×"],
        ["slower", "20.00 µs", "40.00 µs", "0.50×"],
        ["left out", "–", "–", "–"],
        ["not compared", "–", "10.00 µs", "–"],
        ["no winner", "–", "–", "–"],
        ["level", "20.00 µs", "19.99 µs", "1.00×"],
    ]
    assert "1.00×measured speed-up, on 3 of 6 problems" in page.text and "≈" not in page.text
    assert "chosen by hand" in page.text and "another process was using the GPU" in page.text
    gap, failed = page.tables["reasons"]
    assert gap[0] == "no winner" and "no candidate passed" in gap[3]
    assert failed == ["wrong", "a8w8", "kernel 0 on 16×1280×8192 int8\nand 2 more like it", "7% of it is wrong"]


def test_a_faster_winner_is_drawn_above_the_baselines_line(report):
    page = report(board_of({gemm(1): [10.0, 20.0], gemm(64): [5.0, 20.0], gemm(4096): [20.0, 20.0]}))
    level = float(page.all("line", "level")[0]["y1"])
    (x1, double), (x2, fourfold), (x3, same) = (
        map(float, each.split(",")) for each in page.all("polyline")[0]["points"].split()
    )
    assert same == pytest.approx(level, abs=0.1) and level - fourfold == pytest.approx(2 * (level - double), abs=0.3)
    assert double < level and x2 - x1 == pytest.approx(x3 - x2, abs=0.3)


def test_calls_weigh_the_gain_and_give_the_time_by_layer(report):
    one, other = gemm(1), gemm(1, n=512)
    page = report(board_of({one: [10.0, 20.0], other: [30.0, 30.0]}, calls={one: 9, other: 1}))
    assert "1.75×measured" in page.text
    assert [cells[3:] for cells in page.tables["layers"]] == [
        ["180.00 µs", "90.00 µs", "2.00×"],
        ["30.00 µs", "30.00 µs", "1.00×"],
    ]
    assert [each["width"] for each in page.all("rect")[:2]] == ["99.5%", "49.8%"]


def test_every_estimate_is_marked(report):
    page = report(board_of({gemm(m): [10.0, 15.0, 20.0] for m in (1, 16)}, replace(GPU, device="emulator")))
    figures = re.findall(r"(≈ )?\d+\.\d\d(?: µs|×)", page.text)
    assert len(figures) > 10 and all(figures)
    marks = page.all("polyline") + page.all("g")
    assert all("hollow" in each["class"] for each in marks if each["class"] != "other") and len(marks) > 5
    assert "Nothing here was timed" in page.text and "measured" not in page.text


def test_the_users_text_stays_text(report):
    text = '</title></svg><script src="x"></script><img onerror=y> &amp; "'
    setup = replace(GPU, target=replace(GPU.target, name=text), versions={text: text, "AITER": f"1{text}"})
    board = board_of({gemm(m): [10.0, 15.0, 20.0] for m in (1, 16)}, setup)
    change(
        board, gemm(1), 1, status=Status.BUILD_FAILED, us=None, reason=f"{text}\x00\u202e\ud800{'x' * 9000}", gpu=text
    )
    page = report(board)
    assert page.is_inert and page.text.count(text) >= 6
    assert "more characters)" in page.text and "x" * 1000 not in page.text and not {*"\x00\u202e"} & {*page.source}


@pytest.mark.parametrize("us", [math.inf, -1.0, 0.0, 1e-300, 1e300])
@pytest.mark.parametrize("kernel_id", [0, 2])
def test_a_time_that_makes_no_sense_spoils_no_plot(report, us, kernel_id):
    board = board_of({gemm(m): [10.0, 15.0, 20.0] for m in (1, 16)})
    change(board, gemm(1), kernel_id, us=us)
    page = report(board)
    assert len(page.tables["winners"]) == 2 and not re.search(r"\b(nan|inf)\b", page.source)


def test_a_huge_session_gives_a_small_file_that_keeps_its_losses_and_says_what_it_leaves_out(report):
    problems = [gemm(1 + at % 50, n=128 * (1 + at // 50)) for at in range(1100)]
    board = board_of(dict.fromkeys(problems, (10.0, 40.0, 20.0)))
    board.apply(Edited(problems[-1], change(board, problems[-1], 1), False))
    page = report(board)
    assert (
        len(page.source) < 400_000 and len(page.tables["winners"]) == 500 and page.tables["winners"][-1][2] == "slower"
    )
    told = (
        "1,099faster",
        "Of 1,100 rows, 500 are listed",
        "Of 1,100 problems with several candidates, 24",
        "12 of 22 families",
        "300 of 700 single",
    )
    assert [each for each in told if each not in page.text] == []


@pytest.mark.parametrize(
    ("values", "ticks"),
    [([1, 1.2], [1, 1.05, 1.1, 1.15, 1.2]), ([9, 500], [10, 30, 100, 300]), ([1], [0.9, 0.95, 1, 1.05, 1.1])],
)
def test_ticks_are_round_and_within_the_scale(values, ticks):
    assert Scale(values).ticks(5) == pytest.approx(ticks)
