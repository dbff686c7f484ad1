"""A row goes out only if it is no slower than what AITER would run without it, at every size that it captures."""

import os
from array import array
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.core.errors import UserError
from engine.core.events import Edited, Planned, Recorded
from engine.core.model import Candidate, KernelChoice, Result, Status, TableRow
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session, read_board
from engine.tables.a8w8 import default_id
from engine.tables.lookup import Lookup
from engine.tables.tuned_csv import HEADER, TunedCsv
from engine.workers import jobs
from tests.support.scripted import Machine, no_waiting_and_no_history, sweep  # noqa: F401
from tests.support.table_boards import MI300X, board_of, export, gemm, rows_of
from tests.support.table_files import command, row, table

OLD = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"


@pytest.fixture(scope="module")
def instances(tree):
    return tuple(read_instances(tree))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


def shipped(m, us, kernel=30, backend="ck"):
    return TableRow(gemm(m), KernelChoice(backend, "", kernel, 0, us), 0.0, "gfx942", 304, 7, "AITER's table")


def fate(done):
    return "written" if done.written else "kept" if done.kept else "missing"


@pytest.mark.parametrize(
    ("m", "timings", "theirs", "expected"),
    [
        (16, {34: 20.0, 30: 30.0}, shipped(16, 15.0), "written"),  # the race counts, and not the record
        (16, {34: 89.0}, shipped(16, 15.0), "kept"),
        (16, {34: 14.0}, shipped(16, 15.0), "missing"),  # within the margin for another machine
        (16, {34: 13.0}, shipped(16, 15.0), "written"),
        (16, {34: 89.0, 30: Status.WRONG}, shipped(16, 15.0), "written"),
        (16, {34: 89.0, 30: Status.BUILD_FAILED}, shipped(16, 15.0), "kept"),
        (12, {34: 11.0}, shipped(16, 8.0, backend="asm"), "kept"),
        (12, {34: 7.0}, shipped(16, 8.0, backend="asm"), "written"),
        (65, {34: 6.0}, shipped(128, 8.0, backend="asm"), "missing"),  # theirs does half the work at this size
        (16, {34: 1.0}, shipped(16, None, backend="asm"), "missing"),
    ],
)
def test_against_a_shipped_row(instances, path, m, timings, theirs, expected):
    board = board_of({gemm(m): timings}, instances, shipped=[theirs])
    assert fate(export(board, path, preview=True)) == expected
    assert fate(export(board, path, preview=True, force=True)) == "written"
    board.apply(Edited(gemm(m), Candidate(instances[34]), False))
    assert fate(export(board, path)) == "written"


@pytest.mark.parametrize("m", [128, 100])
def test_nothing_lets_an_estimate_hide_a_measured_row(instances, path, m):
    board = board_of({gemm(m): {34: 1.0}}, instances, device="emulator", shipped=[shipped(128, 500.0)])
    board.apply(Edited(gemm(m), Candidate(instances[34]), False))
    ((_, why),) = export(board, path, True, force=True).kept
    assert "an estimate never displaces a measured row" in why
    assert not rows_of(path)


@pytest.mark.parametrize(("us", "expected"), [(998.0, "written"), (1000.0, "kept")])
def test_an_estimate_replaces_a_default_that_it_is_estimated_to_beat(instances, path, us, expected):
    assert fate(export(board_of({gemm(100): {34: us}}, instances, device="emulator"), path, True)) == expected


def test_a_default_that_was_not_timed_is_not_displaced(instances, path):
    ((_, why),) = export(board_of({gemm(100): {34: 1.0}}, instances, raced=False), path).missing
    assert "kernel 13, which has not been timed. Sweep again" in why


def test_a_row_is_held_back_for_a_smaller_size_that_it_would_capture(instances, path):
    small, large = gemm(8, n=4096), gemm(16, n=4096)
    done = export(board_of({small: {34: 10.0, None: 9.0}, large: {34: 10.0, None: 30.0}}, instances), path)
    assert "would also serve 8×4096×8192 int8, and there AITER runs its default" in dict(done.kept)[large]
    done = export(board_of({small: {34: 10.0, 30: 5.0, None: 9.0}, large: {34: 10.0, None: 30.0}}, instances), path)
    assert done.written == (small, large)  # the smaller size now has a row of its own


@pytest.mark.parametrize(("status", "expected"), [(Status.UNSUPPORTED, "missing"), (Status.WRONG, "written")])
def test_a_captured_sizes_kernel_is_not_beaten_by_refusing_the_rows_own_size(instances, path, status, expected):
    m = next(m for m in (32, 64, 128, 256, 512) if default_id(m, 1280, 8192) != default_id(m - 1, 1280, 8192))
    timings = {gemm(m): {30: 5.0, default_id(m - 1, 1280, 8192): status}}
    done = export(board_of(timings, instances), path)
    assert fate(done) == expected and all("Sweep that size too" in why for _, why in done.missing)


