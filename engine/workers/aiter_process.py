"""The real AITER, in a worker process of its own.

AITER reads its variables and tables once, prints, compiles for minutes and may crash. Here none of that reaches the
process that asks, whose other kernels carry on.
"""

import importlib.metadata
import queue
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.compiler.aiter_jit import jit_folder
from engine.compiler.aiter_tree import locate_tree
from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Problem, Result, Status
from engine.devices.aiter import AiterFailed
from engine.export.deployed import deployed_table
from engine.ops import load_op
from engine.tables.loading import load
from engine.tables.lookup import Lookup, Run
from engine.tables.public_op import is_foreign, runs_at, stands_for
from engine.tables.tuned_csv import TunedCsv
from engine.workers import jobs
from engine.workers.protocol import decode, encode
from engine.workers.transport.local import Child

_BUILD_S = 4 * 3600  # a module has every kernel of the table
_TICK_S, _REMINDER_S = 0.2, 300
_MOST_DEATHS = 3  # in a row, of one back end, before it is given up
_GPU_FAULT = re.compile("(HIP|CUDA) error|AcceleratorError|OutOfMemory")  # after which a process is of no more use
_QUIET = {  # it must tell of its builds, and neither tune nor write into its tree
    **{"AITER_LOG_LEVEL": "INFO", "AITER_LOG_MORE": "0", "PYTHONDONTWRITEBYTECODE": "1"},
    **dict.fromkeys(("AITER_REBUILD", "AITER_TUNE_GEMM", "AITER_ONLINE_TUNE"), "0"),
}


