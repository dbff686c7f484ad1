"""CK's convolution backward weight: real instances on the emulator, and the reference that they are held to."""

import pytest
import torch

from engine.compiler.aiter_tree import AiterTree
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Status
from engine.devices.emulator import EmulatorBench
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.conv_bwd_weight.geometry import Axis, Convolution
from tests.support.kernels import MI300X, MI355X, builder, check, check_altered, verify
from tests.support.op_boards import supported_by_ck

OP = load_op("conv-bwd-weight")
SMALL, POINTWISE = 14, 30  # one wave with a tile of 64×32, for any filter and for 1×1
SAME = Axis(3, 9, pad=1, pad_end=1)
FLAT = Convolution(2, 3, 72, 16, [SAME, SAME._replace(input=7)])
UNEVEN = Convolution(3, 2, 8, 24, [Axis(2, 5, 1, 2, 1, 0), Axis(3, 9, 2, 1, 0, 2), Axis(4, 13, 3, 2, 2, 1)])
ATROUS = Convolution(1, 2, 8, 32, [Axis(3, 5, 1, 6, 6, 6)] * 2)  # only the middle tap meets the input


def call(tree, kernel_id, conv, dtype="bf8-fp8", split_k=0):
    return Case(conv.problem(dtype)), Candidate(OP.instances(tree, MI300X)[kernel_id], split_k)


def result_of(tree, pair, built_for=None):
    (built,) = builder(tree, op=OP.name).build([built_for or pair])
    return check(tree, MI300X, *pair, built.artefact, op=OP.name)


@pytest.mark.parametrize(("target", "dtype"), [(MI300X, "bf8-fp8"), (MI300X, "f16"), (MI355X, "bf8-fp8")], ids=str)
def test_groups_strides_dilations_and_uneven_padding(tree, target, dtype):
    calls = [call(tree, SMALL, conv, dtype, split_k) for conv in (FLAT, UNEVEN, ATROUS) for split_k in (0, 1)]
    verify(tree, target, calls, OP.name, err_ratio=0)


def test_the_most_splits_stay_within_the_tolerance(tree):
    conv = Convolution(1, 16, 16, 16, [Axis(1, 46), Axis(1, 46)])
    case, candidate = call(tree, SMALL, conv, split_k=9)
    assert OP.most_split_k(case.problem, candidate.instance, MI300X) == 9
    result = result_of(tree, (case, candidate))
    assert result.status is Status.OK and result.err_ratio < 0.03


@pytest.mark.parametrize(
    ("conv", "extent"),
    [
        (Convolution(2, 8, 200, 40, [SAME] * 2), "6 of 96 tiles, edges included"),
        (ATROUS._replace(n=26, k=640), "6 of 90 tiles"),
    ],
)
def test_a_sampled_tile_has_all_of_its_splits(tree, monkeypatch, conv, extent):
    monkeypatch.setattr("engine.devices.emulator.OPERATIONS", 2**24)
    result = result_of(tree, call(tree, SMALL, conv, split_k=2))
    assert (result.status, result.verified) == (Status.OK, extent)


def test_swapped_operand_types_are_caught(tree, tmp_path):
    result = check_altered(tree, tmp_path, MI300X, *call(tree, SMALL, FLAT), "WriteC, A, B>", "WriteC, B, A>", OP.name)
    assert result.status is Status.WRONG and result.err_ratio > 0.5


@pytest.mark.parametrize(("asked", "built"), [OP.dtypes, OP.dtypes[::-1]])
def test_a_kernel_of_the_other_dtype_is_caught(tree, asked, built):
    result = result_of(tree, call(tree, SMALL, FLAT, asked), call(tree, SMALL, FLAT, built))
    assert result.status is Status.WRONG and result.err_ratio > 0.5


