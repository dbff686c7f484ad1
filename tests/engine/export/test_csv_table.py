import threading
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.core import files
from engine.core.errors import UserError
from engine.core.events import Edited
from engine.core.model import Candidate, Incumbent, Status
from engine.core.targets import torch_dtype_name
from engine.export import writers
from engine.export.existing import ExistingTable
from engine.ops import load_op
from engine.ops.a8w8.instances import read_instances
from engine.tables.tuned_csv import HEADER
from tests.support.table_boards import MI300X, board_of, export, gemm, rows_of
from tests.support.table_files import built_in

OP = load_op("a8w8")
WHEEL = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
INT8, FP8 = gemm(32), gemm(32, "fp8")
DECODE = gemm(16, n=4096)  # AITER's default for it is the kernel with no id


@pytest.fixture(scope="module")
def instances(tree):
    return read_instances(tree)


@pytest.fixture(scope="module")
def board(instances):
    return lambda timings, **options: board_of(timings, instances, **options)


@pytest.fixture(scope="module")
def line(instances):
    def make(problem, kernel_id, us=50.0, cu_num=304, split_k=0, err_ratio=0.0):
        key = ",".join(map(str, ("gfx942", cu_num, *problem.shape, torch_dtype_name(problem.dtype, MI300X))))
        return f"{key},{kernel_id},{split_k},{us},{instances[kernel_id].name},1,1,{err_ratio}\n"

    return make


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


def fill(path, *lines):
    path.write_text("".join((HEADER, "\n", *lines)))
    return path.read_bytes()


def incumbents(path, instances, problems):
    return ExistingTable(OP.reader(OP.table.latest, MI300X, instances), path, 0.05).incumbents(problems)


def kernels(path):
    return [int(row["kernelId"]) for row in rows_of(path)]


@pytest.mark.parametrize("before", [None, "", "\n"])
def test_a_new_table(board, instances, path, before):
    if before is not None:
        path.write_text(before)
    done = export(board({INT8: {34: 19.98414, 30: 25.0, 23: Status.WRONG}}), path)
    row = f"gfx942,304,32,1280,8192,torch.int8,34,0,19.9841,{instances[34].name},33.58,541.92,0.0"
    assert path.read_bytes() == f"{HEADER}\n{row}\n".encode()
    assert (done.files, done.written, done.kept, done.missing) == ((path,), (INT8,), (), ())
    assert f"merge {path} --op a8w8 --over-shipped" in done.notes[-4] and "--aiter DIR" in done.notes[-3]
    assert f"export AITER_CONFIG_GEMM_A8W8={path.with_name('tuned-deployed.csv')}" in done.notes[-2]
    assert "AITER_REBUILD=1" in done.notes[-1]
    assert list(path.parent.iterdir()) == [path]


def test_nothing_unverified_wrong_or_left_out_is_written(board, instances, path):
    swept = board({gemm(1): {34: Status.WRONG}, gemm(2): {34: 1.0}, gemm(3): {34: 1.0}, INT8: {34: 1.0}}, checked=False)
    swept.apply(Edited(gemm(2), None, left_out=True))
    swept.apply(Edited(gemm(3), Candidate(instances[30]), left_out=False))
    done = writers.export(swept, [*swept.plans, gemm(4)], path, True)
    assert list(dict(done.missing)) == [gemm(1), gemm(3), INT8, gemm(4)]
    assert "not verified yet at 31×1280×8192" in dict(done.missing)[INT8]
    assert not path.exists()
    assert done.files == done.notes == ()


