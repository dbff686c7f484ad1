"""What a sweep would cost, worked out with no compiler."""

from collections.abc import Hashable
from itertools import cycle, islice

from engine.compiler import cache
from engine.core.events import Forecast, Planned, Started
from engine.core.model import Case, Setup
from engine.ops.base import Backend, Catalog, Environment, Op
from engine.ops.ck.tiles.request import requested_instances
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
    tiled = requested_instances(op.tile_rules, options.tiles, target, catalog.instances)
    planner = Planner(board, options, named, search=True, tiled=tuple(tiled))
    units: dict[Hashable, Backend | None] = {}  # with the further back end that builds each, if any
    tried = 0
    for problem, plan in board.plans.items():
        refused = {estimate.candidate for estimate in plan.estimates if estimate.unsupported}
        candidates = planner.candidates(problem)
        tried += len(candidates)
        compiled = (each for each in candidates if each not in refused and not each.instance.vendor)
        units |= {op.build_unit(Case(problem), each): op.backends.get(each.instance.backend) for each in compiled}
    cached = {unit for unit in units if cache.entry(_key(op, environment, unit)).is_dir()}
    # A further back end compiles a layer's sizes in, so the layers that the sample lacks have builds of their own.
    unseen = [backend for backend in units.values() if backend]
    costs = [(backend or op).build_seconds[device] for unit, backend in units.items() if unit not in cached]
    costs += [each.build_seconds[device] for each in islice(cycle(unseen), round(len(unseen) * (job.layers_each - 1)))]
    to_run = max(0, round(tried * job.count / max(1, len(job.problems))) - job.known)
    capacity, built = local_capacity(), len(cached)
    building = sum(costs) / max(1, len(costs)) * -(-len(costs) // capacity.builders)
    running = _RUN_S[device] * to_run / min(max(1, job.count), gpus if device == "gpu" else capacity.emulators)
    seconds = _START_S + max(building, running)
    return Forecast(built + len(costs), built, to_run, seconds, tuple(catalog.instances), job.number)


def _key(op: Op, environment: Environment, unit: Hashable) -> str:
    return cache.digest("built", op.name, environment.tree, environment.target.gfx, environment.device, repr(unit))
