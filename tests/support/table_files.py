"""Small tuned tables, and the command line, for the tests of the commands that read them."""

import re
import runpy
import sys
from types import SimpleNamespace

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Target
from engine.core.targets import torch_dtype_name
from engine.tables.tuned_csv import HEADER
from workbench.cli.main import main


def row(m, kernel=34, us=50.0, dtype="int8", split_k=0, error=0.0, gfx="gfx942", cu_num=304, name="", n=1280):
    spelled = torch_dtype_name(dtype, Target(gfx, cu_num))
    return f"{gfx},{cu_num},{m},{n},8192,{spelled},{kernel},{split_k},{us},{name},1,1,{error}"


def table(path, *rows, header=HEADER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in (header, *rows)))
    return path


def later_tree(tree, folder):
    """A tree with no tables. It has the kit's code, but tells a8w8 rows apart by arch and dtype, as later ones do."""
    (folder / "aiter/ops").mkdir(parents=True)
    for name, real in (("csrc", tree.csrc), ("aiter/jit", tree.package / "jit")):
        (folder / name).symlink_to(real)
    source = (tree.package / "ops/gemm_op_a8w8.py").read_text()
    key = '["cu_num", "M", "N", "K"]'
    (folder / "aiter/ops/gemm_op_a8w8.py").write_text(source.replace(key, f'["gfx", {key[1:-1]}, "q_dtype_w"]'))
    return AiterTree(folder, "option")


def built_in(tree, path, monkeypatch):
    """M, N, K and the kernel of each entry that AITER's code generator makes of the table."""
    folder = tree.csrc / "ck_gemm_a8w8"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "argv", ["gen_instances.py", "-w", str(path.parent), "-f", str(path)])
    # The generator uses torch only to ask for a GPU.
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: False)))
    runpy.run_path(str(folder / "gen_instances.py"), run_name="__main__")
    del sys.modules["gemm_a8w8_common"]
    return re.findall(r"\{(\d+), (\d+), (\d+)\},[\s\\]*(\w+)<", (path.parent / "gemm_a8w8_lookup.h").read_text())


def command(capsys, *words):
    """The exit status, standard output and standard error."""
    return main([str(word) for word in words]), *capsys.readouterr()
