"""AITER's own tuner, parser, wrapper and `tuned_gemm`, on the FlyDSL candidates of bf16 and on their exported rows."""

import random
import runpy
import sys
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest
import torch

from engine.compiler import cache
from engine.compiler.launches import LaunchPlan
from engine.core.model import Case
from engine.export.merge import MergeOptions, merge_files
from engine.ops.bf16 import hgemm
from engine.ops.bf16.flydsl import HGEMM
from engine.ops.bf16.spec import OP
from engine.ops.flydsl.source import lists_of
from engine.ops.stubbing import stubbed_imports
from engine.tables.a8w8 import split_k_ms
from engine.workflows.check import check_file
from tests.conformance.made_up import MI300X, MI355X
from tests.support.bf16_sweeps import gemm, swept
from tests.support.kernels import builder
from tests.support.table_boards import export, rows_of

pytestmark = pytest.mark.slow
SHAPES = [(1, 256, 7168), (48, 2880, 512), (200, 4096, 2880), (4096, 4096, 4096), (16, 100, 512)]


def compiles(config, problem):
    """Whether the wrapper and the kernel's builder, which come before FlyDSL's compiler, take it."""
    module, (m, n, k) = import_module(hgemm.IMPORTED), problem.shape
    try:
        module._compile_flydsl_hgemm("bf16", m, n, k, b_to_lds=True, **config)
        module._check_split_k_semaphore_capacity(m, n, config["tile_m"], config["tile_n"], config["split_k"])
    except (AssertionError, ValueError):
        return False
    return True


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_the_wide_space_is_what_aiters_tuner_tries_less_what_does_not_compile(today, target):
    catalog, source = OP.catalog(today, target).flydsl, lists_of(today, target)
    absent = ("aiter.ops.gemm_op_a16w16", "aiter.ops.triton.gemm.basic.gemm_a16w16", "aiter.utility.mp_tuner")
    stubs = {name: MagicMock() for name in (*absent, "opus_gemm_common", "opus_gemm_tune", "GemmTuner")}
    stubs["aiter.utility.base_tuner"] = SimpleNamespace(GemmCommonTuner=type("Tuner", (), {"ARG_DEFAULTS": {}}))
    stubs["aiter.ops.flydsl.utils"] = source.load("aiter.ops.flydsl.utils")
    with source.active(), stubbed_imports(stubs), patch.object(sys, "path", list(sys.path)):
        with patch.object(stubs["aiter.ops.flydsl.utils"], "is_flydsl_available", lambda: True):
            script = runpy.run_path(str(today.csrc / "gemm_a16w16/gemm_a16w16_tune.py"))
        (tuner,) = (each for each in script.values() if isinstance(each, type) and "_get_flydsl_tasks" in vars(each))
        bf16, parse = script["dtypes"].bf16, import_module(hgemm.IMPORTED).get_flydsl_splitk_hgemm_kernel_params
        for problem in (gemm(m, "bf16", n, k) for m, n, k in SHAPES):
            tasks = tuner._get_flydsl_tasks(None, (0, 0, *problem.shape), False, bf16, bf16, False, False, {})
            configs = {task[0][3]: {key: parse(task[0][3])[key] for key in hgemm.PARAMETERS} for task in tasks}
            space = catalog.wide_space(problem)
            ours = {each.name: each for each in map(space.instance, range(len(space)))}
            assert ours.keys() == {name for name, config in configs.items() if compiles(config, problem)}
            assert all(each.params == {**configs[name], "libtype": "flydsl"} for name, each in ours.items())
            assert all(
                space.find(each.candidate.instance.params) is not None for each in next(catalog.estimates([problem]))
            )
            assert bool(ours) == (problem.shape[1] != 100 and (problem.shape[0] < 4096 or target == MI355X))


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_a_kernel_is_said_to_refuse_just_the_calls_on_which_aiter_raises(today, target):
    chance, verdicts = random.Random(0), []
    with lists_of(today, target).active():
        for _ in range(4000):
            config = {name: chance.choice(values[: chance.randint(1, 13)]) for name, values in hgemm.PARAMETERS.items()}
            problem = gemm(
                chance.choice((1, 700, 4096)), "bf16", chance.choice((192, 4096)), chance.choice((768, 7168))
            )
            verdicts.append(compiles(config, problem))
            assert verdicts[-1] != bool(hgemm.refusal(config, problem, target)), (config, problem)
    assert 50 < sum(verdicts) < 3900


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_tuned_gemm_launches_the_very_code_that_each_row_was_timed_with(today, target, tmp_path, monkeypatch):
    problems = [gemm(32, dtype, 192, 1536) for dtype in ("bf16", "bf16-bias", "bf16-f32out-bias")]
    path, deployed, plans = tmp_path / "tuned.csv", tmp_path / "deployed.csv", OP.catalog(today, target).plans
    offered = [
        each.candidate for each in plans(problems, False)[0].estimates if hgemm.is_hgemm(each.candidate.instance)
    ]
    winners = dict(zip((each.dtype for each in problems), offered[:: len(offered) // 3], strict=False))
    ids = [each.instance.kernel_id for each in winners.values()]
    board = swept(today, problems, lambda each, size: 1 + (each != winners[size.dtype]), target=target, instances=ids)
    assert len(export(board, path).written) == 3 and not check_file(path, today).findings
    assert not merge_files([path], deployed, MergeOptions(aiter=today.root, over_shipped=True)).left_out
    assert {row["libtype"] for row in rows_of(path)} == {"flydsl"}

    calls = [(Case(each.resized(M=m)), winners[each.dtype]) for each in problems for m in (32, 19)]
    timed = builder(today, target, OP.name).build(calls)

    def as_production(buffers, case, _):
        aiter, kind = import_module("aiter"), case.problem.dtype
        vars(aiter).update(dict.fromkeys(("gemm_a16w16_asm", "hipb_create_extension", "hipb_mm")))
        aiter.ops, aiter.ops.flydsl = import_module("aiter.ops"), import_module("aiter.ops.flydsl")
        import_module(hgemm.IMPORTED)
        import_module("aiter.jit.core").AITER_CONFIGS.AITER_CONFIG_GEMM_BF16_FILE = str(deployed)
        padding = SimpleNamespace(get_padded_m=lambda m, n, _, level: split_k_ms(m, n)[level + 1])
        with stubbed_imports({"aiter.ops.gemm_op_common": padding, "aiter.ops.opus.gemm_op_a16w16": MagicMock()}):
            tuned_gemm = import_module("aiter.tuned_gemm")
        x, w = buffers[1:3]
        bias = (buffers[3] if len(buffers) > 3 else w[:, 0]) if "bias" in kind else None
        tuned_gemm.tgemm.mm(x, w, bias, torch.float32 if "f32out" in kind else None)

    monkeypatch.setattr(HGEMM, "call", as_production)
    monkeypatch.setattr(HGEMM, "source", str(tmp_path))  # so that the artefacts above are not taken for these
    monkeypatch.setattr(HGEMM, "is_in", lambda *_: True)
    for ours, theirs in zip(timed, builder(today, target, OP.name).build(calls), strict=True):
        assert ours.artefact != theirs.artefact
        assert _launched(ours.artefact) == _launched(theirs.artefact)


def _launched(artefact):
    (launch,) = LaunchPlan.read(cache.entry(artefact)).launches
    return (cache.entry(artefact) / launch.binary).read_bytes(), launch.grid, launch.threads, launch.arguments[1:5]