def test_other_rows_keep_their_bytes(board, instances, path):
    head = b"\xef\xbb\xbfnote,gfx,cu_num,M,N,K,q_dtype_w,libtype,kernelId,splitK,us,kernelName\r\n"
    first = b'"caf\xe9,\nau lait",gfx942, 80,32,1280,8192,torch.int8,ck,1,0,1.50,a8w8_rowwise_x\n\r\n'
    last = b",gfx942,304,64,1280,8192,torch.int8,asm,7,0,8,_ZN5aiter"
    path.write_bytes(head + first + b"mine,gfx942,304,32.0,1280,8192,torch.int8,ck,30,0,50,old\r\n" + last)
    done = export(board({INT8: {34: 9.0}, gemm(64): {34: 9.0}, gemm(1): {34: 9.0}}), path)
    ours = f",gfx942,304,%d,1280,8192,torch.int8,ck,34,0,9.0,{instances[34].name}\r\n".encode()
    assert path.read_bytes() == head + first + b"mine" + ours % 32 + last + b"\r\n" + ours % 1
    assert "kernel 7 from line 6, on record at 8.00 µs against 9.00" in dict(done.kept)[gemm(64)]
    assert done.changes[0].before == "kernel 30, 50.00 µs"


def test_repeated_keys_are_cured_where_we_have_a_row_and_reported_elsewhere(board, line, path):
    fill(path, line(INT8, 34), line(gemm(1), 1), line(INT8, 23), line(gemm(1), 2))
    done = export(board({INT8: {34: 9.0}}), path)
    assert kernels(path) == [1, 34, 2]
    assert [(each.line, each.rule, each.message[:6]) for each in done.findings] == [(4, "duplicate-key", "line 2")]
    assert "The check finds duplicate-key: line 4." in done.notes


def test_estimates_are_marked_and_never_replace_a_measurement(board, line, path):
    before = fill(path, line(INT8, 30))
    estimated = board({INT8: {34: 1.0}, gemm(1): {34: 1.0}}, device="emulator")
    assert "--allow-estimates" in dict(export(estimated, path).missing)[gemm(1)]
    done = export(estimated, path, allow_estimates=True)
    assert (done.written, list(dict(done.kept))) == ((gemm(1),), [INT8])
    assert path.read_bytes().startswith(before)
    assert [rows_of(path)[1][column] for column in ("kernelId", "us", "tflops", "bw")] == ["34", "", "", ""]
    export(board({gemm(1): {34: 70.0}}), path)
    assert rows_of(path)[1]["us"] == "70.0"


@pytest.mark.parametrize(
    ("timings", "err_ratio", "kernel"),
    [
        ({30: 9.0}, 0, 30),  # only timed again
        ({30: 10.05, 34: 10.0}, 0, 30),  # a tie
        ({30: 11.0, 34: 10.0}, 0, 34),
        ({34: 60.0}, 0, 30),  # not tried, and on record as faster
        ({34: 40.0}, 0, 34),
        ({34: 60.0}, 0.1, 34),
        ({34: 60.0, 30: Status.WRONG}, 0, 34),
    ],
)
def test_a_measured_row_is_replaced_only_for_a_reason(board, line, path, timings, err_ratio, kernel):
    before = fill(path, line(INT8, 30, us=50.0, err_ratio=err_ratio))
    export(board({INT8: timings}), path)
    assert kernels(path) == [kernel]
    assert (path.read_bytes() == before) == (kernel == 30)


def test_a_choice_by_hand_replaces_a_faster_row(board, instances, line, path):
    fill(path, line(INT8, 30))
    swept = board({INT8: {30: 1.0, 34: 90.0}})
    swept.apply(Edited(INT8, Candidate(instances[34]), left_out=False))
    export(swept, path)
    assert kernels(path) == [34]


def test_both_dtypes_share_a_kernel(board, path, tmp_path):
    timings = {FP8: {34: 30.0, 30: 11.0, 23: 10.0}, INT8: {34: 10.0, 30: 12.0, 23: 30.0}}
    assert "both dtypes share one at: 32×1280×8192" in export(board(timings), path).notes[0]
    assert kernels(path) == [30, 30]
    done = export(board(timings, dialect=WHEEL), tmp_path / "wheel.csv")
    assert [(row["kernelId"], row["us"]) for row in rows_of(tmp_path / "wheel.csv")] == [("30", "12.0")]
    assert done.written == (FP8, INT8)


