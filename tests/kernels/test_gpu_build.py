"""The build for an AMD GPU, as far as it can be followed without one."""

import ctypes
import re
import shutil
import subprocess
import sys

import pytest

from engine.compiler import cache, kit
from engine.compiler.ck import CODE_OBJECT, CkCompiler
from engine.compiler.library import FILE_NAME
from engine.compiler.toolchain import stock_toolchain
from engine.core.paths import ROOT
from tests.support import aiter_build
from tests.support.kernels import MI300X, call, call_of

HIP_RUNTIME = kit.CondaPart("hip-runtime-for-tests", "a HIP runtime", 150, ("hip-runtime-amd",))

LOAD_AND_LAUNCH = """
import ctypes, pathlib, sys
from engine.devices.hip import load_on_hip
for word in sys.argv[2:]:
    mode, path = word.split("=", 1)
    ctypes.CDLL(path, getattr(ctypes, mode))
library = load_on_hip(pathlib.Path(sys.argv[1]))
print("loaded;", "supported:", library.supports([1, 136, 1024, 1]))
library.launch([0] * 5, [1, 136, 1024, 1])
"""


def gpu_library(tree, *pairs):
    compiler = CkCompiler("a8w8", tree, stock_toolchain(), MI300X, "gpu")
    calls = [call_of(tree, MI300X, *pair) for pair in pairs]
    return cache.entry(compiler.build([(each.instance, each.sizes) for each in calls])[0])


def test_the_bundle_holds_a_gfx942_code_object_that_llvm_can_read(tree, tmp_path):
    folder, toolchain = gpu_library(tree, call(tree, 68, "int8", 1, 136, 1024)), stock_toolchain()
    shutil.copy(folder / FILE_NAME, tmp_path)
    toolchain.run("--offloading", FILE_NAME, tool="llvm-objdump", folder=tmp_path)
    (extracted,) = tmp_path.glob("*amdgcn-amd-amdhsa--gfx942*")
    assert extracted.read_bytes() == (folder / CODE_OBJECT).read_bytes()
    assert "amdgcn-amd-amdhsa--gfx942" in toolchain.run("--notes", extracted, tool="llvm-readelf")
    assert "v_mfma_i32_16x16x32_i8" in toolchain.run("-d", extracted, tool="llvm-objdump")


@pytest.fixture(scope="module")
def small(tree):
    return gpu_library(tree, call(tree, 68, "int8", 1, 136, 1024))


@pytest.mark.parametrize(
    ("loaded", "outcome"),
    [
        ("RTLD_LOCAL=libc10_hip.so", "KernelFault.*no ROCm-capable device"),
        ("RTLD_LOCAL=libamdhip64.so RTLD_LOCAL=libc10_hip.so", "KernelFault.*no ROCm-capable device"),
        ("RTLD_GLOBAL=libamdhip64.so RTLD_LOCAL=libc10_hip.so", "UserError: another HIP runtime"),
        ("RTLD_GLOBAL=libamdhip64.so", "UserError: CK kernels need a ROCm build"),
        ("RTLD_LOCAL=old/libc10_hip.so", "UserError: .*torch: library.so: undefined symbol: _*hip"),
    ],
)
def test_it_binds_to_the_real_hip_runtime_that_torch_uses_and_to_no_other(small, tmp_path, loaded, outcome):
    """Here libc10_hip.so needs the real runtime, as torch's does, and libamdhip64.so is a stranger."""
    real, toolchain = HIP_RUNTIME.ensure() / "lib", stock_toolchain()
    (tmp_path / "old").mkdir()
    (tmp_path / "stranger.s").write_text(".globl hipLaunchKernel\nhipLaunchKernel: ud2\n")
    for name in ("libamdhip64.so", "old/libc10_hip.so"):
        toolchain.run("-shared", "-nostdlib", "-fuse-ld=lld", "stranger.s", "-o", name, folder=tmp_path)
    link = ["-shared", real / "libamdhip64.so", "-rpath", real, "-o", "libc10_hip.so"]
    toolchain.run(*link, tool="ld.lld", folder=tmp_path)
    command = [sys.executable, "-c", LOAD_AND_LAUNCH, small, *loaded.replace("=", f"={tmp_path}/").split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env={"HIP_VISIBLE_DEVICES": "-1"})
    assert re.search(outcome, done.stderr), done.stderr


class Wanted(ctypes.Structure):
    _fields_ = (("isa", ctypes.c_char_p), ("size", ctypes.c_size_t), ("offset", ctypes.c_uint64))


@pytest.mark.parametrize("card", ["gfx942:sramecc+:xnack-", "gfx942:sramecc-:xnack+", "gfx950:sramecc+:xnack-"])
def test_the_lookup_that_hip_uses_finds_the_code_for_any_mode_of_its_arch(small, card):
    comgr, data = ctypes.CDLL(str(HIP_RUNTIME.ensure() / "lib/libamd_comgr.so")), ctypes.c_uint64()
    bundle, code = (small / FILE_NAME).resolve().with_name("bundle").read_bytes(), small / CODE_OBJECT
    wanted = Wanted(f"amdgcn-amd-amdhsa--{card}".encode())
    assert comgr.amd_comgr_create_data(0x10, ctypes.byref(data)) == 0  # a fat binary
    assert comgr.amd_comgr_set_data(data, ctypes.c_size_t(4096), bundle) == 0  # HIP 7 shows it no more than this
    assert comgr.amd_comgr_lookup_code_object(data, ctypes.byref(wanted), ctypes.c_size_t(1)) == 0
    assert bundle[wanted.offset :][: wanted.size] == (code.read_bytes() if "942" in card else b"")


@pytest.mark.parametrize(
    ("kernel_ids", "dtype"),
    [pytest.param([68], "int8", marks=pytest.mark.slow), pytest.param([13, 34, 44], "fp8", marks=pytest.mark.matrix)],
)
def test_the_kernels_are_those_that_aiter_builds(tree, tmp_path, kernel_ids, dtype):
    pairs, toolchain = [call(tree, kernel_id, dtype, 1, 136, 8192) for kernel_id in kernel_ids], stock_toolchain()
    ours = aiter_build.instructions(toolchain, gpu_library(tree, *pairs) / CODE_OBJECT)
    aiter_build.generate(tree, tmp_path)
    for _, candidate in pairs:
        built = aiter_build.compile_instance(tree, toolchain, tmp_path, candidate.instance, dtype, "gfx942")
        theirs = aiter_build.instructions(toolchain, built)
        padded = {name: lines for name, lines in theirs.items() if "GemmSpecialization)7" in name}
        assert len(padded) >= 2
        assert {name: ours[name] for name in padded} == padded
