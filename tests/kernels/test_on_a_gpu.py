"""What only a real GPU can show, with AITER's Triton kernel. Either vendor's will do."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree
from engine.devices.driver import has_driver
from engine.session.store import read_board
from engine.tables.triton_dialect import A8W8_FAMILY, CONFIGS, dialect_in, dialect_of

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu"), pytest.mark.skipif(not has_driver(), reason="no GPU")]

BUSY = """
import torch
x = torch.ones(8192, 8192, device="cuda", dtype=torch.half)
print(float((x @ x)[0, 0]), flush=True)
while True:
    x @ x
"""


def sweep(folder, *more, which="--instances=0,1,2,3,4,5", env=None):
    (folder / "shapes.txt").write_text("64 1280 8192\n")
    files = ["-i", folder / "shapes.txt", "-o2", folder / "all.csv"]
    command = [sys.executable, "-m", "workbench", "sweep", "--op=a8w8-triton", which, *files, *more]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader((folder / "all.csv").read_text().splitlines())), done.stderr


def test_an_illegal_access_costs_the_candidates_that_make_it(tmp_path):
    shutil.copytree(kit.AITER.ensure() / "aiter/ops/triton", tmp_path / "aiter/ops/triton")
    kernel, store = tmp_path / "aiter/ops/triton/_triton_kernels/gemm_a8w8.py", "    tl.store(c_ptrs, c, mask=c_mask)\n"
    stray = "    if BLOCK_SIZE_N == 32 and BLOCK_SIZE_K == 128:\n        c_ptrs += 2**44\n"
    kernel.write_text(kernel.read_text().replace(store, stray + store, 1))
    rows, _ = sweep(tmp_path, "--aiter", tmp_path)
    assert {("x32x128" in row["kernelName"], row["status"]) for row in rows} == {(True, "crashed"), (False, "ok")}


def test_another_process_on_the_gpu_is_noticed(tmp_path):
    rows, _ = sweep(tmp_path)
    assert {row["reason"] for row in rows} == {""}
    with subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            rows, said = sweep(tmp_path)
        finally:
            other.kill()
    assert {row["reason"] for row in rows} == {"timed while another process was using the GPU"}
    assert "another process" in said


@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_a_sweep_races_the_shipped_config_and_replaces_only_its_own_bucket(request, tmp_path, aiter):
    """The copy of AITER is given a slow config for this GPU, which splits K where the kernel can."""
    root, session = tmp_path / "copy", tmp_path / "swept.ckw"
    shutil.copytree(request.getfixturevalue(aiter).package / "ops/triton", (root / CONFIGS).parent)
    sweep(tmp_path, "--aiter", root, "--session", tmp_path / "first.ckw", which="--top=1")
    dialect = dialect_of(read_board(tmp_path / "first.ckw").setup)
    slow = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1, "num_stages": 1}
    slow |= {"NUM_KSPLIT": 2} if dialect.takes("NUM_KSPLIT") else {}
    for name in dialect.shipped:
        (root / CONFIGS / dialect.folder / name).unlink()
    (root / CONFIGS / dialect.folder / dialect.default).write_text(json.dumps({"any": slow}))
    dialect = dialect_in(AiterTree(root, "option"), read_board(tmp_path / "first.ckw").setup.target.gfx, A8W8_FAMILY)

    force = [] if dialect.stem else ["--force"]  # its one file serves every N and K
    (tmp_path / "cache").mkdir()
    cold = {**os.environ, "CK_WORKBENCH_CACHE": str(tmp_path / "cache")}
    sweep(tmp_path, "--aiter", root, "--session", session, "-o", root / CONFIGS, *force, which="--top=4", env=cold)
    board = read_board(session)
    (problem,) = board.plans
    row, written = board.row(problem), root / CONFIGS / dialect.folder / dialect.file_name(problem)
    assert board.baseline(problem).us > row.result.us
    configs = [dialect.config(json.loads(written.read_text()), m) for m in (32, 64, 65)]
    ours = dialect.spelled(row.candidate.instance)
    assert configs == ([slow, ours, slow] if dialect.stem else [ours] * 3)
