"""AITER's own op in a sweep, through real workers. Its kernels are a stand-in's, and our instance 2 takes 12 µs."""

import csv
import io
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from engine.core.paths import ROOT
from engine.session.store import read_boards
from tests.support import emulated_aiter, simulated, stand_in_aiter
from tests.support.bf16_sweeps import with_triton_rows
from tests.support.stand_in_aiter import HEADER, K, N, events, row
from tests.support.sweeps import wait_for
from tests.support.table_boards import MI300X, export, rows_of
from tests.support.table_files import command, table

SWEEP = ["sweep", "-i", "shapes.csv", "-o", "tuned.csv", "--aiter=aiter", "--instances=2", "--all", "--iters=12"]


@pytest.fixture
def aiter(tree, tmp_path, monkeypatch, cpu_card):
    monkeypatch.chdir(tmp_path)

    def ship(*rows, shapes=None):
        sizes = shapes or [each.split(",")[1:3] for each in rows]
        table(Path("shapes.csv"), *(f"{m},{n},{K}" for m, n in sizes), header="M,N,K")
        return stand_in_aiter.make(tree, tmp_path / "aiter", *rows)

    return ship


def written():
    rows = rows_of(Path("tuned.csv")) if Path("tuned.csv").exists() else []
    return [int(each["N"]) for each in rows if each["kernelId"] == "2"]


def public(path="all.csv"):
    return {int(each["N"]): each for each in rows_of(Path(path)) if each["kernelName"].startswith("aiter.")}


def test_the_raced_time_decides_and_not_the_recorded_one(aiter, capsys):
    """Each record says the opposite of the race. The last row is the user's, over a shipped one that we would beat."""
    folder = aiter(
        row(16, "_ZN_us20", us=5, n=128),
        row(16, "_ZN_us9", us=50, n=256),
        row(16, "_ZN_us20_below3", us=50, n=384),
        row(16, "_ZN_us30", us=50, n=512),
    )
    table(Path("tuned.csv"), row(16, "_ZN_us8", us=50, n=512), header=HEADER)
    status, _, err = command(capsys, *SWEEP, "-o2", "all.csv", "-v")
    assert (status, written(), events(folder)) == (0, [128], ["import"])
    assert {n: each["us"] for n, each in public().items()} == {128: "20.0", 256: "9.0", 384: "20.0", 512: "8.0"}
    assert "from line 3 of AITER's a8w8_tuned_gemm.csv, which took 9.00 µs against 12.00" in err
    assert "the baseline is aiter.gemm_a8w8. Our best is 1.09× as fast (geometric mean of 4 rows)" in err
    assert command(capsys, "compare", "all.csv", "all.csv")[0] == 0
    assert f"would also serve 2×384×{K} int8" in err and "took 3.00 µs against 12.00" in err


@pytest.mark.slow
def test_aiter_is_not_started_where_it_runs_a_candidate(aiter, capsys):
    folder = aiter(row(16, 5))
    assert (command(capsys, *SWEEP)[0], written(), events(folder)) == (0, [N], [])


@pytest.mark.slow
def test_a_time_is_not_taken_for_that_of_another_kernel(aiter, capsys):
    aiter(row(16, "_ZN_us30", us=12.5))
    assert "1 to be added" in command(capsys, *SWEEP, "--session", "s.ckw", "--dry-run")[2]
    table(Path("tuned.csv"), row(16, "_ZN_us8", us=12.5), header=HEADER)
    (board,) = read_boards(Path("s.ckw")).values()
    assert "too close to tell" in export(board, Path("tuned.csv")).missing[0][1]
    assert "took 8.00 µs against 12.00" in command(capsys, *SWEEP, "--session", "s.ckw")[2]
    assert written() == []


