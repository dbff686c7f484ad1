import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.core.errors import UserError
from engine.export.merge import merge_files
from engine.export.merge_options import MergeOptions
from engine.ops.a8w8.spec import OP
from engine.tables.rules import find_faults
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import HEADER
from tests.support.table_boards import MI300X, rows_of
from tests.support.table_files import command, later_tree, row, table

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


@pytest.mark.parametrize(("us", "replaced"), [(46, False), (44, True)])
def test_another_back_ends_row_gives_way_only_beyond_the_margin_for_machines(paths, us, replaced):
    a, b, out = paths
    table(a, "80,1,2,3,asm,7,50", header=BACKENDS)
    table(b, f"80,1,2,3,ck,1,{us}", header=BACKENDS)
    merged = merge_files([a, b], out, MergeOptions(op="a8w8-blockscale"))
    assert (lines(out), len(merged.passed_over)) == (lines(b if replaced else a), not replaced)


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


def test_a_spreadsheets_empty_rows_are_dropped(tmp_path):
    merge_files([table(tmp_path / "sheet.csv", row(1), "," * 12)], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [HEADER, row(1)]


def test_the_output_keeps_its_rows_and_every_backup(paths):
    a, b, out = paths
    first = table(out, row(1)).read_bytes()
    assert merge_files([table(a, row(2))], out, MergeOptions(preview=True)).added == 1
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
        merge_files([a, b], out, MergeOptions(MI300X))
    assert not out.exists()
    merge_files([a, b], out, MergeOptions(MI300X, "fp8"))
    converted = 'gfx942,304,1,1280,8192,torch.float8_e4m3fnuz,34,0,7.5,x,,,,"mine, all mine"'
    assert out.read_text() == f"{HEADER},note\n{converted}\n{row(2)},\n"


def test_each_of_aiters_headers_becomes_todays(samples, tmp_path):
    for path in (samples / "headers").iterdir():
        merge_files([path], tmp_path / path.name, MergeOptions(MI300X, "int8"))
        for old, new in zip(rows_of(path), rows_of(tmp_path / path.name), strict=True):
            assert ",".join(new) == HEADER
            assert old.items() <= new.items()
            assert new["gfx"] == ("gfx950" if new["cu_num"] == "256" else "gfx942")


def test_tables_of_different_ops_are_not_mixed(paths):
    a, b, out = paths
    with pytest.raises(UserError, match="of the kind a8w8_bpreshuffle"):
        merge_files([table(a, row(1)), table(b, row(2, name="a8w8_bpreshuffle_128x"))], out)


@pytest.fixture
def deployed(tree, tmp_path):
    """Lays rows over a tree that has the kit's kernels and ships the rows given."""

    def merge(mine, shipped, **options):
        later_tree(tree, tmp_path)
        table(tmp_path / "aiter/configs/a8w8_tuned_gemm.csv", *shipped)
        how = MergeOptions(aiter=tmp_path, over_shipped=True, **options)
        return merge_files([table(tmp_path / "a.csv", *mine)], tmp_path / "out.csv", how)

    return merge


def test_the_deployed_table_is_made_again_over_new_shipped_rows(paths, deployed):
    out = table(paths[2], row(1), row(3, 23, us=1), row(4))
    merged = deployed([row(1, us=8), row(2, us="")], [row(1, 30, us=9), row(2, 30), row(3, 30)])
    assert lines(out) == [row(1, us=8), row(2, 30), row(3, 30)]
    assert row(4) in lines(merged.backup)
    assert merged.summary == "3 rows: 0 added, 1 replaced, 1 passed over, 0 left out"


@pytest.mark.parametrize(
    ("mine", "force", "why"),
    [
        (row(16, us=89), False, "at 15.00 µs against 89.00"),
        (row(16, us=14), False, "must differ by over 10%"),
        (row(16, us=13), False, ""),
        (row(16, us=89), True, ""),
        (row(16, 30, us=89), False, ""),  # the same kernel, on a slower machine
        (row(12, us=20), False, "by padding, on record at 15.00 µs against 20.00"),
        (row(12, us=14), False, "too close to tell"),
        (row(12, us=13), False, ""),
        (row(12, us=""), True, "an estimate never displaces a measured row"),
        (row(16, us=20, dtype="fp8"), False, "on record at 15.00"),
    ],
)
def test_a_row_goes_over_the_shipped_ones_only_if_it_is_faster(paths, deployed, mine, force, why):
    merged = deployed([mine], [row(16, 30, us=15)], force=force)
    assert (mine in lines(paths[2]), [why in each for each in merged.passed_over]) == (not why, [True] * bool(why))


def test_a_faster_row_displaces_the_shipped_row_of_the_other_dtype(paths, deployed):
    merged = deployed([row(16, us=5, dtype="fp8")], [row(16, 30, us=15)])
    assert (lines(paths[2]), len(merged.replaced)) == ([row(16, us=5, dtype="fp8")], 1)


def test_a_row_that_aiter_could_not_build_is_left_out(paths, deployed):
    merged = deployed([row(1, 999), row(2, error=0.2), row(3)], [row(64, 30)])
    assert lines(paths[2]) == [row(3), row(64, 30)]
    assert [each.split(": ")[1] for each in merged.left_out] == ["stale-id", "err-ratio"]


def test_a_table_of_kernels_that_two_ops_share_is_not_taken_for_either(paths, capsys):
    a, _, out = paths
    table(a, "gfx950,256,64,8,9,cktile,1,11,a8w8_blockscale_cktile_16x128x256", header=f"gfx,{BACKENDS},kernelName")
    status, _, err = command(capsys, "merge", a, "-o", out)
    assert (status, "pass --op" in err, out.exists()) == (2, True, False)
    assert command(capsys, "merge", a, "-o", out, "--op", "a8w8-blockscale-bpreshuffle")[0] == 0


def test_an_arch_that_had_to_be_assumed_is_told(paths):
    a, _, out = paths
    table(a, row(1, cu_num=256).removeprefix("gfx942,"), header=HEADER.removeprefix("gfx,"))
    assert "256 CUs was taken as gfx950" in merge_files([a], out, MergeOptions(dtype="int8")).notes[0]


def test_spaces_in_a_header_are_trimmed(paths):
    a, _, out = paths
    merge_files([table(a, row(1), header=HEADER.replace(",", ", "))], out)
    assert out.read_text() == f"{HEADER}\n{row(1)}\n"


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
        return {finding.rule for finding in find_faults(TunedTable(path), [OP.reader(OP.table.latest, MI300X, ())])}

    given_rows = [line for rows in contents for line in rows]
    places = [place.split(":")[0].split(", line ") for place in (*merged.left_out, *merged.passed_over)]
    left_out = {key(lines(folder / name)[int(number) - 2]) for name, number in places}
    assert set(lines(out)) <= set(given_rows)
    assert set(map(key, lines(out))) | left_out == set(map(key, given_rows))
    assert not rules(out) & {"duplicate-key", "failed-row"}
    assert "dtype-collision" not in rules(out) or any("dtype-collision" in rules(path) for path in inputs)
    assert not merge_files(inputs, out).changed
