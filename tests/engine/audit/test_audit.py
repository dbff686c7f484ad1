import csv
from dataclasses import replace

import pytest

from engine.audit import audit
from engine.core.model import Problem, Target
from engine.core.workload import Entry, Workload
from engine.ops import NAMES, load_op
from engine.shapes.workload import parse_workload, read_workload
from engine.tables.registry import shipped_tables
from engine.tables.tuned_csv import HEADER
from engine.workflows.audit import audit_workload
from engine.workflows.check import would_run
from tests.support.table_boards import MI300X

MI355X = Target("gfx950", 256, "MI355X")
VARIABLE = "AITER_CONFIG_GEMM_A8W8"


def entry(m, n=1280, op="a8w8", dtype="int8", **more):
    return Entry(op, (Problem.of(dtype, M=m, N=n, K=8192),), **more)


@pytest.fixture
def table(tree, tmp_path, monkeypatch):
    """Writes rows of (M, N, kernel's id, µs) as a table, and names it in AITER's variable."""
    names = {each.kernel_id: each.name for each in load_op("a8w8").instances(tree, MI300X)}

    def write(*rows, name="t.csv"):
        lines = [f"gfx942,304,{m},{n},8192,torch.int8,{k},0,{us},{names.get(k, 'x')},1,1,0" for m, n, k, us in rows]
        (tmp_path / name).write_text("\n".join([HEADER, *lines, ""]))
        monkeypatch.setenv(VARIABLE, str(tmp_path / name))
        return tmp_path / name

    write.names = names
    return write


def test_states_times_and_shares_under_a_table_that_the_variable_names(tree, table):
    table((32, 1280, 34, 10.0), (64, 1280, 34, ""))
    entries = (entry(32, calls=3), entry(20), entry(64), entry(512), entry(1, traced_us=70.0, calls=2))
    found = audit(Workload((*entries, Entry("aten::mm", (), unsupported="why")), target=MI300X), tree, MI300X)
    assert [(each.state, each.source) for each in found] == [
        *(("tuned", "table"), ("padded", "estimate"), ("tuned", "estimate")),
        *(("untuned", "estimate"), ("untuned", "trace"), ("unsupported", "")),
    ]
    assert [each.kernel for each in found[:4]] == [table.names[at] for at in (34, 34, 34, 13)]
    assert found[0].us == 10 and "M = 32" in found[1].reason and "by estimate" in found[2].reason
    assert found[4].share / found[0].share == pytest.approx(140 / 30) and found[5].share is None
    assert sum(each.share or 0 for each in found) == pytest.approx(1)


def test_a_traced_time_is_only_for_its_own_card(tree):
    workload = Workload((entry(1, 48, traced_us=70.0, calls=1),), target=MI300X)
    assert [audit(workload, tree, card)[0].source for card in (MI300X, MI355X)] == ["trace", "estimate"]


def test_a_fault_in_another_layers_row_breaks_the_op(today, table):
    sound = [(32, 1280, 34, 10.0), (32, 64, 34, 5.0), (32, 96, 34, 5.0)]
    for rows, why in (([], ""), ([(32, 64, 78, 6.0)], "the same key"), ([(32, 128, 999, 6.0)], "does not build")):
        table(*sound, *rows)
        (found,) = audit(Workload((entry(32),)), today, MI300X)
        assert found.state == ("broken" if why else "tuned") and why in found.reason


def test_the_merge_of_the_kits_aiter_drops_another_gpus_slower_row(tree, table, monkeypatch):
    ours, theirs = table((32, 1280, 34, 10.0)), table((32, 1280, 78, 5.0), name="b.csv")
    theirs.write_text(theirs.read_text().replace("gfx942,304", "gfx950,256"))
    monkeypatch.setenv(VARIABLE, f"{ours}:{ours.parent / 'absent.csv'}:{theirs}")
    (found,) = audit(Workload((entry(32),)), tree, MI300X)
    assert found.state == "broken" and "drops the row on line 2 of t.csv" in found.reason


def test_a_table_that_aiter_cannot_use_breaks_only_its_op(tree, table):
    path, workload = table((32, 1280, 34, 10.0)), Workload((entry(32), entry(1, op="bf16", dtype="bf16")))
    damages = {"a space beside it": path.read_text().replace(",torch", ", torch"), "no column": "M,N,K\n1,2,3\n"}
    for why, text in {**damages, "no such file": None}.items():
        path.write_text(text) if text else path.unlink()
        first, second = audit(workload, tree, MI300X)
        assert (first.state, second.state) == ("broken", "untuned") and why in first.reason


def test_what_no_sweep_could_tune_is_not_called_untuned(tree):
    entries = (entry(1, op="a4w4-blockscale", dtype="fp4"), entry(1, op="bf16", dtype="bf16-scaled"))
    found = audit(Workload(entries), tree, MI300X)
    assert [each.state for each in found] == ["unsupported"] * 2
    assert "gfx950" in found[0].reason and "no scales" in found[1].reason


def test_a_moe_layer_has_the_time_of_its_row(tree):
    path = tree.configs / "tuned_fmoe.csv"
    rows = [row for row in csv.DictReader(path.open()) if "ck2stages" in row["kernelName1"] and row["cu_num"] == "80"]
    workload = parse_workload(",".join(rows[0]) + "\n" + ",".join(rows[0].values()))
    (found,) = audit_workload(workload, tree).audited
    assert (found.state, found.source, found.kernel.count(" + ")) == ("tuned", "table", 1)
    assert found.us == pytest.approx(float(rows[0]["us1"]) + float(rows[0]["us2"]))


def test_a_logged_miss_that_has_a_row_is_told(tree):
    for missed in (False, True):
        found = audit_workload(Workload((entry(32, missed=missed),)), tree, MI355X)
        assert not found.needs_tuning and any("another AITER" in note for note in found.notes) == missed


@pytest.mark.parametrize("name", NAMES)
def test_every_op_can_be_audited(tree, name):
    op = load_op(name)
    workload = read_workload([op.example_shapes], name)
    found = audit(replace(workload, entries=workload.entries[:3]), tree, op.default_target)
    assert found and all(each.entry.op == name and each.us > 0 and each.state != "unsupported" for each in found)


@pytest.mark.parametrize("which", ["tree", "today"])
@pytest.mark.parametrize("name", ["a8w8-bpreshuffle", "a8w8-blockscale"])
def test_cutting_the_tables_down_changes_no_answer(request, which, name):
    aiter, op = request.getfixturevalue(which), load_op(name)
    paths = shipped_tables(aiter.configs, op.table.aiter)
    listed = [each.problems[0] for each in read_workload(paths[:2], name, target=MI355X).entries]
    problems = [each.resized(M=max(1, each.shape[0] - at % 2)) for at, each in enumerate(listed[:: len(listed) // 15])]
    found = audit(Workload(tuple(Entry(name, (each,)) for each in problems)), aiter, MI355X)
    runs = would_run(op, paths[0], aiter, problems, MI355X)
    assert [each.kernel for each in found] == [run.launch.name or run.launch.backend for run in runs]
    assert len({each.kernel for each in found}) > 2
