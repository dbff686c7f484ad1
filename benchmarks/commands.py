"""Times each command, start-up included, on an input of the usual size and on one ten times that.

    python -m benchmarks.commands [WORD ...]

With words, only the commands whose label has one. A first run also fits estimators and builds a kernel: run it twice.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.compiler.aiter_tree import open_tree
from engine.core.model import Problem
from engine.core.workload import Entry
from engine.ops.a8w8.instances import read_instances
from engine.session.store import read_board
from engine.tables.tuned_csv import HEADER
from tests.support.bundles import recorded
from tests.support.made_up import write_session


def made_up_table(path: Path, rows: range, header: str = HEADER) -> Path:
    """Twenty Ms a layer, in both dtypes. One shape in ten has a split-K row, and so a finding."""
    names, chance = {each.kernel_id: each.name for each in read_instances(open_tree())[:-1]}, random.Random(rows.start)
    lines = [header]
    for row in rows:
        shape, fp8 = divmod(row, 2)
        m, n, kernel = 16 * (shape % 20 + 1), 16 * (shape // 20 + 1), shape % len(names)
        dtype, split_k = "torch.float8_e4m3fnuz" if fp8 else "torch.int8", int(shape % 10 == 2)
        cells = ("gfx942", 304, m, n, 8192, dtype, kernel, split_k, round(chance.uniform(5, 500), 4), names[kernel])
        named = dict(zip(HEADER.split(","), (*cells, 1.5, 2.5, 0.0), strict=True))
        lines.append(",".join(str(named[column]) for column in header.split(",")))
    path.write_text("\n".join(lines) + "\n")
    return path


def _shapes(path: Path, count: int, columns: str = "M,N,K") -> Path:
    """Sizes that are the same in every run, and unlike any that AITER ships."""
    chance = random.Random(count)
    sizes = [(chance.randint(1, 9000), 128 * chance.randint(2, 99), 256 * chance.randint(4, 40)) for _ in range(count)]
    more = ",8,2" if "topk" in columns else ""
    path.write_text(f"{columns}\n" + "".join(f"{m},{n},{k}{more}\n" for m, n, k in sizes))
    return path


def _log(path: Path, lines: int) -> Path:
    miss = "[aiter] shape is M:{}, N:1280, K:8192, not found tuned config in a8w8_tuned_gemm.csv, will use default"
    chatter = "INFO 12:00:00 [metrics] Avg prompt throughput: 812.4 tokens/s, Running: {} reqs"
    path.write_text("".join((chatter if at % 100 else miss).format(1 + at // 100) + "\n" for at in range(lines)))
    return path


def _sessions(folder: Path, count: int) -> tuple[Path, Path]:
    """80 results for each problem, with 25 Ms a layer: as a plain sweep, and as a workload."""
    plain, workload, tree = folder / "plain.ckw", folder / "workload.ckw", open_tree()
    problems = [Problem.of("int8", M=16 * (at % 25 + 1), N=1024 + 128 * (at // 25), K=8192) for at in range(count)]
    write_session(plain, problems, 80, list(dict.fromkeys(read_instances(tree)))[:80])
    entries = [Entry("a8w8", (each,), f"layer {at // 25}", 1 + at % 7) for at, each in enumerate(problems)]
    board = read_board(plain)  # a bundle starts from the tree's tables, so it needs the tree's dialect
    board.apply(replace(board.started, dialect=board.op.catalog(tree, board.setup.target).table_dialect))
    recorded(tree, entries, board).save_copy(workload)
    return plain, workload


def _commands(folder: Path, scale: int) -> dict[str, tuple[object, ...]]:
    """Each label gives the size at a scale of 1, which is a usual one."""
    rows = 5000 * scale
    whole = made_up_table(folder / "whole.csv", range(rows))
    first = made_up_table(folder / "first.csv", range(rows // 2))
    second = made_up_table(folder / "second.csv", range(rows // 4, 3 * rows // 4))
    old = made_up_table(folder / "old.csv", range(rows // 2, rows), HEADER.removeprefix("gfx,"))
    shapes = _shapes(folder / "shapes.csv", 500 * scale)
    layers = _shapes(folder / "moe.csv", 500 * scale, "token,model_dim,inter_dim,expert,topk")
    session = folder / "made-up.ckw"
    write_session(session, [Problem.of("int8", M=1 + at, N=1280, K=8192) for at in range(100 * scale)], 80)
    measured, workload = _sessions(folder, 125 * scale)
    sweep = ("sweep", "-i", _shapes(folder / "few.csv", 10 * scale), "--instances=78", "--device=emulator")
    kept = (*sweep, "--session", folder / "swept.ckw")
    return {
        "`--help`": ("--help",),
        "`--version`": ("--version",),
        "`doctor`": ("doctor",),
        "`shapes`, 500 rows": ("shapes", shapes),
        "`shapes`, a log of 100,000 lines": ("shapes", _log(folder / "server.log", 100_000 * scale)),
        "`shapes --grid`, 500 rows": ("shapes", shapes, "--grid"),
        **{
            f"`rank --top 8` of `{op}`, 500 shapes": ("rank", "--top=8", "--op", op, "-i", listed)
            for op, listed in (("a8w8", shapes), ("a8w8-bpreshuffle", shapes), ("moe-2stage", layers))
        },
        "`sweep` of one built instance on the emulator, 10 shapes": kept,
        "the same again, resumed and exported": (*kept, "-o", folder / "tuned.csv", "--allow-estimates"),
        "`export`, a session of 10,000 results": ("export", measured, "-o", folder / "exported.csv"),
        "`export -o2`, the same": ("export", measured, "-o2", folder / "all.csv"),
        "`report`, the same": ("report", measured, "-o", folder / "report.html"),
        "`export`, a bundle of the same as a workload": ("export", workload, "-o", folder / "bundle"),
        "`report`, that workload": ("report", workload, "-o", folder / "workload.html"),
        "`check`, 5,000 rows": ("check", whole),
        "`check --shapes`, with 500 shapes": ("check", whole, "--shapes", shapes),
        "`merge`, 5,000 rows that overlap": ("merge", first, second, "-o", folder / "a.csv"),
        "`merge`, converting an old header": ("merge", first, old, "-o", folder / "b.csv"),
        "`compare`, two tables of 2,500 rows": ("compare", first, second),
        "`setups`, a session of 8,000 results": ("setups", session),
        "`compare`, two sessions of 8,000 results": ("compare", session, session),
    }


def _timed(words: Sequence[object]) -> str:
    """Wall time, and in brackets that of the CPU where another program had the cores."""
    before, start = os.times(), time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "workbench", *map(str, words)], capture_output=True, text=True)
    wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    if done.returncode > 1 or not (done.stdout or done.stderr) or "Traceback" in done.stderr:
        raise SystemExit(done.stderr)
    return f"{wall:.2f} s" + (f" ({cpu:.2f})" if wall > 1.3 * cpu + 0.3 else "")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        usual, large = (_commands(Path(tempfile.mkdtemp(dir=name)), scale) for scale in (1, 10))
        print("| command, and its usual size | usual | ten times |\n|---|---|---|")
        for label in usual:
            if sys.argv[1:] == [] or any(word in label for word in sys.argv[1:]):
                print(f"| {label} | {_timed(usual[label])} | {_timed(large[label])} |", flush=True)


if __name__ == "__main__":
    main()
