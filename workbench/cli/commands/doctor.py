"""The `doctor` command: whether this machine can build and run kernels."""

import importlib.metadata
import os
import platform
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, locate_tree, open_tree
from engine.compiler.flydsl_package import installed_flydsl, pinned_flydsl
from engine.compiler.toolchain import Toolchain, installed_clang, rocm_toolchain
from engine.compiler.triton_package import installed_triton, version_of
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.files import require_replaceable
from engine.core.model import Target
from engine.core.paths import cache_dir
from engine.devices import detect
from engine.devices.driver import barred_amd_devices, driver_version
from engine.ops import NAMES, load_op
from workbench.cli.commands.common import problems_in, shared_options, tell
from workbench.cli.findings import Findings
from workbench.cli.selftest import self_test

REPORT = Path("ck-workbench-report.txt")
_NEEDED = ("torch", "numpy", "filelock")
_OPTIONAL = {
    "ck-workbench": "this is a checkout",
    "PySide6-Essentials": "only the window needs it",
    "pandas": "only workbench.api needs it",
}
_VARIABLES = (
    *("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    *("HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "HSA_CU_MASK", "ROC_GLOBAL_CU_MASK", "GPU_ARCHS", "CU_NUM"),
)


def run(arguments: Namespace) -> int:
    options, findings = shared_options(arguments), Findings()
    tree = locate_tree(options.aiter, options.ck)
    if arguments.dtype:
        if not arguments.op:
            raise UserError("--dtype needs --op, since each op has its own")
        problems_in([None], options, arguments.dtype)  # which refuses one that the op lacks
    if report := arguments.report or (arguments.selftest and REPORT):
        require_replaceable(report, "a report from this program", rb"(ok|note|PROBLEM) {1,6}\w")
    try:
        gpus = _machine(findings)
        _sources(findings, tree, any(gpu.amd for gpu in gpus))
        each_op = _ops(findings, options, [options.op] if arguments.op else NAMES, gpus)
        if arguments.selftest and not each_op:
            findings.add("self-test", "nothing can run here", "PROBLEM")
        elif arguments.selftest:
            self_test(findings, open_tree(options.aiter, options.ck, tell), each_op, arguments.dtype)
    except UserError as error:
        findings.add("self-test", error, "PROBLEM")
    finally:  # what was found before a Ctrl-C is still worth having
        if report:
            findings.write(report, {"aiter": tree.root, "ck": tree.ck_option})
            tell(f"Wrote {report}, to attach to a bug report. It has no private paths, user or host names.")
    return 0 if findings.sound else 1


def _machine(findings: Findings) -> Sequence[Target]:
    findings.add("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in (*_NEEDED, *_OPTIONAL):
        try:
            findings.add(package, importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            advice = _OPTIONAL.get(package)
            findings.add(package, f"not installed; {advice or 'install it'}", "ok" if advice else "PROBLEM")
    gpus = detect.find_gpus() if findings.sound else ()
    for gpu in dict.fromkeys(gpus):
        findings.add("GPU", f"{gpus.count(gpu)} × {gpu.name or 'unnamed'}: {gpu.gfx} with {gpu.cu_num} CUs")
    if gpus:
        findings.add("runtime", f"{detect.gpu_runtime()}; driver {driver_version(gpus[0].amd)}")
    elif findings.sound and Path("/dev/kfd").exists():
        findings.add("GPU", f"none, though AMD's driver is here: {_why_no_amd_gpu()}", "note")
    else:
        findings.add("GPU", "none")
    if variables := [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]:
        findings.add("variables", " ".join(variables))
    display = os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY")
    findings.add("display", "found" if display else "none; commands still work")
    findings.add("cache", cache_dir())
    return gpus


def _why_no_amd_gpu() -> str:
    if not detect.gpu_runtime().startswith("HIP"):
        return "this torch is not a ROCm build"
    if barred := barred_amd_devices():
        return (
            f"{' and '.join(barred)} cannot be opened; join the groups render and video, or pass them to the container"
        )
    return "the visible-devices variables hide it, or this ROCm does not know the card"


def _sources(findings: Findings, tree: AiterTree, amd: bool) -> None:
    findings.add("AITER", _state(kit.AITER) if tree.origin == "kit" else f"{tree.root} ({tree.origin})")
    checks: dict[str, Callable[[], object]] = {
        "CK": lambda: tree.ck if tree.root.is_dir() or tree.ck_option else "comes with the kit's AITER",
        "emulator's clang": _emulator_clang,
        "HIP headers": lambda: _state(kit.HIP),
        "Triton": _triton,
    }
    if (tree.package / "ops/flydsl").is_dir():
        checks["FlyDSL"] = lambda: _flydsl(tree)
    for subject, check in checks.items():
        try:
            findings.add(subject, check())
        except UserError as error:
            findings.add(subject, error, "PROBLEM")
    if amd:
        _rocm(findings)


def _rocm(findings: Findings) -> None:
    try:
        toolchain = rocm_toolchain()
        hip = ".".join(map(str, toolchain.hip_version))
        findings.add("ROCm's clang", f"{toolchain.clang}: {toolchain.version}, HIP {hip}")
    except UserError as error:
        findings.add("ROCm's clang", error, "PROBLEM")
        return
    if not detect.gpu_runtime().startswith(f"HIP {toolchain.hip_version[0]}."):
        findings.add("", "torch has another major version of HIP, which may refuse this compiler's kernels", "note")


def _state(part: kit.Part) -> str:
    return str(part.path) if part.path.is_dir() else f"in the kit; fetched on first need ({part.megabytes} MB)"


def _triton() -> str:
    if package := installed_triton():
        return f"{package}: {version_of(package)}"
    return f"none is installed, so the kit's {kit.TRITON.title}: {_state(kit.TRITON)}"


def _flydsl(tree: AiterTree) -> str:
    if package := installed_flydsl():
        return f"{package}: {version_of(package)}"
    pinned = pinned_flydsl(tree)
    return f"none is installed, so the kit's {pinned.title}: {_state(pinned)}"


def _emulator_clang() -> str:
    clang = installed_clang()
    return f"{clang}: {Toolchain(clang, kit.HIP.path).version}" if clang else _state(kit.LLVM)


def _ops(findings: Findings, options: Options, names: Sequence[str], gpus: Sequence[Target]) -> list[Options]:
    """The options of each op that can run here. Beside an AMD GPU, an op for other cards runs only if named."""
    each_op = []
    for name in names:
        try:
            device, target, numbers, _ = detect.choose(load_op(name), options, gpus)
        except UserError as error:
            findings.add(name, f"not available: {error}")
            continue
        findings.add(name, f"runs on the {'GPU' if device == 'gpu' else device}, for {target}")
        if device == "gpu" or len(names) == 1 or options.target or not any(gpu.amd for gpu in gpus):
            each_op.append(replace(options, op=name, device=device, target=target, gpus=numbers[:1]))
    return each_op
