"""Rewrites a module of optimised AMDGPU IR as x86-64 IR that calls the emulator in csrc/emulator.

Whatever has no rule here is refused by name.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.compiler.toolchain import BuildError


@dataclass(frozen=True)
class _Intrinsic:
    name: str  # without `llvm.amdgcn.`
    result: str
    operands: Sequence[str]


_Constants = Callable[[re.Match[str], _Intrinsic], Sequence[int]]
_EIGHT_BIT_FORMS = "16x16x32|16x16x64|16x16x128|32x32x16|32x32x32|32x32x64"


def _side_and_depth(match: re.Match[str]) -> list[int]:
    return [int(size) for size in match["form"].split("x")[1:]]


# An intrinsic's name, the function in instructions.cpp that carries it out, and the constants which that takes.
_RULES: list[tuple[str, str, _Constants]] = [
    (r"workitem\.id\.([xyz])", "work_item_id", lambda match, _: ["xyz".index(match[1])]),
    (r"workgroup\.id\.([xyz])", "workgroup_id", lambda match, _: ["xyz".index(match[1])]),
    (r"s\.barrier", "barrier", lambda *_: []),
    (r"readfirstlane\.[if]\d+", "read_first_lane", lambda _, call: [_bytes(call.result)]),
    (r"make\.buffer\.rsrc\.p8\.p[01]", "make_buffer", lambda *_: []),
    (r"raw(\.ptr)?\.buffer\.load\.(v\d+)?[if]\d+", "buffer_load", lambda _, call: [_bytes(call.result)]),
    (r"raw(\.ptr)?\.buffer\.store\.(v\d+)?[if]\d+", "buffer_store", lambda _, call: [_bytes(call.operands[0])]),
    (rf"mfma\.i32\.(?P<form>{_EIGHT_BIT_FORMS})\.i8", "mfma", lambda match, _: [*_side_and_depth(match), 1]),
    (rf"mfma\.f32\.(?P<form>{_EIGHT_BIT_FORMS})\.fp8\.fp8", "mfma", lambda match, _: [*_side_and_depth(match), 0]),
    (
        rf"mfma\.scale\.f32\.(?P<form>{_EIGHT_BIT_FORMS})\.f8f6f4\.v8i32\.v8i32",
        "mfma_scale",
        lambda match, _: _side_and_depth(match),
    ),
]
# These order or delay instructions. The emulator finishes each instruction before the next, so they mean nothing to it.
_TIMING_INTRINSIC = re.compile(r"sched\.barrier|sched\.group\.barrier|iglp\.opt|s\.setprio|s\.waitcnt|s\.nop")
_TIMING_ASSEMBLY = re.compile(r"(s_waitcnt|s_nop|s_setprio|s_icache_inv)\b.*|;.*|")

_DECLARATION = re.compile(r"^declare .*?(<[^>]+>|\w+) @llvm\.amdgcn\.([\w.]+)\((.*)\).*\n", re.M)
_ASSEMBLY = re.compile(r'^.*\bcall (.*?) asm [\w ]*"([^"]*)",.*$', re.M)
_KERNEL = re.compile(r"^define [\w ]*amdgpu_kernel void @([\w.$]+)\((.*)\)[\w ]* \{$", re.M)
_PARAMETER = re.compile(r'(?:"[^"]*"|\((?:"[^"]*"|[^()])*\)|[^,])+')
_BY_REFERENCE = re.compile(r'byref\((?:"[^"]*"|[^()])*\)')
_NOT_MODELLED = {
    "dynamic LDS": r"^@.* = external .*addrspace\(3\)",
    "an LDS or scratch address used as an integer": r"ptrtoint \(?ptr addrspace\([35]\)"
    r"|inttoptr .* to ptr addrspace\([35]\)",
}


def retarget(ir: str) -> str:
    refused = [what for what, pattern in _NOT_MODELLED.items() if re.search(pattern, ir, re.M)]
    ir = _without_gpu_facts(ir)
    intrinsics = [_Intrinsic(name, result, _types(operands)) for result, name, operands in _DECLARATION.findall(ir)]
    adapters = [_adapter(intrinsic, refused) for intrinsic in intrinsics]
    ir = _ASSEMBLY.sub(lambda match: _assembly(match[1], match[2], refused), _DECLARATION.sub("", ir))
    if refused:
        raise BuildError(f"the emulator does not model {', '.join(dict.fromkeys(refused))}")

    sites = itertools.count(1)
    ir = re.sub(
        r"@llvm\.amdgcn\.([\w.]+)\((\))?", lambda call: f"@adapt.{call[1]}(i32 {next(sites)}{call[2] or ', '}", ir
    )
    kernels = _KERNEL.findall(ir)
    # The host's object file has the kernels' own names, for the handles that it launches them by.
    ir = _KERNEL.sub(lambda head: f"define internal void @body.{head[1]}({_BY_REFERENCE.sub('', head[2])}) {{", ir)
    table = "".join(f"ptr @name.{name}, ptr @entry.{name}, " for name, _ in kernels)
    return "\n".join(
        [
            ir,
            *adapters,
            *(_entry(name, parameters) for name, parameters in kernels),
            *(f"declare void @emu_{function}(...)" for function in sorted({rule[1] for rule in _RULES})),
            f"@emu_kernels = constant [{2 * len(kernels) + 1} x ptr] [{table}ptr null]\n",
        ]
    )


def _without_gpu_facts(ir: str) -> str:
    """One address space, and no attribute or metadata.

    Those tell LLVM that no other work-item touches memory, so it would move LDS accesses across barriers.
    """
    steps = {
        r"^(@\S+) = .*addrspace\(3\) global (.+) (?:undef|poison)\b.*": (
            r'\1 = hidden global \2 zeroinitializer, section "emu_lds", align 64'
        ),
        r"^(?:[!$]|attributes |target |source_filename|@llvm\.|@__hip_cuid|.*@llvm\.experimental\.noalias).*\n": "",
        r",? ![\w.]+ !\d+": "",
        r' #\d+|,? comdat\b(?:\(\S+\))?| syncscope\("[^"]*"\)': "",
        r" (?:noalias|inreg|readonly|readnone|writeonly|nonnull|captures\([^)]*\))(?=[ ,)])": "",
        r"ptr addrspace\(8\)": "<4 x i32>",  # a buffer resource is 128 plain bits
        r" addrspace\(\d+\)": "",
        r"\baddrspacecast\b": "bitcast",
    }
    for pattern, replacement in steps.items():
        ir = re.sub(pattern, replacement, ir, flags=re.M)
    return ir


def _adapter(intrinsic: _Intrinsic, refused: list[str]) -> str:
    """A function with the intrinsic's signature. It passes everything by address, which C++ and IR agree on."""
    result, body = intrinsic.result, []
    if not _TIMING_INTRINSIC.fullmatch(intrinsic.name):
        matches = (
            (re.fullmatch(pattern, intrinsic.name), function, constants) for pattern, function, constants in _RULES
        )
        match, function, constants = next((rule for rule in matches if rule[0]), (None, None, None))
        if not (match and constants):
            refused.append(f"llvm.amdgcn.{intrinsic.name}")
            return ""
        body.append(f"%result = alloca {'i8' if result == 'void' else result}")
        arguments = ["i32 %site", "ptr %result", *(f"i32 {constant}" for constant in constants(match, intrinsic))]
        for index, kind in enumerate(intrinsic.operands):
            body += [f"%at{index} = alloca {kind}", f"store {kind} %in{index}, ptr %at{index}"]
            arguments.append(f"ptr %at{index}")
        body.append(f"call void @emu_{function}({', '.join(arguments)})")
    body += ["ret void"] if result == "void" else [f"%out = load {result}, ptr %result", f"ret {result} %out"]
    parameters = ["i32 %site", *(f"{kind} %in{index}" for index, kind in enumerate(intrinsic.operands))]
    # Inlining thousands of these would cost more compile time than it saves at run time.
    inlining = "noinline" if len(body) > 1 else "alwaysinline"
    return _function(f"{result} @adapt.{intrinsic.name}({', '.join(parameters)}) {inlining}", body)


