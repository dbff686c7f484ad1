import re

import pytest
import torch

from engine.compiler.library import EmulatedLibrary
from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Status
from engine.ops.ck.op import cpp
from engine.ops.moe_2stage.layer import Layer
from engine.ops.moe_2stage.routing import Routing
from engine.ops.moe_2stage.spec import OP
from tests.support.kernels import MI300X, MI355X, builder, call_of, check, check_altered, verify
from tests.support.moe_layers import calls, stages
from tests.support.op_boards import supported_by_ck

SMALL, DEEPSEEK = (21, 512, 256, 3, 2), (2048, 7168, 256, 256, 8)


def test_sorting_pads_each_experts_tokens_to_whole_blocks():
    routing = Routing(Layer.of(stages("fp8", 3, 64, 64, 4, 2)[0]))
    routing.experts = torch.tensor([3, 0, 0, 2, 3, 0])
    blocks = routing.blocks(2)
    assert blocks.experts.tolist() == [0, 0, 2, 3]
    slot, padding = 1 << 24, 2 << 24 | 3
    assert routing.sorted_ids(blocks.pairs).tolist() == [[slot, 1], [slot + 2, padding], [slot + 1, padding], [0, 2]]


@pytest.mark.parametrize(
    ("target", "kind", "ids"),
    [(MI300X, "fp8", (101, 207)), (MI300X, "fp8-block", (2101, 2200)), (MI355X, "fp4", (3100, 3204))],
)
def test_both_stages_are_right(tree, target, kind, ids):
    verify(tree, target, calls(tree, target, kind, SMALL, ids), OP.name)


def test_a_real_layer_is_verified_by_a_sample_that_notices_a_wrong_kernel(tree):
    right = calls(tree, MI300X, "fp8", DEEPSEEK, (101, 207))
    built = builder(tree, op=OP.name).build(right)
    for call, made in zip(right, built, strict=True):
        result = check(tree, MI300X, *call, made.artefact, op=OP.name, err_ratio=0.1)
        assert result.status is Status.OK and result.verified.endswith("tiles, edges included"), result
    (gelu,) = calls(tree, MI300X, "fp8-gelu", DEEPSEEK, (101,))  # it takes realistic inputs to tell them apart
    assert "errRatio" in check(tree, MI300X, *gelu, built[0].artefact, op=OP.name, err_ratio=0.1).reason
    (unweighted,) = calls(tree, MI300X, "fp8-weight1", DEEPSEEK, (207,))
    assert "sum exactly" in check(tree, MI300X, *unweighted, built[1].artefact, op=OP.name).reason


def test_swapped_operand_types_are_caught(tree):
    (call,) = calls(tree, MI300X, "fp8", SMALL, (101,))
    (built,) = builder(tree, op=OP.name).build([call])
    (int8,) = calls(tree, MI300X, "int8", SMALL, (101,))
    assert check(tree, MI300X, *int8, built.artefact, op=OP.name).status is Status.WRONG


def test_refusals_agree_with_ck(tree):
    sizes = [(4, model, inter, 3, 2) for model in (192, 256, 512, 544) for inter in (64, 96, 128, 256)]
    asked = [call for each in sizes for call in calls(tree, MI300X, "fp8", each, (101, 207))]
    ours = [not OP.ck_rejects(case.problem, candidate) for case, candidate in asked]
    assert supported_by_ck(OP, tree, MI300X, asked) == ours and len(set(ours)) == 2


def test_weights_that_overflow_cks_offsets_are_refused_before_they_are_built(tree):
    (built,) = builder(tree, op=OP.name).build(calls(tree, MI300X, "fp8", (16, 7168, 2048, 256, 8), (101,)))
    assert "32-bit offset" in built.unsupported


@pytest.mark.matrix
def test_todays_tile_with_narrow_loads_is_refused_because_it_is_wrong(today):
    (call,) = calls(today, MI300X, "fp8", SMALL, (210,))
    ours, made = builder(today, op=OP.name), call_of(today, MI300X, *call, OP.name)
    assert "is wrong" in ours.build([call])[0].unsupported
    (artefact,) = ours.compiler(made.family, made.flags).build([(made.instance, made.sizes)])
    assert check(today, MI300X, *call, artefact, op=OP.name).status is Status.WRONG


