"""Building and running real kernels in this process, for the tests that look at them closely."""

import shutil

import pytest

from engine.compiler.ck import CkCompiler
from engine.compiler.toolchain import stock_toolchain
from engine.core.commands import Options
from engine.core.model import Candidate, Case, Problem, Status, Target
from engine.core.paths import CSRC
from engine.devices.batch import Entry, Measure
from engine.devices.detect import find_gpus, use_gpu
from engine.devices.emulator import EmulatorBench
from engine.devices.gpu import GpuBench
from engine.ops import load_op
from engine.ops.a8w8.instances import read_instances
from engine.ops.base import Environment

MI300X, MI355X = Target("gfx942", 304, "MI300X"), Target("gfx950", 256, "MI355X")
DEVICE = "emulator"  # of `verify`; see conftest.py. `check` stays on the emulator, where a wrong kernel does no harm.


def call(tree, kernel_id, dtype, m, n, k, split_k=0, bias=False):
    instance = next(each for each in read_instances(tree) if each.kernel_id == kernel_id)
    return Case(Problem.of(dtype, M=m, N=n, K=k), bias), Candidate(instance, split_k)


def builder(tree, target=MI300X, op="a8w8"):
    return load_op(op).builder(Environment(tree, target, "emulator"), print)


def call_of(tree, target, case, candidate, op="a8w8"):
    return load_op(op).call(case, candidate, Environment(tree, target, "emulator"))


def check(tree, target, case, candidate, artefact, **options):
    return _result(EmulatorBench(Environment(tree, target, "emulator"), Options(**options)), case, candidate, artefact)


def _result(bench, case, candidate, artefact):
    (result,) = bench.measure(Measure(bench.options, case, (Entry(candidate, artefact),), True), lambda _: None)
    return result


def verify(tree, target, calls, op="a8w8", **options):
    """Build these cases and candidates together, and require that each is right."""
    on_gpu = DEVICE == "gpu"
    environment = Environment(tree, _card_like(target) if on_gpu else target, DEVICE)
    bench = (GpuBench if on_gpu else EmulatorBench)(environment, Options(op=op, **options))
    for (case, candidate), built in zip(calls, load_op(op).builder(environment, print).build(calls), strict=True):
        assert not built.unsupported, (case, candidate, built.unsupported)
        result = _result(bench, case, candidate, built.artefact)
        assert result.status is Status.OK, f"{case}, {candidate}: {result.reason}"
        assert not on_gpu or result.us > 0


def _card_like(target):
    """This machine's first GPU of that arch, which becomes the current one."""
    for number, card in enumerate(find_gpus()):
        if card.gfx == target.gfx:
            use_gpu(number)
            return card
    pytest.skip(f"no {target.gfx} GPU")


def compiler_with(tree, folder, name, files, target=MI300X, flags=()):
    """A compiler of our kernel sources with these files added or replaced."""
    shutil.copytree(CSRC / "kernels", folder / "sources")
    for file, text in files.items():
        (folder / "sources" / file).write_text(text)
    return CkCompiler(name, tree, stock_toolchain(), target, "emulator", flags, folder / "sources")


def check_altered(tree, folder, target, case, candidate, old, new, op="a8w8"):
    """The result of a kernel whose family's header has `new` in place of `old`."""
    made = call_of(tree, target, case, candidate, op)
    source = (CSRC / f"kernels/{made.family}.hpp").read_text()
    assert old in source
    files = {f"{made.family}.hpp": source.replace(old, new)}
    (key,) = compiler_with(tree, folder, made.family, files, target, made.flags).build([(made.instance, made.sizes)])
    return check(tree, target, case, candidate, key, op=op)
