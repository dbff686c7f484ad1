"""What the source of one of AITER's Triton kernels says about the configs that it reads."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError

UNSPLIT = {"NUM_KSPLIT": 1, "cache_modifier": None}  # some kernels need these keys, and others refuse them
DERIVED = ("SPLITK_BLOCK_SIZE", "GROUP_K", "GROUP_N")  # AITER works these out, whatever a file says
OPTIONS = ("num_warps", "num_stages", "num_ctas", "waves_per_eu", "matrix_instr_nonkdim", "kpack")  # Triton's own


class TritonFamily(NamedTuple):
    """What AITER calls one of its Triton kernels."""

    config_name: str  # in the names of its config files
    module: str  # its wrapper, below aiter/ops/triton. An older tree has the same file with no folder.
    prefix: str  # ours, for the names of its instances


def kernel_files(tree: AiterTree, family: TritonFamily) -> list[Path]:
    """The source of the kernel's wrapper, and then of the kernel itself if that is apart."""
    folder = tree.package / "ops/triton"
    for name in (family.module, Path(family.module).name):
        if (folder / name).is_file():
            return [path for path in (folder / name, folder / "_triton_kernels" / name) if path.is_file()]
    raise UserError(f"{folder}: this AITER has no Triton kernel {Path(family.module).stem}")


@dataclass(frozen=True)
class KernelProbe:
    """Reads the files of `kernel_files`, and runs none of them."""

    files: tuple[Path, ...]

    @cached_property
    def _functions(self) -> list[ast.FunctionDef]:
        try:
            body = ast.parse(source_of(self.files[-1])).body
        except (SyntaxError, ValueError) as error:
            raise UserError(f"{self.files[-1]}: AITER's Triton kernel cannot be loaded: {error}") from error
        return [node for node in body if isinstance(node, ast.FunctionDef)]

    @cached_property
    def get_config(self) -> str:
        """The function that picks a config, with no comments, and laid out in one way."""
        return "".join(ast.unparse(each) for each in self._functions if each.name == "_get_config")

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The kernel's parameters that a config may hold, of those that not every kernel has."""
        signatures = ([argument.arg for argument in each.args.args] for each in self._functions)
        declared = next((names for names in signatures if "BLOCK_SIZE_K" in names), [])
        return tuple(key for key in (*UNSPLIT, *DERIVED, *OPTIONS) if key in declared)

    @property
    def needed_keys(self) -> tuple[str, ...]:
        """Those of `keys` for which AITER has no default."""
        filled = {*DERIVED, *re.findall(r"'(\w+)' not in", self.get_config)}
        if "compute_splitk_params(" in self.get_config:
            filled.update(UNSPLIT)
        if "compute_splitk_params(" in source_of(self.files[0]):  # by then the wrapper has read NUM_KSPLIT
            filled.add("cache_modifier")
        return tuple(key for key in self.keys if key not in filled)

    def lookup_options(self, family: TritonFamily) -> set[str] | None:
        """What the kernel passes to AITER's shared loader beside M, N and K. None if it does not use that loader."""
        calls = [
            node
            for node in ast.walk(ast.parse(self.get_config))
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "get_gemm_config"
            if not (node.args and isinstance(first := node.args[0], ast.Constant) and first.value != family.config_name)
        ]
        named = {str(keyword.arg) for call in calls for keyword in call.keywords}
        more = {ast.unparse(argument) for call in calls for argument in call.args[4:]}
        return (named | more) - {"M", "N", "K", "config_name"} if calls else None


def source_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error
