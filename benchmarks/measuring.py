"""Sweeps of `a8w8-triton` beside Helion and `triton.autotune`, on this machine's GPU.

    python -m benchmarks.measuring AITER FOLDER [STEP ...]

AITER is a checkout whose kernel can split K. The steps are wide, warm, helion, judge and report, in that order, and
each leaves its figures in FOLDER. Every time is that of a whole fresh process, start-up included.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.exhaustive import space_of
from benchmarks.replaying import H200, RECORDING
from benchmarks.shapes import DEVELOPMENT, HELD_OUT
from engine.compiler.aiter_tree import open_tree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.devices.detect import find_gpus
from engine.ops.a8w8_triton.spec import OP
from engine.ops.base import Builder, Environment
from engine.ops.triton.configs import parameters, params_of
from engine.session.store import read_board
from engine.tables.triton_dialect import dialect_in

Config = Mapping[str, Any]
STEPS = ("wide", "warm", "helion", "judge", "report")
_SCREENED = 16  # the best of the exhaustive recording, which are compiled as AITER does and judged


class Benchmark:
    """The steps. Each answers with its seconds, and with the config that it chose for each problem."""

    def __init__(self, aiter: Path, folder: Path, development: bool) -> None:
        self._aiter, self._folder, self._flags = aiter, folder, ["--development"] * development
        self.problems = DEVELOPMENT[::3] if development else HELD_OUT
        self._warm = [each for at, each in enumerate(self.problems) if at % 5 % 2 == 0]  # compiling the list is slow
        self._helions = self.problems[:1] if development else [self.problems[at] for at in (1, 11, 14, 8)]

    def wide(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as empty:
            return {"wide": self._sweep("wide", self.problems, Path(empty))}

    def warm(self) -> dict[str, Any]:
        """One sweep fills the caches, which both sides share. The peer first builds its launchers, on two shapes."""
        self._sweep("list", self._warm)
        self._peer("autotune", 2)
        return {"list": self._sweep("list", self._warm), "autotune": self._peer("autotune", len(self._warm))}

    def helion(self) -> dict[str, Any]:
        runs = {}
        for at in range(len(self._helions)):
            with tempfile.TemporaryDirectory() as empty:
                runs[f"helion {at + 1}"] = self._peer("helion", at, Path(empty))
            (self._folder / "helion.json").write_text(json.dumps(runs))
        return runs

    def judge(self) -> dict[str, Any]:
        """For each problem, the judge's µs of every tuner's choice, of AITER's defaults and of the screened best."""
        from benchmarks.peers import Peers

        target, entrants = find_gpus()[0], {problem: self._entrants(problem) for problem in self.problems}
        calls = list({_call(problem, config): None for problem, some in entrants.items() for config in some.values()})
        with multiprocessing.get_context("spawn").Pool() as pool:
            builds = dict(zip(calls, pool.map(partial(_builds, self._aiter, target), calls, 1), strict=True))
        peers, judged = Peers(self._aiter), {}
        for problem, some in entrants.items():
            named = {name: call[1].instance for name, each in some.items() if builds[call := _call(problem, each)]}
            distinct = list(dict.fromkeys(named.values()))
            times = dict(zip(distinct, peers.judge(problem, [each.params for each in distinct]), strict=True))
            judged[str(problem)] = {name: times[instance] for name, instance in named.items()}
        return judged

    def report(self) -> None:
        runs, judged = self._runs(), json.loads((self._folder / "judge.json").read_text())
        for name, run in runs.items():
            losses = [judged[each][name] / min(judged[each].values()) - 1 for each in run["configs"]]
            near = f"within 2% of the best known on {sum(loss <= 0.02 for loss in losses)} of {len(losses)}"
            slower = f"{statistics.fmean(losses):.1%} slower on average and {max(losses):.1%} at worst"
            print(f"{name}: {run['seconds']:.1f} s, {run['seconds'] / len(losses):.2f} s a shape; {near}, {slower}")
        for name in runs.keys() - {"wide"} | {"default"}:
            ratios = [_least(us, name) / us["wide"] for us in judged.values() if _least(us, name)]
            spread = f"from {min(ratios):.3f} to {max(ratios):.3f}"
            print(f"the time of {name}'s kernel over wide's: {statistics.geometric_mean(ratios):.3f}, {spread}")
        for problem, us in judged.items():
            shown = (f"{name} {_least(us, name):.2f}" for name in (*runs, "default", "screened") if _least(us, name))
            print(f"{problem}: wide's own reading {runs['wide']['us'][problem]:.2f}; by the judge, {', '.join(shown)}")

    def run_peer(self, name: str, at: int) -> dict[str, Config]:
        """Run Helion on its shape of this number, or `triton.autotune` on so many shapes."""
        from benchmarks.peers import Peers

        peers = Peers(self._aiter)
        if name == "helion":
            return {str(self._helions[at]): params_of(H200, peers.helion(self._helions[at]))}
        listed = [each.params for each in OP.catalog(open_tree(self._aiter), find_gpus()[0]).instances]
        return dict(zip(map(str, self._warm[:at]), peers.autotune(self._warm[:at], listed), strict=True))

    def _runs(self) -> dict[str, Any]:
        files = (self._folder / f"{step}.json" for step in STEPS[:3])
        return {name: run for file in files if file.exists() for name, run in json.loads(file.read_text()).items()}

    def _entrants(self, problem: Problem) -> dict[str, Config]:
        runs, space = self._runs(), space_of(H200, problem)
        entrants = {name: run["configs"][str(problem)] for name, run in runs.items() if str(problem) in run["configs"]}
        for gfx in ("gfx942", "gfx950"):  # AITER has no default for this GPU, so the better of these two stands in
            dialect = dialect_in(open_tree(self._aiter), gfx, OP.family)
            config = dialect.config(dialect.shipped_for(dialect.default), problem.shape[0]) or {}
            entrants[f"default {gfx}"] = {key: config[key] for key in parameters(H200, ()) if key in config}
        with np.load(RECORDING) as recording:
            screened = np.argsort(recording[str(problem)])[:_SCREENED]
        return entrants | {f"screened {at}": space.instance(point).params for at, point in enumerate(screened)}

    def _sweep(self, space: str, problems: Sequence[Problem], cache: Path | None = None) -> dict[str, Any]:
        shapes, session = self._folder / "shapes.txt", self._folder / f"{space}.ckw"
        shapes.write_text("".join(f"{problem}\n" for problem in problems).replace("×", " "), encoding="utf-8")
        session.unlink(missing_ok=True)
        options = ["--op", OP.name, "--aiter", self._aiter, "--space", space, "--session", session]
        seconds, _ = _timed("workbench", "sweep", "-i", shapes, *options, cache=cache)
        board = read_board(session)
        winners = {str(problem): result for problem in problems if (result := board.row(problem).result)}
        configs = {problem: result.candidate.instance.params for problem, result in winners.items()}
        return {"seconds": seconds, "configs": configs, "us": {problem: each.us for problem, each in winners.items()}}

    def _peer(self, name: str, at: int, cache: Path | None = None) -> dict[str, Any]:
        arguments = [self._aiter, self._folder, *self._flags, "--peer", name, at]
        seconds, output = _timed("benchmarks.measuring", *arguments, cache=cache)
        return {"seconds": seconds, "configs": json.loads(output.splitlines()[-1])}


