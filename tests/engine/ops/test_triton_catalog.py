"""What is planned for the Triton kernel: AITER's own config as the baseline, and no config twice."""

import sys

import pytest

from engine.core.model import Problem, Target
from engine.ops import load_op

MI300X, H100 = Target("gfx942", 304), Target("sm_90", 132)


def plan(tree, target, m, n, k):
    catalog = load_op("a8w8-triton").catalog(tree, target)
    return catalog.instances, catalog.plans([Problem.of("int8", M=m, N=n, K=k)], False)[0]


def test_the_baseline_is_the_config_that_aiter_ships(tree):
    before = {name: sys.modules.get(name) for name in ("torch", "triton", "aiter")}
    instances, planned = plan(tree, MI300X, 16, 128, 64)
    assert planned.baseline.instance.name == "a8w8_triton_128x128x128_w4_s2"
    assert planned.baseline.instance.kernel_id is not None
    assert len(planned.estimates) == len(instances)  # this AITER adjusts nothing
    assert plan(tree, H100, 16, 128, 64)[1].baseline is None
    assert {name: sys.modules.get(name) for name in before} == before


def test_a_shipped_config_that_is_not_ours_is_a_baseline_without_an_id(today):
    baseline = plan(today, MI300X, 16, 128, 4096)[1].baseline.instance
    assert (baseline.kernel_id, baseline.name) == (None, "a8w8_triton_8x16x1024_w4_s1_k4_g1_eu4")


@pytest.mark.parametrize(("k", "deepest"), [(48, 32), (96, 64), (128, 128), (255, 128), (256, 256)])
def test_configs_that_aiter_makes_equal_are_planned_once(today, k, deepest):
    def launched(instance):
        return frozenset({**instance.params, "BLOCK_SIZE_K": min(instance.params["BLOCK_SIZE_K"], deepest)}.items())

    instances, planned = plan(today, MI300X, 16, 512, k)
    tried = [launched(each.candidate.instance) for each in planned.estimates]
    assert len(tried) == len(set(tried))
    assert set(tried) == set(map(launched, instances))
    assert (len(tried) < len(instances)) == (k < 256) == ("left out" in planned.caveat)
    assert planned.baseline in [each.candidate for each in planned.estimates]