def test_a_row_of_the_other_dtype_fixes_the_kernel(board, instances, line, path):
    before = fill(path, line(FP8, 30, split_k=2))
    swept = board({INT8: {34: 9.0}})
    assert incumbents(path, instances, [INT8, gemm(1)]) == {INT8: Incumbent(Candidate(instances[30]), tuned=False)}
    assert "choose kernel 30" in dict(export(swept, path).missing)[INT8]
    swept = board({INT8: {34: 9.0, 30: 20.0}})
    swept.apply(Edited(INT8, Candidate(instances[34]), left_out=False))
    assert export(swept, path).missing
    assert path.read_bytes() == before
    swept.apply(Edited(INT8, None, left_out=False))
    assert export(swept, path).written == (INT8,)
    assert kernels(path) == [30, 30]


def test_incumbents(board, instances, line, path):
    assert incumbents(path, instances, [INT8]) == {}
    stale = line(gemm(2), 34).replace(",34,", ",999,")
    fill(path, line(INT8, 34, split_k=1), line(gemm(1), 30, us=""), stale, line(gemm(3), 34, cu_num=80))
    assert incumbents(path, instances, [INT8, gemm(1), gemm(2), gemm(3)]) == {
        INT8: Incumbent(Candidate(instances[34], 1), tuned=True),
        gemm(1): Incumbent(Candidate(instances[30]), tuned=False),
        gemm(2): Incumbent(None, tuned=False),
    }


def test_no_row_where_the_default_kernel_wins(board, path):
    done = export(board({DECODE: {34: 10.0, None: 9.0}}), path)
    assert "the decode kernel, which took 9.00 µs against 10.00" in dict(done.kept)[DECODE]
    assert path.read_text() == HEADER + "\n"


@pytest.mark.parametrize(
    ("timings", "device"),
    [
        ({DECODE: {34: 10.0, None: 9.99}}, "gpu"),  # a tie
        ({DECODE: {34: 10.0, None: 9.0}}, "emulator"),
        ({gemm(16): {34: 10.0, None: 9.0}}, "gpu"),  # its default is another kernel
    ],
)
def test_a_row_where_having_none_would_not_do(board, path, timings, device):
    assert export(board(timings, device=device), path, allow_estimates=True).written == tuple(timings)


def test_a_row_that_may_be_another_gpus_is_not_replaced(board, path):
    path.write_text("M,N,K,kernelId,splitK,us,kernelName\n32,1280,8192,30,0,50,\n")
    done = export(board({INT8: {34: 9.0}, gemm(1): {34: 9.0}}), path)
    assert "line 2 may be another GPU's" in dict(done.missing)[INT8]
    assert kernels(path) == [30, 34]
    assert any("will serve every GPU" in note for note in done.notes)


def test_a_split_is_not_dropped_for_want_of_a_column(board, path):
    path.write_text("M,N,K,kernelId,us,kernelName\n")
    assert "no splitK column" in dict(export(board({INT8: {(34, 1): 9.0}}), path).missing)[INT8]


@pytest.mark.parametrize(
    "content",
    [
        b"M,N,K,q_dtype_w\n1,2,3,torch.int8\n",
        b"Dear diary\n",
        b"\x89PNG\r\n\x1a\n\x00\x00",
        HEADER.replace(",", ";").encode(),
        HEADER.encode("utf-16"),
        f"{HEADER},status,source,spread_us,reason\n".encode(),
        f'{HEADER}\ngfx942,"304\n'.encode(),
        f"{WHEEL}\n80,1,2,3,0,0,1,a8w8_blockscale_1x128x128,1,1,0\n".encode(),
    ],
)
def test_another_kind_of_file_is_refused_untouched(board, path, content):
    path.write_bytes(content)
    for attempt in (partial(writers.require_exportable, OP), lambda path: export(board({INT8: {34: 9.0}}), path)):
        with pytest.raises(UserError, match=r"tuned\.csv, line \d: not a"):
            attempt(path)
    assert path.read_bytes() == content


def test_of_aiters_tables_only_a8w8s_is_accepted(tree, path):
    for shipped in tree.configs.rglob("*.csv"):
        path.write_bytes(shipped.read_bytes())
        if shipped.name == "a8w8_tuned_gemm.csv":
            writers.require_exportable(OP, path)
        else:
            with pytest.raises(UserError, match="not a table like a8w8_tuned_gemm"):
                writers.require_exportable(OP, path)