@settings(max_examples=60)
@given(st.sets(st.integers(1, 140), max_size=40), st.sampled_from([16, 48, 64, 100, 128]))
def test_the_sizes_that_are_judged_stand_for_all_that_a_row_captures(instances, others, m):
    reader = OP.reader(OP.table.latest, MI300X, instances)
    rows = [shipped(each, 5.0)._replace(line=each) for each in others - {m}]
    before, after = Lookup(reader, rows), Lookup(reader, [*rows, shipped(m, 1.0)._replace(line=0)])
    taken = [gemm(each) for each in range(1, 300) if each != m and (run := after.find(gemm(each)).row) and not run.line]
    judged = list(before.captured(gemm(m)))
    assert set(judged) <= set(taken) and judged[:1] == taken[:1]
    assert {before.find(each).candidate for each in judged} == {before.find(each).candidate for each in taken}


def changed(board, **fields):
    results = (replace(each, **fields) for problem in board.plans for each in board.results(problem).values())
    board.apply(Recorded(tuple(results)))
    return board


def test_times_from_a_shared_gpu_replace_nothing(instances, path):
    before = table(path, row(16, 30, us=11)).read_bytes()
    board = changed(board_of({gemm(16): {34: 5.0, 30: 20.0}, gemm(100): {34: 5.0}}, instances), reason="timed beside X")
    done = export(board, path, refresh=True)
    assert path.read_bytes() == before
    assert "Sweep again on an idle GPU" in dict(done.missing)[gemm(100)]


def test_times_by_events_never_meet_a_tables(instances, path):
    def by_events(timings):
        board = board_of(timings, instances)
        board.setup.versions["timer"] = "events"
        return board

    table(path, row(16, 30, us=50))
    assert "times by events do not compare" in export(by_events({gemm(16): {34: 5.0}}), path).missing[0][1]
    assert export(by_events({gemm(16): {30: 60.0}}), path, refresh=True).kept
    export(by_events({gemm(16): {34: 5.0, 30: 60.0}}), path)
    assert [(each["kernelId"], each["us"]) for each in rows_of(path)] == [("34", "")]


def test_split_k_goes_out_only_when_asked_for_and_says_what_it_saves(instances, path):
    timings = {gemm(100): {(34, 1): 5.0, 30: 6.0}}
    export(board_of(timings, instances, settings={"split_k": False}), path)
    assert [(each["kernelId"], each["splitK"]) for each in rows_of(path)] == [("30", "0")]
    notes = " ".join(export(board_of(timings, instances, settings={"split_k": True}), path).notes)
    assert "may vary from call to call" in notes and "the best unsplit row, kernel 30, would take 6.00" in notes
    alone = board_of({gemm(99): {(34, 1): 5.0}}, instances, raced=False, settings={"split_k": False})
    assert "only with -k" in export(alone, path).missing[0][1]


def test_a_write_that_would_add_a_finding_is_not_made(instances, path):
    before = table(path, row(48, 79, split_k=1), row(64, 79, split_k=1)).read_bytes()
    done = export(board_of({gemm(64): {34: 5.0, (79, 1): 9.0}, gemm(1, n=64): {34: 5.0}}, instances), path, force=True)
    assert "would add a finding, splitk-mismatch" in dict(done.missing)[gemm(64)]
    assert (done.written, done.findings, path.read_bytes().startswith(before)) == ((gemm(1, n=64),), (), True)


def test_a_split_k_row_that_is_held_back_still_says_what_the_unsplit_one_costs(instances, path):
    done = export(board_of({gemm(16): {(34, 1): 5.0, 30: 6.0}}, instances, settings={"split_k": True}), path)
    assert "splitk-mismatch" in done.missing[0][1]
    assert "the best unsplit row, kernel 30, would take 6.00" in " ".join(done.notes)


@pytest.mark.parametrize("split_k", [40, 2_000_000_000, ""])
def test_a_row_with_an_absurd_split_k_is_replaced_even_by_a_slower_time(instances, path, split_k):
    table(path, row(100, 30, split_k=split_k, us=1))
    done = export(board_of({gemm(100): {34: 5.0}}, instances), path)
    assert [(each["kernelId"], each["splitK"]) for each in rows_of(path)] == [("34", "0")] and not done.findings


def test_an_aiter_that_ignores_the_dtype_gets_one_row_for_a_shape(instances, path):
    def swept(*dtypes):
        board = board_of({gemm(100, dtype): {34: 5.0} for dtype in dtypes}, instances)
        board.apply(replace(board.started, dialect=replace(board.dialect, key=("cu_num",))))
        return board

    assert len(export(swept("fp8", "int8"), path).written) == 2
    assert [each["q_dtype_w"] for each in rows_of(path)] == ["torch.int8"]
    assert "takes only one row for both dtypes" in export(swept("fp8"), path).kept[0][1]


