import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_boards import MI300X, rows_of
from table_files import command, row, table

from engine.aiter import AiterTree
from engine.errors import UserError
from engine.tables.any_table import AnyTable
from engine.tables.check import find_faults
from engine.tables.merge import merge_files
from engine.tables.tuned_csv import HEADER

BACKENDS = "cu_num,M,N,K,libtype,kernelId,us"


@pytest.fixture
def paths(tmp_path):
    return [tmp_path / name for name in ("a.csv", "b.csv", "out.csv")]


def lines(path):
    return path.read_text().splitlines()[1:]


@pytest.mark.parametrize(
    ("first", "second", "replaced"),
    [
        (row(1, us=50), row(1, 30, us=49), False),
        (row(1, us=50), row(1, 30, us=48), True),
        (row(1, us=50), row(1, 30, us=""), False),
        (row(1, us=""), row(1, 30, us=99), True),
        (row(1, us=50), row(1, 30, us=-1), False),
        (row(1, us=50), row(1, 30, us=1, error=0.2), False),
        (row(1, us=1, error=0.2), row(1, 30, us=50), True),
    ],
)
def test_which_row_stays(paths, first, second, replaced):
    a, b, out = paths
    merged = merge_files([table(a, first), table(b, second)], out)
    assert (lines(out), len(merged.replaced)) == ([second if replaced else first], replaced)


def test_another_back_ends_row_is_not_replaced_on_an_old_figure(paths):
    a, b, out = paths
    table(a, "80,1,2,3,asm,7,50", header=BACKENDS)
    assert merge_files([a, table(b, "80,1,2,3,ck,1,9", header=BACKENDS)], out).passed_over
    assert lines(out) == lines(a)


def test_no_collision_is_created(paths, capsys):
    a, b, out = paths
    table(a, row(1), row(2), row(2, dtype="fp8"))
    table(b, row(1, 30, dtype="fp8"), row(2, 30, us=9), row(2, 30, us=9, dtype="fp8"))
    status, _, err = command(capsys, "merge", a, b, "-o", out)
    assert (status, lines(out)) == (1, [row(1), *lines(b)[1:]])
    assert f"left out: {b}, line 2" in err


def test_curing_a_repeated_key_creates_no_collision(paths):
    a, _, out = paths
    merge_files([table(a, row(1, 30, us=9), row(1, 23, us=9, dtype="fp8"), row(1), row(1, dtype="fp8"))], out)
    assert lines(out) == lines(a)[2:]


def test_spaces_that_would_hide_a_row_from_aiter_are_trimmed(paths):
    a, _, out = paths
    merge_files([table(a, row(1).replace(",", ", "))], out)
    assert lines(out) == [row(1)]


def test_the_output_keeps_its_rows_and_every_backup(paths):
    a, b, out = paths
    first = table(out, row(1)).read_bytes()
    assert merge_files([table(a, row(2))], out, preview=True).added == 1
    assert merge_files([a], out).backup.read_bytes() == first
    assert merge_files([table(b, row(3))], out).backup.name == "out.csv.2.bak"
    assert (lines(out), out.with_name("out.csv.bak").read_bytes()) == ([row(1), row(2), row(3)], first)


def test_old_headers_are_converted_and_nothing_is_guessed(paths):
    a, b, out = paths
    table(a, '1,1280,8192,34,7.5,x,"mine, all mine"', header="M,N,K,kernelId,us,kernelName,note")
    table(b, row(2))
    with pytest.raises(UserError, match=r"a\.csv, line 2: .* pass --gpu"):
        merge_files([a, b], out)
    with pytest.raises(UserError, match="pass --dtype"):
        merge_files([a, b], out, MI300X)
    assert not out.exists()
    merge_files([a, b], out, MI300X, "fp8")
    converted = 'gfx942,304,1,1280,8192,torch.float8_e4m3fnuz,34,0,7.5,x,,,,"mine, all mine"'
    assert out.read_text() == f"{HEADER},note\n{converted}\n{row(2)},\n"


def test_each_of_aiters_headers_becomes_todays(samples, tmp_path):
    for path in (samples / "headers").iterdir():
        merge_files([path], tmp_path / path.name, MI300X, "int8")
        for old, new in zip(rows_of(path), rows_of(tmp_path / path.name), strict=True):
            assert ",".join(new) == HEADER
            assert old.items() <= new.items()
            assert new["gfx"] == ("gfx950" if new["cu_num"] == "256" else "gfx942")


def test_tables_of_different_ops_are_not_mixed(paths):
    a, b, out = paths
    with pytest.raises(UserError, match="of the kind a8w8_bpreshuffle"):
        merge_files([table(a, row(1)), table(b, row(2, name="a8w8_bpreshuffle_128x"))], out)


def test_the_deployed_table_is_made_again_over_new_shipped_rows(paths, tmp_path):
    mine, _, out = paths
    shipped = table(tmp_path / "aiter/configs/a8w8_tuned_gemm.csv", row(1, 30, us=9), row(2, 30), row(3, 30))
    table(out, row(1), row(3, 23, us=1), row(4))
    merged = merge_files([table(mine, row(1), row(2, us=""))], out, over=AiterTree(tmp_path, "option"))
    assert lines(out) == [row(1), *lines(shipped)[1:]]
    assert row(4) in lines(merged.backup)


choices = ([1, 2], [30, 34], [10, 10.1, 50, "", -1], ["int8", "fp8"], [0], [0, 0, 0.2], ["gfx942"], [304, 304, 80])
tables = st.lists(st.lists(st.builds(row, *map(st.sampled_from, choices)), max_size=5), min_size=1, max_size=3)


@settings(max_examples=200)
@given(tables)
def test_any_merge(tmp_path_factory, contents):
    folder = tmp_path_factory.mktemp("merge")
    inputs, out = [table(folder / f"{index}.csv", *rows) for index, rows in enumerate(contents)], folder / "out.csv"
    merged = merge_files(inputs, out)

    def key(line):
        return tuple(line.split(",")[:6])

    def rules(path):
        return {finding.rule for finding in find_faults(AnyTable(path), {})}

    given_rows = [line for rows in contents for line in rows]
    places = [place.split(":")[0].split(", line ") for place in merged.left_out]
    left_out = {key(lines(folder / name)[int(number) - 2]) for name, number in places}
    assert set(lines(out)) <= set(given_rows)
    assert set(map(key, lines(out))) | left_out == set(map(key, given_rows))
    assert not rules(out) & {"duplicate-key", "failed-row"}
    assert "dtype-collision" not in rules(out) or any("dtype-collision" in rules(path) for path in inputs)
    assert not merge_files(inputs, out).changed
