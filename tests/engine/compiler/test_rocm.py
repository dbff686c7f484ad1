"""What is asked of ROCm and of torch on it. The compiler is a stock one, laid out as AMD lays out its own."""

import shlex
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from engine.compiler import kit
from engine.compiler.facts import facts_of
from engine.compiler.flags import aiter_flags
from engine.compiler.toolchain import rocm_toolchain, stock_toolchain
from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.paths import CSRC
from engine.devices import detect, timer
from engine.ops import load_op
from engine.ops.base import Environment
from tests.support.kernels import MI300X, call

LLVM_OF_ROCM_6_4 = kit.CondaPart(
    "llvm-19-for-tests",
    "clang 19",
    250,
    (
        *("clangxx 19.*", "lld 19.*", "llvm-tools 19.*", "rocm-device-libs 6.4.*"),
        *("libstdcxx-devel_linux-64 13.*", "libgcc-devel_linux-64 13.*"),  # it cannot use 16's std::array on a device
    ),
)


def lay_out(root, llvm, hip=(6, 4, 43484)):
    """With the tools that AMD's rocm-llvm package has, and its rocm.cfg."""
    folder = root / "lib/llvm/bin"
    folder.mkdir(parents=True)
    (folder / "rocm.cfg").write_text("-Wl,--enable-new-dtags\n--rocm-path='<CFGDIR>/../../..'\n-frtlib-add-rpath\n")
    words = [f"{llvm}/clang++", f"--config={folder}/rocm.cfg", "-static-libstdc++", "-static-libgcc"]
    words += [f"--sysroot={each}" for each in llvm.parent.glob("*-conda-*/sysroot")]
    (folder / "clang++").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (folder / "clang++").chmod(0o755)
    for tool in ("ld.lld", "llvm-objdump", "llvm-readelf"):
        (folder / tool).symlink_to(llvm / tool)
    for headers in (stock_toolchain().hip_include, CSRC / "kernels/shims"):
        shutil.copytree(headers / "hip", root / "include/hip", dirs_exist_ok=True)
    numbers = list(zip(("MAJOR", "MINOR", "PATCH"), hip, strict=True))
    (root / "include/hip/hip_version.h").write_text("".join(f"#define HIP_VERSION_{k} {v}\n" for k, v in numbers))
    (root / "share/hip").mkdir(parents=True)
    (root / "share/hip/version").write_text("".join(f"HIP_VERSION_{k}={v}\n" for k, v in numbers))
    return root


@pytest.fixture
def llvm(monkeypatch):
    for name in ("ROCM_HOME", "ROCM_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "HIPCC_COMPILE_FLAGS_APPEND"):
        monkeypatch.delenv(name, raising=False)
    return stock_toolchain().clang.resolve().parent


def test_a_compiler_with_rocms_linker_flag_and_no_cxxfilt_will_do(llvm, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(lay_out(tmp_path, llvm)))
    toolchain = rocm_toolchain()
    assert f"clang version {kit.LLVM_MAJOR}." in toolchain.version
    assert toolchain.demangle(["_Z1gIiEvv", "plain", "_Z1fv"]) == ["void g<int>()", "plain", "f()"]


def test_pips_rocm_is_found_with_its_device_libraries_and_the_users_choice_comes_first(llvm, tmp_path, monkeypatch):
    core, own = lay_out(tmp_path / "_rocm_sdk_core", llvm), lay_out(tmp_path / "own", llvm)
    (core / "lib/llvm/amdgcn/bitcode").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert rocm_toolchain().device_library_flags("gfx942") == [f"--rocm-device-lib-path={core}/lib/llvm/amdgcn/bitcode"]
    monkeypatch.setenv("HIP_CLANG_PATH", str(own / "lib/llvm/bin"))
    assert (rocm_toolchain().rocm, rocm_toolchain().clang) == (core, own / "lib/llvm/bin/clang++")
    monkeypatch.setenv("ROCM_HOME", str(own))
    assert rocm_toolchain().rocm == own


@pytest.mark.parametrize(("patch", "inlines"), [(41131, False), (41132, True)])
def test_the_flags_follow_aiters_versions_and_hipccs_variable(tree, llvm, tmp_path, monkeypatch, patch, inlines):
    monkeypatch.setenv("ROCM_PATH", str(lay_out(tmp_path, llvm, (6, 2, patch))))
    monkeypatch.setenv("HIPCC_COMPILE_FLAGS_APPEND", "-DSITE='a b'")
    flags = aiter_flags(tree, rocm_toolchain())
    assert ("-amdgpu-early-inline-all=true" in flags, flags[-1]) == (inlines, "-DSITE=a b")


@pytest.mark.matrix
def test_the_llvm_of_rocm_6_builds_a_kernel_whose_name_it_cannot_demangle(tree, llvm, tmp_path, monkeypatch):
    old = LLVM_OF_ROCM_6_4.ensure()
    monkeypatch.setenv("ROCM_PATH", str(lay_out(tmp_path, old / "bin")))
    (tmp_path / "lib/llvm/amdgcn").symlink_to(old / "lib/amdgcn")
    builder = load_op("a8w8").builder(Environment(tree, MI300X, "gpu"), print)
    (built,) = builder.build([call(tree, 68, "fp8", 1, 136, 1024)])
    assert "clang version 19." in builder.versions["compiler"]
    assert "v_mfma_f32_16x16x32_fp8_fp8" in facts_of(built.artefact).kernels[0].disassembly


@pytest.fixture
def card(monkeypatch):
    """Every GPU that torch sees on ROCm."""
    card = SimpleNamespace(name="", gcnArchName="gfx942:sramecc+:xnack-", multi_processor_count=304, uuid="0-ab")
    cuda = SimpleNamespace(is_available=lambda: True, device_count=lambda: 1, get_device_properties=lambda _: card)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, version=SimpleNamespace(hip="7.0")))
    monkeypatch.setattr(detect, "has_driver", lambda: True)
    return card


