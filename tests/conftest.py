import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree
from engine.devices.driver import has_driver
from tests.support import emulated_aiter, simulated, toy_flydsl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    """A test that calls `verify` of kernels.py has a twin, marked `amd`, in which that runs on the real card."""
    if "verify" in metafunc.function.__code__.co_names:
        marks = [pytest.mark.amd, pytest.mark.skipif(not has_driver(amd=True), reason="no AMD GPU")]
        metafunc.parametrize("kernel_device", ["emulator", pytest.param("gpu", marks=marks)], indirect=True)


@pytest.fixture(autouse=True)
def kernel_device(request):
    with pytest.MonkeyPatch.context() as patch:
        if hasattr(request, "param"):
            patch.setattr("tests.support.kernels.DEVICE", request.param)
        yield


@pytest.fixture(scope="session")
def samples():
    """AMD's sample files, which are kept beside the checkout and not in it."""
    path = Path(__file__).resolve().parents[2] / "shared/samples"
    if not path.is_dir():
        pytest.skip("../shared/samples is absent")
    return path


@pytest.fixture(scope="session")
def tree():
    return AiterTree(kit.AITER.ensure(), "kit")


@pytest.fixture(scope="session")
def toy_tree(tree, tmp_path_factory):
    """The kit's AITER with a FlyDSL kernel of our own, and one shipped row for it."""
    return toy_flydsl.toy_tree(tree, tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def today(tree):
    """A recent checkout of AITER, with the kit's CK."""
    if not (path := os.environ.get("CK_WORKBENCH_TEST_AITER")):
        pytest.skip("CK_WORKBENCH_TEST_AITER names no checkout of AITER")
    return AiterTree(Path(path), "option", tree.ck)


@pytest.fixture(scope="session")
def newer(today):
    """A recent AITER with a CK of 2026."""
    if not (path := os.environ.get("CK_WORKBENCH_TEST_CK")):
        pytest.skip("CK_WORKBENCH_TEST_CK names no newer CK")
    return AiterTree(today.root, "option", Path(path))


@pytest.fixture
def cpu_card(tmp_path, monkeypatch):
    """Workers have an MI300X on which the real bench runs. See simulated/cpu_card.py."""
    for name, value in simulated.environment(tmp_path / "cache", ["MI300X"], in_full=True).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def install_aiter(tmp_path, monkeypatch):
    """A function after which child processes have the kit's AITER, running on the emulator. It returns the folder."""

    def install(target, beside=None):
        for name, value in emulated_aiter.environment(tmp_path / "emulated-aiter", target, beside).items():
            monkeypatch.setenv(name, value)
        return tmp_path / "emulated-aiter"

    return install


@pytest.fixture
def go_bare(tmp_path, monkeypatch):
    """A function after which the cache is empty, and no program starts and no connection opens.

    To try either fails the test, unless the function was told that `workers` may be tried.
    """
    cache, tried = tmp_path / "empty cache", []

    def refuse(name, fails_test, *_, **__):
        tried.extend([name] * fails_test)
        raise OSError("not on this machine")

    def begin(workers=False):
        cache.mkdir()
        monkeypatch.setenv("CK_WORKBENCH_CACHE", str(cache))
        monkeypatch.setattr("subprocess.Popen.__init__", partial(refuse, "a program", not workers))
        for name in ("socket.socket.connect", "socket.getaddrinfo"):
            monkeypatch.setattr(name, partial(refuse, name, True))

    yield begin
    assert (tried, list(cache.iterdir())) == ([], [])
