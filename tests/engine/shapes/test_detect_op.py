import pytest

from engine.core.errors import UserError
from engine.ops import NAMES, load_op
from engine.shapes.read import parse_shapes, read_shapes

A8W8 = load_op("a8w8")


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a8w8_blockscale_untuned_gemm.csv", "M,N,K\n1,128,128\n", "a8w8-blockscale"),
        ("x.csv", "M,N,K,kernelName\n1,128,128,a8w8_blockscale_bpreshuffle_1x128\n", "a8w8-blockscale-bpreshuffle"),
        ("x.csv", "B,M,N,K\n2,1,128,128\n", "a8w8-batched"),
    ],
)
def test_another_ops_shapes_are_read_with_a_notice(name, text, wanted):
    shapes = parse_shapes(text, A8W8, None, None, name)
    assert len(shapes.problems) == 1 and shapes.notices[-1].endswith(f"(--op {wanted})")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("token,model_dim,inter_dim,expert,topk\n1,128,128,8,2\n", "moe-2stage"),
        ("MIOpenDriver convfp16 -n 1 -c 8 -H 8 -W 8 -k 8 -y 1 -x 1 -F 4\n", "conv-bwd-weight"),
    ],
)
def test_a_file_that_only_another_op_can_read_names_it(text, wanted):
    with pytest.raises(UserError, match=f"--op {wanted}"):
        parse_shapes(text, A8W8, None, None)


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a8w8_blockscale_untuned_gemm.csv", "M,N,K\n1,128,128\n", "a8w8-blockscale-triton"),
        ("x.csv", "B,M,N,K\n2,1,128,128\n", "a8w8-batched-triton"),
    ],
)
def test_a_triton_op_is_pointed_to_another(name, text, wanted):
    assert parse_shapes(text, load_op("a8w8-triton"), None, None, name).notices[-1].endswith(f"(--op {wanted})")


def test_triton_configs_are_not_shapes(tree):
    with pytest.raises(UserError, match="these are Triton configs"):
        read_shapes([tree.package / "ops/triton/configs/gemm/MI300X-GEMM-A8W8.json"], A8W8, None, None)


@pytest.mark.parametrize("name", NAMES)
def test_an_ops_own_files_get_no_advice(name, tree):
    op = load_op(name)
    own = [op.example_shapes, *tree.configs.glob(f"{op.table.name}.csv")]
    assert not [notice for notice in read_shapes(own, op, None, None).notices if "--op" in notice]
