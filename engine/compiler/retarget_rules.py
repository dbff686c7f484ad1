"""Which function of csrc/emulator carries out each AMDGPU intrinsic, and each piece of inline assembly."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Intrinsic:
    name: str  # without `llvm.amdgcn.`
    result: str
    operands: Sequence[str]


_Constants = Callable[[re.Match[str], Intrinsic], Sequence[int]]
_FORMATS = ("fp8", "bf8", "fp4", "i8", "u8", "f16", "bf16", "f32", "f64", "i32")  # as in formats.hpp
_ANY = r"(v\d+)?(bf|[if])\d+"
_BUFFER = r"raw(\.ptr)?\.buffer"
_SMALL = "fp8|bf8|fp4"
_MFMA = r"mfma\.[fi]32\.(?P<side>\d+)x(?P=side)x(?P<depth>\d+)\.?(?P<a>i8|f16|bf16|f32|fp8|bf8)(\.(?P<b>fp8|bf8)|\.1k)?"


def _bytes(kind: str) -> int:
    count, _, element = kind.strip("<>").rpartition(" x ")
    bits = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}.get(element) or int(element[1:])
    return int(count or 1) * bits // 8


def _nothing(*_: object) -> list[int]:
    return []


def _result_size(_: re.Match[str], call: Intrinsic) -> list[int]:
    return [_bytes(call.result)]


def _groups(match: re.Match[str], _: Intrinsic) -> list[int]:
    """The named groups, in order. Each is a number or a format."""
    return [int(group) if group.isdigit() else _FORMATS.index(group) for group in match.groupdict().values()]


def _widening(match: re.Match[str], call: Intrinsic) -> list[int]:
    return [*_groups(match, call), 2 if ".pk." in call.name else 1]


def _operand_formats(match: re.Match[str]) -> list[int]:
    return [_FORMATS.index(name) for name in (match["a"], match["b"] or match["a"])]


def _wmma(match: re.Match[str], call: Intrinsic) -> list[int]:
    is_gfx11 = _bytes(call.operands[0]) == 32
    return [int(is_gfx11), *_operand_formats(match)]


def _mfma(match: re.Match[str], _: Intrinsic) -> list[int]:
    return [int(match["side"]), int(match["depth"]), *_operand_formats(match)]


def _atomic(match: re.Match[str], call: Intrinsic) -> list[int]:
    return [int(match["op"] == "fmax"), _FORMATS.index(match["format"]), int(match["count"] or 1), _bytes(call.result)]


# An intrinsic's name, its function less `emu_`, and the constants which that takes. The first that matches holds.
# Those named `own` are made by the rewriting, and are not LLVM's.
_RULES: list[tuple[str, str, _Constants]] = [
    # lanes.cpp
    (r"workitem\.id\.([xyz])", "work_item_id", lambda match, _: ["xyz".index(match[1])]),
    (r"workgroup\.id\.([xyz])", "workgroup_id", lambda match, _: ["xyz".index(match[1])]),
    (r"wave\.id", "wave_id", _nothing),
    (r"implicitarg\.ptr", "implicit_arguments", _nothing),
    (r"s\.barrier(\.wait)?|own\.barrier", "barrier", _nothing),
    (r"wave\.barrier", "wave_barrier", _nothing),
    (r"mbcnt\.(lo|hi)", "count_lanes_below", lambda match, _: [32 * (match[1] == "hi")]),
    (r"ballot\.i(32|64)", "ballot", _result_size),
    (rf"readfirstlane\.({_ANY}|p[0134])", "read_first_lane", _result_size),
    (rf"readlane\.{_ANY}", "read_lane", _result_size),
    (r"ds\.bpermute", "backward_permute", _nothing),
    (r"ds\.swizzle", "swizzle", _nothing),
    (rf"update\.dpp\.{_ANY}", "dpp", _result_size),
    (r"permlane(x?)16\.[if]32", "permute_row", lambda match, _: [len(match[1])]),
    (r"permlane(?P<span>16|32)\.swap", "swap_lanes", _groups),
    # memory.cpp
    (r"make\.buffer\.rsrc\.p8\.p[014]", "make_buffer", _nothing),
    (rf"{_BUFFER}\.load\.{_ANY}", "buffer_load", _result_size),
    (rf"{_BUFFER}\.store\.{_ANY}", "buffer_store", lambda _, call: [_bytes(call.operands[0])]),
    (rf"{_BUFFER}\.atomic\.(?P<op>f?add|fmax)\.(v(?P<count>2))?(?P<format>b?f16|[fi]32|f64)", "buffer_atomic", _atomic),
    (rf"{_BUFFER}\.load(\.async)?\.lds|own\.load_to_lds", "buffer_load_lds", _nothing),
    (r"global\.load(\.async)?\.lds", "global_load_lds", _nothing),
    (rf"ds\.read\.tr(?P<bits>4|8|16)\.b64\.{_ANY}", "read_transposed", _groups),
    (r"own\.(lds_pointer|set_m0|add_to_m0)(\.\w+)?", r"\1", _nothing),
    (r"own\.load_at_m0\.dword(?:x([34]))?", "buffer_load_at_m0", lambda match, _: [4 * int(match[1] or 1)]),
    # formats.cpp
    (r"cvt(\.pk)?\.f32\.(?P<from>fp8|bf8)", "widen", _widening),
    (r"cvt\.scalef32\.(?P<to>f32)\.(?P<from>fp8|bf8)", "widen_scaled", _widening),
    (rf"cvt\.scalef32\.pk\.(?P<to>f32|b?f16)\.(?P<from>{_SMALL})", "widen_scaled", _widening),
    (r"cvt\.pk\.(?P<to>fp8|bf8)\.f32", "narrow", _groups),
    (rf"cvt\.scalef32\.pk\.(?P<to>{_SMALL})\.f32", "narrow_scaled", _groups),
    (rf"cvt\.scalef32\.pk\.(?P<to>{_SMALL})\.(?P<from>b?f16)", "narrow_scaled_pair", _groups),
    (r"cvt\.pkrtz", "halves_toward_zero", _nothing),
    # arithmetic.cpp
    (r"(rcp|rsq|sqrt|exp2|log)\.(?P<format>f16|f32|f64)", r"\1", _groups),
    (r"fmed3\.(f16|f32)", r"median_\1", _nothing),
    (r"perm", "permute_bytes", _nothing),
    # mfma.cpp
    (rf"(?=mfma\.\w+\.(4x4x\d|\d+x\d+x(1f32|4\D+16|4i8)))(?!.*bf16$){_MFMA}", "mfma_blocks", _mfma),
    (rf"(?!.*\dbf16$){_MFMA}", "mfma", _mfma),  # those that end so are gfx908's
    (r"mfma\.scale\.f32\.(?P<side>\d+)x\d+x(?P<depth>\d+)\.f8f6f4\.v\di32\.v\di32", "mfma_scale", _groups),
    # wmma.cpp; in a wave of 64 the sums would be v4
    (r"wmma\.f32\.16x16x16\.(?P<a>b?f16|fp8|bf8)(\.(?P<b>fp8|bf8))?\.v8f32\.\w+", "wmma", _wmma),
    (r"wmma\.i32\.16x16x16\.iu8\.v8i32\.(v[24])i32", "wmma_integer", lambda match, _: [int(match[1] == "v4")]),
    (r"wmma\.(?P<sum>f32|bf16)\.16x16x32\.(?P<a>b?f16)\.v8\w+\.v16\w+", "wmma_deep", _groups),
]

# These order or delay instructions. The emulator finishes each instruction before the next, so they mean nothing to it.
# A wave signals a split barrier before it waits at it, and here the wait does both.
TIMING_INTRINSIC = re.compile(
    r"sched\.(group\.)?barrier|iglp\.opt|(wait\.)?asyncmark|s\.(setprio|waitcnt|wait\.\w+cnt|nop|sleep|barrier\.signal)"
)
TIMING_ASSEMBLY = re.compile(r"(s_waitcnt|s_wait_\w+cnt|s_nop|s_setprio|s_icache_inv)\b.*|;.*|")

# What is left of a piece of assembly without those, and the intrinsic to call with its inputs. None has a real output.
ASSEMBLY = {
    r"s_barrier|s_barrier_signal -1; s_barrier_wait -1": "own.barrier",
    r"s_mov_b32 m0, \$0": "own.set_m0",
    r"s_add_u32 m0, \$0, m0": "own.add_to_m0",
    r"buffer_load_(dword|dwordx[34]) \$1, \$2, 0 offen offset:\$3 lds": r"own.load_at_m0.\1",
}
_COHERENCE = r"(?: sc[01]| nt)*"  # one thread runs every work-item, so no cache stands between them
# Assembly that IR can say, and that IR. The numbered fields are the inputs, each with its type.
ASSEMBLY_AS_IR = {
    rf"global_store_dword(?:x[234])? \$0, \$1, off{_COHERENCE}": "store volatile {1}, {0}, align 1",
    rf"global_load_dword(?:x[234])? \$0, \$1, off{_COHERENCE}": "{output} = load volatile {result}, {0}, align 1",
    **{
        rf"s_mov_b32 m0, \$0; buffer_load_{width} \$1, \$2, 0 offen{_COHERENCE} lds": (
            f"call void @llvm.amdgcn.own.load_to_lds({{2}}, {{0}}, i32 {size}, {{1}}, i32 0, i32 0)"
        )
        for width, size in (("dword", 4), ("dwordx4", 16))
    },
    r"v_cvt_pk_bf16_f32 \$0, \$1, \$2": """%"{output}.low" = insertelement <2 x float> poison, {0}, i32 0
        %"{output}.both" = insertelement <2 x float> %"{output}.low", {1}, i32 1
        %"{output}.rounded" = fptrunc <2 x float> %"{output}.both" to <2 x bfloat>
        {output} = bitcast <2 x bfloat> %"{output}.rounded" to {result}""",
    **{  # a byte's low four bits, with their sign, in sixteenths
        rf"v_cvt_off_f32_i4_sdwa \$0, \$1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_{byte}": (
            f"""%"{{output}}.top" = shl {{0}}, {28 - 8 * byte}
            %"{{output}}.signed" = ashr i32 %"{{output}}.top", 28
            %"{{output}}.whole" = sitofp i32 %"{{output}}.signed" to float
            {{output}} = fmul float %"{{output}}.whole", 0.0625"""
        )
        for byte in range(4)
    },
}


def implementation(intrinsic: Intrinsic) -> tuple[str, Sequence[int]] | None:
    """The emulator's function and its constants, or None if the intrinsic is not modelled."""
    for pattern, function, constants in _RULES:
        if match := re.fullmatch(pattern, intrinsic.name):
            return f"emu_{match.expand(function)}", constants(match, intrinsic)
    return None
