"""Which GPUs this machine has, as torch sees them, and which of them an op runs on."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from engine.core.commands import Options
from engine.core.errors import USE_EMULATOR, UserError
from engine.core.model import DeviceKind, Target
from engine.core.targets import amd_targets
from engine.core.trust import EVENTS, PROFILER
from engine.devices.driver import has_driver
from engine.ops.base import Op

BY_EVENTS = "torch's profiler sees no kernels here, so times are taken with events, and run longer than AITER's would."
WIDE_NEEDS_A_GPU = "a wide search is steered by measured times, so it needs a GPU: use --space list, or --tile for CK"


class DeviceChoice(NamedTuple):
    """The device and target of a sweep, its GPUs by torch's numbers, and a remark on any that were left out."""

    device: DeviceKind
    target: Target
    gpus: tuple[int, ...] = ()
    remark: str = ""


def find_gpus() -> tuple[Target, ...]:
    """This machine's GPUs, in torch's order, which heeds the visible-devices variables."""
    if not has_driver():
        return ()  # and the seconds that importing torch takes are saved
    import torch

    def target(number: int) -> Target:
        card = torch.cuda.get_device_properties(number)
        gfx = card.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}"
        paired = gfx.startswith(("gfx10", "gfx11", "gfx120"))  # on RDNA, HIP counts pairs of CUs
        cu_num = card.multi_processor_count * (1 + paired)
        return Target(gfx, cu_num, _model(card.name, cu_num))

    if not torch.cuda.is_available():
        return ()
    first = target(0)  # this starts HIP. Until then torch counts by amdsmi, which may list GPUs that HIP cannot open.
    return first, *map(target, range(1, torch.cuda.device_count()))


def _model(product: str, cu_num: int) -> str:
    """A card's model name. A partition reports the whole card's, and one unknown to libdrm `AMD Radeon Graphics`."""
    name = re.sub("^(AMD Instinct|AMD Radeon|NVIDIA) ", "", product)
    whole = next((card for card in amd_targets() if f"{name} ".startswith(f"{card.name} ")), None)
    if whole:
        return whole.name if whole.cu_num == cu_num else f"{whole.name} ({cu_num} CUs)"
    return "" if name == "Graphics" else name


def gpu_runtime() -> str:
    import torch

    return f"HIP {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"


def gpu_timer(numbers: Sequence[int] = ()) -> str:
    """How kernels are timed, as tried on the first of these GPUs that works, or else on the current one."""
    import torch

    from engine.devices.timer import needs_events

    for number in numbers if torch.version.hip else ():
        with suppress(RuntimeError), torch.cuda.device(number):
            needs_events()  # which remembers its answer
            break
    return EVENTS if needs_events() else PROFILER


def gpu_name(number: int) -> str:
    """A name that tells this card from any other: its number on its machine, and the end of its id if it has one."""
    import torch

    unique = str(getattr(torch.cuda.get_device_properties(number), "uuid", "")).replace("-", "")[-12:]
    lists = [os.environ.get("CUDA_VISIBLE_DEVICES")]
    if torch.version.hip:  # HIP chooses among those that ROCr has let through
        lists = [os.environ.get("HIP_VISIBLE_DEVICES") or lists[0], os.environ.get("ROCR_VISIBLE_DEVICES")]
    for listed in (text.split(",") for text in lists if text):
        if number < len(listed) and listed[number].strip().isdecimal():
            number = int(listed[number])
    return f"{number} ({unique if unique.strip('0') else platform.node()})"


def use_gpu(number: int) -> None:
    """Make this GPU the process's device, and check that its memory reads back."""
    import torch

    torch.cuda.set_device(number)
    if torch.ones(4096, dtype=torch.uint8, device="cuda").cpu().tolist() != [1] * 4096:
        raise UserError("it does not give back what is written to its memory")


def choose(op: Op, options: Options, gpus: Sequence[Target]) -> DeviceChoice:
    """The GPUs asked for, or else all of the first model that suits, or else the emulator. Models are never mixed."""
    if options.gpus and options.device == "emulator":
        raise UserError("the emulator uses no GPU: leave out --gpus")
    if options.gpus and options.ray:
        raise UserError("Ray chooses the GPUs: leave out --gpus, or limit their number with --mp")
    if absent := [number for number in options.gpus if number >= len(gpus)]:
        raise UserError(f"there is no GPU {absent[0]}: torch sees {len(gpus) or 'none'}, and counts from 0")
    asked = {number: gpus[number] for number in options.gpus or range(len(gpus))}
    if options.gpus and len(set(asked.values())) > 1:
        raise UserError(f"the times of different models do not compare: {_listed(asked)}")
    target = min(asked.values(), key=lambda gpu: bool(_why_not(op, options, gpu)), default=None)
    why_not = _why_not(op, options, target)
    if target is None or why_not:
        if options.gpus:
            raise UserError(why_not)
        if options.device == "gpu":
            raise UserError(why_not + USE_EMULATOR)
        op.require_target(target := options.target or op.default_target)
        if not target.amd:
            raise UserError(f"{why_not}, and the emulator runs only AMD's code: choose an AMD card with --gpu")
        return DeviceChoice("emulator", target)
    others = {number: gpu for number, gpu in asked.items() if gpu != target}
    alike = tuple(number for number in asked if number not in others)[: options.most_gpus or None]
    return DeviceChoice("gpu", target, alike, f"Left out, for not being {target}: {_listed(others)}." if others else "")


def _why_not(op: Op, options: Options, gpu: Target | None) -> str:
    wanted = options.target
    if options.device == "emulator":
        return "no GPU was asked for"
    if gpu is None:
        return "torch finds no GPU here"
    if not op.runs_on(gpu):
        return f"{op.name} does not run on this GPU ({gpu})"
    if wanted and (wanted.gfx, wanted.cu_num) != (gpu.gfx, gpu.cu_num):
        return f"this GPU is {gpu}, and not {wanted}"
    return ""


def _listed(gpus: dict[int, Target]) -> str:
    return ", ".join(f"GPU {number} is {gpu}" for number, gpu in gpus.items())
