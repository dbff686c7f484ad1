"""Run as a program beside one version of Triton: builds some calls, and then launches them as far as no GPU allows.

It takes a step (`build` or `launch`) and prints what happened as JSON. The two steps need a process each, since a
builder must do without torch and a launch has real tensors.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Case, Problem, Target
from engine.ops import load_op
from engine.ops.base import Environment

OP = load_op("a8w8-triton")
PROBLEMS = (
    Problem.of("int8", M=16, N=128, K=4096),  # a recent AITER ships a split-K config for this on gfx942
    Problem.of("fp8", M=15, N=200, K=96),  # nothing is aligned, and AITER shrinks the tile
    Problem.of("int8", M=32768, N=40960, K=256),  # the output is beyond 2 GiB
)


def calls(environment):
    """AITER's own config where it has one, else a small one of ours."""
    catalog = OP.catalog(environment.tree, environment.target)
    first, second, third = catalog.plans(PROBLEMS, False)
    small = [min(plan.estimates, key=lambda each: each.candidate.instance.kernel_id) for plan in (first, second, third)]
    chosen = (first.baseline or small[0].candidate, small[1].candidate, small[2].candidate)
    return [(Case(problem), candidate) for problem, candidate in zip(PROBLEMS, chosen, strict=True)]


def build(environment):
    built = OP.builder(environment, print).build(calls(environment))
    return {"artefacts": [each.artefact for each in built], "imported torch": "torch._C" in sys.modules}


def launch(environment):
    """The real runner on real tensors, which are never touched. Only the driver and the final call are stand-ins."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    from engine.ops.a8w8_triton.run import TritonRunner
    from engine.ops.gemm import operand_dtypes

    target = environment.target
    gpu = GPUTarget("hip", target.gfx, 64) if target.amd else GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=lambda: gpu, get_current_device=lambda: 0, get_current_stream=lambda _: 0)
    )
    run, found = triton.JITFunction.run, []
    triton.JITFunction.run = lambda self, *args, warmup, **more: run(self, *args, warmup=True, **more)
    triton.knobs.compilation.listener = lambda *, metadata, cache_hit, **_: found.append((metadata["name"], cache_hit))
    runner = TritonRunner(OP, environment, None)
    for case, candidate in calls(environment):
        m, n, k = case.problem.shape
        values, scales = (getattr(torch, name.removeprefix("torch.")) for name in operand_dtypes(case.problem, target))
        layout = (((m, n), torch.bfloat16), ((m, k), values), ((n, k), values), ((n,), scales), ((m,), scales))
        runner.kernel(case, candidate, "").launch([torch.empty(shape, dtype=dtype) for shape, dtype in layout])
    return {"kernels": found}


if __name__ == "__main__":
    step, root, *archs = sys.argv[1:]
    tree = AiterTree(Path(root), "option")
    done = {gfx: {"build": build, "launch": launch}[step](Environment(tree, Target(gfx, 304), "gpu")) for gfx in archs}
    binaries = [path.suffix for path in cache.entry("triton").glob("*/*") if path.suffix in (".hsaco", ".cubin")]
    print(json.dumps({"triton": sys.modules["triton"].__version__, "binaries": sorted(binaries), **done}))
