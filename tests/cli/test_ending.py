"""The steps that a sweep prints after its export."""

import os
import shlex
from pathlib import Path

import pytest

from engine.core.commands import Options
from engine.ops.a8w8.instances import read_instances
from tests.support.table_boards import board_of, gemm, rows_of
from workbench.cli.arguments import parse
from workbench.cli.commands.ending import conclude
from workbench.cli.main import main


@pytest.fixture
def said_after_export(tree, tmp_path, monkeypatch, capsys):
    """Exports a sweep whose --aiter was a relative path, and returns the words of its merge, and all that was said."""
    monkeypatch.chdir(tmp_path)
    Path("my aiter").symlink_to(tree.root)
    header = (tree.package / "configs/a8w8_tuned_gemm.csv").read_text().splitlines()[0]

    def export(host=""):
        board = board_of({gemm(1, n=512): {34: 10.0}}, read_instances(tree), dialect=header)
        options = Options("a8w8", aiter=Path("my aiter"), host=host)
        assert conclude(board, list(board.plans), Path("t.csv"), None, options, parse(["sweep"])) == 0
        said = capsys.readouterr().err
        return shlex.split(said.partition("ck-workbench ")[2].splitlines()[0]), said

    return export


def test_the_printed_merge_names_the_users_aiter_and_runs_in_any_folder(said_after_export, tmp_path):
    words, said = said_after_export()
    assert words[words.index("--aiter") + 1] == str(tmp_path / "my aiter") and "add --aiter DIR" not in said
    os.chdir(tmp_path.parent)
    assert main(words) == 0
    assert len(rows_of(tmp_path / "t-deployed.csv")) > 1


def test_the_printed_merge_does_not_name_another_machines_aiter(said_after_export):
    words, said = said_after_export(host="server")
    assert "--aiter" not in words and "add --aiter DIR" in said