TORCH = """#pragma once
#include <optional>
#include <variant>
namespace at { using ScalarType = int; }
namespace torch { enum { kUInt32, kInt8, kInt32, kHalf, kBFloat16, kFloat }; }
constexpr int torch_fp8 = 8, torch_fp4x2 = 9;
"""


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("version", "target", "kind", "header", "ids"),
    [
        ("tree", MI300X, "fp8-tensor-gelu", "", (100, 105, 200, 204)),
        ("tree", MI300X, "fp8-block", "_blockscale", (2100, 2101, 2200, 2201)),
        ("today", MI300X, "int8", "", (112, 113, 217, 219)),
        ("today", MI300X, "bf16-weight1", "", (1101, 1207)),
        ("today", MI355X, "fp4", "_mxfp4", (3100, 3104, 3200, 3205)),
    ],
)
def test_the_kernels_are_those_that_aiters_sources_instantiate(request, tmp_path, version, target, kind, header, ids):
    tree, toolchain = request.getfixturevalue(version), stock_toolchain()
    for name in ("py_itfs_common.h", "torch/extension.h", "torch/torch.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(TORCH if name.startswith("py") else "")
    ours, source = [], f'#include "gemm_moe_ck2stages_common{header}.cuh"\n'
    for case, candidate in calls(tree, target, kind, SMALL, ids):
        made = call_of(tree, target, case, candidate, OP.name)
        compiler = builder(tree, target, OP.name).compiler(made.family, made.flags)
        ours += EmulatedLibrary(compiler._recorder(compiler._host(made.instance)), target).kernels()
        name = OP.table.name_for(
            candidate.instance, case.problem, target, OP.table.latest
        )  # all that AITER's generator goes by
        _, _, stage, tile, waves, epilogue, pipeline, _, quant, weighted, *rest, a, b, c = name.split("_")
        arguments = (a, b, "I32" if a == "I8" else "F32", c, epilogue, pipeline.upper(), *f"{tile}x{waves}".split("x"))
        arguments += (False, quant == "Quant1", weighted[-1], int(rest == ["silu"]))
        source += f"auto kernel{len(ours)} = ck_moe_stage{stage[-1]}_gemm<{cpp(*arguments)}>;\n"
    (tmp_path / "theirs.hip").write_text(source)
    includes = (f"-I{each}" for each in (tmp_path, tree.csrc / "ck_gemm_moe_2stages_codegen", tree.csrc / "include"))
    emit = ("--cuda-host-only", "-O0", "-S", "-emit-llvm", "-o", "-")
    theirs = re.findall(
        r'c"(_ZN2ck\d+kernel_moe\w+)', toolchain.run(*compiler.flags, *includes, *emit, tmp_path / "theirs.hip")
    )

    def spelled(names):
        text = toolchain.run(*(name for name in names if "kernel_moe" in name), tool="llvm-cxxfilt")
        return set(re.sub(r"moe_stage::Narrow|MulABScale\w*|TypeCast\w*", "Epilogue", text).splitlines())

    assert spelled(ours) == spelled(theirs) and len(theirs) >= 4 * len(ids)


@pytest.mark.matrix
def test_a_kernel_that_takes_the_wrong_scales_is_caught(tree, tmp_path):
    (call,) = calls(tree, MI300X, "fp8", SMALL, (207,))
    result = check_altered(tree, tmp_path, MI300X, *call, "Weighted, !PerTensor,", "Weighted, PerTensor,", OP.name)
    assert result.status is Status.WRONG


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("target", "kind", "ids"),
    [
        (MI300X, "fp8-tensor-gelu-weight1-f16out", (101, 207)),
        (MI300X, "int8", (101, 207)),
        (MI300X, "int8-tensor", (101, 207)),
        (MI300X, "bf16-gelu", (1101, 1207)),
        (MI300X, "f16-weight1", (1101, 1207)),
        (MI300X, "fp8-block-gelu-weight1", (2100, 2201)),
        (MI355X, "fp8", (101, 200)),
        (MI355X, "int8", (101, 200)),
        (MI355X, "bf16", (1101, 1200)),
        (MI355X, "fp8-block", (2101, 2200)),
        (MI355X, "fp4-gelu-weight1-f16out", (3100, 3200)),
    ],
)
def test_every_kind_of_layer(tree, target, kind, ids):
    verify(tree, target, calls(tree, target, kind, (70, 1024, 512, 3, 2), ids), OP.name, err_ratio=0.1)


@pytest.mark.matrix
def test_todays_tiles_on_a_newer_ck(newer):
    sizes = (37, 512, 384, 3, 2)
    plain, blocks = (
        calls(newer, MI300X, "fp8", sizes, (112, 219)),
        calls(newer, MI300X, "fp8-block", sizes, (2101, 2202)),
    )
    verify(newer, MI300X, [*plain, *blocks], OP.name)
