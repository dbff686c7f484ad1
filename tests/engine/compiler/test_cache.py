import os
import time

import pytest

from engine.compiler import cache, eviction
from engine.core.errors import UserError


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_TRUSTED_S", 0)
    return tmp_path / "builds"


def make(folder):
    (folder / "code").write_bytes(b"x" * 1000)


def link(folder):
    (folder / "code").symlink_to("../first/code")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: (folder / "code").write_bytes(b"x" * 999 + b"y"),
        lambda folder: (folder / "code").write_bytes(b""),
        lambda folder: (folder / "code").unlink(),
        lambda folder: (folder / ".checksums").write_bytes(b""),
        lambda folder: (folder / ".checksums").unlink(),
    ],
)
def test_a_damaged_entry_is_made_again(spoil):
    spoil(cache.ensure("first", make))
    assert not cache.intact("first")
    assert (cache.ensure("first", make) / "code").read_bytes() == b"x" * 1000
    cache.ensure("first", None)


def test_damage_shows_through_links_and_aliases():
    cache.alias("other", cache.ensure("first", make))
    cache.ensure("second", link)
    assert cache.intact("second") and cache.intact("other")
    (cache.entry("first") / "code").write_bytes(b"")
    assert not cache.intact("second") and not cache.intact("other")


def test_the_cap_removes_what_was_used_longest_ago_and_nothing_in_use(builds):
    for hours, key in enumerate(["new", "old", "older", "first", "oldest"]):
        os.utime(cache.ensure(key, make), (0, time.time() - hours * 4000))
    assert cache.intact(cache.ensure("second", link).name)
    eviction.trim(builds, 3500)
    assert {path.name for path in builds.glob("[!.d]*")} == {"new", "old", "first", "second"}
    eviction.trim(builds, 0)
    assert {path.name for path in builds.glob("[!.d]*")} == {"new", "first", "second"}


def test_a_build_trims_the_cache_to_the_users_cap(builds, monkeypatch):
    os.utime(cache.ensure("old", make), (0, 0))
    os.utime(builds / ".trimmed", (0, 0))
    monkeypatch.setenv(eviction.CAP_VARIABLE, "lots")
    with pytest.raises(UserError, match="not a number"):
        cache.ensure("first", make)
    monkeypatch.setenv(eviction.CAP_VARIABLE, "0.000002")
    cache.ensure("new", make)
    assert not (builds / "old").exists()
