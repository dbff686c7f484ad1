"""Each instruction of the emulator against torch, with operands laid out as AMD's ISA guides say."""

import functools
import math
import re

import pytest
import torch

from engine.compiler import cache
from engine.compiler.library import EmulatedLibrary, KernelFault
from engine.core.model import Target
from engine.core.paths import CSRC
from engine.devices.guarded import GuardedBuffer
from engine.ops.operands import torch_dtype
from tests.support.kernels import MI300X, MI355X, compiler_with

SOURCE = (CSRC / "testing/instructions.hpp").read_text()
RDNA3 = Target("gfx1100", 96)
FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
LANES = torch.arange(64, dtype=torch.int32)


@pytest.fixture(scope="module")
def run(tree, tmp_path_factory):
    @functools.cache
    def library(target):
        folder = tmp_path_factory.mktemp("instructions")
        compiler = compiler_with(tree, folder, "instructions", {"instructions.hpp": SOURCE}, target)
        return EmulatedLibrary(cache.entry(compiler.build([("Only", [0, 64, 1])])[0]), target)

    def run(name, *operands, out=torch.float32, target=MI355X, grid=1):
        """Each operand has a row for each lane, and so has the result."""
        lanes = 32 if target is RDNA3 else 64
        registers = GuardedBuffer([4, lanes, 128], torch.uint8).tensor.zero_()
        for register, operand in zip(registers[1:], operands, strict=False):
            data = operand.contiguous().view(torch.uint8).reshape(lanes, -1)
            register[:, : data.shape[1]] = data
        line = SOURCE[: re.search(rf"  [A-Z]+\({name}[,)]", SOURCE).start()].count("\n") + 1
        library(target).launch([register.data_ptr() for register in registers], [line, lanes, grid])
        return registers[0].view(out).clone()

    torch.manual_seed(0)
    return run


def same(got, want):
    torch.testing.assert_close(got.double(), want.double(), rtol=0, atol=0, equal_nan=True)


def dtype_of(name, target=MI355X):
    return {"f32": torch.float32, "i8": torch.int8}.get(name) or torch_dtype(name, target)


def small(*shape):
    return torch.randint(-4, 5, shape).float()


