"""A window on a workload's session with made-up times. Its engine is real, and compiles nothing."""

from dataclasses import replace

from engine.core.commands import FindGpu
from engine.core.events import Planned
from engine.core.model import Candidate
from engine.core.workload import Entry
from engine.ops.a8w8.instances import read_instances
from engine.scheduler.engine import Engine
from engine.tables.a8w8 import default_id
from tests.support.bundles import recorded
from tests.support.table_boards import board_of, gemm

# By layer: its N, its calls, and the µs of AITER's default and of kernel 34. The last is not swept.
LAYERS = {"o_proj": (512, 1, 30.0, 10.0), "<b>qkv</b>": (1536, 80, 20.0, 10.0), "lm_head": (768, 10, None, None)}


class QuietEngine(Engine):
    """The real engine, but for the search for a GPU, which would start a worker."""

    def post(self, command):
        if not isinstance(command, FindGpu):
            super().post(command)


def swept_workload(launch, tree, path, device="gpu"):
    instances, timings, entries = read_instances(tree), {}, []
    for layer, (n, calls, before, after) in LAYERS.items():
        entries.append(Entry("a8w8", (problem := gemm(1, n=n),), layer, calls))
        if before:
            timings[problem] = {default_id(*problem.shape): before, 34: after}
    board = board_of(timings, instances, device=device)
    for problem, plan in list(board.plans.items()):
        baseline = Candidate(instances[default_id(*problem.shape)])
        times = timings[problem]
        estimates = (replace(each, us=times.get(each.candidate.instance.kernel_id, each.us)) for each in plan.estimates)
        board.apply(Planned((replace(plan, baseline=baseline, estimates=tuple(estimates)),)))
    recorded(tree, entries, board, name="A model, TP 8").save_copy(path)
    ui = launch(QuietEngine, file=path)
    ui.until(lambda: ui.model.totals.swept == len(timings))
    return ui
