"""`check` finds the damage that stops AITER or changes what it runs, and passes a sound table."""

import pytest

from engine.core.model import Candidate, Problem
from engine.ops import load_op
from engine.tables.rules import BREAKING
from engine.workflows.check import check_file, look_up
from tests.conformance import made_up
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.harness import OPS
from tests.conformance.made_up import MI355X


class Sound:
    """A table of two good rows, to damage."""

    def __init__(self, aiter, name, folder, dtype=None):
        self.aiter, self.op, self.path = aiter, (op := load_op(name)), folder / op.table.file_name
        self.reader = op.reader_of(aiter.tree, MI355X)
        sizes = {"B": 2, "N": 2048, "K": 4096, "model_dim": 2048, "inter_dim": 512, "expert": 8, "topk": 2}
        base = Problem(tuple((size, sizes.get(size, 1)) for size in op.sizes), dtype or op.dtypes[0])
        layers = [op.table.parts(base.resized(**{op.table.axis: size})) for size in (32, 128)]
        self.problems = [part for parts in layers for part in parts]
        self.rows = [
            made_up.cells_of(op, self.reader, {part: self._kernel(part) for part in parts}) for parts in layers
        ]
        self.header = list(self.reader.dialect.header)
        if name == "bf16":  # a back end that every AITER has, and none runs by default
            self.rows = [row | {"libtype": "hipblaslt"} for row in self.rows]

    def _kernel(self, problem):
        if self.op.name == "bf16":
            return self.op.vendor_baseline(problem)
        usable = (Candidate(each) for each in self.reader.instances if self.op.serves(problem, each))
        fitting = (each for each in usable if not self.op.unsupported_reason(problem, each))
        return next(each for each in fitting if not made_up.is_moe(self.op) or self.op.coupling_key(each) == 64)

    def write(self, header=None, **first_row):
        return made_up.write(self.path, header or self.header, [self.rows[0] | first_row, *self.rows[1:]])

    def rules(self):
        return {each.rule for each in check_file(self.path, self.aiter.tree, kind=self.op.table.aiter).findings}

    def answers(self):
        """AITER's, which `check --shapes` must give too, unless it says that it cannot tell."""
        if not look_up(self.op, self.path, self.aiter.tree, self.problems, MI355X)[0]:
            return self.aiter.answers(self.op.name, [self.path], MI355X, self.problems)
        wrong, answers = disagreements(self.aiter, self.op.name, [self.path], MI355X, self.problems)
        assert_agreed(wrong)
        return answers

    def stops_aiter(self):
        return any(each.fails for each in self.answers())


@pytest.fixture(
    params=[name if name == "a8w8-blockscale" else pytest.param(name, marks=pytest.mark.slow) for name in OPS]
)
def sound(request, aiter, tmp_path):
    return Sound(aiter, request.param, tmp_path)


def test_a_column_is_missed_exactly_when_aiter_needs_it(sound):
    sound.write()
    clean = sound.answers()
    assert (any(each.fails for each in clean), sound.rules()) == (False, set())
    optional = ("gfx", "cu_num", "q_dtype_w", "libtype", "splitK", "kernelName", "block_m", "ksplit", "run_1stage")
    optional += ("bias", "outdtype", "bpreshuffle")
    for name in (name for name in optional if name in sound.header):
        sound.write([each for each in sound.header if each != name])
        needed = sound.stops_aiter() or (name == "kernelName" and sound.answers() != clean)
        assert ("bad-header" in sound.rules()) == needed, name


def test_spaces_after_the_commas(sound):
    sound.path.write_text(sound.write().read_text().replace(",", ", "))
    assert sound.stops_aiter()
    assert "bad-header" in sound.rules()


def test_whatever_changes_aiters_answers_is_found(sound):
    sound.write()
    clean, changed = sound.answers(), 0
    damage = [
        {"kernelId": "999", "kernelName": "gone", "kernelName1": "moe_ck2stages_gone"},
        {"kernelId": "-1", "kernelName": "None", "kernelName2": ""},
        {"M": str(2**63), "token": str(2**63)},
        {"N": "2048.0", "block_m": "64.0"},
        {"splitK": "", "ksplit": ""},
        {"splitK": "0.0"},
        {"splitK": "40"},
        {"libtype": "other"},
        {"libtype": "cktile", "kernelName": "gone"},
        {"q_dtype_w": "fp8"},
        {"outdtype": "bf16"},
        {"bias": "0"},
        {"M": "128", "token": "128", "us": "3.0"},
    ]
    for cells in (each for each in damage if set(each) & set(sound.header)):
        sound.write(**cells)
        if (answers := sound.answers()) != clean:
            changed += 1
            assert sound.rules() & (
                BREAKING if any(each.fails for each in answers) else {*BREAKING, "unused-row", "failed-row"}
            ), cells
    assert changed > 3


def test_a_flydsl_name_is_found_if_aiter_runs_ck_for_it(aiter, tmp_path):
    sound, backends = Sound(aiter, "a8w8-bpreshuffle", tmp_path), []
    for options in ("1x1x3x2", "2x1x1x3x0"):
        sound.write(libtype="flydsl", kernelName=f"flydsl_bpreshuflle_16x64x512_F8_F8_B16_{options}_default")
        backends.append(sound.answers()[0].backend)
        assert ("unused-row" in sound.rules()) == (backends[-1] == "ck")
    assert "ck" in backends


def test_rows_that_differ_only_in_activation_are_found_if_aiter_confuses_them(aiter, tmp_path):
    silu, gelu = (Sound(aiter, "moe-2stage", tmp_path, dtype) for dtype in ("fp8", "fp8-gelu"))
    gelu.rows = [silu.rows[0] | {"run_1stage": "1", "kernelName1": "_ZN5aiter4siluE"}, *gelu.rows]
    gelu.write()
    assert ("activation-collision" in gelu.rules()) == (gelu.answers()[0].kernel == "_ZN5aiter4siluE")


@pytest.mark.slow
@pytest.mark.parametrize("change", [{}, {"cu_num": "128", "us": "3.0"}, {"header": "shorter"}], ids=str)
def test_two_tables_that_aiter_merges_badly_are_found(aiter, tmp_path, change):
    sound = Sound(aiter, "a8w8", tmp_path)
    sound.write()
    alone = sound.answers()
    header = sound.header[: -1 if "header" in change else None]
    other = made_up.write(
        tmp_path / "other.csv",
        header,
        [sound.rows[0] | change | {"M": "8"} if "header" in change else sound.rows[0] | change],
    )
    wrong, answers = disagreements(aiter, "a8w8", [other, sound.path], MI355X, sound.problems)
    assert_agreed(wrong)
    rules = {each.rule for each in check_file(sound.path, aiter.tree, beside=[other]).findings}
    assert bool(rules & BREAKING) == (answers != alone or not change)