class AiterProcess:
    """One op of the AITER in use, on one GPU, with the user's `tables` laid over those that it ships.

    The process starts when it is first needed, and again after a death. `tick` is called often while it works.
    """

    def __init__(
        self,
        options: Options,
        gpu: int,
        tables: Sequence[str],
        report: Callable[[str], None],
        tick: Callable[[], None],
        triton_configs: Path | None = None,
    ) -> None:
        assert options.target
        self._options, self._target, self._op = options, options.target, load_op(options.op)
        self._gpu, self._tables, self._triton_configs = gpu, tables, triton_configs
        self._report, self._tick = report, tick
        self._child: Child | None = None
        self._verified: Result | None = None  # of the call that the process has in hand
        self._backend = ""  # of that call
        self._deaths: Counter[str] = Counter()
        self._given_up: dict[str, AiterFailed] = {}  # by back end
        self.unusable: AiterFailed | None = None  # why it cannot be set up at all

    def verify(self, case: Case, candidate: Candidate) -> Result:
        """As `call`, for a race: only where AITER runs the kernel that the candidate stands for."""
        told = self.unusable
        try:
            runs = self._runs(case.problem)
            if stands_for(candidate, case.problem, runs):
                return self.call(case, candidate)
        finally:
            if self.unusable is not told:
                self._report(f"{self.unusable}. Kernels that only it can run are judged by their recorded times.")
        why = "the table has changed since it was planned" if is_foreign(runs) else "AITER runs a candidate here"
        raise AiterFailed(Status.UNSUPPORTED, why)

    def call(self, case: Case, candidate: Candidate) -> Result:
        """Call the op, and check its output."""
        if (known := self._verified) and (known.problem, known.candidate) == (case.problem, candidate):
            return known
        self._verified, self._backend = None, "+".join(run.launch.backend for run in self._runs(case.problem))
        if failed := self._given_up.get(self._backend):
            raise failed
        if self._child is None:
            self._start()
        result: Result = self._do(jobs.VerifyAiter(case, candidate))
        self._verified, self._deaths[self._backend] = result, 0
        return result

    def time(self, counts: Sequence[int], whole: bool = False) -> list[list[float]]:
        readings: jobs.Readings = self._do(jobs.TimeAiter(tuple(counts), whole))
        return readings.bursts

    def close(self) -> None:
        """End the process, and any compiler that it started."""
        child, self._child, self._verified = self._child, None, None
        if child:
            child.kill()
            child.wait()
            self._scratch.cleanup()

    def _runs(self, problem: Problem) -> list[Run]:
        if self.unusable:
            raise self.unusable
        try:
            return runs_at(self._lookup, problem)
        except (UserError, OSError) as error:
            raise self._cannot_be_set_up(str(error)) from error

    @cached_property
    def _lookup(self) -> Lookup:
        self._tree = locate_tree(self._options.aiter, self._options.ck)
        reader = self._op.reader_of(self._tree, self._target)
        self._table = deployed_table(reader, self._tree, self._tables)
        table = TunedCsv(Path(self._op.table.file_name), content=self._table)
        loaded = load(reader, [(table, "")])
        return Lookup(reader, [row for row in loaded.rows if (row.file, row.line) not in loaded.unmatched])

    def _start(self) -> None:
        tree, kind = self._tree, self._op.table.aiter
        assert kind
        try:
            versions = self._target, importlib.metadata.version("torch"), sys.version
            folder = self._folder = jit_folder(tree, self._table, *versions)
            self._scratch = tempfile.TemporaryDirectory(prefix="table-", dir=folder, ignore_cleanup_errors=True)
            # One file, and a copy: AITER merges several into a file that all its processes share, and may rewrite them.
            table = Path(self._scratch.name, self._op.table.file_name)
            table.write_bytes(self._table)
            variables = {**_QUIET, kind.variable: str(table), "AITER_JIT_DIR": str(folder)}
            self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            self._child = Child(self._replies.put, variables | ({"CK_DIR": str(tree.ck)} if tree.ck_option else {}))
        except (UserError, OSError, ValueError) as error:
            raise self._cannot_be_set_up(str(error)) from error
        try:
            self._do(jobs.ImportAiter(self._options, self._gpu, folder, self._triton_configs))
        except AiterFailed as failed:
            raise self._cannot_be_set_up(failed.reason) from failed

    def _cannot_be_set_up(self, reason: str) -> AiterFailed:
        self.close()
        self.unusable = AiterFailed(Status.BUILD_FAILED, f"AITER did not start: {reason}")
        return self.unusable

    def _do(self, job: jobs.AiterJob) -> Any:
        """The job's answer. A failure that would only be repeated, at the cost of minutes, is kept for its back end."""
        if self._child is None:
            raise AiterFailed(Status.CRASHED, "AITER's process has ended")
        self._child.send(encode(job))
        answer, end, built = self._await()
        if isinstance(end, jobs.Done):
            return answer
        self._verified = None
        if isinstance(end, jobs.Died) or _GPU_FAULT.search(end.reason):
            self.close()
            self._deaths[self._backend] += 1
        unbuilt = built and not (self._folder / f"{built}.so").exists()
        status = end.status if isinstance(end, jobs.Died) else Status.BUILD_FAILED if unbuilt else Status.CRASHED
        failed = AiterFailed(status, end.reason)
        if unbuilt or status is Status.TIMEOUT or self._deaths[self._backend] >= _MOST_DEATHS:
            self._given_up[self._backend] = failed
        raise failed

    def _await(self) -> tuple[Any, jobs.Done | jobs.SetupError | jobs.Died, str]:
        """A job's answer, its end, and the last module that AITER began to build. A build has more time than a call."""
        answer, module, building, since, reminders = None, "", "", time.monotonic(), 0
        while True:
            self._tick()
            waited, limit = time.monotonic() - since, _BUILD_S if building else self._options.timeout_s
            if waited > limit:
                return None, jobs.Died(Status.TIMEOUT, f"no answer within {limit:g} s"), module
            if building and waited > (reminders + 1) * _REMINDER_S:
                reminders += 1
                self._report(f"AITER is still building {building}, after {waited / 60:.0f} minutes.")
            with suppress(queue.Empty):
                match reply := decode(self._replies.get(timeout=_TICK_S)):
                    case jobs.AiterBuilding(name, ended):
                        module, since, reminders = name or module, time.monotonic(), 0
                        building = "" if ended else name or "in another process"
                        if name and not ended:
                            self._report(f"AITER is building {name}, once. That can take many minutes.")
                    case jobs.Done() | jobs.SetupError() | jobs.Died():
                        return answer, reply, module
                    case _:
                        answer = reply
