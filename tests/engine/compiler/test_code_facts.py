import re
from dataclasses import replace
from itertools import product

import pytest

from engine.compiler.facts import facts_of
from engine.compiler.toolchain import stock_toolchain
from engine.core.code_facts import KernelFacts, occupancy
from tests.support.kernels import builder, call

BARE = KernelFacts("", 64, 0, 0, 0, 0, 0, 0, 0, 0, (), "")


def test_each_instance_gets_its_own_kernel_from_a_shared_code_object(tree):
    calls = [call(tree, 78, "int8", 16, 128, 4096), call(tree, 34, "int8", 16, 128, 4096)]
    for (_, candidate), built in zip(calls, builder(tree).build(calls), strict=True):
        facts, params = facts_of(built.artefact), candidate.instance.params
        kernel, (m, n, k) = facts.kernels[0], (params[f"{side}PerBLOCK"] for side in "MNK")
        assert facts.launched and len(facts.kernels) == 1
        assert (facts.gfx, kernel.wave_size, kernel.vgpr_spills) == ("gfx942", 64, 0)
        assert {each.lds_bytes for each in facts.kernels} == {(m + n) * k}  # a step of K, of both operands
        highest = max(int(number) for number in re.findall(r"\bv(?:\[\d+:)?(\d+)", kernel.disassembly))
        assert highest < kernel.vgprs <= highest + 4 + kernel.agprs
        per_step = m * n * k // (16 * 16 * 32) // (params["BLOCK_SIZE"] // 64)
        assert dict(kernel.main_loop)["matrix"] % per_step == 0 and "; main loop" in kernel.disassembly
        assert "v_mfma_i32_16x16x32_i8" in kernel.disassembly and "--offload-arch=gfx942" in facts.log


@pytest.mark.parametrize("key", ["", "0" * 32, "..", "/etc"])
def test_a_key_that_names_no_build_has_no_facts(key):
    assert facts_of(key) is None


@pytest.mark.parametrize("gfx", ["gfx942", "gfx950", "gfx1100", "gfx1102", "gfx1201"])
def test_occupancy_is_what_the_compiler_reckons(gfx, tmp_path):
    cases = list(product((24, 65, 100, 129, 250), (0, 10240, 20480, 61440), (128, 256)))
    source = "".join(
        f"@lds{at} = addrspace(3) global [{lds} x i8] undef\n"
        f'define amdgpu_kernel void @k{at}() "amdgpu-flat-work-group-size"="{threads},{threads}" {{\n'
        f'  call void asm sideeffect "", "~{{v{vgprs - 1}}}"()\n'
        + f"  store volatile i8 0, ptr addrspace(3) @lds{at}\n" * bool(lds)
        + "  ret void\n}\n"
        for at, (vgprs, lds, threads) in enumerate(cases)
    )
    (tmp_path / "k.ll").write_text(source)
    flags = ("--target=amdgcn-amd-amdhsa", f"-mcpu={gfx}", "-nogpulib", "-w", "-O1", "-S", "-o", "-")
    said = re.findall(r"; Occupancy: (\d+)", stock_toolchain().run(*flags, tmp_path / "k.ll"))
    lanes = 64 if gfx.startswith("gfx9") else 32
    for (vgprs, lds, threads), waves in zip(cases, said, strict=True):
        room = occupancy(replace(BARE, wave_size=lanes, vgprs=vgprs, lds_bytes=lds), gfx, threads)
        # The compiler counts the fullest SIMD, and lets registers hold part of a workgroup.
        assert abs(room.waves - int(waves)) < max(1, threads / lanes / 4), (vgprs, lds, threads)


def test_what_limits_occupancy_is_named():
    assert occupancy(replace(BARE, vgprs=153, lds_bytes=40960), "gfx942", 256).limit == "LDS"
    assert occupancy(replace(BARE, vgprs=153, lds_bytes=40960), "gfx950", 256).limit == "vector registers"
    assert occupancy(BARE, "gfx9999", 256) is None
