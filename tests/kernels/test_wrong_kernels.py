"""For every op: a kernel with a wrong scale, operand type, K tail or activation does not pass."""

import pytest
import torch

from engine.core.commands import Options
from engine.core.model import Status
from engine.devices.batch import Entry, Measure
from engine.devices.emulator import EmulatorBench
from engine.ops import NAMES, load_op
from engine.ops.base import Environment
from engine.ops.moe_2stage.operands import Operands
from tests.support.kernels import MI300X, check
from tests.support.mismatches import with_changed_input, without_last, wrong_scales, wrong_types
from tests.support.subjects import FP8S, MOE, SILU, SUBJECTS, TRITON_SUBJECTS, WHEN_LONGER, Subject

TINY_OUTPUTS = Subject("a8w8-blockscale", MI300X, "8", "fp8", (5, 8, 16), FP8S, (2,))  # all are within AITER's atol


def passing(tree, subject, changes):
    """The names of the changes with which the kernel passes. Each is an input's index and a function."""
    options = Options(op=subject.op, err_ratio=load_op(subject.op).err_ratio)
    bench = EmulatorBench(Environment(tree, subject.target, "emulator"), options)
    (case, candidate), artefact, right = subject.call(tree), subject.built(tree), bench.runner.kernel
    statuses = {}
    for name, change in {"none": (0, lambda same: same), **changes}.items():
        bench.runner.kernel = lambda *call, change=change: with_changed_input(right(*call), *change)
        (result,) = bench.measure(Measure(options, case, (Entry(candidate, artefact),), True), lambda _: None)
        statuses[name] = result.status
    assert set(statuses.values()) <= {Status.OK, Status.WRONG}
    return [name for name, status in statuses.items() if status is Status.OK]


def test_every_op_is_here():
    assert {each.op for each in (*SUBJECTS, *TRITON_SUBJECTS)} == set(NAMES)


@pytest.mark.parametrize(
    "subject", [*SUBJECTS, *TRITON_SUBJECTS, pytest.param(TINY_OUTPUTS, marks=pytest.mark.slow)], ids=str
)
def test_a_wrong_scale_or_operand_type_is_caught(tree, subject):
    ways = [*((index, wrong_types(dtype)) for index, dtype in subject.operands.items())]
    ways += [(index, wrong_scales(mx=subject.dtype == "fp4")) for index in subject.scales]
    changes = {f"input {index} {name}": (index, change) for index, named in ways for name, change in named.items()}
    assert passing(tree, subject, changes) == ["none"]


@pytest.mark.parametrize("subject", [*WHEN_LONGER, *TRITON_SUBJECTS], ids=str)
def test_the_last_element_of_a_long_k_left_out_is_caught(tree, subject):
    assert passing(tree, subject.longer(), {"no tail": (next(iter(subject.operands)), without_last)}) == ["none"]


@pytest.mark.parametrize("model_dim", [512, 1024, 7168])
@pytest.mark.parametrize("built", ["fp8", "fp8-gelu", pytest.param("fp8-weight1", marks=pytest.mark.slow)])
def test_silu_and_gelu_pass_as_no_other_activation(tree, built, model_dim):
    kernel = SILU._replace(dtype=built, shape=(3, 512, 128, 9, 8, 1))
    artefact, statuses = kernel.built(tree, model_dim=model_dim), {}
    for activation in ("silu", "gelu", "swiglu"):
        asked = kernel._replace(dtype=f"{built}-{activation}").call(tree, model_dim=model_dim)
        statuses[activation] = check(tree, MI300X, *asked, artefact, op=MOE, err_ratio=1.0).status
    own = "gelu" if "gelu" in built else "silu"
    assert statuses == {each: Status.OK if each == own else Status.WRONG for each in statuses}


@pytest.mark.parametrize("subject", [each for each in SUBJECTS if each.k == "model_dim"], ids=str)
def test_no_kind_of_layer_passes_as_gelu(tree, monkeypatch, subject):
    gelu = torch.nn.functional.gelu
    monkeypatch.setattr(Operands, "_activated", lambda _, gate, up: gelu(gate) * up)
    assert passing(tree, subject, {}) == []
