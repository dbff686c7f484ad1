"""The controls of a wide search."""

import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest
from PySide6.QtWidgets import QApplication

from engine.core import events
from engine.core.commands import EVERY, EstimateCost, Sweep
from engine.core.model import Problem
from engine.scheduler.engine import Engine
from tests.support import simulated
from tests.support.made_up_search import STARTED, WIDE, search
from tests.support.plot_driver import drawn, open_tab
from tests.support.table_boards import gemm
from workbench.cli.arguments import parse


def on_gpu(launch, **options):
    ui = launch(**{"op": WIDE.op, **options})
    ui.find_gpu(WIDE.target)
    return ui


def search_of(ui):
    options = ui.window.selectors.options()
    return options.space, options.top, options.budget_s


def copied(ui):
    ui.window.menus.copy_command.trigger()
    ui.settle()
    return QApplication.clipboard().text()


def previewed(ui):
    """The cost preview, once the engine has counted the fixed list."""
    ui.engine.commands.clear()
    ui.qtbot.waitUntil(lambda: bool(ui.engine.got(EstimateCost)))
    ui.emit(events.Forecast(104, 0, 104, 60.0, number=ui.engine.got(EstimateCost)[-1].number))
    return ui.window.sweeps.cost_preview.text


def test_it_is_the_default_on_a_gpu_and_takes_a_budget(launch):
    ui = on_gpu(launch)
    selectors = ui.window.selectors
    assert search_of(ui) == ("wide", None, 0) and not selectors.split_k.isVisible()
    assert "--space wide" in copied(ui) and "--budget" not in copied(ui)
    ui.qtbot.keyClicks(selectors.budget.edit, "-9x0")
    assert "--space wide --budget 90 -o" in copied(ui)
    ui.pick(selectors.search_box, "Fixed list")
    assert search_of(ui) == ("list", EVERY, 0) and not selectors.budget.isVisible()
    assert "--space list --top 0" in copied(ui)
    ui.pick(selectors.search_box, "Wide search")
    ui.click(ui.window.sweep_button)
    (sweep,) = ui.engine.got(Sweep)
    assert (sweep.options.space, sweep.options.budget_s) == ("wide", 90) and not selectors.budget.isEnabled()


def test_other_ops_and_the_emulator_do_not_offer_it_and_keep_their_own_search(launch):
    ui = on_gpu(launch, op="a8w8-batched")
    selectors = ui.window.selectors
    ui.pick(selectors.search_box, "Top 2")
    assert selectors.search_box.findText("Wide search") < 0 and not selectors.budget.isVisible()
    ui.pick(selectors.op_box, WIDE.op)
    assert search_of(ui) == ("wide", None, 0)
    ui.pick(selectors.op_box, "a8w8-batched")
    assert search_of(ui) == (None, 2, 0)
    ui.pick(selectors.op_box, "a8w8")  # which searches only when asked
    assert search_of(ui) == ("list", 2, 0)
    ui.pick(selectors.search_box, "Wide search")
    assert search_of(ui) == ("wide", None, 0)
    ui = launch(op=WIDE.op, device="emulator")
    ui.find_gpu(WIDE.target)
    assert ui.window.selectors.search_box.findText("Wide search") < 0 and search_of(ui)[0] is None


def test_options_at_launch_and_the_last_pick_choose_the_list(launch):
    assert search_of(on_gpu(launch, top=8)) == ("list", 8, 0)
    ui = on_gpu(launch, budget_s=2.5)
    assert search_of(ui) == ("wide", None, 2.5)
    ui.pick(ui.window.selectors.search_box, "Fixed list")
    ui.window.close()
    assert search_of(on_gpu(launch))[0] == "list" and search_of(on_gpu(launch, space="wide"))[0] == "wide"


