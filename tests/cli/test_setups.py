"""Listing and choosing a session's setups on the command line."""

import csv
import shutil
from contextlib import closing

import pytest

from engine.core.paths import ROOT
from engine.session.store import Session
from workbench.cli.main import main


@pytest.fixture
def path(tmp_path):
    """Measured, and then swept on the emulator by an earlier release."""
    return shutil.copyfile(ROOT / "tests/data/format-2.ckw", tmp_path / "s.ckw")


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_setups_are_listed_measured_first_while_the_file_is_written(path, capsys):
    with closing(Session(path)):
        assert main(["setups", str(path)]) == 0
    out, err = capsys.readouterr()
    assert [(row["setup"], row["source"], row["problems"]) for row in rows(out)] == [
        ("1", "measured", "3"),
        ("2", "estimated", "3"),
    ]
    assert "another program is writing it" in err


@pytest.mark.parametrize(("op", "numbers"), [("a8w8", ["1", "2"]), ("bf16", [])])
def test_only_the_named_ops_setups_are_listed(path, capsys, op, numbers):
    assert main(["setups", str(path), "--op", op]) == 0
    assert [row["setup"] for row in rows(capsys.readouterr().out)] == numbers


def test_compare_takes_the_measurements_unless_a_setup_is_named(path, capsys):
    assert main(["compare", str(path), str(path)]) == 0
    out, err = capsys.readouterr()
    assert [row["b_us"] for row in rows(out)] == ["44.0", "40.0", "86.0"] and "this is 1: a8w8 for MI355X" in err
    assert main(["compare", str(path), str(path), "--setup", "1,2"]) == 0
    assert [(row["a_us"], row["b_us"]) for row in rows(capsys.readouterr().out)][:2] == [("44.0", ""), ("40.0", "")]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("compare S S --setup 3", "no setup 3: the session has 1, 2"),
        ("compare S S --op bf16", "no results of bf16"),
        ("compare a.csv b.csv --setup 1", "neither A nor B is a session"),
        ("--setup 3 S", "no setup 3"),
        ("sweep --setup 1", "give an existing --session"),
        ("sweep --session S --setup 2 --op bf16", "setup 2 is of a8w8"),
        ("setups absent.ckw", "absent.ckw: cannot be read"),
    ],
)
def test_a_setup_that_is_not_there_is_refused(path, capsys, words, error):
    assert main([str(path) if word == "S" else word for word in words.split()]) == 2
    assert error in capsys.readouterr().err