@pytest.mark.slow
def test_a_failing_op_proves_nothing_and_costs_nothing_else(aiter, capsys):
    faults = ("wrong", "raises", "dies", "tires", "us20")
    aiter(*(row(16, f"_ZN_{fault}", us=12.5, n=128 * at) for at, fault in enumerate(faults, 1)))
    status, _, err = command(capsys, *SWEEP, "-o2", "all.csv", "-v")
    assert (status, written()) == (1, [640])
    assert [each["status"] for each in public().values()] == ["wrong", "crashed", "crashed", "crashed", "ok"]
    assert [each["us"] for each in rows_of(Path("all.csv")) if each["kernelId"] == "2"] == ["12.0"] * len(faults)
    assert "aiter.gemm_a8w8 gave no time to rely on (RuntimeError: This GEMM is not supported!)" in err


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status", "seen"), [("builds", "build-failed", 2), ("hangs", "timeout", 1)])
def test_a_failure_that_takes_long_is_not_repeated(aiter, capsys, fault, status, seen):
    folder = aiter(*(row(16, f"_ZN_{fault}", us=12.5, n=n) for n in (128, 256)))
    command(capsys, *SWEEP, "-o2", "all.csv", "--timeout", "15")
    assert ([each["status"] for each in public().values()], written()) == ([status] * 2, [])
    assert len(events(folder)) == seen


@pytest.mark.slow
def test_without_a_working_aiter_the_recorded_times_decide(aiter, capsys):
    folder = aiter(row(16, "_ZN_us5", us=50, n=128), row(16, "_ZN_us50", us=12.5, n=256))
    (folder / "aiter/__init__.py").write_text("import no_rocm")
    status, _, err = command(capsys, *SWEEP)
    assert (status, written()) == (1, [128])
    assert err.count("No module named 'no_rocm'. Kernels that only it can run are judged by their recorded") == 1


@pytest.mark.slow
def test_a_build_that_was_killed_leaves_no_lock_to_wait_for(aiter, capsys, tmp_path):
    folder = aiter(row(16, "_ZN_builds_us20", us=5))
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from workbench.cli.main import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", start, *SWEEP], stderr=subprocess.DEVNULL) as sweep:
        wait_for(lambda: "build" in events(folder))
        sweep.send_signal(signal.SIGKILL)
    assert list(tmp_path.glob("cache/builds/aiter-*/build/lock_*"))
    status, _, err = command(capsys, *SWEEP)
    assert (status, written(), "AITER is building module_gemm_a8w8_asm" in err) == (0, [N], True)
    assert command(capsys, *SWEEP, "-o", "another.csv", "--compare")[0] == 0
    assert events(folder).count("build") == 2  # the module has no table in it, so it serves every table


@pytest.mark.slow
def test_a_bundle_gains_against_the_op_and_is_compared_in_it(aiter, capsys):
    aiter(row(16, "_ZN_us24", us=5), shapes=[(16, N)])
    tune = ["tune", "shapes.csv", "--op", "a8w8", "-o", "out", "--aiter", "aiter", "--all", "--iters", "12"]
    (entry,) = csv.DictReader(io.StringIO(command(capsys, *tune)[1]))
    assert (entry["fate"], entry["before_us"], entry["after_us"]) == ("written", "24.0", "11.0")
    status, out, err = command(capsys, *tune, "--compare")
    (pair,) = csv.DictReader(io.StringIO(out))
    assert (pair["op"], pair["sizes"], pair["a_us"], pair["b_us"]) == ("a8w8", f"M=16 N={N} K={K}", "24.0", "11.0")
    assert (status, "the bundle against what it ships: 1 faster" in err) == (0, True)
    for where, said in (
        (["-o", "again"], "what it ships: 1 faster"),
        (["--op=a8w8", "-o", "t.csv"], "before: 1 faster"),
    ):
        status, _, err = command(capsys, "export", "out/session.ckw", *where, "--compare", "--aiter", "aiter")
        assert (status, said in err) == (0, True), err


