"""Reads an artefact's code objects, with the tools of the compiler that built it if that has any."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from engine.compiler import cache, kit
from engine.compiler.ck import CODE_OBJECT
from engine.compiler.launches import PLAN_FILE, LaunchPlan
from engine.compiler.toolchain import BuildError, Toolchain, installed_clang, rocm_toolchain
from engine.core.code_facts import CodeFacts, KernelFacts
from engine.core.errors import UserError

LAUNCHED = "launched"  # a file in the artefact: the mangled names of the kernels that its call launches
_KINDS = {
    "matrix": r"v_(s?mfma|s?wmma)",
    "global memory": r"(buffer|global|flat)_",
    "LDS": r"ds_",
    "scratch": r"scratch_",
    "waits and barriers": r"s_(wait|barrier|nop|delay)",
    "vector": r"v_",
    "scalar": r"",
}


def facts_of(artefact: str) -> CodeFacts | None:
    """An artefact's registers, LDS and code; None if it is not cached here. A session may hold any text as a key."""
    if not re.fullmatch(r"[0-9a-f]+", artefact):
        return None
    folder = cache.entry(artefact)
    try:
        if (folder / CODE_OBJECT).is_file():
            return _of_library(folder)
        return _of_launches(folder) if (folder / PLAN_FILE).is_file() else None
    except (BuildError, OSError) as error:
        raise UserError(f"the code object cannot be read: {error}") from error


def _of_library(folder: Path) -> CodeFacts:
    code, link_log = (folder / CODE_OBJECT).resolve(), _log(folder)
    link = shlex.split(link_log.partition("\n")[0])
    host = cache.entry(next(Path(word).parent.name for word in link if word.endswith("/host.o")))
    # Instances are compiled together, so the code object may hold the kernels of others too.
    listed = (folder / LAUNCHED).is_file()
    own = (folder / LAUNCHED if listed else host / "host.o").read_bytes()
    gfx, kernels = _read(Toolchain(Path(link[0]), Path()), code, own)
    kernels = [each for each in kernels if each.vgprs] or kernels  # CK compiles a variant that cannot be chosen empty
    kernels.sort(key=lambda kernel: -kernel.code_bytes)
    return CodeFacts(gfx, tuple(kernels), listed or len(kernels) == 1, _log(code.parent) + _log(host) + link_log)


def _of_launches(folder: Path) -> CodeFacts:
    """The kernels of Triton or FlyDSL. Of NVIDIA's binaries there is only the log."""
    gfx, kernels = "", []
    for launch in LaunchPlan.read(folder).launches:
        if launch.binary.endswith(".hsaco"):
            gfx, alike = _read(_any_toolchain(), folder / launch.binary, launch.name.encode())
            kernel = max(alike, key=lambda each: len(each.name))  # another's name may be a part of this one's
            name = re.split(r"_[A-Z]", kernel.name)[0]  # AITER appends each constant to it
            kernels.append(replace(kernel, name=name, lds_bytes=kernel.lds_bytes + launch.shared_bytes))
    return CodeFacts(gfx, tuple(kernels), True, _log(folder))


def _any_toolchain() -> Toolchain:
    """Neither brings a disassembler, so the emulator's or ROCm's serves. Nothing is fetched for this."""
    clang = installed_clang() or kit.LLVM.path / "bin/clang++"
    try:
        return Toolchain(clang, Path()) if clang.exists() else rocm_toolchain()
    except UserError as error:
        raise BuildError("that takes ROCm's LLVM, or the kit's, which the first emulated sweep fetches") from error


def _read(toolchain: Toolchain, code: Path, own: bytes) -> tuple[str, list[KernelFacts]]:
    """A code object's arch, and those of its kernels whose names are in `own`."""
    notes = toolchain.run("--notes", code, tool="llvm-readelf")
    entries = [dict(re.findall(r"^ {4}\.(\w+): +(\S+)", f"    {each}", re.M)) for each in notes.split("\n  - ")[1:]]
    whole = toolchain.run("--disassemble", "--symbolize-operands", code, tool="llvm-objdump")
    parts = re.split(r"^\w+ <(?!L\d+>)(.+)>:$", whole, flags=re.M)
    listings = dict(zip(parts[1::2], parts[2::2], strict=True))
    kernels = [
        _kernel(entry, toolchain.demangle([entry["name"]])[0], listings[entry["name"]])
        for entry in entries
        if int(entry.get("kernarg_segment_size", 0)) and entry["name"].encode() in own
    ]
    return re.findall(r"amdhsa\.target:.*-(gfx\w+)", notes)[0], kernels


def _log(folder: Path) -> str:
    path = folder / "build.log"
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _kernel(entry: Mapping[str, str], declaration: str, listing: str) -> KernelFacts:
    found = re.findall(r"^\w+ <(L\d+)>:$|^\t(.*?) *// (\w+): ((?:\w{8} ?)+)", listing, re.M)
    while len(found) > 1 and found[-1][1] in ("s_nop 0", "s_code_end"):  # padding up to the next kernel
        found.pop()
    lines = [f"{label}:" if label else f"    {instruction}" for label, instruction, _, _ in found]
    start, mix = _main_loop(lines)
    if mix:
        lines[start] += "  ; main loop"
    return KernelFacts(
        re.split(r"[<(]", declaration.removeprefix("void "))[0].strip(),
        wave_size=int(entry["wavefront_size"]),
        vgprs=int(entry["vgpr_count"]),
        agprs=int(entry.get("agpr_count", 0)),
        sgprs=int(entry["sgpr_count"]),
        lds_bytes=int(entry["group_segment_fixed_size"]),
        scratch_bytes=int(entry["private_segment_fixed_size"]),
        vgpr_spills=int(entry["vgpr_spill_count"]),
        sgpr_spills=int(entry["sgpr_spill_count"]),
        code_bytes=sum(4 * len(encoding.split()) for *_, encoding in found),
        main_loop=mix,
        disassembly="\n".join(lines),
    )


def _main_loop(lines: Sequence[str]) -> tuple[int, tuple[tuple[str, int], ...]]:
    """Its first line and its instructions by kind. A loop runs from a label to a later branch back to it."""
    labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}
    kinds = [next(kind for kind, start in _KINDS.items() if re.match(start, line.strip())) for line in lines]
    loops = [
        (start, Counter(kinds[index] for index in range(start, end + 1) if not lines[index].endswith(":")))
        for end, line in enumerate(lines)
        if "branch" in line and (start := labels.get(line.split()[-1], end)) < end
    ]
    first, main = max(loops, key=lambda loop: (loop[1]["matrix"], -loop[1].total()), default=(0, Counter()))
    return first, tuple((kind, main[kind]) for kind in _KINDS if main[kind]) if main["matrix"] else ()
