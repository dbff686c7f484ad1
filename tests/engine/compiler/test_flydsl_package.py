"""Which FlyDSL is used."""

import sys

import pytest

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree
from engine.compiler.flydsl_package import flydsl_in_use, pinned_flydsl


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", 'FLYDSL_VERSION = "flydsl==0.2.4.dev7"\n'),
        ("requirements.txt", "\ufeffFlyDSL == 0.2.4.dev7\r\npandas\r\n"),
        ("amd_aiter-0.1.20.dist-info/METADATA", "Requires-Dist: flydsl==0.2.4.dev7\n"),
    ],
)
def test_the_trees_pin_is_what_would_be_fetched(tmp_path, name, text):
    tree = AiterTree(tmp_path, "option")
    assert pinned_flydsl(tree) == kit.FLYDSL
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    assert pinned_flydsl(tree).requirement == "flydsl==0.2.4.dev7"


def test_the_users_own_comes_before_the_pin(tmp_path, monkeypatch):
    (tmp_path / "flydsl").mkdir()
    (tmp_path / "flydsl/__init__.py").touch()
    (tmp_path / "requirements.txt").write_text("flydsl==0.0.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flydsl", raising=False)
    assert flydsl_in_use(AiterTree(tmp_path, "option")) == tmp_path / "flydsl"
