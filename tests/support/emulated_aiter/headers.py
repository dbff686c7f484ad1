"""The headers that AITER's sources are compiled with."""

import re
from pathlib import Path

from engine.compiler import cache, kit
from engine.compiler.aiter_tree import AiterTree
from engine.core.paths import CSRC

TREE = AiterTree(kit.AITER.path, "kit")
_COMMON = TREE.csrc / "ck_gemm_a8w8/include/gemm_a8w8_common.cuh"


def sources(*files: Path) -> Path:
    """A folder in the cache with these files and AITER's common header, and with `shims` for HIP's headers and torch's.

    Those for torch are empty: each of our two precompiled headers brings what it needs of torch.
    """
    contents = {path.name: path.read_text() for path in (*files, _COMMON)}
    shims = CSRC / "kernels/shims"
    contents |= {f"shims/{path.relative_to(shims)}": path.read_text() for path in sorted(shims.rglob("*.h"))}
    for name in (*re.findall(r"#include <((?:ATen/hip|torch)/.*)>", contents[_COMMON.name]), "torch/all.h"):
        contents[f"shims/{name}"] = ""
    if CSRC / "testing/torch_stand_in.h" in files:
        contents["shims/ATen/ATen.h"] = ""

    def write(folder: Path) -> None:
        for name, text in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return cache.ensure(cache.digest(contents), write)
