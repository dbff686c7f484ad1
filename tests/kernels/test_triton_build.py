"""The real builder, with the oldest and the newest Triton, which are fetched into the cache. No GPU is needed."""

import csv
import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from engine.compiler import kit
from engine.compiler.triton_package import installed_triton
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.paths import ROOT
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.triton.build import NEWEST_TRITON, OLDEST_TRITON, TritonBuilder

ARCHS = ("gfx942", "gfx950", "sm_90")
VERSIONS = os.environ.get("CK_WORKBENCH_TEST_TRITON", f"{OLDEST_TRITON} {NEWEST_TRITON}").split()
CASE = Case(Problem.of("int8", M=1, N=16, K=128))
TILE = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 128}
CHECK = "import sys; from workbench.cli.main import main; main(['check', *sys.argv[1:]])"


@dataclass(frozen=True)
class Triton(kit.Part):
    """One version for this Python, in a folder of its own."""

    version: str

    def fill(self, part, scratch, tick):
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", part]
        command = [sys.executable, "-m", "pip", "install", *options, f"triton=={self.version}"]
        subprocess.run(command, env={**os.environ, "TMPDIR": str(scratch)}, check=True)


def beside(version, *command, **variables):
    """Run Python with this version of Triton installed."""
    own = Triton(f"triton-{version}-{sysconfig.get_config_var('SOABI')}", f"Triton {version}", 290, version)
    triton = (kit.TRITON if own.title == kit.TRITON.title else own).ensure()
    variables = {**os.environ, "PYTHONPATH": f"{triton}{os.pathsep}{ROOT}", **variables}
    done = subprocess.run([sys.executable, *command], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_the_plan_that_is_recorded_without_torch_is_what_aiter_launches(request, tmp_path, version, aiter):
    script, root = ROOT / "tests/support/triton_probe.py", request.getfixturevalue(aiter).root
    runs = (
        beside(version, script, step, root, *ARCHS, CK_WORKBENCH_CACHE=str(tmp_path)) for step in ("build", "launch")
    )
    built, launched = (json.loads(each.stdout.splitlines()[-1]) for each in runs)
    assert (built["triton"], built["torch"], launched["torch"]) == (version, False, True)
    assert built["calls"] == launched["calls"]
    assert [len(call["launches"]) for call in built["calls"]["gfx950"]] == [1, 1, 2, 1, 1, 2]
    assert built["calls"]["sm_90"][2]["workspaces"] == [4 * 15 * 128 * 4]


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("op", "gpu"), [("bf16", "MI300X"), ("a4w4-triton", "MI355X")])
def test_an_installed_triton_is_the_one_whose_code_is_emulated(tree, tmp_path, version, op, gpu):
    """With eight splits, the reducing kernel of Triton 3.6 sums across lanes with ds_swizzle."""
    config = {**TILE, "BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1}
    config |= {"NUM_KSPLIT": 8, "cache_modifier": None, "matrix_instr_nonkdim": 16}
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(dict.fromkeys(["small" if op == "a4w4-triton" else "any"], config)))
    said = beside(version, "-c", CHECK, path, "--op", op, "--gpu", gpu, "--csv")
    assert f"by Triton {version}," in said.stderr and "1 of 1 config tried" in said.stderr
    assert {row["rule"] for row in csv.DictReader(said.stdout.splitlines())} <= {"no-bucket"}


@pytest.fixture
def builder_with(tree, tmp_path, monkeypatch):
    """A builder that finds a package with this version and nothing else in it."""

    def make(version):
        (tmp_path / "triton").mkdir()
        (tmp_path / "triton/__init__.py").write_text(f"__version__ = '{version}'\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
        return TritonBuilder(load_op("a8w8-triton"), Environment(tree, Target("gfx942", 304), "gpu"), print)

    with patch.dict(sys.modules):
        for name in [name for name in sys.modules if name.partition(".")[0] == "triton"]:
            del sys.modules[name]
        yield make


@pytest.mark.parametrize(("version", "named"), [("3.5.1", True), ("3.6.0+rocm7", False), ("3.10.0", True)])
def test_a_failed_build_names_a_triton_that_is_not_supported(builder_with, version, named):
    (built,) = builder_with(version).build([(CASE, Candidate(Instance(TILE, 0, "")))])
    assert (f"this is Triton {version}; 3.6.0 to 3.9.0 are supported" in built.unsupported) == named


def test_text_in_a_config_does_not_reach_triton(builder_with):
    (built,) = builder_with("3.9.0").build([(CASE, Candidate(Instance({**TILE, "ir_override": "a.ttir"}, 0, "")))])
    assert (built.artefact, built.unsupported) == ("", "its parameters are not those of a Triton config")


def test_the_kits_triton_never_goes_before_an_installed_one(builder_with, tmp_path, monkeypatch):
    monkeypatch.setattr(kit.WheelPart, "fill", lambda *_: pytest.fail("it was fetched"))
    assert builder_with("3.7.1+rocm7").versions["compiler"] == "triton 3.7.1+rocm7"
    assert installed_triton() == tmp_path / "triton" and str(kit.TRITON.path) not in sys.path
