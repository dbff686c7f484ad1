"""The mixture of experts on CK Tile: bf16 tokens with fp4 weights."""

import re

import pytest

from engine.compiler.library import EmulatedLibrary
from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Status
from engine.ops.ck.op import cpp
from engine.ops.moe_2stage.layer import TILE_DTYPE
from engine.ops.moe_2stage.spec import OP
from tests.support.kernels import MI300X, MI355X, builder, call_of, check, check_altered, verify
from tests.support.moe_layers import calls, stages
from tests.support.op_boards import supported_by_ck

SMALL, GPT_OSS = (21, 512, 512, 2, 2), (64, 3072, 3072, 128, 4)
NARROWEST = (4100, 4200)


def tile_calls(tree, sizes, ids=NARROWEST):
    return calls(tree, MI355X, TILE_DTYPE, sizes, ids)


def test_both_stages_are_right(tree):
    verify(tree, MI355X, tile_calls(tree, SMALL), OP.name)


@pytest.mark.slow
def test_a_real_layer_is_verified_by_a_sample(tree):
    asked = tile_calls(tree, GPT_OSS)
    for call, made in zip(asked, builder(tree, MI355X, OP.name).build(asked), strict=True):
        result = check(tree, MI355X, *call, made.artefact, op=OP.name)
        assert result.status is Status.OK and result.verified.endswith("tiles, edges included"), result


@pytest.mark.parametrize(
    ("kernel", "old", "new"),
    [
        (4100, "moe::Swiglu", "moe::MoeSilu"),
        pytest.param(4200, "FlatmmScalePointer<1>>", "FlatmmScalePointer<-1>>", marks=pytest.mark.matrix),  # no bias
        pytest.param(4200, "false, 1, false, 1, 2>", "false, 1, false, 1, 1>", marks=pytest.mark.matrix),
    ],
)
def test_a_wrong_kernel_is_caught(tree, tmp_path, kernel, old, new):
    (call,) = tile_calls(tree, SMALL, (kernel,))
    assert check_altered(tree, tmp_path, MI355X, *call, old, new, OP.name).status is Status.WRONG


def test_refusals_agree_with_ck(tree):
    sizes = [(4, model, inter, 3, 2) for model in (384, 512, 2880) for inter in (192, 256, 384)]
    asked = [call for each in sizes for call in tile_calls(tree, each)]
    ours = [not OP.ck_rejects(case.problem, candidate) for case, candidate in asked]
    assert supported_by_ck(OP, tree, MI355X, asked) == ours and len(set(ours)) == 2


def test_only_gfx950_has_it_and_only_with_swiglu():
    assert [OP.dtype_error(TILE_DTYPE, each) for each in (MI355X, MI300X)] == ["", "only gfx950 has fp4"]
    for kind in ("bf16+fp4", "bf16+fp4-swiglu-weight1", "fp4-swiglu-weight1"):
        assert TILE_DTYPE in OP.dtype_error(kind, MI355X)


def test_aiters_tile_goes_by_the_tokens_alone(tree):
    instances = OP.instances(tree, MI355X)
    layers = [stages(TILE_DTYPE, tokens, *GPT_OSS[1:]) for tokens in (1024, 1025, 8192, 8193)]
    picked = [
        [OP.default_kernel(each, instances, MI355X, OP.table.latest).kernel_id for each in layer] for layer in layers
    ]
    assert picked == [[4100, 4200], [4101, 4201], [4101, 4201], [4103, 4203]]


@pytest.mark.matrix
@pytest.mark.parametrize("version", ["tree", "newer"])
@pytest.mark.parametrize("ids", [NARROWEST, (4101, 4201), (4103, 4203)])
def test_every_tile_with_an_odd_and_an_even_count_of_steps(request, version, ids):
    tree = request.getfixturevalue(version)
    layers = [(70, 768, 256, 3, 2), (70, 256, 768, 3, 2), (500, 1024, 512, 8, 4)]
    epilogue = (tree.ck / "include/ck_tile/ops/epilogue/cshuffle_epilogue.hpp").read_text()
    if re.search(r"a16w4\s+if constexpr\(is_any_of", epilogue):  # it looks for fp4, and AITER tells it bf16
        (second,) = tile_calls(tree, layers[0], ids[1:])
        (built,) = builder(tree, MI355X, OP.name).build([second])
        assert check(tree, MI355X, *second, built.artefact, op=OP.name).status is Status.WRONG
        ids = ids[:1]
    asked = [call for sizes in layers for call in tile_calls(tree, sizes, ids)]
    verify(tree, MI355X, asked, OP.name, err_ratio=0.1)


STAND_INS = {
    "moe_cktile2stages.h": '#include "ck_tile/host.hpp"\nusing ck_stream_config = ck_tile::stream_config;\n',
    **dict.fromkeys(("ATen/ATen.h", "ATen/hip/HIPContext.h", "torch/extension.h"), ""),
    **{f"ATen/hip/impl/HIP{each}MasqueradingAsCUDA.h": "" for each in ("GuardImpl", "Stream")},
}


@pytest.mark.matrix
def test_the_kernels_are_those_that_aiters_sources_instantiate(tree, tmp_path):
    toolchain, header = stock_toolchain(), "moe_cktile2stages_common.cuh"
    theirs = (tree.csrc / "ck_tile_gemm_moe_2stages/include" / header).read_text()
    for name, text in {**STAND_INS, header: theirs}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    ours, source = [], f'#include "{header}"\nusing namespace ck_tile;\nusing namespace tensor_layout::gemm;\n'
    host = "MoeFlatmmHostArgs<FlatmmScalePointer<-1>, FlatmmScalePointer<1, 32>, FlatmmScalePointer<1>>"
    for case, candidate in tile_calls(tree, SMALL, (4100, 4203)):
        made = call_of(tree, MI355X, case, candidate, OP.name)
        compiler = builder(tree, MI355X, OP.name).compiler(made.family, made.flags)
        ours += EmulatedLibrary(compiler._recorder(compiler._host(made.instance)), MI355X).kernels()
        stage, _, *sizes = re.findall(r"\d+", candidate.instance.name.partition("gemm")[2])
        types = "bf16_t, pk_fp4_t, tuple<>, float, bf16_t, RowMajor, ColumnMajor, tuple<>, RowMajor"
        kind = f"MoeFlatmmKind::kFFN_gemm{'1_gate_up' if stage == '1' else 2}"
        arguments = cpp(f"MoeFlatmmConfig<{cpp('bf16_t', *sizes)}>", types, kind, "element_wise::PassThrough", host)
        source += f"auto kernel{stage} = moe_gemm<{arguments}>;\n"
    (tmp_path / "theirs.hip").write_text(source)
    emit = ("--cuda-host-only", "-O0", "-S", "-emit-llvm", "-o", "-")
    names = re.findall(
        r'c"(_ZN7ck_tile6kentry\w+)', toolchain.run(*compiler.flags, f"-I{tmp_path}", *emit, tmp_path / "theirs.hip")
    )
    ours = {name for name in ours if "MoeFlatmmKernel" in name}
    assert len(ours) == 4 and ours <= set(names)
