"""Building and running real kernels in this process, for the tests that look at them closely."""

import shutil

from engine.commands import Options
from engine.compiler.ck import CkCompiler
from engine.compiler.toolchain import stock_toolchain
from engine.devices.emulator import EmulatorBench
from engine.model import Candidate, Case, Problem, Target
from engine.ops.a8w8.build import A8w8Builder
from engine.ops.a8w8.instances import read_instances
from engine.ops.base import Environment
from engine.paths import CSRC
from engine.workers.jobs import Entry, Measure

MI300X, MI355X = Target("gfx942", 304, "MI300X"), Target("gfx950", 256, "MI355X")


def call(tree, kernel_id, dtype, m, n, k, split_k=0, bias=False):
    instance = next(each for each in read_instances(tree) if each.kernel_id == kernel_id)
    return Case(Problem.of(dtype, M=m, N=n, K=k), bias), Candidate(instance, split_k)


def builder(tree, target=MI300X):
    return A8w8Builder(Environment(tree, target, "emulator"), print)


def check(tree, target, case, candidate, artefact, **options):
    bench = EmulatorBench(Environment(tree, target, "emulator"), Options(**options))
    (result,) = bench.measure(Measure(bench.options, case, (Entry(candidate, artefact),), True), lambda _: None)
    return result


def compiler_with(tree, folder, name, files):
    """A compiler of our kernel sources with these files added or replaced."""
    shutil.copytree(CSRC / "kernels", folder / "sources")
    for file, text in files.items():
        (folder / "sources" / file).write_text(text)
    return CkCompiler(name, tree, stock_toolchain(), MI300X, "emulator", folder / "sources")
