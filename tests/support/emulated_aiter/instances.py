"""A program that builds an instance for one call, as the workbench builds its own, and prints the library's folder.

It reads AITER's source from its input, and its arguments are the sizes of csrc/testing/aiter_jit/entry.hip.
"""

import sys

from engine.compiler import cache
from engine.compiler.ck import CkCompiler
from engine.compiler.library import KernelFault
from engine.compiler.toolchain import stock_toolchain
from engine.core.paths import CSRC
from tests.support.emulated_aiter import settings
from tests.support.emulated_aiter.headers import TREE, sources

_OURS = ("testing/aiter_jit/entry.hip", "testing/aiter_jit/instance.hpp", "testing/torch_stand_in.h", "kernels/abi.h")


def build(source: str, sizes: list[int]) -> str:
    file = cache.ensure(cache.digest(source), lambda folder: (folder / "source").write_text(source)) / "source"
    family = sources(*(CSRC / name for name in _OURS))
    compiler = CkCompiler("instance", TREE, stock_toolchain(), settings()[1], "emulator", sources=family)
    return compiler.build([(f'"{file}"', sizes)])[0]


if __name__ == "__main__":
    try:
        print(cache.entry(build(sys.stdin.read(), [int(size) for size in sys.argv[1:]])))
    except KernelFault as refusal:
        sys.exit(str(refusal))
