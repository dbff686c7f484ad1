"""Faults injected through real child processes: faulty kernels and compilers, a full disk, and kills."""

import csv
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from engine.compiler import cache, kit
from engine.core.paths import ROOT
from engine.session.snapshot import Snapshot
from tests.support.faulty_op.spec import STRAYS, TYPES
from tests.support.sweeps import wait_for


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """A copy of the program with one more op, which takes a package and a header, and no other change."""
    root = tmp_path_factory.mktemp("program")
    for folder in ("engine", "workbench", "csrc", "assets"):
        shutil.copytree(ROOT / folder, root / folder)
    shutil.copytree(ROOT / "tests/support/faulty_op", root / "engine/ops/faulty")
    shutil.copy(ROOT / "csrc/testing/faulty.hpp", root / "csrc/kernels")
    return root


def command(folder, ms, kinds, *more, n_k="24 40"):
    (folder / "shapes.txt").write_text("".join(f"{m} {n_k}\n" for m in ms))
    ids = ",".join(str(list(TYPES).index(kind)) for kind in kinds)
    files = ["-i", folder / "shapes.txt", "-o2", folder / "all.csv"]
    return [sys.executable, "-m", "workbench", "sweep", "--op", "faulty", "--instances", ids, *files, *more]


def sweep(program, folder, *arguments, **sizes):
    done = subprocess.run(command(folder, *arguments, **sizes), cwd=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader((folder / "all.csv").read_text().splitlines()))


ONE_TILE = "256 of 553956 outputs differ on inputs that sum exactly"
EXPECTED = {
    "Sound64": ("ok", ""),
    "Nan": ("wrong", "1 of 48 outputs are unwritten or not finite"),
    "WritesOutside": ("wrong", "it wrote outside its output"),
    "IllegalAccess": ("crashed", "illegal memory access"),
    "Segfault": ("crashed", "Segmentation fault"),
    "OutOfMemory": ("crashed", "bad_alloc"),
    "KilledForMemory": ("crashed", "Killed"),
    "CompilerCrashes": ("build-failed", "clang"),
    "Sound128": ("ok", ""),
}


def test_each_fault_costs_its_own_candidate_and_no_other(program, tmp_path):
    rows = {row["kernelName"]: row for row in sweep(program, tmp_path, [2], EXPECTED)}
    assert {name: row["status"] for name, row in rows.items()} == {name: end[0] for name, end in EXPECTED.items()}
    assert [name for name, (_, words) in EXPECTED.items() if words not in rows[name]["reason"]] == []


def test_what_a_sample_of_tiles_would_miss_is_caught(program, tmp_path):
    strays = [*STRAYS, *(f"Adds{each}" for each in STRAYS)]
    kinds, table = ["InteriorTile", "NoTile", "AddsNoTile", *strays], tmp_path / "tuned.csv"
    found = sweep(program, tmp_path, [4001], kinds, "-o", table, "--allow-estimates", n_k="4004 2056")
    rows = {row["kernelName"]: (row["status"], row["reason"], row["verified"]) for row in found}
    sample, small = "255 of 63001 tiles, edges included", "689×804×136 int8"
    assert rows == {
        **dict.fromkeys(strays, ("wrong", "255 workgroups wrote to 256 tiles", "")),
        "InteriorTile": ("ok", f"wrong at {small}, where all of its output is checked: {ONE_TILE}", sample),
        "NoTile": ("ok", "", f"{sample}; every output at {small}"),
        "AddsNoTile": ("ok", "", sample),
    }
    assert [row["kernelName"] for row in csv.DictReader(table.read_text().splitlines())] == ["NoTile"]


@pytest.mark.slow
def test_a_kernel_and_a_compiler_that_never_end_are_given_up(program, tmp_path):
    began = time.monotonic()
    sweep(program, tmp_path, [1], ["Sound64", "Hangs"])  # builds them, and shows how slow this machine is
    timeout = f"{min(2 * (time.monotonic() - began), 60):.0f}"
    rows = sweep(program, tmp_path, [2], ["Sound64", "Hangs", "CompilerHangs"], "--timeout", timeout)
    assert {row["kernelName"]: row["status"] for row in rows} == {
        "Sound64": "ok",
        "Hangs": "timeout",
        "CompilerHangs": "build-failed",
    }
    assert all("no answer" in row["reason"] for row in rows[1:])


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    (tmp_path / "cache/builds").mkdir(parents=True)
    (tmp_path / "cache/kit").symlink_to(kit.AITER.ensure().parent)
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/builds"


