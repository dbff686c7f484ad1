"""FlyDSL's rows in bf16's table: how they are read, raced and exported beside Triton's and torch's."""

from dataclasses import replace
from functools import partial

import pytest

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import Edited
from engine.core.model import Case, Status, Target
from engine.ops.bf16 import hgemm
from engine.ops.bf16.spec import OP
from engine.search.planner import Planner
from engine.search.proposer import Proposer
from engine.search.rounds import Request
from engine.workers.service import OpContext
from engine.workflows.check import check_file, would_run
from tests.support import bf16_sweeps
from tests.support.bf16_sweeps import MI300X, flydsl_kernel, swept, times
from tests.support.table_boards import export, rows_of

MI355X = Target("gfx950", 256, "MI355X")
KERNEL = flydsl_kernel(16, 64, 64, 4, 4, 1, 2, 1)
SHIPPED = bf16_sweeps.gemm(16, "bf16", 512, 4096)  # on gfx950
gemm = partial(bf16_sweeps.gemm, n=960)  # narrow enough for split-K


def raced(tree, problems, flydsl=5.0, table=None, target=MI300X, **others):
    """`flydsl` is the time of KERNEL, or a function from M to that. Any other FlyDSL kernel takes 6 µs."""
    rest = times(**others)

    def time(candidate, size):
        if candidate == KERNEL:
            return flydsl(size.shape[0]) if callable(flydsl) else flydsl
        return 6.0 if hgemm.is_hgemm(candidate.instance) else rest(candidate, size)

    return swept(tree, problems, time, table, target, instances=(0, 1, KERNEL.instance.kernel_id))


def routes(path):
    return {int(row["M"]): row["libtype"] for row in rows_of(path)} if path.exists() else {}


@pytest.fixture(scope="module")
def aiter(tree, tmp_path_factory):
    return bf16_sweeps.with_flydsl_rows(tree, tmp_path_factory.mktemp("aiter"), KERNEL)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.csv"


def test_a_name_gives_back_its_kernel_whatever_arch_it_mentions():
    name = KERNEL.instance.name
    assert hgemm.named(name.replace("gfx942", "gfx950"), "gfx942").name == name
    assert hgemm.named(name, "gfx950").kernel_id == KERNEL.instance.kernel_id
    for old, new in (("t16x", "t17x"), ("_gfx", "_small_m_gfx"), ("b_to_ldsTrue", "b_to_ldsFalse"), ("wbf16", "wf16")):
        assert hgemm.named(name.replace(old, new), "gfx942") is None


@pytest.mark.parametrize(
    ("name", "target"), [("tree", MI355X), ("today", Target("sm_90", 132)), ("today", Target("gfx1201", 64))], ids=str
)
def test_there_is_none_without_the_kernel_or_off_cdna(request, name, target):
    tree = request.getfixturevalue(name)
    assert not any(map(hgemm.is_hgemm, OP.catalog(tree, target).instances))
    assert not OP.backends["flydsl"].is_in(tree, target)


def test_each_shipped_row_is_a_baseline_and_a_candidate_with_its_published_time(today):
    catalog = OP.catalog(today, MI355X)
    rows = [row for row in catalog._rows.rows if row.choice.backend == "flydsl"][::25]
    assert len(rows) > 30
    for row, plan in zip(rows, catalog.plans([row.problem for row in rows], False), strict=True):
        assert plan.rival is None and plan.baseline.instance.name == row.choice.name
        (estimate,) = (each for each in plan.estimates if each.candidate == plan.baseline)
        assert estimate.published_us == row.choice.us and estimate.us == pytest.approx(row.choice.us, rel=0.35)


def test_both_back_ends_are_in_the_shortest_list_and_in_a_wide_searchs_first_round(today):
    catalog, board = OP.catalog(today, MI355X), raced(today, [SHIPPED], target=MI355X)
    (board.plans[SHIPPED],) = (replace(each, baseline=None) for each in catalog.plans([SHIPPED], False))
    listed = Planner(board, Options(OP.name, top=1).settled("gpu", MI355X), (), True).candidates(SHIPPED)
    proposed = Proposer(catalog.wide_space, {}).propose(Request(SHIPPED, 12, [], ())).estimates
    for some in ([each.instance for each in listed], [each.candidate.instance for each in proposed]):
        assert (
            len({hgemm.is_hgemm(each) for each in some if each.kernel_id is not None and each != KERNEL.instance}) == 2
        )


