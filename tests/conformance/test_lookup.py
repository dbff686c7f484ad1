"""`check --shapes` gives the answers that AITER's own code gives."""

import random
from dataclasses import replace

import pytest

from engine.ops import load_op
from engine.tables.reader import open_table
from engine.tables.registry import shipped_tables
from tests.conformance import made_up
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.harness import OPS
from tests.conformance.made_up import MI300X, MI308X, MI355X

slow = pytest.mark.slow


def cases(*targets, quick=()):
    return [
        pytest.param(op, target, id=f"{op}-{target.gfx}-{target.cu_num}", marks=() if target in quick else slow)
        for op in OPS
        for target in targets
        if load_op(op).runs_on(target)
    ]


@pytest.mark.parametrize(("name", "target"), cases(MI300X, MI308X, MI355X))
def test_shipped_tables_and_default_kernels(aiter, name, target):
    op, chance = load_op(name), random.Random(f"{name} {target}")
    reader = op.reader_of(aiter.tree, target)
    paths = shipped_tables(aiter.tree.configs, op.table.aiter)
    tuned = [
        row.problem for path in paths for row in reader.rows(open_table(op.table, path)) if row.cu_num == target.cu_num
    ]
    tuned = [each for each in tuned if not op.dtype_error(each.dtype, target)]
    untuned = [made_up.layer(chance, op, target) for _ in range(300)]
    untuned = [each.resized(**{op.table.axis: chance.choice(made_up.ROW_MS)}) for each in untuned]
    problems = [*made_up.around(chance, op, untuned, 600), *(made_up.around(chance, op, tuned, 1200) if tuned else ())]
    wrong, answers = disagreements(aiter, name, [], target, problems)
    assert_agreed(wrong)
    assert sum(each.fails for each in answers) < len(answers) / 3


@pytest.mark.parametrize("files", [1, pytest.param(2, marks=slow)])
@pytest.mark.parametrize(("name", "target"), cases(MI300X, MI355X, quick=[MI355X]))
def test_random_tables(aiter, name, target, files, tmp_path):
    op, chance = load_op(name), random.Random(f"{name} {target} {files}")
    kinds = made_up.dtypes(op, target, most=5 if files == 1 and target == MI355X else None)
    layers = [made_up.layer(chance, op, target, kinds) for _ in range(20 if made_up.is_moe(op) else 5)]
    if made_up.is_moe(op):
        layers += [replace(each, dtype="fp8-gelu") for each in layers if each.dtype == "fp8"]
    readers = [op.reader_of(aiter.tree, card) for card in (target, replace(target, cu_num=128))]
    rows = [pair for reader in readers for pair in made_up.table_rows(chance, op, reader, layers, 6)]
    chance.shuffle(rows)
    header = readers[0].dialect.header
    header = (*header, "_tag") if made_up.is_moe(op) and "_tag" not in header else header
    tables = [
        made_up.write(tmp_path / f"{at}.csv", header, [cells for cells, _ in rows[at::files]]) for at in range(files)
    ]
    problems = made_up.around(chance, op, [problem for _, problem in rows], 800)
    if not made_up.is_moe(op):
        problems = [replace(each, dtype=chance.choice(kinds)) for each in problems]
    wrong, answers = disagreements(aiter, name, tables, target, problems)
    assert_agreed(wrong)
    assert len({each.kernel for each in answers if not each.fails}) > 3
