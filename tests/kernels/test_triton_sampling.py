"""Samples of Triton's grids on the emulator, and altered copies of AITER's kernel, which must fail."""

import pytest

from engine.compiler.facts import facts_of
from engine.core.model import Candidate, Case, Instance, Problem, Status
from engine.core.trust import WHOLE, sampled_share
from engine.devices import emulator
from engine.ops import load_op
from engine.ops.base import Environment
from engine.tables.triton_probes import kernel_files
from tests.support.kernels import MI300X, MI355X, builder, check
from tests.support.triton_trees import copy_of

LARGE = Problem.of("bf16", M=150, N=200, K=1000)  # nothing divides, and a sample of it is six tiles
STORE = "        tl.store(c_ptrs, c, mask=c_mask)\n"


@pytest.fixture(autouse=True)
def smallest_sample(monkeypatch):
    monkeypatch.setattr(emulator, "OPERATIONS", 0)
    monkeypatch.setattr("engine.ops.shrinking._OPERATIONS", 0)


def config(**more):
    tile = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 4}
    options = {"num_warps": 2, "num_stages": 2, "waves_per_eu": 2, "matrix_instr_nonkdim": 16}
    return Candidate(Instance({**tile, **options, **more}, None, "ours"))


def result_of(tree, problem, candidate, target=MI300X, op="bf16"):
    (built,) = builder(tree, target, op).build([(Case(problem), candidate)])
    assert built.artefact, built.unsupported
    return check(tree, target, Case(problem), candidate, built.artefact, op=op)


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("splits", [1, 4])
def test_a_sample_has_the_edges_and_the_small_problem_is_whole(tree, target, splits):
    candidate = config(NUM_KSPLIT=splits)
    result = result_of(tree, LARGE, candidate, target)
    assert (result.status, result.reason) == (Status.OK, "")
    assert (
        result.verified == f"6 of {35 if splits > 1 else 130} tiles, edges included"
    )  # the reducing kernel's are 32×32
    small = load_op("bf16").small_problem(LARGE, candidate)
    assert small != LARGE and result_of(tree, small, candidate, target).verified == WHOLE


@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_a_batch_is_sampled_too(request, aiter):
    problem = Problem.of("int8", B=5, M=70, N=200, K=1000)
    result = result_of(request.getfixturevalue(aiter), problem, config(), op="a8w8-batched-triton")
    assert result.status is Status.OK and result.verified.endswith("of 325 tiles, edges included")
    assert sampled_share(result) < 0.05


def test_todays_split_k_is_sampled(today):
    problem = Problem.of("fp8", M=150, N=200, K=4000)
    result = result_of(today, problem, config(NUM_KSPLIT=7), op="a8w8-triton")
    assert (result.status, result.verified) == (Status.OK, "6 of 35 tiles, edges included")


def stray(place):
    return STORE, f"{STORE}        tl.store(c_ptr + {place}, 0.0)\n"


MIDDLE = "(pid_m + 3) % num_pid_m * BLOCK_SIZE_M * stride_cm + (pid_n + 5) % num_pid_n * BLOCK_SIZE_N"
SUM = "    c = tl.sum(c, axis=0)\n"
ALTERATIONS = {
    "the tail of K": (1, "tl.cdiv(k_span, BLOCK_SIZE_K)", "k_span // BLOCK_SIZE_K", "wrong", "outputs differ"),
    "no mask": (
        1,
        "(offs_cm[:, None] < M) & ",
        "(offs_cm[:, None] < M + 9) & ",
        "crashed",
        "past the end of its output",
    ),
    "another tile": (1, *stray(MIDDLE), "wrong", "6 workgroups wrote to 12 tiles"),
    "an input": (1, STORE, f"{STORE}        tl.store(a_ptr, 0.0)\n", "crashed", "in an input of 150×1000 bfloat16"),
    "a tile that no sample has": (
        1,
        "    pid_k = pid_unified % NUM_KSPLIT\n",
        "    pid_unified += pid_unified == 61\n    pid_k = pid_unified % NUM_KSPLIT\n",
        "wrong",
        "no workgroup writes to 1 of 130 tiles",
    ),
    "a split left out": (4, "if split_k_start < K:", "if pid_k != 2:", "wrong", "unwritten or not finite"),
    "another's partial sums": (4, *stray(f"{MIDDLE} + stride_ck"), "wrong", "belong to other workgroups"),
    "before the workspace": (4, *stray("-1"), "wrong", "outside its workspace"),
    "the reduction": (4, SUM, SUM.replace("sum", "max"), "wrong", "outputs differ"),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_kernel_is_caught(tree, tmp_path, name):
    splits, old, new, status, words = ALTERATIONS[name]
    family = load_op("bf16").family
    altered = copy_of(tree, tmp_path, family)
    kernel = kernel_files(altered, family)[-1]
    assert kernel.read_text().count(old) == 1
    kernel.write_text(kernel.read_text().replace(old, new))
    result = result_of(altered, LARGE, config(NUM_KSPLIT=splits))
    assert result.status.value == status and words in result.reason, result.reason


def test_the_code_of_both_kernels_is_read_and_a_gpu_gets_its_own_artefact(tree):
    call = [(Case(LARGE.resized(K=4096)), config(NUM_KSPLIT=4))]
    builders = (load_op("bf16").builder(Environment(tree, MI300X, device), print) for device in ("emulator", "gpu"))
    emulated, real = (each.build(call)[0].artefact for each in builders)
    assert emulated != real and facts_of(emulated).kernels == facts_of(real).kernels
    facts = facts_of(real)
    main, reducing = facts.kernels
    assert (facts.gfx, main.name, reducing.name) == ("gfx942", "_gemm_a16_w16_kernel", "_gemm_a16w16_reduce_kernel")
    assert main.lds_bytes == (16 + 16) * 64 * 2 and main.vgprs > 0  # a step of K, of both operands
    assert dict(main.main_loop)["matrix"] % (64 // 16) == 0 and "v_mfma_f32_16x16x16_bf16" in main.disassembly
    assert '"NUM_KSPLIT": 4' in facts.log and "520×1×1 workgroups of 128 threads" in facts.log
    assert "clang++" in facts_of(emulated).log and "clang++" not in facts.log
