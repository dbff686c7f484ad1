"""AITER's FlyDSL kernel for bf16 on the emulator, with its inline assembly and its semaphores."""

import pytest
import torch

from engine.compiler import cache
from engine.compiler.emulation import EmulatorCompiler
from engine.compiler.launches import Launch, LaunchPlan
from engine.compiler.library import FILE_NAME, EmulatedKernel
from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Candidate, Case, Problem, Status
from engine.ops.bf16 import hgemm
from engine.ops.bf16.spec import OP
from tests.support.bf16_sweeps import flydsl_kernel
from tests.support.kernels import MI300X, MI355X, builder, check, verify

SPLIT = 16, 64, 64, 3, 3, 1, 2, 1
ASSEMBLY = r"""
@lds = external dso_local addrspace(3) global [1024 x i8], align 16
declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @copy(ptr addrspace(1) %y, ptr addrspace(1) %x) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %at = mul i32 %lane, BYTES
  %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %x, i16 0, i64 1024, i32 159744)
  call void asm sideeffect "s_mov_b32 m0, $0\0A\09buffer_load_WIDTH $1, $2, 0 offen sc0 lds", "s,v,s"(LOADED)
  %first = call i32 asm sideeffect "global_load_dword $0, $1, off sc1", "=v,v"(ptr addrspace(1) %x)
  %other = xor i32 %at, BYTES
  %from = getelementptr i8, ptr addrspace(3) @lds, i32 %other
  %words = load <WORDS x i32>, ptr addrspace(3) %from, align 4
  %offset = insertelement <WORDS x i32> zeroinitializer, i32 %first, i32 0
  %sum = add <WORDS x i32> %words, %offset
  %to = getelementptr i8, ptr addrspace(1) %y, i32 %at
  call void asm sideeffect "global_store_WIDTH $0, $1, off sc0 sc1", "v,v"(ptr addrspace(1) %to, <WORDS x i32> %sum)
  ret void
}
declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1), i16, i64, i32)
""".replace("LOADED", "ptr addrspace(3) @lds, i32 %at, ptr addrspace(8) %r")


def call(target, values, dtype, m, n, k):
    return Case(Problem.of(dtype, M=m, N=n, K=k)), flydsl_kernel(*values, gfx=target.gfx)


@pytest.mark.parametrize(("width", "words"), [("dword", 1), ("dwordx4", 4)])
def test_its_inline_assembly(tmp_path, width, words):
    """Each lane loads its words to LDS, and stores its neighbour's there plus a word that it loads from memory."""
    ir = ASSEMBLY.replace("WIDTH", width).replace("WORDS", str(words)).replace("BYTES", str(4 * words))
    launch = Launch("0.hsaco", "copy", (1, 1, 1), 64, 0, [("*i32", 0), ("*i32", 1)], (1, 1))
    built = EmulatorCompiler(stock_toolchain()).lone_kernel(ir)
    (tmp_path / launch.library).symlink_to(built / FILE_NAME)
    given = torch.arange(7, 7 + 64 * words, dtype=torch.int32).view(64, words)
    output = torch.zeros_like(given)
    EmulatedKernel(tmp_path, launch, MI355X).run([output.data_ptr(), given.data_ptr()], [0])
    expected = given[torch.arange(64) ^ 1]
    expected[:, 0] += 7
    assert torch.equal(output, expected)


@pytest.mark.slow
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_every_kind_of_call_is_right_with_and_without_split_k(today, target):
    sliced = 32, 64, 128, 2, 1, 1, 2, 2
    kinds = [(SPLIT, "bf16-bias"), (SPLIT, "bf16-f32out-bias"), (sliced, "bf16-bias"), (sliced, "bf16-f32out")]
    verify(today, target, [call(target, *kind, 37, 128, 768) for kind in kinds], OP.name)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bf16", "bf16-f32out"])
def test_a_sample_has_every_split_of_its_tiles(today, dtype):
    case, candidate = call(MI355X, SPLIT, dtype, 40, 4096, 3072)
    (built,) = builder(today, MI355X, OP.name).build([(case, candidate)])
    plan = LaunchPlan.read(cache.entry(built.artefact))
    assert (plan.launches[0].grid, plan.workspaces, plan.zeroed) == ([192, 3, 1], [1024, 1024], [3, 4])
    result = check(today, MI355X, case, candidate, built.artefact, op=OP.name)
    assert result.status is Status.OK and "of 192 tiles, edges included" in result.verified


@pytest.mark.slow
def test_a_kernel_that_leaves_out_a_split_is_caught(today, monkeypatch):
    case, candidate = call(MI355X, SPLIT, "bf16-bias", 37, 128, 768)
    (built,) = builder(today, MI355X, OP.name).build([(case, candidate)])
    plan = LaunchPlan.read(cache.entry(built.artefact))
    short = plan._replace(launches=[plan.launches[0]._replace(grid=[6, 2, 1])])
    monkeypatch.setattr(LaunchPlan, "read", lambda _: short)
    assert check(today, MI355X, case, candidate, built.artefact, op=OP.name).status is Status.WRONG


@pytest.mark.matrix
def test_the_one_kernel_that_aiter_allows_on_a_large_problem(today):
    case, candidate = call(MI355X, (256, 256, 64, 2, 1, 2, 4, 1), "bf16-bias", 4100, 4096, 4096)
    verify(today, MI355X, [(case, candidate), (Case(OP.small_problem(case.problem, candidate)), candidate)], OP.name)


def _spread(winners):
    """The first winner, from the smallest up, of each tile, layout of warps, split, depth, and kind of call or card."""
    chosen = {}
    for each in sorted(winners, key=lambda each: (OP.work(each.problem), str(each))):
        params = each.candidate.instance.params
        tile, warps = OP.tile(each.candidate.instance)[:3], tuple(params[name] for name in hgemm.WARPS)
        traits = tile, warps, params["split_k"], params["stages"], (each.problem.dtype, params["split_k"] > 1)
        for trait in (*enumerate(traits), each.candidate if each.target.gfx == "gfx942" else None):
            chosen.setdefault(trait, each)
    return list(dict.fromkeys(chosen.values()))


@pytest.mark.matrix
def test_a_spread_of_amds_winners(today):
    """Each is sampled at its row's N and K, with an M of at most 1024, and checked whole at a smaller size."""
    spread = _spread(OP.catalog(today, MI355X).flydsl.winners)
    assert len(spread) > 30
    for target, problem, candidate, _ in spread:
        own = Candidate(hgemm.instance_of(candidate.instance.params, target.gfx))
        sizes = dict.fromkeys((problem.resized(M=min(problem.shape[0], 1024)), OP.small_problem(problem, own)))
        verify(today, target, [(Case(each), own) for each in sizes], OP.name)
        print(target.gfx, *sizes, OP.summary(own.instance), sep=" | ", flush=True)
