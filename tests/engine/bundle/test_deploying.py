"""A bundle's scripts, run in real shells."""

import shutil

import pytest

from engine.tables.triton_dialect import CONFIGS
from engine.workflows.check import check_file
from tests.support.bundles import bundle, configs_script, sourced
from tests.support.table_boards import rows_of

TABLE, VARIABLE = "bf16_tuned_gemm.csv", "AITER_CONFIG_GEMM_BF16"


@pytest.fixture
def folder(recorder, tmp_path):
    """A bundle that has been moved to where its path needs quoting."""
    bundle(recorder, tmp_path / "out")
    return (tmp_path / "out").rename(tmp_path / "it's $HOME `here` *")


def configs(aiter):
    return {file: file.read_bytes() for file in (aiter.root / CONFIGS).rglob("*") if file.is_file()}


def rules(path, aiter):
    return {each.rule for each in check_file(path, aiter).findings}


def test_a_table_is_used_only_while_its_configs_are_installed(folder, aiter):
    before, shipped = configs(aiter), aiter.configs / TABLE
    status, variables, said = sourced(folder, aiter.root)
    assert (status, variables) == (1, {}) and "its Triton configs are not installed" in said
    assert rules(folder / TABLE, aiter) - rules(shipped, aiter) == {"missing-config"}

    assert [configs_script(folder, "install", aiter.root).returncode for _ in range(2)] == [0, 0]
    assert sourced(folder, aiter.root) == (0, {VARIABLE: str(folder / TABLE)}, "")
    assert rules(folder / TABLE, aiter) == rules(shipped, aiter)
    assert len(rows_of(folder / TABLE)) == len(rows_of(shipped)) + 1

    assert [configs_script(folder, "undo", aiter.root).returncode for _ in range(2)] == [0, 0]
    assert configs(aiter) == before and sourced(folder, aiter.root)[:2] == (1, {})


def test_undo_restores_what_was_replaced_and_leaves_a_later_change(folder, aiter):
    ours = next((folder / "triton").rglob("*.json"))
    theirs = aiter.root / CONFIGS / ours.relative_to(folder / "triton")
    theirs.write_text("earlier")
    configs_script(folder, "install", aiter.root)
    theirs.write_text("later")
    assert configs_script(folder, "undo", aiter.root).returncode == 1 and theirs.read_text() == "later"
    configs_script(folder, "install", aiter.root)
    assert configs_script(folder, "undo", aiter.root).returncode == 0 and theirs.read_text() == "earlier"


def test_with_no_aiter_nothing_is_installed_or_set(folder, tmp_path):
    done = configs_script(folder, "install", tmp_path)
    assert done.returncode == 1 and "AITER was not found" in done.stderr
    assert sourced(folder, tmp_path)[:2] == (1, {})


@pytest.mark.parametrize("shell", ["sh", "zsh"])
def test_other_shells_source_it(folder, aiter, shell):
    if not shutil.which(shell):
        pytest.skip(f"there is no {shell}")
    configs_script(folder, "install", aiter.root)
    cwd = folder if shell == "sh" else "/"
    assert sourced(folder, aiter.root, shell, cwd) == (0, {VARIABLE: str(folder / TABLE)}, "")


def test_a_path_that_aiter_would_split_is_refused(folder, aiter):
    configs_script(folder, "install", aiter.root)
    status, variables, said = sourced(folder.rename(folder.with_name("a:b")), aiter.root)
    assert (status, variables) == (1, {}) and "colons" in said
