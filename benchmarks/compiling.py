"""The CPU time to compile CK instances for a GPU, beside a build of what AITER's generator emits.

    python -m benchmarks.compiling SHAPES.csv [--every N]

Ours is built for the file's int8 rows, from an empty cache, in the batches that a sweep uses. AITER's time is
given for int8 alone, which is like for like, and for int8 and fp8, which its later tuners build whatever the file
holds. Both sides run one compiler at a time, in turns, and both are timed with their host pass.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from engine.compiler import cache
from engine.compiler.aiter_tree import open_tree
from engine.compiler.ck import CODE_OBJECT, CkCompiler
from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Candidate, Case
from engine.core.targets import amd_targets
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.ops.base import Environment
from engine.scheduler.build_queue import UNITS_A_BUILD
from engine.shapes.read import read_shapes
from tests.support import aiter_build


def _cpu_seconds(work: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth instance")
    arguments = parser.parse_args()
    op, target, tree, toolchain = OP, amd_targets()[0], open_tree(), stock_toolchain()
    problems = [each for each in read_shapes([arguments.shapes], op, None, target).problems if each.dtype == "int8"]
    instances = [each for each in dict.fromkeys(read_instances(tree)) if each.kernel_id is not None]
    instances = instances[arguments.every // 2 :: arguments.every]

    with tempfile.TemporaryDirectory() as name:
        os.environ["CK_WORKBENCH_CACHE"], folder = name, Path(name)
        aiter_build.generate(tree, folder)
        compiler = CkCompiler("a8w8", tree, toolchain, target, "gpu")
        ours = warm = 0.0
        theirs = dict.fromkeys(op.dtypes, 0.0)
        same = []
        for first in range(0, len(instances), UNITS_A_BUILD):
            batch = instances[first : first + UNITS_A_BUILD]
            pairs = [(Case(problem), Candidate(instance)) for instance in batch for problem in problems]
            calls = [op.call(*pair, Environment(tree, target, "gpu")) for pair in pairs]
            build = partial(compiler.build, [(call.instance, call.sizes) for call in calls])
            mine, again = _cpu_seconds(build), _cpu_seconds(build)
            compile_plain = partial(aiter_build.compile_instance, tree, toolchain, folder, arch=target.gfx)
            plain = {
                dtype: sum(_cpu_seconds(partial(compile_plain, each, dtype)) for each in batch) for dtype in op.dtypes
            }
            listed = ", ".join(f"{dtype} {seconds:.1f} s" for dtype, seconds in plain.items())
            print(f"ids {[each.kernel_id for each in batch]}: ours {mine:.1f} s; AITER's {listed}", flush=True)
            libraries = {(cache.entry(key) / CODE_OBJECT).resolve() for key in build() if key}
            built = {
                name: code for path in libraries for name, code in aiter_build.instructions(toolchain, path).items()
            }
            for each in batch:
                for kernel, code in aiter_build.instructions(
                    toolchain, folder / f"{each.kernel_id}-int8.hsaco"
                ).items():
                    if kernel in built:
                        same.append(built[kernel] == code)
            ours, warm = ours + mine, warm + again
            theirs = {dtype: theirs[dtype] + plain[dtype] for dtype in theirs}
    count = len(instances)
    print(f"{count} instances, {len(problems)} shapes, {toolchain.version}, {target.gfx}; CPU seconds an instance:")
    print(f"ours, int8: {ours / count:.1f}; with a warm cache {warm / count:.3f}")
    for what, seconds in (("int8, like for like", theirs["int8"]), ("int8 and fp8", sum(theirs.values()))):
        print(f"AITER's, {what}: {seconds / count:.1f}; ours is {ours / seconds:.2f} of that")
    print(f"kernels with the same instructions as AITER's: {sum(same)}/{len(same)}")


if __name__ == "__main__":
    main()
