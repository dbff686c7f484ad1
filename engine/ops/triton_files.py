"""Finding Triton config files, and telling from each one's name which op, GPU and layer it is for."""

import re
from pathlib import Path
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.triton.op import TritonOp
from engine.tables.triton_dialect import FLAT, TritonDialect, assumed_dialect, dialect_in, nested_folder

_NAME = re.compile(r"(?:(?P<gpu>gfx\w+|sm_\d+|MI\d+X)-)?(?P<kernel>.*?)(?:-N=(?P<n>\d+)-K=(?P<k>\d+))?\.json", re.I)


class ConfigFile(NamedTuple):
    """One file of configs."""

    path: Path
    op: TritonOp
    gfx: str
    layer: tuple[int, int] | None  # its N and K; None for a default file
    by_card: bool | None  # whether it is named after a card, as in AITER 0.1.7; None if it is not named after a GPU
    nested: bool

    def dialect(self, tree: AiterTree) -> TritonDialect:
        """How this tree reads it. For a file that is newer than the kit, the latest rules stand in."""
        family = self.op.family
        if tree.origin == "kit" and self.by_card is False:
            return assumed_dialect(self.gfx, family, self.nested)
        dialect = dialect_in(open_tree() if tree.origin == "kit" else tree, self.gfx, family)
        if self.by_card not in (None, dialect.default.startswith("MI")):
            raise UserError(f"{self.path}: it is for another version of AITER: {tree.label} reads {dialect.default}")
        if why := dialect.refusal or ("" if dialect.stem or not self.layer else "this AITER reads only a default file"):
            raise UserError(f"{self.path}: {why}")
        return dialect


def is_config(path: Path) -> bool:
    """Whether this names Triton configs: a JSON file, or a folder."""
    return path.suffix.lower() == ".json" or path.is_dir()


def config_files(path: Path, op: str | None = None, target: Target | None = None) -> list[ConfigFile]:
    """The file itself, or a folder's files for our Triton ops. `op` and `target` choose among those of a folder.

    They also stand in for what a file's name does not tell.
    """
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if op and not isinstance(load_op(op), TritonOp):
        raise UserError(f"{path}: {op} has no Triton configs: its table is a CSV")
    if not path.is_dir():
        file = named_file(path, op, target)
        if file.gfx in file.op.gluon_archs:
            raise UserError(f"{path}: on {file.gfx} AITER gives it to a Gluon kernel, which no op here tunes")
        return [file]
    paths = (each for each in sorted(path.rglob("*.json")) if "gluon" not in each.relative_to(path).parts)
    found = [named_file(each, None, None if _gpu_of(each) else target) for each in paths if _op_of(each)]
    found = [each for each in found if each.gfx not in each.op.gluon_archs]
    if chosen := [each for each in found if op in (None, each.op.name) and (not target or target.gfx == each.gfx)]:
        return chosen
    wanted = "".join(f" for {each}" for each in (op, target) if each)
    raise UserError(f"{path}: the folder has no Triton config file{wanted} under a name that AITER reads")


def named_file(path: Path, op: str | None = None, target: Target | None = None) -> ConfigFile:
    """What the file is for, which need not exist. Its name must not contradict `op` or `target`."""
    name, gpu = _NAME.fullmatch(path.name), _gpu_of(path)
    if not name:
        raise UserError(f"{path}: Triton configs are JSON: name a .json file or a folder")
    told = _op_of(path)
    if not told and re.search(r"(^|[-_])(GEMM|MOE)-[A-Z]", name["kernel"]):
        raise UserError(f"{path}: it is for AITER's kernel {name['kernel']}, which no op here tunes")
    own = told or (load_op(op) if op else None)
    if not isinstance(own, TritonOp):
        raise MissingOption(f"{path}: its name does not tell which kernel it is for", "op", "pass --op")
    by_card = next((card.gfx for card in amd_targets() if card.name == gpu.upper()), "")
    if not (gfx := by_card or gpu.lower() or (target.gfx if target else "")):
        raise MissingOption(f"{path}: its name does not tell which GPU it is for", "GPU", "pass --gpu")
    if op not in (None, own.name) or (target and target.gfx != gfx):
        raise UserError(f"{path}: it is for {own.name} on {gfx}, and not {op or own.name} on {target or gfx}")
    layer = (int(name["n"]), int(name["k"])) if name["n"] else None
    return ConfigFile(path, own, gfx, layer, bool(by_card) if gpu else None, bool(gpu and not name["gpu"]))


def _op_of(path: Path) -> TritonOp | None:
    name = _NAME.fullmatch(path.name)
    kernel = name["kernel"].upper() if name else ""
    for op in map(load_op, NAMES):
        if isinstance(op, TritonOp):
            at_home = path.absolute().parent.name == Path(nested_folder("", op.family)).name
            if kernel == op.family.config_name or (kernel == "DEFAULT" and at_home):
                return op
    return None


def _gpu_of(path: Path) -> str:
    """The GPU in the file's name or, in the nested layout, in its folders'. Empty if there is none."""
    name, folders = _NAME.fullmatch(path.name), path.absolute().parent.as_posix()
    nested = re.search(rf"/(gfx\w+)/triton/{FLAT}/\w+$", folders)
    return (name and name["gpu"]) or (nested[1] if nested else "")
