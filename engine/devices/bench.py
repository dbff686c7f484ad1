"""What the GPU and the emulator have in common as devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

from engine.compiler.library import KernelFault
from engine.core.commands import Options
from engine.core.model import Case, Result, Source, Status
from engine.devices.aiter import Aiter
from engine.devices.batch import Entry, Measure
from engine.devices.verdict import Verdict
from engine.ops import load_op, op_module
from engine.ops.base import Environment
from engine.ops.runner import Dataset, Runner, Unsupported


class Bench(ABC):
    """Runs batches of built candidates on one device: it verifies each, and only then times it."""

    source: Source
    aiter: Aiter | None = None

    def __init__(self, environment: Environment, options: Options) -> None:
        self.environment, self.options = environment, options
        self.runner: Runner = op_module(options.op, "run").RUNNER(load_op(options.op), environment, self)
        self._case: Case | None = None
        self.datasets: list[Dataset] = []  # the exact one, then the realistic one

    @abstractmethod
    def measure(self, job: Measure, begin: Callable[[int | None], None]) -> Iterator[Result]:
        """A result for each entry. `begin` gets the index of the entry that a crash would now be due to, or None."""

    @abstractmethod
    def _run_and_judge(self, case: Case, entry: Entry) -> Iterator[tuple[Verdict, str]]:
        """For each dataset, how the output compares, and how much of it was compared."""

    def _prepare(self, case: Case) -> bool:
        """Make the inputs, unless they are the last job's. Returns whether they are new."""
        if case == self._case:
            return False
        self._case, self.datasets = None, []  # so that the old ones are freed first
        self.datasets = [self.runner.dataset(case, exact) for exact in (True, False)]
        self._case = case
        return True

    def _verify(self, case: Case, entry: Entry) -> Result:
        result = Result(case.problem, entry.candidate, Status.OK, self.source, artefact=entry.artefact)
        try:
            for verdict, extent in self._run_and_judge(case, entry):
                result = replace(result, err_ratio=verdict.err_ratio, verified=extent, reason=verdict.fault)
                if verdict.fault:
                    return replace(result, status=Status.WRONG, error_map=verdict.error_map)
        except Unsupported as refusal:
            return replace(result, status=Status.UNSUPPORTED, reason=str(refusal))
        except KernelFault as fault:
            return replace(result, status=Status.CRASHED, reason=str(fault))
        return result