def test_writers_take_turns(board, path):
    boards = [board({gemm(m): {34: 9.0}}) for m in range(1, 9)]
    threads = [threading.Thread(target=export, args=(each, path)) for each in boards]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(int(row["M"]) for row in rows_of(path)) == list(range(1, 9))


def test_a_lock_that_is_never_released_is_reported(board, path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_TIMEOUT_S", 0.05)
    with files.locked(path.parent), pytest.raises(UserError, match="holds its lock"):
        export(board({INT8: {34: 9.0}}), path)


def survives_an_update(board, original, path):
    path.write_bytes(original.read_bytes())
    assert export(board({gemm(7, n=48): {34: 9.0}}), path).written
    assert path.read_bytes().startswith(original.read_bytes())
    assert len(rows_of(path)) == len(rows_of(original)) + 1
    assert (rows_of(path)[-1]["N"], rows_of(path)[-1]["us"]) == ("48", "9.0")


def test_the_shipped_table_survives_an_update(board, tree, path):
    survives_an_update(board, tree.configs / "a8w8_tuned_gemm.csv", path)


def test_every_header_survives_an_update(board, samples, path):
    for original in (samples / "a8w8_tuned_gemm.csv", *(samples / "headers").iterdir()):
        survives_an_update(board, original, path)


@pytest.mark.parametrize("dialect", [HEADER, WHEEL])
def test_aiters_generator_builds_in_what_was_exported(board, instances, tree, path, monkeypatch, dialect):
    export(board({INT8: {34: 9.0, 30: 12.0}}, dialect=dialect), path)
    export(board({gemm(64, "fp8"): {23: 9.0}}, device="emulator"), path, allow_estimates=True)
    lookup = built_in(tree, path, monkeypatch)
    assert lookup == [("32", "1280", "8192", instances[34].name), ("64", "1280", "8192", instances[23].name)]


problems = st.builds(gemm, st.sampled_from([8, 16]), st.sampled_from(OP.dtypes), st.just(4096))
ids = st.sampled_from([23, 30, 34])
outcomes = st.dictionaries(ids | st.none(), st.sampled_from([10.0, 10.02, 20.0, 90.0, Status.WRONG]), min_size=1)
old_rows = st.tuples(problems, ids, st.sampled_from([5.0, 50.0, "", -1]), st.sampled_from([80, 304, 304]))


@settings(max_examples=200)
@given(st.lists(old_rows, max_size=5), st.dictionaries(problems, outcomes, min_size=1), st.booleans())
def test_any_update(board, line, tmp_path_factory, old, timings, on_gpu):
    path = tmp_path_factory.getbasetemp() / "any-update.csv"
    fill(path, *(line(*row) for row in old))
    swept = board(timings, device="gpu" if on_gpu else "emulator")
    done = export(swept, path, allow_estimates=True)
    assert sorted(map(str, (*done.written, *dict(done.kept), *dict(done.missing)))) == sorted(map(str, timings))

    lines, ours = path.read_text().splitlines(keepends=True)[1:], []
    for problem in done.written:
        shape = f"gfx942,304,{problem.shape[0]},"
        same_shape = [each.split(",") for each in lines if each.startswith(shape)]
        (own,) = [cells for cells in same_shape if cells[5] == torch_dtype_name(problem.dtype, MI300X)]
        ours.append(",".join(own))
        (result,) = [r for r in swept.results(problem).values() if str(r.candidate.instance.kernel_id) == own[6]]
        assert not swept.blocker(result)
        assert set({cells[5]: cells[6] for cells in same_shape}.values()) == {own[6]}  # each dtype's last row
        assert on_gpu or not any(row[0] == problem and row[2] in (5.0, 50.0) and row[3] == 304 for row in old)
    others = [line(*row) for row in old if row[3] != 304 or row[0] not in done.written]
    assert [each for each in lines if each not in ours] == others

    after = path.read_bytes()
    again = export(swept, path, allow_estimates=True)
    assert (again.files, again.written, path.read_bytes()) == ((), (), after)
