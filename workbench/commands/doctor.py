import importlib.metadata
import os
import platform
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

from engine.aiter import locate_tree
from engine.commands import Options
from engine.compiler import kit
from engine.compiler.toolchain import Toolchain, installed_clang, rocm_toolchain
from engine.devices.detect import find_gpu, settle
from engine.errors import UserError
from engine.model import Target
from engine.ops import NAMES, load_op
from engine.paths import cache_dir
from workbench.commands.common import problems_in, shared_options
from workbench.headless import sweep_headless

_NEEDED = ("torch", "numpy", "filelock")
_OPTIONAL = {"triton": "only a8w8-triton needs it", "PySide6-Essentials": "only the window needs it"}


class _Report:
    def __init__(self) -> None:
        self.sound = True

    def line(self, subject: str, text: object, sound: bool = True) -> None:
        print(f"{'ok' if sound else 'PROBLEM':8}{subject:20}{text}", flush=True)
        self.sound &= sound


def run(arguments: Namespace) -> int:
    options, report = shared_options(arguments), _Report()
    tree = locate_tree(options.aiter, options.ck)
    report.line("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in (*_NEEDED, *_OPTIONAL):
        try:
            report.line(package, importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            report.line(package, f"not installed; {_OPTIONAL.get(package, 'install it')}", package in _OPTIONAL)
    gpu = find_gpu() if report.sound else None
    report.line("GPU", f"{gpu}, {gpu.cu_num} CUs" if gpu else "none")
    report.line(
        "display", os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY") or "none; commands still work"
    )
    report.line("cache", cache_dir())
    report.line("AITER", _state(kit.AITER) if tree.origin == "kit" else f"{tree.root} ({tree.origin})")
    checks: dict[str, Callable[[], object]] = {
        "CK": lambda: tree.ck if tree.root.is_dir() or options.ck else "comes with the kit's AITER",
        "emulator's clang": _emulator_clang,
        "HIP headers": lambda: _state(kit.HIP),
    }
    if gpu and gpu.amd:
        checks["ROCm's clang"] = lambda: rocm_toolchain().version
    for subject, check in checks.items():
        try:
            report.line(subject, check())
        except UserError as error:
            report.line(subject, error, sound=False)
    for name in NAMES:
        _try_op(report, replace(options, op=name), gpu, arguments)
    return 0 if report.sound else 1


def _state(part: kit.Part) -> str:
    return str(part.path) if part.path.is_dir() else f"in the kit; fetched on first need ({part.megabytes} MB)"


def _emulator_clang() -> str:
    clang = installed_clang()
    return f"{clang}: {Toolchain(clang, kit.HIP.path).version}" if clang else _state(kit.LLVM)


def _try_op(report: _Report, options: Options, gpu: Target | None, arguments: Namespace) -> None:
    try:
        device, target = settle(load_op(options.op), options, gpu)
    except UserError as error:
        report.line(options.op, f"not available: {error}")
        return
    report.line(options.op, f"runs on the {device}, for {target}")
    if arguments.selftest:
        report.line(f"{options.op} test", *_self_test(options, arguments.dtype))


def _self_test(options: Options, dtype: str | None) -> tuple[str, bool]:
    problem = problems_in([None], options, dtype)[0]
    try:
        board = sweep_headless([problem], replace(options, top=1)).board
    except UserError as error:
        return str(error), False
    if board is None or problem not in board.plans:
        raise KeyboardInterrupt
    row = board.row(problem)
    if row.blocker or row.result is None:
        return f"{problem}: {row.blocker}", False
    result = row.result
    return (
        f"{problem}: instance {result.candidate} is right in {result.verified}; {result.us:.1f} µs, {result.source}",
        True,
    )
