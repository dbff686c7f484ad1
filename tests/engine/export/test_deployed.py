"""The table that AITER's own op is given, and whether it agrees with what the sweep has planned for."""

import pytest

from engine.core.model import Estimate, Plan, Target
from engine.export.contest import Contest
from engine.export.deployed import deployed_table, users_tables
from engine.ops import load_op
from engine.tables.lookup import Lookup
from engine.tables.public_op import is_foreign, runs_at, stands_for
from engine.tables.shipped import Shipped
from engine.tables.tuned_csv import TunedCsv

MI355X = Target("gfx950", 256)


def lookup_of(reader, content, path):
    return Lookup(reader, [row for row in reader.rows(TunedCsv(path, content=content)) if row.serves(MI355X)])


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_the_users_row_replaces_the_shipped_one_and_the_rest_stay(tree, tmp_path, saved):
    reader, path = load_op("a4w4-blockscale").reader_of(tree, MI355X), tmp_path / "tuned.csv"
    header, first, *rest = (tree.configs / reader.form.file_name).read_text().splitlines()
    path.write_bytes(saved(f"{header}\n{first.replace('64x128', '32x128')}\n").encode())
    rows = TunedCsv(path, content=deployed_table(reader, tree, users_tables([path, tmp_path / "absent.csv"]))).rows
    assert sorted(",".join(row.cells) for row in rows) == sorted([first.replace("64x128", "32x128"), *rest])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a4w4-blockscale", "a8w8-blockscale-bpreshuffle", "bf16", "moe-2stage"])
def test_each_shipped_row_of_another_back_end_is_planned_for_as_aiter_will_read_it(today, tmp_path, name):
    op = load_op(name)
    shipped = Shipped(reader := op.reader_of(today, MI355X), today)
    deployed = lookup_of(reader, deployed_table(reader, today, ()), tmp_path)
    foreign = [row.problem for row in shipped.rows if is_foreign(runs_at(shipped.lookup, row.problem))]
    assert len(foreign) > 100
    for problem in foreign[:: len(foreign) // 100]:
        parts = op.table.parts(problem)
        plans = [Plan(each, (Estimate(None, 1),), shipped=shipped.around(each)) for each in parts]
        for plan in Contest(Lookup(reader), parts).with_public_op(plans, op.public_function, True):
            assert plan.baseline and plan.problem in [each.size for each in plan.displaced], plan.problem
            assert all(stands_for(each.candidate, each.size, runs_at(deployed, each.size)) for each in plan.displaced)
