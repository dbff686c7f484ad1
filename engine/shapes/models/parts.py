"""The parts of a model that multiply matrices, as a config.json or a checkpoint gives them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from engine.core.errors import UserError


class Format(NamedTuple):
    """How a weight is quantised. `kind` is in the words of a MoE dtype where there are any, and empty if it is not."""

    kind: str = ""  # such as fp8-block, or bf16+fp4 where the tokens are not quantised
    why: str = ""  # what leaves it unquantised, in a model that is quantised


UNQUANTISED = Format()


@dataclass(frozen=True)
class Parallel:
    """How many GPUs share a layer, and how many share out its experts."""

    tp: int = 1
    ep: int = 1

    def __post_init__(self) -> None:
        if min(self.tp, self.ep) < 1 or max(self.tp, self.ep) % min(self.tp, self.ep):
            raise UserError(
                f"of the tensor- and expert-parallel sizes, {self.tp} and {self.ep}, one must divide the other"
            )

    def split(self, name: str, size: int) -> int:
        return _share(name, size, self.tp, "tensor")

    def copies(self, name: str, heads: int) -> int:
        """A GPU's key-value heads. With fewer of them than GPUs, each GPU keeps a copy of one."""
        return 1 if self.tp % heads == 0 else self.split(name, heads)

    def vocabulary(self, name: str, size: int) -> int:
        return self.split(f"{name}, once padded,", round_up(size, 64))

    def experts(self, count: int) -> int:
        return _share("the number of experts", count, self.ep, "expert")

    def expert_width(self, size: int) -> int:
        return _share("an expert's intermediate size", size, max(1, self.tp // self.ep), "tensor")


class Uneven(UserError):
    """A size that the GPUs cannot share equally."""


def _share(name: str, size: int, gpus: int, kind: str) -> int:
    if size % gpus:
        raise Uneven(f"{name} is {size}, which {gpus} GPUs cannot share: choose another {kind}-parallel size")
    return size // gpus


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@dataclass(frozen=True)
class Linear:
    """A linear layer, as one GPU runs it."""

    name: str
    modules: tuple[str, ...]  # the checkpoint's weights that it joins, such as layers.0.self_attn.q_proj
    n: int  # 0 if it is not known, and so is `k`
    k: int
    batch: int = 0  # 0 if it is not batched
    bias: bool = False
    plain: bool = False  # whether it stays unquantised in any model, as a router does
    format: Format = UNQUANTISED
    unsupported: str = ""


@dataclass(frozen=True)
class Experts:
    """A layer's routed experts, whole."""

    module: str  # such as layers.3.mlp.experts
    hidden: int
    width: int
    count: int
    topk: int
    activation: str  # as the config has it
    gated: bool = True
    weights_input: bool = False  # whether the routing weights multiply the input
    shared: int = 0  # the shared experts that a server may fold in
    fp4_step: int = 128  # the least that a server rounds the width of fp4 experts up to
    format: Format = UNQUANTISED
    unsupported: str = ""


@dataclass
class Model:
    """Every linear and expert layer of a model."""

    parts: list[Linear | Experts] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # notices on its architecture, which hold for a checkpoint too
    half: str = "bf16"  # the type of what is not quantised
    counted: bool = True  # False if the number of layers is not known, so that `parts` has only a sample
