"""A sweep of `a8w8-triton` beside `triton.autotune` and AITER's procedure, on this machine's GPU.

    python -m benchmarks.measuring FOLDER [STEP ...]

The steps are cold, warm, autotune, aiter, agree, truth and report, in that order. Each takes under ten minutes on an
H100 and leaves its figures in FOLDER. Every time is that of a whole fresh process, start-up included.
"""

import argparse
import csv
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.compiler import kit
from engine.core.model import Problem
from engine.devices.race import summarise

_SERIES = {
    (1280, 8192, "int8"): (1, 32, 256, 2048, 8192),
    (8192, 1024, "fp8"): (1, 16, 128, 256, 4096),
    (4096, 8192, "int8"): (64, 512, 4096),
    (7168, 2048, "fp8"): (8, 100, 1024, 8192),
    (6144, 4096, "int8"): (48, 777, 3000),
    # The stopping rule was not developed on these.
    (10240, 5120, "fp8"): (4, 384, 6000),
    (3584, 9472, "int8"): (20, 1536),
}
WARM = [Problem.of(dtype, M=m, N=n, K=k) for (n, k, dtype), ms in _SERIES.items() for m in ms]
COLD = [WARM[0], WARM[8], WARM[12]]
STEPS = ("cold", "warm", "autotune", "aiter", "agree", "truth", "report")


def _timed(*arguments: object, cache: Path | None = None) -> tuple[float, str]:
    environment = {**os.environ, **({"CK_WORKBENCH_CACHE": str(cache)} if cache else {})}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return time.perf_counter() - began, done.stdout


def _sweep(folder: Path, problems: Sequence[Problem], *more: object, cache: Path | None = None) -> dict[str, Any]:
    shapes = folder / "shapes.txt"
    shapes.write_text("".join(f"{problem}\n" for problem in problems).replace("×", " "), encoding="utf-8")
    seconds, rows = _timed("workbench", "sweep", "--op", "a8w8-triton", "-i", shapes, *more, cache=cache)
    winners = list(csv.DictReader(rows.splitlines()))
    return {
        "seconds": seconds,
        "ids": [int(row["kernelId"]) for row in winners],
        "us": [float(row["us"]) for row in winners],
    }


def _peer(name: str, folder: Path, cache: Path | None = None) -> dict[str, Any]:
    seconds, output = _timed("benchmarks.measuring", folder, "--peer", name, cache=cache)
    return {"seconds": seconds, "found": json.loads(output.splitlines()[-1])}


def _run_peer(name: str, folder: Path) -> object:
    from benchmarks.peers import Peers

    peers = Peers()
    if name.startswith("autotune"):
        return peers.autotune(COLD if name.endswith("cold") else WARM)
    if name == "truth":
        samples = [peers.long_measurement(problem) for problem in WARM]
        return [[(*summarise(each), len(each)) for each in shape] for shape in samples]
    operands = ((problem, peers.operands(problem)) for problem in WARM)
    if name == "agree":  # our winners, by AITER's procedure
        winners = (peers.candidates[at] for at in json.loads((folder / "warm.json").read_text())["first"]["ids"])
        return [
            peers.aiter_us(problem, each, tensors) for (problem, tensors), each in zip(operands, winners, strict=True)
        ]
    return [[peers.aiter_us(problem, each, tensors) for each in peers.candidates] for problem, tensors in operands]


def _step(step: str, folder: Path) -> dict[str, Any]:
    if step == "cold":
        with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
            for cache in (ours, theirs):
                Path(cache, "kit").symlink_to(kit.AITER.ensure().parent)
            return {
                "ours": _sweep(folder, COLD, cache=Path(ours)),
                "autotune": _peer("autotune-cold", folder, Path(theirs)),
            }
    if step != "warm":
        return _peer(step, folder)
    _sweep(folder, WARM)  # fills the cache, which the peers then use too
    table = folder / "configs"
    shutil.rmtree(table, ignore_errors=True)
    runs = {}
    for name, more in (("first", ["-o", table]), ("afresh", []), ("again", ["-o", table, "--all"])):
        session = folder / f"{name}.ckw"
        session.unlink(missing_ok=True)
        runs[name] = _sweep(folder, WARM, "--session", session, *more)
    return runs


def _quality(ids: Sequence[int], truth: Sequence[Sequence[list[float]]]) -> str:
    losses, good = [], 0
    for chosen, shape in zip(ids, truth, strict=True):
        best = min(shape)
        noise = 2 * math.hypot(*(spread / math.sqrt(count) for _, spread, count in (best, shape[chosen])))
        losses.append(shape[chosen][0] / best[0] - 1)
        good += shape[chosen][0] - best[0] <= max(0.01 * best[0], noise)
    return f"within 1% or tied on {good}/{len(ids)} shapes, at worst {max(losses):.1%} slower"


def _report(folder: Path) -> None:
    cold, warm, autotune, aiter, agree, truth = (
        json.loads((folder / f"{step}.json").read_text()) for step in STEPS[:-1]
    )
    ours, seconds = warm["first"], statistics.median(run["seconds"] for run in warm.values())
    print(f"{len(WARM)} shapes, {len(aiter['found'][0])} candidates, {os.cpu_count()} cores")
    print(f"warm sweep: {seconds:.1f} s, the median of {[round(run['seconds'], 1) for run in warm.values()]}")
    for name, peer in (("triton.autotune", autotune), ("AITER's procedure", aiter)):
        print(f"  {name}: {peer['seconds']:.1f} s, {peer['seconds'] / seconds:.1f}× as long")
    mine, theirs = cold["ours"]["seconds"], cold["autotune"]["seconds"]
    print(
        f"cold sweep of {len(COLD)} shapes: {mine:.1f} s; triton.autotune {theirs:.1f} s, {theirs / mine:.1f}× as long"
    )
    picks = {f"ours ({name})": run["ids"] for name, run in warm.items()}
    picks |= {"triton.autotune": autotune["found"], "AITER's procedure": [us.index(min(us)) for us in aiter["found"]]}
    for name, ids in picks.items():
        print(f"winners of {name}: {_quality(ids, truth['found'])}")
    for name, words in (("again", "into the same table"), ("afresh", "with no table")):
        changed = sum(before != after for before, after in zip(ours["ids"], warm[name]["ids"], strict=True))
        print(f"a second sweep {words}: {changed}/{len(WARM)} rows change")
    pairs = list(zip(ours["us"], agree["found"], strict=True))
    close = sum(abs(us - peer) <= max(0.03 * peer, 0.3) for us, peer in pairs)
    print(f"us within 3% or 0.3 µs of AITER's procedure: {close}/{len(pairs)}")
    for problem, (us, peer) in zip(WARM, pairs, strict=True):
        print(f"  {problem}: {us:.2f} against {peer:.2f} ({us / peer - 1:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        print(json.dumps(_run_peer(arguments.peer, arguments.folder)))
        return
    arguments.folder.mkdir(exist_ok=True)
    for step in sorted(arguments.steps, key=STEPS.index):
        if step == "report":
            _report(arguments.folder)
        else:
            (arguments.folder / f"{step}.json").write_text(json.dumps(_step(step, arguments.folder)))


if __name__ == "__main__":
    main()
