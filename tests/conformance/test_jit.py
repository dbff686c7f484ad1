"""The kit's AITER builds a table that we exported with its own JIT, and runs the kernel that we verified."""

import json
import os
import re
import subprocess
import sys

import pytest

from engine.compiler import cache
from engine.compiler.flags import aiter_flags
from engine.compiler.toolchain import stock_toolchain
from engine.tables.a8w8 import default_id
from tests.support import simulated
from tests.support.emulated_aiter import launches
from tests.support.kernels import MI300X, MI355X, builder, call
from workbench.cli.main import main

pytestmark = pytest.mark.slow

N, K = 144, 2048
# Makes each call on inputs for which no step rounds, and fails unless every output is right.
PRODUCTION = """
import json, sys
import aiter, torch
torch.manual_seed(0)
for dtype, m, n, k, has_bias in json.loads(sys.argv[1]):
    operands, scales = {"int8": (torch.int8, torch.bfloat16), "fp8": (aiter.dtypes.fp8, torch.float32)}[dtype]
    x, w = (torch.randint(-1, 2, (rows, k)).float() for rows in (m, n))
    x_scale, w_scale = (torch.randint(1, 3, (rows, 1)).to(scales) for rows in (m, n))
    bias = 4 * torch.randint(-2, 3, (n,)).bfloat16() if has_bias else None
    y = aiter.gemm_a8w8(x.to(operands), w.to(operands), x_scale, w_scale, bias)
    torch.testing.assert_close(y.float(), x @ w.T * x_scale * w_scale.T + (bias if has_bias else 0), rtol=0, atol=0)
"""


def exported(folder, target, kernel_id, dtype, m):
    """The table of a sweep of that instance alone."""
    shapes, table = folder / "shapes.csv", folder / f"tuned-{kernel_id}.csv"
    shapes.write_text(f"M,N,K,q_dtype_w\n{m},{N},{K},{dtype}\n")
    where = ["--device", "emulator", "--gpu", target.name, "--instances", str(kernel_id)]
    assert main(["sweep", "-i", str(shapes), *where, "-o", str(table), "--allow-estimates", "--force"]) == 0
    return table


def comparable(kernels):
    """Each kernel's name with all its template arguments, less the epilogue's type, which is ours or AITER's."""
    epilogue = r"a8w8::Epilogue|(RowwiseScale|MultiplyMultiplyAdd)<[^>]*>"
    return [re.sub(epilogue, "", name) for name in stock_toolchain().demangle(kernels)]


def run_by_aiter(folder, table, calls, **variables):
    """The kernel that each call launches, in a new process."""
    before, sizes = len(launches(folder)), [(case.problem.dtype, *case.problem.shape, case.bias) for case, _ in calls]
    environment = {**os.environ, "AITER_CONFIG_GEMM_A8W8": str(table), **variables}
    command = [sys.executable, "-c", PRODUCTION, json.dumps(sizes)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return [comparable(launch.kernels) for launch in launches(folder)[before:]]


def run_by_us(tree, target, calls):
    folders = (cache.entry(built.artefact) for built in builder(tree, target).build(calls))
    return [comparable((folder / "launched").read_text().split()) for folder in folders]


def files_of(tree):
    return {path: path.stat().st_mtime_ns for path in tree.root.rglob("*") if "__pycache__" not in path.parts}


def test_an_exported_row_is_the_kernel_that_runs_and_a_new_row_needs_a_rebuild(tree, install_aiter, tmp_path):
    first, second = (exported(tmp_path, MI300X, kernel_id, "int8", 16) for kernel_id in (34, 68))
    calls = [
        call(tree, 34, "int8", 16, N, K),
        call(tree, 34, "int8", 15, N, K, bias=True),  # padded to the row
        call(tree, default_id(17, N, K), "int8", 17, N, K),  # beyond it
    ]
    changed = [call(tree, 68, "int8", 16, N, K)]
    verified = run_by_us(tree, MI300X, calls + changed)
    assert len({name for (name,) in verified}) == 4

    kit, folder = files_of(tree), install_aiter(MI300X)
    assert run_by_aiter(folder, first, calls) == verified[:3]
    assert run_by_aiter(folder, second, changed) == verified[:1]
    assert run_by_aiter(folder, second, changed, AITER_REBUILD="1") == verified[3:]
    assert files_of(tree) == kit

    commands = (folder / "jit/build/module_gemm_a8w8/build/build.ninja").read_text()
    for_the_gpu = r"-mllvm \S+|-f\S*(?:gpu|offload)\S*|-O\d"
    ours = " ".join([*aiter_flags(tree, stock_toolchain()), "-fno-gpu-rdc"])  # which is clang's default
    assert set(re.findall(for_the_gpu, commands)) == set(re.findall(for_the_gpu, ours))


def test_a_row_runs_only_on_its_own_gpu_and_with_that_gpus_fp8(tree, install_aiter, tmp_path):
    """The environment is combined with simulated GPUs, whose cache is another."""
    table = exported(tmp_path, MI355X, 68, "fp8", 16)
    rows_of_another = exported(tmp_path, MI300X, 34, "int8", 16).read_text().partition("\n")[2]
    table.write_text(table.read_text() + rows_of_another)  # the generator would take the last row for a shape
    calls = [call(tree, 68, "fp8", 16, N, K)]
    verified = run_by_us(tree, MI355X, calls)

    folder = install_aiter(MI355X, simulated.environment(tmp_path / "gpus", ["MI355X"]))
    assert run_by_aiter(folder, table, calls) == verified
    assert not (tmp_path / "gpus/builds").exists()
