"""Run as a program beside one version of Triton: prints, as JSON, the launches of some calls of every Triton op.

With `build` they are the plans that the builder records, and with `launch` what AITER's wrapper hands to Triton's
launcher, given real tensors. The two steps need a process each, since a builder must do without torch.
"""

import hashlib
import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree
from engine.compiler.launches import KernelArguments, LaunchPlan
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.triton.source import KernelSource, as_launched

CALLS = (
    ("a8w8-triton", Problem.of("fp8", M=1, N=200, K=96), {}),  # Triton compiles a 1 in, and AITER may shrink the tile
    ("a8w8-triton", Problem.of("int8", M=32768, N=40960, K=256), {}),  # the output is beyond 2 GiB
    ("bf16", Problem.of("bf16-bias", M=15, N=128, K=1024), {"NUM_KSPLIT": 4}),
    ("a8w8-blockscale-triton", Problem.of("fp8", M=16, N=256, K=512), {}),
    ("a8w8-batched-triton", Problem.of("int8", B=3, M=16, N=40, K=256), {}),
    ("a4w4-triton", Problem.of("fp4", M=32, N=64, K=1024), {"NUM_KSPLIT": 2}),
)


def calls(target):
    config = {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 4, "num_warps": 2}
    config |= {"num_stages": 2, **({"waves_per_eu": 2, "matrix_instr_nonkdim": 16} if target.amd else {})}
    runnable = ((load_op(name), *rest) for name, *rest in CALLS if load_op(name).runs_on(target))
    return [(op, Case(problem), {**config, **more}) for op, problem, more in runnable]


def described(name, binary, grid, threads, shared, arguments, parameters):
    sizes = {"grid": list(grid), "threads": threads, "shared": shared, "parameters": parameters}
    return {"name": name, "binary": hashlib.sha256(binary).hexdigest(), "arguments": arguments, **sizes}


def build(tree, target, op, case, params):
    (built,) = op.builder(Environment(tree, target, "gpu"), print).build([(case, Candidate(Instance(params, 0, "")))])
    assert built.artefact, (op.name, target, built.unsupported)
    plan, launches = LaunchPlan.read(folder := cache.entry(built.artefact)), []
    for each in plan.launches:
        arguments = [f"buffer {value}" if kind[0] == "*" else value for kind, value in each.arguments]
        passed, binary = len(KernelArguments(each).pointing_at([0] * 8)), (folder / each.binary).read_bytes()
        launches.append(described(each.name, binary, each.grid, each.threads, each.shared_bytes, arguments, passed))
    return {"launches": launches, "workspaces": plan.workspaces}


def launch(tree, target, op, case, params):
    """The tensors are never touched. Only the driver and the launcher are stand-ins."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import CompiledKernel

    gpu = GPUTarget("hip", target.gfx, 64) if target.amd else GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=lambda: gpu, get_current_device=lambda: 0, get_current_stream=lambda _: 0)
    )
    layouts = op.buffers(case, target)
    buffers = [torch.empty(shape, dtype=getattr(torch, dtype.removeprefix("torch."))) for shape, dtype in layouts]
    known, launches = {each.data_ptr(): each for each in buffers}, []

    def argument(value):
        if not torch.is_tensor(value):
            return value
        known.setdefault(value.data_ptr(), value)
        return f"buffer {list(known).index(value.data_ptr())}"

    def launcher(kernel):
        def run(*given):
            kinds, facts = kernel.src.signature.values(), kernel.metadata
            values = zip(given[-len(kinds) :], kinds, strict=True)
            arguments = [argument(value) for value, kind in values if kind != "constexpr"]
            head = re.search(r"^define .*(?:amdgpu|ptx)_kernel .*", kernel.asm["llir"], re.M)[0]
            threads, count = facts.num_warps * gpu.warp_size, len(re.findall(r" %\w+[,)]", head))
            launches.append(described(facts.name, kernel.kernel, given[:3], threads, facts.shared, arguments, count))

        return run

    wrapper = KernelSource(tree, op.family).load(target)
    os.environ.update(TRITON_CACHE_DIR=str(cache.entry("launched")), TRITON_STORE_BINARY_ONLY="0")
    with patch.multiple(CompiledKernel, run=property(launcher), launch_metadata=lambda *_: None):
        op.call(wrapper, buffers, as_launched(wrapper, params, op.lookup_sizes(case.problem)))
    return {"launches": launches, "workspaces": [each.nbytes for each in list(known.values())[len(buffers) :]]}


if __name__ == "__main__":
    step, root, *archs = sys.argv[1:]
    tree, work = AiterTree(Path(root), "option"), {"build": build, "launch": launch}[step]
    targets = [Target(gfx, 304) for gfx in archs]
    done = {target.gfx: [work(tree, target, *call) for call in calls(target)] for target in targets}
    print(json.dumps({"triton": sys.modules["triton"].__version__, "torch": "torch._C" in sys.modules, "calls": done}))
