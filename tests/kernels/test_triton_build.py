"""The real builder, with the oldest and the newest Triton, which are fetched into the cache. No GPU is needed."""

import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from engine.compiler import kit
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.paths import ROOT
from engine.ops import load_op
from engine.ops.base import Environment
from engine.ops.triton.build import NEWEST_TRITON, OLDEST_TRITON, TritonBuilder

ARCHS = ("gfx942", "gfx950", "sm_90")
VERSIONS = os.environ.get("CK_WORKBENCH_TEST_TRITON", f"{OLDEST_TRITON} {NEWEST_TRITON}").split()
CASE = Case(Problem.of("int8", M=1, N=16, K=128))
TILE = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 128}


@dataclass(frozen=True)
class Triton(kit.Part):
    """One version for this Python, in a folder of its own."""

    version: str

    def fill(self, part, scratch, tick):
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", part]
        command = [sys.executable, "-m", "pip", "install", *options, f"triton=={self.version}"]
        subprocess.run(command, env={**os.environ, "TMPDIR": str(scratch)}, check=True)


def probe(step, version, tree, cache):
    folder = f"triton-{version}-{sysconfig.get_config_var('SOABI')}"
    triton = Triton(folder, f"Triton {version}", 290, version).ensure()
    variables = {"PYTHONPATH": f"{triton}{os.pathsep}{ROOT}", "CK_WORKBENCH_CACHE": str(cache)}
    command = [sys.executable, ROOT / "tests/support/triton_probe.py", step, tree.root, *ARCHS]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_a_launch_finds_what_was_built_without_torch(request, tmp_path, version, aiter):
    tree = request.getfixturevalue(aiter)
    built = probe("build", version, tree, tmp_path)
    assert built["triton"] == version
    for gfx in ARCHS:
        assert len(set(filter(None, built[gfx]["artefacts"]))) == 3
        assert not built[gfx]["imported torch"]
    reducing = int(aiter == "today")  # the second kernel of AITER's split-K config
    assert built["binaries"] == [".cubin"] * 3 + [".hsaco"] * (6 + reducing)

    launched = probe("launch", version, tree, tmp_path)
    for gfx in ARCHS:
        assert [in_cache for _, in_cache in launched[gfx]["kernels"]] == [True] * (3 + reducing * (gfx == "gfx942"))
        if aiter == "today":
            assert "BLOCK_SIZE_K_64_" in launched[gfx]["kernels"][-2][0]  # of 128, at K=96
    assert launched["binaries"] == built["binaries"]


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
