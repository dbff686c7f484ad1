"""The unquantised GEMM's inputs, reference and torch call, and AITER's kernel on the emulator."""

from itertools import cycle

import pytest

from engine.core.commands import Options
from engine.core.model import Candidate, Case, Instance, Problem, Status
from engine.devices import gpu
from engine.devices.batch import Entry, Measure
from engine.ops.base import Environment
from engine.ops.bf16.spec import OP
from engine.ops.bf16.table import TORCH
from engine.ops.runner import Kernel
from tests.support.kernels import MI300X, MI355X, verify
from tests.support.mismatches import with_changed_input
from tests.support.subjects import PLAIN, triton_config


@pytest.fixture
def bench(tree, monkeypatch):
    """The GPU's own path, with the CPU for a device."""
    monkeypatch.setattr(gpu.GpuBench, "torch_device", "cpu")
    return gpu.GpuBench(Environment(tree, MI300X, "gpu"), Options(op=OP.name))


def verified(bench, problem, candidate=TORCH):
    (result,) = bench.measure(Measure(bench.options, Case(problem), (Entry(candidate, ""),), False), lambda _: None)
    return result


@pytest.mark.parametrize("dtype", OP.dtypes)
def test_torch_passes_on_the_operands_that_a_kernel_is_built_for(bench, dtype):
    problem = Problem.of(dtype, M=5, N=24, K=2888)
    assert verified(bench, problem).status is Status.OK
    for dataset in bench.datasets:
        made = [(dataset.output_shape, dataset.output_dtype), *((each.shape, each.dtype) for each in dataset.inputs)]
        assert [(tuple(shape), str(kind)) for shape, kind in made] == OP.buffers(Case(problem), MI300X)


@pytest.mark.parametrize("dtype", ["bf16-bias", "f16-bias"])
@pytest.mark.parametrize(("k", "splits"), [(512, 4), (16384, 16)])
def test_a_library_that_rounds_its_partial_sums_to_16_bits_passes(bench, monkeypatch, dtype, k, splits):
    def rounding(buffers):
        y, x, w, bias = buffers
        y.copy_(bias)
        for x_part, w_part in zip(x.chunk(splits, 1), w.chunk(splits, 1), strict=True):
            y.add_((x_part.float() @ w_part.float().T).to(y.dtype))

    monkeypatch.setattr(bench.runner, "kernel", lambda *_: Kernel(rounding))
    result = verified(bench, Problem.of(dtype, M=32, N=64, K=k), Candidate(Instance({}, 0, "")))
    assert (result.status, result.reason) == (Status.OK, "")


@pytest.mark.parametrize("times", [0, 2])
def test_a_bias_that_is_left_out_or_added_by_each_split_is_caught(bench, monkeypatch, times):
    wrong = with_changed_input(bench.runner.vendor_kernel(None), 2, lambda bias: bias * times)
    monkeypatch.setattr(bench.runner, "kernel", lambda *_: wrong)
    assert verified(bench, Problem.of("bf16-bias", M=1, N=8, K=16384)).status is Status.WRONG


@pytest.mark.slow
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_aiters_kernel_is_right_for_every_kind_of_call(request, aiter, target):
    """Even and uneven sizes. The last of the three splits is short, and the reducing kernel adds their bias."""
    configs = PLAIN, triton_config(64, NUM_KSPLIT=3, cache_modifier=".cg")
    kinds = zip(OP.dtypes, cycle([(16, 32, 1024), (5, 40, 1000), (1, 24, 520)]), strict=False)
    problems = [Problem.of(dtype, M=m, N=n, K=k) for dtype, (m, n, k) in kinds]
    calls = [(Case(problem), Candidate(Instance(config, 0, ""))) for problem, config in zip(problems, cycle(configs))]
    verify(request.getfixturevalue(aiter), target, calls, OP.name)