def by_lane(matrix):
    """Lines of K, dealt to the lanes: line i is in lanes i, i + side and so on, a run of K in each."""
    side = len(matrix)
    return matrix.reshape(side, 64 // side, -1).transpose(0, 1).reshape(64, -1)


def sums_by_lane(matrix):
    """Element i, j is in lane j + side * (i / 4 % groups), as item i % 4 + 4 * (i / 4 / groups)."""
    side = len(matrix)
    return matrix.reshape(-1, 64 // side, 4, side).permute(1, 3, 0, 2).reshape(64, -1)


_ON_BOTH = "f32_16x16x32_fp8_fp8 f32_16x16x32_fp8_bf8 f32_32x32x16_bf8_fp8 f32_32x32x16_bf8_bf8"
_ON_GFX950 = """f32_16x16x4f32 f32_32x32x2f32 f32_16x16x16f16 f32_32x32x8f16 f32_16x16x16bf16_1k f32_32x32x8bf16_1k
i32_16x16x32_i8 i32_32x32x16_i8 f32_16x16x32_f16 f32_32x32x16_bf16 i32_16x16x64_i8 i32_32x32x32_i8"""


def form_of(name):
    side, depth, a, b = re.fullmatch(r"\w32_(\d+)x\d+x(\d+)_?([a-z]+\d+)(?:_([bf]\w8)|_1k)?", name).groups()
    return int(side), int(depth), a, b or a, torch.int32 if a == "i8" else torch.float32


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, MI300X) for name in _ON_BOTH.split()), *((name, MI355X) for name in f"{_ON_BOTH} {_ON_GFX950}".split())],
    ids=str,
)
def test_mfma(run, name, target):
    side, depth, kind_a, kind_b, out = form_of(name)
    a, b, c = small(side, depth), small(side, depth), small(side, side)
    operands = by_lane(a).to(dtype_of(kind_a, target)), by_lane(b).to(dtype_of(kind_b, target)), sums_by_lane(c).to(out)
    same(run(name, *operands, out=out, target=target)[:, : side * side // 64], sums_by_lane(a @ b.T + c))


@pytest.mark.parametrize("name", ["f32_4x4x4f16", "i32_16x16x4i8", "f32_32x32x4bf16_1k", "mfma_f32_32x32x1f32"])
def test_mfma_of_several_blocks(run, name):
    side, depth, kind, _, out = form_of(name.removeprefix("mfma_"))
    a, b, c = small(64 // side, side, depth), small(64 // side, side, depth), small(64, side)
    products = (a[1] if depth == 1 else a) @ b.mT  # that case broadcasts its second block of A
    want = products.mT.reshape(64, 4) if side == 4 else torch.cat([sums_by_lane(block) for block in products], 1)
    same(run(name, a.to(dtype_of(kind)), b.to(dtype_of(kind)), c.to(out), out=out)[:, :side], want + c)


def scaled_operand(kind, side, byte):
    """Its values, their scales for each element, and its registers, whose ninth word has four scales to choose from."""
    depth = 2048 // side
    registers = torch.zeros(64, 36, dtype=torch.uint8)
    registers[:, 32:] = torch.randint(125, 130, (64, 4))
    exponents = registers[:, 32 + byte].reshape(-1, side).T.float() - 127
    if kind == "fp4":
        codes = torch.randint(16, (side, depth))
        values, registers[:, :16] = FP4[codes], by_lane(codes[:, ::2] | codes[:, 1::2] << 4)
    else:
        values = small(side, depth)
        registers[:, :32] = (
            torch.cat([by_lane(half) for half in values.chunk(2, 1)], 1).to(dtype_of(kind)).view(torch.uint8)
        )
    return values, exponents.exp2().repeat_interleave(32, 1), registers


@pytest.mark.parametrize(
    ("name", "side"), [("unscaled_fp8_bf8", 16), ("scaled_fp4_fp4", 16), ("scaled_fp8_fp4", 16), ("scaled_fp4_bf8", 32)]
)
def test_scaled_mfma(run, name, side):
    how, kind_a, kind_b = name.split("_")
    (a, scales_a, first), (b, scales_b, second) = scaled_operand(kind_a, side, 1), scaled_operand(kind_b, side, 2)
    c = small(side, side)
    want = (a * scales_a) @ (b * scales_b).T if how == "scaled" else a @ b.T
    same(run(name, first, second, sums_by_lane(c))[:, : side * side // 64], sums_by_lane(want + c))


def test_a_scale_that_is_zero_only_at_run_time_is_tiny_and_all_ones_is_nan(run):
    (*_, first), (*_, second) = scaled_operand("fp4", 16, 1), scaled_operand("fp4", 16, 2)
    first[:, 32:] = second[:, 32:] = 0
    assert not run("scaled_fp4_fp4", first, second).any()
    second[3, 34] = 255
    assert run("scaled_fp4_fp4", first, second)[:, 0].isnan().nonzero().flatten().tolist() == [3, 19, 35, 51]


@pytest.mark.parametrize("exponents", [(254, 0), (0, 254)])
def test_scales_apply_after_the_dot_product_so_that_huge_and_tiny_cancel(run, exponents):
    """CDNA 4's guide, 7.2."""
    (a, _, first), (b, _, second) = scaled_operand("fp8", 16, 1), scaled_operand("fp4", 16, 2)
    first[:, 32:], second[:, 32:] = exponents
    same(run("scaled_fp8_fp4", first, second)[:, :4], sums_by_lane(a @ b.T))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scaled_fp6", "fp6"),
        ("swizzle_rotating", "rotates"),
        ("row_bcast", "DPP"),
        ("mfma_f32_4x4x1f32", "only some blocks"),
    ],
)
def test_a_variant_that_is_not_modelled_is_refused(run, name, words):
    with pytest.raises(KernelFault, match=f"{words}.* not modelled"):
        run(name)


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("kind", ["fp8", "bf8"])
def test_every_8_bit_code_and_every_tie_converts_as_in_torch(run, kind, target):
    dtype, codes = dtype_of(kind, target), torch.arange(256, dtype=torch.uint8)
    values = codes.view(dtype).float()
    for pairs, want in zip(codes.view(2, 64, 2), values.view(2, 64, 2), strict=True):
        same(run(f"cvt_pk_f32_{kind}", torch.cat([pairs * 0, pairs], 1), target=target)[:, :2], want)

    finite = values[values.isfinite()].unique()
    steps = torch.cat([(2 * finite[0] - finite[1])[None], finite, (2 * finite[-1] - finite[-2])[None]])
    ties = (steps[1:] + steps[:-1]) / 2
    odd = torch.tensor([math.inf, -math.inf, math.nan, 1e30, -1e-30, 1e-44])
    given = torch.cat([values, ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), odd])
    for a, b in torch.cat([given, torch.zeros(-len(given) % 128)]).view(-1, 2, 64):
        got = run(f"cvt_pk_{kind}_f32", a, b, LANES, out=torch.uint8, target=target)
        pair = torch.stack([a, b], 1)
        want = pair.to(dtype).float()
        if dtype is torch.float8_e4m3fn:  # some versions of torch saturate
            want[pair.abs() > 464] = math.nan
        same(got[:, 2:4].view(dtype).float(), want)
        same(got[:, 0], LANES)


def test_conversions_with_a_scale_use_only_its_exponent(run):
    words, scales = torch.randint(256, (64, 4), dtype=torch.uint8), torch.full([64], 0.3)
    byte, fp8 = words[:, 2].long(), words.view(torch.float8_e4m3fn).float()
    want = torch.stack([FP4[byte % 16], FP4[byte // 16]], 1) / 4
    same(run("cvt_scalef32_pk_bf16_fp4", words, scales, out=torch.bfloat16)[:, :2], want)
    same(run("cvt_scalef32_pk_f16_fp8", words, scales, out=torch.float16)[:, :2], fp8[:, 2:] / 4)
    same(run("cvt_f32_fp8", words)[:, 0], fp8[:, 3])

    halves = (torch.randn(64, 2) * 100).half()
    got = run("cvt_scalef32_pk_bf8_f16", halves, LANES, words, out=torch.uint8)
    same(got[:, :4], torch.cat([words[:, :2], (halves / 4).to(torch.float8_e5m2).view(torch.uint8)], 1))

    given = torch.tensor([0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 5, 100]).repeat(8) * 4
    codes = torch.tensor([0, 1, 2, 2, 4, 4, 6, 7]).repeat(8)
    got = run("cvt_scalef32_pk_fp4_f32", given, -given, words, out=torch.uint8)
    words[:, 2] = codes | (codes + 8) << 4
    same(got[:, :4], words)


def test_halves_are_rounded_toward_zero(run):
    given = torch.tensor([2049.9, 1e9, 1e-9, math.inf]).repeat(16)
    want = torch.tensor([2048, 65504, 0, math.inf]).repeat(16)
    same(run("cvt_pkrtz", given, -given, out=torch.float16)[:, :2], torch.stack([want, -want], 1))


@pytest.mark.parametrize(("name", "dtype"), [("fmed3f", torch.float32), ("fmed3h", torch.float16)])
def test_the_median(run, name, dtype):
    given = torch.randn(3, 64).to(dtype)
    want = given.median(0).values
    given[0, 0], want[0] = math.nan, given[1:, 0].min()
    same(run(name, *given, out=dtype)[:, 0], want)


@pytest.mark.parametrize("name", ["rcp", "rsq", "sqrt", "exp2", "log", "exp", "tanh", "erf"])
def test_functions(run, name):
    given = torch.rand(64) * 3
    function = getattr(torch, {"rcp": "reciprocal", "rsq": "rsqrt", "log": "log2"}.get(name, name))
    torch.testing.assert_close(run(f"{name}f", given)[:, 0], function(given))


@pytest.mark.parametrize(
    ("name", "given", "want"),
    [
        (
            "rcp",
            [-math.inf, -2, -0.0, 0, math.inf, 2**-127, -(2.0**127)],
            [-0.0, -0.5, -math.inf, math.inf, 0, math.inf, -0.0],
        ),
        ("rsq", [-math.inf, -0.0, 0, 4, math.inf, 2**-128], [math.nan, -math.inf, math.inf, 0.5, 0, math.inf]),
        ("sqrt", [-math.inf, -0.0, 4, math.inf, 2**-128], [math.nan, -0.0, 2, math.inf, 0]),
        ("exp2", [-math.inf, -0.0, math.inf, -126, -127], [0, 1, math.inf, 2**-126, 0]),
        ("log", [-1, -0.0, 1, math.inf, 2**-126, 2**-127], [math.nan, -math.inf, 0, math.inf, -126, -math.inf]),
    ],
)
def test_functions_give_the_guides_examples_and_flush_denormals(run, name, given, want):
    got = run(f"{name}f", torch.tensor(given + [1] * (64 - len(given))))[: len(given), 0]
    assert [value.hex() for value in got.tolist()] == [float(value).hex() for value in want]


def test_bytes_are_permuted(run):
    high, low = (torch.tensor(each, dtype=torch.uint8).repeat(64) for each in ([4, 5, 6, 0x87], [0, 0x81, 2, 3]))
    got = run("perm", high, low, torch.arange(16, dtype=torch.uint8).repeat(16), out=torch.uint8)
    assert got[:4, :4].tolist() == [[0, 0x81, 2, 3], [4, 5, 6, 0x87], [255, 0, 0, 255], [0, 255, 255, 255]]


@pytest.mark.parametrize(
    ("name", "want"),
    [
        ("ds_bpermute", lambda lane: (100 + lane) // 4 % 64),
        ("swizzle_reversing_16", lambda lane: lane // 16 * 16 + 15 - lane % 16),
        ("swizzle_swapping_16", lambda lane: lane - 16 if lane // 16 % 2 else lane + 16),
        ("swizzle_with_every_mask", lambda lane: lane // 8 * 8 + 5),  # (place & 0b11001 | 0b011) ^ 0b110
        ("swizzle_in_fours", lambda lane: lane // 4 * 4 + (2, 0, 3, 1)[lane % 4]),
        ("swizzle_from_inactive", lambda lane: -1 if lane % 3 == 0 else 0 if (lane ^ 1) % 3 == 0 else lane ^ 1),
        ("readlane", lambda lane: 37),
        ("quad_perm", lambda lane: lane ^ 3),
        ("row_shr", lambda lane: lane - 2 if lane % 16 > 1 and lane < 48 else 100 + lane),
        ("row_shl", lambda lane: lane + 3 if lane % 16 < 13 else 0),
        ("row_ror", lambda lane: lane - 1 if lane % 16 else lane + 15),
        ("row_mirror", lambda lane: lane // 16 * 16 + 15 - lane % 16),
        ("row_half_mirror", lambda lane: 100 + lane if lane % 16 // 4 == 1 else lane // 8 * 8 + 7 - lane % 8),
        ("row_share", lambda lane: lane // 16 * 16 + 5),
    ],
)
def test_values_move_between_lanes(run, name, want):
    assert run(name, LANES, LANES + 100, out=torch.int32)[:, 0].tolist() == [want(lane) for lane in range(64)]


@pytest.mark.parametrize("span", [16, 32])
def test_runs_of_lanes_are_swapped(run, span):
    want = torch.stack([LANES, LANES + 100]).view(2, -1, 2, span).transpose(0, 2).reshape(2, 64).T
    same(run(f"permlane{span}_swap", LANES, LANES + 100, out=torch.int32)[:, :2], want)


@pytest.mark.parametrize("name", ["ds_read_tr4_b64_v2i32", "ds_read_tr8_b64_v2i32", "ds_read_tr16_b64_v4i16"])
def test_each_16_lanes_read_rows_of_16_elements_and_get_columns(run, name):
    bits = int(re.findall(r"\d+", name)[0])

    def packed(elements):
        return (elements.reshape(64, -1) << torch.arange(0, 64, bits)).sum(1)

    rows = torch.randint(2**bits, (4, 64 // bits, 16))
    assert run(name, packed(rows).flip(0), out=torch.int64)[:, 0].tolist() == packed(rows.mT).tolist()


def test_a_load_to_lds_from_plain_addresses_adds_its_offset_to_both(run):
    same(run("lds_4_by_address", torch.stack([LANES, LANES + 100], 1), out=torch.int32)[:, 0], LANES.flip(0) + 100)


def test_a_ballot(run):
    assert set(run("ballot_w64", LANES, out=torch.uint64)[:, 0].tolist()) == {sum(1 << n for n in range(0, 64, 3))}


@pytest.mark.parametrize(("target", "lanes"), [(MI355X, 64), (RDNA3, 32)], ids=str)
def test_a_work_item_knows_the_grid_and_its_lane(run, target, lanes):
    got = run("where", out=torch.int32, target=target, grid=3)
    assert got[:, :3].tolist() == [[3, lanes, lane] for lane in range(lanes)]


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16"])
def test_atomics_round_to_their_type_and_keep_to_the_buffer(run, kind):
    dtype = dtype_of(kind)
    a, b = torch.randn(2, 64, 4 // dtype.itemsize).to(dtype)
    same(run(f"add_{kind}", a, b, out=dtype)[:, : a.shape[1]], torch.cat([(a + b)[:48], a[48:]]))


def load_four(run, target, flags, offset=0, scalar_offset=0):
    """From a buffer of the words 1 to 8, behind which lie more."""
    lanes = 32 if target is RDNA3 else 64
    words, operands = (LANES[:32] + 1).repeat(lanes, 1), torch.tensor([32, flags, offset, scalar_offset]).int()
    return run("load_four", words, operands.repeat(lanes, 1), out=torch.int32, target=target)[0, :4].tolist()


@pytest.mark.parametrize(("target", "flags"), [(MI355X, 0x20000), (RDNA3, 0x31004000)], ids=str)
def test_each_word_of_a_load_is_checked_with_both_offsets(run, target, flags):
    """RDNA 3's guide, 9.4.1, and what AMD's simulator records of gfx950. The sum of the offsets does not wrap."""
    offsets = [(4, 12), (24, 0), (8, 16), (0, 32), (-4, 8)]
    want = [[5, 6, 7, 8], [7, 8, 0, 0], [7, 8, 0, 0], [0] * 4, [0] * 4]
    assert [load_four(run, target, flags, *each) for each in offsets] == want


@pytest.mark.parametrize(
    ("target", "flags"), [(MI355X, 0), (MI355X, 0x820000), (RDNA3, 0x20000), (RDNA3, 0x21004000)], ids=str
)
def test_a_buffer_whose_flags_ask_for_another_range_check_is_refused(run, target, flags):
    with pytest.raises(KernelFault, match=r"buffer .* not modelled"):
        load_four(run, target, flags)


@pytest.mark.parametrize("name", ["lds_4", "lds_4_by_assembly", "lds_12", "lds_16"])
def test_a_load_straight_to_lds_writes_zeros_for_what_is_out_of_range(run, name):
    words = torch.randint(1, 1000, (64, int(name.split("_")[1]) // 4), dtype=torch.int32)
    same(run(name, words, out=torch.int32)[:, : words.shape[1]], (words * (LANES < 48)[:, None]).flip(0))


def test_a_vector_may_be_less_aligned_than_its_type_says(run):
    given = torch.randn(64, 5)
    same(run("misaligned", given, LANES * 0 + 1)[:, :4], given[:, 1:] * 2)


def test_each_lane_has_scratch_of_its_own(run):
    same(run("scratch", LANES, LANES % 32, LANES % 32, out=torch.int32)[:, 0], LANES)


def test_gfx11_wants_both_halves_of_a_wave_to_hold_the_operands(run):
    a, b = torch.randint(256, (16, 16)), small(16, 16)
    want = (a.float() @ b.T).view(8, 2, 16).permute(1, 2, 0).reshape(32, 8)
    a, b = a.repeat(2, 1), b.repeat(2, 1)
    same(run("wmma_i32_16x16x16_iu8_w32", a.byte(), b.char(), out=torch.int32, target=RDNA3)[:, :8], want)
    same(run("wmma_f32_16x16x16_f16_w32", a.half(), b.half(), target=RDNA3)[:, :8], want)
    b[20, 3] += 1
    with pytest.raises(KernelFault, match="different operands"):
        run("wmma_f32_16x16x16_f16_w32", a.half(), b.half(), target=RDNA3)


def test_a_lane_picks_from_the_other_row(run):
    same(run("permlanex16", LANES[:32], out=torch.int32, target=RDNA3)[:, 0], LANES[:32].flip(0))
