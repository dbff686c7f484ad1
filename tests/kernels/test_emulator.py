import pytest
import torch

from engine.compiler import cache
from engine.compiler.library import EmulatedLibrary, KernelFault
from engine.compiler.toolchain import BuildError
from engine.core.model import Target
from engine.core.paths import CSRC
from engine.devices.guarded import GuardedBuffer, make_read_only
from engine.devices.verdict import judge
from tests.support.kernels import MI300X, compiler_with

FILES = {path.name: path.read_text() for path in (CSRC / "testing").glob("toy.*")}


@pytest.fixture(scope="module")
def run(tree, tmp_path_factory):
    compiler = compiler_with(tree, tmp_path_factory.mktemp("toy"), "toy", FILES)

    def run(kind):
        out, source = GuardedBuffer([128], torch.int32), GuardedBuffer([128], torch.int32).tensor
        out.poison()
        make_read_only(source.copy_(torch.arange(128)))
        (key,) = compiler.build([(f"Is<{kind}>", [0])])
        EmulatedLibrary(cache.entry(key), MI300X).launch([out.tensor.data_ptr(), source.data_ptr()], [0])
        return out

    return run


def test_waves_meet_at_a_barrier_and_share_lds(run):
    out = run("kSound")
    assert out.tensor.tolist() == list(range(127, -1, -1))
    assert out.margins_intact()


def test_a_barrier_does_not_wait_for_a_wave_that_has_ended(run):
    assert run("kOneWaveEndsEarly").tensor[:64].tolist() == list(range(127, 63, -1))


def test_without_the_barrier_a_wave_reads_poisoned_lds(run):
    assert run("kSkipsBarrier").tensor[:64].tolist() == [-1] * 64


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("kWritesPastEnd", "illegal memory access"),
        ("kReadsPastEnd", "illegal memory access"),
        ("kWritesInput", "illegal memory access"),
        ("kEndsBeforeBarrier", "barrier was reached by only part of a wave"),
        ("kHalfWaveMfma", "only part of a wave"),
        ("kTraps", "trapped"),
    ],
)
def test_a_fault_is_reported_and_the_next_launch_works(run, kind, words):
    with pytest.raises(KernelFault, match=words):
        run(kind)
    assert run("kSound").tensor[0] == 127


def test_a_write_just_before_the_output_shows_in_its_margin(run):
    assert not run("kWritesBeforeStart").margins_intact()


@pytest.mark.parametrize(
    ("kind", "name"), [("kUnknownIntrinsic", "llvm.amdgcn.ds.permute"), ("kUnknownAssembly", "v_not_b32")]
)
def test_what_is_not_modelled_is_refused_by_name(run, kind, name):
    with pytest.raises(BuildError, match=name):
        run(kind)


def test_gfx1250s_buffers_are_not_taken_for_the_older_kind(run, tree, tmp_path):
    assert run("kUsesBuffer").tensor.tolist() == list(range(128))
    compiler = compiler_with(tree, tmp_path, "toy", FILES, Target("gfx1250", 256))
    with pytest.raises(BuildError, match="gfx1250's buffer resources"):
        compiler.build([("Is<kUsesBuffer>", [0])])


@pytest.mark.parametrize(
    ("count", "value", "exact", "words", "ratio"),
    [
        (0, 0, False, "", 0.0),
        (1, 100.5, True, "1 of 100 outputs differ", None),
        (1, 100.5, False, "", 0.0),
        (5, 103, False, "", 0.05),
        (6, 103, False, "above the limit", 0.06),
        (1, 170, False, "off by 70", 0.01),
        (1, float("nan"), False, "not finite", 0.01),
        (1, float("inf"), False, "not finite", 0.0),
    ],
)
def test_the_verdict_follows_aiters_rules(count, value, exact, words, ratio):
    want = torch.full([100], 100.0, dtype=torch.bfloat16)
    got = want.clone()
    got[:count] = value
    verdict = judge(got, want, exact, 0.05)
    assert words in verdict.fault
    assert bool(verdict.fault) == bool(words)
    assert verdict.err_ratio == ratio


def test_outputs_that_are_all_within_aiters_atol_must_still_be_near_the_reference():
    want = torch.full([100], 0.001)
    assert not judge(want * 1.01, want, False, 0.05).fault
    assert judge(want * 1.5, want, False, 0.05).fault == "the error is 50.0% of the output, by root mean square"
