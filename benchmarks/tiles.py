"""How many random designs that the rules accept compile and verify: the figures in docs/internals/coverage.md.

    python -m benchmarks.tiles [--seed 1] [--count 40] [OP ...]

Designs are drawn evenly from all that are valid and that AITER does not list, with the arch and the dtype at random.
Each is built for the emulator and checked whole, on a problem with a ragged last row of tiles and a main loop.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Iterator

from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.compiler.toolchain import BuildError
from engine.core.commands import Options
from engine.core.model import Candidate, Case, Instance, Problem, Status, Target
from engine.core.targets import amd_targets
from engine.devices.batch import Entry, Measure
from engine.devices.emulator import EmulatorBench
from engine.ops import NAMES, load_op
from engine.ops.base import Environment, Op
from engine.ops.ck.tiles.design import VALUES, Design

_STEPS_OF_K = 9  # more than any pipeline loads ahead


def draws(op: Op, tree: AiterTree, seed: int) -> Iterator[tuple[Target, str, Instance]]:
    assert op.tile_rules
    chance = random.Random(f"{op.name} {seed}")
    targets = list({target.gfx: target for target in reversed(amd_targets()) if op.runs_on(target)}.values())
    listed = {target: op.reader_of(tree, target).instances for target in targets}
    while True:
        target, design = chance.choice(targets), Design(**{name: chance.choice(some) for name, some in VALUES.items()})
        if not op.tile_rules.fault(design, target):
            dtype = chance.choice([each for each in op.dtypes if not op.dtype_error(each, target)])
            if (instance := op.tile_rules.derive(design, target, listed[target])).is_new:
                yield target, dtype, instance


def outcome(op: Op, environment: Environment, dtype: str, instance: Instance) -> tuple[Status, str]:
    m, n, k = op.tile(instance)[:3]
    case, candidate = Case(Problem.of(dtype, M=m + 5, N=2 * n, K=_STEPS_OF_K * k)), Candidate(instance)
    try:
        (built,) = op.builder(environment, print).build([(case, candidate)])
    except BuildError as error:
        return Status.BUILD_FAILED, str(error)
    if built.unsupported:
        return Status.UNSUPPORTED, built.unsupported
    bench = EmulatorBench(environment, Options(op.name, err_ratio=op.err_ratio))
    (result,) = bench.measure(Measure(bench.options, case, (Entry(candidate, built.artefact),), True), lambda _: None)
    return result.status, result.reason or result.verified


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=[name for name in NAMES if load_op(name).tile_rules])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=40, help="designs for each op")
    arguments, tree = parser.parse_args(), open_tree()
    drawn = {op: draws(op, tree, arguments.seed) for op in map(load_op, arguments.ops)}
    right: Counter[Op] = Counter()
    for _ in range(arguments.count):
        for op, some in drawn.items():
            assert op.tile_rules
            (target, dtype, instance), began = next(some), time.monotonic()
            status, words = outcome(op, Environment(tree, target, "emulator"), dtype, instance)
            right[op] += status is Status.OK
            what = f"{op.name} {target.gfx} {dtype} {op.tile_rules.design(instance)}"
            print(f"{status.value}: {what} ({time.monotonic() - began:.0f} s): {words}", flush=True)
    for op in drawn:
        print(f"{op.name}: {right[op]} of {arguments.count} compiled and verified")


if __name__ == "__main__":
    main()