def _timed(*arguments: object, cache: Path | None = None) -> tuple[float, str]:
    environment = {**os.environ, **({"CK_WORKBENCH_CACHE": str(cache)} if cache else {})}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return time.perf_counter() - began, done.stdout


def _call(problem: Problem, config: Config) -> tuple[Case, Candidate]:
    return Case(problem), Candidate(Instance(config, None, ""))


@cache
def _builder(aiter: Path, target: Target) -> Builder:
    return OP.builder(Environment(open_tree(aiter), target, "gpu"), print)


def _builds(aiter: Path, target: Target, call: tuple[Case, Candidate]) -> bool:
    """Compile a config into Triton's cache, where the judge's launch finds it."""
    return bool(_builder(aiter, target).build([call])[0].artefact)


def _least(times: Mapping[str, float], name: str) -> float:
    return min((us for entrant, us in times.items() if entrant.startswith(name)), default=0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aiter", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--development", action="store_true", help="a few of the shapes that the search was built on")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.aiter, arguments.folder, arguments.development)
    if arguments.peer:
        print(json.dumps(benchmark.run_peer(arguments.peer[0], int(arguments.peer[1]))))
        return
    arguments.folder.mkdir(exist_ok=True)
    for step in sorted(arguments.steps, key=STEPS.index):
        if figures := getattr(benchmark, step)():
            (arguments.folder / f"{step}.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
