"""The Search plot, and the other plots on a wide search."""

from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QToolTip

from engine.core import events
from engine.core.model import Estimate, Plan, Result, Status
from engine.scheduler.engine import Engine
from tests.support.made_up_search import STARTED, WIDE, config, search, timed, write_search
from tests.support.plot_driver import click, drawn, measuring, open_tab
from tests.support.table_boards import gemm
from tests.support.window_driver import GPU, candidate, problem, records
from workbench.ui import sessions
from workbench.ui.plots.chart import CELL
from workbench.ui.plots.charts.search import SLOWER

SHAPES = [gemm(m) for m in (16, 256, 4096)]
ONE = SHAPES[0]


@pytest.fixture
def wide(launch):
    """A window in which a wide search has begun."""
    ui = launch(op=WIDE.op)
    ui.find_gpu(WIDE.target)
    ui.window.shapes.replace(SHAPES)
    ui.click(ui.window.sweep_button)
    ui.emit(STARTED)
    return ui


def test_the_line_falls_as_rounds_arrive_and_no_estimate_is_drawn(wide):
    today, better, hopeless, wrong, best = (config(BLOCK_SIZE_N=n) for n in (16, 32, 64, 128, 256))
    plan = Plan(ONE, tuple(Estimate(each, 1.0) for each in (today, better, hopeless, wrong)), today)
    wide.emit(events.Planned((plan,)))
    assert "has been run yet" in open_tab(wide, "Search").empty_text
    failure = Result(ONE, wrong, Status.WRONG, "measured", reason="off", found_s=6)
    vendor = timed(ONE, wide.model.board.op.vendor_baseline(ONE), 15, 1)
    wide.emit(events.Recorded((vendor, timed(ONE, today, 20, 2), timed(ONE, better, 16, 4), failure)))
    assert drawn(wide).lines[0].corners == [(2, 20), (4, 20), (4, 16), (6, 16)]
    assert {each.candidate: each.y for each in drawn(wide).points} == {today: 20, better: 16, wrong: None}

    grown = replace(plan, estimates=(*plan.estimates, Estimate(best, 1.0)))
    wide.emit(events.Planned((grown,)), events.Recorded((timed(ONE, best, 10, 8), timed(ONE, hopeless, 900, 9))))
    chart, page = drawn(wide), wide.window.plot.page
    assert chart.lines[0].corners[-2:] == [(8, 10), (9, 10)] and chart.selected.candidate == best
    assert [level.y for level in chart.levels] == [20, 15]
    assert page.summary.text() == (
        "Best: 10.00 µs, 2.00× faster than your AITER, 1.50× faster than torch._int_mm. Within 2% of it after 8.0 s."
    )
    assert page.bars.bars.note == "That takes 12 timed candidates, and this shape has 4."
    (far,) = (each for each in chart.points if each.mark is SLOWER)
    click(wide, far)
    assert far.y == 30 and "900" in wide.window.inspector.summary.toPlainText()
    wide.select(wide.window.plot.subject, "By candidate")
    assert drawn(wide).lines[0].corners[-2:] == [(4, 10), (5, 10)]


def test_the_bars_give_the_winners_values_and_are_saved_with_the_plot(wide, tmp_path):
    wide.emit(*search(SHAPES[:1], 100))
    first, view = open_tab(wide, "Search").bars.rows[0], wide.window.plot.page.bars
    assert (first.name, first.value) == (
        "NUM_KSPLIT",
        str(wide.model.board.row(ONE).candidate.instance.params[first.name]),
    )
    at = view.boxes()[0][1].center().toPoint()
    QApplication.sendEvent(view, QHelpEvent(QEvent.Type.ToolTip, at, view.mapToGlobal(at)))
    assert "NUM_KSPLIT explains" in QToolTip.text()
    wide.click(wide.window.plot.save_button)
    wide.pick_file(tmp_path / "search.svg")
    assert all(words in (tmp_path / "search.svg").read_text() for words in ("NUM_KSPLIT", "Best: ", "best so far"))
    open_tab(wide, "Instances")
    assert not view.isVisible() and not wide.window.plot.page.summary.isVisible()


def test_a_list_of_ck_instances_has_its_bars_with_no_times_and_its_line_with_some(launch):
    latencies = {problem(1): [10 + at % 5 for at in range(20)]}
    ui = measuring(launch, latencies)
    chart = open_tab(ui, "Search")
    assert not chart.points and "does not say when" in chart.empty_text
    assert [(bar.name, bar.share > 0.9) for bar in chart.bars.rows] == [
        ("PIPELINE_VERSION", True),
        ("KPerBLOCK", False),
    ]
    first = records(latencies, GPU)[-1].results[0]
    ui.emit(events.Recorded((replace(first, candidate=candidate(30), us=5.0, found_s=3.0),)))
    assert drawn(ui).lines[0].corners[-1] == (3, 5) and "20 results from before" in drawn(ui).caveat


def test_the_emulator_has_no_search_to_show(ui):
    ui.play_sweep({problem(1): range(10, 30)})
    chart = open_tab(ui, "Search")
    assert "times nothing" in chart.empty_text and not (chart.points or chart.bars)


def test_a_plan_that_has_no_candidates_yet_is_not_called_unsupported(wide):
    wide.emit(events.Planned(tuple(Plan(each, (), search="growing") for each in SHAPES)))
    assert drawn(wide).empty_text == "The search has not reached this shape yet."
    for tab in ("Search", "Across M", "Heat map", "Roofline", "Compare"):
        assert open_tab(wide, tab).empty_text and not drawn(wide).points, tab


def test_the_other_plots_go_by_tile(wide):
    wide.emit(*search(SHAPES, 60))
    board = wide.model.board

    def tile(candidate, sides=2):
        return "×".join(map(str, board.op.tile(candidate.instance)[:sides]))

    chart = drawn(wide)
    assert chart.x.slanted and all(dict(chart.x.ticks)[each.x] == tile(each.candidate, 3) for each in chart.points)
    assert not any(level.in_view for level in chart.levels if level.y > 2 * max(each.y or 0 for each in chart.points))
    chart = open_tab(wide, "Heat map")
    assert all(dict(chart.x.ticks)[each.x] == tile(each.candidate) for each in chart.points)
    cells = [each for each in chart.points if each.mark.symbol == CELL and not each.view.trouble]
    for cell in cells:
        fastest = next(each for each in board.contenders(cell.problem) if tile(each.candidate) == tile(cell.candidate))
        assert cell.candidate in (fastest.candidate, board.row(cell.problem).candidate)
    winners = [board.row(each).candidate for each in SHAPES]
    assert len(cells) > 30 and [each.candidate for each in chart.points if each.mark.symbol == "star"] == winners
    assert [each.label for each in open_tab(wide, "Across M").winner_ranges] == [*map(tile, winners)]
    assert {*map(tile, winners)} < {*open_tab(wide, "Roofline").legend.values()}
    offers = wide.offers(0, "instance").values()
    assert len({each.text(1) for each in offers}) == len(offers) == 61  # no two read alike


def test_an_example_that_is_a_wide_search_opens_on_the_search_plot(launch, tmp_path, monkeypatch):
    write_search(tmp_path / "wide.ckw", SHAPES, 40)
    monkeypatch.setattr(sessions, "EXAMPLE", tmp_path / "wide.ckw")
    ui = launch(Engine)
    ui.window.menus.open_example.trigger()
    ui.until(lambda: len(ui.window.plot.plot.chart.points) == 40)
    assert drawn(ui).bars.rows and ui.window.selectors.search_box.currentText() == "Wide search"
