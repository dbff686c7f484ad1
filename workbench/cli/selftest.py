"""The self-test: one kernel of each op is built, loaded, verified and timed, beside AMD's time where there is one."""

import io
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from dataclasses import dataclass, field, replace

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.toolchain import BuildError
from engine.core.commands import Options, Sweep
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Problem, Result, Status
from engine.core.targets import rating
from engine.ops import load_op
from engine.ops.base import Environment, Op
from engine.ops.ck.op import CkOp
from engine.workers.capacity import local_capacity
from workbench.cli.commands.common import problems_in, tell
from workbench.cli.findings import Findings
from workbench.cli.progress import sweep_headless

_TELLING_US = 30  # long enough that the timer's noise is small, and short enough to need little memory
_ALIKE = 1.25  # other compilers and clocks explain this much


@dataclass(frozen=True)
class SelfTest:
    """A row's kernels: one, or one for each of its parts."""

    options: Options  # settled
    kernels: dict[Problem, Candidate]
    published: dict[Problem, float] = field(default_factory=dict)


def self_test(findings: Findings, tree: AiterTree, each_op: Sequence[Options], dtype: str | None) -> None:
    tests = []
    for options in each_op:
        try:
            tests.append(choose_test(tree, options, dtype))
        except UserError as error:
            findings.add(options.op, error, "PROBLEM")
    tell(f"Building {len(tests)} of the ops. The first time, each takes about half a minute of one core.")
    # All are built before any is timed, several at once. The sweeps then find them in the cache.
    pool = ThreadPoolExecutor(local_capacity().builders)
    try:
        faults = list(pool.map(lambda test: _build(tree, test), tests))
    finally:
        pool.shutdown(cancel_futures=True)
    for test, fault in zip(tests, faults, strict=True):
        if fault:
            findings.add(test.options.op, f"build failed: {fault}", "PROBLEM")
        else:
            _run(findings, test)


def choose_test(tree: AiterTree, options: Options, dtype: str | None) -> SelfTest:
    """Pick an op's test: on a GPU, a row that AMD timed on that model; else the first example's best estimate."""
    op, target = load_op(options.op), options.target
    assert target
    if options.device == "gpu" and isinstance(op, CkOp):
        rows = {
            problem: (candidate, us)
            for card, problem, candidate, us in op.shipped(tree, target).winners()
            if (card.gfx, card.cu_num) == (target.gfx, target.cu_num)
            and dtype in (None, problem.dtype)
            and not (candidate.split_k or op.dtype_error(problem.dtype, target))
            and not (op.ck_rejects(problem, candidate) or op.we_reject(problem, candidate))
        }
        for problem in sorted(rows, key=lambda problem: abs(math.log(rows[problem][1] / _TELLING_US))):
            if all(part in rows for part in op.table.parts(problem)):
                parts = {part: rows[part] for part in op.table.parts(problem)}
                return SelfTest(
                    options, {p: row[0] for p, row in parts.items()}, {p: row[1] for p, row in parts.items()}
                )
    dtype = dtype or next(each for each in op.dtypes if not op.dtype_error(each, target))
    kernels: dict[Problem, Candidate] = {}
    parts_of_example = op.table.parts(problems_in([None], options, dtype)[0])
    for problem, estimates in op.catalog(tree, target).ranking(parts_of_example, False, 0):
        coupling_keys = {op.coupling_key(each) for each in kernels.values()}
        named = (each.candidate for each in estimates if each.candidate.instance.kernel_id is not None)
        if not (best := next((each for each in named if coupling_keys <= {op.coupling_key(each)}), None)):
            raise UserError(op.dtype_error(dtype, target) or f"no instance takes {problem}")
        kernels[problem] = best
    return SelfTest(options, kernels)


def _build(tree: AiterTree, test: SelfTest) -> str:
    """Build the test's kernels. Return the error, if any."""
    op, options, began = load_op(test.options.op), test.options, time.monotonic()
    assert options.target and options.device
    if not isinstance(op, CkOp):
        return ""  # Triton compiles within its process, so that is left to a worker
    calls = [
        (case, candidate)
        for problem, candidate in test.kernels.items()
        for case in (Case(problem), *op.production_cases(problem, candidate, False))
    ]
    try:
        op.builder(Environment(tree, options.target, options.device), tell).build(calls)
    except (BuildError, UserError, OSError) as error:
        return str(error)
    tell(f"{op.name} is built, after {time.monotonic() - began:.0f} s.")
    return ""


def _run(findings: Findings, test: SelfTest) -> None:
    name = test.options.op
    labels = tuple(candidate.instance.label for candidate in test.kernels.values())
    options = replace(test.options, instances=labels, bias=False, force=True, err_ratio=load_op(name).err_ratio)
    try:
        with redirect_stderr(io.StringIO()) as said:
            board, stopped, _ = sweep_headless(Sweep(tuple(test.kernels), options))
    except UserError as error:
        findings.add(name, error, "PROBLEM")
        return
    failure = said.getvalue().partition("ck-workbench: ")[2].strip()
    if board is None or (stopped and not failure):
        raise KeyboardInterrupt
    if failure:
        findings.add(name, failure, "PROBLEM")
        return
    for problem, candidate in test.kernels.items():
        result, what = board.results(problem).get(candidate), f"{problem}: instance {candidate}"
        if result is None or (fault := board.blocker(result)):
            findings.add(name, f"{what}: {fault if result else 'it was not run'}", "PROBLEM")
            continue
        findings.add(name, f"{what} builds, loads and is right in {result.verified}")
        _add_time(findings, board.op, test, result)
    findings.add_once("versions", "; ".join(f"{key} {value}" for key, value in board.setup.versions.items()))
    if board.setup.versions.get("timer") == "events":
        findings.add_once("timer", "torch's profiler sees no kernels, so events are used, which add a few µs", "note")


def _add_time(findings: Findings, op: Op, test: SelfTest, result: Result) -> None:
    assert result.status is Status.OK and result.us and test.options.target
    if result.source == "estimated":
        findings.add("", f"{result.us:.1f} µs is an estimate, since the emulator times nothing", "")
        return
    operations, moved = op.work(result.problem)
    rated = rating(test.options.target)
    words = [f"{result.us:.1f} ± {result.spread_us or 0:.1f} µs", f"{operations / result.us / 1e6:,.1f} TFLOP/s"]
    words.append(
        f"{moved / result.us / 1e3:,.0f} GB/s" + f" of a rated {rated.memory_tb_s * 1e3:,.0f}" * rated.published
    )
    ratio = 1.0
    if published := test.published.get(result.problem):
        ratio = result.us / published
        words.append(f"{ratio:.2f} times the {published:.1f} µs in AMD's table")
    else:
        words.append("AMD has published no time for it on this card")
    odd = bool(result.reason) or not 1 / _ALIKE <= ratio <= _ALIKE
    findings.add("", "; ".join(filter(None, (*words, result.reason))), "note" if odd else "")
