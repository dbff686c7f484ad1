"""What a sweep would cost, worked out with no compiler."""

from collections.abc import Hashable

from engine.compiler import cache
from engine.core.events import Forecast, Planned, Started
from engine.core.model import Case, Setup
from engine.ops.base import Catalog, Environment, Op
from engine.search.filters import named_instances
from engine.search.planner import Planner
from engine.session.leaderboard import Leaderboard
from engine.workers.capacity import local_capacity
from engine.workers.jobs import EstimateCost

# Rough costs, from docs/internals/performance.md.
_START_S = 3.0
_RUN_S = {"emulator": 0.2, "gpu": 0.01}  # a candidate


def note_built(op: Op, environment: Environment, unit: Hashable, artefact: str) -> None:
    """Note that a unit is built, as a link to its artefact, so that the note lapses when that leaves the cache."""
    if not cache.entry(key := _key(op, environment, unit)).is_dir():
        cache.alias(key, cache.entry(artefact))


def forecast(job: EstimateCost, op: Op, environment: Environment, catalog: Catalog, gpus: int) -> Forecast:
    device, target = environment.device, environment.target
    options = job.options.settled(device, target)
    setup = Setup(op.name, target, device, catalog.table_layout, options.err_ratio, {})
    board = Leaderboard(Started(setup, options.bias))
    board.apply(Planned(tuple(catalog.plans(job.problems, options.split_k))))
    named = named_instances(catalog.instances, options.instances)
    planner = Planner(board, options, named, search=True)
    units: set[Hashable] = set()
    tried = 0
    for problem, plan in board.plans.items():
        refused = {estimate.candidate for estimate in plan.estimates if estimate.unsupported}
        candidates = planner.candidates(problem)
        tried += len(candidates)
        compiled = (each for each in candidates if each not in refused and not each.instance.vendor)
        units.update(op.build_unit(Case(problem), candidate) for candidate in compiled)
    built = sum(cache.entry(_key(op, environment, unit)).is_dir() for unit in units)
    to_run = max(0, round(tried * job.count / max(1, len(job.problems))) - job.known)
    capacity, to_build = local_capacity(), len(units) - built
    building = op.build_seconds[device] * -(-to_build // capacity.builders)
    running = _RUN_S[device] * to_run / min(max(1, job.count), gpus if device == "gpu" else capacity.emulators)
    return Forecast(len(units), built, to_run, _START_S + max(building, running), tuple(catalog.instances), job.number)


def _key(op: Op, environment: Environment, unit: Hashable) -> str:
    return cache.digest("built", op.name, environment.tree, environment.target.gfx, environment.device, repr(unit))