@pytest.mark.parametrize(
    ("product", "cus", "name"),
    [
        ("AMD Instinct MI300X VF", 304, "MI300X"),
        ("AMD Instinct MI300X", 38, "MI300X (38 CUs)"),
        ("AMD Radeon Graphics", 304, ""),
    ],
)
def test_a_card_is_named_for_what_it_is(card, product, cus, name):
    card.name, card.multi_processor_count = product, cus
    assert detect.find_gpus() == (Target("gfx942", cus, name),)


@pytest.mark.parametrize(
    ("hip", "cuda", "rocr", "number"), [("", "", "4,5,6", 5), ("0,2", "7,7", "4,5,6", 6), ("", "2,0", "4,5,6", 4)]
)
def test_hip_chooses_among_the_gpus_that_rocr_shows(card, monkeypatch, hip, cuda, rocr, number):
    for name, value in {"HIP": hip, "CUDA": cuda, "ROCR": rocr}.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert detect.gpu_name(1) == f"{number} (0ab)"


class TestTheTimer:
    """The profiler and events are stood in for."""

    @pytest.fixture(autouse=True)
    def on_rocm(self, monkeypatch):
        clock, zeros = [0.0], torch.zeros

        class Event:
            def __init__(self, enable_timing):
                self.synchronize = lambda: None

            def record(self):
                self.ms = clock[0]

            def elapsed_time(self, end):
                return end.ms - self.ms

        monkeypatch.setattr(torch.version, "hip", "7.0")
        monkeypatch.setattr(torch, "zeros", lambda size, device: zeros(1))
        monkeypatch.setattr(torch.cuda, "Event", Event)
        monkeypatch.setattr(torch.profiler, "supported_activities", lambda: {torch.autograd.ProfilerActivity.CUDA})
        self.bursts = [(lambda: clock.insert(0, clock[0] + 0.5), 2), (lambda: clock.insert(0, clock[0] + 2), 1)]
        timer.needs_events.cache_clear()
        yield
        timer.needs_events.cache_clear()

    @pytest.mark.parametrize("traced", [True, False])
    def test_a_profiler_that_sees_nothing_gives_way_to_events(self, monkeypatch, traced):
        monkeypatch.setattr(timer, "_profile", lambda *_: [])
        if not traced:
            monkeypatch.setattr(torch.profiler, "supported_activities", set)
        assert timer.time_bursts(self.bursts) == [[500, 500], [2000]]
        assert detect.gpu_timer() == "events"

    def test_one_that_loses_its_last_records_is_given_time(self, monkeypatch):
        monkeypatch.setattr(timer, "_profile", lambda _, pause_s: [[1, 7, 1, 8], [9]] if pause_s else [])
        assert timer.time_bursts(self.bursts) == [[8, 9], [9]]
        assert detect.gpu_timer() == "profiler"

    def test_bursts_that_read_zero_are_timed_again_but_not_for_ever(self, monkeypatch):
        answers = [[[1]], [[0, 0], [9]], [[0, 8], [9]]]  # the first shows that the profiler works
        monkeypatch.setattr(timer, "_profile", lambda *_: answers.pop(0) if answers else [[7, 7], [0]])
        assert timer.time_bursts(self.bursts) == [[0, 8], [9]]
        with pytest.raises(UserError, match="keeps reading zero"):
            timer.time_bursts(self.bursts)

    def test_the_two_kinds_of_time_are_never_mixed(self, monkeypatch):
        monkeypatch.setattr(timer, "_profile", lambda *_: [[1, 1]])
        with pytest.raises(UserError, match="keeps losing"):
            timer.time_bursts(self.bursts)


def test_a_module_is_built_with_the_compiler_that_aiter_is_given_for_it(tree, llvm, tmp_path, monkeypatch):
    usual, special = (lay_out(tmp_path / name, llvm) / "lib/llvm/bin" for name in ("usual", "special"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "usual"))
    monkeypatch.setenv("GEMM_A4W4_BLOCKWISE_HIP_CLANG_PATH", str(special))
    monkeypatch.setenv("FLATMM_HIP_CLANG_PATH", str(tmp_path / "absent"))
    builder = load_op("moe-2stage").builder(Environment(tree, MI300X, "gpu"), print)
    assert [builder.compiler(family)._toolchain.clang.parent for family in ("moe", "moe_tile")] == [special, usual]
    assert "compiler of module_moe_ck2stages" in builder.versions
    monkeypatch.setenv("FLATMM_HIP_CLANG_PATH", str(tmp_path))
    with pytest.raises(UserError, match="has no clang"):
        load_op("deepgemm").builder(Environment(tree, MI300X, "gpu"), print)
