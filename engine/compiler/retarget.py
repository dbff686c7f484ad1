"""Rewrites a module of optimised AMDGPU IR as x86-64 IR that calls the emulator in csrc/emulator.

Whatever has no rule in retarget_rules.py is refused by name.
"""

import itertools
import re
from collections.abc import Sequence

from engine.compiler.retarget_rules import (
    ASSEMBLY,
    ASSEMBLY_AS_IR,
    TIMING_ASSEMBLY,
    TIMING_INTRINSIC,
    Intrinsic,
    implementation,
)
from engine.compiler.toolchain import BuildError

_DECLARATION = re.compile(r"^declare .*?(<[^>]+>|\{[^}]+\}|\w+) @llvm\.amdgcn\.([\w.]+)\((.*)\).*\n", re.M)
_ASSEMBLY = re.compile(r'^ +(?:(%\S+) = )?.*\bcall (.*?) asm [\w ]*"([^"]*)", "[^"]*"\((.*)\)$', re.M)
_KERNEL = re.compile(r"^define [\w ]*amdgpu_kernel void @([\w.$]+)\((.*)\)[\w ]* \{$", re.M)
_STRUCT = r"<\{[^%]*\}>"  # packed, and perhaps nested. Only a kernel takes one, and its parameters have names.
_PARAMETER = re.compile(rf'(?:{_STRUCT}|"[^"]*"|\((?:"[^"]*"|[^()])*\)|[^,])+')
_OPERAND = re.compile(r"(?:<[^>]*>|\((?:[^()]|\([^()]*\))*\)|[^,])+")  # a constant may have commas of its own
_BY_REFERENCE = re.compile(r'byref\((?:"[^"]*"|[^()])*\)')
_STATIC_LDS = re.compile(r"^(@\S+ = )external (.*addrspace\(3\) global \[[1-9].*\])", re.M)  # as FlyDSL declares it
_DYNAMIC_LDS = re.compile(r"^(@\S+) = external .*addrspace\(3\).*\n", re.M)
_LDS_POINTER = re.compile(r"= inttoptr (i32|i64) (\S+) to ptr addrspace\(3\)")
_LDS_CONSTANT = re.compile(r"inttoptr \(i\d+ ptrtoint \((.*?) to i\d+\)(?= to ptr addrspace\(3\)\))")
# LLVM selects the instruction that has no scales when both are the constant 0. Any other 0 means 2 ^ -127.
_UNSCALED = re.compile(r"(@llvm\.amdgcn\.mfma\.scale\..*), i32 \d, i32 0, i32 \d, i32 0\)$", re.M)
_NOT_MODELLED = {
    "an LDS or scratch address made from an integer": r"inttoptr .* to ptr addrspace\([35]\)"
    r"|getelementptr .* ptr addrspace\([35]\) null",
    "an LDS or scratch pointer kept in memory": r"(load|store) ptr addrspace\([35]\)",  # it has 4 bytes there, 8 here
    "gfx1250's buffer resources": r'(?s)\A(?=.*(?:"target-cpu"="gfx125|"amdgpu12\.5)).*@llvm\.amdgcn\.raw\.',
}


def retarget(ir: str) -> str:
    ir = _with_lds_addresses(ir)
    refused = [what for what, pattern in _NOT_MODELLED.items() if re.search(pattern, ir)]
    ir = _UNSCALED.sub(r"\1, i32 0, i32 127, i32 0, i32 127)", _without_gpu_facts(ir))
    intrinsics = {name: Intrinsic(name, result, _types(given)) for result, name, given in _DECLARATION.findall(ir)}
    ir = _ASSEMBLY.sub(lambda match: _assembly(match, intrinsics, refused), _DECLARATION.sub("", ir))
    adapters = [_adapter(intrinsic, refused) for intrinsic in intrinsics.values()]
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
            *(f"declare void {name}(...)" for name in sorted(set(re.findall(r"@emu_\w+", "".join(adapters))))),
            f"@emu_kernels = constant [{2 * len(kernels) + 1} x ptr] [{table}ptr null]\n",
        ]
    )


