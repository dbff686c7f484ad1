"""Holding what `check --shapes` says against what AITER does."""

from collections import Counter

from engine.ops import load_op
from engine.ops.moe_2stage.instances import tile
from engine.tables.registry import shipped_tables
from engine.workflows.check import would_run

COMPARED = Counter()  # answers, by tree


def agrees(run, answer):
    """Names are compared where AITER passes one on. The bf16 GEMMs of FlyDSL, Opus and Triton are given numbers."""
    launch = run.launch
    if answer.fails or launch.error:
        return answer.fails and bool(launch.error)
    if answer.kernel.startswith("block_m"):  # MoE on CK Tile, whose C++ picks by that alone
        same_tile = not launch.instance or answer.kernel == f"block_m {tile(launch.instance)[0]}"
        return launch.backend == "cktile" and same_tile
    if answer.backend in ("ck", "cktile"):
        return (launch.backend, launch.name, launch.splits) == answer
    chosen_there = answer.backend != "asm" and not (answer.kernel and launch.name)
    return launch.backend == answer.backend and (chosen_there or launch.name == answer.kernel)


def assert_agreed(wrong):
    assert not wrong, f"{len(wrong)} answers differ:\n" + "\n".join(wrong[:: max(1, len(wrong) // 5)][:5])


def disagreements(aiter, op_name, tables, target, problems):
    """With these tables, or with the shipped ones if there are none. Also returns AITER's answers."""
    op = load_op(op_name)
    *beside, last = tables or shipped_tables(aiter.tree.configs, op.table.aiter)[:1]
    runs = would_run(op, last, aiter.tree, problems, target, beside)
    answers = aiter.answers(op_name, tables, target, problems)
    COMPARED[aiter.tree.label] += len(answers)
    wrong = [
        f"{run}\n    we: {run.launch._replace(instance=None)}\n    AITER: {answer}"
        for run, answer in zip(runs, answers, strict=True)
        if not agrees(run, answer)
    ]
    return wrong, answers
