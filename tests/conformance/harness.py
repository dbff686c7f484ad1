"""Runs an AITER tree's own merge, generators and dispatchers with no GPU, and reports the kernel that each call gets.

The tree is copied, since AITER writes into it. A server process (server.py) imports the copy afresh for each question.
No kernel runs, so whether a kernel accepts its shape is not seen here.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.cache import digest_files
from engine.core.model import Problem, Target

VARIABLES = {
    "a8w8": "AITER_CONFIG_GEMM_A8W8",
    "a8w8-bpreshuffle": "AITER_CONFIG_GEMM_A8W8_BPRESHUFFLE",
    "a8w8-blockscale": "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE",
    "a8w8-blockscale-bpreshuffle": "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE_BPRESHUFFLE",
    "a4w4-blockscale": "AITER_CONFIG_GEMM_A4W4",
    "bf16-batched": "AITER_CONFIG_BF16_BATCHED_GEMM",
    "a8w8-batched": "AITER_CONFIG_A8W8_BATCHED_GEMM",
    "moe-2stage": "AITER_CONFIG_FMOE",
    "bf16": "AITER_CONFIG_GEMM_BF16",
}
OPS = tuple(VARIABLES)
_UNUSED = shutil.ignore_patterns("triton", "kernels", "__pycache__", "build", "*.so", "*.co")


class Answer(NamedTuple):
    """What AITER does with one call."""

    backend: str  # ck, cktile, asm, flydsl, torch and so on; or `raises`, or `unbuilt` if the module does not build
    kernel: str  # its name, which is empty if that back end chooses by itself; or the error
    splits: int = 1  # of K; only for CK's kernels

    @property
    def fails(self) -> bool:
        return self.backend in ("raises", "unbuilt")


class Verified(NamedTuple):
    """How one call of AITER's public op ended."""

    fault: str  # of its output; empty if that is right
    steps: list[str]  # the back end of each kernel that it ran, or for MoE what that kernel did


class Aiter:
    def __init__(self, tree: AiterTree, folder: Path) -> None:
        """`folder` is an empty one, for the copy."""
        self.tree, self._folder, self._asked = tree, folder, 0
        root = folder / "tree"
        shutil.copytree(tree.package, root / "aiter", ignore=_UNUSED, copy_function=shutil.copyfile)
        shutil.copytree(tree.csrc, root / "csrc", ignore=_UNUSED, copy_function=shutil.copyfile)
        for each in (root, *root.rglob("*/")):
            each.chmod(0o755)
        (root / "aiter/install_mode").unlink(missing_ok=True)  # so that it is laid out as a checkout
        core = root / "aiter/jit/core.py"
        core.write_text(core.read_text().replace('"/tmp/', '"./'))  # where it merges tables
        ours = {
            name: value for name, value in os.environ.items() if not name.startswith(("AITER_", "GPU_ARCHS", "CU_"))
        }
        paths = os.pathsep.join(map(str, Path(__file__).parents[2:3]))
        self._log = folder / "server.log"
        with self._log.open("w") as log:
            self._server = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "tests.conformance.server",
                    root,
                    digest_files(root / "csrc", root / "aiter/jit"),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**ours, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )

    def close(self) -> None:
        self._server.communicate()

    def answers(self, op: str, tables: Sequence[Path], target: Target, problems: Sequence[Problem]) -> list[Answer]:
        """With these tables in the op's variable, or with the shipped ones if there are none."""
        return [Answer(*each) for each in self._ask(op, tables, target, problems, in_full=False)]

    def verified(self, op: str, tables: Sequence[Path], target: Target, problems: Sequence[Problem]) -> list[Verified]:
        """Likewise for the workbench's own call of the op, on real inputs. See public_ops.py."""
        return [Verified(*each) for each in self._ask(op, tables, target, problems, in_full=True)]

    def _ask(self, op: str, tables: Sequence[Path], target: Target, problems: Sequence[Problem], in_full: bool) -> list:
        self._asked += 1
        folder = self._folder / f"question-{self._asked}"
        folder.mkdir()
        copies = [str(shutil.copyfile(table, folder / f"given-{place}.csv")) for place, table in enumerate(tables)]
        question = {
            "op": op,
            "in_full": in_full,
            "folder": str(folder),
            "environment": {VARIABLES[op]: os.pathsep.join(copies)} if copies else {},
            "gpu": [target.gfx, target.cu_num],
            "calls": [{"dtype": problem.dtype, **dict(problem.sizes)} for problem in problems],
        }
        print(json.dumps(question), file=self._server.stdin, flush=True)
        if self._server.stdout.readline() != "0\n":
            raise RuntimeError(f"the harness failed:\n{self._log.read_text()[-4000:]}")
        answers = json.loads((folder / "answers.json").read_text())
        shutil.rmtree(folder)
        return answers