def _assembly(result: str, text: str, refused: list[str]) -> str:
    statements = [line.replace(r"\09", " ").strip() for line in text.split(r"\0A")]
    effects = [statement for statement in statements if not _TIMING_ASSEMBLY.fullmatch(statement)]
    if result != "void" or effects not in ([], ["s_barrier"]):
        refused.append(f"the inline assembly {'; '.join(effects or statements)!r}")
    return "  call void @emu_barrier(i32 0, ptr null)" if effects else ""


def _entry(name: str, parameters: str) -> str:
    """The kernel's name, and a function that calls it with the array of pointers that `hipLaunchKernel` is given."""
    body, arguments = [], []
    for index, (parameter, kind) in enumerate(zip(_PARAMETER.findall(parameters), _types(parameters), strict=True)):
        body += [f"%slot{index} = getelementptr ptr, ptr %all, i64 {index}", f"%at{index} = load ptr, ptr %slot{index}"]
        if _BY_REFERENCE.search(parameter):
            arguments.append(f"ptr %at{index}")
        else:
            body.append(f"%in{index} = load {kind}, ptr %at{index}, align 1")
            arguments.append(f"{kind} %in{index}")
    body += [f"call void @body.{name}({', '.join(arguments)})", "ret void"]
    label = f'@name.{name} = private constant [{len(name) + 1} x i8] c"{name}\\00"\n'
    return label + _function(f"void @entry.{name}(ptr %all)", body)


def _function(head: str, body: Sequence[str]) -> str:
    return "\n  ".join([f"define internal {head} {{", *body]) + "\n}"


def _types(parameters: str) -> list[str]:
    return [re.findall(r"<[^>]+>|\w+", parameter)[0] for parameter in _PARAMETER.findall(parameters)]


def _bytes(kind: str) -> int:
    count, _, element = kind.strip("<>").rpartition(" x ")
    return int(count or 1) * ({"half": 16, "float": 32, "double": 64}.get(element) or int(element[1:])) // 8
