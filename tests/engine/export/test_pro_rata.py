"""AITER's own op times a MoE layer whole. Wherever a stage's share of that is shown, it says so."""

from dataclasses import replace

import pytest

from engine.core.events import Planned, Recorded
from engine.core.model import Candidate, Instance, Result, Status
from engine.export.listings import write_all_results
from engine.insight.explain import explain
from engine.ops.moe_2stage.table import SHARE
from engine.report.page import sweep_report
from engine.workflows.contribute import ModelFiles, pull_request_table
from engine.workflows.timings import read_timing_sets
from tests.support.moe_layers import stages, timed_board
from tests.support.table_boards import MI300X, export, rows_of
from workbench import api
from workbench.api.results import results_frame
from workbench.ui.plots.charts.instances import levels
from workbench.ui.results import notes

LAYER = FIRST, SECOND = stages("bf16", 32, 256, 256, 4, 2)
FUSED_MOE = Candidate(Instance({"vendor": "aiter.fused_moe", "libtype": "aiter", "runs": "asm"}, None, "fmoe"))


@pytest.fixture
def board(tree):
    """Each of our stages takes 25 µs, and AITER's layer 60: its second stage only seems the faster."""
    board = timed_board(tree, MI300X, LAYER, lambda *_: 25.0)
    board.apply(Planned(tuple(replace(plan, baseline=FUSED_MOE) for plan in board.plans.values())))
    shares = zip(LAYER, SHARE.values(), strict=True)
    board.apply(Recorded(tuple(Result(each, FUSED_MOE, Status.OK, "measured", 60 * share) for each, share in shares)))
    return board


def test_a_list_of_results_marks_it_and_is_compared_without_it(board, tmp_path):
    write_all_results(board, LAYER, path := tmp_path / "all.csv")
    assert [row["source"] for row in rows_of(path) if "fused_moe" in row["kernelName"]] == ["pro rata"] * 2
    assert [each.us for each in read_timing_sets(path)[0].timings.values()] == [25, 25]


def test_a_frame_marks_it_and_gets_no_verdict_from_it(board):
    frame = results_frame(board, LAYER)
    assert [set(frame[frame.baseline == each].source) for each in (True, False)] == [{"pro rata"}, {"measured"}]
    verdicts = api.compare(frame[frame.baseline], frame)
    assert set(verdicts.verdict) == {"undecided"} and all("pro rata" in each for each in verdicts.reason)


def test_a_report_marks_it_in_the_plots_and_gives_the_layers_gain(board):
    page = sweep_report([board]).decode()
    assert page.count("AITER today, pro rata") == 2 and "1.20×" in page


def test_a_pull_requests_table_marks_it(board, tmp_path):
    export(board, path := tmp_path / "tuned.csv", force=True)
    table = pull_request_table(board, LAYER, ModelFiles(path, path, ()))
    assert "| 20.00, pro rata | 25.00 | 0.80×, pro rata |" in table


def test_the_window_marks_it(board):
    assert [each.label for each in levels(board, SECOND)] == ["your AITER (aiter.fused_moe): 20.00 µs, pro rata"]
    assert "pro rata" in notes.of_rows(board, [board.row(SECOND)])
    assert "pro rata" not in notes.of_rows(board, list(map(board.row, LAYER)))
    assert "slower than what your AITER runs now, pro rata" in " ".join(explain(board, board.row(SECOND).result))
