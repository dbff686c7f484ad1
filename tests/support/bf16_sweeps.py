"""Made-up sweeps of bf16. The plans, the contest and the planner are real, and a function gives the times."""

import shutil
from array import array
from dataclasses import replace

from engine.compiler.aiter_tree import AiterTree
from engine.core.commands import Options
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Case, Check, Problem, Result, Setup, Status, Target
from engine.export.bf16_reach import read_for_sweep
from engine.ops.bf16 import hgemm
from engine.ops.bf16.spec import OP
from engine.search.planner import Planner, Task
from engine.session.leaderboard import Leaderboard

MI300X = Target("gfx942", 304, "MI300X")


def gemm(m, dtype="bf16", n=4096, k=1024):
    return Problem.of(dtype, M=m, N=n, K=k)


def flydsl_kernel(*values, gfx="gfx942"):
    """Given its tile, stages, splits and warps."""
    return Candidate(hgemm.instance_of(dict(zip(hgemm.PARAMETERS, values, strict=True)), gfx))


def times(ours=10.0, aiters=30.0, torch=20.0):
    """Each is µs or a failing status, or a function from M to one. Of our configs, the one with id 0 is fastest."""

    def time(candidate, size):
        number = candidate.instance.kernel_id
        us = torch if candidate.instance.vendor else aiters if number is None else ours
        us = us(size.shape[0]) if callable(us) else us
        return us if isinstance(us, Status) else us + (number or 0)

    return time


def swept(tree, problems, time=None, table=None, target=MI300X, device="gpu", instances=(0, 1)):
    time, catalog = time or times(), OP.catalog(tree, target)
    setup = Setup(OP.name, target, device, catalog.table_layout, 0.05, {})
    board = Leaderboard(Started(setup, True, {}, catalog.table_dialect, tuple(catalog.instances)))
    incumbents, contest = read_for_sweep(table, setup, catalog.table_dialect, catalog.instances, problems)
    for plan in catalog.plans(problems, False):
        estimates = tuple(each for each in plan.estimates if each.candidate.instance.kernel_id in instances)
        plan = replace(plan, estimates=estimates)
        if held := incumbents.get(plan.problem):
            plan = replace(plan, incumbent=held.candidate)
        board.apply(Planned((replace(plan, displaced=contest.displaced(plan)) if device == "gpu" else plan,)))
    planner = Planner(board, Options(OP.name).settled(device, target), (), search=True)
    for problem in problems:
        tasks = [Task(problem, each, Case(problem)) for each in planner.candidates(problem)]
        while tasks:
            for task in tasks:
                _record(board, task, time(task.candidate, task.case.problem), planner.is_timed(problem, task.case))
            tasks = planner.follow_ups(problem)
    return board


def _record(board, task, outcome, timed):
    status, reason, us = (outcome, "it failed", None) if isinstance(outcome, Status) else (Status.OK, "", outcome)
    if task.is_check:
        known = board.results(task.problem)[task.candidate]
        checks = [each for each in known.checks if each.case != task.case]
        result = replace(known, checks=(*checks, Check(task.case, status, reason, us if timed else None)))
    else:
        measured = board.setup.source == "measured"
        us = us if measured or task.candidate.instance.kernel_id is not None else None  # only ours have estimates
        samples = array("f", [us] * 101 if us and measured else [])
        result = Result(task.problem, task.candidate, status, board.setup.source, us, 0.0, 0.0, reason, samples=samples)
    board.apply(Recorded((result,)))


def with_triton_rows(kit, root):
    """A copy of the kit's AITER, which like 0.1.8 reads its table, takes Triton rows and has a skinny default."""
    package, wanted = root / "aiter", ("configs/bf16_*", "jit/core.py", "ops/triton/**/*.py", "**/*-GEMM-A16W16*.json")
    for file in (each for pattern in wanted for each in kit.package.glob(pattern)):
        (copy := package / file.relative_to(kit.package)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    source = (kit.package / "tuned_gemm.py").read_text()
    source = source.replace('"skinny", "asm"]', '"skinny", "asm", "triton"]').replace(
        "if dtype in", "if eval(dtype) in"
    )
    (package / "tuned_gemm.py").write_text(source)
    core = package / "jit/core.py"
    core.write_text(core.read_text().replace("/tuned_gemm.csv", "/bf16_tuned_gemm.csv"))
    (root / "csrc").symlink_to(kit.csrc)
    return AiterTree(root, "option", kit.ck)


def with_flydsl_rows(kit, root, kernel):
    """Likewise, and it takes FlyDSL rows too. It lists one such kernel, which won a row. Nothing there compiles."""
    tree = with_triton_rows(kit, root)
    source, module = tree.package / "tuned_gemm.py", tree.package / hgemm.MODULE
    source.write_text(source.read_text().replace('"asm", "triton"]', '"asm", "triton", "flydsl"]'))
    module.parent.mkdir()
    module.write_text(
        'PATTERN = r"^flydsl_gemm[0-9]_.*_t[0-9]+x[0-9]+x[0-9]+_.*$"\n'
        f"get_flydsl_splitk_hgemm_kernels = lambda *_: {{0: {kernel.instance.params}}}\n"
    )
    cells = f"16,64,1024,False,torch.bfloat16,torch.bfloat16,False,304,flydsl,0,4,5,{kernel.instance.name},0,1,1\n"
    with (tree.configs / "bf16_tuned_gemm.csv").open("a") as table:
        table.write(cells)
    return tree
