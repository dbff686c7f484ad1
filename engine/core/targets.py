"""The GPU models that we know, and their rated figures."""

import json
from dataclasses import dataclass
from functools import cache

from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.paths import ASSETS


@dataclass(frozen=True)
class Rating:
    """A GPU's rated peak figures."""

    peak_tops: float  # dense 8-bit
    memory_tb_s: float
    lds_kib: int
    published: bool  # for this very card, and not scaled from another's
    narrow_gain: float  # how many times faster 8 bits are than 16

    def tops(self, operand_bytes: float) -> float:
        """The peak for operands of this size."""
        return self.peak_tops / operand_bytes * (2 / self.narrow_gain if operand_bytes >= 2 else 1)


@cache
def _cards() -> dict[Target, dict[str, float]]:
    rows = json.loads((ASSETS / "gpus.json").read_text(encoding="utf-8"))
    return {Target(row["gfx"], row["cu_num"], row["name"]): row for row in rows}


def amd_targets() -> list[Target]:
    """The cards that the emulator can stand in for. The first is the default."""
    return [target for target in _cards() if target.amd]


def _plain(name: str) -> str:
    return "".join(name.casefold().split())


def find_target(gpu: str | None, arch: str | None, cu_num: int | None) -> Target | None:
    """The target that `--gpu`, or `--arch` and `--cu-num`, name; None if none of them is given."""
    if gpu:
        target = next((card for card in _cards() if _plain(card.name) == _plain(gpu)), None)
        if target is None:
            raise UserError(f"unknown GPU {gpu!r}: choose from {', '.join(card.name for card in _cards())}")
        if (arch or target.gfx).lower() != target.gfx or (cu_num or target.cu_num) != target.cu_num:
            raise UserError(f"{target.name} is {target.gfx} with {target.cu_num} CUs: leave out --arch and --cu-num")
        return target
    if not arch:
        if cu_num:
            raise UserError("--cu-num needs --arch")
        return None
    family = [card for card in _cards() if card.gfx == arch.lower()]
    if not family:
        raise UserError(f"unknown arch {arch!r}: choose from {', '.join(sorted({card.gfx for card in _cards()}))}")
    cu_num = cu_num or family[0].cu_num
    return next((card for card in family if card.cu_num == cu_num), Target(family[0].gfx, cu_num))


@cache
def rating(target: Target) -> Rating:
    """The card's rated figures. What is not published is scaled, by CU count, from the nearest card that has it."""

    def distance(card: Target) -> tuple[bool, ...]:
        model = card.amd != target.amd, card.gfx != target.gfx, card.cu_num != target.cu_num
        return *model, card.name not in target.name

    cards = sorted(_cards(), key=distance)
    rated, fed = (next(card for card in cards if _cards()[card][figure]) for figure in ("peak_tops", "memory_tb_s"))
    return Rating(
        _cards()[rated]["peak_tops"] * target.cu_num / rated.cu_num,
        _cards()[fed]["memory_tb_s"] * min(1.0, target.cu_num / fed.cu_num),
        int(_cards()[cards[0]]["lds_kib"]),
        rated == fed == cards[0] and (rated.gfx, rated.cu_num) == (target.gfx, target.cu_num),
        _cards()[rated].get("narrow_gain", 2),
    )


@cache
def gfx_of(cu_num: int | None) -> str | None:
    """The arch that a row with only a CU count was tuned on, if a card of AITER's has that count."""
    return next((card.gfx for card in amd_targets() if card.cu_num == cu_num and card.gfx.startswith("gfx9")), None)


def torch_dtype_name(dtype: str, target: Target) -> str:
    """`dtype` as torch and AITER's tables spell it on this target: fp8 is FNUZ on gfx942 and OCP elsewhere."""
    fnuz = target.gfx == "gfx942"
    names = {
        "fp8": "float8_e4m3fnuz" if fnuz else "float8_e4m3fn",
        "bf8": "float8_e5m2fnuz" if fnuz else "float8_e5m2",
        "f16": "float16",
        "bf16": "bfloat16",
        "f32": "float32",
        "fp4": "float4_e2m1fn_x2",
    }
    return f"torch.{names.get(dtype, dtype)}"