def _with_lds_addresses(ir: str) -> str:
    """Dynamic LDS becomes the emulator's one array, and the emulator turns integers back into LDS pointers."""
    ir = _STATIC_LDS.sub(r"\1\2 undef", ir)
    for name in _DYNAMIC_LDS.findall(ir):
        ir = re.sub(rf"{re.escape(name)}(?![\w.$])", "@emu_dynamic_lds", ir)
    ir = _LDS_CONSTANT.sub(r"addrspacecast (\1", ir)
    widths = sorted({width for width, _ in _LDS_POINTER.findall(ir)})
    ir = _LDS_POINTER.sub(r"= call ptr @llvm.amdgcn.own.lds_pointer.\1(\1 \2)", _DYNAMIC_LDS.sub("", ir))
    declarations = "".join(f"declare ptr @llvm.amdgcn.own.lds_pointer.{width}({width})\n" for width in widths)
    return f"{ir}{declarations}@emu_dynamic_lds = external hidden global i8\n"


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
        # CK overstates alignment. A GPU does not mind, and x86's vector moves do.
        r"^( +(?:%\S+ = load|store) (?!atomic).*, align )\d+$": r"\g<1>1",
        r"(?<!,) align \d+(?=[ ,)])": "",
        r"ptr addrspace\(8\)": "<4 x i32>",  # a buffer resource is 128 plain bits
        r",? addrspace\(\d+\)": "",
        r"\baddrspacecast\b": "bitcast",
    }
    for pattern, replacement in steps.items():
        ir = re.sub(pattern, replacement, ir, flags=re.M)
    return ir


def _adapter(intrinsic: Intrinsic, refused: list[str]) -> str:
    """A function with the intrinsic's signature. It passes everything by address, which C++ and IR agree on."""
    result, body = intrinsic.result, []
    if not TIMING_INTRINSIC.fullmatch(intrinsic.name):
        if not (found := implementation(intrinsic)):
            refused.append(f"llvm.amdgcn.{intrinsic.name}")
            return ""
        function, constants = found
        body.append(f"%result = alloca {'i8' if result == 'void' else result}")
        arguments = ["i32 %site", "ptr %result", *(f"i32 {constant}" for constant in constants)]
        for index, kind in enumerate(intrinsic.operands):
            stored, value = ("i32", f"%flag{index}") if kind == "i1" else (kind, f"%in{index}")
            body += [f"{value} = zext i1 %in{index} to i32"] * (kind == "i1")
            body += [f"%at{index} = alloca {stored}", f"store {stored} {value}, ptr %at{index}"]
            arguments.append(f"ptr %at{index}")
        body.append(f"call void @{function}({', '.join(arguments)})")
    body += ["ret void"] if result == "void" else [f"%out = load {result}, ptr %result", f"ret {result} %out"]
    parameters = ["i32 %site", *(f"{kind} %in{index}" for index, kind in enumerate(intrinsic.operands))]
    # Inlining thousands of these would cost more compile time than it saves at run time.
    inlining = "noinline" if len(body) > 1 else "alwaysinline"
    return _function(f"{result} @adapt.{intrinsic.name}({', '.join(parameters)}) {inlining}", body)


def _assembly(call: re.Match[str], intrinsics: dict[str, Intrinsic], refused: list[str]) -> str:
    """What takes its place: nothing, plain IR, or a call to an intrinsic of our own, which joins `intrinsics`."""
    output, result, text, inputs = call.groups()
    statements = [" ".join(line.replace(r"\09", " ").split()) for line in text.split(r"\0A")]
    effects = "; ".join(statement for statement in statements if not TIMING_ASSEMBLY.fullmatch(statement))
    if not (effects or output):
        return ""
    for pattern, template in ASSEMBLY_AS_IR.items():
        if re.fullmatch(pattern, effects):
            line = template.format(*map(str.strip, _OPERAND.findall(inputs)), output=output, result=result)
            if own := re.fullmatch(r"call void @llvm\.amdgcn\.([\w.]+)\((.*)\)", line):
                intrinsics[own[1]] = Intrinsic(own[1], "void", _types(own[2]))
            return f"  {line}"
    for pattern, template in ASSEMBLY.items():
        if match := re.fullmatch(pattern, effects):
            name, inputs = match.expand(template), inputs if "$" in effects else ""
            intrinsics[name] = Intrinsic(name, "void", _types(inputs))
            unused = f"\n  {output} = freeze {result} poison" if output else ""
            return f"  call void @llvm.amdgcn.{name}({inputs}){unused}"
    refused.append(f"the inline assembly {effects or '; '.join(statements)!r}")
    return ""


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
    while (bare := re.sub(r'"[^"]*"|\([^()"]*\)', "", parameters)) != parameters:
        parameters = bare
    return re.findall(rf"(?:^|, )({_STRUCT}|<[^>]+>|\w+)", parameters)
