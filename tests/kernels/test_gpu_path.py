"""The GPU's verify-and-time path, run on the CPU: torch's memory calls and the profiler are stood in for."""

import pytest
import torch

from engine.core.commands import Options
from engine.core.model import Candidate, Case, Instance, Problem, Status
from engine.devices import gpu, watch
from engine.devices.batch import Entry, Measure
from engine.ops.base import Environment
from engine.ops.gemm_run import GemmRunner
from engine.ops.runner import Kernel
from tests.support.kernels import MI300X
from tests.support.mismatches import FP8, INT8, with_changed_input, without_last, wrong_scales, wrong_types

CASE = Case(Problem.of("int8", M=8, N=32, K=64))
TIMES = {"fast": 10.0, "slow": 30.0}


def multiply(buffers):
    y, x, w, w_scale, x_scale = buffers
    y.copy_(x.float() @ w.float().T * w_scale.float() * x_scale[:, None].float())


def overrun(buffers):
    multiply(buffers)
    buffers[0].as_strided([1], [1], buffers[0].storage_offset() + buffers[0].numel()).zero_()


KERNELS = {
    "fast": multiply,
    "idle": lambda buffers: None,
    "off": lambda buffers: (multiply(buffers), buffers[0][3, 5].add_(64)),
    "overrun": overrun,
    "slow": multiply,
}


@pytest.fixture
def called():
    return []


@pytest.fixture
def measure(tree, monkeypatch, called):
    monkeypatch.setattr(gpu, "gpu_probe", lambda: float)
    monkeypatch.setattr(watch, "_PAUSE_S", 0)

    def kernel(case, candidate, artefact):
        return Kernel(lambda buffers: (called.append(artefact), KERNELS[artefact](buffers)))

    def time_bursts(bursts):
        return [[call() or TIMES[called[-1]] for _ in range(count)] for call, count in bursts]

    monkeypatch.setattr(gpu.GpuBench, "torch_device", "cpu")
    monkeypatch.setattr(gpu, "time_bursts", time_bursts)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 2**30))
    bench = gpu.GpuBench(Environment(tree, MI300X, "gpu"), Options())
    monkeypatch.setattr(bench.runner, "kernel", kernel)
    entries = tuple(Entry(Candidate(Instance({"id": name}, number, name)), name) for number, name in enumerate(KERNELS))
    return lambda: {
        each.artefact or each.candidate: each
        for each in bench.measure(Measure(bench.options, CASE, entries, True), print)
    }


def test_only_kernels_that_are_right_are_timed(measure):
    results = measure()
    assert {name: (each.us, len(each.samples)) for name, each in results.items() if each.us} == {
        "fast": (10, 101),
        "slow": (30, 1),
    }
    assert {name: each.reason for name, each in results.items() if each.status is Status.WRONG} == {
        "idle": "256 of 256 outputs are unwritten or not finite",
        "off": "1 of 256 outputs differ on inputs that sum exactly",
        "overrun": "it wrote outside its output",
    }


@pytest.mark.parametrize(("dtype", "values"), [("int8", INT8), ("fp8", FP8)])
def test_a_wrong_scale_operand_type_or_k_tail_is_caught(tree, monkeypatch, dtype, values):
    """On the inputs and the reference that a8w8-triton takes from `GemmRunner`. torch stands in for its kernel."""
    changes = [(0, lambda same: same), (0, without_last)]
    changes += [(index, change) for index in (0, 1) for change in wrong_types(values).values()]
    changes += [(index, change) for index in (2, 3) for change in wrong_scales(mx=False).values()]

    class Changed(GemmRunner):
        def kernel(self, case, candidate, artefact):
            return with_changed_input(Kernel(multiply), *changes[int(artefact)])

    monkeypatch.setattr(gpu.GpuBench, "torch_device", "cpu")
    bench = gpu.GpuBench(Environment(tree, MI300X, "gpu"), Options())
    bench.runner = Changed(bench.runner.op, bench.environment, bench)
    entries = tuple(Entry(Candidate(Instance({"id": at}, at, "")), str(at)) for at in range(len(changes)))
    job = Measure(bench.options, Case(Problem.of(dtype, M=2, N=2, K=32768)), entries, False)
    right, *wrong = (each.status for each in bench.measure(job, lambda _: None))
    assert (right, set(wrong)) == (Status.OK, {Status.WRONG})


def test_a_problem_that_does_not_fit_fails_at_once(measure, monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(gpu.GpuBench, "empty", full)
    assert [each.status for each in measure().values()] == [Status.CRASHED] * len(KERNELS)


@pytest.mark.parametrize(
    ("slowdown", "words"),
    [(lambda passes: 2 if passes > 1 else 1, "another process"), (lambda passes: 1.2, "slowed down")],
)
@pytest.mark.parametrize("passes_off", [True, False])
def test_a_disturbed_race_is_run_again_and_says_so_if_that_does_not_help(
    measure, monkeypatch, called, slowdown, words, passes_off
):
    troubled = []

    def probe(passes):
        if called.count("fast") < 50 or (passes_off and len(troubled) > 10):
            return passes
        troubled.append(passes)
        return passes * slowdown(passes)

    monkeypatch.setattr(gpu, "gpu_probe", lambda: probe)
    monkeypatch.setattr(watch, "_TIMEOUT_S", 60 if passes_off else 0)
    result = measure()["fast"]
    assert 200 < called.count("fast") < 300
    assert result.status is Status.OK
    assert result.reason == "" if passes_off else words in result.reason
