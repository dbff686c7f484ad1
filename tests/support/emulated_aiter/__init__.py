"""The kit's AITER, unmodified, with a stand-in ROCm that builds for the emulator. `gemm_a8w8` takes CPU tensors there.

AITER's own JIT runs its generator and ninja. `hipcc` only notes each command, and linking.py compiles the bindings and
the dispatcher. An instance is compiled when the dispatcher first calls it (running.py), so the rest cost nothing.
"""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.compiler import kit
from engine.compiler.toolchain import stock_toolchain
from engine.compiler.triton_package import installed_triton
from engine.core.model import Target
from engine.core.paths import ROOT, cache_dir
from tests.support.absent_gpu import write_program, write_rocminfo

# AITER merges these with its models' tables as it is imported, into /tmp, unless each variable names one file.
_MERGED = ("a8w8_bpreshuffle", "a8w8_blockscale", "a8w8_blockscale_bpreshuffle")
_HIPCC = """\
case " $* " in *" -E "*) exec {clang} -w -nogpuinc -nogpulib --cuda-device-only "$@" 2>/dev/null;; esac
for word; do [ "$previous" = -o ] && object=$word; previous=$word; done
printf '%s\\n' "$@" >"$object"
"""


class Launch(NamedTuple):
    """One call that reached the emulator."""

    function: str  # that AITER's dispatcher called: an instance's name, and its types
    kernels: list[str]  # as `hipLaunchKernel` was given them, mangled
    sizes: list[int]  # M, N, K and the number of splits of K


def environment(folder: Path, target: Target, beside: Mapping[str, str] | None = None) -> dict[str, str]:
    """Any Python that starts with these variables can import AITER, which builds its modules in `folder`.

    `beside` has variables to keep, such as those of `simulated.environment`. What is compiled stays in this process's
    cache, whichever those name.
    """
    toolchain, aiter, programs = stock_toolchain(), kit.AITER.ensure(), folder / "rocm/bin"
    programs.mkdir(parents=True, exist_ok=True)
    write_rocminfo(programs, target)
    write_program(programs / "hipconfig", f"printf {'.'.join(map(str, toolchain.hip_version))}-0")
    write_program(programs / "hipcc", _HIPCC.format(clang=shlex.quote(str(toolchain.clang))))
    for name in ("linking", "instances"):
        command = ["env", f"CK_WORKBENCH_CACHE={cache_dir()}", sys.executable, "-m", f"{__name__}.{name}"]
        write_program(programs / name, f'exec {shlex.join(command)} "$@"')
    beside = beside or {}
    triton = None if installed_triton() else kit.TRITON.ensure()
    python_path = [Path(__file__).with_name("site"), beside.get("PYTHONPATH"), aiter, triton, ROOT]
    return {
        **beside,
        "EMULATED_AITER": json.dumps([str(folder), target.gfx, target.cu_num]),
        "PYTHONPATH": os.pathsep.join(str(each) for each in python_path if each),
        "PYTHONDONTWRITEBYTECODE": "1",  # into the kit
        "PATH": os.pathsep.join([str(programs), os.environ["PATH"], str(Path(sys.executable).parent)]),
        "ROCM_HOME": str(programs.parent),
        "CXX": str(programs / "linking"),
        "TORCH_DONT_CHECK_COMPILER_ABI": "1",
        "GPU_ARCHS": target.gfx,
        "AITER_JIT_DIR": str(folder / "jit"),
        **{f"AITER_CONFIG_GEMM_{op.upper()}": str(aiter / f"aiter/configs/{op}_tuned_gemm.csv") for op in _MERGED},
    }


def launches(folder: Path) -> list[Launch]:
    """What has run in that folder's environment, in any process, oldest first."""
    log = folder / "launches"
    return [Launch(*json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []


def settings() -> tuple[Path, Target]:
    """The folder and the target of the environment that this process is in."""
    folder, *gpu = json.loads(os.environ["EMULATED_AITER"])
    return Path(folder), Target(*gpu)
