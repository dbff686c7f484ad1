"""The batched bf16 op: real instances on the emulator, and what AITER runs."""

import pytest

from engine.core.model import Candidate, Case, Problem
from engine.ops import load_op
from tests.support.kernels import MI300X, MI355X, verify
from tests.support.op_boards import supported_by_ck

OP = load_op("bf16-batched")


def batch(b, m, n, k):
    return Problem.of("bf16", B=b, M=m, N=n, K=k)


def call(tree, kernel_id, *shape):
    return Case(batch(*shape)), Candidate(
        next(each for each in OP.instances(tree, MI300X) if each.kernel_id == kernel_id)
    )


def test_partial_and_whole_tiles_although_nothing_is_padded(tree):
    shapes = [(1, 1, 40, 1024), (3, 19, 136, 1088), (2, 32, 48, 1024)]
    verify(tree, MI300X, [call(tree, 78, *shape) for shape in shapes], OP.name, err_ratio=0.001)


def test_the_reason_given_for_a_refusal_agrees_with_ck(tree):
    pairs = [call(tree, 78, 3, 7, n, k) for n in (6, 8, 36) for k in (64, 128, 192, 512, 1008, 1024)]
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


@pytest.mark.parametrize(
    ("shape", "kernel_id"),
    [((16, 32, 1280, 8192), 29), ((8, 32, 512, 128), 78), ((8, 64, 512, 128), 44), ((8, 1, 4096, 4096), None)],
)
def test_what_aiter_runs(tree, shape, kernel_id):
    (plan,) = OP.catalog(tree, MI300X).plans([batch(*shape)], split_k=False)
    assert plan.baseline.instance.kernel_id == kernel_id


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_each_pipeline(tree, target):
    verify(tree, target, [call(tree, each, 3, 33, 136, 2048) for each in (0, 13, 29, 44, 60, None)], OP.name)
