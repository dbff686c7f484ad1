import csv
import io
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.export.merge import merge_files
from engine.ops.a8w8.spec import OP
from engine.tables.a8w8 import kernel_m, split_k_ms
from engine.tables.registry import A8W8
from engine.tables.rules import find_faults
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import HEADER, TunedCsv
from engine.workflows.check import check_file, would_run
from tests.support.table_boards import MI300X, gemm
from tests.support.table_files import command, later_tree, row, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


@pytest.fixture
def later(tree, tmp_path):
    return later_tree(tree, tmp_path / "later")


def found(*arguments, **options):
    return [(each.line, each.rule) for each in check_file(*arguments, **options).findings]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row(1), row(1, dtype="fp8"), row(1, cu_num=80), row(16, split_k=1)], []),
        ([row(1), row("01", 30)], [(3, "duplicate-key")]),
        ([row(1), row(1)], [(3, "duplicate-key")]),
        ([row(1), row(1, 30, dtype="fp8")], [(3, "dtype-collision")]),
        ([row(1, 63), row(1, 82, dtype="fp8")], []),  # two ids of one kernel
        ([row(48, split_k=2), row(64, 30)], [(2, "splitk-mismatch")]),
        ([row(48), row(64, 30, split_k=1)], [(2, "splitk-mismatch")]),
        ([row(16, split_k=2)], [(2, "splitk-mismatch")]),  # M = 1 is padded by Python only
        ([row(1, name="a8w8_rowwise_gone"), row(2, 999)], [(2, "stale-id"), (3, "stale-id")]),
        ([row(1, error=0.05), row(2, error=0.051)], [(3, "err-ratio")]),
        ([row(2, us=-1), row(3, us="inf"), row(4, us="Null")], [(n, "failed-row") for n in (2, 3, 4)]),
        ([row(1, -1)], [(2, "failed-row"), (2, "stale-id")]),  # on which the build fails
        ([row(1, split_k=2_000_000_000), row(2**63)], [(2, "bad-row"), (3, "bad-row")]),
        ([row(2**31), row(1, split_k=14), row(2, split_k="1.0"), "," * 12], [(n, "bad-row") for n in (2, 3, 4, 5)]),
        ([row(1, n=1282)], [(2, "refused-shape")]),
        ([row(1, cu_num=256), row(1, gfx="gfx999")], [(2, "unknown-target"), (3, "unknown-target")]),
        ([row(1, us="")], [(2, "estimated")]),
        (
            [row("x"), row(2) + ",9", row(3).replace("torch.", ""), row(4).replace(",t", ", t")],
            [(n, "bad-row") for n in (2, 3, 4, 5)],
        ),
    ],
)
def test_each_rule(later, path, rows, expected):
    assert found(table(path, *rows), later) == expected


def test_another_gpus_rows_are_reported_once(tree, path):
    table(path, row(1), row(1, cu_num=80), row(2, cu_num=80))
    assert found(path, tree, MI300X) == [(3, "unknown-target")]


def test_keys_are_held_against_the_tables_that_aiter_merges_in(later, tmp_path, path, monkeypatch):
    tree = later
    base = table(tmp_path / "configs/a8w8_tuned_gemm.csv", row(1), row(2))
    model = table(tmp_path / "configs/model_configs/a8w8_tuned_gemm_x.csv", row(2), row(1, 30, dtype="fp8"))
    assert found(model, tree) == [(2, "duplicate-key"), (3, "dtype-collision")]
    assert found(base, tree) == [(2, "dtype-collision"), (3, "duplicate-key")]
    assert (
        would_run(OP, base, tree, [gemm(1)], MI300X)[0].candidate.instance.kernel_id == 30
    )  # the model's file is read last
    assert found(table(path, row(1)), tree) == []
    assert found(path, tree, beside=[base]) == [(2, "duplicate-key")]
    monkeypatch.setenv(A8W8.variable, f"{base}:{path}")
    assert found(path, tree) == [(2, "duplicate-key")]