def test_a_header_that_aiter_cannot_read_is_refused_and_a_spaced_one_is_trimmed(instances, path):
    board = board_of({gemm(100): {34: 5.0}}, instances)
    board.apply(replace(board.started, dialect=OP.table.latest))
    with pytest.raises(UserError, match="has no column gfx, q_dtype_w: convert it with merge"):
        export(board, table(path, header=OLD))
    export(board, table(path, row(1).replace(",", ", "), header=HEADER.replace(",", ", ")))
    assert " " not in path.read_text() and len(rows_of(path)) == 2


def test_a_session_that_does_not_record_its_aiter_is_exported_only_on_request(instances, path):
    board = board_of({gemm(100): {34: 5.0}}, instances)
    board.apply(replace(board.started, dialect=None, instances=()))
    assert "Sweep again, which keeps every result" in export(board, path).missing[0][1]
    assert export(board, path, force=True).written


def test_a_session_keeps_what_the_policy_needs(instances, tmp_path):
    board, path = raced_at_both_ends(instances, {}), tmp_path / "s.ckw"
    plan = replace(board.plans[gemm(1024)], shipped=(shipped(16, None), shipped(32, 4.5)))
    results = board.results(gemm(1024))
    session = Session(path)
    for record in (board.started, Planned((plan,)), Recorded(tuple(results.values()))):
        session.append(record)
    session.commit()
    session.close()
    again = read_board(path)
    assert (again.dialect, again.started.instances, again.plans[gemm(1024)]) == (board.dialect, instances, plan)
    assert [each.checks for each in again.results(gemm(1024)).values()] == [each.checks for each in results.values()]


class SizedMachine(Machine):
    """Kernel 0 is the fastest at M = 1024, but it gains nothing at a smaller M, as AITER's default there does."""

    def replies(self, job, worker):
        for reply in super().replies(job, worker):
            yield replace(reply, dialect=OP.table.latest) if isinstance(reply, jobs.Described) else reply

    def measure(self, job, gpu):
        m = job.case.problem.shape[0]
        for entry in job.entries:
            us = {0: 100.0, 1: 0.105 * m, 13: 0.11 * m}.get(entry.candidate.instance.kernel_id, 1.0 * m)
            timing = {"us": us, "spread_us": 0.01, "samples": array("f", [us] * 101), "gpu": gpu} if job.timed else {}
            yield Result(job.case.problem, entry.candidate, Status.OK, "measured", **timing)


def raced_at_both_ends(instances, options) -> Leaderboard:
    machine = SizedMachine(0, instances=instances)
    machine.do(sweep((gemm(1024),), **options))
    return machine.engine.board


def test_a_sweep_times_the_far_end_of_a_rows_range_and_passes_over_a_kernel_that_loses_there(instances, path):
    board = raced_at_both_ends(instances, {})
    displaced = [(each.size.shape[0], each.candidate.instance.kernel_id) for each in board.plans[gemm(1024)].displaced]
    assert displaced == [(1024, 43), (513, 13)]
    done = export(board, path)
    assert [each["kernelId"] for each in rows_of(path)] == ["1"]
    assert "kernel 0, since its row would also serve 513×1280×8192 int8, where it takes 100.00 µs" in done.notes[0]
    assert raced_at_both_ends(instances, {"force": True}).row(gemm(1024)).candidate.instance.kernel_id == 0


def test_named_instances_are_raced_against_what_they_would_displace(instances, path):
    board = raced_at_both_ends(instances, {"instances": (0,), "top": 0})
    export(board, path)
    assert [each["kernelId"] for each in rows_of(path)] == ["13"]


@pytest.mark.parametrize("content", [f"{HEADER}\n{row(1)}\n", "M,N,K\n1,2,3\n", "SQLite format 3\0"])
@pytest.mark.parametrize("words", [("sweep", "-o2"), ("doctor", "--report"), ("kit", "pack")])
def test_no_output_overwrites_another_kind_of_file(path, capsys, words, content):
    path.write_text(content)
    status, _, err = command(capsys, *words, path)
    assert (status, "is not overwritten" in err, path.read_text()) == (2, True, content)


def test_a_rewrite_keeps_the_owner_and_the_mode_and_backs_up_beside_the_real_file(instances, tmp_path):
    real, link = table(tmp_path / "configs/model_configs/a8w8_tuned_gemm_x.csv", row(1)), tmp_path / "link.csv"
    table(tmp_path / "configs/a8w8_tuned_gemm.csv", row(99, 30))
    link.symlink_to(real)
    real.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(real, 1234, 4321)
    before, board = real.stat(), board_of({gemm(100): {34: 5.0}, gemm(99): {34: 5.0}}, instances)
    done = export(board, link)
    assert "of a8w8_tuned_gemm.csv has this key" in dict(done.kept)[gemm(99)]
    assert done.backups == (tmp_path / "configs/a8w8_tuned_gemm_x.csv.bak",) and len(TunedCsv(real).rows) == 2
    for after in (real.stat(), done.backups[0].stat()):
        assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    real.chmod(0o444)
    with pytest.raises(UserError, match="read-only"):
        export(board, link)
