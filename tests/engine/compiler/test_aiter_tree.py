"""Which sources, version and compilers an AITER tree has, and what a damaged one says."""

import shutil
import subprocess

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.paths import ASSETS
from tests.support.table_files import command


@pytest.fixture
def copy(tree, tmp_path):
    """The kit's AITER, laid out as a checkout, without CK."""
    root = tmp_path / "checkout"
    shutil.copytree(tree.package, root / "aiter", ignore=shutil.ignore_patterns("triton", "__pycache__"))
    shutil.copytree(tree.csrc, root / "csrc")
    return AiterTree(root, "option")


def test_ck_dir_moves_ck_unless_the_option_does(tree, copy, monkeypatch):
    real = tree.ck
    monkeypatch.setenv("CK_DIR", str(real))
    assert copy.ck == real
    monkeypatch.setenv("CK_DIR", str(copy.root))
    assert AiterTree(copy.root, "option", real).ck == real
    with pytest.raises(UserError, match="correct CK_DIR"):
        _ = copy.ck


def test_ck_config_comes_from_the_aiter_that_ck_lies_in_if_ours_has_none(tree, copy):
    borrowing = AiterTree(copy.root, "option", tree.ck)
    assert any((folder / "ck/config.h").is_file() for folder in borrowing.ck_includes)
    (own := copy.third_party / "ck_helper").mkdir(parents=True)
    assert borrowing.ck_includes[-1] == own


def test_the_meta_folder_moves_only_in_a_tree_that_reads_its_variable(tree, copy, monkeypatch):
    elsewhere = tree.csrc.parent
    monkeypatch.setenv("AITER_META_DIR", str(elsewhere))
    assert copy.csrc == copy.root / "csrc"
    with (copy.package / "jit/core.py").open("a") as core:
        core.write('named = os.environ.get("AITER_META_DIR")\n')
    assert (copy.csrc, copy.ck) == (elsewhere / "csrc", elsewhere / "3rdparty/composable_kernel")
    monkeypatch.setenv("AITER_META_DIR", str(copy.package))  # which has no csrc
    assert copy.csrc == copy.root / "csrc"


def test_a_checkout_has_its_version_from_git(copy):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", "-C", copy.root, *who, *words], text=True).strip()

    def version():
        return AiterTree(copy.root, "option").version

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "one")
    assert version() == "0.1.7.post2.dev18"  # with no tag, the build's own says more
    (copy.package / "_version.py").unlink()
    assert version() == f"commit {git('rev-parse', '--short', 'HEAD')}"
    git("tag", "v0.1.30")
    git("commit", "-q", "--allow-empty", "-m", "two")
    git("tag", "archive/other")
    assert version() == f"0.1.30-1-g{git('rev-parse', '--short', 'HEAD')}"
    shutil.rmtree(copy.root / ".git")
    assert copy.label == f"the AITER in {copy.root}"


@pytest.mark.parametrize("content", [b"\xff\xfe\x00", b"__version__ = "])
def test_a_broken_version_file_is_named(copy, content):
    (copy.package / "_version.py").write_bytes(content)
    with pytest.raises(UserError, match=r"_version\.py: AITER's version file is damaged"):
        _ = copy.version


@pytest.mark.parametrize(
    ("op", "file"),
    [
        ("a8w8", "ck_gemm_a8w8/gemm_a8w8_common.py"),
        ("a8w8-bpreshuffle", "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_common.py"),
        ("moe-2stage", "ck_gemm_moe_2stages_codegen/gemm_moe_ck2stages_common.py"),
    ],
)
def test_a_damaged_table_of_instances_is_one_line(copy, capsys, op, file):
    path = copy.csrc / file
    whole = path.read_text()
    lists = "kernels_list = {0}\ngemm1_kernels_dict = dict.fromkeys(gemm1_kernels_dict, {0})" if "moe" in op else ""
    endings = ["def (", "import absent_module", "raise SystemExit(3)", "\0"]
    endings += [(lists or "kernels_list = {0}").format(each) for each in ("{0: 5}", "None")]
    for text in (None, "", *(f"{whole}\n{ending}\n" for ending in endings)):
        path.unlink() if text is None else path.write_text(text)
        status, _, said = command(
            capsys, "rank", "-i", ASSETS / f"shapes/{op}.csv", "--op", op, "--aiter", copy.root, "--gpu", "MI300X"
        )
        assert (status, said.count("\n"), path.name in said) == (2, 1, True), said