def test_its_row_names_the_kernel_and_needs_no_config(aiter, path):
    board = raced(aiter, [gemm(48)])
    done = export(board, path)
    (row,) = rows_of(path)
    assert (row["libtype"], row["kernelName"], row["splitK"], row["us"]) == ("flydsl", KERNEL.instance.name, "4", "5.0")
    assert list(path.parent.iterdir()) == [path] and not check_file(path, aiter).findings
    assert any("may vary from call to call" in each for each in done.notes)
    assert [run.candidate for run in would_run(OP, path, aiter, [gemm(40)], MI300X)] == [KERNEL]
    assert not export(raced(aiter, [gemm(48)], table=path), path).written


def test_it_is_timed_only_at_the_sizes_that_its_row_serves(aiter, path):
    board = raced(aiter, [gemm(48)], lambda m: 5.0 if 32 < m <= 48 else Status.UNSUPPORTED)
    assert {check.case.problem.shape[0] for check in board.results(gemm(48))[KERNEL].checks} == {33, 47}
    finals = Planner(board, Options(OP.name).settled("gpu", MI300X), (), True).finals(gemm(48))
    assert not finals and export(board, path).written


def test_each_size_of_a_layer_takes_its_own_back_end(aiter, path):
    board = raced(
        aiter, [gemm(m) for m in (32, 64, 128)], lambda m: 5.0 if m <= 32 else 50.0, torch=lambda m: 8 if m > 64 else 20
    )
    export(board, path)
    assert routes(path) == {32: "flydsl", 64: "triton"} and [
        each.rule for each in check_file(path, aiter).findings
    ] == ["missing-config"]
    (file,) = path.with_name("tuned-triton").iterdir()
    assert "libtype" not in file.read_text() and file.read_text().count('"BLOCK_SIZE_N": 16') == 1


@pytest.mark.parametrize("small", [25.0, Status.WRONG])
def test_it_loses_its_row_if_it_is_slow_or_wrong_at_a_size_that_it_would_capture(aiter, path, small):
    export(raced(aiter, [gemm(64)], lambda m: 5.0 if m > 60 else small), path)
    assert routes(path) == {64: "triton"}


def test_torch_wins_a_tie_and_a_choice_by_hand_wins_over_both(aiter, path):
    board = raced(aiter, [gemm(64)], 8.0, torch=8.0)
    done = export(board, path)
    assert not done.written and any("ties with every Triton config or FlyDSL kernel" in each for each in done.notes)
    board.apply(Edited(gemm(64), KERNEL, False))
    export(board, path)
    assert routes(path) == {64: "flydsl"}


@pytest.mark.parametrize(("us", "wins"), [(5.8, True), (6.5, False)])
def test_a_shipped_row_is_beaten_in_the_race_and_not_by_its_record(today, path, us, wins):
    board = raced(today, [SHIPPED], us, target=MI355X)
    assert board.plans[SHIPPED].baseline != KERNEL and board.baseline(SHIPPED).us == 6.0
    export(board, path)
    assert ([row["kernelName"] for row in rows_of(path)] == [hgemm.named(KERNEL.instance.name, "gfx950").name]) == wins


@pytest.mark.parametrize(
    ("old", "new", "rule", "runs"),
    [
        ("split_k4", "split_k3", "bad-row", "fails"),
        ("t16x64x64", "t16x64", "unused-row", "runs torch's F.linear"),
    ],
)
def test_check_finds_a_kernel_that_raises_and_a_name_that_aiter_passes_over(aiter, path, old, new, rule, runs):
    export(raced(aiter, [gemm(48)]), path)
    path.write_text(path.read_text().replace(old, new))
    assert [each.rule for each in check_file(path, aiter).findings] == [rule]
    assert runs in str(would_run(OP, path, aiter, [gemm(48)], MI300X)[0])
    export(raced(aiter, [gemm(48)], table=path), path)
    assert [row["kernelName"] for row in rows_of(path)] == [KERNEL.instance.name]


def test_with_no_flydsl_a_shipped_row_of_it_is_judged_by_its_record(today, path, monkeypatch):
    def lacking(*_):
        raise UserError("cannot fetch FlyDSL")

    monkeypatch.setattr(OP.backends["flydsl"], "builder", lacking)
    context = OpContext(Options(OP.name, aiter=today.root), "emulator", MI355X, print)
    baseline = context.catalog.plans([SHIPPED], False)[0].baseline
    ((status, _),) = context.build([(Case(SHIPPED), baseline)]).values()
    slow = times(ours=10.0)  # the row records 5.3 µs
    board = swept(today, [SHIPPED], lambda each, size: status if each == baseline else slow(each, size), target=MI355X)
    assert board.row(SHIPPED).result.us == 10.0 and not export(board, path).written