@pytest.mark.parametrize("conv", [FLAT, UNEVEN, ATROUS])
@pytest.mark.parametrize(
    ("target", "bf8", "fp8"),
    [(MI300X, torch.float8_e5m2fnuz, torch.float8_e4m3fnuz), (MI355X, torch.float8_e5m2, torch.float8_e4m3fn)],
    ids=["gfx942", "gfx950"],
)
def test_the_reference_is_torchs_gradient_of_the_rounded_operands(tree, conv, target, bf8, fp8):
    bench = EmulatorBench(Environment(tree, target, "emulator"), Options(op=OP.name))
    dataset = bench.runner.dataset(Case(conv.problem("bf8-fp8")), exact=False)
    rounded = (each.to(dtype).double() for each, dtype in zip(dataset.inputs, (fp8, bf8), strict=True))
    x, dy = (each.flatten(-2).movedim(-1, 1) for each in rounded)
    axes = [Axis(), *conv.axes][-3:]
    filters, _, strides, dilations, *_ = zip(*axes, strict=True)
    x = torch.nn.functional.pad(x, [pad for axis in axes[::-1] for pad in (axis.pad, axis.pad_end)])
    want = torch.nn.grad.conv3d_weight(x, (conv.g * conv.k, conv.c, *filters), dy, strides, 0, dilations, conv.g)
    want = want.movedim(1, -1).reshape(dataset.output_shape).half()
    for block in [(slice(None),) * 3, (slice(conv.g - 1, conv.g), slice(4, 68), slice(20, 999))]:
        torch.testing.assert_close(dataset.reference(block), want[block], rtol=1e-3, atol=1e-5)


def agree_on_support(tree, kernel_id):
    filters = [Axis(1, 8), Axis(1, 8, stride=2), Axis(1, 8, pad_end=1), SAME]
    convs = [Convolution(2, 2, k, c, [axis]) for k in (1, 2, 4, 8) for c in (3, 2, 4, 8) for axis in filters]
    pairs = [call(tree, kernel_id, conv, split_k=index % 5) for index, conv in enumerate(convs)]
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


@pytest.mark.parametrize("kernel_id", [SMALL, 18])
def test_the_reason_given_for_a_refusal_agrees_with_ck(tree, kernel_id):
    agree_on_support(tree, kernel_id)


def test_a_tensor_of_2_gib_is_refused(tree):
    (built,) = builder(tree, op=OP.name).build([call(tree, SMALL, Convolution(1, 2**14, 8, 64, [Axis(1, 1024)]))])
    assert built.unsupported == "the input reaches CK's limit of 2 GiB"


def test_the_instances_are_those_of_cks_lists(tree):
    instances = OP.instances(tree, MI300X)
    assert len({each.name for each in instances}) == len(instances) == 32
    assert all(each.params["dtypes"] == OP.dtypes for each in instances)
    assert instances[POINTWISE].name == (
        "DeviceGroupedConvBwdWeight_Xdl_CShuffle<64, 64, 32, 4, Filter1x1Stride1Pad0, 8, 2, 1, 8, 4, 8, 2, 1, 1, 8>"
    )
    for conv, count in [(FLAT, 16), (FLAT._replace(axes=[Axis(1, 8)]), 32)]:
        (plan,) = OP.catalog(tree, MI300X).plans([conv.problem("f16")], split_k=False)
        assert len(plan.estimates) == count


def test_a_ck_without_the_lists_is_named(tree, tmp_path):
    (tmp_path / "include").symlink_to(tree.ck / "include")
    with pytest.raises(UserError, match="lists of instances are missing"):
        OP.instances(AiterTree(tree.root, "option", tmp_path), MI300X)


@pytest.mark.matrix
@pytest.mark.parametrize("first", range(0, 16, 4))
def test_every_tile_on_gfx942(tree, first):
    for kernel_id in range(first, first + 4):
        agree_on_support(tree, kernel_id)
    verify(tree, MI300X, [call(tree, each, FLAT, split_k=1) for each in range(first, first + 4)], OP.name, err_ratio=0)


@pytest.mark.matrix
@pytest.mark.parametrize("dtype", OP.dtypes)
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_narrow_channels_and_1x1_filters(tree, target, dtype):
    narrow, pointwise = UNEVEN._replace(k=6, c=2), FLAT._replace(axes=[Axis(1, 9), Axis(1, 7)])
    calls = [call(tree, 0, narrow, dtype), call(tree, POINTWISE, pointwise, dtype, 3)]
    verify(tree, target, calls, OP.name, err_ratio=0)
