"""The compiler flags that AITER builds its kernels with."""

import os
import shlex
from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.compiler.toolchain import BuildError, Toolchain

# Each holds from the HIP version given. AITER says "above", but the version that it reads has a commit after it.
_SINCE = (
    ((5, 5, 0), "-mllvm --lsr-drop-solution=1"),
    ((5, 7, 23302), "-fno-offload-uniform-block"),
    ((6, 1, 40090), "-mllvm -enable-post-misched=0"),
    ((6, 2, 41132), "-mllvm -amdgpu-early-inline-all=true"),
    ((6, 2, 41132), "-mllvm -amdgpu-function-calls=false"),
    ((6, 2, 41133), "-mllvm -amdgpu-coerce-illegal-types=1"),
)
_PRELOAD = "--amdgpu-kernarg-preload-count="
_NO_PRELOAD = "AITER_DISABLE_KERNARG_PRELOAD"


def aiter_flags(tree: AiterTree, toolchain: Toolchain, more: Sequence[str] = ()) -> list[str]:
    """AITER's flags for this compiler, and `more`. Like AITER, this drops any that the compiler does not know."""
    source = read_source(tree.package / "jit/core.py", optional=True)
    wanted = ["-fgpu-flush-denormals-to-zero"]
    if _NO_PRELOAD not in source or os.environ.get(_NO_PRELOAD, "0") == "0":
        wanted.append(f"-mllvm {_PRELOAD}{16 if f'{_PRELOAD}16' in source else 32}")
    wanted += [flag for version, flag in _SINCE if toolchain.hip_version >= version]
    if toolchain.hip_version < (6, 3, 42132):
        wanted.append("-mllvm --amdgpu-enable-max-ilp-scheduling-strategy=1")
    accepted = [word for flag in (*wanted, *more) if _accepts(toolchain, flag) for word in flag.split()]
    appended = shlex.split(os.environ.get("HIPCC_COMPILE_FLAGS_APPEND", "")) if toolchain.rocm else []  # as hipcc does
    return ["-O3", "-std=c++20", "-D__HIP_PLATFORM_AMD__=1", "-DUSE_ROCM=1", *accepted, *appended]


def _accepts(toolchain: Toolchain, flag: str) -> bool:
    try:
        toolchain.run(*flag.split(), "-x", "hip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-E", "/dev/null")
    except BuildError:
        return False
    return True
