import hashlib
import os
import zipfile
from dataclasses import replace

import pytest

from engine.compiler.kit import TRITON, WheelPart
from engine.compiler.kit_archive import pack, unpack
from engine.core.errors import UserError


@pytest.fixture
def wheel_hash(tmp_path, monkeypatch):
    """A wheel in a folder that pip takes as its only index."""
    wheel = tmp_path / "toy-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("toy/wanted.h", "yes")
        program = zipfile.ZipInfo("toy/bin/tool")
        program.external_attr = 0o755 << 16
        archive.writestr(program, "#!/bin/sh")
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


def test_a_part_within_another_is_copied_and_not_fetched_again(wheel_hash, monkeypatch):
    whole = WheelPart("whole", "the toy", 1, "toy==1.0", wheel_hash, ("toy", "bulk"), drop=("toy-",))
    assert sorted(path.name for path in whole.ensure().iterdir()) == ["bulk", "toy"]
    monkeypatch.delenv("PIP_FIND_LINKS")
    part = replace(whole, folder="part", keep=("toy/bin/",), within=whole).ensure()
    assert [path.name for path in part.rglob("*") if path.is_file()] == ["tool"]
    assert os.access(part / "toy/bin/tool", os.X_OK)


def test_a_kit_packed_with_another_python_unpacks_without_its_triton(wheel_hash, tmp_path, monkeypatch):
    toy, packed, said = WheelPart("toy", "the toy", 1, "toy==1.0", wheel_hash, ("toy/",)), tmp_path / "kit.tgz", []
    pack(packed, print, [toy])
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "far"))
    unpack(packed, said.append, [toy, TRITON])
    assert toy.path.is_dir() and not TRITON.path.exists() and "another Python" in said[0]


@pytest.mark.parametrize(("requirement", "words"), [("toy==1.0", "SHA-256"), ("toy==2.0", "cannot fetch the toy")])
def test_a_failed_fetch_leaves_nothing(wheel_hash, requirement, words):
    part = WheelPart("toy", "the toy", 1, requirement, "0" * 64, ("toy/",))
    with pytest.raises(UserError, match=words):
        part.ensure()
    assert not [path for path in part.path.parent.iterdir() if path.is_dir()]


def test_a_packed_kit_unpacks_on_a_machine_with_no_index(wheel_hash, tmp_path, monkeypatch):
    parts, packed = [WheelPart("toy", "the toy", 1, "toy==1.0", wheel_hash, ("toy/",))], tmp_path / "kit.tgz"
    pack(packed, print, parts)
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "far"))
    monkeypatch.delenv("PIP_FIND_LINKS")
    sound = packed.read_bytes()
    for damaged in (sound[:-20], sound[:-8] + bytes(8), b"M,N,K\n"):
        packed.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            unpack(packed, print, parts)
    packed.write_bytes(sound)
    with pytest.raises(UserError, match="same release"):
        unpack(packed, print, [replace(parts[0], folder="toy-2")])
    assert not list((tmp_path / "far/kit").iterdir())
    unpack(packed, print, parts)
    assert (parts[0].ensure() / "toy/wanted.h").read_text() == "yes"
