import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Target
from engine.ops import load_op
from engine.ops.a8w8.instances import read_instances
from engine.tables.a8w8 import kernel_m, split_k_ms
from engine.tables.tuned_csv import HEADER
from tests.support.table_boards import MI300X, gemm
from tests.support.table_files import later_tree

OP = load_op("a8w8")


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture
def tree_with(tmp_path, tree, instances):
    def make(header, *rows):
        later_tree(tree, tmp_path)
        (tmp_path / "aiter/configs").mkdir(parents=True)
        text = "\n".join((header, *rows)).format(*(instance.name for instance in instances))
        (tmp_path / "aiter/configs/a8w8_tuned_gemm.csv").write_text(text)
        return AiterTree(tmp_path, "option")

    return make


def test_padding():
    ms = (1, 2, 16, 17, 16384, 16385, 20480, 20481)
    assert [kernel_m(m) for m in ms] == [1, 16, 16, 32, 16384, 20480, 20480, 20481]
    assert split_k_ms(40, 7424) == (40, 48, 64)
    assert split_k_ms(257, 7424) == (257, 288, 512)
    assert split_k_ms(8200, 7424) == (8200, 8320, 8192)
    assert split_k_ms(8200, 4096) == (8200, 8320, 16384)


def test_the_kernel_and_the_split_can_come_from_different_rows(tree_with, instances):
    shipped = tree_with(
        HEADER,
        "gfx942,304,48,1280,8192,torch.float8_e4m3fnuz,34,2,9,{34},1,1,0",
        "gfx942,304,64,1280,8192,torch.int8,23,1,9,{23},1,1,0",
        "gfx942,304,64,1280,8192,torch.float8_e4m3fnuz,30,0,9,{30},1,1,0",
        "gfx942,80,128,1280,8192,torch.int8,30,0,9,{30},1,1,0",
    )
    find = OP.shipped(shipped, MI300X).lookup.find

    def pick(problem):
        return find(problem).candidate

    assert pick(gemm(48, "fp8")) == Candidate(instances[34], 2)
    assert pick(gemm(40, "fp8")) == Candidate(instances[30], 2)
    assert pick(gemm(64)) == Candidate(instances[30], 1)
    assert pick(gemm(128)) == Candidate(instances[13])
    assert pick(gemm(1, n=4096)).instance.kernel_id is None


def test_only_real_measurements_are_learned_from(tree_with, instances):
    header = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
    shipped = tree_with(
        header,
        "80,1,1280,8192,34,1,20.5,{34},1,1,0",
        "80,2,1280,8192,34,0,,{34},,,0",
        "80,3,1280,8192,34,0,-1,{34},0,0,1.0",
        "80,4,1280,8192,34,0,inf,{34},0,0,1.0",
        "80,5,1280,8192,34,0,20.5,{30},1,1,0",
        "80,6,1280,8192,-1,0,20.5,None,1,1,0",
    )
    assert OP.shipped(shipped, MI300X).winners() == [(Target("gfx942", 80), gemm(1), Candidate(instances[34], 1), 20.5)]
    assert OP.catalog(shipped, MI300X).table_layout == f"{header},q_dtype_w"  # which its code needs


def test_the_kit(tree, instances):
    assert OP.catalog(tree, MI300X).table_layout == HEADER
    assert len(OP.shipped(tree, MI300X).winners()) == 481
    assert OP.summary(instances[34]) == "16×64×512 intrawave v3"


def test_a_row_is_checked_where_production_would_also_call_it(instances):
    plain, split = Candidate(instances[34]), Candidate(instances[34], 1)
    assert [m for m in range(1, 200) if OP.production_cases(gemm(m), plain, True)] == [16, 32, 64, 128]
    assert OP.production_cases(gemm(20480), split, False) == (Case(gemm(20479)),)
    assert OP.production_cases(gemm(16), split, True) == (Case(gemm(15)), Case(gemm(16), bias=True))