@pytest.mark.slow
@pytest.mark.parametrize(("stages_us", "rows"), [(2250, 0), (3000, 1)])
def test_a_layer_of_experts_is_judged_without_the_work_around_its_stages(aiter, capsys, monkeypatch, stages_us, rows):
    """Our two stages take 2,320 µs, so they would beat the whole call of either."""
    monkeypatch.setenv("STAGES_US", str(stages_us))
    shipped = aiter() / "aiter/configs/tuned_fmoe.csv"
    key = "32,256,256,4,2,ActivationType.Silu,torch.bfloat16,torch.bfloat16,torch.bfloat16,QuantType.No,1,0"
    header = shipped.read_text().splitlines()[0]
    table(shipped, f"304,{key},32,0,0,_ZN5aiter_fmoe,0%,0,Null,0%,26,1,1,1", header=header)
    table(Path("shapes.csv"), key, header=",".join(header.split(",")[1:13]))
    words = [each for each in SWEEP if "instances" not in each]
    status, _, err = command(capsys, *words, "--op=moe-2stage", "--top=2", "-o2", "all.csv", "--compare")
    shares = [float(each["us"]) for each in rows_of(Path("all.csv")) if each["kernelName"].startswith("aiter.fused")]
    assert shares == pytest.approx([stages_us * 2 / 3, stages_us / 3])
    assert (status, len(rows_of(Path("tuned.csv")))) == (0, rows)
    assert ("1 undecided" if rows else f"which took {stages_us:.2f} µs against") in err


@pytest.fixture
def bf16(tree, tmp_path, monkeypatch, cpu_card):
    monkeypatch.chdir(tmp_path)
    package = with_triton_rows(tree, tmp_path / "aiter").package
    shutil.copyfile(stand_in_aiter.__file__, package / "__init__.py")
    (package / "ops/triton/__init__.py").write_text("")  # the real one needs Triton


@pytest.mark.slow
def test_a_bf16_table_is_compared_with_the_configs_that_it_relies_on(bf16, capsys):
    table(Path("shapes.csv"), "64,2048,512", header="M,N,K")
    status, out, _ = command(capsys, *SWEEP, "--op=bf16", "--compare")
    assert (status, out.splitlines()[1].split(",")[-5:-1]) == (0, ["4.0", "2.0", "2.0", "faster"])
    assert not list(Path("aiter").rglob("*N=2048-K=512.json"))


@pytest.mark.slow
def test_a_default_kernel_is_timed_where_only_a_captured_size_has_it(bf16, capsys):
    """With no row, AITER runs torch at M = 16, and up to 8 its skinny kernel, which beats our config."""
    table(Path("shapes.csv"), "16,256,512", header="M,N,K")
    status, _, err = command(capsys, *SWEEP, "--op=bf16", "-o2", "all.csv", "-v")
    assert (status, rows_of(Path("tuned.csv"))) == (0, []), err
    assert "would also serve 1×256×512 bf16" in err and "which took 4.00 µs against 12.00" in err
    assert public()[256]["reason"] == "AITER runs a candidate here"


@pytest.mark.slow
def test_the_real_aiter_races_and_is_compared(tree, tmp_path, monkeypatch, capsys, install_aiter):
    """The kit's AITER runs this assembly row's id, 34, on the emulator. Its record would have kept our kernel out."""
    folder = install_aiter(MI300X, simulated.environment(tmp_path / "cache", ["MI300X"], in_full=True))
    monkeypatch.setattr("engine.workflows.validate._CALLS", 1)  # each is emulated
    monkeypatch.chdir(tmp_path)
    table(Path("shapes.csv"), "1,144,2048", header="M,N,K")
    table(Path("tuned.csv"), "304,1,144,2048,34,0,5,_ZN5aiter,1,1,0", header=HEADER)
    status, out, err = command(capsys, *SWEEP, "--aiter", tree.root, "--instances=76", "-o2", "all.csv", "--compare")
    assert (status, "AITER is building module_gemm_a8w8," in err) == (0, True), err
    assert [public()[144][name] for name in ("status", "us", "verified")] == ["ok", "512.0", "every output"]
    assert out.splitlines()[1].split(",")[-5:-1] == ["512.0", "128.0", "4.0", "faster"]
    tiles = {each.function.split("_")[2] for each in emulated_aiter.launches(folder)}
    assert tiles == {"256x16x64x512", "128x32x16x128"}
    assert not list(tree.package.glob("jit/*.so"))
