"""What a refusal says to do next."""

from dataclasses import replace

import pytest

from engine.core.model import Candidate, Case, Problem
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.ck.build import padding_advice
from tests.support.kernels import MI300X


def first_of(op, tree, kernel_id):
    return Candidate(next(each for each in op.instances(tree, MI300X) if each.kernel_id == kernel_id))


@pytest.mark.parametrize(
    ("name", "kernel_id", "sizes", "advice"),
    [
        ("a8w8", 34, (16, 256, 2049), "pad K to 2064"),
        ("a8w8", 34, (16, 256, 100), "pad K to 1040"),  # 112 would be too short for its pipeline
        ("a8w8", 34, (16, 250, 2049), "pad K to 2064 and N to 252"),
        ("a8w8", 34, (16, 256, 2048), ""),
        ("a8w8", 34, (2**20, 256, 4097), ""),  # too large, however it is padded
        ("deepgemm", 3, (2, 32, 16, 100, 300), "pad N to 128 and K to 512"),
    ],
)
def test_the_least_padding_that_meets_every_condition(tree, name, kernel_id, sizes, advice):
    op = load_op(name)
    problem = Problem(tuple(zip(op.sizes, sizes, strict=True)), op.dtypes[0])
    assert padding_advice(op, problem, first_of(op, tree, kernel_id)) == advice


def test_ck_takes_the_size_that_its_refusal_advises(tree):
    op = load_op("a8w8")
    calls = [(Case(Problem.of("int8", M=1, N=136, K=k)), first_of(op, tree, 34)) for k in (4001, 4016)]
    refused, padded = op.builder(Environment(tree, MI300X, "emulator"), print).build(calls)
    assert refused.unsupported == "K is not a multiple of 16: pad K to 4016"
    assert padded.artefact


def test_a_kind_of_layer_with_no_kernel_is_refused_before_its_words_are_compiled(tree):
    op = load_op("moe-2stage")
    problem = Problem.of("fp8-word", token=16, model_dim=512, inter_dim=512, expert=8, topk=2, stage=1)
    instance = next(each for each in op.instances(tree, MI300X) if op.serves(replace(problem, dtype="fp8"), each))
    builder = op.builder(Environment(tree, MI300X, "emulator"), print)
    (built,) = builder.build([(Case(problem), Candidate(instance))])
    assert built.unsupported == op.dtype_error("fp8-word", MI300X) != ""
    assert builder.compiler.cache_info().currsize == 0
