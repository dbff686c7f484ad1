"""`check` of Triton configs, through the command line, real workers and the real compiler."""

import csv
import json

import pytest

from engine.ops import load_op
from engine.tables.triton_dialect import CONFIGS
from engine.tables.triton_probes import kernel_files
from engine.workflows.check_configs import check_configs
from tests.support.triton_trees import copy_of
from workbench.cli.main import main

GOOD = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1, "cache_modifier": None}
NAME, FAMILY = "MI300X-GEMM-A16W16-N=96-K=512.json", load_op("bf16").family


@pytest.fixture
def check(tree, capsys, tmp_path, monkeypatch):
    """Write these files, check the first or a folder, and return the findings and what else was said."""
    monkeypatch.chdir(tmp_path)

    def run(files, *words, path=None):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            is_raw = isinstance(content, bytes)
            (tmp_path / name).write_bytes(content if is_raw else json.dumps(content, indent=1).encode())
        status = main(["check", str(path or next(iter(files))), "--csv", *map(str, words)])
        out, err = capsys.readouterr()
        rows = list(csv.DictReader(out.splitlines()))
        assert status == (1 if rows else 0 if out else 2)
        return rows, err

    return run


def rules(rows):
    return [row["rule"] for row in rows]


def without(key):
    return {name: value for name, value in GOOD.items() if name != key}


TEXT = json.dumps(GOOD)


@pytest.mark.parametrize(
    ("content", "rule", "words"),
    [
        (b'{\n"any": {,}}', "bad-json", "line 2"),
        (b"", "bad-json", "not JSON"),
        ([GOOD], "bad-json", "does not map"),
        (f'{{"any": {TEXT}}}'.encode("utf-8-sig"), "bad-json", "byte order mark"),
        (f'{{"any": {TEXT}}}'.encode("utf-16"), "bad-json", "UTF-8"),
        (f'{{"any": {TEXT}, "any": {TEXT}}}'.encode(), "duplicate-key", "only the last"),
        ({"any": without("GROUP_SIZE_M")}, "bad-config", "lacks GROUP_SIZE_M"),
        ({"any": {**GOOD, "num_wraps": 4}}, "bad-config", "has num_wraps"),
        ({"any": {**GOOD, "BLOCK_SIZE_M": "16"}}, "bad-config", "whole numbers"),
        ({"any": None}, "bad-config", "not a config"),
        ({"M_LEQ_48": GOOD, "any": GOOD, "note": "mine"}, "unused-bucket", "bounds are 4, 8"),
        ({"M_LEQ_64": GOOD}, "no-bucket", "M = 65 or more"),
    ],
)
def test_what_aiter_cannot_read_is_found_with_no_compiler(check, content, rule, words):
    ((row,), _) = check({NAME: content}, "--sample", 0)
    assert (row["file"], row["rule"]) == (NAME, rule) and words in row["message"]


def test_a_file_that_this_aiter_would_not_look_for(check):
    names = "gfx942-GEMM-A16W16.json", NAME.lower(), "MI300X-GEMM-A8W8-N=96-K=512.json", "MI300X-MOE-FP8.json", NAME
    files = {f"configs/{name}": {"any": without("cache_modifier") if "A8W8" in name else GOOD} for name in names}
    rows, said = check(files, "--sample", 0, path="configs")
    assert {row["file"]: row["rule"] for row in rows} == {f"configs/{name}": "unread-file" for name in names[:3]}
    assert "Left out: 1 JSON file" in said and "4 files, 0 of 4 configs" in said


def test_todays_buckets_and_layouts(check, today, tmp_path):
    aiter = copy_of(today, tmp_path / "aiter", FAMILY, "gfx942", nested=True).root
    flat, nested = f"{CONFIGS}/gemm/gfx942-", f"{CONFIGS}/gfx942/triton/gemm/gemm_a16w16/"
    buckets = {"M_LEQ_16": GOOD, "M_GEQ_64": GOOD}
    files = {f"aiter/{where}GEMM-A16W16-N=96-K=512.json": buckets for where in (flat, nested)}
    files[f"aiter/{nested}GEMM-A16W16-N=1-K=1.json"] = b"{"
    rows, _ = check(files, "--sample", 0, "--gpu", "MI300X", path=aiter / CONFIGS)  # its own tree gives the rules
    assert rules(rows) == ["unread-file", "no-bucket", "bad-json", "no-bucket"]
    assert "hides every flat file" in rows[0]["message"] and "M = 17 to 63," in rows[1]["message"]
    (row,), _ = check({"gfx942-GEMM-A8W8.json": {"M_GEQ_1": GOOD, "any": GOOD}}, "--sample", 0, "--aiter", today.root)
    assert (row["line"], row["rule"]) == ("9", "unused-bucket")


@pytest.mark.parametrize(
    ("name", "words", "said"),
    [
        ("mine.json", [], "pass --op"),
        ("GEMM-A16W16.json", [], "pass --gpu"),
        (NAME, ["--gpu", "MI355X"], "and not"),
        (NAME, ["--repair"], "--repair is for tuned tables"),
        (NAME, ["--dtype", "int4"], "no dtype int4"),
        ("gfx1250-GEMM-A16W16.json", [], "Gluon"),
    ],
)
def test_what_is_not_told_is_asked_for(check, name, words, said):
    assert said in check({name: {"any": GOOD}}, *words)[1]


def test_each_bucket_is_compiled_and_emulated_and_a_compiler_crash_costs_one(check, tree, tmp_path):
    """The altered AITER aborts at one config's compile, and at another loses the last row of an odd M."""
    aiter = copy_of(tree, tmp_path / "aiter", FAMILY)
    wrapper, kernel = kernel_files(aiter, FAMILY)
    crash = '    if config["GROUP_SIZE_M"] == 7:\n        __import__("os").abort()\n    grid = lambda'
    wrapper.write_text(wrapper.read_text().replace("    grid = lambda", crash))
    kernel.write_text(kernel.read_text().replace("[:, None] < M)", "[:, None] < M - M % 2 * (GROUP_SIZE_M == 5))"))
    buckets = {
        "M_LEQ_4": {**GOOD, "GROUP_SIZE_M": 7},
        "M_LEQ_8": {**GOOD, "BLOCK_SIZE_N": 48},
        "M_LEQ_16": {**GOOD, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "num_stages": 5},
        "M_LEQ_32": {**GOOD, "GROUP_SIZE_M": 5},
        "any": GOOD,
    }
    rows, said = check({NAME: buckets}, "--aiter", aiter.root)
    assert rules(rows) == ["compile-error", "compile-error", "too-much-lds", "wrong-output"]
    crashed, refused, _, wrong = (row["message"] for row in rows)
    assert "the compiler crashed: Aborted" in crashed and "does not compile" in refused
    assert wrong.startswith("M_LEQ_32, at 31×96×512 bf16: 96 of") and "5 of 5 configs tried on the emulator" in said


def test_a_stop_keeps_what_was_found(tree, tmp_path):
    (tmp_path / NAME).write_text(json.dumps({"M_LEQ_64": GOOD}))
    checked = check_configs(tmp_path / NAME, tree, stopped=lambda: True)
    assert checked.summary == "1 file, 0 of 1 config tried on the emulator before the stop: 1 no-bucket"


def test_a_table_beside_the_configs_does_not_pass_for_checked(check):
    files = {f"out/triton/{NAME}": {"any": GOOD}, "out/bf16_tuned_gemm.csv": b"M,N,K\n"}
    rows, said = check(files, "--sample", 0, path="out")
    assert not rows and "out/bf16_tuned_gemm.csv is not checked" in said
