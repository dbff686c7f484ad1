"""Builds an instance as AITER's tuner does: the sources that its generator emits, each in one plain compiler run.

torch's headers are replaced by a few declarations. Parsing the real ones would only add to AITER's time.
"""

import re
import subprocess
import sys
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.flags import aiter_flags
from engine.compiler.toolchain import Toolchain
from engine.core.model import Instance
from engine.core.paths import CSRC

_TYPES = {"int8": "I8, B16", "fp8": "F8, F32, B16"}


def generate(tree: AiterTree, folder: Path) -> None:
    """Write every instance's source, and the headers that stand in for torch's, into this folder."""
    op = tree.csrc / "ck_gemm_a8w8"
    subprocess.run([sys.executable, "-B", op / "gen_instances.py", "--working_path", folder, "--tune"], check=True)
    for name in re.findall(r"#include <((?:ATen|torch)/.*)>", (op / "include/gemm_a8w8_common.cuh").read_text()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'#include "{CSRC / "testing/torch_stand_in.h"}"\n')


def compile_instance(
    tree: AiterTree, toolchain: Toolchain, folder: Path, instance: Instance, dtype: str, arch: str
) -> Path:
    """Both passes, with both specialisations and all their kernel variants. Returns the code object."""
    source = folder / f"{instance.kernel_id}-{dtype}.hip"
    emitted = next((folder / "instances").glob(f"{instance.name}_abI8_*")).read_text()
    source.write_text(emitted.replace(_TYPES["int8"], _TYPES[dtype]))
    includes = (folder, tree.csrc / "ck_gemm_a8w8/include", *tree.ck_includes)
    flags = [
        *("-x", "hip", f"--offload-arch={arch}", "-fPIC", "-w", *aiter_flags(tree, toolchain)),
        *toolchain.hip_flags(CSRC / "kernels/shims"),
        *(f"-I{path}" for path in includes),
    ]
    device = ["--cuda-device-only", "--no-gpu-bundle-output", *toolchain.device_library_flags(arch)]
    toolchain.run(*flags, *device, "-c", source, "-o", source.with_suffix(".hsaco"))
    toolchain.run(*flags, "--cuda-host-only", "-c", source, "-o", source.with_suffix(".o"))
    return source.with_suffix(".hsaco")


def instructions(toolchain: Toolchain, code_object: Path) -> dict[str, list[str]]:
    """The instructions of each kernel that does any work, by its name less the epilogue's type, ours or AITER's."""
    listing = toolchain.run("-d", "--demangle", code_object, tool="llvm-objdump")
    kernels = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:\t.*\n)+)", listing, re.M):
        lines = [line.partition("//")[0].strip() for line in body.splitlines()]
        while lines and lines[-1].startswith(("s_nop", "s_code_end", "...")):  # padding up to the next kernel
            lines.pop()
        if any(line.startswith("v_mfma") for line in lines):
            kernels[re.sub(r"a8w8::Epilogue|RowwiseScale<[^>]*>", "", name)] = lines
    return kernels