@pytest.mark.parametrize(
    ("settings", "launched", "expected"),
    [({"space": "wide", "budget_s": 45.0, "top": 0}, "list", ("wide", None, 45)), ({"top": 0}, None, ("list", 0, 0))],
)
def test_an_opened_session_brings_its_space_and_budget(launch, tmp_path, settings, launched, expected):
    (path := tmp_path / "earlier.ckw").touch()
    ui = launch(file=path, space=launched)
    ui.emit(replace(STARTED, settings=settings), *search([gemm(16)], 20), events.GpuFound(WIDE.target))
    assert search_of(ui) == expected


def test_the_cost_preview_counts_no_candidates(launch):
    ui = on_gpu(launch, budget_s=30)
    ui.window.shapes.replace([gemm(1), gemm(16)])
    assert previewed(ui) == "Next sweep: a wide search of 2 shapes, with a budget of 30 s"


def test_the_cost_preview_leaves_out_searches_that_have_ended(launch):
    ui = on_gpu(launch)
    ui.window.shapes.replace([gemm(1), gemm(16)])
    ui.emit(STARTED, *search([gemm(1)], 20))
    assert previewed(ui) == "Next sweep: a wide search of 1 shape, until little is left to gain"


def test_the_filter_of_instances_is_for_the_list_alone(launch):
    ui = on_gpu(launch, only="m<=64")
    selectors = ui.window.selectors
    assert (selectors.options().space, selectors.options().only) == ("list", "m<=64")
    ui.pick(selectors.search_box, "Wide search")
    assert not (selectors.filter_button.isVisible() or ui.window.menus.instance_filter.isEnabled())
    ui.click(ui.window.sweep_button)
    assert [each.options.only for each in ui.engine.got(Sweep)] == [""]


@pytest.mark.slow
def test_a_real_search_on_a_simulated_gpu_is_plotted_and_reopened(launch, tmp_path, monkeypatch):
    optimum = {"BLOCK_SIZE_N": 64, "NUM_KSPLIT": 4, "num_warps": 2}
    for name, value in simulated.environment(tmp_path, ["MI300X"], optimum=optimum).items():
        monkeypatch.setenv(name, value)
    ui = launch(Engine, op="a8w8-blockscale-triton", budget_s=600)
    ui.window.shapes.replace([Problem.of("fp8", M=32, N=1280, K=8192)])
    ui.click(ui.window.sweep_button)
    ui.until_idle()
    chart = open_tab(ui, "Search")
    assert {bar.name: int(bar.value) for bar in chart.bars.rows if bar.share > 0.03} == optimum
    assert chart.lines[0].corners[-1][1] == chart.selected.y == 10
    words = shlex.split(copied(ui).partition(" <<")[0])[1:]
    assert (parse(words).space, parse(words).budget_s) == ("wide", 600)
    ui.window.close()

    ui = launch(Engine, file=ui.window.sessions.path)
    ui.until(lambda: len(ui.window.plot.plot.chart.points) == len(chart.points))
    assert drawn(ui).lines == chart.lines and search_of(ui) == ("wide", None, 600)


@pytest.mark.parametrize(
    ("budget_s", "bar", "clock"), [(60, (250, 1000), "0:15 of 1:00"), (0, (750, 1000), "0:15 of about 0:20")]
)
def test_progress_follows_the_time_and_never_falls_back_as_plans_grow(launch, monkeypatch, budget_s, bar, clock):
    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now)
    monkeypatch.setattr("engine.scheduler.stopwatch.time", time)
    ui = on_gpu(launch, budget_s=budget_s)
    status = ui.window.status
    ui.click(ui.window.sweep_button)
    time.now = 15
    ui.emit(STARTED, events.Progress(19, 20, 19, 20, 5.0))
    assert status.message.text() == f"Searching · built 19 · verified 19 · {clock}"
    ui.emit(events.Paused(True))
    time.now = 100
    ui.emit(events.Paused(False), events.Progress(19, 40, 19, 40, 9.0))
    assert (status.bar.value(), status.bar.maximum()) == bar and "0:15 of" in status.message.text()
    time.now = 150
    ui.emit(events.Progress(39, 40, 39, 40, 1.0))
    assert status.message.text().startswith("Finishing" if budget_s else "Searching")