@pytest.mark.slow
def test_two_sweeps_share_an_empty_cache_and_a_damaged_one_is_rebuilt(program, tmp_path, own_cache):
    (tmp_path / "other").mkdir()
    with subprocess.Popen(command(tmp_path / "other", [2], ["Sound64"]), cwd=program) as other:
        first = sweep(program, tmp_path, [2], ["Sound64"], "--session", tmp_path / "s.ckw")
    assert (other.returncode, first[0]["status"]) == (0, "ok")
    with closing(sqlite3.connect(tmp_path / "s.ckw")) as session:
        (artefact,) = session.execute("SELECT artefact FROM results").fetchone()
    library = (cache.entry(artefact) / "library.so").resolve()
    for path in (library, *own_cache.glob("*/*.pch"), *own_cache.glob("*/kernels.bc")):
        path.write_bytes(bytes(path.stat().st_size))
    assert sweep(program, tmp_path, [2], ["Sound64"]) == first


def test_a_full_disk_is_told_in_one_line_and_blamed_on_no_candidate(program, tmp_path, own_cache):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=600k none "$0" && exec "$@"', own_cache]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("no small file system can be mounted here")
    done = subprocess.run([*mounted, *command(tmp_path, [2], ["Sound64"])], cwd=program, capture_output=True, text=True)
    assert done.returncode != 0
    assert "No space left on device" in done.stderr
    assert "build-failed" not in done.stderr and "Traceback" not in done.stderr


def processes_of(program):
    def belongs(folder):
        try:
            return os.fsencode(program) in (folder / "cmdline").read_bytes()
        except OSError:
            return False

    return [folder.name for folder in Path("/proc").glob("[0-9]*") if belongs(folder)]


def has_results(session):
    with closing(Snapshot(session).db) as copy:
        return copy.execute("SELECT 1 FROM results").fetchone()


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_nothing(program, tmp_path, kills):
    job = (range(2, 2 + 40 * kills), ["Sound64", "Sound128", "Nan", "WritesOutside"])
    calm, chance = tmp_path / "calm", random.Random(kills)
    calm.mkdir()

    def files(folder):
        return "--session", folder / "s.ckw", "-o", folder / "tuned.csv", "--allow-estimates", "-v"

    began = time.monotonic()
    wanted = sweep(program, calm, *job, *files(calm))
    start_up = (time.monotonic() - began) / (1 + kills / 10)
    for kill in range(kills):
        with subprocess.Popen(command(tmp_path, *job, *files(tmp_path)), cwd=program, stderr=subprocess.PIPE) as run:
            if kill % 4 == 0:
                time.sleep(chance.random() * start_up / 2)
            else:
                heard = (line for line in run.stderr if b", instance " in line)
                assert len(list(zip(range(lines := chance.randint(1, 40)), heard, strict=False))) == lines
                wait_for(lambda: has_results(tmp_path / "s.ckw"))  # a result is told before it is saved
                time.sleep(chance.random() / 100)
            run.kill()
        assert run.returncode == -9
        wait_for(lambda: not processes_of(program), 60)
    found = sweep(program, tmp_path, *job, *files(tmp_path))
    assert [pair for pair in zip(found, wanted, strict=True) if pair[0] != pair[1]][:3] == []
    assert (tmp_path / "tuned.csv").read_text() == (calm / "tuned.csv").read_text()
    with closing(sqlite3.connect(tmp_path / "s.ckw")) as session:
        # Nothing that was recorded was run again, but for crashes, which each run gives another try.
        query = "SELECT count(*), count(DISTINCT run) > 1 FROM results WHERE status != 'crashed'"
        assert session.execute(query).fetchone() == (sum(row["status"] != "crashed" for row in wanted), True)
