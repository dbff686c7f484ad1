"""Times `check`, `merge` and `compare` as commands, start-up included: python -m benchmarks.tables [ROWS]"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from engine.aiter import open_tree
from engine.tables.check import instance_names
from engine.tables.kinds import A8W8
from engine.tables.tuned_csv import HEADER


def made_up_table(path: Path, rows: range, header: str = HEADER) -> Path:
    """Twenty Ms a layer, in both dtypes. One shape in ten has a split-K row, and so a finding."""
    names, chance = instance_names(open_tree(), A8W8), random.Random(rows.start)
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


def timed(label: str, *words: object) -> None:
    cpu, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "workbench", *map(str, words)], capture_output=True, text=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - cpu.ru_utime - cpu.ru_stime
    print(
        f"{label:24}{wall:6.2f} s, {used:5.2f} s of CPU, exit {done.returncode}: {done.stderr.splitlines()[-1][-70:]}"
    )


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, half = Path(name), count // 2
        whole = made_up_table(folder / "whole.csv", range(count))
        first = made_up_table(folder / "first.csv", range(half))
        second = made_up_table(folder / "second.csv", range(half // 2, half // 2 + half))
        old = made_up_table(folder / "old.csv", range(half, count), HEADER.removeprefix("gfx,"))
        timed("check", "check", whole)
        timed("merge, overlapping", "merge", first, second, "-o", folder / "a.csv")
        timed("merge, converting", "merge", first, old, "-o", folder / "b.csv")
        timed("compare", "compare", first, second)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
