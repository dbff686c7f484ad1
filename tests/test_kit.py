import hashlib
import zipfile

import pytest

from engine.compiler.kit import WheelPart
from engine.errors import UserError


@pytest.fixture
def wheel_hash(tmp_path, monkeypatch):
    """A wheel in a folder that pip takes as its only index."""
    wheel = tmp_path / "toy-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("toy/wanted.h", "yes")
        archive.writestr("bulk/unwanted.so", "no")
        archive.writestr("toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
        archive.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    return hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_a_part_is_fetched_once_and_only_what_is_needed_is_kept(wheel_hash):
    part, first, second = WheelPart("toy", "the toy", 1, "toy==1.0", wheel_hash, ("toy/",)), [], []
    assert [path.name for path in part.ensure(first.append).rglob("*.*")] == ["wanted.h"]
    part.ensure(second.append)
    assert (first[0], second) == ("Fetching the toy (1 MB)", [])


@pytest.mark.parametrize(("requirement", "words"), [("toy==1.0", "SHA-256"), ("toy==2.0", "cannot fetch the toy")])
def test_a_failed_fetch_leaves_nothing(wheel_hash, requirement, words):
    part = WheelPart("toy", "the toy", 1, requirement, "0" * 64, ("toy/",))
    with pytest.raises(UserError, match=words):
        part.ensure()
    assert not [path for path in part.path.parent.iterdir() if path.is_dir()]