def test_moe_errors_are_in_per_cent_and_a_tag_is_part_of_the_key(tree, path):
    header = "cu_num,token,model_dim,inter_dim,err1,us,_tag"
    table(path, "80,1,2,3,9.0%,5,", "80,1,2,3,0.0%,5,fallback", "80,2,2,3,12.5%,5,", header=header)
    assert [each for each in found(path, tree) if each[1] != "bad-header"] == [(3, "duplicate-key"), (4, "err-ratio")]
    assert [each.rule for each in find_faults(TunedTable(path))] == ["err-ratio"]  # the kit's AITER knows no tags


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from([1, 2, 4, 15, 16, 32, 33, 47, 48, 64, 80, 128]), st.integers(0, 1), min_size=1))
def test_mismatches_are_those_that_trying_every_m_finds(tmp_path_factory, splits):
    path = table(tmp_path_factory.getbasetemp() / "splits.csv", *(row(m, split_k=s) for m, s in splits.items()))
    expected = set()
    for m in range(1, 130):
        lender = next((tried for tried in split_k_ms(m, 1280) if tried in splits), None)
        if lender and splits[lender] != splits.get(m, splits.get(kernel_m(m), 0)):
            expected.add(list(splits).index(lender) + 2)
    assert {each.line for each in find_faults(TunedTable(path), [OP.reader(OP.table.latest, MI300X, ())])} == expected


def test_what_would_run(later, path):
    tree = later
    table(path, row(48, split_k=2), row(64, 30), row(64, 23, dtype="fp8"))
    runs = would_run(OP, path, tree, [gemm(48), gemm(40), gemm(65), gemm(1, n=4096)], MI300X)
    assert [(run.candidate.instance.kernel_id, run.split_k, run.how, run.line) for run in runs] == [
        (34, 2, "exact", 2),
        (23, 2, "padded", 4),
        (13, 0, "default", None),
        (None, 0, "default", None),
    ]
    assert "splitK comes from line 2" in runs[1].why


def test_the_command_repairs_ids_by_name(tree, path, capsys):
    name = OP.instances(tree, MI300X)[30].name
    before = table(path, row(1, 34, name=name), row(2, 30, "1.50", name=name)).read_bytes()
    status, out, _ = command(capsys, "check", path, "--csv")
    assert (status, [cells[:2] for cells in csv.reader(io.StringIO(out))]) == (1, [["line", "rule"], ["2", "stale-id"]])
    assert path.read_bytes() == before
    assert command(capsys, "check", path, "--repair")[:2] == (0, "")
    assert path.read_bytes() == before.replace(b",34,", b",30,")
    assert path.with_name("tuned.csv.bak").read_bytes() == before


@pytest.mark.parametrize("text", [None, "", "M,N,K\n1,2,3\n", HEADER.replace(",", ";"), f'{HEADER}\n"', "\0\1\2"])
def test_what_is_no_table_is_refused_in_a_line(tree, path, capsys, text):
    if text is not None:
        path.write_text(text)
    for words in (("check", path), ("compare", path, path), ("merge", path, "-o", path.with_name("out.csv"))):
        status, out, err = command(capsys, *words)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert "tuned.csv" in err


def test_the_faults_of_amds_own_table(tree, samples):
    reader = OP.reader(OP.table.latest, MI300X, OP.instances(tree, MI300X))
    rules = Counter(each.rule for each in find_faults(TunedTable(samples / "a8w8_tuned_gemm.csv"), [reader]))
    assert rules == {"dtype-collision": 24, "err-ratio": 8, "splitk-mismatch": 3}


def test_every_shipped_table_is_read_and_written_back_byte_for_byte(tree, tmp_path):
    shipped = sorted(tree.configs.rglob("*.csv"))
    assert len(shipped) == 29
    for path in shipped:
        assert TunedCsv(path).edited({}, ()) == path.read_bytes()
        if "untuned" not in path.name:
            checked = check_file(path, tree)
            assert checked.kind in path.name
            assert not {"bad-row", "unknown-target"} & {each.rule for each in checked.findings}
            merge_files([path], tmp_path / path.name)
            assert (tmp_path / path.name).read_bytes() == path.read_bytes()
