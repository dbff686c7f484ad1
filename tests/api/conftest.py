import pytest

from tests.support import simulated


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in ("auditing", "checking"):
        monkeypatch.setattr(f"workbench.api.{module}.amd_gpu_here", lambda: None)


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """A function after which workers see a made-up MI300X with these faults. It returns the folder of their logs."""

    def install(candidate_s=0.0, **faults):
        for name, value in simulated.environment(tmp_path / "cache", ["MI300X"], candidate_s, **faults).items():
            monkeypatch.setenv(name, value)
        return tmp_path / "cache"

    return install
