"""The time from Sweep to the first and the last verified result of the example shapes, on the emulator.

    python -m benchmarks.example

The kit is there already. The first sweep finds nothing built, and the second finds everything.
"""

import os
import tempfile
import time
from pathlib import Path

from engine.compiler.aiter_tree import open_tree
from engine.compiler.toolchain import stock_toolchain
from engine.core import commands, events
from engine.core.paths import cache_dir
from engine.ops import load_op
from engine.scheduler.engine import Engine
from engine.shapes.read import read_shapes


def _sweep() -> str:
    op, began = load_op("a8w8"), time.perf_counter()
    arrivals = []

    def on_event(event: events.Event) -> None:
        assert not isinstance(event, events.Failed), event
        if isinstance(event, events.Recorded):
            arrivals.append(time.perf_counter() - began)
        elif isinstance(event, events.Finished):
            engine.post(commands.Quit())

    engine = Engine(on_event)
    problems = read_shapes([op.example_shapes], op, None, None).problems
    engine.post(commands.Sweep(problems, commands.Options(device="emulator")))
    engine.serve()
    assert not any(engine.board.row(problem).blocker for problem in problems)
    return f"first result after {arrivals[0]:.1f} s, all {len(arrivals)} after {arrivals[-1]:.1f} s"


def main() -> None:
    open_tree()
    stock_toolchain()
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "kit").symlink_to(cache_dir() / "kit")
        os.environ["CK_WORKBENCH_CACHE"] = empty
        for state in ("cold", "warm"):
            print(f"{state}: {_sweep()}", flush=True)


if __name__ == "__main__":
    main()
